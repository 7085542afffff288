version: 1
description: "B200, as on an HGX board"
base: A100
generation: blackwell
memory: 180GiB
memory_bandwidth: 7700GB/s
half_flops: 2250e12
single_flops: 1125e12
nvlink_bandwidth: 900GB/s
