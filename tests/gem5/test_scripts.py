"""Scripts that import m5, run by the archsim command."""

import sys
from pathlib import Path

import pytest

from archsim.stats import read_stats
from tests.helpers import NS, PROJECT, command
from tools.validation import gem5 as validation

HEAD = """import m5
from m5.objects import *
system = System(mem_mode="timing", mem_ranges=[AddrRange("512MiB")])
system.clk_domain = SrcClockDomain()
system.clk_domain.clock = "1GHz"
system.clk_domain.voltage_domain = VoltageDomain()
system.tgen = PyTrafficGen()
L1 = dict(size="1kB", assoc=2, tag_latency=2, data_latency=3, response_latency=1, mshrs=4, tgts_per_mshr=20)
"""
BUS = "system.membus = SystemXBar()\nsystem.system_port = system.membus.cpu_side_ports\n"
SIMPLE = "system.memory = SimpleMemory(range=system.mem_ranges[0])\n"
DRAM = "system.memory = MemCtrl(dram=DDR4_2400_8x8(range=system.mem_ranges[0]))\n"
DIRECT = "system.tgen.port = system.memory.port\n"
CROSSED = BUS + "system.tgen.port = system.membus.cpu_side_ports\nsystem.memory.port = system.membus.mem_side_ports\n"
CACHED = "system.tgen.port = system.cache.cpu_side\nsystem.cache.mem_side = system.memory.port\n"
START = "root = Root(full_system=False, system=system)\nm5.instantiate()\ngen = system.tgen\n"
ONE_READ = "gen.createLinear(10**6, 0, 64, 64, 1000, 1000, 100, 64)"
EXAMPLE = "examples/gem5_hierarchy.py", "--duration", "20us"


def script(machine, *states, ending="m5.simulate()"):
    Path("mine.py").write_text(f"{HEAD}{machine}{START}gen.start([{', '.join(states)}, gen.createExit(0)])\n{ending}\n")
    return "mine.py"


def statistics(cli, *arguments):
    outcome = cli("-q", *arguments)
    assert outcome.status == 0, outcome.err
    return {name.removeprefix("system."): value for name, value in read_stats("m5out/stats.json")[-1].items()}


def others_script(name):
    path = PROJECT.parent / "shared" / "gem5-scripts" / name
    if not path.exists():
        pytest.skip(f"{name} is not in the repository; it is read from ../shared/gem5-scripts")
    return path


@pytest.mark.parametrize(
    "flags",
    ["--generators 4 --channels 2 --l1 32KiB --l2 256KiB --footprint 1048576 --reads 70", "--dram DDR5_6400_4x8"],
)
def test_the_script_that_gem5_ran_gives_what_the_validation_measures(cli, flags):
    flags += " --duration 30000000"
    assert cli(others_script("traffic.py"), *flags.split()).status == 0
    instance = validation.started(flags)
    instance.simulate()
    assert validation.quantities(read_stats("m5out/stats.json")[0]) == validation.quantities(instance.stats())


@pytest.mark.parametrize("cache", [[], ["--cache", "4KiB"]])
def test_gem5s_replay_script_runs_unchanged(cli, cache):
    assert cli("-d", "recorded", "replay.py", "--requests", "500", "--monitor", "cpu-side").status == 0
    outcome = cli(others_script("replay.py"), "recorded/system.monitor.trc.gz", *cache)
    assert "tick 100000000000 because system.tgen has encountered the exit state" in outcome.out
    (ours,), (recorded,) = read_stats("m5out/stats.txt"), read_stats("recorded/stats.txt")
    assert [ours[f"system.tgen.total{kind}"] for kind in ("Reads", "Writes")] == [
        recorded[f"system.player.total{kind}"] for kind in ("Reads", "Writes")
    ]
    assert cli("-d", "again", "m5out/config.json").status == cli("diff", "m5out", "again").status == 0


