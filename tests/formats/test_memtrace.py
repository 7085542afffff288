import bz2
import gzip
import lzma
import struct
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, proto
from hypothesis import given, settings
from hypothesis import strategies as st

from archsim.core.errors import InputError
from archsim.formats.memtrace.reader import TraceReader
from archsim.formats.memtrace.record import Kind
from archsim.formats.memtrace.writer import WRITABLE

LOAD, STORE, FETCH = Kind.LOAD, Kind.STORE, Kind.FETCH
TOP = 2**64 - 64


def message_class(name, fields):
    """One of gem5's two messages, for the protobuf library. `fields` are numbered from 1."""
    file = descriptor_pb2.FileDescriptorProto(name=name)
    message = file.message_type.add(name=name)
    for number, field in enumerate(fields, 1):
        kind = descriptor_pb2.FieldDescriptorProto.TYPE_STRING if field in ("obj_id", "note") else 4  # uint64
        message.field.add(name=field, number=number, type=kind, label=1)
    return message_factory.GetMessageClass(descriptor_pool.DescriptorPool().Add(file).message_types_by_name[name])


Header = message_class("Header", ["obj_id", "ver", "tick_freq"])
Packet = message_class("Packet", ["tick", "cmd", "addr", "size", "flags", "pkt_id", "pc", "note"])


def gem5(*packets, tick_freq=10**12):
    messages = [Header(obj_id="test", tick_freq=tick_freq), *(Packet(**{"size": 64, **p}) for p in packets)]
    return b"gem5" + b"".join(bytes([m.ByteSize()]) + m.SerializeToString() for m in messages)


def champsim(ip, stores=(), loads=(), branch=0):
    return struct.pack("<QBB2B4B2Q4Q", ip, branch, 0, *range(6), *[*stores, 0, 0][:2], *[*loads, 0, 0, 0, 0][:4])


# Each format, with its records: address, time, pc, size and kind.
SAMPLES = {
    "gem5": (
        gem5({"tick": 5, "cmd": 25, "addr": TOP, "pc": 9, "note": "x"}, {"tick": 7, "cmd": 7, "addr": 3, "flags": 1}),
        [(TOP, 5, 9, 64, LOAD), (3, 7, 0, 64, STORE)],
    ),
    "gem5-ascii": (f"r,128,64,4000\n7,w,{TOP},8,256,5000,99\n", [(128, 4000, 0, 64, LOAD), (TOP, 5000, 99, 8, STORE)]),
    "gem5-ascii:flags": ("r,0,8,256,10\nw,8,8,2,20\n", [(0, 10, 0, 8, LOAD), (8, 20, 0, 8, STORE)]),
    "gem5-ascii:pc": ("r,0,8,10,256\nw,8,8,20,2\n", [(0, 10, 256, 8, LOAD), (8, 20, 2, 8, STORE)]),
    "dramsim3": (
        "0x2000D5C0 READ 30\n0x47 P_FETCH 31\n80 BOFF 32\n0xc0 write 33\n",
        [(0x2000D5C0, 30, 0, 64, LOAD), (64, 31, 0, 64, FETCH), (128, 32, 0, 64, STORE), (192, 33, 0, 64, STORE)],
    ),
    "ramulator": (f"0x12345680 R\n{TOP:#x} W\n", [(0x12345680, 0, 0, 64, LOAD), (TOP, 0, 0, 64, STORE)]),
    "ramulator-cpu": ("3 640\n0 0x1000 128\n", [(640, 3, 0, 64, LOAD), (4096, 4, 0, 64, LOAD), (128, 4, 0, 64, STORE)]),
    "ramulator2": ("LD 0x12340\nST 4096\n", [(0x12340, 0, 0, 64, LOAD), (4096, 0, 0, 64, STORE)]),
    "din": ("0 1000\n2 3e\nw 0x20 10\n", [(4096, 0, 0, 4, LOAD), (62, 0, 0, 4, FETCH), (32, 0, 0, 16, STORE)]),
    "lackey": (
        "==7== Lackey, a tool\nI  0401ab70,3\n S 10,8\n M 20,16\n==7== \n",
        [
            (0x401AB70, 0, 0, 3, FETCH),
            (16, 0, 0x401AB70, 8, STORE),
            (32, 0, 0x401AB70, 16, 2),
            (32, 0, 0x401AB70, 16, 3),
        ],
    ),
    "champsim": (
        champsim(0xFEFF, branch=1) + champsim(0x404, [0, 0x1004], [TOP]),
        [(TOP, 0, 0x404, 8, LOAD), (0x1000, 0, 0x404, 8, STORE)],
    ),
}
TEXTS = [name for name, (content, _) in SAMPLES.items() if isinstance(content, str)]


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def records(content, name=None):
        Path("t").write_bytes(as_bytes(content))
        reader = TraceReader("t", name)
        return reader.format.name, [record for batch in reader for record in batch.tolist()]

    return records


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_is_detected_and_read_compressed_or_not(read, name, pack):
    content, records = SAMPLES[name]
    assert read(pack(as_bytes(content))) == read(content, name) == (name, records)


