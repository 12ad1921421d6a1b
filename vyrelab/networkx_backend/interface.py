"""What NetworkX loads as the backend. It finds each function here by name."""

import inspect
from typing import Any

import networkx as nx

from vyrelab.networkx_backend.graphs import AnyGraph, Converted
from vyrelab.networkx_backend.measures import (
    average_shortest_path_length as average_shortest_path_length,
    center as center,
    closeness_centrality as closeness_centrality,
    diameter as diameter,
    eccentricity as eccentricity,
    harmonic_centrality as harmonic_centrality,
    periphery as periphery,
    radius as radius,
)
from vyrelab.networkx_backend.reach import (
    all_pairs_shortest_path_length as all_pairs_shortest_path_length,
    ancestors as ancestors,
    bfs_layers as bfs_layers,
    bidirectional_shortest_path as bidirectional_shortest_path,
    descendants as descendants,
    descendants_at_distance as descendants_at_distance,
    ego_graph as ego_graph,
    has_path as has_path,
    shortest_path_length as shortest_path_length,
    single_source_shortest_path_length as single_source_shortest_path_length,
    single_target_shortest_path_length as single_target_shortest_path_length,
)
from vyrelab.traversal.csr import CsrGraph

FEWEST_NODES = 1000

# The functions that search from every node, unless one of these arguments is given.
_FROM_EVERY_NODE = {
    "all_pairs_shortest_path_length": ("cutoff",),
    "average_shortest_path_length": (),
    "center": ("e", "usebounds"),
    "closeness_centrality": ("u",),
    "diameter": ("e", "usebounds"),
    "eccentricity": ("v",),
    "harmonic_centrality": ("nbunch", "sources"),
    "periphery": ("e", "usebounds"),
    "radius": ("e", "usebounds"),
    "shortest_path_length": ("source", "target"),
}


def convert_from_nx(graph: nx.Graph, *_: Any, **__: Any) -> AnyGraph:
    """The form that NetworkX caches. A view changes with its base and keeps its cache, so each call converts it."""
    return graph if nx.is_frozen(graph) else Converted(graph)


def convert_to_nx(value: Any, *, name: str | None = None) -> Any:
    return value.to_networkx() if isinstance(value, CsrGraph) else value


def can_run(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | str:
    """True, or the reason for declining a call."""
    try:
        given = _given(name, args, kwargs)
    except TypeError as error:
        return str(error)
    if "weight" in given or ("distance" in given and name != "descendants_at_distance"):
        return "a breadth-first search counts edges, and takes no weights"
    if "sp" in given:
        return "sp already holds the distances, so there is nothing to search"
    return True


def should_run(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | str:
    """True, or why a call is not worth converting a graph for. Asked only where the user has named no backend."""
    given = _given(name, args, kwargs)
    if name not in _FROM_EVERY_NODE or any(argument in given for argument in _FROM_EVERY_NODE[name]):
        return "NetworkX may have the answer before the graph is converted"
    if len(given["G"]) < FEWEST_NODES:
        return f"the graph has fewer than {FEWEST_NODES:,} nodes"
    return True


def _given(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments by name, without those left at their defaults."""
    signature = inspect.signature(globals()[name])
    arguments = signature.bind_partial(*args, **kwargs).arguments
    return {key: value for key, value in arguments.items() if value is not signature.parameters[key].default}
