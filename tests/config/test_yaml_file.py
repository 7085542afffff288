from fractions import Fraction

import pytest

from archsim.core.errors import UserError
from archsim.machines.catalog import MACHINES
from archsim.workloads.catalog import WORKLOADS

MINE = "base: emu-chick\nnodelets: 4\nmemory:\n  latency: 90ns\n"


@pytest.mark.parametrize(
    "content",
    [
        MINE.encode(),
        MINE.replace("\n", "\r\n").encode("utf-8-sig"),
        MINE.encode("utf-16"),
        MINE.encode() + b"nodelet: {type: Nodelet}\n",
        MINE.replace("  ", "\N{NO-BREAK SPACE}" * 2).encode(),
        b"---\n# caf\xe9\nversion: 1\nbase: 'emu-chick'\nnodelets: \"04\"\nmemory: {latency: 90 ns}",
    ],
)
def test_a_file_changes_only_what_it_names(tmp_path, content):
    (tmp_path / "mine.yaml").write_bytes(content)
    machine = MACHINES.load(str(tmp_path / "mine.yaml"))
    assert (machine.nodelets, machine.memory.latency) == (4, Fraction(90, 10**9))
    assert (machine.clock, machine.nodelet.pipeline_depth) == (150 * 10**6, 16)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINE + "  latancy: 1ns\n", r"mine.yaml:5: .* did you mean 'latency'"),
        (MINE + "clock: 150\n", r"mine.yaml:5: clock = '150': a frequency needs"),
        (MINE + "nodelets: 2\n", r"mine.yaml:5: 'nodelets' was already given on line 2"),
        (MINE + "clock:\n", r"mine.yaml:5: .*needs a value"),
        (MINE + "clock: [1]\n", r"mine.yaml:5: 'clock' takes a single value"),
        (MINE + "network:\n\ttopology: x\n", r"mine.yaml:6: .*not tabs"),
        (MINE + "network: {topology: {type: Nodelet}}\n", r"mine.yaml:5: .*no Topology called 'Nodelet'"),
        (MINE + "version: 2\n", r"mine.yaml:5: this release reads version 1"),
        ("nodelets: 4\n", r"mine.yaml:1: the file needs 'base'"),
        ("base: emu-chik\n", r"mine.yaml:1: .*did you mean 'emu-chick'"),
        ("base: mine.yaml\n", "in a circle"),
        ("", "empty"),
        ("a: " + "[" * 5000, "nests more than 16"),
        ("#" * 300_000, "larger than the limit"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_file_gets_its_line_and_cause(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        MACHINES.load(str(tmp_path / "mine.yaml"))


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "data.svm").write_text("1 1:1\n-1 2:1\n")
    (tmp_path / "first.yaml").write_text("base: svm\ndataset: data.svm\n")
    (tmp_path / "second.yaml").write_text("base: first.yaml\nstep: 1e-4\n")
    workload = WORKLOADS.load(str(tmp_path / "second.yaml"))
    assert (workload.dataset, workload.step) == (str(tmp_path / "data.svm"), 1e-4)
