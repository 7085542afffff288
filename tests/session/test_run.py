import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from archsim.stats import read_stats
from tests.helpers import PROJECT, command

QUICK = ("--samples", 100, "--epochs", 2)
RESULTS = [
    "config.dot",
    "config.ini",
    "config.json",
    "model.npy",
    "stats.json",
    "stats.txt",
    "summary.json",
    "traffic.txt",
]
SCRIPT = """\
import archsim
from archsim.objects import *
system = System(nodelet=Nodelet(), network=MessageNetwork(), workload=Svm(samples=50, epochs=2))
system.nodelet.memory = SimpleMemory()
system.nodelet.mem_side = system.nodelet.memory.port
system.nodelet.net_port = system.network.endpoints
root = Root(system=system)
archsim.instantiate()
event = archsim.simulate()
"""
DEADLOCK = """\
from archsim.program import *
@kernel
def main(locks: Array[int]) -> None:
    lock(locks, 0)
    lock(locks, 0)
def setup(memory):
    return {"locks": memory.local([0])}
"""


def contents(folder="m5out"):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def visible(folder="m5out"):
    return sorted(path.name for path in Path(folder).glob("[!.]*"))


def test_a_run_shows_progress_prints_a_summary_and_writes_its_files(cli):
    status, out, err = cli("configs/se.py", *QUICK)
    assert (status, visible()) == (0, RESULTS)
    assert re.fullmatch(r"epoch 1/2: objective .*\nepoch 2/2: objective .*\n", err)
    for label in ("simulated time", "objective", "accuracy", "migrations", "bottleneck"):
        assert re.search(rf"^{label} +\S", out, re.MULTILINE)
    assert "synthetic" in out
    assert cli("-q", "-d", "a/b", "se.py", *QUICK) == (0, "", "")
    assert visible("a/b") == RESULTS


@pytest.mark.parametrize(
    ("flags", "bottleneck"),
    [
        (["-P", "system.nodelet.memory.bandwidth=10MB/s"], "memory channels"),
        (["-P", "system.nodelet.costs.memory=300"], "cores"),
        (["-P", "system.nodelet.context_interval=2000"], "network ports"),
        (["--nodelets", 16, "-P", "system.network.topology.link_bandwidth=10MB/s"], "links between switches"),
        (["--threads", 256, "-P", "system.nodelet.threads_per_core=2"], "thread slots"),
        (["--threads", 2], "latency"),
    ],
)
def test_the_summary_names_the_resource_that_was_made_scarce(cli, flags, bottleneck):
    assert re.search(rf"^bottleneck +{bottleneck}", cli("se.py", "--samples", 512, "--epochs", 1, *flags).out, re.M)


@pytest.mark.parametrize(
    ("flags", "largest_share", "bottleneck"),
    [
        (
            "--samples 50 --epochs 1 --threads 2 -P system.nodelet.pipeline_depth=4",
            "(memory|migrating)",
            "latency: .* their own operations",
        ),
        ("--workload cuckoo --capacity 1024 --caches", "running", "too few threads: .* running"),
        (
            "--machine xeon --dataset webspam --samples 400 --epochs 1 --algorithm hogwild++",
            "synchronizing",
            "synchronisation: .* each other",
        ),
    ],
)
def test_if_nothing_is_saturated_the_bottleneck_follows_the_threads_time(cli, flags, largest_share, bottleneck):
    out = cli("se.py", *flags.split()).out
    assert re.search(f"^threads' time +{largest_share}", out, re.M)
    assert re.search(f"^bottleneck +{bottleneck}$", out, re.M)


def test_the_help_shows_a_list_as_it_is_typed(cli):
    text = " ".join(cli("cluster.py", "--workload", "recsys", "--help").out.split())
    assert "--layers N,N,... " in text
    assert "(default: 1024,512,256)" in text
    assert "(default: [])" not in text


