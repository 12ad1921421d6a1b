"""Python expressions to IR. Whatever involves only constants is evaluated by Python, while compiling."""

import ast
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from vyrelab.errors import InputError, InputTypeError, OutOfRangeError, UnsupportedError
from vyrelab.frontend.kernel import numbers
from vyrelab.frontend.kernel.numbers import Number, cast, describe, number
from vyrelab.frontend.kernel.source import KernelSource
from vyrelab.frontend.kernel.vocabulary import Shape, written_type
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import row_major_strides
from vyrelab.ir.operators import NUMBER
from vyrelab.ir.types import BASIC, BOOL, I32, U32, type_list
from vyrelab.ir.walk import holds

PYTHON_OPERATORS: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("sub", operator.sub),
    ast.Mult: ("mul", operator.mul),
    ast.Div: ("div", operator.truediv),
    ast.FloorDiv: ("floor_div", operator.floordiv),
    ast.Mod: ("mod", operator.mod),
    ast.Pow: ("pow", operator.pow),
    ast.LShift: ("shl", operator.lshift),
    ast.RShift: ("shr", operator.rshift),
    ast.BitAnd: ("and", operator.and_),
    ast.BitOr: ("or", operator.or_),
    ast.BitXor: ("xor", operator.xor),
    ast.Lt: ("lt", operator.lt),
    ast.LtE: ("le", operator.le),
    ast.Gt: ("gt", operator.gt),
    ast.GtE: ("ge", operator.ge),
    ast.Eq: ("eq", operator.eq),
    ast.NotEq: ("ne", operator.ne),
    ast.Is: ("", operator.is_),
    ast.IsNot: ("", operator.is_not),
    ast.USub: ("neg", operator.neg),
    ast.Invert: ("bit_not", operator.invert),
    ast.Not: ("not", operator.not_),
}
# Evaluating one of these an extra time, or in another order, can be seen.
EFFECTS = (ir.Atomic, ir.SubgroupBallot, ir.SubgroupShuffle, ir.SubgroupAdd)


@dataclass(frozen=True)
class BoundArray:
    buffer: ir.Buffer
    shape: Shape


def has_effects(*values: Any) -> bool:
    return any(
        has_effects(*v) if isinstance(v, tuple) else isinstance(v, Number) and holds(v.expr, EFFECTS) for v in values
    )


def at_run_time(*values: Any) -> bool:
    return any(at_run_time(*v) if isinstance(v, tuple) else isinstance(v, Number | BoundArray) for v in values)


