"""BFS with no driver, in NumPy and SciPy.

SciPy's search is fast at any depth, but cannot filter arcs or stop early. NumPy can, at a fixed price for each level.
So a restricted search starts in NumPy, and starts over in SciPy once it has cost a good part of a whole search.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyrelab.runtime.devices import REFERENCE
from vyrelab.traversal.query import Levels, Outcome, Query

_LEVEL_PRICE = 1000  # NumPy's overhead for a level, in arcs
_NUMPY_SHARE = 16  # NumPy gives up after 1 / this of the nodes and arcs

Nodes = NDArray[np.integer[Any]]
Sizes = NDArray[np.int64]


def search(query: Query) -> Outcome:
    graph = query.graph
    restricted = (
        query.max_iters is not None or len(query.targets) or len(query.avoid) or query.allowed_kinds is not None
    )
    found = _level_by_level(query) if restricted or not len(query.seeds) else None
    order, sizes = found or _all_at_once(query)

    def levels() -> Levels:
        result = np.full(graph.node_count, -1, np.int32)
        result[order] = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        return result

    steps = len(sizes) or 1
    if len(query.targets) and (depths := levels()[query.targets]).min() >= 0:
        steps = int(depths.max())
    if query.max_iters is not None:
        steps = min(steps, query.max_iters)
    converged = steps >= max(len(sizes), 1)
    sizes = sizes[: steps + 1] if len(sizes) else np.zeros(1, np.int64)
    order = order[: sizes.sum()]
    strategies = np.broadcast_to("reference", steps)
    return Outcome(REFERENCE, sizes, strategies, lambda: edges_by_level(query, levels()), levels, converged)


def edges_by_level(query: Query, levels: Levels) -> Sizes:
    """The stored arcs that leave each level's nodes, avoided nodes aside."""
    degrees = np.diff(query.graph.offsets)
    degrees[query.avoid] = 0
    return np.bincount(levels + 1, degrees, minlength=2)[1:].astype(np.int64)


def _level_by_level(query: Query) -> tuple[Nodes, Sizes] | None:
    graph = query.graph
    budget = (graph.node_count + graph.edge_count) // _NUMPY_SHARE
    seen, avoided = np.zeros((2, graph.node_count), bool)
    avoided[query.avoid] = True
    layers: list[Nodes] = []
    frontier: Nodes = query.seeds
    missing = query.targets
    while len(frontier):
        seen[frontier] = True
        layers.append(frontier)
        missing = missing[~seen[missing]]
        if len(layers) - 1 == query.max_iters or (len(query.targets) and not len(missing)):
            break
        frontier = frontier[~avoided[frontier]]
        starts = graph.offsets[frontier].astype(np.intp)
        degrees = graph.offsets[frontier + 1] - starts
        count = int(degrees.sum())
        budget -= count + len(missing) + _LEVEL_PRICE
        if budget < 0:
            return None
        arcs = np.repeat(starts - degrees.cumsum() + degrees, degrees) + np.arange(count)
        ends = graph.targets[arcs]
        frontier = np.sort(ends[query.follows(graph, arcs) & ~seen[ends]])
        frontier = frontier[np.diff(frontier, prepend=-1) != 0]
    return np.concatenate([frontier[:0], *layers]), np.array([len(layer) for layer in layers], np.int64)


def _all_at_once(query: Query) -> tuple[Nodes, Sizes]:
    """The nodes in the order reached, and the size of each level."""
    graph, seeds = query.graph, query.seeds
    offsets, targets = graph.offsets, graph.targets
    followed = query.follows(graph, slice(None))
    if len(query.avoid):
        expands = np.ones(graph.node_count, bool)
        expands[query.avoid] = False
        followed = followed & np.repeat(expands, np.diff(offsets))
    if not np.all(followed):
        targets = (targets - seeds[0]) * followed + seeds[0]  # an arc back to a source leads nowhere new
    several = len(seeds) > 1
    if several:  # they hang from one further node
        offsets, targets = np.append(offsets, offsets[-1] + np.uint32(len(seeds))), np.append(targets, seeds)
    order, parents = _scipy_search(offsets, targets, graph.node_count if several else int(seeds[0]))
    sizes = np.diff(_level_ends(order, parents), prepend=0)
    return order[several:], sizes[several:]


def _level_ends(order: Nodes, parents: Nodes) -> Sizes:
    """Where each level ends in `order`: the next ends after the children of all the nodes so far."""
    count = len(order)
    parents[parents < 0] = len(parents)
    children = np.bincount(parents, minlength=len(parents) + 1).astype(np.int32)[order]
    children[0] += 1
    next_end = children.cumsum(dtype=np.int32)
    ends = [1]
    for _ in range(count // 64):
        if ends[-1] == count:
            return np.array(ends, np.int64)
        ends.append(next_end.item(ends[-1] - 1))
    # So deep that Python is too slow for one step a level: the ends are what 0 reaches, where i leads to next_end[i].
    return _scipy_search(np.arange(count + 1, dtype=np.int32), next_end - 1, 0)[0].astype(np.int64) + 1


def _scipy_search(offsets: Nodes, targets: Nodes, source: int) -> tuple[Nodes, Nodes]:
    from scipy.sparse import csgraph, csr_array

    size = len(offsets) - 1
    matrix: Any = csr_array((size, size))
    # Set afterwards, as the constructor would check them again. The search never reads the values.
    matrix.indptr, matrix.indices = offsets.view(np.int32), targets.view(np.int32)
    matrix.data = np.broadcast_to(1.0, len(targets))
    return csgraph.breadth_first_order(matrix, source)