@pytest.mark.parametrize(
    ("arguments", "files", "status", "message"),
    [
        (["se.py", "--nodelet", 4], {}, 2, "no flag --nodelet; did you mean '--nodelets'?"),
        (["se.py", "--thread=4"], {}, 2, "did you mean '--threads'?"),
        (["se.py", "--workload", "histogram", "--epochs", 1], {}, 2, "no flag --epochs"),
        (["se.py", "--machine", "emu-chik"], {}, 2, "did you mean 'emu-chick'?"),
        (["se.py", "--algorithm", "hogwlid"], {}, 2, "did you mean 'hogwild'?"),
        (["se.py", "--nodelets", 0], {}, 2, "--nodelets: '0': it must be at least 1"),
        (["se.py", "--step", "-1e-3"], {}, 2, "it must be above 0"),
        (["se.py", "--max-tick", "soon"], {}, 2, "--max-tick takes"),
        (["se.py", "-q"], {}, 2, "stands before the script's name"),
        (["--nodelets", 4, "se.py"], {}, 2, "stand after its name"),
        (["se.py", "-P", "system.nodelet[:].memory.latncy=1ns"], {}, 2, "did you mean 'latency'?"),
        (["se.py", "-P", "system.nodelet[:].memory.size=4KiB"], {}, 2, "system.workload does not fit"),
        (["se.py", "--dataset", "d"], {"d": "1 1:1\n-1 1:x\n"}, 2, "d:2: the value of index 1"),
        (["se.py", "-P", "system.network.topology=Topology"], {}, 2, "did you mean 'GraphTopology'?"),
        (["se.py", "--machine", "m.yaml"], {"m.yaml": "base: nodelets\nnodelet: {clock: 1GHz}"}, 2, "own parameter"),
        (["s.py", "--bogus"], {"s.py": SCRIPT}, 2, "s.py has no flag --bogus"),
        (["s.py"], {"s.py": SCRIPT + "raise SystemExit('no good')"}, 2, "no good"),
        (["s.py", "-P", "system.clok=1"], {"s.py": SCRIPT}, 2, "archsim: -P 'system.clok=1': system has no"),
        (["sf.py"], {}, 2, "did you mean 'se.py'?"),
        (["s.py"], {"s.py": SCRIPT.replace("Nodelet()", "Nodelet(cors=2)")}, 2, "s.py:3: Nodelet has no parameter"),
        (["s.py"], {"s.py": SCRIPT.replace("system.nodelet.mem_side", "#")}, 2, "system.nodelet.mem_side is not conn"),
        (["s.py"], {"s.py": SCRIPT.replace("Svm(samples=50, epochs=2)", "Nodelet()")}, 2, "of type Workload, not Nod"),
        (["s.py"], {"s.py": SCRIPT + "oops\n"}, 2, "s.py:10: NameError"),
        (["s.py"], {"s.py": SCRIPT.replace("archsim.instantiate()", "")}, 2, "call archsim.instantiate() first"),
        (["se.py", "--workload", "k.py"], {"k.py": DEADLOCK}, 1, "thread 1 waits at k.py:5 for the lock locks[0]"),
        (["se.py", "--workload", "k.py"], {"k.py": DEADLOCK.replace("0)", "1)")}, 1, "k.py:4: in kernel main: index 1"),
    ],
)
def test_a_failure_gives_one_message_and_leaves_the_last_results_whole(cli, arguments, files, status, message):
    cli("se.py", *QUICK)
    before = contents()
    for name, text in files.items():
        Path(name).write_text(text)
    outcome = cli(*arguments)
    assert (outcome.status, outcome.err.count("archsim: "), message in outcome.err) == (status, 1, True), outcome.err
    assert contents() == before
    assert len(list(Path("m5out").iterdir())) == len(before)


def test_a_folder_that_cannot_be_written_is_found_before_the_run(cli):
    Path("taken").write_text("mine")
    assert cli("-d", "taken", "se.py") == (2, "", "archsim: cannot write results to taken: it is a file\n")


def test_a_run_removes_the_last_runs_model_but_not_the_users_files(cli):
    cli("se.py", *QUICK)
    Path("m5out/notes.txt").write_text("mine")
    cli("se.py", "--workload", "histogram", "--size", 100)
    assert visible() == [
        "config.dot",
        "config.ini",
        "config.json",
        "notes.txt",
        "stats.json",
        "stats.txt",
        "summary.json",
    ]


def test_max_tick_takes_ticks_or_a_time(cli):
    for limit in ("20us", "20000000", "2e7"):
        assert "stopped before the workload's end" in cli("se.py", *QUICK, "--max-tick", limit).out
        assert read_stats("m5out/stats.txt")[0]["simTicks"] == 20_000_000


