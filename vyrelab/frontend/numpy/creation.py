"""New arrays that are like traced ones, or made of them. Those that are not start on the host: see host.py."""

from typing import Any

import numpy as np

from vyrelab.frontend.numpy.dispatch import implements, unsupported
from vyrelab.frontend.numpy.formula import copied, dtype_of, filled, lifted, recorder_of, shape_of
from vyrelab.frontend.numpy.recorder import Recorder
from vyrelab.frontend.numpy.traced_array import TracedArray
from vyrelab.ir import syntax as ir


def _filled(name: str, recorder: Recorder, shape: Any, value: Any, dtype: Any) -> TracedArray:
    shape = np.broadcast_shapes(shape if isinstance(shape, tuple | list) or np.ndim(shape) else (shape,))
    if np.broadcast_shapes(shape, shape_of(value)) != shape:
        raise ValueError(f"a fill of shape {shape_of(value)} does not fit the shape {shape}")
    return filled(name, recorder, shape, value, recorder.type_for(dtype))


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> TracedArray:
    recorder = recorder_of(a, fill_value, shape)
    return _filled("full", recorder, shape_of(a) if shape is None else shape, fill_value, dtype or dtype_of(a))


@implements(np.full)
def _full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None, like: Any = None
) -> Any:
    return _filled("full", recorder_of(shape, fill_value, like), shape, fill_value, dtype or dtype_of(fill_value))


@implements(np.zeros_like, "zeros", 0)
@implements(np.empty_like, "empty", 0)
@implements(np.ones_like, "ones", 1)
def _like(name: str, value: Any, a: Any, dtype: Any = None, *, shape: Any = None) -> TracedArray:
    return _filled(name, recorder_of(a, shape), shape_of(a) if shape is None else shape, value, dtype or dtype_of(a))


@implements(np.zeros, "zeros", 0)
@implements(np.empty, "empty", 0)
@implements(np.ones, "ones", 1)
def _shaped(
    name: str, value: int, shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None, like: Any = None
) -> TracedArray:
    return _filled(name, recorder_of(shape, like), shape, value, dtype)


@implements(np.asarray)
@implements(np.asanyarray)
def _asarray(
    a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None, like: Any = None
) -> TracedArray:
    if order not in (None, "C", "K", "A"):
        raise unsupported(f"order={order!r}")
    array = lifted(a, recorder_of(a, like))
    array = array if dtype is None else array.astype(dtype, copy=False)
    if copy or array._is_scalar or (order == "C" and array.steps != copied(array).steps):
        array = copied(array)
        array.storage.is_array = True
    return array


@implements(np.ascontiguousarray)
def _contiguous(a: Any, dtype: Any = None, *, like: Any = None) -> TracedArray:
    return _array(a, dtype, copy=None, order="C", ndmin=1, like=like)


@implements(np.array)
def _array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = None, ndmin: int = 0, like: Any = None
) -> TracedArray:
    array = _asarray(object, dtype, order, copy=copy, like=like)
    return array[(None,) * (ndmin - array.ndim) + (...,)] if ndmin > array.ndim else array


def is_zeros(array: TracedArray) -> bool:
    producer = array.storage.draft.producer
    action = producer and producer.action
    return getattr(action, "kind", None) == "map" and getattr(action, "body", None) == ir.lit(array.type, 0)
