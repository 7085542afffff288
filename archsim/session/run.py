"""Runs a config script, and turns whatever goes wrong in it into one message."""

import sys
import types
from pathlib import Path

from archsim.config.system import Root
from archsim.core.current import make_current
from archsim.core.errors import ArchsimError, ConfigError, UserError, suggestion
from archsim.io.guard import RESULT, current_guard, guarding
from archsim.io.outdir import Outdir
from archsim.io.reading import compile_python, is_file
from archsim.runtime.instance import observed_by
from archsim.session.blame import SHIPPED, users_line
from archsim.session.command_line import CommandLine
from archsim.session.extras import Debugging
from archsim.session.parser import COMMANDS
from archsim.session.rerun import Record
from archsim.session.session import Session


def run_script(
    name: str, arguments: list[str], outdir: str, quiet: bool, debugging: Debugging, in_sweep: bool = False
) -> int:
    """Returns the exit status. The script may be a run's config.json."""
    command_line = CommandLine(find_script(name), arguments)
    with guarding(), Outdir(Path(outdir)) as results:
        session = Session(results, command_line, quiet, debugging, in_sweep)
        try:
            status = run_in_session(session)
            summary = "" if status == UserError.exit_status else session.commit()
        except (ArchsimError, BrokenPipeError) as error:
            if not isinstance(error, ConfigError):
                raise
            raise UserError(f"{users_line(error, innermost=False)}{error}") from None
        except Exception as error:
            if not (where := users_line(error, innermost=True)):
                raise  # Our own fault, for which the traceback is the best report.
            raise UserError(f"{where}{type(error).__name__}: {error}") from None
        finally:
            session.close()
    if summary and not quiet:
        print(summary)
    return 130 if session.interrupted else status


def run_in_session(session: Session) -> int:
    """Runs the session's script as Python would, or repeats the run that its config.json records."""
    script = session.command_line.script
    record = Record(script) if session.command_line.is_record else None
    current_guard().note_input(script, RESULT if record else None)  # A run may be repeated in its own folder.
    module = types.ModuleType("__main__")
    module.__file__ = str(script)
    before = sys.argv, list(sys.path), sys.modules["__main__"]
    sys.argv = [str(script), *session.command_line.arguments]
    sys.modules["__main__"] = module
    sys.path.insert(0, str(script.parent.absolute()))
    Root.newest = None
    make_current(None)
    try:
        with observed_by(session):
            if record:
                record.replay()
            else:
                exec(compile_python(script), vars(module))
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
    finally:
        sys.argv, sys.path[:], sys.modules["__main__"] = before
    return 0


def find_script(name: str) -> Path:
    if is_file(name):
        return Path(name)
    shipped = {str(path.relative_to(SHIPPED)): path for path in SHIPPED.rglob("[!_]*.py")}
    if name in COMMANDS:
        raise UserError(f"'{name}' is a command, so it comes first: archsim {name} ...")
    if name.removeprefix("configs/") not in shipped:
        raise UserError(f"there is no script or command '{name}'{suggestion(name, [*shipped, *COMMANDS])}")
    return shipped[name.removeprefix("configs/")]
