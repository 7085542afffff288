"""Chakra traces: the wire format against protobuf, replays against hand calculations, and exports."""

import gzip
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, proto

from archsim.cluster import STORAGE, cpu_node, disk_of, gpu, host_of
from archsim.core.errors import UserError
from archsim.formats.chakra import ranks as rank_files
from archsim.formats.chakra.messages import Node, NodeType, encode_metadata, encode_node
from archsim.formats.chakra.ranks import read_trace
from archsim.workloads.chakra import export
from tests.cluster.rig import B, seconds, stats
from tests.helpers import PROJECT, shared_data
from tests.workloads.chakra_rig import MB, collective, compute, groups, receive, replay, send, write

pytestmark = pytest.mark.usefixtures("cli")  # For its empty folder.
INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint", "sint", "fixed", "sfixed") for bits in (32, 64)]
KINDS = ["double", "float", *INTEGERS, "bool", "string", "bytes"]


@pytest.fixture(scope="module")
def schema():
    """Returns protobuf's own classes for the metadata and for a node."""
    file = descriptor_pb2.FileDescriptorProto(name="et.proto", syntax="proto3")

    def declare(name, *fields):
        message = file.message_type.add(name=name)
        for number, label, kind in fields:
            field = message.field.add(name=label, number=number, label=3 if kind.endswith("*") else 1)
            if (kind := kind.rstrip("*")) in KINDS:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            else:
                field.type = field.TYPE_MESSAGE
                field.type_name = f".{kind}"
        return message

    values = []
    for n, kind in enumerate(KINDS):
        declare(f"List{n}", (1, "values", f"{kind}*"))
        values += [(3 + 2 * n, f"{kind}_val", kind), (4 + 2 * n, f"{kind}_list", f"List{n}")]
    attribute = declare("Attribute", (1, "name", "string"), (2, "doc", "string"), *values)
    attribute.oneof_decl.add(name="value")
    for field in attribute.field[2:]:
        field.oneof_index = 0
    declare("Inputs", (1, "values", "string"))
    declare("Metadata", (1, "version", "string"), (2, "attr", "Attribute*"))
    plain = (1, "id", "uint64"), (2, "name", "string"), (3, "type", "int32"), (7, "micros", "uint64")
    lists = (4, "ctrl_deps", "uint64*"), (5, "data_deps", "uint64*"), (10, "attr", "Attribute*")
    declare("Node", *plain, *lists, (8, "inputs", "Inputs"))
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in ("Metadata", "Node")]


def agrees_with_protobuf(schema, rank):
    """Returns whether the protobuf library reads the same metadata and nodes from a rank's file as we did."""

    def plain(attributes):
        values = {each.name: getattr(each, each.WhichOneof("value")) for each in attributes}
        return {name: tuple(value.values) if hasattr(value, "values") else value for name, value in values.items()}

    data = rank.path.read_bytes()
    stream = io.BytesIO(gzip.decompress(data) if rank.path.suffix == ".gz" else data)
    assert plain(proto.parse_length_prefixed(schema[0], stream).attr).items() <= rank.metadata.items()
    theirs = iter(lambda: proto.parse_length_prefixed(schema[1], stream), None)
    return [(n.id, n.name, n.type, tuple(n.data_deps), n.micros, plain(n.attr)) for n in theirs] == [
        node[:6] for node in rank.nodes
    ]


def test_every_kind_of_attribute_reads_as_protobuf_wrote_it(schema):
    node = schema[1](name="all", type=4, ctrl_deps=[7], micros=2**40)
    special = {"double": 0.1, "float": 0.5, "bool": True, "string": "é", "bytes": b"\xff"}
    for kind in KINDS:
        value = special.get(kind, 300 if kind[0] in "uf" else -300)
        node.attr.add(name=kind, doc="ignored", **{f"{kind}_val": value})
        node.attr.add(name=f"{kind}s", **{f"{kind}_list": {"values": [value, value]}})
    with Path("t.0.et").open("wb") as file:
        for message in (schema[0](version="1"), node):
            proto.serialize_length_prefixed(message, file)
    assert agrees_with_protobuf(schema, read_trace("t")[0])


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("astra_allreduce_4npus/all_reduce", 2 * 3 * 2**20),
        ("astra_alltoall_4npus/all_to_all.2.et", 3 * 2**20),
        ("astra_ring_sendrecv_8npus", 8 * 14 * 2**17),
        ("mlcommons_pytorch", 2 * 7 * 102_228_128 + 7 * 212_904),
    ],
)
def test_published_traces_replay(schema, name, sent):
    trace = shared_data("chakra") / name
    assert all(agrees_with_protobuf(schema, rank) for rank in read_trace(trace))
    assert replay(trace)["network.bytesSent"] == pytest.approx(sent, rel=1e-4)


