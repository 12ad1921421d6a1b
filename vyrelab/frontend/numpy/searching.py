"""Finding the places of values in a sorted table, and counting them there."""

import operator
from typing import Any

import numpy as np

from vyrelab.frontend.numpy.dispatch import implements, stand_ins, unsupported
from vyrelab.frontend.numpy.formula import Formula, checked, filled, lifted, recorder_of
from vyrelab.frontend.numpy.operands import as_array, in_common_type
from vyrelab.frontend.numpy.traced_array import TracedArray
from vyrelab.ir import syntax as ir
from vyrelab.ir.types import I32


def _bisected(table: Any, values: Any, right: bool) -> Any:
    """How many entries go before each value, as int32. NaN goes after every number."""
    table, values = in_common_type(table, values)

    def goes_before(entry: Any) -> Any:
        if table.dtype.kind != "f":
            return entry <= values if right else entry < values
        return (entry <= values) | np.isnan(values) if right else ~((entry >= values) | np.isnan(entry))

    count, undecided = filled("zeros", table.recorder, values.shape, 0, I32), table.size
    while undecided:
        half = max(1, undecided // 2)
        count, undecided = count + goes_before(table[count + (half - 1)]) * np.int32(half), undecided - half
    return count


def _rounded(plain: Any, dtype: np.dtype[Any], up: bool) -> tuple[Any, Any, Any]:
    """Numbers rounded up or down to a narrower type, and which of them lie below and above all that it holds."""
    plain, nowhere = plain.astype(np.float64), np.zeros(plain.shape, bool)
    with np.errstate(all="ignore"):
        if dtype.kind == "f":
            near = plain.astype(dtype)
            further = np.nextafter(near, dtype.type(np.inf if up else -np.inf))
            return np.where(near < plain if up else near > plain, further, near), nowhere, nowhere
        whole, dtype = np.ceil(plain) if up else np.floor(plain), np.dtype(np.uint8) if dtype.kind == "b" else dtype
        return whole.astype(dtype), whole < np.iinfo(dtype).min, ~(whole < float(np.iinfo(dtype).max + 1))


@implements(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> TracedArray:
    recorder, right = recorder_of(a, v, sorter), side == "right"
    a, v = as_array(a, recorder), as_array(v, recorder)
    if a.ndim != 1 or side not in ("left", "right") or (sorter is not None and np.shape(sorter) != a.shape):
        raise ValueError('it takes a table of one axis, a sorter as long, and the side "left" or "right"')
    if sorter is not None:
        a = (lifted(a, recorder) if stand_ins([sorter]) else a)[sorter]
    if recorder.float64 or np.result_type(a.dtype, v.dtype) != np.float64 or len(stand_ins((a, v))) == 2:
        return _bisected(a, v, right).astype(np.intp)
    # Rounding the plain side to the traced one's type, in the right direction, changes no comparison.
    if type(a) is np.ndarray:
        a, below, above = _rounded(a, v.dtype, up=right)
        return (_bisected(a[~(below | above)], v, right) + int(below.sum())).astype(np.intp)
    v, below, above = _rounded(v, a.dtype, up=not right)
    return np.where(below | above, above * np.intp(a.size), _bisected(a, v, right))


def _in_order(edges: Any) -> Any:
    """The edges of bins, which must not decrease."""
    holds, cause = ~(edges[1:] < edges[:-1]).any(), "The edges of the bins are not in order."
    if edges.ndim != 1 or (type(edges) is np.ndarray and not holds):
        raise ValueError("the edges of the bins must have one axis, and be in order")
    return edges if type(edges) is np.ndarray else checked(edges, holds, cause, "Sort them.")


@implements(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    x, bins = (as_array(each, recorder_of(x, bins)) for each in (x, bins))
    falls = (bins[:1] > bins[-1:]).any()
    places = np.searchsorted(_in_order(np.where(falls, bins[::-1], bins)), x, "left" if right else "right")
    return np.where(falls, bins.size - places, places)


def _even_edges(a: Any, count: int, ends: Any) -> TracedArray:
    """The edges of equal bins between ends that are traced, by the same roundings as np.linspace."""
    low, high = (a.min(), a.max()) if ends is None else ends
    recorder, dtype = recorder_of(low, high), np.result_type(low, high, a)
    is_whole = dtype.kind != "f"
    low, high = (lifted(each, recorder).astype(np.float64 if is_whole else dtype) for each in (low, high))
    holds, margin = np.isfinite(low) & np.isfinite(high) & (low <= high), (low == high).astype(low.dtype) / 2
    low = checked(low, holds, "The range of np.histogram is not finite, or is reversed.", "Pass a range= that is.")
    low, high, steps = low - margin, high + margin, np.arange(count + 1).astype(low.dtype)
    offsets = steps * ((high - low) / count)
    if is_whole and not recorder.float64:  # an edge that is a whole number must not miss the integers on it
        offsets = np.where(np.rint(offsets) * count == steps * (high - low), np.rint(offsets), offsets)
    formula = Formula.over(offsets)
    offsets = formula.map("edges", ir.Unop("pin", formula.read(offsets, low.type)), low.type)
    return np.where(steps == count, high, low + offsets)


@implements(np.histogram)
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> tuple[Any, Any]:
    recorder = recorder_of(a, bins, range, weights)
    a, weights = as_array(a, recorder), None if weights is None else lifted(weights, recorder)
    a = a.astype(np.uint8) if a.dtype == bool else a
    if isinstance(bins, str) or (weights is not None and weights.dtype == bool):
        raise unsupported("np.histogram with a rule for its bins, or weights that are bools", "Pass numbers.")
    if (weights is not None and weights.shape != a.shape) or (not np.ndim(bins) and operator.index(bins) < 1):
        raise ValueError("it takes a weight for each value, and at least one bin")
    if np.ndim(bins):
        edges = _in_order(as_array(bins, recorder))
    elif stand_ins([a if range is None and a.size else range]):
        edges = _even_edges(a, int(bins), range)
    else:
        edges = np.histogram_bin_edges(a if type(a) is np.ndarray else np.empty(0, a.dtype), int(bins), range)
    # What is outside the edges is counted in an extra bin at the start. The last bin includes its upper edge.
    places = np.where(np.searchsorted(edges[-1:], a), 0, np.searchsorted(edges[:-1], a, "right")).astype(np.int32)
    totals = filled("zeros", recorder, edges.shape, 0, I32 if weights is None else weights.type.register)
    np.add.at(totals, places, 1 if weights is None else weights)
    counts = totals[1:].astype(np.intp if weights is None else weights.dtype)
    return counts / np.diff(edges).astype(np.float64) / counts.sum() if density else counts, edges
