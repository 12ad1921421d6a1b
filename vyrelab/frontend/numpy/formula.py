"""Writing one array operation: a domain, the operands read over it, and a scalar body."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vyrelab.errors import InputTypeError
from vyrelab.frontend.numpy.recorder import Draft, Recorder, refusal
from vyrelab.frontend.numpy.traced_array import Storage, TracedArray, unsupported
from vyrelab.ir import promotion, syntax as ir
from vyrelab.ir.array_op import RESULT, ArrayOp, Operand, operand_name
from vyrelab.ir.index import Index, axis, unravel
from vyrelab.ir.operators import INTEGER, OPERATORS
from vyrelab.ir.trees import leaves
from vyrelab.ir.types import BOOL, I32, U32, DType, type_list

MAX_VIEW_DEPTH = 3  # of nested divisions in an index; past it, a copy is cheaper than the arithmetic


def requested_type(dtype: Any) -> DType:
    """The type for one that the user asked for."""
    try:
        return promotion.exact_type(dtype, "the result")
    except InputTypeError:
        fix = f"Use {type_list('{.numpy}')}, and convert afterwards."
        raise unsupported(f"The type {np.dtype(dtype)}", fix) from None


def is_number(value: Any) -> bool:
    return isinstance(value, bool | int | float | np.generic) or (isinstance(value, np.ndarray) and not value.ndim)


def recorder_of(*arguments: Any) -> Recorder:
    return next(leaf.recorder for leaf in leaves(arguments) if isinstance(leaf, TracedArray))


def promoted(*arguments: Any) -> DType:
    """The type in which the arguments of a call meet. Python's own numbers are weak."""
    weak = [promotion.PYTHON_TYPES[type(each)] for each in arguments if type(each) in promotion.PYTHON_TYPES]
    others = (each for each in arguments if type(each) not in promotion.PYTHON_TYPES)
    strong = (each.dtype if hasattr(each, "dtype") else np.asarray(each).dtype for each in others)
    try:
        return promotion.common_type(strong, weak)
    except promotion.MixedSigns:
        raise unsupported("Mixing uint32 and a signed integer here", "Convert one of them with .astype.") from None
    except InputTypeError as error:
        raise refusal(InputTypeError, error.cause, error.fix) from None


def shape_of(value: Any) -> tuple[int, ...]:
    return value.shape if isinstance(value, TracedArray) else np.shape(value)


def lifted(value: Any, recorder: Recorder) -> TracedArray:
    """`value` as a traced array. A plain array is captured as a constant."""
    if isinstance(value, TracedArray):
        if value.recorder is not recorder:
            raise unsupported("An array kept from another trace", "Pass it to this function as an argument.")
        return value
    if isinstance(value, list | tuple) and any(isinstance(leaf, TracedArray) for leaf in leaves(value)):
        return np.stack([lifted(item, recorder) for item in value])  # type: ignore[return-value]
    array = promotion.as_array(value, "a captured array")
    if array.dtype.itemsize < (target := promotion.running_type(array.dtype, "a captured array")).numpy.itemsize:
        array = array.astype(target.numpy)
    array = promotion.narrowed(array, "a captured array", warn_of_float64=False)
    captured = TracedArray.whole(recorder, Storage.holding(recorder.constant(array), array.shape))
    return replace(captured, writeable=False)


def literal(value: Any, dtype: DType) -> ir.Lit:
    if dtype in INTEGER:
        promotion.check_range(int(value), int(value), dtype, "a constant")
    with np.errstate(over="ignore"):
        return ir.lit(dtype, int(value) if dtype in INTEGER else value)


def cast(expr: ir.Expr, source: DType, target: DType) -> ir.Expr:
    return expr if source == target else ir.Cast(target, expr)


def operator(op: str, dtype: DType, *operands: ir.Expr) -> ir.Expr:
    """`op` applied to operands of `dtype`. As in NumPy, bools count as 0 and 1."""
    if dtype == BOOL and dtype not in OPERATORS[op].dtypes:
        return ir.Cast(BOOL, operator(op, U32, *(ir.Cast(U32, operand) for operand in operands)))
    return ir.Binop(op, *operands) if len(operands) == 2 else ir.Unop(op, *operands)


