"""What a nodelet sends through its memory port, seen by a memory written in Python."""

import math

import pytest

import archsim
from archsim.objects import MemSideCache, MessageNetwork, Nodelet, Root, SimpleMemory, Svm, System
from archsim.params import RequestPort, ResponsePort
from archsim.plugin import Command, ConfigError, MemoryObject, PythonModel
from archsim.program import Array, fetch_add, flush, kernel, spawn
from tests.helpers import NS, Program


class Mock(PythonModel, MemoryObject):
    """Refuses requests for 100 ns after taking one, and answers from an event of its own."""

    def capacity(self):
        return 2**20

    def init(self):
        self._taken, self._busy, self._owes_retry, self._refusals = [], False, False, 0

    def on_request(self, wire, packet):
        assert not self._owes_retry, "a refused requester must wait for the retry"
        if self._busy:
            self._owes_retry = True
            self._refusals += 1
            return False
        self._busy = True
        self._taken.append(packet)
        self.schedule(self.now + 100 * NS, self.answer, packet)
        return True

    def answer(self, packet):
        self._busy = False
        self.respond(self.port, packet)
        if self._owes_retry:
            self._owes_retry = False
            self.retry(self.port)


def requests(program, channels=1, **parameters):
    nodelet = Nodelet(memory=[Mock() for _ in range(channels)], **parameters)
    system = System(nodelet=nodelet, network=MessageNetwork(), workload=program)
    nodelet.mem_side = [memory.port for memory in nodelet.memory]
    nodelet.net_port = system.network.endpoints
    archsim.instantiate(root=Root(system=system)).simulate()
    return nodelet.memory


@kernel
def read(words: Array[int], at: int) -> None:
    words[at]


@kernel
def read_together(words: Array[int]) -> None:
    for at in range(len(words)):
        spawn(read, words, at)


def test_refused_requests_are_sent_again_in_order():
    (memory,) = requests(Program(read_together, lambda m: [m.local([0] * 20)]))
    assert [packet.address for packet in memory._taken] == list(range(0, 160, 8))
    assert memory._refusals == 19
    assert archsim.curTick() == pytest.approx(20 * 100 * NS, abs=15 * NS)


@pytest.mark.parametrize(("interleave", "share"), [(8, [7, 7, 6]), (64, [8, 8, 4])])
def test_each_channel_sees_its_share_of_addresses_without_gaps(interleave, share):
    channels = requests(Program(read_together, lambda m: [m.local([0] * 20)]), 3, interleave=interleave)
    assert [[p.address for p in channel._taken] for channel in channels] == [list(range(0, 8 * n, 8)) for n in share]


def test_transfers_by_phase_are_left_out_where_the_memory_does_not_charge_them():
    requests(Svm(samples=4, epochs=1))
    values = archsim.stats.values()
    assert "system.workload.phaseTransfers::total" not in values
    assert math.isnan(values["system.workload.transfersPerSample::total"])


@kernel
def each_kind(first: Array[int], second: Array[int]) -> None:
    second[1] = first[2]
    fetch_add(second, 0, 1)
    flush(first, 0)


def test_each_operation_has_its_command_and_arrays_start_on_a_line():
    (memory,) = requests(Program(each_kind, lambda m: [m.local([0] * 3), m.local([0] * 3)]))
    assert [(packet.command, packet.address, packet.size) for packet in memory._taken] == [
        (Command.READ, 16, 8),
        (Command.WRITE, 72, 8),
        (Command.ATOMIC, 64, 8),
        (Command.FLUSH, 0, 8),
    ]


class Passing(PythonModel):
    """Passes requests on, and notes their threads."""

    cpu_side = ResponsePort("Takes requests")
    mem_side = RequestPort("Passes requests on")

    def init(self):
        self._threads = set()

    def on_request(self, wire, packet):
        self._threads.add(packet.thread)
        return self.request(self.mem_side, packet)

    def on_response(self, wire, packet, done):
        self.respond(self.cpu_side, packet, done)


class OwnCache(Passing):
    def caches_lines(self):
        return True

    def charges_transfers(self):
        return False

    def needs_request_origin(self):
        return False


def nodelet_with(middle):
    """Runs three readers on a nodelet that has an object in front of its 1 MiB of memory, and returns the nodelet."""
    nodelet = Nodelet(middle=middle, memory=SimpleMemory(size="1MiB"))
    program = Program(read_together, lambda m: [m.local([0] * 3)])
    system = System(nodelet=nodelet, network=MessageNetwork(), workload=program)
    nodelet.mem_side = middle.cpu_side
    middle.mem_side = nodelet.memory.port
    nodelet.net_port = system.network.endpoints
    archsim.instantiate(root=Root(system=system)).simulate()
    return nodelet


@pytest.mark.parametrize(
    ("middle", "has_cache", "charges"), [(MemSideCache, True, True), (Passing, False, True), (OwnCache, True, False)]
)
def test_each_object_behind_a_port_answers_for_itself(middle, has_cache, charges):
    nodelet = nodelet_with(middle())
    assert (nodelet.has_cache(), nodelet.charges_transfers()) == (has_cache, charges)
    assert (nodelet.capacity(), nodelet.peak_bandwidth()) == (2**20, math.inf)


def test_requests_name_their_threads_unless_nothing_needs_them():
    assert nodelet_with(Passing()).middle._threads == {2, 3, 4}
    assert nodelet_with(OwnCache()).middle._threads == {0}


def test_an_address_range_that_does_not_start_at_0_is_refused():
    class High(Passing):
        def address_range(self):
            return range(4096, 8192)

    with pytest.raises(ConfigError, match="start at 4096"):
        nodelet_with(High())
