import csv
import io
import itertools
import re
from pathlib import Path

import pytest

import archsim
from archsim.objects import Root, SimpleMemory, System, TrafficGen, TrafficPhase
from archsim.stats import read_stats
from tests.helpers import NS, simulated
from tests.mem.rig import short


def start(generator, checkpoint=None, seed=0, **memory):
    system = System(tgen=generator, memory=SimpleMemory(**{"latency": "100ns", "bandwidth": "1000PB/s"} | memory))
    generator.port = system.memory.port
    return archsim.instantiate(checkpoint, root=Root(system=system, seed=seed))


def sent(generator, **settings):
    """The nanosecond, the command and the address of each request, and the statistics."""
    instance, log = start(generator, **settings), io.StringIO()
    instance.tracer.debug(["Player"], lambda: log)
    instance.simulate()
    found = re.findall(r"(\d+): system\.tgen: (\w+) (\w+)", log.getvalue())
    return [(int(tick) / NS, command, int(address, 16)) for tick, command, address in found], short(instance.stats())


def test_a_linear_generator_keeps_its_rate_its_range_and_its_stride():
    generator = TrafficGen(
        pattern="linear", range="1KiB..2KiB", stride=300, request_size=32, rate="3.2GB/s", requests=6
    )
    requests, _ = sent(generator)
    assert requests == [(10 * n, "READ", 1024 + 300 * (n % 4)) for n in range(6)]


def test_a_rate_is_exact_even_if_its_period_is_no_whole_tick():
    _, v = sent(TrafficGen(rate="21GB/s", duration="64us"))
    assert v["tgen.numPackets"] == 21_000


def test_a_random_generator_covers_its_range_evenly_and_follows_the_seed():
    settings = {"range": "4KiB..5KiB", "stride": 256, "read_share": 0.3, "requests": 4000}
    requests, v = sent(TrafficGen(**settings))
    addresses = [address for *_, address in requests]
    assert {address: addresses.count(address) for address in set(addresses)} == pytest.approx(
        dict.fromkeys(range(4096, 5120, 256), 1000), rel=0.1
    )
    assert v["tgen.totalReads"] == pytest.approx(1200, rel=0.1)
    assert sent(TrafficGen(**settings))[0] == requests != sent(TrafficGen(**settings), seed=1)[0]


def test_jitter_varies_the_gaps_and_keeps_the_rate():
    requests, _ = sent(TrafficGen(rate="6.4GB/s", jitter=0.5, requests=3000))
    gaps = [later[0] - earlier[0] for earlier, later in itertools.pairwise(requests)]
    assert (min(gaps), sum(gaps) / len(gaps), max(gaps)) == pytest.approx((5, 10, 15), rel=0.02)


def test_without_a_rate_it_obeys_littles_law():
    _, v = sent(TrafficGen(outstanding=4, duration="100us"))
    assert v["tgen.bandwidth"] == pytest.approx(4 * 64 / 100e-9, rel=0.002)
    assert (v["tgen.avgReadLatency"], v["tgen.numDelayed"]) == (100 * NS, 0)


@pytest.mark.parametrize(("elastic", "latency"), [(False, 200), (True, 190)])
def test_latency_counts_from_when_a_request_was_due(elastic, latency):
    _, v = sent(TrafficGen(outstanding=1, rate="6.4GB/s", requests=1000, elastic=elastic))
    assert v["tgen.avgReadLatency"] / NS == pytest.approx(latency, rel=0.002)
    assert v["tgen.retryTicks"] == pytest.approx(1000 * (latency - 100) * NS, rel=0.002)


def in_phases():
    phases = [
        TrafficPhase(requests=2),
        TrafficPhase(pattern="idle", duration="1us"),
        TrafficPhase(duration="50ns", rate="3.2GB/s", range="1MiB..2MiB", read_share=0),
    ]
    return TrafficGen(pattern="linear", rate="6.4GB/s", phases=phases)


def test_phases_follow_each_other_and_take_what_they_do_not_set_from_the_generator():
    writes = [(1010 + 20 * n, "WRITE", 2**20 + 64 * n) for n in range(3)]
    assert sent(in_phases())[0] == [(0, "READ", 0), (10, "READ", 64), *writes]


@pytest.mark.parametrize("tick", [0, 5 * NS, 500 * NS, 1010 * NS, 1035 * NS, 1100 * NS])
def test_a_restore_in_any_phase_is_exact(tmp_path, tick):
    whole = start(in_phases())
    whole.simulate(tick)
    whole.checkpoint(tmp_path)
    whole.simulate()
    restored = start(in_phases(), tmp_path)
    restored.simulate()
    assert simulated(restored.stats()) == simulated(whole.stats())


def test_a_phase_with_its_own_end_takes_neither_of_the_generators_and_none_removes_a_value():
    phases = [TrafficPhase(duration="40ns"), TrafficPhase(requests=3, rate=None), TrafficPhase()]
    requests, _ = sent(TrafficGen(rate="6.4GB/s", requests=2, phases=phases))
    assert [nanosecond for nanosecond, *_ in requests] == [0, 10, 20, 30, 40, 40, 40, 40, 50]


def test_latency_against_load_is_one_sweep(cli):
    flags = "--generators", "2", "--duration", "100us", "--vary", "rate=1GB/s,5GB/s,8GB/s,15GB/s"
    assert cli("sweep", "traffic.py", *flags).status == 0
    with Path("m5out/results.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert [float(row["system.bandwidth"]) for row in rows[:2]] == pytest.approx([2e9, 10e9], rel=0.01)
    latencies = [float(row["system.avgReadLatency"]) for row in rows]
    assert latencies == sorted(latencies)
    assert latencies[-1] > 3 * latencies[0]


def test_the_time_that_a_generator_loses_is_what_its_requests_are_late_by():
    _, v = sent(TrafficGen(outstanding=1, rate="6.4GB/s", requests=1000))
    assert v["tgen.lostTicks"] == pytest.approx(1000 * (100 - 10) * NS, rel=0.003)


def test_a_generator_that_cannot_keep_its_rate_says_so(cli):
    assert "fell behind" not in cli("traffic.py", "--duration", "50us", "--rate", "5GB/s").out
    summary = cli("traffic.py", "--duration", "50us", "--rate", "40GB/s").out
    (percent,) = re.findall(r"fell behind its rate by ([\d.]+)% of the time", summary)
    assert float(percent) == pytest.approx(100 - read_stats("m5out/stats.txt")[0]["system.bandwidth"] / 40e7, abs=1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--range 32", "less than one request"),
        ("--jitter 0.5", "does not apply without a rate"),
        ("--pattern idle --requests 5", "needs a duration"),
        ("--read-share 70", "at most 1"),
        ("--generators 0", "from 1 to 1,024"),
        ("--interleave 128", "does not apply to one channel"),
        ("--range 2GiB..1GiB", "a range ends after its start"),
        ("-P system.mem_ctrl.range=1MiB", "address 0x100000, which nobody holds: system.mem_ctrl holds 0B..1MiB"),
    ],
)
def test_impossible_traffic_is_refused(cli, flags, message):
    status, _, err = cli("traffic.py", *flags.split())
    assert (status, message in err) == (2, True), err
