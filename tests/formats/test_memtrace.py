import bz2
import gzip
import lzma
import random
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

LOAD = Kind.LOAD
STORE = Kind.STORE
FETCH = Kind.FETCH
TOP = 2**64 - 64  # The last 64-byte block of the address space.


def message_class(name, fields):
    """Returns one of gem5's two messages, for the protobuf library. `fields` are numbered from 1."""
    file = descriptor_pb2.FileDescriptorProto(name=name)
    message = file.message_type.add(name=name)
    for number, field in enumerate(fields, 1):
        kind = descriptor_pb2.FieldDescriptorProto.TYPE_STRING if field in ("obj_id", "note") else 4  # uint64
        message.field.add(name=field, number=number, type=kind, label=1)
    return message_factory.GetMessageClass(descriptor_pool.DescriptorPool().Add(file).message_types_by_name[name])


Header = message_class("Header", ["obj_id", "ver", "tick_freq", "window_size"])
Packet = message_class("Packet", ["tick", "cmd", "addr", "size", "flags", "pkt_id", "pc", "note"])


def gem5(*packets, tick_freq=10**12, **header):
    """Returns a gem5 trace, as protobuf writes it. Each packet is a dict of its fields."""
    messages = [Header(obj_id="test", tick_freq=tick_freq, **header), *(Packet(**{"size": 64, **p}) for p in packets)]
    return b"gem5" + b"".join(bytes([m.ByteSize()]) + m.SerializeToString() for m in messages)


def champsim(ip, stores=(), loads=(), branch=0):
    """Returns one 64-byte instruction of a ChampSim trace."""
    return struct.pack("<QBB2B4B2Q4Q", ip, branch, 0, *range(6), *[*stores, 0, 0][:2], *[*loads, 0, 0, 0, 0][:4])


def cloudsuite(ip, stores=(), loads=(), address_space=0):
    """Returns one 96-byte instruction of a ChampSim CloudSuite trace."""
    slots = [*stores, 0, 0, 0, 0][:4] + [*loads, 0, 0, 0, 0][:4]
    return struct.pack("<QBB4B4B6x4Q4Q2B6x", ip, 0, 0, *range(8), *slots, address_space, address_space)


# Each format, with its records: address, time, pc, size and kind.
SAMPLES = {
    "gem5": (
        gem5({"tick": 5, "cmd": 25, "addr": TOP, "pc": 9, "note": "x"}, {"tick": 7, "cmd": 7, "addr": 3, "flags": 1}),
        [(TOP, 5, 9, 64, LOAD), (3, 7, 0, 64, STORE)],
    ),
    "gem5-ascii": (f"r,128,64,4000\n7,w,{TOP},8,256,5000,99\n", [(128, 4000, 0, 64, LOAD), (TOP, 5000, 99, 8, STORE)]),
    "gem5-ascii:flags": ("r,0,8,256,10\nw,8,8,2,20\n", [(0, 10, 0, 8, FETCH), (8, 20, 0, 8, STORE)]),
    "gem5-ascii:pc": ("r,0,8,10,256\nw,8,8,20,2\n", [(0, 10, 256, 8, LOAD), (8, 20, 2, 8, STORE)]),
    "dramsim3": (
        "0x2000D5C0 READ 30\n0x47 P_FETCH 31\n80 BOFF 32\n0xc0 write 33\n",
        [(0x2000D5C0, 30, 0, 64, LOAD), (64, 31, 0, 64, FETCH), (128, 32, 0, 64, STORE), (192, 33, 0, 64, STORE)],
    ),
    "ramulator": (f"0x12345680 R\n{TOP:#x} W\n", [(0x12345680, 0, 0, 64, LOAD), (TOP, 0, 0, 64, STORE)]),
    "ramulator-cpu": ("3 640\n0 0x1000 128\n", [(640, 3, 0, 64, LOAD), (4096, 4, 0, 64, LOAD), (128, 4, 0, 64, STORE)]),
    "ramulator2": ("LD 0x12340\nST 4096\n", [(0x12340, 0, 0, 64, LOAD), (4096, 0, 0, 64, STORE)]),
    "din": ("0 1000\n2 3e\nw 0x20 10\n", [(4096, 0, 0, 4, LOAD), (60, 0, 0, 4, FETCH), (32, 0, 0, 16, STORE)]),
    "lackey": (
        "==7== Lackey, a tool\nI  0401ab70,3\n S 10,8\n M 20,16\n==7== \n",
        [
            (0x401AB70, 0, 0, 3, FETCH),
            (16, 0, 0x401AB70, 8, STORE),
            (32, 0, 0x401AB70, 16, Kind.MODIFY_LOAD),
            (32, 0, 0x401AB70, 16, Kind.MODIFY_STORE),
        ],
    ),
    "champsim": (
        champsim(0xFEFF, branch=1) + champsim(0x404, [0, 0x1004], [TOP]),
        [(TOP, 0, 0x404, 8, LOAD), (0x1000, 0, 0x404, 8, STORE)],
    ),
    "champsim-cloudsuite": (
        cloudsuite(0x400, loads=[TOP]) + cloudsuite(0x404, [8, 16, 24]),
        [(TOP, 0, 0x400, 8, LOAD), (8, 0, 0x404, 8, STORE), (16, 0, 0x404, 8, STORE), (24, 0, 0x404, 8, STORE)],
    ),
}
TEXTS = [name for name, (content, _) in SAMPLES.items() if isinstance(content, str)]


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Gives a function that reads some content as a trace, and returns its format's name and its records."""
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


