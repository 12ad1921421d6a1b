"""The back end of each device, opened on first use."""

from __future__ import annotations

import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from vyrelab.errors import DeviceLostError
from vyrelab.runtime.adapters import require_unforked
from vyrelab.runtime.backend import Backend
from vyrelab.runtime.caches import empty_caches
from vyrelab.runtime.devices import Device
from vyrelab.runtime.reference import Reference

if TYPE_CHECKING:
    from vyrelab.runtime.gpu import Gpu

_REFERENCE = Reference()
_opened: dict[Device, Gpu] = {}
_lock = threading.RLock()


def backend_of(device: Device) -> Backend:
    """The open device. One that was lost is opened afresh."""
    if (gpu := _opened.get(device)) and not gpu.lost:
        return gpu
    if device.kind == "reference":
        return _REFERENCE
    from vyrelab.runtime.gpu import Gpu  # which imports wgpu

    require_unforked()
    with _lock:
        if (gpu := _opened.get(device)) and gpu.lost:
            _opened.pop(device).close()
            empty_caches()
        if device not in _opened:
            _opened[device] = Gpu(device)
        return _opened[device]


def clear_caches() -> None:
    """Forget compiled shaders, traces and uploaded graphs, and free idle device memory. Results stay valid.

    >>> clear_caches()
    """
    empty_caches()
    for gpu in list(_opened.values()):
        with suppress(DeviceLostError):  # which frees more
            gpu.free_idle_memory()
