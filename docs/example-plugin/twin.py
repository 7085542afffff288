"""BankedMemory again, as a Python class in a config script. It needs no build, and gives the same statistics."""

import archsim
from archsim.objects import Root
from archsim.params import Param, Scalar
from archsim.plugin import MemoryObject, Packet, PythonModel, Wire


class PythonBanks(PythonModel, MemoryObject):
    """A memory with consecutive words in consecutive banks, each of which serves one request at a time."""

    size = Param.MemorySize("1GiB", "Capacity of the memory")
    banks = Param.Int(4, "Number of banks", minimum=1)
    access_time = Param.Latency("700ns", "Time for which a request occupies its bank")

    statistics = (
        Scalar("accesses", "Requests served", "Count"),
        Scalar("conflicts", "Requests refused because their bank was busy", "Count"),
    )
    state = ("_free",)

    def capacity(self) -> int:
        return self.size

    def init(self) -> None:
        self._free = [0] * self.banks  # For each bank, the tick at which it is free.

    def on_request(self, wire: Wire, packet: Packet) -> bool:
        bank = packet.address // 8 % self.banks
        if self._free[bank] > self.now:
            self.count("conflicts")
            self.debug(f"bank {bank} is busy")
            self.schedule(self._free[bank], self.retry, wire)
            return False
        self.count("accesses")
        self._free[bank] = self.now + self.ticks(self.access_time)
        self.respond(wire, packet, self._free[bank])
        return True


parser = archsim.ScriptParser(__doc__, machine="emu-chick", workload="svm")
options = parser.parse_args()
options.machine.memory = PythonBanks()
system = options.machine.build()
system.workload = options.workload
parser.run(Root(system=system), options)
