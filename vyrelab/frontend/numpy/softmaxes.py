"""SciPy's functions of normalised exponentials. They are registered by name, as scipy.special is slow to import."""

from typing import Any

import numpy as np

from vyrelab.frontend.numpy.dispatch import implements
from vyrelab.frontend.numpy.traced_array import TracedArray


@implements("scipy.special.softmax")
def _softmax(x: TracedArray, axis: Any = None) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@implements("scipy.special.log_softmax")
def _log_softmax(x: TracedArray, axis: Any = None) -> Any:
    shifted = x - _finite(x.max(axis, keepdims=True))
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@implements("scipy.special.logsumexp")
def _logsumexp(a: TracedArray, axis: Any = None, *, keepdims: bool = False) -> Any:
    return log_sum_exp(np.atleast_1d(a if a.type.is_float else a.astype(float)), axis, keepdims)


def log_sum_exp(x: Any, axis: Any, keepdims: bool) -> Any:
    """Of floats, be they NumPy's or traced."""
    peak = _finite(np.max(x, axis, keepdims=True, initial=-np.inf))
    total = np.exp(x - peak).sum(axis, keepdims=keepdims)
    return np.log(total) + peak.reshape(total.shape)


def _finite(peak: Any) -> Any:
    return np.where(np.isfinite(peak), peak, 0)
