"""What a search found."""

from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vyrelab.errors import InputError, InputTypeError, UnsupportedError
from vyrelab.forms import Shown
from vyrelab.runtime.devices import Device, found_again
from vyrelab.runtime.profile import Profile
from vyrelab.traversal import paths
from vyrelab.traversal.arcs import flags_of
from vyrelab.traversal.csr import CsrGraph, graph_of
from vyrelab.traversal.edges import edges_from, kind_count, nullable, part_of
from vyrelab.traversal.labels import is_several, position
from vyrelab.traversal.product import Product, product_of
from vyrelab.traversal.query import Levels, Outcome, Query, SearchOptions
from vyrelab.traversal.strategies import predecessors, profiled
from vyrelab.traversal.validation import checked_count
from vyrelab.wording import counted

Array = TypeVar("Array", bound=NDArray[Any])


class BfsResult(Shown):
    """The answer of `bfs`. Arrays are read-only, in the order of the graph's labels, and downloaded on first use.

    >>> import vyrelab as vl
    >>> graph = vl.CsrGraph.from_edges(["a", "b", "d"], ["b", "c", "a"], ["calls", "imports", "calls"])
    >>> result = vl.bfs(graph, "a")
    >>> result.levels.tolist(), result.reached_count, result.depth
    ([0, 1, 2, -1], 3, 2)
    >>> result.path_to("c"), result.path_to("c").kinds
    (['a', 'b', 'c'], [('calls',), ('imports',)])
    """

    def __init__(self, query: Query, outcome: Outcome) -> None:
        self.graph, self.direction = query.original, query.direction
        self._query, self._outcome = query, outcome
        self._level_ms: NDArray[np.float64] | None = None

    @property
    def options(self) -> SearchOptions:
        """The direction, the kinds allowed, the nodes avoided, the targets, and the other options."""
        return self._query.options

    @property
    def device(self) -> Device:
        """Where the search ran."""
        return self._outcome.device

    @property
    def strategy(self) -> str:
        """The strategy asked for. `per_level` shows what each level used."""
        return self._query.strategy

    @property
    def sources(self) -> pd.Index:
        return self.graph.labels[self._query.seeds]

    @property
    def reached_count(self) -> int:
        """The nodes reached. That includes the sources, unless a pattern rules them out."""
        return int(self._outcome.frontiers.sum())

    @property
    def depth(self) -> int:
        """The highest level."""
        require_levels(self.strategy)
        return int(np.flatnonzero(self._outcome.frontiers).max(initial=0))

    @property
    def iterations(self) -> int:
        """The steps run, the one that added nothing included."""
        return len(self._outcome.strategies)

    @property
    def changed(self) -> bool:
        """Whether some step added a node."""
        return self.reached_count > (self._outcome.frontiers[0] if self._query.pattern else len(self._query.seeds))

    @property
    def converged(self) -> bool:
        """Whether some step added no node. False if `max_iters` or `targets` ended the search first."""
        return self._outcome.converged

    @property
    def status(self) -> str:
        """Why the search ended, in words."""
        if self.converged:
            return "complete"
        if self.iterations == self._query.max_iters:
            return f"cut short by max_iters={self.iterations}: more nodes may be reachable"
        return "stopped once every target was reached: more nodes may be reachable"

    @property
    def levels(self) -> Levels:
        """Each node's distance from the nearest source, as int32, and -1 where it was not reached."""
        require_levels(self.strategy)
        return self._levels[: self.graph.node_count]

    @cached_property
    def reached(self) -> NDArray[np.bool_]:
        """Whether each node has a level."""
        return read_only(self._levels[: self.graph.node_count] >= 0)

    @cached_property
    def predecessors(self) -> Levels:
        """Each node's parent on a shortest path, as a position in the labels: -1 for sources and unreached nodes."""
        parents, states = self._parents[: self.graph.node_count], self._product.state_count
        return parents if states == 1 else read_only(parents // states)

    def path_to(self, label: Any) -> paths.Path:
        """A shortest path from a source to `label`: a list of labels, with each edge's kinds in `.kinds`."""
        node = self.graph._positions(label, "path_to")
        if len(node) != 1:
            raise InputTypeError(f"path_to takes one label, got {len(node):,}.", "Call it once for each.")
        if self.levels[node[0]] < 0:
            fix = "Check `reached` first." if self.converged else f"Search further; this one was {self.status}."
            raise InputError(f"There is no path to {label!r}: the search did not reach it.", fix)
        return paths.path_to(self.graph, self._product.route, self._parents, int(node[0]))

    def subgraph(self) -> CsrGraph:
        """The nodes reached, and every edge of an allowed kind between two of them."""
        parts = self.graph._parts
        edges = edges_from(parts, np.flatnonzero(self.reached))
        allowed = flags_of(self._query.kinds, kind_count(parts))[edges.kinds]
        return graph_of(part_of(parts, self.reached, edges.take(allowed)))

    def __getitem__(self, label: Any) -> Any:
        """A node's level, and -1 if it was not reached. Several nodes give a Series."""
        nodes = self.graph._positions(label, "result[...]")
        if is_several(label, self.graph.labels):
            return pd.Series(self.levels[nodes], self.graph.labels[nodes], name="level")
        return int(self.levels[nodes[0]])

    def __contains__(self, label: object) -> bool:
        """Whether the search reached a node of this label."""
        node = position(self.graph.labels, label)
        return node is not None and bool(self.reached[node])

    __iter__ = None  # or Python would ask for the labels 0, 1, 2 and so on

    def layers(self) -> list[pd.Index]:
        """The labels at each level."""
        labels, ends = self.graph.labels[self._by_level()], self._outcome.frontiers[: self.depth + 1].cumsum().tolist()
        return [labels[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def to_frame(self) -> pd.DataFrame:
        """A row per reached node, nearest first: node, level and predecessor. Only node for "forward_or_changed"."""
        labels = self.graph.labels
        if self.strategy == "forward_or_changed":
            return pd.DataFrame({"node": labels[self.reached]})
        nodes = self._by_level()
        parents = nullable(labels).take(self.predecessors[nodes], allow_fill=True)
        return pd.DataFrame({"node": labels[nodes], "level": self.levels[nodes], "predecessor": parents})

    def per_level(self) -> pd.DataFrame:
        """A row per level: its `frontier` size, the stored `edges` that leave it, and the `strategy` that expanded it.

        After `profile` on an adapter there is also `device_ms`. Levels that one narrow dispatch ran together share its
        time equally. The last level of a search that was cut short has no strategy.
        """
        require_levels(self.strategy)
        outcome = self._outcome
        frame = pd.DataFrame({"frontier": outcome.frontiers, "edges": outcome.edges()}).rename_axis("level")
        frame["strategy"] = pd.Series(outcome.strategies, dtype=str)
        if self._level_ms is not None:
            frame["device_ms"] = pd.Series(self._level_ms)
        return frame

    def profile(self, samples: int = 9) -> Profile:
        """Warm the device up, run the search `samples` times more, and give the time of each kernel.

        Each dispatch is timed apart, which adds a few microseconds to it.
        """
        if not checked_count(samples, "samples"):
            raise InputError("Expected at least one sample, got 0.", "Pass samples=1 or more.")
        profile, self._level_ms = profiled(self._product, found_again(self.device), samples)
        return profile

    def __getstate__(self) -> dict[str, Any]:
        """The state to pickle: without the cached arrays, which would come back writeable."""
        return {name: value for name, value in vars(self).items() if not hasattr(BfsResult, name)}

    def __repr__(self) -> str:
        reach = f"{self.reached_count:,} of {self.graph.node_count:,} nodes in {counted(self.iterations, 'step')}"
        return f"<BfsResult: {reach}, {self.status}, on {self.device}>"

    @cached_property
    def _product(self) -> Product:
        return product_of(self._query)

    @cached_property
    def _parents(self) -> Levels:
        require_levels(self.strategy)
        return read_only(predecessors(self._product, self._levels, found_again(self.device)))

    @cached_property
    def _levels(self) -> Levels:
        levels = read_only(self._outcome.levels())
        self._outcome.levels = lambda: levels  # which lets go of the device's copy
        return levels

    def _by_level(self) -> NDArray[np.intp]:
        nodes = np.flatnonzero(self.reached)
        return nodes[np.argsort(self.levels[nodes], kind="stable")]


def require_levels(strategy: str) -> None:
    if strategy == "forward_or_changed":
        cause = f'The strategy "{strategy}" gives no levels: a pass may run ahead of them, and only `reached` is known.'
        raise UnsupportedError(cause, 'Use strategy="auto" or "persistent".')


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
