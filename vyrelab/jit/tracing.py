"""Tracing a user's function, with all that it can reach kept safe from traced arrays."""

import functools
import inspect
import itertools
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from vyrelab.arraylike import Window
from vyrelab.frontend.numpy.recorder import Recorder
from vyrelab.frontend.numpy.trace import is_array, trace_call
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.trees import CONTAINERS, items_of, leaves
from vyrelab.jit.captures import cell_content
from vyrelab.runtime.arrays import DeviceArray

MOST_GUARDED = 4096  # objects, nearest first; an array that is left in a further one raises when it is used


def trace(fn: Callable[..., Any], /, *arrays: Any, float64: bool | None = None, **named: Any) -> ProgramGraph:
    """The graph of a NumPy function, with a node for each operation.

    Only the shapes and types of arrays matter, also inside tuples, lists and dicts. Any other argument, such as a
    Python number, becomes part of the graph. Views and broadcasts are no nodes: their readers index through them.
    float64 runs as float32 unless `float64=True`. A function with a break has no one graph: see `jit`.

    >>> import numpy as np, vyrelab as vl
    >>> graph = vl.trace(lambda x, gain: np.tanh(gain * x.T), np.ones((2, 3), np.float32), 0.5)
    >>> [node.name for node in graph.nodes]
    ['multiply_0', 'tanh_1']
    """
    with suppress(TypeError, ValueError):  # a function with a parameter of that name gets it, as it always has
        if float64 is not None and "float64" in inspect.signature(fn).parameters:
            named["float64"], float64 = float64, None
    on_device = any(isinstance(leaf, DeviceArray) and leaf.dtype.char == "d" for leaf in leaves((arrays, named)))
    return guarded_trace(fn, arrays, named, (), Recorder(bool(float64) or on_device))


def guarded_trace(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    windows: Sequence[Window | None],
    recorder: Recorder,
) -> ProgramGraph:
    """The graph of one call, refused if the function leaves a traced array in anything of its caller's."""
    others = [leaf for leaf in leaves((args, kwargs)) if not is_array(leaf)]
    return trace_call(fn, args, kwargs, windows, _tables(fn, *others), recorder)


def _tables(*roots: Any) -> list[dict[Any, Any]]:
    """The dicts, and the attributes of the objects, that a function could reach from these."""
    found, seen = list(roots), set(map(id, roots))
    for each in found:  # which grows
        for part in itertools.islice(_parts(each), MOST_GUARDED):
            if id(part) not in seen and len(found) < MOST_GUARDED and not isinstance(part, float | int | str):
                seen.add(id(part))
                found.append(part)
    return [each for each in found if type(each) is dict]


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, types.FunctionType):
        named = [value.__globals__.get(name) for name in value.__code__.co_names]
        return [*named, *map(cell_content, value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, CONTAINERS):
        return items_of(value)
    return () if isinstance(value, types.ModuleType | type) else [getattr(value, "__dict__", None)]
