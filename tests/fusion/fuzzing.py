"""What the fuzzers of NumPy programs share."""

import linecache

import numpy as np

from vyrelab.ir.types import DTYPES, F64
from vyrelab.runtime.devices import lacked_type

REFUSED = ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError, MemoryError  # by NumPy, of a bad draw


def uses_float64(seed, device):
    return seed % 4 == 3 and not lacked_type([F64], device)


def types(float64):
    return [dtype.numpy for dtype in DTYPES.values() if float64 or dtype != F64]


def is_exact(array):
    """Whether any floats are small multiples of 1/4, so that no step rounds and no comparison can go either way."""
    finite = array[np.isfinite(array)] if array.dtype.kind == "f" else np.zeros(0)
    return (np.abs(finite) <= 64).all() and (finite * 4 % 1 == 0).all()


def compiled(source, **names):
    """The namespace that `source` leaves. Tracebacks show its lines."""
    path = f"<fuzzed {hash(source):x}>"
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    namespace = {"np": np, **names}
    exec(compile(source, path, "exec"), namespace)
    return namespace


def assert_same(found, right, float64, what, rtol=0.0):
    found, right = np.asarray(found), np.asarray(right)
    dtype = np.dtype(np.float32) if right.dtype == np.float64 and not float64 else right.dtype
    assert (found.dtype, found.shape) == (dtype, right.shape), what
    if dtype.kind == "f":
        np.testing.assert_allclose(found, right, rtol, rtol / 10, err_msg=what)
    else:
        np.testing.assert_array_equal(found, right, err_msg=what)
