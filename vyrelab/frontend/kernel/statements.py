"""Python statements to IR.

Python's variables belong to the whole function and the IR's to a block, so everything is first compiled to
assignments, and `_declared` then puts each `let` in the innermost block that holds all of the variable's uses.
"""

import ast
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

from vyrelab.errors import InputError, InputTypeError, LimitError, UnsupportedError, VyrelabError
from vyrelab.frontend.kernel import numbers
from vyrelab.frontend.kernel.expressions import BoundArray, at_run_time, has_effects
from vyrelab.frontend.kernel.functions import CallCompiler, writable
from vyrelab.frontend.kernel.numbers import Number, cast, describe, number
from vyrelab.frontend.kernel.source import KernelSource
from vyrelab.frontend.kernel.vocabulary import ArrayType, Shape, required_type
from vyrelab.ir import syntax as ir
from vyrelab.ir.check_types import check_program
from vyrelab.ir.operators import NUMBER
from vyrelab.ir.paths import blocks_of, expressions_of
from vyrelab.ir.program import Program
from vyrelab.ir.types import BASIC, BOOL, I32, U32, DType, type_list
from vyrelab.ir.walk import walk


class Parameter(NamedTuple):
    """A kernel's parameter. A `scalar` is a read buffer of shape (). A shape of None is left to each use."""

    name: str
    access: ir.Access
    dtype: DType
    shape: Shape | None
    scalar: bool = False


class Compiled(NamedTuple):
    program: Program
    captures: list[tuple[Callable[[], Any], Any]]  # how to read each captured value, and what it was


def compile_kernel(source: KernelSource, parameters: Sequence[Parameter], workgroup_size: ir.Extent) -> Compiled:
    """The checked Program of a kernel, and what it captured."""
    variables: dict[str, Number] = {}
    while True:  # a later line can widen a variable's type, so compile until none does; each widens at most thrice
        compiler = _Compiler(source, workgroup_size, variables)
        try:
            program = compiler.program(parameters)
        except _Widened:
            continue
        except VyrelabError as error:
            raise error.with_traceback(None) from None  # it points into the kernel; the compiler's frames are noise
        except RecursionError:
            raise LimitError(f"Kernel {source.tree.name} is nested too deeply.", "Split its longest lines.") from None
        check_program(program)
        return Compiled(program, compiler.captures)


class _Widened(Exception):
    pass


@dataclass
class _Jumps:
    """The flags that stand for `break` and `continue` in one loop, by statement class."""

    flags: dict[type[ast.stmt], str]
    count: int = 0


