"""BFS with no driver, in NumPy and SciPy.

SciPy's search is fast at any depth, but cannot filter arcs or stop early. NumPy can, at a fixed price for each level.
So a restricted search starts in NumPy, and starts over in SciPy once it has cost a good part of a whole search.
"""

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
    stops_early = query.max_iters is not None or len(query.targets)
    filters = query.allowed_kinds is not None or len(query.avoid)
    found = _level_by_level(query) if stops_early or filters or not len(query.seeds) else None
    order, sizes = found or _all_at_once(query)

    def levels() -> Levels:
        result = np.full(query.original.node_count, -1, np.int32)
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
    graph = query.arcs
    budget = (graph.node_count + graph.arc_count) // _NUMPY_SHARE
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
        frontier = np.sort(ends[graph.followed(query.allowed, arcs) & ~seen[ends]])
        frontier = frontier[np.diff(frontier, prepend=-1) != 0]
    return np.concatenate([frontier[:0], *layers]), np.array([len(layer) for layer in layers], np.int64)


def _all_at_once(query: Query) -> tuple[Nodes, Sizes]:
    """The nodes in the order reached, and the size of each level."""
    graph, seeds = query.arcs, query.seeds
    offsets, targets = graph.offsets, graph.targets
    followed = graph.followed(query.allowed, slice(None))
    if len(query.avoid):
        expands = np.ones(graph.node_count, bool)
        expands[query.avoid] = False
        followed = followed & np.repeat(expands, np.diff(offsets))
    if not np.all(followed):
        targets = (targets - seeds[0]) * followed + seeds[0]  # an arc back to a source leads nowhere new
    if len(seeds) == 1:
        return _layers(offsets, targets, int(seeds[0]))
    # Several sources hang from one further node, whose own level is then dropped.
    offsets, targets = np.append(offsets, offsets[-1] + np.uint32(len(seeds))), np.append(targets, seeds)
    order, sizes = _layers(offsets, targets, graph.node_count)
    return order[1:], sizes[1:]


def _layers(offsets: Nodes, targets: Nodes, source: int) -> tuple[Nodes, Sizes]:
    """SciPy's order, and the levels' sizes in it: the next level ends after the children of all the nodes so far."""
    order, parents = _scipy_search(offsets, targets, source)
    count = len(order)
    parents[parents < 0] = len(parents)
    children = np.bincount(parents, minlength=len(parents) + 1).astype(np.int32)[order]
    children[0] += 1
    next_end = children.cumsum(dtype=np.int32)
    ends = [1]
    for _ in range(count // 64):
        if ends[-1] == count:
            return order, np.diff(ends, prepend=0).astype(np.int64)
        ends.append(next_end.item(ends[-1] - 1))
    # So deep that Python is too slow for one step a level: the ends are what 0 reaches, where i leads to next_end[i].
    lasts, _ = _scipy_search(np.arange(count + 1, dtype=np.int32), next_end - 1, 0)
    return order, np.diff(lasts, prepend=-1).astype(np.int64)


def _scipy_search(offsets: Nodes, targets: Nodes, source: int) -> tuple[Nodes, Nodes]:
    from scipy.sparse import csgraph, csr_array

    size = len(offsets) - 1
    matrix: Any = csr_array((size, size))
    # Set afterwards, as the constructor would check them again. The search never reads the values.
    matrix.indptr, matrix.indices = offsets.view(np.int32), targets.view(np.int32)
    matrix.data = np.broadcast_to(1.0, len(targets))
    return csgraph.breadth_first_order(matrix, source)
