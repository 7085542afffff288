"""Makes a sweep's plan from its command line and, if that names one, its YAML file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import yaml

from archsim.config.yaml_file import entries_of, error_at, read_document, text_of
from archsim.core.errors import UserError, excerpt, suggestion
from archsim.io.notices import announce_code
from archsim.io.reading import is_file
from archsim.sweep.plan import FORMAT_VERSION, Setting, SweepPlan, file_beside, split_values, whole_number

_KEYS = ("version", "description", "script", "flags", "vary", "repeats")


def make_plan(command: Sequence[str], varied: Sequence[tuple[str, list[str]]], repeats: str | None) -> SweepPlan:
    """Returns the plan for a script or a YAML file, which is `command[0]`, with further arguments for the script.

    `varied` holds names with their values, and adds to the file's axes. `repeats` overrides the file's.
    """
    if Path(command[0]).suffix.lower() in (".yaml", ".yml"):
        file = _PlanFile(Path(command[0]))
        plan = file.plan(command[1:])
        repeats_in_file = file.repeats()
        if repeats is None:
            repeats = repeats_in_file
    else:
        plan = SweepPlan(list(command))
    for name, values in varied:
        plan.vary(name, values)
    if repeats is not None:
        plan.repeat(repeats)
    return plan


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
        """Returns the file's plan, without its repeats. `arguments` go to the script."""
        path = self._path
        script = file_beside(path.parent, text_of(path, *self._entries["script"]))
        plan = SweepPlan([script, *arguments])
        for key, node in self._section("flags"):
            value = text_of(path, key, node)
            if not value:
                raise error_at(path, key, f"'{key.value}' needs a value")
            plan.fixed.append(Setting(key.value.strip().lstrip("-"), value, file_beside(path.parent, value)))
        for key, node in self._section("vary"):
            is_list = isinstance(node, yaml.SequenceNode)
            texts = [text_of(path, key, item) for item in (node.value if is_list else [node])]
            with self._errors_at(key):
                plan.vary(key.value, texts if is_list else split_values(texts[0]), path.parent)
        self._announce_python_files(plan)
        return plan

    def repeats(self) -> str | None:
        """Returns the value of `repeats`, if the file has it."""
        if "repeats" not in self._entries:
            return None
        key, node = self._entries["repeats"]
        text = text_of(self._path, key, node)
        with self._errors_at(key):
            whole_number("repeats", text, minimum=1)
        return text

    def _section(self, name: str) -> list[tuple[yaml.Node, yaml.Node]]:
        """Returns the key and the value of each line below `flags` or `vary`."""
        if name not in self._entries:
            return []
        _, node = self._entries[name]
        return list(entries_of(self._path, node).values())

    def _announce_python_files(self, plan: SweepPlan) -> None:
        settings = [*plan.fixed, *(setting for axis in plan.axes for setting in axis.settings)]
        for name in (plan.command[0], *(setting.value for setting in settings)):
            if name.lower().endswith(".py") and is_file(name):
                announce_code(name, self._path)

    @contextmanager
    def _errors_at(self, key: yaml.Node) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise error_at(self._path, key, str(error)) from None
