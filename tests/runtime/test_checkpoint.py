import json
import random
import shutil
import signal
import subprocess
import sys
import zipfile
from collections import deque
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import archsim
from archsim.core.errors import ConfigError, InputError
from archsim.machines.catalog import MACHINES
from archsim.machines.channel import ChannelMachine
from archsim.machines.cluster import ClusterMachine
from archsim.objects import GraphTopology, MemCtrl, MemSideCache, Root, Svm, TracePlayer
from archsim.plugin import Packet
from archsim.runtime.checkpoint import archive
from archsim.runtime.checkpoint.codec import Decoder, Encoder
from archsim.runtime.checkpoint.manifest import Checkpoint
from archsim.stats import read_stats
from archsim.workloads.catalog import WORKLOADS
from tests.helpers import PROJECT, Program, build, fitting_pairs, simulated
from tests.nodelet.test_against_simpy import crowd

QUICK = ("se.py", "--samples", 100, "--epochs", 3, "--threads", 40)
TWIN = (PROJECT / "docs/example-plugin/twin.py", *QUICK[1:])


def outcome(instance):
    values = simulated(instance.stats())  # First, since reused collectives are credited when statistics are read.
    return values, [array.tobytes() for workload in instance.workloads for array in workload.state_arrays().values()]


def assert_restores(make, shares, folder, end=None):
    """Cuts a run at two ticks, with a new tree each time, and compares its end with an uninterrupted run's."""
    whole = archsim.instantiate(root=make())
    whole.simulate(end)
    instance, executed = archsim.instantiate(root=make()), 0
    for tick in sorted(int(share * whole.now) for share in shares):
        instance.simulate(tick - instance.now)
        executed += instance.queue.executed
        archsim.checkpoint(folder)
        before, instance = outcome(instance), archsim.instantiate(folder, root=make())
        assert (instance.now, instance.queue.executed, outcome(instance)) == (tick, 0, before)
    instance.simulate(end and end - instance.now)
    assert outcome(instance) == outcome(whole)
    assert executed + instance.queue.executed == whole.queue.executed  # No event ran twice.


def training():
    return build(Svm(samples=100, epochs=3), 10, {"nodelet.threads_per_core": 3}, "emu-chick").root


def mixed():
    """Locks, barriers, posted updates, spawns, random numbers and full run queues."""
    program = Program(crowd, lambda m: (m.striped([0] * 40), m.replicated([0] * 5), m.striped([0] * 4), 20))
    return build(program, 3, {"nodelet.threads_per_core": 2, "nodelet.time_slice": 40, "clock": "733MHz"}).root


def cached():
    """Few MSHRs and short queues, so that requests are refused, held and half cut at every level."""
    cache = MemSideCache(
        size="2KiB", assoc=2, mshrs=3, write_buffers=1, prefetcher="indirect", replacement_policy="random"
    )
    machine = MACHINES.load("emu-chick")
    machine.nodelets, machine.caches, machine.cache = 2, True, cache
    machine.memory = MemCtrl(dram="DDR4_1600_1x8", read_buffer_size=5, write_buffer_size=12)
    system = machine.build()
    system.workload = Svm(samples=60, epochs=2)
    return Root(system=system)


def replaying():
    player = TracePlayer(requests=20_000, warmup=500, request_size=128, outstanding=100)
    return Root(system=ChannelMachine(caches=True, prefetcher="stride", replacement_policy="srrip").build(player))


def ring():
    flags = {"algorithm": "hogwild++", "token": "sparse", "clusters": 2, "tau1": 20, "track_objective": True}
    return build(Svm(samples=60, features=200, epochs=2, target_objective=1, **flags), 4, machine="emu-chick").root


@pytest.mark.parametrize("make", [training, mixed, cached, replaying, ring])
@settings(max_examples=10)
@given(st.lists(st.floats(0, 1), min_size=2, max_size=2))
def test_a_run_restored_twice_at_any_ticks_ends_the_same(tmp_path_factory, make, shares):
    assert_restores(make, shares, tmp_path_factory.mktemp("checkpoint"))


