"""A nodelet's requests pass a Relay on their way to the example plugin's memory."""

from archsim_probe import Relay

import archsim
from archsim.objects import MessageNetwork, Nodelet, Root, System
from archsim_banked.memory import BankedMemory
from archsim_banked.random_reads import RandomReads

parser = archsim.ScriptParser(__doc__)
options = parser.parse_args()
nodelet = Nodelet(relay=Relay(), memory=BankedMemory(banks=4))
system = System(nodelet=nodelet, network=MessageNetwork(), workload=RandomReads(threads=8, reads=20))
nodelet.mem_side = nodelet.relay.cpu_side
nodelet.relay.mem_side = nodelet.memory.port
nodelet.net_port = system.network.endpoints
parser.run(Root(system=system), options)
