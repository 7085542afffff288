"""With one request outstanding, the counts equal pycachesim's."""

import gzip
import random

import pytest
from cachesim import Cache, CacheSimulator, MainMemory

from archsim.formats.memtrace.reader import TraceReader
from tests.helpers import shared_data
from tests.mem.rig import replay

SHAPES = [(512, 8, 64), (16, 4, 64), (64, 1, 32), (1, 16, 128), (12, 3, 8)]  # Sets, ways and bytes of a line.
REAL = [
    "dramsim3_example_first2000.trace",
    "gem5_tgen-simple-mem.trc",
    "lackey_bin_true_first6000.txt",
    "ramulator1_444.namd.gz",
    "ramulator1_cpu.trace",
    "ramulator1_dram.trace",
    "ramulator2_example_inst.trace",
]


def theirs(accesses, sets, ways, line, policy):
    """It cuts addresses to 32 bits, so each line gets a small number that keeps its set."""
    cache, memory = Cache("cache", sets, ways, line, policy.upper()), MainMemory()
    memory.load_to(cache)
    memory.store_from(cache)
    simulator, tags = CacheSimulator(cache, memory), {}
    for writes, address, size in accesses:
        for number in range(address // line, (address + size - 1) // line + 1):
            small = (tags.setdefault(number // sets, len(tags)) * sets + number % sets) * line
            simulator.load(small, 1)
            if writes:
                simulator.store(small, 1)
    return cache.HIT_count, cache.MISS_count, cache.EVICT_count


def ours(trace, sets, ways, line, policy):
    shape = {"cache_size": sets * ways * line, "cache_assoc": ways, "cacheline_size": line}
    values = replay(trace, outstanding=1, caches=True, replacement_policy=policy, **shape)
    assert values["mem_ctrl.readReqs"] == values["cache.demandMisses::total"]
    return tuple(values[f"cache.{name}::total"] for name in ("demandHits", "demandMisses", "writebacks"))


@pytest.mark.parametrize("policy", ["lru", "fifo"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("name", REAL)
def test_real_traces(name, shape, policy):
    trace = shared_data(f"memtraces/{name}")
    if name.endswith("namd.gz"):  # Read here without our reader.
        rows = [line.split() for line in gzip.decompress(trace.read_bytes()).decode().splitlines()]
        accesses = [(writes, int(address), 64) for row in rows for writes, address in enumerate(row[1:])]
    else:
        accesses = [(r["kind"] & 1, int(r["address"]), int(r["size"])) for batch in TraceReader(trace) for r in batch]
    assert ours(trace, *shape, policy) == theirs(accesses, *shape, policy)


@pytest.mark.parametrize("policy", ["lru", "fifo"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_generated_traces(tmp_path, seed, shape, policy):
    draw, span = random.Random(seed), 3 * shape[0] * shape[1] * shape[2]
    accesses = [(draw.random() < 0.3, draw.randrange(span), draw.choice([1, 8, 8, 70])) for _ in range(20_000)]
    (tmp_path / "trace").write_text("".join(f"{'rw'[w]},{address},{size},0\n" for w, address, size in accesses))
    counts = ours(tmp_path / "trace", *shape, policy)
    assert counts == theirs(accesses, *shape, policy)
    assert min(counts) > 1000


@pytest.mark.parametrize("high", [2**32, 2**47, 2**63])
def test_high_bits_tell_addresses_apart(tmp_path, high):
    (tmp_path / "trace").write_text(f"r,15,1,0\nr,{high + 15},1,0\nr,15,1,0\nr,{2**64 - 1},1,0\n")
    assert ours(tmp_path / "trace", 1, 2, 8, "lru") == (1, 3, 0)
