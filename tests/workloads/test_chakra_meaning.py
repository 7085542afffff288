"""A replay obeys whatever changes a Chakra trace's meaning, or names it in a warning or a refusal."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from archsim.core import host
from archsim.core.errors import UserError
from archsim.formats.chakra import ranks as rank_files
from archsim.formats.chakra.messages import Node, NodeType, encode_metadata, encode_node
from archsim.formats.chakra.wire import delimited, field, read_varint
from tests.helpers import shared_data
from tests.workloads.chakra_rig import MB, collective, compute, groups, receive, replay, send, write

pytestmark = pytest.mark.usefixtures("cli")  # For its empty folder.
CASES = Path(__file__).parent / "chakra_cases"
# On these links a ring allreduce of M megabytes takes 2 (n - 1) / n * M milliseconds.
NET = {"bandwidth": "1GB/s", "latency": "0ns"}
PAIRS = {"1": [0, 1], "2": [2, 3]}


def milliseconds(trace="t", nodes=4, **flags):
    """Returns a replay's time in milliseconds on the links of NET, as a value that compares to within 0.1%."""
    return pytest.approx(replay(trace, nodes=nodes, **NET, **flags)["iterationTime"] * 1000, rel=1e-3)


def warnings(cli, *flags, trace="t"):
    """Runs the trace, and checks that stderr and the summary have the same warnings."""
    outcome = cli("cluster.py", "--workload", "chakra", "--trace", trace, *flags)
    assert outcome.status == 0
    rows = json.loads(Path("m5out/summary.json").read_text())["rows"]
    found = [text for label, text in rows if label == "warning"]
    assert [line.removeprefix("archsim: warning: ") for line in outcome.err.splitlines()] == found
    return found


@pytest.mark.parametrize(
    ("case", "nodes", "expected"),
    [
        ("stream-order", 2, 5 + 4 + 5),
        ("two-streams", 4, 1),
        ("ctrl-deps", 2, 1 + 1 + 1),
        ("group-attribute", 4, 4),
        ("split-group", 4, 2**28 / MB),
    ],
)
def test_a_case_takes_the_time_worked_out_by_hand(cli, case, nodes, expected):
    assert milliseconds(CASES / case, nodes) == expected
    assert warnings(cli, trace=CASES / case) == []


def test_a_recording_of_two_ranks_takes_its_recorded_time_and_longer_on_a_slower_link(cli):
    trace = shared_data("chakra") / "pytorch_two_ranks"
    fast, slow = (replay(trace, nodes=2, bandwidth=rate)["iterationTime"] for rate in ("215GB/s", "100GB/s"))
    assert fast == pytest.approx(0.14407, rel=0.02)
    assert slow - fast == pytest.approx(2 * 2**32 * (1 / 100e9 - 1 / 215e9), rel=1e-3)
    assert warnings(cli, trace=trace) == []


def test_a_recording_in_which_nothing_waits_for_the_collectives_says_so(cli):
    dangling, unawaited = warnings(cli, "--nodes", 2, trace=shared_data("chakra") / "mlcommons_pytorch")
    assert "ctrl_deps are ignored, because they dangle" in dangling
    assert "nothing in the trace waits for its collectives" in unawaited


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        # The second kernel is ready first, but keeps its place on the stream.
        ([compute(0, 3000, is_cpu_op=True), compute(1, 1000, 0, stream=7), compute(2, 1000, stream=7)], 5),
        ([compute(1, 1000, stream=7), compute(2, 1000, stream=8), compute(3, 500, stream=8)], 1.5),
        ([collective(1, 0, 4 * MB, stream=7), compute(2, 1000, stream=7)], 7),
        ([collective(1, 0, 4 * MB, stream=20), compute(2, 1000, stream=7)], 6),
        # Older converters put the stream in tid, and newer ones the launching thread.
        ([compute(0, 0, is_cpu_op=True, tid=1), collective(1, 0, 4 * MB, tid=7), compute(2, 1000, tid=7)], 7),
        ([compute(0, 0, is_cpu_op=True, tid=1), collective(1, 0, 4 * MB, tid=1), compute(2, 1000, tid=1)], 6),
        # CPU nodes all have the stream 0.
        ([compute(1, 1000, is_cpu_op=True, tid=1, stream=0), compute(2, 1000, is_cpu_op=True, tid=2, stream=0)], 1),
        # Start times put node 2 first, which then ends before the launch of node 1 does.
        (
            [
                compute(0, 3000, is_cpu_op=True),
                compute(1, 1000, 0, stream=7)._replace(start_micros=20),
                compute(2, 1000, stream=7)._replace(start_micros=10),
            ],
            4,
        ),
    ],
)
@pytest.mark.parametrize("files", [1, 4])
def test_a_stream_runs_in_order_and_streams_overlap(nodes, expected, files):
    write(*[nodes] * files)
    assert milliseconds() == expected