class _Compiler(CallCompiler):
    def __init__(self, source: KernelSource, workgroup_size: ir.Extent, variables: dict[str, Number]) -> None:
        super().__init__(source, workgroup_size)
        nodes = [node for statement in source.tree.body for node in ast.walk(statement)]
        self.bindings = Counter(n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
        self.loop_bindings = Counter(ast.unparse(n.target) for n in nodes if isinstance(n, ast.For))
        self.variables = variables
        self.fixed: dict[str, Any] = {}  # arrays, and names that are given one constant and nothing else
        self.counters: dict[str, Number] = {}  # names that only loops bind, while their loop is open
        self.defined: set[str] | None = set()  # on every path to here; None where no path leads
        self.buffers: list[ir.Buffer] = []
        self.loops: list[_Jumps] = []
        self.depth = 0

    def program(self, parameters: Sequence[Parameter]) -> Program:
        for name, access, dtype, shape, scalar in parameters:
            self.bindings[name] += 1
            array = self.declare(name, ArrayType(access, dtype, shape))
            if scalar:
                self.bind(name, self.subscript(array, 0))
            else:
                self.fixed[name], self.defined = array, {name, *(self.defined or ())}
        self.block(self.source.tree.body)
        body = _declared(tuple(self.out), {name: found.dtype for name, found in self.variables.items()})
        return Program(self.source.tree.name, self.workgroup_size, tuple(self.buffers), body)

    def declare(self, name: str, kind: ArrayType) -> BoundArray:
        self.buffers.append(ir.Buffer(name, kind.dtype, prod(kind.shape or ()), kind.access))
        return BoundArray(self.buffers[-1], kind.shape or ())

    def variable(self, name: str) -> Any:
        if name in self.counters:
            return self.counters[name]
        if name not in self.bindings:
            return self.capture(lambda: self.source.captured(name))
        if name not in (self.defined or ()):
            raise InputError(f"{name} may not have a value here.", "Give it one before the branch or the loop.")
        return self.fixed[name] if name in self.fixed else self.variables[name]

    def block(self, nodes: Sequence[ast.stmt]) -> None:
        for position, node in enumerate(nodes):
            if self.defined is None:
                return
            self.line, jumps = self.source.line_of(node), self.loops[-1].count if self.loops else 0
            with self.source.pointing_at(node):
                self.statement(node)
            if self.loops and self.loops[-1].count > jumps:
                if rest := self.inner(nodes[position + 1 :]):
                    self.emit(ir.If(_none_of(self.loops[-1].flags.values()), rest))
                return

    def inner(self, nodes: Sequence[ast.stmt]) -> ir.Body:
        self.depth += 1
        with self.collecting() as body:
            self.block(nodes)
        self.depth -= 1
        return tuple(body)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass():
                pass
            case ast.Expr(value):
                if has_effects(found := self.evaluate(value)):
                    self.held(found)
                elif at_run_time(found):
                    raise InputError("This value is computed and then dropped.", "Assign it, or store it in an array.")
            case ast.Assign(targets, value):
                found = self.evaluate(value)
                if len(targets) > 1 or (isinstance(found, tuple) and not _independent(targets[0], value)):
                    found = self.held(found, copy=True)
                for target in targets:
                    self.assign(target, found)
            case ast.AnnAssign(target, annotation, ast.expr() as value):
                dtype = required_type(self.evaluate(annotation))
                self.assign(target, Number(numbers.assigned(self.evaluate(value), dtype, ast.unparse(target)), dtype))
            case ast.AugAssign(ast.Name(name), op, value):
                self.bind(name, self.operate(op, *self.in_order([value], (self.variable(name),))))
            case ast.AugAssign(ast.Subscript(owner, index), op, value):
                array = writable(self.evaluate(owner))
                position = self.held(Number(self.address(array, self.evaluate(index)), U32))
                result = self.operate(op, *self.in_order([value], (self.subscript(array, position),)))
                self.store(array, position, result)
            case ast.If(test, then, otherwise):
                self.branch(self.condition(test), then, otherwise)
            case ast.For(ast.Name(name), ast.Call(function, bounds, []), body, []) if self.evaluate(function) is range:
                self.loop(name, self.in_order(bounds), body)
            case ast.For() | ast.While():
                cause = "A kernel's loops are `for NAME in range(...)`, with no else."
                raise UnsupportedError(cause, "Loop over a range that is long enough, and leave early with break.")
            case ast.Break() | ast.Continue():
                self.loops[-1].count += 1
                self.emit(ir.Assign(self.loops[-1].flags[type(node)], ir.lit(BOOL, True)))
                self.defined = None
            case ast.Return(None | ast.Constant(None)):
                self.emit(ir.Return())
                self.defined = None
            case ast.Return():
                raise UnsupportedError("A kernel returns no value.", "Store it in a k.Write parameter.")
            case ast.Assert(test, message):
                text = message.value if isinstance(message, ast.Constant) else self.line.text
                self.emit(ir.Require(cast(self.condition(test), BOOL).expr, str(text)))
            case _:
                fix = "Use assignments, if, for, break, continue, return and assert."
                raise UnsupportedError(f"A kernel cannot hold this kind of statement ({type(node).__name__}).", fix)

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, value)
            case ast.Subscript(owner, index):
                value, array, position = self.in_order([owner, index], (value,))
                simple = not at_run_time(position) or isinstance(getattr(position, "expr", None), ir.Var)
                if has_effects(value, position) and not simple:
                    value = self.held(value)  # Python evaluates the value first, and the IR the index
                self.store(writable(array), position, value)
            case ast.Tuple(targets) if isinstance(value, tuple) and len(value) == len(targets):
                for part, item in zip(targets, value, strict=True):
                    self.assign(part, item)
            case _:
                cause = f"{ast.unparse(target)} cannot take {describe(value)}."
                raise InputTypeError(cause, "Assign to a name, an element, or as many names as there are values.")

    def store(self, array: BoundArray, index: Any, value: Any) -> None:
        name = array.buffer.name
        self.emit(ir.Store(name, self.address(array, index), numbers.assigned(value, array.buffer.dtype, name)))

    def bind(self, name: str, value: Any) -> None:
        once = self.bindings[name] == 1
        if isinstance(value, ArrayType) and once and not self.depth:
            value = self.declare(name, value)
        if isinstance(value, ArrayType) or (not once and isinstance(self.fixed.get(name, value), BoundArray)):
            cause = f"The array {name} must be named once, outside any branch or loop."
            raise UnsupportedError(cause, f"Name it at the top of the kernel, and store with {name}[i] = ...")
        if isinstance(value, BoundArray) or (once and not at_run_time(value)):
            self.fixed[name] = value
        else:
            self.emit(ir.Assign(name, numbers.assigned(value, self.type_for(name, value), name)))
        self.defined = {name, *(self.defined or ())}

    def type_for(self, name: str, value: Any) -> DType:
        found = number(value)
        known = self.variables.setdefault(name, Number(ir.Var(name), found.dtype, found.plain))
        with suppress(InputTypeError):
            dtype, plain = numbers.meeting_type(known, found)
            if (dtype, plain) == (known.dtype, known.plain):
                return dtype
            if known.plain:
                self.variables[name] = Number(ir.Var(name), dtype, plain)
                raise _Widened
        cause = f"{name} is {known.dtype} elsewhere, and cannot also hold {found.dtype}."
        raise InputTypeError(cause, f"Use another name, or convert one side with {type_list('k.{}', NUMBER & BASIC)}.")

    def branch(self, test: bool | Number, then: list[ast.stmt], otherwise: list[ast.stmt]) -> None:
        if not isinstance(test, Number):
            return self.block(then if test else otherwise)
        before, yes = self.defined, self.inner(then)
        after, self.defined = self.defined, before
        self.emit(ir.If(test.expr, yes, self.inner(otherwise)))
        if after is not None:
            self.defined = after if self.defined is None else after & self.defined
        return None

    def loop(self, name: str, bounds: tuple[Any, ...], nodes: list[ast.stmt]) -> None:
        start, stop, value_at = self.iterations(bounds)
        own = self.bindings[name] == self.loop_bindings[name]
        if name in self.counters and name != "_":
            raise UnsupportedError(f"An enclosing loop already counts with {name}.", "Give this loop another name.")
        direct = own and value_at(ir.Var(name)).expr == ir.Var(name)
        counter = name if direct else self.fresh("_turn")
        stems = {ast.Break: "_stopped", ast.Continue: "_skipped"}
        flags = {kind: self.fresh(stem) for kind, stem in stems.items() if kind in set(_jumps(nodes))}
        before, value = self.defined, value_at(ir.Var(counter))
        self.loops.append(_Jumps(flags))
        with self.collecting() as head:
            if not own:
                self.bind(name, value)
            else:
                self.counters[name] = Number(ir.Var(name), value.dtype, value.plain)
                if not direct:
                    self.emit(ir.Let(name, value.expr))
            if ast.Continue in flags:
                self.emit(ir.Let(flags[ast.Continue], ir.lit(BOOL, False)))
        body = (*head, *self.inner(nodes))
        if ast.Break in flags:
            self.emit(ir.Let(flags[ast.Break], ir.lit(BOOL, False)))
            body = (ir.If(_none_of([flags[ast.Break]]), body, source=self.line),)
        self.emit(ir.Loop(counter, start, stop, body))
        self.loops.pop()
        self.counters.pop(name, None)
        self.defined = before

    def iterations(self, bounds: tuple[Any, ...]) -> tuple[ir.Expr, ir.Expr, Callable[[ir.Expr], Number]]:
        """The u32 bounds of a counter for `range(*bounds)`, and the range's value at each count."""
        if len(bounds) not in (1, 2, 3) or (len(bounds) == 3 and numbers.constant(bounds[2]) == 0):
            cause = "range takes one to three integers, and no step of zero."
            raise InputError(cause, "Write range(start, stop, step).")
        given = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        start, stop, step = (numbers.integer(bound, "A bound of range") for bound in given)
        first, last, stride = map(numbers.constant, (start, stop, step))
        plain = all(bound.plain or bound.dtype.is_signed for bound in (start, stop))
        if stride == 1 and start.dtype == U32:
            stop = stop if stop.dtype.is_unsigned else numbers.binary("max", stop, 0)
            return start.expr, cast(stop, U32).expr, lambda counter: Number(counter, U32, plain)
        start, stop, step = self.held((start, stop, step), copy=True)
        if at_run_time(first, last, stride):
            count = _trip_count(start, stop, step)
        else:
            count = ir.u32(len(range(first, last, stride)))
        falls_to_zero = isinstance(stride, int) and stride < 0 and (stop.dtype.is_unsigned or last == -1)
        dtype = U32 if falls_to_zero or start.dtype == step.dtype == U32 else I32
        origin, spacing = cast(start, dtype).expr, cast(step, dtype).expr
        plain = plain and (dtype == U32 or (start.plain and stop.plain))

        def value_at(counter: ir.Expr) -> Number:
            travelled = ir.Binop("mul", cast(Number(counter, U32), dtype).expr, spacing)
            return Number(travelled if first == 0 else ir.Binop("add", origin, travelled), dtype, plain)

        return ir.u32(0), count, value_at


