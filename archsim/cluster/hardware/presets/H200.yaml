version: 1
description: "H200 SXM, which is an H100 with more and faster memory"
base: H100
memory: 141GiB
memory_bandwidth: 4800GB/s
