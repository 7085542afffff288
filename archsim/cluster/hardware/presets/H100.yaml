version: 1
description: "H100 SXM"
base: A100
generation: hopper
memory: 80GiB
memory_bandwidth: 3350GB/s
half_flops: 989e12
single_flops: 494.5e12
nvlink_bandwidth: 450GB/s
