"""Arrays on a device, and running a schedule on them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
from numpy.typing import DTypeLike, NDArray

from vyrelab.arraylike import ArrayLike, Window, flat
from vyrelab.errors import DeviceError, InputError, warn
from vyrelab.forms import Shown, form_of
from vyrelab.ir.promotion import FLOAT64_WARNING, as_array, narrowed, required_type
from vyrelab.runtime.backend import Backend, Doubt, Stopwatch, check_all
from vyrelab.runtime.devices import Device, DeviceLike, device_for, fall_back, lacked_type
from vyrelab.runtime.opening import backend_of
from vyrelab.runtime.schedule import Schedule

MOST_DOUBTS = 64  # that an array carries unchecked
Signature = tuple[np.dtype[Any], tuple[int, ...]]  # an array's type and shape
_SHARED: weakref.WeakValueDictionary[tuple[Backend, int], DeviceArray] = weakref.WeakValueDictionary()


class DeviceArray(ArrayLike, Shown):
    """An array that stays on its device until `numpy.asarray` asks for it. See `to_device`.

    It takes NumPy's operators, indexing and functions, and runs each by itself; `jit` fuses them.
    """

    _origin: NDArray[Any] | None = None  # a read-only array that it is found by, held so that its id is not reused

    def __init__(self, backend: Backend, memory: Any, signature: Signature, doubts: tuple[Doubt, ...] = ()) -> None:
        self.device, (self.dtype, self.shape) = backend.device, signature
        self._backend, self._memory, self._doubts = backend, memory, doubts  # the memory is never changed in place

    @property
    def released(self) -> bool:
        return self._memory is None

    def wait(self) -> DeviceArray:
        """Block until the device has finished all the work submitted so far."""
        self._backend.wait()
        check_all(self._doubts)
        return self

    def release(self) -> None:
        """Give the memory back now, rather than when the last reference goes."""
        self._memory = None

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InputError("A device array cannot be viewed without a copy.", "Leave out copy=False.")
        flat = self._backend.download(_live_memory(self), self.dtype, self.size)
        check_all(self._doubts)
        return flat.reshape(self.shape).astype(dtype or self.dtype, copy=False)

    def item(self, *position: Any) -> Any:
        """Download one element, as a Python number."""
        if self.size != 1 and not position:
            raise InputError(f"An array of shape {self.shape} is not one number.", "Use numpy.asarray(array).")
        return np.asarray(self).item(*position)

    def tolist(self) -> Any:
        return np.asarray(self).tolist()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("Only an integer scalar can be an index.")
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(np.asarray(self)[()], spec) if spec or not (self.ndim or self.released) else repr(self)

    def __str__(self) -> str:
        return format(self)

    @property
    def _is_scalar(self) -> bool:
        return not self.shape

    def _apply(self, call: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return form_of(self, "applied", call, args, kwargs)

    def __hash__(self) -> int:
        return hash(self.item()) if self._is_scalar and not self.released else id(self)

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item()) if ndigits is None else self.round(ndigits)

    flat = property(lambda self: self._apply(flat, (self,), {}), lambda self, value: self.flat.__setitem__(..., value))
    real = property(lambda self: self, lambda self, value: self.__setitem__(..., value))

    def __copy__(self, _memo: Any = None) -> DeviceArray:
        return snapshot(self)

    __deepcopy__ = __copy__

    def __reduce__(self) -> Any:
        """It is pickled as a NumPy array."""
        return np.array, (np.asarray(self),)

    def __repr__(self) -> str:
        state = "released" if self.released else f"on {self.device}"
        return f"<DeviceArray {self.dtype}{list(self.shape)}, {state}>"


class DeviceView(DeviceArray):
    """A slice, or another view, of a device array. As in NumPy, a write to either shows in the other."""

    _backend = property(lambda self: self.window.memory._backend)
    _doubts = property(lambda self: self.window.memory._doubts)
    _is_scalar = False

    def __init__(self, shape: tuple[int, ...], window: Window) -> None:
        self.device, self.dtype, self.shape, self.window = window.memory.device, window.memory.dtype, shape, window
        self._copy: tuple[Any, DeviceArray] | None = None  # of its elements, with the memory that they came from

    @property
    def released(self) -> bool:
        return self.window.memory.released

    def release(self) -> None:
        """Give back any copy of its elements. The array that it views stays."""
        self._copy = None

    @property
    def _memory(self) -> Any:
        if self._copy is None or self._copy[0] is not _live_memory(self.window.memory):
            self._copy = _live_memory(self.window.memory), self.copy()
        return placed(self._copy[1], self._backend)._memory


def to_device(array: npt.ArrayLike | DeviceArray, device: DeviceLike = None, *, float64: bool = False) -> DeviceArray:
    """Upload an array. A call given device arrays does not wait, and leaves its results on the device.

    float64 becomes float32 unless `float64=True`; a call that is given such an array then computes in float64.

    >>> import numpy as np, vyrelab as vl
    >>> doubled = vl.jit(lambda x: 2 * x)(vl.to_device(np.arange(3, dtype=np.float32)))
    >>> np.asarray(doubled)
    array([0., 2., 4.], dtype=float32)
    """
    if isinstance(array, DeviceArray) and device is None:
        return array
    host = array if isinstance(array, DeviceArray) else as_array(array, "the array")
    dtype = required_type(host.dtype, float64 or isinstance(host, DeviceArray), "the array")
    if not isinstance(host, DeviceArray):
        if dtype.size < host.itemsize and host.ndim:
            warn(FLOAT64_WARNING)
        host = narrowed(host, dtype, "the array")
    chosen = device_for(device, lambda limits: limits.passed_by_buffer("the array", host.size * dtype.size))
    if lacked := lacked_type([dtype], chosen):
        chosen = fall_back(device, chosen, lacked, too_large=False)
    return placed(host, backend_of(chosen), copy=True)


def placed(array: NDArray[Any] | DeviceArray, backend: Backend, copy: bool = False) -> DeviceArray:
    """An array of a running type, on `backend`. Without `copy` it may share the memory of a NumPy array."""
    if isinstance(array, DeviceArray) and array._backend is backend:
        return array
    host = np.asarray(array)
    return DeviceArray(backend, backend.upload(host, copy), (host.dtype, host.shape))


def placed_once(host: NDArray[Any], backend: Backend) -> DeviceArray:
    """An array that never changes, sharing any upload of it that is still held, so plans share their weights."""
    if (shared := _SHARED.get((backend, id(host)))) is None:
        shared = placed(host, backend)
        shared._origin, _SHARED[backend, id(host)] = host, shared
    return shared


def run_on(
    backend: Backend,
    schedule: Schedule,
    arrays: Iterable[NDArray[Any] | DeviceArray],
    signatures: Iterable[Signature],
    stopwatch: Stopwatch | None = None,
) -> list[DeviceArray]:
    """What a schedule keeps, as arrays of these signatures. A result computed from a doubtful one is doubtful too."""
    given = []
    inherited: dict[Doubt, None] = {}
    for array in arrays:
        if not (isinstance(array, DeviceArray) and array._backend is backend):
            array = placed(array, backend)
        given.append(_live_memory(array))
        for doubt in array._doubts:
            if not doubt.known_clean:
                inherited[doubt] = None
    if len(inherited) > MOST_DOUBTS:
        check_all(inherited)
        inherited.clear()
    kept, doubts, _ = backend.run(schedule, given, stopwatch)
    doubts = (*inherited, *doubts)
    return [DeviceArray(backend, memory, signature, doubts) for memory, signature in zip(kept, signatures, strict=True)]


def held_device(arrays: Iterable[object]) -> Device | None:
    """The device of the first of these that is on one."""
    for array in arrays:
        if isinstance(array, DeviceArray):
            return array.device
    return None


def settle(arrays: Iterable[DeviceArray]) -> None:
    """Raise if anything has spoilt one of these."""
    check_all({doubt: None for array in arrays for doubt in array._doubts})


def replace_content(array: DeviceArray, content: NDArray[Any] | DeviceArray) -> None:
    """Make `array` hold what `content` does, as if it had been written in place."""
    new = placed(content, backend_of(array.device))
    array._backend, array._memory, array._doubts = new._backend, new._memory, new._doubts


def snapshot(array: DeviceArray) -> DeviceArray:
    """Another array with the same content, which costs nothing."""
    return DeviceArray(array._backend, _live_memory(array), (array.dtype, array.shape), array._doubts)


def memory_identity(array: DeviceArray) -> object:
    """An object that is replaced whenever the array's content is."""
    return array._memory


def _live_memory(array: DeviceArray) -> Any:
    if array._memory is None:
        raise DeviceError("This device array has been released.", "Compute it or upload it again.")
    return array._memory