def _trip_count(start: Number, stop: Number, step: Number) -> ir.Expr:
    """The length of a range. A run-time step of zero gives 0."""

    def rising(low: Number, high: Number, size: Number) -> Number:
        gap = numbers.binary("sub", numbers.binary("sub", cast(high, U32), cast(low, U32)), 1)
        count = numbers.binary("add", Number(ir.Binop("div", gap.expr, cast(size, U32).expr), U32), 1)
        return numbers.select(numbers.binary("lt", low, high), count, 0)

    if isinstance(stride := numbers.constant(step), int):
        return (rising(start, stop, step) if stride > 0 else rising(stop, start, number(-stride))).expr
    backwards: Any = 0
    if step.dtype.is_signed:
        backwards = numbers.select(numbers.binary("lt", step, 0), rising(stop, start, numbers.unary("neg", step)), 0)
    return numbers.select(numbers.binary("gt", step, 0), rising(start, stop, step), backwards).expr


def _independent(target: ast.expr, value: ast.expr) -> bool:
    """Whether `a, b = ...` can assign its names one after another."""
    read = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
    return isinstance(target, ast.Tuple) and all(isinstance(n, ast.Name) and n.id not in read for n in target.elts)


def _jumps(nodes: Sequence[ast.stmt]) -> Iterator[type]:
    for node in nodes:
        yield from _jumps(node.body + node.orelse) if isinstance(node, ast.If) else [type(node)]


