"""The player, replay.py, and the monitor that records what it can replay."""

import math
import os
import threading
from pathlib import Path

import pytest

from archsim.core.errors import ConfigError
from archsim.formats.memtrace.reader import TraceReader
from archsim.objects import CommMonitor, MemSideCache, MessageNetwork
from archsim.stats import read_stats
from tests.helpers import NS, PROJECT, shared_data, simulated
from tests.mem.rig import ATOMIC, FLUSH, READ, drive, replay, rig, storm

IDEAL = {"mem_type": "SimpleMemory", "params": {"mem_ctrl.latency": "100ns", "mem_ctrl.bandwidth": "1000PB/s"}}


@pytest.fixture
def trace(tmp_path):
    def write(text):
        (tmp_path / "trace").write_text(text)
        return tmp_path / "trace"

    return write


@pytest.mark.parametrize(
    ("name", "reads", "writes", "fetches"),
    [
        ("gem5_tgen-simple-mem.trc", 1, 1, 0),
        ("dramsim3_example_first2000.trace", 606, 1394, 0),
        ("ramulator1_dram.trace", 3, 2, 0),
        ("ramulator1_cpu.trace", 6, 2, 0),
        ("ramulator1_444.namd.gz", 21_403, 2861, 0),
        ("ramulator2_example_inst.trace", 8, 2, 0),
        ("lackey_bin_true_first6000.txt", 4887 + 923 + 20, 170 + 20, 4887),
    ],
)
def test_each_real_trace_replays_with_its_counts(cli, name, reads, writes, fetches):
    assert cli("replay.py", shared_data(f"memtraces/{name}")).status == 0
    (v,) = read_stats("m5out/stats.txt")
    assert [v[f"system.player.{n}"] for n in ("numPackets", "totalReads", "numFetches")] == [
        reads + writes,
        reads,
        fetches,
    ]
    assert (v["system.mem_ctrl.readReqs"], v["system.mem_ctrl.writeReqs"]) == (reads, writes)


@pytest.mark.parametrize(("outstanding", "rounds"), [(1, 12), (5, 3), (12, 1)])
def test_the_limit_on_outstanding_requests_sets_the_pace(outstanding, rounds):
    values = replay(requests=12, outstanding=outstanding, write_share=0, **IDEAL)
    assert (values["simTicks"], values["player.avgReadLatency"]) == (rounds * 100 * NS, 100 * NS)
    assert values["player.bandwidth"] == pytest.approx(12 * 64 / (rounds * 100e-9))


def test_a_request_waits_for_its_time_and_for_those_before_it(trace):
    path = trace("r,0,8,500000\nw,0,8,200000\nr,0,8,550000\n")
    values = replay(path, outstanding=2, **IDEAL)
    assert (values["simTicks"], values["player.numDelayed"]) == (700 * NS, 2)
    assert replay(path, timed=False, **IDEAL)["simTicks"] == 100 * NS


def test_the_wait_for_a_retry_is_part_of_the_latency(trace):
    values = replay(trace("r,0,8,0\nr,64,8,0\n"), caches=True, cache=MemSideCache(mshrs=1), **IDEAL)
    assert (values["player.readLatency::max_value"], values["player.numRetries"]) == (206 * NS, 1)


@pytest.mark.parametrize(
    ("flags", "cycle"), [({}, 833), ({"mem_type": "DDR5_4400_4x8"}, 454), ({"trace_clock": "1GHz"}, 1000), (IDEAL, 833)]
)
@pytest.mark.parametrize("last", [10**9, 10**16])
def test_idle_time_costs_no_events(trace, flags, cycle, last):
    values = replay(trace(f"0x0 READ 0\n0x40 WRITE 5\n0x1000 READ {last}"), **flags)
    assert 0 < values["simTicks"] - last * cycle < 500 * NS


def test_bubbles_are_instructions_before_the_read(trace):
    assert replay(trace("7 64\n3 128 192\n"), trace_clock="1GHz", **IDEAL)["simTicks"] == (11 + 100) * NS


def test_fetches_can_be_left_out_and_a_size_given_where_there_is_none(trace):
    values = replay(trace("0x47 IFETCH 0\n0x47 READ 0\n"), fetches=False, request_size=8, caches=True, cacheline_size=8)
    assert [values[n] for n in ("player.numSkipped", "player.bytesRead", "cacheAccesses")] == [1, 8, 1]


def test_the_statistics_start_after_the_warm_up_in_a_rerun_and_a_restore_too(cli):
    Path("t").write_text("".join(f"LD {n % 100 * 64}\n" for n in range(90_000)))
    flags = "replay.py", "t", "--caches", "--warmup", 100, "--requests", 80_000
    assert cli(*flags, "--checkpoint-at", "70us").status == 0
    (v,) = read_stats("m5out/stats.txt")
    assert (v["system.player.numPackets"], v["system.cache.demandHits::total"]) == (80_000, 80_000)
    assert (v["system.mem_ctrl.readReqs"], v["simTicks"] < v["finalTick"]) == (0, True)
    assert cli("-d", "again", "m5out/config.json").status == cli("diff", "m5out", "again").status == 0
    assert cli("-d", "rest", *flags, "--restore", "m5out/checkpoint").status == cli("diff", "m5out", "rest").status == 0