def test_a_receive_holds_up_its_stream():
    arrives = receive(1, 0)
    arrives.attributes["stream"] = 7
    write([send(1, 1)], [arrives, compute(2, 1000, stream=7)])
    assert milliseconds() == 2


def test_kernels_that_the_roofline_times_share_the_gpu_whatever_their_streams():
    write([compute(1, 0, num_ops=156 * 10**9, stream=7), compute(2, 0, num_ops=156 * 10**9, stream=8)])
    assert milliseconds() == 2  # An A100 at half of its 312 TFLOP/s.


def test_a_stream_listed_against_its_dependencies_follows_them(cli):
    write(*[[compute(1, 1000, 2, stream=7), collective(2, 0, 4 * MB, stream=7), compute(3, 1000, stream=7)]] * 4)
    assert milliseconds() == 8
    assert "contradicts the dependencies" in warnings(cli)[0]


@pytest.mark.parametrize(("ctrl_deps", "cause"), [((77,), "dangle"), ((2,), "form a cycle"), ((1,), "form a cycle")])
def test_ctrl_deps_that_cannot_be_obeyed_are_named(cli, ctrl_deps, cause):
    first = compute(1, 1000, is_cpu_op=True)._replace(ctrl_deps=ctrl_deps)
    write([first, compute(2, 1000)._replace(ctrl_deps=(1,))])
    assert milliseconds() == 1
    (warning,) = warnings(cli)
    assert f"ctrl_deps are ignored, because they {cause}" in warning
    assert "node 1 ('work') of t.0.et" in warning


def test_ctrl_deps_that_form_a_cycle_only_across_ranks_are_named(cli):
    write(*([receive(1, 1 - rank), send(2, 1 - rank)._replace(ctrl_deps=(1,))] for rank in range(2)))
    assert "form a cycle" in warnings(cli)[0]


@pytest.mark.parametrize("name", ["comm_group.json", "t.json", "t_comm_groups.json", "Groups.JSON"])
def test_a_file_of_groups_beside_the_trace_counts_and_is_recorded(cli, name):
    write(*[[collective(1, 0, 4 * MB)]] * 4)
    assert milliseconds() == 6
    Path(name).write_text(json.dumps(PAIRS))
    assert milliseconds() == 4
    assert "each runs in its rank's group" in warnings(cli)[0]
    assert name in {each["path"] for each in json.loads(Path("m5out/config.json").read_text())["run"]["inputs"]}


def test_other_json_files_beside_the_trace_are_left_alone():
    write(*[[collective(1, 0, 4 * MB)]] * 4)
    Path("t.json").write_text('{"id": 1, "name": "a trace as text"}')
    Path("grouped_results.json").write_text("[1.5]")
    Path("other.0.et").touch()
    Path("other_groups.json").write_text(json.dumps(PAIRS))
    assert milliseconds() == 6
    assert milliseconds(comm_groups="other_groups.json") == 4


def test_two_files_of_groups_are_refused():
    write(*[[collective(1)]] * 4)
    for name in ("comm_group.json", "groups.json"):
        Path(name).write_text(json.dumps(PAIRS))
    with pytest.raises(UserError, match="name one with --comm-groups"):
        replay()


