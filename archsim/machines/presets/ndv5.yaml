# fitted: by tools/validate nccl-fit, to Azure's results of nccl-tests, which are all of one host.
version: 1
description: "Azure ND H100 v5: 8 H100, eight planes of 400 Gb/s, 8 NVMe disks, and a front end to the storage"
base: hgx-h100
topology:
  planes: true                    # published: eight non-blocking fat trees
front_end:
  type: FatTree
  bandwidth: 100Gb/s              # assumed; Azure publishes 80 Gb/s
  latency: 2us                    # assumed, as are the rest
  taper: 4
  routing: spray
software:
  nvlink_efficiency: 0.804        # fitted
  nvlink_latency: 223ns           # fitted
collectives:
  launch_time: 17.2us             # fitted
  channel_bandwidth: 23.4GB/s     # fitted
