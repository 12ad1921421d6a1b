"""All that lies between some nodes and others: what a search from each side reaches in common."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import InputTypeError
from vyrelab.runtime.devices import DeviceLike
from vyrelab.traversal.arcs import Edges, flags_of
from vyrelab.traversal.callees import callees_of
from vyrelab.traversal.csr import CsrGraph, graph_of
from vyrelab.traversal.edges import edges_from, joined, kind_count, part_of
from vyrelab.traversal.product import Product, Route, product_of
from vyrelab.traversal.query import NO_NODES, Query, node_set, parse
from vyrelab.traversal.results import require_levels
from vyrelab.traversal.strategies import search

_FAR = 1 << 40


def between(
    graph: CsrGraph,
    sources: Any,
    targets: Any,
    *,
    allow: Any = None,
    allow_mask: int | None = None,
    avoid: Any = None,
    direction: str = "out",
    max_iters: int | None = None,
    strategy: str = "auto",
    device: DeviceLike = None,
    pattern: str | None = None,
    matched: Any = None,
) -> CsrGraph:
    """The graph of every node and edge on some walk from one of `sources` to one of `targets`, however long.

    The options are those of `bfs`, and `max_iters` bounds the walks' length. Edges are as they are stored, with the
    kinds and sites that such walks use. With no such walk, the graph is empty.

    >>> import vyrelab as vl
    >>> graph = vl.CsrGraph.from_edges(["a", "a", "b", "c", "a"], ["b", "c", "d", "d", "e"])
    >>> vl.between(graph, "a", "d").labels.tolist()
    ['a', 'b', 'c', 'd']
    >>> vl.between(graph, "a", "d", avoid="c").to_pandas()
      source target
    0      a      b
    1      b      d
    """
    query = parse(graph, sources, allow, allow_mask, avoid, None, direction, max_iters, strategy, pattern, matched)
    if targets is None:
        raise InputTypeError("Expected targets, got None.", "Pass a node's label, or a list of labels.")
    require_levels(strategy)
    onward = product_of(query)
    route, most = onward.route, _FAR - 1 if query.max_iters is None else min(query.max_iters, _FAR - 1)
    since = _distances(onward, device)
    until = _distances_to(replace(query, seeds=node_set(graph, targets, "targets")), route, device)
    nodes = (since + until).min(axis=0) <= most
    since[:, query.avoid] = _FAR

    edges = edges_from(route.graph._parts, np.flatnonzero(nodes))
    edges, count = edges.take(nodes[edges.targets]), kind_count(route.graph._parts)
    kept = np.zeros(len(edges.sources), bool)
    for (before, after), step in route.automaton.moves.items():
        for kinds, (starts, ends) in zip(step, (edges[:2], edges[1::-1]), strict=True):
            rows = np.flatnonzero(flags_of(kinds, count)[edges.kinds])
            kept[rows[since[before, starts[rows]] + until[after, ends[rows]] < most]] = True
    edges = _opened(route, edges.take(kept))
    nodes[edges.sources] = nodes[edges.targets] = True
    return graph_of(part_of(graph._parts, nodes, edges))


def _distances(product: Product, device: DeviceLike) -> NDArray[np.int64]:
    """The level of each state and node, or far."""
    levels = search(product, device).levels().reshape(product.state_count, -1)[:, : product.graph.node_count]
    return np.where(levels < 0, np.int64(_FAR), levels)


def _distances_to(query: Query, route: Route, device: DeviceLike) -> NDArray[np.int64]:
    """The steps from each state and node to a match at the query's seeds. An avoided node can only end a walk."""
    product = product_of(query, route._replace(automaton=route.automaton.undone()))
    blocked = np.setdiff1d(product.avoid, product.seeds) if len(product.avoid) else NO_NODES
    distances = _distances(replace(product, avoid=blocked), device)
    distances[np.divmod(blocked, max(1, product.stride))] = _FAR
    return distances


def _opened(route: Route, edges: Edges) -> Edges:
    """The edges with each summary replaced by all that it stands for."""
    if (summaries := route.summaries) is None:
        return edges
    is_summary = edges.kinds == summaries.kind
    rows = callees_of(summaries).inside(edges.sources[is_summary], edges.targets[is_summary])
    return joined(edges.take(~is_summary), summaries.edges.take(rows % max(1, summaries.stored)))
