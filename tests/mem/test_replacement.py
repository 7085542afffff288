"""Each policy against a plain version in Python, which also exercises that way of writing one."""

import pytest

from archsim.core.errors import ConfigError
from archsim.objects import SRRIPRP, MemSideCache
from archsim.plugin import ReplacementPolicy
from tests.mem.rig import drive, one_by_one, replay, storm


class PlainTreeRP(ReplacementPolicy):
    """Goes, at each level, to the half that was not used last."""

    def init(self):
        self._last = {}

    def touch(self, set_, way):
        for level in range(3):
            self._last[set_, level, way >> level + 1] = way >> level & 1

    insert = touch

    def victim(self, set_, ways):
        for level in (2, 1, 0):
            older = [w for w in ways if w >> level & 1 != self._last.get((set_, level, w >> level + 1), 1)]
            ways = older or ways
        return ways[0]


class PlainUnevenTreeRP(ReplacementPolicy):
    """Does the same for any number of ways. A way's path from the root is ways + way in binary, after the first 1."""

    def init(self):
        self._last = {}
        self._paths = [f"{self.cache.assoc + way:b}"[1:] for way in range(self.cache.assoc)]

    def touch(self, set_, way):
        for depth, turn in enumerate(self._paths[way]):
            self._last[set_, self._paths[way][:depth]] = turn

    insert = touch

    def victim(self, set_, ways):
        def recent_turns(way):
            path = self._paths[way]
            return [turn == self._last.get((set_, path[:depth]), "1") for depth, turn in enumerate(path)]

        return min(ways, key=recent_turns)


class PlainSrripRP(ReplacementPolicy):
    def init(self):
        self._distance = {}

    def insert(self, set_, way):
        self._distance[set_, way] = 2

    def touch(self, set_, way):
        self._distance[set_, way] = 0

    def victim(self, set_, ways):
        ageing = 3 - max(self._distance[set_, way] for way in ways)
        for way in ways:
            self._distance[set_, way] += ageing
        return next(way for way in ways if self._distance[set_, way] == 3)


@pytest.mark.parametrize(("name", "plain"), [("tree-plru", PlainTreeRP), ("srrip", PlainSrripRP)])
@pytest.mark.parametrize("partitions", [1, 2])
def test_a_policy_equals_its_plain_version(name, plain, partitions):
    ours, theirs, lru = (
        drive(storm(1, 3000), cache=MemSideCache(size="1KiB", partitions=partitions, replacement_policy=policy))[0]
        for policy in (name, plain(), "lru")
    )
    assert ours == theirs != lru


@pytest.mark.parametrize(("ways", "partitions"), [(1, 1), (3, 1), (7, 1), (12, 1), (12, 3), (20, 2)])
def test_a_tree_has_any_number_of_ways(ways, partitions):
    shape = {"size": 2 * ways * 64, "assoc": ways, "partitions": partitions}
    ours, plain = (
        drive(storm(2, 1000), cache=MemSideCache(replacement_policy=policy, **shape))[0]
        for policy in ("tree-plru", PlainUnevenTreeRP())
    )
    assert ours == plain


def test_a_loop_that_fits_in_twelve_ways_misses_only_the_first_time():
    cache = MemSideCache(size="48KiB", assoc=12, replacement_policy="tree-plru")
    _, values = drive(one_by_one([4096 * line for line in range(12)] * 3), cache=cache)
    assert (values["cache.demandMisses::total"], values["cache.demandAccesses::total"]) == (12, 36)


@pytest.mark.parametrize(("policy", "scan", "kept"), [("lru", 6, 0), (2, 4, 1), (2, 12, 0), (4, 12, 1)])
def test_srrip_keeps_a_used_line_through_a_scan_that_its_bits_can_count(policy, scan, kept):
    policy = policy if policy == "lru" else SRRIPRP(num_bits=policy)
    accesses = [0, 0, *range(64, 64 * (scan + 1), 64), 0]
    _, values = drive(one_by_one(accesses), cache=MemSideCache(size=256, assoc=4, replacement_policy=policy))
    assert values["cache.demandHits::total"] == 1 + kept


def test_random_replacement_misses_as_its_closed_form_says():
    """Cycling over ways + 1 lines, the one that is absent is on average (ways + 1) / 2 accesses ahead."""
    flags = {
        "pattern": "linear",
        "span": 9 * 64,
        "outstanding": 1,
        "caches": True,
        "cache_size": 512,
        "requests": 50_000,
    }
    assert replay(replacement_policy="random", **flags)["cacheMissRate"] == pytest.approx(2 / 9, rel=0.02)
    assert replay(replacement_policy="lru", **flags)["cacheMissRate"] == 1


def test_a_policy_in_python_is_checked():
    class Lazy(ReplacementPolicy):
        pass

    class Wild(PlainSrripRP):
        def victim(self, set_, ways):
            return 99

    for policy, message in ((Lazy, r"must define insert\(\)"), (Wild, "must return one of")):
        with pytest.raises(ConfigError, match=message):
            drive(one_by_one([0, 64]), cache=MemSideCache(size=64, assoc=1, replacement_policy=policy()))
