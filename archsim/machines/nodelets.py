"""A machine of identical nodelets on one network."""

from archsim.config import built_in
from archsim.config.param import Param
from archsim.config.proxy import Proxy
from archsim.config.system import System, Workload
from archsim.core.errors import ConfigError
from archsim.machines.channel import MachineOfChannels
from archsim.machines.footprint import require_room_for_channels
from archsim.machines.machine import Machine
from archsim.net.message.network import MessageNetwork
from archsim.net.topology.routes import MAX_ENDPOINTS
from archsim.nodelet.nodelet import Nodelet
from archsim.program.workload import MERGE_EVENTS_FLAG


class NodeletMachine(MachineOfChannels):
    """Copies of one nodelet, each with its own memory channels."""

    nodelets = Param.Int(8, "Number of nodelets", minimum=1, maximum=MAX_ENDPOINTS)
    max_nodelets = Param.Int(None, "Most nodelets with which this machine was built; more are refused", minimum=1)
    cores = Param.Int(None, "Cores per nodelet, in place of the machine's own number", minimum=1, maximum=256)
    channels = Param.Int(1, "Memory channels per nodelet", minimum=1, maximum=64)
    clock = Param.Frequency("150MHz", "Clock of the cores")
    float_atomics = Param.Bool(None, "Whether the memory has floating-point atomics, in place of the machine's setting")
    merge_events = Param.Bool(None, MERGE_EVENTS_FLAG)
    nodelet = Param.Object(Nodelet)(Nodelet(), "The nodelet that is copied")
    network = Param.Object(MessageNetwork)(MessageNetwork(), "The network between the nodelets")

    def running(self, workload: Workload) -> Machine:
        """Returns this machine; or for a task graph, a cluster whose hosts are this machine's nodes."""
        if not built_in.is_instance(workload, "GraphWorkload"):
            return self
        cluster: Machine = built_in.load("NodeletCluster")(parts=self)
        return cluster

    def build(self) -> System:
        system = System(clock=self.clock, nodelet=self.make_nodelets(), network=self.network.clone())
        for nodelet in system.nodelet:
            nodelet.net_port = system.network.endpoints
        return system

    def make_nodelets(self) -> list[Nodelet]:
        """Returns the nodelets, each wired to its memory channels but not yet to a network."""
        if self.max_nodelets and self.nodelets > self.max_nodelets:
            raise ConfigError(
                f"nodelets = {self.nodelets}: this machine has at most {self.max_nodelets}; "
                "choose another, or raise --max-nodelets to go beyond what was built"
            )
        if not isinstance(self.nodelet._values["clock"], Proxy):  # A proxy takes the system's clock.
            raise ConfigError("a machine's clock is its own parameter 'clock', not one of its nodelet's")
        require_room_for_channels(self.nodelets * self.channels, monitored=self.monitor is not None)
        nodelets = [self.nodelet.clone() for _ in range(self.nodelets)]
        for nodelet in nodelets:
            nodelet.cores = self.cores or nodelet.cores
            if self.float_atomics is not None:
                nodelet.float_atomics = self.float_atomics
            if self.merge_events is not None:
                nodelet.merge_events = self.merge_events
            nodelet.mem_side = self.add_channels(nodelet, self.channels, "memory")
        return nodelets
