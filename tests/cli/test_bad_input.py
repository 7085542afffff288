"""Bad input gets one sentence that names its cause, and doubtful input gets a warning."""

import shlex
from pathlib import Path

import pytest

from archsim.formats.measurements import read_measurements

BEGIN, END = "---------- Begin Simulation Statistics ----------", "---------- End Simulation Statistics   ----------"
KERNEL = "from archsim.objects import PingPong\nclass Short(PingPong):\n    trips = threads = 1\n"
FILES = {
    "escape.yaml": 'base: emu-chick\ndescription: "\\UFFFFFFFF"',
    "beyond.yaml": 'base: emu-chick\ndescription: "\\U00110000"',
    "surrogate.yaml": 'base: emu-chick\ndescription: "\\uD800"',
    "two.yaml": "base: emu-chick\n---\nnodelets: 2",
    "closed.yaml": "---\nbase: pingpong\ntrips: 1\n---\n",
    "unclosed.yaml": 'base: "emu-chick\n',
    "no-profile.yaml": "base: pipeline\nprofile: ''",
    "repeats.yaml": "script: se.py\nrepeats:",
    "huge.txt": f"{BEGIN}\nx {'9' * 400}\n{END}",
    "largest.txt": f"{BEGIN}\nx {10**308}\n{END}",
    "least.txt": f"{BEGIN}\nx -{10**308}\n{END}",
    "huge.json": f'{{"format": "archsim-stats", "version": 1, "dumps": [{{"x": {"9" * 400}}}]}}',
    "float.txt": f"{BEGIN}\nx 1.5\n{END}",
    "machine.csv": "workload,unit,hardware,machine\npingpong,s,1,xeon",
    "one-two.svm": "1 1:-1\n2 1:1\n",
    "plus.svm": "+1 1:1\n+1 1:2\n",
    "signs.svm": "+1 1:1\n-1 1:-2\n",
    "dangling.yaml": "base: star\nnodes: 2\ntopology:\n  type: GraphTopology\n  bandwidth: 1Gb/s\n  latency: 1us\n"
    "  graph: [[0, s], [1, s], [1.0, s]]",
    "k.py": KERNEL,
    "code.yaml": "base: k.py",
    "code.csv": "workload,unit,hardware\nk.py,s,1\nk.py,s,1",
    "sweep.yaml": "script: se.py\nflags: {workload: k.py}\nrepeats: 1",
    "shipped.yaml": "base: histogram\nsize: 10",
}


@pytest.fixture(autouse=True)
def files(cli):
    for name, text in FILES.items():
        Path(name).write_text(text)


def message_of(cli, arguments):
    status, out, err = cli(*shlex.split(arguments))
    assert (status, out, err.count("\n"), Path("m5out").exists()) == (2, "", 1, False), err
    return err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("se.py --machine escape.yaml", "escape.yaml:2: this is not valid YAML: an escape"),
        ("se.py --machine beyond.yaml", "beyond.yaml:2: this is not valid YAML: an escape"),
        ("se.py --machine surrogate.yaml", "surrogate.yaml:2: this is not valid YAML: an escape"),
        ("se.py --machine two.yaml", "two.yaml:3: a second YAML document"),
        ("se.py --machine unclosed.yaml", "while scanning a quoted scalar, found unexpected end"),
        ("sweep repeats.yaml", "repeats.yaml:2: repeats must be"),
        ("diff huge.txt float.txt", "huge.txt:2: the value of 'x' is too large"),
        ("diff huge.json huge.json", "huge.json: this is not a stats.json"),
        ("fit machine.csv", "machine.csv:2: a row cannot set 'machine'"),
        ("se.py --machine xeon --workload collective", "a multicore runs only kernels"),
        ("sweeep", "did you mean 'sweep'?"),
        ("repot", "did you mean 'report'?"),
        ("-q diff a b", "'diff' is a command, so it comes first"),
    ],
)
def test_the_message_names_the_cause(cli, arguments, message):
    assert message in message_of(cli, arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"se.py --{flag} ''" for flag in ("restore", "checkpoint-dir", "timeline", "trace-out", "dataset", "test")),
        *("se.py --machine ''", "se.py --workload ''", "replay.py ''", "cluster.py --workload pipeline --profile ''"),
        *("-d '' se.py", "--debug-flags All --debug-file '' se.py", "cluster.py --workload no-profile.yaml"),
        *("diff '' ''", "report ''", "trace convert float.txt ''", "fit code.csv -o ''"),
        *("sweep -d '' se.py --repeats 1", "sweep se.py --repeats 1 --scheduler ''"),
        "sweep se.py --repeats 1 --timeline ''",
    ],
)
def test_an_empty_path_is_refused(cli, arguments):
    assert "is empty" in message_of(cli, arguments)


