"""Running a NumPy function on stand-ins, to learn its graph."""

import inspect
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vyrelab.arraylike import Window, has_own_arithmetic
from vyrelab.errors import InputTypeError, UnsupportedError, note_if_the_users
from vyrelab.frontend.numpy.dispatch import StandIn
from vyrelab.frontend.numpy.drafts import Draft, graph_of, needed_by
from vyrelab.frontend.numpy.formula import as_value, computed_copy, lifted
from vyrelab.frontend.numpy.host import on_host
from vyrelab.frontend.numpy.interception import intercepted, package_of
from vyrelab.frontend.numpy.recorder import ACTIVE, Recorder
from vyrelab.frontend.numpy.selections import resolved
from vyrelab.frontend.numpy.traced_array import Storage, TracedArray
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.promotion import required_type, running_type
from vyrelab.ir.trees import CONTAINERS, items_of, leaves, map_leaves, refill, with_items

Namespace = dict[Any, Any]
_PLAIN_RESULTS = Draft, type(None), bool, int, float, str, np.generic


class Argument(NamedTuple):
    """The memory of one argument or more: its `start` in the graph, unless it stays on the host, and its storage."""

    start: Draft | None
    storage: Storage | None


class Sealed:
    """A function that never changes and reads only its arguments, unless it names an `impurity` that it reaches."""

    impurity: str | None = None


def is_array(value: Any) -> bool:
    """Whether an argument is traced as an array. NumPy's scalars, like Python's, are fixed in the trace."""
    return hasattr(type(value), "__array__") and hasattr(value, "shape") and not isinstance(value, np.generic)


class Trace:
    """One call of a function on stand-ins. Arrays that have `windows` on one memory count as one argument."""

    def __init__(
        self,
        recorder: Recorder,
        fn: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        windows: Sequence[Window | None],
        changes_containers: bool,
    ) -> None:
        if not callable(fn):
            raise InputTypeError(f"Expected a function to trace, got {type(fn).__name__}.", "Pass the function first.")
        self.recorder, self._fn, self._windows = recorder, fn, list(windows)[::-1]
        self._changes_containers = changes_containers
        self.arguments: list[Argument] = []
        self.changed: list[Any] = []  # the caller's lists and dicts that the function changed
        self._memories: dict[int, Storage | None] = {}
        self._originals: dict[int, tuple[Any, Any]] = {}  # by the id of what stands for each
        self._owners: dict[Draft, Storage] = {}
        names = _positional_names(fn, args, kwargs)
        self._args = [self._standing_for(arg, name) for name, arg in zip(names, args, strict=True)]
        self._kwargs = {name: self._standing_for(arg, name) for name, arg in kwargs.items()}

    def run(self) -> Any:
        """What the function returns, with drafts for its traced arrays."""
        recorder, copies = (
            self.recorder,
            [each for each, _ in self._originals.values() if isinstance(each, list | dict)],
        )
        before = [(each, list(each), items_of(each)) for each in copies]
        recorder.package, token = package_of(self._fn), ACTIVE.set(recorder)
        try:
            returned = intercepted(self._fn, recorder)(*self._args, **self._kwargs)
            result = map_leaves(returned, self._returned)
        except Exception as error:
            if recorder.refused in (None, error):
                note_if_the_users(error)
                raise
            raise recorder.refused from None
        finally:
            ACTIVE.reset(token)
            for copy, keys, items in before:
                now = items_of(copy)
                if len(now) != len(items) or any(map(operator.is_not, (*now, *copy), (*items, *keys))):
                    self.changed.append(self._originals[id(copy)][1])
                    if self._changes_containers:
                        refill(self.changed[-1], copy, self._original)
            self._args, self._kwargs, self._originals = [], {}, {}
        if recorder.refused:
            raise recorder.refused
        return result

    def writes(self) -> dict[int, Draft]:
        """What each argument that was written into holds now, by position."""
        found = {}
        for position, (start, storage) in enumerate(self.arguments):
            if start and storage and not (storage.draft is start and storage.is_in_order):
                found[position] = self._output(TracedArray.whole(self.recorder, storage))
        return found

    def _original(self, item: Any) -> Any:
        return self._originals[id(item)][1] if id(item) in self._originals else item

    def _standing_for(self, given: Any, name: str) -> Any:
        """An argument with stand-ins for its arrays. What holds no array may be the caller's own object."""
        if isinstance(given, CONTAINERS):
            keys = given if isinstance(given, dict) else range(len(given))
            items = [self._standing_for(item, f"{name}_{key}") for key, item in zip(keys, items_of(given), strict=True)]
            is_same = self._changes_containers and all(map(operator.is_, items, items_of(given)))
            new = given if is_same else with_items(given, items)
        elif is_array(given):
            new = self._stand_in(given, name)
        else:
            return given
        self._originals[id(new)] = new, given
        return new

    def _stand_in(self, array: Any, name: str) -> Any:
        if has_own_arithmetic(array):
            cause = f"Argument {name} is a {type(array).__name__}, whose operations differ from a plain array's."
            fix = "Pass a plain array: np.asarray of it, or for a masked array its .filled() and its mask."
            raise InputTypeError(cause, fix)
        if (window := self._windows.pop() if self._windows else None) is None:
            storage = self._storage_for(array, name)
            return TracedArray.whole(self.recorder, storage) if storage else array
        if id(window.memory) not in self._memories:
            self._memories[id(window.memory)] = self._storage_for(window.memory, name)
        storage = self._memories[id(window.memory)]
        return TracedArray(self.recorder, storage, array.shape, *window[1:]) if storage else array

    def _storage_for(self, array: Any, name: str) -> Storage | None:
        recorder, start, storage = self.recorder, None, None
        dtype = array.dtype if isinstance(getattr(array, "dtype", None), np.dtype) else np.asarray(array).dtype
        if running_type(dtype, recorder.float64) or not recorder.can_break:
            required_type(dtype, recorder.float64, f"argument {name}")
            start = Draft(name, recorder.type_for(dtype, is_input=True), tuple(array.shape))
            storage = Storage.holding(start, is_array=True)
            storage.is_narrowed = dtype.itemsize > start.dtype.size
            if type(array) is np.ndarray:
                recorder.arguments.append((array, start, storage))
                storage.strides = None if array.flags.c_contiguous else array.strides
        elif dtype.kind == "c":
            storage = on_host(np.array(array, order="C"), recorder, from_data=True).storage
        self.arguments.append(Argument(start, storage))
        return storage

    def _returned(self, leaf: Any, _path: tuple[Any, ...]) -> Any:
        if not isinstance(leaf, StandIn) or (leaf.recorder is not self.recorder and leaf.recorder.finished):
            return leaf
        array = resolved(leaf)
        return self._output(array) if array.is_ordinary else array.view_of(array.storage.host)

    def _output(self, array: TracedArray) -> Draft:
        """Arrays that share no memory in NumPy must not share an output."""
        draft = as_value(lifted(array, self.recorder))
        is_input = draft.producer is None and not self.recorder.breaks
        if is_input or self._owners.setdefault(draft, array.storage) is not array.storage:
            return computed_copy(array).storage.draft
        return draft


