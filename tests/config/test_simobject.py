import configparser
import json

import pytest

import archsim
from archsim.config.overrides import apply_override
from archsim.core.errors import ConfigError
from archsim.objects import (
    GroupedTopology,
    InstructionCosts,
    MessageNetwork,
    Nodelet,
    Root,
    SimObject,
    SimpleMemory,
    Svm,
    System,
)
from archsim.params import Formula, Param, Parent, VectorParam
from tests.helpers import simulated


class Widget(SimObject):
    width = Param.Int("Required")
    sizes = VectorParam.MemorySize(["1kB"], "A vector")
    clock = Param.Frequency(Parent.clock, "By name")
    memory = Param.SimpleMemory(None, "By the class's name")
    system = Param.System(Parent.any, "By type")

    statistics = (Formula("area", "Width squared", "Count", lambda window: window.owner.width**2),)


def wired(count=2):
    system = System(clock="100MHz", workload=Svm(samples=40, epochs=1))
    system.nodelet = [Nodelet() for _ in range(count)]
    system.network = MessageNetwork()
    for nodelet in system.nodelet:
        nodelet.memory = SimpleMemory()
        nodelet.memory.port = nodelet.mem_side
        system.network.endpoints = nodelet.net_port
    return Root(system=system)


def test_parameters_take_defaults_units_and_proxies():
    class Wide(Widget):
        width = "12"

    root = Root(system=System(clock="2GHz", widget=Wide(sizes=["2KiB", 64])))
    widget = root.system.widget
    assert (widget.width, widget.sizes, widget.clock, widget.system) == (12, (2048, 64), 2 * 10**9, root.system)
    assert archsim.instantiate().stats()["system.widget.area"] == 144


def test_a_parameter_may_name_an_abstract_class_and_holds_only_its_subclasses():
    class Holder(SimObject):
        prefetcher = Param.Prefetcher(None, "The cache's prefetcher")

    assert Holder().prefetcher is None
    assert type(Holder(prefetcher="StridePrefetcher").prefetcher).__name__ == "StridePrefetcher"
    with pytest.raises(ConfigError, match="there is no Prefetcher called 'Prefetcher'"):
        Holder(prefetcher="Prefetcher")
    with pytest.raises(ConfigError, match="expected an object of type Prefetcher, not SimpleMemory"):
        Holder(prefetcher=SimpleMemory())


def test_a_list_is_numbered_whatever_its_length():
    assert [nodelet.path() for nodelet in wired(1).system.nodelet] == ["system.nodelet0"]
    assert wired(11).system.nodelet[10].memory.path() == "system.nodelet10.memory"


def test_a_default_object_is_not_shared():
    first, second = Nodelet(), Nodelet()
    first.costs.memory = 9
    assert second.costs.memory == 1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s: Nodelet(cors=2), "Nodelet has no parameter or port 'cors'; did you mean 'cores'"),
        (lambda s: setattr(s.nodelet[1].memory, "latancy", "1ns"), r"system.nodelet1.memory .* mean 'latency'"),
        (lambda s: setattr(s.network, "topolgy", GroupedTopology()), "did you mean 'topology'"),
        (lambda s: setattr(s, "app", Svm()), "no parameter or port 'app'"),
        (lambda s: setattr(Widget(), "memroy", SimpleMemory()), "did you mean 'memory'"),
        (lambda s: s.nodelet[0].memory.prot, "did you mean 'port'"),
        (lambda s: type("Mine", (Nodelet,), {"corse": 4}), "did you mean 'cores'"),
        (lambda s: setattr(s.network, "topology", InstructionCosts()), "system.network.topology .* type Topology"),
        (lambda s: setattr(s, "workload", Svm), r"write Svm\(\)"),
        (lambda s: setattr(s.nodelet[0], "mem_side", SimpleMemory()), "expected a port; it has .port"),
        (lambda s: setattr(s.nodelet[0], "cores", 0), "system.nodelet0.cores = 0: it must be at least 1"),
        (lambda s: setattr(s.nodelet[0].memory, "latency", 10), "latency = 10: a time needs"),
        (lambda s: setattr(s, "more", [Nodelet()] * 2), "lists one object twice"),
        (lambda s: setattr(s, "again", s.network), "already system.network"),
    ],
)
def test_a_mistake_is_refused_where_it_is_made(mistake, message):
    with pytest.raises(ConfigError, match=message):
        mistake(wired().system)


