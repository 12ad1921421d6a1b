"""Writing one array operation: a domain, the operands read over it, and a scalar body."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from vyrelab.arraylike import ArrayLike, has_own_arithmetic
from vyrelab.errors import InputError
from vyrelab.frontend.numpy.dispatch import StandIn, implements, stand_ins, unsupported
from vyrelab.frontend.numpy.drafts import Draft
from vyrelab.frontend.numpy.recorder import Recorder, refusal
from vyrelab.frontend.numpy.traced_array import Storage, TracedArray, view_like
from vyrelab.ir import promotion, syntax as ir
from vyrelab.ir.array_op import RESULT, ArrayOp, Operand, operand_name
from vyrelab.ir.index import Index, axis, unravel
from vyrelab.ir.operators import INTEGER, OPERATORS
from vyrelab.ir.types import BOOL, F32, I32, U32, DType, convert

MAX_VIEW_DEPTH = 3  # of nested divisions in an index; past it, a copy is cheaper than the arithmetic
MOST_REMEMBERED = 1 << 12
_REMEMBERED: dict[Any, tuple[ArrayOp, list[tuple[str, int]]]] = {}
_WEAK = (bool, int, float)
_F32_LIMITS = float(np.finfo(np.float32).smallest_subnormal), float(np.finfo(np.float32).max)


def is_number(value: Any) -> bool:
    if isinstance(value, np.generic) or (type(value) is np.ndarray and not value.ndim):
        return value.dtype.kind in "biuf"
    return isinstance(value, _WEAK)


def recorder_of(*arguments: Any) -> Recorder:
    return stand_ins(arguments)[0].recorder


def promoted(*arguments: Any) -> DType:
    """The type in which the arguments of a call meet, of which one is traced. Python's own numbers are weak."""
    return common_type(recorder_of(*arguments), *arguments)


def common_type(recorder: Recorder, *arguments: Any) -> DType:
    """The same, where none of the arguments need be traced."""
    return recorder.type_for(np.result_type(*(each if type(each) in _WEAK else dtype_of(each) for each in arguments)))


def dtype_of(value: Any) -> np.dtype[Any]:
    """The type of `np.asarray(value)`."""
    if isinstance(value, list | tuple) and stand_ins(value):
        return np.result_type(*map(dtype_of, value))
    return value.dtype if isinstance(value, ArrayLike | np.ndarray | np.generic) else np.asarray(value).dtype


def shape_of(value: Any) -> tuple[int, ...]:
    if isinstance(value, list | tuple) and stand_ins(value):
        return len(value), *shape_of(value[0])
    return value.shape if isinstance(value, ArrayLike) else () if type(value) in _WEAK else np.shape(value)


def host_storage_of(array: NDArray[Any], recorder: Recorder) -> Storage | None:
    """The storage that a plain array is a view of, if the function made it."""
    storage = recorder.host_storages.get(id(array if array.base is None else array.base))
    return storage if storage and storage.host is not None else None


def is_uniform(array: NDArray[Any]) -> bool:
    """Whether it has elements, all with the same bits."""
    bits = array.view(f"u{array.itemsize}")
    return bool(array.size) and bits.min() == bits.max()


@implements("lift")
def lifted(value: Any, recorder: Recorder) -> TracedArray:
    """`value` as a traced array on the device. A plain array is captured as a constant."""
    if isinstance(value, TracedArray) and value.is_ordinary:
        if value.recorder is not recorder:
            value.recorder.require_open()
            raise refusal(
                InputError, "An array of another trace is used here.", "Pass it to this function as an argument."
            )
        return value
    if isinstance(value, list | tuple) and stand_ins(value):
        return np.stack([lifted(item, recorder) for item in value])  # type: ignore[return-value]
    if has_own_arithmetic(value):
        raise unsupported(
            f"A {type(value).__name__}, whose operations differ from a plain array's,", "Use np.asarray of it."
        )
    if isinstance(value, StandIn) and not isinstance(value, TracedArray):
        return value.resolved
    if isinstance(value, ArrayLike) and not isinstance(value, StandIn) and (draft := recorder.resident(value)):
        return TracedArray.whole(recorder, Storage.holding(draft), writeable=False)
    array = promotion.as_array(value, "a captured array")
    for argument, start, storage in recorder.arguments:
        is_written = storage.draft is not start or not storage.is_in_order
        if is_written and array.dtype == argument.dtype and _lies_in(array, argument):
            recorder.has_aliases = True
            return view_like(array, argument, storage, recorder)
    dtype, index = recorder.type_for(array.dtype), axis("i", array.size)
    if host_storage_of(array, recorder) and is_uniform(array):
        one = recorder.constant(promotion.narrowed(array.flat[:1], dtype, "a captured array"))
        return TracedArray.whole(recorder, Storage(one, array.shape, Index()), writeable=False)
    draft = recorder.constant(promotion.narrowed(array, dtype, "a captured array"))
    return TracedArray.whole(recorder, Storage(draft, array.shape, index), writeable=False)


