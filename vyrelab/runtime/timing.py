"""Timing commands on a device."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from vyrelab.runtime.commands import Command, Copy, Dispatch

if TYPE_CHECKING:
    from vyrelab.runtime.devices import Device
    from vyrelab.runtime.gpu import Gpu

WARM_UP_SECONDS = 0.4  # an idle H100 needs about 0.3 s of sustained work to reach its full clock
_BALLAST_BYTES = 64 << 20
_SPANS_PER_SUBMIT = 2048  # a query set holds 4,096 timestamps


def clock_name(device: Device) -> str:
    """A software adapter's timestamps can miss most of a kernel's run, and wgpu's on Metal can come back as zeros."""
    trusted = device.kind == "gpu" and device.backend != "Metal" and "timestamp-query" in device.features
    return "GPU timestamps" if trusted else "host clock"


def warm_up(device: Device, run: Callable[[], object]) -> None:
    """Keep a GPU busy with `run` until its clock is up. Other devices need only the one run that compiles."""
    run()
    if device.kind != "gpu":
        return
    # A short `run` leaves the GPU idle between calls, and then its clock falls. Copies fill the gaps.
    gpu = device._gpu
    ballast = [Copy("warm up", gpu.buffer(_BALLAST_BYTES), gpu.buffer(_BALLAST_BYTES), _BALLAST_BYTES)] * 64
    deadline = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < deadline:
        gpu.submit(ballast)
        gpu.submit(ballast)
        run()
        gpu.wait()


def time_spans(device: Device, spans: Sequence[Sequence[Command]]) -> list[float]:
    """Run the spans in order, once, and return the milliseconds that each took."""
    gpu = device._gpu
    with gpu.lock:
        if clock_name(device) == "host clock":
            gpu.wait()
            return [_time_on_host(gpu, span) for span in spans]
        starts = range(0, len(spans), _SPANS_PER_SUBMIT)
        return [ms for start in starts for ms in _time_on_device(gpu, spans[start : start + _SPANS_PER_SUBMIT])]


def median_and_spread(samples: Sequence[float]) -> tuple[float, float]:
    """The spread is the interquartile range."""
    low, median, high = np.percentile(samples, [25, 50, 75])
    return float(median), float(high - low)


def _time_on_host(gpu: Gpu, span: Sequence[Command]) -> float:
    start = time.perf_counter()
    gpu.submit(span)
    gpu.wait()
    return (time.perf_counter() - start) * 1e3


def _time_on_device(gpu: Gpu, spans: Sequence[Sequence[Command]]) -> list[float]:
    import wgpu
    from wgpu.backends.wgpu_native._ffi import lib  # wgpu-py does not wrap the length of a tick

    count = 2 * len(spans)
    queries = gpu.handle.create_query_set(type="timestamp", count=count)
    resolved = gpu.handle.create_buffer(
        size=8 * count, usage=wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC
    )
    encoder = gpu.handle.create_command_encoder()
    for position, span in enumerate(spans):
        begin: dict[str, Any] = {"query_set": queries, "beginning_of_pass_write_index": 2 * position}
        end: dict[str, Any] = {"query_set": queries, "end_of_pass_write_index": 2 * position + 1}
        if span and all(isinstance(command, Dispatch) for command in span):
            gpu.encode(encoder, span, begin | end)
        else:  # only a pass can hold a timestamp, so copies and clears stand between two empty ones
            encoder.begin_compute_pass(timestamp_writes=begin).end()
            gpu.encode(encoder, span)
            encoder.begin_compute_pass(timestamp_writes=end).end()
    encoder.resolve_query_set(queries, 0, count, resolved, 0)
    ticks = np.empty(count, np.int64)
    gpu.finish_and_read(encoder, resolved, 0, ticks.view(np.uint8))
    nanoseconds = lib.wgpuQueueGetTimestampPeriod(gpu.handle.queue._internal)
    return list(np.maximum(ticks[1::2] - ticks[::2], 0) * nanoseconds / 1e6)
