"""Small sweeps, and ways to watch the processes that run them."""

import csv
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

TINY = ("--samples", 8, "--epochs", 1, "--features", 64)
DATA = "+1 1:1 2:0.5\n-1 2:1 3:2\n"
# It notes each run in the file `--gate`.log, and the one with three nodelets waits for the file `--gate`.
GATED = """
import os, time, archsim
from archsim.objects import Root
parser = archsim.ScriptParser(machine="emu-chick", workload="svm")
parser.add_argument("--gate")
options = parser.parse_args()
system = options.machine.build()
system.workload = options.workload
parser.run(Root(system=system), options)
with open(options.gate + ".log", "a") as log:
    print(options.machine.nodelets, os.getpid(), os.environ.get("WORKER"), file=log)
while options.machine.nodelets == 3 and not os.path.exists(options.gate):
    time.sleep(0.02)
"""


def table(outdir="m5out"):
    with Path(outdir, "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@contextmanager
def process(*words, **options):
    with subprocess.Popen([sys.executable, "-m", *map(str, words)], **options) as started:
        try:
            yield started
        finally:
            started.kill()


def gated():
    Path("gated.py").write_text(GATED)
    Path("gate.log").touch()
    return "sweep", "gated.py", *TINY, "--gate", Path("gate").absolute(), "--vary", "nodelets=1,2,3", "--jobs", 1


def runs():
    return [line.split() for line in Path("gate.log").read_text().splitlines()]
