"""What `jit` gives: it traces, plans and compiles once for each kind of call."""

from __future__ import annotations

import copy
import functools
import types
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from vyrelab.errors import InputError, UnsupportedError, warn
from vyrelab.frontend.captures import names_used_by, state_of
from vyrelab.frontend.trace import Window, function_name, is_array, trace_call
from vyrelab.frontend.traced_array import TracedArray
from vyrelab.fusion.plan import Plan, plan_fusion
from vyrelab.ir.graph import Ref
from vyrelab.ir.index import row_major_strides
from vyrelab.ir.trees import map_leaves
from vyrelab.ir.types import FLOAT64_WARNING, narrowed
from vyrelab.runtime import devices
from vyrelab.runtime.arrays import DeviceArray, placed
from vyrelab.runtime.caches import Cache
from vyrelab.runtime.profile import Profile

# A plan holds a copy of each array that its function captured.
_TRACES: Cache[Plan] = Cache(
    "traces",
    256,
    "plans, or 8 MiB of constants",
    lambda plan: 1 + (sum(v.nbytes for v in plan.graph.values if v.data is not None) >> 23),
)
_ARRAYS, _SEQUENCES = (DeviceArray, np.ndarray), (tuple, list)


class _Call(NamedTuple):
    plan: Plan
    inputs: list[Any]  # in the graph's order: the arguments, or the memory that some of them share


class Jitted:
    """What `jit` gives. `last_device` is where the latest call ran."""

    def __init__(self, fn: Callable[..., Any], device: devices.DeviceLike, options: Mapping[str, Any]) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn, self._which, self._names = fn, device, names_used_by(fn)
        self._options = {name: list(v) if hasattr(v, "__next__") else v for name, v in options.items()}
        self.last_device: devices.Device | None = None
        self._owner = owner = object()
        weakref.finalize(self, _TRACES.discard, lambda key: key[0] is owner)

    def plan(self, *args: Any, **kwargs: Any) -> Plan:
        """The plan that this call would run."""
        return self._prepare(args, kwargs).plan

    def profile(self, *args: Any, **kwargs: Any) -> Profile:
        """Time each kernel of this call. The arguments are left unchanged."""
        plan, inputs = self._prepare(args, kwargs)
        return plan.profile(*inputs, device=self._which)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            plan, inputs = self._prepare(args, kwargs)
        except _AlreadyTracing:
            return self._fn(*args, **kwargs)
        graph = plan.graph
        given = {value.name: array for value, array in zip(graph.inputs, inputs, strict=True)}
        for name in graph.writes:
            if not isinstance(given[name], DeviceArray) and not (
                isinstance(given[name], np.ndarray) and given[name].flags.writeable
            ):
                cause = f"{graph.name} writes into {name}, which is not a writeable NumPy array."
                raise InputError(cause, "Pass np.array(...) of it.")
        arguments = {
            name: array
            if isinstance(array, DeviceArray)
            else narrowed(array, f"argument {name}", warn_of_float64=False)
            for name, array in given.items()
        }
        results, _ = plan._run(arguments, self._which)
        self.last_device = results.device
        for name, output in graph.writes.items():
            _write_back(given[name], arguments[name], results[output])
            results[output] = given[name]

        def returned(leaf: Any, _path: Any) -> Any:
            if not isinstance(leaf, Ref):
                return leaf
            array = results[leaf.name]
            return array[()] if type(array) is np.ndarray and not array.ndim else array

        return map_leaves(graph.result, returned)

    def __get__(self, instance: Any, _owner: Any = None) -> Any:
        if instance is None:
            return self
        bound = copy.copy(self)  # which shares its traces
        bound._fn = types.MethodType(self._fn, instance)
        return bound

    def _key(self, args: Sequence[Any], kwargs: Mapping[str, Any], arrays: list[Any]) -> Hashable:
        return _signature((args, kwargs) if kwargs else args, arrays, self._names), bool(kwargs), state_of(self._fn)

    def _prepare(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> _Call:
        arrays: list[Any] = []
        inputs_key = self._key(args, kwargs, arrays)
        held = next((array.device for array in arrays if isinstance(array, DeviceArray)), None)
        device = held if held and self._which is None else devices.device(self._which)
        key = self._owner, device, inputs_key

        def planned(windows: Sequence[Window | None]) -> Plan:
            if not windows and any(getattr(array, "dtype", None) == np.float64 for array in arrays):
                warn(FLOAT64_WARNING)
            options: dict[str, Any] = {"limits": None if device.kind == "reference" else device.limits, **self._options}
            plan = plan_fusion(trace_call(self._fn, args, kwargs, windows), **options)
            if not windows and (afterwards := self._key(args, kwargs, [])) != inputs_key:
                warn(f"{plan.graph.name} changes Python state. That happens when it is traced, not on every call.")
                _TRACES.get((self._owner, device, afterwards), lambda: plan)
            return plan

        plan = _TRACES.get(key, lambda: planned(()))
        if plan.graph.writes:
            windows, inputs = _shared_memory(arrays)
            if any(windows):
                return _Call(_TRACES.get((*key, tuple(windows)), lambda: planned(windows)), inputs)
        return _Call(plan, arrays)

    def __repr__(self) -> str:
        return f"<jit of {function_name(self._fn)}>"


class _AlreadyTracing(Exception):
    """The call is part of another function's trace."""


def _signature(value: Any, arrays: list[Any], names: frozenset[str]) -> Hashable:
    """What a trace depends on. It collects the arrays in the order in which the tracer meets them."""
    if isinstance(value, _ARRAYS):
        arrays.append(value)
        return value.shape, value.dtype
    if isinstance(value, _SEQUENCES):
        return type(value), *[_signature(item, arrays, names) for item in value]
    if isinstance(value, TracedArray):
        raise _AlreadyTracing
    if is_array(value):
        arrays.append(value)
        return value.shape, np.asarray(value).dtype
    if isinstance(value, dict):
        return dict, tuple([(key, _signature(item, arrays, names)) for key, item in value.items()])
    return state_of(value, names)


def _shared_memory(arrays: Sequence[Any]) -> tuple[list[Window | None], list[Any]]:
    """Arguments that overlap become windows on one flat array, so that a write through one shows in the others."""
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


def _write_back(argument: Any, before: Any, after: Any) -> None:
    if isinstance(argument, DeviceArray):
        after = placed(after, argument.device)
        argument._data, argument._faults = after._data, after._faults
    else:  # a float64 element that the function left alone keeps its precision
        after = np.asarray(after)
        np.copyto(argument, after, where=argument.dtype != np.float64 or after != before)