def in_python(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        fix = "Correct this constant part of the kernel. Math functions come from `math` or NumPy."
        raise InputError(f"{type(error).__name__}: {error}.", fix) from None


class ExpressionCompiler:
    def __init__(self, source: KernelSource, workgroup_size: ir.Extent) -> None:
        self.source, self.workgroup_size = source, workgroup_size
        self.out: list[ir.Stmt] = []
        self.line = source.line_of(source.tree)
        self.taken = {node.id for node in ast.walk(source.tree) if isinstance(node, ast.Name)}
        self.taken |= {node.arg for node in ast.walk(source.tree) if isinstance(node, ast.arg)}
        self.captures: list[tuple[Callable[[], Any], Any]] = []

    def variable(self, name: str) -> Any:
        raise NotImplementedError

    def call(self, node: ast.Call) -> Any:
        raise NotImplementedError

    def emit(self, statement: ir.Stmt) -> None:
        self.out.append(replace(statement, source=self.line))

    @contextmanager
    def collecting(self) -> Iterator[list[ir.Stmt]]:
        outer, line, self.out = self.out, self.line, []
        yield self.out
        self.out, self.line = outer, line

    def fresh(self, stem: str) -> str:
        name = next(name for k in range(len(self.taken) + 1) if (name := f"{stem}{k or ''}") not in self.taken)
        self.taken.add(name)
        return name

    def held(self, value: Any, position: int | None = None, copy: bool = False) -> Any:
        """`value`, evaluated once, before the statement at `position`. Without `copy`, a variable stands for itself."""
        if isinstance(value, tuple):
            start, before = len(self.out) if position is None else position, len(self.out)
            return tuple(self.held(item, start + len(self.out) - before, copy) for item in value)
        if not isinstance(value, Number) or isinstance(value.expr, ir.Lit if copy else ir.Lit | ir.Var):
            return value
        let = ir.Let(self.fresh("_t"), value.expr, source=self.line)
        self.out.insert(len(self.out) if position is None else position, let)
        return Number(ir.Var(let.name), value.dtype, value.plain)

    def repeatable(self, value: Any) -> Any:
        return self.held(value) if has_effects(value) else value

    def capture(self, read: Callable[[], Any]) -> Any:
        """Something of the user's. The read is kept, so that a program is compiled again when it has changed."""
        value = read()
        self.captures.append((read, value))
        if isinstance(value, np.generic):
            dtype = written_type(value.dtype)
            return cast(value.item(), dtype) if dtype and dtype != BOOL else value.item()
        return int(value) if isinstance(value, int) and not isinstance(value, bool) else value

    def evaluate(self, node: ast.expr) -> Any:
        with self.source.pointing_at(node):
            match node:
                case ast.Constant(value):
                    return value
                case ast.Name(name):
                    return self.variable(name)
                case ast.Tuple(items):
                    return self.in_order(items)
                case ast.Attribute(owner, name):
                    return self.attribute(self.evaluate(owner), name)
                case ast.Subscript(owner, index):
                    return self.subscript(*self.in_order([owner, index]))
                case ast.Call():
                    return self.call(node)
                case ast.UnaryOp(ast.UAdd(), operand):
                    return self.evaluate(operand)
                case ast.UnaryOp(op, operand):
                    evaluate = self.condition if isinstance(op, ast.Not) else self.evaluate
                    return self.operate(op, evaluate(operand))
                case ast.BinOp(left, op, right):
                    return self.operate(op, *self.in_order([left, right]))
                case ast.Compare(left, ops, comparators):
                    return self.compare(lambda: self.evaluate(left), ops, comparators)
                case ast.BoolOp(op, operands):
                    return self.logical(isinstance(op, ast.And), operands, self.evaluate)
                case ast.IfExp(test, if_true, if_false):
                    test_value = self.condition(test)
                    return self.choose(test_value, lambda: self.evaluate(if_true), lambda: self.evaluate(if_false))
            cause = f"A kernel cannot hold this kind of expression ({type(node).__name__})."
            raise UnsupportedError(cause, "Work on one element at a time, with numbers, operators, indexing and calls.")

    def condition(self, node: ast.expr) -> bool | Number:
        if isinstance(node, ast.BoolOp):
            return self.logical(isinstance(node.op, ast.And), node.values, self.condition)
        with self.source.pointing_at(node):
            return _truth(self.evaluate(node))

    def in_order(self, nodes: Sequence[ast.expr], first: tuple[Any, ...] = ()) -> tuple[Any, ...]:
        """The values of `nodes`. If one needs statements of its own, the earlier ones are evaluated ahead of those."""
        values = first
        for node in nodes:
            position, value = len(self.out), self.evaluate(node)
            values = (*(self.held(values, position) if len(self.out) > position else values), value)
        return values

    def operate(self, op: ast.AST, *operands: Any) -> Any:
        name, function = PYTHON_OPERATORS.get(type(op), ("", None))
        if function and not at_run_time(*operands):
            return in_python(function, *operands)
        if not name:
            raise UnsupportedError(f"A kernel has no {type(op).__name__} operator.", "Write it with ==, or as a loop.")
        return numbers.unary(name, *operands) if len(operands) == 1 else self.binary(name, *operands)

    def binary(self, op: str, left: Any, right: Any) -> Number:
        if op == "pow" and type(right) is int and right == 2:
            op, left = "mul", self.held(left)
            right = left
        elif {getattr(left, "dtype", None), getattr(right, "dtype", None)} == {I32, U32}:
            left, right = self.repeatable((left, right))
        return numbers.binary(op, left, right)

    def compare(self, first: Callable[[], Any], ops: list[ast.cmpop], rest: list[ast.expr]) -> Any:
        left, right = self.in_order(rest[:1], (first(),))
        if len(ops) == 1:
            return self.operate(ops[0], left, right)
        left, right = self.repeatable((left, right))
        holds_so_far = self.operate(ops[0], left, right)
        return self.choose(holds_so_far, lambda: self.compare(lambda: right, ops[1:], rest[1:]), lambda: False)

    def logical(self, every: bool, nodes: list[ast.expr], evaluate: Callable[[ast.expr], Any]) -> Any:
        def join(left: Any, node: ast.expr) -> Any:
            if isinstance(left, Number) and left.dtype == BOOL:
                settled: Any = not every
            else:
                left = settled = self.held(left)
            sides = (lambda: evaluate(node), lambda: settled)
            return self.choose(_truth(left), *(sides if every else sides[::-1]))

        return reduce(join, nodes[1:], evaluate(nodes[0]))

    def choose(self, test: bool | Number, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        """One side or the other. Both are computed, as that is quicker than a branch, unless that could be seen."""
        if not isinstance(test, Number):
            return if_true() if test else if_false()
        with self.collecting() as then:
            yes = if_true()
        with self.collecting() as otherwise:
            no = if_false()
        if then or otherwise or has_effects(yes, no):
            dtype, plain = numbers.meeting_type(number(yes), number(no))
            name = self.fresh("_t")
            then.append(ir.Assign(name, cast(yes, dtype).expr, source=self.line))
            otherwise.append(ir.Assign(name, cast(no, dtype).expr, source=self.line))
            self.emit(ir.Let(name, ir.lit(dtype, 0)))
            self.emit(ir.If(test.expr, tuple(then), tuple(otherwise)))
            return Number(ir.Var(name), dtype, plain)
        if no is False and number(yes).dtype == BOOL:
            return numbers.binary("and", test, yes)
        if yes is True and number(no).dtype == BOOL:
            return numbers.binary("or", test, no)
        return numbers.select(test, yes, no)

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, BoundArray) and name in ("shape", "size", "ndim"):
            return {"shape": owner.shape, "size": math.prod(owner.shape), "ndim": len(owner.shape)}[name]
        if at_run_time(owner):
            fix = f"An array has shape, size and ndim. Convert a number with {type_list('k.{}(...)', NUMBER & BASIC)}."
            raise UnsupportedError(f"In a kernel, {describe(owner)} has no attribute {name!r}.", fix)
        return self.capture(lambda: in_python(getattr, owner, name))

    def subscript(self, owner: Any, index: Any) -> Any:
        if isinstance(owner, BoundArray):
            return Number(ir.Load(owner.buffer.name, self.address(owner, index)), owner.buffer.dtype)
        if at_run_time(owner, index):
            cause = f"Only the kernel's own arrays can be indexed at run time, and this is {describe(owner)}."
            raise UnsupportedError(cause, "Pass it as a parameter, such as `table: k.Read[k.f32]`.")
        return self.capture(lambda: in_python(operator.getitem, owner, index))

    def address(self, array: BoundArray, index: Any) -> ir.Expr:
        """The flat position. It is out of range if any one of several indices is."""
        indices = index if isinstance(index, tuple) else (index,)
        for part in indices:
            if isinstance(known := numbers.constant(numbers.integer(part, "An index")), int) and known < 0:
                cause = f"The index {known} is negative, and a kernel does not count from the end."
                raise OutOfRangeError(cause, f"Write len({array.buffer.name}) - {-known}.")
        parts = tuple(cast(part, U32) for part in indices)
        if len(parts) == 1:
            return parts[0].expr
        if len(parts) != len(array.shape) or not parts:
            cause = f"{array.buffer.name} has the shape {array.shape}, but {len(parts)} indices."
            raise InputTypeError(cause, "Give an index for each axis, or one flat index.")
        parts = self.held(parts)
        scaled = [
            part.expr if stride == 1 else ir.Binop("mul", part.expr, ir.u32(stride))
            for part, stride in zip(parts, row_major_strides(array.shape), strict=True)
        ]
        inside = [ir.Binop("lt", part.expr, ir.u32(extent)) for part, extent in zip(parts, array.shape, strict=True)]
        return ir.Select(ir.joined("and", inside), ir.joined("add", scaled), ir.u32(-1))


def _truth(value: Any) -> bool | Number:
    return cast(value, BOOL) if at_run_time(value) else in_python(bool, value)
