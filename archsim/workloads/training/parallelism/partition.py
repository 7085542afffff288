"""Cuts a model into a pipeline's stages and gives each its replicas (Narayanan et al., "PipeDream", 2019).

A stage with r replicas, C seconds of work, W bytes of weights, and a_in and a_out bytes crossing its cuts takes

    (C + 4 (r - 1) W / (r B)) / r       or, if it is longer and the stage is not the first,
    2 max(a_in, a_out) / (r B)

for each minibatch. The best plan is the one whose slowest stage is fastest.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from archsim.formats.profile import Profile
from archsim.workloads.training.parallelism.cuts import Cut, Graph, positions
from archsim.workloads.training.parallelism.planner import Planner
from archsim.workloads.training.parallelism.plans import (
    MAX_STATES,
    PipelinePlan,
    Platform,
    Rules,
    Stage,
    check_given_stages,
    check_memory,
    check_request,
    no_fit,
)

__all__ = ["PipelinePlan", "Platform", "Rules", "Stage", "best_plan", "candidate_plans"]

PIPEDREAM_TRAFFIC = 4  # What a replica sends to synchronise, in units of (r - 1) W / r.
RING_TRAFFIC = 2
OVERLAPPED_TRAFFIC = 0
TIE = 1e-9  # Times that differ by less than this share are equal.
ROUGH_CUTS = 256  # For a first estimate of the bottleneck.
VARIANT_CUTS = 1000  # For the candidates after the best, which need not be the best at anything.
_DEFAULT_RULES = Rules()

_Span = tuple[int, int, int, int]  # A stage: the indices of its two cuts, its first worker and its replicas.


def best_plan(profile: Profile, platform: Platform, rules: Rules = _DEFAULT_RULES) -> PipelinePlan:
    """Among those that tie, it prefers one whose first stage can send in that time too, and then more stages."""
    return next(_Search(profile, platform, rules).plans())


def candidate_plans(profile: Profile, platform: Platform, rules: Rules, count: int) -> list[PipelinePlan]:
    """The best plan, then others that may beat it on a machine that overlaps and synchronises differently."""
    plans = _Search(profile, platform, rules).plans()
    found: list[PipelinePlan] = []
    while len(found) < count and (plan := next(plans, None)):
        if plan not in found:
            found.append(plan)
    return found


class _Search:
    def __init__(self, profile: Profile, platform: Platform, rules: Rules) -> None:
        check_request(profile, platform, rules)
        self.profile, self.platform, self.rules = profile, platform, rules
        graph = Graph(profile.layers)
        if rules.given_stages:
            self.cuts, self.complete = graph.given_cuts(), True
            self.rough = self.fewer = self.cuts
            check_given_stages(profile, platform, rules, len(self.cuts) - 1)
        else:
            limit = max(min(rules.max_cuts, MAX_STATES // platform.workers), len(profile.layers) + 1)
            every = graph.all_cuts(limit)
            self.cuts, self.complete = every or graph.some_cuts(limit), every is not None
            self.fewer = self.cuts if len(self.cuts) <= VARIANT_CUTS else graph.some_cuts(VARIANT_CUTS)
            rough = graph.some_cuts(min(limit, ROUGH_CUTS))
            self.rough = [*rough[: -1 : max(1, len(rough) // ROUGH_CUTS)], rough[-1]]
        check_memory(profile, platform, rules)

    def plans(self) -> Iterator[PipelinePlan]:
        workers = self.platform.workers
        best = self._solve(self.cuts, PIPEDREAM_TRAFFIC, workers)
        if best is None:
            raise no_fit(self.profile, self.platform, self.rules, self.complete)
        yield best
        if self.rules.replicas is None and not self.rules.given_stages:
            parallel = self._plan(self.cuts, [(0, len(self.cuts) - 1, 0, workers)])
            if parallel.stages[0].memory <= self.platform.memory:
                yield parallel
        variants = [(RING_TRAFFIC, workers), (OVERLAPPED_TRAFFIC, workers)]
        if self.rules.replicas is None:
            caps = dict.fromkeys([self.platform.host_size, 1, workers // 2, workers // 4, 2])
            variants += [(RING_TRAFFIC, cap) for cap in caps if 0 < cap < workers <= cap * len(self.profile.layers)]
        yield from filter(None, (self._solve(self.fewer, traffic, cap) for traffic, cap in variants))

    def _solve(self, cuts: Sequence[Cut], traffic: float, cap: int) -> PipelinePlan | None:
        """The best plan on a few of the cuts is cheap to find, and spares most passes over all of them."""
        floor = cuts[-1].seconds / self.platform.workers
        known = math.inf
        if len(cuts) > 2 * len(self.rough):
            known = _least_bound(self._planner(self.rough, traffic, cap), floor, known)
        planner = self._planner(cuts, traffic, cap)
        bound = _least_bound(planner, floor, known)
        if bound == math.inf:
            return None
        for charges_first in (True, planner.charges_first):
            planner.charges_first = charges_first
            if spans := planner.within(bound * (1 + TIE), most_stages=True):
                return self._plan(cuts, spans)
        return None

    def _planner(self, cuts: Sequence[Cut], traffic: float, cap: int) -> Planner:
        workers = self.platform.workers
        fewest, most = [1] * workers, [cap] * workers
        if self.rules.replicas is not None:
            fixed = dict(zip(itertools.accumulate(self.rules.replicas, initial=0), self.rules.replicas, strict=False))
            most = [fixed.get(first, 0) for first in range(workers)]
            fewest = [max(1, replicas) for replicas in most]
        planner = Planner(cuts, self.platform, self.rules, fewest, most, traffic)
        planner.charges_first = traffic != PIPEDREAM_TRAFFIC
        return planner

    def _plan(self, searched: Sequence[Cut], spans: list[_Span]) -> PipelinePlan:
        cuts = [searched[0], *(searched[end] for _, end, _, _ in spans)]
        costs = self._planner(cuts, PIPEDREAM_TRAFFIC, self.platform.workers)
        stages, bottleneck = [], 0.0
        for k, (_, _, first, replicas) in enumerate(spans):
            layers = tuple(positions(cuts[k + 1].members ^ cuts[k].members))
            stages.append(
                Stage(layers, replicas, first, cuts[k + 1].sent, int(costs.memory(k, k + 1, first, replicas)))
            )
            bottleneck = max(bottleneck, costs.seconds(k, k + 1, first, replicas))
        return PipelinePlan(tuple(stages), bottleneck, self.complete)


def _least_bound(planner: Planner, low: float, high: float) -> float:
    """The least bottleneck, given that none is below `low` and one is `high`. Infinite if no plan fits.

    Bisection narrows the range, and every other step asks for any gain at all, which is what ends the search.
    """
    bisect = False
    while high > low * (1 + TIE):
        bound = (low + high) / 2 if bisect else high * (1 - TIE)
        if spans := planner.within(bound, most_stages=False):
            reached = max(planner.seconds(*span) for span in spans)
            if reached >= high:
                break
            high, bisect = reached, not bisect
        elif bisect:
            low, bisect = bound, False
        else:
            break
    return high