def _lies_in(view: NDArray[Any], memory: NDArray[Any]) -> bool:
    if not np.may_share_memory(view, memory):
        return False
    (low, high), (start, stop) = byte_bounds(view), byte_bounds(memory)
    return memory.flags.c_contiguous and start <= low and high <= stop


def literal(value: Any, dtype: DType) -> ir.Lit:
    if dtype in INTEGER:
        if not isinstance(value, int):  # only Python's own integers are checked, as in NumPy
            return ir.lit(dtype, np.asarray(value).astype(dtype.numpy))
        promotion.check_range(value, value, dtype, "a constant")
    with np.errstate(over="ignore"):
        return ir.lit(dtype, value)


def cast(expr: ir.Expr, source: DType, target: DType) -> ir.Expr:
    return expr if source == target else ir.Cast(target, expr)


def operator(op: str, dtype: DType, *operands: ir.Expr) -> ir.Expr:
    """`op` applied to operands of `dtype`. As in NumPy, bools count as 0 and 1."""
    if dtype == BOOL and dtype not in OPERATORS[op].dtypes:
        return ir.Cast(BOOL, operator(op, U32, *(ir.Cast(U32, operand) for operand in operands)))
    return ir.Binop(op, *operands) if len(operands) == 2 else ir.Unop(op, *operands)


class Operation(NamedTuple):
    """An array operation, and the values that its buffers hold."""

    op: ArrayOp
    inputs: dict[str, Draft]

    def record(self, recorder: Recorder, shape: tuple[int, ...]) -> Draft:
        return recorder.record(self.op.name, self.op, self.inputs, {RESULT: (self.op.dtype, shape)})[RESULT]


class Formula:
    """One array operation while it is being written."""

    def __init__(self, recorder: Recorder, shape: Sequence[int]) -> None:
        self.recorder, self.shape = recorder, tuple(map(int, shape))
        self.size = math.prod(self.shape)
        self.operands: list[Operand] = []
        self.checks: list[ir.Stmt] = []
        self.inputs: dict[Draft, str] = {}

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
            if dtype == F32 and value and math.isfinite(value) and not _F32_LIMITS[0] <= abs(value) <= _F32_LIMITS[1]:
                self.recorder.doubt(promotion.RANGE_WARNING.format("a constant"))
            return literal(value, dtype)
        if (
            type(value) is np.ndarray
            and value.itemsize > dtype.size
            and not (dtype.is_float and value.dtype.kind == "f")
        ):
            value = convert(value, dtype)  # here, so that fewer bytes move
        array = lifted(value, self.recorder)
        if not self.size:
            return ir.lit(dtype, 0)
        index = array.index_over(self.shape) if at is None else array.index_at(at)
        draft = array.storage.draft
        buffer = self.inputs.setdefault(draft, f"in{len(self.inputs)}")
        return cast(self._named(_operand(buffer, draft.dtype, draft.count, index)), draft.dtype, dtype)

    def position(self, index: Index) -> ir.Expr:
        """An index, as an i32."""
        return self._named(Operand(None, I32, 0, index)) if index.terms else ir.lit(I32, index.constant)

    def within(self, index: Index, extent: int) -> list[ir.Expr]:
        """The tests that 0 <= index < extent, less those that always hold."""
        tests = ("ge", 0, index.low < 0), ("lt", extent, index.high >= extent)
        return [ir.Binop(op, self.position(index), ir.lit(I32, bound)) for op, bound, needed in tests if needed]

    def require(self, cond: ir.Expr, cause: str, fix: str = "") -> None:
        """Have the run fail unless `cond` holds at every point."""
        self.checks.append(ir.Require(cond, f"{cause}\nFix: {fix}" if fix else cause))

    def op(self, name: str, kind: Any, dtype: DType, body: ir.Expr, **rest: Any) -> ArrayOp:
        """An operation over this domain and these operands."""
        return _operation(name, kind, self.shape, dtype, tuple(self.operands), body, checks=tuple(self.checks), **rest)

    def map(self, name: str, body: ir.Expr, dtype: DType) -> TracedArray:
        return self.record(self.op(name, "map", dtype, body), self.shape)

    def operation(self, op: ArrayOp) -> Operation:
        return Operation(op, {buffer: draft for draft, buffer in self.inputs.items()})

    def record(self, op: ArrayOp, shape: tuple[int, ...]) -> TracedArray:
        """The result of one of this formula's operations, as an array of `shape`."""
        return TracedArray.holding(self.recorder, self.operation(op).record(self.recorder, shape))

    def scatter(self, name: str, body: ir.Expr, reducer: str, into: Draft, index: Index) -> Operation:
        """`body`, combined into element `index` of a copy of a value."""
        target = Operand(RESULT, into.dtype, into.count, index)
        op, inputs = self.operation(self.op(name, "scatter", into.dtype, body, reducer=reducer, target=target))
        return Operation(op, {**inputs, RESULT: into})

    def again(self, operand: ir.Var) -> ir.Var:
        """The same operand under a second name."""
        self.operands.append(self.operands[[*map(operand_name, range(len(self.operands)))].index(operand.name)])
        return ir.Var(operand_name(len(self.operands) - 1))

    def _named(self, operand: Operand) -> ir.Var:
        if operand not in self.operands:
            self.operands.append(operand)
        return ir.Var(operand_name(self.operands.index(operand)))


