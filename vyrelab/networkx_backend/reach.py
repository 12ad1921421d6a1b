"""What can be reached, and in how many steps. Signatures are NetworkX's, and its tests fix some of the messages."""

import math
from collections.abc import Hashable, Iterator
from typing import Any

import networkx as nx
import numpy as np

from vyrelab.networkx_backend.graphs import AnyGraph, Levels, Searchable, searchable
from vyrelab.traversal.results import BfsResult

Lengths = dict[Hashable, int]


def descendants(G: AnyGraph, source: Hashable) -> set[Hashable]:
    return _others_reached(searchable(G), source, "out")


def ancestors(G: AnyGraph, source: Hashable) -> set[Hashable]:
    return _others_reached(searchable(G), source, "in")


def descendants_at_distance(G: AnyGraph, source: Hashable, distance: int) -> set[Hashable]:
    graph = searchable(G)
    require(graph, source, error=nx.NetworkXError)
    if distance not in range(len(graph)):
        return set()
    levels = graph.search([source], max_iters=int(distance)).levels
    return set(graph.nodes(np.flatnonzero(levels == distance)))


def bfs_layers(G: AnyGraph, sources: Any) -> Iterator[list[Hashable]]:
    graph = searchable(G)
    sources = [sources] if sources in graph else set(sources)
    for source in sources:
        require(graph, source, error=nx.NetworkXError)
    if sources:
        for layer in graph.search(sources).layers():
            yield graph.nodes(graph.csr.labels.get_indexer(layer))


def ego_graph(
    G: AnyGraph, n: Hashable, radius: float = 1, center: bool = True, undirected: bool = False, distance: None = None
) -> nx.Graph:
    graph = searchable(G)
    require(graph, n)
    levels = graph.search([n], direction="both" if undirected else "out", max_iters=_steps(graph, radius)).levels
    return graph.induced(np.flatnonzero(levels >= (0 if center else 1)))


def has_path(G: AnyGraph, source: Hashable, target: Hashable) -> bool:
    graph = searchable(G)
    return bool(_search_for(graph, source, target).reached[graph.position(target)])


def bidirectional_shortest_path(G: AnyGraph, source: Hashable, target: Hashable) -> list[Hashable]:
    graph = searchable(G)
    labels = graph.csr.labels
    path = _search_reaching(graph, source, target).path_to(labels[graph.position(target)])
    return graph.nodes(np.array([labels.get_loc(label) for label in path]))


def single_source_shortest_path_length(G: AnyGraph, source: Hashable, cutoff: float | None = None) -> Lengths:
    graph = searchable(G)
    require(graph, source)
    return _lengths(graph, graph.search([source], max_iters=_steps(graph, cutoff)).levels)


def single_target_shortest_path_length(G: AnyGraph, target: Hashable, cutoff: float | None = None) -> Lengths:
    graph = searchable(G)
    require(graph, target, "Target")
    return _lengths(graph, graph.search([target], direction="in", max_iters=_steps(graph, cutoff)).levels)


def all_pairs_shortest_path_length(G: AnyGraph, cutoff: float | None = None) -> Iterator[tuple[Hashable, Lengths]]:
    graph = searchable(G)
    sources = graph.select()
    rows = graph.levels_of_each(sources, max_iters=_steps(graph, cutoff))
    for source, levels in zip(graph.nodes(sources), rows, strict=True):
        yield source, _lengths(graph, levels)


def shortest_path_length(
    G: AnyGraph, source: Hashable = None, target: Hashable = None, weight: None = None, method: str = "dijkstra"
) -> int | Lengths | Iterator[tuple[Hashable, Lengths]]:
    check_method(method, "dijkstra", "bellman-ford")
    if source is None:
        return all_pairs_shortest_path_length(G) if target is None else single_target_shortest_path_length(G, target)
    if target is None:
        return single_source_shortest_path_length(G, source)
    graph = searchable(G)
    return int(_search_reaching(graph, source, target).levels[graph.position(target)])


def require(graph: Searchable, node: Hashable, role: str = "Source", error: type[Exception] = nx.NodeNotFound) -> None:
    if node not in graph:
        raise error(f"{role} {node!r} is not in G.")


def check_method(method: str, *known: str) -> None:
    """Without weights every method gives the same answer, but an unknown one is still a mistake."""
    if method not in known:
        raise ValueError(f"There is no method {method!r}. Use one of {', '.join(map(repr, known))}.")


def _others_reached(graph: Searchable, source: Hashable, direction: str) -> set[Hashable]:
    require(graph, source, error=nx.NetworkXError)
    return set(graph.nodes(np.flatnonzero(graph.search([source], direction=direction).levels > 0)))


def _search_for(graph: Searchable, source: Hashable, target: Hashable) -> BfsResult:
    require(graph, source)
    require(graph, target, "Target")
    return graph.search([source], target)


def _search_reaching(graph: Searchable, source: Hashable, target: Hashable) -> BfsResult:
    result = _search_for(graph, source, target)
    if not result.reached[graph.position(target)]:
        raise nx.NetworkXNoPath(f"{target!r} cannot be reached from {source!r}.")
    return result


def _steps(graph: Searchable, cutoff: float | None) -> int | None:
    """A cutoff as `max_iters`. NetworkX takes another step while it is below the cutoff, so a fraction rounds up."""
    if cutoff is None or cutoff >= len(graph):
        return None
    return math.ceil(cutoff) if cutoff > 0 else 0


def _lengths(graph: Searchable, levels: Levels) -> Lengths:
    """The reached nodes with their levels, nearest first."""
    reached = np.flatnonzero(levels >= 0)
    reached = reached[np.argsort(levels[reached], kind="stable")]
    return dict(zip(graph.nodes(reached), levels[reached].tolist(), strict=True))
