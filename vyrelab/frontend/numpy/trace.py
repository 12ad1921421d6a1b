"""Running a NumPy function on stand-ins, to learn its graph."""

import inspect
import operator
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vyrelab.errors import InputTypeError, UnsupportedError
from vyrelab.frontend.numpy.formula import as_value, computed_copy, lifted
from vyrelab.frontend.numpy.indexing import Selection
from vyrelab.frontend.numpy.recorder import Draft, Recorder
from vyrelab.frontend.numpy.traced_array import Storage, TracedArray
from vyrelab.frontend.source import source_at
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.promotion import exact_type
from vyrelab.ir.trees import leaves, map_leaves
from vyrelab.ir.types import DType

Table = dict[Any, Any]


class Window(NamedTuple):
    """Where an argument lies in a stretch of memory that it shares with others, in elements."""

    memory: int
    memory_shape: tuple[int, ...]
    offset: int
    steps: tuple[int, ...]


def is_array(value: Any) -> bool:
    """Whether an argument is traced as an array. NumPy's scalars, like Python's, are fixed in the trace."""
    return hasattr(value, "__array__") and hasattr(value, "shape") and not isinstance(value, np.generic | type)


def trace_call(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    windows: Sequence[Window | None] = (),
    reachable: Iterable[Table] = (),
) -> ProgramGraph:
    """The graph of one call. Its inputs are the arrays in order; those with `windows` on one memory count as the first.

    `reachable` are the dicts and attributes that the function could store a traced array in, which is refused.
    """
    if not callable(fn):
        raise InputTypeError(f"Expected a function to trace, got {type(fn).__name__}.", "Pass the function first.")
    recorder = Recorder()
    storages: dict[Draft, Storage] = {}
    shared: dict[int, Storage] = {}
    remaining = list(windows)[::-1]

    def storage_for(name: str, dtype: DType, shape: tuple[int, ...]) -> Storage:
        draft = recorder.input(name, dtype, shape)
        storages[draft] = replace(Storage.holding(draft, shape), is_array=True)
        return storages[draft]

    def stand_in(leaf: Any, path: tuple[Any, ...]) -> Any:
        if not is_array(leaf):
            return leaf
        name, window = "_".join(map(str, path)), remaining.pop() if remaining else None
        if hasattr(leaf, "to_numpy") or isinstance(leaf, np.matrix | np.ma.MaskedArray):
            cause = f"Argument {name} is a {type(leaf).__name__}, whose operations differ from a plain array's."
            fix = "Pass a plain array: np.asarray of it, or for a masked array its .filled() and its mask."
            raise InputTypeError(cause, fix)
        known = getattr(leaf, "dtype", None)
        dtype = exact_type(known if isinstance(known, np.dtype) else np.asarray(leaf).dtype, f"argument {name}")
        if window is None:
            return TracedArray.whole(recorder, storage_for(name, dtype, leaf.shape))
        if window.memory not in shared:
            shared[window.memory] = storage_for(name, dtype, window.memory_shape)
        return TracedArray(recorder, shared[window.memory], leaf.shape, window.steps, window.offset)

    names = _positional_names(fn, args, kwargs)
    traced_args = [map_leaves(arg, stand_in, (name,)) for name, arg in zip(names, args, strict=True)]
    traced_kwargs = map_leaves(dict(kwargs), stand_in)
    result = _called(fn, traced_args, traced_kwargs, recorder, reachable)

    # Arrays that share no memory in NumPy must not share an output.
    owners: dict[Draft, Storage] = {}

    def output(array: TracedArray) -> Draft:
        draft = as_value(array)
        if draft.producer is None or owners.setdefault(draft, array.storage) is not array.storage:
            return computed_copy(array).storage.draft
        return draft

    def returned(leaf: Any, _path: tuple[Any, ...]) -> Any:
        if isinstance(leaf, TracedArray | Selection | np.ndarray):
            return output(lifted(leaf, recorder))
        if leaf is None or isinstance(leaf, bool | int | float | str | np.generic):
            return leaf
        cause = f"A traced function cannot return a {type(leaf).__name__}."
        raise UnsupportedError(cause, "Return arrays and numbers, or tuples, lists and dicts of them.")

    changed = {d: s for d, s in storages.items() if (s.draft, s.index) != (d, Storage.holding(d, s.shape).index)}
    writes = {draft: output(TracedArray.whole(recorder, storage)) for draft, storage in changed.items()}
    return recorder.graph(function_name(fn), map_leaves(result, returned), writes)


def _called(fn: Any, args: list[Any], kwargs: dict[str, Any], recorder: Recorder, reachable: Iterable[Table]) -> Any:
    """What `fn` returns. A compiled call cannot rebind anything of its caller's, so a function that does is refused."""
    given = leaves((args, kwargs))
    tables = [(table, dict(table)) for table in reachable]
    replaced = []
    try:
        result = fn(*args, **kwargs)
    except (ValueError, TypeError, IndexError) as error:
        frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
        hidden = recorder.last_refusal
        if hidden and hidden is not error and hidden.cause.endswith(str(source_at(frame.f_code.co_filename, line))):
            raise hidden from None
        raise
    finally:
        for table, before in tables:
            for key, old in before.items():
                if isinstance(new := table.get(key), TracedArray) and new is not old:
                    table[key] = old
                    replaced.append(key)
    now = leaves((args, kwargs))
    if replaced or len(now) != len(given) or any(map(operator.is_not, now, given)):
        what = replaced[0] if replaced else "an item of a list or dict argument"
        cause = f"{function_name(fn)} replaces {what}, which a compiled call could not do. Nothing has been changed."
        fix = "Return the new value; or pass the array as an argument and write into it, as in w -= step."
        raise UnsupportedError(cause, fix)
    return result


def function_name(fn: Any) -> str:
    return getattr(getattr(fn, "func", fn), "__name__", type(fn).__name__)


def _positional_names(fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[str]:
    try:
        signature = inspect.signature(fn)
    except ValueError:  # some built-in functions have none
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
