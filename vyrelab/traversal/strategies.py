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
from vyrelab.traversal.engine.parents import parents_of
from vyrelab.traversal.engine.profiling import timed_levels
from vyrelab.traversal.engine.resident import too_large
from vyrelab.traversal.engine.search import LOOPS_CUT, tuned_search
from vyrelab.traversal.product import Product
from vyrelab.traversal.query import PRIMITIVES, Levels, Outcome

Engine = Callable[[Product, Backend, Stopwatch | None], Outcome]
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


def backend_for(product: Product, device: DeviceLike) -> Backend:
    return backend_of(devices.device_for(device, partial(too_large, product)))


def search(product: Product, device: DeviceLike) -> Outcome:
    backend = backend_for(product, device)
    try:
        return engine_for(product, backend)(product, backend, None)
    except LoopBudgetError:
        devices.fall_back(device, backend.device, LOOPS_CUT)
        return reference.search(product)


def predecessors(product: Product, levels: Levels, device: DeviceLike) -> Levels:
    """For each place, the least `node * state_count + state` that leads to it from the level before, or -1.

    Which thread reaches a node first is a matter of chance, so a search records no parents. These are the same on
    every device.
    """
    backend = backend_for(product, device)
    return parents_of(product, levels, backend) if backend.runs_wgsl else reference.predecessors(product, levels)


def engine_for(product: Product, backend: Backend) -> Engine:
    if backend.runs_wgsl and product.strategy not in PRIMITIVES:
        return tuned_search
    if backend.runs_wgsl and product.graph.node_count:
        from vyrelab.traversal.vyre.search import primitive_search  # only these strategies need the compiler

        return primitive_search
    return _on_host


def profiled(product: Product, device: DeviceLike, samples: int) -> tuple[Profile, NDArray[np.float64] | None]:
    """The time of each kernel and, from the tuned engine, the median milliseconds of each level expanded."""
    backend, level_ms = backend_of(devices.device(device)), None
    if (engine := engine_for(product, backend)) is tuned_search:
        runs, level_ms = timed_levels(product, backend, samples)
    else:
        runs = [each.laps for each in sampled(backend, partial(engine, product, backend), samples)]
    # Passes in place race, so their number can differ between runs. The calls are those of the first.
    calls, totals = Counter[str](), totals_by_name(runs)
    for lap in runs[0]:
        calls[lap.name] += lap.steps
    kernels = (KernelTime(name, job, calls[name], tuple(totals[name])) for name, job in _JOBS.items() if name in calls)
    return Profile(f"bfs ({product.strategy})", backend.device, tuple(kernels)), level_ms


def _on_host(product: Product, _backend: Backend, stopwatch: Stopwatch | None) -> Outcome:
    if stopwatch is None:
        return reference.search(product)
    with stopwatch.on_host("reference"):
        (outcome := reference.search(product)).levels()
    return outcome
