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
from archsim.io.own_files import folder_of

GENERATIONS = ("volta", "ampere", "hopper", "blackwell")


class Gpu(NamedTuple):
    """The rates and the memory of one GPU."""

    half_flops: float  # Operations per second on 16-bit values.
    single_flops: float  # Operations per second on 32-bit values: TF32 where the GPU has it.
    memory: int  # Bytes.
    memory_bandwidth: float  # Bytes per second.
    # The rest are GpuSheet's parameters of the same names. Their defaults here leave a plain roofline.
    fp8_speed: float = 0
    attention_speed: float = 1
    product_ramp: float = 0
    attention_ramp: float = 0
    kernel_time: float = 0
    overlap_cost: float = 0
    untuned_attention_cost: float = 1
    tf32: float = 1
    convolution_speed: float = 1
    recurrent_speed: float = 1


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
    tf32 = Param.Bool(True, "Whether its tensor cores also take 32-bit values")
    nvlink_bandwidth = Param.Bandwidth("300GB/s", "Bandwidth of all the GPU's NVLinks, in each direction")

    # How its kernels run. `tools/validate llm-fit` fits these.
    efficiency = Param.Float(0.843, "Share of its peak flop/s that long products reach", minimum=1e-6, maximum=1)
    fp8_speed = Param.Float(
        0, "Rate of its products in FP8, over that in 16 bits; 0 if it has no FP8", minimum=0, maximum=16
    )
    attention_speed = Param.Float(0.869, "Rate of flash attention, over that of products", minimum=0.001, maximum=16)
    product_ramp = Param.Float(
        99.6, "Length of a product's sums at which it reaches half its rate", minimum=0, maximum=1e6
    )
    attention_ramp = Param.Float(
        557.0, "Keys per query at which flash attention reaches half its rate", minimum=0, maximum=1e6
    )
    kernel_time = Param.Latency("12.1us", "Time that every kernel takes besides its work", maximum="1s")
    overlap_cost = Param.Float(
        3.46, "Bytes of memory traffic that kernels lose per byte of a message beside them", minimum=0, maximum=1000
    )
    untuned_attention_cost = Param.Float(
        1,
        "Time of a flash attention that was written for an older GPU, over that of its own",
        minimum=0.01,
        maximum=100,
    )

    # How the kernels of other networks than transformers run. `tools/validate single-gpu-fit` fits these.
    convolution_speed = Param.Float(
        0.644, "Rate of convolutions on tensor cores, over that of products", minimum=0.001, maximum=16
    )
    recurrent_speed = Param.Float(
        0.122, "Rate of a recurrent layer's steps on tensor cores, over that of products", minimum=0.001, maximum=16
    )


GPUS: Catalog[GpuSheet] = Catalog("gpu", GpuSheet, {"A100": "GpuSheet"}, folder_of(__package__) / "presets")


class GpuName(str):
    """A GPU's name or the path of its file, as the user gave it, with the data that was found there."""

    sheet: GpuSheet

    @property
    def peak(self) -> Gpu:
        """The GPU with its peak rates."""
        sheet = self.sheet
        of_kernels = (float(getattr(sheet, field)) for field in Gpu._field_defaults)
        return Gpu(sheet.half_flops, sheet.single_flops, sheet.memory, float(sheet.memory_bandwidth), *of_kernels)

    @property
    def generation(self) -> str:
        """One of GENERATIONS."""
        return self.sheet.generation

    @property
    def nvlink_bandwidth(self) -> Fraction:
        """The bytes per second of all of its NVLinks."""
        return self.sheet.nvlink_bandwidth


def _parse(value: object) -> GpuName:
    """Loads the GPU that a name or a path stands for."""
    if isinstance(value, GpuName):
        return value
    name = GpuName(Param.Path("A GPU").parse(value))
    name.sheet = GPUS.load_for_parameter(name)
    return name


GpuParam = Declare(ValueType("NAME|FILE", _parse, str, is_path=True, timing=True))
