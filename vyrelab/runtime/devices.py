"""Which devices there are, and which one a call gets."""

import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

from vyrelab.errors import InputTypeError, LimitError, UnknownNameError, UnsupportedError, warn
from vyrelab.forms import Shown
from vyrelab.ir.limits import Limits
from vyrelab.ir.types import DType
from vyrelab.runtime import adapters
from vyrelab.runtime.adapters import HOW_TO_GET_AN_ADAPTER

_lock, _OPENGL_WANTED = threading.RLock(), threading.Event()


@dataclass(frozen=True)
class Device(Shown):
    """Somewhere to run. `kind` is "gpu", "software" (a graphics driver on the CPU) or "reference" (NumPy)."""

    name: str
    kind: Literal["gpu", "software", "reference"]
    backend: str
    driver: str
    limits: Limits
    features: frozenset[str]
    _adapter: Any = field(default=None, repr=False)

    def __hash__(self) -> int:
        return id(self._adapter)

    def __repr__(self) -> str:
        return f"Device({self.name!r}, kind={self.kind!r}, backend={self.backend!r})"

    def __str__(self) -> str:
        return (
            "reference (NumPy, on the CPU)"
            if self.kind == "reference"
            else f"{self.name} ({self.kind}, {self.backend})"
        )


DeviceLike = Device | str | int | None

REFERENCE = Device(
    "reference",
    "reference",
    "NumPy",
    "",
    Limits(1024, 1 << 40, 1 << 20, 1024, (1024, 1024, 1024)),
    frozenset({"subgroup"}),
)


def devices() -> list[Device]:
    """Every device, best first. The last is the reference, which needs no driver.

    On Linux, OpenGL's are listed only if they may be the best, or once "opengl" has been asked for.

    >>> devices()[-1].kind
    'reference'
    """
    with _lock:
        return [*_adapters(_OPENGL_WANTED.is_set()), REFERENCE]


def device(which: DeviceLike = None, limits: Limits | None = None) -> Device:
    """The device named by `which`, else by the variable VYRELAB_DEVICE, else the best one.

    `which` is a kind ("gpu", "software", "reference"), a back end ("vulkan"), part of a name, or a position in
    `devices()`. `limits` lowers the device's own, to try work as a small GPU would see it; VYRELAB_LIMITS=webgpu
    does that for every device, with WebGPU's guaranteed limits.

    >>> device("reference").kind
    'reference'
    """
    if isinstance(which, Device):
        which = found_again(which) or which.name
    if not isinstance(which, Device):
        which = _find(os.environ.get("VYRELAB_DEVICE") or 0 if which is None else which)
    if limits is None or which.kind == "reference":
        return which
    return replace(which, limits=_lower(which.limits, limits))


def device_for(which: DeviceLike, too_large: Callable[[Limits], str | None]) -> Device:
    """The device for a piece of work. `too_large` says which limit the work passes, if any."""
    chosen = device(which)
    if chosen.kind == "reference" or (problem := too_large(chosen.limits)) is None:
        return chosen
    return fall_back(which, chosen, problem)


def fits(chosen: Device, too_large: Callable[[Limits], str | None]) -> bool:
    """Whether a device can take a piece of work. The reference takes any, unexamined."""
    return chosen.kind == "reference" or too_large(chosen.limits) is None


def lacked_type(types: Iterable[DType], chosen: Device) -> str | None:
    """The first of these types that a device cannot compute in, in words."""
    for dtype in types:
        if chosen.kind != "reference" and (lacking := dtype.features - chosen.features):
            return f"{dtype.numpy} needs the feature {min(lacking)}, which {chosen} lacks"
    return None


