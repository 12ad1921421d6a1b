"""Writing one array operation: a domain, the operands read over it, and a scalar body."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from vyrelab.codegen.lower import RESULT
from vyrelab.errors import InputTypeError
from vyrelab.frontend.recorder import Draft, Recorder, refusal
from vyrelab.frontend.traced_array import Storage, TracedArray, unsupported
from vyrelab.ir import program as ir
from vyrelab.ir.array_op import ArrayOp, Operand, operand_name
from vyrelab.ir.index import Index, axis, unravel
from vyrelab.ir.operators import OPERATORS
from vyrelab.ir.trees import leaves
from vyrelab.ir.types import NUMPY_TYPES, as_array, check_range, narrowed

MAX_VIEW_DEPTH = 3  # of nested divisions in an index; past it, a copy is cheaper than the arithmetic


def running_type(dtype: Any) -> str:
    """The type that stands in for one that NumPy's promotion chose."""
    kind = np.dtype(dtype).kind
    if kind not in "fiub":
        raise refusal(InputTypeError, f"Kernels have no type {np.dtype(dtype)}.", "Use float32, int32, uint32 or bool.")
    return {"f": "f32", "i": "i32", "u": "u32", "b": "bool"}[kind]


def requested_type(dtype: Any) -> str:
    """The type for one that the user asked for. A narrower one would wrap or round differently, so is refused."""
    if np.dtype(dtype).itemsize < 4 and np.dtype(dtype) != bool:
        raise unsupported(f"The type {np.dtype(dtype)}", "Use float32, int32, uint32 or bool, and convert afterwards.")
    return running_type(dtype)


def is_number(value: Any) -> bool:
    return isinstance(value, bool | int | float | np.generic) or (isinstance(value, np.ndarray) and not value.ndim)


def recorder_of(*arguments: Any) -> Recorder:
    return next(leaf.recorder for leaf in leaves(arguments) if isinstance(leaf, TracedArray))


def promoted(*arguments: Any) -> str:
    """NumPy's common type, in which Python's own numbers count for less than arrays."""
    weak = (bool, int, float)
    types = [
        each if type(each) in weak else each.dtype if hasattr(each, "dtype") else np.asarray(each) for each in arguments
    ]
    common = running_type(np.result_type(*types))
    if common == "i32" and any(getattr(each, "dtype", None) == np.uint32 for each in arguments):
        raise unsupported("Mixing uint32 and a signed integer here", "Convert one of them with .astype.")
    return common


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
    array = as_array(value, "a captured array")
    if array.dtype.itemsize < 4:
        array = array.astype(NUMPY_TYPES[running_type(array.dtype)])
    array = narrowed(array, "a captured array", warn_of_float64=False)
    captured = TracedArray.whole(recorder, Storage.holding(recorder.constant(array), array.shape))
    return replace(captured, writeable=False)


def literal(value: Any, dtype: str) -> ir.Lit:
    if dtype in ("i32", "u32"):
        check_range(int(value), int(value), NUMPY_TYPES[dtype], "a constant")
    with np.errstate(over="ignore"):
        return ir.lit(dtype, int(value) if dtype in ("i32", "u32") else value)


def cast(expr: ir.Expr, source: str, target: str) -> ir.Expr:
    return expr if source == target else ir.Cast(target, expr)


def operator(op: str, dtype: str, *operands: ir.Expr) -> ir.Expr:
    """NumPy does arithmetic on bools as on 0 and 1."""
    if dtype == "bool" and dtype not in OPERATORS[op].dtypes:
        return ir.Cast("bool", operator(op, "u32", *(ir.Cast("u32", operand) for operand in operands)))
    return ir.Binop(op, *operands) if len(operands) == 2 else ir.Unop(op, *operands)


class Formula:
    def __init__(self, recorder: Recorder, shape: Sequence[int]) -> None:
        self.recorder, self.shape = recorder, tuple(map(int, shape))
        self.size = math.prod(self.shape)
        self._operands: list[Operand] = []
        self._inputs: dict[Draft, str] = {}

    @staticmethod
    def over(*arguments: Any) -> Formula:
        """With the domain that the arguments broadcast to."""
        shapes = {shape_of(argument) for argument in arguments}
        return Formula(recorder_of(*arguments), shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes))

    @property
    def coordinates(self) -> list[Index]:
        return unravel(axis("i", self.size), self.shape) if self.size else [Index()] * len(self.shape)

    def read(self, value: Any, dtype: str, at: Sequence[Index] | None = None) -> ir.Expr:
        """`value` as `dtype`: broadcast over the domain, or at the given coordinates."""
        if is_number(value):
            return literal(value, dtype)
        array = lifted(value if dtype != "f32" or isinstance(value, TracedArray) else _as_float(value), self.recorder)
        if not self.size:
            return ir.lit(dtype, 0)
        index = array.index_over(self.shape) if at is None else array.index_at(at)
        draft = array.storage.draft
        buffer = self._inputs.setdefault(draft, f"in{len(self._inputs)}")
        return cast(self._named(Operand(buffer, array.type, draft.value.count or 0, index)), array.type, dtype)

    def position(self, index: Index) -> ir.Expr:
        """An index, as an i32."""
        return self._named(Operand(None, "i32", 0, index)) if index.terms else ir.lit("i32", index.constant)

    def within(self, index: Index, extent: int) -> list[ir.Expr]:
        """The tests that 0 <= index < extent, less those that always hold."""
        tests = [("ge", 0)] * (index.low < 0) + [("lt", extent)] * (index.high >= extent)
        return [ir.Binop(op, self.position(index), ir.lit("i32", bound)) for op, bound in tests]

    def map(self, name: str, body: ir.Expr, dtype: str) -> TracedArray:
        return self.record(ArrayOp(name, "map", self.shape, dtype, tuple(self._operands), body), self.shape)

    def reduce(
        self,
        name: str,
        body: ir.Expr,
        dtype: str,
        axes: tuple[int, ...],
        reducer: str,
        result_shape: tuple[int, ...],
        finish: ir.Expr | None = None,
        kind: Literal["reduce", "scan", "matmul"] = "reduce",
    ) -> TracedArray:
        op = ArrayOp(name, kind, self.shape, dtype, tuple(self._operands), body, axes, reducer, finish)
        return self.record(op, result_shape)

    def record(self, op: ArrayOp, shape: tuple[int, ...]) -> TracedArray:
        inputs = {buffer: draft for draft, buffer in self._inputs.items()}
        draft = self.recorder.record(op.name, op, inputs, {RESULT: (op.dtype, shape)})[RESULT]
        return TracedArray.whole(self.recorder, Storage.holding(draft, shape))

    def _named(self, operand: Operand) -> ir.Var:
        if operand not in self._operands:
            self._operands.append(operand)
        return ir.Var(operand_name(self._operands.index(operand)))


def _as_float(value: Any) -> Any:
    """Plain integers on their way to floats need not fit in 32 bits."""
    return value.astype(np.float32) if type(value) is np.ndarray and value.dtype.kind in "iu" else value


def where_all(tests: Sequence[ir.Expr], value: ir.Expr, otherwise: ir.Expr) -> ir.Expr:
    if not tests:
        return value
    cond = tests[0]
    for test in tests[1:]:
        cond = ir.Binop("and", cond, test)
    return ir.Select(cond, value, otherwise)


def computed_copy(array: TracedArray, name: str = "copy", dtype: str | None = None) -> TracedArray:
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
    exact = draft.value.shape == array.shape and (
        not array.size or array.index_over(array.shape) == axis("i", array.size)
    )
    return draft if exact else computed_copy(array).storage.draft
