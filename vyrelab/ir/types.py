"""The four scalar types, and their four-lane vectors, written "f32x4"."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import InputError, InputTypeError, VyrelabError, warn

NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "i32": np.dtype(np.int32),
    "u32": np.dtype(np.uint32),
    "bool": np.dtype(np.bool_),
}
TYPE_NAMES = {dtype: name for name, dtype in NUMPY_TYPES.items()}
ELEMENT_BYTES = 4  # on a device, a bool takes a word like the others
LANES = 4
FLOAT64_WARNING = "float64 input runs as float32. Convert it with .astype(np.float32) to silence this warning."


def scalar_of(dtype: str) -> str:
    return dtype.removesuffix("x4")


def is_vector(dtype: str) -> bool:
    return dtype.endswith("x4")


def shaped_like(scalar: str, model: str) -> str:
    """`scalar`, with as many lanes as `model`."""
    return scalar + "x4" if is_vector(model) else scalar


def convert(values: Any, dtype: str) -> Any:
    """The meaning of `cast`: a float saturates into an integer, with NaN as 0, and integers keep their bits."""
    target = NUMPY_TYPES[scalar_of(dtype)]
    values = np.asarray(values)
    if values.dtype.kind == "f" and target.kind in "iu":
        limits = np.iinfo(target)
        values = np.clip(np.nan_to_num(values.astype(np.float64)), limits.min, limits.max)
    return np.asarray(values).astype(target, copy=False)


_NARROWER = {np.dtype(np.float64): "f32", np.dtype(np.int64): "i32", np.dtype(np.uint64): "u32"}


def type_name(dtype: np.dtype[Any], what: str) -> str:
    """The type that an array of `dtype` runs as."""
    native = dtype.newbyteorder("=")
    if name := TYPE_NAMES.get(native) or _NARROWER.get(native):
        return name
    raise InputTypeError(
        f"{what[0].upper()}{what[1:]} has type {dtype}, but kernels have only float32, int32, uint32 and bool.",
        f"Convert it first, with .astype(np.{'int32' if dtype.kind in 'iu' else 'float32'}).",
    )


def as_array(given: Any, what: str) -> NDArray[Any]:
    if isinstance(given, np.ma.MaskedArray):
        raise InputTypeError(f"The mask of {what} would be lost.", "Pass its .filled(), and the mask separately.")
    try:
        return np.asarray(given)
    except VyrelabError:
        raise
    except ValueError as error:
        raise InputError(f"Cannot make an array of {what}: {error}", "Pass a rectangular array.") from None


def narrowed(given: Any, what: str, warn_of_float64: bool = True) -> NDArray[Any]:
    """An array of one of the four types. 64-bit integers must fit, and 64-bit floats are rounded."""
    array = as_array(given, what)
    target = NUMPY_TYPES[type_name(array.dtype, what)]
    if array.dtype.itemsize == 8 and array.size:
        if target.kind == "f" and warn_of_float64:
            warn(FLOAT64_WARNING)
        elif target.kind != "f":
            check_range(int(array.min()), int(array.max()), target, what)
    with np.errstate(over="ignore"):
        return array.astype(target, copy=False)


def check_range(low: int, high: int, dtype: np.dtype[Any], what: str) -> None:
    limits = np.iinfo(dtype)
    if low < limits.min or high > limits.max:
        raise InputError(
            f"The value {low if low < limits.min else high} in {what} does not fit in {dtype}, which it runs as.",
            "Shift or scale the values, or convert them with .astype(np.float32).",
        )
