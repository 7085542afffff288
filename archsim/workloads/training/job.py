"""What data parallelism and pipelines share: the model, and how replicas keep their weights alike."""

from __future__ import annotations

from archsim.cluster import GraphWorkload, Layout
from archsim.cluster.collectives.choice import ALGORITHMS
from archsim.config.param import Param
from archsim.core.errors import ConfigError
from archsim.formats.profile import Profile, read_profile
from archsim.workloads.training.models import MODELS, build_profile
from archsim.workloads.training.sync.gradients import SYNCS, Sync

DEFAULT_MODEL = "vgg16"


class TrainingJob(GraphWorkload):
    """A model that is trained on all of a cluster's GPUs."""

    abstract = True

    model = Param.Choice(list(MODELS))(None, f"A built-in model; {DEFAULT_MODEL} unless there is another")
    profile = Param.Path(None, "A profile in PipeDream's format, in place of a built-in model")
    batch = Param.Int(
        None,
        "Samples in a minibatch; none for the model's usual. For a profile, it only says so",
        minimum=1,
        maximum=10**7,
    )
    precision = Param.Choice(["fp32", "fp16"])("fp32", "Of a built-in model's values")
    iterations = Param.Int(None, "Iterations that are measured, after the warm-up", minimum=1, maximum=10**6)
    sync = Param.Choice(SYNCS)("ring", "How replicas synchronise. ps and byteps use the CPU machines")
    algorithm = Param.Choice(["auto", *ALGORITHMS])("ring", "Of the allreduce of --sync ring")
    bucket_size = Param.DataSize("25MiB", "Gradients that --sync ring gathers for an allreduce", minimum="1B")
    partition_size = Param.DataSize(4_096_000, "Largest piece that is pushed to a server", minimum="1kB")
    partitions = Param.Int(64, "Fewest pieces into which a server's share is cut", minimum=1, maximum=2**20)
    overlap = Param.Bool(True, "Whether gradients leave as the backward pass makes them")
    priority = Param.Bool(False, "Whether those of the layers that the next forward pass needs first go first")

    def validate(self) -> None:
        if self.model and self.profile:
            raise ConfigError(f"{self} has both a model and a profile; give one")
        self.refuse_unless(not self.profile, "a profile gives its own sizes and times", "precision")
        self.refuse_unless(self.sync == "ring", "it is for --sync ring", "algorithm", "bucket_size")
        self.refuse_unless(self.sync != "ring", "--sync ring has no servers", "partition_size", "partitions")

    def load_profile(self, layout: Layout) -> Profile:
        if not layout.gpus:
            raise ConfigError(f"{self} needs a GPU")
        if self.sync == "ps" and not layout.cpu_nodes:
            raise ConfigError(f"{self}.sync is ps, which needs CPU machines; set --cpu-nodes, or use ps-colocated")
        if self.profile:
            return read_profile(self.profile)._replace(batch=self.batch)
        gpus = {layout.host(host).model._replace(memory=0) for host in set(layout.gpu_hosts.tolist())}
        if len(gpus) > 1:
            raise ConfigError(f"{self}: a built-in model is timed for one kind of GPU; use stragglers for slower ones")
        gpu, half = gpus.pop(), self.precision == "fp16"
        rate = gpu.half_flops if half else gpu.single_flops
        return build_profile(self.model or DEFAULT_MODEL, self.batch, 2 if half else 4, rate, gpu.memory_bandwidth)

    def gpu_memory_bytes(self, layout: Layout) -> int:
        return min(layout.host(host).model.memory for host in set(layout.gpu_hosts.tolist()))

    def sync_settings(self) -> Sync:
        return Sync(**{name: getattr(self, name) for name in Sync._fields if name in self._parameters})
