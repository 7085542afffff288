"""GPUs, by their makers' data sheets. Rates are for dense matrices."""

from typing import NamedTuple


class Gpu(NamedTuple):
    """The rates and the memory of one GPU."""

    half_flops: float  # Operations per second on 16-bit values.
    single_flops: float  # Operations per second on 32-bit values: TF32 where the GPU has it.
    memory: int  # Bytes.
    memory_bandwidth: float  # Bytes per second.


_GIB = 2**30

GPUS = {
    "V100": Gpu(half_flops=125e12, single_flops=15.7e12, memory=32 * _GIB, memory_bandwidth=900e9),
    "A100": Gpu(half_flops=312e12, single_flops=156e12, memory=80 * _GIB, memory_bandwidth=2039e9),
    "H100": Gpu(half_flops=989e12, single_flops=494.5e12, memory=80 * _GIB, memory_bandwidth=3350e9),
    "H200": Gpu(half_flops=989e12, single_flops=494.5e12, memory=141 * _GIB, memory_bandwidth=4800e9),
    "MI300X": Gpu(half_flops=1307e12, single_flops=653.7e12, memory=192 * _GIB, memory_bandwidth=5300e9),
}
