"""Breadth-first search from one set of sources."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from vyrelab.runtime.arrays import LoopBudgetError
from vyrelab.runtime.devices import Device, DeviceLike, device_for, fall_back
from vyrelab.traversal import reference
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.engine import LOOPS_CUT, Search
from vyrelab.traversal.query import PRIMITIVES, Outcome, Query, parse
from vyrelab.traversal.resident import too_large
from vyrelab.traversal.results import BfsResult


def bfs(
    graph: CsrGraph,
    sources: Any,
    allow: Any = None,
    allow_mask: int | None = None,
    avoid: Any = None,
    targets: Any = None,
    direction: str = "out",
    max_iters: int | None = None,
    strategy: str = "auto",
    device: DeviceLike = None,
) -> BfsResult:
    """Find every node's distance from the nearest of `sources`: a label, or a list of labels.

    `allow` names the kinds of edge to follow, or `allow_mask` gives their raw bits. Nodes in `avoid` are reached but
    not expanded. The search ends after `max_iters` steps, or with the level that holds the last of `targets`.
    `direction` is "out", "in" or "both". `strategy` is "auto", which chooses among "push", "pull" and "narrow" at
    each level; one of those three; or "persistent" or "forward_or_changed". The graph stays on the device for later
    searches, whatever their options.

    >>> import vyrelab as vl
    >>> graph = vl.CsrGraph.from_edges(["a", "b", "a"], ["b", "c", "c"], ["calls", "calls", "imports"])
    >>> vl.bfs(graph, "a").levels.tolist()
    [0, 1, 1]
    >>> vl.bfs(graph, "a", allow="calls").path_to("c")
    ['a', 'b', 'c']
    >>> vl.bfs(graph, "c", direction="in", max_iters=1).status
    'cut short by max_iters=1: more nodes may be reachable'
    """
    query = parse(graph, sources, allow, allow_mask, avoid, targets, direction, max_iters, strategy)
    return BfsResult(query, search(query, device))


def search(query: Query, device: DeviceLike) -> Outcome:
    chosen = device_for(device, partial(too_large, query.graph))
    if chosen.kind != "reference":
        try:
            return _search_by_primitive(query, chosen) if query.strategy in PRIMITIVES else Search(query, chosen).run()
        except LoopBudgetError:
            fall_back(device, chosen, LOOPS_CUT)
    return reference.search(query)


def _search_by_primitive(query: Query, device: Device) -> Outcome:
    found = query.run_primitive(device)
    levels = found.reached.astype(np.int32) - 1 if found.levels is None else found.levels
    sizes = np.bincount(levels[found.reached], minlength=1)
    strategies = np.broadcast_to(query.strategy, found.iterations)
    edges = partial(reference.edges_by_level, query, levels)
    return Outcome(device, sizes, strategies, edges, lambda: levels, found.converged)
