"""Which engine takes a query: the tuned one, one of vyre's primitives, or SciPy where there is no adapter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import LoopBudgetError
from vyrelab.runtime import devices
from vyrelab.runtime.backend import Backend, Stopwatch
from vyrelab.runtime.devices import DeviceLike
from vyrelab.runtime.opening import backend_of
from vyrelab.runtime.profile import KernelTime, Profile
from vyrelab.runtime.timing import sampled, totals_by_name
from vyrelab.traversal import reference
from vyrelab.traversal.engine.profiling import timed_levels
from vyrelab.traversal.engine.resident import too_large
from vyrelab.traversal.engine.search import LOOPS_CUT, tuned_search
from vyrelab.traversal.query import PRIMITIVES, Outcome, Query

Engine = Callable[[Query, Backend, Stopwatch | None], Outcome]
_JOBS = {
    "reference": "NumPy and SciPy",
    "masks": "allowed kinds to a mask for each arc",
    "clear": "reset levels, bitsets and flags",
    "seed": "mark sources, avoided nodes and targets",
    "narrow": "one workgroup, many levels",
    "push": "frontier to its successors",
    "pull": "unreached nodes to the frontier",
    "collect": "new nodes to levels, counts and work",
    "pause": "say whether the host is needed",
    "idle": "dispatches whose turn it was not",
    "expand": "frontier to its successors",
    "advance": "new nodes to the frontier and to levels",
    "forward": "successors into the frontier, in place",
}


def backend_for(query: Query, device: DeviceLike) -> Backend:
    return backend_of(devices.device_for(device, partial(too_large, query.arcs)))


def search(query: Query, device: DeviceLike) -> Outcome:
    backend = backend_for(query, device)
    try:
        return engine_for(query, backend)(query, backend, None)
    except LoopBudgetError:
        devices.fall_back(device, backend.device, LOOPS_CUT)
        return reference.search(query)


def engine_for(query: Query, backend: Backend) -> Engine:
    if backend.runs_wgsl and query.strategy not in PRIMITIVES:
        return tuned_search
    if backend.runs_wgsl and query.graph.node_count:
        from vyrelab.traversal.vyre.search import primitive_search  # only these strategies need the compiler

        return primitive_search
    return _on_host


def profiled(query: Query, device: DeviceLike, samples: int) -> tuple[Profile, NDArray[np.float64] | None]:
    """The time of each kernel and, from the tuned engine, the median milliseconds of each level expanded."""
    backend, level_ms = backend_of(devices.device(device)), None
    if (engine := engine_for(query, backend)) is tuned_search:
        runs, level_ms = timed_levels(query, backend, samples)
    else:
        runs = [each.laps for each in sampled(backend, partial(engine, query, backend), samples)]
    # Passes in place race, so their number can differ between runs. The calls are those of the first.
    calls, totals = Counter[str](), totals_by_name(runs)
    for lap in runs[0]:
        calls[lap.name] += lap.steps
    kernels = (KernelTime(name, job, calls[name], tuple(totals[name])) for name, job in _JOBS.items() if name in calls)
    return Profile(f"bfs ({query.strategy})", backend.device, tuple(kernels)), level_ms


def _on_host(query: Query, _backend: Backend, stopwatch: Stopwatch | None) -> Outcome:
    if stopwatch is None:
        return reference.search(query)
    with stopwatch.on_host("reference"):
        (outcome := reference.search(query)).levels()
    return outcome
