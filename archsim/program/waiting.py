"""Explains a deadlock: who waits for what."""

from archsim.program.bytecode import Op
from archsim.program.process import Process

MAX_LINES = 20
MAX_THREADS_PER_LINE = 4


def describe_waits(process: Process) -> list[str]:
    """Returns a line for each group of threads that wait for the same thing at the same line of a kernel."""
    interpreter = process.interpreter
    serials = process.state["families"].array["serial"]  # By row. It is 0 in a row that no thread uses.
    alive = set(serials.tolist())
    groups: dict[str, list[int]] = {}
    for row in serials.nonzero()[0].tolist():
        pc = int(interpreter.threads.array[row]["pc"])
        where = interpreter.program.source[max(pc - 1, 0)]
        groups.setdefault(f"at {where} for {_awaited(process, row, alive)}", []).append(int(serials[row]))
    lines = [f"{_who_waits(threads)} {wait}" for wait, threads in list(groups.items())[:MAX_LINES]]
    if len(groups) > MAX_LINES:
        lines.append(f"and {len(groups) - MAX_LINES} more such waits")
    return lines


def _awaited(process: Process, row: int, alive: set[int]) -> str:
    """Returns what the thread in a row waits for. `alive` has the serial numbers of the living threads."""
    thread = process.interpreter.threads.array[row]
    family = process.state["families"].array[row]
    if thread["blocked"]:
        array = process.interpreter.arrays[thread["array"]]
        word = f"{array.name}[{thread['index']}]"
        value = int(array.values.flat[family["word"]])  # A barrier counts arrivals, and a lock names its holder.
        if thread["op"] == Op.BARRIER:
            return f"the barrier {word}, which {value} of {thread['value']} threads have reached"
        return f"the lock {word}, held by thread {value}{'' if value in alive else ', which is not alive'}"
    if thread["op"] == Op.SYNC and family["children"]:
        return f"{family['children']} spawned thread(s) to end"
    return "a thread slot, or an answer from memory"


def _who_waits(serials: list[int]) -> str:
    """Returns "thread 3 waits", or "threads 3, 4, 5, 6 and 2 more wait"."""
    if len(serials) == 1:
        return f"thread {serials[0]} waits"
    listed = ", ".join(map(str, sorted(serials)[:MAX_THREADS_PER_LINE]))
    if len(serials) > MAX_THREADS_PER_LINE:
        listed += f" and {len(serials) - MAX_THREADS_PER_LINE} more"
    return f"threads {listed} wait"
