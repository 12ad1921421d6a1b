"""Operators that read or write through arrays of indices."""

from operator import getitem
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from vyrelab.frontend.numpy.dispatch import dispatch, stand_ins
from vyrelab.frontend.numpy.formula import lifted
from vyrelab.frontend.onnx.arithmetic import Array
from vyrelab.frontend.onnx.table import operator

Key = tuple[Any, ...]
_COMBINERS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _along(indices: Array, axis: int) -> Key:
    key = list(np.indices(indices.shape, sparse=True))
    key[axis] = indices
    return tuple(key)


def _points(indices: Array, batch_dims: int = 0) -> Key:
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return *batches, *(indices[..., k] for k in range(indices.shape[-1]))


def _picked(x: Array, key: Key) -> Array:
    """`x[key]`. A plain array would ask a traced index for its elements."""
    return dispatch(getitem, (x, key), {}) if stand_ins(key) else x[key]


def _updated(x: Array, key: Key, updates: Array, reduction: str) -> Array:
    if reduction not in ("none", *_COMBINERS):
        return NotImplemented
    traced = stand_ins([key, updates])
    result = (lifted(x, traced[0].recorder) if traced else x).copy()
    if reduction == "none":
        result[key] = updates
    else:
        _COMBINERS[reduction].at(result, key, updates)
    return result


@operator("Gather")
def gathered(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return _picked(x, (*[slice(None)] * normalize_axis_index(axis, x.ndim), indices))


@operator("GatherElements")
def _gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return _picked(x, _along(indices, axis))


@operator("GatherND")
def _gather_points(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    return _picked(x, _points(indices, batch_dims))


@operator("OneHot")
def _one_hot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    count, places = int(depth.ravel()[0]), indices.astype(np.int64)[..., None]
    is_hot = np.where(places < 0, places + count, places) == np.arange(count)
    return np.moveaxis(np.where(is_hot, values[1], values[0]), -1, axis)


@operator("Scatter")
@operator("ScatterElements")
def _scatter_elements(x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none") -> Array:
    return _updated(x, _along(indices, axis), updates, reduction)


@operator("ScatterND")
def _scatter_points(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    return _updated(x, _points(indices), updates, reduction)
