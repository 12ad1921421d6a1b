"""Tracing a user's function, with all that it can reach kept safe from traced arrays."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from vyrelab.frontend.numpy.trace import Window, is_array, trace_call
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.trees import leaves
from vyrelab.jit.captures import attribute_tables


def trace(fn: Callable[..., Any], /, *arrays: Any, **named: Any) -> ProgramGraph:
    """The graph of a NumPy function, with a node for each operation.

    Only the shapes and types of arrays matter, also inside tuples, lists and dicts. Any other argument, such as a
    Python number, becomes part of the graph. Views and broadcasts are no nodes: their readers index through them.

    >>> import numpy as np, vyrelab as vl
    >>> graph = vl.trace(lambda x, gain: np.tanh(gain * x.T), np.ones((2, 3), np.float32), 0.5)
    >>> [node.name for node in graph.nodes]
    ['multiply_0', 'tanh_1']
    """
    return guarded_trace(fn, arrays, named)


def guarded_trace(
    fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], windows: Sequence[Window | None] = ()
) -> ProgramGraph:
    """The graph of one call, refused if the function leaves a traced array in anything of its caller's."""
    others = [leaf for leaf in leaves((args, kwargs)) if not is_array(leaf)]
    return trace_call(fn, args, kwargs, windows, attribute_tables(fn, *others))