def _none_of(flags: Iterable[str]) -> ir.Expr:
    return ir.Unop("not", ir.joined("or", map(ir.Var, flags)))


def _declared(body: ir.Body, undeclared: Mapping[str, DType]) -> ir.Body:
    def names(root: Any) -> list[str]:
        found = (part.name for part in walk(root) if isinstance(part, ir.Var | ir.Assign))
        return [name for name in dict.fromkeys(found) if name in undeclared]

    mentions = Counter(name for statement in body for name in names(statement))
    result: list[ir.Stmt] = []
    for statement in body:
        assigned = statement.name if isinstance(statement, ir.Assign) else None
        needed = {assigned, *names(expressions_of(statement))}
        here = [name for name in names(statement) if mentions[name] > 1 or name in needed]
        for name in here:
            if name != assigned:
                result.append(ir.Let(name, ir.lit(undeclared[name], 0), source=statement.source))
        undeclared = {name: dtype for name, dtype in undeclared.items() if name not in here}
        if isinstance(statement, ir.Assign) and assigned in here:
            statement = ir.Let(statement.name, statement.value, source=statement.source)
        blocks: dict[str, Any] = {name: _declared(block, undeclared) for name, block in blocks_of(statement)}
        result.append(replace(statement, **blocks))
    return tuple(result)