@pytest.mark.parametrize(
    ("machine", "nanoseconds"),
    [
        (SIMPLE + DIRECT, 30),
        (SIMPLE + CROSSED, 30 + 3 + 4 + 1 + 2),
        (SIMPLE + CROSSED + "system.membus.snoop_filter = NULL\n", 30 + 3 + 4 + 2),
        (SIMPLE + CROSSED.replace("SystemXBar", "L2XBar"), 30 + 1 + 1),
        (SIMPLE + CROSSED.replace("SystemXBar", "IOXBar").replace("cpu_side_ports", "slave"), 30 + 2 + 1 + 2),
        (
            SIMPLE
            + CROSSED
            + "system.membus.clk_domain = DerivedClockDomain(clk_domain=system.clk_domain, clk_divider=3)\n",
            60,
        ),
        (SIMPLE + CROSSED + "system.membus.clk_domain = system.bus_clk_domain = SrcClockDomain(clock='2GHz')\n", 35),
        (SIMPLE + "system.cache = Cache(**L1)\n" + CACHED, 2 + 30 + 1),
        (DRAM + DIRECT, 20 + 14.16 + 14.16 + 3.332),
        (DRAM.replace("DDR4_2400_8x8", "DDR3_2133_8x8") + DIRECT, 20 + 13.09 + 13.09 + 3.752),
    ],
)
def test_an_unloaded_read_takes_gem5s_default_times(cli, machine, nanoseconds):
    assert statistics(cli, script(machine, ONE_READ))["tgen.avgReadLatency"] == pytest.approx(nanoseconds * NS)


@pytest.mark.parametrize("bandwidth", ["", "bandwidth='12.8GB/s', "])
def test_a_simple_memorys_bandwidth_is_binary_and_rounded_as_in_gem5(cli, bandwidth):
    flood = "gen.createLinear(10**8, 0, 2**20, 64, 1, 1, 100, 0)"
    v = statistics(cli, script(SIMPLE.replace("(", f"({bandwidth}", 1) + DIRECT, flood))
    assert v["memory.bwRead::total"] == pytest.approx(1e12 / 73, rel=1e-3)


@pytest.mark.parametrize(
    ("preset", "peak"),
    [
        ("DDR3_1600_8x8", 12800),
        ("DDR4_2400_16x4", 19208),
        ("DDR4_2400_4x16", 19208),
        ("DDR5_8400_4x8", 33613),
        ("HBM_2000_4H_1x64", 16000),
        ("LPDDR5_6400_1x16_BG_BL32", 12800),
    ],
)
def test_a_controller_has_gem5s_statistics_in_gem5s_units(cli, preset, peak):
    traffic = "gen.createRandom(2 * 10**7, 0, 2**28, 64, 10**4, 10**4, 100, 64 * 1000)"
    v = statistics(cli, script(DRAM.replace("DDR4_2400_8x8", preset) + CROSSED, traffic))
    assert v["memory.dram.peakBW"] == pytest.approx(peak, abs=1)
    assert v["memory.bytesReadSys"] == v["memory.dram.bytesRead::total"] == v["membus.pktSize::total"] == 64_000
    assert v["memory.dram.busUtil"] == pytest.approx(100 * 3200 / peak, rel=1e-3)
    assert sum(count for name, count in v.items() if ".perBankRdBursts::" in name) == v["memory.dram.readBursts"]
    # The system's port is the crossbar's first wire.
    assert (v["membus.pktCount::total"], v["membus.respLayer1.occupancy"]) == (2000, 1000 * 5 * NS)
    picojoules = sum(value for name, value in v.items() if name.endswith(".totalEnergy"))
    assert picojoules == pytest.approx(v["memory.energy"] * 1e12 if preset.startswith("DDR") else 0)


@pytest.mark.parametrize(
    ("settings", "misses", "hit_ticks"),
    [
        ("", 8, 3 * NS),
        ("sequential_access=True, ", 8, 5 * NS),
        ("prefetcher=TaggedPrefetcher(), ", 1, 3 * NS),
        ("prefetcher=StridePrefetcher(), replacement_policy=RRIPRP(), ", 3, 3 * NS),
    ],
)
def test_a_cache_has_gem5s_statistics(cli, settings, misses, hit_ticks):
    twice = "gen.createLinear(0, 0, 512, 64, 10**5, 10**5, 100, 1024)"
    machine = SIMPLE + f"system.cache = Cache({settings}**L1)\n" + CACHED
    v = statistics(cli, script(machine, twice, "gen.createIdle(10**6)"))
    assert [v[f"cache.{name}::total"] for name in ("overallMisses", "ReadReq.misses", "demandMshrMisses")] == [
        misses
    ] * 3
    assert v["cache.overallMissRate::total"] == misses / 16
    assert v["tgen.totalReadLatency"] == (16 - misses) * hit_ticks + v["cache.overallMissLatency::total"]