def test_dependencies_may_point_forward_and_messages_match_by_tag():
    write(
        [send(1, 1, 0, tag=5), compute(0, 100), send(2, 1, size=8, tag=6)],
        [receive(0, 0, size=8, tag=6), receive(1, 0, tag=5), compute(2, 50, 1)],
    )
    assert replay()["iterationTime"] == pytest.approx(150e-6 + MB / B + 2e-6)


@pytest.mark.parametrize("ranks", [1, 4])
def test_only_the_operations_of_one_thread_take_turns(ranks):
    wrapper = Node(3, "c10d::allreduce_", NodeType.COLLECTIVE, (), 30, {"is_cpu_op": True, "tid": 1})
    write(*[[compute(1, 100, is_cpu_op=True, tid=1), compute(2, 100, is_cpu_op=True, tid=2), wrapper]] * ranks)
    assert replay(nodes=1, gpus_per_node=4)["iterationTime"] == pytest.approx(130e-6)


def test_the_roofline_times_a_node_without_a_duration_or_when_asked():
    modelled = seconds(lambda graph: graph.compute(gpu(0), flops=1e12, size=MB))
    write([compute(0, 0, num_ops=10**12, tensor_size=MB), compute(1, 7, num_ops=10**12)])
    assert replay()["iterationTime"] == pytest.approx(modelled + 7e-6)
    assert replay(roofline=True)["iterationTime"] == pytest.approx(2 * modelled)


@pytest.mark.parametrize(
    ("kind", "op", "size"),
    [(0, "allreduce", MB), (2, "allgather", 4 * MB), (7, "reduce-scatter", MB), (9, "allreduce", 1)],
)
def test_a_collective_waits_for_its_last_rank(kind, op, size):
    write(*([compute(1, 10 * rank), collective(rank + 2, kind, MB, 1)] for rank in range(4)))
    alone = seconds(lambda graph: graph.collective(op, np.arange(4), size))
    assert replay()["iterationTime"] == pytest.approx(30e-6 + alone)


@pytest.mark.parametrize("described", [[], [groups(4, g0=[0, 2], g1=[1, 3], all=[])]])
def test_groups_run_side_by_side(described):
    write(*([*described, collective(0, pg_name=f"g{rank % 2}")] for rank in range(4)))
    assert replay()["iterationTime"] == seconds(lambda graph: graph.collective("allreduce", [0, 2], MB))


def test_rank_0_alone_runs_as_if_all_had_its_file_and_the_files_are_recorded(cli):
    nodes = [groups(8, all=[]), compute(0, 10), collective(1, 2, MB, 0, pg_name="all"), compute(2, 5, 1)]
    write(nodes)
    assert "mirrored on all 8 GPUs" in cli("cluster.py", "--workload", "chakra", "--trace", "t").out
    mirrored = replay(nodes=8)
    write(*[nodes] * 8)
    assert all(replay(nodes=8)[name] == mirrored[name] for name in ("iterationTime", "tasksRun", "network.bytesSent"))
    assert cli("cluster.py", "--workload", "chakra", "--trace", "t").status == 0
    inputs = json.loads(Path("m5out/config.json").read_text())["run"]["inputs"]
    assert {each["path"] for each in inputs} >= {f"t.{rank}.et" for rank in range(8)}


