"""A plugin's requests pass a cache that depends on their pcs and threads, with a Relay on each side of it."""

from archsim_probe import Relay, Source

import archsim
from archsim.objects import MemSideCache, Root, System
from archsim_banked.memory import BankedMemory

parser = archsim.ScriptParser(__doc__)
options = parser.parse_args()
system = System(source=Source(), front=Relay(), back=Relay(), memory=BankedMemory(access_time="20ns"))
system.cache = MemSideCache(size="2KiB", assoc=4, partitions=4, prefetcher="stride")
system.source.port = system.front.cpu_side
system.front.mem_side = system.cache.cpu_side
system.cache.mem_side = system.back.cpu_side
system.back.mem_side = system.memory.port
parser.run(Root(system=system), options)
