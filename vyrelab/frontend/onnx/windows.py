"""Convolutions and pools, as sliding windows and then a product or a reduction. A window is only an index."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vyrelab.frontend.onnx.arithmetic import Array, Axes, by_channel, like, widened
from vyrelab.frontend.onnx.indexing import gathered
from vyrelab.frontend.onnx.layout import padded
from vyrelab.frontend.onnx.table import operator
from vyrelab.ir.types import BY_NUMPY_TYPE

_LONGEST_FRAME = 4096  # of a spectrogram, whose table grows with its square


class _Windows:
    """Where a kernel lies on the axes of an array that follow its batch and its channels.

    `before` and `after` are the padding. With `ceil_mode`, the last window may have an `overhang` beyond that.
    """

    def __init__(
        self,
        x: Array,
        kernel_shape: Sequence[int],
        strides: Axes = None,
        dilations: Axes = None,
        pads: Axes = None,
        auto_pad: str = "NOTSET",
        ceil_mode: int = 0,
    ) -> None:
        extents, rank = np.array(x.shape[2:]), len(kernel_shape)
        self.strides, self.dilations = strides or [1] * rank, dilations or [1] * rank
        self.spans = (np.array(kernel_shape) - 1) * self.dilations + 1
        self.before, self.after = np.reshape(pads or [0] * 2 * rank, (2, rank))
        if auto_pad.startswith("SAME"):
            total = np.maximum((-(-extents // self.strides) - 1) * self.strides + self.spans - extents, 0)
            self.before, self.after = _halves(total, auto_pad)
        room = extents + self.before + self.after - self.spans
        last = -(-room // self.strides) * self.strides
        self.overhang = np.where(bool(ceil_mode) & (last < extents + self.before), last - room, 0)
        self.axes = tuple(range(-rank, 0))

    def of(self, x: Array, fill: Any = 0, beyond: Any = None) -> Array:
        """The windows, with the kernel's axes last. `fill` is the padding, and the overhang too unless `beyond` is."""
        if beyond is None:
            x = padded(x, [0, 0, *self.before, 0, 0, *self.after + self.overhang], fill)
        else:
            x = padded(x, [0, 0, *self.before, 0, 0, *self.after], fill)
            x = padded(x, [0] * (x.ndim + 2) + [*self.overhang], beyond)
        steps: list[Any] = [slice(None, None, step) for step in (*self.strides, *self.dilations)]
        return sliding_window_view(x, self.spans.tolist(), self.axes)[(..., *steps)]


def _halves(total: Array, auto_pad: str) -> tuple[Array, Array]:
    """Padding, shared between the two ends."""
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return before, total - before


@operator("Conv")
def _convolution(
    x: Array, weights: Array, bias: Array = None, *, group: int = 1, kernel_shape: Axes = None, **placement: Any
) -> Array:
    if x.ndim != weights.ndim or x.shape[1] != weights.shape[1] * group:
        raise ValueError(f"the weights take {weights.shape[1] * group} channels and {weights.ndim - 2} further axes")
    windows = _Windows(x, weights.shape[2:], **placement).of(x)
    places, depth = windows.shape[2 : x.ndim], math.prod(weights.shape[1:])
    taps_first = windows.transpose(0, 1, *range(x.ndim, windows.ndim), *range(2, x.ndim))
    columns = taps_first.reshape(len(x), group, depth, math.prod(places))
    result = (weights.reshape(group, -1, depth) @ columns).reshape(len(x), len(weights), *places)
    return result if bias is None else result + by_channel(bias, x)


@operator("ConvTranspose")
def _transposed_convolution(
    x: Array,
    weights: Array,
    bias: Array = None,
    *,
    group: int = 1,
    kernel_shape: Axes = None,
    output_padding: Axes = None,
    output_shape: Axes = None,
    auto_pad: str = "NOTSET",
    **placement: Any,
) -> Array:
    """A convolution with the kernel flipped, of the input with zeros between its elements."""
    where, extents = _Windows(x, weights.shape[2:], **placement), np.array(x.shape[2:])
    full = (extents - 1) * where.strides + where.spans + (output_padding or 0)
    before, after = where.before, where.after
    if output_shape or auto_pad.startswith("SAME"):
        total = full - (output_shape[-len(extents) :] if output_shape else extents * where.strides)
        before = _halves(np.maximum(total, 0), auto_pad)[0]
        after = total - before
    spaced = x.reshape(*x.shape[:2], *(n for extent in extents for n in (extent, 1)))
    spaced = padded(spaced, [0] * (spaced.ndim + 2) + [n for stride in where.strides for n in (0, stride - 1)])
    spaced = spaced.reshape(*x.shape[:2], *extents * where.strides)
    pads = [*where.spans - 1 - before, *full - after - extents * where.strides]
    kernel = np.flip(weights, where.axes).reshape(group, -1, *weights.shape[1:]).swapaxes(1, 2)
    kernel = kernel.reshape(-1, *kernel.shape[2:])
    return _convolution(spaced, kernel, bias, group=group, pads=pads, dilations=where.dilations)


@operator("MaxPool")
def _max_pool(x: Array, *, storage_order: int = 0, **placement: Any) -> Iterator[Array]:
    where = _Windows(x, **placement)
    windows = where.of(x, -math.inf if x.dtype.kind == "f" else BY_NUMPY_TYPE[x.dtype].bounds[0])
    yield (peaks := windows.max(where.axes))
    places = np.arange(count := math.prod(x.shape[2:])).reshape(x.shape[2:], order="F" if storage_order else "C")
    ranks = where.of(np.arange(count).reshape(1, 1, *x.shape[2:]), count)
    first = np.where(windows < np.expand_dims(peaks, where.axes), count, ranks).min(where.axes)
    planes = count * np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * len(where.axes))
    yield planes + (gathered(places.ravel(), first) if storage_order else first)


@operator("AveragePool")
def _average_pool(x: Array, *, count_include_pad: int = 0, **placement: Any) -> Array:
    where = _Windows(x, **placement)
    counts = where.of(np.ones((1, 1, *x.shape[2:]), np.float32), count_include_pad, beyond=0).sum(where.axes)
    divisor = int(counts.max()) if counts.min() == counts.max() else counts
    return like(x, where.of(widened(x)).sum(where.axes) / divisor)


@operator("GlobalAveragePool")
def _global_average(x: Array) -> Array:
    return x.mean(tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalMaxPool")
def _global_max(x: Array) -> Array:
    return x.max(tuple(range(2, x.ndim)), keepdims=True)


@operator("STFT")
def _spectrogram(signal: Array, step: Array, window: Array = None, length: Array = None, *, onesided: int = 1) -> Array:
    """Each frame of a real signal, times a table of cosines and sines. torch leaves out the signal's last axis."""
    count = len(window) if length is None else int(length.ravel()[0])
    if signal.shape[2:] not in ((), (1,)) or count > _LONGEST_FRAME:
        return NotImplemented
    frames = sliding_window_view(widened(signal).reshape(signal.shape[:2]), count, 1)[:, :: int(step.ravel()[0])]
    waves = (np.fft.rfft if onesided else np.fft.fft)(np.eye(count)).view(float).astype(frames.dtype)
    return like(signal, (frames if window is None else frames * window) @ waves).reshape(*frames.shape[:2], -1, 2)


@operator("LRN")
def _local_response(x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1) -> Array:
    squares = padded(np.square(widened(x)), [(size - 1) // 2, size // 2], axes=[1])
    return like(x, x / (bias + alpha / size * sliding_window_view(squares, size, 1).sum(-1)) ** beta)
