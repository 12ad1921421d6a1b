"""The stand-in for an array while a function is traced. NumPy hands it every call, through its dispatch protocols.

As in NumPy, an array is a strided view of a storage. A write gives the storage a new value, which every view of it then
sees; the graph itself never changes a value in place.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from vyrelab.errors import InputError, InputTypeError, OutOfRangeError, UnsupportedError, VyrelabError
from vyrelab.frontend.numpy.recorder import Draft, Recorder, refusal
from vyrelab.ir.index import Index, axis, row_major_strides, strided, total
from vyrelab.ir.types import DType

F = TypeVar("F", bound=Callable[..., Any])

# NumPy function, ufunc method (by name), "getitem" or "setitem" -> how to trace it. See `implements`.
CALLS: dict[Any, partial[Any]] = {}
METHODS = {  # those that do what the NumPy function of the same name does
    *("sum", "prod", "min", "max", "mean", "var", "std", "any", "all", "argmin", "argmax", "cumsum", "cumprod"),
    *("ravel", "squeeze", "swapaxes", "diagonal", "trace", "repeat", "take", "dot", "round", "copy"),
}
_INSTEAD = {
    "sort": "Sort outside the traced function.",
    "argsort": "Sort outside the traced function.",
    "median": "Take the median outside the traced function.",
    "einsum": "Write it with @, or as a product of broadcast arrays and a sum.",
    "nonzero": "The shape of a result cannot depend on data: keep the mask, and use np.where(mask, a, b).",
    "unique": "The shape of a result cannot depend on data: do this outside the traced function.",
}


def implements(call: Any, *leading: Any) -> Callable[[F], F]:
    """Register how `call` is traced. The function gets `leading` ahead of the call's own arguments."""

    def register(function: F) -> F:
        CALLS[call] = partial(function, *leading)
        return function

    return register


def unsupported(call: str, fix: str | None = None) -> VyrelabError:
    general = "Write it with the calls in docs/numpy.md, as a @vl.kernel, or outside the traced function."
    return refusal(UnsupportedError, f"{call} cannot be traced.", fix or _INSTEAD.get(call.split(".")[-1], general))


def ufunc_name(ufunc: np.ufunc) -> str:
    return f"np.{ufunc.__name__}" if hasattr(np, ufunc.__name__) else ufunc.__name__


_signature = cache(inspect.signature)


