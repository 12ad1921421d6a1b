"""Writing to places that arrays of indices give, with NumPy's results where a place repeats."""

import math
from typing import Any

import numpy as np

from vyrelab.errors import InputError
from vyrelab.frontend.numpy.dispatch import implements, name_of, unsupported
from vyrelab.frontend.numpy.formula import Formula, dtype_of, filled, is_number, lifted, recorder_of, shape_of
from vyrelab.frontend.numpy.indexing import Picked, along_axis, is_pick, parts_of, picked, sliced
from vyrelab.frontend.numpy.recorder import refusal
from vyrelab.frontend.numpy.reductions import reduced
from vyrelab.frontend.numpy.traced_array import TracedArray
from vyrelab.frontend.numpy.writing import fitted, in_memory, replace_value, traced_target, write
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ASSIGN, LAST
from vyrelab.ir.index import axis
from vyrelab.ir.operators import ATOMICS, WORD, identity
from vyrelab.ir.types import BOOL, I64

POINTS_PER_PLACE = 4  # where more than these would meet, they are spread over copies of the array
MOST_ATOMIC_COPIES = 64
_REDUCERS: dict[Any, str] = {
    np.add: "add",
    np.subtract: "add",
    np.multiply: "mul",
    np.minimum: "min",
    np.maximum: "max",
}
_REDUCERS |= {np.bitwise_and: "and", np.bitwise_or: "or", np.bitwise_xor: "xor"}
_OF_BOOLS: dict[Any, str] = {
    np.logical_and: "and",
    np.logical_or: "or",
    np.logical_xor: "xor",
    np.multiply: "and",
    np.minimum: "and",
}
_OF_BOOLS |= {np.add: "or", np.maximum: "or", np.bitwise_and: "and", np.bitwise_or: "or", np.bitwise_xor: "xor"}


def assign(array: TracedArray, parts: list[Any], value: Any) -> None:
    in_memory(array)
    places = picked(array, parts)
    body = places.formula.read(fitted(value, places.formula.shape, array), array.type)
    _scatter("assign", places, body, ASSIGN if _all_differ(places) else LAST)


def _all_differ(places: Picked) -> bool:
    """Whether the plain indices alone show that no place repeats."""
    shape = np.broadcast_shapes(*map(shape_of, places.picks.values()))
    flat = np.zeros((), np.int64)
    for k, pick in places.picks.items():
        flat = flat if isinstance(pick, TracedArray) else flat * places.view.shape[k] + pick
    return flat.size == math.prod(shape) and np.unique(flat).size == flat.size


def _scatter(name: str, places: Picked, body: ir.Expr, reducer: str) -> None:
    formula, view, coordinates, _ = places
    if not formula.size:
        return
    recorder, storage, dtype = view.recorder, view.storage, view.type
    index, count = view.index_at(coordinates), storage.draft.count
    copies = 1 if reducer in (ASSIGN, LAST) else formula.size // (POINTS_PER_PLACE * count)
    copies = min(copies, MOST_ATOMIC_COPIES) if dtype in WORD and reducer in ATOMICS else copies
    storage.small_writes.clear()
    if copies <= 1:
        draft = formula.scatter(name, body, reducer, storage.draft, index).record(recorder, storage.shape)
        replace_value(view, draft)
        return
    shape = copies, *storage.shape
    start = filled("full", recorder, shape, identity(reducer, dtype), dtype).storage.draft
    spread = formula.scatter(name, body, reducer, start, axis("i", formula.size) % copies * count + index)
    parts = Formula(recorder, shape)
    terms = parts.read(TracedArray.holding(recorder, spread.record(recorder, shape)), dtype)
    totals = reduced(f"{name}_total", parts, terms, dtype, (0,), reducer)
    whole = Formula(recorder, storage.shape)
    body = ir.Binop(reducer, whole.read(TracedArray.whole(recorder, storage), dtype), whole.read(totals, dtype))
    replace_value(view, whole.map(name, body, dtype).storage.draft)


