"""Timing plans: kernel by kernel, and with each decision flipped."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

from vyrelab.errors import InputError
from vyrelab.fusion.execution import Arguments, Execution
from vyrelab.ir.graph import Edge
from vyrelab.runtime.arrays import Doubt
from vyrelab.runtime.devices import Device
from vyrelab.runtime.profile import KernelTime, Profile
from vyrelab.runtime.timing import median_and_spread, time_spans, warm_up

if TYPE_CHECKING:
    import pandas as pd

    from vyrelab.fusion.plan import Plan

SAMPLING_SECONDS = 0.5
FEWEST_SAMPLES, MOST_SAMPLES = 3, 31
LEAST_GAIN = 0.02  # of the time; a smaller one would not repeat


class Timer:
    """Times one execution again and again, on inputs that are already on the device."""

    def __init__(self, execution: Execution, device: Device, arguments: Arguments) -> None:
        self.execution, self.device = execution, device
        self.inputs = execution.inputs_on(device, arguments)
        self.spans = []
        if device.kind != "reference":
            faults: list[Doubt] = []
            self.spans = list(execution.commands(device, self._memory(), faults))
            self.run()
            for fault in faults:
                fault.check()

    def _memory(self) -> dict[str, Any]:
        return {name: array._live_data for name, array in self.inputs.items()}

    def run(self) -> None:
        if self.device.kind == "reference":
            self.execution.run_on_host(self._memory())
        else:
            self.device._gpu.submit([command for span in self.spans for command in span])

    def by_group(self) -> list[float]:
        if self.device.kind != "reference":
            return time_spans(self.device, self.spans)
        times = []
        for step in self.execution.host_steps(self._memory()):
            start = time.perf_counter()
            step()
            times.append((time.perf_counter() - start) * 1e3)
        return times

    def whole(self) -> list[float]:
        """As one span, so that the gaps between kernels count too."""
        if self.device.kind == "reference":
            return [sum(self.by_group())]
        return time_spans(self.device, [[command for span in self.spans for command in span]])


def at_least_one(count: int, option: str) -> int:
    if not isinstance(count, Integral) or count < 1:
        raise InputError(f"{option} cannot be {count!r}.", "Give a whole number, at least 1.")
    return int(count)


def sampled(measure: Callable[[], list[float]], samples: int | None = None) -> list[tuple[float, ...]]:
    """The samples of each of the times that `measure` gives."""
    samples = None if samples is None else at_least_one(samples, "samples")
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + SAMPLING_SECONDS
    while len(rounds) < (samples or (MOST_SAMPLES if time.perf_counter() < deadline else FEWEST_SAMPLES)):
        rounds.append(measure())
    return [tuple(map(float, times)) for times in zip(*rounds, strict=True)]


def total_samples(plan: Plan, device: Device, arguments: Arguments, samples: int | None = None) -> tuple[float, ...]:
    timer = Timer(plan._execution, device, arguments)
    warm_up(device, timer.run)
    return sampled(timer.whole, samples)[0]


def profile(plan: Plan, device: Device, arguments: Arguments, samples: int | None) -> Profile:
    from vyrelab.fusion.calibration import copy_rate

    peak, timer = copy_rate(device), Timer(plan._execution, device, arguments)
    warm_up(device, timer.run)
    kernels = []
    for group, times in zip(plan.groups, sampled(timer.by_group, samples), strict=True):
        ops = ", ".join(node.name for node in group._computed)
        lines: dict[str, dict[int, None]] = {}
        for node in group.nodes:
            if node.source:
                lines.setdefault(node.source.file, {})[node.source.line] = None
        source = "; ".join(f"{file}:{','.join(map(str, sorted(numbers)))}" for file, numbers in lines.items())
        kernels.append(KernelTime(group.name, ops, group.dispatch_count, times, group.bytes, group.work, source))
    return Profile(plan.graph.name, device, tuple(kernels), peak)


class _Flip(NamedTuple):
    edge: Edge
    plan: Plan
    median: float
    spread: float


def _measured_flips(plan: Plan, device: Device, arguments: Arguments, most: int) -> tuple[_Flip, list[_Flip]]:
    """The plan as it is, and its flips, fastest first. Flips that give the same groups are timed once."""
    refused = [edge for edge, refusal in plan._refusals.items() if refusal.category == "policy"]
    fused = [edge for edge in plan.graph.edges if edge not in plan._refusals]
    fused.sort(key=lambda edge: plan.graph.values[edge.value].nbytes)  # a small value is cheap to store
    arguments = plan._execution.inputs_on(device, arguments)
    times: dict[Hashable, tuple[float, float]] = {}

    def measured(edge: Edge, each: Plan) -> _Flip:
        key = frozenset((group.positions, group.outputs) for group in each.groups)
        if key not in times:
            times[key] = median_and_spread(total_samples(each, device, arguments, 15 if device.kind == "gpu" else 5))
        return _Flip(edge, each, *times[key])

    flips = []
    for edge in list({edge[:2]: edge for edge in refused + fused}.values())[:most]:
        flipped = plan._flipped(edge)
        runs = device.kind == "reference" or not flipped._execution.too_large(device.limits)
        if (edge in flipped._refusals) != (edge in plan._refusals) and runs:
            flips.append(measured(edge, flipped))
    return measured(Edge(-1, -1, -1), plan), sorted(flips, key=lambda flip: flip.median)


def price(plan: Plan, device: Device, arguments: Arguments, most: int) -> pd.DataFrame:
    import pandas as pd

    base, flips = _measured_flips(plan, device, arguments, most)
    rows = []
    for edge, flipped, median, spread in flips:
        decision = plan._decision(edge)
        rows.append(
            (
                *(decision.producer, decision.consumer, "forbid" if decision.fused else "force", decision.code),
                *(flipped.dispatch_count, flipped.bytes - plan.bytes, flipped.predicted_ms - plan.predicted_ms),
                *(median, spread, median - base.median, device.name),
            )
        )
    columns = "producer consumer flip code dispatches delta_bytes predicted_delta_ms ms spread_ms delta_ms device"
    return pd.DataFrame(rows, columns=columns.split())


def tune(plan: Plan, device: Device, arguments: Arguments, rounds: int) -> Plan:
    for _ in range(rounds):
        base, flips = _measured_flips(plan, device, arguments, most=32)
        if not flips or base.median - flips[0].median <= max(LEAST_GAIN * base.median, base.spread + flips[0].spread):
            break
        plan = flips[0].plan
    return plan
