# published: in the makers' descriptions.  fitted: to nccl-tests.  assumed: neither.
version: 1
description: "DGX H100 nodes: 8 H100, an NVSwitch, and a 400 Gb/s NIC for each GPU"
base: star
host:
  nodes: 2
  gpus_per_node: 8                # published
  gpu: H100
  gpu_efficiency: 0.72            # assumed, as on ndv4
  gpu_bandwidth: 345/450          # fitted
  nvlink_bandwidth: 450GB/s       # published
  pcie_switches: 8                # assumed: a GPU and its NIC share one
  pcie_bandwidth: 63GB/s          # published: PCIe 5.0 x16
  memory_bandwidth: 300GB/s       # assumed, for each direction
  memory_size: 2TiB               # published
  nics: 8                         # published
  disks: 8                        # published
  disk_size: 3.84TB               # published
  disk_bandwidth: 3GB/s           # assumed, as are the two rates
  sum_rate: 100GB/s
  update_rate: 20GB/s
topology:
  type: FatTree
  bandwidth: 400Gb/s              # published
  latency: 300ns                  # assumed, as are the rest
  leaf_size: 32
  rails: 8
  routing: spray
software:
  link_efficiency: 0.983          # fitted
  message_overhead: 7.01us        # fitted
  short_limit: 262KiB             # fitted
  rendezvous: 6.62us              # fitted
collectives:
  switch_reduction: true          # published
  launch_time: 22.2us             # fitted
  peer_time: 3.31us               # fitted
  simple_latency: 1.31us          # fitted
  simple_network_latency: 21.3us  # fitted
  ll128_latency: 11.2us           # fitted
  ll128_network_latency: 1.11us   # fitted
  ll128_efficiency: 0.938         # fitted
  ll_latency: 0.224us             # fitted
  ll_network_latency: 0.989us     # fitted
  ll_efficiency: 0.0203           # fitted
  tree_efficiency: 1              # fitted
  direct_efficiency: 0.944        # fitted
  chunk_size: 1025KiB             # fitted
  switch_latency: 4.54us          # fitted
  switch_efficiency: 0.888        # fitted
