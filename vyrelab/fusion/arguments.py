"""Checking what a user passes to a graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import InputError, InputTypeError, UnknownNameError, warn
from vyrelab.ir.dataflow import Value
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.promotion import FLOAT64_WARNING, as_array, narrowed
from vyrelab.runtime.arrays import DeviceArray, to_device

Array = NDArray[Any]
NamedArrays = Mapping[str, Array | DeviceArray]


def bind_arguments(graph: ProgramGraph, arrays: Sequence[Any]) -> dict[str, Array | DeviceArray]:
    """Arrays by name, from inputs in the graph's order or from one dict. Either may include the retained state."""
    if unknown := next((value for value in graph.values if value.count is None), None):
        raise InputError(f"The graph cannot run, as a shape is unknown: {unknown}.", "Give every value its shape.")
    accepted = {
        value.name: value for value in graph.flow.unproduced if value.data is None and value.lifetime != "output"
    }
    wanted = ", ".join(map(str, graph.inputs)) or "nothing"
    if len(arrays) == 1 and isinstance(arrays[0], Mapping):
        given = dict(arrays[0])
    elif len(arrays) in (len(graph.inputs), len(accepted)):
        names = accepted if len(arrays) == len(accepted) else [value.name for value in graph.inputs]
        given = dict(zip(names, arrays, strict=True))
    else:
        raise InputTypeError(f"The graph takes {len(graph.inputs)} arrays, and got {len(arrays)}.", f"Pass {wanted}.")
    if strangers := [name for name in given if name not in accepted]:
        raise UnknownNameError(f"The graph has no input {strangers[0]!r}.", f"Pass {wanted}.")
    if missing := [value.name for value in graph.inputs if value.name not in given]:
        raise InputError(f"The input {missing[0]} is missing.", f"Pass {wanted}.")
    bound = {name: _fitted(accepted[name], array) for name, array in given.items()}
    if any(
        getattr(given[name], "dtype", None) == np.float64 != array.dtype and array.ndim for name, array in bound.items()
    ):
        warn(FLOAT64_WARNING)
    return bound


def _fitted(value: Value, given: Any) -> Array | DeviceArray:
    what, dtype = f"input {value.name}", value.dtype.numpy
    if not hasattr(given, "dtype"):  # Python's numbers take any type that holds them exactly
        plain = as_array(given, what)
        given = plain.astype(dtype) if plain.dtype.kind in "iu" and (plain.astype(dtype) == plain).all() else plain
    array = given if isinstance(given, DeviceArray) else as_array(given, what)
    if array.dtype != dtype and array.dtype.kind == dtype.kind:
        host = narrowed(np.asarray(array), value.dtype, what)
        array = to_device(host, array.device, float64=True) if isinstance(array, DeviceArray) else host
    if array.dtype != dtype:
        raise InputTypeError(f"Expected {value}, got {array.dtype}.", f"Convert it with .astype(np.{dtype}).")
    if array.shape != value.shape and not (array.size == value.count == 1):
        fix = "Plan again for this shape, or let vl.jit keep a plan for each."
        raise InputError(f"Expected {value}, got the shape {array.shape}.", fix)
    return array
