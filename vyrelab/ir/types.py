"""The four scalar types, and their four-lane vectors, written "f32x4"."""

from typing import Any

import numpy as np

NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "i32": np.dtype(np.int32),
    "u32": np.dtype(np.uint32),
    "bool": np.dtype(np.bool_),
}
TYPE_NAMES = {dtype: name for name, dtype in NUMPY_TYPES.items()}
ELEMENT_BYTES = 4  # on a device, a bool takes a word like the others
LANES = 4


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