def test_a_write_back_is_one_packet_and_a_fill_two(cli):
    machine = SIMPLE + CROSSED.replace("tgen.port", "cache.mem_side") + "system.tgen.port = system.cache.cpu_side\n"
    writes = "gen.createLinear(10**7, 0, 2**20, 32, 10**5, 10**5, 0, 64 * 20)"
    v = statistics(cli, script("system.cache = Cache(**L1)\n" + machine, writes))
    assert (v["cache.writebacks::total"], v["membus.pktCount::total"]) == (20 - 16, 2 * 20 + 4)


def test_a_script_may_use_gem5s_name_for_its_main_module_and_gem5s_values(cli):
    ending = """
if __name__ == "__m5_main__":
    dram = system.memory.dram
    print(system.cache_line_size.value, dram.tBURST.getValue(), dram.addr_mapping.value)
    print(system.clk_domain.clock[0].value, dram(tCL="20ns").tCL.value, m5.simulate(5).getCause())
"""
    machine = DRAM + DIRECT + "system.clk_domain.clock = ['2GHz']\n"
    outcome = cli("-q", script(machine, ONE_READ, ending=ending))
    assert outcome.out.splitlines() == ["64 3332 RoRaBaCoCh", "5e-10 2e-08 simulate() limit reached"]


def test_a_generators_end_may_be_the_last_address_of_a_block(cli):
    v = statistics(cli, script(SIMPLE + DIRECT, "gen.createLinear(10**6, 0, 63, 64, 1000, 1000, 100, 128)"))
    assert v["tgen.totalReads"] == 2


def test_states_are_taken_one_by_one_and_each_exit_returns_to_the_script(cli):
    Path("mine.py").write_text(f"""{HEAD}{SIMPLE}{DIRECT}{START}
def states():
    for reads in (100, 0):
        yield gen.createStrided(10**6, 0, 4096, 128, 64, 128, 1024, 10**5, 10**5, reads, 64 * 4)
        yield gen.createExit(0)
gen.start(states())
for _ in range(2):
    print(m5.simulate().getCause(), m5.curTick())
    m5.stats.dump()
    m5.stats.reset()
""")
    out = cli("-q", "--debug-flags", "Player", "mine.py").out.splitlines()
    assert [line.split()[3] for line in out[:4]] == ["0x80,", "0xc0,", "0x480,", "0x4c0,"]
    assert out[-1] == "system.tgen has encountered the exit state and will terminate the simulation. 2000000"
    assert [dump["system.tgen.bytesWritten"] for dump in read_stats("m5out/stats.txt")] == [0, 256]
    assert cli("-d", "again", "m5out/config.json").status == cli("diff", "m5out", "again").status == 0


def test_a_monitor_writes_a_trace_only_with_a_probe(cli):
    monitored = SIMPLE + "system.tap = CommMonitor(cpu_side_port=system.tgen.port, mem_side_port=system.memory.port)\n"
    v = statistics(cli, script(monitored, ONE_READ))
    assert (v["tap.totalReadBytes"], v["tap.readLatencyHist::mean"], list(Path("m5out").glob("*.gz"))) == (
        64,
        30 * NS,
        [],
    )
    statistics(cli, script(monitored + "system.tap.trace = MemTraceProbe(trace_file='mine.trc')\n", ONE_READ))
    assert "reads      1" in cli("trace", "info", "m5out/mine.trc.gz").out


@pytest.mark.parametrize("time", ["0", "7us", "20us"])
def test_the_common_flags_work_and_a_restore_is_exact(cli, time):
    assert cli(*EXAMPLE, "--checkpoint-at", time, "--seed=3").status == 0
    assert cli("-d", "restored", *EXAMPLE, "--restore", "m5out/checkpoint", "--seed=3").status == 0
    assert cli("-d", "again", "m5out/config.json").status == cli("-d", "other", *EXAMPLE).status == 0
    assert [cli("diff", "m5out", name).status for name in ("restored", "again", "other")] == [0, 0, 1]


