"""`archsim report`."""

from pathlib import Path

from archsim.core.errors import UserError
from archsim.io.outdir import Outdir
from archsim.io.reading import file_digest
from archsim.report.page import write_page
from archsim.report.results import holds_sweep
from archsim.report.run import run_page
from archsim.report.sweep import sweep_page
from archsim.session.parser import Parser, path_argument


def report_command(arguments: list[str]) -> int:
    parser = Parser(
        prog="archsim report",
        description="Writes report.html, one page on a run or a sweep, and its figures as PDF and PNG in figures/.",
    )
    parser.add_argument(
        "outdir", metavar="OUTDIR", nargs="?", type=path_argument, default="m5out", help="the results (default: m5out)"
    )
    parser.add_argument("--stat", metavar="NAME", action="append", default=[], help="for a sweep: plot this statistic")
    options = parser.parse_all(arguments)
    folder = Path(options.outdir)
    statistics = file_digest(folder / "stats.json")
    if holds_sweep(folder):
        page = sweep_page(folder, options.stat)
    elif options.stat:
        raise UserError(f"--stat chooses a sweep's curves, and {folder} holds a single run")
    else:
        page = run_page(folder)
    try:
        from archsim.report.drawing import save
    except ImportError as error:
        raise UserError(f"a report needs matplotlib ({error}); pip install 'archsim[plot]' brings it") from None
    with Outdir(folder, "the report") as outdir:
        with outdir.folder() as staged:
            write_page(page, staged, save)
        if file_digest(folder / "stats.json") != statistics:
            raise UserError(f"another run has replaced the results in {folder} meanwhile; ask for the report again")
        outdir.commit_report()
    print(folder / "report.html")
    return 0
