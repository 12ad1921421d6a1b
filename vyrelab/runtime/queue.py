"""A device's queue: recording commands, submitting them, and reading results back.

This calls wgpu-native itself, as wgpu-py's wrappers cost more than a small kernel does. `lib` ignores errors and `libf`
raises them; those of recording all surface when the encoder finishes.
"""

import itertools
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import wgpu
from numpy.typing import NDArray
from wgpu.backends.wgpu_native._api import GPUShaderModule, libf
from wgpu.backends.wgpu_native._ffi import ffi, lib

from vyrelab.errors import DeviceError, DeviceLostError, DeviceMemoryError
from vyrelab.runtime.interrupts import interrupts_deferred
from vyrelab.runtime.threads import side_by_side

TRANSFER_BYTES = 32 << 20  # transfers go in pieces, so that staging memory stays small
SMALL_TRANSFER_BYTES = 64 << 10
SHARED_COPY_BYTES, COPYING_THREADS = 4 << 20, 4
SPIN_SECONDS = 0.02
MOST_SPANS = 2048  # a query set holds 4,096 timestamps
STORAGE = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
STAGING = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST


class Compute(NamedTuple):
    """A dispatch, ready to record."""

    name: str
    pipeline: Any
    bind_group: Any
    grid: tuple[int, int, int]
    immediates: bytes = b""


class Zero(NamedTuple):
    """A clear, ready to record."""

    name: str
    target: Any
    nbytes: int


class Transfer(NamedTuple):
    """A copy from byte `offset` of one buffer to the start of another, ready to record."""

    name: str
    source: Any
    target: Any
    nbytes: int
    offset: int = 0


Command = Compute | Zero | Transfer

_COPIERS = ThreadPoolExecutor(COPYING_THREADS, "vyrelab-copy")
_tickets = itertools.count(1)
_mapped: dict[int, bool] = {}  # by ticket: whether a mapping that has ended succeeded


@ffi.callback("void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)")
def _on_mapped(status: int, _message: Any, ticket: Any, _unused: Any) -> None:
    _mapped[int(ffi.cast("uintptr_t", ticket))] = status == lib.WGPUMapAsyncStatus_Success


