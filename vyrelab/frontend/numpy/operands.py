"""The arguments of a call that is written with other calls, as the arrays that NumPy would make of them."""

from typing import Any

import numpy as np

from vyrelab.arraylike import ArrayLike, has_own_arithmetic
from vyrelab.frontend.numpy.dispatch import stand_ins
from vyrelab.frontend.numpy.formula import dtype_of, lifted, recorder_of
from vyrelab.frontend.numpy.recorder import Recorder


def as_array(value: Any, recorder: Recorder) -> Any:
    """`np.asarray`. What is plain stays so, and work on it alone keeps all its digits."""
    is_plain = not (isinstance(value, ArrayLike) or stand_ins([value]) or has_own_arithmetic(value))
    return np.asarray(value) if is_plain else lifted(value, recorder)


def all_traced(*values: Any) -> list[Any]:
    """Traced arrays, from values of which one is traced."""
    recorder = recorder_of(values)
    return [lifted(value, recorder) for value in values]


def in_common_type(*values: Any) -> list[Any]:
    """The same, converted to the type in which they meet as arrays: Python's numbers are not weak."""
    dtype = np.result_type(*map(dtype_of, values))
    return [array.astype(dtype, copy=False) for array in all_traced(*values)]
