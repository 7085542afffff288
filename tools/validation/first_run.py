"""Keeps the lines that the README quotes from the summary of `archsim se.py` up to date."""

import subprocess
import sys
import tempfile

from tools.manual import Manual

LABELS = ("simulated time", "data", "training", "accuracy", "advice", "migrations", "threads' time", "bottleneck")


def run(manual: Manual) -> None:
    """Runs the README's first command, and writes the summary's lines that have one of LABELS into the README."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "archsim", "se.py"]
        summary = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    lines = [line for line in summary.splitlines() if line.partition("  ")[0] in LABELS]
    print("\n".join(lines))
    manual.require(len(lines) == len(LABELS), f"the summary lacks one of the lines that the README quotes: {LABELS}")
    manual.block("README.md", "first run", ["```", *lines, "```"])
