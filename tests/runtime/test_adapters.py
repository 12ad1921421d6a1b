"""Rules for adapters that no test machine has, tried on descriptions of them."""

import os
import subprocess
import sys
import threading
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import vyrelab as vl
from vyrelab import lang as k
from vyrelab.cli import main
from vyrelab.runtime import adapters, devices
from vyrelab.runtime.devices import has_timestamps
from vyrelab.runtime.gpu import Gpu


class Described(SimpleNamespace):
    __hash__ = object.__hash__


def described(name, backend, kind="DiscreteGPU", features=("immediates", "timestamp-query"), buffers=31, vendor=0):
    limits = {f"max-compute-workgroup-size-{axis}": 1024 for axis in "xyz"}
    limits |= {"max-compute-invocations-per-workgroup": 1024, "max-compute-workgroup-storage-size": 32768}
    limits |= {"max-storage-buffer-binding-size": 1 << 31, "max-buffer-size": 1 << 32}
    limits["max-storage-buffers-per-shader-stage"] = buffers
    info = {"device": name, "backend_type": backend, "adapter_type": kind, "description": "", "vendor_id": vendor}
    return Described(info=info, features=set(features), limits=limits)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Gives the devices of a machine with these adapters, and with `tmp_path` as its folder of device files."""

    def with_adapters(*found, opengl=()):
        monkeypatch.setattr(adapters, "_primary", lambda: found)
        monkeypatch.setattr(adapters, "_opengl", lambda: opengl)
        return vl.devices()[:-1]

    for name in "VYRELAB_DEVICE", "VYRELAB_LIMITS":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(adapters, "_DEVICE_FILES", tmp_path)
    monkeypatch.setattr(adapters, "listed", adapters.listed.__wrapped__)
    monkeypatch.setattr(devices, "_adapters", devices._adapters.__wrapped__)
    monkeypatch.setattr(devices, "_OPENGL_WANTED", threading.Event())
    return with_adapters


def test_a_windows_laptop_prefers_its_better_gpu_and_then_vulkan(machine):
    found = machine(
        described("Basic Render Driver", "D3D12", "CPU"),
        described("Iris", "D3D12", "IntegratedGPU"),
        described("Iris", "Vulkan", "IntegratedGPU"),
        *(described("GeForce", backend) for backend in ("OpenGL", "D3D12", "Vulkan")),
    )
    assert [f"{each.name} {each.backend}" for each in found] == [
        *("GeForce Vulkan", "GeForce D3D12", "GeForce OpenGL", "Iris Vulkan", "Iris D3D12", "Basic Render Driver D3D12")
    ]


def test_opengl_is_opened_only_where_it_may_be_best_or_is_named(machine, tmp_path):
    iris, lavapipe = described("Iris", "Vulkan", "IntegratedGPU"), described("llvmpipe", "Vulkan", "CPU")

    def backends(*found):
        return [each.backend for each in machine(*found, opengl=(described("Iris", "OpenGL", "IntegratedGPU"),))]

    assert backends(lavapipe) == ["Vulkan"]
    assert backends() == backends(described("Old", "Vulkan", features=())) == ["OpenGL"]
    (tmp_path / "dri").mkdir()
    (tmp_path / "dri/renderD128").touch()
    assert backends(lavapipe) == ["OpenGL", "Vulkan"]
    assert backends(iris) == ["Vulkan"]
    assert vl.device("OpenGL").backend == "OpenGL"
    assert backends(iris) == ["Vulkan", "OpenGL"]


@pytest.mark.skipif(sys.platform != "linux", reason="only there are a library's symbols shared")
def test_a_drivers_llvm_is_not_forced_on_later_imports(adapter):
    """Triton, which torch imports, crashes if it finds another LLVM than its own."""
    script = """
import ctypes, numpy as np, vyrelab as vl
vl.jit(np.exp, device=vl.devices()[0])(np.ones(4, np.float32))
print(hasattr(ctypes.CDLL(None), "LLVMContextCreate"))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "False\n" or adapter.backend == "OpenGL"