def test_a_script_dumps_resets_and_instantiates_again(cli):
    windows = "archsim.simulate(10**6)\narchsim.stats.dump()\narchsim.stats.reset()\nevent = archsim.simulate()"
    again = "system.clock = '2GHz'\narchsim.instantiate()\narchsim.simulate()\narchsim.stats.dump()\n"
    Path("s.py").write_text(SCRIPT.replace("event = archsim.simulate()", windows) + again)
    assert cli("s.py").status == 0
    (first, second), (faster,) = read_stats("m5out/stats.txt"), read_stats("m5out/sim2/stats.txt")
    assert first["simTicks"] == 10**6 == second["finalTick"] - second["simTicks"]
    assert faster["simTicks"] < second["finalTick"]


@pytest.mark.parametrize("parser", ["", "archsim.ScriptParser().parse_args()\n"])
def test_every_script_takes_the_common_flags(cli, parser):
    Path("s.py").write_text(SCRIPT.replace("root =", f"{parser}root =") + "while True: archsim.simulate(10)\n")
    assert cli("s.py", "--seed", 5, "-P", "system.nodelet.cores=4", "--max-tick", "1us").status == 0
    assert {"seed=5", "cores=4"} <= set(Path("m5out/config.ini").read_text().split())
    assert read_stats("m5out/stats.txt")[0]["simTicks"] == 10**6


def test_a_script_that_reads_its_arguments_keeps_them(cli):
    own = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--seed')\nprint(p.parse_args().seed)\n"
    Path("s.py").write_text(own + SCRIPT)
    assert cli("-q", "s.py", "--seed", "mine") == (0, "mine\n", "")


def test_simulations_that_run_side_by_side_are_each_saved_at_their_end(cli):
    second = SCRIPT.replace("event = archsim.simulate()", "archsim.simulate()\nfirst.simulate()")
    Path("s.py").write_text(
        SCRIPT.replace("archsim.instantiate()\nevent = archsim.simulate()", "first = archsim.instantiate()") + second
    )
    assert cli("s.py").status == cli("diff", "m5out", "m5out/sim2").status == 0


def test_a_script_that_runs_nothing_says_so(cli):
    Path("s.py").write_text(SCRIPT.partition("archsim.instantiate")[0])
    assert "did not call instantiate()" in cli("s.py").err
    Path("s.py").write_text(SCRIPT + "raise SystemExit(2)")
    assert (cli("s.py").status, Path("m5out").exists()) == (2, False)
    Path("s.py").write_text(SCRIPT.partition("event")[0] + "import os; os.mkdir('other'); os.chdir('other')")
    assert "did not call simulate()" in cli("s.py").out
    assert visible("../m5out") == RESULTS


def test_plain_python_can_run_a_script(tmp_path):
    script = [sys.executable, PROJECT / "configs/se.py", *map(str, QUICK)]
    assert b"bottleneck" in subprocess.run(script, cwd=tmp_path, capture_output=True, check=True).stdout
    assert visible(tmp_path / "m5out") == RESULTS


@pytest.mark.parametrize("looping", [False, True])
def test_ctrl_c_writes_the_statistics_so_far_and_exits_130(tmp_path, looping):
    endless = SCRIPT.replace("samples=50, epochs=2", "epochs=10**6") + "while True: archsim.simulate()\n" * looping
    (tmp_path / "s.py").write_text(endless)
    with subprocess.Popen(
        [sys.executable, "-m", "archsim", "s.py"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits SIG_IGN.
    ) as process:
        assert process.stderr.readline().startswith("epoch 1/")
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in err, "interrupted" in out) == (130, False, True)
    (values,) = read_stats(tmp_path / "m5out/stats.txt")
    assert 1 <= values["system.workload.epochs"] < 10**6
    assert np.load(tmp_path / "m5out/model.npy").any()


def test_runs_are_identical_across_folders_and_hash_seeds(tmp_path):
    outputs = []
    for folder, hash_seed in (("one", "1"), ("another one/deeper", "2")):
        (tmp_path / folder).mkdir(parents=True)
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        assert command("se.py", "--nodelets", 40, *QUICK, cwd=tmp_path / folder, env=environment).returncode == 0
        files = {name: (tmp_path / folder / "m5out" / name).read_bytes() for name in RESULTS}
        outputs.append({name: re.sub(rb'(?m)^ *"?host.*', b"", data) for name, data in files.items()})
    assert outputs[0] == outputs[1]


def test_help_shows_the_flags_of_the_chosen_machine_and_workload():
    text = command("se.py", "--machine", "emu-design", "--workload", "histogram", "--help").stdout
    assert "--threads-per-nodelet" in text
    assert "300MHz" in text
    assert "--epochs" not in text
