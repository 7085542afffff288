"""Sends generated traffic to memory channels, at a rate that you choose.

    archsim traffic.py --rate 8GB/s
    archsim traffic.py --generators 4 --channels 2 --read-share 0.7 --mem-type DDR5_6400_4x8
    archsim traffic.py --pattern linear --stride 256 --caches --prefetcher stride
    archsim sweep traffic.py --vary rate=2GB/s,6GB/s,10GB/s,14GB/s,18GB/s

The flags of the traffic hold for each generator. Every further generator covers the range that follows the last one's.
"""

import archsim
from archsim import objects
from archsim.machines.channel import ChannelMachine

parser = archsim.ScriptParser(__doc__, machine="channel")
parser.add_object("generator", objects.TrafficGen())
parser.add_argument("--generators", type=int, default=1, help="Generators that share the memory (default: 1)")
options = parser.parse_args()
if not isinstance(options.machine, ChannelMachine):
    parser.error("generators need no cores, so --machine must be 'channel' or a file based on it")
if not 1 <= options.generators <= 1024:
    parser.error("--generators must be from 1 to 1,024")

#   system.tgen0, system.tgen1, ...            the generators
#         |
#   system.cache                               with --caches
#         |
#   system.membus                              a crossbar, if there are several generators or channels
#         |
#   system.mem_ctrl0, system.mem_ctrl1, ...    the DRAM controllers; a single one is system.mem_ctrl
generators = [options.generator.clone() for _ in range(options.generators)]
for number, generator in enumerate(generators):
    size = generator.range.size()
    generator.range = objects.AddrRange(generator.range.start + number * size, size=size)
system = objects.System(clock=options.machine.clock, tgen=generators)
options.machine.add_memory_system(system, generators)

parser.run(objects.Root(system=system), options)
