"""Either kind of graph as the backend searches it: NetworkX's nodes on one side, and positions on the other."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from vyrelab.traversal.batch import BatchResult, bfs_batch
from vyrelab.traversal.bfs import bfs
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.results import BfsResult

Positions = NDArray[np.intp]
Levels = NDArray[np.int32]

CHUNK_QUERIES = 1024  # what a batch runs together
CHUNK_LEVELS = 1 << 26  # 256 MiB


class Searchable(ABC):
    """A CsrGraph, and the nodes that its positions stand for."""

    csr: CsrGraph

    @abstractmethod
    def __contains__(self, node: Any) -> bool: ...

    @abstractmethod
    def position(self, node: Hashable) -> int: ...

    @abstractmethod
    def nodes(self, positions: Positions) -> list[Any]: ...

    @abstractmethod
    def induced(self, positions: Positions) -> nx.Graph:
        """A new NetworkX graph of these nodes and the edges among them."""

    def __len__(self) -> int:
        return self.csr.node_count

    def select(self, bunch: Any = None) -> Positions:
        """The distinct positions in an `nbunch`: all for None, one node, or those of several that the graph has."""
        if bunch is None:
            return np.arange(len(self))
        if bunch in self:
            bunch = [bunch]
        try:
            distinct = dict.fromkeys(bunch)
        except TypeError:
            raise nx.NetworkXError(f"Expected a node of the graph, or several nodes, got {bunch!r}.") from None
        return np.array([self.position(node) for node in distinct if node in self], np.intp)

    def search(self, sources: Iterable[Hashable], target: Hashable = None, **options: Any) -> BfsResult:
        """One search from these nodes. None is never a node in NetworkX, so it can mean no target."""
        labels = self.csr.labels
        seeds = labels[[self.position(source) for source in sources]]
        targets = None if target is None else labels[[self.position(target)]]
        return bfs(self.csr, seeds, targets=targets, device=_device(), **options)

    def search_each(self, sources: Positions, **options: Any) -> BatchResult:
        return bfs_batch(self.csr, self.csr.labels[sources], device=_device(), **options)

    def levels_of_each(self, sources: Positions, **options: Any) -> Iterator[Levels]:
        """Each source's levels in turn, from batches that are small enough to hold."""
        step = min(CHUNK_QUERIES, max(1, CHUNK_LEVELS // max(1, len(self))))
        for first in range(0, len(sources), step):
            yield from self.search_each(sources[first : first + step], levels=True, progress=False, **options).levels


class Converted(Searchable):
    """A NetworkX graph. Its nodes are numbered in their own order, since not every hashable is a valid label."""

    def __init__(self, original: nx.Graph) -> None:
        count = len(original)
        self._original = original
        self._nodes = np.fromiter(original, object, count)
        self._positions = dict(zip(original, range(count), strict=True))
        adjacency = dict(original.adjacency())
        rows = [adjacency[node] for node in original]
        sources = np.repeat(np.arange(count), np.fromiter(map(len, rows), np.intp, count))
        targets = np.fromiter(map(self._positions.__getitem__, chain.from_iterable(rows)), np.intp, len(sources))
        if not original.is_directed():
            once = sources <= targets
            sources, targets = sources[once], targets[once]
        self.csr = CsrGraph.from_edges(sources, targets, directed=original.is_directed(), nodes=np.arange(count))

    def __contains__(self, node: Any) -> bool:
        try:
            return node in self._positions
        except TypeError:
            return False

    def position(self, node: Hashable) -> int:
        return self._positions[node]

    def nodes(self, positions: Positions) -> list[Any]:
        return self._nodes[positions].tolist()

    def induced(self, positions: Positions) -> nx.Graph:
        return self._original.subgraph(self.nodes(positions)).copy()


class Native(Searchable):
    """A CsrGraph that was passed straight to NetworkX. Its labels are the nodes."""

    def __init__(self, csr: CsrGraph) -> None:
        self.csr = csr

    def __contains__(self, node: Any) -> bool:
        return node in self.csr

    def position(self, node: Hashable) -> int:
        return int(self.csr.labels.get_loc(node))  # type: ignore[arg-type]  # labels are distinct

    def nodes(self, positions: Positions) -> list[Any]:
        return self.csr.labels[positions].tolist()

    def induced(self, positions: Positions) -> nx.Graph:
        return self.csr.subgraph(self.csr.labels[positions]).to_networkx()


AnyGraph = Searchable | CsrGraph | nx.Graph


def searchable(graph: AnyGraph) -> Searchable:
    if isinstance(graph, Searchable):
        return graph
    return Native(graph) if isinstance(graph, CsrGraph) else Converted(graph)


def _device() -> Any:
    return nx.config.backends["vyrelab"]["device"]
