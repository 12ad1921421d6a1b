"""Functions that write into their arguments: which of those share memory, and writing back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from vyrelab.arraylike import Window
from vyrelab.errors import UnsupportedError
from vyrelab.ir.index import row_major_strides
from vyrelab.runtime.arrays import DeviceArray, DeviceView, replace_content


def shared_memory(arrays: Sequence[Any]) -> tuple[list[Window | None], list[Any]]:
    """Each argument's window, if it overlaps another or is a view on a device, and the distinct memories."""
    windows: list[Window | None] = [array.window if type(array) is DeviceView else None for array in arrays]
    memories = [window.memory if window else array for window, array in zip(windows, arrays, strict=True)]
    for members in _overlapping(memories):
        memory = memories[members[0]]
        if isinstance(memory, np.ndarray):
            memory = _spanning([arrays[k] for k in members])
        for k in members:
            if isinstance(array := arrays[k], np.ndarray):
                offset, *steps = (
                    n // memory.itemsize for n in (array.ctypes.data - memory.ctypes.data, *array.strides)
                )
                windows[k] = Window(memory, tuple(steps), offset, array.flags.writeable)
            windows[k], memories[k] = windows[k] or Window(memory, row_major_strides(memory.shape), 0), memory
    return windows, list({id(memory): memory for memory in memories}.values())


def _overlapping(arrays: Sequence[Any]) -> list[list[int]]:
    """The positions of the arrays in each set that shares memory. Only those whose bounds meet are compared."""
    spans = [
        (True, *byte_bounds(array))
        if isinstance(array, np.ndarray) and array.size
        else (False, id(array), id(array) + 1)
        for array in arrays
    ]
    sets, open_ones = {k: [k] for k in range(len(arrays))}, list[int]()
    for k in sorted(sets, key=spans.__getitem__):
        open_ones = [j for j in open_ones if spans[j][0] == spans[k][0] and spans[j][2] > spans[k][1]]
        for j in open_ones:
            if sets[j] is not sets[k] and (not spans[k][0] or np.shares_memory(arrays[j], arrays[k])):
                sets[j] += sets[k]
                sets |= dict.fromkeys(sets[k], sets[j])
        open_ones.append(k)
    return [members for k, members in sets.items() if len(members) > 1 and members[0] == k]


def _spanning(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    lowest = min(arrays, key=lambda array: byte_bounds(array)[0])
    start, stop, size = byte_bounds(lowest)[0], max(byte_bounds(array)[1] for array in arrays), lowest.itemsize
    if any(a.dtype != lowest.dtype or any(n % size for n in (a.ctypes.data - start, *a.strides)) for a in arrays):
        raise UnsupportedError("Two arguments view the same memory as different types.", "Pass a copy of one.")
    ascending = (
        np.flip(lowest, tuple(k for k, step in enumerate(lowest.strides) if step < 0)) if lowest.ndim else lowest
    )
    return as_strided(
        ascending, ((stop - start) // size,), (size,), writeable=any(array.flags.writeable for array in arrays)
    )


def write_back(argument: Any, before: Any, after: Any) -> None:
    """Give an argument the content that the function left in it."""
    if isinstance(argument, DeviceArray):
        replace_content(argument, after)
    else:  # a float64 element that the function left alone keeps its precision
        after = np.asarray(after)
        np.copyto(argument, after, where=argument.dtype == after.dtype or after != np.asarray(before))
