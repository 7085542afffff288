"""A kind of host, as a config script sees it."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

from archsim.cluster.hardware.gpus import GPUS, Gpu, GpuParam
from archsim.cluster.hardware.rates import AutoEfficiency, BandwidthShare, GpuEfficiency, NvlinkRate, RateOrShare
from archsim.config.param import Param
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError

MAX_NODES = 16_384


class AnyHost(SimObject):
    """The base class of the entries of a Cluster's `hosts`."""

    abstract = True
    parameter_only = True

    def outline(self) -> Host:
        """Returns the plain Host that stands for this one when routes and plans are made."""
        raise NotImplementedError

    def has_cache(self) -> bool:
        """Returns whether the host simulates a cache, which an iteration must warm up."""
        return False


class Host(AnyHost):
    """Some identical hosts. A link whose bandwidth is none is ideal, and so is a CPU whose rate is none."""

    nodes = Param.Int(8, "Number of hosts of this kind", minimum=1, maximum=MAX_NODES)
    gpus_per_node = Param.Int(1, "GPUs per host", minimum=0, maximum=128)
    gpu = GpuParam("A100", f"The GPUs' model: {', '.join(GPUS.own_names())}, or a YAML file")
    gpu_memory = Param.MemorySize(
        None, "Memory of a GPU, in place of its model's; 80GB means 80 GiB, and 80e9 is decimal", minimum="1B"
    )
    gpu_flops = Param.Float(
        None,
        "Peak flop/s of a GPU on 16-bit values, in place of its model's; that on 32-bit values keeps its proportion",
        minimum=1e6,
        maximum=1e24,
        timing=True,
        better="higher",
        if_not_given=lambda host: host.gpu.sheet.half_flops,
    )
    gpu_memory_bandwidth = Param.Bandwidth(
        None,
        "Peak bandwidth of a GPU's memory, in place of its model's",
        if_not_given=lambda host: host.gpu.sheet.memory_bandwidth,
    )
    # The two efficiencies have no direction for --sensitivity, since they only multiply gpu_flops.
    gpu_efficiency = GpuEfficiency(
        "auto",
        "Share of its peak flop/s that a GPU reaches; gpu takes the GPU model's; auto takes that for a model's layers, "
        "and 0.5 for tasks that are given only as flops",
    )
    half_efficiency = Param.Float(
        None,
        "Share of its peak on 16-bit values that a GPU reaches; if not given, gpu_efficiency",
        minimum=1e-6,
        maximum=1,
        timing=True,
    )
    gpu_bandwidth = RateOrShare(
        None, "Rate at which a GPU can send, and receive, over all of its links; or a share of nvlink_bandwidth"
    )
    nvlink = Param.Bool(True, "Whether an NVSwitch joins the GPUs of a host")
    nvlink_bandwidth = NvlinkRate("300GB/s", "Bandwidth between a GPU and the NVSwitch; gpu takes the GPU model's")
    nvlink_domain = Param.Int(1, "Consecutive hosts whose GPUs share one NVSwitch", minimum=1, maximum=1024)
    pcie_switches = Param.Int(
        1,
        "PCIe switches per host, over which the GPUs and NICs are spread; 0 puts all on the CPU",
        minimum=0,
        maximum=128,
    )
    pcie_bandwidth = Param.Bandwidth(None, "Bandwidth between a GPU or a NIC and its PCIe switch")
    uplink_bandwidth = Param.Bandwidth(
        None, "Bandwidth between a PCIe switch and the CPU; if not given, pcie_bandwidth"
    )
    memory_bandwidth = Param.Bandwidth(None, "Rate at which devices can read, and write, the host's memory")
    memory_size = Param.MemorySize(None, "Capacity of the host's memory; if not given, no limit", minimum="1B")
    nics = Param.Int(1, "NICs per host", minimum=1, maximum=64)
    nic_bandwidth = Param.Bandwidth(None, "Bandwidth of a NIC; if not given, the bandwidth of the topology's link")
    disks = Param.Int(0, "Disks per host, over which data is striped", minimum=0, maximum=128)
    disk_bandwidth = Param.Bandwidth("3GB/s", "Rate at which a disk reads, and writes")
    disk_size = Param.DataSize(None, "Capacity of a disk; if not given, no limit", minimum="1B")
    cpu_flops = Param.Float(
        2e12, "32-bit flop/s that the CPU reaches as a worker", minimum=1, timing=True, better="higher"
    )
    sum_rate = Param.Bandwidth(None, "Rate at which the CPU sums the gradients that it receives")
    update_rate = Param.Bandwidth(None, "Rate at which the CPU runs the optimiser, in bytes of parameters")

    _model: Gpu | None = None  # Set only on the outline of a host that is simulated in detail.

    def validate(self) -> None:
        if self.uplink_bandwidth and not self.pcie_switches:
            raise ConfigError(f"{self}.uplink_bandwidth does not apply: it has no PCIe switch")
        if self.nvlink_domain > 1 and not self.nvlink:
            raise ConfigError(f"{self}.nvlink_domain does not apply: it has no NVLink")

    def outline(self) -> Host:
        return self

    def unused_parameters(self) -> Sequence[str]:
        unused = []
        if not self.gpus_per_node:
            unused += ["gpu_flops", "gpu_memory_bandwidth", "gpu_bandwidth"]
        if not self.has_nvswitch and not isinstance(self.gpu_bandwidth, BandwidthShare):
            unused.append("nvlink_bandwidth")
        if not self.disks:
            unused.append("disk_bandwidth")
        return unused

    @property
    def in_detail(self) -> bool:
        """Whether this is only the outline of a host that carries out its tasks itself."""
        return self._model is not None

    def computing_as(self, model: Gpu) -> Host:
        """Changes this Host into the outline of one that is simulated in detail, so that `in_detail` is True.

        Workloads that plan a pipeline's stages or the servers' shares will assume that its GPU has the rates of
        `model`. It returns this Host.
        """
        self._model = model
        return self

    @property
    def peak(self) -> Gpu:
        """The host's GPU with its peak rates, which are its data sheet's unless the host gives others."""
        peak = self.gpu.peak
        if self.gpu_flops:
            single_flops = peak.single_flops * (self.gpu_flops / peak.half_flops)
            peak = peak._replace(half_flops=self.gpu_flops, single_flops=single_flops)
        if self.gpu_memory_bandwidth:
            peak = peak._replace(memory_bandwidth=float(self.gpu_memory_bandwidth))
        return peak

    @property
    def model(self) -> Gpu:
        """The host's GPU, with the rates that it reaches rather than its peak rates."""
        return self._model_at(self.gpu_efficiency)

    @property
    def kernel_model(self) -> Gpu:
        """The host's GPU for the cost model of layers, which itself counts the losses that `auto` stands for."""
        is_auto = isinstance(self.gpu_efficiency, AutoEfficiency)
        return self._model_at(self.gpu.sheet.efficiency if is_auto else self.gpu_efficiency)

    def _model_at(self, efficiency: float) -> Gpu:
        if self._model is not None:
            return self._model
        peak = self.peak
        return peak._replace(
            half_flops=peak.half_flops * (self.half_efficiency or efficiency),
            single_flops=peak.single_flops * efficiency,
            memory=self.gpu_memory or peak.memory,
        )

    @property
    def gpu_rate(self) -> Fraction | None:
        """The parameter `gpu_bandwidth` in bytes per second, whether it was given as a rate or as a share.

        A share is never less than `pcie_bandwidth`, so that a slow NVLink does not also slow the GPU's PCIe link.
        """
        if isinstance(self.gpu_bandwidth, BandwidthShare):
            return max(self.gpu_bandwidth.value * self.nvlink_bandwidth, self.pcie_bandwidth or Fraction(0))
        return self.gpu_bandwidth

    @property
    def gpu_rate_parameter(self) -> str:
        """The name of the bandwidth from which `gpu_rate` comes."""
        if not isinstance(self.gpu_bandwidth, BandwidthShare):
            return "gpu_bandwidth"
        return "pcie_bandwidth" if self.gpu_rate == self.pcie_bandwidth else "nvlink_bandwidth"

    @property
    def has_nvswitch(self) -> bool:
        """Whether an NVSwitch joins the host's GPUs to each other, or to those of other hosts."""
        return self.nvlink and self.gpus_per_node * self.nvlink_domain > 1

    def nic_of(self, gpu: int) -> int:
        """Returns a GPU's nearest NIC, both numbered within the host. With 8 GPUs and 4 NICs, GPU 5 has NIC 2."""
        return gpu * self.nics // self.gpus_per_node
