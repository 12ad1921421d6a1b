"""Reductions and running totals that skip NaN."""

from typing import Any

import numpy as np

from vyrelab.frontend.numpy.dispatch import implements
from vyrelab.frontend.numpy.formula import checked, is_number
from vyrelab.frontend.numpy.traced_array import TracedArray


def _replaced(a: Any, value: float) -> Any:
    return np.where(np.isnan(a), value, a) if a.type.is_float else a


@implements(np.nansum, np.sum, 0)
@implements(np.nanprod, np.prod, 1)
@implements(np.nancumsum, np.cumsum, 0)
@implements(np.nancumprod, np.cumprod, 1)
def _total(call: Any, neutral: int, a: TracedArray, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return call(_replaced(a, neutral), axis, dtype, **options)


@implements(np.nanmean, np.mean)
@implements(np.nanvar, np.var)
@implements(np.nanstd, np.std)
def _moment(
    call: Any, a: TracedArray, axis: Any = None, dtype: Any = None, *, where: Any = True, **options: Any
) -> Any:
    if not a.type.is_float:
        return call(a, axis, dtype, where=where, **options)
    counted: Any = ~np.isnan(a) & where
    result, ddof = call(a, axis, dtype, where=counted, **options), options.get("ddof", options.get("correction", 0))
    if not ddof:
        return result
    enough = counted.sum(axis, keepdims=options.get("keepdims", False)) > ddof  # without, np.var gives infinity
    return np.where(enough, result, np.nan)


@implements(np.nanmin, np.min, np.inf)
@implements(np.nanmax, np.max, -np.inf)
def _extreme(
    call: Any,
    worst: float,
    a: TracedArray,
    axis: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    starts_at_nan = is_number(initial) and np.isnan(initial)
    result = call(
        _replaced(a, worst), axis, keepdims=keepdims, initial=worst if starts_at_nan else initial, where=where
    )
    if not a.type.is_float or not (initial is None or starts_at_nan):
        return result
    return np.where(np.isnan(a).all(axis, keepdims=keepdims, where=where), np.nan, result)


@implements(np.nanargmin, np.argmin, np.inf)
@implements(np.nanargmax, np.argmax, -np.inf)
def _position(call: Any, worst: float, a: TracedArray, axis: int | None = None, *, keepdims: bool = False) -> Any:
    result = call(_replaced(a, worst), axis, keepdims=keepdims)
    if not a.type.is_float:
        return result
    cause = f"np.nan{call.__name__} of a slice that is all NaN is undefined."
    return checked(result, ~np.isnan(a).all(axis, keepdims=keepdims), cause, "Leave such slices out, or fill them.")
