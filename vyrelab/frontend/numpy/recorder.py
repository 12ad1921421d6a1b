"""The state of one trace."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet, WeakValueDictionary

import numpy as np
import xxhash
from numpy.typing import DTypeLike, NDArray

from vyrelab.errors import LimitError, UnsupportedError, VyrelabError, warn
from vyrelab.frontend.numpy.drafts import Draft, DraftNode, Signature
from vyrelab.frontend.source import caller_source
from vyrelab.ir.array_op import ArrayOp
from vyrelab.ir.dataflow import GraphLoop
from vyrelab.ir.limits import MAX_ELEMENTS, MAX_GRAPH_NODES
from vyrelab.ir.program import Kernel
from vyrelab.ir.promotion import FLOAT64_WARNING, running_type
from vyrelab.ir.types import BY_NUMPY_TYPE, DType

MOST_TRACED = MAX_GRAPH_NODES // 2
_HIDDEN_FLOAT64 = "float64 is what NumPy computes in here, and it runs as float32. Pass float64=True to keep it."


def refusal(error: type[VyrelabError], cause: str, fix: str) -> VyrelabError:
    """An error that shows the line being traced."""
    source = caller_source(recorder.package if (recorder := ACTIVE.get()) else None)
    return error(cause + (f"\n  {source}" if source else ""), fix)


class Recorder:
    """A trace that runs nothing, and so refuses every break. `jit` has one that can run the graph so far.

    `warned` holds the warnings that have been given of this function.
    """

    may_guess = True  # at a length that depends on data, for the device to check

    def __init__(self, float64: bool, warned: set[Any] | None = None) -> None:
        self.float64, self.warned = float64, set() if warned is None else warned
        self.arrays: WeakValueDictionary[int, Any] = WeakValueDictionary()  # the traced arrays that are alive
        self.host_storages: WeakValueDictionary[int, Any] = WeakValueDictionary()  # by the id of their memory
        self.written: WeakSet[Any] = WeakSet()  # the storages that have been given new values
        self.finished = self.has_guessed = self.has_narrowed = False
        self.refused: VyrelabError | None = None  # the function may catch it, and NumPy may replace it
        self.operations = self.doubts = self.breaks = self.loop_depth = 0
        self.loop_start = -1  # the serial at which the step of a loop began, while it is traced
        self.arguments: list[tuple[NDArray[Any], Draft, Any]] = []  # those that are NumPy's, with starts and storages
        self.has_aliases = False  # whether it has read what it wrote into one of them, under another name
        self.package: str | None = None  # of the function
        self._constants: dict[Hashable, Draft] = {}

    def doubt(self, message: str) -> None:
        """Warn, once for each line of a function."""
        self.doubts += 1
        source = caller_source(self.package)
        if (message := message + (f"\n  {source}" if source else "")) not in self.warned:
            self.warned.add(message)
            warn(message)

    def type_for(self, dtype: DTypeLike, is_input: bool = False) -> DType:
        """The type that one of NumPy's runs as."""
        dtype = np.dtype(dtype)
        if (found := running_type(dtype, self.float64)) is None:
            raise refusal(UnsupportedError, f"The type {dtype} cannot be traced.", "Compute with real numbers.")
        if found.numpy.itemsize < dtype.itemsize and not self.float64:
            self.doubts += 1
            if not self.has_narrowed:  # the first line is the cause of the rest
                self.has_narrowed = True
                self.doubt(FLOAT64_WARNING if is_input else _HIDDEN_FLOAT64)
        return found

    def constant(self, array: NDArray[Any]) -> Draft:
        key = array.dtype, array.shape, fingerprint(array)
        if key not in self._constants:
            data = array if is_frozen(array) else array.copy()
            data.flags.writeable = False
            self._constants[key] = Draft("constant", BY_NUMPY_TYPE[array.dtype], array.shape, host=data, constant=True)
        return self._constants[key]

    def resident(self, array: Any) -> Draft | None:
        """A captured device array as an input that stays where it is, if this trace can have such."""
        return None

    def record(
        self,
        name: str,
        action: ArrayOp | Kernel | GraphLoop,
        inputs: Mapping[str, Draft],
        outputs: Mapping[str, Signature],
    ) -> dict[str, Draft]:
        self.require_open()
        self.operations += 1
        if self.operations > MOST_TRACED:
            cause = f"The trace has passed {MOST_TRACED:,} operations; Python loops are unrolled."
            raise refusal(
                LimitError, cause, "Write the loop with vl.loop, or work on whole arrays rather than elements."
            )
        for _, shape in outputs.values():
            if math.prod(shape) > MAX_ELEMENTS:
                cause = f"An array of shape {shape} has more than {MAX_ELEMENTS:,} elements."
                raise refusal(LimitError, cause, "Work on it in pieces.")
        node = DraftNode(name, action, inputs, outputs, caller_source(self.package))
        return {buffer: Draft(buffer, dtype, shape, node) for buffer, (dtype, shape) in outputs.items()}

    def require_open(self) -> None:
        if self.finished:
            cause = "A traced array was used after vl.trace, or the step of a vl.loop, had finished with it."
            raise refusal(UnsupportedError, cause, "Return it from the function, rather than keeping it.")

    @property
    def can_break(self) -> bool:
        return False

    def value_needed(self, what: str, error: VyrelabError) -> AbstractContextManager[None]:
        """A break, within which Python may have the `elements` of values. `error` is why there would have to be one."""
        return self._refuse(error)

    def host_call(self, what: str, error: VyrelabError) -> AbstractContextManager[None]:
        """The same, for a call that has no kernel."""
        return self._refuse(error)

    def elements(self, draft: Draft) -> NDArray[Any]:
        """What a value holds. The graph so far runs, if it has to."""
        raise NotImplementedError

    def received(self, array: NDArray[Any]) -> Draft:
        """A value that the host has computed from data."""
        raise NotImplementedError

    def _refuse(self, error: VyrelabError) -> Any:
        self.require_open()
        if isinstance(error, UnsupportedError):  # any other is a mistake that NumPy would raise too
            if self.loop_start >= 0:
                cause = f"The step of vl.loop is traced once, so it cannot have a break. {error.cause}"
                error = UnsupportedError(cause, f"{error.fix} Or write a Python loop.")
            else:
                error = UnsupportedError(
                    error.cause, f"{error.fix} Or let vl.jit, without strict=, take a break there."
                )
            self.refused = self.refused or error
        raise error


ACTIVE: ContextVar[Recorder | None] = ContextVar("recorder", default=None)  # whose function this thread is running


class _Frozen:
    """A read-only array as a key: where it lies. It keeps the memory alive, so that nothing else comes to lie there."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array, self.place = array, (array.ctypes.data, array.strides)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Frozen) and other.place == self.place

    def __hash__(self) -> int:
        return hash(self.place)


def is_frozen(array: NDArray[Any]) -> bool:
    """Whether neither it nor the array that owns its memory can be written."""
    owner = array if array.base is None else array.base
    if (recorder := ACTIVE.get()) and id(owner) in recorder.host_storages:  # read-only only while a loop is traced
        return False
    return not array.flags.writeable and type(owner) is np.ndarray and owner.flags.owndata and not owner.flags.writeable


def fingerprint(array: NDArray[Any]) -> Hashable:
    """A key for its content, given its type and shape."""
    if is_frozen(array):
        return _Frozen(array)
    return xxhash.xxh3_128_intdigest(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