@pytest.mark.parametrize(
    "save",
    [
        str.rstrip,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: "# A comment, with a comma\n\n" + text.replace("\n", " \t\n\n"),
        lambda text: text.replace(" ", "\t").replace(",", ", "),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        str.upper,
    ],
)
@pytest.mark.parametrize("name", TEXTS)
def test_text_reads_the_same_however_it_was_saved(read, name, save):
    assert read(save(SAMPLES[name][0])) == (name, SAMPLES[name][1])


@pytest.mark.parametrize("name", ["gem5", "lackey", "champsim", "ramulator-cpu"])
def test_records_are_whole_across_chunks(read, monkeypatch, name):
    content = as_bytes(SAMPLES[name][0])
    content = content + content[18:] * 30 if name == "gem5" else content * 30
    whole = read(content)
    monkeypatch.setattr("archsim.core.files.CHUNK_BYTES", 101)
    assert read(content) == whole
    assert len(whole[1]) >= 60


def test_gem5s_commands_and_its_tick(read):
    kinds = dict.fromkeys((1, 11, 13, 22, 24, 25), LOAD) | dict.fromkeys((4, 7, 9, 16), STORE)
    kinds |= dict.fromkeys((8, 10, 17), Kind.NO_DATA)
    _, records = read(gem5(*({"tick": 0, "cmd": code, "addr": 0} for code in kinds), tick_freq=10**9))
    assert [record[-1] for record in records] == list(kinds.values())
    assert float(TraceReader("t").unit) == 1e-9


