"""Writing through a view, which gives its storage a new value.

A write is a choice between the new and the old over the whole storage, which fuses with what is round it, as a
stencil's boundaries need. After a run of small writes they all become scatters, which move only what they write.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vyrelab.codegen.footprint import may_overwrite
from vyrelab.errors import InputError, InputTypeError, UnsupportedError
from vyrelab.frontend.numpy.dispatch import implements
from vyrelab.frontend.numpy.drafts import Draft
from vyrelab.frontend.numpy.formula import Formula, Operation, computed_copy, copied, is_number, lifted, remembered
from vyrelab.frontend.numpy.indexing import gathered
from vyrelab.frontend.numpy.recorder import refusal
from vyrelab.frontend.numpy.traced_array import Storage, TracedArray
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ASSIGN
from vyrelab.ir.index import GUARD, Index, axis, row_major_strides

SMALL_SHARE = 4  # a write is small if it is of less than one in so many elements
MOST_SMALL_WRITES = 8


@implements(np.copyto)
def _copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    write(traced_target(dst), src if where is True else np.where(where, src, dst))


@implements(np.ndarray.fill)
def _fill(a: Any, value: Any) -> None:
    write(traced_target(a), value)


@implements("out")
def _into(out: Any, result: TracedArray) -> TracedArray:
    target = traced_target(out[0] if isinstance(out, tuple) else out)
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        cause = f"A {result.dtype} result cannot be written into an array of {target.dtype}."
        raise refusal(InputTypeError, cause, "Write x = x + y rather than x += y, or convert with .astype.")
    if result.ndim > target.ndim:
        raise ValueError(f"a result of shape {result.shape} does not fit an output of shape {target.shape}")
    write(target, result)
    return target


def traced_target(target: Any) -> TracedArray:
    """The array that a call writes into, if that can be traced."""
    if not isinstance(target, TracedArray):
        cause = (
            "A traced value cannot be written into a plain array, which the function was not passed and did not make."
        )
        raise refusal(UnsupportedError, cause, "Pass that array as an argument.")
    if not target.writeable:
        raise refusal(InputError, "The array that is written to is read-only.", "Write into a .copy() of it.")
    if target.storage.serial < target.recorder.loop_start:
        cause = "The step of vl.loop writes into an array that is not part of its state."
        raise refusal(InputError, cause, "Put that array in the state, or make it inside the step.")
    return target


def fitted(value: Any, shape: tuple[int, ...], target: TracedArray) -> Any:
    """A value that is assigned to elements of this shape."""
    if is_number(value):
        return value
    if isinstance(value, list | tuple) and not target.type.is_float and all(map(is_number, value)):
        value = np.array(value, target.dtype)
    value = lifted(value, target.recorder)
    while value.ndim > len(shape) and value.shape[0] == 1:
        value = value[0, ...]
    return value if value.shape == shape else np.broadcast_to(value, shape)


def write(target: TracedArray, value: Any) -> None:
    """Give the target's storage a new value: `value` inside the target, and the old one elsewhere."""
    storage, value = traced_target(target).storage, fitted(value, target.shape, target)
    is_array = type(value) is TracedArray
    if not target.size or (is_array and value.storage is storage and _layout(value) == _layout(target)):
        return None  # such as the second half of `x[1:] += 1`
    is_whole = _layout(target) == (storage.shape, row_major_strides(storage.shape), 0)
    if is_whole and is_array and value.type == target.type:
        storage.small_writes.clear()
        new = copied(value).storage
        return replace_value(target, new.draft, new.index)
    if target.size * SMALL_SHARE >= math.prod(storage.shape):
        storage.small_writes.clear()
    elif len(storage.small_writes) >= MOST_SMALL_WRITES or _stays_in_memory(target):
        return _write_in_place(target, value)
    elif storage.is_in_order:
        as_scatter = partial(_as_scatter, _snapshot(target), _snapshot(value))
        replace_value(target, draft := remembered(_choosing, target, value).record(target.recorder, storage.shape))
        return storage.small_writes.append(partial(as_scatter, draft))
    return replace_value(target, remembered(_choosing, target, value).record(target.recorder, storage.shape))


def replace_value(array: TracedArray, draft: Draft, index: Index | None = None) -> None:
    """Make an array's storage hold another value, and bring those that stand for views of it, or it for, up to date."""
    storage = array.storage
    storage.draft, storage.index = draft, axis("i", draft.count) if index is None else index
    array.recorder.written.add(storage)
    if storage.origin:
        parent, key = storage.origin
        array._apply(operator.setitem, (parent, key, copied(TracedArray.whole(array.recorder, storage))), {})
    elif storage.picked:
        _refresh(storage)


