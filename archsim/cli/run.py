"""Runs a config script: shows its progress, prints its summary and keeps its results."""

import sys
import traceback
import types
from importlib import resources
from pathlib import Path

import archsim
from archsim.cli.outdir import Outdir
from archsim.cli.progress import Progress
from archsim.cli.summary import summarize
from archsim.config.instance import Instance, observed_by
from archsim.core.errors import ArchsimError, ConfigError, UserError, suggestion
from archsim.core.files import compile_python, is_file
from archsim.core.simulation import ExitCause

SHIPPED = Path(str(resources.files("archsim.configs")))


class Session:
    """The simulations of one script. The first writes to the output folder, the next to sim2/ in it, and so on."""

    def __init__(self, outdir: Outdir, quiet: bool) -> None:
        self.summaries: list[str] = []
        self.interrupted = False
        self._outdir = outdir
        self._progress = None if quiet else Progress()
        self._instance: Instance | None = None

    def starting(self) -> None:
        self.save()
        if self.interrupted:
            raise KeyboardInterrupt

    def started(self, instance: Instance) -> None:
        self._instance = instance
        if self._progress:
            self._progress.follow(instance)

    def save(self) -> None:
        """Stages the results of the newest simulation."""
        instance, self._instance = self._instance, None
        self.hide_progress()
        if instance is None:
            return
        subfolder = f"sim{len(self.summaries) + 1}" if self.summaries else ""
        with self._outdir.staging(subfolder) as folder:
            instance.save(folder)
        self.summaries.append(summarize(instance, self._outdir.path / subfolder))
        self.interrupted |= bool(instance.last_exit and instance.last_exit.cause is ExitCause.INTERRUPT)

    def hide_progress(self) -> None:
        if self._progress:
            self._progress.close()


def run_script(name: str, arguments: list[str], outdir: str, quiet: bool) -> int:
    """Returns the exit status."""
    script = _find_script(name)
    with Outdir(Path(outdir)) as results:
        session = Session(results, quiet)
        try:
            status = _run(script, arguments, session)
        except (ArchsimError, BrokenPipeError) as error:
            if type(error) is not ConfigError and not isinstance(error, AttributeError):
                raise
            raise UserError(f"{_users_line(error, innermost=False)}{error}") from None
        except Exception as error:
            if not (where := _users_line(error, innermost=True)):
                raise  # Our own fault, for which the traceback is the best report.
            raise UserError(f"{where}{type(error).__name__}: {error}") from None
        finally:
            session.hide_progress()
        results.commit()
    if not quiet and session.summaries:
        print("\n\n".join(session.summaries))
    return 130 if session.interrupted else status


def _run(script: Path, arguments: list[str], session: Session) -> int:
    module = types.ModuleType("__main__")
    module.__file__ = str(script)
    before = sys.argv, list(sys.path), sys.modules["__main__"]
    sys.argv, sys.modules["__main__"] = [str(script), *arguments], module
    sys.path.insert(0, str(script.parent))
    status = 0
    try:
        with observed_by(session):
            exec(compile_python(script), vars(module))
    except SystemExit as stop:
        if stop.code is not None and not isinstance(stop.code, int):
            raise UserError(str(stop.code)) from None
        status = stop.code or 0
    except KeyboardInterrupt:
        session.interrupted = True
    finally:
        sys.argv, sys.path[:], sys.modules["__main__"] = before
    session.save()
    if session.interrupted and not session.summaries:
        raise KeyboardInterrupt
    return status


def _find_script(name: str) -> Path:
    if is_file(name):
        return Path(name)
    shipped = {str(path.relative_to(SHIPPED)): path for path in SHIPPED.rglob("[!_]*.py")}
    if name.removeprefix("configs/") not in shipped:
        raise UserError(f"there is no script or command '{name}'{suggestion(name, [*shipped, 'diff'])}")
    return shipped[name.removeprefix("configs/")]


def _users_line(error: BaseException, innermost: bool) -> str:
    """'file:line: ' for the last line of the user's own code that led to an error, if there is one.

    With `innermost`, it is empty if our code ran after that line. Libraries' frames do not count either way.
    """
    package = Path(archsim.__file__).parent
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if path.is_relative_to(package) or path.resolve().is_relative_to(SHIPPED) or path.suffix in (".pyx", ".pxd"):
            if innermost:
                break
        elif not (frame.filename.startswith("<") or _in_library(path)):
            return f"{frame.filename}:{frame.lineno}: "
    return ""


def _in_library(path: Path) -> bool:
    return "site-packages" in path.parts or path.is_relative_to(Path(traceback.__file__).parent)
