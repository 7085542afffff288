"""Compiles a kernel's statements, inlining the kernels that it calls."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from archsim.program.bytecode import Modify, Op
from archsim.program.compiler.calls import bind_arguments, compile_call, registers_of
from archsim.program.compiler.expressions import Expressions
from archsim.program.compiler.ir import Builder, Label, Record, Register, Type
from archsim.program.compiler.source import Source, source_of
from archsim.program.language import Kernel

MAX_CALL_DEPTH = 32
RESULT = "return"  # The name of a result's register, which no variable can have.
_ANNOTATIONS = {"bool": Type.INT, **{str(kind): kind for kind in Type}}


def _assigned(nodes: Sequence[ast.AST]) -> set[str]:
    found = (child for node in nodes for child in ast.walk(node))
    return {name.id for name in found if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)}


def _instance(source: Source, arguments: dict[str, Register | Record]) -> object:
    """A kernel that calls itself for another type of record is not recursive."""
    return source, [value.type for value in arguments.values()]


class Body(Expressions):
    """One kernel's body. `callers` are the kernels into which it is being inlined."""

    def __init__(self, builder: Builder, source: Source, callers: tuple[object, ...] = ()) -> None:
        super().__init__(builder, source)
        self._callers = callers
        self._loops: list[tuple[Label, Label]] = []  # Where `continue` and `break` go.
        self._end = Label()
        self._result = Register(source.returns, f"{RESULT} {source.name}") if source.returns else None

    def compile(self, arguments: dict[str, Register | Record]) -> Register | None:
        """Emits the body and returns the register of its result."""
        self._instance = _instance(self.source, arguments)
        changed = _assigned(self.source.node.body)
        for register in registers_of(arguments):
            register.name = register.name or "argument"  # No longer a temporary: the body may read it twice.
        for name, value in arguments.items():
            if self._callers and name in changed and isinstance(value, Register):
                self._assign_name(name, value)
            else:
                self.variables[name] = value
        self._block(self.source.node.body)
        self.builder.place(self._end)
        return self._result

    def call(self, node: ast.Call) -> Register | None:
        args = node.args
        if isinstance(node.func, ast.Attribute) and (record := self.record(node.func.value)):
            function, args = getattr(record.type.cls, node.func.attr, None), [node.func.value, *args]
            if not isinstance(function, Kernel):
                raise self.error(f"{record.type} has no method '{node.func.attr}' that is a @kernel")
        elif not isinstance(function := self.outer(node.func), Kernel):
            return compile_call(self, function, node)
        source = source_of(function)
        self.builder.unit.grow(self.builder.where)
        arguments = bind_arguments(self, function, args, node.keywords)
        callers = (*self._callers, self._instance)
        if _instance(source, arguments) in callers:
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
                array, index, element = self.word(target.value, target.slice)
                old = self.builder.compute(Op.LOAD, element, array, index)
                self._store(array, index, element, self.binary(node.op, old, self.number(node.value)))
            case ast.If():
                self._if(node)
            case ast.While():
                self._while(node)
            case ast.For():
                self._for(node)
            case ast.Continue() | ast.Break():
                self.builder.emit(Op.JUMP, target=self._loops[-1][isinstance(node, ast.Break)])
            case ast.Return():
                self._return(node)
            case _:
                raise self.unsupported(node)

    def _assignment(self, node: ast.Assign) -> None:
        target, value = node.targets[0], node.value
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
        else:
            self._assign(target, self.register(value))

    def _copy(self, value: Register) -> Register:
        """The value in a register that no assignment changes."""
        if value.constant is not None:
            return value
        copy = Register(value.type, "copy")
        self.builder.move(copy, value)
        return copy

    def _assign(self, target: ast.expr, value: Register) -> None:
        if isinstance(target, ast.Name):
            self._assign_name(target.id, value)
        elif isinstance(target, ast.Subscript):
            self._store(*self.word(target.value, target.slice), value)
        else:
            raise self.error(f"'{ast.unparse(target)}' cannot be assigned; a variable or an array's element can")

    def _assign_name(self, name: str, value: Register) -> Register:
        variable = self.variables.setdefault(name, Register(value.type, name))
        if isinstance(variable, Record):
            raise self.error(f"'{name}' is a {variable.type}, which cannot be assigned")
        if (variable.type, value.type) == (Type.INT, Type.FLOAT):
            raise self.error(f"'{name}' began as an int and cannot take a float; begin it as one, such as 0.0")
        self.builder.move(variable, self.builder.convert(value, variable.type, f"'{name}'"))
        return variable

    def _store(self, array: Register, index: Register, element: Type, value: Register) -> None:
        stored = self.builder.convert(value, element, f"an element of an {array.type}")
        self.builder.emit(Op.STORE, array, index, stored, variant=Modify.SET)

    def _if(self, node: ast.If) -> None:
        otherwise, end = Label(), Label()
        self.branch(node.test, otherwise, False)
        self._block(node.body)
        if node.orelse:
            self.builder.emit(Op.JUMP, target=end)
        self.builder.place(otherwise)
        self._block(node.orelse)
        self.builder.place(end)

    def _while(self, node: ast.While) -> None:
        test, exhausted, end = Label(), Label(), Label()
        self.builder.place(test)
        self.branch(node.test, exhausted, False)
        self._loop_body(node.body, test, end)
        self.builder.emit(Op.JUMP, target=test)
        self.builder.place(exhausted)
        self._block(node.orelse)
        self.builder.place(end)

    def _for(self, node: ast.For) -> None:
        call, target = node.iter, node.target
        if not (
            isinstance(target, ast.Name)
            and isinstance(call, ast.Call)
            and self.outer(call.func) is range
            and 1 <= len(call.args) <= 3
            and not call.keywords
        ):
            raise self.error("a for loop has the form 'for name in range(...)'")
        bounds = [self.typed(arg, Type.INT, "an argument of range()") for arg in call.args]
        if len(bounds) == 1:
            bounds.insert(0, self.builder.constant(0))
        start, *limits = [*bounds, self.builder.constant(1)][:3]
        # range() reads its arguments once, and the body cannot steer it by assigning the loop's variable.
        assigned = _assigned(node.body)
        changing = [self.variables.get(name) for name in (*assigned, target.id)]
        stop, step = (self._copy(limit) if limit in changing else limit for limit in limits)
        body, advance, exhausted, end = Label(), Label(), Label(), Label()
        self.builder.emit(Op.RANGE, start, stop, step, target=exhausted)
        known = self.variables.get(target.id)
        direct = target.id not in assigned and (known is None or known.type is Type.INT)
        if direct:
            counter = self._assign_name(target.id, start)
        else:
            counter = Register(Type.INT, "counter")
            self.builder.move(counter, start)
        self.builder.place(body)
        if not direct:
            self._assign_name(target.id, counter)
        self._loop_body(node.body, advance, end)
        self.builder.place(advance)
        self.builder.emit(Op.LOOP, counter, stop, step, result=counter, target=body)
        self.builder.place(exhausted)
        self._block(node.orelse)
        self.builder.place(end)

    def _loop_body(self, statements: list[ast.stmt], again: Label, end: Label) -> None:
        self._loops.append((again, end))
        self._block(statements)
        self._loops.pop()

    def _return(self, node: ast.Return) -> None:
        value = None if isinstance(node.value, ast.Constant) and node.value.value is None else node.value
        if value and self._result:
            result = self.typed(value, self._result.type, "the result")
            only = node is self.source.node.body[-1] and not self._result.definitions
            if only and self._callers and not result.name and result.definitions > 1:
                self._result = result  # A choice has already moved each alternative there.
            else:
                self.builder.move(self._result, result)
        elif value:
            raise self.error("it returns a value, so it needs '-> int' or '-> float'")
        elif self._result:
            raise self.error(f"it must return {self._result.type}")
        if node is not self.source.node.body[-1]:
            self.builder.emit(Op.JUMP, target=self._end)
