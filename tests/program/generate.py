"""Random kernels over the whole language, whose values stay small enough that plain Python agrees exactly."""

import random

INTS = ["a", "b", "c"]  # The variables that every generated kernel has.
FLOATS = ["x", "y", "z"]
LENGTH = 8  # Of its arrays `ints` and `floats`.


class Writer:
    """Writes random source text. Each `depth` limits how much further the text nests."""

    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.helpers = []
        self.loops = 0

    def pick(self, depth, leaves, branches):
        """Returns the text from a random one of the functions `branches`, or else, as always at depth 0, a leaf."""
        return self.draw.choice(branches)() if depth > 0 and self.draw.random() < 0.8 else self.draw.choice(leaves)

    def integer(self, depth):
        """Returns an int expression, within 2^10 at depth 0. Only sums and bit operations grow it unchecked."""
        one, choose = lambda: self.integer(depth - 1), self.draw.choice
        return self.pick(
            depth,
            [*INTS, *INTS, str(self.draw.randint(0, 9)), f"({self.draw.randint(-99, 99)})", "len(ints)", "LIMIT"],
            [
                lambda: f"({one()} {choose('+-&|^')} {one()})",
                lambda: f"({one()} * {one()} % 1013)",
                lambda: f"({one()} {choose(['//', '%'])} ({one()} {choose(['| 1'] * 30 + [''])}))",
                lambda: f"(({one()} {choose(['<<', '>>'])} ({one()} & 7)) % -977)",
                lambda: f"(({one()} % 9) ** ({one()} & 3))",
                lambda: f"({choose(['-', '~', '+', 'not '])}{one()})",
                lambda: f"{choose(['min', 'max'])}({one()}, {one()}, {one()})",
                lambda: f"abs({one()})",
                lambda: f"({one()} {choose(['and', 'or'])} {one()})",
                lambda: f"({one()} if {self.condition(depth - 1)} else {one()})",
                lambda: f"int({self.condition(depth - 1)})",
                lambda: f"{choose(['int', 'round', 'math.floor', 'math.ceil'])}({self.real(depth - 1)} % 50.0 - 25)",
                lambda: f"ints[{self.index(depth - 1)}]",
                lambda: f"swap(ints, {self.index(depth - 1)}, {one()} % 500)",
                lambda: f"compare_and_swap(ints, {self.index(depth - 1)}, {one()} & 3, {one()} % 500)",
                lambda: self.call("int", depth - 1),
            ],
        )

    def real(self, depth):
        """Returns a float expression."""
        one, choose = lambda: self.real(depth - 1), self.draw.choice
        return self.pick(
            depth,
            [*FLOATS, *FLOATS, f"({self.draw.uniform(-9, 9)})", "2.0", "math.pi"],
            [
                lambda: f"({one()} {choose('+-*')} {one()})",
                lambda: f"({self.integer(depth - 1)} {choose('+-*')} {one()})",
                lambda: f"({one()} {choose(['/', '//', '%'])} ({choose('+-')}(abs({one()}) + 0.25)))",
                lambda: f"({self.integer(depth - 1)} / ({self.integer(depth - 1)} | 1))",
                lambda: f"((abs({one()}) % 9 + 0.5) ** math.sin({one()}))",
                lambda: f"math.{choose(['sin', 'cos', 'tanh', 'atan', 'fabs'])}({one()})",
                lambda: f"math.{choose(['sqrt', 'log', 'log2', 'log10', 'log1p'])}(abs({one()}) + 0.5)",
                lambda: f"math.{choose(['exp', 'expm1', 'tan'])}({one()} % 1.5)",
                lambda: f"{choose(['min', 'max'])}({one()}, {one()})",
                lambda: f"float({one()} {choose(['and', 'or'])} {self.integer(depth - 1)})",
                lambda: f"float({self.integer(depth - 1)} if {self.condition(depth - 1)} else -{one()})",
                lambda: f"floats[{self.index(depth - 1)}]",
                lambda: f"fetch_add(floats, {self.index(depth - 1)}, math.sin({one()}))",
                lambda: self.call("float", depth - 1),
            ],
        )

    def condition(self, depth):
        """Returns a comparison, or a combination of conditions."""

        def operand():
            return self.draw.choice([self.integer, self.integer, self.real])(depth - 1)

        def compare():
            return f"{self.draw.choice(['<', '<=', '>', '>=', '==', '!='])} {operand()}"

        return self.pick(
            depth + 1,
            ["(a < b)", "(x >= y)", "bool(c)", "True", "False"],
            [
                lambda: f"({operand()} {compare()})",
                lambda: f"({operand()} {compare()} {compare()})",
                lambda: f"(not {self.condition(depth - 1)})",
                lambda: f"({self.condition(depth - 1)} {self.draw.choice(['and', 'or'])} {self.condition(depth - 1)})",
            ],
        )

    def index(self, depth):
        """Returns an index that is within the arrays."""
        return f"{self.integer(depth)} % {LENGTH}"

    def call(self, kind, depth):
        """Returns a call of an earlier function whose result has the type `kind`, or a variable if there is none."""
        names = [name for name, returns in self.helpers if returns == kind]
        if not names:
            return "a" if kind == "int" else "x"
        ints = f"{self.integer(depth)}, {self.draw.choice(INTS)}"
        return f"{self.draw.choice(names)}(ints, floats, {ints}, y={self.real(depth)}, x={self.draw.choice(FLOATS)})"

    def result(self, kind):
        """Returns a return statement for the type `kind`."""
        return f"return {self.integer(2)} % 1000" if kind == "int" else f"return {self.real(2)} % 100.0"

    def block(self, depth, kind, in_loop):
        """Returns the indented lines of one to four statements."""
        return [f"    {line}" for _ in range(self.draw.randint(1, 4)) for line in self.statement(depth, kind, in_loop)]

    def statement(self, depth, kind, in_loop):
        """Returns the lines of one statement, in a function whose result has the type `kind`."""
        choose = self.draw.choice
        small_int, small_float = f"{self.integer(2)} % 999 - 400", f"{self.real(2)} % 64.0 - 20"
        form = choose(["simple"] * 3 + ["if", "for", "while"] * (depth > 0))
        if form == "simple":
            exits = [self.result(kind), *(["break", "continue"] * 2 if in_loop else [])]
            return [
                choose(
                    [
                        f"{choose(INTS)} = {small_int}",
                        f"{choose(INTS)} = {choose(INTS)} = {small_int}",
                        f"{choose(INTS)} {choose(['^=', '&=', '|='])} {small_int}",
                        f"{choose(FLOATS)} = {small_float}",
                        f"{choose(FLOATS)} {choose(['+=', '-='])} {small_float}",
                        f"a, b, ints[a % {LENGTH}] = b, {choose(INTS)}, a",
                        f"ints[{self.index(1)}] {choose(['=', '^='])} {small_int}",
                        f"floats[{self.index(1)}] {choose(['=', '+='])} {small_float}",
                        f"remote_{choose(['and', 'or', 'xor', 'min', 'max'])}(ints, {self.index(1)}, {small_int})",
                        f"remote_{choose(['add', 'min', 'max'])}(floats, {self.index(1)}, {small_float})",
                        f"if {self.condition(1)}: {choose(exits)}",
                    ]
                )
            ]
        otherwise = ["else:", *self.block(depth - 1, kind, in_loop)] if self.draw.random() < 0.4 else []
        if form == "if":
            return [f"if {self.condition(2)}:", *self.block(depth - 1, kind, in_loop), *otherwise]
        if form == "for":
            bounds = [f"{self.integer(1)} % 7 - 1", f"{choose(INTS)} % 7", choose(["1", "2", "-1", "(a & 2) - 1"])]
            short = f"{choose(INTS)} % 4"
            head = [f"c = {short}", f"for {choose(INTS)} in range({choose(['c', *[', '.join(bounds)] * 2])}):"]
            return [*head, *self.block(depth - 1, kind, True), *otherwise]
        self.loops += 1
        count = f"count{self.loops}"
        head = [f"{count} = 0", f"while {count} < 4 and {self.condition(1)}:", f"    {count} += 1"]
        return [*head, *self.block(depth - 1, kind, True), *otherwise]

    def function(self, name, kind, depth):
        """Returns the lines of a kernel, which later ones may call."""
        arguments = "ints: Array[int], floats: Array[float], a: int, b: int, x: float, y: float, c: int = 3"
        body = [*self.block(depth, kind, False), *self.block(depth, kind, False), f"    {self.result(kind)}"]
        self.helpers.append((name, kind))
        return ["@kernel", f"def {name}({arguments}) -> {kind}:", "    z = 0.5", *body]


def random_program(seed):
    """Returns the source of two helpers and a `main`."""
    writer = Writer(seed)
    kinds = [writer.draw.choice(["int", "float"]) for _ in range(3)]
    first = writer.function("first", kinds[0], 0)
    writer.helpers.clear()  # Inlining the one into the other as well would make programs too long.
    second = writer.function("second", kinds[1], 1)
    writer.helpers.append(("first", kinds[0]))
    return "\n".join(["", "LIMIT = 17", *first, *second, *writer.function("main", kinds[2], 2), ""])
