"""Timing plans: kernel by kernel, and with each decision flipped."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from vyrelab.errors import InputError
from vyrelab.fusion.arguments import NamedArrays
from vyrelab.fusion.calibration import copy_rate
from vyrelab.fusion.grouping import Grouping
from vyrelab.fusion.groups import Group
from vyrelab.fusion.runner import Runner
from vyrelab.fusion.scheduling import step_name
from vyrelab.ir.dataflow import Edge
from vyrelab.runtime.arrays import placed, settle
from vyrelab.runtime.backend import Backend, Stopwatch
from vyrelab.runtime.devices import fits
from vyrelab.runtime.profile import KernelTime, Profile
from vyrelab.runtime.timing import median_and_spread, sampled, totals_by_name

if TYPE_CHECKING:
    import pandas as pd


G = TypeVar("G", bound=Grouping)
LEAST_GAIN = 0.02  # of the time; a smaller one would not repeat


def at_least_one(count: int, option: str) -> int:
    if not isinstance(count, Integral) or count < 1:
        raise InputError(f"{option} cannot be {count!r}.", "Give a whole number, at least 1.")
    return int(count)


def _sampled(
    runner: Runner, backend: Backend, arguments: NamedArrays, samples: int | None, by_name: bool
) -> list[Stopwatch]:
    on_device = {name: placed(array, backend) for name, array in arguments.items()}
    settle(runner.start(backend, on_device).values())
    samples = None if samples is None else at_least_one(samples, "samples")
    return sampled(backend, partial(runner.start, backend, on_device), samples, by_name)


def total_samples(runner: Runner, backend: Backend, arguments: NamedArrays, samples: int | None) -> tuple[float, ...]:
    """The milliseconds of whole runs, with the gaps between kernels."""
    return tuple(each.total_ms for each in _sampled(runner, backend, arguments, samples, by_name=False))


def profile(grouping: Grouping, backend: Backend, arguments: NamedArrays, samples: int | None) -> Profile:
    """The time of each group."""
    peak, kernels = copy_rate(backend.device), []
    totals = totals_by_name(
        [each.laps for each in _sampled(grouping._runner, backend, arguments, samples, by_name=True)]
    )
    for position, group in enumerate(grouping.groups):
        ops, times = ", ".join(node.name for node in group._computed), tuple(totals[step_name(position)])
        lines: dict[str, dict[int, None]] = {}
        for node in group.nodes:
            if node.source:
                lines.setdefault(node.source.file, {})[node.source.line] = None
        source = "; ".join(f"{file}:{','.join(map(str, sorted(numbers)))}" for file, numbers in lines.items())
        sizes: tuple[Any, Any] = group.bytes, group.work
        if _may_end_early(group):  # the host never learns how many steps there were
            ops, sizes = f"{ops} (its calls are the most that it may make)", (None, None)
        kernels.append(KernelTime(group.name, ops, group.dispatch_count, times, *sizes, source))
    return Profile(grouping.graph.name, backend.device, tuple(kernels), peak)


def _may_end_early(group: Group) -> bool:
    loop = group.nodes[0].loop
    return loop is not None and (loop.until is not None or any(map(_may_end_early, group.plan.groups)))


class _Flip(NamedTuple):
    edge: Edge
    grouping: Any
    median: float
    spread: float


def _measured_flips(
    grouping: Grouping, backend: Backend, arguments: NamedArrays, most: int
) -> tuple[_Flip, list[_Flip]]:
    """The plan as it is, and its flips, fastest first. Flips that give the same groups are timed once."""
    refused = [edge for edge, refusal in grouping._refusals.items() if refusal.category == "policy"]
    fused = [edge for edge in grouping.graph.edges if edge not in grouping._refusals]
    fused.sort(key=lambda edge: grouping.graph.values[edge.value].nbytes)  # a small value is cheap to store
    arguments = {name: placed(array, backend) for name, array in arguments.items()}
    times: dict[Hashable, tuple[float, float]] = {}

    def measured(edge: Edge, each: Grouping) -> _Flip:
        key = frozenset((group.positions, group.outputs) for group in each.groups)
        if key not in times:
            times[key] = median_and_spread(total_samples(each._runner, backend, arguments, 5 if backend.on_cpu else 15))
        return _Flip(edge, each, *times[key])

    flips = []
    for edge in list({edge[:2]: edge for edge in refused + fused}.values())[:most]:
        flipped = grouping._flipped(edge)
        if (edge in flipped._refusals) != (edge in grouping._refusals) and fits(
            backend.device, flipped._runner.too_large
        ):
            flips.append(measured(edge, flipped))
    return measured(Edge(-1, -1, -1), grouping), sorted(flips, key=lambda flip: flip.median)


def price(grouping: Grouping, backend: Backend, arguments: NamedArrays, most: int) -> pd.DataFrame:
    import pandas as pd

    base, flips = _measured_flips(grouping, backend, arguments, most)
    rows = []
    for edge, flipped, median, spread in flips:
        decision = grouping._decision(edge)
        rows.append(
            (
                *(decision.producer, decision.consumer, "forbid" if decision.fused else "force", decision.code),
                *(flipped.dispatch_count, flipped.bytes - grouping.bytes, flipped.predicted_ms - grouping.predicted_ms),
                *(median, spread, median - base.median, backend.device.name),
            )
        )
    columns = "producer consumer flip code dispatches delta_bytes predicted_delta_ms ms spread_ms delta_ms device"
    return pd.DataFrame(rows, columns=columns.split())


def tune(grouping: G, backend: Backend, arguments: NamedArrays, rounds: int) -> G:
    for _ in range(rounds):
        base, flips = _measured_flips(grouping, backend, arguments, most=32)
        if not flips or base.median - flips[0].median <= max(LEAST_GAIN * base.median, base.spread + flips[0].spread):
            break
        grouping = flips[0].grouping
    return grouping
