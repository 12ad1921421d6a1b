"""Which type an array runs as, and which type two operands of a hand-written kernel meet in."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vyrelab.errors import InputError, InputTypeError, NumberRangeError, VyrelabError, warn
from vyrelab.ir.types import BASIC, BOOL, BY_NUMPY_TYPE, F32, F64, I32, U32, DType

FLOAT64_WARNING = "float64 input runs as float32. Pass float64=True to keep it, or convert it with .astype(np.float32)."
RANGE_WARNING = (
    "Some float64 numbers in {} are out of float32's range, and become infinite or lose their digits. "
    "Scale them, or pass float64=True."
)
PYTHON_TYPES: dict[type, DType] = {bool: BOOL, int: I32, float: F32}  # in a hand-written kernel
_BASIC_OF_KIND = {dtype.numpy.kind: dtype for dtype in BASIC}
_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2}


class MixedSigns(Exception):
    """No type of a hand-written kernel holds both a signed and an unsigned operand."""


def running_type(dtype: DTypeLike, float64: bool) -> DType | None:
    """Our type for one of NumPy's, if it is of real numbers. Without `float64`, no float is wider than float32."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f" and dtype.itemsize >= F64.size:
        return F64 if float64 else F32
    return BY_NUMPY_TYPE.get(dtype if dtype.isnative else dtype.newbyteorder("="))


def basic_type(dtype: np.dtype[Any]) -> DType:
    """The type of that kind that hand-written kernels have."""
    return _BASIC_OF_KIND[dtype.kind]


def common_type(strong: Iterable[DTypeLike], weak: Iterable[DType] = ()) -> DType:
    """The basic type in which operands meet. A `weak` one, such as a Python number, counts only if of a higher kind.

    >>> common_type([np.uint32], weak=[I32]), common_type([np.bool_], weak=[I32]), common_type([np.int32, np.float32])
    ('u32', 'i32', 'f32')
    """
    given = [np.dtype(each) for each in strong]
    common = basic_type(np.result_type(np.bool_, *given))
    highest = max(weak, key=lambda each: (_RANKS[each.numpy.kind], each.is_signed), default=BOOL)
    if _RANKS[highest.numpy.kind] > _RANKS[common.numpy.kind]:
        return highest
    if common.is_signed and U32.numpy in given:
        raise MixedSigns
    return common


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


def required_type(dtype: np.dtype[Any], float64: bool, what: str) -> DType:
    """`running_type`, where nothing else will do."""
    if (found := running_type(dtype, float64)) is None:
        cause = f"{what[0].upper()}{what[1:]} has type {dtype}, but kernels have only bools, integers and real floats."
        raise InputTypeError(cause, "Convert it first, with .astype(np.float32).")
    return found


def narrowed(array: NDArray[Any], dtype: DType, what: str) -> NDArray[Any]:
    """An array as a type of its own kind. Integers must fit, and floats that leave the range are warned of."""
    if array.dtype == dtype.numpy:
        return array
    if array.size and not dtype.is_float:
        check_range(int(array.min()), int(array.max()), dtype, what)
    trouble: list[str] = []
    with np.errstate(over="call", under="call", invalid="ignore", call=lambda kind, _: trouble.append(kind)):
        result = array.astype(dtype.numpy)
    if trouble:
        warn(RANGE_WARNING.format(what))
    return result


def check_range(low: int, high: int, dtype: DType, what: str) -> None:
    """Raise unless `dtype` holds the integers from `low` to `high`."""
    least, greatest = dtype.bounds
    if low < least or high > greatest:
        cause = f"The value {low if low < least else high} in {what} does not fit in {dtype.numpy}."
        raise NumberRangeError(cause, "Shift or scale the values, or convert the other operands to a wider type.")
