"""Which type an array runs as, and which type two operands meet in. The rules are NumPy's, folded onto our types."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vyrelab.errors import InputError, InputTypeError, VyrelabError, warn
from vyrelab.ir.types import BOOL, BY_NUMPY_TYPE, F32, I32, U32, DType, type_list

FLOAT64_WARNING = "float64 input runs as float32. Convert it with .astype(np.float32) to silence this warning."
PYTHON_TYPES: dict[type, DType] = {bool: BOOL, int: I32, float: F32}
_STAND_INS = {"b": BOOL, "u": U32, "i": I32, "f": F32}  # by NumPy's kind, for its types that the table lacks
_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2}


class MixedSigns(Exception):
    """No type here holds both a signed and an unsigned operand. Each front end has its own words for the fix."""


def running_type(dtype: DTypeLike, what: str) -> DType:
    """Our type for one of NumPy's: the same if the table has it, else the usual one of its kind."""
    dtype = np.dtype(dtype)
    if found := BY_NUMPY_TYPE.get(dtype.newbyteorder("=")) or _STAND_INS.get(dtype.kind):
        return found
    raise _no_such_type(dtype, what)


def exact_type(dtype: DTypeLike, what: str) -> DType:
    """The running type of what a user supplies. A narrower one would wrap or round differently, so is refused."""
    found = running_type(dtype, what)
    if np.dtype(dtype).itemsize < found.numpy.itemsize:
        raise _no_such_type(np.dtype(dtype), what)
    return found


def common_type(strong: Iterable[DTypeLike], weak: Iterable[DType] = ()) -> DType:
    """The type in which operands meet. A `weak` one, such as a Python number, counts only if it is of a higher kind.

    >>> common_type([np.uint32], weak=[I32]), common_type([np.bool_], weak=[I32]), common_type([np.int32, np.float32])
    ('u32', 'i32', 'f32')
    """
    given = [np.dtype(each) for each in strong]
    common = running_type(np.result_type(np.bool_, *given), "the result")
    highest = max(weak, key=lambda each: (_RANKS[each.numpy.kind], each.is_signed), default=BOOL)
    if _RANKS[highest.numpy.kind] > _RANKS[common.numpy.kind]:
        return highest
    if common.is_signed and any(each.kind == "u" and each.itemsize >= common.size for each in given):
        raise MixedSigns
    return common


def float_type(dtype: DType) -> DType:
    """The type in which numbers of `dtype` are divided or averaged."""
    return dtype if dtype.is_float else F32.shaped_like(dtype)


def as_array(given: Any, what: str) -> NDArray[Any]:
    """`np.asarray`, refusing what it would lose or garble."""
    if isinstance(given, np.ma.MaskedArray):
        raise InputTypeError(f"The mask of {what} would be lost.", "Pass its .filled(), and the mask separately.")
    try:
        return np.asarray(given)
    except VyrelabError:
        raise
    except ValueError as error:
        raise InputError(f"Cannot make an array of {what}: {error}", "Pass a rectangular array.") from None


def narrowed(given: Any, what: str, warn_of_float64: bool = True) -> NDArray[Any]:
    """An array of its running type. Wider integers must fit, and wider floats are rounded."""
    array = as_array(given, what)
    if array.dtype in BY_NUMPY_TYPE:
        return array
    target = exact_type(array.dtype, what)
    if array.dtype.itemsize > target.numpy.itemsize and array.size:
        if not target.is_float:
            check_range(int(array.min()), int(array.max()), target, what)
        elif warn_of_float64:
            warn(FLOAT64_WARNING)
    with np.errstate(over="ignore"):
        return array.astype(target.numpy)


def check_range(low: int, high: int, dtype: DType, what: str) -> None:
    """Raise unless `dtype` holds the integers from `low` to `high`."""
    least, greatest = dtype.bounds
    if low < least or high > greatest:
        cause = f"The value {low if low < least else high} in {what} does not fit in {dtype.numpy}, which it runs as."
        raise InputError(cause, "Shift or scale the values, or convert them with .astype(np.float32).")


def _no_such_type(dtype: np.dtype[Any], what: str) -> VyrelabError:
    cause = f"{what[0].upper()}{what[1:]} has type {dtype}, but kernels have only {type_list('{.numpy}', joint='and')}."
    usual = I32 if dtype.kind in "iu" else F32
    return InputTypeError(cause, f"Convert it first, with .astype(np.{usual.numpy}).")
