"""Weighted means, covariances, and whether two arrays agree."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from vyrelab.frontend.numpy.dispatch import implements
from vyrelab.frontend.numpy.formula import checked, filled, lifted, recorder_of
from vyrelab.frontend.numpy.operands import as_array, in_common_type
from vyrelab.frontend.numpy.traced_array import TracedArray


@implements(np.average)
def _average(
    a: TracedArray, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    if weights is None:
        mean = a.mean(axis, keepdims=keepdims)
        total = a.size / mean.size
    else:
        a, weights = in_common_type(a if a.type.is_float else a.astype(np.float64), weights)
        if weights.shape != a.shape:
            axes = normalize_axis_tuple(() if axis is None else axis, a.ndim)
            if axis is None or weights.shape != tuple(a.shape[k] for k in axes):
                raise ValueError(f"weights of shape {weights.shape} do not fit the axes {axis} of {a.shape}")
            weights = np.moveaxis(weights[(..., *[None] * (a.ndim - len(axes)))], range(len(axes)), axes)
        total = weights.sum(axis, keepdims=keepdims)
        total = checked(total, total != 0, "The weights of np.average sum to zero.", "Test their sum first.")
        mean = (a * weights).sum(axis, keepdims=keepdims) / total
    return (mean, filled("full", a.recorder, mean.shape, total, mean.type)[()]) if returned else mean


def _observation_weights(given: Any, rows: TracedArray, whole: bool) -> Any:
    weights: Any = lifted(given, rows.recorder).astype(np.float64)
    if weights.shape != rows.shape[1:]:
        raise ValueError("it takes one weight for each observation")
    wrong = (weights < 0) | (weights != np.floor(weights)) if whole else weights < 0
    return checked(weights, ~wrong, "A weight of np.cov is negative, or one of fweights is a fraction.", "Correct it.")


@implements(np.cov)
def _cov(
    m: TracedArray,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> TracedArray:
    parts = [lifted(each, m.recorder) for each in (m, y) if each is not None]
    if any(part.ndim > 2 for part in parts) or (ddof is not None and ddof != int(ddof)):
        raise ValueError("it takes at most two axes, and a whole ddof")
    rows: Any = np.vstack([(part if rowvar else part.T).astype(dtype or np.float64) for part in parts])
    ddof, weights = int(not bias) if ddof is None else ddof, None
    if fweights is not None:
        weights = _observation_weights(fweights, rows, whole=True)
    if aweights is not None:
        aweights = _observation_weights(aweights, rows, whole=False)
        weights = aweights if weights is None else weights * aweights
    gaps = rows - np.average(rows, 1, weights, keepdims=True) if len(rows) else rows
    if weights is None:
        return (gaps @ gaps.T / max(rows.shape[1] - ddof, 0)).squeeze()
    freedom = weights.sum() - ddof * (1 if aweights is None else np.average(aweights, weights=weights))
    return ((gaps * weights) @ gaps.T / np.maximum(freedom, 0)).squeeze()


@implements(np.corrcoef)
def _corrcoef(x: TracedArray, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    covariances = _cov(x, y, rowvar, dtype=dtype)
    if not covariances.ndim:
        return covariances / covariances
    deviations = np.sqrt(covariances.diagonal())
    return np.clip(covariances / deviations[:, None] / deviations, -1, 1)


@implements(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.isclose(a, b, rtol, atol, equal_nan).all()


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    recorder = recorder_of(a1, a2)
    a1, a2 = as_array(a1, recorder), as_array(a2, recorder)
    if a1.shape != a2.shape:
        return lifted(False, recorder)[()]
    return ((a1 == a2) | (np.isnan(a1) & np.isnan(a2)) if equal_nan else a1 == a2).all()
