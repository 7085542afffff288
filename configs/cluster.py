"""Runs training traffic on a simulated cluster.

    archsim cluster.py --nodes 8 --cpu-nodes 4 --workload data-parallel --sync byteps --model vgg16
    archsim cluster.py --nodes 16 --bandwidth 25Gb/s --workload pipeline --schedule 1f1b --model vgg16
    archsim cluster.py --machine dgx-h100 --nodes 4 --workload collective --op allreduce --size 1GiB

The machine and the workload bring their own flags: --help lists the flags of the two that you name.
"""

import archsim
from archsim.machines.cluster import ClusterMachine
from archsim.objects import Root

parser = archsim.ScriptParser(__doc__, machine="star", workload="collective")
options = parser.parse_args()
if not isinstance(options.machine, ClusterMachine):
    parser.error("that machine is not a cluster; se.py runs it")

#   system.workload            a graph of tasks: computation, transfers and collectives
#         |
#   system.collectives         turns collectives into transfers
#   system.transport           adds each message's overhead, and picks its way through the hosts
#         |
#   system.hosts0, hosts1      GPU machines and CPU machines: NVLink, PCIe, memory, disks and NICs
#         |
#   system.network             flows share all those links, and those of system.network.topology
system = options.machine.build()
system.workload = options.workload

parser.run(Root(system=system), options)
