"""NumPy's calls on device arrays, each made as a small function under `jit`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vyrelab.arraylike import ArrayLike, Window
from vyrelab.frontend.numpy.dispatch import NumpyCall, dispatch, stand_ins
from vyrelab.frontend.numpy.traced_array import TracedArray
from vyrelab.ir.trees import leaves
from vyrelab.jit.calls import Jitted
from vyrelab.runtime.arrays import DeviceView


class _Given(NamedTuple):
    """A result that is one of the arguments, or if it has a `shape`, a view of one."""

    position: int
    shape: tuple[int, ...] | None = None
    steps: tuple[int, ...] = ()
    offset: int = 0
    writeable: bool = True


def operation(call: NumpyCall, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return _told(dispatch(call, args, kwargs), leaves((args, kwargs)))


def _told(result: Any, given: list[Any]) -> Any:
    if type(result) in (tuple, list):
        return type(result)(_told(each, given) for each in result)
    if type(result) is TracedArray:
        for position, each in enumerate(given):
            if each is result:
                return _Given(position)
        for position, each in enumerate(given):
            if type(each) is TracedArray and each.storage is result.storage:
                return _Given(position, result.shape, result.steps, result.offset, result.writeable)
    return result


_OPERATION = Jitted(operation, pure=True)


def applied(_array: ArrayLike, call: NumpyCall, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """What a call gives that has a device array among its arguments."""
    if stand_ins((*args, *kwargs.values())):
        return dispatch(call, args, kwargs)

    def found(result: Any) -> Any:
        if type(result) is not _Given:
            return type(result)(map(found, result)) if type(result) in (tuple, list) else result
        array = leaves((args, kwargs))[result.position]
        if result.shape is None:
            return array
        memory = array.window.memory if type(array) is DeviceView else array
        return DeviceView(result.shape, Window(memory, *result[2:]))

    result = found(_OPERATION(call, tuple(args), dict(kwargs)))
    return bool(result) if call in (np.allclose, np.array_equal) else result