@pytest.mark.parametrize(("machine", "workload"), fitting_pairs())
def test_every_machine_and_workload_can_be_restored(tmp_path, machine, workload):
    def make():
        system = MACHINES.load(machine).running(job := WORKLOADS.load(workload)).build()
        system.workload = job
        if workload in ("stream", "chase"):
            system.workload.threads, system.workload.elements = 100, 100_000
        if workload in ("bfs", "pagerank", "triangles", "gups"):
            system.workload.scale = 6
        return Root(system=system)

    on_cluster = isinstance(MACHINES.load(machine), ClusterMachine)
    assert_restores(
        make,
        [0.17, 0.61],
        tmp_path,
        end=(3000 if on_cluster else 1 if machine in ("xeon", "multicore") else 50) * 10**8,
    )


def test_a_cluster_restores_under_shared_links_and_under_another_bandwidth(cli):
    job = "cluster.py", "--op", "alltoall", "--skew", 0.9, "--background", 0.3, "--iterations", 2
    assert cli("-d", "whole", *job, "--checkpoint-at", "9ms").status == 0
    assert cli("-d", "rest", *job, "--restore", "whole/checkpoint").status == cli("diff", "whole", "rest").status == 0
    job = "cluster.py", "--op", "alltoall", "--size", "1GB", "--latency", "0s"  # It takes 70 ms.
    cli("-d", "fast", *job, "--checkpoint-at", "30ms")
    assert cli("-d", "slow", *job, "--bandwidth", "50Gb/s", "--restore", "fast/checkpoint").status == 0
    (values,) = read_stats("slow/stats.json")
    assert values["simSeconds"] == pytest.approx(0.03 + 2 * 0.04)
    assert values["system.network.linkUtilization::node0-switch"] == pytest.approx(1)


@pytest.mark.parametrize("script", [QUICK, TWIN, ("examples/ring.py", "-P", "system.workload.samples=300")])
def test_the_flags_restore_statistics_dumps_and_model(cli, script):
    assert cli("-d", "whole", *script, "--stats-period", "100us", "--checkpoint-at", "200us").status == 0
    cli("-d", "middle", *script, "--restore", "whole/checkpoint", "--max-tick", "450us", "--checkpoint-dir", "second")
    assert cli("-d", "end", *script, "--restore", "second").status == 0
    assert len(read_stats("middle/stats.txt")) == 5 < len(read_stats("end/stats.txt"))
    assert cli("diff", "whole", "end").status == 0
    assert Path("whole/model.npy").read_bytes() == Path("end/model.npy").read_bytes()


def test_other_timing_applies_from_the_checkpoint_on(cli):
    slow = ("-P", "system.nodelet.memory.latency=3us", "-P", "system.nodelet.costs.memory=9", "--clock", "100MHz")
    cli("-d", "fast", *QUICK, "--checkpoint-at", "1.5ms")
    cli("-d", "slow", *QUICK, *slow)
    assert cli("-d", "mixed", *QUICK, *slow, "--restore", "fast/checkpoint").status == 0
    fast, mixed, slow = (read_stats(f"{name}/stats.txt")[0] for name in ("fast", "mixed", "slow"))
    assert fast["simTicks"] < mixed["simTicks"] < slow["simTicks"]
    assert mixed["system.workload.epochSeconds::1"] == fast["system.workload.epochSeconds::1"] < 0.0015
    assert mixed["system.memOps"] == fast["system.memOps"]


def test_a_graphs_latencies_are_timing_and_its_edges_structure(tmp_path):
    def make(graph, latency):
        machine = MACHINES.load("emu-chick")
        nx.set_edge_attributes(graph, latency, "latency")
        machine.network.topology = GraphTopology(graph=graph, bandwidth="1GB/s")
        system = machine.build()
        system.workload = Svm(samples=20)
        return Root(system=system)

    archsim.instantiate(root=make(nx.cycle_graph(8), "1ns")).checkpoint(tmp_path)
    assert archsim.instantiate(tmp_path, root=make(nx.cycle_graph(8), "9ns")).simulate().getCode() == 0
    with pytest.raises(InputError, match=r"system\.network\.topology\.graph was"):
        archsim.instantiate(tmp_path, root=make(nx.path_graph(8), "1ns"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--nodelets", 9], "system.nodelet8 was added"),
        (["--nodelets", 7], "system.nodelet7 was removed"),
        (["-P", "system.nodelet3.cores=2"], "system.nodelet3.cores was 1 and is 2"),
        (["--epochs", 4], "system.workload.epochs was 3 and is 4"),
        (["--seed", 1], "root.seed was 0 and is 1"),
        (["-P", "tick=2ps"], "root.tick was '1ps' and is '2ps'"),
        (["--max-tick", 5], "--max-tick is before the restored checkpoint's tick"),
    ],
)
def test_another_structure_is_refused_by_name(cli, flags, message):
    cli(*QUICK, "--checkpoint-at", "1us")
    status, _, err = cli(*QUICK, *flags, "--restore", "m5out/checkpoint")
    assert (status, message in err) == (2, True), err