@pytest.mark.parametrize("name", ["gem5", "lackey", "champsim", "champsim-cloudsuite", "ramulator-cpu"])
def test_records_are_whole_across_chunks(read, monkeypatch, name):
    content = as_bytes(SAMPLES[name][0])
    content = content + content[18:] * 30 if name == "gem5" else content * 30
    whole = read(content)
    monkeypatch.setattr("archsim.io.reading.CHUNK_BYTES", 101)
    assert read(content) == whole
    assert len(whole[1]) >= 60


ONE = {"tick": 1, "cmd": 1, "addr": 64}
# gem5 v24's commands in the order of their numbers. A request has its IsRead and IsWrite attributes after a colon.
GEM5_COMMANDS = """
    InvalidCmd ReadReq:r ReadResp ReadRespWithInvalidate WriteReq:w WriteResp WriteCompleteResp WritebackDirty:w
    WritebackClean:w WriteClean:w CleanEvict: SoftPFReq:r SoftPFExReq:r HardPFReq:r SoftPFResp HardPFResp WriteLineReq:w
    UpgradeReq: SCUpgradeReq: UpgradeResp SCUpgradeFailReq:r UpgradeFailResp ReadExReq:r ReadExResp ReadCleanReq:r
    ReadSharedReq:r LoadLockedReq:r StoreCondReq:w StoreCondFailReq:w StoreCondResp LockedRMWReadReq:r LockedRMWReadResp
    LockedRMWWriteReq:w LockedRMWWriteResp SwapReq:rw SwapResp MessageReq MessageResp MemFenceReq: MemSyncReq:
    MemSyncResp MemFenceResp CleanSharedReq: CleanSharedResp CleanInvalidReq: CleanInvalidResp InvalidDestError
    BadAddressError ReadError WriteError FunctionalReadError FunctionalWriteError PrintReq: FlushReq: InvalidateReq:
    InvalidateResp HTMReq:r HTMReqResp HTMAbort:r TlbiExtSync: NUM_MEM_CMDS
"""


def test_each_of_gem5s_commands_is_read_by_its_attributes(read):
    kinds = {"r": [LOAD], "w": [STORE], "rw": [Kind.MODIFY_LOAD, Kind.MODIFY_STORE], "": [Kind.NO_DATA]}
    for code, command in enumerate(GEM5_COMMANDS.split()):
        content = gem5(*[{"tick": 0, "cmd": code, "addr": 0}] * 50)
        if ":" in command:
            assert [record[-1] for record in read(content)[1]] == kinds[command.partition(":")[2]] * 50, command
        else:
            with pytest.raises(InputError, match=f"unknown command {code}"):
                read(content)


def test_gem5s_header_gives_the_tick(read):
    read(gem5(ONE, tick_freq=10**9))
    assert float(TraceReader("t").unit) == 1e-9