@pytest.mark.parametrize(("pattern", "miss_rate"), [("linear", 1), ("random", 1 - 1 / 64), ("hot-set", 0.2)])
def test_generated_traffic_has_its_shape(pattern, miss_rate):
    values = replay(pattern=pattern, span="16MiB", write_share=0.4, warmup=20_000, requests=50_000, caches=True)
    assert values["cacheMissRate"] == pytest.approx(miss_rate, abs=0.01)
    assert values["player.totalWrites"] == pytest.approx(20_000, rel=0.02)


@pytest.mark.parametrize(
    ("gap_ns", "flags", "limit"),
    [
        (100, [], "the trace's own times"),
        (26, [], "the trace's own times"),  # Nearly all slots are in use, and yet more slots would gain nothing.
        (26, ["--max-tick", "500us"], "the trace's own times"),
        (26, ["--requests", 1000], "the trace's own times"),
        (20, [], "latency, with 4 outstanding; system.player.outstanding"),
        (20, ["--requests", 1000], "latency"),
        (26, ["--no-timed"], "latency"),
    ],
)
def test_the_limit_on_outstanding_requests_is_the_bottleneck_only_if_the_replay_falls_behind(cli, gap_ns, flags, limit):
    """Four slots and a latency of 100 ns allow one request per 25 ns. The trace is long enough for several batches."""
    Path("t").write_text("".join(f"r,0,8,{request * gap_ns * NS}\n" for request in range(100_000)))
    memory = ["--mem-type", "SimpleMemory", "-P", "system.mem_ctrl.latency=100ns"]
    out = cli("replay.py", "t", "--outstanding", 4, *memory, *flags).out
    assert out.partition("bottleneck")[2].lstrip().startswith(limit)


def test_the_summary_names_a_late_start_and_an_unfinished_warm_up(cli):
    Path("t").write_text("r,0,8,5000000000\nr,0,8,5000000001\n")
    assert "the first request is due at 5 ms" in cli("replay.py", "t").out
    assert "first request is due" not in cli("replay.py", "t", "--warmup", 1).out
    assert "but stopped within a warm-up" in cli("replay.py", "--warmup", 1000, "--max-tick", "100ns").out


@pytest.mark.parametrize(
    ("idle", "effective", "warning"),
    [
        ("plain --no-timed", "timed --no-timed", "--no-timed does nothing, because the trace has no times"),
        ("--requests 9 --no-timed", "timed --no-timed", "--no-timed does nothing, because generated traffic"),
        ("timed --no-fetches", "fetching --no-fetches", "--no-fetches does nothing"),
        ("plain --requests 3", "plain --requests 2", "--requests does nothing, because the trace ends after 2"),
        ("plain --seed 1 --caches", "plain --seed 1 --caches --replacement-policy random", "--seed does nothing"),
        ("plain --seed 1", "--requests 9 --seed 1", "--seed does nothing"),
        ("plain --clock 2GHz", "plain --clock 2GHz --caches", "--clock does nothing"),
        ("plain --caches --cache-partitions 2", "plain --caches", "one partition of system.cache: 4 of 8 ways"),
        ("plain --caches --prefetcher indirect", "plain --caches --prefetcher stride", "only followed strides"),
    ],
)
def test_a_flag_that_does_nothing_for_a_trace_says_so(cli, idle, effective, warning):
    Path("plain").write_text("0x0 R\n0x40 W\n")
    Path("timed").write_text("0x0 READ 0\n0x40 WRITE 9\n")
    Path("fetching").write_text("0x0 READ 0\n0x40 IFETCH 9\n")
    assert warning in cli("replay.py", *idle.split()).out
    status, out, _ = cli("replay.py", *effective.split())
    assert (status, "warning" in out) == (0, False)


def test_a_version_1_checkpoint_of_a_replay_goes_on_as_an_uninterrupted_run(cli):
    """The first release wrote it with these flags, at 800 ns. It is never regenerated."""
    flags = "--requests 600 --span 1MiB --caches --cache-size 1KiB --prefetcher tagged --replacement-policy tree-plru"
    assert cli("-d", "whole", "replay.py", *flags.split()).status == 0
    assert cli("replay.py", *flags.split(), "--restore", PROJECT / "tests/mem/checkpoint-version-1").status == 0
    assert cli("diff", "whole", "m5out", "--ignore", "*.energy*").status == 0
    assert math.isnan(read_stats("m5out/stats.txt")[0]["system.energy"])  # That release did not count all of it.