def test_with_no_vulkan_driver_the_best_of_wgpus_other_adapters_runs(tmp_path):
    environment = {**os.environ, "VK_ICD_FILENAMES": str(tmp_path / "none.json"), "VYRELAB_DEVICE": ""}
    ours = """
import numpy as np, vyrelab as vl
assert vl.jit(np.sum)(np.arange(9, dtype=np.int32)) == 36
print(sorted(each.backend for each in vl.devices()[:-1]))"""
    wgpus = """
import wgpu
from vyrelab.runtime.adapters import why_unusable
print(sorted(each.info["backend_type"] for each in wgpu.gpu.enumerate_adapters_sync() if not why_unusable(each)))"""
    found, expected = (
        subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, check=True).stdout
        for script in (ours, wgpus)
    )
    assert found == expected


def test_metal_gets_two_buffers_fewer_and_small_workgroups(machine):
    @vl.kernel(workgroup_size=512)
    def wide(out: k.Write[k.u32]):
        out[k.invocation_id()] = k.local_id()

    (mac,) = machine(described("M2", "Metal", "IntegratedGPU"))
    assert mac.limits == vl.Limits(29, 1 << 31, 32768, 256, (256, 256, 256))
    assert not has_timestamps(mac)
    many = vl.trace(lambda *arrays: sum(arrays), *np.ones((40, 2), np.float32))
    assert max(len(group.program.buffers) for group in vl.plan_fusion(many, limits=mac).groups) == 29
    with pytest.raises(ValueError, match="256 invocations"):
        vl.jit(wide, device=mac)(np.zeros(512, np.uint32))


def test_the_command_line_says_why_an_adapter_is_left_out(machine, capsys):
    assert machine(described("Old", "Vulkan", features=()), described("Small", "OpenGL", buffers=4)) == []
    assert main(["devices"]) == 0
    printed = capsys.readouterr().out
    assert "Old (Vulkan) cannot be used: it has no immediates" in printed
    assert "Small (OpenGL) cannot be used: a kernel can bind 4 storage buffers" in printed


def test_an_nvidia_gpu_that_no_adapter_reaches_gets_a_warning_with_the_fix(machine, tmp_path):
    (tmp_path / "nvidia0").touch()
    with pytest.warns(vl.VyrelabWarning, match="NVIDIA.*\nFix: .*libvulkan1 libegl1"):
        machine(described("llvmpipe", "Vulkan", "CPU"))
    with warnings.catch_warnings(action="error"):
        machine(described("Tesla T4", "Vulkan", vendor=0x10DE))
        assert vl.device().name == "Tesla T4"


def test_an_opengl_with_no_compute_shaders_does_not_reach_a_gpu(machine, tmp_path):
    def opengl(version):
        adapter = described("NVIDIA H200/PCIe/SSE2", "OpenGL", "Unknown")
        adapter.info["description"] = version
        return (adapter,)

    (tmp_path / "nvidia0").touch()
    with pytest.warns(vl.VyrelabWarning, match="NVIDIA.*\nFix: .*libvulkan1"):
        assert machine(opengl=opengl("3.3.0 NVIDIA 580.178.04")) == []
        assert vl.device().kind == "reference"
        assert "OpenGL 3.3" in adapters.unusable()[0]
    assert machine(opengl=opengl("4.6.0 NVIDIA 580.178.04")) and machine(opengl=opengl("OpenGL ES 3.2 NVIDIA"))


def test_windows_gets_submissions_of_well_under_two_seconds(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    slow_rates = {"IntegratedGPU": 100e9, "DiscreteGPU": 200e9}  # instructions a second
    assert all(adapters.most_effort(described("", "D3D12", kind)) / rate <= 0.5 for kind, rate in slow_rates.items())


def test_an_adapter_whose_probe_does_not_run_is_refused(adapter, drop):
    with drop("probe"), pytest.raises(RuntimeError, match="skipped work"):
        Gpu(adapter)


def test_idle_buffers_are_scaled_to_the_machines_memory(adapter, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=64 << 20))
    gpu = Gpu(adapter)
    held = [gpu.upload(np.zeros(1 << 20, np.uint8)) for _ in range(20)]
    assert gpu.allocated_bytes >= 20 << 20
    held[:] = [gpu.upload(np.zeros(1 << 20, np.uint8))]
    gpu.upload(np.zeros(1 << 20, np.uint8))
    assert gpu.allocated_bytes <= 10 << 20


def test_cached_graphs_are_scaled_to_the_machines_memory():
    script = """
import psutil, types
psutil.virtual_memory = lambda: types.SimpleNamespace(total=8 << 30)
import vyrelab as vl
print(vl.cache_info().capacity["graphs"] >> 30)"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "2\n"
