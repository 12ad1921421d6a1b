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
    shifted = x - _finite_peak(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@implements("scipy.special.logsumexp")
def _logsumexp(a: TracedArray, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = np.atleast_1d(a if a.type.is_float else a.astype(float))  # type: ignore[assignment]
    peak = _finite_peak(a, axis)
    total = np.exp(a - peak).sum(axis, keepdims=keepdims)
    return np.log(total) + peak.reshape(total.shape)


def _finite_peak(x: TracedArray, axis: Any) -> Any:
    peak = x.max(axis, keepdims=True)
    return np.where(np.isfinite(peak), peak, 0)
