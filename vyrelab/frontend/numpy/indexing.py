"""Reading with slices, masks and arrays of indices, and writing through views."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.mixins import NDArrayOperatorsMixin

from vyrelab.errors import InputError, InputTypeError, UnsupportedError
from vyrelab.frontend.numpy.formula import Formula, computed_copy, copied, is_number, lifted, recorder_of, shape_of
from vyrelab.frontend.numpy.recorder import refusal, same_contents
from vyrelab.frontend.numpy.traced_array import TracedArray, implements, unsupported
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import Index, axis
from vyrelab.ir.trees import leaves
from vyrelab.ir.types import BOOL


@dataclass(eq=False)
class Selection(NDArrayOperatorsMixin):
    """`x[mask]`, whose length depends on data. It is kept at full size, so that it can be assigned back."""

    full: TracedArray
    selected_by: TracedArray

    def unselected(self, value: Any) -> Any:
        """An operand as the full-size array, or the scalar, that it stands for."""
        if isinstance(value, Selection):
            ours, theirs = self.selected_by, value.selected_by
            alike = (ours.shape, ours.index_over(ours.shape)) == (theirs.shape, theirs.index_over(theirs.shape))
            alike = alike and self.full.shape == value.full.shape
            if alike and same_contents(ours.storage.draft, theirs.storage.draft):
                return value.full
        elif len(shape_of(value)) <= self.full.ndim - self.selected_by.ndim:
            return value
        return self._refuse()

    @property
    def mask(self) -> TracedArray:
        return self.selected_by[(..., *[None] * (self.full.ndim - self.selected_by.ndim))]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **kwargs: Any) -> Selection:
        if method != "__call__" or kwargs or ufunc.signature or (out and out[0] is not self):
            self._refuse()
        operands = [self.unselected(each) for each in inputs]
        if out:
            ufunc(*operands, out=self.full)
        return self if out else Selection(ufunc(*operands), self.selected_by)

    def sum(self, axis: int | None = None) -> TracedArray:
        return self.full.sum(self._axes(axis), where=self.mask)

    def mean(self, axis: int | None = None) -> TracedArray:
        mask: Any = np.broadcast_to(self.mask, self.full.shape)
        return self.sum(axis) / mask.sum(self._axes(axis))

    def _axes(self, axis: int | None) -> tuple[int, ...] | None:
        return None if axis is None else tuple(range(self.selected_by.ndim)) if axis == 0 else self._refuse()

    def __array_function__(self, function: Any, _types: Any, args: Any, kwargs: Any) -> TracedArray:
        if function not in (np.sum, np.mean) or set(kwargs) - {"axis"}:
            self._refuse()
        return getattr(self, function.__name__)(*args[1:], **kwargs)

    def _refuse(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise refusal(
            UnsupportedError,
            "The length of x[mask] depends on data, so it can only be assigned to y[mask], "
            "or summed or averaged, whole or along axis 0.",
            "Keep the full shape, with np.where(mask, x, other).",
        )

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __array__ = __len__ = __getitem__ = __bool__ = _refuse


def _parts(array: TracedArray, key: Any) -> list[Any]:
    """The key's parts, with lists as arrays and plain masks as the positions that they pick."""
    parts: list[Any] = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, list | tuple | range):
            traced = any(isinstance(leaf, TracedArray) for leaf in leaves(part))
            part = lifted(part, array.recorder) if traced else np.asarray(part, None if len(part) else int)
        if isinstance(part, bool | np.bool_):
            raise unsupported("Indexing with True or False", "Use None to add an axis.")
        parts.append(int(part) if is_number(part) and np.asarray(part).dtype.kind in "iu" else part)
    return parts


def _is_array(part: Any) -> bool:
    return isinstance(part, np.ndarray | TracedArray)


def _is_mask(part: Any) -> bool:
    return _is_array(part) and part.dtype == bool


def _sliced(array: TracedArray, parts: list[Any]) -> TracedArray:
    key = tuple(parts) if any(part is ... for part in parts) else (*parts, ...)
    return array.viewed(lambda stand_in: stand_in[key])