def in_memory(array: TracedArray) -> None:
    """Give an array's storage a value whose elements are in order, as a scatter needs."""
    if not (storage := array.storage).is_in_order:
        copy = computed_copy(TracedArray.whole(array.recorder, storage)).storage
        storage.draft, storage.index = copy.draft, copy.index
        array.recorder.written.add(storage)


def _refresh(storage: Storage) -> None:
    for view in list(storage.picked or ()):
        assert view.origin is not None
        parent, key = view.origin
        again = gathered(parent, list(key)).storage
        view.draft, view.index = again.draft, again.index
        view.small_writes.clear()
        parent.recorder.written.add(view)
        _refresh(view)


def _layout(array: TracedArray) -> tuple[Any, ...]:
    return array.shape, array.steps, array.offset


def _stays_in_memory(array: TracedArray) -> bool:
    """Whether its storage is a scatter's result, or is carried round a loop or past a break."""
    producer, recorder = array.storage.draft.producer, array.recorder
    if producer:
        return getattr(producer.action, "target", None) is not None
    return recorder.loop_start >= 0 or recorder.breaks > 0


def _write_in_place(target: TracedArray, value: Any) -> None:
    storage = target.storage
    while storage.small_writes:
        storage.small_writes.pop()()
    in_memory(target)
    is_own = type(value) is TracedArray and value.storage.draft is storage.draft
    if is_own and may_overwrite(target.index_over(target.shape), value.index_over(target.shape)):
        value = computed_copy(value)  # rather than the whole storage
    replace_value(target, remembered(_scattering, target, value).record(target.recorder, storage.shape))


def _snapshot(value: Any) -> Callable[[], Any]:
    """What makes an array again as it is now. The array itself would be computed at every break."""
    if is_number(value):
        return partial(np.copy, value.copy()) if type(value) is np.ndarray else lambda: value
    storage = replace(value.storage, small_writes=[], origin=None)
    return partial(TracedArray, value.recorder, storage, *_layout(value))


def _as_scatter(target: Callable[[], Any], value: Callable[[], Any], result: Draft) -> None:
    if node := result.producer:
        node.action, node.inputs = remembered(_scattering, target(), value())


def _scattering(target: TracedArray, value: Any) -> Operation:
    _require_no_overlap(target)
    formula = Formula(target.recorder, target.shape)
    body = formula.read(value, target.type)
    return formula.scatter("assign", body, ASSIGN, target.storage.draft, target.index_over(target.shape))


def _choosing(target: TracedArray, value: Any) -> Operation:
    _require_no_overlap(target)
    formula = Formula(target.recorder, target.storage.shape)
    coordinates, tests = _located(target, formula)
    body = formula.read(value, target.type, coordinates)
    if tests:
        old = formula.read(TracedArray.whole(target.recorder, target.storage), target.type)
        body = ir.Select(ir.joined("and", tests), body, old)
    return formula.operation(formula.op("assign", "map", target.type, body))


def _require_no_overlap(view: TracedArray) -> None:
    reach = 0
    for step, extent in sorted((abs(step), n) for step, n in zip(view.steps, view.shape, strict=True) if n > 1):
        if reach >= step:
            raise refusal(
                InputError, "The view that is written to overlaps itself.", "Write to the array that it views."
            )
        reach += step * (extent - 1)


def _located(view: TracedArray, formula: Formula) -> tuple[list[Index], list[ir.Expr]]:
    """For each element of the storage: its coordinates in `view`, and the tests that it is in the view at all."""
    spans = [step * (extent - 1) for step, extent in zip(view.steps, view.shape, strict=True)]
    rest, reach = axis("i", formula.size) - (view.offset + sum(min(0, span) for span in spans)), sum(map(abs, spans))
    tests = formula.within(rest, reach + 1)
    rest, coordinates = rest.clamped(reach + 1, GUARD), [Index()] * view.ndim
    for k in sorted(range(view.ndim), key=lambda k: -abs(view.steps[k])):
        step, extent = abs(view.steps[k]), view.shape[k]
        if extent == 1:
            continue
        position, rest = rest // step, rest % step
        tests += formula.within(position, extent)
        position = position.clamped(extent, GUARD)
        coordinates[k] = position if spans[k] > 0 else position * -1 + (extent - 1)
    return coordinates, tests + formula.within(rest, 1)
