"""GPUs, by their makers' data sheets. Each but the default is a YAML file, in presets/ or of the user's own.

Rates are for dense matrices. They are second-hand, from ai-dynamo/aiconfigurator and stas00/ml-engineering.
"""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

from archsim.config.catalog import Catalog
from archsim.config.param import Declare, Param
from archsim.config.parameter import ValueType
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError
from archsim.io.own_files import folder_of

GENERATIONS = ("volta", "ampere", "hopper", "blackwell")


class Gpu(NamedTuple):
    """The rates and the memory of one GPU."""

    half_flops: float  # Operations per second on 16-bit values.
    single_flops: float  # Operations per second on 32-bit values: TF32 where the GPU has it.
    memory: int  # Bytes.
    memory_bandwidth: float  # Bytes per second.


class GpuSheet(SimObject):
    """A GPU's data sheet. Its parameters are the keys of a GPU's YAML file, and its defaults are an A100's of 80 GB."""

    parameter_only = True

    generation = Param.Choice(GENERATIONS)("ampere", "NVIDIA's generation whose rules NCCL applies to the GPU")
    memory = Param.MemorySize("80GiB", "Capacity of the GPU's memory", minimum="1B")
    memory_bandwidth = Param.Bandwidth("2039GB/s", "Peak bandwidth of the GPU's memory")
    half_flops = Param.Float(312e12, "Peak flop/s on dense matrices of 16-bit values", minimum=1e6, maximum=1e24)
    single_flops = Param.Float(
        156e12, "Peak flop/s on 32-bit values, as TF32 if it has that", minimum=1e6, maximum=1e24
    )
    nvlink_bandwidth = Param.Bandwidth("300GB/s", "Bandwidth of all the GPU's NVLinks, in each direction")


GPUS: Catalog[GpuSheet] = Catalog("gpu", GpuSheet, {"A100": "GpuSheet"}, folder_of(__package__) / "presets")


class GpuName(str):
    """A GPU's name or the path of its file, as the user gave it, with the data that was found there."""

    peak: Gpu
    generation: str
    nvlink_bandwidth: Fraction


def _parse(value: object) -> GpuName:
    """Loads the GPU that a name or a path stands for."""
    if isinstance(value, GpuName):
        return value
    name = GpuName(Param.Path("A GPU").parse(value))
    try:
        sheet = GPUS.load(name)
    except ConfigError as error:
        raise ValueError(str(error)) from None
    name.peak = Gpu(sheet.half_flops, sheet.single_flops, sheet.memory, float(sheet.memory_bandwidth))
    name.generation = sheet.generation
    name.nvlink_bandwidth = sheet.nvlink_bandwidth
    return name


GpuParam = Declare(ValueType("NAME|FILE", _parse, str, is_path=True, timing=True))
