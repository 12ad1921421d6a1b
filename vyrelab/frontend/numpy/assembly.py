"""Arrays that are put together from others: diagonal matrices, grids, and choices."""

from typing import Any

import numpy as np

from vyrelab.frontend.numpy.dispatch import implements, unsupported
from vyrelab.frontend.numpy.formula import common_type, copied, dtype_of, filled, recorder_of, shape_of
from vyrelab.frontend.numpy.operands import all_traced, as_array
from vyrelab.frontend.numpy.traced_array import TracedArray
from vyrelab.ir.trees import leaves


@implements(np.diag)
def _diag(v: TracedArray, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError("it takes one axis or two")
    return v.diagonal(k) if v.ndim == 2 else _diagflat(v, k)


@implements(np.diagflat)
def _diagflat(v: TracedArray, k: int = 0) -> Any:
    by_column = np.pad(v.ravel(), (max(k, 0), max(-k, 0))) if k else v.ravel()
    return np.triu(np.tril(by_column, k), k)


@implements(np.broadcast_arrays)
def _broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    arrays = [as_array(each, recorder_of(args)) for each in args]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return tuple(array if array.shape == shape else np.broadcast_to(array, shape) for array in arrays)


@implements(np.meshgrid)
def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Any, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError('indexing must be "xy" or "ij"')
    axes = [1 - k if k < 2 <= len(xi) and indexing == "xy" else k for k in range(len(xi))]
    lines = [
        x.reshape([x.size if k == own else 1 for k in range(len(xi))])
        for x, own in zip(all_traced(*xi), axes, strict=True)
    ]
    grids = lines if sparse else _broadcast_arrays(*lines)
    return tuple(map(copied, grids) if copy else grids)


@implements(np.append)
def _append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return np.concatenate((arr, values), axis)


@implements(np.block)
def _block(arrays: Any) -> Any:
    def depths(item: Any) -> set[int]:
        if type(item) is tuple:
            raise TypeError("only lists can arrange blocks")
        return {1 + depth for each in item for depth in depths(each)} if type(item) is list else {0}

    def joined(item: Any, depth: int) -> Any:
        if not depth:
            return np.reshape(item, (1,) * (ndim - np.ndim(item)) + np.shape(item))
        return np.concatenate([joined(each, depth - 1) for each in item], -depth)

    if len(found := depths(arrays)) != 1 or 0 in found:
        raise unsupported("np.block of other than lists that are equally deep")
    ndim = max(*found, *map(np.ndim, leaves(arrays)))
    return joined(arrays, *found)


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    recorder = recorder_of(condlist, choicelist, default)
    if not len(condlist) or any(dtype_of(condition).kind != "b" for condition in condlist):
        raise TypeError("it takes at least one condition, and all must be bools")
    result: Any = filled("full", recorder, shape_of(default), default, common_type(recorder, *choicelist, default))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = np.where(condition, choice, result)
    return result
