"""The summary names the parameter that sets the bottleneck, and improving that parameter gains the most."""

import csv
import json
import re
from pathlib import Path

import networkx as nx
import pytest

import archsim
from archsim.config.overrides import apply_override
from archsim.config.simobject import SimObject
from archsim.config.system import Root, System
from archsim.machines.catalog import MACHINES
from archsim.objects import Cluster, Host
from archsim.params import Param, Parent
from archsim.session.improvements import improvements_of

SVM = "se.py --samples 64 --epochs 1 --features 64"
STREAM = "se.py --workload stream --elements 1024 --nodelets 1"
PLAIN = f"{SVM} --machine nodelets"  # It has few parameters, so a sweep has few runs.
COLLECTIVE = "cluster.py --workload collective --nodes 2 --size 100MB"
ALEXNET = "cluster.py --workload data-parallel --model alexnet --nodes 1"
CHECKPOINT = (
    "cluster.py --workload llm-checkpoint --machine star --nodes 1 --layers 2 --hidden 1024 --heads 8 --batch 4"
    " --tokens 1e8 --interval 60s --campaigns 1 --failure-rate 0"
)


def summary_of(cli, command):
    """Runs a command, and returns its summary.json."""
    outcome = cli(*command.split())
    assert outcome.status == 0, outcome.err
    return json.loads(Path("m5out/summary.json").read_text())


@pytest.mark.parametrize(
    ("command", "resource", "parameter"),
    [
        (f"{PLAIN} --nodelets 1 --clock 10MHz", "cores", "system.clock"),
        (
            f"{PLAIN} --nodelets 1 -P system.nodelet.memory.bandwidth=10MB/s",
            "memory channels",
            "system.nodelet.memory.bandwidth",
        ),
        (
            f"{PLAIN} --nodelets 2 -P system.network.topology.port_bandwidth=10MB/s",
            "network ports out",
            "system.network.topology.port_bandwidth",
        ),
        (
            f"{PLAIN} --nodelets 16 -P system.network.topology.link_bandwidth=10MB/s",
            "links between switches",
            "system.network.topology.link_bandwidth",
        ),
        (f"{COLLECTIVE} --nic-bandwidth 1Gb/s", "network links", "system.hosts.nic_bandwidth"),
        (ALEXNET, "GPUs", "system.hosts.gpu_flops"),
        (f"{CHECKPOINT} --storage-bandwidth 1MB/s", "shared storage", "system.network.storage_bandwidth"),
    ],
    ids=["core", "channel", "port", "link", "NIC", "GPU", "storage"],
)
def test_the_scarce_resource_ranks_first_and_the_summary_names_its_parameter(cli, command, resource, parameter):
    summary = summary_of(cli, command)
    assert summary["bottleneck"] == {"resource": resource, "parameter": parameter}
    assert re.fullmatch(
        rf"{resource}, up to \d+% busy \(\S+\); set by {parameter}", dict(summary["rows"])["bottleneck"]
    )

    outcome = cli("-d", "sweep", "sweep", *command.split(), "--sensitivity")
    assert outcome.status == 0, outcome.err
    best, second, *_ = csv.DictReader(Path("sweep/results.csv").read_text().splitlines())
    assert best["case"] == parameter
    assert float(best["speedup"]) > max(float(second["speedup"]), 1.3)


@pytest.mark.parametrize(
    ("command", "parameter", "better"),
    [
        (SVM, "system.nodelet.register_interval", "2"),
        (f"{SVM} -P system.nodelet.context_interval=2000", "system.nodelet.context_interval", "1000"),
        (f"{STREAM} -P system.nodelet.memory.write_interval=9us", "system.nodelet.memory.write_interval", "4us"),
        (f"{COLLECTIVE} --bandwidth 1GB/s", "system.network.topology.bandwidth", "2GB/s"),
        (f"{COLLECTIVE} --sites 2 --site-bandwidth 1GB/s", "system.network.topology.site_bandwidth", "2GB/s"),
        (f"{COLLECTIVE} --pcie-bandwidth 1GB/s", "system.hosts.pcie_bandwidth", "2GB/s"),
        (f"{COLLECTIVE} --gpus-per-node 2 --nvlink-bandwidth 1GB/s", "system.hosts.nvlink_bandwidth", "2GB/s"),
        (f"{COLLECTIVE} --transport tcp", "system.transport.tcp_bandwidth", "10GB/s"),
        (f"{COLLECTIVE} --transport tcp --memory-bandwidth 1GB/s", "system.hosts.memory_bandwidth", "2GB/s"),
        (f"{ALEXNET} --gpu-memory-bandwidth 10GB/s", "system.hosts.gpu_memory_bandwidth", "20GB/s"),
        (f"{ALEXNET} --sync ps --cpu-nodes 1 --sum-rate 0.1GB/s", "system.hosts.sum_rate", "0.2GB/s"),
        (f"{CHECKPOINT} --storage-write-bandwidth 1MB/s", "system.network.storage_write_bandwidth", "2MB/s"),
    ],
)
def test_the_parameter_that_is_named_does_set_the_time(cli, command, parameter, better):
    def seconds():
        return archsim.stats.read_stats("m5out/stats.txt")[-1]["simSeconds"]

    assert summary_of(cli, command)["bottleneck"]["parameter"] == parameter
    before = seconds()
    summary_of(cli, f"{command} -P {parameter}={better}")
    assert before / seconds() > 1.3


