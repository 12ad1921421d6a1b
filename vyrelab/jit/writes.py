"""Functions that write into their arguments: which of those share memory, and writing back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from vyrelab.errors import UnsupportedError
from vyrelab.frontend.numpy.trace import Window
from vyrelab.ir.index import row_major_strides
from vyrelab.runtime.arrays import DeviceArray, replace_content


def shared_memory(arrays: Sequence[Any]) -> tuple[list[Window | None], list[Any]]:
    """Each argument's window, if it overlaps another, and the arrays to pass: one flat one for all that overlap."""
    leader = list(range(len(arrays)))
    for k, later in enumerate(arrays):
        for j, earlier in enumerate(arrays[:k]):
            plain = isinstance(earlier, np.ndarray) and isinstance(later, np.ndarray)
            if np.shares_memory(earlier, later) if plain else earlier is later:
                low, high = sorted((leader[j], leader[k]))
                leader = [low if each == high else each for each in leader]
    windows: list[Window | None] = [None] * len(arrays)
    inputs = []
    for first in sorted(set(leader)):
        members = {k: array for k, array in enumerate(arrays) if leader[k] == first}
        memory = arrays[first]
        if len(members) > 1 and not isinstance(memory, np.ndarray):
            for k in members:
                windows[k] = Window(first, memory.shape, 0, row_major_strides(memory.shape))
        elif len(members) > 1:
            memory = _spanning(list(members.values()))
            for k, array in members.items():
                offset, *steps = (
                    n // memory.itemsize for n in (array.ctypes.data - memory.ctypes.data, *array.strides)
                )
                windows[k] = Window(first, memory.shape, offset, tuple(steps))
        inputs.append(memory)
    return windows, inputs


def _spanning(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    lowest = min(arrays, key=lambda array: byte_bounds(array)[0])
    start, stop, size = byte_bounds(lowest)[0], max(byte_bounds(array)[1] for array in arrays), lowest.itemsize
    if any(a.dtype != lowest.dtype or any(n % size for n in (a.ctypes.data - start, *a.strides)) for a in arrays):
        raise UnsupportedError("Two arguments view the same memory as different types.", "Pass a copy of one.")
    ascending = (
        np.flip(lowest, tuple(k for k, step in enumerate(lowest.strides) if step < 0)) if lowest.ndim else lowest
    )
    return as_strided(ascending, ((stop - start) // size,), (size,), writeable=lowest.flags.writeable)


def write_back(argument: Any, before: Any, after: Any) -> None:
    """Give an argument the content that the function left in it."""
    if isinstance(argument, DeviceArray):
        replace_content(argument, after)
    else:  # a float64 element that the function left alone keeps its precision
        after = np.asarray(after)
        np.copyto(argument, after, where=argument.dtype != np.float64 or after != before)
