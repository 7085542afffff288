version: 1
description: "H800 SXM, which is an H100 with fewer NVLinks"
base: H100
nvlink_bandwidth: 200GB/s
