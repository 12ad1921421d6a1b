"""Random searches, and their answers from SciPy's Dijkstra, which shares no code with any engine."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph, csr_array

from vyrelab.traversal.csr import CsrGraph

TUNED = ["auto", "push", "pull", "narrow"]


@dataclass
class Edges:
    """A multigraph on the nodes 0 .. count - 1. Where `kind_count` is 0, every kind is 0 and the graph has none."""

    count: int
    starts: np.ndarray
    ends: np.ndarray
    kinds: np.ndarray
    kind_count: int
    directed: bool

    def graph(self):
        kinds = self.kinds if self.kind_count else None
        return CsrGraph.from_edges(self.starts, self.ends, kinds, self.directed, nodes=range(self.count))

    def followed(self, allow=None, avoid=None, direction="out", **_):
        """The start, end and kind of each arc that a search may cross."""
        forward = np.stack([self.starts, self.ends, self.kinds])
        backward = forward[[1, 0, 2]]
        both = np.hstack([forward, backward])
        arcs = both if not self.directed else {"out": forward, "in": backward, "both": both}[direction]
        if allow is not None:
            arcs = arcs[:, np.isin(arcs[2], allow)]
        return arcs[:, ~np.isin(arcs[0], [] if avoid is None else avoid)]

    def answer(self, sources, targets=None, max_iters=None, **options):
        """Levels, iterations and whether the search converged."""
        starts, ends, _ = self.followed(**options).astype(np.int32)
        matrix = csr_array((np.ones(len(starts)), (starts, ends)), shape=(self.count, self.count))
        distances = np.full(self.count, np.inf)
        if len(sources):
            distances = csgraph.dijkstra(matrix, indices=sources, unweighted=True, min_only=True)
        to_converge = int(distances[distances < np.inf].max(initial=0)) + 1
        to_targets = np.inf if targets is None else distances[targets].max()
        steps = int(min(to_converge, to_targets, np.inf if max_iters is None else max_iters))
        return np.where(distances <= steps, distances, -1).astype(np.int32), steps, steps == to_converge


def random_edges(random, most_nodes):
    """Uniform, skewed or deep, or one part of each, with sizes on both sides of the kernels' words and tiles."""
    count = int(random.choice([1, 2, 31, 33, 130, 1023, 1025, 4097, most_nodes, random.integers(1, most_nodes)]))
    count = min(count, most_nodes)
    size = int(count * random.choice([0, 0.7, 2, 8]))

    def uniform():
        return random.integers(count, size=(2, size))

    def skewed():
        return random.permutation(count)[(count * random.random((2, size)) ** 6).astype(int)]

    def deep():
        starts = random.integers(count, size=size)
        return np.stack([starts, (starts + random.integers(1, 3 + count // 40, size=size)) % count])

    shapes = [uniform, skewed, deep, lambda: np.hstack([deep(), skewed() // 2])]
    starts, ends = shapes[random.integers(4)]()
    kind_count = int(random.choice([0, 0, 3, 12, 32, 300])) if size else 0
    kinds = random.integers(max(kind_count, 1), size=len(starts))
    return Edges(count, starts, ends, kinds, kind_count, bool(random.integers(2)))


def some_nodes(random, edges, most):
    return random.integers(edges.count, size=random.integers(1, most + 1)).tolist()


def random_filters(random, edges):
    options = {}
    if edges.kind_count and random.random() < 0.6:
        present = np.unique(edges.kinds)
        options["allow"] = present[random.random(len(present)) < 0.7].tolist()
    if random.random() < 0.3:
        options["avoid"] = some_nodes(random, edges, 1 + edges.count // 5)
    return options


def random_options(random, edges):
    options = random_filters(random, edges) | {"direction": str(random.choice(["out", "in", "both"]))}
    if random.random() < 0.3:
        options["targets"] = some_nodes(random, edges, 3)
    if random.random() < 0.3:
        options["max_iters"] = int(random.choice([0, 1, 2, 3, 20]))
    return options
