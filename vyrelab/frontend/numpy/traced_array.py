"""The stand-in for an array while a function is traced.

As in NumPy, an array is a strided view of a storage. A write gives the storage a new value, which every view of it then
sees; the graph itself never changes a value in place.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import UnsupportedError
from vyrelab.frontend.numpy.dispatch import CALLS, NumpyCall, StandIn, dispatch
from vyrelab.frontend.numpy.drafts import Draft, serials
from vyrelab.frontend.numpy.recorder import ACTIVE, Recorder, refusal
from vyrelab.ir.index import Index, axis, row_major_strides, strided, total
from vyrelab.ir.types import DType

_NOT_BRANCHING = (
    "Write np.where(condition, a, b) for `if`, vl.loop with until= for `while`, np.maximum for max, "
    "and & or | for `and` or `or`."
)
_NOT_INDEXING = "Compare it with np.arange to get a mask or indices."
_NOT_SELECTING = "Reduce it, or assign it to y[mask]; or keep the full shape, with np.where(mask, x, other)."
_NOT_SHOWING = "Return it, or keep it in a list, and show it after the call."
_NOT_CONVERTING = "Leave out float and math.* on what is traced, and write into arrays that the function makes."


@dataclass(eq=False)
class Storage:
    """The memory behind traced arrays. Its element "i" is element `index` of `draft`, so a roll is only an index.

    Or else it is a NumPy array on the `host`: one that the function made and has written nothing traced into, or, if
    it is `from_data`, one of a type that has no kernels.
    """

    draft: Draft
    shape: tuple[int, ...]
    index: Index
    is_array: bool = False  # even with no axes, where an operation would have given an immutable scalar
    host: Any = None
    from_data: bool = False
    small_writes: list[Any] = field(default_factory=list)  # since the last large one
    origin: tuple[Any, tuple[Any, ...]] | None = (
        None  # the array and the traced integers of which NumPy has a view here
    )
    picked: WeakSet[Storage] | None = None  # those whose origin is here
    strides: tuple[int, ...] | None = None  # in bytes, of an argument that is not C-contiguous
    is_narrowed: bool | None = None  # whether NumPy has float64 here; known of arguments and conversions
    serial: int = field(default_factory=serials.__next__)

    @property
    def is_in_order(self) -> bool:
        return self.draft.count == math.prod(self.shape) and self.index == axis("i", self.draft.count)

    @staticmethod
    def holding(draft: Draft, is_array: bool = False) -> Storage:
        return Storage(draft, draft.shape, axis("i", draft.count), is_array)


class TracedArray(StandIn):
    """An array while its function is traced: a view of a storage. `steps` and `offset` count elements."""

    storage: Storage
    steps: tuple[int, ...]
    offset: int
    writeable: bool

    def __init__(
        self,
        recorder: Recorder,
        storage: Storage,
        shape: tuple[int, ...],
        steps: tuple[int, ...],
        offset: int = 0,
        writeable: bool = True,
    ) -> None:
        vars(self).update(
            recorder=recorder, storage=storage, shape=shape, steps=steps, offset=offset, writeable=writeable
        )
        recorder.arrays[id(self)] = self

    @staticmethod
    def whole(recorder: Recorder, storage: Storage, writeable: bool = True) -> TracedArray:
        return TracedArray(recorder, storage, storage.shape, row_major_strides(storage.shape), 0, writeable)

    @staticmethod
    def holding(recorder: Recorder, draft: Draft) -> TracedArray:
        return TracedArray.whole(recorder, Storage.holding(draft))

    @property
    def type(self) -> DType:
        return self.storage.draft.dtype

    @property
    def dtype(self) -> np.dtype[Any]:  # type: ignore[override]
        return self.type.numpy if self.storage.host is None else self.storage.host.dtype

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(step * self.itemsize for step in self.steps)

    @property
    def flags(self) -> Any:
        return self.view_of(np.empty(max(1, math.prod(self.storage.shape)), self.dtype)).flags

    @property
    def is_ordinary(self) -> bool:
        return self.storage.host is None

    @property
    def is_known(self) -> bool:
        """Whether its elements are on the host, and using them is no break."""
        return self.storage.host is not None and (self.recorder.finished or not self.storage.from_data)

    @property
    def _is_scalar(self) -> bool:
        return not self.storage.shape and not self.storage.is_array

    def dispatched(self, call: NumpyCall, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """A call that has this, an array on the host, among its arguments."""
        return CALLS["with host arrays"](call, args, kwargs)

    def index_at(self, coordinates: Sequence[Index]) -> Index:
        """Which element of the storage's value lies at `coordinates`."""
        return _index_at(self.storage.index, self.steps, self.offset, tuple(coordinates))

    def index_over(self, shape: tuple[int, ...]) -> Index:
        """Which element of the storage's value lies at position "i" of a shape that this broadcasts to."""
        return _index_over(self.storage.index, self.shape, self.steps, self.offset, shape)

    def view_of(self, memory: NDArray[Any]) -> NDArray[Any]:
        """The same view of a contiguous array that stands for the storage."""
        steps, offset = (self.steps, self.offset) if self.size else ((0,) * self.ndim, 0)
        strides = [step * memory.itemsize for step in steps]
        view = np.ndarray(self.shape, memory.dtype, memory, offset * memory.itemsize, strides)
        view.flags.writeable = self.writeable and view.flags.writeable
        return view

    def viewed(self, make_view: Callable[[Any], Any]) -> Any:
        """A view, or several. NumPy takes them of memory that is never touched, and their layout is read off."""
        memory = np.empty(max(1, math.prod(self.storage.shape)), np.uint8)
        views = make_view(self.view_of(memory))
        if isinstance(views, np.ndarray):
            return view_like(views, memory, self.storage, self.recorder)
        return type(views)(view_like(view, memory, self.storage, self.recorder) for view in views)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "shape":
            view = dispatch(np.reshape, (self, value), {"copy": False})
            vars(self).update(shape=view.shape, steps=view.steps)
        elif name == "flat":
            self.flat[:] = value if np.size(value) in (1, self.size) else np.resize(value, self.size)
        elif name in ("real", "imag"):
            dispatch(setattr, (self, name, value), {})
        else:
            cause = f"Setting .{name} cannot be traced."
            raise refusal(UnsupportedError, cause, "Make a new array, or write into this one with x[...] =.")

    def __copy__(self, _memo: Any = None) -> TracedArray:
        return self.copy()

    __deepcopy__ = __copy__

    def _needed(self, convert: Callable[[Any], Any], what: str, use: str, fix: str) -> Any:
        """`convert` of its elements, which takes a break unless they are known."""
        if self.is_known:
            return convert(self.view_of(self.storage.host))
        error = refusal(UnsupportedError, f"Python cannot {use} a traced value, which is not known until it runs.", fix)
        with self.recorder.value_needed(what, error):
            return convert(CALLS["elements"](self))

    def __hash__(self) -> int:  # type: ignore[override]
        if not self._is_scalar:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        return self._needed(lambda x: hash(x[()]), "hash", "look up", _NOT_INDEXING)

    def __bool__(self) -> bool:
        return self._needed(bool, "bool", "branch on", _NOT_BRANCHING)

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":  # NumPy asks this of every index, to see if it is one
            raise TypeError("Only an integer scalar can be an index.")
        return self._needed(operator.index, "index", "set a shape, a slice or a range, or index, with", _NOT_INDEXING)

    def __int__(self) -> int:
        return self._needed(int, "int", "make a plain array or number of", _NOT_CONVERTING)

    def __float__(self) -> float:
        return self._needed(float, "float", "make a plain array or number of", _NOT_CONVERTING)

    def __complex__(self) -> complex:
        return self._needed(complex, "complex", "make a plain array or number of", _NOT_CONVERTING)

    def item(self, *position: Any) -> Any:
        return self._needed(lambda x: x.item(*position), "item", "make a plain array or number of", _NOT_CONVERTING)

    def tolist(self) -> Any:
        return self._needed(np.ndarray.tolist, "tolist", "make a plain array or number of", _NOT_CONVERTING)

    def true_positions(self) -> tuple[NDArray[Any], ...]:
        """`np.nonzero`, as plain arrays."""
        error = refusal(UnsupportedError, "The length of x[mask] depends on data.", _NOT_SELECTING)
        with self.recorder.value_needed("x[mask]", error):
            return np.nonzero(CALLS["elements"](self))

    def __round__(self, ndigits: int | None = None) -> Any:
        rounded = self.round(ndigits or 0)
        return rounded.astype(int) if ndigits is None else rounded

    def __reduce__(self) -> Any:
        return np.array, (np.array(self),)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """Its elements for foreign code. They are read-only, as a write to them would be lost."""
        if self.is_known:
            return np.array(self.view_of(self.storage.host), dtype, copy=copy)
        cause = "A traced value cannot become a plain array or number, or be written into one."
        with self.recorder.host_call("np.asarray", refusal(UnsupportedError, cause, _NOT_CONVERTING)):
            return np.array(np.broadcast_to(CALLS["elements"](self), self.shape), dtype, copy=copy)

    def __format__(self, spec: str) -> str:
        is_possible = self.is_known or self.recorder.can_break
        return self._shown(lambda x: format(x, spec)) if spec or is_possible else repr(self)

    def __str__(self) -> str:
        return self._shown(str) if self.is_known or self.recorder.can_break else repr(self)

    def __repr__(self) -> str:
        is_asked = self.is_known or (self.recorder.can_break and ACTIVE.get() is self.recorder)
        return self._shown(repr) if is_asked else f"<traced {self.dtype}{list(self.shape)}>"

    def _shown(self, text_of: Callable[[Any], str]) -> str:
        return self._needed(lambda x: text_of(x[()] if self._is_scalar else x), "print", "show", _NOT_SHOWING)


def view_like(view: NDArray[Any], memory: NDArray[Any], storage: Storage, recorder: Recorder) -> TracedArray:
    """The array that lies in `storage` as `view` does in `memory`."""
    start = view.__array_interface__["data"][0] - memory.__array_interface__["data"][0] if view.size else 0
    offset, *steps = (nbytes // memory.itemsize for nbytes in (start, *view.strides))
    return TracedArray(recorder, storage, view.shape, tuple(steps), offset, view.flags.writeable)


@lru_cache(maxsize=1 << 12)
def _index_over(
    index: Index, own: tuple[int, ...], steps: tuple[int, ...], offset: int, shape: tuple[int, ...]
) -> Index:
    if 0 in shape:
        return Index()
    moving = (0 if extent == 1 else step for step, extent in zip(steps, own, strict=True))
    return index.substitute(
        i=strided(axis("i", math.prod(shape)), shape, (*[0] * (len(shape) - len(own)), *moving), offset)
    )


@lru_cache(maxsize=1 << 12)
def _index_at(index: Index, steps: tuple[int, ...], offset: int, coordinates: tuple[Index, ...]) -> Index:
    return index.substitute(i=total((at * step for at, step in zip(coordinates, steps, strict=True)), offset))
