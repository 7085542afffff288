# The Emu Chick, as measured by Hein et al., "An Initial Characterization of the Emu Chick", IPDPSW 2018, and in
# the manuscript "Scalability of Distributed SGD SVM on a Cacheless Migrating Thread Architecture", 2021.
# published: stated there.  fitted: to their measurements, by archsim fit and tools/fit_chick.  assumed: neither.
# derived: so that pointer chasing takes the 10 instructions per element that the vendor's simulator counts.
version: 1
description: "The Emu Chick: up to 64 nodelets with one core at 150 MHz"
base: nodelets
nodelets: 8
max_nodelets: 64              # published: 8 nodes of 8
clock: 150MHz                 # published
nodelet:
  cores: 1                    # published
  threads_per_core: 64        # published
  pipeline_depth: 16          # published in the manuscript
  context_interval: 14        # fitted
  register_interval: 5        # fitted
  fitted_context: 72B         # pointer chasing's, the largest among the points to which those two are fitted
  time_slice: 10000           # assumed
  max_posted: 16              # assumed
  float_atomics: true         # assumed: the real machine has none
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
  latency: 176ns              # fitted
  write_latency: 1.44us       # fitted
  read_interval: 63.2ns       # fitted
  write_interval: 40.6ns      # fitted
network:
  topology:
    group_size: 8             # published: a node
    port_bandwidth: 1.2GB/s   # assumed: a word per cycle
    port_latency: 228ns       # fitted
    switch_links: 6           # published: RapidIO ports per node
    link_bandwidth: 0.544GB/s # fitted
    link_latency: 1.28us      # fitted
