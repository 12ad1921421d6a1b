"""Matrix, dot, outer, cross and sliding products."""

from typing import Any

import numpy as np

from vyrelab.frontend.numpy.dispatch import implements, unsupported
from vyrelab.frontend.numpy.elementwise import astype
from vyrelab.frontend.numpy.formula import (
    Formula,
    copied,
    dtype_of,
    is_number,
    lifted,
    operator,
    promoted,
    recorder_of,
    shape_of,
)
from vyrelab.frontend.numpy.operands import in_common_type
from vyrelab.frontend.numpy.reductions import reduced
from vyrelab.frontend.numpy.traced_array import TracedArray
from vyrelab.ir import syntax as ir
from vyrelab.ir.types import BOOL, F16, F32


@implements(np.matmul)
def _matmul(a: Any, b: Any, *, dtype: Any = None) -> TracedArray:
    if dtype is not None and not all(np.can_cast(dtype_of(each), dtype, "same_kind") for each in (a, b)):
        raise TypeError(f"its operands cannot be cast to {np.dtype(dtype)}")
    recorder = recorder_of(a, b)
    dtype = promoted(a, b) if dtype is None else recorder.type_for(dtype)
    a, b = (astype(lifted(each, recorder), dtype.numpy, copy=False) for each in (a, b))
    if dtype == F16:  # NumPy adds up in float32
        return astype(_matmul(astype(a, np.float32), astype(b, np.float32)), np.float16)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} cannot be multiplied")
    left = (a if a.ndim > 1 else a[None])[..., :, None, :]
    right = (b.mT if b.ndim > 1 else b[None])[..., None, :, :]
    formula = Formula.over(left, right)
    *batch, height, width, depth = formula.shape
    shape = (*batch, *(extent for extent, side in ((height, a), (width, b)) if side.ndim > 1))
    factors = formula.read(left, dtype), formula.read(right, dtype)
    body, last = operator("mul", dtype, *factors), (len(formula.shape) - 1,)
    if depth > 1 and formula.size:
        reducer = "or" if dtype == BOOL else "add"
        return formula.record(formula.op("matmul", "reduce", dtype, body, axes=last, reducer=reducer), shape)
    return reduced("matmul", formula, body, dtype, last, "add").reshape(shape)


@implements(np.dot)
def _dot(a: Any, b: Any) -> TracedArray:
    if not shape_of(a) or not shape_of(b):
        return np.multiply(*(np.asarray(each) if is_number(each) else each for each in (a, b)))  # neither is weak
    if len(shape_of(b)) > 2 and len(shape_of(a)) > 1:
        return np.tensordot(a, b, (-1, -2))  # type: ignore[return-value]
    return _matmul(a, b)


@implements(np.inner)
def _inner(a: Any, b: Any) -> TracedArray:
    return _dot(a, np.swapaxes(b, -1, -2) if len(shape_of(b)) > 1 else b)


@implements(np.vdot)
def _vdot(a: Any, b: Any) -> TracedArray:
    return _matmul(np.ravel(a), np.ravel(b))


@implements(np.vecdot)
def _vecdot(x1: Any, x2: Any, *, axis: int = -1) -> TracedArray:
    a, b = (np.moveaxis(each, axis, -1) for each in in_common_type(x1, x2))
    return _matmul(a[..., None, :], b[..., None])[..., 0, 0][()]


@implements(np.linalg.matrix_power)
def _matrix_power(a: TracedArray, n: int) -> TracedArray:
    if not isinstance(n, int | np.integer) or n < 1 or a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise unsupported("np.linalg.matrix_power, other than a square matrix's positive power,")
    if n == 1:
        return a
    half = _matrix_power(a, n // 2)
    return _matmul(_matmul(half, half), a) if n % 2 else _matmul(half, half)


@implements(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return np.multiply.outer(np.ravel(a), np.ravel(b))


@implements(np.kron)
def _kron(a: Any, b: Any) -> TracedArray:
    a, b = in_common_type(a, b)
    ndim = max(a.ndim, b.ndim)
    blocks, block = ((1,) * (ndim - each.ndim) + each.shape for each in (a, b))
    product = a.reshape([n for each in blocks for n in (each, 1)]) * b.reshape([n for each in block for n in (1, each)])
    return product.reshape([m * n for m, n in zip(blocks, block, strict=True)])


@implements(np.cross)
def _cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Any:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = in_common_type(a, b)
    a, b = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise unsupported("np.cross of vectors that do not have three components", "Write out the products.")
    return np.moveaxis(np.roll(a, -1, -1) * np.roll(b, 1, -1) - np.roll(a, 1, -1) * np.roll(b, -1, -1), -1, axisc)


@implements(np.correlate)
def _correlate(a: Any, v: Any, mode: str = "valid", name: str = "correlate") -> TracedArray:
    a, v = in_common_type(a, v)
    if a.ndim != 1 or v.ndim != 1 or not a.size or not v.size:
        raise ValueError("it takes two arrays of one axis, neither of them empty")
    if v.size > a.size:
        return copied(_correlate(v, a, mode, name)[::-1])
    overhangs = {"valid": (0, 0), "same": (v.size // 2, (v.size - 1) // 2), "full": (v.size - 1, v.size - 1)}
    if mode not in overhangs:
        raise unsupported(f"np.{name} with mode={mode!r}", f"Use one of: {', '.join(overhangs)}.")
    formula = Formula(a.recorder, (a.size - v.size + 1 + sum(overhangs[mode]), v.size))
    (start, tap), dtype = formula.coordinates, F32 if a.type == F16 else a.type
    at = start + tap - overhangs[mode][0]
    body = operator("mul", dtype, formula.read(a, dtype, [at.clamped(a.size)]), formula.read(v, dtype))
    if tests := formula.within(at, a.size):  # padding with zeros would spread a tap that is not finite
        body = ir.Select(ir.joined("and", tests), body, ir.lit(dtype, 0))
    return reduced(name, formula, body, dtype, (1,), "or" if dtype == BOOL else "add", result=a.type)


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> TracedArray:
    a, v = sorted(map(np.atleast_1d, in_common_type(a, v)), key=len, reverse=True)
    return _correlate(a, v[::-1], mode, "convolve")