@pytest.mark.parametrize(
    ("ranks", "message"),
    [
        ([], "t: there is no Chakra trace"),
        (
            [[collective(1)], None, [collective(1)]],
            r"t.0.et: node 1 \('collective'\): it needs rank 1, but t.1.et is missing",
        ),
        ([None, [compute(1, 1)]], "t.0.et: the file of rank 0 is missing"),
        ([[send(4, 1)]], "t.0.et: node 4 .*t.1.et is missing"),
        ([[groups(3, all=[])]] * 2, "t.0.et: node 99 .*3 ranks, but t.2.et is missing"),
        ([[groups(4, all=[], g=[0, 2]), collective(1, pg_name="g")]], "t.0.et: node 1 .*t.2.et is missing"),
        ([[collective(1)], [collective(2, 5)]], "t.1.et: node 2 .*broadcast .* allreduce .* node 1 .* of t.0.et"),
        ([[collective(1)], [collective(2, 0, 8)]], "t.1.et: node 2 .*8 bytes here"),
        ([[collective(1), collective(2)], [collective(1)]], "t.0.et: node 2 .*t.1.et has 1"),
        ([[collective(1, 77)]], "node 1 .*comm_type is 77"),
        ([[collective(1, 0, -1)]], "node 1 .*comm_size is -1"),
        ([[send(1, 1)], [receive(2, 0, tag=1)]], "t.0.et: node 1 .*t.1.et has no receive"),
        ([[send(1, 1)], [receive(2, 0, size=8)]], "t.1.et: node 2 .*receives 8 bytes"),
        ([[compute(1, 1, 2)]], "t.0.et: node 1 .*needs node 2"),
        ([[compute(1, 1), compute(1, 1)]], "t.0.et: node 1 .*same id"),
        ([[compute(1, 1, 2), compute(2, 1, 1)]], r"cycle:\n.*t.0.et, node 1.*t.0.et, node 2"),
        ([[compute(1, 2**60)]], "t.0.et, node 1: its seconds"),
        ([[compute(1, 1)]] * 9, "9 ranks, and the cluster 8 GPUs"),
    ],
)
def test_mistakes_name_the_file_and_the_node(ranks, message):
    write(*ranks)
    with pytest.raises(UserError, match=message):
        replay()


def test_a_cut_off_or_oversized_file_names_its_last_whole_node(monkeypatch):
    write([compute(1, 1), compute(2, 1)])
    whole = Path("t.0.et").read_bytes()
    monkeypatch.setattr(rank_files, "MAX_NODES", 1)
    for data, message in [
        (whole[:-1], "after node 1 .*cut off at offset"),
        (gzip.compress(whole, mtime=0)[:-9], "compressed file is cut off"),
        (whole, "after node 2 .*limit of 1 nodes"),
        (b"\x03abc", "not a Chakra trace"),
        (b"", "the file is empty"),
    ]:
        Path("t.0.et").write_bytes(data)
        with pytest.raises(UserError, match=f"t.0.et: .*{message}"):
            read_trace("t")


def mixed(graph):
    """Fills a graph with a little of everything that an export must handle."""
    graph.iterations = 4
    gpus = gpu(np.arange(4))
    lane = graph.lanes()
    step = graph.compute(gpus, "100.4us", flops=1e9, name="step")
    push = graph.transfer(gpus, cpu_node(0), MB + 1, parts=3, lane=lane, priority=-gpus, weight=2, after=step)
    summed = graph.sum(cpu_node(0), MB, after=list(push))
    graph.transfer(gpu(1), host_of(1), MB, after=summed)
    graph.delay("1ms", repeat=0)
    last = [
        graph.collective("allgather", [3, 1], MB, after=summed, algorithm="direct"),
        graph.collective("alltoall", gpus, 1000 * np.arange(16).reshape(4, 4), after=step),
        graph.collective("sendrecv", gpus, MB, parts=2),
        graph.receive(gpu(2), gpu(0)),
    ]
    graph.send(gpu(0), gpu(2), MB, after=step[0])
    graph.wait(step, end := graph.delay("3us", after=last), lag=1)
    graph.measure(end, warmup=1, samples=10)


TRAINING = {"model_size": "20MB", "iterations": 2}
SERVERS = TRAINING | {"cpu_nodes": 2, "partitions": 2}


