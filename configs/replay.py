"""Replays a memory trace on memory channels, a program trace on nodelets, or a task graph on a cluster.

    archsim replay.py
    archsim replay.py app.trc --caches --cache-size 256KiB --prefetcher stride
    archsim replay.py app.trc --mem-type DDR5_4400_4x8 --outstanding 64 --no-timed
    archsim replay.py app.champsimtrace.xz --channels 4 --caches --core-window 128
    archsim replay.py threads.trace --machine emu-design --nodelets 16
    archsim replay.py job.graph --machine fat-tree --nodes 64 --taper 4

With no trace, it generates traffic. The --trace-out of se.py records a program trace, and that of cluster.py
a task graph. The flags depend on the kind of trace, so name the trace before --help.
"""

import archsim
from archsim import objects
from archsim.machines.channel import ChannelMachine

is_task_graph = archsim.ScriptParser.names_task_graph()
if is_task_graph or archsim.ScriptParser.names_program_trace():
    parser = archsim.ScriptParser(__doc__, machine="star" if is_task_graph else "emu-chick")
    parser.add_object("workload", objects.GraphTrace() if is_task_graph else objects.ProgramTrace(), positional="trace")
    options = parser.parse_args()

    # The machine of cluster.py or se.py, with recorded tasks or threads in place of a workload's.
    system = options.machine.build()
    system.workload = options.workload
else:
    parser = archsim.ScriptParser(__doc__, machine="channel")
    parser.add_object("player", objects.TracePlayer(), positional="trace")
    options = parser.parse_args()
    if not isinstance(options.machine, ChannelMachine):
        parser.error("a memory trace needs no cores, so --machine must be 'channel' or a file based on it")

    #   system.player      the trace's requests, in order; with --core-window, a core that loads stall
    #         |
    #   system.cache       with --caches; and system.cache.prefetcher
    #         |
    #   system.membus      with --channels, which makes system.mem_ctrl0, system.mem_ctrl1 and so on
    #         |
    #   system.mem_ctrl    a DRAM controller, and system.mem_ctrl.dram
    system = options.machine.build(options.player)

parser.run(objects.Root(system=system), options)
