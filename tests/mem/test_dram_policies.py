import math
from fractions import Fraction

import pytest

from archsim.core.errors import ConfigError
from archsim.objects import DDR4_2400_8x8, MemCtrl
from archsim.plugin import AddressMapping, DramScheduler, PagePolicy
from tests.helpers import NS, simulated
from tests.mem.rig import READ, WRITE, drive, replay, rig, short, storm
from tests.mem.test_dram import BANK, CLOSED, CONFLICT, HIT, RANK, ROW, latencies, logged


class OldestScheduler(DramScheduler):
    def pick(self, candidates):
        return candidates[0]


class WhenAlonePagePolicy(PagePolicy):
    def closes(self, row):
        return not row.hit_waits


class BanksFirstMapping(AddressMapping):
    def locate(self, address):
        return address // 64 % 32, address // ROW


def test_close_adaptive_keeps_a_row_only_for_a_hit_that_already_waits():
    requests = [(0, READ, 0), (0, READ, 64), (200 * NS, READ, 128), (400 * NS, READ, ROW)]
    assert latencies(requests, {"page_policy": "close_adaptive"}) == pytest.approx([CLOSED, CLOSED + 5, CLOSED, CLOSED])


@pytest.mark.parametrize(
    ("mapping", "stride", "expected"),
    [("RoRaBaCoCh", 64, HIT), ("RoCoRaBaCh", 64, CLOSED), ("RoRaBaCoCh", ROW, CONFLICT), ("xor", ROW, CLOSED)],
)
def test_a_mapping_decides_where_the_next_address_lies(mapping, stride, expected):
    found = latencies([(0, READ, 0), (200 * NS, READ, stride)], {"addr_mapping": mapping})
    assert found == pytest.approx([CLOSED, expected])


@pytest.mark.parametrize(("scheduler", "order"), [("fcfs", [0, ROW, 64]), ("frfcfs", [0, 64, ROW])])
def test_only_fcfs_lets_no_hit_overtake(scheduler, order):
    commands, *_ = logged([(0, READ, address) for address in (0, ROW, 64)], MemCtrl(mem_sched_policy=scheduler))
    assert [command.number for command in commands if command.name == "RD"] == order


@pytest.mark.parametrize(("scheduler", "expected"), [("first-ready", HIT), ("frfcfs", CONFLICT - 1 + 3.332)])
def test_a_burst_that_has_been_picked_is_not_overtaken(scheduler, expected):
    opening = [(0, READ, 0), (0, READ, BANK)]
    requests = [*opening, (200 * NS, READ, ROW), (201 * NS, READ, BANK + 64)]
    assert latencies(requests, mem_sched_policy=scheduler)[3] == pytest.approx(expected)


def test_a_picked_read_keeps_its_entry_until_its_data_has_come():
    found = latencies([(0, READ, 0), (0, READ, BANK)], read_buffer_size=1, mem_sched_policy="frfcfs")
    assert found == pytest.approx([CLOSED, CLOSED - 20 + CLOSED])


@pytest.mark.parametrize("scheduler", ["first-ready", "frfcfs"])
def test_reads_go_on_for_min_reads_per_switch(scheduler):
    requests = [(0, READ, BANK + 64 * n) for n in range(30)] + [(0, WRITE, 64 * n) for n in range(120)]

    def reads_before_the_drain(least):
        dram = DDR4_2400_8x8(max_accesses_per_row=0)
        commands, *_ = logged(requests, MemCtrl(dram=dram, mem_sched_policy=scheduler, min_reads_per_switch=least))
        return [command.name for command in commands if command.name in ("RD", "WR")].index("WR")

    assert (reads_before_the_drain(1), reads_before_the_drain(20)) == (1, 20)


def test_ranks_that_refresh_together_both_wait():
    requests = [(7900 * NS, READ, 0), (7900 * NS, READ, RANK)]
    assert min(latencies(requests)) == pytest.approx(CLOSED)
    assert min(latencies(requests, stagger_refresh=False)) == pytest.approx(250 + CLOSED)