@implements("at")
def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None) -> None:
    array = traced_target(a)
    parts = parts_of(indices, array.recorder)
    if not any(map(is_pick, parts)):
        view = sliced(array, parts)
        return write(view, ufunc(view) if b is None else ufunc(view, b))
    reducer = (_OF_BOOLS if array.type == BOOL else _REDUCERS).get(ufunc)
    if reducer is None or b is None or (array.type.is_float and reducer in ("and", "or", "xor")):
        raise unsupported(f"{name_of(ufunc)}.at")
    given = np.result_type(array.dtype, b if type(b) in (bool, int, float) else dtype_of(b))
    if given != array.dtype and not (array.type.is_float or (given.kind in "iu" and reducer not in ("min", "max"))):
        raise unsupported(f"{name_of(ufunc)}.at of {given} values into {array.dtype}", "Convert the values first.")
    in_memory(array)
    places = picked(array, parts)
    body = places.formula.read(fitted(b, places.formula.shape, array), array.type)
    if ufunc is np.subtract:
        body = ir.Binop("sub", ir.lit(array.type, -0.0 if array.type.is_float else 0), body)
    return _scatter(f"{ufunc.__name__}_at", places, body, reducer)


@implements(np.put)
@implements(np.ndarray.put)
def _put(a: Any, ind: Any, v: Any) -> None:
    line = traced_target(a).reshape(-1, copy=False)
    if np.size(v) not in (1, np.size(ind)):
        raise unsupported("np.put of values that it repeats or leaves over", "Give one value for each index.")
    line[np.ravel(ind)] = np.ravel(v)


@implements(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    array = traced_target(arr).reshape(-1, copy=False) if axis is None else traced_target(arr)
    array[along_axis(array, indices, axis or 0)] = values


@implements(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    array = traced_target(a)
    if array.ndim < 2 or (array.ndim > 2 and len(set(array.shape)) > 1):
        raise ValueError("the array must be a matrix, or have axes of one length")
    diagonal = TracedArray(array.recorder, array.storage, (min(array.shape),), (sum(array.steps),), array.offset)
    write(diagonal, val if is_number(val) else np.take(val, np.arange(diagonal.size), mode="wrap"))


@implements(np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: int = 0) -> TracedArray:
    recorder = recorder_of(x, weights, minlength)
    if len(shape_of(x)) != 1 or minlength < 0 or (weights is not None and shape_of(weights) != shape_of(x)):
        raise ValueError("it takes one axis of numbers, as many weights, and no negative minlength")
    if dtype_of(x).kind not in "biu":
        raise TypeError(f"it counts integers, not {dtype_of(x)}")
    length, bins = int(minlength), lifted(x, recorder)
    bins = bins.astype(np.uint8) if bins.type == BOOL else bins
    if bins.size and length <= bins.type.bounds[1]:
        if length and recorder.may_guess and isinstance(x, TracedArray):
            recorder.has_guessed = True
        else:
            length = max(length, int(np.max(x)) + 1)
    if length <= 0 < bins.size:
        raise refusal(InputError, *_NEGATIVE)
    kind = np.int32 if weights is None else np.float64
    counts = filled("zeros", recorder, (length,), 0, recorder.type_for(kind))
    places = picked(counts, [bins])
    formula = places.formula
    formula.require(ir.Binop("ge", formula.read(bins, I64), ir.lit(I64, 0)), *_NEGATIVE)
    cause = f"np.bincount was traced for numbers below its minlength, {length:,}, and got a larger one."
    formula.require(ir.Binop("lt", formula.read(bins, I64), ir.lit(I64, length)), cause, "Pass a larger minlength.")
    _scatter("bincount", places, formula.read(1 if weights is None else weights, counts.type), "add")
    return counts.astype(np.int64) if weights is None else counts


_NEGATIVE = "np.bincount got a negative number.", "Shift the numbers, or leave those out."
