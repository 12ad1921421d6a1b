"""Eight fusion workloads, as a NumPy user would write them, with inputs at any size."""

import math
from collections.abc import Callable
from typing import Any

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


# The benchmark shape, then the range of each argument: uniform, float32.
_INPUTS: dict[Callable[..., Any], tuple[tuple[int, ...], list[tuple[float, float]]]] = {
    chain: ((2**27,), [(0, 12.5)]),
    black_scholes: ((2**26,), [(0.5, 3), (0.5, 3), (0.25, 10)]),
    adam: ((2**26,), [(-1, 1), (-1, 1), (-1, 1), (0.01, 1)]),
    softmax: ((32768, 4096), [(-8, 8)]),
    layer_norm_gelu: ((32768, 4096), [(-3, 5)]),
    standardise_columns: ((2**20, 128), [(0, 1)]),
    stencil: ((8192, 8192), [(0, 1)]),
    image_pipeline: ((16, 2160, 3840), [(0, 1)]),
}
ALL = tuple(_INPUTS)


def shape(workload: Callable[..., Any], size: int | tuple[int, ...] | None = None) -> tuple[int, ...]:
    """The benchmark's shape; or one like it with about `size` elements; or `size` itself, if that is a shape.

    >>> shape(softmax), shape(softmax, 2**16)
    ((32768, 4096), (16, 4096))
    """
    if workload not in _INPUTS:
        names = ", ".join(each.__name__ for each in ALL)
        fix = f"Pass (function, array, ...), or one of these functions of vl.workloads: {names}."
        raise UnknownNameError(f"{workload!r} is not a shipped workload.", fix)
    full = _INPUTS[workload][0]
    if size is None or isinstance(size, tuple):
        return size or full
    if size < 1:
        raise InputError(f"A workload cannot have {size} elements.", "Ask for at least 1.")
    if workload in (stencil, image_pipeline) or size < 2 * math.prod(full[1:]):  # all axes shrink alike
        scale = (size / math.prod(full)) ** (1 / len(full))
        return tuple(max(3, round(extent * scale)) for extent in full)
    return (int(size) // math.prod(full[1:]), *full[1:])


def inputs(workload: Callable[..., Any], size: int | tuple[int, ...] | None = None, seed: int = 0) -> tuple[Array, ...]:
    """Seeded float32 arguments. Compare with NumPy in float64: its float32 column sums drift at the full size.

    >>> [array.shape for array in inputs(black_scholes, 1000)]
    [(1000,), (1000,), (1000,)]
    """
    extents, random = shape(workload, size), np.random.default_rng(seed)
    return tuple(random.random(extents, np.float32) * (high - low) + low for low, high in _INPUTS[workload][1])
