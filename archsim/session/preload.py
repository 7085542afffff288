"""Imports at once what a run would otherwise import on demand, for the two cases in which waiting does harm."""

import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from archsim.config import built_in

_LIBRARIES = ("networkx", "yaml")
# With the built-in classes, these modules lead to all that is imported on demand.
_ON_DEMAND = (
    *_LIBRARIES,
    "importlib.metadata",
    "numpy.ma",  # The first call of np.unique imports it.
    "archsim.cluster.graph.file",
    "archsim.cluster.run.folding",
    "archsim.config.yaml_file",
    "archsim.formats.memtrace.reader",
    "archsim.runtime.checkpoint.restore",
    "archsim.runtime.checkpoint.save",
    "archsim.session.rerun",
    "archsim.session.script",
    "archsim.session.script_source",
)


def import_everything() -> None:
    """Imports all that a run may need. A process that forks many runs calls this, so that they need not each do it."""
    built_in.load_all()
    for module in _ON_DEMAND:
        import_module(module)


def put_first_on_path(folder: Path) -> None:
    """Lets a script import its neighbours, as Python does.

    A neighbour such as socket.py would then be mistaken for the library of that name. If there is such a neighbour,
    archsim imports its libraries first.
    """
    libraries = {*sys.stdlib_module_names, *_LIBRARIES}
    with suppress(OSError):
        namesakes = [path for path in folder.iterdir() if path.stem in libraries]
        if any(path.suffix == ".py" or (path / "__init__.py").is_file() for path in namesakes):
            import_everything()
    sys.path.insert(0, str(folder))
