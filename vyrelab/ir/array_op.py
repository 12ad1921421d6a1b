"""Array operations: the level at which a row reduction can still be recognised, and so fused well."""

import math
from collections import Counter
from dataclasses import fields
from functools import cached_property, lru_cache
from typing import Any, Literal

from vyrelab.ir.index import Index, axis, row_major_strides, strided, total
from vyrelab.ir.operators import OPERATORS
from vyrelab.ir.syntax import Binop, Cast, Expr, Record, Stmt, Unop, Var
from vyrelab.ir.types import DType, Typed
from vyrelab.ir.typing_rules import type_of
from vyrelab.ir.walk import children, walk

POSITION = "i"
RESULT = "out"  # the buffer that an operation writes
PRODUCT = Binop("mul", Var("a0"), Var("a1"))
ASSIGN, LAST = "assign", "last"  # scatters that replace: of targets that all differ, and of ones that may repeat


def operand_name(position: int) -> str:
    return f"a{position}"


def is_operand_name(name: str) -> bool:
    return name[0] == "a" and name[1:].isdigit()


class Operand(Record, Typed):
    """Element `index` of the node's input `buffer`, which has `count` elements; with no buffer, the index itself.

    `index` depends on the axis "i", the row-major position in the domain. A gather also has axes named after earlier
    operands: such an axis is that operand's value, counted from the end if negative, and checked against its extent.
    """

    buffer: str | None
    dtype: DType
    count: int
    index: Index

    @cached_property
    def picks(self) -> dict[str, int]:
        """The extent of each axis that an earlier operand chooses along."""
        return {name: extent for name, extent in self.index.axes.items() if is_operand_name(name)}

    @property
    def gathered(self) -> bool:
        return bool(self.picks)


class ArrayOp(Record, Typed):
    """`body`, in terms of the operands "a0", "a1"..., at every point of the domain `shape`.

    A "map" gives those values. A "reduce" combines them along `axes` with the operator `reducer`, then applies
    `finish` to the result, "a0"; a "scan" keeps each running result. A "scatter" gives a copy of the array that its
    `target` indexes, with each value combined into its place by `reducer`. `checks` are Requires on the operands.
    """

    name: str
    kind: Literal["map", "reduce", "scan", "scatter"]
    shape: tuple[int, ...]
    dtype: DType
    operands: tuple[Operand, ...]
    body: Expr
    axes: tuple[int, ...] = ()
    reducer: str = "add"
    finish: Expr | None = None
    target: Operand | None = None
    checks: tuple[Stmt, ...] = ()

    def __hash__(self) -> int:
        return self._hash

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _hash(self) -> int:
        return hash((self.name, self.shape, self.operands, self.body, self.axes, self.target))

    @cached_property
    def term_type(self) -> DType:
        """The type of the body, in which a reduction accumulates."""
        types = {operand_name(k): operand.dtype for k, operand in enumerate(self.operands)}
        return type_of(self.body, types, {}) if self.finish else self.dtype

    @cached_property
    def types(self) -> frozenset[DType]:
        """Those that its body converts to, which no value need have: an int64 meets a float in float64."""
        return frozenset(element.dtype for element in walk(self.body) if isinstance(element, Cast))

    @cached_property
    def may_fail(self) -> bool:
        """Whether it has checks, or indices that depend on data."""
        return bool(self.checks) or any(operand.gathered for operand in (*self.operands, self.target) if operand)

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def row_length(self) -> int:
        """How many points combine into one result. They are called a row, whichever axes they lie along."""
        return math.prod(self.shape[k] for k in self.axes)

    @cached_property
    def row_count(self) -> int:
        return math.prod(extent for k, extent in enumerate(self.shape) if k not in self.axes)

    @property
    def result_count(self) -> int:
        return self.target.count if self.target else self.size if self.kind == "scan" else self.row_count

    @cached_property
    def layout(self) -> Index:
        """The position in the domain of point "k" of row "row"."""
        return _layout(self.shape, self.axes)

    @cached_property
    def is_product(self) -> bool:
        """Whether it sums a0 * a1 over the last axis of (..., rows, columns, depth), as a matrix product does.

        That is, a0 ignores the column and a1 the row.
        """
        form = self.kind, self.reducer, self.body, self.finish, self.axes, len(self.operands)
        if form != ("reduce", "add", PRODUCT, None, (len(self.shape) - 1,), 2) or len(self.shape) < 3 or not self.size:
            return False
        left, right = self._product_axes
        return "column" not in left and "row" not in right and not any(each.gathered for each in self.operands)

    @cached_property
    def product_shape(self) -> tuple[int, int, int, int]:
        """A product's batch, height, width and depth. Matrices that share their right operand are one tall one."""
        batch, (height, width, depth) = math.prod(self.shape[:-3]), self.shape[-3:]
        return (batch, height, width, depth) if "batch" in self._product_axes[1] else (1, batch * height, width, depth)

    @cached_property
    def _product_axes(self) -> list[set[str]]:
        extents = math.prod(self.shape[:-3]), *self.shape[-3:]
        axes = map(axis, ("batch", "row", "column", "k"), extents)
        position = total(each * stride for each, stride in zip(axes, row_major_strides(extents), strict=True))
        return [set(operand.index.substitute(i=position).axes) for operand in self.operands]

    @cached_property
    def work(self) -> int:
        """Roughly, the instructions for one point."""
        steps = (OPERATORS[e.op].work if isinstance(e, Binop | Unop) else 1 for e in walk(self.body) if children(e))
        return sum(steps) + (1 if self.axes else 0)

    @cached_property
    def routines(self) -> int:
        """The long routines of one point: functions of float64 count 2, and divisions of 64-bit integers 1."""
        if self.term_type.size < 8 and self.dtype.size < 8:
            return 0
        names = [each.op for each in walk(self.body) if isinstance(each, Binop | Unop)]
        if self.term_type.is_float:
            return 2 * sum(OPERATORS[name].work >= 8 and name != "div" for name in names)
        return sum(name in ("div", "floor_div", "mod", "rem", "pow") for name in names)

    @cached_property
    def uses(self) -> tuple[int, ...]:
        """How often the body names each operand. A square counts once."""
        names = Counter(element.name for element in walk(self.body) if isinstance(element, Var))
        squared = (e.left for e in walk(self.body) if isinstance(e, Binop) and e.op == "mul" and e.left == e.right)
        names.subtract(each.name for each in squared if isinstance(each, Var))
        return tuple(names[operand_name(k)] for k in range(len(self.operands)))


@lru_cache(maxsize=1024)
def _layout(shape: tuple[int, ...], axes: tuple[int, ...]) -> Index:
    strides = row_major_strides(shape)

    def along(name: str, chosen: list[int]) -> Index:
        extents = tuple(shape[k] for k in chosen)
        return strided(axis(name, math.prod(extents)), extents, tuple(strides[k] for k in chosen))

    return along("row", [k for k in range(len(shape)) if k not in axes]) + along("k", list(axes))


def out_of_range(extent: int) -> str:
    return f"An index is out of range for an axis of size {extent}."