def test_a_trace_may_be_a_pipe(cli):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=["0x40 R\n" * 100_000], daemon=True).start()
    assert "100,000 reads" in cli("replay.py", "pipe").out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("nothing", "there is no file 'nothing'"),
        ("t --warmup 2", "t: its 2 requests leave none after a warm-up of 2"),
        ("t --pattern linear", "pattern applies to generated traffic"),
        ("t --request-size 8", "a gem5-ascii trace has its own"),
        ("t --trace-clock 1GHz", "a gem5-ascii trace counts no cycles"),
        ("--format din", "format applies to a trace, and none is named"),
        ("--span 8", "less than one request"),
        ("--outstanding 0", "at least 1"),
        ("t --machine emu-chick", "--machine must be 'channel'"),
        ("late", "late: the time of request 2 is beyond 2^64 ticks"),
        ("long", "long:100001: unknown command 'X'"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_the_last_results(cli, flags, message):
    for name, text in {
        "t": "r,0,8,0\n" * 2,
        "late": f"0 READ 0\n0 READ {2**63}",
        "long": "0x0 R\n" * 100_000 + "0x0 X",
    }.items():
        Path(name).write_text(text)
    cli("replay.py", "t")
    before = Path("m5out/stats.txt").read_text()
    status, _, err = cli("replay.py", *flags.split())
    assert (status, message in err, err.count("\n")) == (2, True, 1), err
    assert Path("m5out/stats.txt").read_text() == before


def test_a_monitor_changes_nothing_and_records_what_was_taken(tmp_path):
    requests = storm(0)
    instance = rig(requests, monitor=CommMonitor(trace_file="seen.trc"), cache=MemSideCache(size=512, mshrs=1))
    instance.simulate()
    driver = instance.root.system.driver
    assert driver.latencies() == drive(requests, cache=MemSideCache(size=512, mshrs=1))[0]
    instance.save(tmp_path)
    assert [record for batch in TraceReader(tmp_path / "seen.trc") for record in batch.tolist()] == [
        (address, tick, pc, size, writes)
        for tick, (_, command, address, size, _, pc) in zip(driver._taken, requests, strict=True)
        for writes in {ATOMIC: (0, 1), FLUSH: ()}.get(command, (command != READ,))
    ]


def test_what_a_monitor_records_behind_a_cache_gives_the_same_dram_again(cli):
    assert cli("-d", "first", "replay.py", "--requests", 60_000, "--caches", "--monitor", "mem-side").status == 0
    (first,) = read_stats("first/stats.json")
    again = replay("first/system.monitor.trc.gz", outstanding=1000)
    for name in ("readReqs", "writeReqs"):
        assert again[f"mem_ctrl.{name}"] == first[f"system.mem_ctrl.{name}"] == first[f"system.monitor.{name}"]
    assert again["mem_ctrl.avgQLat"] == pytest.approx(first["system.mem_ctrl.avgQLat"], rel=0.02)


def test_a_monitor_is_spliced_into_a_wire_from_either_end(cli):
    script = (PROJECT / "configs/se.py").read_text().replace("parser.run(", "@\nparser.run(")
    splices = """from archsim.objects import CommMonitor
system.taps = [CommMonitor(), CommMonitor()]
system.taps[0].splice(system.nodelet0.mem_side, 1)
system.taps[1].splice(system.nodelet0.memory1.port)"""
    Path("tapped.py").write_text(script.replace("@", splices))
    flags = "--samples", 50, "--epochs", 1, "--channels", 2, "--caches", "--prefetcher", "indirect"
    assert cli("-d", "plain", "se.py", *flags).status == cli("tapped.py", *flags).status == 0
    (plain,), (tapped,) = read_stats("plain/stats.json"), read_stats("m5out/stats.json")
    assert simulated(plain).items() <= simulated(tapped).items()
    assert tapped["system.taps0.readReqs"] == plain["system.nodelet0.cache1.demandAccesses::read"]
    assert replay("m5out/system.taps1.trc.gz")["player.totalReads"] == plain["system.nodelet0.memory1.readReqs"]


def test_a_monitor_refuses_other_ports_and_names():
    with pytest.raises(ConfigError, match="sits on a memory port"):
        CommMonitor().splice(MessageNetwork().endpoints)
    with pytest.raises(ConfigError, match="no wire 0"):
        CommMonitor().splice(MemSideCache().cpu_side)
    for name in ("stats.txt", "../out.trc"):
        with pytest.raises(ConfigError, match="no folder"):
            rig([], monitor=CommMonitor(trace_file=name))
    with pytest.raises(ConfigError, match=r"would both write a\.trc"):
        rig([], one=CommMonitor(trace_file="a.trc"), two=CommMonitor(trace_file="a.trc"))
