"""What the compiler refuses, and what stops a run."""

import re
import textwrap

import pytest

from archsim.core.errors import ConfigError, Deadlock, InputError, KernelFault
from tests.helpers import Program, build, define, run

HEAD = """
def plain(): pass
@kernel
def helper(n: int) -> int: return n
@kernel
def stuck(a: Array[int]) -> None: lock(a, 0)
@kernel
def main(a: Array[int], f: Array[float], n: int) -> None:
"""
FIRST_LINE = HEAD.count("\n") + 1


def program(body):
    main = define(HEAD + textwrap.indent(body, "    "))["main"]
    return Program(main, lambda memory: (memory.striped([0] * 4), memory.striped([0.0] * 4), 0))


def at_last_line(body, cause):
    return rf"source\d+\.py:{FIRST_LINE + body.count(chr(10))}: in kernel main: .*{re.escape(cause)}"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("x = {1, 2}", "not in the kernel language"),
        ("x = [0] * n", "a constant length, from 1 to 64"),
        ("x = [0] * 65", "a constant length, from 1 to 64"),
        ("x = []", "a constant length, from 1 to 64"),
        ("x = [0, 1]\nx = [0.0, 1]", "began as something else"),
        ("x = [0, 1]\ny = x", "'x' is a local array"),
        ("x = [0, 1]\nx[0] = 0.5", "'x' holds ints; for floats, begin it as"),
        ("x = [0, 1]\nx = a", "'x' is a local array"),
        ("x = [0, 1]\ny = x if n else a", "a local array cannot be one of the alternatives"),
        ("x = [0, 1]\nfetch_add(x, 0, 1)", "not in simulated memory"),
        ("x = [0, 1]\nspawn(stuck, x)", "another thread cannot be given"),
        ("x = [0, 1]\nfor i in parallel_range(2): a[i] = x[i]", "cannot be used in a parallel loop"),
        ("x = 0\nfor i in parallel_range(2): x += i", "assigns 'x', which belongs to the thread outside"),
        ("for i in parallel_range(2): x = i\ny = x", "'x' is read before it is assigned"),
        ("i = 0\nfor i in parallel_range(2): pass\ny = i", "'i' is read before it is assigned"),
        ("for i in parallel_range(2): break", "'break' cannot leave a parallel loop"),
        ("for i in parallel_range(2): return", "'return' cannot leave a parallel loop"),
        ("for i in parallel_range(2, 0, -1): pass", "the step of parallel_range() is -1"),
        ("for i in parallel_range(2, grain=0): pass", "the grain of parallel_range() is 0"),
        ("for i in parallel_range(2, size=1): pass", "only keywords"),
        ("for i in parallel_range(2, at=n): pass", "at= takes an array"),
        ("x = parallel_range(2)", "belongs in 'for"),
        ("fetch_or(f, 0, 1)", "needs an Array[int]"),
        ("x = a[1:2]", "not in the kernel language"),
        ("import os", "not in the kernel language"),
        ("assert n, a", "where a number is needed"),
        ("x = n in a", "not in the kernel language"),
        ("x = 'text'", "is a str"),
        ("print(n, end='')", "only numbers and text"),
        ("print(f'{f[0]:d}')", "'d' is not a fixed format for a value of the type float"),
        ("print(f'{n:{n}}')", "not a fixed format"),
        ("input()", "input() cannot be called"),
        ("plain()", "needs @kernel"),
        ("main(a, f, n)", "recursive"),
        ("x = helpr(n)", "did you mean 'helper'"),
        ("x = helper(1.5)", "must be int, not float"),
        ("x = helper()", "missing a required argument"),
        ("x = sync()", "returns no value"),
        ("x = 0\nx += f[0]", "began as an int"),
        ("a[0] = 0.5", "must be int, not float"),
        ("x = a[0.0]", "an index must be int"),
        ("x = n[0]", "where an array is needed"),
        ("x = a + 1", "where a number is needed"),
        ("x = f[0] & 1", "needs ints"),
        ("remote_or(f, 0, 1)", "needs an Array[int]"),
        ("lock(f, 0)", "Array[int]"),
        ("fetch_add(a, 0)", "takes 3 argument"),
        ("spawn(plain)", "name of a @kernel"),
        ("for x in a: pass", "for name in range"),
        ("if n: x = 1\ny = x", "'x' may be read before it is assigned"),
        ("for k in range(n): pass\ny = k", "'k' may be read before it is assigned"),
        ("x = x + 1", "read before it is assigned"),
        ("return 1", "needs '-> int'"),
        ("x = n + 10**20", "does not fit in a signed 64-bit int"),
        ("x = n < 2**63", "does not fit in a signed 64-bit int"),
        ("x = f[0] / 9**9**9", "too large even for a float"),
        ("phase('two words')", "a word in quotes"),
    ],
)
def test_the_compiler_refuses_with_file_line_and_reason(body, cause):
    with pytest.raises(InputError, match=at_last_line(body, cause)):
        build(program(body))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def main(n): pass", "annotate the parameter 'n'"),
        ("def main() -> str: pass", "returns int, float, bool or None"),
        ("def main() -> int:\n    if here(): return 1", "may end without returning a value"),
        ("def main() -> int:\n    return " + "-" * 150 + "1", "nest more than 100 deep"),
    ],
)
def test_a_bad_definition_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        build(Program(define(f"\n@kernel\n{source}")["main"]))


