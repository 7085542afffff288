"""A gem5 script with a prefetcher of its own, and the statistics by which prefetchers are compared."""

from pathlib import Path

import pytest

from archsim.report.run import run_page
from archsim.report.sweep import sweep_page
from tests.cli.test_report import pictures
from tests.gem5.test_scripts import DRAM, SIMPLE, script, statistics
from tests.sweep.rig import table

OWN = """from archsim.params import Scalar
class Ahead(QueuedPrefetcher):
    delay = Param.Latency("1us", "Time before it starts")
    statistics = (Scalar("named", "Lines named", "Count"),)
    state = ("_counts", "_recent")  # A private name of its own is free.
    def init(self):
        import collections
        self._counts, self._recent = 0, collections.deque(maxlen=2)
    def predict(self, access):
        self._counts += 1
        self._recent.append(access.address)
        if self.now >= self.ticks(self.delay):
            self.count("named")
            yield self._recent[0] + 128
"""
L2 = """system.l2 = Cache(**L1, prefetcher=Ahead())
system.tgen.max_outstanding_reqs = 2
system.tgen.port = system.l2.cpu_side
system.l2.mem_side = system.memory.port
"""
STREAM = "gen.createLinear(10**7, 0, 2**20, 64, 1000, 1000, 100, 0)"


@pytest.fixture
def mine(cli):
    return script(OWN + SIMPLE + L2, STREAM)


def test_its_own_statistic_is_counted_reset_and_restored(cli, mine):
    whole = statistics(cli, mine, "--checkpoint-at", "5us", "--checkpoint-dir", "saved")
    assert 0 < whole["l2.prefetcher.pfIssued"] <= whole["l2.prefetcher.named"] < whole["l2.demandAccesses::total"]
    assert cli("-d", "again", mine, "--restore", "saved").status == cli("diff", "m5out", "again").status == 0
    assert statistics(cli, mine, "--stats-period", "6us")["l2.prefetcher.named"] < whole["l2.prefetcher.named"] / 2


@pytest.mark.parametrize("flags", [(), ("-P", "system.l2.prefetcher=stride")])
def test_it_has_gem5s_defaults_as_has_one_that_is_chosen_by_name(cli, mine, flags):
    statistics(cli, mine, *flags)
    section = Path("m5out/config.ini").read_text().partition("[system.l2.prefetcher]")[2].partition("\n[")[0]
    assert "page_bytes=4" in section and "prefetch_on_access=false" in section


def test_late_prefetches_are_in_the_miss_latency_the_summary_and_the_report(cli, mine):
    out = cli(mine).out
    values = statistics(cli, mine)
    late = values["l2.prefetcher.pfLate"]
    assert late > values["l2.demandMisses::total"] / 4
    served = values["l2.demandMissLatency::total"] / values["l2.demandAvgMissLatency::total"]
    assert served == pytest.approx(values["l2.demandMisses::total"], abs=2)
    assert f"{late} of those late" in out
    page = run_page(Path("m5out"))
    fates = pictures(page)["prefetches"].chart.panels[0].parts[""]
    assert (fates[1], sum(fates)) == (late, values["l2.prefetcher.pfIssued"])
    assert page.title.endswith("a run of a traffic generator")


def test_a_levels_hits_leave_out_its_late_prefetches(cli):
    l1 = "system.l1 = Cache(**L1)\nsystem.tgen.port = system.l1.cpu_side\nsystem.l1.mem_side ="
    values = statistics(cli, script(OWN + SIMPLE + L2.replace("system.tgen.port =", l1), STREAM))
    assert values["cacheLateByLevel::2"] == values["l2.prefetcher.pfLate"] > 0
    panel = pictures(run_page(Path("m5out")))["memory"].chart.panels[0]
    assert panel.parts[""][panel.names.index("level 2 hits")] == values["l2.demandHits::total"]


def test_a_sweep_has_the_statistics_of_a_cache_with_a_digit_in_its_name(cli, mine):
    sweep = "sweep", mine, "--vary", "system.l2.prefetcher.delay=1us,9us"
    assert cli(*sweep, "--maximize", "system.l2.prefetcher.named").status == 0
    first, second = table()
    assert float(second["speedup"]) < 0.5 and float(first["system.l2.prefetcher.accuracy"]) > 0.9
    assert "1-l2-prefetcher-pfIssued" in pictures(sweep_page(Path("m5out"), ["pfIssued"]))


def test_periodic_dumps_leave_a_sweeps_speedup_as_it_is_and_a_scrap_of_a_period_has_no_bottleneck(cli, mine):
    def speedup(*flags):
        assert cli("sweep", mine, "--vary", "system.l2.prefetcher.delay=9us,1us", *flags).status == 0
        return float(table()[1]["speedup"])

    assert speedup("--stats-period", "3us") == pytest.approx(speedup(), rel=1e-4) and speedup() > 1.2
    out = cli("-d", "one", mine, "--stats-period", "4.99us").out
    assert "the last period is too short" in out and "bottleneck" not in out


def test_full_mshrs_are_not_the_bottleneck_if_the_reads_queue_in_the_dram(cli):
    cache = L2.replace("prefetcher=Ahead()", "").replace("reqs = 2", "reqs = 0\nsystem.l2.assoc = 16")
    mine = script(DRAM + cache, STREAM)
    flags = "-P", "system.l2.mshrs=32", "-P", "system.l2.size=4kB"
    assert "DRAM timing: reads queued" in cli(mine, *flags).out
    bandwidth = statistics(cli, mine, *flags)["bandwidth"]
    assert (
        statistics(cli, mine, *flags, "-P", "system.memory.dram.addr_mapping=RoCoRaBaCh")["bandwidth"] > 1.2 * bandwidth
    )


def test_gem5s_classes_are_listed(cli):
    assert "tgts_per_mshr" in cli("list", "Cache").out
    assert "gem5" in cli("list", "m5.MemCtrl").out.splitlines()[0]
