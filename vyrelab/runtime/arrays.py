"""Arrays on a device, and running a schedule on them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vyrelab.errors import DeviceError, InputError, UnsupportedError
from vyrelab.forms import Shown
from vyrelab.ir.promotion import narrowed
from vyrelab.ir.types import BY_NUMPY_TYPE
from vyrelab.runtime.backend import Backend, Doubt, Stopwatch, check_all
from vyrelab.runtime.devices import Device, DeviceLike, device_for
from vyrelab.runtime.opening import backend_of
from vyrelab.runtime.schedule import Schedule

MOST_DOUBTS = 64  # that an array carries unchecked
Signature = tuple[np.dtype[Any], tuple[int, ...]]  # an array's type and shape


class DeviceArray(NDArrayOperatorsMixin, Shown):
    """An array that stays on its device until `numpy.asarray` asks for it. See `to_device`."""

    __slots__ = ("__weakref__", "_backend", "_doubts", "_memory", "device", "dtype", "shape")

    def __init__(self, backend: Backend, memory: Any, signature: Signature, doubts: tuple[Doubt, ...] = ()) -> None:
        self.device, (self.dtype, self.shape) = backend.device, signature
        self._backend, self._memory, self._doubts = backend, memory, doubts  # the memory is never changed in place

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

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

    def item(self) -> Any:
        """Download an array of one element, as a Python number."""
        if self.size != 1:
            raise InputError(f"An array of shape {self.shape} is not one number.", "Use numpy.asarray(array).")
        return np.asarray(self).item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __len__(self) -> int:
        return len(np.broadcast_to(0, self.shape))

    def __array_ufunc__(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise UnsupportedError(
            "A device array has no arithmetic, comparisons or indexing of its own.",
            "Pass it as an argument to a function under vl.jit, or download it with numpy.asarray or .item().",
        )

    __getitem__ = __array_ufunc__
    __hash__ = object.__hash__

    def __reduce__(self) -> Any:
        raise UnsupportedError("A device array cannot be copied or pickled.", "Download it with numpy.asarray first.")

    def __repr__(self) -> str:
        state = "released" if self.released else f"on {self.device}"
        return f"<DeviceArray {self.dtype}{list(self.shape)}, {state}>"


def to_device(array: ArrayLike | DeviceArray, device: DeviceLike = None) -> DeviceArray:
    """Upload an array. A call given device arrays does not wait, and leaves its results on the device.

    >>> import numpy as np, vyrelab as vl
    >>> doubled = vl.jit(lambda x: 2 * x)(vl.to_device(np.arange(3, dtype=np.float32)))
    >>> np.asarray(doubled)
    array([0., 2., 4.], dtype=float32)
    """
    if isinstance(array, DeviceArray) and device is None:
        return array
    host = array if isinstance(array, DeviceArray) else narrowed(array, "the array")
    nbytes = host.size * BY_NUMPY_TYPE[host.dtype].size
    chosen = device_for(device, lambda limits: limits.passed_by_buffer("the array", nbytes))
    return placed(host, backend_of(chosen), copy=True)


def placed(array: NDArray[Any] | DeviceArray, backend: Backend, copy: bool = False) -> DeviceArray:
    """An array of a running type, on `backend`. Without `copy` it may share the memory of a NumPy array."""
    if isinstance(array, DeviceArray) and array._backend is backend:
        return array
    host = np.asarray(array)
    return DeviceArray(backend, backend.upload(host, copy), (host.dtype, host.shape))


def run_on(
    backend: Backend,
    schedule: Schedule,
    arrays: Iterable[NDArray[Any] | DeviceArray],
    signatures: Iterable[Signature],
    stopwatch: Stopwatch | None = None,
) -> list[DeviceArray]:
    """What a schedule keeps, as arrays of these signatures. A result computed from a doubtful one is doubtful too."""
    given, inherited = [], dict[Doubt, None]()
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


def memory_identity(array: DeviceArray) -> object:
    """An object that is replaced whenever the array's content is."""
    return array._memory


def _live_memory(array: DeviceArray) -> Any:
    if array._memory is None:
        raise DeviceError("This device array has been released.", "Compute it or upload it again.")
    return array._memory