@pytest.mark.parametrize("attribute", [{"pg_name": "1"}, {"comm_group": 1}])
def test_a_file_of_groups_shows_what_the_nodes_alone_would_hide(attribute):
    Path("comm_group.json").write_text(json.dumps(PAIRS))
    write([collective(1, **attribute)])
    with pytest.raises(UserError, match="rank 0 cannot stand for the others"):
        replay()
    write([collective(1, **attribute)], [compute(1, 1)])
    with pytest.raises(UserError, match=r"collective 1 of its group, but t\.1\.et has 0"):
        replay()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"1": [0, 1],\n}', r"comm_group\.json:2: this is not valid JSON"),
        ("[[0, 1]]", "gives each name a list of ranks"),
        ('{"1": [0, 0]}', "must be a list of different ranks"),
        ('{"1": [0, "1"]}', "must be a list of different ranks"),
        ('{"1": [0, 1], "1": [1, 0]}', "listed more than once"),
        ('{"1": [0, 1, 5]}', r"node 1 .*t\.5\.et is missing"),
        ('{"1": [1]}', "rank 0 is not in its group"),
    ],
)
def test_a_wrong_file_of_groups_is_refused(text, message):
    write(*[[collective(1, pg_name="1")]] * 2)
    Path("comm_group.json").write_text(text)
    with pytest.raises(UserError, match=message):
        replay()


def test_groups_of_one_name_must_be_the_same_or_disjoint():
    write(*([groups(3, g=members), collective(1, pg_name="g")] for members in ([0, 1], [1, 2], [1, 2])))
    with pytest.raises(UserError, match=r"t\.1\.et: node 99 .*other ranks than an earlier node"):
        replay()


def test_messages_of_different_groups_do_not_match_each_other():
    sends = [send(1, 1, size=8), send(2, 1)]
    receives = [receive(1, 0), receive(2, 0, size=8)]
    for node, name in zip(sends + receives, "abba", strict=True):
        node.attributes["pg_name"] = name
    write(sends, [*receives, compute(3, 1000, 1)])
    assert milliseconds() == 2


@pytest.mark.parametrize(("involved", "expected"), [((1, 0), 6), ((0, 1), 4), ((1, 1), 7), ((1, 0, 0), 6)])
def test_a_collective_spans_its_involved_dimensions(involved, expected):
    write(*[[collective(1, 0, 4 * MB, involved_dim=involved)]] * 8)
    assert milliseconds(nodes=8, dimensions=[4, 2]) == expected


def test_the_first_dimension_is_of_neighbouring_ranks():
    write(*[[collective(1, involved_dim=(1, 0))]] * 4)
    assert milliseconds(nodes=2, gpus_per_node=2, nvlink_bandwidth="10GB/s", dimensions=[2, 2]) == 0.1


def test_involved_dimensions_need_their_sizes():
    assert milliseconds(CASES / "involved-dim", dimensions=[2, 2]) == 2**28 / MB
    with pytest.raises(UserError, match=r"t\.0\.et: node 1 .*involved_dim is \[True, False\].*--dimensions"):
        replay(CASES / "involved-dim")
    with pytest.raises(UserError, match="makes 6 ranks"):
        replay(CASES / "involved-dim", dimensions=[3, 2])


def test_a_block_reduce_scatter_is_a_reduce_scatter():
    write(*[[collective(1, 8, 4 * MB)]] * 4)
    assert milliseconds() == 3


def test_ranks_after_the_last_gpu_run_on_the_cpu_machines():
    write([send(1, 1)], [receive(1, 0), compute(2, 1000, 1, is_cpu_op=True)])
    assert milliseconds(nodes=1, cpu_nodes=1, cpu_bandwidth="0.5GB/s") == 3
    write([compute(1, 1)], [compute(1, 1)])
    with pytest.raises(UserError, match=r"t\.1\.et: node 1 .*computes on a GPU"):
        replay(nodes=1, cpu_nodes=1)


