"""BFS with no driver, in NumPy and SciPy.

SciPy's search is fast at any depth, but cannot filter arcs or stop early. NumPy can, at a fixed price for each level.
So a restricted search starts in NumPy, and starts over in SciPy once it has cost a good part of a whole search.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyrelab.runtime.devices import REFERENCE
from vyrelab.traversal.product import Move, Product
from vyrelab.traversal.query import Levels, Outcome

_LEVEL_PRICE = 1000  # NumPy's overhead for a level, in arcs
_NUMPY_SHARE = 16  # NumPy gives up after 1 / this of the nodes and arcs
_MOST_COPIED = 1 << 29  # arcs of a product, for SciPy
_ARCS_AT_ONCE = 1 << 22

Nodes = NDArray[np.integer[Any]]
Sizes = NDArray[np.int64]


def search(product: Product) -> Outcome:
    stops_early = product.max_iters is not None or len(product.targets)
    filters = product.state_count > 1 or len(product.avoid) or product.route.automaton.filters
    found = _level_by_level(product) if stops_early or filters or not len(product.seeds) else None
    order, sizes = found or _all_at_once(product)

    def levels() -> Levels:
        result = np.full(product.place_count, -1, np.int32)
        result[order] = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        return result

    steps = len(sizes) or 1
    if len(product.targets) and (depths := levels()[product.targets]).min() >= 0:
        steps = int(depths.max())
    if product.max_iters is not None:
        steps = min(steps, product.max_iters)
    converged = steps >= max(len(sizes), 1)
    sizes = sizes[: steps + 1] if len(sizes) else np.zeros(1, np.int64)
    order, matches = order[: sizes.sum()], sizes
    if product.state_count > 1:
        matches = np.bincount(np.repeat(np.arange(len(sizes)), sizes)[order < product.stride], minlength=len(sizes))
    strategies = np.broadcast_to("reference", steps)
    return Outcome(REFERENCE, matches, strategies, lambda: edges_by_level(product, levels()), levels, converged)


def edges_by_level(product: Product, levels: Levels) -> Sizes:
    """The stored arcs that leave each level's places, avoided ones aside."""
    degrees = np.zeros((product.state_count, product.stride), np.uint32)
    degrees[product.expanding, : product.graph.node_count] = np.diff(product.arcs.offsets)
    degrees.ravel()[product.avoid] = 0
    return np.bincount(levels + 1, degrees.ravel(), minlength=2)[1:].astype(np.int64)


def predecessors(product: Product, levels: Levels) -> Levels:
    expanded = levels >= 0
    expanded[product.avoid] = False
    places, found = np.flatnonzero(expanded), np.full(len(levels), -1, np.int32)
    arcs_so_far = np.diff(product.arcs.offsets)[places % max(1, product.stride)].cumsum(dtype=np.int64)
    for part in np.split(places, np.flatnonzero(np.diff(arcs_so_far // _ARCS_AT_ONCE)) + 1):
        for state, starts, ends in _crossings(product, part):
            tree = np.flatnonzero(levels[ends] == levels[state * product.stride :][starts] + 1)
            np.minimum.at(found.view(np.uint32), ends[tree], starts[tree] * product.state_count + state)
    return found


def _crossings(product: Product, places: Nodes) -> Iterator[tuple[int, Nodes, Nodes]]:
    """For each move out of these sorted places: its state, the nodes that it leaves, and the places reached."""
    graph, stride = product.arcs, product.stride
    cuts = places.searchsorted(stride * np.arange(product.state_count + 1))
    for state in np.flatnonzero(np.diff(cuts)).tolist():
        if moves := [move for move in product.moves if move.before == state]:
            starts, arcs = graph.leaving(places[cuts[state] : cuts[state + 1]] - state * stride)
            for move in moves:
                followed = graph.followed(move.allowed, arcs)
                kept = slice(None if followed else 0) if isinstance(followed, bool) else followed
                yield state, starts[kept], graph.targets[arcs[kept]] + np.uint32(move.after * stride)


def _level_by_level(product: Product) -> tuple[Nodes, Sizes] | None:
    copied = len(product.moves) * product.graph.edge_count
    budget = (product.place_count + copied) // _NUMPY_SHARE
    seen, avoided = np.zeros((2, product.place_count), bool)
    avoided[product.avoid] = True
    layers: list[Nodes] = []
    frontier: Nodes = product.seeds
    missing, offsets = product.targets, product.arcs.offsets
    while len(frontier):
        seen[frontier] = True
        layers.append(frontier)
        missing = missing[~seen[missing]]
        if len(layers) - 1 == product.max_iters or (len(product.targets) and not len(missing)):
            break
        frontier = frontier[~avoided[frontier]]
        nodes = frontier % product.stride
        budget -= int((offsets[nodes + 1] - offsets[nodes]).sum()) + len(missing) + _LEVEL_PRICE * len(product.moves)
        if budget < 0 and (product.state_count == 1 or copied <= _MOST_COPIED):
            return None
        fresh = [ends[~seen[ends]] for _, _, ends in _crossings(product, frontier)]
        frontier = np.sort(np.concatenate([frontier[:0], *fresh]))
        frontier = frontier[np.diff(frontier, prepend=-1) != 0]
    return np.concatenate([frontier[:0], *layers]), np.array([len(layer) for layer in layers], np.int64)


def _all_at_once(product: Product) -> tuple[Nodes, Sizes]:
    """The places in the order reached, and the size of each level."""
    seeds, (offsets, targets) = product.seeds, _written_out(product)
    if len(seeds) == 1:
        return _layers(offsets, targets, int(seeds[0]))
    # Several sources hang from one further node, whose own level is then dropped.
    offsets, targets = np.append(offsets, offsets[-1] + np.uint32(len(seeds))), np.append(targets, seeds)
    order, sizes = _layers(offsets, targets, product.place_count)
    return order[1:], sizes[1:]


def _written_out(product: Product) -> tuple[Nodes, Nodes]:
    """The product's offsets and targets. An arc that is not followed goes back to a source, and so nowhere new."""
    graph, stride, source = product.arcs, product.stride, product.seeds[0]
    expands = np.ones((product.state_count, stride), bool)
    expands.ravel()[product.avoid] = False

    def ends_of(move: Move) -> Nodes:
        followed = graph.followed(move.allowed, slice(None))
        if len(product.avoid):
            followed = followed & np.repeat(expands[move.before, : graph.node_count], np.diff(graph.offsets))
        ends = graph.targets + np.uint32(move.after * stride) if move.after else graph.targets
        return ends if np.all(followed) else (ends - source) * followed + source

    if product.state_count == 1:
        return graph.offsets, ends_of(product.moves[0])
    degrees, targets = np.zeros(expands.shape, np.uint32), []
    for state in product.expanding:
        ends = [ends_of(move) for move in product.moves if move.before == state]
        degrees[state, : graph.node_count] = len(ends) * np.diff(graph.offsets)
        targets.append(np.stack(ends, axis=1).ravel())
    return np.append(np.uint32(0), degrees.cumsum(dtype=np.uint32)), np.concatenate(targets)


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
