"""Timing a search, by running it again."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyrelab.runtime.commands import Dispatch
from vyrelab.runtime.devices import Device
from vyrelab.runtime.profile import KernelTime, Profile
from vyrelab.runtime.timing import time_spans, warm_up
from vyrelab.traversal import reference
from vyrelab.traversal.engine import NARROW_AGAIN, STRATEGY_NAMES, Search
from vyrelab.traversal.query import PRIMITIVES, Query

_JOBS = {
    "clear": "reset levels and bitsets",
    "seed": "mark sources, avoided nodes and targets",
    "narrow": "one workgroup, many levels",
    "push": "frontier to its successors",
    "pull": "unreached nodes to the frontier",
    "collect": "new nodes to levels, counts and work",
    "idle": "dispatches whose turn it was not",
}


class _Run(NamedTuple):
    kernels: dict[str, list[float]]  # the milliseconds of each call
    levels: NDArray[np.float64]


def profile(query: Query, device: Device, samples: int) -> tuple[Profile, NDArray[np.float64] | None]:
    """The time of each kernel and, on a device, the median milliseconds of each level expanded."""
    title = f"bfs ({query.strategy})"
    if device.kind == "reference":
        times = tuple(_host_ms(lambda: reference.search(query).levels()) for _ in range(samples))
        return Profile(title, device, (KernelTime("reference", "NumPy and SciPy", 1, times),)), None
    if query.strategy in PRIMITIVES:
        from vyrelab.traversal.primitives import kernel_times

        return Profile(title, device, kernel_times(query, device, samples)), None
    warm_up(device, lambda: Search(query, device).run())
    runs = [_timed_run(query, device) for _ in range(samples)]
    kernels = tuple(
        KernelTime(name, job, len(runs[0].kernels[name]), tuple(sum(run.kernels[name]) for run in runs))
        for name, job in _JOBS.items()
        if name in runs[0].kernels
    )
    return Profile(title, device, kernels), np.median([run.levels for run in runs], axis=0)


def device_ms(query: Query, device: Device) -> float:
    """One run's time on the device, from clearing the state to the last level, with no timestamps in between."""
    times: list[float] = []
    Search(query, device).run(lambda commands, _: times.extend(time_spans(device, [commands])))
    return sum(times)


def _timed_run(query: Query, device: Device) -> _Run:
    submissions: list[tuple[int, list[tuple[str, float]]]] = []

    def submit(commands: Sequence[Dispatch], level: int) -> None:
        times = time_spans(device, [[command] for command in commands])
        submissions.append((level, [(command.name, ms) for command, ms in zip(commands, times, strict=True)]))

    search = Search(query, device)
    search.run(submit)
    strategies = search.log[:, 2]
    run = _Run(defaultdict(list), np.zeros(len(strategies)))
    # The log says which strategy took each level, and so which of the dispatches did any work.
    ends = [level for level, _ in submissions[1:]] + [len(strategies)]
    for (level, dispatches), end in zip(submissions, ends, strict=True):
        uncollected: slice | None = None
        for name, ms in dispatches:
            charged, row = slice(0), name
            if name == "seed":
                uncollected = charged
            elif name == "collect" and uncollected:
                charged, uncollected = uncollected, None
            elif not uncollected and level < end and name == STRATEGY_NAMES[strategies[level]]:
                first, level = level, level + 1
                while level < end and strategies[level] == NARROW_AGAIN:
                    level += 1
                charged = uncollected = slice(first, level)
            elif name != "clear":
                row = "idle"
            run.kernels[row].append(ms)
            run.levels[charged] += ms / max(1, len(run.levels[charged]))
    return run


def _host_ms(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e3
