# The GPUs, NICs and fitted costs are those of dgx-h100; the fit takes the measurements of both.
version: 1
description: "Azure ND H100 v5: 8 H100, eight planes of 400 Gb/s, 8 NVMe disks, and a front end to the storage"
base: dgx-h100.yaml
topology:
  planes: true                    # published: eight non-blocking fat trees
front_end:
  type: FatTree
  bandwidth: 100Gb/s              # assumed; Azure publishes 80 Gb/s
  latency: 2us                    # assumed, as are the rest
  taper: 4
  routing: spray