@pytest.mark.parametrize("scheduler", ["first-ready", "frfcfs"])
@pytest.mark.parametrize(
    ("settings", "cycles", "second"),
    [
        ({}, 1, 0),
        ({"command_bus": True}, 1, 833),
        ({"command_bus": True}, 2, 3 * 833),
        ({"command_bus": True, "command_window": "10ns"}, 2, 0),
    ],
)
def test_two_ranks_activates_take_turns_on_the_command_bus(scheduler, settings, cycles, second):
    memory = MemCtrl(dram=DDR4_2400_8x8(activate_cycles=cycles), mem_sched_policy=scheduler, **settings)
    commands, *_ = logged([(0, READ, 0), (0, READ, RANK)], memory)
    assert [command.tick for command in commands if command.name == "ACT"][1] == second


@pytest.mark.parametrize("scheduler", ["first-ready", "frfcfs"])
def test_lpddr5_weaves_two_bank_groups_bursts_together(scheduler):
    opening = [(0, READ, 2048 * bank) for bank in range(4)]
    memory = MemCtrl(dram="LPDDR5_6400_1x16_BG_BL32", mem_sched_policy=scheduler)
    memory.dram.page_policy = "open"
    commands, *_ = logged([*opening, *((500 * NS, READ, address + 64) for *_, address in opening)], memory)
    assert [command.tick / NS - 500 for command in commands if command.name == "RD"][4:] == [0, 2.5, 10, 12.5]


def test_a_write_may_follow_its_activate_sooner_than_a_read():
    commands, *_ = logged([(0, WRITE, 0)], MemCtrl(dram=DDR4_2400_8x8(tRCD_WR="6ns"), write_buffer_size=1))
    assert [(command.name, command.tick) for command in commands] == [("ACT", 0), ("WR", 6 * NS)]


def test_zero_turns_bank_groups_and_the_activation_limit_off():
    requests = [(0, READ, 4 * n * BANK) for n in range(4)] + [(0, READ, BANK)]
    found = latencies(requests, {"bank_groups_per_rank": 0, "activation_limit": 0})
    assert found == pytest.approx([CLOSED + n * 3.332 for n in range(5)])


def test_policies_in_python_do_as_the_compiled_ones():
    def results(scheduler, page_policy, mapping):
        dram = DDR4_2400_8x8(page_policy=page_policy, addr_mapping=mapping)
        found, values = drive(storm(3, 600, 2**21), memory=MemCtrl(dram=dram, mem_sched_policy=scheduler))
        return found, simulated(values)

    compiled = results("fcfs", "close_adaptive", "RoCoRaBaCh")
    assert results(OldestScheduler(), WhenAlonePagePolicy(), BanksFirstMapping()) == compiled
    assert results("oldest", "when_alone", "BanksFirst") == compiled


def test_a_policy_that_answers_wrongly_is_named():
    class BadScheduler(DramScheduler):
        def pick(self, candidates):
            return 0

    class BadMapping(AddressMapping):
        def locate(self, address):
            return 32, 0

    with pytest.raises(ConfigError, match=r"mem_sched_policy: pick\(\) must return one of its candidates"):
        drive([(0, READ, 0)], memory=MemCtrl(mem_sched_policy=BadScheduler()))
    with pytest.raises(ConfigError, match=r"addr_mapping: locate\(\) must return a bank from 0 to 31"):
        drive([(0, READ, 0)], memory=MemCtrl(dram=DDR4_2400_8x8(addr_mapping=BadMapping())))


def test_a_page_policy_is_still_read_as_its_name():
    assert MemCtrl().dram.page_policy == "open_adaptive"
    assert DDR4_2400_8x8(page_policy="Close-Adaptive").page_policy == "close_adaptive"


