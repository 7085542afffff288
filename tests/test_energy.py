"""Each cost of energy prices one count, and the system's energy is the sum of its parts."""

import math

import pytest

from archsim.stats import read_stats

SVM = "se.py --samples 40 --epochs 1"
XEON = f"{SVM} --machine xeon --cores 2 --channels 1"
HOSTS = "se.py --machine emu-design --nodelets 16 --cores 1 --workload data-parallel --model-size 20kB"
CACHE_USES = ("demandAccesses::total", "fills", "writebacks::total")


def statistics(cli, command, *settings):
    assert cli("-q", *command.split(), *(word for each in settings for word in ("-P", f"system.{each}"))).status == 0
    return read_stats("m5out/stats.json")[0]


@pytest.mark.parametrize(
    ("command", "cost", "part", "counts"),
    [
        (SVM, "nodelet[:].instruction_energy", "cores", ("simInsts",)),
        (SVM, "nodelet[:].memory.byte_energy", "memory", ("system.dramBytes",)),
        (SVM, "network.byte_energy", "links", ("system.network.linkBytes::total",)),
        (XEON, "cpu.instruction_energy", "cores", ("simInsts",)),
        (
            "replay.py --requests 99 --caches",
            "cache.access_energy",
            "caches",
            [f"system.cache.{n}" for n in CACHE_USES],
        ),
        ("replay.py --requests 99 --channels 2", "membus.byte_energy", "crossbars", ("system.membus.bytesIn::total",)),
        (
            "replay.py --requests 99 --mem-type HBM_2000_4H_1x64",
            "mem_ctrl.dram.byte_energy",
            "memory",
            ("system.dramBytes",),
        ),
    ],
)
def test_a_cost_prices_its_count(cli, command, cost, part, counts):
    values = statistics(cli, command, f"{cost}=3nJ")
    assert values[f"system.energyByPart::{part}"] == pytest.approx(3e-9 * sum(values[name] for name in counts))
    parts = [joules for name, joules in values.items() if name.startswith("system.energyByPart::")]
    assert values["system.energy"] == pytest.approx(sum(parts))


def test_a_multicores_lookups_and_fills_are_priced_level_by_level(cli):
    costs = "cpu.cores[:].l1.access_energy=1nJ", "cpu.cores[:].l2.access_energy=0", "cpu.last_levels[:].access_energy=0"
    values = statistics(cli, XEON, *costs)
    assert values["system.cpu.cacheEnergy"] == pytest.approx(
        1e-9 * (values["system.memOps"] + values["system.cpu.l1Misses"])
    )


def test_a_nic_pays_for_the_bytes_that_it_sends(cli):
    free, costly = (statistics(cli, HOSTS, f"hosts[:].dma.byte_energy={cost}") for cost in ("0", "1nJ"))
    assert costly["system.energy"] - free["system.energy"] == pytest.approx(1e-9 * free["system.dmaBytesRead"])


def test_a_caches_default_cost_grows_with_the_root_of_its_size(cli):
    values = statistics(cli, "replay.py --requests 99 --caches --cache-size 2MiB")
    uses = sum(values[f"system.cache.{name}"] for name in CACHE_USES)
    assert values["system.cache.energy"] == pytest.approx(uses * 20e-12 * math.sqrt(64))


def test_a_cluster_of_gpus_claims_no_energy(cli):
    assert "system.energy" not in statistics(cli, "cluster.py")


def test_a_restore_may_change_a_cost_without_a_note(cli):
    assert cli("replay.py", "--requests", "99", "--checkpoint-at", "100ns").status == 0
    restored = cli(
        "-d",
        "new",
        "replay.py",
        "--requests",
        "99",
        "--restore",
        "m5out/checkpoint",
        "-P",
        "system.mem_ctrl.dram.VDD=2V",
    )
    assert (restored.status, restored.err) == (0, "")
    assert read_stats("new/stats.txt")[0]["system.energy"] > 1.5 * read_stats("m5out/stats.txt")[0]["system.energy"]