@pytest.mark.parametrize(
    "flags",
    [
        "--workload histogram --size 1e8",
        "--workload histogram --bins 1e8",
        "--workload cuckoo --capacity 16e6",
        "--workload cuckoo --lookups 1e8",
        "--samples 50 --algorithm hogwild++ --epochs 9e18",
        "--samples 50 --threads 2e8 --max-threads 268435456",
        "--caches --cache-size 1GiB",
        "--machine emu-design --nodelets 1024 --channels 64 --monitor mem-side",
        "--machine xeon --cache-size 1280MiB",
    ],
)
def test_a_job_that_the_host_cannot_hold_is_refused_before_it_starts(cli, monkeypatch, flags):
    monkeypatch.setattr("archsim.core.host.memory_bytes", lambda: 2**30)
    assert "GiB of host memory, and this host has 1.0 GiB" in message_of(cli, f"se.py --max-tick 1 {flags}")


@pytest.mark.parametrize("flags", ["--size 9e18", f"--size {2**63 - 1}", "--size -1", "--bins 0"])
def test_a_histogram_of_an_impossible_size_is_refused(cli, flags):
    assert "there can be" in message_of(cli, f"se.py --workload histogram {flags}")


def test_the_largest_numbers_are_compared(cli):
    status, out, _ = cli("diff", "largest.txt", "least.txt")
    assert (status, "1 changed" in out) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ("-q se.py --epochs 1 --dataset one-two.svm --test plus.svm", "is the negative class"),
        ("-q se.py --epochs 1 --dataset one-two.svm --test signs.svm", "1 for its 2"),
        ("sweep -q se.py --epochs 1 --dataset one-two.svm --test signs.svm --repeats 2", "1 for its 2"),
        ("-q cluster.py --machine dangling.yaml", "lead nowhere, so their edges carry nothing: '1.0'"),
        ("-q se.py --workload code.yaml", "running the Python file k.py, which code.yaml names"),
        ("fit code.csv", "running the Python file k.py, which code.csv names"),
        ("sweep -q sweep.yaml", "running the Python file k.py, which sweep.yaml names"),
    ],
)
def test_doubtful_input_runs_with_one_warning(cli, arguments, warning):
    status, _, err = cli(*arguments.split())
    assert (status, err.count("\n"), warning in err) == (0, 1, True), err


@pytest.mark.parametrize(
    "flags",
    [
        "--epochs 1 --dataset signs.svm --test plus.svm",
        "--workload k.py",
        "--workload shipped.yaml",
        "--workload closed.yaml",
    ],
)
def test_input_that_leaves_no_doubt_gets_no_warning(cli, flags):
    assert cli("-q", "se.py", *flags.split()) == (0, "", "")


def test_a_table_of_measurements_may_have_a_title():
    Path("titled.csv").write_text("Emu Chick, May, rack 2\n\nWorkload;Unit;Hardware;threads\npingpong;s;8.6;4\n")
    (row,) = read_measurements("titled.csv")
    assert (row.line, row.workload, row.flags, row.value) == (4, "pingpong", {"threads": "4"}, 8.6)
