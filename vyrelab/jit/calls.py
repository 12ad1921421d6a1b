"""What `jit` gives: it traces a call unless it is sure to have seen it before, and plans each graph once."""

from __future__ import annotations

import copy
import functools
import types
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from vyrelab.arraylike import Window
from vyrelab.errors import LimitError, UnsupportedError, VyrelabError
from vyrelab.frontend.numpy.drafts import Draft, graph_of, needed_by
from vyrelab.frontend.numpy.interception import intercepted
from vyrelab.frontend.numpy.recorder import ACTIVE, Recorder
from vyrelab.frontend.numpy.trace import Trace, function_name, is_array
from vyrelab.fusion.plan import Plan, plan_fusion
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.trees import Ref, leaves, map_leaves
from vyrelab.jit.arguments import AlreadyTracing, Arguments
from vyrelab.jit.breaks import CallRecorder, Purpose
from vyrelab.jit.captures import NotPlain, Same, Wrapper, named_arrays, numbers_in, state_of
from vyrelab.jit.plans import PLANS, Numbers, Runnable, forget, weight
from vyrelab.jit.recording import Recording
from vyrelab.jit.tracing import guarded_trace
from vyrelab.runtime import devices
from vyrelab.runtime.caches import Cache
from vyrelab.runtime.profile import Profile

_CHANGES_DATA = "it changes data that it reaches"
LARGE_CAPTURE = 1 << 16  # bytes
_REUSABLE = Draft, type(None), bool, int, float, complex, str, np.generic, np.ndarray  # in what a function returns


class _Traced:
    """A whole call as one graph. Each of its `inputs` is the position of an argument, or a captured device array."""

    def __init__(self, call: CallRecorder, trace: Trace, result: Any, writes: dict[int, Draft], runnable: Any) -> None:
        positions = {start: k for k, (start, _) in enumerate(trace.arguments) if start}
        written = {start: writes[k] for start, k in positions.items() if k in writes}
        nodes, starts = needed_by([*(leaf for leaf in leaves(result) if isinstance(leaf, Draft)), *writes.values()])
        starts = sorted(
            {*starts, *(positions if call.purpose == "rehearse" else written)}, key=lambda start: start.serial
        )
        graph = graph_of(call.name, nodes, starts, result, written)
        self.runnable: Runnable = runnable(graph)
        self.inputs = [positions.get(start, start.device) for start in starts if not start.constant]
        captured: list[Any] = [
            *(each for each in self.inputs if type(each) is not int),
            *(s.host for s in starts if s.constant),
        ]
        self.held_bytes = sum(array.nbytes for array in captured)
        self.result, self.has_guessed = graph.result, call.has_guessed
        self.writes = dict(zip(writes, map(Ref, graph.writes.values()), strict=True))

    def inputs_from(self, given: Arguments) -> list[Any]:
        return [given.running(each) if type(each) is int else each for each in self.inputs]

    def __call__(self, given: Arguments, which: devices.DeviceLike) -> tuple[Any, devices.Device]:
        outputs, device = self.runnable.run(self.inputs_from(given), which, self.has_guessed or not given.held)
        return given.delivered(self.result, self.writes, lambda ref: outputs[ref.name]), device


_TRACES: Cache[_Traced] = Cache("traces", 256, PLANS.unit, lambda traced: weight(traced.runnable.graph))
_GRAPHS: Cache[Runnable] = Cache("explained calls", 64, PLANS.unit, lambda runnable: weight(runnable.graph))


