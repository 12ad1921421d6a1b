"""The types of kernels: one table, with a row for each scalar."""

from __future__ import annotations

from collections.abc import Container
from typing import Any, Self

import numpy as np

LANES = 4
DTYPES: dict[str, DType] = {}  # the scalars, by name
BY_NUMPY_TYPE: dict[np.dtype[Any], DType] = {}


class DType(str):
    """A scalar type, or a vector of four such as "f32x4". It is its own name, so it compares and saves as text.

    >>> F32 == "f32", BOOL.storage, I32.vector.wgsl
    (True, 'u32', 'vec4i')
    """

    numpy: np.dtype[Any]  # of one lane
    size: int  # the bytes that one takes on a device
    storage: DType  # what holds it there
    wgsl: str
    suffix: str  # of a literal
    feature: str | None  # what a device needs for it
    scalar: DType
    vector: DType

    def __new__(cls, name: str, **facts: Any) -> Self:
        dtype = super().__new__(cls, name)
        vars(dtype).update(facts)
        return dtype

    def __reduce__(self) -> tuple[Any, ...]:
        return type_named, (str(self),)

    @property
    def is_float(self) -> bool:
        return self.numpy.kind == "f"

    @property
    def is_signed(self) -> bool:
        """Whether it is a signed integer."""
        return self.numpy.kind == "i"

    @property
    def is_unsigned(self) -> bool:
        return self.numpy.kind == "u"

    @property
    def is_vector(self) -> bool:
        return self is self.vector

    @property
    def bits(self) -> int:
        """The width of one lane's values."""
        return 8 * self.numpy.itemsize

    @property
    def bounds(self) -> tuple[Any, Any]:
        """The least and the greatest number that it holds."""
        return (-np.inf, np.inf) if self.is_float else (int(np.iinfo(self.numpy).min), int(np.iinfo(self.numpy).max))

    def shaped_like(self, model: DType) -> DType:
        """This type, with as many lanes as `model`."""
        return self.vector if model.is_vector else self.scalar


def _row(
    name: str, numpy: type, size: int, suffix: str, storage: DType | None = None, feature: str | None = None
) -> DType:
    shared = {"numpy": np.dtype(numpy), "suffix": suffix, "feature": feature}
    scalar = DType(name, size=size, wgsl=name, **shared)
    spelling = f"vec4{suffix}" if len(suffix) == 1 else f"vec4<{name}>"
    vector = DType(f"{name}x4", size=LANES * size, wgsl=spelling, **shared)
    scalar.scalar = vector.scalar = DTYPES[scalar] = BY_NUMPY_TYPE[scalar.numpy] = scalar
    scalar.vector = vector.vector = vector
    scalar.storage, vector.storage = storage or scalar, (storage or scalar).vector
    return scalar


F32 = _row("f32", np.float32, size=4, suffix="f")
I32 = _row("i32", np.int32, size=4, suffix="i")
U32 = _row("u32", np.uint32, size=4, suffix="u")
BOOL = _row("bool", np.bool_, size=4, suffix="", storage=U32)


def type_named(name: str) -> DType:
    """The scalar or the vector of this name."""
    return DTYPES.get(name) or DTYPES[name.removesuffix("x4")].vector


def type_list(form: str, among: Container[str] = DTYPES, joint: str = "or") -> str:
    """Two or more types for a message, each formatted with `form`.

    >>> type_list("k.{}", {U32, I32, F32}), type_list("{.numpy}", {F32, BOOL}, "and")
    ('k.f32, k.i32 or k.u32', 'float32 and bool')
    """
    *names, last = (form.format(dtype) for dtype in DTYPES.values() if dtype in among)
    return f"{', '.join(names)} {joint} {last}"


class Typed:
    """A frozen record whose `dtype` may be given by name, as files give it. The checks report an unknown one."""

    def __post_init__(self) -> None:
        if type(name := vars(self)["dtype"]) is str:
            vars(self)["dtype"] = DTYPES.get(name, name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        Typed.__post_init__(self)


def convert(values: Any, dtype: DType) -> Any:
    """The meaning of `cast`: a float saturates into an integer, with NaN as 0, and integers keep their bits."""
    values = np.asarray(values)
    if values.dtype.kind == "f" and dtype.numpy.kind in "iu":
        values = np.clip(np.nan_to_num(values.astype(np.float64)), *dtype.bounds)
    return np.asarray(values).astype(dtype.numpy, copy=False)
