"""What a host of nodelets runs for a task. All its buffers are one striped array, and no thread leaves its nodelet."""

from archsim.program import Array, kernel, phase, places, remote_add, spawn, sync

ADD, CLEAR, READ, WRITE, SPEND = range(5)
FLOPS_A_TURN = 8


@kernel
def share(data: Array[float], what: int, first: int, count: int, other: int, grain: int) -> None:
    """Takes `count` of this nodelet's words, and leaves all but `grain` of them to a tree of new threads."""
    while count > grain:
        half = count >> 1
        spawn(share, data, what, first + half * places(), count - half, other, grain)
        count = half
    end, total = first + count * places(), 0.0
    if what == ADD:
        phase("sum")
        for i in range(first, end, places()):
            remote_add(data, i + other, data[i])
    elif what == CLEAR:
        phase("clear")
        for i in range(first, end, places()):
            data[i] = 0.0
    elif what == READ:
        phase("read")
        for i in range(first, end, places()):
            total = data[i]
    elif what == WRITE:
        phase("write")
        for i in range(first, end, places()):
            data[i] = float(i + other)
    else:
        phase("arithmetic")
        for _ in range(count):
            total = (((total * 0.5 + 1.0) * 0.5 + 1.0) * 0.5 + 1.0) * 0.5 + 1.0


@kernel
def serve(data: Array[float], what: int, first: int, count: int, other: int, grain: int, ticket: int) -> int:
    share(data, what, first, count, other, grain)
    sync()
    return ticket
