"""Runs a workload on one simulated machine.

    archsim se.py
    archsim se.py --machine emu-design --nodelets 16 --dataset train.svm --test test.svm --threads 256
    archsim se.py --workload my_kernel.py

The machine and the workload bring their own flags: --help lists the flags of the two that you name.
"""

import archsim
from archsim.objects import Root

parser = archsim.ScriptParser(__doc__, machine="emu-chick", workload="svm")
options = parser.parse_args()

#   system.workload            kernels, and the arrays that they work on
#         |
#   system.nodelet0 ... N      cores, run queue and memory controller; threads migrate between them
#     |           |
#     | net_port  | mem_side
#     |           +----------  system.nodelet0.memory      a memory channel
#     |
#   system.network             ports, a switch for each node, and links between the switches
system = options.machine.build()
system.workload = options.workload

parser.run(Root(system=system), options)
