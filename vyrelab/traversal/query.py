"""A search as the engines take it, and the answer as they give it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import InputError, InputTypeError, UnknownNameError
from vyrelab.runtime.devices import Device, described
from vyrelab.traversal.arcs import Allowed, Arcs, Words
from vyrelab.traversal.csr import CsrGraph, check_graph
from vyrelab.traversal.validation import checked_count

DIRECTIONS = ("out", "in", "both")
PRIMITIVES = ("persistent", "forward_or_changed")
STRATEGIES = ("auto", "push", "pull", "narrow", *PRIMITIVES)
NO_NODES: Words = np.empty(0, np.uint32)

Levels = NDArray[np.int32]


class SearchOptions(NamedTuple):
    """What a search was asked, beside its sources. `allow` is None if it follows every kind; the nodes are labels."""

    direction: str
    allow: frozenset[Hashable] | None
    avoid: Any
    targets: Any
    max_iters: int | None
    strategy: str


@dataclass(frozen=True, eq=False)
class Query:
    """One search, with its labels resolved. Node lists hold distinct positions, in order."""

    original: CsrGraph
    direction: str
    seeds: Words
    allowed: Allowed
    allowed_kinds: frozenset[Hashable] | None  # the same by name, for showing a path; None if all are
    avoid: Words
    targets: Words  # none: run to the end
    max_iters: int | None
    strategy: str

    @property
    def graph(self) -> CsrGraph:
        """The graph, turned so that the search follows its arcs forwards."""
        return _turned(self.original, self.direction)

    @property
    def opposite(self) -> CsrGraph:
        """`graph` with every arc turned round, and the same classes."""
        return self.original if self.direction == "in" else self.graph._reversed

    @property
    def arcs(self) -> Arcs:
        """The arrays of `graph`."""
        return self.graph._arcs

    @property
    def opposite_arcs(self) -> Arcs:
        return self.opposite._arcs

    @property
    def options(self) -> SearchOptions:
        labels = self.original.labels
        return SearchOptions(
            self.direction, self.allowed_kinds, labels[self.avoid], labels[self.targets], self.max_iters, self.strategy
        )


@dataclass(eq=False)
class Outcome:
    """What an engine found.

    `frontiers` has the size of each level, and `strategies` what expanded it: one fewer if the search was cut short.
    """

    device: Device
    frontiers: NDArray[np.int64]
    strategies: NDArray[Any]
    edges: Callable[[], NDArray[np.int64]]  # of each level; on the host
    levels: Callable[[], Levels]  # may download
    converged: bool

    def __reduce__(self) -> tuple[Any, ...]:
        edges, levels = partial(np.asarray, self.edges()), partial(np.asarray, self.levels())
        return Outcome, (described(self.device), self.frontiers, self.strategies, edges, levels, self.converged)


def parse(
    graph: CsrGraph,
    sources: Any,
    allow: Any,
    allow_mask: int | None,
    avoid: Any,
    targets: Any,
    direction: str,
    max_iters: int | None,
    strategy: str,
) -> Query:
    check_graph(graph)
    for name, value, choices in ("direction", direction, DIRECTIONS), ("strategy", strategy, STRATEGIES):
        if not isinstance(value, str) or value not in choices:
            raise UnknownNameError(f"There is no {name} {value!r}.", f"Use one of {', '.join(map(repr, choices))}.")
    seeds, avoided = node_set(graph, sources, "sources"), node_set(graph, avoid, "avoid")
    if sources is None:
        raise InputTypeError("Expected sources, got None.", "Pass a node's label, or a list of labels.")
    wanted = node_set(graph, targets, "targets")
    if targets is not None and not len(wanted):
        raise InputError("targets is empty, so there is nothing to look for.", "Name some nodes, or leave targets out.")
    limit = None if max_iters is None else checked_count(max_iters, "max_iters")
    allowed, kinds = allowing(_turned(graph, direction), allow, allow_mask)
    return Query(graph, direction, seeds, allowed, kinds, avoided, wanted, limit, strategy)


def allowing(graph: CsrGraph, allow: Any, allow_mask: int | None) -> tuple[Allowed, frozenset[Hashable] | None]:
    """The `allowed` and `allowed_kinds` of a query on a graph that is already turned."""
    allowed = graph._allowed(allow, allow_mask)
    return allowed, None if allow is None and allow_mask is None else frozenset(graph._kinds_in(allowed))


def _turned(graph: CsrGraph, direction: str) -> CsrGraph:
    return graph if direction == "out" else graph._reversed if direction == "in" else graph._both_ways


def node_set(graph: CsrGraph, labels: Any, what: str) -> Words:
    if labels is None:
        return NO_NODES
    found = graph._positions(labels, what)
    return np.unique(found) if len(found) > 1 else found
