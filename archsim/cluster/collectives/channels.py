"""How many channels NCCL gives to a collective, and how fast they can work.

A *channel* is one thread block on each GPU, which moves its own share of the buffer. NCCL's search packs rings of equal
speed into the links. Each is a *search channel*, and becomes two channels. For example, 8 H100 in one host get 12
search channels of 30 GB/s, and so 24 channels. A small collective uses only some of them.

The channels that take one path are simulated as one flow. So the channels show in three ways: they bound that flow's
rate, they decide its chunks and slices, and under Simple they copy a first chunk before anything is sent.
"""

from __future__ import annotations

import math

from archsim.cluster.collectives.communicator import Communicator
from archsim.cluster.collectives.generations import GENERATIONS
from archsim.cluster.collectives.plan import MAX_CHUNKS, Channels, Request, phase_count

CHANNELS_PER_SEARCH_CHANNEL = 2
# The search splits a ring in two if its NIC is faster than the first rate. Many rings are split only above the second.
SPLIT_RATE = 25e9
SPLIT_RATE_OF_MANY = 50e9
MOST_RINGS_THAT_ARE_FEW = 4
BYTES_PER_CHANNEL = {"simple": 32 * 1024, "ll128": 5 * 1024, "ll": 4 * 1024}  # The least for which one is used.
CHUNKS_PER_HOP = 4  # NCCL shrinks its chunks until a pipeline has so many for each hop of its depth.
CHUNKS_PER_RING_STEP = 4  # A ring's step moves so many chunks per channel at most.
# Between hosts, the proxy sends one slice of a ring's step while the kernel works on the other, which hides latency.
SLICES_PER_STEP = 2
LEAST_SLICED = 32 * 1024  # Bytes of one channel's step.
CHANNELS_PER_REMOTE_PEER = 2  # Assumed. It falls to one once the peers outnumber the channels twice.
LL_TREE_SHARE = 0.92 / 3.8  # Of the links' rate.
_OPS_ALONG_A_CHAIN = ("broadcast", "reduce")


def search_channel_count(communicator: Communicator) -> int:
    """Returns the number of rings that NCCL's search finds: as many as fill NVLink, or one or two for each NIC."""
    if communicator.hosts == 1:
        rate = GENERATIONS[communicator.generation].search_channel_rate
        return max(1, round(min(communicator.inside_bandwidth / rate, MAX_CHUNKS)))
    are_few = communicator.rails <= MOST_RINGS_THAT_ARE_FEW
    is_split = communicator.network_bandwidth > (SPLIT_RATE if are_few else SPLIT_RATE_OF_MANY)
    return communicator.rails * (2 if is_split else 1)


def channels_of(request: Request, algorithm: str, protocol: str, channel_bandwidth: float) -> Channels:
    """Returns the channels of a collective under one of NCCL's algorithms. One moves `channel_bandwidth` at most."""
    communicator = request.communicator
    most = min(CHANNELS_PER_SEARCH_CHANNEL * search_channel_count(communicator), request.library.max_channels)
    if algorithm in ("nvls", "nvls-tree"):
        most = min(GENERATIONS[communicator.generation].nvls_channels, request.library.max_channels)
    unit = BYTES_PER_CHANNEL[protocol] * (communicator.size if (algorithm, protocol) == ("ring", "ll") else 1)
    count = min(max(1, request.size // unit), most)
    bandwidth = count * channel_bandwidth

    size_per_channel = request.size / count
    wanted_chunks = max(CHUNKS_PER_HOP * _depth(algorithm, communicator), size_per_channel / request.library.chunk_size)
    chunks = int(max(1, min(wanted_chunks, size_per_channel / BYTES_PER_CHANNEL[protocol], MAX_CHUNKS)))
    first_copy = _first_copy(request, algorithm, count, chunks) if protocol == "simple" else 0
    return Channels(
        in_use=count,
        chunks=chunks,
        slices=SLICES_PER_STEP
        if communicator.hosts > 1 and size_per_channel / communicator.size >= LEAST_SLICED
        else 1,
        busy_time=_busy_time(request, algorithm, protocol, bandwidth),
        copy_time=first_copy / bandwidth,
        peer_bandwidth=_remote_peer_channels(communicator, most) * channel_bandwidth,
    )


def _depth(algorithm: str, communicator: Communicator) -> int:
    """Returns the hops over which an algorithm pipelines its chunks."""
    levels = communicator.hosts.bit_length()
    if algorithm == "tree":
        return communicator.ranks_per_host - 1 + levels
    return communicator.size if algorithm == "ring" else levels


def _first_copy(request: Request, algorithm: str, count: int, chunks: int) -> float:
    """Returns the bytes that a rank copies between its buffer and the library's while no link is busy."""
    ranks = request.communicator.size
    one_chunk_each = count * request.library.chunk_size
    if algorithm == "direct":
        return min(request.size * (ranks - 1) / ranks, one_chunk_each)
    if algorithm in ("ring", "pat") and request.op not in _OPS_ALONG_A_CHAIN:
        return min(request.size / ranks, CHUNKS_PER_RING_STEP * one_chunk_each)
    return min(request.size / chunks, one_chunk_each)


def _busy_time(request: Request, algorithm: str, protocol: str, bandwidth: float) -> float:
    """Returns the seconds that the kernels need for the whole collective, on links of any speed.

    `bandwidth` is what all the channels together can move. The other bounds are NCCL's own caps.
    """
    communicator = request.communicator
    generation = GENERATIONS[communicator.generation]
    hosts = communicator.hosts
    search_channels = search_channel_count(communicator)
    if algorithm == "ring":
        laps = phase_count(request.op) * (communicator.size - 1) / communicator.size
        bus_bytes = request.size * (1 if request.op in _OPS_ALONG_A_CHAIN else laps)
        caps = {"ll": generation.ll_cap.on(hosts), "ll128": search_channels * generation.ring_ll128_cap.on(hosts)}
        return bus_bytes / min(bandwidth, caps.get(protocol, math.inf))
    if algorithm == "tree":
        of_links = communicator.inside_bandwidth if hosts == 1 else communicator.rails * communicator.network_bandwidth
        caps = {
            "ll": min(generation.ll_cap.on(hosts), LL_TREE_SHARE * of_links),
            "ll128": search_channels * generation.tree_ll128_cap.on(hosts),
        }
        cap = min(search_channels * generation.tree_cap.on(hosts), caps.get(protocol, math.inf))
        return 2 * request.size / min(bandwidth, cap)  # The data goes up, and comes down.
    if algorithm in ("nvls", "nvls-tree"):
        per_slice = generation.nvls_efficiency * generation.nvls_channel_share * communicator.inside_bandwidth
        within_host = request.size / communicator.ranks_per_host / per_slice
        per_nic = request.size / communicator.rails * (1 if hosts == 2 else 2)  # Two hosts only swap their sums.
        return max(within_host, per_nic / generation.nvls_tree_cap.on(hosts) if algorithm == "nvls-tree" else 0)
    return 0


def _remote_peer_channels(communicator: Communicator, channels: int) -> float:
    """Returns the channels that carry a direct send to another host. A NIC that the search splits twice gets more."""
    per_peer = CHANNELS_PER_REMOTE_PEER if communicator.size <= 2 * channels // CHANNELS_PER_REMOTE_PEER else 1
    return per_peer * (2 if communicator.network_bandwidth > SPLIT_RATE_OF_MANY else 1)