def test_every_port_problem_is_listed_at_once():
    system = wired().system
    system.open = SimpleMemory()
    system.nodelet[0].mem_side = system.nodelet[1].memory.port
    system.a, system.b = SimpleMemory(), SimpleMemory()
    system.a.port = system.b.port
    system.nodelet[1].mem_side = SimpleMemory().port
    system.widget = Widget()
    with pytest.raises(ConfigError) as caught:
        archsim.instantiate()
    for problem in (
        "has 5 problems",
        "system.open.port is not connected",
        "system.nodelet1.memory.port is connected more than once",
        "system.a.port (response port) cannot be connected to system.b.port (response port)",
        "whose SimpleMemory is not in the tree",
        "system.widget.width has no default",
    ):
        assert problem in str(caught.value)


def test_a_proxy_must_find_exactly_one_thing():
    root = wired()
    root.system.workload = None
    with pytest.raises(ConfigError, match=r"nodelet0\.workload is Parent\.any, but no ProgramWorkload"):
        archsim.instantiate()
    system = System(a=SimpleMemory(), b=SimpleMemory(), widget=Widget(memory=Parent.any))
    with pytest.raises(ConfigError, match=r"could mean system\.a or system\.b"):
        _ = system.widget.memory


def test_a_change_after_instantiate_needs_another_instantiate():
    root = wired()
    archsim.instantiate()
    archsim.simulate()
    slow = archsim.curTick()
    root.system.clock = "200MHz"
    with pytest.raises(ConfigError, match=r"system\.clock was changed after instantiate"):
        archsim.simulate()
    archsim.instantiate()
    archsim.simulate()
    assert archsim.curTick() < slow


def test_simulations_in_one_process_do_not_affect_each_other():
    alone, first, second = (archsim.instantiate(root=wired()) for _ in range(3))
    alone.simulate()
    while not (first.finished and second.finished):
        first.simulate(10**7)
        second.simulate(3 * 10**7)
    assert simulated(alone.stats()) == simulated(first.stats()) == simulated(second.stats())


@pytest.mark.parametrize(
    ("assignment", "cores"),
    [
        ("system.nodelet[:].cores=2", [2, 2, 2]),
        ("system.nodelet.cores = '2'", [2, 2, 2]),
        ("root.system.nodelet[1:].cores=2", [1, 2, 2]),
        ("system.nodelet[0,2].cores=2", [2, 1, 2]),
        ("system.nodelet1.cores=2", [1, 2, 1]),
    ],
)
def test_an_override_selects_from_a_list(assignment, cores):
    root = wired(3)
    apply_override(root, assignment)
    assert [nodelet.cores for nodelet in root.system.nodelet] == cores


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("system.nodelet[3].cores=2", "runs from 0 to 2"),
        ("system.nodelet[:8].cores=2", "runs from 0 to 2"),
        ("system.nodelet[:].memroy.size=1MiB", "did you mean 'memory'"),
        ("system.nodelet0.core=2", "did you mean 'cores'"),
        ("system.nodelet0.cores=__import__('os').getpid()", "expected a whole number"),
        ("system.clock", "expected path=value"),
    ],
)
def test_a_bad_override_names_its_cause(assignment, message):
    with pytest.raises(ConfigError, match=message):
        apply_override(wired(3), assignment)


def test_config_files_hold_resolved_values_and_ports(tmp_path):
    wired()
    archsim.instantiate().save(tmp_path)
    ini = configparser.ConfigParser(interpolation=None)
    ini.read(tmp_path / "config.ini")
    assert ini["system"]["children"].split() == ["workload", "nodelet0", "nodelet1", "network"]
    assert ini["system.nodelet1"]["clock"] == "100MHz"
    assert ini["system.nodelet1"]["net_port"] == "system.network.endpoints[1]"
    nodelet = json.loads((tmp_path / "config.json").read_text())["system"]["nodelet"][1]
    assert (nodelet["type"], nodelet["workload"], nodelet["memory"]["size"]) == ("Nodelet", "system.workload", "8GiB")
    assert nodelet["mem_side"]["peer"] == ["system.nodelet1.memory.port"]
