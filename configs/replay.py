"""Replays a memory trace on one memory channel, or a program trace on a machine of nodelets.

    archsim replay.py
    archsim replay.py app.trc --caches --cache-size 256KiB --prefetcher stride
    archsim replay.py app.trc --mem-type DDR5_4400_4x8 --outstanding 64 --no-timed
    archsim replay.py threads.trace --machine emu-design --nodelets 16

With no trace, it generates traffic. `se.py --trace-out` records a program trace; name one to see its flags here.
"""

import archsim
from archsim.machines.channel import ChannelMachine
from archsim.objects import ProgramTrace, Root, TracePlayer

if archsim.ScriptParser.names_program_trace():
    parser = archsim.ScriptParser(__doc__, machine="emu-chick")
    parser.add_object("workload", ProgramTrace(), positional="trace")
    options = parser.parse_args()

    # The machine of se.py, with recorded threads in place of kernels.
    system = options.machine.build()
    system.workload = options.workload
else:
    parser = archsim.ScriptParser(__doc__, machine="channel")
    parser.add_object("player", TracePlayer(), positional="trace")
    options = parser.parse_args()
    if not isinstance(options.machine, ChannelMachine):
        parser.error("a memory trace is what one channel sees, so --machine must be 'channel' or a file based on it")

    #   system.player      the trace's requests, in order
    #         |
    #   system.cache       with --caches; and system.cache.prefetcher
    #         |
    #   system.mem_ctrl    a DRAM controller, and system.mem_ctrl.dram
    system = options.machine.build(options.player)

parser.run(Root(system=system), options)
