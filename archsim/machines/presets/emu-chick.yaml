# The Emu Chick, as measured by Hein et al., "An Initial Characterization of the Emu Chick", IPDPSW 2018.
# published: stated there.  derived: set so that a measurement there comes out.  assumed: neither.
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
  context_interval: 34        # derived: ping-pong saturates at 8.8 M migrations/s
  time_slice: 10000           # assumed
  max_posted: 16              # assumed
  float_atomics: true         # assumed
  costs:                      # An accumulator machine needs several instructions for a bytecode.
    integer: 3                # derived, with branch and memory: STREAM takes 25 cycles an element
    branch: 4
    memory: 5
    multiply: 3               # assumed, as are the rest
    floating: 3
    divide: 20
    function: 20
    spawn: 20
memory:
  size: 8GiB                  # assumed
  bandwidth: 1.6GB/s          # published: 8 bits of DDR4-1600
  latency: 700ns              # derived: one thread alone takes about 520 cycles a STREAM element
network:
  topology:
    group_size: 8             # published: a node
    port_bandwidth: 1.2GB/s   # assumed: a word a cycle
    port_latency: 70ns        # derived: an unloaded ping-pong hop takes about 250 cycles
    switch_links: 6           # published: RapidIO ports a node
    link_bandwidth: 2.5GB/s   # published
    link_latency: 500ns       # assumed
