"""A search as the engines take it: the product of a graph and an automaton, which is never stored.

A *place* is a node in a state, numbered `state * stride + node`. An arc joins two places if some move between their
states allows it. State 0 is the one that matches, so the first places are the answer. A plain search has no other.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from vyrelab.errors import LimitError
from vyrelab.ir.index import ceil_div
from vyrelab.traversal.arcs import Allowed, Arcs, Words
from vyrelab.traversal.automata import Automaton, Hop
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.edges import kind_count
from vyrelab.traversal.patterns import compiled
from vyrelab.traversal.query import Query
from vyrelab.traversal.summaries import Summaries, summaries_for

MOST_PLACES = (1 << 31) - 1


class Move(NamedTuple):
    """From one state to another, along the allowed classes of arc."""

    before: int
    after: int
    allowed: Allowed


class Route(NamedTuple):
    """The walks that a query may take: an automaton over the kinds of `graph`, which with `summaries` is theirs."""

    graph: CsrGraph
    automaton: Automaton
    summaries: Summaries | None = None

    @property
    def stride(self) -> int:
        """The places in a state. Each state begins on a word of a bitset."""
        count = self.graph.node_count
        return count if self.automaton.state_count == 1 else 32 * ceil_div(count, 32)

    def places(self, nodes: Words, states: tuple[int, ...] | range) -> Words:
        if len(states) == 1 and not states[0]:
            return nodes
        return (np.array(states, np.uint32)[:, None] * np.uint32(self.stride) + nodes).ravel()


@dataclass(eq=False)
class Product:
    """The moves follow the arcs of `graph` forwards or, if it is `turned`, backwards. Lists hold places, in order."""

    route: Route
    graph: CsrGraph
    turned: bool
    moves: tuple[Move, ...]
    seeds: Words
    avoid: Words
    targets: Words  # none: run to the end
    max_iters: int | None
    strategy: str

    def __post_init__(self) -> None:
        self.state_count, self.stride = self.route.automaton.state_count, self.route.stride
        self.place_count = self.state_count * self.stride
        self.expanding = sorted({move.before for move in self.moves})  # the states that some move leaves

    @property
    def stored(self) -> Arcs:
        """The arcs of `graph`."""
        return self.graph._arcs

    @property
    def arcs(self) -> Arcs:
        """The arcs as they are followed. The host may first have to turn them round."""
        return (self.graph._reversed if self.turned else self.graph)._arcs


def route_of(query: Query) -> Route:
    graph, kinds = query.original, query.kinds
    if query.matched is not None:
        summaries = summaries_for(query)
        return Route(summaries.graph, summaries.automaton(query.direction == "in"), summaries)
    pattern, names = (".*", ()) if query.pattern is None else (query.pattern, tuple(map(str, graph.kinds)))
    either_way = query.direction == "both" or not graph.directed
    return Route(graph, _walks(pattern, names, kinds, query.direction == "in", either_way))


@lru_cache(maxsize=256)
def _walks(pattern: str, names: tuple[str, ...], kinds: int, backwards: bool, either_way: bool) -> Automaton:
    automaton = compiled(pattern, names, backwards)
    return automaton.with_steps(lambda step: (step.either_way() if either_way else step).within(kinds))


def product_of(query: Query, route: Route | None = None) -> Product:
    """What to search for a query: along its own route, unless another is given."""
    route = route_of(query) if route is None else route
    if (states := route.automaton.state_count) * route.stride > MOST_PLACES:
        raise LimitError(
            f"{route.graph.node_count:,} nodes in each of {states} states are past the limit of {MOST_PLACES:,}.",
            "Shorten the pattern, or search a subgraph.",
        )
    graph, steps = route.graph, route.automaton.moves.values()
    if (way := _way_of(tuple(steps)) or query.direction) == "mixed":
        count = kind_count(graph._parts)
        kinds, graph = [_with_inverses(step, count) for step in steps], graph._with_inverses
    else:
        kinds = [step.forward | step.backward for step in steps]
        graph = graph._both_ways if way == "both" else graph
    moves = [Move(*pair, graph._arcs.allowing(bits)) for pair, bits in zip(route.automaton.moves, kinds, strict=True)]
    seeds = route.places(query.seeds, route.automaton.starts)
    avoid = route.places(query.avoid, range(route.automaton.state_count))
    return Product(
        route, graph, way == "in", tuple(moves), seeds, avoid, query.targets, query.max_iters, query.strategy
    )


@lru_cache(maxsize=256)
def _way_of(steps: tuple[Hop, ...]) -> Literal["out", "in", "both", "mixed"] | None:
    """The way in which these steps follow arcs. If they follow none, arcs are counted the way that was asked."""
    forward, backward = (any(way) for way in zip(*steps, strict=True))
    if forward and backward:
        return "both" if all(step == step.flipped() for step in steps) else "mixed"
    return "out" if forward else "in" if backward else None


def _with_inverses(step: Hop, kind_count: int) -> int:
    forward, backward = step.within((1 << kind_count) - 1)
    return forward | backward << kind_count
