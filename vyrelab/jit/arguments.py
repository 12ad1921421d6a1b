"""The arguments of a call under `jit`: what they are like, how they reach the device, and what goes back to them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from vyrelab.arraylike import Window
from vyrelab.errors import InputError, UnsupportedError
from vyrelab.frontend.numpy.dispatch import StandIn
from vyrelab.frontend.numpy.drafts import Draft
from vyrelab.frontend.numpy.recorder import Recorder, is_frozen
from vyrelab.frontend.numpy.trace import Argument, Trace, is_array
from vyrelab.ir.promotion import narrowed, required_type
from vyrelab.ir.trees import CONTAINERS, Ref, map_leaves, refill
from vyrelab.ir.types import DType
from vyrelab.jit.captures import is_plain_container
from vyrelab.jit.writes import shared_memory, write_back
from vyrelab.runtime import devices
from vyrelab.runtime.arrays import DeviceArray, DeviceView, held_device, snapshot, to_device
from vyrelab.runtime.caches import Cache, share_of_memory

_UPLOADS: Cache[DeviceArray] = Cache("read-only arrays", min(2 << 30, share_of_memory(8)), "bytes", lambda a: a.nbytes)


class AlreadyTracing(Exception):
    """The call is part of another function's trace."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder


class Arguments:
    """What one call under `jit` was given.

    `arrays` are in the order in which the tracer meets them; any that share memory become one, with `windows` on it.
    `others` are the arguments that are no arrays, and `held` is the device that the first device array is on.
    """

    windows: Sequence[Window | None] = ()
    layout: Hashable = ()  # the windows, as a key
    has_views = False
    _unlike: UnsupportedError | None = None
    _traced: Sequence[Argument] = ()

    def __init__(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        which: devices.DeviceLike,
        float64: bool,
        stay_unchanged: bool = False,
    ) -> None:
        self.args, self.kwargs, self._which = args, kwargs, which
        self.float64, self.stay_unchanged = float64, stay_unchanged
        self.arrays: list[Any] = []
        self.others: list[Any] = []
        self.signature = self._signature((args, kwargs) if kwargs else args), bool(kwargs), self.float64
        self.held = held_device(self.arrays)
        self.device = (which is None and self.held) or devices.device(which)
        self._running: dict[int, Any] = {}

    def find_shared_memory(self) -> bool:
        """Whether any of the arrays overlap, or are views of device arrays."""
        if not self.windows:
            try:
                self.windows, self.arrays = shared_memory(self.arrays)
            except UnsupportedError as error:  # which matters only if the function writes
                self._unlike = error
            if any(self.windows):
                first = {id(array): position for position, array in enumerate(self.arrays)}
                self.layout = tuple(w and (first[id(w.memory)], w.memory.shape, *w[1:]) for w in self.windows)
        return bool(self.layout)

    def bind(self, trace: Trace, named: list[Any]) -> None:
        """Give the trace's inputs their elements. One that the function could change, as it is `named`, is copied."""
        self._traced, self.aliased = trace.arguments, dict[int, Any]()
        for position, (start, _) in enumerate(trace.arguments):
            given = self.arrays[position]
            if start and type(given) is np.ndarray and any(np.shares_memory(given, each) for each in named):
                self.aliased[position] = given.copy()
                self._running[position] = self.aliased[position].astype(start.dtype.numpy, copy=False)
            if start and isinstance(array := self.running(position), DeviceArray):
                start.device = array
            elif start:
                start.host = array

    def running(self, position: int) -> Any:
        """An array as a graph takes it."""
        array = self.arrays[position]
        if type(array) is DeviceArray:
            return array
        if position not in self._running:
            host = np.asarray(array)
            dtype = required_type(host.dtype, self.float64, "an argument")
            if host.flags.writeable or not is_frozen(host):
                self._running[position] = narrowed(host, dtype, "an argument")
            else:
                self._running[position] = self._uploaded(host, dtype)
        return self._running[position]

    def _uploaded(self, frozen: Any, dtype: DType) -> DeviceArray:
        """A read-only array on the device, for as long as its memory lives."""
        owner = frozen if frozen.base is None else frozen.base
        key = id(owner), frozen.ctypes.data, frozen.strides, frozen.shape, frozen.dtype, dtype, self.device
        if key not in _UPLOADS:
            weakref.finalize(owner, _UPLOADS.discard, key.__eq__)
        which = self.held if self._which is None else self._which
        return _UPLOADS.get(key, lambda: to_device(narrowed(frozen, dtype, "an argument"), which, float64=True))

    def delivered(self, result: Any, writes: Mapping[int, Any], value_of: Callable[[Any], Any]) -> Any:
        """Make the `writes`, and give `result` with arrays for its drafts or Refs, on the device if one is `held`."""
        arrays: dict[Any, Any] = {}
        if writes and not self.stay_unchanged:
            self._require_writeable(writes)
            for position, output in writes.items():
                write_back(self.arrays[position], self.running(position), value_of(output))
                arrays[output] = self.arrays[position]

        def returned(leaf: Any, _path: Any) -> Any:
            if type(leaf) is np.ndarray:
                is_there = self.held and leaf.dtype.kind in "biuf"
                return to_device(leaf, self.held, float64=self.float64) if is_there else leaf.copy()
            if type(leaf) is not Ref and type(leaf) is not Draft:
                return leaf
            if (array := arrays.get(leaf)) is None:
                value = value_of(leaf)
                array = snapshot(value) if self.held else np.array(value, copy=type(value) is np.ndarray or None)
                arrays[leaf] = array
            return array[()] if type(array) is np.ndarray and not array.ndim else array

        return map_leaves(result, returned)

    def write_back_host_arguments(self) -> None:
        """Those of a type that has no kernels were copied for the trace."""
        for array, (start, storage) in zip(self.arrays, self._traced, strict=True):
            if start is None and storage and not (self.stay_unchanged or np.array_equal(array, storage.host, True)):
                array[...] = storage.host

    def download_into(self, containers: Sequence[Any], survivors: Sequence[Any]) -> None:
        """A caller with no device arrays finds none in the lists and dicts that it passed."""
        if not (self.held or self.stay_unchanged):
            new = set(map(id, survivors))

            def downloaded(item: Any) -> Any:
                if type(item) in (list, dict):
                    refill(item, item, downloaded)
                return np.asarray(item)[()] if id(item) in new else item

            for each in containers:
                refill(each, each, downloaded)

    def _require_writeable(self, writes: Mapping[int, Any]) -> None:
        if self._unlike:
            raise self._unlike
        for array in map(self.arrays.__getitem__, writes):
            if not (isinstance(array, DeviceArray) or (isinstance(array, np.ndarray) and array.flags.writeable)):
                cause = "The function writes into an argument that is not a writeable NumPy array."
                raise InputError(cause, "Pass np.array(...) of it.")

    def _signature(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind is np.ndarray:
            self.arrays.append(value)
            return (value.shape, value.dtype) if value.flags.c_contiguous else (value.shape, value.dtype, value.strides)
        if kind is DeviceArray or kind is DeviceView:
            self.arrays.append(value)
            self.has_views |= kind is DeviceView
            self.float64 |= value.dtype.char == "d"  # it was asked for when the array was made
            return value.shape, value.dtype
        if isinstance(value, CONTAINERS):
            if kind is not tuple and not is_plain_container(kind):
                self.others.append(kind)
            if isinstance(value, dict):
                return kind, *[(key, type(key), self._signature(item)) for key, item in value.items()]
            return kind, *map(self._signature, value)
        if isinstance(value, StandIn):
            if not value.recorder.finished:
                raise AlreadyTracing(value.recorder)
            return self._signature(np.asarray(value))
        if is_array(value):
            self.arrays.append(value)
            return kind, value.shape, np.asarray(value).dtype
        self.others.append(value)
        return None
