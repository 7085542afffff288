"""Compiles a kernel's statements, inlining the kernels that it calls."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple

from archsim.program.bytecode import Op
from archsim.program.compiler import arrays
from archsim.program.compiler.calls import bind_arguments, compile_call, registers_of
from archsim.program.compiler.expressions import Expressions
from archsim.program.compiler.ir import Builder, Label, Record, RecordType, Register, Type
from archsim.program.compiler.messages import compile_assert
from archsim.program.compiler.parallel import Range, compile_parallel_loop
from archsim.program.compiler.source import Source, source_of
from archsim.program.language import AnyKernel, Kernel, parallel_range

MAX_CALL_DEPTH = 32
RESULT = "return"  # The name of a result's register, which no variable can have.
_FOR_LOOP_FORM = "a for loop has the form 'for name in range(...)', or 'in parallel_range(...)'"
_ANNOTATIONS = {"bool": Type.INT, **{str(kind): kind for kind in Type}}


def _assigned_names(nodes: Sequence[ast.AST]) -> set[str]:
    """Returns the names of the variables that some statements assign."""
    found = (child for node in nodes for child in ast.walk(node))
    return {name.id for name in found if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)}


def _loop_variables(loop: ast.For) -> set[str]:
    """Returns the names that a loop, and the loops within it, count with."""
    return _assigned_names([node.target for node in ast.walk(loop) if isinstance(node, ast.For)])


def _is_list(node: ast.expr) -> bool:
    """Returns whether an expression is `[...]` or `[...] * count`."""
    is_repeated = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) and isinstance(node.left, ast.List)
    return is_repeated or isinstance(node, ast.List)


class _Specialization(NamedTuple):
    """A kernel with the types of its arguments. One that calls itself for another type of record is not recursive."""

    source: Source
    types: list[Type | RecordType]


class _Loop(NamedTuple):
    """Where `continue` and `break` jump to."""

    on_continue: Label
    on_break: Label


def _specialize(source: Source, arguments: dict[str, Register | Record]) -> _Specialization:
    return _Specialization(source, [value.type for value in arguments.values()])


class Body(Expressions):
    """Compiles one kernel's body. `callers` are the kernels into which it is being inlined, the outermost first."""

    def __init__(self, builder: Builder, source: Source, callers: tuple[_Specialization, ...] = ()) -> None:
        super().__init__(builder, source)
        self._callers = callers
        self._loops: list[_Loop] = []  # The loops around the current statement, the innermost last.
        self._parallel_loop: ast.For | None = None  # The loop of which this is only one thread's share, if any.
        self._end = Label()  # Where `return` jumps to.
        self._result = Register(source.returns, f"{RESULT} {source.name}") if source.returns else None

    def compile(self, arguments: dict[str, Register | Record]) -> Register | None:
        """Emits the body and returns the register of its result."""
        self._specialization = _specialize(self.source, arguments)
        changed = _assigned_names(self.source.node.body)
        for register in registers_of(arguments):
            register.name = register.name or "argument"  # No longer a temporary: the body may read it twice.
        for name, value in arguments.items():
            if self._callers and name in changed and (isinstance(value, Register) or arrays.is_row(value)):
                self._bind(name, value)  # A copy, so that the caller's variable stays as it is.
            else:
                self.variables[name] = value
        self._block(self.source.node.body)
        self.builder.place(self._end)
        return self._result

    def call(self, node: ast.Call) -> Register | None:
        """Compiles a call of a kernel, of a record's method or of a function that the compiler knows."""
        if isinstance(node.func, ast.Attribute) and (record := self.record(node.func.value)):
            method = getattr(record.type.cls, node.func.attr, None)
            if not isinstance(method, Kernel):
                raise self.error(f"{record.type} has no method '{node.func.attr}' that is a @kernel")
            return self._inline(method, [node.func.value, *node.args], node.keywords)
        function = self.python_object(node.func)
        if isinstance(function, Kernel):
            return self._inline(function, node.args, node.keywords)
        return compile_call(self, function, node)

    def _inline(self, callee: AnyKernel, args: list[ast.expr], keywords: list[ast.keyword]) -> Register | None:
        """Emits another kernel's body in place of a call, and returns the register of its result."""
        source = source_of(callee)
        self.builder.unit.grow(self.builder.where)
        arguments = bind_arguments(self, callee, args, keywords)
        callers = (*self._callers, self._specialization)
        if _specialize(source, arguments) in callers:
            raise self.error(f"{source.name}() is recursive, and a thread has no stack; loop, or spawn it")
        if len(callers) > MAX_CALL_DEPTH:
            raise self.error(f"calls nest more than {MAX_CALL_DEPTH} deep")
        return Body(self.builder, source, callers).compile(arguments)

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            with self.at(statement):
                self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                pass
            case ast.Expr(value=ast.Call() as call):
                self.call(call)
            case ast.Expr():
                self.value(node.value)
            case ast.Assign():
                self._assignment(node)
            case ast.AnnAssign(target=ast.Name(id=name)):
                kind = _ANNOTATIONS.get(ast.unparse(node.annotation))
                if kind is None or self.variables.setdefault(name, Register(kind, name)).type is not kind:
                    raise self.error(f"'{name}' cannot have the type {ast.unparse(node.annotation)}")
                if node.value:
                    self._assign_name(name, self.register(node.value))
            case ast.AugAssign(target=ast.Name() as variable):
                old = self.number(variable)
                self._assign_name(variable.id, self.binary(node.op, old, self.number(node.value)))
            case ast.AugAssign(target=ast.Subscript() as target):
                element = self.element(target.value, target.slice)
                old = arrays.load(self.builder, element)
                arrays.store(self.builder, element, self.binary(node.op, old, self.number(node.value)))
            case ast.If():
                self._if(node)
            case ast.While():
                self._while(node)
            case ast.For():
                self._for(node)
            case ast.Continue():
                self.builder.emit(Op.JUMP, target=self._loops[-1].on_continue)
            case ast.Break() if self._parallel_loop and len(self._loops) == 1:
                raise self.error("'break' cannot leave a parallel loop, whose iterations run in other threads")
            case ast.Return() if self._parallel_loop:
                raise self.error("'return' cannot leave a parallel loop, whose iterations run in other threads")
            case ast.Assert():
                compile_assert(self, node)
            case ast.Break():
                self.builder.emit(Op.JUMP, target=self._loops[-1].on_break)
            case ast.Return():
                self._return(node)
            case _:
                raise self.unsupported(node)

    def _assignment(self, node: ast.Assign) -> None:
        """Compiles `a = b = x`, `a, b = x, y` or `a = x`. All values are computed before any target is assigned."""
        target = node.targets[0]
        value = node.value
        if len(node.targets) > 1:
            copy = self._copy(self.register(value))
            for each in node.targets:
                self._assign(each, copy)
        elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            if len(target.elts) != len(value.elts):
                raise self.error(f"{len(value.elts)} values are assigned to {len(target.elts)} targets")
            copies = [self._copy(self.register(part)) for part in value.elts]
            for each, copy in zip(target.elts, copies, strict=True):
                self._assign(each, copy)
        elif isinstance(target, ast.Name) and _is_list(value):
            self._assign_list(target.id, value)
        elif isinstance(target, ast.Name) and isinstance(value, (ast.Subscript, ast.Name)):
            self._bind(target.id, self.value(value))
        else:
            self._assign(target, self.register(value))

    def _bind(self, name: str, value: Register | Record) -> None:
        """Assigns a number, an array or a row to a variable."""
        if isinstance(value, Register):
            self._assign_name(name, value)
            return
        if not arrays.is_row(value):
            raise self.error(f"a {value.type} can only be passed on, or have its fields read")
        # All of a variable's rows are in the same words, so the variable needs no register for those.
        words = arrays.field_of(value, "words")
        own = arrays.make_row(words, start=Register(Type.INT, name), length=Register(Type.INT, name))
        variable = self.variables.setdefault(name, own)
        if not arrays.is_row(variable) or variable.fields["words"] is not words:
            raise self.error(f"'{name}' began as something else than a row of this array; give the row another name")
        for field in ("length", "start"):
            self.builder.move(arrays.field_of(variable, field), arrays.field_of(value, field))

    def _assign_list(self, name: str, node: ast.expr) -> None:
        """Compiles `name = [a, b]` or `name = [a] * count`, which makes a local array."""
        listed, count = (node.left, self.number(node.right).constant) if isinstance(node, ast.BinOp) else (node, 1)
        assert isinstance(listed, ast.List)
        if not isinstance(count, int) or not 1 <= count * len(listed.elts) <= arrays.MAX_LOCAL_WORDS:
            raise self.error(f"a local array has a constant length, from 1 to {arrays.MAX_LOCAL_WORDS}")
        values = [self.number(element) for element in listed.elts] * count
        kind = Type.FLOAT_ARRAY if any(value.type is Type.FLOAT for value in values) else Type.INT_ARRAY
        variable = self.variables.setdefault(name, Register(kind, name, words=len(values)))
        if not isinstance(variable, Register) or (variable.type, variable.words) != (kind, len(values)):
            raise self.error(f"'{name}' began as something else than a local {kind} of {len(values)} elements")
        arrays.fill_local(self.builder, variable, values)

    def _copy(self, value: Register) -> Register:
        """Returns the value in a register that no assignment changes."""
        if value.constant is not None:
            return value
        copy = Register(value.type, "copy")
        self.builder.move(copy, value)
        return copy

    def _assign(self, target: ast.expr, value: Register) -> None:
        if isinstance(target, ast.Name):
            self._assign_name(target.id, value)
        elif isinstance(target, ast.Subscript):
            arrays.store(self.builder, self.element(target.value, target.slice), value)
        else:
            raise self.error(f"'{ast.unparse(target)}' cannot be assigned; a variable or an array's element can")

    def _assign_name(self, name: str, value: Register) -> Register:
        """Assigns to a variable, and returns its register. The first assignment gives the variable its type."""
        variable = self.variables.setdefault(name, Register(value.type, name))
        if isinstance(variable, Record):
            raise self.error(f"'{name}' is a {variable.type}, which cannot be assigned")
        if (variable.type, value.type) == (Type.INT, Type.FLOAT):
            raise self.error(f"'{name}' began as an int and cannot take a float; begin it as one, such as 0.0")
        self.builder.move(variable, self.builder.convert(value, variable.type, f"'{name}'"))
        return variable

    def _if(self, node: ast.If) -> None:
        otherwise = Label()
        end = Label()
        self.branch(node.test, otherwise, when=False)
        self._block(node.body)
        if node.orelse:
            self.builder.emit(Op.JUMP, target=end)
        self.builder.place(otherwise)
        self._block(node.orelse)
        self.builder.place(end)

    def _while(self, node: ast.While) -> None:
        test = Label()
        exhausted = Label()
        end = Label()
        self.builder.place(test)
        self.branch(node.test, exhausted, when=False)
        self._loop_body(node.body, _Loop(on_continue=test, on_break=end))
        self.builder.emit(Op.JUMP, target=test)
        self.builder.place(exhausted)
        self._block(node.orelse)
        self.builder.place(end)

    def _for(self, node: ast.For) -> None:
        call = node.iter
        if not (isinstance(node.target, ast.Name) and isinstance(call, ast.Call) and 1 <= len(call.args) <= 3):
            raise self.error(_FOR_LOOP_FORM)
        function = self.python_object(call.func)
        if function is parallel_range:
            self._parallel_for(node, node.target.id, call)
        elif function is range and not call.keywords:
            self._serial_for(node, node.target.id, self._range_arguments(call))
        else:
            raise self.error(_FOR_LOOP_FORM)

    def _parallel_for(self, node: ast.For, name: str, call: ast.Call) -> None:
        """Compiles a loop over a parallel_range. The variables that it assigns are each iteration's own."""
        if node.orelse:
            raise self.error("a parallel loop has no 'else'")
        counters = _loop_variables(node)
        if shared := sorted((_assigned_names(node.body) - counters) & self.variables.keys()):
            raise self.error(
                f"the parallel loop assigns '{shared[0]}', which belongs to the thread outside it; "
                "use another name, or keep a shared value in an array"
            )

        def compile_share(builder: Builder, variables: dict[str, Register | Record], share: Range | Register) -> None:
            body = Body(builder, self.source, self._callers)
            body._specialization = self._specialization
            body._parallel_loop = node
            body.variables = {known: value for known, value in variables.items() if known not in counters}
            if isinstance(share, Range):
                body._serial_for(node, name, share)
            else:
                body._one_iteration(node, name, share)

        compile_parallel_loop(self, self._range_arguments(call), call.keywords, compile_share)
        for counter in counters:  # Other threads have counted, so it has no value here.
            self.variables.pop(counter, None)

    def _one_iteration(self, node: ast.For, name: str, index: Register) -> None:
        """Compiles a loop's body to run once."""
        end = Label()
        self._assign_name(name, index)
        self._loop_body(node.body, _Loop(on_continue=end, on_break=end))
        self.builder.place(end)

    def _serial_for(self, node: ast.For, name: str, bounds: Range) -> None:
        """Compiles a loop over a range: a RANGE skips it if it is empty, and a LOOP at the end repeats it."""
        start, stop, step = bounds
        # range() reads its arguments once, and the body cannot steer it by assigning the loop's variable.
        assigned = _assigned_names(node.body)
        changing = registers_of({each: self.variables[each] for each in (*assigned, name) if each in self.variables})
        if stop in changing:
            stop = self._copy(stop)
        if step in changing:
            step = self._copy(step)
        known = self.variables.get(name)
        variable_is_counter = name not in assigned and (known is None or known.type is Type.INT)

        body = Label()
        exhausted = Label()
        loop = _Loop(on_continue=Label(), on_break=Label())
        self.builder.emit(Op.RANGE, start, stop, step, target=exhausted)
        if variable_is_counter:
            counter = self._assign_name(name, start)
            self.builder.place(body)
        else:
            counter = Register(Type.INT, "counter")
            self.builder.move(counter, start)
            self.builder.place(body)
            self._assign_name(name, counter)
        self._loop_body(node.body, loop)
        self.builder.place(loop.on_continue)
        self.builder.emit(Op.LOOP, counter, stop, step, result=counter, target=body)
        self.builder.place(exhausted)
        self._block(node.orelse)
        self.builder.place(loop.on_break)

    def _range_arguments(self, call: ast.Call) -> Range:
        """Compiles the one to three arguments of `range(...)`."""
        arguments = [self.typed(arg, Type.INT, "an argument of range()") for arg in call.args]
        if len(arguments) == 1:
            arguments.insert(0, self.builder.constant(0))
        if len(arguments) == 2:
            arguments.append(self.builder.constant(1))
        return Range(*arguments)

    def _loop_body(self, statements: list[ast.stmt], loop: _Loop) -> None:
        self._loops.append(loop)
        self._block(statements)
        self._loops.pop()

    def _return(self, node: ast.Return) -> None:
        """Compiles `return`: it assigns the result's register, and jumps to the end of the body."""
        value = None if isinstance(node.value, ast.Constant) and node.value.value is None else node.value
        is_last_statement = node is self.source.node.body[-1]
        if value and self._result:
            result = self.typed(value, self._result.type, "the result")
            is_only_return = is_last_statement and not self._result.definitions
            is_choice = not result.name and result.definitions > 1
            if is_only_return and self._callers and is_choice:
                self._result = result  # A choice has already moved each alternative there, so no move is needed.
            else:
                self.builder.move(self._result, result)
        elif value:
            raise self.error("it returns a value, so it needs '-> int' or '-> float'")
        elif self._result:
            raise self.error(f"it must return {self._result.type}")
        if not is_last_statement:
            self.builder.emit(Op.JUMP, target=self._end)