# Equal ones are one object, so that what is worked out from it is worked out once.
_operand, _operation = lru_cache(maxsize=1 << 12)(Operand), lru_cache(maxsize=1 << 12)(ArrayOp)


def remembered(make: Callable[..., Operation], *arguments: Any) -> Operation:
    """`make(*arguments)`, of which one is traced. A loop makes the same calls again and again, so they are kept."""
    recorder, drafts = recorder_of(*arguments), list[Draft]()
    key: list[Any] = [make, recorder.float64]
    for each in arguments:
        if type(each) is TracedArray and each.recorder is recorder:
            if (draft := (storage := each.storage).draft) not in drafts:
                drafts.append(draft)
            key += drafts.index(draft), draft.dtype, draft.count, storage.index, storage.shape
            key += each.shape, each.steps, each.offset
        elif type(each) in _WEAK or isinstance(each, np.generic):
            key.append(repr(each))
        elif each is None or isinstance(each, np.ufunc | type):
            key.append(each)
        else:
            return make(*arguments)
    if known := _REMEMBERED.get(tuple(key)):
        return Operation(known[0], {buffer: drafts[k] for buffer, k in known[1]})
    doubts = recorder.doubts
    op, inputs = operation = make(*arguments)
    if recorder.doubts == doubts and all(draft in drafts for draft in inputs.values()):
        if len(_REMEMBERED) >= MOST_REMEMBERED:
            _REMEMBERED.clear()
        _REMEMBERED[tuple(key)] = op, [(buffer, drafts.index(draft)) for buffer, draft in inputs.items()]
    return operation


def filled(name: str, recorder: Recorder, shape: Sequence[int], value: Any, dtype: DType) -> TracedArray:
    formula = Formula(recorder, shape)
    array = formula.map(name, formula.read(value, dtype), dtype)
    array.storage.is_array = True
    return array


def checked(array: TracedArray, holds: Any, cause: str, fix: str, name: str = "check") -> TracedArray:
    """A copy of `array`, whose computation fails unless the mask `holds` throughout."""
    formula = Formula.over(array)
    body = formula.read(array, array.type)
    formula.require(formula.read(holds, BOOL), cause, fix)
    return formula.map(name, body, array.type)


def computed_copy(array: TracedArray, name: str = "copy", dtype: DType | None = None) -> TracedArray:
    formula = Formula.over(array)
    return formula.map(name, formula.read(array, dtype or array.type), dtype or array.type)


def rearranged(array: TracedArray, shape: tuple[int, ...], index: Index) -> TracedArray:
    """A new array that only picks elements of `array`'s value. It needs no node: its readers follow `index`."""
    result = TracedArray.whole(array.recorder, Storage(array.storage.draft, shape, index))
    return computed_copy(result) if index.depth > MAX_VIEW_DEPTH or not result.size else result


def copied(array: TracedArray) -> TracedArray:
    return rearranged(array, array.shape, array.index_over(array.shape))


def as_value(array: TracedArray) -> Draft:
    """A value with exactly the elements and the shape of `array`."""
    draft = array.storage.draft
    in_order = not array.size or array.index_over(array.shape) == axis("i", array.size)
    return draft if in_order and draft.shape == array.shape else computed_copy(array).storage.draft
