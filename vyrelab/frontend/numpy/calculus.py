"""Derivatives, integrals and values of sampled functions."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from vyrelab.frontend.numpy.dispatch import implements, unsupported
from vyrelab.frontend.numpy.formula import copied, lifted, recorder_of
from vyrelab.frontend.numpy.operands import as_array
from vyrelab.frontend.numpy.traced_array import TracedArray

MOST_RANKED = 1 << 12  # points that are put in order by comparing every pair


def _derivative(f: Any, spacing: Any, edge_order: int) -> Any:
    """Along the last axis. A point takes the slope of the parabola through it and its two nearest neighbours."""
    count = f.shape[-1]
    if edge_order not in (1, 2) or count <= edge_order or spacing.shape not in ((), (count,)):
        raise ValueError("it takes an edge_order of 1 or 2, more points than that, and a coordinate for each point")
    spacing = spacing if spacing.dtype.kind == "f" else spacing.astype(np.int64)
    gaps = np.diff(spacing) if spacing.ndim else spacing
    before, after = (gaps[:-1], gaps[1:]) if spacing.ndim else (gaps, gaps)
    slopes, span = np.diff(f) / gaps, before + after
    start, end = slopes[..., :1], slopes[..., -1:]
    if edge_order == 2:
        start = start + (start - slopes[..., 1:2]) * np.ravel(before / span)[0]
        end = end + (end - slopes[..., -2:-1]) * np.ravel(after / span)[-1]
    inside = (f[..., 2:] - f[..., :-2]) / span
    if spacing.ndim:  # even gaps leave the point itself out, which matters if it is NaN
        weighted = (slopes[..., :-1] * after + slopes[..., 1:] * before) / span
        inside = np.where((gaps == gaps[0]).all(), inside, weighted)
    return np.concatenate([start, inside, end], -1).astype(f.dtype, copy=False)


@implements(np.gradient)
def _gradient(f: TracedArray, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    f = f.astype(np.float64) if f.dtype.kind in "iu" else f
    spacings = [
        np.asarray(each, f.dtype) if type(each) in (int, float) else as_array(each, f.recorder)
        for each in varargs or [1]
    ]
    spacings *= len(axes) if len(spacings) == 1 and not spacings[0].ndim else 1
    results = tuple(
        copied(_derivative(f.swapaxes(k, -1), spacing, edge_order).swapaxes(k, -1))
        for k, spacing in zip(axes, spacings, strict=True)
    )
    return results[0] if len(results) == 1 else results


@implements(np.trapezoid)
def _trapezoid(y: TracedArray, x: Any = None, dx: Any = 1.0, axis: int = -1) -> TracedArray:
    along = normalize_axis_tuple(axis, y.ndim)[0]
    if x is not None:
        x = as_array(x, y.recorder)
        dx = np.diff(x)[(..., *[None] * (y.ndim - 1 - along))] if x.ndim == 1 else np.diff(x, axis=axis)
    ahead = (slice(None),) * along
    return (dx * (y[(*ahead, slice(1, None))] + y[(*ahead, slice(-1))]) / 2.0).sum(axis)


@implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> TracedArray:
    recorder = recorder_of(x, xp, fp, left, right, period)
    x, xp, fp = (as_array(each, recorder) for each in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size or (period is not None and not period):
        raise ValueError("xp and fp must have one axis, of one length that is not 0, and a period cannot be 0")
    if fp.dtype.kind == "c":
        raise unsupported("np.interp of complex values", "Interpolate each part.")
    x, xp, fp = (each.astype(np.float64, copy=False) for each in (x, xp, fp))
    if period is not None:
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = _sorting(xp)[np.arange(-1, xp.size + 1) % xp.size]
        xp, fp = xp[order] + period * np.r_[-1.0, np.zeros(xp.size), 1.0], lifted(fp, recorder)[order]
    x, xp, fp = (lifted(each, recorder) for each in (x, xp, fp))
    inside = fp[0]
    if xp.size > 1:
        k = np.searchsorted(xp[1:-1], x, "right").astype(np.int32)
        x0, x1, f0, f1 = (np.take(each, k) for each in (xp[:-1], xp[1:], fp[:-1], fp[1:]))
        slope = (f1 - f0) / (x1 - x0)
        forward, backward = f0 + slope * (x - x0), f1 + slope * (x - x1)  # an infinite end makes one of them NaN
        inside = np.where(np.isnan(forward), np.where((f0 == f1) & ~np.isnan(x), f0, backward), forward)
        inside = np.where(x == xp[-1], fp[-1], np.where(x == x0, f0, inside))
    inside = np.where(x < xp[0], fp[0] if left is None else left, inside)
    return np.where(x > xp[-1], fp[-1] if right is None else right, inside)


def _sorting(points: Any) -> Any:
    """`np.argsort`. The device has no sort, so there each point counts those that go before it."""
    if type(points) is np.ndarray:
        return np.argsort(points)
    if points.size > MOST_RANKED:
        raise unsupported(f"np.interp with a period and over {MOST_RANKED:,} traced points", "Pass a plain xp.")
    places, order = np.arange(points.size, dtype=np.int32), np.zeros_like(points, np.int32)
    order[np.where(places < places[:, None], points <= points[:, None], points < points[:, None]).sum(1)] = places
    return order


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    if isinstance(x, np.poly1d):
        raise unsupported("np.polyval of a polynomial")
    p, x = (as_array(each, recorder_of(p, x)) for each in (p, x))
    value = np.zeros_like(x)
    for coefficient in p:
        value = value * x + coefficient
    return value


@implements(np.sinc)
def _sinc(x: TracedArray) -> Any:
    angle = x * np.pi
    return np.where(angle == 0, 1, np.sin(angle) / angle)
