version: 1
description: "A100 SXM with 40 GB"
base: A100
memory: 40GiB
memory_bandwidth: 1555GB/s
