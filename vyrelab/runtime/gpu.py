"""An open wgpu device: compile, allocate, submit, read back."""

from __future__ import annotations

import os
import struct
import threading
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import wgpu
from numpy.typing import DTypeLike, NDArray
from wgpu.backends.wgpu_native._ffi import ffi, lib

from vyrelab.errors import DeviceError, DeviceMemoryError, LimitError
from vyrelab.ir.limits import Limits
from vyrelab.runtime.backlog import Backlog, Batch
from vyrelab.runtime.buffers import Buffer, Pool
from vyrelab.runtime.caches import PIPELINES, Cache, empty_caches
from vyrelab.runtime.commands import Clear, Command, Copy, Dispatch, Pipeline
from vyrelab.runtime.interrupts import interrupts_deferred

TRANSFER_BYTES = 32 << 20  # transfers go in pieces, so that staging memory stays small
SMALL_TRANSFER_BYTES = 64 << 10
SPIN_SECONDS = 0.02
STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
STAGING = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST

_BIND_GROUPS: Cache[Any] = Cache("bind groups", 2048)

_LOOP_PROBE = """
@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@compute @workgroup_size(1) fn main() {
    var steps = 0u;
    for (var i = 0u; i < data[0]; i++) { steps = (steps + 1u) ^ data[1]; }
    data[2] = steps;
}"""
_SUBGROUP_PROBE = """
@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@compute @workgroup_size(64) fn main(@builtin(subgroup_size) size: u32) { data[2] = size; }"""