class Jitted(Wrapper):
    """A function under `jit`. `last_device` is where the latest call ran."""

    def __init__(
        self,
        fn: Callable[..., Any],
        device: devices.DeviceLike = None,
        float64: bool = False,
        strict: bool = False,
        pure: bool = False,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn, self._which, self._float64, self._strict, self._pure = fn, device, float64, strict, pure
        self._options = {name: list(v) if hasattr(v, "__next__") else v for name, v in (options or {}).items()}
        self.last_device: devices.Device | None = None
        self._why_rerun: str | None = None  # on the latest call
        self._warned: set[Any] = set()
        self._may_guess = True
        self._owner = owner = object()
        weakref.finalize(self, forget, owner)
        for cache in _TRACES, _GRAPHS:
            weakref.finalize(self, cache.discard, lambda key: key[0] is owner)

    def plan(self, *args: Any, **kwargs: Any) -> Plan:
        """The plan that this call would run. A function with a break has several: see `record`."""
        given = Arguments(args, kwargs, self._which, self._float64)

        def traced(windows: Sequence[Window | None]) -> ProgramGraph:
            return guarded_trace(self._fn, args, kwargs, windows, Recorder(given.float64, self._warned))

        def planned() -> Runnable:
            if (graph := traced(())).writes and given.find_shared_memory():
                graph = traced(given.windows)
            return self._runnable(given.device, graph, numbers=())

        if (state := self._state(given)) is None:
            return planned().plan
        given.find_shared_memory()
        return _GRAPHS.get((self._owner, given.device, state, given.layout), planned).plan

    def record(self, *args: Any, **kwargs: Any) -> Recording:
        """Make one call, and tell its plans and its breaks. The arguments are left unchanged."""
        return self._recording("record", args, kwargs)

    def profile(self, *args: Any, **kwargs: Any) -> Profile:
        """Time each kernel of this call. The arguments are left unchanged."""
        return self.record(*args, **kwargs).profile()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            given = Arguments(args, kwargs, self._which, self._float64)
        except AlreadyTracing as found:
            return intercepted(self._fn, found.recorder)(*args, **kwargs)
        if (state := self._state(given)) is None:
            if recorder := ACTIVE.get():  # it may reach traced arrays
                return intercepted(self._fn, recorder)(*args, **kwargs)
        elif traced := self._known(given, state):
            try:
                result, self.last_device = traced(given, self._which)
                return result
            except VyrelabError:
                if self._strict or not traced.has_guessed:
                    raise
                self._stop_guessing()
        return self._traced_call(given, state)[0]

    def __get__(self, instance: Any, _owner: Any = None) -> Any:
        if instance is None:
            return self
        bound = copy.copy(self)  # which shares its traces
        bound._fn = types.MethodType(self._fn, instance)
        return bound

    def _recording(self, purpose: Purpose, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Recording:
        args, kwargs = map_leaves((args, kwargs), _expendable)
        given = Arguments(args, kwargs, self._which, self._float64, stay_unchanged=True)
        result, call = self._traced_call(given, self._state(given), purpose)
        return Recording(call.name, call.device or given.device, tuple(call.steps.values()), result, self._why_rerun)

    def _state(self, given: Arguments) -> Hashable | None:
        """All that a trace depends on, or None if that cannot be known."""
        if self._pure:
            return given.signature, Same(getattr(self._fn, "__self__", None)), *map(_state_or_identity, given.others)
        if self._why_rerun == _CHANGES_DATA:  # such as a history, which would take ever longer to compare
            return None
        try:
            seen: dict[int, Any] = {}
            return given.signature, state_of(self._fn, seen), *[state_of(other, seen) for other in given.others]
        except NotPlain as reached:
            self._why_rerun = f"it reaches {reached}"
            return None

    def _known(self, given: Arguments, state: Hashable) -> _Traced | None:
        """Whether arguments share memory matters only to a function that writes, and takes time to find."""
        key = self._owner, given.device, state
        traced = None if given.has_views else _TRACES.find(key)
        if (traced is None or traced.writes) and given.find_shared_memory():
            return _TRACES.find((*key, given.layout))
        return traced

    def _traced_call(
        self, given: Arguments, state: Hashable | None, purpose: Purpose = "call"
    ) -> tuple[Any, CallRecorder]:
        """Run the function's Python. If a length that it guessed proves wrong, and no harm is done, run it again."""
        runnable = functools.partial(self._runnable, given.device)
        which = given.held if self._which is None else self._which
        call = CallRecorder(function_name(self._fn), given.float64, self._warned, self._strict, which, runnable)
        call.may_guess, call.purpose = self._strict or (self._may_guess and state is not None), purpose
        try:
            return self._outcome(call, given, state), call
        except VyrelabError:
            if self._strict or not call.has_guessed or self._state(given) != state:
                raise
        finally:
            call.finished = True
        self._stop_guessing()
        return self._traced_call(given, state, purpose)

    def _outcome(self, call: CallRecorder, given: Arguments, state: Hashable | None) -> Any:
        given.find_shared_memory()
        trace = Trace(call, self._fn, given.args, given.kwargs, given.windows, not given.stay_unchanged)
        given.bind(trace, named_arrays(self._fn, given.others))
        try:
            result = trace.run()
        except BaseException as error:
            # What the function stored before it failed must not be lost. NumPy would also have made its writes.
            if not isinstance(error, LimitError):
                with suppress(VyrelabError):
                    writes = {} if isinstance(error, UnsupportedError | KeyboardInterrupt) else trace.writes()
                    keeps = state is None or trace.changed or self._state(given) != state
                    self._finished(call, given, None, writes, call.survivors() if keeps else [])
            raise
        writes = trace.writes()
        leaks = self._what_leaks(given, state, trace, result)
        stays = any(start is None for start, _ in trace.arguments)
        self._why_rerun = leaks or ("it has a break" if call.breaks or stays else None)
        self._warn_of_aliases(call, given, writes)
        survivors = call.survivors() if leaks or self._pure else []
        if not (call.breaks or stays or (leaks and survivors)):
            numbers = None if leaks else numbers_in(self._fn, given.others)
            traced = _Traced(
                call, trace, result, writes, functools.partial(self._runnable, given.device, numbers=numbers)
            )
            if not leaks and call.purpose != "rehearse":
                self._remember(traced, given, state)
            if not survivors:
                call.count(traced.runnable, lambda: traced.inputs_from(given))
                if call.purpose == "rehearse" and not call.has_guessed:
                    return None
                result, call.device = _, self.last_device = traced(given, self._which)
                return result
        result = self._finished(call, given, result, writes, survivors)
        given.download_into(trace.changed, [array for arrays, _ in survivors for array in arrays])
        return result

    def _remember(self, traced: _Traced, given: Arguments, state: Any) -> None:
        """Keep a trace. One that holds large arrays replaces those for the same arguments, which hold older ones."""
        key: tuple[Any, ...] = self._owner, given.device, state
        if traced.held_bytes > LARGE_CAPTURE:
            _TRACES.discard(lambda old: old[:2] == key[:2] and old[2][0] == state[0] and old[2][2:] == state[2:])
        _TRACES.get((*key, given.layout) if given.layout else key, lambda: traced)

    def _warn_of_aliases(self, call: CallRecorder, given: Arguments, writes: dict[int, Draft]) -> None:
        for position, before in given.aliased.items():
            if position in writes or not np.array_equal(before, given.arrays[position], equal_nan=True):
                call.doubt(
                    f"{call.name} reaches an argument under another name too, and writes into it. The two names "
                    "may not see each other's writes, as they would in NumPy. Use one of them."
                )

    def _what_leaks(self, given: Arguments, state: Hashable | None, trace: Trace, result: Any) -> str | None:
        """Why the Python that has just run may have done more than its graph tells."""
        if state is None:
            return self._why_rerun
        if trace.changed or trace.recorder.has_aliases or (not self._pure and self._state(given) != state):
            return _CHANGES_DATA
        odd = [leaf for leaf in leaves(result) if not isinstance(leaf, _REUSABLE)]
        return f"it returns an object of type {type(odd[0]).__name__}" if odd else None

    def _finished(
        self, call: CallRecorder, given: Arguments, result: Any, writes: dict[int, Draft], survivors: Any
    ) -> Any:
        """Run the rest of the graph, and hand out what it gives."""
        outputs = [leaf for leaf in leaves(result) if isinstance(leaf, Draft)]
        waits = call.has_guessed or not given.held
        call.compute([*outputs, *writes.values(), *(draft for _, draft in survivors)], waits)
        call.release(survivors)
        self.last_device = call.device or given.device
        given.write_back_host_arguments()
        is_there = bool(given.held)
        return given.delivered(result, writes, lambda d: call.on_device(d) if is_there or d.host is None else d.host)

    def _runnable(self, device: devices.Device, graph: ProgramGraph, numbers: Numbers) -> Runnable:
        options: dict[str, Any] = {"limits": devices.planning_limits(device), **self._options}
        return Runnable(graph, (self._owner, device), functools.partial(plan_fusion, **options), numbers)

    def _stop_guessing(self) -> None:
        self._may_guess, owner = False, self._owner
        _TRACES.discard(lambda key: key[0] is owner)

    def __repr__(self) -> str:
        rerun = f", rerun on every call as {self._why_rerun}" if self._why_rerun else ""
        return f"<jit of {function_name(self._fn)}{rerun}>"


def rehearsed(fast: Jitted, *args: Any, **kwargs: Any) -> Recording:
    """As `record`, except that a call that is one graph does not run, and that all its arrays are inputs of it."""
    return fast._recording("rehearse", args, kwargs)


def unwrapped(fast: Jitted) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The function, and the options with which `jit` was given it."""
    own = {"device": fast._which, "float64": fast._float64, "strict": fast._strict, "pure": fast._pure}
    return fast._fn, own | fast._options


def _expendable(argument: Any, _path: Any) -> Any:
    """An argument that a function may change to no effect: a copy of any object that can be copied."""
    if not is_array(argument) and not callable(argument):
        with suppress(Exception):
            return copy.deepcopy(argument)
    return argument


def _state_or_identity(value: Any) -> Hashable:
    try:
        return state_of(value, {})
    except NotPlain:
        return Same(value)