@pytest.mark.parametrize(
    ("content", "name", "expected"),
    [
        (
            gem5({**ONE, "flags": 0x102}, ONE, {**ONE, "flags": 0x80000}),
            "gem5",
            [(64, FETCH), (64, LOAD), (64, Kind.NO_DATA)],
        ),
        ("r,8,8,258,1,0\nr,8,8,2\nw,8,8,524288,3,0\n", "gem5-ascii", [(8, FETCH), (8, LOAD), (8, Kind.NO_DATA)]),
        ("3 0x1000 R\n0 0x2040 W\n12 0x1008\n", "ramulator-cpu", [(0x1000, LOAD), (0x2040, STORE), (0x1000, LOAD)]),
        ("0 4096 w\n1 64 r\n", "ramulator-cpu", [(4096, STORE), (64, LOAD)]),
        ("0 2003e\n1 7\nr 2003e 4\n", "din", [(0x2003C, LOAD), (4, STORE), (0x2003E, LOAD)]),
        ('0 10 a load, "x, y" a b c d e f g h\nw 20 4 a store\n', "din", [(16, LOAD), (32, STORE)]),
        ("r 128 64 4000\n", "gem5-ascii", [(128, LOAD)]),
        ("0x40 P_LOCK_RD 1\n", "dramsim3", [(64, LOAD)]),
        ("SB 0401ab70\nI  40,3\nSB 50\n L 80,8\n", "lackey", [(64, FETCH), (128, LOAD)]),
    ],
)
def test_a_dialect_is_obeyed_without_a_warning(read, capsys, content, name, expected):
    found, records = read(content)
    assert (found, [(record[0], record[-1]) for record in records]) == (name, expected)
    assert capsys.readouterr().err == ""


def test_an_unfiltered_ramulator_write_is_an_instruction(read):
    assert [record[1] for record in read("3 64 R\n0 64 W\n12 64 R\n")[1]] == [3, 4, 17]


