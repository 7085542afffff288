"""The `covert-channel` workload: its parameters, and what it reports."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping

import numpy as np

from archsim.config.param import Param
from archsim.core.errors import ConfigError
from archsim.program import Launch, Memory, ProgramWorkload
from archsim.program.memory import WORD_BYTES
from archsim.stats.invariants import AtMost, Share
from archsim.stats.kinds import Formula, Window, ratio
from archsim.workloads.micro.covert import protocol
from archsim.workloads.micro.covert.protocol import HIT_TIME, MEASURED, MISS_TIME, PERIOD, RECEIVED, SENT, WAYS
from archsim.workloads.micro.covert.timing import Lines

TECHNIQUES = {
    "prime-probe": protocol.PRIME_PROBE,
    "flush-reload": protocol.FLUSH_RELOAD,
    "evict-time": protocol.EVICT_TIME,
}
NOISE_WORDS = 2**19  # 4 MiB.
SIGMAS = 3  # An error rate within this many standard deviations of a half could come from guessing.


def _statistic(
    name: str,
    description: str,
    unit: str,
    compute: Callable[[CovertChannel], float],
    techniques: Collection[str] = TECHNIQUES,
) -> Formula:
    """Declares a statistic of the run as it stands, which has a line only under these techniques."""

    def compute_if_it_applies(window: Window) -> float | None:
        return compute(window.owner) if window.owner.technique in techniques else None

    return Formula(name, description, unit, compute_if_it_applies)


class CovertChannel(ProgramWorkload):
    """Sends bits between two threads through the timing of a shared cache, and measures the leak."""

    technique = Param.Choice(list(TECHNIQUES))("prime-probe", "How the receiver sees what the sender touched")
    bits = Param.Int(512, "Length of the random message, an even number", minimum=2, maximum=2**20)
    touched_lines = Param.Int(1, "Cache lines that the sender uses for a 1", minimum=1, maximum=256)
    probe_order = Param.Choice(["forward", "reverse"])(
        None, "Order in which prime-probe probes its lines; if not given, forward, as it primed them"
    )
    noise_threads = Param.Int(0, "Threads that read 4 MiB at random while the message is sent", minimum=0, maximum=1024)
    bit_period = Param.Latency(
        None,
        "Time per bit; if not given, ample for the read times that the receiver measures",
        minimum="1ns",
        maximum="1s",
        timing=False,
    )
    stride = Param.MemorySize(
        "256KiB", "Distance between the lines that are to share a cache set", minimum="16KiB", maximum="1GiB"
    )
    max_ways = Param.Int(64, "Most lines that the receiver tries, to fill a set", minimum=1, maximum=1024)

    state = ("_heard",)

    invariants = (Share("bitErrorRate"), AtMost("capacity", "the bit rate", lambda reading: reading["bitRate"]))

    statistics = (
        _statistic("bits", "Bits received", "Count", lambda run: len(run._heard[RECEIVED])),
        _statistic("bitRate", "Bits sent per second", "(Count/Second)", lambda run: run.bit_rate()),
        _statistic("bitErrorRate", "Share of the bits received wrongly", "Ratio", lambda run: run.error_rate()),
        _statistic(
            "capacity",
            "Information carried per second: the bit rate x (1 - the binary entropy of the error rate)",
            "(Count/Second)",
            lambda run: run.capacity(),
        ),
        _statistic(
            "hitTime",
            "Time that the receiver measured to read a line just read",
            "Tick",
            lambda run: run.last(HIT_TIME),
        ),
        _statistic(
            "missTime",
            "Time that the receiver measured to read a line just flushed",
            "Tick",
            lambda run: run.last(MISS_TIME),
        ),
        _statistic(
            "waysFound",
            "Lines that the receiver found to fill a set; 0 if it found no set",
            "Count",
            lambda run: run.last(WAYS),
            techniques=("prime-probe", "evict-time"),
        ),
        _statistic(
            "missesForZero",
            "Mean slow reads in a probe or a reload, after a 0",
            "Count",
            lambda run: run.measured(0),
            techniques=("prime-probe", "flush-reload"),
        ),
        _statistic(
            "missesForOne",
            "Mean slow reads in a probe or a reload, after a 1",
            "Count",
            lambda run: run.measured(1),
            techniques=("prime-probe", "flush-reload"),
        ),
        _statistic(
            "slowdown",
            "Mean time of the sender's routine for a 1, less its mean time for a 0",
            "Tick",
            lambda run: run.measured(1) - run.measured(0),
            techniques=("evict-time",),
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
        """Allocates one array for the receiver's lines and then the sender's, and another for the noise."""
        # For each kind of report, such as SENT, the values so far.
        self._heard: list[list[int]] = [[] for _ in range(protocol.REPORT_KINDS)]
        stride = self.stride // WORD_BYTES
        # The receiver tries one line more than fit. Each side needs a further line, since `word_of` swaps neighbours.
        receiver_lines = self.max_ways + 2
        sender_lines = self.touched_lines + 1
        words = memory.local(np.broadcast_to(0, (receiver_lines + sender_lines) * stride))
        noise = memory.local(np.broadcast_to(0, NOISE_WORDS if self.noise_threads else 1))
        receivers = Lines(words, stride, first=0)
        shares_lines = self.technique == "flush-reload"
        senders = receivers if shares_lines else Lines(words, stride, first=receiver_lines * stride)
        period = 0  # The receiver chooses.
        if self.bit_period:
            period = max(protocol.SLOTS_PER_BIT, self.simulation.ticks(self.bit_period))  # At least a tick per slot.
        channel = protocol.ChannelSettings(
            technique=TECHNIQUES[self.technique],
            bits=self.bits,
            touched_lines=self.touched_lines,
            probe_in_reverse=self.probe_order == "reverse",
            max_ways=self.max_ways,
            period=period,
            noise_threads=self.noise_threads,
        )
        return Launch(protocol.receiver, receivers, senders, noise, channel)

    def notified(self, value: int) -> None:
        """Records a value that `protocol.report` has packed with its kind."""
        reported, kind = divmod(value, protocol.REPORT_KINDS)
        self._heard[kind].append(reported)

    def last(self, what: int) -> float:
        """Returns the latest value that the threads have reported of one kind, such as HIT_TIME, or else nan."""
        return self._heard[what][-1] if self._heard[what] else math.nan

    def measured(self, bit: int) -> float:
        """Returns the mean of what the receiver measured when this bit was sent: slow reads, or the routine's ticks."""
        pairs = zip(self._heard[SENT], self._heard[MEASURED], strict=False)  # The sender may be ahead.
        values = [value for sent, value in pairs if sent == bit]
        return ratio(sum(values), len(values))

    def bit_rate(self) -> float:
        """Returns the bits per second that the two threads have kept up so far."""
        return 1 / (self.last(PERIOD) * float(self.simulation.tick))

    def error_rate(self) -> float:
        """Returns the share of the bits received so far that differ from those sent."""
        wrong = [sent != received for sent, received in zip(self._heard[SENT], self._heard[RECEIVED], strict=False)]
        return ratio(sum(wrong), len(wrong))

    def capacity(self) -> float:
        """Returns the capacity in bits per second of a binary symmetric channel with this bit rate and error rate."""
        error_rate = self.error_rate()
        entropy = -sum(share * math.log2(share) for share in (error_rate, 1 - error_rate) if share)
        return self.bit_rate() * (1 - entropy)

    def progress(self) -> float:
        return len(self._heard[RECEIVED]) / self.bits

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        received = len(self._heard[RECEIVED])
        if not received:
            return [("channel", f"{self.technique}, no bit received yet")]
        error_rate = self.error_rate()
        capacity = f"{self.capacity():,.0f} bit/s"
        reach_of_guessing = SIGMAS * 0.5 / math.sqrt(received)  # One guess has the deviation 0.5.
        if abs(error_rate - 0.5) <= reach_of_guessing:
            capacity += "; guessing could do as well"
        rows = [
            ("channel", f"{self.technique}, {received:,} bits at {self.bit_rate():,.0f} bit/s, {error_rate:.2%} wrong"),
            ("capacity", capacity),
        ]
        if not self.has_caches:
            rows.append(("note", "this machine has no cache; --caches adds one"))
        elif self.technique != "flush-reload" and not self.last(WAYS):
            advice = "so this says nothing of the cache; try a larger --stride or --max-ways"
            rows.append(("warning", f"the receiver found no lines that evict each other, {advice}"))
        return rows
