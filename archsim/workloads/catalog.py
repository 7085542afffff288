"""The workloads that `--workload` can name: the classes below, and the files of the top-level folder `workloads/`."""

from importlib import resources
from pathlib import Path

from archsim.config.catalog import Catalog
from archsim.config.system import Workload
from archsim.workloads.chakra.workload import Chakra
from archsim.workloads.kernel_file import load_workload_file
from archsim.workloads.micro.chase import Chase
from archsim.workloads.micro.collective import Collective
from archsim.workloads.micro.covert.workload import CovertChannel
from archsim.workloads.micro.hashing.workload import Cuckoo
from archsim.workloads.micro.pingpong import PingPong
from archsim.workloads.micro.spmv import Spmv
from archsim.workloads.micro.stream import Stream
from archsim.workloads.svm.workload import Svm
from archsim.workloads.training.checkpointing.workload import LlmCheckpoint
from archsim.workloads.training.data_parallel import DataParallel
from archsim.workloads.training.megatron import Megatron
from archsim.workloads.training.pipeline import Pipeline
from archsim.workloads.training.recsys.workload import Recsys

WORKLOADS: Catalog[Workload] = Catalog(
    noun="workload",
    base=Workload,
    classes={
        "svm": Svm,
        "stream": Stream,
        "pingpong": PingPong,
        "chase": Chase,
        "spmv": Spmv,
        "cuckoo": Cuckoo,
        "covert-channel": CovertChannel,
        "collective": Collective,
        "data-parallel": DataParallel,
        "pipeline": Pipeline,
        "recsys": Recsys,
        "chakra": Chakra,
        "megatron": Megatron,
        "llm-checkpoint": LlmCheckpoint,
    },
    library=Path(str(resources.files("archsim.workload_library"))),
    load_python=load_workload_file,
)