@pytest.mark.parametrize(
    ("content", "reads", "writes", "warning"),
    [
        (gem5(ONE, {**ONE, "cmd": 12}, {**ONE, "cmd": 12}), 3, 0, "t: offset 27: command 12 (SoftPFExReq) is replayed"),
        (gem5(ONE, {**ONE, "cmd": 8}), 1, 1, "t: offset 27: command 8 (WritebackClean) is replayed as a write"),
        (gem5({**ONE, "cmd": 34}, {**ONE, "cmd": 42}), 1, 1, "t: offset 27: command 42 (CleanSharedReq) is skipped"),
        (gem5(ONE, {**ONE, "cmd": 38, "size": 0}), 1, 0, "t: offset 27: command 38 (MemFenceReq) is skipped"),
        (gem5(ONE, {**ONE, "flags": 0x400}), 2, 0, "t: offset 27: requests flagged UNCACHEABLE"),
        (gem5(ONE, {**ONE, "flags": 0x800}), 2, 0, "t: offset 27: requests flagged STRICT_ORDER"),
        ("r,0,8,0,1,4\nr,0,8,16777216,2,4\n", 2, 0, "t:2: requests flagged PREFETCH"),
        (gem5(ONE, ver=2), 1, 0, "t: offset 4: the header has version 2"),
        ("r,0,8,0,1,4\nw,0,8,1024,2,4\n", 1, 1, "t:2: requests flagged UNCACHEABLE"),
        ("0x40 P_MEM_RD 1\n0x80 P_LOCK_WR 2\n", 2, 0, "t:2: P_LOCK_WR is replayed as a read"),
        ("0 a0\n4 0\n5 a0\nc 0 0\nv a0 4\n", 1, 0, "t:2: a copy-back (4 or c) or an invalidation (5 or v)"),
        ("1 a0\n3 0\nm 40 8\n", 2, 1, "t:2: a miscellaneous access"),
        ("0 a0\n1 b0 8\n", 1, 1, "t:2: a number after a line's last field is taken for a comment"),
        ("0 1000\n4 0\n", 2, 0, "t: it is read as ramulator-cpu, but could be din"),
        (cloudsuite(4, [8]) + cloudsuite(8, [], [8], 1), 1, 1, "t: offset 96: the trace has several address-space ids"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_is_not_obeyed_is_named_once_by_replay_info_and_convert(cli, content, reads, writes, warning):
    Path("t").write_bytes(as_bytes(content))
    replayed, info, converted = cli("replay.py", "t"), cli("trace", "info", "t"), cli("trace", "convert", "t", "out")
    for status, _, err in (replayed, info, converted):
        assert (status, err.count("warning"), f"archsim: warning: {warning}" in err) == (0, 1, True), err
    assert warning in replayed.out
    assert f"{reads} reads, {writes} writes" in replayed.out
    assert f"reads {reads} writes {writes}" in " ".join(info.out.split())
    assert f"{reads + writes} requests" in converted.out


def random_instructions(draw, most_stores, count):
    """Returns the ip, the stores and the loads of each. Programs differ widely in how much they use memory."""
    load_share, store_share = draw.choice([(0.3, 0.1), (1, 0), (0, 1), (1, 1), (0.02, 0.02)])

    def addresses(share, most):
        return [draw.randrange(1, 2**44) * 8 for _ in range(draw.choice([1, 1, 1, most]) * (draw.random() < share))]

    return [(0x400000 + 4 * n, addresses(store_share, most_stores), addresses(load_share, 4)) for n in range(count)]


@pytest.mark.parametrize(("name", "pack", "most"), [("champsim", champsim, 2), ("champsim-cloudsuite", cloudsuite, 4)])
def test_champsims_two_layouts_are_told_apart_where_the_length_fits_both(read, name, pack, most):
    for seed in range(30):
        program = random_instructions(random.Random(seed), most, 300)
        expected = [
            (address, 0, ip, 8, kind)
            for ip, stores, loads in program
            for kind, addresses in ((LOAD, loads), (STORE, stores))
            for address in addresses
        ]
        assert read(b"".join(pack(*instruction) for instruction in program)) == (name, expected)


def test_a_cloudsuite_trace_that_is_cut_off_at_64_bytes_is_not_taken_for_the_other_layout(read):
    with pytest.raises(InputError, match="cut off, 64 bytes into a record"):
        read((cloudsuite(0x400, loads=[64]) * 21)[:-32])


def test_a_file_that_fits_both_of_champsims_layouts_needs_a_format(read):
    content = struct.pack("<Q", 0x10000) * 24
    with pytest.raises(InputError, match=r"96-byte CloudSuite.*--format champsim or champsim-cloudsuite"):
        read(content)
    assert [len(read(content, name)[1]) for name in ("champsim", "champsim-cloudsuite")] == [3 * 6, 2 * 8]


def test_naming_the_wrong_one_of_champsims_layouts_is_obeyed_with_a_warning(read, capsys):
    assert read(cloudsuite(0x400, loads=[64]) * 20, "champsim")[0] == "champsim"
    assert "look like those of champsim-cloudsuite" in capsys.readouterr().err


@pytest.mark.parametrize("lines", [["LD 64"], ["ST 64"], ["ST 64", "LD 64", "LD 64"], ["I  40,3"] * 5 + [" L 80,8"]])
def test_what_is_converted_to_champsim_is_detected_as_that_with_few_pcs_or_none(cli, lines):
    Path("in").write_text("\n".join(lines * 6))
    assert cli("trace", "convert", "in", "out", "--to", "champsim").status == 0
    assert TraceReader("out").format.name == "champsim"


@pytest.mark.parametrize("name", WRITABLE)
def test_convert_keeps_fetches_or_says_that_it_cannot(cli, name):
    Path("in").write_text("0x40 IFETCH 1\n0x80 READ 2\n")
    lost = "which reads are fetches" in cli("trace", "convert", "in", "out", "--to", name).err
    (records,) = TraceReader("out")
    assert lost == (name in ("ramulator", "ramulator2", "champsim"))
    assert records["kind"].tolist() == [LOAD if lost else FETCH, LOAD]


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
        ("0 a0\n6 b0\n", None, "t:2: unknown command '6'"),
        ("1,r,0,8,0\n#N/A,r,0,8,5\n", None, "t:2: a field is the spreadsheet error #N/A"),
        ("r,0,8,0,1,4\nr,0,8,0,#REF!,4\n", None, "t:2: a field is the spreadsheet error #REF!"),
        ("r;128;64;4 000\n", None, "t:1: the line mixes commas and spaces.*read as gem5-ascii"),
        ("0 a0\n0 1,000\n", None, "t:2: the line has a comma"),
        ("3,u,64,64,256,1000\n", None, "t:1: unknown command 'u'.*replay the binary trace"),
        ("9 64 W\n9 64 128\n", None, "t:2: the file mixes the R and W of an unfiltered trace with the write-backs"),
        ("I  40,3\nSB what\n", None, "t:2: the address 'what'"),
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
        (gem5({**ONE, "cmd": 6}), None, "t: offset 18: .*it is a response.*an older gem5"),
        (gem5({**ONE, "cmd": 2**40}), None, "t: offset 18: .*no request with that number"),
        (gem5(ONE, window_size=192), None, "t: offset 4: .*elastic dependency traces"),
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
