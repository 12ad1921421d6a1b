"""A search as it was asked, and the answer as the engines give it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import InputError, InputTypeError, UnsupportedError
from vyrelab.runtime.devices import Device, described
from vyrelab.traversal.arcs import Allowed, Words, bits_of
from vyrelab.traversal.csr import DIRECTIONS, CsrGraph, check_graph
from vyrelab.traversal.labels import shown
from vyrelab.traversal.validation import check_choice, checked_count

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
    pattern: str | None = None
    matched: tuple[list[Hashable], ...] | None = None  # the kinds that call, and those that return


@dataclass(frozen=True, eq=False)
class Query:
    """One search, with its labels resolved. Node lists hold distinct positions, in order."""

    original: CsrGraph
    direction: str
    seeds: Words
    allowed: Allowed  # a bit for each kind or, in a released pickle, a flag
    allowed_kinds: frozenset[Hashable] | None  # the same by name; None if all are
    avoid: Words
    targets: Words  # none: run to the end
    max_iters: int | None
    strategy: str
    pattern: str | None = None
    matched: tuple[int, int] | None = None  # the bits of the kinds that call, and of those that return

    @property
    def kinds(self) -> int:
        """The allowed kinds, with a bit for each."""
        return self.allowed if isinstance(self.allowed, int) else bits_of(self.allowed)

    @property
    def options(self) -> SearchOptions:
        graph = self.original
        nodes = graph.labels[self.avoid], graph.labels[self.targets]
        matched = None if self.matched is None else tuple(list(graph._kinds_in(bits)) for bits in self.matched)
        return SearchOptions(
            self.direction, self.allowed_kinds, *nodes, self.max_iters, self.strategy, self.pattern, matched
        )


@dataclass(eq=False)
class Outcome:
    """What an engine found.

    `frontiers` has the size of each level, and `strategies` what expanded it: one fewer if the search was cut short.
    `levels` has one for each place of the product searched, and so begins with those of the nodes.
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
    pattern: str | None = None,
    matched: Any = None,
) -> Query:
    check_graph(graph)
    check_choice(direction, "direction", DIRECTIONS)
    check_choice(strategy, "strategy", STRATEGIES)
    if pattern is not None or matched is not None:
        _check_walks(pattern, matched, strategy)
    seeds, avoided = node_set(graph, sources, "sources"), node_set(graph, avoid, "avoid")
    if sources is None:
        raise InputTypeError("Expected sources, got None.", "Pass a node's label, or a list of labels.")
    wanted = node_set(graph, targets, "targets")
    if targets is not None and not len(wanted):
        raise InputError("targets is empty, so there is nothing to look for.", "Name some nodes, or leave targets out.")
    limit = None if max_iters is None else checked_count(max_iters, "max_iters")
    allowed, kinds = allowing(graph, allow, allow_mask)
    calls = None if matched is None else _calls_and_returns(graph, matched)
    return Query(graph, direction, seeds, allowed, kinds, avoided, wanted, limit, strategy, pattern, calls)


def allowing(graph: CsrGraph, allow: Any, allow_mask: int | None) -> tuple[int, frozenset[Hashable] | None]:
    """The `allowed` and `allowed_kinds` of a query."""
    allowed = graph._kind_bits(allow, allow_mask)
    return allowed, None if allow is None and allow_mask is None else frozenset(graph._kinds_in(allowed))


def _check_walks(pattern: Any, matched: Any, strategy: str) -> None:
    if not isinstance(pattern, str | None):
        raise InputTypeError(f"Expected text for pattern, got {shown(pattern)}.", 'Write it as "calls* imports".')
    if pattern is not None and matched is not None:
        raise UnsupportedError(
            "A search takes a pattern or matched calls, not both.",
            "Leave the pattern out, and choose the kinds with allow=.",
        )
    if strategy in PRIMITIVES:
        raise UnsupportedError(f'The strategy "{strategy}" takes no pattern or matched calls.', 'Use strategy="auto".')


def _calls_and_returns(graph: CsrGraph, matched: Any) -> tuple[int, int]:
    fix = 'Name the kind that calls and the kind that returns, as in matched=("call", "return").'
    if not isinstance(matched, tuple | list) or len(matched) != 2 or any(kinds is None for kinds in matched):
        raise InputTypeError(f"Expected two kinds for matched, got {shown(matched)}.", fix)
    if graph._parts.sites is None:
        raise InputError(
            "matched needs the site of each call and return, and this graph has none.",
            "Read them from a column: site= in read_graph and from_pandas, or sites= in from_edges.",
        )
    if not graph.directed:
        raise InputError("matched needs a directed graph, where a call has a caller.", "Build it with directed=True.")
    calls, returns = (graph._kind_bits(kinds, what="matched") for kinds in matched)
    if not (calls and returns):
        raise InputError("matched: one of the two names no kind.", fix)
    if calls & returns:
        raise InputError(f"matched: {shown(graph._kinds_in(calls & returns)[0])} cannot both call and return.", fix)
    return calls, returns


def node_set(graph: CsrGraph, labels: Any, what: str) -> Words:
    if labels is None:
        return NO_NODES
    found = graph._positions(labels, what)
    return np.unique(found) if len(found) > 1 else found