ONE = {"tick": 1, "cmd": 1, "addr": 64}


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (
            "0 1000\n1 2000\n",
            None,
            "t: it reads as ramulator-cpu and as din, with different meanings; say which with --format",
        ),
        ("0 1000\nwhat\n", None, "t:2: it reads as ramulator-cpu and as din up to this line"),
        ("r,0,8,1,10\nr,0,8,2,20\n", None, "--format gem5-ascii:flags or gem5-ascii:pc"),
        ("r,0,8,40,4096\nr,0,8,30,4096\n", None, "--format gem5-ascii:flags or gem5-ascii:pc"),
        ("0x40 R\n", "dramsim3", "t:1: the line is cut short.*it looks like ramulator, not dramsim3"),
        ("0x40 R\n" * 10, "champsim", "t: offset 0: the branch flags.*it looks like ramulator"),
        ("0x40 R\n", "gem5", "t: offset 0: the file does not start with the bytes 'gem5'"),
        (gem5(ONE), "din", "t:1: .*it looks like gem5, not din"),
        ("0x40 READ 1\n0x80 FETCH 2\n", None, "t:2: unknown command 'FETCH'"),
        ("0x80 FETCH 2\n", None, "t:1: unknown command 'FETCH'.*read as dramsim3"),
        ("r,0,8,0\nu,0,8,0\n", None, "t:2: unknown command 'u'"),
        ("0 a0\n4 b0\n", None, "t:2: unknown command '4'"),
        ("0x40 READ 1\n0x80 RE", None, "t:2: the line is cut short"),
        ("I  40,3\n L 1ff", None, "t:2: the line is cut short"),
        ("r,0,8,0\nr,,8,0,5\n", None, "t:2: a field is empty"),
        ("r,0,8,0\nr,1.4E+14,8,0\n", None, r"t:2: the address '1.4E\+14' is not a whole decimal number"),
        ("r,0,8,0\nr,-8,8,0\n", None, "t:2: the address '-8'"),
        (f"LD 0\nLD {2**64}\n", None, "t:2: the address .* does not fit in 64 bits"),
        (f"r,0,8,0\nr,{TOP},65,0\n", None, "t:2: .* past the last 64-bit address"),
        ("r,0,8,0\nr,0,0,0\n", None, "t:2: the size is 0"),
        ("5 640\n5 1,000\n", None, "t:2: the line has a comma"),
        ("cmd,addr,size,tick\nr,0,8,0\n", None, "t:1: unknown command 'cmd'.*read as gem5-ascii"),
        ("Dear Sir or Madam\n", None, "t:1: 'Dear Sir or Madam' is a line of none of the formats"),
        ('r,0,8,0\nr,"4,096",8,0\n', None, "t:2: a field in quotes holds a comma"),
        ("r,0,8,0\nr,4 096,8,0\n", None, "t:2: the line mixes commas and spaces"),
        (b"\x89PNG\0\0\0\0\xff\xff" * 20, None, "neither a gem5 nor a champsim trace"),
        ("", None, "t: the file is empty"),
        ("# nothing\n\n", None, "t: the file holds no requests"),
        (gem5(), None, "t: the file holds no requests"),
        (gem5(ONE, ONE)[:-2], None, "t: offset 27: the file is cut off, 7 bytes into a record"),
        (gem5(ONE, {**ONE, "cmd": 2}), None, "t: offset 27: unknown command 2"),
        (gem5({"tick": 1}), None, "t: offset 18: the packet lacks"),
        (gem5(ONE, tick_freq=0), None, "t: offset 4: the header has no tick frequency"),
        (gem5() + b"\xff" * 20, None, "t: offset 18: a message is longer"),
        ((champsim(4, [8]) * 2)[:-1], None, "t: offset 64: the file is cut off, 63 bytes"),
        (champsim(4, [8]) + champsim(4, branch=2), None, "t: offset 64: the branch flags"),
        (gzip.compress(b"0x40 R\n" * 99, mtime=0)[:30], None, "t: the compressed file is cut off at offset 30"),
        (b"0x40 R\n" + b"0" * 2**21, None, "t:2: the line is longer than 1 MiB"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_place_and_cause(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


@settings(max_examples=400)
@given(st.sampled_from(list(SAMPLES)), st.integers(0, 200), st.integers(0, 9), st.binary(max_size=6), st.booleans())
def test_any_damage_gives_valid_records_or_a_message(tmp_path_factory, name, at, length, junk, named):
    content, path = as_bytes(SAMPLES[name][0]), tmp_path_factory.getbasetemp() / "damaged"
    at %= len(content)
    path.write_bytes(content[:at] + junk + content[at + length :])
    try:
        records = [record for batch in TraceReader(path, name if named else None) for record in batch.tolist()]
    except InputError as error:
        records, message = [], str(error)
        assert message.startswith(f"{path}:")
        assert message.isprintable()
    assert all(kind == Kind.NO_DATA or 0 < size <= 2**64 - address for address, _, _, size, kind in records)


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz"])
@pytest.mark.parametrize("name", WRITABLE)
def test_convert_keeps_what_the_format_can_hold_and_names_the_rest(cli, name, suffix):
    Path("in").write_text("r,64,64,0,833,5\nw,128,64,0,1666,6\n")
    status, _, err = cli("trace", "convert", "in", f"out{suffix}", "--to", name)
    reader = TraceReader(f"out{suffix}")
    (records,) = reader
    assert (status, reader.format.name) == (0, name)
    assert records[["address", "kind"]].tolist() == [(64, LOAD), (128, STORE)]
    assert ("times" in err) != (
        [time * (reader.unit or 0) * 10**12 for time in records["time"].tolist()] == [833, 1666]
    )
    assert ("pcs" in err) != (records["pc"].tolist() == [5, 6])
    assert ("sizes" in err) != (records["size"].tolist() == [64, 64])


def test_the_protobuf_library_reads_what_is_written_for_gem5(cli):
    Path("in").write_text(f"{2**40} {TOP} 64\n")
    assert cli("trace", "convert", "in", "out", "--trace-clock", "1GHz").status == 0
    with Path("out").open("rb") as file:
        assert file.read(4) == b"gem5"
        assert proto.parse_length_prefixed(Header, file) == Header(obj_id="in", ver=0, tick_freq=10**12)
        for cmd, address in ((1, TOP), (4, 64)):
            assert proto.parse_length_prefixed(Packet, file) == Packet(
                tick=2**40 * 1000, cmd=cmd, addr=address, size=64
            )
        assert file.read() == b""


def test_a_failed_conversion_loses_nothing(cli):
    Path("in").write_text("0x40 R\n" * 100_000 + "0x40")
    Path("out").write_text("precious")
    for arguments in (("in", "out"), ("out", "out"), ("in", "."), ("in", "in")):
        assert cli("trace", "convert", *arguments).status == 2
    assert (Path("out").read_text(), sorted(path.name for path in Path().iterdir())) == ("precious", ["in", "out"])


def test_info_counts_each_kind(cli):
    Path("t").write_text(SAMPLES["lackey"][0])
    lines = [" ".join(line.split()) for line in cli("trace", "info", "t").out.splitlines()]
    assert lines[1:6] == [
        "format lackey",
        "requests 4",
        "reads 2",
        "writes 2",
        "by kind 1 fetches, 1 stores, 1 modifies",
    ]
    assert "addresses 0x10 to 0x401ab70, 27 bits" in lines
