"""Replays a memory trace on one memory channel, with or without a cache.

    archsim replay.py
    archsim replay.py app.trc --caches --cache-size 256KiB --prefetcher stride
    archsim replay.py app.trc --mem-type DDR5_4400_4x8 --outstanding 64 --no-timed

With no trace, it generates traffic. `archsim trace info FILE` says what a trace holds.
"""

import archsim
from archsim.machines.channel import ChannelMachine
from archsim.objects import Root, TracePlayer

parser = archsim.ScriptParser(__doc__, machine="channel")
parser.add_object("player", TracePlayer(), positional="trace")
options = parser.parse_args()
if not isinstance(options.machine, ChannelMachine):
    parser.error("a memory trace is what one channel sees, so --machine must be 'channel' or a YAML file based on it")

#   system.player      the trace's requests, in order
#         |
#   system.cache       with --caches; and system.cache.prefetcher
#         |
#   system.mem_ctrl    a DRAM controller, and system.mem_ctrl.dram
system = options.machine.build(options.player)

parser.run(Root(system=system), options)
