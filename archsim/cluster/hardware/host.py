"""A kind of host, as a config script sees it."""

from __future__ import annotations

import re
from fractions import Fraction
from typing import NamedTuple

from archsim.cluster.hardware.gpus import GPUS, Gpu
from archsim.config import units
from archsim.config.param import Declare, Param
from archsim.config.parameter import ValueType
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError

MAX_NODES = 16_384


class Share(NamedTuple):
    """A share of another bandwidth, written as 77% or as 345/450."""

    value: Fraction
    text: str


def _parse_rate_or_share(value: object) -> Fraction | Share:
    if isinstance(value, Share):
        return value
    if not isinstance(value, str) or not (match := _SHARE.fullmatch(value.strip())):
        rate: Fraction = Param.Bandwidth(None, "A rate").parse(value)
        return rate
    part, whole = Fraction(match["part"]), Fraction(match["whole"] or 100)
    if not 0 < part <= whole:
        raise ValueError("a share must be above 0, and at most 100%")
    return Share(part / whole, match[0])


def _show_rate_or_share(value: Fraction | Share) -> str:
    return value.text if isinstance(value, Share) else units.show_bandwidth(value)


_SHARE = re.compile(r"(?P<part>\d{1,9}(\.\d{1,9})?) ?(%|/ ?(?P<whole>\d{1,9}(\.\d{1,9})?))", re.ASCII)
_RateOrShare = Declare(ValueType("RATE|SHARE", _parse_rate_or_share, _show_rate_or_share, timing=True))


class AnyHost(SimObject):
    """An entry of a Cluster's hosts."""

    abstract = True
    parameter_only = True

    def outline(self) -> Host:
        """What routes and plans know of it."""
        raise NotImplementedError

    def has_cache(self) -> bool:
        """Returns whether the host simulates a cache, which an iteration must warm up."""
        return False


class Host(AnyHost):
    """Some identical hosts. A link inside them whose bandwidth is none is ideal, and so is a rate that is none."""

    nodes = Param.Int(8, "Hosts of this kind", minimum=1, maximum=MAX_NODES)
    gpus_per_node = Param.Int(1, "GPUs a host", minimum=0, maximum=128)
    gpu = Param.Choice(list(GPUS))("A100", "The GPUs' model", timing=True)
    gpu_memory = Param.MemorySize(None, "Memory of a GPU, in place of its model's", minimum="1B")
    gpu_efficiency = Param.Float(
        0.5, "Share of its peak flop/s that a GPU reaches", minimum=1e-6, maximum=1, timing=True
    )
    gpu_bandwidth = _RateOrShare(
        None, "Rate at which a GPU can send, and receive, over all of its links; or a share of nvlink_bandwidth"
    )
    nvlink = Param.Bool(True, "Whether an NVSwitch joins the GPUs")
    nvlink_bandwidth = Param.Bandwidth("300GB/s", "Bandwidth between a GPU and the NVSwitch")
    pcie_switches = Param.Int(
        1, "PCIe switches that share the GPUs and NICs; 0 puts all on the CPU", minimum=0, maximum=128
    )
    pcie_bandwidth = Param.Bandwidth(None, "Bandwidth between a GPU or a NIC and its PCIe switch")
    uplink_bandwidth = Param.Bandwidth(None, "Bandwidth between a PCIe switch and the CPU; none for the same")
    memory_bandwidth = Param.Bandwidth(None, "Rate at which devices can read, and write, the host's memory")
    memory_size = Param.MemorySize(None, "Capacity of the host's memory; none for no limit", minimum="1B")
    nics = Param.Int(1, "NICs a host", minimum=1, maximum=64)
    nic_bandwidth = Param.Bandwidth(None, "Bandwidth of a NIC, in place of that of the topology's link")
    disks = Param.Int(0, "Disks a host, over which data is striped", minimum=0, maximum=128)
    disk_bandwidth = Param.Bandwidth("3GB/s", "Rate at which a disk reads, and writes")
    disk_size = Param.DataSize(None, "Capacity of a disk; none for no limit", minimum="1B")
    cpu_flops = Param.Float(2e12, "32-bit flop/s that the CPU reaches as a worker", minimum=1, timing=True)
    sum_rate = Param.Bandwidth(None, "Rate at which the CPU sums the gradients that it receives")
    update_rate = Param.Bandwidth(None, "Rate at which the CPU runs the optimiser, in bytes of parameters")

    _model: Gpu | None = None

    def outline(self) -> Host:
        return self

    @property
    def in_detail(self) -> bool:
        """Whether this is only the outline of a host that carries out its tasks itself."""
        return self._model is not None

    def computing_as(self, model: Gpu) -> Host:
        self._model = model
        return self

    def validate(self) -> None:
        if self.uplink_bandwidth and not self.pcie_switches:
            raise ConfigError(f"{self}.uplink_bandwidth does not apply: it has no PCIe switch")

    @property
    def model(self) -> Gpu:
        """The GPU with the rates that it reaches."""
        peak, share = GPUS[self.gpu], self.gpu_efficiency
        return self._model or Gpu(
            peak.half_flops * share, peak.single_flops * share, self.gpu_memory or peak.memory, peak.memory_bandwidth
        )

    @property
    def gpu_rate(self) -> Fraction | None:
        """`gpu_bandwidth` in bytes a second. A slow NVLink does not take from a GPU what its PCIe link can carry."""
        if isinstance(self.gpu_bandwidth, Share):
            return max(self.gpu_bandwidth.value * self.nvlink_bandwidth, self.pcie_bandwidth or Fraction(0))
        return self.gpu_bandwidth

    @property
    def has_nvswitch(self) -> bool:
        return self.nvlink and self.gpus_per_node > 1

    def nic_of(self, gpu: int) -> int:
        return gpu * self.nics // self.gpus_per_node