def test_the_two_directions_of_the_ports_have_their_own_loads(cli):
    loads = {load["resource"]: load for load in summary_of(cli, SVM)["loads"]}
    stats = archsim.stats.read_stats("m5out/stats.txt")[-1]
    for resource, link in (("network ports out", "{}-switch0"), ("network ports in", "switch0-{}")):
        uses = [stats[f"system.network.portUtilization::{link.format(nodelet)}"] for nodelet in range(8)]
        assert loads[resource]["mean"] == pytest.approx(sum(uses) / 8, rel=1e-4)
    assert loads["network ports in"]["parameter"] == "system.network.topology.port_bandwidth"


def test_a_campaign_that_mostly_trains_is_bound_by_its_gpus_however_long_its_write_takes(cli):
    command = f"{CHECKPOINT} --storage-bandwidth 100MB/s --interval 10min"
    assert summary_of(cli, command)["bottleneck"]["resource"] == "GPUs"
    values = archsim.stats.read_stats("m5out/stats.txt")[-1]
    assert values["system.workload.phaseTime::stall"] > 10 * values["system.workload.iterationTime"]


def test_lines_that_the_cores_pass_around_are_named(cli):
    updates = "se.py --machine xeon --cores 4 --workload gups --updates 2000"
    assert summary_of(cli, f"{updates} --scale 4")["bottleneck"]["resource"] == "shared lines"
    assert summary_of(cli, f"{updates} --scale 18")["bottleneck"]["resource"] != "shared lines"


def test_a_run_that_saturates_nothing_names_no_parameter(cli):
    assert summary_of(cli, f"{SVM} --threads 2")["bottleneck"] == {"resource": "latency", "parameter": None}


def test_the_lines_that_migrate_most_are_quoted_from_their_files(cli):
    text = dict(summary_of(cli, SVM)["rows"])["from lines"]
    file, line, source = re.fullmatch(r"(\S+):(\d+) \d+%: (.+)", text).groups()
    lines = (Path(archsim.__file__).parent / "workloads/svm" / file).read_text().splitlines()
    assert lines[int(line) - 1].strip().startswith(source)


def test_an_edge_of_a_graph_is_set_by_the_parameter_only_if_it_has_no_bandwidth_of_its_own():
    graph = nx.Graph([(0, 1, {"bandwidth": "1GB/s"}), (1, 2)])
    topology = archsim.objects.GraphTopology(graph=graph, bandwidth="1GB/s", latency="1us")
    assert [edges.limit and edges.limit.name for edges in topology.network(3).edges] == [None, "bandwidth"]


class ImprovedPart(SimObject):
    """A plugin's object, with each kind of declaration."""

    clock = Param.Frequency(Parent.clock, "Follows the system's")
    latency = Param.Latency("10ns", "Lower by its type")
    ideal = Param.Latency("0s", "Cannot improve")
    slots = Param.Int(6, "Higher, up to its limit", maximum=8, timing=True, better="higher")
    period = Param.Latency("1us", "A policy", better="neither")
    hold = Param.Cycles(6, "Must be at least 4")

    def validate(self):
        if self.hold < 4:
            raise archsim.core.errors.ConfigError("hold is too short")


def test_a_declaration_says_how_a_parameter_improves():
    root = Root(system=System(part=[ImprovedPart(), ImprovedPart(latency="30ns")]))
    assert {each.parameter: each[1:] for each in improvements_of(root, 2)} == {
        "system.clock": ("1GHz", "2GHz", ("system.clock=2GHz",)),
        "system.part.latency": ("10ns, 30ns", "5ns, 15ns", ("system.part0.latency=5ns", "system.part1.latency=15ns")),
        "system.part.slots": ("6", "8", ("system.part.slots=8",)),
    }


def test_parameters_without_an_effect_are_left_out():
    paths = {each.parameter for each in improvements_of(Root(system=Cluster(hosts=[Host(disks=1)])), 2)}
    assert "system.hosts.disk_bandwidth" in paths
    assert not paths & {"system.clock", "system.hosts.nvlink_bandwidth", "system.network.storage_bandwidth"}


def test_a_burst_in_two_halves_keeps_its_proportions():
    root = Root(system=MACHINES.load("xeon").build())
    apply_override(root, "system.memory.dram.tBURST=6ns")
    apply_override(root, "system.memory.dram.tBURST_MIN=2ns")
    improvements = {each.parameter: each for each in improvements_of(root, 3)}
    assert "system.memory.dram.tBURST_MIN" not in improvements
    for assignment in improvements["system.memory.dram.tBURST"].assignments:
        apply_override(root, assignment)
    dram = root.system.memory[0].dram
    assert dram.tBURST == 3 * dram.tBURST_MIN == pytest.approx(2e-9, rel=1e-5)
