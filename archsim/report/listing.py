"""Makes the tables of `archsim list` and of the reference page from the declarations of objects."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias, TypeGuard, TypeVar

from archsim import objects
from archsim.config import built_in, plugins
from archsim.config.catalog import Catalog
from archsim.config.parameter import REQUIRED
from archsim.config.proxy import Proxy
from archsim.config.registry import is_abstract
from archsim.config.simobject import SimObject
from archsim.core.errors import UserError, excerpt, suggestion
from archsim.io.notices import notify
from archsim.machines.catalog import MACHINES
from archsim.runtime.tracing import debug_flags
from archsim.stats.kinds import Scalar, Statistic, Summand, TotalRatio, Vector
from archsim.workloads.catalog import WORKLOADS

S = TypeVar("S", bound=SimObject)
Cells: TypeAlias = tuple[str, ...]

_OF_GEM5 = "m5."  # Before a name that both archsim and gem5 have, it chooses gem5's class.


class Table(NamedTuple):
    """A titled table, whose first column holds names and whose last holds their descriptions."""

    title: str
    columns: Cells
    rows: list[Cells]


class Listing(NamedTuple):
    """The answer to `archsim list`."""

    heading: str | None  # For a single object: its name and what it is.
    tables: list[Table]


def listing_of(name: str | None) -> Listing:
    """Returns the overview, or one part of it such as 'machines', or all about one object, machine or workload.

    A plugin is loaded only if the answer needs it.
    """
    overview: dict[str, Callable[[], Table]] = {
        "objects": lambda: _objects_table(_concrete_classes()),
        "machines": lambda: _catalog_table(MACHINES, MACHINES.names()),
        "workloads": lambda: _catalog_table(WORKLOADS, WORKLOADS.names()),
        "flags": lambda: _debug_flags_table(_concrete_classes()),
    }
    per_class = {"parameters": _parameters_table, "statistics": _statistics_table}
    if name is None:
        return Listing(None, [make_table() for make_table in overview.values()])
    if name in overview:
        return Listing(None, [overview[name]()])
    if name in per_class:
        tables = [per_class[name](cls())._replace(title=cls.__name__) for cls in _concrete_classes()]
        return Listing(None, _without_empty(tables))
    member = _object_named(name)
    if member is None:
        known = [*overview, *per_class, *MACHINES.names(), *WORKLOADS.names(), *built_in.exported_names()]
        raise UserError(f"there is nothing called {excerpt(name)}{suggestion(name, known)}")
    flags = Table("Debug flags", ("Flag", ""), list(debug_flags(type(member)).items()))
    return Listing(f"{name}: {_first_line_of_doc(member)}", _without_empty([*_tables_of(member), flags]))


def reference_page() -> str:
    """Returns docs/reference.md, which describes all that comes with archsim, and no plugin."""
    classes = _concrete_classes(with_plugins=False)
    blocks = ["# Reference", "`archsim list --markdown` writes this page from the declarations in the code."]
    for table in (
        _catalog_table(MACHINES, MACHINES.own_names()),
        _catalog_table(WORKLOADS, WORKLOADS.own_names()),
        _debug_flags_table(classes),
    ):
        blocks += [f"## {table.title}", _as_markdown(table)]
    members = [*(cls() for cls in classes), *(cls() for cls in MACHINES.own_classes())]
    for member in members:
        blocks += [f"## {type(member).__name__}", _first_line_of_doc(member)]
        if built_in.is_instance(member, "DRAMInterface") and type(member).__name__ != "DRAMInterface":
            blocks += ["It has the parameters of [`DRAMInterface`](#draminterface), with these defaults:"]
            blocks.append(_as_markdown(_defaults_of_preset(member)))
        else:
            blocks += map(_as_markdown, _without_empty(_tables_of(member)))
    return "\n\n".join(blocks)


def _defaults_of_preset(preset: SimObject) -> Table:
    """Returns the table of the parameters in which a DRAM preset differs from DRAMInterface."""
    usual = _parameters_table(objects.DRAMInterface()).rows
    return Table("", ("Parameter", "Default"), [row[:2] for row in _parameters_table(preset).rows if row not in usual])


def _gem5_object_named(name: str) -> SimObject | None:
    """Returns a new object of that name from those that a gem5 script can use, if there is one."""
    from archsim.gem5 import objects as gem5_objects

    found = vars(gem5_objects).get(name)
    return found() if _is_object_class(found) and not vars(found).get("abstract") else None


def _object_named(name: str) -> SimObject | None:
    """Returns a new machine, workload or object of that name, if there is one."""
    if name in MACHINES.names():
        return MACHINES.load(name)
    if name in WORKLOADS.names():
        return WORKLOADS.load(name)
    if name.startswith(_OF_GEM5):
        return _gem5_object_named(name.removeprefix(_OF_GEM5))
    if not built_in.is_exported(name) and name not in plugins.offered("object"):
        return _gem5_object_named(name)
    exported = getattr(objects, name)
    if not _is_object_class(exported):
        raise UserError(
            f"{name} is {'a range of addresses' if isinstance(exported, type) else 'a proxy'}, not an object"
        )
    return exported()


def _is_object_class(exported: object) -> TypeGuard[type[SimObject]]:
    return isinstance(exported, type) and issubclass(exported, SimObject)


def _concrete_classes(with_plugins: bool = True) -> list[type[SimObject]]:
    """Returns the classes that a script can instantiate. A broken plugin is reported, and left out."""
    exported = [getattr(objects, name) for name in built_in.exported_names()]
    if with_plugins:
        for entry in plugins.offered("object").values():
            try:
                exported.append(plugins.load(entry, SimObject))
            except UserError as error:
                notify(str(error))
    return [cls for cls in exported if _is_object_class(cls) and cls is not SimObject and not is_abstract(cls)]


def _first_line_of_doc(member: SimObject | type[SimObject]) -> str:
    return inspect.cleandoc(member.__doc__ or "").partition("\n")[0]


def _without_empty(tables: list[Table]) -> list[Table]:
    return [table for table in tables if table.rows]


def _objects_table(classes: list[type[SimObject]]) -> Table:
    return Table("Objects", ("Object", ""), [(cls.__name__, _first_line_of_doc(cls)) for cls in classes])


def _debug_flags_table(classes: list[type[SimObject]]) -> Table:
    rows: list[Cells] = [(flag, cls.__name__, text) for cls in classes for flag, text in debug_flags(cls).items()]
    return Table("Debug flags", ("Flag", "Of", "Prints"), rows)


def _catalog_table(catalog: Catalog[S], names: list[str]) -> Table:
    """Returns the table of some machines or workloads. One that cannot be loaded is reported, and left out."""
    rows: list[Cells] = []
    for name in names:
        try:
            rows.append((name, _first_line_of_doc(catalog.load(name))))
        except UserError as error:
            notify(str(error))
    return Table(f"{catalog.noun.title()}s", (catalog.noun.title(), ""), rows)


def _tables_of(member: SimObject) -> list[Table]:
    return [_parameters_table(member), _ports_table(member), _statistics_table(member)]


def _parameters_table(member: SimObject) -> Table:
    return Table("Parameters", ("Parameter", "Default", "Kind", ""), list(_parameter_rows(member, prefix="")))


def _parameter_rows(member: SimObject, prefix: str) -> Iterator[Cells]:
    """Yields a row per parameter. A machine also shows its parts' parameters: all that are flags, and changed ones."""
    is_machine = type(member) in MACHINES.own_classes()
    for name in member._parameters:
        yield _parameter_row(member, name, prefix)
        part = member._children.get(name)
        if is_machine and isinstance(part, SimObject):
            if part in member.flag_owners():
                yield from _parameter_rows(part, f"{prefix}{name}.")
            else:
                yield from _changed_parameter_rows(part, f"{prefix}{name}.")


