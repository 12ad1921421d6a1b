"""Measuring a device's rates, with kernels made the same way as the ones that they will predict."""

from collections.abc import Callable
from functools import cache, partial
from statistics import median
from typing import Any

import numpy as np

from vyrelab.frontend.numpy.trace import trace_call
from vyrelab.fusion.groups import Group
from vyrelab.fusion.runner import Runner, unfused
from vyrelab.ir.types import F32
from vyrelab.runtime.backend import Backend
from vyrelab.runtime.devices import Device
from vyrelab.runtime.opening import backend_of
from vyrelab.runtime.timing import sampled

_STEPS = 64


def _timed(fn: Callable[[Any], Any], count: int, backend: Backend, fused: bool = True) -> tuple[Group, float]:
    """A function's first group, and the time of all. The data varies, as a GPU moves zeros faster than real numbers."""
    seed = np.random.default_rng(0).random(min(count, 4096), np.float32)
    (array,) = (
        unfused(trace_call(lambda x: np.tile(x, count // seed.size), [seed], {})).start(backend, {"x": seed}).values()
    )
    graph = trace_call(fn, [array], {})
    positions = range(len(graph.nodes))
    groups = [Group(graph, positions)] if fused else [Group(graph, [position]) for position in positions]
    run = partial(Runner(graph, groups).start, backend, {graph.inputs[0].name: array})
    return groups[0], median(each.total_ms for each in sampled(backend, run, 3 if backend.on_cpu else 9))


def _past_the_cache(backend: Backend) -> int:
    return min(1 << (22 if backend.on_cpu else 26), backend.device.limits.binding_bytes // F32.size) // 4096 * 4096


@cache
def copy_rate(device: Device) -> float:
    """The GB/s of a plain copy, counting the bytes read and those written."""
    backend = backend_of(device)
    group, ms = _timed(np.copy, _past_the_cache(backend), backend)
    return group.bytes / ms / 1e6


@cache
def measured_rates(device: Device) -> tuple[float, float, float]:
    """GB/s, thousands of millions of instructions a second, and the milliseconds of a dispatch in a profile."""
    backend = backend_of(device)
    busy, busy_ms = _timed(_arithmetic, _past_the_cache(backend) // 4, backend)
    _, steps_ms = _timed(_many_steps, 4, backend, fused=False)
    return copy_rate(device), busy.work / busy_ms / 1e6, steps_ms / _STEPS


def _arithmetic(x: Any) -> Any:
    for _ in range(60):
        x = x * (3.7 - 3.7 * x)
    return x


def _many_steps(x: Any) -> Any:
    for _ in range(_STEPS):
        x = x + 1
    return x