def test_a_parameter_can_be_set_and_swept_by_gem5s_name(cli):
    assert cli("sweep", *EXAMPLE, "--vary", "system.membus.frontend_latency=3,103").status == 0
    slow, fast = sorted(read_stats(path)[0]["system.tgen0.readBW"] for path in Path("m5out").rglob("stats.txt"))
    assert slow < 0.8 * fast


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("system.cpu = TimingSimpleCPU()", "mine.py:9: gem5's TimingSimpleCPU cannot be honoured: archsim runs no bin"),
        ("class Mine(DerivO3CPU): pass\nMine()", "gem5's DerivO3CPU cannot be honoured"),
        ("BOPPrefetcher()", "the prefetchers are StridePrefetcher, TaggedPrefetcher and your own"),
        ("m5.objects.SystemXbar", "did you mean 'SystemXBar'"),
        ("m5.switchCpus(system, [])", "m5 has no 'switchCpus'"),
        ("import m5.debug", "m5 has no module 'm5.debug'"),
        ("from gem5.components.boards.test_board import TestBoard", "gem5's standard library"),
        ("system.mem_mode = 'atomic'", "only 'timing' can be honoured"),
        ("Root(full_system=True)", "full_system: only False"),
        ("Cache(clusivity='mostly_excl')", "only mostly_incl can be honoured"),
        ("Cache(compressor=None)", "no parameter or port 'compressor'"),
        ("DDR4_2400_8x8(enable_dram_powerdown=True)", "power-down is not modelled"),
        ("SimpleMemory(latency_var='5ns')", "the latency is fixed"),
        ("AddrRange(0, size='1GiB', masks=[64])", "takes no masks"),
        ("m5.util.fatal('no %s', 'good')", "mine.py:9: no good"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(cli, line, message):
    status, _, err = cli(script(f"{line}\n{SIMPLE}{DIRECT}", ONE_READ))
    assert (status, message in err) == (2, True), err


@pytest.mark.parametrize(
    ("machine", "state", "message"),
    [
        (SIMPLE + DIRECT, "gen.createDram()", "createDram"),
        (SIMPLE + DIRECT, "gen.createLinear(10, 0, 64, 64, 1, 1, 100)", "ends with four numbers"),
        (SIMPLE + DIRECT, "gen.createLinear(10, 0, 64, 64, 2, 1, 100, 0)", "the shorter period comes first"),
        (SIMPLE + DIRECT, "gen.createTrace(10, 'absent')", "there is no file 'absent'"),
        (SIMPLE + DIRECT, "5", "needs states"),
        (
            SIMPLE + "system.cache = Cache(addr_ranges=[AddrRange('1MiB')], **L1)\n" + CACHED,
            ONE_READ,
            "addr_ranges cannot be honoured",
        ),
        (
            SIMPLE + CROSSED,
            "gen.createRandom(10, 0, 2**30, 64, 1, 1, 100, 0)",
            "address 0x20000000, which nobody holds",
        ),
        (
            SIMPLE + CROSSED + "system.other = SimpleMemory(port=system.membus.mem_side_ports)\n",
            ONE_READ,
            "overlap: system.other",
        ),
    ],
)
def test_impossible_traffic_is_refused(cli, machine, state, message):
    status, _, err = cli(script(machine, state))
    assert (status, message in err) == (2, True), err


def test_m5_exists_only_under_the_command_and_changes_no_name_of_archsims(cli):
    assert cli(*EXAMPLE).status == 0
    assert "m5" not in sys.modules
    with pytest.raises(ModuleNotFoundError):
        __import__("m5")
    outcome = cli("replay.py", "--requests", "10", "--mem-type", "DDR5_4400_4x8")
    assert (outcome.status, outcome.err) == (0, "")
    assert "page_policy=open_adaptive" in Path("m5out/config.ini").read_text()


def test_a_run_is_repeated_in_a_new_process(cli):
    assert cli(*EXAMPLE).status == command("-d", "again", "m5out/config.json").returncode == 0
    assert cli("diff", "m5out", "again").status == 0