class Formula:
    """One array operation while it is being written."""

    def __init__(self, recorder: Recorder, shape: Sequence[int]) -> None:
        self.recorder, self.shape = recorder, tuple(map(int, shape))
        self.size = math.prod(self.shape)
        self.operands: list[Operand] = []
        self._inputs: dict[Draft, str] = {}

    @staticmethod
    def over(*arguments: Any) -> Formula:
        """A formula with the domain that the arguments broadcast to."""
        shapes = {shape_of(argument) for argument in arguments}
        return Formula(recorder_of(*arguments), shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes))

    @property
    def coordinates(self) -> list[Index]:
        return unravel(axis("i", self.size), self.shape) if self.size else [Index()] * len(self.shape)

    def read(self, value: Any, dtype: DType, at: Sequence[Index] | None = None) -> ir.Expr:
        """`value` as `dtype`: broadcast over the domain, or at the given coordinates."""
        if is_number(value):
            return literal(value, dtype)
        if dtype.is_float and type(value) is np.ndarray and value.dtype.kind in "iu":
            value = value.astype(dtype.numpy)  # as floats, they need not fit an integer type of ours
        array = lifted(value, self.recorder)
        if not self.size:
            return ir.lit(dtype, 0)
        index = array.index_over(self.shape) if at is None else array.index_at(at)
        draft = array.storage.draft
        buffer = self._inputs.setdefault(draft, f"in{len(self._inputs)}")
        return cast(self._named(Operand(buffer, array.type, draft.value.count or 0, index)), array.type, dtype)

    def position(self, index: Index) -> ir.Expr:
        """An index, as an i32."""
        return self._named(Operand(None, I32, 0, index)) if index.terms else ir.lit(I32, index.constant)

    def within(self, index: Index, extent: int) -> list[ir.Expr]:
        """The tests that 0 <= index < extent, less those that always hold."""
        tests = ("ge", 0, index.low < 0), ("lt", extent, index.high >= extent)
        return [ir.Binop(op, self.position(index), ir.lit(I32, bound)) for op, bound, needed in tests if needed]

    def map(self, name: str, body: ir.Expr, dtype: DType) -> TracedArray:
        return self.record(ArrayOp(name, "map", self.shape, dtype, tuple(self.operands), body), self.shape)

    def record(self, op: ArrayOp, shape: tuple[int, ...]) -> TracedArray:
        """The result of `op`, which is over this domain and these operands, as an array of `shape`."""
        inputs = {buffer: draft for draft, buffer in self._inputs.items()}
        draft = self.recorder.record(op.name, op, inputs, {RESULT: (op.dtype, shape)})[RESULT]
        return TracedArray.whole(self.recorder, Storage.holding(draft, shape))

    def _named(self, operand: Operand) -> ir.Var:
        if operand not in self.operands:
            self.operands.append(operand)
        return ir.Var(operand_name(self.operands.index(operand)))


def computed_copy(array: TracedArray, name: str = "copy", dtype: DType | None = None) -> TracedArray:
    formula = Formula.over(array)
    return formula.map(name, formula.read(array, dtype or array.type), dtype or array.type)


def rearranged(array: TracedArray, shape: tuple[int, ...], index: Index) -> TracedArray:
    """A new array that only picks elements of `array`'s value. It needs no node: its readers follow `index`."""
    result = TracedArray.whole(array.recorder, Storage(array.storage.draft, shape, index))
    return computed_copy(result) if index.depth > MAX_VIEW_DEPTH or not result.size else result


def copied(array: TracedArray) -> TracedArray:
    return rearranged(array, array.shape, array.index_over(array.shape) if array.size else Index())


def as_value(array: TracedArray) -> Draft:
    """A value with exactly the elements and the shape of `array`."""
    draft = array.storage.draft
    in_order = not array.size or array.index_over(array.shape) == axis("i", array.size)
    return draft if in_order and draft.value.shape == array.shape else computed_copy(array).storage.draft
