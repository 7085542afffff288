import pytest

import archsim
from archsim.core.errors import ConfigError, Deadlock
from archsim.objects import MessageNetwork, Nodelet, Root, SimpleMemory, Svm, System
from archsim.params import Param, RequestPort, ResponsePort, Scalar, Vector, VectorResponsePort
from archsim.plugin import Command, Packet, PythonModel, Wire
from archsim.stats import read_stats
from tests.helpers import NS, PROJECT, simulated

RELEASED = PROJECT / "tests" / "versions" / "1" / "python-model"


class Reader(PythonModel):
    """Reads one word after another, and ends the run."""

    reads = Param.Int(10, "Reads")
    port = RequestPort("To a memory")
    statistics = (Scalar("done", "Reads", "Count"), Vector("parity", "Reads", "Count", lambda _: ["even", "odd"]))

    def startup(self):
        self.simulation.begin(self)
        self.schedule(0, self.read, 0)

    def read(self, number):
        if number == self.reads:
            self.simulation.end(self)
        else:
            self.request(self.port, Packet(8 * number, command=Command.READ, tag=number))

    def on_response(self, wire, packet, done):
        self.count("done")
        self.count("parity", row=packet.tag % 2)
        self.schedule(done, self.read, packet.tag + 1)


class Delay(PythonModel):
    latency = Param.Latency("0ns", "Added to each response")
    cpu_side = ResponsePort("Takes requests")
    mem_side = RequestPort("Passes them on")

    def on_request(self, wire, packet):
        return self.request(self.mem_side, packet)

    def on_response(self, wire, packet, done):
        self.respond(self.cpu_side, packet, done + self.ticks(self.latency))


def reading(reader):
    system = System(reader=reader, memory=SimpleMemory(latency="50ns", bandwidth="8GB/s"))
    system.reader.port = system.memory.port
    return Root(system=system)


def test_a_model_drives_a_compiled_one_counts_and_is_restored(tmp_path):
    archsim.instantiate(root=reading(Reader(reads=5))).simulate(120 * NS)
    archsim.checkpoint(tmp_path)
    archsim.instantiate(tmp_path, root=reading(Reader(reads=5))).simulate()
    values = archsim.stats.values()
    assert values["simTicks"] == 5 * (1 + 50) * NS
    assert [values[f"system.reader.{name}"] for name in ("done", "parity::even", "parity::odd")] == [5, 3, 2]
    archsim.stats.reset()
    assert archsim.stats.values()["system.reader.done"] == 0


def test_a_model_between_a_nodelet_and_its_memory_equals_a_slower_memory():
    def train(memory_ns, delay_ns):
        nodelet = Nodelet(memory=SimpleMemory(latency=f"{memory_ns}ns"), delay=Delay(latency=f"{delay_ns}ns"))
        system = System(nodelet=nodelet, network=MessageNetwork(), workload=Svm(samples=30, epochs=1))
        nodelet.mem_side, nodelet.delay.mem_side = nodelet.delay.cpu_side, nodelet.memory.port
        nodelet.net_port = system.network.endpoints
        archsim.instantiate(root=Root(system=system)).simulate()
        return simulated(archsim.stats.values())

    assert train(50, 30) == train(80, 0) != train(50, 0)


def test_transfers_by_phase_are_left_out_where_a_model_cannot_say_whose_they_were():
    class Funnel(PythonModel):
        cpu_side = VectorResponsePort("Takes the requests of several channels")
        mem_side = RequestPort("Passes them on")

        def on_request(self, wire, packet):
            return self.request(self.mem_side, packet._replace(size=8 + wire.position))

        def on_response(self, wire, packet, done):
            self.respond(Wire("cpu_side", packet.size - 8), packet._replace(size=8), done)

    nodelet = Nodelet(memory=SimpleMemory(), funnel=Funnel())
    system = System(nodelet=nodelet, network=MessageNetwork(), workload=Svm(samples=30, epochs=1))
    for _ in range(2):
        nodelet.mem_side = nodelet.funnel.cpu_side
    nodelet.funnel.mem_side = nodelet.memory.port
    nodelet.net_port = system.network.endpoints
    archsim.instantiate(root=Root(system=system)).simulate()
    values = archsim.stats.values()
    assert values["system.transfers"] > 0
    assert not [name for name in values if "phaseTransfers" in name]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"on_responce": lambda *_: None}, "would never be called; did you mean 'on_response'"),
        ({"on_response": PythonModel.on_response}, "so it needs on_response"),
        ({"read": lambda self, _: self.count("dne")}, "did you mean 'done'"),
        ({"read": lambda self, _: self.schedule(5, lambda: None)}, "one of the model's own methods"),
        ({"read": lambda self, _: self.schedule(1.5, self.startup)}, "a tick is an int"),
        ({"read": lambda self, _: self.respond(self.port, Packet(0))}, "not one of its response ports"),
        ({"read": lambda self, _: self.request(self.port, Packet(0, command=9))}, "is a Command"),
        ({"read": lambda self, _: archsim.simulate()}, "from within an event"),
    ],
)
def test_a_mistake_in_a_model_is_named(members, message):
    for name, member in members.items():
        member.__name__ = name
    with pytest.raises(ConfigError, match=message):
        archsim.instantiate(root=reading(type("Mine", (Reader,), members)())).simulate()


def test_a_model_that_never_ends_is_a_deadlock():
    class Stuck(Reader):
        def read(self, number):
            pass

    with pytest.raises(Deadlock, match=r"system\.reader has not ended"):
        archsim.instantiate(root=reading(Stuck())).simulate()


def test_a_packets_fields_can_be_set_and_read_by_their_aliases():
    packet = Packet(64, 8, Command.WRITE, 1, 2, 3, 4)
    assert packet == Packet(64, command=Command.WRITE, tag=1, account=2, pc=3, thread=4)
    assert packet == Packet(64, command=Command.WRITE, tag=1, data=2, hold=3, destination=4)
    assert (packet.data, packet.hold, packet.destination) == (packet.account, packet.pc, packet.thread) == (2, 3, 4)
    changed = packet._replace(hold=5, thread=6)
    assert (type(changed), changed.account, changed.pc, changed.destination) == (Packet, 2, 5, 6)
    assert Packet(**packet._asdict()) == packet


def test_a_misspelt_field_of_a_packet_is_refused():
    with pytest.raises((TypeError, ValueError), match="acount"):
        Packet(0, acount=1)


@pytest.mark.parametrize("restore", [[], ["--restore", RELEASED]], ids=["from the start", "from its checkpoint"])
def test_a_released_script_with_packets_in_flight_gives_the_released_results(cli, restore):
    assert cli("-q", RELEASED / "script.py", *restore) == (0, "", "")
    (released,), (values,) = read_stats(RELEASED / "stats.txt"), read_stats("m5out/stats.txt")
    names = [name for name in released if name.startswith("system.source.") or name.endswith(("::total", "pfUseful"))]
    assert simulated({name: values[name] for name in names}) == simulated({name: released[name] for name in names})
    assert values["simTicks"] == released["simTicks"]
