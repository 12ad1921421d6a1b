"""What `jit` gives: it traces, plans and compiles once for each kind of call."""

from __future__ import annotations

import copy
import functools
import types
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from vyrelab.errors import InputError, warn
from vyrelab.frontend.numpy.trace import Window, function_name, is_array
from vyrelab.frontend.numpy.traced_array import TracedArray
from vyrelab.fusion.plan import Plan, plan_fusion, runner_of
from vyrelab.fusion.runner import Results
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.promotion import FLOAT64_WARNING, narrowed
from vyrelab.ir.trees import Ref, map_leaves
from vyrelab.jit.captures import names_used_by, state_of
from vyrelab.jit.tracing import guarded_trace
from vyrelab.jit.writes import shared_memory, write_back
from vyrelab.runtime import devices
from vyrelab.runtime.arrays import DeviceArray, held_device
from vyrelab.runtime.caches import Cache
from vyrelab.runtime.profile import Profile

# A plan holds a copy of each array that its function captured.
_TRACES: Cache[_Traced] = Cache(
    "traces",
    256,
    "plans, or 8 MiB of constants",
    lambda traced: 1 + (sum(v.nbytes for v in traced.graph.values if v.data is not None) >> 23),
)
_ARRAYS, _SEQUENCES = (DeviceArray, np.ndarray), (tuple, list)


class _Traced:
    """A plan, with what each call of it needs at hand."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.runner = plan, runner_of(plan)
        self.graph: ProgramGraph = plan.graph
        self.names = [value.name for value in plan.graph.inputs]

    def __call__(self, inputs: Sequence[Any], which: devices.DeviceLike) -> Results:
        """Run on the arguments, or on the memory that some of them share, and write back."""
        given, writes = dict(zip(self.names, inputs, strict=True)), self.graph.writes
        arguments = given.copy()
        for name, array in given.items():
            if not isinstance(array, DeviceArray):
                if name in writes and not (isinstance(array, np.ndarray) and array.flags.writeable):
                    cause = f"{self.graph.name} writes into {name}, which is not a writeable NumPy array."
                    raise InputError(cause, "Pass np.array(...) of it.")
                arguments[name] = narrowed(array, f"argument {name}", warn_of_float64=False)
        results = self.runner.call(arguments, which)
        for name, output in writes.items():
            write_back(given[name], arguments[name], results[output])
            results[output] = given[name]
        return results


class Jitted:
    """A function under `jit`. `last_device` is where the latest call ran."""

    def __init__(self, fn: Callable[..., Any], device: devices.DeviceLike, options: Mapping[str, Any]) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn, self._which, self._names = fn, device, names_used_by(fn)
        self._options = {name: list(v) if hasattr(v, "__next__") else v for name, v in options.items()}
        self.last_device: devices.Device | None = None
        self._owner = owner = object()
        weakref.finalize(self, _TRACES.discard, lambda key: key[0] is owner)

    def plan(self, *args: Any, **kwargs: Any) -> Plan:
        """The plan that this call would run."""
        return self._prepare(args, kwargs)[0].plan

    def profile(self, *args: Any, **kwargs: Any) -> Profile:
        """Time each kernel of this call. The arguments are left unchanged."""
        traced, inputs = self._prepare(args, kwargs)
        return traced.plan.profile(*inputs, device=self._which)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            traced, inputs = self._prepare(args, kwargs)
        except _AlreadyTracing:
            return self._fn(*args, **kwargs)
        results = traced(inputs, self._which)
        self.last_device = results.device

        def returned(leaf: Any, _path: Any) -> Any:
            if not isinstance(leaf, Ref):
                return leaf
            array = results[leaf.name]
            return array[()] if type(array) is np.ndarray and not array.ndim else array

        return map_leaves(traced.graph.result, returned)

    def __get__(self, instance: Any, _owner: Any = None) -> Any:
        if instance is None:
            return self
        bound = copy.copy(self)  # which shares its traces
        bound._fn = types.MethodType(self._fn, instance)
        return bound

    def _key(self, args: Sequence[Any], kwargs: Mapping[str, Any], arrays: list[Any]) -> Hashable:
        return _signature((args, kwargs) if kwargs else args, arrays, self._names), bool(kwargs), state_of(self._fn)

    def _prepare(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[_Traced, list[Any]]:
        """The trace for a call, and its inputs in the graph's order."""
        arrays: list[Any] = []
        inputs_key = self._key(args, kwargs, arrays)
        device = (self._which is None and held_device(arrays)) or devices.device(self._which)
        key = self._owner, device, inputs_key
        if (traced := _TRACES.find(key)) is None:
            if any(getattr(array, "dtype", None) == np.float64 for array in arrays):
                warn(FLOAT64_WARNING)
            traced = _TRACES.get(key, lambda: self._trace(args, kwargs, device))
            if (afterwards := self._key(args, kwargs, [])) != inputs_key:
                warn(f"{traced.graph.name} changes Python state. That happens when it is traced, not on every call.")
                _TRACES.get((self._owner, device, afterwards), lambda: traced)
        if traced.graph.writes:
            windows, inputs = shared_memory(arrays)
            if any(windows):
                return _TRACES.get((*key, tuple(windows)), lambda: self._trace(args, kwargs, device, windows)), inputs
        return traced, arrays

    def _trace(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        device: devices.Device,
        windows: Sequence[Window | None] = (),
    ) -> _Traced:
        options: dict[str, Any] = {"limits": devices.planning_limits(device), **self._options}
        return _Traced(plan_fusion(guarded_trace(self._fn, args, kwargs, windows), **options))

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
