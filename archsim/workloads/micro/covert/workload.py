"""The `covert-channel` workload: its parameters, and what it reports."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

from archsim.config.param import Param
from archsim.core.errors import ConfigError
from archsim.program import Launch, Memory, ProgramWorkload
from archsim.program.memory import WORD_BYTES
from archsim.stats.invariants import AtMost, Share
from archsim.stats.kinds import Formula, ratio
from archsim.workloads.micro.covert import protocol
from archsim.workloads.micro.covert.protocol import (
    HIT_TIME,
    MEASURED,
    MISS_TIME,
    NEWS,
    PERIOD,
    RECEIVED,
    SENT,
    WAYS,
    Setup,
)
from archsim.workloads.micro.covert.timing import Lines

TECHNIQUES = ("prime-probe", "flush-reload", "evict-time")  # In the order of protocol's numbers.
NOISE_WORDS = 2**19
SIGMAS = 3  # An error rate within this many standard deviations of a half could come from guessing.


def _fact(name: str, description: str, unit: str, of: Callable[[CovertChannel], float], *techniques: str) -> Formula:
    return Formula(
        name, description, unit, lambda w: of(w.owner) if w.owner.technique in (techniques or TECHNIQUES) else None
    )


class CovertChannel(ProgramWorkload):
    """Sends bits between two threads through the timing of a shared cache, and measures the leak."""

    technique = Param.Choice(TECHNIQUES)("prime-probe", "How the receiver sees what the sender touched")
    bits = Param.Int(512, "Length of the random message, an even number", minimum=2, maximum=2**20)
    touched_lines = Param.Int(1, "Lines that the sender uses for a 1", minimum=1, maximum=256)
    probe_order = Param.Choice(["forward", "reverse"])(
        None, "Of prime-probe's probes; forward, as primed, if not given"
    )
    noise_threads = Param.Int(0, "Threads that read 4 MiB at random meanwhile", minimum=0, maximum=1024)
    bit_period = Param.Latency(
        None,
        "Time for a bit; if not given, ample for the times that the receiver measures",
        minimum="1ns",
        maximum="1s",
        timing=False,
    )
    stride = Param.MemorySize("256KiB", "Between the lines that are to share a set", minimum="16KiB", maximum="1GiB")
    max_ways = Param.Int(64, "Most lines that the receiver tries, to fill a set", minimum=1, maximum=1024)

    state = ("_heard",)

    invariants = (Share("bitErrorRate"), AtMost("capacity", "the bit rate", lambda reading: reading["bitRate"]))

    statistics = (
        _fact("bits", "Bits received", "Count", lambda self: len(self._heard[RECEIVED])),
        _fact("bitRate", "Bits sent a second", "(Count/Second)", lambda self: self.bit_rate()),
        _fact("bitErrorRate", "Share of the bits received wrongly, p", "Ratio", lambda self: self.error_rate()),
        _fact("capacity", "Bit rate x (1 - H2(p))", "(Count/Second)", lambda self: self.capacity()),
        _fact(
            "hitTime", "A read of a line just read, by the receiver's clock", "Tick", lambda self: self.last(HIT_TIME)
        ),
        _fact("missTime", "A read of a line just flushed", "Tick", lambda self: self.last(MISS_TIME)),
        _fact(
            "waysFound",
            "Lines that the receiver found to fill a set; 0 if it found no set",
            "Count",
            lambda self: self.last(WAYS),
            "prime-probe",
            "evict-time",
        ),
        *(
            _fact(
                f"missesFor{name}",
                f"Mean slow reads in a probe or a reload, after a {bit}",
                "Count",
                lambda self, bit=bit: self.measured(bit),  # type: ignore[misc]
                "prime-probe",
                "flush-reload",
            )
            for bit, name in enumerate(("Zero", "One"))
        ),
        _fact(
            "slowdown",
            "Mean time of the sender's routine for a 1, less that for a 0",
            "Tick",
            lambda self: self.measured(1) - self.measured(0),
            "evict-time",
        ),
    )

    def validate(self) -> None:
        if self.bits % 2:
            raise ConfigError(f"{self}.bits is {self.bits}, and must be even, for as many ones as zeros")
        if self.stride % WORD_BYTES:
            raise ConfigError(f"{self}.stride is {self.stride} bytes, which would split an 8-byte word")
        if self.probe_order and self.technique != "prime-probe":
            raise ConfigError(f"{self}.probe_order does not apply to {self.technique}")

    def load(self, memory: Memory) -> Launch:
        self._heard: list[list[int]] = [[] for _ in range(NEWS)]
        stride, own_lines = self.stride // WORD_BYTES, self.max_ways + 2  # One more than fit, and one for their order.
        words = memory.local(np.broadcast_to(0, (own_lines + self.touched_lines + 1) * stride))
        noise = memory.local(np.broadcast_to(0, NOISE_WORDS if self.noise_threads else 1))
        setup = Setup(
            TECHNIQUES.index(self.technique),
            self.bits,
            self.touched_lines,
            self.probe_order == "reverse",
            self.max_ways,
            max(3, self.simulation.ticks(self.bit_period)) if self.bit_period else 0,
            self.noise_threads,
        )
        senders = Lines(words, stride, 0 if self.technique == "flush-reload" else own_lines * stride)
        return Launch(protocol.receiver, Lines(words, stride, 0), senders, noise, setup)

    def notified(self, value: int) -> None:
        self._heard[value % NEWS].append(value // NEWS)

    def last(self, what: int) -> float:
        return self._heard[what][-1] if self._heard[what] else math.nan

    def measured(self, bit: int) -> float:
        values = [value for sent, value in zip(self._heard[SENT], self._heard[MEASURED], strict=False) if sent == bit]
        return ratio(sum(values), len(values))

    def bit_rate(self) -> float:
        return 1 / (self.last(PERIOD) * float(self.simulation.tick))

    def error_rate(self) -> float:
        wrong = [sent != received for sent, received in zip(self._heard[SENT], self._heard[RECEIVED], strict=False)]
        return ratio(sum(wrong), len(wrong))

    def capacity(self) -> float:
        p = self.error_rate()
        return self.bit_rate() * (1 + sum(share * math.log2(share) for share in (p, 1 - p) if share))

    def progress(self) -> float:
        return len(self._heard[RECEIVED]) / self.bits

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        received, p = len(self._heard[RECEIVED]), self.error_rate()
        if not received:
            return [("channel", f"{self.technique}, no bit received yet")]
        guessing = abs(p - 0.5) <= SIGMAS * 0.5 / math.sqrt(received)
        rows = [
            ("channel", f"{self.technique}, {received:,} bits at {self.bit_rate():,.0f} bit/s, {p:.2%} wrong"),
            ("capacity", f"{self.capacity():,.0f} bit/s" + "; guessing could do as well" * guessing),
        ]
        if not self.has_caches:
            rows.append(("note", "this machine has no cache; --caches adds one"))
        elif self.technique != "flush-reload" and not self.last(WAYS):
            advice = "so this says nothing of the cache; try a larger --stride or --max-ways"
            rows.append(("warning", f"the receiver found no lines that evict each other, {advice}"))
        return rows
