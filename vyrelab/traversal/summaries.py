"""Matched calls, by summary edges, after Reps, Horwitz and Sagiv, "Precise Interprocedural Dataflow Analysis", 1995.

A *summary* leads from before a call to after a return to the same site, where a *balanced* path leads from the call's
*entry* to the return's *exit*: one of free edges and summaries. With the summaries added as one more kind, a search
needs two states: it may return until it first calls.
"""

from functools import cached_property

import numpy as np
import xxhash

from vyrelab.errors import InputError, LimitError
from vyrelab.runtime.caches import Cache, share_of_memory
from vyrelab.traversal.arcs import NO_SITE, Edges, Words, flags_of, ranges
from vyrelab.traversal.automata import Automaton, Hop
from vyrelab.traversal.balanced import Balanced, EdgeRows, Pairs
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.edges import edges_from, joined, turned
from vyrelab.traversal.labels import shown
from vyrelab.traversal.query import Query
from vyrelab.traversal.sorting import from_kinds

MOST_PAIRS = 1 << 26  # of a call and a return with one site


class Summaries:
    """The summaries of a graph, for one choice of kinds and of avoided nodes, and what they were derived from.

    `edges` are the graph's, and from row `stored` on the same turned round, if they may be followed both ways. `free`
    are the rows that a balanced path may take. Each of `pairs` gives a summary.
    """

    def __init__(self, query: Query) -> None:
        assert query.matched is not None
        graph, (calls, returns), count = query.original, query.matched, query.original.node_count
        self.kind = len(graph.kinds)  # the number of the kind that summaries have in `graph`
        self.edges = edges_from(graph._parts)
        self.stored, self._sites = len(self.edges.sources), graph._parts.sites
        allowed = query.kinds & ((1 << self.kind) - 1)
        self._free = Hop(allowed & ~calls & ~returns)
        self._call, self._return = Hop(allowed & calls), Hop(allowed & returns)
        if query.direction == "both":  # a call that is taken backwards returns, and a return calls
            self._free, self._call = self._free.either_way(), self._call.joined(self._return.flipped())
            self._return = self._call.flipped()
            self.edges = joined(self.edges, turned(self.edges))
        self.avoided = np.zeros(count, bool)
        self.avoided[query.avoid] = True
        free, calling, returning = map(self._rows_of, (self._free, self._call, self._return))
        _require_sites(graph, self.edges, np.concatenate([calling, returning]), self.stored)
        self.free, returning = (rows[~self.avoided[self.edges.sources[rows]]] for rows in (free, returning))
        self.balanced = Balanced(self.edges, self.free, self.avoided, _same_site(self.edges, calling, returning))
        self.pairs = self.balanced.pairs

    @property
    def nbytes(self) -> int:
        """Roughly, with the graph."""
        return 40 * (len(self.edges.sources) + len(self.pairs.calls)) + self.balanced.nbytes

    @property
    def ends(self) -> tuple[Words, Words]:
        """The source and the target of each pair's summary."""
        return self.edges.sources[self.pairs.calls], self.edges.targets[self.pairs.returns]

    @cached_property
    def graph(self) -> CsrGraph:
        """The graph with its summaries. Its nodes and kinds are just numbered."""
        stored, added = (column[: self.stored] for column in self.edges[:3]), (*self.ends, self.kind)
        sources, targets, kinds = map(np.concatenate, zip(stored, np.broadcast_arrays(*added), strict=True))
        arcs = from_kinds(len(self.avoided), sources, targets, kinds.astype(np.uint32), self.kind + 1, mirror=False)
        return CsrGraph._of(arcs, None, tuple(range(self.kind + 1)), True, self._sites)

    def automaton(self, backwards: bool) -> Automaton:
        """Over the kinds of `graph`. State 1 has made no call yet, and so may return."""
        level, down, up = self._free.joined(Hop(1 << self.kind)), self._call, self._return
        if backwards:
            level, down, up = level.flipped(), up.flipped(), down.flipped()
        moves = {(1, 1): level.joined(up), (1, 0): level.joined(up).joined(down), (0, 0): level.joined(down)}
        return Automaton(2, (0, 1), moves)

    def _rows_of(self, step: Hop) -> EdgeRows:
        kinds = self.edges.kinds[: self.stored]
        return np.flatnonzero(np.concatenate([flags_of(way, self.kind)[kinds] for way in step]))


_SUMMARIES: Cache[Summaries] = Cache("call summaries", share_of_memory(8), "bytes", lambda each: each.nbytes)


def summaries_for(query: Query) -> Summaries:
    graph, digest = query.original, xxhash.xxh3_128()
    assert graph._parts.sites is not None
    for array in *graph._parts.sites.edges, query.avoid:
        digest.update(b"%d " % len(array) + array.tobytes())
    options = query.kinds & ((1 << len(graph.kinds)) - 1), query.matched, query.direction == "both"
    return _SUMMARIES.get((graph._arcs.fingerprint, graph.kinds, digest.digest(), *options), lambda: Summaries(query))


def _same_site(edges: Edges, calls: EdgeRows, returns: EdgeRows) -> Pairs:
    returns = returns[np.argsort(edges.sites[returns], kind="stable")]
    first, end = (edges.sites[returns].searchsorted(edges.sites[calls], side) for side in ("left", "right"))
    if (count := int((end - first).sum())) > MOST_PAIRS:
        raise LimitError(
            f"There are {count:,} pairs of a call and a return with the same site, and the limit is {MOST_PAIRS:,}.",
            "Check the column of sites: each place that calls needs a site of its own.",
        )
    return Pairs(np.repeat(calls, end - first), returns[ranges(first, end - first)])


def _require_sites(graph: CsrGraph, edges: Edges, rows: EdgeRows, stored: int) -> None:
    if len(missing := rows[(edges.sites[rows] == NO_SITE) & (rows < stored)]):
        source, target, kind, _ = (column[missing[0]] for column in edges)
        edge = f"of kind {shown(graph.kinds[kind])} from {shown(graph.labels[source])} to {shown(graph.labels[target])}"
        others = f", nor have {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise InputError(
            f"matched: the edge {edge} has no site{others}.",
            "Give every call and return its site, or name the kinds that have them.",
        )
