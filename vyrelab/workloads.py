"""Fusion workloads, as a NumPy user would write them, with inputs at any size.

`ALL` has eight that are bound by memory. `MORE` has ten others, one for each further kind of kernel.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import InputError, UnknownNameError

Array = NDArray[Any]


def chain(x: Array) -> Array:
    """A damped, mixed and squashed wave: the formula that RunMat benchmarks."""
    damped = np.exp(x / -10) * np.sin(x)
    mixed = damped * np.cos(x / 4) + damped**2 / 4
    return mixed / 10 + np.tanh(mixed)


def _normal_cdf(d: Array) -> Array:
    """Abramowitz and Stegun, formula 26.2.17."""
    k = 1 / (1 + 0.2316419 * np.abs(d))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804 * np.exp(-0.5 * d * d) * series
    return np.where(d > 0, 1 - tail, tail)


def black_scholes(
    spot: Array, strike: Array, years: Array, rate: float = 0.02, volatility: float = 0.3
) -> tuple[Array, Array]:
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    discounted = strike * np.exp(-rate * years)
    call = spot * _normal_cdf(d1) - discounted * _normal_cdf(d1 - spread)
    return call, call - spot + discounted


def adam(
    weights: Array, gradient: Array, m: Array, v: Array, step: int = 7, rate: float = 1e-3
) -> tuple[Array, Array, Array]:
    m = 0.9 * m + 0.1 * gradient
    v = 0.999 * v + 0.001 * gradient**2
    return weights - rate * (m / (1 - 0.9**step)) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8), m, v


def softmax(x: Array) -> Array:
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm_gelu(x: Array) -> Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    y = centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5)
    return 0.5 * y * (1 + np.tanh(0.7978845608 * (y + 0.044715 * y**3)))


def standardise_columns(x: Array) -> Array:
    centred = x - x.mean(axis=0)
    return centred / np.sqrt((centred**2).mean(axis=0))


def stencil(u: Array) -> Array:
    return 0.2 * (u[1:-1, 1:-1] + u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def image_pipeline(images: Array) -> Any:
    """Normalise each image, apply gain and gamma, and score the change: the task that RunMat benchmarks."""
    centred = images - images.mean(axis=(1, 2), keepdims=True)
    sigma = np.sqrt((centred**2).mean(axis=(1, 2), keepdims=True) + 1e-6)
    toned = np.maximum(centred / sigma * 1.0123 - 0.02, 0) ** 1.8
    return ((toned - images) ** 2).mean()


def channels_last(x: Array, bias: Array) -> Array:
    """A permutation: reads and writes run along different axes."""
    return np.maximum(np.moveaxis(x, 1, -1) - bias, 0.0)


def add_transposed(a: Array, b: Array) -> Array:
    """One operand runs across the other."""
    return a * b.T + 1.0


def entropy(z: Array) -> Array:
    """Rows too long for registers, with dependent reductions."""
    shifted = z - z.max(axis=1, keepdims=True)
    e = np.exp(shifted)
    total = e.sum(axis=1)
    return np.log(total) - (e * shifted).sum(axis=1) / total


def sample_rows(p: Array, u: Array) -> Array:
    """A scan between two reductions of the same rows."""
    return (np.cumsum(p / p.sum(axis=1, keepdims=True), axis=1) * u).max(axis=1)


def gated_linear(x: Array, w: Array, v: Array) -> Array:
    """Large products, with an epilogue."""
    gate = x @ w * 0.001
    return gate / (1.0 + np.exp(-gate)) * (x @ v)


def biased_attention(q: Array, k: Array, v: Array, bias: Array) -> Array:
    """Product, softmax, product: the scores need never reach memory."""
    scores = q @ np.swapaxes(k, -1, -2) / 8.0 + bias
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def power_steps(h: Array, w: Array, b: Array) -> Array:
    """Small products in series, each too small to fill a GPU with large tiles."""
    for _ in range(64):
        h = np.tanh(h @ w * 0.002 + b)
    return h


def smoothed(points: Array, values: Array) -> Array:
    """Every pair of points, with sibling reductions."""
    apart = points[:, None, :] - points[None, :, :]
    weights = np.exp(-50.0 * (apart * apart).sum(axis=-1))
    return (weights * values).sum(axis=1) / weights.sum(axis=1)


def wave_steps(u: Array, before: Array) -> Array:
    """A stencil stepped in time."""
    for _ in range(40):
        around = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1)
        u, before = 2.0 * u - before + 0.1 * (around - 4.0 * u), u
    return u


def small_layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    """So small that the call is the cost."""
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5) * gain + bias


class _Inputs(NamedTuple):
    """The benchmark's `shape`, the range of each argument, and their shapes if they are not all that one."""

    shape: tuple[int, ...]
    ranges: list[tuple[float, float]]
    shapes: Callable[..., list[tuple[int, ...]]] | None = None


