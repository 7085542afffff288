"""Hosts, task graphs and collectives. What one needs to write a cluster's traffic is exported here."""

from archsim.cluster.graph.buffers import Use
from archsim.cluster.graph.builder import TaskGraph
from archsim.cluster.graph.devices import STORAGE, cpu_node, disk_of, gpu, host_of
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.workload import GraphWorkload

__all__ = ["STORAGE", "GraphWorkload", "Layout", "TaskGraph", "Use", "cpu_node", "disk_of", "gpu", "host_of"]