class Gpu:
    """Safe to share between threads. Work is ordered by submission, and only `read` and `wait` block."""

    def __init__(self, handle: Any, limits: Limits, software: bool) -> None:
        self.handle, self.limits, self.software = handle, limits, software
        self.uploaded_bytes = self.downloaded_bytes = 0
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._pool = Pool(self._create_storage, self._forget_bind_groups, 2 * limits.binding_bytes)
        self._backlog = Backlog(self._submit_now, self._lock)
        self._layouts: dict[str, Any] = {}
        self._staging: dict[int, Any] = {}
        self._promises: list[Any] = []
        # Whether the driver silently ends a kernel's loops after 65,535 iterations in all, as Mesa 22.3 does.
        self.cuts_loops = self._probe(_LOOP_PROBE, 70_000) != 70_000

    @property
    def lock(self) -> threading.RLock:
        """Hold this across several calls that share buffers."""
        self._require_own_process()
        return self._lock

    def _require_own_process(self) -> None:
        if os.getpid() != self._process:
            raise forked_error()

    @property
    def allocated_bytes(self) -> int:
        return self._pool.allocated_bytes

    @cached_property
    def subgroup_size(self) -> int | None:
        return self._probe(_SUBGROUP_PROBE, 0) if "subgroup" in self.handle.features else None

    def pipeline(self, source: str, access: str, entry: str = "main", parameter_count: int = 0) -> Pipeline:
        """Compile `source`, or reuse it. `access` has a letter per binding: r for read, w for read_write."""
        key = self, source, access, entry, parameter_count
        return PIPELINES.get(key, lambda: self._compile(source, access, entry, parameter_count))

    def buffer(self, nbytes: int) -> Buffer:
        if nbytes > self.limits.binding_bytes:
            raise LimitError(
                f"A buffer of {nbytes:,} bytes is past this device's limit of {self.limits.binding_bytes:,}.",
                'Split the work, or use device="reference".',
            )
        with self.lock:
            try:
                return self._pool.take(nbytes)
            except DeviceMemoryError:
                empty_caches()
                self.free_idle_memory()
                return self._pool.take(nbytes)

    def free_idle_memory(self) -> None:
        with self.lock:
            self._pool.trim(0)
            self.wait()

    def upload(self, array: NDArray[Any]) -> Buffer:
        buffer = self.buffer(array.nbytes)
        self.write(buffer, array)
        return buffer

    def write(self, buffer: Buffer, array: NDArray[Any], offset: int = 0) -> None:
        """Takes effect after everything already submitted, and before the next submission."""
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        with self.lock, _translated("upload"):
            self._backlog.flush()
            for start in range(0, data.size, TRANSFER_BYTES):
                if start:
                    self.wait()
                self.handle.queue.write_buffer(buffer.handle, offset + start, data[start : start + TRANSFER_BYTES])
            self.uploaded_bytes += data.size

    def submit(self, commands: Sequence[Command]) -> None:
        with self.lock:
            self._backlog.flush()
            self._submit_now(commands)

    def submit_soon(self, commands: Sequence[Command]) -> Batch | None:
        """Like `submit`, for commands of a kind that has run before: they may wait briefly for others."""
        with self.lock:
            return self._backlog.add(commands)

    def _submit_now(self, commands: Sequence[Command]) -> None:
        with _translated("run"):
            encoder = self.handle.create_command_encoder()
            self.encode(encoder, commands)
            self.handle.queue.submit([encoder.finish()])

    def read(
        self, buffer: Buffer, dtype: DTypeLike, count: int, offset: int = 0, after: Sequence[Command] = ()
    ) -> NDArray[Any]:
        """Download `count` elements from byte `offset`. The commands in `after` go first, in the same submission."""
        result = np.empty(count, dtype)
        data = result.view(np.uint8)
        if after and not count:
            self.submit(after)
        with self.lock, _translated("download"):
            for start in range(0, data.size, TRANSFER_BYTES):
                encoder = self.handle.create_command_encoder()
                self.encode(encoder, () if start else after)
                self.finish_and_read(encoder, buffer.handle, offset + start, data[start : start + TRANSFER_BYTES])
            self.downloaded_bytes += data.size
        return result

    def wait(self) -> None:
        """Block until all submitted work is done."""
        with self.lock, _translated("wait"):
            self.finish_and_read(self.handle.create_command_encoder(), self._fence, 0, np.empty(4, np.uint8))

    def encode(self, encoder: Any, commands: Sequence[Command], timestamps: dict[str, Any] | None = None) -> None:
        """Record `commands`; neighbouring dispatches share a pass, which gets `timestamps`.

        A dispatch is recorded through wgpu-native itself, as wgpu-py's wrappers cost more than a small kernel does.
        No error is lost by that: they all surface when the encoder finishes.
        """
        compute, pipeline, bound = None, None, None
        groups: dict[tuple[int, int], Any] = {}
        for command in commands:
            if isinstance(command, Dispatch):
                if compute is None:
                    compute = encoder.begin_compute_pass(timestamp_writes=timestamps)
                    pipeline = None
                if command.pipeline is not pipeline:
                    pipeline, bound = command.pipeline, None
                    lib.wgpuComputePassEncoderSetPipeline(compute._internal, pipeline.handle._internal)
                if command.buffers is not bound:
                    bound = command.buffers
                    if (key := (id(pipeline), id(bound))) not in groups:
                        groups[key] = self._bind_group(pipeline.layout, bound)
                    lib.wgpuComputePassEncoderSetBindGroup(compute._internal, 0, groups[key]._internal, 0, ffi.NULL)
                if count := pipeline.parameter_count:
                    compute.set_immediates(0, struct.pack(f"<{count}I", *command.parameters), 0, 4 * count)
                lib.wgpuComputePassEncoderDispatchWorkgroups(compute._internal, *command.grid)
                continue
            if compute is not None:
                compute.end()
                compute = None
            match command:
                case Clear(_, buffer):
                    encoder.clear_buffer(buffer.handle)
                case Copy(_, source, target, nbytes, source_offset, target_offset):
                    encoder.copy_buffer_to_buffer(source.handle, source_offset, target.handle, target_offset, nbytes)
        if compute is not None:
            compute.end()

    def finish_and_read(self, encoder: Any, source: Any, offset: int, into: NDArray[np.uint8]) -> None:
        """Submit `encoder`, then fill `into` from the wgpu buffer `source`. The caller holds the lock."""
        size = SMALL_TRANSFER_BYTES if into.size <= SMALL_TRANSFER_BYTES else TRANSFER_BYTES
        # Submitting a buffer that is still mapped aborts the process. So the staging buffer is off the shelf until it
        # is unmapped again, and an interrupt in between only loses it.
        staging = self._staging.pop(size, None) or self.handle.create_buffer(size=size, usage=STAGING)
        encoder.copy_buffer_to_buffer(source, offset, staging, 0, into.size)
        self._backlog.flush(drained=True)
        self.handle.queue.submit([encoder.finish()])
        with interrupts_deferred():  # the promise owns a C callback, and must outlive an interrupted wait
            promise = staging.map_async("READ_NOSYNC", 0, into.size)
            self._promises.append((promise, staging))
            # Waking a thread takes longer than most kernels do, so a short wait spins. Polling runs the callback here.
            deadline = time.perf_counter() + (0 if self.software else SPIN_SECONDS)
            while not promise._thread_event.is_set() and time.perf_counter() < deadline:
                lib.wgpuDevicePoll(self.handle._internal, False, ffi.NULL)
        promise.sync_wait()
        into[:] = np.frombuffer(staging.read_mapped(0, into.size, copy=False), np.uint8)
        staging.unmap()
        del self._promises[:-8]  # the queue is in order, so the older callbacks have long returned
        self._staging[size] = staging

    @cached_property
    def _fence(self) -> Any:
        return self.handle.create_buffer(size=4, usage=STORAGE)

    def _create_storage(self, nbytes: int) -> Any:
        with _translated(f"allocate {nbytes:,} bytes"):
            return self.handle.create_buffer(size=nbytes, usage=STORAGE)

    def _compile(self, source: str, access: str, entry: str, parameter_count: int) -> Pipeline:
        self._require_own_process()
        with _translated("compile a shader"):  # with no lock, so that shaders can compile side by side
            if access not in self._layouts:
                types = {"r": "read-only-storage", "w": "storage"}
                self._layouts[access] = self.handle.create_bind_group_layout(
                    entries=[
                        {"binding": slot, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": types[letter]}}
                        for slot, letter in enumerate(access)
                    ]
                )
            layout = self._layouts[access]
            handle = self.handle.create_compute_pipeline(
                layout=self.handle.create_pipeline_layout(
                    bind_group_layouts=[layout], immediate_size=4 * parameter_count
                ),
                compute={"module": self.handle.create_shader_module(code=source), "entry_point": entry},
            )
        return Pipeline(handle, layout, parameter_count)

    def _bind_group(self, layout: Any, buffers: tuple[Buffer, ...]) -> Any:
        def create() -> Any:
            entries = [
                {"binding": slot, "resource": {"buffer": buffer.handle, "offset": 0, "size": buffer.nbytes}}
                for slot, buffer in enumerate(buffers)
            ]
            return self.handle.create_bind_group(layout=layout, entries=entries)

        return _BIND_GROUPS.get((layout, *[buffer.key for buffer in buffers]), create)

    def _forget_bind_groups(self, serials: set[int]) -> None:
        """A bind group keeps its buffers alive."""
        self._backlog.flush()
        _BIND_GROUPS.discard(lambda key: not serials.isdisjoint(key[1:]))

    def _probe(self, source: str, argument: int) -> int:
        data = self.upload(np.array([argument, 0, 0], np.uint32))
        dispatch = Dispatch("probe", self._compile(source, "w", "main", 0), (data,), (1, 1, 1))
        return int(self.read(data, np.uint32, 3, after=[dispatch])[2])


def forked_error() -> DeviceError:
    return DeviceError(
        "This process was forked after its parent had used the GPU, and graphics drivers do not survive a fork.",
        'Start workers with multiprocessing.get_context("spawn"), or use device="reference" in them.',
    )


class _translated:
    """Turns wgpu's errors into ours. A class rather than a generator, as it is on the path of every call."""

    def __init__(self, action: str) -> None:
        self._action = action

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if not isinstance(error, wgpu.GPUError):
            return
        detail = str(error).strip()
        if isinstance(error, wgpu.GPUOutOfMemoryError) or "enough memory" in detail:
            raise DeviceMemoryError(
                f"The device has too little memory to {self._action}.",
                "Release device arrays and results that you no longer need, or split the work.",
            ) from error
        raise DeviceError(
            f"The device failed to {self._action}:\n{detail}",
            'Run it with device="reference" to see whether the program or the driver is at fault.',
        ) from error
