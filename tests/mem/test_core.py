import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import archsim
from archsim.formats.memtrace.champsim import INSTRUCTION
from archsim.objects import MemSideCache, MemXBar, Root, SimpleMemory, System, TracePlayer
from archsim.stats import read_stats
from tests.helpers import NS, shared_data, simulated
from tests.mem.rig import replay, short


def start(trace, checkpoint=None, latency="100ns", **core):
    """A core of 1 GHz, on a memory with a fixed latency."""
    player = TracePlayer(trace=trace, core_clock="1GHz", **core)
    system = System(player=player, memory=SimpleMemory(latency=latency, bandwidth="1000PB/s", port=player.port))
    return archsim.instantiate(checkpoint, root=Root(system=system))


def run(folder, lines, **core):
    (folder / "trace").write_text("".join(f"{line}\n" for line in lines))
    instance = start(folder / "trace", format="ramulator-cpu", **core)
    instance.simulate()
    return short(instance.stats())


@pytest.mark.parametrize(
    ("lines", "core", "instructions", "cycles"),
    [
        (["399 0"], {}, 400, 99.75 + 100),  # 399 instructions at 4 per cycle, and then the load.
        (["9 0"] * 10, {"core_window": 1}, 100, 10 * (9 + 100)),  # Each load blocks a core that is then 1 wide.
        (["0 0"] * 8, {"core_width": 1}, 8, 7 + 100),  # The loads overlap.
        (["0 0"] * 8, {"core_width": 1, "core_window": 4}, 8, 2 * 100 + 3),  # Four at a time.
        (["0 0"] * 8, {"core_width": 1, "outstanding": 2}, 8, 4 * 100 + 1),
        (["0 0", "999 0"], {}, 1001, 100 + (1000 - 128) / 4 + 100),  # The window fills behind the first load.
        (["0 0", "999 0"], {"core_window": 512}, 1001, 250 + 100),  # This one hides the first load.
        (["3 0 W"] * 10, {}, 40, 10),  # Stores block nothing.
        (["3 0 64"], {}, 4, 0.75 + 100),  # A write-back is no instruction.
        (["399 0"] * 3, {"warmup": 1, "requests": 1}, 400, 99.75 + 100),
    ],
)
def test_ipc_equals_a_hand_calculation(tmp_path, lines, core, instructions, cycles):
    v = run(tmp_path, lines, **{"core_window": 128} | core)
    assert (v["player.insts"], v["simInsts"], v["player.numCycles"]) == (instructions, instructions, cycles)
    assert v["player.ipc"] == pytest.approx(instructions / cycles)


def test_a_traces_write_backs_are_no_demands_of_a_cache(cli):
    Path("trace").write_text("".join(f"99 {4096 * line} {4096 * line + 64}\n" for line in range(10)))
    assert cli("replay.py", "trace", "--format", "ramulator-cpu", "--caches", "--core-window", "128").status == 0
    v = short(read_stats("m5out/stats.txt")[0])
    assert (v["cache.demandAccesses::total"], v["player.mpki"]) == (10, 10)


def stepped(kinds, window, width, outstanding, latency):
    """The slots that a core takes, if it is simulated slot by slot. `kinds` has " ", "R" or "W" per instruction."""
    width = min(width, window)
    in_window, in_flight, slot, waiting = [], [], 0, list(kinds)
    while waiting or in_window:
        in_flight = [done for done in in_flight if done > slot]
        if in_window and in_window[0] <= slot:
            in_window.pop(0)
        if waiting and len(in_window) < window and (waiting[0] == " " or len(in_flight) < outstanding):
            kind = waiting.pop(0)
            in_flight += [slot + latency * width] * (kind != " ")
            in_window.append(slot + (latency * width if kind == "R" else 1))
        slot += 1
    return slot - 1, width


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 8, 64]), st.sampled_from([1, 2, 4]), st.sampled_from([1, 3, 16]))
def test_the_core_equals_one_that_steps_through_every_instruction(tmp_path_factory, seed, window, width, outstanding):
    draw = random.Random(seed)
    accesses = [(draw.choice([0, 0, 3, 20, 150]), draw.choice("RRW")) for _ in range(25)]
    core = {"core_window": window, "core_width": width, "outstanding": outstanding, "latency": "20ns"}
    v = run(tmp_path_factory.getbasetemp(), [f"{bubbles} 0 {kind}" for bubbles, kind in accesses], **core)
    slots, width = stepped("".join(" " * bubbles + kind for bubbles, kind in accesses), window, width, outstanding, 20)
    assert v["player.numCycles"] == slots / width


