"""Reading with slices and with arrays of indices."""

from __future__ import annotations

import math
import operator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from vyrelab.arraylike import ArrayLike
from vyrelab.frontend.numpy.dispatch import implements, stand_ins, unsupported
from vyrelab.frontend.numpy.formula import Formula, copied, is_number, lifted, recorder_of, shape_of
from vyrelab.frontend.numpy.recorder import Recorder
from vyrelab.frontend.numpy.traced_array import TracedArray
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import out_of_range
from vyrelab.ir.index import Index, axis
from vyrelab.ir.types import I64, U64, DType

WHOLE = slice(None)


def parts_of(key: Any, recorder: Recorder) -> list[Any]:
    """The parts of a key, with lists as arrays."""
    parts: list[Any] = []
    for part in key if isinstance(key, tuple) else (key,):
        if type(part) in (int, slice) or part is None or part is ...:
            parts.append(part)
            continue
        if isinstance(part, ArrayLike) or stand_ins([part]):
            part = lifted(part, recorder)
        elif not is_number(part):
            part = np.asarray(part, int if isinstance(part, list | tuple | range) and not part else None)
        if np.asarray(0, getattr(part, "dtype", type(part))).dtype == bool and not shape_of(part):
            raise unsupported("Indexing with True or False", "Use None to add an axis.")
        parts.append(int(part) if is_number(part) and np.asarray(part).dtype.kind in "iu" else part)
    return parts


def is_pick(part: Any) -> bool:
    return isinstance(part, np.ndarray | TracedArray)


def is_mask(part: Any) -> bool:
    return is_pick(part) and part.dtype == bool


def sliced(array: TracedArray, parts: list[Any]) -> TracedArray:
    """The view for a key with no arrays in it."""
    key = tuple(_bounds(part) if type(part) is slice else _whole_number(part) for part in parts)
    shape, steps, offset = _layout(array.shape, array.steps, key)
    return TracedArray(array.recorder, array.storage, shape, steps, array.offset + offset, array.writeable)


def _bounds(part: slice) -> tuple[Any, ...]:
    return tuple(each if each is None else operator.index(each) for each in (part.start, part.stop, part.step))


def _whole_number(part: Any) -> Any:
    if type(part) is int or part is None or part is ...:
        return part
    raise IndexError(f"only integers, slices, ..., None and arrays of integers or bools are indices, not {part!r}")


@lru_cache(maxsize=1 << 12)
def _layout(shape: tuple[int, ...], steps: tuple[int, ...], key: tuple[Any, ...]) -> tuple[Any, Any, int]:
    """NumPy slices an array whose memory is never touched, and the layout is read off."""
    whole = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), shape, steps)
    parts = tuple(slice(*part) if type(part) is tuple else part for part in key)
    view = whole[parts if ... in key else (*parts, ...)]  # which keeps one element a view
    return view.shape, view.strides, view.ctypes.data - whole.ctypes.data if view.size else 0