_UNIT = [(0.0, 1.0)]
_INPUTS: dict[Callable[..., Any], _Inputs] = {
    chain: _Inputs((2**27,), [(0, 12.5)]),
    black_scholes: _Inputs((2**26,), [(0.5, 3), (0.5, 3), (0.25, 10)]),
    adam: _Inputs((2**26,), [(-1, 1), (-1, 1), (-1, 1), (0.01, 1)]),
    softmax: _Inputs((32768, 4096), [(-8, 8)]),
    layer_norm_gelu: _Inputs((32768, 4096), [(-3, 5)]),
    standardise_columns: _Inputs((2**20, 128), _UNIT),
    stencil: _Inputs((8192, 8192), _UNIT),
    image_pipeline: _Inputs((16, 2160, 3840), _UNIT),
    channels_last: _Inputs((64, 96, 112, 112), _UNIT * 2, lambda *shape: [shape, shape[1:2]]),
    add_transposed: _Inputs((6000, 10000), _UNIT * 2, lambda *shape: [shape, shape[::-1]]),
    entropy: _Inputs((2048, 50257), _UNIT),
    sample_rows: _Inputs((32768, 2000), _UNIT * 2, lambda rows, n: [(rows, n), (rows, 1)]),
    gated_linear: _Inputs((4096, 5504), _UNIT * 3, lambda rows, n: [(rows, rows // 2), *[(rows // 2, n)] * 2]),
    biased_attention: _Inputs(
        (4, 12, 1024, 1024), _UNIT * 4, lambda b, h, m, n: [(b, h, m, 64), *[(b, h, n, 64)] * 2, (m, n)]
    ),
    power_steps: _Inputs((32, 512), _UNIT * 3, lambda rows, n: [(rows, n), (n, n), (n,)]),
    smoothed: _Inputs((20000, 20000), _UNIT * 2, lambda n, _: [(n, 2), (n,)]),
    wave_steps: _Inputs((3000, 3000), _UNIT * 2),
    small_layer_norm: _Inputs((128, 768), _UNIT * 3, lambda rows, n: [(rows, n), (n,), (n,)]),
}
ALL, MORE = tuple(_INPUTS)[:8], tuple(_INPUTS)[8:]


def shape(workload: Callable[..., Any], size: int | tuple[int, ...] | None = None) -> tuple[int, ...]:
    """The benchmark's shape; or one like it with about `size` elements; or `size` itself, if that is a shape.

    Where the arguments differ in shape, it is that of the first, or of the products, scores or pairs that they make.

    >>> shape(softmax), shape(softmax, 2**16)
    ((32768, 4096), (16, 4096))
    """
    if workload not in _INPUTS:
        names = ", ".join(each.__name__ for each in _INPUTS)
        fix = f"Pass (function, array, ...), or one of these functions of vl.workloads: {names}."
        raise UnknownNameError(f"{workload!r} is not a shipped workload.", fix)
    full = _INPUTS[workload].shape
    if size is None or isinstance(size, tuple):
        return size or full
    if size < 1:
        raise InputError(f"A workload cannot have {size} elements.", "Ask for at least 1.")
    if workload in (stencil, image_pipeline, *MORE) or size < 2 * math.prod(full[1:]):  # all axes shrink alike
        scale = (size / math.prod(full)) ** (1 / len(full))
        return tuple(max(3, round(extent * scale)) for extent in full)
    return (int(size) // math.prod(full[1:]), *full[1:])


def inputs(workload: Callable[..., Any], size: int | tuple[int, ...] | None = None, seed: int = 0) -> tuple[Array, ...]:
    """Seeded float32 arguments. Compare with NumPy in float64: its float32 column sums drift at the full size.

    >>> [array.shape for array in inputs(black_scholes, 1000)]
    [(1000,), (1000,), (1000,)]
    """
    extents, random = shape(workload, size), np.random.default_rng(seed)
    _, ranges, shapes = _INPUTS[workload]
    own = shapes(*extents) if shapes else [extents] * len(ranges)
    return tuple(
        random.random(each, np.float32) * (high - low) + low for each, (low, high) in zip(own, ranges, strict=True)
    )
