"""Operators that ask about shapes, or only move elements."""

import math
from operator import getitem
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from vyrelab.frontend.numpy.dispatch import dispatch, stand_ins
from vyrelab.frontend.onnx.arithmetic import Array, Axes
from vyrelab.frontend.onnx.table import operator
from vyrelab.ir.index import ceil_div


@operator("Identity")
def _identity(x: Array) -> Array:
    return x


@operator("Shape")
def _shape(x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], np.int64)


@operator("Size")
def _size(x: Array) -> Array:
    return np.array(x.size, np.int64)


@operator("ConstantOfShape", arrays=0)
def _filled(shape: list[int], *, value: Array = None) -> Array:
    return np.broadcast_to(np.float32(0) if value is None else value.reshape(()), shape)


@operator("Range")
def _range(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Array:
    """onnx's body is a loop."""
    return np.arange(start.item(), limit.item(), delta.item()).astype(start.dtype)


@operator("Reshape", arrays=1)
def _reshape(x: Array, shape: list[int], *, allowzero: int = 0) -> Array:
    return x.reshape([extent if extent or allowzero else x.shape[k] for k, extent in enumerate(shape)])


@operator("Flatten")
def _flatten(x: Array, *, axis: int = 1) -> Array:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze", arrays=1)
def _squeeze(x: Array, axes: Axes = None) -> Array:
    return np.squeeze(x, None if axes is None else tuple(np.ravel(axes).tolist()))


@operator("Unsqueeze", arrays=1)
def _unsqueeze(x: Array, axes: list[int]) -> Array:
    return np.expand_dims(x, axes)


@operator("Transpose")
def _transpose(x: Array, *, perm: Axes = None) -> Array:
    return np.transpose(x, perm)


@operator("Expand", arrays=1)
def _expand(x: Array, shape: list[int]) -> Array:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, shape))


@operator("Tile", arrays=1, since=6)
def _tile(x: Array, repeats: list[int]) -> Array:
    return np.tile(x, repeats)


@operator("Concat")
def _concatenate(*inputs: Array, axis: int) -> Array:
    return np.concatenate(inputs, axis)


@operator("Split", arrays=1)
def _split(x: Array, split: Axes = None, *, axis: int = 0, num_outputs: int) -> tuple[Array, ...]:
    if split and sum(split) != x.shape[axis]:
        raise ValueError(f"the parts {split} do not add up to the length of axis {axis}")
    lengths = split or [ceil_div(x.shape[axis], num_outputs)] * num_outputs
    return tuple(np.split(x, np.cumsum(lengths[:-1]).tolist(), axis))


@operator("Slice", arrays=1)
def _slice(x: Array, starts: list[int], ends: list[int], axes: Axes = None, steps: Axes = None) -> Array:
    key = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes or range(len(starts)), starts, ends, steps or [1] * len(ends), strict=True):
        longest = max(1, x.shape[axis])  # going backwards from before the first element, ONNX still takes that
        key[axis] = slice(max(start, -longest), end, min(max(step, -longest), longest))
    return x[tuple(key)]


@operator("Pad", arrays=1)
def padded(x: Array, pads: list[int], value: Any = None, axes: Axes = None, *, mode: str = "constant") -> Array:
    """`pads` are the widths before each axis, and then those after. A negative one cuts."""
    widths = np.zeros((x.ndim, 2), int)
    widths[list(range(x.ndim)) if axes is None else axes] = np.reshape(pads, (2, -1)).T
    cuts = np.maximum(-widths, 0).tolist()
    x = x[tuple(slice(before, extent - after) for (before, after), extent in zip(cuts, x.shape, strict=True))]
    if not (widths > 0).any():
        return x
    options: Any = {"constant_values": np.ravel(value or 0)[0]} if mode == "constant" else {"mode": mode}
    return np.pad(x, np.maximum(widths, 0), **options)


@operator("Trilu", arrays=1)
def _triangle(x: Array, k: Any = None, *, upper: int = 1) -> Array:
    return (np.triu if upper else np.tril)(x, int(np.ravel(k or 0)[0]))


@operator("DepthToSpace")
def _depth_to_space(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    batch, _, height, width = x.shape
    if mode == "DCR":
        blocks = x.reshape(batch, blocksize, blocksize, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, -1, blocksize, blocksize, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(batch, -1, height * blocksize, width * blocksize)


def _picked(x: Array, key: tuple[Any, ...]) -> Array:
    """`x[key]`. A plain array would ask a traced index for its elements."""
    return dispatch(getitem, (x, key), {}) if stand_ins(key) else x[key]


@operator("Gather")
def gathered(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return _picked(x, (*[slice(None)] * normalize_axis_index(axis, x.ndim), indices))


@operator("GatherElements")
def _gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    key = list(np.indices(indices.shape, sparse=True))
    key[axis] = indices
    return _picked(x, tuple(key))


@operator("GatherND")
def _gather_points(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return _picked(x, (*batches, *(indices[..., k] for k in range(indices.shape[-1]))))