def trace_call(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    windows: Sequence[Window | None] = (),
    reachable: Iterable[Namespace] = (),
    recorder: Recorder | None = None,
) -> ProgramGraph:
    """The graph of a call that has no break. Its inputs are the arrays, in order.

    `reachable` are the dicts and attributes that the function could store a traced array in, which is refused.
    """
    recorder = recorder or Recorder(float64=False)
    trace, name = Trace(recorder, fn, args, kwargs, windows, changes_containers=False), function_name(fn)
    tables, replaced = [(table, dict(table)) for table in reachable], []

    def output(leaf: Any, _path: tuple[Any, ...]) -> Any:
        if is_array(leaf):
            return computed_copy(lifted(leaf, recorder)).storage.draft
        if isinstance(leaf, _PLAIN_RESULTS):
            return leaf
        cause = f"A traced function cannot return a {type(leaf).__name__}."
        raise UnsupportedError(cause, "Return arrays and numbers, or tuples, lists and dicts of them.")

    try:
        result, written = map_leaves(trace.run(), output), trace.writes()
    finally:
        recorder.finished = True
        for table, before in tables:
            for key, old in before.items():
                if isinstance(new := table.get(key), TracedArray) and new is not old and not new.is_known:
                    table[key] = old
                    replaced.append(key)
    if replaced or trace.changed:
        what = replaced[0] if replaced else "an item of a list or dict argument"
        cause = f"{name} replaces {what}, which one graph cannot do. Nothing has been changed."
        raise UnsupportedError(cause, "Return the new value, or write into an argument; or call it under vl.jit.")
    inputs = [start for start, _ in trace.arguments if start]
    writes = {inputs[position]: draft for position, draft in written.items()}
    nodes, starts = needed_by([*(leaf for leaf in leaves(result) if isinstance(leaf, Draft)), *writes.values()])
    return graph_of(name, nodes, list(dict.fromkeys([*inputs, *starts])), result, writes)


def function_name(fn: Any) -> str:
    return getattr(getattr(fn, "func", fn), "__name__", type(fn).__name__)


def _positional_names(fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[str]:
    try:
        signature = inspect.signature(fn)
        if hasattr(fn, "__wrapped__"):  # a decorator may take other arguments than what it wraps
            signature.bind(*args, **kwargs)
    except (ValueError, TypeError):  # some built-in functions have no signature
        return [f"x{k}" for k in range(len(args))]
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise InputTypeError(f"Cannot call {function_name(fn)}{signature}: {error}.", "Pass what it takes.") from None
    names: list[str] = []
    for name, given in bound.arguments.items():
        is_star = signature.parameters[name].kind == inspect.Parameter.VAR_POSITIONAL
        names += [f"{name}_{k}" for k in range(len(given))] if is_star else [name]
    return names[: len(args)]