def fall_back(which: DeviceLike, chosen: Device, problem: str, too_large: bool = True) -> Device:
    """The reference, for work that the default device cannot take. A device that the user named refuses it."""
    cause = f"Too large for {chosen}: {problem}." if too_large else f"{problem}."
    if which is None and not os.environ.get("VYRELAB_DEVICE"):
        warn(f"{cause} Running on the reference instead.")
        return REFERENCE
    if too_large:
        raise LimitError(cause, 'Split the work, or use device="reference".')
    raise UnsupportedError(cause, 'Leave out float64=True, or use device="reference".')


def planning_limits(chosen: Device) -> Limits | None:
    """The limits to plan for. The reference has none to speak of, and gets the plan that any GPU could run."""
    return None if chosen.kind == "reference" else chosen.limits


def adapter_or_none(which: DeviceLike) -> Device | None:
    """The device named by `which`, if it has a driver."""
    return None if (chosen := device(which)).kind == "reference" else chosen


def has_timestamps(chosen: Device) -> bool:
    """Whether its own clock can be trusted. A software adapter's misses work, and wgpu's on Metal can give zeros."""
    return chosen.kind == "gpu" and chosen.backend != "Metal" and "timestamp-query" in chosen.features


def described(which: Device) -> Device:
    """A device without its adapter, which cannot leave its process. This is what is pickled."""
    return replace(which, _adapter=None)


def found_again(which: DeviceLike) -> DeviceLike:
    """For a description, the device here that fits it, or None if there is none. Anything else stays as it is."""
    if not isinstance(which, Device) or which.kind == "reference" or which._adapter is not None:
        return which
    return next((each for each in devices() if str(each) == str(which)), None)


def _find(which: str | int) -> Device:
    if not isinstance(which, str | int):
        raise InputTypeError(f"Expected a device, got {type(which).__name__}.", "Pass a name or one of vl.devices().")
    wanted = str(which).strip().lower()
    if wanted == "reference":
        return REFERENCE
    if wanted == "opengl" or (wanted.isdigit() and int(wanted) >= len(devices())):
        _OPENGL_WANTED.set()
    found = devices()
    if wanted.isdigit() and int(wanted) < len(found):
        return found[int(wanted)]
    exact = [each for each in found if wanted in (each.kind, each.backend.lower())]
    partial = [each for each in found if wanted in each.name.lower() and wanted not in ("", "gpu", "software")]
    if matches := exact or partial:
        return matches[0]
    raise UnknownNameError(
        f"No device matches {which!r}. There are: {'; '.join(map(str, found))}.",
        f"Name one of these. {HOW_TO_GET_AN_ADAPTER}",
    )


@cache
def _adapters(with_opengl: bool) -> tuple[Device, ...]:
    return tuple(_describe(each) for each in adapters.listed(with_opengl) if not adapters.why_unusable(each))


def _describe(adapter: Any) -> Device:
    info, limits = adapter.info, adapters.limits_of(adapter)
    if os.environ.get("VYRELAB_LIMITS", "").lower() == "webgpu":
        limits = _lower(limits, Limits())
    kind: Literal["gpu", "software"] = "software" if adapters.is_software(adapter) else "gpu"
    features = adapters.FEATURES & adapter.features
    return Device(info["device"], kind, info["backend_type"], info["description"], limits, features, adapter)


def _lower(own: Limits, wanted: Limits) -> Limits:
    lowest: dict[str, Any] = {name: min(value, getattr(own, name)) for name, value in vars(wanted).items()}
    lowest["workgroup_size"] = tuple(map(min, own.workgroup_size, wanted.workgroup_size))
    return Limits(**lowest)


def own_gpu(found: list[Device], address: str, workers: list[str]) -> Device | None:
    """The GPU of the worker at `address`: those of a machine with several take one each, in turn. Else None."""
    gpus = [each for each in found if each.kind == "gpu" and each.backend == found[0].backend]
    host = address.rpartition(":")[0]
    rank = sum(other < address for other in workers if other.rpartition(":")[0] == host)
    return gpus[rank % len(gpus)] if len(gpus) > 1 else None
