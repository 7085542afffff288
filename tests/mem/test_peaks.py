"""A replay ends when its writes have been written, and no window of statistics shows a rate above its peak."""

import random
from pathlib import Path

import pytest

import archsim
from archsim.machines.channel import ChannelMachine
from archsim.objects import MemSideCache, Root, SimpleMemory, TracePlayer
from archsim.stats import read_stats
from tests.helpers import NS, simulated
from tests.mem.rig import replay, short

PEAKS = {"SimpleMemory": 1.6e9, "DDR4_2400_8x8": 64 / 3.332e-9, "HBM_2000_4H_1x64": 16e9, "DDR4_1600_1x8": 1.6e9}
SHARES = ("tilization", "rowHitRate", "MissRate", "MissRate::total", "accuracy", "coverage", "fillShare")
ROUNDING = 1 + 1e-9


def write_trace(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines))
    return path


def distinct_requests(draw, count=150):
    """Returns requests of which no two touch the same burst, so that none can be served by a write queue."""
    share = draw.choice([0, 0.5, 1])
    places = draw.sample(range(10_000), count)
    return [f"{'w' if draw.random() < share else 'r'},{1024 * n},{draw.choice([8, 64, 64, 1000])},0" for n in places]


def check_window(values, peak, cached):
    assert not any(value > 1 or value < 0 for name, value in values.items() if name.endswith(SHARES))
    rates = ["mem_ctrl.throughput"]
    if not cached:
        rates += ["player.bandwidth", "player.readBW", "player.writeBW"]
    for name in rates if values["simTicks"] else ():
        assert -1 < values[name] <= peak * ROUNDING, name


def test_the_last_write_is_written_before_the_replay_ends(tmp_path):
    values = replay(write_trace(tmp_path / "t", ["0x0 W"]))
    answered, activate_to_write, write_to_data, burst = 10, 14.16, 14.16, 3.332
    assert values["simTicks"] / NS == pytest.approx(answered + activate_to_write + write_to_data + burst)
    assert values["player.avgWriteLatency"] == answered * NS


@pytest.mark.parametrize("writes", [5, 63, 120, 1000])
@pytest.mark.parametrize("warmup", [0, 40])
def test_exactly_the_measured_writes_reach_the_devices(tmp_path, writes, warmup):
    values = replay(write_trace(tmp_path / "t", [f"{64 * n:#x} W" for n in range(warmup + writes)]), warmup=warmup)
    assert (values["mem_ctrl.writeBursts"], values["mem_ctrl.queuedWrites"]) == (writes, 0)
    assert values["player.bandwidth"] == pytest.approx(64 * writes / values["simSeconds"])
    assert values["player.bandwidth"] < 19.2e9


@pytest.mark.parametrize("memory", PEAKS)
@pytest.mark.parametrize("fetch", [True, False])
def test_a_caches_write_backs_reach_the_memory_before_the_replay_ends(tmp_path, memory, fetch):
    cache = MemSideCache(size=256, assoc=1, fetch_on_full_write=fetch)
    trace = write_trace(tmp_path / "t", [f"{64 * n:#x} W" for n in range(20)])
    values = replay(trace, mem_type=memory, caches=True, cache=cache)
    moved = 64 * (16 + (20 if fetch else 0))
    assert (values["cache.dirtyLines"], values["mem_ctrl.bytesMoved"]) == (4, moved)
    assert values["mem_ctrl.throughput"] == pytest.approx(moved / values["simSeconds"])


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("memory", PEAKS)
def test_windows_of_any_length_stay_under_the_peak_and_add_up(tmp_path, memory, cached):
    for seed in range(4):
        draw = random.Random(seed)
        lines = distinct_requests(draw)
        player = TracePlayer(trace=write_trace(tmp_path / "t", lines), outstanding=draw.choice([1, 16, 200]))
        cache = {"caches": True, "cache_size": 1024, "prefetcher": "tagged"} if cached else {"monitor": "cpu-side"}
        instance = archsim.instantiate(root=Root(system=ChannelMachine(mem_type=memory, **cache).build(player)))
        read = written = moved = counted = 0
        for length in [draw.choice([1, 700, 9 * NS, 200 * NS]) for _ in range(40)] + [None]:
            instance.simulate(length)
            values = short(instance.stats())
            check_window(values, PEAKS[memory], cached)
            if values["simTicks"]:
                read += values["player.readBW"] * values["simSeconds"]
                written += values["player.writeBW"] * values["simSeconds"]
                moved += values["mem_ctrl.throughput"] * values["simSeconds"]
                counted += values["mem_ctrl.bytesMoved"]
            instance.reset_stats()
        for command, total in (("r", read), ("w", written)):
            assert total == pytest.approx(sum(int(line.split(",")[2]) for line in lines if line[0] == command))
        assert cached or moved == pytest.approx(counted)  # A cache's last prefetches may still be moving.


