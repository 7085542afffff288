import heapq
import itertools
import random
from fractions import Fraction

import pytest

from archsim.core.errors import ConfigError, SimulationError
from archsim.core.events import LAST_TICK
from archsim.core.scripted import ScriptedComponent
from archsim.core.simulation import ExitCause, Simulation


class Heap:
    """The oracle: the same interface on a binary heap."""

    def __init__(self):
        self.now, self.heap, self.order = 0, [], itertools.count()

    def schedule(self, tick, argument, priority):
        heapq.heappush(self.heap, (tick, priority, next(self.order), argument))

    def simulate(self, ticks):
        limit = self.now + ticks
        while self.heap and self.heap[0][0] <= limit:
            self.now, _, _, argument = heapq.heappop(self.heap)
            self._on_event(argument)
        self.now = limit


class Wheel(ScriptedComponent):
    def __init__(self, picoseconds=1):
        self.simulation = Simulation(tick=Fraction(picoseconds, 10**12))
        self.simulate = self.simulation.simulate
        super().__init__(self.simulation.queue, self)

    @property
    def now(self):
        return self.simulation.now


def exercise(queue, seed):
    """Schedules from outside and from handlers, with delays of every magnitude, and logs what runs when."""
    draw, log, names = random.Random(seed), [], itertools.count()
    widths = draw.sample([0, 1, 4, 8, 11, 14, 18, 22, 24, 25, 28, 31, 37, 44, 52], draw.randint(1, 6))

    def delay():
        width = draw.choice(widths)
        edge = (1 << width) - queue.now % (1 << width)  # The wheel's slots and windows end at such ticks.
        return draw.choice([draw.getrandbits(width), draw.getrandbits(width), edge, edge - 1])

    def add():
        queue.schedule(queue.now + delay(), argument=next(names), priority=draw.choice([0, 0, 0, -1, 5]))

    def _on_event(name):
        log.append((queue.now, name))
        for _ in range(draw.choice([0, 1, 1, 2]) if len(log) < 3000 else 0):
            add()

    queue._on_event = _on_event
    for _ in range(30):
        for _ in range(draw.choice([0, 1, 3, 100])):
            add()
        queue.simulate(delay())
        log.append(queue.now)
    queue.simulate(2**63)
    return log


@pytest.mark.parametrize("seed", range(150))
def test_the_wheel_runs_events_in_the_order_of_a_heap(seed):
    assert exercise(Wheel([1, 10, 10**6][seed % 3]), seed) == exercise(Heap(), seed)


def test_a_crowded_window_changes_the_grain_and_not_the_order():
    wheel, draw, log = Wheel(), random.Random(1), []
    wheel._on_event = lambda name: log.append((wheel.now, name))
    ticks = [
        draw.randrange(2**24) + (w << 24) for w, count in enumerate([5, 40_000, 9, 40_000, 500]) for _ in range(count)
    ]
    for name, tick in enumerate(ticks):
        wheel.schedule(tick, argument=name)
    wheel.simulate()
    assert log == sorted((tick, name) for name, tick in enumerate(ticks))


def exercise_in_bursts(queue, seed):
    """Lets crowds of events follow quiet stretches, and logs what runs when. Many ticks have several events."""
    draw, log, names = random.Random(seed), [], itertools.count()

    def add(start, spread):
        tick = start + draw.randrange(spread) // ticks_apart * ticks_apart
        queue.schedule(tick, argument=next(names), priority=draw.choice([0, 0, 0, -1, 5]))

    def _on_event(name):
        log.append((queue.now, name))
        if draw.random() < 0.6:
            add(queue.now, draw.choice([spread, 2**20, 2**29]))

    queue._on_event = _on_event
    for _ in range(4):
        spread, ticks_apart = 2 ** draw.randint(4, 20), draw.choice([1, 1, 7, 1000])
        start = queue.now + draw.getrandbits(28)
        for _ in range(1500):
            add(start, spread)
        queue.simulate(start - queue.now + draw.choice([spread // 2, 2**30]))
    queue.simulate(2**40)
    return log


@pytest.mark.parametrize("seed", range(20))
def test_a_burst_splits_the_slots_and_keeps_the_order_of_a_heap(seed):
    assert exercise_in_bursts(Wheel(), seed) == exercise_in_bursts(Heap(), seed)


@pytest.mark.parametrize("first", [1, 2**23])
def test_order_holds_after_a_crowded_window_has_run_dry(first):
    wheel, log = Wheel(), []
    wheel._on_event = lambda _: log.append(wheel.now)
    for ticks in (range(first, first + 40_000), [first + 5_000_000, first + 9_000_000]):
        for tick in ticks:
            wheel.schedule(tick)
        wheel.simulation.queue.run(2**63, 10**9)
    assert log[-2:] == [first + 5_000_000, first + 9_000_000]


def test_the_last_tick_can_be_reached_but_not_passed():
    wheel, log = Wheel(), []
    wheel._on_event = lambda *_: log.append(wheel.now)
    wheel.schedule(LAST_TICK)
    wheel.schedule(LAST_TICK - 1)
    wheel.simulate()
    assert log == [LAST_TICK - 1, LAST_TICK]
    with pytest.raises(SimulationError, match="overflows 64 bits"):
        wheel.schedule(LAST_TICK + 1)


def test_the_past_is_refused():
    wheel = Wheel()
    wheel.simulate(5000)
    with pytest.raises(SimulationError, match="in the past"):
        wheel.schedule(4999)


def test_a_limit_includes_the_events_at_its_tick():
    wheel, log = Wheel(), []
    wheel._on_event = lambda *_: log.append(wheel.now)
    wheel.schedule(100)
    assert (wheel.simulate(99).cause, log) == (ExitCause.LIMIT, [])
    event = wheel.simulate(1)
    assert (event.getCause(), event.getCode(), log) == ("simulate() limit reached", 0, [100])


@pytest.mark.parametrize("ticks", [-1, 1.5, "1ms"])
def test_a_limit_is_a_whole_number(ticks):
    with pytest.raises(ConfigError, match="whole number of ticks"):
        Simulation().simulate(ticks)
