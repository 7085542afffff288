"""Makes a sweep's plan from its command line and, if that names one, its YAML file."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from archsim.config.yaml_file import entries_of, error_at, read_document, text_of
from archsim.core.errors import UserError, excerpt, suggestion
from archsim.io.notices import announce_code
from archsim.io.reading import is_file
from archsim.stats.headline import Metric
from archsim.sweep.comparison import Comparison, baseline_of
from archsim.sweep.plan import FORMAT_VERSION, Setting, SweepPlan, file_beside, split_values, whole_number
from archsim.sweep.sensitivity import add_improvements

_KEYS = (
    *("version", "description", "script", "flags", "cases", "vary", "tie", "repeats"),
    *("baseline", "minimize", "maximize", "columns"),
)


@dataclass
class Request:
    """A sweep as its command line, or a call from Python, asks for it. Each field is the option of the same name."""

    command: Sequence[str]  # A script or a YAML file, and further arguments for the script.
    vary: Sequence[tuple[str, list[str]]] = ()  # Names with their values.
    cases: Sequence[tuple[str, Sequence[str]]] = ()  # Names with their arguments.
    tie: Sequence[tuple[str, str]] = ()  # Names with their rules.
    repeats: str | None = None
    baseline: Sequence[str] = ()
    minimize: str | None = None
    maximize: str | None = None
    columns: Sequence[str] = ()
    sensitivity: float | None = None  # The factor by which each parameter is improved.


def make_plan(request: Request) -> tuple[SweepPlan, Comparison]:
    """Returns the points that a request makes, and how they are compared.

    The request's axes, cases and ties add to those of a YAML file, and its other options override the file's.
    """
    script, *arguments = request.command
    file = _PlanFile(Path(script)) if Path(script).suffix.lower() in (".yaml", ".yml") else None
    plan = file.plan(arguments) if file else SweepPlan([script, *arguments])
    if file:
        request = file.filling_in(request)
    for name, values in request.vary:
        plan.vary(name, values)
    if request.cases:
        plan.add_cases(request.cases)
    if file:
        file.add_ties(plan)
    for name, rule in request.tie:
        plan.tie(name, rule)
    if request.repeats is not None:
        plan.repeat(request.repeats)
    if request.minimize and request.maximize:
        raise UserError("a sweep has one figure of merit; give either --minimize or --maximize")
    metric = None
    if name_of_metric := request.minimize or request.maximize:
        metric = Metric(name_of_metric, "lower" if request.minimize else "higher")
    sensitivity = None
    if request.sensitivity is not None:
        if request.baseline:
            raise UserError("--baseline does not apply: --sensitivity compares with the run as it is")
        sensitivity = add_improvements(plan, request.sensitivity)
    with file.at_baseline(request.baseline) if file else nullcontext():
        baseline = baseline_of(plan, request.baseline)
    return plan, Comparison(baseline, metric, tuple(request.columns), sensitivity)


def split_flags(text: str) -> list[str]:
    """Splits a case's flags into words, as a shell would."""
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UserError(f"a case's flags {excerpt(text)} cannot be split into words: {error}") from None