DRAM = ("--mem-type", "DDR4_1600_1x8", "-P", "system.nodelet.memory.read_buffer_size=1", "--nodelets", 1)
SMALL = ("--caches", "--cache-size", "1KiB", "--prefetcher", "tagged", "-P", "system.nodelet.cache.mshrs=2")


@pytest.mark.parametrize("at", ["97us", "201us", "333us"])
@pytest.mark.parametrize("memory", [(), (*DRAM, "-P", "system.nodelet.memory.dram.tRCD=900ns")])
@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ((), SMALL, "was added"),
        (SMALL, ("--caches", "--cache-size", "4KiB"), "has changed"),
        (
            SMALL,
            ("--caches", "--cacheline-size", 8, "--replacement-policy", "fifo", "--monitor", "mem-side"),
            "has changed",
        ),
    ],
)
def test_a_cache_may_be_added_or_changed_and_starts_cold(cli, at, memory, before, after, said):
    cli("-d", "first", *QUICK, *memory, *before, "--max-tick", at, "--checkpoint-dir", "warm")
    status, out, err = cli(*QUICK, *memory, *after, "--restore", "warm")
    notice = f" {said} since the checkpoint, so it starts cold"
    assert (status, notice in out, notice in err) == (0, True, True), err
    first, rest = (read_stats(f"{name}/stats.txt")[0] for name in ("first", "m5out"))
    assert (rest["system.workload.epochs"], rest["finalTick"] - rest["simTicks"]) == (3, first["simTicks"])
    assert 0 <= rest["system.cacheAccesses"] - rest["system.memOps"] <= 40  # Those that had been refused.


def test_a_restore_may_shorten_a_full_write_queue_and_a_monitor_says_what_it_has_missed(cli):
    Path("t").write_text("".join(f"{n * 64:#x} WRITE {n + n // 60 * 10_000}\n" for n in range(120)))
    cli("replay.py", "t", "--monitor", "cpu-side", "--checkpoint-at", "4us", "--checkpoint-dir", "c")
    shorter = "-P", "system.mem_ctrl.write_buffer_size=32"
    status, out, _ = cli("replay.py", "t", "--monitor", "cpu-side", "--restore", "c", *shorter)
    assert (status, "120 writes" in out, "records only the requests that follow" in out) == (0, True, True)


def test_a_cache_that_is_unchanged_stays_warm_and_one_cannot_be_removed(cli):
    cli("-d", "whole", *QUICK, *SMALL, "--checkpoint-at", "100us")
    assert "cold" not in cli(*QUICK, *SMALL, "--restore", "whole/checkpoint").err
    assert cli("diff", "whole", "m5out").status == 0
    assert "system.nodelet0.cache was removed" in cli(*QUICK, "--restore", "whole/checkpoint").err


def test_a_data_file_may_move_but_not_change(cli):
    Path("a").write_text("1 1:1\n-1 2:1\n")
    cli("se.py", "--dataset", "a", "--checkpoint-at", "1us")
    Path("a").rename("b")
    assert cli("se.py", "--dataset", "b", "--restore", "m5out/checkpoint").status == 0
    Path("b").write_text("1 1:1\n-1 2:3\n")
    assert "system.workload.dataset was" in cli("se.py", "--dataset", "b", "--restore", "m5out/checkpoint").err