def dispatch(call: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    if call not in CALLS:
        raise unsupported(name)
    implementation = CALLS[call]
    parameters = _signature(implementation).parameters
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    out = kwargs.pop("out", None) if "out" not in parameters and not takes_any else None
    if unknown := [key for key in kwargs if key not in parameters and not takes_any]:
        raise unsupported(f"{name} with {unknown[0]}=", f"Write what {unknown[0]}= does with other calls.")
    try:
        result = implementation(*args, **kwargs)
        return result if out is None else CALLS["out"](out, result)
    except VyrelabError:
        raise
    except (ValueError, IndexError, TypeError, OverflowError) as error:  # NumPy's own checks of shapes, axes and types
        if error.__traceback__ and not error.__traceback__.tb_next:  # the arguments did not even bind
            raise unsupported(f"{name} with these arguments", "Pass options by keyword, or leave them out.") from None
        kinds = {IndexError: OutOfRangeError, TypeError: InputTypeError}
        kind = next((ours for builtin, ours in kinds.items() if isinstance(error, builtin)), InputError)
        raise refusal(kind, f"{name}: {error}", "Check the shapes, axes and types of its arguments.") from error


@dataclass
class Storage:
    """The memory behind traced arrays. Its element "i" is element `index` of `draft`, so a roll is only an index."""

    draft: Draft
    shape: tuple[int, ...]
    index: Index
    is_array: bool = False  # even with no axes, where an operation would have given an immutable scalar

    @staticmethod
    def holding(draft: Draft, shape: tuple[int, ...]) -> Storage:
        return Storage(draft, shape, axis("i", math.prod(shape)))


@dataclass(eq=False, repr=False)
class TracedArray(NDArrayOperatorsMixin):
    """An array while its function is traced: a view of a storage. `steps` and `offset` count elements."""

    recorder: Recorder
    storage: Storage
    shape: tuple[int, ...]
    steps: tuple[int, ...]
    offset: int = 0
    writeable: bool = True

    @staticmethod
    def whole(recorder: Recorder, storage: Storage) -> TracedArray:
        return TracedArray(recorder, storage, storage.shape, row_major_strides(storage.shape))

    @property
    def type(self) -> DType:
        return self.storage.draft.value.dtype

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.numpy

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> TracedArray:
        return self.transpose()

    @property
    def mT(self) -> TracedArray:
        return self.swapaxes(-1, -2)

    def index_at(self, coordinates: Sequence[Index]) -> Index:
        """Which element of the storage's value lies at `coordinates`."""
        place = total((position * step for position, step in zip(coordinates, self.steps, strict=True)), self.offset)
        return self.storage.index.substitute(i=place)

    def index_over(self, shape: tuple[int, ...]) -> Index:
        """Which element of the storage's value lies at position "i" of a shape that this broadcasts to."""
        steps = [0 if extent == 1 else step for step, extent in zip(self.steps, self.shape, strict=True)]
        place = strided(axis("i", math.prod(shape)), shape, (*[0] * (len(shape) - self.ndim), *steps), self.offset)
        return self.storage.index.substitute(i=place)

    def viewed(self, make_view: Callable[[Any], Any]) -> Any:
        """A view, or several. NumPy takes them of memory that is never touched, and their layout is read off."""
        memory = np.empty(max(1, math.prod(self.storage.shape)), np.uint8)
        steps, offset = (self.steps, self.offset) if self.size else ((0,) * self.ndim, 0)
        stand_in = np.ndarray(self.shape, np.uint8, memory, offset, steps)

        def adopted(view: Any) -> TracedArray:
            start = view.ctypes.data - memory.ctypes.data if view.size else 0
            writeable = self.writeable and view.flags.writeable
            return replace(self, shape=view.shape, steps=view.strides, offset=start, writeable=writeable)

        views = make_view(stand_in)
        return adopted(views) if isinstance(views, np.ndarray) else type(views)(map(adopted, views))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(not isinstance(each, TracedArray) and hasattr(each, "selected_by") for each in inputs):
            return NotImplemented
        name = ufunc_name(ufunc) + ("" if method == "__call__" else f".{method}")
        if ufunc in CALLS and method == "__call__":
            return dispatch(ufunc, name, *inputs, **kwargs)
        return dispatch(method, name, ufunc, *inputs, **kwargs)

    def __array_function__(self, function: Any, _types: Any, args: Any, kwargs: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".replace("numpy", "np")
        if "like" in _signature(CALLS.get(function, unsupported)).parameters:
            kwargs = {**kwargs, "like": self}
        return dispatch(function, name, *args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__ or name not in self.__dataclass_fields__:
            raise unsupported(f"Setting .{name}", "Write x = x.reshape(...) for a shape, and x[...] = for elements.")
        self.__dict__[name] = value

    def __round__(self, ndigits: int | None = None) -> TracedArray:
        return self.round(ndigits or 0)

    def __format__(self, _spec: str) -> str:
        return repr(self)

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise unsupported(f"ndarray.{name}")
        raise AttributeError(f"An array has no attribute {name!r}.")

    def reshape(self, *shape: Any, **kwargs: Any) -> TracedArray:
        return dispatch(np.reshape, "reshape", self, shape[0] if len(shape) == 1 else shape, **kwargs)

    def transpose(self, *axes: Any) -> TracedArray:
        return dispatch(np.transpose, "transpose", self, axes[0] if len(axes) == 1 else axes or None)

    def astype(self, dtype: Any, **kwargs: Any) -> TracedArray:
        return dispatch(np.astype, "astype", self, dtype, **kwargs)

    def clip(self, min: Any = None, max: Any = None, **kwargs: Any) -> TracedArray:
        return dispatch(np.clip, "clip", self, min, max, **kwargs)

    def flatten(self, order: str = "C") -> TracedArray:
        return self.ravel(order).copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getitem__(self, key: Any) -> Any:
        return dispatch("getitem", "Indexing", self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        dispatch("setitem", "Assignment", self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise refusal(InputTypeError, "A 0-dimensional array has no length.", "Use it as a scalar.")
        return self.shape[0]

    def __iter__(self) -> Iterator[TracedArray]:
        return (self[k] for k in range(len(self)))

    def __copy__(self, _memo: Any = None) -> TracedArray:
        return self.copy()

    __deepcopy__ = __copy__

    def _refuse(self, cause: str, fix: str) -> NoReturn:
        self.recorder.last_refusal = refusal(UnsupportedError, cause, fix)
        raise self.recorder.last_refusal

    def __bool__(self) -> NoReturn:
        self._refuse(
            "Python cannot branch on a traced value, which is not known until the kernel runs.",
            "Write np.where(condition, a, b) for `if`, np.maximum for max, and & or | for `and` or `or`.",
        )

    def __array__(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        self._refuse(
            "A traced value cannot become a plain array or number, be written into one, or index one.",
            "Make the array with np.zeros_like(x) or np.zeros(shape, like=x), and look up in "
            "np.asarray(table, like=x). Join with np.stack. Leave out np.asarray, float and math.* on what is traced.",
        )

    def __index__(self) -> NoReturn:
        self._refuse(
            "A traced value cannot set a shape, a slice, a shift or a range, or index a list or a plain array.",
            "Compare it with np.arange to get a mask or indices, and look up in np.asarray(table, like=x).",
        )

    __float__ = __int__ = __complex__ = item = tolist = __array__

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(self.shape)}>"


def _in_place(name: str) -> Callable[[TracedArray, Any], Any]:
    """An in-place operator. Where NumPy would have given an immutable scalar, `total += x` makes a new one."""

    def method(self: TracedArray, other: Any) -> Any:
        is_scalar = not self.storage.shape and not self.storage.is_array
        return getattr(NDArrayOperatorsMixin, f"__{'' if is_scalar else 'i'}{name}__")(self, other)

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    setattr(TracedArray, f"__i{_name}__", _in_place(_name))
