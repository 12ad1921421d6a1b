"""Operators that ask about shapes, or move elements by a fixed rule."""

import math
from typing import Any

import numpy as np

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


@operator("Range", arrays=1)
def _range(start: Array, limit: Any, delta: Any, *, stash_type: int = 1) -> Array:
    """onnx's body is a loop."""
    return np.arange(start.item(), np.ravel(limit)[0], np.ravel(delta)[0]).astype(start.dtype)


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
def padded(x: Array, pads: list[int], value: Any = None, axes: Axes = None, *, mode: Any = "constant") -> Array:
    """`pads` are the widths before each axis, and then those after. A negative one cuts."""
    widths = np.zeros((x.ndim, 2), int)
    widths[list(range(x.ndim)) if axes is None else axes] = np.reshape(pads, (2, -1)).T
    added, cut = np.maximum(widths, 0), np.maximum(-widths, 0)
    if mode != "constant":
        return np.pad(_trimmed(x, cut), added, mode)
    return _trimmed(np.pad(x, added, constant_values=np.ravel(value or 0)[0]) if added.any() else x, cut)


def _trimmed(x: Array, widths: Array) -> Array:
    return x[tuple(slice(before, -after or None) for before, after in widths.tolist())]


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
