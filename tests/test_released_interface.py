"""Every name, argument and flag of a release is still there."""

import inspect
import pkgutil
import re

import pytest
import yaml

from tests.helpers import PROJECT

RELEASED = yaml.safe_load((PROJECT / "tests" / "versions" / "1" / "interface.yaml").read_text())


def fault(path, arguments):
    try:
        item = pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        return f"{path} is gone"
    if arguments is None:
        return None
    present = [name for name in inspect.signature(item).parameters if name not in ("self", "cls")]
    kept = [name for name in present if name in arguments.split()]
    return None if kept == arguments.split() else f"{path} took {arguments}, and takes {' '.join(present)}"


def test_every_released_name_is_there_with_its_arguments():
    assert list(filter(None, (fault(*entry) for entry in RELEASED["names"].items()))) == []


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_every_released_flag_is_there(cli, capsys, command):
    try:
        out = cli(*command.split(), "--help").out
    except SystemExit:  # That is how argparse ends a command's help.
        out = capsys.readouterr().out
    assert set(RELEASED["flags"][command].split()) - set(re.findall(r"--?[\w-]+", out)) == set()
