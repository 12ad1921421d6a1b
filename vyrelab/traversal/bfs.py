"""Breadth-first search from one set of sources."""

from typing import Any

from vyrelab.runtime.devices import DeviceLike
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.product import product_of
from vyrelab.traversal.query import parse
from vyrelab.traversal.results import BfsResult
from vyrelab.traversal.strategies import search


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
    *,
    pattern: str | None = None,
    matched: Any = None,
) -> BfsResult:
    """Find every node's distance from the nearest of `sources`: a label, several, or a mask over the labels.

    `allow` names the kinds of edge to follow, or `allow_mask` gives their raw bits. Nodes in `avoid` are reached but
    not expanded. The search ends after `max_iters` steps, or with the level that holds the last of `targets`.
    `direction` is "out", "in" or "both". `strategy` is "auto", which chooses among "push", "pull" and "narrow" at
    each level; one of those three; or "persistent" or "forward_or_changed". The graph stays on the device for later
    searches, whatever their options.

    With `pattern`, a regular expression over kinds such as "calls* imports", a node is reached if a walk to it
    matches. With `matched`, the kind that calls and the kind that returns, a path returns only to the site that called.

    >>> import vyrelab as vl
    >>> graph = vl.CsrGraph.from_edges(["a", "b", "a"], ["b", "c", "c"], ["calls", "calls", "imports"])
    >>> vl.bfs(graph, "a").levels.tolist()
    [0, 1, 1]
    >>> vl.bfs(graph, "a", allow="calls").path_to("c")
    ['a', 'b', 'c']
    >>> vl.bfs(graph, "a", pattern="calls+").levels.tolist()
    [-1, 1, 2]
    >>> vl.bfs(graph, "c", direction="in", max_iters=1).status
    'cut short by max_iters=1: more nodes may be reachable'
    """
    query = parse(graph, sources, allow, allow_mask, avoid, targets, direction, max_iters, strategy, pattern, matched)
    return BfsResult(query, search(product_of(query), device))
