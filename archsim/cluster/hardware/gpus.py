"""GPUs, by their makers' data sheets. Rates are for dense matrices."""

from typing import NamedTuple


class Gpu(NamedTuple):
    half_flops: float  # A second, on 16-bit values.
    single_flops: float  # On 32-bit values: TF32 where the GPU has it.
    memory: int
    memory_bandwidth: float


GPUS = {
    "V100": Gpu(125e12, 15.7e12, 32 * 2**30, 900e9),
    "A100": Gpu(312e12, 156e12, 80 * 2**30, 2039e9),
    "H100": Gpu(989e12, 494.5e12, 80 * 2**30, 3350e9),
    "H200": Gpu(989e12, 494.5e12, 141 * 2**30, 4800e9),
    "MI300X": Gpu(1307e12, 653.7e12, 192 * 2**30, 5300e9),
}
