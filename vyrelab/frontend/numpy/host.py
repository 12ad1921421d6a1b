"""Calls that NumPy or SciPy makes on the host, and arrays that stay there.

An array that the function makes, as with np.zeros, is NumPy's own until something traced is written into it. Work on
such arrays is no break, as it depends on no data.
"""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import UnsupportedError, VyrelabError
from vyrelab.frontend.numpy.dispatch import (
    NumpyCall,
    dispatch,
    implements,
    name_of,
    stand_ins,
    substituted,
    traced_or_on_host,
    unsupported,
)
from vyrelab.frontend.numpy.drafts import Draft
from vyrelab.frontend.numpy.formula import as_value, filled, host_storage_of, is_uniform, lifted
from vyrelab.frontend.numpy.recorder import Recorder
from vyrelab.frontend.numpy.traced_array import Storage, TracedArray, view_like
from vyrelab.ir.index import Index, axis
from vyrelab.ir.promotion import narrowed, running_type
from vyrelab.ir.trees import leaves, with_items
from vyrelab.ir.types import BOOL

SMALL = 1 << 16  # elements: downloading so many is quicker than compiling a kernel to pick some
_WRITERS = {"setitem", "copyto", "fill", "fill_diagonal", "at", "put", "put_along_axis"}
_NOTHING = Draft("", BOOL, ())


def on_host(array: NDArray[Any], recorder: Recorder, from_data: bool = False) -> TracedArray:
    """A new NumPy array, which nothing else refers to, as one of the trace."""
    if array.flags.f_contiguous and not array.flags.c_contiguous:
        turned = on_host(array.T, recorder, from_data)
        return TracedArray(recorder, turned.storage, array.shape, turned.steps[::-1], 0, turned.writeable)
    memory = array if array.flags.c_contiguous and array.flags.owndata else array.copy()
    storage = recorder.host_storages[id(memory)] = Storage(_NOTHING, array.shape, Index(), True, memory, from_data)
    return TracedArray.whole(recorder, storage, array.flags.writeable)


def from_data(array: NDArray[Any], recorder: Recorder, writeable: bool = True) -> TracedArray:
    """An array that the host has computed from traced ones. What follows is traced again, if its type has kernels."""
    if running_type(array.dtype, recorder.float64) is None:
        return on_host(array.copy(), recorder, from_data=True)
    own = np.array(narrowed(array, recorder.type_for(array.dtype), "the result of a host call"), order="C")
    return TracedArray.whole(recorder, Storage.holding(recorder.received(own), is_array=True), writeable)


@implements("elements")
def elements(array: TracedArray) -> NDArray[Any]:
    """What an array holds, within a break. Only an array on the host may be written through it."""
    storage, draft = array.storage, array.storage.draft
    if storage.host is not None:
        return array.view_of(storage.host)
    if not array.size:
        return np.empty(array.shape, array.dtype)
    if draft.host is None and draft.count > max(SMALL, 2 * array.size):
        return array.recorder.elements(as_value(array))
    memory = np.ascontiguousarray(array.recorder.elements(draft)).reshape(-1)
    if storage.index == axis("i", draft.count):
        return array.view_of(memory)
    places = array.index_over(array.shape).evaluate(lambda _: np.arange(array.size))
    return memory[np.broadcast_to(places, array.size)].reshape(array.shape)