class Queue:
    """One device's queue. The caller holds the device's lock. With `spins`, a short wait keeps its thread awake."""

    def __init__(self, handle: Any, spins: bool) -> None:
        self.handle, self._spins = handle, spins
        self.lost = False
        self._device, self._queue = handle._internal, handle.queue._internal
        self._staging: dict[int, Any] = {}
        self._fence = self.create_buffer(4)
        self._staged_bytes = 0

    def shader_module(self, text: str, proved: bool) -> Any:
        """Without wgpu's bounds checks and loop counters, if they are `proved` needless."""
        if not proved:
            return self.handle.create_shader_module(code=text)
        code = ffi.new("char[]", encoded := text.encode())
        source = ffi.new("WGPUShaderSourceWGSL *", [[ffi.NULL, lib.WGPUSType_ShaderSourceWGSL], [code, len(encoded)]])
        descriptor = ffi.new("WGPUShaderModuleDescriptor *", [ffi.cast("WGPUChainedStruct *", source)])
        return GPUShaderModule("", libf.wgpuDeviceCreateShaderModuleTrusted(self._device, descriptor, 0), self.handle)

    def create_buffer(self, nbytes: int, usage: int = STORAGE) -> Any:
        try:
            return self.handle.create_buffer(size=nbytes, usage=usage)
        except wgpu.GPUError as error:
            raise self.failure(f"allocate {nbytes:,} bytes", error) from error

    def write(self, target: Any, offset: int, data: NDArray[np.uint8]) -> None:
        for start in range(0, data.size, TRANSFER_BYTES):
            if self._staged_bytes >= TRANSFER_BYTES:  # wgpu keeps its copy of an upload until the device has it
                self.wait()
            piece = data[start : start + TRANSFER_BYTES]
            if piece.size % 4:  # wgpu moves whole words
                piece = np.concatenate([piece, np.zeros(-piece.size % 4, np.uint8)])
            try:
                libf.wgpuQueueWriteBuffer(
                    self._queue, target._internal, offset + start, ffi.from_buffer(piece), piece.size
                )
            except wgpu.GPUError as error:
                raise self.failure("upload", error) from error
            self._staged_bytes += piece.size

    def submit(self, commands: Sequence[Command]) -> None:
        """Record and submit. Neighbouring dispatches share a pass."""
        encoder = lib.wgpuDeviceCreateCommandEncoder(self._device, ffi.NULL)
        _record(encoder, commands)
        self._finish(encoder)

    def read(self, source: Any, into: NDArray[np.uint8], after: Sequence[Command] = ()) -> None:
        """Fill `into` from the start of `source`. The commands in `after` go first, in the same submission."""
        size = SMALL_TRANSFER_BYTES if into.size <= SMALL_TRANSFER_BYTES else TRANSFER_BYTES
        for start in range(0, into.size, size):
            piece = into[start : start + size]
            # Submitting a buffer that is still mapped aborts the process. So the staging buffer is off the shelf
            # until it is unmapped again, and an interrupt in between only loses it.
            staging = self._staging.pop(size, None) or self.create_buffer(size, STAGING)
            moved = piece.size + -piece.size % 4
            self.submit([*(() if start else after), Transfer("read", source, staging, moved, start)])
            self._map(staging, moved)
            _copy_mapped(staging, moved, piece)
            lib.wgpuBufferUnmap(staging._internal)
            self._staging[size], self._staged_bytes = staging, 0

    def wait(self, after: Sequence[Command] = ()) -> None:
        self.read(self._fence, np.empty(4, np.uint8), after)

    def timestamps(self, spans: Sequence[Sequence[Command]]) -> list[float]:
        """Run up to MOST_SPANS spans in one submission, and give the milliseconds of each by the device's clock."""
        count = 2 * len(spans)
        queries = self.handle.create_query_set(type="timestamp", count=count)
        resolved = self.create_buffer(8 * count, wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC)
        encoder, never = lib.wgpuDeviceCreateCommandEncoder(self._device, ffi.NULL), lib.WGPU_QUERY_SET_INDEX_UNDEFINED

        def stamped(commands: Sequence[Command], begin: int, end: int) -> None:
            places = {"querySet": queries._internal, "beginningOfPassWriteIndex": begin, "endOfPassWriteIndex": end}
            writes = ffi.new("WGPUPassTimestampWrites *", places)
            _record_pass(encoder, commands, ffi.new("WGPUComputePassDescriptor *", {"timestampWrites": writes}))

        for position, span in enumerate(spans):
            if all(isinstance(command, Compute) for command in span):
                stamped(span, 2 * position, 2 * position + 1)
            else:  # only a pass can hold a timestamp, so copies and clears stand between two empty ones
                stamped((), 2 * position, never)
                _record(encoder, span)
                stamped((), never, 2 * position + 1)
        lib.wgpuCommandEncoderResolveQuerySet(encoder, queries._internal, 0, count, resolved._internal, 0)
        self._finish(encoder)
        ticks = np.empty(count, np.int64)
        self.read(resolved, ticks.view(np.uint8))
        nanoseconds = lib.wgpuQueueGetTimestampPeriod(self._queue)
        return (np.maximum(ticks[1::2] - ticks[::2], 0) * nanoseconds / 1e6).tolist()

    def failure(self, action: str, error: object) -> DeviceError:
        """Our error for one of wgpu's."""
        detail = str(error).strip()
        if "device is lost" in detail:
            self.lost = True
            return DeviceLostError(
                "The device was lost, with the arrays and results that it held. Its driver was reset, or failed.",
                "Run it again: the next call opens the device afresh. Upload or compute device arrays again, and "
                "call reset() on a plan with retained state.",
            )
        if isinstance(error, wgpu.GPUOutOfMemoryError) or "enough memory" in detail:
            return DeviceMemoryError(
                f"The device has too little memory to {action}.",
                "Release device arrays and results that you no longer need, or split the work.",
            )
        return DeviceError(
            f"The device failed to {action}:\n{detail}",
            'Run it with device="reference" to see whether the program or the driver is at fault.',
        )

    def _finish(self, encoder: Any) -> None:
        """Submit what was recorded. A submission that fails aborts the process, so every error must show before it."""
        try:
            finished = libf.wgpuCommandEncoderFinish(encoder, ffi.NULL)
        except wgpu.GPUError as error:
            raise self.failure("run", error) from error
        finally:
            lib.wgpuCommandEncoderRelease(encoder)
        lib.wgpuQueueSubmit(self._queue, 1, [finished])
        lib.wgpuCommandBufferRelease(finished)

    def _map(self, staging: Any, nbytes: int) -> None:
        """Wait until `staging` can be read. Waking a thread takes longer than most kernels, so at first this spins."""
        ticket = next(_tickets)
        call = {"mode": lib.WGPUCallbackMode_AllowProcessEvents, "callback": _on_mapped}
        info = ffi.new("WGPUBufferMapCallbackInfo *", call | {"userdata1": ffi.cast("void *", ticket)})
        began = time.perf_counter()
        with interrupts_deferred() as interrupts:  # one that lands in the callback would be lost, and the ticket too
            try:
                libf.wgpuBufferMapAsync(staging._internal, lib.WGPUMapMode_Read, 0, nbytes, info[0])
            except wgpu.GPUError as error:
                raise self.failure("download", error) from error
            lib.wgpuDevicePoll(self._device, False, ffi.NULL)
            while ticket not in _mapped and not interrupts:
                if (waited := time.perf_counter() - began) > SPIN_SECONDS or not self._spins:
                    time.sleep(min(waited / 16, 0.002))
                lib.wgpuDevicePoll(self._device, False, ffi.NULL)
        if ticket not in _mapped:  # the program's own handler of Ctrl-C let it go on
            lib.wgpuDevicePoll(self._device, True, ffi.NULL)
        if not _mapped.pop(ticket, False):
            self.create_buffer(4)  # which says so, if the device is lost
            raise self.failure("download", "The result could not be mapped.")


