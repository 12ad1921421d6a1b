"""Elementwise operators, reductions, products and normalisations."""

import functools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
import scipy.special
from numpy.lib.array_utils import normalize_axis_index

from vyrelab.frontend.numpy.softmaxes import log_sum_exp
from vyrelab.frontend.onnx.table import operator
from vyrelab.ir.types import BY_NUMPY_TYPE

Array = Any  # NumPy's, or traced
Axes = list[int] | None

_UFUNCS: dict[str, Any] = {
    **{name: getattr(np, name.lower()) for name in ("Abs", "Add", "Ceil", "Cos", "Cosh", "Equal", "Exp", "Expm1")},
    **{name: getattr(np, name.lower()) for name in ("Floor", "Greater", "IsNaN", "Less", "Log", "Log1p", "MatMul")},
    **{name: getattr(np, name.lower()) for name in ("Reciprocal", "Sign", "Sin", "Sinh", "Sqrt", "Tan", "Tanh")},
    **{f"A{name}": getattr(np, f"arc{name}") for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")},
    **{name: getattr(np, f"logical_{name.lower()}") for name in ("And", "Not", "Or", "Xor")},
    **{f"Bitwise{name}": getattr(np, f"bitwise_{name.lower()}") for name in ("And", "Not", "Or", "Xor")},
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Round": np.rint,
    "Where": np.where,
}


def _applied(function: Callable[..., Array], /, *inputs: Array) -> Array:
    return function(*inputs)


def _chained(ufunc: np.ufunc, /, *inputs: Array) -> Array:
    return functools.reduce(ufunc, inputs)


for _name, _function in _UFUNCS.items():
    operator(_name)(partial(_applied, _function))
for _name, _function in {"Sum": np.add, "Max": np.maximum, "Min": np.minimum}.items():
    operator(_name)(partial(_chained, _function))


def widened(x: Array) -> Array:
    """float16 as float32, for work of several steps that should round once."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def like(x: Array, result: Array) -> Array:
    return result.astype(x.dtype, copy=False)


@operator("Cast")
def _cast(x: Array, *, to: int, saturate: int = 1, round_mode: str = "up") -> Array:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(to)
    return x.astype(dtype, copy=False) if dtype in BY_NUMPY_TYPE else NotImplemented


@operator("CastLike")
def _cast_like(x: Array, other: Array, *, saturate: int = 1, round_mode: str = "up") -> Array:
    return like(other, x)


@operator("Div")
def _divide(a: Array, b: Array) -> Array:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b  # integers round towards zero


@operator("Mod")
def _modulo(a: Array, b: Array, *, fmod: int = 0) -> Array:
    return np.fmod(a, b) if fmod else np.remainder(a, b)


@operator("Pow")
def _power(x: Array, exponent: Array) -> Array:
    return like(x, np.power(x, like(x, exponent) if x.dtype == np.float32 else exponent))


@operator("Mean")
def _mean(*inputs: Array) -> Array:
    return _chained(np.add, *inputs) / len(inputs)


@operator("BitShift")
def _shift(x: Array, places: Array, *, direction: str) -> Array:
    return x << places if direction == "LEFT" else x >> places


@operator("IsInf")
def _is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))


@operator("Erf")
def _erf(x: Array) -> Array:
    return like(x, scipy.special.erf(widened(x)))


@operator("Sigmoid")
def _sigmoid(x: Array) -> Array:
    return like(x, scipy.special.expit(widened(x)))


@operator("Relu")
def _relu(x: Array) -> Array:
    return np.maximum(x, 0)


@operator("Softplus")
def _softplus(x: Array) -> Array:
    return np.logaddexp(x, 0)


@operator("Clip")
def _clip(x: Array, min: Array = None, max: Array = None) -> Array:
    return x if min is None and max is None else np.clip(x, min, max)


@operator("Dropout", arrays=2, since=7)
def _dropout(x: Array, ratio: Array = None, training_mode: bool | None = None, *, seed: int = 0) -> Any:
    return NotImplemented if training_mode else (x, np.broadcast_to(True, x.shape))


def _extreme(reduce: Callable[..., Array], end: int, x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    """The least or the greatest. That of no elements is the type's bound at the other `end`."""
    if x.size:
        return reduce(x, axes, keepdims=keepdims)
    bounds = (
        (-math.inf, math.inf) if x.dtype.kind == "f" else (0, 1) if x.dtype == bool else BY_NUMPY_TYPE[x.dtype].bounds
    )
    return reduce(x, axes, keepdims=keepdims, initial=bounds[end])


def _average(x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    if x.dtype.kind == "f":
        return np.mean(x, axes, keepdims=keepdims)
    return _divide(np.sum(x, axes, keepdims=keepdims), math.prod(x.shape[axis] for axis in axes))


_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "Sum": np.sum,
    "Mean": _average,
    "Prod": np.prod,
    "Max": partial(_extreme, np.max, 0),
    "Min": partial(_extreme, np.min, 1),
    "L1": lambda x, axes, keepdims: abs(x).sum(axes, keepdims=keepdims),
    "L2": lambda x, axes, keepdims: np.sqrt((x * x).sum(axes, keepdims=keepdims)),
    "SumSquare": lambda x, axes, keepdims: (x * x).sum(axes, keepdims=keepdims),
    "LogSum": lambda x, axes, keepdims: np.log(x.sum(axes, keepdims=keepdims)),
    "LogSumExp": log_sum_exp,
}


def _reduced(kind: str, /, x: Array, axes: Axes = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Array:
    over = tuple(axes or (() if noop_with_empty_axes else range(x.ndim)))
    return like(x, _REDUCTIONS[kind](widened(x), over, keepdims=bool(keepdims)))


def _position(find: Any, /, x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
    if select_last_index:
        return x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=bool(keepdims))
    return find(x, axis, keepdims=bool(keepdims))


for _name in _REDUCTIONS:
    operator(f"Reduce{_name}", arrays=1)(partial(_reduced, _name))
operator("ArgMax")(partial(_position, np.argmax))
operator("ArgMin")(partial(_position, np.argmin))


@operator("CumSum", arrays=1)
def _running_sum(x: Array, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Array:
    axis = np.ravel(axis)[0]
    rows = np.moveaxis(x, axis, -1)[..., :: -1 if reverse else 1]
    if exclusive:
        rows = np.pad(rows, [(0, 0)] * (x.ndim - 1) + [(1, 0)])[..., :-1]
    return np.moveaxis(np.cumsum(rows, -1, x.dtype)[..., :: -1 if reverse else 1], -1, axis)


@operator("Gemm")
def _gemm(
    a: Array, b: Array, c: Array = None, *, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0
) -> Array:
    result = (a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    if alpha != 1:
        result = result * alpha
    if c is not None and beta:
        result = result + (c if beta == 1 else c * beta)
    return like(a, result)


@operator("Einsum")
def _einsum(*inputs: Array, equation: str) -> Array:
    return np.einsum(equation, *inputs)


def _softmax(is_log: bool, /, x: Array, *, axis: Any = -1) -> Array:
    shifted = widened(x) - x.max(axis, keepdims=True) if x.size else x
    powers = np.exp(shifted)
    total = powers.sum(axis, keepdims=True)
    return like(x, shifted - np.log(total) if is_log else powers / total)


def _flat_softmax(is_log: bool, /, x: Array, *, axis: int = 1) -> Array:
    return _softmax(is_log, x, axis=_axes_from(axis, x))


def _hardmax(is_flat: bool, /, x: Array, *, axis: int | None = None) -> Array:
    axis = normalize_axis_index((1 if is_flat else -1) if axis is None else axis, x.ndim)
    end = x.ndim if is_flat else axis + 1
    rows = x.reshape(*x.shape[:axis], math.prod(x.shape[axis:end]), math.prod(x.shape[end:]))
    return like(x, np.arange(rows.shape[-2])[:, None] == rows.argmax(-2, keepdims=True)).reshape(x.shape)


def _axes_from(first: int, x: Array) -> tuple[int, ...]:
    return tuple(range(normalize_axis_index(first, x.ndim), x.ndim))


for _name, _is_log in ("Softmax", False), ("LogSoftmax", True):
    operator(_name)(partial(_flat_softmax, _is_log))
    operator(_name, since=13)(partial(_softmax, _is_log))
operator("Hardmax")(partial(_hardmax, True))
operator("Hardmax", since=13)(partial(_hardmax, False))


def by_channel(values: Array, x: Array, axis: int = 1) -> Array:
    """A value for each channel of `x`, or each place on another axis, shaped to broadcast against it."""
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def _standardised(x: Array, axes: tuple[int, ...], epsilon: float) -> tuple[Array, Array, Array]:
    """With a mean of 0 and a deviation of 1; the mean; and the reciprocal of the deviation."""
    wide = widened(x)
    mean = wide.mean(axes, keepdims=True)
    centred = wide - mean
    scale = 1 / np.sqrt((centred * centred).mean(axes, keepdims=True) + epsilon)
    return like(x, centred * scale), mean, scale


@operator("LayerNormalization")
def _layer_norm(
    x: Array, scale: Array, bias: Array = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Array, ...]:
    """onnx's body subtracts the squared mean from the mean square, which loses the variance of data far from zero."""
    result, *statistics = _standardised(x, _axes_from(axis, x), epsilon)
    result = result * scale if bias is None else result * scale + bias
    return result, *(each.astype(np.float32, copy=False) for each in statistics)


@operator("InstanceNormalization")
def _instance_norm(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    return _standardised(x, _axes_from(2, x), epsilon)[0] * by_channel(scale, x) + by_channel(bias, x)


@operator("GroupNormalization")
def _group_norm(
    x: Array, scale: Array, bias: Array, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Array:
    """Before opset 21, `scale` and `bias` have a value for each group, and not for each channel."""
    result = _standardised(x.reshape(len(x), num_groups, -1), (2,), epsilon)[0].reshape(len(x), len(scale), -1)
    return (result * scale[:, None] + bias[:, None]).reshape(x.shape)


@operator("MeanVarianceNormalization")
def _whitened(x: Array, *, axes: Axes = None) -> Array:
    return _standardised(x, tuple(axes or (0, 2, 3)), 1e-18)[0]


@operator("BatchNormalization", since=7)
def _batch_norm(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Array:
    if training_mode:
        return NotImplemented
    gain = widened(scale) / np.sqrt(widened(variance) + epsilon)
    return like(x, (x - by_channel(mean, x)) * by_channel(gain, x) + by_channel(bias, x))


@operator("LpNormalization")
def _unit_length(x: Array, *, axis: int = -1, p: int = 2) -> Array:
    length = _reduced(f"L{p}", x, [axis])
    return np.where(length == 0, 0, x / length)