class _PlanFile:
    """A sweep's YAML file. Each error names its line."""

    def __init__(self, path: Path) -> None:
        self._path = path
        document = read_document(path)
        self._entries = entries_of(path, document)  # Each key's name, with the nodes of the key and of its value.
        if "version" in self._entries:
            key, node = self._entries["version"]
            version = text_of(path, key, node)
            if version not in (str(FORMAT_VERSION), f"{FORMAT_VERSION}.0"):
                raise error_at(path, key, f"this release reads version {FORMAT_VERSION}, not {excerpt(version)}")
        for name, (key, _) in self._entries.items():
            if name not in _KEYS:
                raise error_at(path, key, f"a sweep has no key {excerpt(name)}{suggestion(name, _KEYS)}")
        if "script" not in self._entries:
            raise error_at(path, document, "the file needs 'script', such as 'script: se.py'")

    def plan(self, arguments: Sequence[str]) -> SweepPlan:
        """Returns the file's script, flags and axes. `arguments` go to the script."""
        path = self._path
        script = file_beside(path.parent, text_of(path, *self._entries["script"]))
        plan = SweepPlan([script, *arguments])
        for key, node in self._section("flags"):
            value = text_of(path, key, node)
            if not value:
                raise error_at(path, key, f"'{key.value}' needs a value")
            plan.fixed.append(Setting(key.value.strip().lstrip("-"), value, file_beside(path.parent, value)))
        for key, node in self._section("vary"):
            values = self._list_of(key, node)
            with self._errors_at(key):
                plan.vary(key.value, values, path.parent)
        settings = [*plan.fixed, *(setting for axis in plan.axes for setting in axis.settings)]
        self._announce_python_files([script, *(setting.value for setting in settings)])
        return plan

    def filling_in(self, request: Request) -> Request:
        """Returns the request after the file's cases, and with the file's value for each option that it leaves out."""
        repeats = self._repeats()
        has_metric = request.minimize or request.maximize
        return replace(
            request,
            cases=[*self._cases(), *request.cases],
            repeats=repeats if request.repeats is None else request.repeats,
            baseline=request.baseline or self._baseline(),
            minimize=request.minimize if has_metric else self._text("minimize"),
            maximize=request.maximize if has_metric else self._text("maximize"),
            columns=request.columns or (self._list_of(*self._entries["columns"]) if "columns" in self._entries else ()),
        )

    def add_ties(self, plan: SweepPlan) -> None:
        """Adds the file's ties to a plan that has all of its axes."""
        for key, node in self._section("tie"):
            rule = text_of(self._path, key, node)
            with self._errors_at(key):
                plan.tie(key.value, rule, self._path.parent)
        self._announce_python_files([setting.value for tie in plan.ties for setting in tie.settings.values()])

    def at_baseline(self, in_effect: Sequence[str]) -> AbstractContextManager[None]:
        """Returns a context that gives an error the line of `baseline`, if the file's is the one in effect."""
        return (
            self._errors_at(self._entries["baseline"][0])
            if in_effect and in_effect == self._baseline()
            else nullcontext()
        )

    def _cases(self) -> list[tuple[str, list[str]]]:
        """Returns the file's cases. Each is flags as on a command line, whose files may lie beside this one."""
        cases = []
        for key, node in self._section("cases"):
            if not isinstance(node, yaml.ScalarNode):
                raise error_at(
                    self._path, key, "a case is flags as on a command line, such as --machine xeon --cores 4"
                )
            text = text_of(self._path, key, node)
            with self._errors_at(key):
                words = split_flags(text)
            parts = [word.rpartition("=") for word in words]
            values = [
                value if value.startswith("-") else file_beside(self._path.parent, value) for _, _, value in parts
            ]
            self._announce_python_files(values)
            cases.append(
                (key.value, [flag + equals + value for (flag, equals, _), value in zip(parts, values, strict=True)])
            )
        return cases

    def _baseline(self) -> list[str]:
        if "baseline" not in self._entries:
            return []
        key, node = self._entries["baseline"]
        return [
            text_of(self._path, key, item) for item in (node.value if isinstance(node, yaml.SequenceNode) else [node])
        ]

    def _text(self, name: str) -> str | None:
        if name not in self._entries:
            return None
        key, node = self._entries[name]
        if not (text := text_of(self._path, key, node)):
            raise error_at(self._path, key, f"'{key.value}' needs a value")
        return text

    def _list_of(self, key: yaml.Node, node: yaml.Node) -> list[str]:
        """Returns the items of a list, or of a text with commas."""
        if isinstance(node, yaml.SequenceNode):
            return [text_of(self._path, key, item) for item in node.value]
        text = text_of(self._path, key, node)
        with self._errors_at(key):
            return split_values(text)

    def _repeats(self) -> str | None:
        """Returns the value of `repeats`, if the file has it."""
        if "repeats" not in self._entries:
            return None
        key, node = self._entries["repeats"]
        text = text_of(self._path, key, node)
        with self._errors_at(key):
            whole_number("repeats", text, minimum=1)
        return text

    def _section(self, name: str) -> list[tuple[yaml.Node, yaml.Node]]:
        """Returns the key and the value of each line below a key such as `flags`."""
        if name not in self._entries:
            return []
        _, node = self._entries[name]
        return list(entries_of(self._path, node).values())

    def _announce_python_files(self, values: Sequence[str]) -> None:
        for name in values:
            if name.lower().endswith(".py") and is_file(name):
                announce_code(name, self._path)

    @contextmanager
    def _errors_at(self, key: yaml.Node) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise error_at(self._path, key, str(error)) from None
