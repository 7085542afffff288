"""Runs a config script, and turns whatever goes wrong in it into one message."""

import sys
import types
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from archsim.config.system import Root
from archsim.core.current import make_current
from archsim.core.errors import ArchsimError, ConfigError, UserError, suggestion
from archsim.io.guard import RESULT, current_guard, guarding
from archsim.io.outdir import Outdir
from archsim.io.reading import compile_python, is_file
from archsim.runtime.instance import observed_by
from archsim.session.command_line import CommandLine
from archsim.session.gem5_alias import m5_importable, run_as_main
from archsim.session.preload import put_first_on_path
from archsim.session.session import Session
from archsim.session.settings import Debugging
from archsim.session.user_code import SHIPPED_SCRIPTS, describe_exception, users_line


class ScriptOutcome(NamedTuple):
    """How a script ended."""

    status: int  # What it passed to `sys.exit`, or else 0.
    interrupted: bool  # By Ctrl-C, after a simulation had started.
    summary: str  # Of all its simulations, ready to print.


def run_script(
    command_line: CommandLine, outdir: Path, quiet: bool, debugging: Debugging | None = None, in_sweep: bool = False
) -> ScriptOutcome:
    """Runs a script, or repeats the run that a config.json records, and writes the results into `outdir`."""
    with guarding(), Outdir(outdir) as results:
        session = Session(results, command_line, quiet, debugging, in_sweep)
        with closing(session), _errors_with_the_users_line():
            status = run_in_session(session)
            # That status means a mistake, as from the script's own argparse, and a mistake leaves the old results.
            summary = "" if status == UserError.exit_status else session.commit()
    return ScriptOutcome(status, session.interrupted, summary)


def run_in_session(session: Session) -> int:
    """Runs the session's script as Python would, or repeats the run that it records. Returns the exit status."""
    script = session.command_line.script
    record = None
    if session.command_line.is_record:
        from archsim.session.rerun import Record

        record = Record(script)
    current_guard().note_input(script, RESULT if record else None)  # A run may be repeated in its own folder.
    Root.newest = None
    make_current(None)
    try:
        with (
            _as_main_module(session.command_line) as module,
            m5_importable(session.results_folder, session.hide_common_flags),
            observed_by(session),
        ):
            if record:
                record.repeat(session)
            else:
                run_as_main(compile_python(script), vars(module))
        if Root.newest and not session.started_count:
            print(f"archsim: {script} made a Root but did not call instantiate(), so nothing ran", file=sys.stderr)
    except SystemExit as stop:
        if stop.code is not None and not isinstance(stop.code, int):
            raise UserError(str(stop.code)) from None
        return stop.code or 0
    except KeyboardInterrupt:
        if not session.started_count:
            raise
        session.interrupted = True
    return 0


def find_script(name: str, commands: Collection[str] = ()) -> Path:
    """Returns the file of that name, or else the script of that name that comes with archsim.

    `commands` are the other words that the user may have meant, for the message.
    """
    if is_file(name):
        return Path(name)
    if name in commands:
        raise UserError(f"'{name}' is a command, so it comes first: archsim {name} ...")
    shipped = {str(path.relative_to(SHIPPED_SCRIPTS)): path for path in SHIPPED_SCRIPTS.rglob("[!_]*.py")}
    if script := shipped.get(name.removeprefix("configs/")):
        return script
    sought = "script or command" if commands else "script"
    raise UserError(f"there is no {sought} '{name}'{suggestion(name, [*shipped, *commands])}")


@contextmanager
def _as_main_module(command_line: CommandLine) -> Iterator[types.ModuleType]:
    """Yields a new `__main__`, while `sys.argv` and `sys.path` are as Python would set them for the script."""
    module = types.ModuleType("__main__")
    module.__file__ = str(command_line.script)
    outer_argv = sys.argv
    outer_path = list(sys.path)
    outer_main = sys.modules["__main__"]
    sys.argv = [str(command_line.script), *command_line.arguments]
    put_first_on_path(command_line.script.parent.absolute())
    sys.modules["__main__"] = module
    try:
        yield module
    finally:
        sys.argv = outer_argv
        sys.path[:] = outer_path
        sys.modules["__main__"] = outer_main


@contextmanager
def _errors_with_the_users_line() -> Iterator[None]:
    """Turns an error that the user's Python has caused into a UserError that starts with the file and the line."""
    try:
        yield
    except ConfigError as error:
        raise UserError(f"{users_line(error, innermost=False)}{error}") from None
    except (ArchsimError, BrokenPipeError):
        raise
    except Exception as error:
        if not users_line(error, innermost=True):
            raise  # The fault is archsim's, and the traceback is the best report of it.
        raise UserError(describe_exception(error)) from None
