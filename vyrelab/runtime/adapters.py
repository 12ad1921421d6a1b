"""wgpu's adapters: which there are, which can be used, and how far each can be trusted."""

import os
import re
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from vyrelab.errors import DeviceError, warn
from vyrelab.ir.limits import Limits
from vyrelab.ir.types import DTYPES

FEATURES = frozenset({"immediates", "subgroup", "timestamp-query"}).union(*(each.features for each in DTYPES.values()))
HOW_TO_GET_AN_ADAPTER = (
    "For a GPU, install its vendor's driver (on Linux, with the Vulkan loader: libvulkan1). For a software adapter on "
    "Linux, run `apt install mesa-vulkan-drivers`, or without root `conda env create -f environment-linux.yml`."
)
NVIDIA_UNREACHED = (
    "This machine has an NVIDIA GPU, and wgpu cannot reach it, so the work will run elsewhere.\n"
    "Fix: Run `apt-get install libvulkan1 libegl1 libglvnd0 libopengl0 libgl1 libglx0 libgles2`, and restart Python. "
    "If it is still missing, the driver came without its Vulkan part: see docs/devices.md, under Servers and Colab."
)
_NVIDIA, _DEVICE_FILES = 0x10DE, Path("/dev")
_GPU_FILES = "dri/render*", "nvidia[0-9]*", "dxg"  # the last is that of Windows' Linux
_TYPE_RANKS = {"DiscreteGPU": 0, "IntegratedGPU": 1, "CPU": 3}
_BACKEND_RANKS = {"Vulkan": 0, "Metal": 0, "D3D12": 1}  # DirectX has only the old FXC compiler here, and no subgroups
_OPENGL_WITH_COMPUTE = "4.2"
_SLOW_GPU_EFFORT = 25 * 10**9  # a quarter of a second at 100 billion instructions, or 10 GB, a second
_FORKED = threading.Event()  # set in a process that was forked after the adapters were listed


@cache
def listed(with_opengl: bool) -> tuple[Any, ...]:
    """The adapters, usable or not, best first. On Linux, OpenGL's are left out unless they may be the best.

    Mesa's OpenGL makes its LLVM global, and a library that brings its own, as torch does, then crashes on import.
    """
    found = _primary()
    usable = [each for each in found if not why_unusable(each)]
    may_miss_a_gpu = all(map(is_software, usable)) and any(any(_DEVICE_FILES.glob(name)) for name in _GPU_FILES)
    if (with_opengl or may_miss_a_gpu or not usable) and all(each.info["backend_type"] != "OpenGL" for each in found):
        found += _opengl()
    # Through OpenGL, an adapter's vendor may be known only by name.
    working = [each.info for each in found if not why_unusable(each)]
    reached = any(info["vendor_id"] == _NVIDIA or "NVIDIA" in info["device"] for info in working)
    if not reached and any(_DEVICE_FILES.glob("nvidia[0-9]*")):
        warn(NVIDIA_UNREACHED)
    return tuple(sorted(found, key=_rank))


def why_unusable(adapter: Any) -> str | None:
    version = re.match(r"\d\.\d", adapter.info["description"]) if adapter.info["backend_type"] == "OpenGL" else None
    if version and version[0] < _OPENGL_WITH_COMPUTE:  # NVIDIA's driver gives wgpu 3.3, and the limits of 4.6
        return f"wgpu gets OpenGL {version[0]} from it, which has no compute shaders"
    if "immediates" not in adapter.features:
        return "it has no immediates (push constants), by which kernels get their parameters"
    if (count := _storage_buffers(adapter)) < Limits().storage_buffers:
        return f"a kernel can bind {max(0, count)} storage buffers on it, and {Limits().storage_buffers} are needed"
    return None


def unusable() -> list[str]:
    """The adapters that are left out, each with the reason."""
    reasons = ((each.info, why_unusable(each)) for each in listed(False))
    return [
        f"{info['device']} ({info['backend_type']}) cannot be used: {reason}." for info, reason in reasons if reason
    ]


def is_software(adapter: Any) -> bool:
    return bool(adapter.info["adapter_type"] == "CPU")


