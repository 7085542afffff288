"""Two generators share a cache, behind which lie two channels of DRAM and a slower tier, as on a CXL link.

    archsim examples/tiers.py
    archsim examples/tiers.py -P system.far_gen.rate=20GB/s -P system.link.request_latency=100

The link is a crossbar of its own. Its figures are assumed: 8 lanes of PCIe 5.0, and 100 ns more than local memory.
"""

import archsim
from archsim.objects import AddrRange, MemCtrl, MemSideCache, MemXBar, Root, System, TrafficGen

system = System(clock="2GHz")
system.near_gen = TrafficGen(rate="12GB/s", outstanding=128, range="0..1GiB", read_share=0.7)
system.far_gen = TrafficGen(rate="6GB/s", outstanding=128, range="32GiB..33GiB", read_share=0.7)
system.cache_bus = MemXBar()
system.cache = MemSideCache(size="8MiB", assoc=16, tag_latency=20, data_latency=20, mshrs=128)
system.membus = MemXBar()
system.dram = [MemCtrl(range=AddrRange("32GiB", ways=2, way=way, interleave=256)) for way in range(2)]
system.link = MemXBar(clock="1GHz", width=32, request_latency=50, response_latency=50)
system.far = MemCtrl(dram="DDR5_4400_4x8", range=AddrRange("32GiB", size="8GiB"))

system.cache_bus.cpu_side_ports = [system.near_gen.port, system.far_gen.port]
system.cache_bus.mem_side_ports = system.cache.cpu_side
system.cache.mem_side = system.membus.cpu_side_ports
system.membus.mem_side_ports = [*(channel.port for channel in system.dram), system.link.cpu_side_ports]
system.link.mem_side_ports = system.far.port

archsim.instantiate(root=Root(system=system)).simulate()
