"""New arrays. `np.zeros(shape, like=x)` is traced, and so can be written into; plain `np.zeros(shape)` is not."""

from typing import Any

import numpy as np

from vyrelab.frontend.numpy.formula import Formula, copied, lifted, promoted, requested_type, shape_of
from vyrelab.frontend.numpy.traced_array import TracedArray, implements
from vyrelab.ir import syntax as ir
from vyrelab.ir.types import DType


def _filled(name: str, like: TracedArray, shape: Any, value: Any, dtype: DType) -> TracedArray:
    formula = Formula(like.recorder, np.broadcast_shapes(shape))
    if np.broadcast_shapes(formula.shape, shape_of(value)) != formula.shape:
        raise ValueError(f"a fill of shape {shape_of(value)} does not fit the shape {formula.shape}")
    array = formula.map(name, formula.read(value, dtype), dtype)
    array.storage.is_array = True
    return array


@implements(np.full_like)
def _full_like(a: TracedArray, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> TracedArray:
    return _like("full", fill_value, a, dtype, shape=shape)


@implements(np.full)
def _full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None, like: TracedArray
) -> Any:
    return _filled("full", like, shape, fill_value, promoted(fill_value) if dtype is None else requested_type(dtype))


@implements(np.zeros_like, "zeros", 0)
@implements(np.empty_like, "empty", 0)
@implements(np.ones_like, "ones", 1)
def _like(name: str, value: Any, a: TracedArray, dtype: Any = None, *, shape: Any = None) -> TracedArray:
    return _filled(name, a, a.shape if shape is None else shape, value, requested_type(dtype or a.dtype))


@implements(np.zeros, "zeros", 0)
@implements(np.empty, "empty", 0)
@implements(np.ones, "ones", 1)
def _shaped(
    name: str, value: int, shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None, like: TracedArray
) -> TracedArray:
    return _filled(name, like, shape, value, requested_type(dtype))


@implements(np.asarray)
def _asarray(a: Any, dtype: Any = None, *, like: TracedArray) -> TracedArray:
    array = lifted(a, like.recorder)
    return array if dtype is None else array.astype(dtype, copy=False)


@implements(np.array)
def _array(object: Any, dtype: Any = None, *, like: TracedArray) -> TracedArray:
    return copied(_asarray(object, dtype, like=like))


def is_zeros(array: TracedArray) -> bool:
    producer = array.storage.draft.producer
    return producer is not None and getattr(producer.action, "body", None) == ir.lit(array.type, 0)