def known_as_plain(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments, with NumPy's own arrays for those that are known."""
    return _changed(args, kwargs, lambda each: elements(each) if getattr(each, "is_known", False) else each)


def adopted(result: Any, recorder: Recorder, given: Sequence[Any], of_data: bool) -> Any:
    """What a call gave on the host, with its arrays as arrays of the trace. `given` are the call's own arguments."""
    if type(result) in (tuple, list) or (isinstance(result, tuple) and hasattr(result, "_fields")):
        return with_items(result, [adopted(each, recorder, given, of_data) for each in result])
    if type(result) is not np.ndarray or result.dtype.kind not in "biufc" or recorder.finished:
        return result
    if (storage := host_storage_of(result, recorder)) and result.dtype == storage.host.dtype:
        return view_like(result, storage.host, storage, recorder)
    if storage and storage.from_data:  # a view as another type, such as the real part, stays with what it views
        memory = storage.host.reshape(-1).view(result.dtype)
        return view_like(result, memory, Storage(_NOTHING, memory.shape, Index(), True, memory, True), recorder)
    if storage:
        return result
    if any(isinstance(each, np.ndarray) and np.may_share_memory(result, each) for each in given):
        return result
    return from_data(result, recorder) if of_data else on_host(result, recorder)


def move_to_device(array: TracedArray) -> None:
    """Make a value of the graph of an array that the function made, so that traced ones can be written into it."""
    storage, recorder = array.storage, array.recorder
    if storage.host.size and is_uniform(storage.host):
        first, dtype = storage.host.flat[0], recorder.type_for(storage.host.dtype)
        value = filled("full" if first else "zeros", recorder, storage.shape, first, dtype).storage
    else:
        value = lifted(storage.host, recorder).storage
    del recorder.host_storages[id(storage.host)]
    storage.draft, storage.index, storage.host = value.draft, value.index, None
    recorder.written.add(storage)


def written_on_host(call: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[TracedArray]:
    """The arrays on the host that a call writes into, if they could be on the device."""
    name = getattr(call, "__name__", "")
    targets = stand_ins([*args[: name in _WRITERS], kwargs.get("out")])
    movable = (
        each
        for each in targets
        if getattr(each, "is_known", False) and not each.recorder.finished and each.dtype.kind != "c"
    )
    return list({each.storage: each for each in movable}.values())


@implements("with host arrays")
def _with_host_arrays(call: NumpyCall, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    found = stand_ins((*args, *kwargs.values()))
    if other := next(([each] for each in found if not isinstance(each, TracedArray)), None):
        return other[0].dispatched(call, args, kwargs)
    if odd := [each.dtype for each in found if not (each.is_known or each.is_ordinary)]:
        is_written = getattr(call, "__name__", "") in _WRITERS or "out" in kwargs or call is operator.getitem
        if not is_written and all(each.kind != "c" for each in odd):
            return dispatch(call, *_changed(args, kwargs, _received))
        return host_call(call, args, kwargs, unsupported(f"{name_of(call)} of {odd[0]}", "Compute with real numbers."))
    if any(each.is_ordinary for each in found) and (targets := written_on_host(call, args, kwargs)):
        for target in targets:
            move_to_device(target)
        return dispatch(call, args, kwargs)
    plain, options = known_as_plain(args, kwargs)
    if traced := [each for each in found if each.is_ordinary]:
        result = traced_or_on_host(call, plain, options, traced[0].recorder)
        return adopted(result, traced[0].recorder, [result], of_data=False) if type(result) is np.ndarray else result
    return adopted(call(*plain, **options), found[0].recorder, leaves((plain, options)), of_data=False)


@implements("host")
def host_call(call: NumpyCall, args: Sequence[Any], kwargs: Mapping[str, Any], why: VyrelabError) -> Any:
    """Make a call on copies of the traced arrays, and keep what it writes into them. `why` it was not traced is raised
    if there may be no break, or if it is a mistake that NumPy finds too.
    """
    args, kwargs = _changed(args, kwargs, lambda each: each if isinstance(each, TracedArray) else each.resolved)
    found = {id(each): each for each in stand_ins((*args, *kwargs.values()))}
    recorder = next(each.recorder for each in found.values() if not each.is_known)
    with recorder.host_call(name_of(call), why):
        before = {key: elements(each) for key, each in found.items()}
        copies = {key: _own_copy(found[key], before[key]) for key in found}
        plain, options = _changed(args, kwargs, lambda each: copies[id(each)])
        options.pop("like", None)
        try:
            result = call(*plain, **options)
        except (ValueError, IndexError, TypeError, OverflowError):
            if isinstance(why, UnsupportedError):
                raise
            raise why from None
        originals = {id(copies[key]): each for key, each in found.items() if each.is_ordinary}
        for key, each in found.items():
            if each.is_ordinary and not np.array_equal(*(_bits(side[key]) for side in (before, copies))):
                dispatch(np.copyto, (each, from_data(copies[key], recorder)), {})
        if id(result) in originals:
            return originals[id(result)]
        if type(result) is np.ndarray and id(result.base) in originals:
            return from_data(result, recorder, writeable=False)  # it is a view in NumPy, and a copy here
        given = [each for each in leaves((plain, options)) if id(each) not in originals]
        return adopted(result, recorder, given, of_data=True)


def _received(array: TracedArray) -> TracedArray:
    return array if array.is_known or array.is_ordinary else from_data(elements(array), array.recorder, writeable=False)


def _own_copy(array: TracedArray, held: NDArray[Any]) -> Any:
    if not array.is_ordinary:
        return held
    copy = np.array(held)
    copy.flags.writeable = array.writeable
    return copy[()] if array._is_scalar else copy


def _bits(array: Any) -> Any:
    return np.asarray(array).view(f"u{array.itemsize}")


def _changed(args: Sequence[Any], kwargs: Mapping[str, Any], change: Any) -> tuple[list[Any], dict[str, Any]]:
    return [substituted(each, change) for each in args], {
        key: substituted(each, change) for key, each in kwargs.items()
    }
