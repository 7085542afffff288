"""`archsim list`, and the reference page, which come from the same declarations."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from archsim import objects
from archsim.config import plugins
from archsim.config.catalog import Catalog
from archsim.config.parameter import REQUIRED, Parameter
from archsim.config.proxy import Proxy
from archsim.config.simobject import SimObject, is_abstract
from archsim.core.errors import UserError, excerpt, suggestion
from archsim.machines.catalog import MACHINES
from archsim.runtime.tracing import debug_flags
from archsim.session.parser import Parser
from archsim.stats.kinds import Scalar, Statistic, TotalRatio, Vector
from archsim.workloads.catalog import WORKLOADS


class Section(NamedTuple):
    title: str
    columns: tuple[str, ...]
    rows: list[tuple[str, ...]]


def list_command(arguments: list[str]) -> int:
    parser = Parser(prog="archsim list", description="Lists what can be built, or describes one thing.")
    parser.add_argument("name", metavar="NAME", nargs="?", help="an object, machine or workload, or a part of the list")
    parser.add_argument("--markdown", action="store_true", help="print the reference page, without plugins")
    options = parser.parse_all(arguments)
    if options.markdown and options.name:
        raise UserError("--markdown prints the whole reference, and takes no name")
    print(reference_page() if options.markdown else "\n\n".join(_describe(options.name)))
    return 0


def _describe(name: str | None) -> Iterator[str]:
    """A plugin is loaded only if the answer needs it."""
    parts: dict[str, Callable[[], Section]] = {
        "objects": lambda: _overview(_classes()),
        "machines": lambda: _catalog(MACHINES, MACHINES.names()),
        "workloads": lambda: _catalog(WORKLOADS, WORKLOADS.names()),
        "flags": lambda: _flags(_classes()),
    }
    catalog: Catalog[Any] | None = next((c for c in (MACHINES, WORKLOADS) if name in c.names()), None)
    if name is None or name in parts:
        yield from (_as_text(make()) for part, make in parts.items() if name in (None, part))
    elif name in ("parameters", "statistics"):
        sections = [(cls, s) for cls in _classes() for s in _sections(cls()) if s.title.lower() == name]
        yield from (_as_text(section._replace(title=cls.__name__)) for cls, section in sections)
    elif catalog or name in objects.__all__ or name in plugins.offered("object"):
        member = catalog.load(name) if catalog else getattr(objects, name)
        member = member() if isinstance(member, type) else member
        if not isinstance(member, SimObject):
            raise UserError(f"{name} is a proxy, not an object")
        yield f"{name}: {_about(member)}"
        yield from map(_as_text, _sections(member))
    else:
        known = [*parts, "parameters", "statistics", *MACHINES.names(), *WORKLOADS.names(), *objects.__all__]
        raise UserError(f"there is nothing called {excerpt(name)}{suggestion(name, known)}")


def reference_page() -> str:
    classes = _classes(with_plugins=False)
    blocks = ["# Reference", "`archsim list --markdown` writes this page from the declarations in the code."]
    for section in (_catalog(MACHINES, MACHINES.own_names()), _catalog(WORKLOADS, WORKLOADS.own_names())):
        blocks += [f"## {section.title}", _as_markdown(section)]
    blocks += ["## Debug flags", _as_markdown(_flags(classes))]
    for member in [*(cls() for cls in classes), *(make() for make in MACHINES.classes.values())]:
        blocks += [f"## {type(member).__name__}", _about(member)]
        blocks += [_as_markdown(section) for section in _sections(member) if section.title != "Debug flags"]
    return "\n\n".join(blocks)


def _classes(with_plugins: bool = True) -> list[type[SimObject]]:
    found = [getattr(objects, name) for name in objects.__all__]
    for entry in plugins.offered("object").values() if with_plugins else ():
        try:
            found.append(plugins.load(entry, SimObject))
        except UserError as error:
            print(f"archsim: {error}", file=sys.stderr)
    return [cls for cls in found if isinstance(cls, type) and cls is not SimObject and not is_abstract(cls)]


def _about(member: SimObject | type[SimObject]) -> str:
    return inspect.cleandoc(member.__doc__ or "").partition("\n")[0]


def _overview(classes: list[type[SimObject]]) -> Section:
    return Section("Objects", ("Object", ""), [(cls.__name__, _about(cls)) for cls in classes])


def _flags(classes: list[type[SimObject]]) -> Section:
    rows: list[tuple[str, ...]] = [(f, cls.__name__, text) for cls in classes for f, text in debug_flags(cls).items()]
    return Section("Debug flags", ("Flag", "Of", "Prints"), rows)


def _catalog(catalog: Catalog[Any], names: list[str]) -> Section:
    rows: list[tuple[str, ...]] = []
    for name in names:
        try:
            rows.append((name, _about(catalog.load(name))))
        except UserError as error:
            print(f"archsim: {error}", file=sys.stderr)
    return Section(f"{catalog.noun.title()}s", (catalog.noun.title(), ""), rows)


def _parameters(member: SimObject, prefix: str = "") -> Iterator[tuple[str, ...]]:
    for name, parameter in member._parameters.items():
        kind = "timing" if parameter.is_timing else ""
        yield prefix + name, _default(parameter, member._values[name]), kind, parameter.description
        if isinstance(child := member._children.get(name), SimObject) and type(member) in MACHINES.classes.values():
            yield from (_parameters if child in member.flag_owners() else _nested)(child, f"{prefix}{name}.")


def _nested(member: SimObject, prefix: str) -> Iterator[tuple[str, ...]]:
    """What a machine's file has changed, below its own parameters."""
    for name, parameter in member._parameters.items():
        if isinstance(child := member._children.get(name), SimObject):
            yield from _nested(child, f"{prefix}{name}.")
        elif member._values[name] != parameter.default:
            yield next(row for row in _parameters(member, prefix) if row[0] == prefix + name)


def _default(parameter: Parameter[Any], value: Any) -> str:
    if value is REQUIRED or isinstance(value, Proxy):
        return "required" if value is REQUIRED else repr(value)
    return f"{type(value).__name__}()" if isinstance(value, SimObject) else str(parameter.show(value))


def _meaning(statistic: Statistic) -> str:
    if isinstance(statistic, (Scalar, Vector)) and statistic.total:
        return f"{statistic.description}; adds to {statistic.total.name}"
    return statistic.description + "; a line of the System" * isinstance(statistic, TotalRatio)


def _sections(member: SimObject) -> list[Section]:
    statistics: list[tuple[str, ...]] = [(s.name, s.unit, _meaning(s)) for s in member.declared_statistics()]
    ports: list[tuple[str, ...]] = [
        (port.name, port.role + ", vector" * port.vector, port.description) for port in member._ports.values()
    ]
    sections = [
        Section("Parameters", ("Parameter", "Default", "Kind", ""), list(_parameters(member))),
        Section("Ports", ("Port", "Role", ""), ports),
        Section("Statistics", ("Statistic", "Unit", ""), statistics),
        Section("Debug flags", ("Flag", ""), list(debug_flags(type(member)).items())),
    ]
    return [section for section in sections if section.rows]


def _as_text(section: Section) -> str:
    widths = [max(map(len, column)) for column in zip(*section.rows, strict=True)]
    lines = ("  ".join(cell.ljust(w) for cell, w in zip(row, widths, strict=True) if w) for row in section.rows)
    return "\n  ".join([section.title, *(line.rstrip() for line in lines)])


def _as_markdown(section: Section) -> str:
    rows = [section.columns, ("---",) * len(section.columns), *((f"`{row[0]}`", *row[1:]) for row in section.rows)]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)
