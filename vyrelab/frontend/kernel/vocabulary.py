"""The names of vyrelab.lang. The compiler recognises these functions in a kernel's source, and never calls them."""

# mypy: disable-error-code="empty-body"

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, cast

import numpy as np

from vyrelab.errors import InputError, InputTypeError, UnsupportedError
from vyrelab.ir.operators import NUMBER
from vyrelab.ir.promotion import PYTHON_TYPES
from vyrelab.ir.syntax import Access
from vyrelab.ir.types import BASIC, DType, type_list

if TYPE_CHECKING:  # to a type checker, a kernel is arithmetic on Python's own numbers
    f32 = float
    i32 = int
    u32 = int
else:
    f32, i32, u32 = np.float32, np.int32, np.uint32

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Shape = tuple[int, ...]
Position = int | tuple[int, ...]


@dataclass(frozen=True)
class ArrayType:
    """What `Read[f32]` and its kin evaluate to."""

    access: Access
    dtype: DType
    shape: Shape | None


def written_type(written: Any) -> DType | None:
    """The type meant by `f32`, `bool`, a NumPy dtype and so on."""
    if isinstance(written, type) and issubclass(written, np.number | np.bool_):
        return next((dtype for dtype in BASIC if dtype.numpy.type is written), None)
    if isinstance(written, np.dtype):
        return written_type(written.type)
    return PYTHON_TYPES.get(written) if isinstance(written, type) else None


def required_type(written: Any) -> DType:
    if (name := written_type(written)) is None:
        raise InputTypeError(f"A kernel has no type {written!r}.", f"Use bool, {type_list('k.{}', NUMBER & BASIC)}.")
    return name


def as_shape(size: Any) -> Shape:
    try:
        shape = tuple(map(operator.index, size if isinstance(size, tuple | list) else (size,)))
    except TypeError:
        raise InputTypeError(f"A size cannot be {size!r}.", "Give an integer, or a tuple of them.") from None
    if min(shape, default=0) < 0:
        raise InputError(f"The size {size} is negative.", "Give a count of elements.")
    return shape


class Array(Generic[T]):
    """A kernel's array: flat to `a[i]` and `len(a)`, and shaped to `a[i, j]`. Out of range, a load gives 0."""

    _access: ClassVar[Access]
    shape: Shape
    size: int

    def __class_getitem__(cls, item: Any) -> Any:
        element, *extents = item if isinstance(item, tuple) else (item,)
        if cls is Array or isinstance(element, TypeVar):
            return super().__class_getitem__(item)  # type: ignore[misc]
        shape = as_shape(extents[0] if len(extents) == 1 else extents) if extents else None
        return ArrayType(cls._access, required_type(element), shape)

    if TYPE_CHECKING:

        def __getitem__(self, index: Position) -> T: ...
        def __setitem__(self, index: Position, value: T) -> None: ...
        def __len__(self) -> int: ...


class Read(Array[T]):
    """An input: `Read[f32]`, or with a fixed size, `Read[f32, 256]` or `Read[f32, 16, 16]`."""

    _access = "read"


class Write(Array[T]):
    """An output."""

    _access = "write"


class ReadWrite(Array[T]):
    """An array that is updated in place."""

    _access = "read_write"


def _intrinsic(signature: F) -> F:
    @functools.wraps(signature)
    def outside(*arguments: Any, **keywords: Any) -> Any:
        cause = f"{signature.__name__}() has a meaning only inside a kernel."
        raise UnsupportedError(cause, "Put @vl.kernel on the function that uses it.")

    return cast(F, outside)


@_intrinsic
def workgroup_array(dtype: Any, shape: Position) -> Array[Any]:
    """Zeros, shared by the invocations of one workgroup."""


@_intrinsic
def private_array(dtype: Any, shape: Position) -> Array[Any]:
    """Zeros, for one invocation alone."""


@_intrinsic
def scratch_array(dtype: Any, shape: Position) -> Array[Any]:
    """Zeros in storage, shared by the whole grid for one run."""


@_intrinsic
def invocation_id(axis: int = 0) -> int:
    """This invocation's position in the grid."""


@_intrinsic
def workgroup_id(axis: int = 0) -> int:
    """This workgroup's position in the grid."""


@_intrinsic
def local_id(axis: int = 0) -> int:
    """This invocation's position in its workgroup."""


@_intrinsic
def grid_size(axis: int = 0) -> int:
    """How many invocations the grid has along `axis`."""


@_intrinsic
def workgroup_size(axis: int = 0) -> int:
    """How many invocations a workgroup has along `axis`. It is a constant."""


@_intrinsic
def barrier() -> None:
    """Wait for the whole workgroup, and see what it wrote. All of its invocations must get here."""


@_intrinsic
def grid_barrier() -> None:
    """Wait for the whole grid, and see what it wrote. This splits the kernel into dispatches."""


@_intrinsic
def atomic_add(array: Array[int], index: Position, value: int) -> int:
    """Add `value` to an element, and give the old one."""


@_intrinsic
def atomic_and(array: Array[int], index: Position, value: int) -> int:
    """Keep only the bits of `value` in an element, and give the old one."""


@_intrinsic
def atomic_or(array: Array[int], index: Position, value: int) -> int:
    """Set the bits of `value` in an element, and give the old one."""


@_intrinsic
def atomic_xor(array: Array[int], index: Position, value: int) -> int:
    """Flip the bits of `value` in an element, and give the old one."""


@_intrinsic
def atomic_min(array: Array[int], index: Position, value: int) -> int:
    """Lower an element to `value`, and give the old one."""


@_intrinsic
def atomic_max(array: Array[int], index: Position, value: int) -> int:
    """Raise an element to `value`, and give the old one."""


@_intrinsic
def atomic_exchange(array: Array[int], index: Position, value: int) -> int:
    """Replace an element, and give the old one."""


@_intrinsic
def atomic_compare_exchange(array: Array[int], index: Position, expected: int, value: int) -> int:
    """Replace an element if it equals `expected`, and give the old one."""


@_intrinsic
def subgroup_local_id() -> int:
    """This invocation's lane in its subgroup."""


@_intrinsic
def subgroup_size() -> int:
    """How many lanes a subgroup has on this device."""


@_intrinsic
def subgroup_ballot(condition: bool) -> int:
    """A bit for each of the first 32 lanes, set where `condition` is true."""


@_intrinsic
def subgroup_shuffle(value: T, lane: int) -> T:
    """`value`, as `lane` has it."""


@_intrinsic
def subgroup_add(value: T) -> T:
    """The sum of `value` over the active lanes."""


@_intrinsic
def fma(a: float, b: float, c: float) -> float:
    """a * b + c, as one instruction where the device has it."""


@_intrinsic
def bitcast(value: float, dtype: Any) -> Any:
    """The same 32 bits, as another type."""
