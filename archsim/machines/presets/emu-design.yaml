# The design point of the Emu machine (Hein et al., IPDPSW 2018). It has no published measurements, so what is
# not marked published is the Chick's, with the delays within a node kept the same in cycles.
version: 1
description: "The Emu machine's design point: nodelets with four cores at 300 MHz"
base: emu-chick
max_nodelets: null
clock: 300MHz                 # published
nodelet:
  cores: 4                    # published
memory:
  bandwidth: 2.133GB/s        # published: 8 bits of DDR4-2133
  latency: 88ns
  write_latency: 720ns
  read_interval: 0s           # assumed: the Chick's limit is its FPGA's, and the vendor's simulator has none
  write_interval: 0s
network:
  topology:
    port_bandwidth: 2.4GB/s
    port_latency: 114ns
    link_bandwidth: 2.5GB/s   # published; the Chick reaches about a fifth of it