def limits_of(adapter: Any) -> Limits:
    """What kernels may ask of it, which can be less than it reports."""
    given, is_metal = adapter.limits, adapter.info["backend_type"] == "Metal"
    # Metal silently drops a workgroup that is too large for its pipeline, whose limit wgpu does not tell.
    invocations = min(given["max-compute-invocations-per-workgroup"], 256 if is_metal else sys.maxsize)
    x, y, z = (min(given[f"max-compute-workgroup-size-{axis}"], invocations) for axis in "xyz")
    nbytes = min(given["max-storage-buffer-binding-size"], given["max-buffer-size"], 1 << 32) // 16 * 16
    return Limits(
        _storage_buffers(adapter), nbytes, given["max-compute-workgroup-storage-size"], invocations, (x, y, z)
    )


def most_effort(adapter: Any) -> int:
    """The instructions that one submission may hold. Windows resets a GPU after 2 s, and other systems wait longer."""
    speed = 4 if adapter.info["adapter_type"] == "DiscreteGPU" else 1
    return _SLOW_GPU_EFFORT * speed * (1 if sys.platform == "win32" else 4)


def opened(adapter: Any, limits: Limits, features: frozenset[str]) -> Any:
    """A new wgpu device."""
    required = {
        "max-storage-buffers-per-shader-stage": limits.storage_buffers + (1 if is_software(adapter) else 0),
        "max-storage-buffer-binding-size": limits.binding_bytes,
        "max-compute-workgroup-storage-size": limits.workgroup_bytes,
        "max-compute-invocations-per-workgroup": limits.workgroup_invocations,
        **{f"max-compute-workgroup-size-{a}": size for a, size in zip("xyz", limits.workgroup_size, strict=True)},
    }
    try:
        return adapter.request_device_sync(required_features=sorted(features), required_limits=required)
    except RuntimeError as error:
        raise DeviceError(f"Cannot open {adapter.info['device']}: {error}", "Pick another of vl.devices().") from error


def require_unforked() -> None:
    if _FORKED.is_set():
        raise DeviceError(
            "This process was forked after its parent had used the GPU, and graphics drivers do not survive a fork.",
            'Start workers with multiprocessing.get_context("spawn"), or use device="reference" in them.',
        )


@cache
def _primary() -> tuple[Any, ...]:
    import wgpu
    from wgpu.backends.wgpu_native.extras import set_instance_extras

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_FORKED.set)
    # Mesa's layer that orders adapters by display is of no use here. On a server it prints errors about Wayland,
    # and it crashes once pygraphviz has loaded its own libxcb.
    borrowed = "NODEVICE_SELECT" not in os.environ
    os.environ.setdefault("NODEVICE_SELECT", "1")
    try:
        if sys.platform == "linux":
            with suppress(RuntimeError):  # the program has already used wgpu
                set_instance_extras(backends=["Primary"])
        return tuple(wgpu.gpu.enumerate_adapters_sync())
    finally:
        if borrowed:
            del os.environ["NODEVICE_SELECT"]


@cache
def _opengl() -> tuple[Any, ...]:
    """From a second instance of wgpu, as an instance's back ends are fixed."""
    import wgpu
    from wgpu.backends.wgpu_native._ffi import ffi, lib
    from wgpu.backends.wgpu_native._mappings import native_flags

    chain = {"sType": lib.WGPUSType_InstanceExtras}
    extras = ffi.new("WGPUInstanceExtras *", {"chain": chain, "backends": native_flags["InstanceBackend.GL"]})
    instance = lib.wgpuCreateInstance(ffi.new("WGPUInstanceDescriptor *", [ffi.cast("WGPUChainedStruct *", extras)]))
    handles = ffi.new("WGPUAdapter[]", lib.wgpuInstanceEnumerateAdapters(instance, ffi.NULL, ffi.NULL))
    lib.wgpuInstanceEnumerateAdapters(instance, ffi.NULL, handles)
    return tuple(map(wgpu.gpu._create_adapter, handles))


def _storage_buffers(adapter: Any) -> int:
    """How many a kernel may bind. On Metal wgpu takes two, and a software adapter keeps one to report a cut loop."""
    reserved = 2 if adapter.info["backend_type"] == "Metal" else 1 if is_software(adapter) else 0
    return min(adapter.limits["max-storage-buffers-per-shader-stage"] - reserved, 64)


def _rank(adapter: Any) -> tuple[int, int, int]:
    """The sort key, best first. Of two software adapters, the newer Mesa is faster and does not cut loops short."""
    info = adapter.info
    mesa = re.search(r"Mesa (\d+)", info["description"]) if is_software(adapter) else None
    return (
        _TYPE_RANKS.get(info["adapter_type"], 2),
        _BACKEND_RANKS.get(info["backend_type"], 2),
        -int(mesa[1]) if mesa else 0,
    )