def test_champsims_instructions_count_even_after_the_last_access(tmp_path):
    instructions = np.zeros(50_000, INSTRUCTION)
    instructions["ip"] = 0x400000
    instructions["loads"][0] = [64, 128, 0, 0]
    instructions["stores"][30_000, 0] = 256
    instructions.tofile(tmp_path / "trace")
    instance = start(tmp_path / "trace", core_window=100)
    instance.simulate()
    v = short(instance.stats())
    assert (v["player.insts"], v["player.numCycles"], v["player.mpki"]) == (50_000, 100 + 49_999 / 4, 0.04)


def test_windows_add_up_and_a_restore_is_exact(tmp_path):
    draw = random.Random(1)
    lines = [f"{draw.choice([0, 5, 900])} {64 * draw.randrange(99)} {draw.choice('RRW')}" for _ in range(200)]
    whole = run(tmp_path, lines, core_window=32)
    instance, windows = start(tmp_path / "trace", core_window=32), []
    while not instance.finished:
        instance.simulate(333 * NS)
        windows.append(short(instance.stats()))
        instance.reset_stats()
    assert sum(v["player.insts"] for v in windows) == whole["player.insts"]
    assert all(v["player.insts"] <= 4 * 333 + 32 for v in windows)
    first = start(tmp_path / "trace", core_window=32)
    first.simulate(7777 * NS)
    first.checkpoint(tmp_path / "saved")
    restored = start(tmp_path / "trace", tmp_path / "saved", core_window=32)
    restored.simulate()
    assert simulated(short(restored.stats())) == simulated(whole)


def test_cores_that_share_a_cache_each_have_their_own_ipc_and_misses(tmp_path):
    (tmp_path / "short").write_text("".join(f"99 {64 * (n % 5)} R\n" for n in range(10)))
    (tmp_path / "long").write_text("999 65536 R\n" * 9)
    system = System(core=[TracePlayer(trace=tmp_path / name, core_window=1) for name in ("short", "long")])
    system.l1 = [MemSideCache(cpu_side=core.port) for core in system.core]
    system.l2 = MemSideCache()
    system.memory = SimpleMemory(port=system.l2.mem_side)
    system.bus = MemXBar(cpu_side_ports=[cache.mem_side for cache in system.l1], mem_side_ports=system.l2.cpu_side)
    instance = archsim.instantiate(root=Root(system=system))
    instance.simulate()
    v = short(instance.stats())
    assert (v["core0.mpki"], v["core1.mpki"], v["l2.mpki"]) == pytest.approx((5, 1 / 9, 0.6))
    assert v["core0.numCycles"] < v["core1.numCycles"] / 3
    assert v["energyByPart::cores"] == pytest.approx(10_000 * 300e-12)


def test_on_namd_ipc_falls_with_latency_and_rises_with_a_prefetcher():
    def ipc(latency="10ns", **flags):
        params = {"mem_ctrl.static_backend_latency": latency}
        trace = shared_data("memtraces/ramulator1_444.namd.gz")
        return replay(trace, params, core_window=128, caches=True, **flags)["player.ipc"]

    assert ipc("400ns") < ipc("100ns") < ipc() < ipc(prefetcher="stride") < 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--core-window 8", "core_window applies to a trace"),
        ("plain --core-window 8", "a core needs a trace that counts instructions (ramulator-cpu, champsim"),
        ("counted --core-width 2", "core_width applies to a core"),
        ("counted --core-window 8 --no-timed", "do not apply to a core"),
        ("counted --core-window 0", "at least 1"),
    ],
)
def test_a_core_that_cannot_be_is_refused(cli, flags, message):
    Path("plain").write_text("0x40 R\n")
    Path("counted").write_text("30 4096 R\n")
    status, _, err = cli("replay.py", *flags.split())
    assert (status, message in err) == (2, True), err


def test_the_summary_gives_the_ipc(cli):
    Path("counted").write_text("30 4096 R\n")
    out = cli(
        "replay.py", "counted", "--channels", "4", "--caches", "--prefetcher", "stride", "--core-window", "128"
    ).out
    assert f"{read_stats('m5out/stats.txt')[0]['system.player.ipc']:.4g}, over 31 instructions" in out