@pytest.mark.parametrize(
    ("node", "named"),
    [
        (collective(1, comm_priority=3), "comm_priority"),
        (collective(1, comm_src=1), "comm_src"),
        (collective(1, comm_tag=1), "comm_tag"),
        (collective(1, is_cpu_op=True), "is_cpu_op"),
        (collective(1, pg_name="1", comm_group=2), "comm_group"),
        (Node(1, "load", NodeType.LOAD, attributes={"tensor_size": 8, "tensor_loc": 2}), "tensor_loc"),
        (Node(1, "untyped", NodeType.INVALID), "without a type"),
        (Node(1, "note", NodeType.METADATA, duration_micros=5), "duration of metadata"),
        (compute(1, 1, comm_size=8), "comm_size"),
        (compute(1, 0, is_cpu_op=True, num_ops=9), "num_ops"),
        (compute(1, 1)._replace(start_micros=5), "start times"),
    ],
)
def test_what_is_not_obeyed_is_named_once_with_its_first_node(cli, node, named):
    write([node], [node])
    (warning,) = warnings(cli)
    assert named in warning
    assert warning.endswith(f"node 1 ({node.name!r}) of t.0.et")


def test_a_receive_larger_than_its_send_and_a_cpus_stream_are_named(cli):
    larger = receive(1, 0)
    larger = larger._replace(attributes={**larger.attributes, "comm_size": 40 * MB})
    write([send(1, 1)], [larger, compute(2, 1, is_cpu_op=True, stream=7)])
    first, second = warnings(cli)
    assert "a larger comm_size gets only what is sent, as node 1" in first
    assert "the stream of CPU nodes is ignored" in second


def test_defaults_and_provenance_are_not_warned_of(cli):
    write([collective(1, comm_priority=0, comm_tag=0, tensor_loc=0, involved_dim=(1, 1), rf_id=4, op_schema="f()")])
    assert warnings(cli) == []


def test_unknown_attributes_share_one_short_warning(cli):
    nodes = [compute(number, 1, **{f"own{number:03}": 0}) for number in range(100)]
    Path("t.0.et").write_bytes(encode_metadata({"clock": 5}) + b"".join(map(encode_node, nodes)))
    listed = "'clock', 'own000', 'own001', 'own002', 'own003', 'own004' and 95 more"
    assert warnings(cli) == [f"unknown attributes are ignored: {listed}"]


def test_an_unknown_field_is_named(cli):
    record = encode_node(compute(1, 1))
    content = record[read_varint(record, 0)[1] :] + field(12, 2)
    Path("t.0.et").write_bytes(encode_metadata({}) + delimited(content))
    assert "field numbered 12" in warnings(cli)[0]


MEASURE = """
import archsim, archsim.objects
from archsim.core.host import peak_resident_bytes
before = peak_resident_bytes()
archsim.run("star", "chakra", trace="t", nodes=128, fold_replicas=False)
print(peak_resident_bytes() - before)
"""


def test_a_mirrored_recording_that_the_host_cannot_hold_is_refused_with_what_it_would_take(monkeypatch):
    """The dependencies take the memory here, and there are too few tasks for any other check to notice."""
    write([compute(number, 1, *range(number)) for number in range(200)])
    monkeypatch.setattr(host, "memory_bytes", lambda: 2**27)
    assert milliseconds(nodes=8, fold_replicas=False) == 0.2
    with pytest.raises(UserError, match="t, mirrored on 12,800 GPUs, with 2,560,000 tasks, needs") as refusal:
        replay(nodes=12_800, fold_replicas=False)
    estimate = float(re.search(r"needs (\S+) GiB", str(refusal.value))[1]) * 2**30 / 100
    measured = int(subprocess.run([sys.executable, "-c", MEASURE], capture_output=True, check=True).stdout)
    assert 0.9 * measured < estimate < 1.5 * measured
    with pytest.raises(UserError, match="mirrored on 128 GPUs"):
        replay(nodes=128, fold_replicas=False)
    assert milliseconds(nodes=12_800) == 0.2  # Folded, all GPUs share one copy.


def test_a_trace_that_the_host_cannot_hold_is_refused_before_all_of_it_is_read(monkeypatch):
    write(*[[compute(number, 1) for number in range(500)]] * 3)
    Path("t.3.et").write_bytes(b"\x03abc")
    monkeypatch.setattr(rank_files, "NODES_BETWEEN_CHECKS", 100)
    monkeypatch.setattr(host, "memory_bytes", lambda: 2**20)
    with pytest.raises(UserError, match=r"t, in its first [\d,]+ nodes alone, needs"):
        replay()
