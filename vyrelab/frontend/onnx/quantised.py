"""The integers of a quantised model, with a scale and a zero for all of an array or for each place on an axis."""

from typing import Any

import numpy as np
import onnx
from numpy.lib.array_utils import normalize_axis_index

from vyrelab.frontend.onnx.arithmetic import Array, by_channel, like, widened
from vyrelab.frontend.onnx.table import operator
from vyrelab.ir.types import BY_NUMPY_TYPE


def _along(values: Array, x: Array, axis: int) -> Array:
    return values.reshape(()) if values.size == 1 else by_channel(values, x, normalize_axis_index(axis, x.ndim))


@operator("QuantizeLinear")
def _quantised(x: Array, scale: Array, zero: Array = None, *, axis: int = 1, output_dtype: int = 0, **rest: int) -> Any:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(output_dtype or onnx.TensorProto.UINT8) if zero is None else zero.dtype
    if rest.get("block_size") or rest.get("precision") or dtype not in BY_NUMPY_TYPE or dtype.kind == "f":
        return NotImplemented
    steps = widened(np.rint(like(scale, x) / _along(scale, x, axis)))
    steps = steps if zero is None else steps + like(steps, _along(zero, x, axis))
    return np.clip(steps, *BY_NUMPY_TYPE[dtype].bounds).astype(dtype)


@operator("DequantizeLinear")
def _dequantised(x: Array, scale: Array, zero: Array = None, *, axis: int = 1, **rest: int) -> Array:
    if any(rest.values()):
        return NotImplemented
    steps = _less(x, None if zero is None else _along(zero, x, axis))
    return like(scale, steps.astype(np.float32) * _along(scale, x, axis))


@operator("MatMulInteger")
def _integer_product(a: Array, b: Array, a_zero: Array = None, b_zero: Array = None) -> Array:
    by_row = a_zero[:, None] if a_zero is not None and a_zero.ndim == 1 and a.ndim > 1 else a_zero
    return _less(a, by_row) @ _less(b, b_zero)


def _less(x: Array, zero: Array) -> Array:
    return x.astype(np.int32) if zero is None else x.astype(np.int32) - zero
