"""Matrix, dot and outer products."""

from typing import Any

import numpy as np

from vyrelab.frontend.numpy.dispatch import implements, unsupported
from vyrelab.frontend.numpy.elementwise import astype
from vyrelab.frontend.numpy.formula import Formula, lifted, operator, promoted, recorder_of, shape_of
from vyrelab.frontend.numpy.reductions import reduced
from vyrelab.frontend.numpy.traced_array import TracedArray
from vyrelab.ir.types import BOOL, F16


@implements(np.matmul)
def _matmul(a: Any, b: Any) -> TracedArray:
    recorder, dtype = recorder_of(a, b), promoted(a, b)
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
        return np.multiply(a, b)
    if len(shape_of(b)) > 2 and len(shape_of(a)) > 1:
        raise unsupported("np.dot with a stack of matrices on the right", "Use @, which pairs the stacks.")
    return _matmul(a, b)


@implements(np.inner)
def _inner(a: Any, b: Any) -> TracedArray:
    return _dot(a, np.swapaxes(b, -1, -2) if len(shape_of(b)) > 1 else b)


@implements(np.vdot)
def _vdot(a: Any, b: Any) -> TracedArray:
    return _matmul(np.ravel(a), np.ravel(b))


@implements(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return np.multiply.outer(np.ravel(a), np.ravel(b))