@pytest.mark.parametrize(
    ("workload", "flags"),
    [
        ("collective", {"op": "reduce-scatter", "groups": 2, "iterations": 3}),
        ("data-parallel", {"model": "vgg16", "iterations": 2}),
        ("data-parallel", SERVERS | {"sync": "byteps"}),
        ("data-parallel", SERVERS | {"sync": "ps"}),
        ("data-parallel", SERVERS | {"sync": "ps", "consistency": "async", "iterations": 4}),
        ("pipeline", {"model": "vgg16", "schedule": "1f1b", "iterations": 12}),
        ("pipeline", {"model": "vgg16", "schedule": "gpipe", "iterations": 2}),
        (mixed, {"cpu_nodes": 1}),
    ],
)
def test_an_export_replays_exactly_and_is_whole_without_its_extras(cli, schema, workload, flags):
    original = stats(workload, nodes=4, trace_out="job.graph", **flags)
    assert cli("trace", "convert", "job.graph", "t", "--to", "chakra").status == 0
    assert all(agrees_with_protobuf(schema, rank) for rank in read_trace("t"))
    again = replay(nodes=4, cpu_nodes=flags.get("cpu_nodes", 0))
    assert original["iterationTime"] > 0
    assert all(again[name] == original[name] for name in ("iterationTime", "simTicks", "network.bytesSent"))
    plain = replay(extras=False)
    if "consistency" not in flags:
        assert plain["network.bytesSent"] == pytest.approx(original["network.bytesSent"], rel=1e-3)
    if workload == "collective" or flags.get("model"):
        assert plain["simTicks"] == pytest.approx(original["simTicks"], rel=0.05)


def test_disks_and_the_storage_are_stores_and_loads(cli):
    def fill(graph):
        graph.transfer(disk_of(1), host_of(1), MB, after=graph.transfer(gpu(1), STORAGE, MB))

    original = seconds(fill, "ndv5", trace_out="job.graph")
    assert cli("trace", "convert", "job.graph", "t", "--to", "chakra").status == 0
    assert [[node.type for node in rank.nodes] for rank in read_trace("t")] == [[], [NodeType.STORE, NodeType.LOAD]]
    assert replay(machine="ndv5")["iterationTime"] == original


def test_a_refused_export_leaves_the_folder_as_it_was(cli, monkeypatch):
    stats(mixed, nodes=4, cpu_nodes=1, trace_out="job.graph")
    Path("old.5.et").touch()
    assert "old.5.et would pass for" in cli("trace", "convert", "job.graph", "old", "--to", "chakra").err
    assert "not a task graph" in cli("trace", "convert", __file__, "t", "--to", "chakra").err
    for limit in ("MAX_DEPENDENCIES", "MAX_NODES"):
        monkeypatch.setattr(export, limit, 200)
        assert "the limit is 200" in cli("trace", "convert", "job.graph", "new/t", "--to", "chakra").err
    assert sorted(path.name for path in Path().iterdir()) == ["job.graph", "old.5.et"]


FIRST = PROJECT / "tests" / "versions" / "1" / "chakra"


def test_a_version_1_export_replays(cli):
    assert "attributes of version 1" in cli("trace", "info", FIRST).out
    original = seconds("collective", nodes=2, op="allgather", size="1MB", iterations=2)
    assert replay(FIRST, nodes=2)["iterationTime"] == original


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda about, nodes: nodes.pop(), "job.0.et: after node .*cut off"),
        (
            lambda about, nodes: nodes.append(nodes.pop()._replace(duration_micros=9)),
            "changed since the export.*--no-extras",
        ),
        (lambda about, nodes: about.update(archsim_version=2), "version 2, and this release reads version 1"),
        (lambda about, nodes: about.update(archsim_graph=0), "job.1.et: it is not of the same trace"),
        (lambda about, nodes: about.update(archsim_marks=(50,)), "attributes are damaged"),
        (lambda about, nodes: nodes[0].attributes.update(archsim_waits=(1, 2)), "job.0.et: node 1 .*damaged"),
        (lambda about, nodes: Path("e/job.1.et").unlink(), "job.0.et: node 1 .*job.1.et is missing"),
    ],
)
def test_an_export_that_has_changed_is_refused(change, message):
    rank = read_trace(shutil.copytree(FIRST, "e"))[0]
    change(rank.metadata, rank.nodes)
    rank.path.write_bytes(encode_metadata(rank.metadata) + b"".join(map(encode_node, rank.nodes)))
    with pytest.raises(UserError, match=message):
        replay("e")
