# published: in the makers' descriptions.  fitted: to nccl-tests.  assumed: neither.
version: 1
description: "Azure NDm A100 v4: 8 A100 of 80 GB, an NVSwitch, and 8 x 200 Gb/s InfiniBand"
base: star
host:
  nodes: 2
  gpus_per_node: 8                # published
  gpu: A100
  gpu_efficiency: 0.72            # fitted, to Megatron's runs
  gpu_bandwidth: 233/300          # fitted
  nvlink_bandwidth: 300GB/s       # published
  pcie_switches: 4                # assumed: two GPUs and two NICs share one
  pcie_bandwidth: 31.5GB/s        # published: PCIe 4.0 x16
  memory_bandwidth: 200GB/s       # assumed, for each direction
  memory_size: 1900GiB            # assumed
  nics: 8                         # published
  disk_size: 960GB                # assumed
  disks: 8                        # assumed, as are their bandwidth and the two rates
  disk_bandwidth: 2GB/s
  sum_rate: 60GB/s
  update_rate: 12GB/s
topology:
  type: FatTree
  bandwidth: 200Gb/s              # published
  latency: 300ns                  # assumed, as are the rest
  leaf_size: 20
  rails: 8
  routing: spray
software:
  nics_per_gpu: 1                 # assumed: NCCL's rule, though two NICs share a GPU's PCIe switch
  link_efficiency: 0.934          # fitted
  message_overhead: 0.113us       # fitted
  short_limit: 490B               # fitted
  rendezvous: 8.92us              # fitted
collectives:
  launch_time: 29.4us             # fitted
  peer_time: 2.5us                # assumed, as on dgx-h100: only allreduce was measured
  direct_efficiency: 0.96         # assumed likewise
  simple_latency: 11.4us          # fitted
  simple_network_latency: 13.9us  # fitted
  ll128_latency: 2.2us            # fitted
  ll128_network_latency: 1.47us   # fitted
  ll128_efficiency: 0.742         # fitted
  ll_latency: 0.734us             # fitted
  ll_network_latency: 0.115us     # fitted
  ll_efficiency: 0.451            # fitted
  tree_efficiency: 0.823          # fitted
  chunk_size: 128KiB              # fitted
