"""Measures that need a search from every node. All but harmonic centrality come from a batch's counts alone."""

from collections.abc import Callable, Hashable
from typing import Any

import networkx as nx
import numpy as np

from vyrelab.networkx_backend.graphs import AnyGraph, Positions, Searchable, searchable
from vyrelab.networkx_backend.reach import check_method, require
from vyrelab.traversal.batch import BatchResult

Eccentricities = dict[Hashable, int]


def closeness_centrality(
    G: AnyGraph, u: Hashable = None, distance: None = None, wf_improved: bool = True
) -> float | dict[Hashable, float]:
    graph = searchable(G)
    if u is not None:
        require(graph, u)
    nodes = graph.select(u)
    batch = graph.search_each(nodes, direction="in")
    others = batch.reached_counts - 1
    closeness = others / np.maximum(batch.distance_sums, 1)
    if wf_improved:  # Wasserman and Faust's scaling, by the share of the graph that reaches the node
        closeness *= others / max(len(graph) - 1, 1)
    return dict(zip(graph.nodes(nodes), closeness.tolist(), strict=True)) if u is None else closeness.item()


def harmonic_centrality(
    G: AnyGraph, nbunch: Any = None, distance: None = None, sources: Any = None
) -> dict[Hashable, float]:
    graph = searchable(G)
    ends, starts = graph.select(nbunch), graph.select(sources)
    # By level. The last is for -1, the unreached.
    reciprocals = np.concatenate([[0], 1 / np.arange(1, len(graph)), [0]])
    totals = np.zeros(len(ends))
    if len(starts) <= len(ends):
        for levels in graph.levels_of_each(starts):
            totals += reciprocals.take(levels if nbunch is None else levels[ends])
    else:
        for end, levels in enumerate(graph.levels_of_each(ends, direction="in")):
            totals[end] = reciprocals.take(levels[starts]).sum()
    # NetworkX's empty sum is the integer.
    return {node: total or 0 for node, total in zip(graph.nodes(ends), totals.tolist(), strict=True)}


def average_shortest_path_length(G: AnyGraph, weight: None = None, method: str | None = None) -> float:
    if method is not None:
        check_method(method, "unweighted", "dijkstra", "bellman-ford", "floyd-warshall", "floyd-warshall-numpy")
    graph = searchable(G)
    count = len(graph)
    if count == 0:
        raise nx.NetworkXPointlessConcept("A graph with no nodes has no mean path length.")
    if count == 1:
        return 0
    return sum(_spanning(graph, graph.select()).distance_sums.tolist()) / (count * (count - 1))


def eccentricity(G: AnyGraph, v: Any = None, sp: None = None, weight: None = None) -> int | Eccentricities:
    graph = searchable(G)
    found = _eccentricities(graph, graph.select(v))
    return found[v] if v in graph else found


def diameter(G: AnyGraph, e: Eccentricities | None = None, usebounds: bool = False, weight: None = None) -> int:
    return max(_given_or_found(G, e).values())


def radius(G: AnyGraph, e: Eccentricities | None = None, usebounds: bool = False, weight: None = None) -> int:
    return min(_given_or_found(G, e).values())


def periphery(
    G: AnyGraph, e: Eccentricities | None = None, usebounds: bool = False, weight: None = None
) -> list[Hashable]:
    return _nodes_at(max, _given_or_found(G, e))


def center(
    G: AnyGraph, e: Eccentricities | None = None, usebounds: bool = False, weight: None = None
) -> list[Hashable]:
    graph = searchable(G)
    if not len(graph) and not graph.csr.directed and e is None and not usebounds:  # otherwise a ValueError, there too
        raise nx.NetworkXPointlessConcept("A graph with no nodes has no center.")
    return _nodes_at(min, _given_or_found(graph, e))


def _nodes_at(extreme: Callable[..., int], eccentricities: Eccentricities) -> list[Hashable]:
    wanted = extreme(eccentricities.values())
    return [node for node, value in eccentricities.items() if value == wanted]


def _given_or_found(G: AnyGraph, given: Eccentricities | None) -> Eccentricities:
    if given is not None:
        return given
    graph = searchable(G)
    return _eccentricities(graph, graph.select())


def _eccentricities(graph: Searchable, nodes: Positions) -> Eccentricities:
    depths = _spanning(graph, nodes).iterations - 1  # the last step added nothing
    return dict(zip(graph.nodes(nodes), depths.tolist(), strict=True))


def _spanning(graph: Searchable, sources: Positions) -> BatchResult:
    """A search from each source, all of which must reach every node."""
    # One search shows most graphs to be disconnected, and spares the batch.
    if len(sources) < 2 or graph.search(graph.nodes(sources[:1])).reached_count == len(graph):
        batch = graph.search_each(sources)
        if (batch.reached_counts == len(graph)).all():
            return batch
    connected = "strongly connected" if graph.csr.directed else "connected"
    raise nx.NetworkXError(f"Graph is not {connected}, so some distances are infinite.")