def check_mask(array: TracedArray, mask: Any, first_axis: int = 0) -> None:
    if mask.shape != array.shape[first_axis : first_axis + mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not match an array of shape {array.shape}")


def one_axis_each(array: TracedArray, parts: list[Any]) -> list[Any]:
    """The key with masks as positions and an Ellipsis as slices. A traced mask takes a break."""
    used = sum(part.ndim if is_mask(part) else 1 for part in parts if part is not None and part is not ...)
    if used > array.ndim:
        raise IndexError(f"too many indices for an array of shape {array.shape}")
    expanded: list[Any] = []
    whole: list[Any] = parts if any(part is ... for part in parts) else [*parts, ...]
    for part in whole:
        first = sum(each is not None and each is not ... for each in expanded)
        if is_mask(part):
            check_mask(array, part, first)
            expanded += part.true_positions() if isinstance(part, TracedArray) else np.nonzero(part)
        elif part is ...:  # it stays too, as even an empty one separates the arrays round it
            expanded += [*[WHOLE] * (array.ndim - used), part]
        else:
            expanded.append(part)
    return expanded


class Picked(NamedTuple):
    """A formula over the elements that a key picks, and the `coordinates` in `view` of each."""

    formula: Formula
    view: TracedArray
    coordinates: list[Index]
    picks: dict[int, Any]  # by axis of the view


def picked(array: TracedArray, parts: list[Any]) -> Picked:
    parts = one_axis_each(array, parts)
    places = [k for k, part in enumerate(parts) if is_pick(part) or isinstance(part, int)]
    together = places[-1] - places[0] == len(places) - 1
    view = sliced(array, [WHOLE if k in places else part for k, part in enumerate(parts)])
    picks = {k - sum(part is ... for part in parts[:k]): parts[k] for k in places}
    picked_shape = np.broadcast_shapes(*map(shape_of, picks.values()))
    kept = [k for k in range(view.ndim) if k not in picks]
    first, kept_shape = min(picks) if together else 0, [view.shape[k] for k in kept]
    formula = Formula(array.recorder, (*kept_shape[:first], *picked_shape, *kept_shape[first:]))
    rest = formula.coordinates
    at = [rest.pop(first) for _ in picked_shape]
    coordinates, operands = dict(zip(kept, rest, strict=True)), list[tuple[ir.Var, DType, int]]()
    for k, pick in picks.items():
        extent = view.shape[k]
        if is_pick(pick) and pick.dtype.kind not in "iu":
            raise IndexError(f"indices must be integers, not {pick.dtype}")
        plain = np.asarray(() if isinstance(pick, TracedArray) else pick)
        if ((plain < -extent) | (plain >= extent)).any() or (not extent and math.prod(picked_shape)):
            raise IndexError(f"an index is out of range for an axis of size {extent}")
        if not isinstance(pick, TracedArray):
            pick = picks[k] = plain.astype(np.int32) % max(1, extent)
        if not formula.size or not (isinstance(pick, TracedArray) or pick.ndim):
            coordinates[k] = Index((), int(pick) if formula.size else 0)
            continue
        indices: Any = np.broadcast_to(lifted(pick, array.recorder), picked_shape)
        operand = formula.read(indices, indices.type, at)
        assert isinstance(operand, ir.Var)
        if any(operand == other for other, _, _ in operands):  # one operand cannot stand for axes of two extents
            operand = formula.again(operand)
        coordinates[k] = axis(operand.name, extent)
        operands.append((operand, indices.type, extent))
    result = Picked(formula, view, [coordinates[k] for k in range(view.ndim)], picks)
    for operand, dtype, extent in operands:
        if operand.name not in view.index_at(result.coordinates).axes:  # no load would check it
            wide = U64 if dtype.is_unsigned else I64
            for test, bound in ("lt", extent), ("ge", 0 if dtype.is_unsigned else -extent):
                formula.require(ir.Binop(test, ir.Cast(wide, operand), ir.lit(wide, bound)), out_of_range(extent))
    return result


def gathered(array: TracedArray, parts: list[Any]) -> TracedArray:
    formula, view, coordinates, _ = picked(array, parts)
    return formula.map("take", formula.read(view, view.type, coordinates), view.type)


@implements(np.take)
def _take(a: TracedArray, indices: Any, axis: int | None = None, *, mode: str = "raise") -> TracedArray:
    a = a.ravel() if axis is None or not a.ndim else a
    along = normalize_axis_index(axis or 0, a.ndim)
    indices = indices.astype(np.int32) if is_mask(indices) else indices
    if mode != "raise":
        indices = np.mod(indices, a.shape[along]) if mode == "wrap" else np.clip(indices, 0, a.shape[along] - 1)
    return copied(a[(WHOLE,) * along + (indices,)])


def along_axis(arr: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    if len(shape_of(indices)) != arr.ndim:
        raise ValueError("the indices and the array must have the same number of axes")
    key: list[Any] = list(np.indices(arr.shape, sparse=True))
    key[axis] = indices
    return tuple(key)


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> TracedArray:
    arr = lifted(arr, recorder_of(arr, indices))
    arr = arr.ravel() if axis is None else arr
    return arr[along_axis(arr, indices, axis or 0)]
