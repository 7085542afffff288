"""What a host of nodelets runs for a task. All its buffers are one striped array, and no thread leaves its nodelet."""

from archsim.program import Array, kernel, phase, places, remote_add, spawn, sync

# The actions on each word i.
ADD = 0  # Adds it to word i + operand.
CLEAR = 1  # Sets it to 0.
READ = 2  # Reads it.
WRITE = 3  # Sets it to i + operand.
SPEND = 4  # Touches no word, and does FLOPS_PER_TURN flops in its place.
FLOPS_PER_TURN = 8


@kernel
def share(data: Array[float], action: int, first: int, count: int, operand: int, grain: int) -> None:
    """Applies an action to `count` words of this nodelet, from `first` on.

    The thread keeps at most `grain` of the words, and leaves the rest to a tree of new threads.
    """
    while count > grain:
        half = count >> 1
        spawn(share, data, action, first + half * places(), count - half, operand, grain)
        count = half
    end, total = first + count * places(), 0.0
    if action == ADD:
        phase("sum")
        for i in range(first, end, places()):
            remote_add(data, i + operand, data[i])
    elif action == CLEAR:
        phase("clear")
        for i in range(first, end, places()):
            data[i] = 0.0
    elif action == READ:
        phase("read")
        for i in range(first, end, places()):
            total = data[i]
    elif action == WRITE:
        phase("write")
        for i in range(first, end, places()):
            data[i] = float(i + operand)
    else:
        phase("arithmetic")
        for _ in range(count):
            total = (((total * 0.5 + 1.0) * 0.5 + 1.0) * 0.5 + 1.0) * 0.5 + 1.0


@kernel
def serve(data: Array[float], action: int, first: int, count: int, operand: int, grain: int, ticket: int) -> int:
    """Does one nodelet's share of an action, and returns the ticket once all of its threads have ended."""
    share(data, action, first, count, operand, grain)
    sync()
    return ticket
