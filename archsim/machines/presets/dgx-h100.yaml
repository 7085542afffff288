# fitted: by tools/validate nccl-fit, to one cluster's results of nccl-tests.
version: 1
description: "DGX H100 nodes: 8 H100, an NVSwitch, and a 400 Gb/s NIC for each GPU"
base: hgx-h100
software:
  link_efficiency: 0.949          # fitted
  nvlink_efficiency: 0.798        # fitted
  nvlink_latency: 207ns           # fitted
  nic_latency: 37.4us             # fitted
collectives:
  launch_time: 5.65us             # fitted
  channel_bandwidth: 19.8GB/s     # fitted
