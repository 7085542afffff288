# The Emu Chick, as measured by Hein et al., "An Initial Characterization of the Emu Chick", IPDPSW 2018.
# published: stated there.  fitted: to its measurements, by archsim fit.  assumed: neither.
# derived: so that pointer chasing takes the 10 instructions an element that the vendor's simulator counts.
version: 1
description: "The Emu Chick: up to 64 nodelets with one core at 150 MHz"
base: nodelets
nodelets: 8
max_nodelets: 64              # published: 8 nodes of 8
clock: 150MHz                 # published
nodelet:
  cores: 1                    # published
  threads_per_core: 64        # published
  pipeline_depth: 8           # assumed
  context_interval: 10        # fitted
  register_interval: 6        # fitted
  time_slice: 10000           # assumed
  max_posted: 16              # assumed
  float_atomics: true         # assumed
  costs:                      # An accumulator machine needs several instructions for a bytecode.
    integer: 1                # derived
    branch: 2                 # derived
    memory: 3                 # derived
    multiply: 3               # assumed, as are the rest
    floating: 3
    divide: 20
    function: 20
    spawn: 20
memory:
  size: 8GiB                  # assumed
  bandwidth: 1.6GB/s          # published: 8 bits of DDR4-1600
  latency: 509ns              # fitted
  write_latency: 1.12us       # fitted
  read_interval: 62.5ns       # fitted
  write_interval: 43.5ns      # fitted
network:
  topology:
    group_size: 8             # published: a node
    port_bandwidth: 1.2GB/s   # assumed: a word a cycle
    port_latency: 234ns       # fitted
    switch_links: 6           # published: RapidIO ports a node
    link_bandwidth: 2.5GB/s   # published
    link_latency: 500ns       # assumed
