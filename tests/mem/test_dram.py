import io
import random
from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import archsim
from archsim.core.errors import ConfigError
from archsim.objects import DDR4_2400_8x8, DRAMInterface, MemCtrl
from tests.helpers import NS, simulated
from tests.mem.dram_checker import broken_rules, most_commands_in_a_window, parse
from tests.mem.rig import APART, ATOMIC, FLUSH, READ, WRITE, drive, replay, rig, short, storm
from tools.validation import dram as validation

PRESETS = ["DDR4_2400_8x8", "DDR4_1600_1x8", "DDR5_4400_4x8", "HBM_2000_4H_1x64", "DDR3_1600_8x8"]
PRESETS += ["DDR5_6400_4x8", "LPDDR5_6400_1x16_BG_BL32"]
BANK, RANK, ROW = 2**13, 2**17, 2**18  # Steps of the address, in DDR4_2400_8x8.
HIT, CLOSED, CONFLICT = 37.492, 51.652, 65.812  # ns: both ends, tCL and tBURST; and tRCD; and tRP.


def logged(requests, memory):
    """The commands, the latencies and the statistics."""
    instance, log = rig(requests, memory=memory), io.StringIO()
    instance.tracer.debug(["DRAM"], lambda: log)
    instance.simulate()
    return parse(log.getvalue()), instance.root.system.driver.latencies(), short(instance.stats())


def latencies(requests, dram=(), **controller):
    return drive(requests, memory=MemCtrl(dram=DDR4_2400_8x8(**dict(dram)), **controller))[0]


