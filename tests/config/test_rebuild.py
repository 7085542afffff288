"""A record gives the tree that ran, however its classes have changed since."""

import json

import pytest

from archsim.config.describe import describe
from archsim.config.rebuild import rebuild
from archsim.objects import Root, SimObject
from archsim.params import Param, Parent, VectorParam


class Gadget(SimObject):
    depth = Param.Int(1, "A parameter of a child")


class Released(SimObject):
    width = Param.Int(4, "Its default is changed later")
    limit = Param.Int(None, "Its default becomes a number later")
    helper = Param.Object(Gadget)(None, "Its default becomes an object later")
    spares = VectorParam.Object(Gadget)([], "Its default gains objects later")


def rebuilt_as(later_class, **values):
    """Records a Released, and returns what the record gives once `later_class` has taken its place."""
    record = json.loads(json.dumps(describe(Root(unit=Released(**values), seed=5))))
    classes = {"Released": later_class, "Gadget": Gadget}
    return rebuild(record, lambda entry: classes[entry["type"]](), {}).unit


def test_recorded_values_win_over_changed_defaults():
    class Later(SimObject):
        width = Param.Int(8, "Was 4")
        limit = Param.Int(100, "Was None")
        helper = Param.Object(Gadget)(Gadget(depth=3), "Was None")
        spares = VectorParam.Object(Gadget)([Gadget()], "Was empty")

    unit = rebuilt_as(Later)
    assert (unit.width, unit.limit, unit.helper, unit.spares, unit.children()) == (4, None, None, (), [])
    assert describe(unit)["helper"] is None
    assert rebuilt_as(Later, helper=Gadget()).helper.depth == 1


def test_an_added_parameter_keeps_its_default():
    class Later(Released):
        ways = Param.Int(2, "Added")
        costs = Param.Object(Gadget)(Gadget(depth=3), "Added, with a child as its default")
        seed = Param.Unsigned(Parent.seed, "Added, and inherited")

    unit = rebuilt_as(Later)
    assert (unit.ways, unit.costs.depth, unit.costs.path(), unit.seed) == (2, 3, "unit.costs", 5)


@pytest.mark.parametrize("in_subclass", [False, True])
def test_an_added_parameter_takes_the_value_that_stands_for_its_absence(in_subclass):
    class Later(Released):
        ways = Param.Int(2, "Added")
        prefetcher = Param.Object(Gadget)(Gadget(), "Added, and on by default")
        costs = Param.Object(Gadget)(Gadget(depth=3), "Added")
        size = Param.Int("Added, and required")
        values_before_added = {"ways": 1, "prefetcher": None, "costs": Gadget(depth=9), "size": 64, "width": 0}  # noqa: RUF012

    class Derived(Later):
        values_before_added = {"size": 32}  # noqa: RUF012

    for _ in range(2):  # Each tree gets a child of its own.
        unit = rebuilt_as(Derived if in_subclass else Later)
        assert (unit.ways, unit.prefetcher, unit.size) == (1, None, 32 if in_subclass else 64)
        assert [(child.path(), child.depth) for child in unit.children()] == [("unit.costs", 9)]
        assert unit.width == 4  # The record has it.


def test_input_files_get_their_present_paths():
    class Reader(SimObject):
        one = Param.Path("a", "A file")
        several = VectorParam.Path(["a", "b"], "Some files")

    record = json.loads(json.dumps(describe(Root(reader=Reader()))))
    reader = rebuild(record, lambda _: Reader(), {"a": "/moved/a"}).reader
    assert (reader.one, reader.several) == ("/moved/a", ("/moved/a", "b"))
