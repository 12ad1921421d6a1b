"""Measuring a device's rates, with kernels made the same way as the ones that they will predict."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from statistics import median
from typing import Any

import numpy as np

from vyrelab.frontend.trace import trace
from vyrelab.fusion.cost import Roofline
from vyrelab.fusion.measurement import total_samples
from vyrelab.fusion.plan import Plan, plan_fusion
from vyrelab.runtime import devices
from vyrelab.runtime.arrays import placed


def _timed(fn: Callable[[Any], Any], count: int, device: devices.Device, rules: str = "extended") -> tuple[Plan, float]:
    """On varied data: a GPU moves zeros faster than real numbers."""
    seed = np.random.default_rng(0).random(min(count, 4096), np.float32)
    fill = plan_fusion(trace(lambda x: np.tile(x, count // seed.size), seed))
    (array,) = fill.run(placed(seed, device), device=device).values()
    plan = plan_fusion(trace(fn, array), rules)
    return plan, median(
        total_samples(plan, device, {plan.graph.inputs[0].name: array}, 9 if device.kind == "gpu" else 3)
    )


def _past_the_cache(device: devices.Device) -> int:
    return min(1 << (26 if device.kind == "gpu" else 22), device.limits.binding_bytes // 4) // 4096 * 4096


@cache
def copy_rate(device: devices.Device) -> float:
    """In GB/s, counting the bytes read and those written."""
    plan, ms = _timed(np.copy, _past_the_cache(device), device)
    return plan.bytes / ms / 1e6


def _arithmetic(x: Any) -> Any:
    for _ in range(8):
        x = np.sin(x) * x + 0.5
    return x


def _many_steps(x: Any) -> Any:
    for _ in range(64):
        x = x + 1
    return x


def calibrate(which: devices.DeviceLike) -> Roofline:
    return _calibrated(devices.device(which))


@cache
def _calibrated(device: devices.Device) -> Roofline:
    busy, busy_ms = _timed(_arithmetic, _past_the_cache(device) // 4, device)
    tiny, tiny_ms = _timed(_many_steps, 4, device, "none")
    return Roofline(copy_rate(device), busy.groups[0].work / busy_ms / 1e6, tiny_ms / tiny.dispatch_count)
