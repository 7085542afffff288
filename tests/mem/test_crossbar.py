import io
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import archsim
from archsim.core.errors import ConfigError
from archsim.machines.catalog import MACHINES
from archsim.mem.address_range import parse_range
from archsim.objects import (
    AddrRange,
    CommMonitor,
    MemCtrl,
    MemSideCache,
    MemXBar,
    Root,
    SimpleMemory,
    Svm,
    System,
    TrafficGen,
)
from archsim.stats import read_stats
from tests.helpers import NS, simulated
from tests.mem.rig import ATOMIC, FLUSH, READ, WRITE, Driver, one_by_one, replay, short, storm

MIB = 2**20


def ideal(**settings):
    return SimpleMemory(**{"latency": "100ns", "bandwidth": "1000PB/s", "size": MIB} | settings)


def joined(requesters, memories, **crossbar):
    """A system in which a crossbar joins the requesters to the memories."""
    system = System(source=requesters, memory=memories, bus=MemXBar(**crossbar))
    system.bus.cpu_side_ports = [requester.port for requester in requesters]
    system.bus.mem_side_ports = [memory.port for memory in memories]
    return system


def results(system, ticks=None):
    instance = archsim.instantiate(root=Root(system=system))
    instance.simulate(ticks)
    return short(instance.stats())


def arrivals(system):
    """The memory's number and its own address for each request that reaches a SimpleMemory."""
    instance, log = archsim.instantiate(root=Root(system=system)), io.StringIO()
    instance.tracer.debug(["Memory"], lambda: log)
    instance.simulate()
    return [
        (int(number), int(address, 16)) for number, address in re.findall(r"memory(\d+): \w+ (\w+)", log.getvalue())
    ]


@pytest.mark.parametrize(
    ("crossbar", "command", "size", "expected"),
    [
        ({}, READ, 64, 104),
        ({"request_latency": 7, "response_latency": 0}, READ, 64, 107),
        ({"clock": "500MHz"}, READ, 64, 108),
        ({"width": 16}, READ, 64, 104),  # A read is answered with its first bytes.
        ({"width": 16}, WRITE, 64, 108),
        ({"width": 16}, WRITE, 17, 106),
        ({"width": 0}, WRITE, 64, 104),
    ],
)
def test_an_unloaded_request_takes_its_closed_form(crossbar, command, size, expected):
    driver = Driver([(0, command, 0, size)])
    results(joined([driver], [ideal()], **crossbar))
    assert driver.latencies() == pytest.approx([expected], abs=0.01)


@pytest.mark.parametrize(("read_share", "header", "rate"), [(1, 0, 16), (1, 1, 12.8), (0, 0, 16), (0, 4, 8)])
def test_a_saturated_wire_carries_its_width(read_share, header, rate):
    generator = TrafficGen(range=MIB, read_share=read_share, duration="50us")
    v = results(joined([generator], [ideal()], width=16, header_latency=header))
    assert v["source0.bandwidth"] == pytest.approx(rate * 1e9, rel=0.01)
    busy = "responseUtilization::system.source0.port" if read_share else "requestUtilization::system.memory0.port"
    assert v[f"bus.{busy}"] == pytest.approx(1, abs=0.01)


