"""Seeded graphs for tests and benchmarks. A seed gives the same graph however many cores make it."""

from collections.abc import Callable

import numpy as np

from vyrelab.errors import InputError
from vyrelab.ir.index import ceil_div
from vyrelab.traversal.arcs import MAX_NODES, Words, check_size, in_parallel, slices
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.sorting import from_kinds
from vyrelab.traversal.validation import checked_count, checked_flag

# Graph500's quadrant probabilities 0.57, 0.19, 0.19 and 0.05, as running sums on the scale of a 16-bit draw.
_QUADRANT_ENDS = [round(share * (1 << 16)) for share in (0.57, 0.76, 0.95)]
_MAX_KINDS = 1 << 20
_EDGES_PER_SEED = 1 << 20
Draw = Callable[[np.random.Generator, int], Words]  # a row of so many sources, and one of their targets


def kronecker_graph(
    scale: int, edge_factor: int = 16, *, seed: int = 0, directed: bool = False, kinds: int = 0
) -> CsrGraph:
    """Graph500's skewed graph: 2**scale shuffled nodes and `edge_factor` edges a node, before duplicates merge.

    With `kinds`, each edge gets one random kind from 0 to kinds - 1.

    >>> graph = kronecker_graph(10, kinds=4)
    >>> graph.node_count, graph.kinds
    (1024, (0, 1, 2, 3))
    """
    node_count = 1 << checked_count(scale, "scale", most=MAX_NODES.bit_length() - 1)
    edge_count = node_count * checked_count(edge_factor, "edge_factor")
    check_size(node_count, edge_count)
    shuffled = np.arange(node_count, dtype=np.uint32)
    np.random.default_rng(checked_count(seed, "seed")).shuffle(shuffled)

    def draw(random: np.random.Generator, count: int) -> Words:
        ends = np.zeros((2, count), np.uint32)
        for _ in range(scale):
            draws = random.bit_generator.random_raw(ceil_div(count, 4)).view(np.uint16)[:count]
            past_first, lower_half, last = (draws >= end for end in _QUADRANT_ENDS)
            ends <<= 1
            ends[0] |= lower_half
            ends[1] |= past_first ^ lower_half ^ last
        return shuffled[ends]

    return _random_graph(node_count, edge_count, draw, seed, directed, kinds)


def uniform_graph(
    node_count: int, edge_count: int, *, seed: int = 0, directed: bool = False, kinds: int = 0
) -> CsrGraph:
    """`edge_count` edges, before duplicates merge, with both ends uniformly random. `kinds` as in `kronecker_graph`.

    >>> uniform_graph(1000, 5, directed=True)
    <CsrGraph: 1,000 nodes, 5 arcs, directed>
    """
    node_count, edge_count = checked_count(node_count, "node_count"), checked_count(edge_count, "edge_count")
    if edge_count and not node_count:
        raise InputError(f"{edge_count:,} edges need nodes, and node_count is 0.", "Ask for at least one node.")

    def draw(random: np.random.Generator, count: int) -> Words:
        return random.integers(node_count, size=(2, count), dtype=np.uint32)

    return _random_graph(node_count, edge_count, draw, seed, directed, kinds)


def grid_graph(rows: int, columns: int) -> CsrGraph:
    """An undirected lattice, in which node `row * columns + column` touches its four neighbours.

    >>> grid_graph(2, 3)
    <CsrGraph: 6 nodes, 14 arcs, undirected>
    """
    node_count = checked_count(rows, "rows", MAX_NODES) * checked_count(columns, "columns", MAX_NODES)
    check_size(node_count)
    nodes = np.arange(node_count, dtype=np.uint32).reshape(rows, columns)
    sources = np.concatenate([nodes[:, :-1], nodes[:-1]], axis=None)
    targets = np.concatenate([nodes[:, 1:], nodes[1:]], axis=None)
    return CsrGraph._of(from_kinds(node_count, sources, targets, mirror=True), None, (), False)


def _random_graph(node_count: int, edge_count: int, draw: Draw, seed: int, directed: bool, kind_count: int) -> CsrGraph:
    seed, directed = checked_count(seed, "seed"), checked_flag(directed, "directed")
    kind_count = checked_count(kind_count, "kinds", most=_MAX_KINDS)
    check_size(node_count, edge_count * (1 if directed else 2))
    ends = np.empty((2, edge_count), np.uint32)
    kinds = np.empty(edge_count, np.uint32) if kind_count else None

    def fill(part: slice) -> None:
        random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[part.start // _EDGES_PER_SEED]))
        ends[:, part] = draw(random, part.stop - part.start)
        if kinds is not None:  # drawn last, so that asking for kinds leaves the edges as they are
            kinds[part] = random.integers(kind_count, size=part.stop - part.start, dtype=np.uint32)

    in_parallel(fill, slices(edge_count, _EDGES_PER_SEED))
    arcs = from_kinds(node_count, ends[0], ends[1], kinds, kind_count, mirror=not directed)
    return CsrGraph._of(arcs, None, tuple(range(kind_count)), directed)
