# published: by Lin et al., "Accelerating recommendation model training using ByteCCL and UCX".  Nothing is fitted.
# All that is not given here is assumed to be as on ndv4: NVLink, PCIe, memory, disks and the software's costs.
version: 1
description: "ByteCCL's GPU cluster: 16 hosts, each with 8 A100 and 4 x 200 Gb/s"
base: ndv4
host:
  nodes: 16                       # published
  gpus_per_node: 8                # published
  gpu: A100                       # published; its 80 GB are assumed
  nics: 4                         # published
  pcie_switches: 4                # assumed: two GPUs and a NIC share one
topology:
  bandwidth: 200Gb/s              # published
  rails: 4                        # assumed
software:
  short_limit: 8KiB               # assumed
  rendezvous: 9us                 # assumed, as on byteccl-cpu
