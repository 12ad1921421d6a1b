"""Breadth-first search from one set of sources."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from vyrelab.runtime.arrays import LoopBudgetError
from vyrelab.runtime.devices import Device, DeviceLike, device_for, fall_back
from vyrelab.traversal import reference
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.engine import LOOPS_CUT, Search
from vyrelab.traversal.query import PRIMITIVES, Outcome, Query, parse
from vyrelab.traversal.resident import too_large
from vyrelab.traversal.results import BfsResult

if TYPE_CHECKING:
    from vyrelab.traversal.primitives import PrimitiveSearch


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
    if chosen.kind != "reference" and (query.graph.node_count or query.strategy not in PRIMITIVES):
        try:
            return _runner(query, chosen).run()
        except LoopBudgetError:
            fall_back(device, chosen, LOOPS_CUT)
    return reference.search(query)


def _runner(query: Query, device: Device) -> Search | PrimitiveSearch:
    if query.strategy not in PRIMITIVES:
        return Search(query, device)
    from vyrelab.traversal.primitives import PrimitiveSearch  # only these two strategies need the compiler

    return PrimitiveSearch(query, device)