def _copy_mapped(staging: Any, mapped_bytes: int, into: NDArray[np.uint8]) -> None:
    """Fill `into` from a mapped buffer. One core takes four times as long as the bus did, so several share the work."""
    pointer = lib.wgpuBufferGetMappedRange(staging._internal, 0, mapped_bytes)
    if into.size < SHARED_COPY_BYTES:
        ffi.memmove(into, pointer, into.size)
        return
    owner = ffi.gc(pointer, lambda _: staging)  # if the wait fails, the buffer must outlive the threads that read it
    sources = np.array_split(np.frombuffer(ffi.buffer(owner, into.size), np.uint8), COPYING_THREADS)
    with interrupts_deferred():
        side_by_side(_COPIERS, np.copyto, np.array_split(into, COPYING_THREADS), sources)


def _record(encoder: Any, commands: Sequence[Command]) -> None:
    for kind, alike in itertools.groupby(commands, type):
        if kind is Compute:
            _record_pass(encoder, alike, ffi.NULL)
            continue
        for command in alike:
            match command:
                case Zero(_, target, nbytes):
                    lib.wgpuCommandEncoderClearBuffer(encoder, target._internal, 0, nbytes)
                case Transfer(_, source, target, nbytes, offset):
                    lib.wgpuCommandEncoderCopyBufferToBuffer(
                        encoder, source._internal, offset, target._internal, 0, nbytes
                    )


def _record_pass(encoder: Any, dispatches: Iterable[Any], descriptor: Any) -> None:
    compute, current, bound = lib.wgpuCommandEncoderBeginComputePass(encoder, descriptor), None, None
    for _, pipeline, group, grid, immediates in dispatches:
        if pipeline is not current:
            current, bound = pipeline, None
            lib.wgpuComputePassEncoderSetPipeline(compute, pipeline._internal)
        if group is not bound:
            bound = group
            lib.wgpuComputePassEncoderSetBindGroup(compute, 0, group._internal, 0, ffi.NULL)
        if immediates:
            lib.wgpuComputePassEncoderSetImmediates(compute, 0, immediates, len(immediates))
        lib.wgpuComputePassEncoderDispatchWorkgroups(compute, *grid)
    lib.wgpuComputePassEncoderEnd(compute)
    lib.wgpuComputePassEncoderRelease(compute)