def test_an_edited_kernel_is_refused(cli):
    source = (PROJECT / "workloads/histogram.py").read_text()
    Path("k.py").write_text(source)
    cli("se.py", "--workload", "k.py", "--size", 999, "--checkpoint-at", "1us")
    Path("k.py").write_text(source.replace("keys[k], 1)", "keys[k], 2)"))
    assert (
        "has another program" in cli("se.py", "--workload", "k.py", "--size", 999, "--restore", "m5out/checkpoint").err
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    instance = archsim.instantiate(root=training())
    instance.simulate(10**8)
    instance.checkpoint(folder)
    return folder / "checkpoint.zip"


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_cut_or_a_flipped_bit_anywhere_is_refused(saved, share, cut):
    content = bytearray(saved.read_bytes())
    at = int(share * len(content))
    content[at] ^= 4
    (saved.parent / "bad").write_bytes(content[:at] if cut else content)
    with pytest.raises(InputError, match="cut off or damaged"):
        archive.read(saved.parent / "bad")


def test_a_checkpoint_has_a_version_and_no_pickles(saved, tmp_path):
    with zipfile.ZipFile(saved) as file:
        assert json.loads(file.read("manifest.json"))["version"] == 2
        arrays = [np.load(file.open(n), allow_pickle=False) for n in file.namelist() if n != "manifest.json"]
    assert len(arrays) > 50
    archive.write(tmp_path, Checkpoint({"version": 3}, {}))
    with pytest.raises(InputError, match="reads versions 1 to 2 of checkpoints, not 3"):
        archive.read(tmp_path)


def test_a_kill_while_writing_leaves_the_older_checkpoint_whole(saved, tmp_path):
    shutil.copy(saved, tmp_path)
    dies_writing = (
        "import os, sys, numpy; from archsim.runtime.checkpoint import archive as c\n"
        "checkpoint = c.read(sys.argv[1]); save = numpy.save\n"
        "numpy.save = lambda *a, **k: (save(*a, **k), os.kill(os.getpid(), 9))\n"
        "c.write(sys.argv[1], checkpoint)"
    )
    assert subprocess.run([sys.executable, "-c", dies_writing, tmp_path], check=False).returncode == -signal.SIGKILL
    assert (tmp_path / "checkpoint.zip").read_bytes() == saved.read_bytes()
    assert archsim.instantiate(tmp_path, root=training()).now == 10**8


def test_a_python_models_state_keeps_its_types():
    value = {(1, "a"): [deque([Packet(8, tag=3)]), {2**70}, Fraction(1, 3), None, True, float("inf")]}
    assert repr(through_json(value)) == repr(value)


def through_json(value):
    return Decoder({}).decode(json.loads(json.dumps(Encoder().encode(value))))


def test_generators_go_on_and_shared_objects_stay_shared():
    request = {"hits": [0]}
    value = [random.Random(1), np.random.default_rng(1), {7: request}, (request, request["hits"])]
    first, second, table, event = through_json(value)
    assert (first.random(), second.random()) == (value[0].random(), value[1].random())
    assert table[7] is event[0]
    assert table[7]["hits"] is event[1]


@pytest.mark.parametrize(
    ("value", "change"),
    [
        (random.Random(1), lambda stream: stream.random()),
        (np.random.default_rng(1), lambda stream: stream.random()),
        (SimpleNamespace(count=0, hook=lambda: None), lambda box: setattr(box, "count", 1)),
        ([np.zeros(2000)], lambda arrays: arrays[0].put(1000, 1)),
    ],
)
def test_a_change_to_any_undeclared_attribute_is_noticed(tmp_path, value, change):
    root = training()
    root.system.workload._mine = value
    archsim.instantiate(root=root).checkpoint(tmp_path)
    change(value)
    with pytest.raises(ConfigError, match=r"system\.workload\._mine has changed"):
        archsim.checkpoint(tmp_path)


def test_restoring_a_finished_run_says_that_timing_no_longer_matters(cli):
    cli(*QUICK, "--checkpoint-dir", "warm")
    assert "had ended before the checkpoint" in cli(*QUICK, "--restore", "warm", "--clock", "1MHz").err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('state = ("_free",)', "", "memory._free has changed, so list it in PythonBanks.state"),
        ('("_free",)', '("_free")', "with the comma"),
        ("[0] * self.banks", "[0] * self.banks + [print]", "memory._free cannot be saved in a checkpoint"),
    ],
)
def test_state_that_would_be_lost_is_refused(cli, old, new, message):
    Path("s.py").write_text(TWIN[0].read_text().replace(old, new))
    assert message in cli("s.py", *QUICK[1:], "--checkpoint-at", "200us").err


def test_a_checkpoint_that_the_run_never_reaches_is_reported(cli):
    assert "no checkpoint was written" in cli(*QUICK, "--checkpoint-at", "1s").err
    assert "after --max-tick" in cli(*QUICK, "--checkpoint-at", "1s", "--max-tick", 5).err
    assert "no checkpoint to read" in cli(*QUICK, "--restore", "nowhere").err
