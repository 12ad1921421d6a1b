"""What traced arrays and device arrays share: every operator, method and function of NumPy's comes to one place."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:  # which cannot see the operators being added below
    from numpy.lib.mixins import NDArrayOperatorsMixin as _Operators
else:
    _Operators = object


class Window(NamedTuple):
    """Where a view lies in an array, its `memory`. `steps` and `offset` count elements."""

    memory: Any
    steps: tuple[int, ...]
    offset: int
    writeable: bool = True


class ArrayLike(_Operators):
    """An array whose elements are elsewhere."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    __array_priority__ = 1.0

    def _apply(self, call: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """What `call` would give if the arguments, of which this is one, were NumPy's arrays."""
        raise NotImplementedError

    @property
    def _is_scalar(self) -> bool:
        """Whether NumPy would have an immutable scalar here, so that `total += x` makes a new one."""
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        return np.empty(self.shape, self.dtype).strides

    @property
    def flags(self) -> Any:
        return np.empty(self.shape, self.dtype).flags

    base = None

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return self._apply(ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Any, _types: Any, args: Any, kwargs: Any) -> Any:
        given = (each for arg in (*args, *kwargs.values()) for each in (arg if type(arg) in (list, tuple) else [arg]))
        if function in _TAKE_LIKE and not any(each is self for each in given):  # NumPy has taken it out
            kwargs = {**kwargs, "like": self}
        return self._apply(function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in _PROPERTIES:
            return self._apply(_PROPERTIES[name], (self,), {})
        if name.startswith("_") or not callable(method := getattr(np.ndarray, name, None)):
            raise AttributeError(f"An array has no attribute {name!r}.")
        return lambda *args, **kwargs: self._apply(method, (self, *args), kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self._apply(operator.getitem, (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        self._apply(operator.setitem, (self, key, value), {})

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A 0-dimensional array has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __round__(self, ndigits: int | None = None) -> Any:
        return self.round(ndigits or 0)


def flat(array: Any) -> Any:
    """`array.flat`, as an array: a view where there can be one, and else a copy that refuses writes."""
    try:
        return np.reshape(array, -1, copy=False)
    except ValueError:
        return np.broadcast_to(array.ravel(), array.size)


def has_own_arithmetic(value: Any) -> bool:
    """Whether it is an array whose operations differ from a plain one's: labelled, sparse, masked or a matrix."""
    kind = type(value)
    return hasattr(kind, "to_numpy") or hasattr(kind, "tocsr") or issubclass(kind, np.matrix | np.ma.MaskedArray)


_TAKE_LIKE = {np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.empty, np.zeros, np.ones, np.full}
_PROPERTIES: dict[str, Any] = {
    "T": np.transpose,
    "mT": np.matrix_transpose,
    "real": np.real,
    "imag": np.imag,
    "flat": flat,
}
_NUMBERS, _SEQUENCES = (int, float), (list, tuple, str, bytes)


def _add_operator(name: str, ufunc: np.ufunc, reflects: bool = True) -> None:
    builtin = divmod if name == "divmod" else getattr(operator, f"__{name}__")

    def call_for(other: Any) -> Any:
        return builtin if type(other) not in _NUMBERS and has_own_arithmetic(other) else ufunc

    def repeats(self: ArrayLike, other: Any) -> bool:
        """Whether this is a sequence times an integer scalar, which NumPy leaves to the sequence."""
        return name == "mul" and isinstance(other, _SEQUENCES) and self._is_scalar and self.dtype.kind in "iu"

    def reflected(self: ArrayLike, other: Any) -> Any:
        return NotImplemented if repeats(self, other) else self._apply(call_for(other), (other, self), {})

    def forward(self: ArrayLike, other: Any) -> Any:
        if getattr(type(other), "__array_ufunc__", True) is None or repeats(self, other):
            return NotImplemented
        if name == "pow" and type(other) is int and other == 2 and self.dtype == bool:  # NumPy's shortcut gives int8
            return self._apply(np.square, (self,), {})
        return self._apply(call_for(other), (self, other), {})

    def in_place(self: ArrayLike, other: Any) -> Any:
        return forward(self, other) if self._is_scalar else self._apply(ufunc, (self, other), {"out": (self,)})

    setattr(ArrayLike, f"__{name}__", forward)
    if reflects:
        setattr(ArrayLike, f"__r{name}__", reflected)
        setattr(ArrayLike, f"__i{name}__", in_place)


for _name, _ufunc in {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "matmul": np.matmul,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "divmod": np.divmod,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}.items():
    _add_operator(_name, _ufunc)
for _name, _ufunc in {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}.items():
    _add_operator(_name, _ufunc, reflects=False)
for _name, _ufunc in {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}.items():
    setattr(ArrayLike, f"__{_name}__", lambda self, ufunc=_ufunc: self._apply(ufunc, (self,), {}))