def test_a_program_that_doubles_with_each_call_is_refused_quickly():
    calls = "".join(f"\n@kernel\ndef f{n + 1}() -> None: f{n}(); f{n}()" for n in range(30))
    with pytest.raises(InputError, match="over 16,384 instructions"):
        build(Program(define(f"\n@kernel\ndef f0() -> None: pass{calls}")["f30"]))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("x = 1\nx = a[4]", "index 4 is out of range for 'a', which has 4 elements"),
        ("f[n - 1] = 0", "index -1 is out of range for 'f'"),
        ("remote_add(a, 1 << 32, 1)", "index 4294967296 is out of range"),
        ("spawn_at(a, 9, helper, 1)", "index 9 is out of range"),
        ("x = 1 // n", "division by zero"),
        ("x = 1 % 0", "division by zero"),
        ("x = 1.0 / f[0]", "division by zero"),
        ("x = f[0] ** -1", "division by zero"),
        ("x = 1 << (n - 1)", "shift count -1"),
        ("x = 2 ** (n - 1)", "make the base a float"),
        ("x = (f[0] - 1) ** 0.5", "fractional power"),
        ("x = math.log(f[0])", "outside the function's domain"),
        ("x = math.sqrt(n - 1)", "outside the function's domain"),
        ("x = int(f[0] + 1e19)", "too large for an int"),
        ("x = randrange(n)", "nothing to choose from"),
        ("for k in range(0, 3, n): pass", "step of range() is zero"),
        ("unlock(a, 1)", "not held"),
        ("barrier(a, 1, 0)", "does not fit 0 threads"),
    ],
)
def test_a_fault_names_its_line(body, cause):
    with pytest.raises(KernelFault, match=at_last_line(body, cause)):
        run(program(body), 2)


def test_spawning_without_end_is_a_fault():
    endless = program("while True: spawn(stuck, a)")
    endless.max_threads = 500
    with pytest.raises(KernelFault, match="500 threads are alive"):
        run(endless)


def test_a_deadlock_says_who_waits_for_what():
    with pytest.raises(Deadlock) as caught:
        run(program("lock(a, 0)\nspawn(stuck, a)\nspawn(stuck, a)\nbarrier(a, 1, 3)"), 2)
    assert re.search(r"threads 2, 3 wait at \S+:6 for the lock a\[0\], held by thread 1", str(caught.value))
    assert re.search(r"thread 1 waits at \S+:12 for the barrier a\[1\], which 1 of 3", str(caught.value))
    with pytest.raises(Deadlock, match=r"thread 1 waits at \S+:11 for 1 spawned thread"):
        run(program("lock(a, 0)\nspawn(stuck, a)\nsync()"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (lambda m: (m.local([0.5]), m.local([0.5]), 1), "'a' is Array.int., but was given an array of float64"),
        (lambda m: ([1], m.local([0.5]), 1), "allocate it with memory.striped"),
        (lambda m: (m.local([1]), m.local([0.5]), 0.5), "'n' is int, but was given 0.5"),
        (lambda m: m.local([[1, 2]]), "one row of ints or floats"),
        (lambda m: m.local([[1, 2], [3]]), "one row of ints or floats"),
        (lambda m: m.local([1], place=2 / 2), "place is an int, not 1.0"),
        (lambda m: m.blocked([1], block=16 / 8), "length is an int"),
        (lambda m: m.local([1], place=2), "range within 0 to 1"),
        (lambda m: m.striped([0] * 300), "does not fit: .* 1,200 bytes at place 0, whose memory size is 1KiB"),
    ],
)
def test_bad_arguments_are_refused_before_tick_0(arguments, cause):
    with pytest.raises(ConfigError, match=cause):
        build(Program(program("pass")._main, arguments), 2, {"nodelet.memory.size": "1KiB"})
