"""A plugin that does all that release 1f8c40e let a plugin do with a Packet. It is never edited."""

from archsim.objects import SimObject
from archsim.params import Param, RequestPort, ResponsePort, Scalar
from archsim_probe.packets import Holder, Sender


class Source(SimObject):
    """Sends reads and writes of three threads, each with a pc, a stride and an account of its own."""

    requests = Param.Int(600, "Requests to send")
    port = RequestPort("To a cache")
    statistics = (
        Scalar("returned", "Sum of data, hold and destination over the responses", "Count"),
        Scalar("charged", "Sum of the account times the misses over the charges", "Count"),
    )

    def create(self, simulation):
        return Sender(simulation.queue, self.requests)

    def startup(self):
        self._component.start()


class Relay(SimObject):
    """Keeps each request in a pool for 30 ns, and sums its fields as it passes the request on."""

    cpu_side = ResponsePort("Takes requests")
    mem_side = RequestPort("Passes requests on")
    statistics = tuple(
        Scalar(name, f"Sum of {name} over the requests", "Count")
        for name in ("data", "hold", "destination", "account", "pc", "thread")
    )

    def create(self, simulation):
        return Holder(simulation.queue)