@given(st.integers(1, 6), st.sampled_from([8, 64, 96, 256]), st.sampled_from([0, 3]), st.booleans(), st.integers(0, 99))
def test_each_memory_sees_its_own_addresses_without_gaps(ways, stripe, first_round, placed, seed):
    start = first_round * ways * stripe if placed else 0
    addresses = [start + 8 * word for word in range(ways * stripe)]  # Eight rounds of stripes.
    random.Random(seed).shuffle(addresses)
    memories = [ideal() for _ in range(ways)]
    for way, memory in enumerate(memories if placed else []):
        memory.range = AddrRange(start, size=MIB, ways=ways, way=way, interleave=stripe)
    system = joined([Driver(one_by_one(addresses))], memories, **({} if placed else {"interleave": stripe}))
    owners = {address: address // stripe % ways for address in addresses}
    own = {way: sorted(a for a in addresses if owners[a] == way) for way in range(ways)}
    assert arrivals(system) == [(owners[a], 8 * own[owners[a]].index(a)) for a in addresses]


def test_xor_spreads_a_stride_that_would_stay_on_one_channel():
    def channels(xor_bit):
        memories = [ideal(range=AddrRange(MIB, ways=4, way=way, xor_bit=xor_bit)) for way in range(4)]
        return arrivals(joined([Driver(one_by_one(range(0, 4096, 1024)))], memories))

    assert channels(0) == [(0, 0), (0, 256), (0, 512), (0, 768)]
    assert channels(10) == [(0, 0), (1, 256), (2, 512), (3, 768)]


def test_a_request_that_spans_stripes_is_cut_and_answered_once():
    driver = Driver([(0, READ, 60, 140)])
    system = joined([driver], [ideal(), ideal(latency="300ns")])
    assert arrivals(system) == [(0, 60), (1, 0), (0, 64), (1, 64)]
    assert driver.latencies() == pytest.approx([304], abs=0.01)


@pytest.mark.parametrize("limit", ["width", "queue", "mshrs", "blocking"])
@pytest.mark.parametrize("count", [2, 5])
def test_saturated_requesters_share_evenly_whatever_each_keeps_in_flight(limit, count):
    generators = [
        TrafficGen(range=AddrRange(n * MIB, size=MIB), outstanding=128 * (n + 1), duration="40us") for n in range(count)
    ]
    system = System(source=generators, bus=MemXBar(cpu_side_ports=[each.port for each in generators]))
    if limit == "queue":
        system.memory = MemCtrl(read_buffer_size=8)
    else:
        system.memory = (
            ideal(size="1GiB", bandwidth="10GB/s", blocking=True) if limit == "blocking" else ideal(size="1GiB")
        )
    system.bus.header_latency = 4 if limit == "width" else 0
    port = system.memory.port
    if limit == "mshrs":
        system.cache = MemSideCache(size="1KiB", mshrs=4, mem_side=port)
        port = system.cache.cpu_side
    system.bus.mem_side_ports = port
    instance = archsim.instantiate(root=Root(system=system))
    instance.simulate(1000 * NS)  # The first to ask finds the queues empty.
    instance.reset_stats()
    instance.simulate(38_000 * NS)
    v = short(instance.stats())
    sent = [v[f"source{n}.numPackets"] for n in range(count)]
    assert 100 < min(sent) >= max(sent) - 1


def random_hierarchy(draw, requesters):
    """A system with these requesters, and a random tree of caches, monitors, crossbars and memories behind them."""
    parts = {"bus": [], "cache": [], "tap": [], "memory": []}

    def add(kind, member):
        parts[kind].append(member)
        return member

    def crossbar(**more):
        times = {"width": draw.choice([0, 8, 64]), "header_latency": draw.choice([0, 1])}
        return add("bus", MemXBar(**times, **more))

    def perhaps_cached(port, classic):
        if draw.random() < 0.3:
            port = add("tap", CommMonitor(record=False, latencies=draw.random() < 0.5, mem_side=port)).cpu_side
        if draw.random() < 0.4:
            cache = MemSideCache(size=1024, assoc=2, mshrs=draw.choice([1, 8]), write_buffers=draw.choice([1, 8]))
            cache.prefetcher = draw.choice([None, "tagged"])
            cache.targets_per_mshr = draw.choice([None, 1])
            cache.classic_protocol, cache.fetch_on_full_write = classic, not classic
            cache.mem_side = port
            port = add("cache", cache).cpu_side
        return port

    def memories(depth, **placed):
        if depth and draw.random() < 0.4:
            bus = crossbar(interleave=draw.choice([64, 192]), **placed)
            bus.mem_side_ports = [memories(depth - 1) for _ in range(draw.randint(1, 3))]
            return perhaps_cached(bus.cpu_side_ports, classic)
        queues = {
            "read_buffer_size": 2,
            "write_buffer_size": 2,
            "mem_sched_policy": draw.choice(["first-ready", "frfcfs"]),
        }
        memory = draw.choice([ideal(bandwidth="4GB/s", blocking=draw.random() < 0.5), MemCtrl(**queues)])
        memory.range = placed.get("range")
        return perhaps_cached(add("memory", memory).port, classic)

    classic = draw.random() < 0.5
    top = crossbar()
    if draw.random() < 0.5:
        ranges = [AddrRange(2**14, ways=2, way=0), AddrRange(2**14, ways=2, way=1), AddrRange(2**14, 2**17)]
        top.mem_side_ports = [memories(2, range=addresses) for addresses in ranges]
    else:
        top.mem_side_ports = [memories(2) for _ in range(draw.randint(1, 3))]
    shared = perhaps_cached(top.cpu_side_ports, classic)
    entry = crossbar(mem_side_ports=shared)
    for requester in requesters:
        requester.port = perhaps_cached(entry.cpu_side_ports, classic)
    return System(source=requesters, **{kind: members for kind, members in parts.items() if members})


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_bytes_in_equal_bytes_out_and_every_request_is_answered(seed):
    draw = random.Random(seed)
    storms = [storm(seed + n, 100, 2**15, commands=(READ, READ, WRITE, WRITE, ATOMIC, FLUSH)) for n in range(3)]
    system = random_hierarchy(draw, [Driver(requests) for requests in storms])
    v = results(system)
    assert all(len(driver.latencies()) == 100 for driver in system.source)

    def sent_by(member):
        """The bytes that an object has asked of the crossbar behind it, by its own count."""
        name = member.path().removeprefix("system.")
        if isinstance(member, Driver):
            return sum(size for _, command, _, size, *_ in member._requests if command != FLUSH)
        if isinstance(member, MemSideCache):
            return 64 * (v[f"{name}.fills"] + v[f"{name}.writebacks::total"])
        (wire,) = member.cpu_side.connections
        return bytes_on(wire)

    def bytes_on(wire):
        owner = wire.port.owner
        if not isinstance(owner, MemXBar):
            return sent_by(owner)
        return v[f"{owner.path().removeprefix('system.')}.bytesOut::{wire.port.connections[wire.index]}"]

    for number, bus in enumerate(system.bus):
        assert v[f"bus{number}.bytesIn::total"] == v[f"bus{number}.bytesOut::total"]
        for wire in bus.cpu_side_ports.connections:
            assert v[f"bus{number}.bytesIn::{wire}"] == bytes_on(wire)


@pytest.mark.parametrize("seed", range(12))
def test_a_restored_hierarchy_equals_an_uninterrupted_one(tmp_path, seed):
    def build(checkpoint=None):
        traffic = {"range": 2**16, "read_share": 0.6, "duration": "6us", "outstanding": 8}
        sources = [TrafficGen(**traffic, request_size=size, rate="3GB/s", jitter=1) for size in (8, 64, 200)]
        return archsim.instantiate(checkpoint, root=Root(system=random_hierarchy(random.Random(seed), sources)))

    whole = build()
    whole.simulate(random.Random(seed).randrange(6000 * NS))
    whole.checkpoint(tmp_path)
    whole.simulate()
    expected = simulated(whole.stats()), whole.warnings
    restored = build(tmp_path)
    restored.simulate()
    assert (simulated(restored.stats()), restored.warnings) == expected


def test_a_source_that_ends_early_keeps_its_own_rate():
    early, late = (TrafficGen(range=MIB, rate="1GB/s", duration=time) for time in ("100us", "400us"))
    v = results(joined([early, late], [ideal()]))
    assert [v["source0.bandwidth"], v["source1.bandwidth"]] == pytest.approx([1e9, 1e9], rel=0.01)


def on_a_nodelet(channels, through_crossbar, **flags):
    machine = MACHINES.load("nodelets")
    machine.nodelets, machine.channels = 1, channels
    for name, value in flags.items():
        setattr(machine, name, value)
    system = machine.build()
    nodelet = system.nodelet[0]
    nodelet.merge_events = False
    if through_crossbar:
        ports = [connection.port for connection in nodelet.mem_side.connections]
        for port in (nodelet.mem_side, *ports):
            port.connections.clear()
        nodelet.bus = MemXBar(width=0, request_latency=0, response_latency=0, cpu_side_ports=nodelet.mem_side)
        nodelet.bus.mem_side_ports = ports
    system.workload = Svm(samples=60, epochs=1, threads=8)
    return system


@pytest.mark.parametrize("flags", [{}, {"caches": True, "cache_size": "16KiB", "prefetcher": "indirect"}])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_nodelet_sees_the_same_behind_an_ideal_crossbar(channels, flags):
    systems = [on_a_nodelet(channels, through, **flags) for through in (False, True)]
    assert systems[0].nodelet[0].capacity() == systems[1].nodelet[0].capacity() == channels * 8 * 2**30
    direct, crossed = (simulated({n: v for n, v in results(each).items() if "energy" not in n}) for each in systems)
    assert {name: crossed[name] for name in direct} == direct


def test_a_tiers_capacity_ends_at_the_first_gap():
    ranges = [AddrRange(MIB, ways=2, way=0), AddrRange(MIB, ways=2, way=1), "1MiB..2MiB", "3MiB..4MiB"]
    assert joined([Driver()], [ideal(range=each) for each in ranges]).bus.address_range() == range(2 * MIB)
    assert joined([Driver()], [ideal(), ideal(size="2MiB")]).bus.address_range() == range(2 * MIB)


def test_two_nodelets_cannot_share_a_memory():
    system = on_a_nodelet(2, through_crossbar=True)
    system.nodelet[0].mem_side = system.nodelet[0].bus.cpu_side_ports
    with pytest.raises(ConfigError, match=r"joins two wires of system\.nodelet0\.mem_side, which would collide"):
        results(system)


@pytest.mark.parametrize(
    ("ranges", "crossbar", "message"),
    [
        (["0..1MiB", "512KiB..1MiB"], {}, "overlap: system.memory0 holds 0B..1MiB, system.memory1 holds 512KiB..1MiB"),
        (["1MiB way 0 of 2 by 64", "1MiB way 0 of 2 by 64"], {}, "ranges that overlap"),
        (["1MiB way 0 of 2 by 64", "1MiB way 1 of 2 by 128"], {}, "ranges that overlap"),
        ([None, "512KiB..1MiB"], {}, "overlap: system.memory0 holds 0B..1MiB"),
        (["0..4MiB"], {}, "has 4MiB, which is more than its capacity of 1MiB"),
        (["0..1MiB"], {"interleave": 64}, "interleave does not apply, since system.memory0 has a range"),
        ([None], {"range": "1MiB"}, "no other crossbar is in front"),
        ([None, None], {"interleave": "2MiB"}, "more than its smallest memory"),
        (["0..4KiB"], {}, "source0.port asks system.bus for the address 0x1040, which nobody holds"),
        (["1MiB way 0 of 2 by 64"], {}, "address 0x1040, which nobody holds: system.memory0 holds 0B..1MiB way 0 of 2"),
        ([None], {}, "address 0x100000, which nobody holds: system.bus holds 0B..1MiB; system.bus.any_address=True"),
    ],
)
def test_an_unclear_or_unheld_address_is_refused_by_name(ranges, crossbar, message):
    driver = Driver(one_by_one([0, 0x1040, MIB]))
    with pytest.raises(ConfigError, match=re.escape(message)):
        results(joined([driver], [ideal(range=each) for each in ranges], **crossbar))


def test_wires_that_meet_again_or_run_in_a_circle_are_refused():
    system = joined([Driver()], [ideal()])
    system.again = MemXBar(mem_side_ports=[system.bus.cpu_side_ports] * 2)
    system.other = Driver()
    system.other.port = system.again.cpu_side_ports
    with pytest.raises(ConfigError, match=r"system\.again reaches system\.bus through both"):
        results(system)
    system = joined([Driver()], [ideal()])
    system.bus.mem_side_ports = system.bus.cpu_side_ports
    with pytest.raises(ConfigError, match=r"lead back to system\.bus"):
        results(system)


def test_a_prefetch_beyond_the_last_address_is_dropped():
    system = System(source=Driver(one_by_one([MIB - 64])), cache=MemSideCache(prefetcher="next-line"), memory=ideal())
    system.bus = MemXBar(cpu_side_ports=system.cache.mem_side, mem_side_ports=system.memory.port)
    system.source.port = system.cache.cpu_side
    v = results(system)
    assert (v["cache.prefetcher.pfIssued"], v["cache.prefetcher.pfDropped"]) == (0, 1)


@pytest.mark.parametrize(
    "text", ["0B..4GiB", "16GiB..80GiB", "0B..48GiB way 1 of 3 by 256B", "0B..4GiB way 3 of 4 by 64B xor 20"]
)
def test_a_range_reads_back_from_its_text(text):
    assert repr(parse_range(text)) == text


@pytest.mark.parametrize("text", ["", "4GiB..1GiB", "lots", "0..4GiB way 2 of 2 by 64", "1MiB way 0 of 3 by 64 xor 20"])
def test_an_impossible_range_is_refused(text):
    with pytest.raises(ConfigError, match=r"\.range = "):
        ideal(range=text)


def test_more_channels_replay_faster_and_share_one_cache():
    flags = {"pattern": "random", "write_share": 0, "outstanding": 256, "requests": 20_000}
    one, four = (replay(channels=channels, **flags) for channels in (1, 4))
    assert four["player.bandwidth"] == pytest.approx(4 * one["player.bandwidth"], rel=0.1)
    linear = flags | {"pattern": "linear", "span": "256KiB", "caches": True, "cache_size": "64KiB"}
    assert replay(channels=4, **linear)["cache.demandMisses::total"] == 4096
    first = replay(channels=2, interleave="1MiB", **linear)
    assert (first["mem_ctrl0.readReqs"], first["mem_ctrl1.readReqs"]) == (20_000, 0)


def test_the_far_tier_is_slower_by_its_link(cli):
    assert (
        cli("examples/tiers.py", "-P", "system.near_gen.duration=50us", "-P", "system.far_gen.duration=50us").status
        == 0
    )
    (v,) = read_stats("m5out/stats.txt")
    assert v["system.far_gen.avgReadLatency"] - v["system.near_gen.avgReadLatency"] == pytest.approx(100 * NS, rel=0.3)
    assert v["system.far.readReqs"] == pytest.approx(v["system.far_gen.numPackets"], rel=0.01)
    assert cli("-d", "again", "m5out/config.json").status == cli("diff", "m5out", "again").status == 0