def _changed_parameter_rows(member: SimObject, prefix: str) -> Iterator[Cells]:
    """Yields a row for each parameter, of an object or of one below it, that does not have its class's default."""
    for name, parameter in member._parameters.items():
        if isinstance(child := member._children.get(name), SimObject):
            yield from _changed_parameter_rows(child, f"{prefix}{name}.")
        elif member._values[name] != parameter.default:
            yield _parameter_row(member, name, prefix)


def _parameter_row(member: SimObject, name: str, prefix: str) -> Cells:
    parameter = member._parameters[name]
    value = member._values[name]
    if value is REQUIRED:
        shown = "required"
    elif isinstance(value, Proxy):
        shown = repr(value)
    elif isinstance(value, SimObject):
        shown = f"{type(value).__name__}()"
    else:
        shown = str(parameter.show(value))
    return prefix + name, shown, "timing" if parameter.is_timing else "", parameter.description


def _ports_table(member: SimObject) -> Table:
    rows: list[Cells] = []
    for port in member._ports.values():
        rows.append((port.name, f"{port.role}, vector" if port.vector else port.role, port.description))
    return Table("Ports", ("Port", "Role", ""), rows)


def _statistics_table(member: SimObject) -> Table:
    rows: list[Cells] = [(_name_of(each), each.unit, _meaning_of(each)) for each in member.declared_statistics()]
    return Table("Statistics", ("Statistic", "Unit", ""), rows)


def _name_of(statistic: Statistic) -> str:
    return statistic.totals[0].name if isinstance(statistic, Summand) and not statistic.has_a_line else statistic.name


def _meaning_of(statistic: Statistic) -> str:
    if isinstance(statistic, (Scalar, Vector)) and statistic.total:
        return f"{statistic.description}; adds to {statistic.total.name}"
    if isinstance(statistic, TotalRatio) or _name_of(statistic) != statistic.name:
        return f"{statistic.description}; a line of the System"
    return statistic.description


def _as_markdown(table: Table) -> str:
    rule = ("---",) * len(table.columns)
    rows = [table.columns, rule, *((f"`{name}`", *others) for name, *others in table.rows)]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)