def test_a_saturated_channel_shows_its_peak_in_a_window_shorter_than_a_request(tmp_path):
    player = TracePlayer(trace=write_trace(tmp_path / "t", ["0x0 R"] * 16))
    instance = archsim.instantiate(root=Root(system=ChannelMachine(memory=SimpleMemory()).build(player)))
    for _ in range(20):
        instance.simulate(7 * NS)
        values = short(instance.stats())
        assert [values["player.readBW"], values["mem_ctrl.throughput"]] == pytest.approx([1.6e9, 1.6e9])
        instance.reset_stats()


@pytest.mark.parametrize(
    ("flags", "changed", "peak"),
    [
        ("--mem-type DDR4_2400_8x8", "mem_ctrl.dram.tBURST=20ns", PEAKS["DDR4_2400_8x8"]),
        ("--mem-type DDR4_2400_8x8", "mem_ctrl.dram.tBURST=1ns", 64e9),
        ("--mem-type SimpleMemory", "mem_ctrl.bandwidth=0.5GB/s", 1.6e9),
        ("--mem-type SimpleMemory", "mem_ctrl.bandwidth=16GB/s", 16e9),
        ("--caches --prefetcher next-line", "cache.mshrs=2", PEAKS["DDR4_2400_8x8"]),
    ],
)
def test_after_a_restore_under_other_timing_the_faster_peak_holds(cli, flags, changed, peak):
    command = "replay.py", write_trace("t", distinct_requests(random.Random(0), 60)), *flags.split()
    assert cli(*command, "--stats-period", "70ns", "--max-tick", "200ns", "--checkpoint-dir", "saved").status == 0
    assert cli(*command, "--restore", "saved", "-P", f"system.{changed}", "--max-tick", "2us").status == 0
    windows = read_stats("m5out/stats.json")
    assert len(windows) > 5
    for values in windows:
        check_window(short(values), peak, cached="--caches" in flags)


@pytest.mark.parametrize("flags", ["", "--caches --cache-size 512 --mem-type SimpleMemory", "--warmup 10"])
def test_a_restore_in_the_middle_of_a_drain_gives_the_same_run(cli, flags):
    command = "replay.py", write_trace("t", [f"{64 * n:#x} W" for n in range(30)]), *flags.split()
    assert cli(*command, "--stats-period", "90ns").status == 0
    whole = read_stats("m5out/stats.json")
    end = whole[-1]["finalTick"]
    for tick in (15 * NS, end - 45 * NS, end - 5 * NS):
        assert cli(*command, "--stats-period", "90ns", "--max-tick", tick, "--checkpoint-dir", "saved").status == 0
        assert cli(*command, "--restore", "saved").status == 0
        assert list(map(simulated, read_stats("m5out/stats.json"))) == list(map(simulated, whole))


def test_a_bandwidth_that_the_write_queue_lifts_above_the_peak_is_explained(cli):
    out = cli("replay.py", write_trace("t", ["0x0 W"] * 1000)).out
    assert "above the DRAM's 19.2 GB/s, because 999 bursts hit in its write queue" in out
