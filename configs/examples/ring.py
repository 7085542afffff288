"""Trains an SVM on four nodelets that are wired by hand, on a ring network."""

import networkx as nx

import archsim
from archsim.objects import GraphTopology, MessageNetwork, Nodelet, Root, SimpleMemory, Svm, System

system = System(clock="300MHz")
system.nodelet = [Nodelet(cores=2, pipeline_depth=4) for _ in range(4)]
system.network = MessageNetwork(topology=GraphTopology(graph=nx.cycle_graph(4), bandwidth="4GB/s", latency="40ns"))
for nodelet in system.nodelet:
    nodelet.memory = SimpleMemory(size="1GiB", latency="80ns", bandwidth="3.2GB/s")
    nodelet.mem_side = nodelet.memory.port
    nodelet.net_port = system.network.endpoints  # The nth nodelet to connect is node n of the graph.
system.workload = Svm(dataset="covtype", samples=5000, threads=32, epochs=5)

root = Root(system=system)
archsim.instantiate()
event = archsim.simulate()
print(f"Exiting @ tick {archsim.curTick()} because {event.getCause()}")
