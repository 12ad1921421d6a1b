"""`x[key]` and `x[key] = value`: which of a view, a gather, a selection, a write and a scatter each is."""

import operator
from typing import Any
from weakref import WeakSet

import numpy as np

from vyrelab.frontend.numpy.dispatch import implements
from vyrelab.frontend.numpy.formula import Formula, checked, copied, host_storage_of, lifted, recorder_of, shape_of
from vyrelab.frontend.numpy.indexing import WHOLE, check_mask, gathered, is_mask, is_pick, parts_of, sliced
from vyrelab.frontend.numpy.scatters import assign
from vyrelab.frontend.numpy.selections import Selection, resolved
from vyrelab.frontend.numpy.traced_array import TracedArray, view_like
from vyrelab.frontend.numpy.writing import fitted, traced_target, write
from vyrelab.ir import syntax as ir
from vyrelab.ir.types import BOOL


@implements(operator.getitem)
def _getitem(given: Any, key: Any) -> TracedArray | Selection:
    array = given if type(given) is TracedArray else lifted(given, recorder_of(key))
    parts = parts_of(key, array.recorder)
    if not any(map(is_pick, parts)):
        view = sliced(array, parts)
        return view if view.ndim or ... in parts else copied(view)  # NumPy gives a scalar, which later writes miss
    if (masked := _masked(array, parts)) and masked[2]:
        return Selection.of(*masked[:2])
    result = gathered(array, parts)
    if result.ndim and all(type(part) is TracedArray and part._is_scalar for part in parts if is_pick(part)):
        _link(result, given, parts)
    return result


def _link(result: TracedArray, parent: Any, parts: list[Any]) -> None:
    """NumPy gives a view for an integer that is traced here, so a write to either array must reach the other."""
    if type(parent) is np.ndarray and (storage := host_storage_of(parent, result.recorder)):
        parent = view_like(parent, storage.host, storage, result.recorder)
    result.storage.origin = parent, tuple(parts)
    if type(parent) is TracedArray:
        parent.storage.picked = parent.storage.picked or WeakSet()
        parent.storage.picked.add(result.storage)


def _masked(array: TracedArray, parts: list[Any]) -> tuple[TracedArray, TracedArray, bool] | None:
    """If a key's one array is a traced mask: a view with its axes first, the mask, and whether NumPy has them first."""
    (at, mask), *others = ((k, part) for k, part in enumerate(parts) if is_pick(part))
    if others or not (is_mask(mask) and isinstance(mask, TracedArray)):
        return None
    before, after = parts[:at], parts[at + 1 :]
    view: Any = sliced(array, [*before, *[WHOLE] * mask.ndim, *after])
    first = sum(type(part) is not int for part in before)
    if ... in before:
        first = view.ndim - mask.ndim - sum(type(part) is not int for part in after)
    check_mask(view, mask, first)
    return np.moveaxis(view, range(first, first + mask.ndim), range(mask.ndim)), mask, not first


@implements(operator.setitem)
def _setitem(target: Any, key: Any, value: Any) -> None:
    array = traced_target(target)
    parts = parts_of(key, array.recorder)
    if not any(map(is_pick, parts)):
        return write(sliced(array, parts), resolved(value))
    if type(value) is TracedArray and (origin := value.storage.origin) and origin[0] is array:
        is_whole = value.shape == value.storage.shape and value.index_over(value.shape) == value.storage.index
        if is_whole and list(map(id, origin[1])) == list(map(id, parts)):
            return None  # the second half of `x[k] += 1`
    if len(parts) == 1 and type(parts[0]) is np.ndarray and is_mask(parts[0]) and not shape_of(resolved(value)):
        parts = [lifted(parts[0], array.recorder)]
    if (masked := _masked(array, parts)) and (masked[2] or not shape_of(resolved(value))):
        return _assign_under(*masked[:2], value)
    return assign(array, parts, resolved(value))


def _assign_under(view: TracedArray, mask: TracedArray, value: Any) -> None:
    selection, rest = Selection.of(view, mask), view.shape[mask.ndim :]
    if not selection.fits(value):
        value = lifted(value, view.recorder)
        rows = np.broadcast_to(value, (max(1, len(value)), *rest)) if len(value) else np.zeros((1, *rest), value.dtype)
        cause = f"The mask does not select {len(value):,} elements, which is how many are assigned."
        count = checked(selection.mask.cumsum(dtype=np.int32), mask.sum() == len(value), cause, "Assign one for each.")
        value = lifted(rows, view.recorder)[np.clip(count - 1, 0, len(rows) - 1)].reshape(view.shape)
    elif shape_of(value := selection.at_full_size(value)):
        value = fitted(value, selection.full.shape, view).reshape(view.shape)
    formula = Formula.over(view)
    chosen = formula.read(mask[(..., *[None] * len(rest))], BOOL)
    body = ir.Select(chosen, formula.read(value, view.type), formula.read(view, view.type))
    write(view, formula.map("assign", body, view.type))
