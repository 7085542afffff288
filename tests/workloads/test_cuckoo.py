"""Every run also checks its lookups against a dict."""

import pytest

import archsim
from archsim.core.errors import ConfigError, SimulationError
from archsim.objects import Cuckoo


def run(workload="cuckoo", **flags):
    return {name.removeprefix("system.workload."): n for name, n in archsim.run("emu-chick", workload, **flags).items()}


@pytest.mark.parametrize(
    ("slots", "about", "limit"), [(1, 0.5, 0.52), (2, 0.84, 0.897), (4, 0.95, 0.98), (8, 0.98, 0.998)]
)
def test_tables_fill_as_published(slots, about, limit):
    """A finite table of single slots can pass the limit of 0.5 a little."""
    values = run(slots=slots, lookups=2000, caches=True, cache_size=64, cache_assoc=1)
    assert about - 0.03 < values["loadFactor"] < min(limit, about + 0.035)
    assert values["keys"] == values["result"] - 1
    assert values["accessesPerLookup"] <= 2 * slots
    assert values["migrationsPerLookup"] <= 2


def test_a_lookup_reads_at_most_two_lines():
    values = run(slots=8, capacity=8192, lookups=2000, threads=1, caches=True, cache_size=64, cache_assoc=1)
    assert 1.5 < values["missesPerLookup"] <= 2 < values["accessesPerLookup"]


@pytest.mark.parametrize("load", [0.5, 2])
def test_chains_cost_what_their_closed_form_says(load):
    """The head, then two words a node: all `load` of them for an absent key, and half and one word for another."""
    values = run(table="chaining", capacity=16_384, load_factor=load)
    assert values["loadFactor"] == load
    assert values["accessesPerLookup"] == pytest.approx((1 + 2 * load + 2 + load) / 2, rel=0.02)
    assert values["migrationsPerLookup"] == pytest.approx(7 / 8, rel=0.02)
    assert "missesPerLookup" not in values


def test_the_limits_on_filling_and_the_threads_have_effect():
    small = {"capacity": 4096, "lookups": 500}
    assert run(displacements=0, **small)["loadFactor"] < run(displacements=5, **small)["loadFactor"] < 0.9
    one, many = (run(load_factor=0.25, threads=threads, **small) for threads in (1, 64))
    assert (one["keys"], one["lookups"], many["lookups"]) == (1024, 500, 500)
    assert many["simTicks"] < one["simTicks"]


def test_the_check_notices_a_wrong_answer():
    class Garbled(Cuckoo):
        def notified(self, value):
            super().notified(value + (value > 0 and self._counted == 3))

    with pytest.raises(SimulationError, match="does not agree with a dict"):
        run(Garbled(capacity=64, lookups=10))


@pytest.mark.parametrize(
    "flags", [{"slots": 3}, {"capacity": 100}, {"load_factor": 1.5}, {"table": "chaining", "slots": 2}]
)
def test_an_impossible_table_is_refused(flags):
    with pytest.raises(ConfigError, match=f"system.workload.{list(flags)[-1]}"):
        run(**flags)
