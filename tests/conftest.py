import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from archsim.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """The archsim command, in this process and in an empty folder. No later test sees the modules of that folder."""
    monkeypatch.chdir(tmp_path)
    already_imported = set(sys.modules)

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    yield call
    for name in sys.modules.keys() - already_imported:
        if Path(getattr(sys.modules[name], "__file__", None) or "/").is_relative_to(tmp_path):
            del sys.modules[name]