def _check_mask(array: TracedArray, mask: Any, first_axis: int = 0) -> None:
    if mask.shape != array.shape[first_axis : first_axis + mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not match an array of shape {array.shape}")


def _selection(array: TracedArray, mask: Any) -> Selection:
    _check_mask(array, mask)
    return Selection(copied(array), copied(lifted(mask, array.recorder)))


@implements("getitem")
def _getitem(array: TracedArray, key: Any) -> TracedArray | Selection:
    parts = _parts(array, key)
    if not any(map(_is_array, parts)):
        view = _sliced(array, parts)
        return view if view.ndim or ... in parts else copied(view)  # NumPy gives a scalar, which later writes miss
    if any(_is_mask(part) and isinstance(part, TracedArray) for part in parts):
        if len(parts) > 1:
            raise unsupported("A traced mask among other indices", "Use np.where(mask, a, b).")
        return _selection(array, parts[0])
    return _gather(array, _one_axis_each(array, parts))


def _one_axis_each(array: TracedArray, parts: list[Any]) -> list[Any]:
    """The key with masks as positions and an Ellipsis as slices, so that no part covers several axes."""
    used = sum(part.ndim if _is_mask(part) else 1 for part in parts if part is not None and part is not ...)
    if used > array.ndim:
        raise IndexError(f"too many indices for an array of shape {array.shape}")
    expanded: list[Any] = []
    whole: list[Any] = parts if any(part is ... for part in parts) else [*parts, ...]
    for part in whole:
        first = sum(each is not None and each is not ... for each in expanded)
        if _is_mask(part):
            _check_mask(array, part, first)
            expanded += np.nonzero(part)
        elif part is ...:  # it stays too, as even an empty one separates the arrays round it
            expanded += [*[slice(None)] * (array.ndim - used), part]
        else:
            expanded.append(part)
    return expanded


def _gather(array: TracedArray, parts: list[Any]) -> TracedArray:
    places = [k for k, part in enumerate(parts) if _is_array(part) or isinstance(part, int)]
    together = places[-1] - places[0] == len(places) - 1
    view = _sliced(array, [slice(None) if k in places else part for k, part in enumerate(parts)])
    picks = {k - sum(part is ... for part in parts[:k]): parts[k] for k in places}
    picked_shape = np.broadcast_shapes(*map(shape_of, picks.values()))
    kept = [k for k in range(view.ndim) if k not in picks]
    first = min(picks) if together else 0
    kept_shape = [view.shape[k] for k in kept]
    formula = Formula(array.recorder, (*kept_shape[:first], *picked_shape, *kept_shape[first:]))
    rest = formula.coordinates
    at = [rest.pop(first) for _ in picked_shape]
    coordinates = dict(zip(kept, rest, strict=True))
    for k, pick in picks.items():
        extent = view.shape[k]
        if _is_array(pick) and pick.dtype.kind not in "iu":
            raise IndexError(f"indices must be integers, not {pick.dtype}")
        plain = np.asarray(() if isinstance(pick, TracedArray) else pick)
        if ((plain < -extent) | (plain >= extent)).any() or (not extent and math.prod(picked_shape)):
            raise IndexError(f"an index is out of range for an axis of size {extent}")
        if isinstance(pick, int) or not formula.size:
            coordinates[k] = Index((), pick % extent if formula.size else 0)
            continue
        # An axis must really be in memory for its indices to be checked.
        if extent == 1:  # so double it, and the indices: 0 and -1 stay in range, and all others leave it
            view, extent = computed_copy(view.repeat(2, k)), 2
            pick = np.clip(pick, None if pick.dtype.kind == "u" else -2, 1) * 2
        elif not view.steps[k]:
            view = computed_copy(view.repeat(1, k))
        indices: Any = np.broadcast_to(lifted(pick, array.recorder), picked_shape)
        operand = formula.read(indices, indices.type, at)
        assert isinstance(operand, ir.Var)
        coordinates[k] = axis(operand.name, extent)
    return formula.map("take", formula.read(view, view.type, [coordinates[k] for k in range(view.ndim)]), view.type)


@implements(np.take)
def _take(a: TracedArray, indices: Any, axis: int | None = None, *, mode: str = "raise") -> TracedArray:
    a = a.ravel() if axis is None or not a.ndim else a
    along = normalize_axis_index(axis or 0, a.ndim)
    indices = indices.astype(np.int32) if _is_mask(indices) else indices
    if mode != "raise":
        indices = np.mod(indices, a.shape[along]) if mode == "wrap" else np.clip(indices, 0, a.shape[along] - 1)
    return copied(a[(slice(None),) * along + (indices,)])


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> TracedArray:
    arr = lifted(arr, recorder_of(arr, indices))
    arr = arr.ravel() if axis is None else arr
    key: list[Any] = list(np.indices(arr.shape, sparse=True))
    key[axis or 0] = indices
    return arr[tuple(key)]


@implements("setitem")
def _setitem(array: TracedArray, key: Any, value: Any) -> None:
    parts = _parts(array, key)
    if len(parts) == 1 and _is_mask(parts[0]):
        selection = _selection(array, parts[0])
        is_plain, rest = isinstance(parts[0], np.ndarray), array.shape[parts[0].ndim :]
        if is_plain and not isinstance(value, Selection) and len(shape_of(value)) > len(rest):
            picked: Any = np.broadcast_to(lifted(value, array.recorder), (parts[0].sum(), *rest))
            value = picked[np.maximum(parts[0].cumsum() - 1, 0).reshape(parts[0].shape)] if parts[0].any() else 0
        else:
            value = selection.unselected(value)
        formula = Formula.over(array, value)
        choice = formula.read(selection.mask, BOOL), formula.read(value, array.type), formula.read(array, array.type)
        _write(array, formula.map("assign", ir.Select(*choice), array.type))
    elif any(map(_is_array, parts)):
        fix = "Assign through slices or one mask, or write the scatter as a @vl.kernel."
        raise unsupported("Assignment through an array of indices", fix)
    else:
        _write(_sliced(array, parts), value)


@implements(np.copyto)
def _copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    _write(_traced_target(dst), src if where is True else np.where(where, src, dst))


@implements("out")
def _into(out: Any, result: TracedArray) -> TracedArray:
    target = _traced_target(out[0] if isinstance(out, tuple) else out)
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        cause = f"A {result.dtype} result cannot be written into an array of {target.dtype}."
        raise refusal(InputTypeError, cause, "Write x = x + y rather than x += y, or convert with .astype.")
    _write(target, result)
    return target


def _traced_target(target: Any) -> TracedArray:
    if not isinstance(target, TracedArray):
        cause = "A traced value cannot be written into a plain array."
        raise refusal(UnsupportedError, cause, "Make that array with np.zeros_like(x) or np.zeros(shape, like=x).")
    return target


def _write(target: TracedArray, value: Any) -> None:
    """Give the target's storage a new value: `value` inside the target, and the old one elsewhere."""
    if not target.writeable:
        raise refusal(InputError, "The array that is written to is read-only.", "Write into a .copy() of it.")
    if not is_number(value):
        value = lifted(value, target.recorder)
        while value.ndim > target.ndim and value.shape[0] == 1:
            value = value[0, ...]
        value = np.broadcast_to(value, target.shape)
        if value.storage is target.storage and value.index_over(value.shape) == target.index_over(target.shape):
            return  # the second half of `x[1:] += 1`
    if not target.size:
        return
    storage = target.storage
    old = TracedArray.whole(target.recorder, storage)
    is_whole = (target.shape, target.steps, target.offset) == (old.shape, old.steps, 0)
    if is_whole and isinstance(value, TracedArray) and value.type == old.type:
        new = copied(value).storage
    else:
        formula = Formula(target.recorder, storage.shape)
        coordinates, tests = _located(target, formula)
        body = formula.read(value, target.type, coordinates)
        if tests:
            body = ir.Select(ir.joined("and", tests), body, formula.read(old, target.type))
        new = formula.map("assign", body, target.type).storage
    storage.draft, storage.index = new.draft, new.index


def _located(view: TracedArray, formula: Formula) -> tuple[list[Index], list[ir.Expr]]:
    """For each element of the storage: its coordinates in `view`, and the tests that it is in the view at all."""
    spans = [step * (extent - 1) for step, extent in zip(view.steps, view.shape, strict=True)]
    rest, reach = axis("i", formula.size) - (view.offset + sum(min(0, span) for span in spans)), sum(map(abs, spans))
    tests = formula.within(rest, reach + 1)
    rest, coordinates = rest.clamped(reach + 1), [Index()] * view.ndim
    for k in sorted(range(view.ndim), key=lambda k: -abs(view.steps[k])):
        step, extent = abs(view.steps[k]), view.shape[k]
        if extent == 1:
            continue
        if (reach := reach - abs(spans[k])) >= step:
            raise unsupported("Writing to a view that overlaps itself", "Write to the array that it is a view of.")
        position, rest = rest // step, rest % step
        tests += formula.within(position, extent)
        coordinates[k] = position.clamped(extent) if spans[k] > 0 else position.clamped(extent) * -1 + (extent - 1)
    return coordinates, tests + formula.within(rest, 1)
