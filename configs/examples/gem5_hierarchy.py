"""A script in gem5's own terms: two generators with private caches, a shared cache, and two channels of DDR4."""

import argparse

import m5
from m5.objects import (
    AddrRange,
    Cache,
    DDR4_2400_8x8,
    L2XBar,
    MemCtrl,
    PyTrafficGen,
    Root,
    SrcClockDomain,
    System,
    SystemXBar,
)


class L1(Cache):
    size = "32KiB"
    assoc = 4
    tag_latency = data_latency = response_latency = 2
    mshrs = 8
    tgts_per_mshr = 16


class L2(L1):
    size = "512KiB"
    assoc = 8
    tag_latency = data_latency = response_latency = 15
    mshrs = 32


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--duration", default="1ms", help="how long the generators run")
ticks = m5.ticks.fromSeconds(m5.util.convert.toLatency(parser.parse_args().duration))

system = System(mem_mode="timing", clk_domain=SrcClockDomain(clock="2GHz"))
system.tgen = [PyTrafficGen(max_outstanding_reqs=8) for _ in range(2)]
system.l1 = [L1(cpu_side=generator.port) for generator in system.tgen]
system.l2bus = L2XBar(cpu_side_ports=[cache.mem_side for cache in system.l1])
system.l2 = L2(cpu_side=system.l2bus.mem_side_ports)
system.membus = SystemXBar(cpu_side_ports=system.l2.mem_side)
ranges = [AddrRange(0, size="8GiB", intlvHighBit=7, intlvBits=1, intlvMatch=way) for way in range(2)]
system.mem_ctrl = [MemCtrl(dram=DDR4_2400_8x8(range=each), port=system.membus.mem_side_ports) for each in ranges]

root = Root(full_system=False, system=system)
m5.instantiate()
for number, generator in enumerate(system.tgen):
    start = number * 2**20
    traffic = generator.createRandom(ticks, start, start + 2**19, 64, 2000, 6000, 80, 0)
    generator.start([traffic, generator.createExit(0)])
event = m5.simulate()
print(f"Exiting @ tick {m5.curTick()} because {event.getCause()}")
