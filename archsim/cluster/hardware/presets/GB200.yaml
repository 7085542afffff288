version: 1
description: "One of the two GPUs of a GB200 superchip"
base: B200
memory: 186GiB
memory_bandwidth: 8000GB/s
half_flops: 2500e12
single_flops: 1250e12
