"""Which devices there are, and which one a call gets."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

from vyrelab.errors import DeviceError, InputTypeError, LimitError, UnknownNameError, warn
from vyrelab.forms import Shown
from vyrelab.ir.limits import Limits

HOW_TO_GET_AN_ADAPTER = (
    "For a GPU, install its vendor's driver (on Linux, with the Vulkan loader: libvulkan1). For a software adapter, "
    "run `apt install mesa-vulkan-drivers`, or without root `conda env create -f environment.yml`."
)
_FEATURES = frozenset({"immediates", "subgroup", "timestamp-query"})
_ADAPTER_RANKS = {"DiscreteGPU": 0, "IntegratedGPU": 1, "CPU": 3}
_lock = threading.RLock()
_FORKED = threading.Event()  # set in a process that was forked after the adapters were listed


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

    >>> devices()[-1].kind
    'reference'
    """
    with _lock:
        return [*_adapters(), REFERENCE]


def device(which: DeviceLike = None, limits: Limits | None = None) -> Device:
    """The device named by `which`, else by the variable VYRELAB_DEVICE, else the best one.

    `which` is a kind ("gpu", "software", "reference"), a back end ("vulkan"), part of a name, or a position in
    `devices()`. `limits` lowers the device's own, to try work as a small GPU would see it; VYRELAB_LIMITS=webgpu
    does that for every device, with WebGPU's guaranteed limits.

    >>> device("reference").kind
    'reference'
    """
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


def fall_back(which: DeviceLike, chosen: Device, problem: str) -> Device:
    """The reference, for work that the default device cannot take. A device that the user named refuses it."""
    if which is not None or os.environ.get("VYRELAB_DEVICE"):
        raise LimitError(f"Too large for {chosen}: {problem}.", 'Split the work, or use device="reference".')
    warn(f"Too large for {chosen}: {problem}. Running on the reference instead.")
    return REFERENCE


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


def require_unforked() -> None:
    if _FORKED.is_set():
        raise DeviceError(
            "This process was forked after its parent had used the GPU, and graphics drivers do not survive a fork.",
            'Start workers with multiprocessing.get_context("spawn"), or use device="reference" in them.',
        )


def request_device(chosen: Device) -> Any:
    """A new wgpu device, with the features and limits of `chosen`."""
    require_unforked()
    limits = chosen.limits
    required = {
        "max-storage-buffers-per-shader-stage": limits.storage_buffers + (chosen.kind == "software"),
        "max-storage-buffer-binding-size": limits.binding_bytes,
        "max-compute-workgroup-storage-size": limits.workgroup_bytes,
        "max-compute-invocations-per-workgroup": limits.workgroup_invocations,
        **{f"max-compute-workgroup-size-{a}": size for a, size in zip("xyz", limits.workgroup_size, strict=True)},
    }
    try:
        return chosen._adapter.request_device_sync(required_features=sorted(chosen.features), required_limits=required)
    except RuntimeError as error:
        raise DeviceError(f"Cannot open {chosen}: {error}", "Pick another of vl.devices().") from error


def _find(which: str | int) -> Device:
    if not isinstance(which, str | int):
        raise InputTypeError(f"Expected a device, got {type(which).__name__}.", "Pass a name or one of vl.devices().")
    wanted = str(which).strip().lower()
    if wanted == "reference":
        return REFERENCE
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
def _adapters() -> tuple[Device, ...]:
    import wgpu

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_FORKED.set)
    # Mesa's layer that orders adapters by display is of no use here. On a server it prints errors about Wayland,
    # and it crashes once pygraphviz has loaded its own libxcb.
    borrowed = "NODEVICE_SELECT" not in os.environ
    os.environ.setdefault("NODEVICE_SELECT", "1")
    try:
        adapters = wgpu.gpu.enumerate_adapters_sync()
    finally:
        if borrowed:
            del os.environ["NODEVICE_SELECT"]
    usable = [each for each in adapters if "immediates" in each.features and _limits(each).storage_buffers >= 8]
    return tuple(_describe(adapter) for adapter in sorted(usable, key=_rank))


def _rank(adapter: Any) -> tuple[int, bool, int]:
    """The sort key, best first. Of two software adapters, the newer Mesa is faster and does not cut loops short."""
    info = adapter.info
    mesa = re.search(r"Mesa (\d+)", info["description"]) if info["adapter_type"] == "CPU" else None
    return _ADAPTER_RANKS.get(info["adapter_type"], 2), info["backend_type"] == "OpenGL", -int(mesa[1]) if mesa else 0


def _describe(adapter: Any) -> Device:
    info, limits = adapter.info, _limits(adapter)
    if os.environ.get("VYRELAB_LIMITS", "").lower() == "webgpu":
        limits = _lower(limits, Limits())
    kind: Literal["gpu", "software"] = "software" if info["adapter_type"] == "CPU" else "gpu"
    features = _FEATURES & adapter.features
    return Device(info["device"], kind, info["backend_type"], info["description"], limits, features, adapter)


def _limits(adapter: Any) -> Limits:
    given = adapter.limits
    x, y, z = (given[f"max-compute-workgroup-size-{axis}"] for axis in "xyz")
    return Limits(
        # A software adapter keeps one binding back, to report a loop that its driver cut short.
        min(given["max-storage-buffers-per-shader-stage"] - (adapter.info["adapter_type"] == "CPU"), 64),
        min(given["max-storage-buffer-binding-size"], given["max-buffer-size"], 1 << 32) // 16 * 16,
        given["max-compute-workgroup-storage-size"],
        given["max-compute-invocations-per-workgroup"],
        (x, y, z),
    )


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
