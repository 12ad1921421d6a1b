"""Arrays on a device, and the rules by which NumPy's types become the four that kernels have."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vyrelab.errors import DeviceError, InputError, LimitError, UnsupportedError, VyrelabError
from vyrelab.ir.types import ELEMENT_BYTES, narrowed
from vyrelab.render import shown_as
from vyrelab.runtime.backlog import Batch
from vyrelab.runtime.buffers import Buffer
from vyrelab.runtime.devices import Device, DeviceLike, device_for

MAX_UNREAD_FAULTS = 64


class Faults:
    """Words in which the kernels of one run report trouble. They are read when a result is, so a run never waits."""

    def __init__(self, device: Device, buffer: Buffer, errors: list[list[VyrelabError]]) -> None:
        self._device, self._buffer, self._errors = device, buffer, errors
        self._found: list[VyrelabError] | None = None
        self._lock = threading.Lock()

    @property
    def known_clean(self) -> bool:
        return self._found == []

    def check(self) -> None:
        with self._lock:
            if self._found is None:
                codes = self._device._gpu.read(self._buffer, np.uint32, len(self._errors))
                self._found = [errors[code - 1] for errors, code in zip(self._errors, codes, strict=True) if code]
        for error in self._found:
            raise type(error)(error.cause, error.fix)


Doubt = Faults | Batch  # what must be checked before a result is trusted


class LoopBudgetError(LimitError):
    """The driver cut a kernel's loops short."""


def inherited_faults(arrays: Iterable[DeviceArray]) -> tuple[Doubt, ...]:
    """A result computed from a faulty one is faulty too."""
    faults = tuple({fault: None for array in arrays for fault in array._faults if not fault.known_clean})
    if len(faults) <= MAX_UNREAD_FAULTS:
        return faults
    for fault in faults:
        fault.check()
    return ()


class DeviceArray(NDArrayOperatorsMixin):
    """An array that stays on its device until `numpy.asarray` asks for it. See `to_device`."""

    __slots__ = ("__weakref__", "_data", "_faults", "device", "dtype", "shape")

    def __init__(
        self, device: Device, data: Any, dtype: np.dtype[Any], shape: tuple[int, ...], faults: tuple[Doubt, ...] = ()
    ) -> None:
        self.device, self.dtype, self.shape = device, dtype, shape
        self._data, self._faults = data, faults  # a Buffer, or on the reference a flat array; never changed in place

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def _live_data(self) -> Any:
        if self._data is None:
            raise DeviceError("This device array has been released.", "Compute it or upload it again.")
        return self._data

    def wait(self) -> DeviceArray:
        """Block until the device has finished all the work submitted so far."""
        if self.device.kind != "reference":
            self.device._gpu.wait()
        for fault in self._faults:
            fault.check()
        return self

    def release(self) -> None:
        """Give the memory back now, rather than when the last reference goes."""
        self._data = None

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        data = self._live_data
        if copy is False:
            raise InputError("A device array cannot be viewed without a copy.", "Leave out copy=False.")
        if self.device.kind == "reference":
            flat = data.copy()
        else:
            flat = self.device._gpu.read(data, np.uint32 if self.dtype == bool else self.dtype, self.size)
        for fault in self._faults:
            fault.check()
        return flat.astype(self.dtype, copy=False).reshape(self.shape).astype(dtype or self.dtype, copy=False)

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
        state = "released" if self._data is None else f"on {self.device}"
        return f"<DeviceArray {self.dtype}{list(self.shape)}, {state}>"

    _repr_mimebundle_ = shown_as("device_array")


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
    nbytes = host.size * ELEMENT_BYTES
    chosen = device_for(device, lambda limits: past_binding_limit("the array", nbytes, limits.binding_bytes))
    return placed(host.copy() if isinstance(host, np.ndarray) and chosen.kind == "reference" else host, chosen)


def past_binding_limit(what: str, nbytes: int, limit: int) -> str | None:
    return f"{what} takes {nbytes:,} bytes, and a buffer holds {limit:,}" if nbytes > limit else None


def placed(array: NDArray[Any] | DeviceArray, device: Device) -> DeviceArray:
    """`array`, of one of the four types, on `device`. The reference shares its memory."""
    if isinstance(array, DeviceArray) and (array.device is device or array.device == device):
        return array
    host = np.asarray(array)
    if device.kind == "reference":
        return DeviceArray(device, host.reshape(-1), host.dtype, host.shape)
    data = device._gpu.upload(host.astype(np.uint32) if host.dtype == bool else host)
    return DeviceArray(device, data, host.dtype, host.shape)
