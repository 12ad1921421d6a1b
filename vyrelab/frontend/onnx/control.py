"""Branches and loops. Their graphs run as any other does, so a loop is unrolled as one in Python would be."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vyrelab.frontend.onnx.arithmetic import Array, Axes
from vyrelab.frontend.onnx.graphs import Graph

RunGraph = Callable[[Graph, Sequence[Any]], list[Any]]  # a subgraph's outputs for its inputs
Known = Callable[[Any], Any]  # an array as Python's numbers


def _branch(run: RunGraph, known: Known, condition: Array, *, then_branch: Graph, else_branch: Graph) -> list[Any]:
    return run(then_branch if np.all(known(condition)) else else_branch, ())


def _loop(
    run: RunGraph, known: Known, most: Array = None, condition: Array = None, *state: Any, body: Graph
) -> list[Any]:
    """With no `condition`, it takes `most` turns, whatever its body says."""
    goes_on, rows, count = np.array(True) if condition is None else condition, [], len(state)
    for turn in itertools.count() if most is None else range(np.ravel(known(most))[0]):
        if condition is not None and not np.all(known(goes_on)):
            break
        goes_on, *results = run(body, [np.array(turn, np.int64), goes_on, *state])
        state = tuple(results[:count])
        rows.append(results[count:])
    if not rows and len(body.outputs) > count + 1:  # only a turn can tell the shapes of what is empty
        return [*state, *(each[None][:0] for each in run(body, [np.array(0, np.int64), goes_on, *state])[count + 1 :])]
    return [*state, *map(np.stack, zip(*rows, strict=True))]


def _scan(
    run: RunGraph,
    _known: Known,
    *inputs: Any,
    body: Graph,
    num_scan_inputs: int,
    scan_input_axes: Axes = None,
    scan_input_directions: Axes = None,
    scan_output_axes: Axes = None,
    scan_output_directions: Axes = None,
) -> list[Any]:
    count, zeros = len(inputs) - num_scan_inputs, itertools.repeat(0)
    ways = zip(inputs[count:], scan_input_axes or zeros, scan_input_directions or zeros, strict=False)
    sequences = [np.moveaxis(x, axis, 0)[:: -1 if backwards else 1] for x, axis, backwards in ways]
    state, rows = list(inputs[:count]), []
    for turn in range(len(sequences[0])):
        results = run(body, [*state, *(each[turn, ...] for each in sequences)])
        state = results[:count]
        rows.append(results[count:])
    columns = zip(zip(*rows, strict=True), scan_output_axes or zeros, scan_output_directions or zeros, strict=False)
    return [*state, *(np.stack(column[:: -1 if backwards else 1], axis) for column, axis, backwards in columns)]


# Each with the first opset in which it has this meaning.
CONTROL: dict[str, tuple[Callable[..., list[Any]], int]] = {"If": (_branch, 1), "Loop": (_loop, 1), "Scan": (_scan, 9)}
