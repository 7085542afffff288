"""The lines of `archsim se.py` that the README quotes."""

import subprocess
import sys
import tempfile

from tools.manual import Manual

LABELS = ("simulated time", "data", "training", "accuracy", "migrations", "threads' time", "bottleneck")


def run(manual: Manual) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "archsim", "se.py"]
        summary = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    lines = [line for line in summary.splitlines() if line.partition("  ")[0] in LABELS]
    print("\n".join(lines))
    manual.block("README.md", "first run", ["```", *lines, "```"])