@settings(max_examples=200)
@given(
    st.integers(0, 10**6),
    st.sampled_from(PRESETS),
    st.sampled_from(["open", "open_adaptive", "close", "close_adaptive"]),
    st.sampled_from([0, 1, 3, 16]),
    st.sampled_from([2**12, 2**19, 2**22, 2**40]),
    st.sampled_from([(64, 128, 16), (1, 1, 1), (4, 8, 16), (16, 16, 2)]),
    st.sampled_from([2 * NS, 40 * NS]),
)
def test_random_traffic_breaks_no_rule_and_loses_no_burst(seed, preset, policy, most, span, queues, gap):
    draw = random.Random(seed)
    memory = MemCtrl(dram=preset, mem_sched_policy=draw.choice(["first-ready", "first-ready", "frfcfs", "fcfs"]))
    memory.command_bus, memory.stagger_refresh = draw.random() < 0.5, draw.random() < 0.5
    memory.dram.addr_mapping = draw.choice(["RoRaBaCoCh", "RoRaBaChCo", "RoCoRaBaCh", "Xor"])
    memory.read_buffer_size, memory.write_buffer_size, memory.min_writes_per_switch = queues
    memory.dram.page_policy, memory.dram.max_accesses_per_row = policy, most
    requests = storm(seed, 400, span, gap=gap)
    commands, answered, v = logged(requests, memory)
    assert broken_rules(commands, memory.dram) == set()
    assert not memory.command_bus or most_commands_in_a_window(commands, int(memory.dram.tCK * 10**12)) == 1
    assert min(answered) >= 10
    size, names = memory.dram.burst_size, [command.name for command in commands]

    def bursts(*kinds):
        return sum((a + n - 1) // size - a // size + 1 for _, kind, a, n, *_ in requests if kind in kinds)

    assert bursts(READ, ATOMIC) == v["memory.readBursts"] + v["memory.servicedByWrQ"]
    assert bursts(WRITE, ATOMIC) == v["memory.writeBursts"] + v["memory.mergedWrBursts"] + v["memory.queuedWrites"]
    assert [v[f"memory.{name}"] for name in ("readBursts", "writeBursts", "activates")] == [
        names.count(name) for name in ("RD", "WR", "ACT")
    ]
    assert v["dramBytes"] == size * (names.count("RD") + names.count("WR"))
    for bank in {(command.rank, command.bank) for command in commands if command.name == "ACT"}:
        runs = groupby(c.name in ("RD", "WR") for c in commands if (c.rank, c.bank) == bank)
        assert max((len(list(run)) for column, run in runs if column), default=0) <= (
            1 if policy == "close" else most or 10**6
        )


@pytest.fixture(scope="module")
def busy_log():
    memory = MemCtrl(dram=DDR4_2400_8x8(tWTR_L="9ns"))
    return logged(storm(1, 6000, 2**21, gap=4 * NS), memory)[0], memory.dram


@pytest.mark.parametrize(
    "rule", [n for n in DRAMInterface._parameters if n[0] == "t" and n not in ("tCK", "tCL", "tCWL", "tBURST_MIN")]
)
def test_each_rule_is_met_exactly_so_the_checker_sees_one_tick_more(busy_log, rule):
    commands, dram = busy_log
    ticks = int(getattr(dram, rule) * 10**12)
    assert broken_rules(commands, dram) == set()
    assert rule in broken_rules(commands, dram, **{rule: ticks * 9 // 10 if rule == "tREFI" else ticks + 1})


@pytest.mark.parametrize(
    ("dram", "expected"),
    [
        ({"page_policy": "open"}, [CLOSED, HIT, HIT, CONFLICT]),
        ({"page_policy": "close"}, [CLOSED] * 4),
        ({"max_accesses_per_row": 2}, [CLOSED, HIT, CLOSED, CONFLICT]),
        ({"tCL": "15.16ns"}, [CLOSED + 1, HIT + 1, HIT + 1, CONFLICT + 1]),
        ({"row_size": "16KiB"}, [CLOSED, HIT, HIT, CLOSED]),
        ({"banks_per_rank": 32}, [CLOSED, HIT, HIT, CLOSED]),
        ({"ranks_per_channel": 4}, [CLOSED, HIT, HIT, CLOSED]),
        ({"burst_size": 4}, [CLOSED + 5, HIT + 5, HIT + 5, CONFLICT + 5]),
    ],
)
def test_unloaded_reads_take_their_closed_forms(dram, expected):
    requests = [(n * 200 * NS, READ, address) for n, address in enumerate([0, 64, 128, ROW])]
    assert latencies(requests, dram) == pytest.approx(expected)


def test_a_write_is_answered_after_the_front_end_and_serves_the_reads_that_it_covers():
    requests = [(0, WRITE, 0), (0, WRITE, 8), (0, READ, 4), (0, READ, 12), (0, FLUSH, 0)]
    found, v = drive(requests, memory=MemCtrl(static_frontend_latency="3ns", static_backend_latency="1ns"))
    assert found == pytest.approx([3, 3, 3, CLOSED - 16, 3])
    assert [v[f"memory.{name}"] for name in ("mergedWrBursts", "servicedByWrQ", "queuedWrites")] == [1, 1, 1]


def test_a_hit_overtakes_an_older_conflict_and_the_oldest_wins_a_tie():
    requests = [(0, READ, 0), (0, READ, BANK), *((APART, READ, address) for address in (ROW, BANK + 64, BANK + 128))]
    assert latencies(requests)[2:] == pytest.approx([CONFLICT, HIT, HIT + 5])


@pytest.mark.parametrize(("policy", "overtakes"), [("open", True), ("open_adaptive", False)])
def test_open_adaptive_closes_a_row_as_soon_as_only_conflicts_wait(policy, overtakes):
    found = latencies([(0, READ, 0), (0, READ, ROW), (20 * NS, READ, 64)], {"page_policy": policy})
    assert (found[2] == pytest.approx(HIT)) == overtakes


def test_banks_open_side_by_side_within_the_activation_limit():
    requests = [(0, READ, n * BANK) for n in range(5)]
    assert latencies(requests) == pytest.approx([CLOSED + n * 3.332 for n in range(4)] + [CLOSED + 21])
    assert latencies(requests, {"activation_limit": 5})[4] == pytest.approx(CLOSED + 4 * 3.332)
    assert latencies(requests, {"bank_groups_per_rank": 1})[1] == pytest.approx(CLOSED + 5)


@pytest.mark.parametrize(
    ("preset", "changed", "expected"),
    [
        ("HBM_2000_4H_1x64", {}, 2 + 18),
        ("DDR5_4400_4x8", {}, 3.632 + 2.497),
        ("DDR4_2400_8x8", {"tRTW": "4ns"}, 3.332 + 4),
        ("DDR4_2400_8x8", {"tRTW": "4ns", "tCWL": "20ns"}, 3.332 + 4),
        ("HBM_2000_4H_1x64", {"tRTW": "1ns"}, 18 + 2 - 7),  # The write's data must still wait for the read's.
    ],
)
def test_a_write_command_follows_a_read_command_by_tburst_and_trtw(preset, changed, expected):
    memory = MemCtrl(dram=preset, write_buffer_size=1)
    for name, time in changed.items():
        setattr(memory.dram, name, time)
    commands, *_ = logged([(0, READ, 0), (0, WRITE, 64)], memory)
    read, write = (command.tick for command in commands if command.name in ("RD", "WR"))
    assert (write - read) / NS == pytest.approx(expected)


def test_a_full_queue_refuses_until_a_burst_leaves():
    assert latencies([(0, READ, 0), (0, READ, BANK)], read_buffer_size=1)[1] == pytest.approx(14.16 + CLOSED)
    assert latencies([(0, WRITE, 0), (0, WRITE, 64)], write_buffer_size=1)[1] == pytest.approx(14.16 + 10)
    slow = [
        latencies([(0, WRITE, 0), (20 * NS, READ, BANK)], {"tCWL": t}, write_buffer_size=1) for t in ("20ns", "30ns")
    ]
    assert slow[1][1] - slow[0][1] == pytest.approx(10)


@pytest.mark.parametrize(
    ("writes", "reads", "controller", "drained"),
    [
        (63, 0, {}, 0),
        (64, 0, {}, 17),
        (64, 0, {"min_writes_per_switch": 30}, 31),
        (32, 0, {"write_low_thresh_perc": 25}, 17),
        (108, 30, {}, 0),
        (109, 30, {}, 16),
        (108, 30, {"write_high_thresh_perc": 80}, 16),
    ],
)
def test_writes_drain_in_batches_from_their_thresholds(writes, reads, controller, drained):
    """All go to one row. With reads waiting, it counts the writes that go before the last of them."""
    requests = [(0, READ, BANK + n * ROW) for n in range(reads)] + [(0, WRITE, 64 * n) for n in range(writes)]
    commands, *_ = logged(requests, MemCtrl(dram=DDR4_2400_8x8(max_accesses_per_row=0), **controller))
    columns = "".join(command.name[0] for command in commands if command.name in ("RD", "WR"))
    assert (columns.rstrip("W") if reads else columns).count("W") == drained


def test_a_stream_of_writes_does_not_starve_a_read():
    requests = (
        [(0, WRITE, n * ROW) for n in range(128)] + [(0, READ, BANK)] + [(0, WRITE, n * ROW) for n in range(128, 900)]
    )
    assert latencies(requests)[128] < 3000


@pytest.mark.parametrize("idle", [10**7, 10**9 + 7, 3 * 10**10])
def test_refreshes_skipped_while_idle_equal_those_made_one_by_one(idle):
    requests = [(tick + n // 100 * idle, *rest) for n, (tick, *rest) in enumerate(storm(idle, 400, 2**22))]
    memory = MemCtrl()
    commands, one_by_one, counted = logged(requests, memory)  # With the log on, none is skipped.
    skipping, values = drive(requests, memory=MemCtrl())
    assert (skipping, simulated(values)) == (one_by_one, simulated(counted))
    assert broken_rules(commands, memory.dram) == set()
    assert values["memory.refreshes"] == values["simTicks"] // 3_900_000 == [c.name for c in commands].count("REF")


def test_a_read_waits_for_its_ranks_refresh_only():
    assert latencies([(4000 * NS, READ, 0), (4000 * NS, READ, RANK)]) == pytest.approx([250 + CLOSED, CLOSED])


@pytest.mark.parametrize(
    ("preset", "peak"), list(zip(PRESETS, [19.2e9, 1.6e9, 17.6e9, 16e9, 12.8e9, 25.6e9, 12.8e9], strict=True))
)
def test_a_preset_comes_near_its_peak_bandwidth(preset, peak):
    values = replay(mem_type=preset, pattern="random", span="128KiB", write_share=0, outstanding=64, requests=20_000)
    assert 0.85 * peak < values["player.bandwidth"] < peak
    assert values["mem_ctrl.utilization"] == pytest.approx(values["player.bandwidth"] / peak, rel=0.003)


def test_nodelets_run_on_dram_and_must_fit_in_it():
    flags = {"samples": 100, "epochs": 1, "mem_type": "DDR4_1600_1x8"}
    simple, values = archsim.run(**flags | {"mem_type": None}), archsim.run(**flags)
    assert values["system.transfers"] == simple["system.transfers"]
    assert values["system.nodelet0.memory.atomicReqs"] > 0 < values["system.nodelet0.memory.rowHitRate"] < 1
    with pytest.raises(ConfigError, match="does not fit"):
        archsim.run(**flags, params={"system.nodelet.memory.dram.size": "1KiB"})


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("dram.banks_per_rank=12", "power of two"),
        ("dram.banks_per_rank=256", "limit of 256 banks"),
        ("dram.row_size=32", "burst_size is 64, which is more than row_size"),
        ("dram.tREFI=400ns", "tREFI must be more"),
        ("dram.page_policy=closed", "did you mean 'close'"),
        ("dram.tBURST_MIN=2ns", "must be tBURST, or a third"),
        ("dram.addr_mapping=RoBaCo", "there is no AddressMapping"),
        ("mem_sched_policy=frfcf", "did you mean 'frfcfs'"),
        ("command_window=10ns", "since command_bus is off"),
        ("write_low_thresh_perc=90", "more than write_high_thresh_perc"),
    ],
)
def test_an_impossible_dram_is_refused(cli, setting, message):
    status, _, err = cli("replay.py", "-P", f"system.mem_ctrl.{setting}")
    assert (status, message in err) == (2, True), err


def test_bandwidth_agrees_with_dramsim3():
    errors = [abs(point.error) for point in validation.points()]
    assert len(errors) == 13
    assert sum(errors) / len(errors) <= 0.1
    assert max(errors) <= 0.2
