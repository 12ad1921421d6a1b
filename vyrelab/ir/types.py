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
    register: DType  # what a kernel computes it in: a narrow type is widened, and rounded back after each operation
    wgsl: str  # of the register
    suffix: str  # of a literal
    features: frozenset[str]  # what a device needs for it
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
    def is_narrow(self) -> bool:
        """Whether several share a word of storage."""
        return self.register is not self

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
    name: str,
    numpy: type,
    wgsl: tuple[str, str] | DType,
    suffix: str = "",
    storage: DType | None = None,
    features: tuple[str, ...] = (),
) -> DType:
    """`wgsl` spells the scalar and its vector, or is the type that computes for this one."""
    size = storage.size if storage else np.dtype(numpy).itemsize
    shared = {"numpy": np.dtype(numpy), "suffix": suffix, "features": frozenset(features)}
    scalar, vector = DType(name, size=size, **shared), DType(f"{name}x4", size=LANES * size, **shared)
    scalar.scalar = vector.scalar = DTYPES[scalar] = BY_NUMPY_TYPE[scalar.numpy] = scalar
    scalar.vector = vector.vector = vector
    scalar.storage, vector.storage = storage or scalar, (storage or scalar).vector
    register = wgsl if isinstance(wgsl, DType) else scalar
    scalar.register, vector.register = register, register.vector
    scalar.wgsl, vector.wgsl = (wgsl.wgsl, wgsl.vector.wgsl) if isinstance(wgsl, DType) else wgsl
    return scalar


F32 = _row("f32", np.float32, ("f32", "vec4f"), "f")
I32 = _row("i32", np.int32, ("i32", "vec4i"), "i")
U32 = _row("u32", np.uint32, ("u32", "vec4u"), "u")
BOOL = _row("bool", np.bool_, ("bool", "vec4<bool>"), storage=U32)
BASIC = frozenset(DTYPES.values())  # WGSL's own, which are those of hand-written kernels
F16 = _row("f16", np.float16, F32)
I8, I16 = _row("i8", np.int8, I32), _row("i16", np.int16, I32)
U8, U16 = _row("u8", np.uint8, U32), _row("u16", np.uint16, U32)
# Two words, the low one first. DirectX has no 64-bit integers, and most GPUs only pretend to.
I64, U64 = _row("i64", np.int64, ("vec2u", "Long4")), _row("u64", np.uint64, ("vec2u", "Long4"))
F64 = _row("f64", np.float64, ("f64", "vec4<f64>"), "lf", features=("shader-f64", "shader-int64"))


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
    """The meaning of `cast`. Integers keep their bits.

    A float saturates into an integer, with NaN as 0. Into a narrow one it goes by way of i32, as in NumPy.
    """
    values = np.asarray(values)
    if values.dtype.kind == "f" and dtype.numpy.kind in "iu":
        whole, wide = I32 if dtype.is_narrow else dtype, np.nan_to_num(values.astype(np.float64))
        low, high = whole.bounds
        too_high = wide >= high + 1  # a float cannot hold every type's `high`
        values = np.where(too_high, high, np.where(too_high, 0, np.maximum(wide, low)).astype(whole.numpy))
    return np.asarray(values).astype(dtype.numpy, copy=False)
