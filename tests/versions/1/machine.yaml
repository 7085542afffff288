version: 1
base: nodelets
description: Two nodelets, each on a switch of its own
nodelets: 2
clock: 200MHz
nodelet:
  cores: 2
  costs: {memory: 3}
memory: {size: 1GiB, latency: 80ns}
network:
  topology: {type: GroupedTopology, group_size: 1, switch_links: null}
