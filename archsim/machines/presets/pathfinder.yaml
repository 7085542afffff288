# The Lucata Pathfinder (Georgia Tech CRNCH's tutorial and FAQ). Threads migrate only between nodes, so a node
# is one nodelet here. It has no published microbenchmarks: what is not marked published is assumed.
version: 1
description: "The Lucata Pathfinder: nodes with 24 cores and 8 channels"
base: emu-chick
max_nodelets: null
clock: 220MHz                 # published, approximately
channels: 8                   # published
nodelet:
  cores: 24                   # published
  context_interval: 1         # about the Chick's eight ports, as one
  register_interval: 1
memory:
  bandwidth: 4.266GB/s        # 16 bits (published) of DDR4-2133
  latency: 120ns              # the Chick's, in cycles, as is the next
  write_latency: 982ns
  read_interval: 0s           # assumed: the Chick's limit is its FPGA's, and the vendor's simulator has none
  write_interval: 0s
network:
  topology:
    group_size: 8             # published: a chassis, one switch hop across
    endpoints_are_nodes: true
    port_bandwidth: 15GB/s    # six RapidIO ports
    port_latency: 250ns
    switch_links: null        # published: two switch hops between any chassis
    link_bandwidth: 20GB/s
    link_latency: 500ns