def joules_by_hand(commands, dram, end):
    """A DRAM's energy up to the tick `end`, from its log: the current of each rank, stretch by stretch."""

    def watts(current):
        return float(getattr(dram, current) * dram.VDD + getattr(dram, f"{current}2") * dram.VDD2)

    extra = {
        "ACT": float(dram.tRAS) * (watts("IDD0") - watts("IDD3N")) + float(dram.tRP) * (watts("IDD0") - watts("IDD2N")),
        "RD": float(dram.tBURST) * (watts("IDD4R") - watts("IDD3N")),
        "WR": float(dram.tBURST) * (watts("IDD4W") - watts("IDD3N")),
        "REF": float(dram.tRFC) * (watts("IDD5") - watts("IDD2N")),
        "PRE": 0,
    }
    joules = sum(extra[command.name] for command in commands)
    for rank in range(dram.ranks_per_channel):
        rows = since = 0
        changes = [
            (min(c.tick, end), 1 if c.name == "ACT" else -1) for c in commands if c.rank == rank and c.name in "ACT PRE"
        ]
        for tick, change in [*changes, (end, 0)]:
            joules += (tick - since) * 1e-12 * watts("IDD3N" if rows else "IDD2N")
            rows, since = rows + change, tick
    return joules * dram.devices_per_rank


@pytest.mark.parametrize("scheduler", ["first-ready", "frfcfs"])
@pytest.mark.parametrize("policy", ["open", "close_adaptive"])
@pytest.mark.parametrize("preset", ["DDR4_2400_8x8", "DDR5_4400_4x8"])
def test_energy_equals_the_currents_summed_over_the_log(scheduler, policy, preset):
    memory = MemCtrl(dram=preset, mem_sched_policy=scheduler)
    memory.dram.page_policy = policy
    commands, _, v = logged(storm(5, 1500, 2**24, commands=(READ, WRITE), gap=200 * NS), memory)
    assert v["memory.energy"] == pytest.approx(joules_by_hand(commands, memory.dram, v["simTicks"]), rel=1e-3)
    assert v["energy"] == pytest.approx(sum(joules for name, joules in v.items() if "energyByCause" in name))


def test_the_energy_of_short_windows_adds_up_and_is_never_negative():
    requests = storm(2, 300, 2**22, gap=100 * NS)
    _, whole = drive(requests, memory=MemCtrl(mem_sched_policy="frfcfs"))
    instance, joules = rig(requests, memory=MemCtrl(mem_sched_policy="frfcfs")), 0
    while instance.now < whole["simTicks"]:
        instance.simulate(min(77 * NS if instance.now < 9000 * NS else 10**7, whole["simTicks"] - instance.now))
        values = short(instance.stats())
        assert min(value for name, value in values.items() if "energy" in name) >= 0
        joules += values["energy"]
        instance.reset_stats()
    assert joules == pytest.approx(whole["energy"], rel=1e-4)


@pytest.mark.parametrize("name", [name for name in DDR4_2400_8x8._parameters if name.startswith(("IDD", "VDD"))])
def test_each_current_and_voltage_counts(name):
    def joules(**params):
        return replay(requests=3000, params=params)["energy"]

    assert not math.isclose(
        joules(**{f"mem_ctrl.dram.{name}": getattr(DDR4_2400_8x8(), name) + Fraction(1, 1000)}), joules()
    )


@pytest.mark.parametrize(
    ("setting", "message"),
    [("IDD4R=1mA", "IDD4R is less than the standby current, IDD3N"), ("byte_energy=1pJ", "does not apply")],
)
def test_currents_and_costs_that_make_no_sense_are_refused(cli, setting, message):
    status, _, err = cli("replay.py", "--requests", "1", "-P", f"system.mem_ctrl.dram.{setting}")
    assert (status, message in err) == (2, True), err


def test_a_dram_without_currents_has_a_cost_per_byte():
    values = replay(requests=100, mem_type="HBM_2000_4H_1x64")
    assert values["energy"] == pytest.approx(values["dramBytes"] * 8 * 3.97e-12)
