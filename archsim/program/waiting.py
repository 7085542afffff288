"""Explains a deadlock: who waits for what."""

from archsim.program.bytecode import Op
from archsim.program.process import Process

MAX_LINES = 20


def describe_waits(process: Process) -> list[str]:
    """A line for each group of threads that wait for the same thing at the same line of a kernel."""
    interpreter = process.interpreter
    families = process.state["families"].array
    alive = set(families["serial"].tolist())
    groups: dict[str, list[int]] = {}
    for row in families["serial"].nonzero()[0]:
        thread, family = interpreter.threads.array[row], families[row]
        if thread["blocked"]:
            array = interpreter.arrays[thread["array"]]
            word, value = f"{array.name}[{thread['index']}]", int(array.values.flat[family["word"]])
            if thread["op"] == Op.BARRIER:
                what = f"the barrier {word}, which {value} of {thread['value']} threads have reached"
            else:
                what = f"the lock {word}, held by thread {value}{'' if value in alive else ', which is not alive'}"
        elif thread["op"] == Op.SYNC and family["children"]:
            what = f"{family['children']} spawned thread(s) to end"
        else:
            what = "a thread slot, or an answer from memory"
        where = interpreter.program.source[max(int(thread["pc"]) - 1, 0)]
        groups.setdefault(f"at {where} for {what}", []).append(int(family["serial"]))
    lines = []
    for wait, serials in list(groups.items())[:MAX_LINES]:
        listed = ", ".join(map(str, sorted(serials)[:4]))
        more = f" and {len(serials) - 4} more" if len(serials) > 4 else ""
        lines.append(f"threads {listed}{more} wait {wait}" if serials[1:] else f"thread {listed} waits {wait}")
    if len(groups) > MAX_LINES:
        lines.append(f"and {len(groups) - MAX_LINES} more such waits")
    return lines
