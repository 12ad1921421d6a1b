"""Matched calls, by summary edges, after Reps, Horwitz and Sagiv, "Precise Interprocedural Dataflow Analysis", 1995.

A *summary* leads from before a call to after a return to the same site, where a *balanced* path leads from the call's
*entry* to the return's *exit*: one of free edges and summaries. With the summaries added as one more kind, a search
needs two states: it may return until it first calls.

Each node gets the exits that it has a balanced path to, as the bits of an integer.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from vyrelab.errors import InputError, LimitError
from vyrelab.runtime.caches import Cache, share_of_memory
from vyrelab.traversal.arcs import NO_SITE, Edges, Words, flags_of, from_kinds, ranges
from vyrelab.traversal.automata import Automaton, Step
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.edges import edges_from, joined, turned
from vyrelab.traversal.labels import shown
from vyrelab.traversal.query import Query

MOST_PAIRS = 1 << 26  # of a call and a return with one site
MOST_BITS = 1 << 36  # of nodes times the exits that they might reach

Rows = NDArray[np.intp]


class Pairs(NamedTuple):
    """Calls, each with a return to its site, as rows of `Summaries.edges`."""

    calls: Rows
    returns: Rows


class Summaries:
    """The summaries of a graph, for one choice of kinds and of avoided nodes, and what they were derived from.

    `edges` are the graph's, and from row `stored` on the same turned round, if they may be followed both ways. `free`
    are the rows that a balanced path may take. `pairs` are in the order found, so each rests on earlier ones alone.
    """

    def __init__(self, query: Query) -> None:
        assert query.matched is not None
        graph, (calls, returns), count = query.original, query.matched, query.original.node_count
        self._kind_count, self.edges = len(graph.kinds), edges_from(graph._parts)
        self.stored, self._sites = len(self.edges.sources), graph._parts.sites
        allowed = query.kinds & ((1 << self._kind_count) - 1)
        self._free = Step(allowed & ~calls & ~returns)
        self._call, self._return = Step(allowed & calls), Step(allowed & returns)
        if query.direction == "both":  # a call that is taken backwards returns, and a return calls
            self._free, self._call = self._free.either_way(), self._call.joined(self._return.flipped())
            self._return = self._call.flipped()
            self.edges = joined(self.edges, turned(self.edges))
        self.avoided = np.zeros(count, bool)
        self.avoided[query.avoid] = True
        free, calling, returning = map(self._rows_of, (self._free, self._call, self._return))
        _require_sites(graph, self.edges, np.concatenate([calling, returning]), self.stored)
        self.free, returning = (rows[~self.avoided[self.edges.sources[rows]]] for rows in (free, returning))
        self._solve(_same_site(self.edges, calling, returning))

    @property
    def nbytes(self) -> int:
        """Roughly, with the graph."""
        return 40 * len(self.edges.sources) + 40 * len(self.pairs.calls) + 60 * len(self.avoided) + self._bit_count // 8

    @property
    def kind(self) -> int:
        """The number of the kind that summaries have in `graph`."""
        return self._kind_count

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
        level, down, up = self._free.joined(Step(1 << self.kind)), self._call, self._return
        if backwards:
            level, down, up = level.flipped(), up.flipped(), down.flipped()
        moves = {(1, 1): level.joined(up), (1, 0): level.joined(up).joined(down), (0, 0): level.joined(down)}
        return Automaton(2, (0, 1), moves)

    def exits_from(self, node: int) -> int:
        """The exits that a balanced path from `node` leads to. Bits mean the same only along such paths."""
        return self._reach[self._groups[node]]

    def bit_of(self, exit_node: int) -> int:
        return 1 << int(self._exit_numbers[self._groups[exit_node]])

    def _rows_of(self, step: Step) -> Rows:
        kinds = self.edges.kinds[: self.stored]
        return np.flatnonzero(np.concatenate([flags_of(way, self._kind_count)[kinds] for way in step]))

    def _solve(self, candidates: Pairs) -> None:
        """Find which of the candidates have a balanced path, over groups of nodes that free edges join in a cycle."""
        edges, free = self.edges, self.edges.take(self.free)
        count, groups = _components(len(self.avoided), free.sources, free.targets, "strong")
        before, entries = groups[edges.sources[candidates.calls]], groups[edges.targets[candidates.calls]]
        exits, after = groups[edges.sources[candidates.returns]], groups[edges.targets[candidates.returns]]
        nested = ~self.avoided[edges.sources[candidates.calls]]

        # No balanced path leaves a part that free edges and candidates join, so each part numbers its own exits.
        starts, ends = groups[free.sources], groups[free.targets]
        _, parts = _components(count, np.append(starts, before[nested]), np.append(ends, after[nested]), "weak")
        possible = np.flatnonzero(parts[entries] == parts[exits])
        self._groups, self._exit_numbers = groups, _numbered_within(parts, np.unique(exits[possible]))
        if (bits := int(np.bincount(parts[self._exit_numbers >= 0], minlength=count)[parts].sum())) > MOST_BITS:
            raise LimitError(
                f"Matching these calls may take {bits / 2**33:,.0f} GiB, and the limit is {MOST_BITS >> 33}.",
                "Take the part that matters first, with between(graph, sources, targets), or allow fewer kinds.",
            )

        # A candidate that no balanced path can take goes through one further group, which has no exits.
        links = (np.where(nested, column, count)[possible] for column in (before, after))
        waiting = _Waiting(entries[possible], self._exit_numbers[exits[possible]], *links)
        self._reach = [1 << number if number >= 0 else 0 for number in self._exit_numbers.tolist()] + [0]
        # SciPy numbers a component after all that it leads to, and groups are such components themselves.
        inner = possible[nested[possible]]
        _, turns = _components(count + 1, np.append(starts, before[inner]), np.append(ends, after[inner]), "strong")
        _propagate(self._reach, _predecessors(count + 1, starts, ends), waiting, np.argsort(turns, kind="stable"))
        found = possible[waiting.completed()]
        self._bit_count = sum(map(int.bit_length, self._reach))
        self.pairs = Pairs(candidates.calls[found], candidates.returns[found])


_SUMMARIES: Cache[Summaries] = Cache("call summaries", share_of_memory(8), "bytes", lambda each: each.nbytes)


def summaries_for(query: Query) -> Summaries:
    graph, digest = query.original, xxhash.xxh3_128()
    assert graph._parts.sites is not None
    for array in *graph._parts.sites.edges, query.avoid:
        digest.update(b"%d " % len(array) + array.tobytes())
    options = query.kinds & ((1 << len(graph.kinds)) - 1), query.matched, query.direction == "both"
    return _SUMMARIES.get((graph._arcs.fingerprint, graph.kinds, digest.digest(), *options), lambda: Summaries(query))


class _Waiting:
    """Candidates, by the entry and the exit whose balanced path would complete them."""

    def __init__(self, entries: NDArray[Any], exits: Rows, befores: NDArray[Any], afters: NDArray[Any]) -> None:
        keys = entries.astype(np.int64) << 32 | exits
        self._order = np.argsort(keys, kind="stable")
        self._keys, self._befores, self._afters = keys[self._order], befores[self._order], afters[self._order]
        self._arrivals: list[Rows] = [self._order[:0]]
        self.exits_of: dict[int, int] = defaultdict(int)  # that each entry still waits for
        for key in self._keys[np.diff(self._keys, prepend=-1) != 0].tolist():
            self.exits_of[key >> 32] |= 1 << (key & 0xFFFFFFFF)

    def arrive(self, entry: int, exits: int) -> Iterator[tuple[int, int]]:
        """Complete the candidates that waited for these exits, and give the groups that each one joins."""
        self.exits_of[entry] ^= exits
        keys = entry << 32 | np.flatnonzero(flags_of(exits, exits.bit_length()))
        first = self._keys.searchsorted(keys)
        rows = ranges(first, self._keys.searchsorted(keys, "right") - first)
        self._arrivals.append(rows)
        return zip(self._befores[rows].tolist(), self._afters[rows].tolist(), strict=True)

    def completed(self) -> Rows:
        """The candidates so far, in the order of their arrival."""
        return self._order[np.concatenate(self._arrivals)]


def _propagate(reach: list[int], predecessors: list[list[int]], waiting: _Waiting, order: Rows) -> None:
    """Spread each group's exits to those before it, by free edges and by the summaries that this completes.

    It sweeps the groups in `order`, which has each after those that it leads to, as far as cycles allow.
    """
    count, due = len(reach), list(map(bool, reach))
    groups, ranks = order.tolist(), np.argsort(order).tolist()
    turns = [rank for rank, group in enumerate(groups) if reach[group]]

    def grow(group: int, bits: int, turn: int) -> None:
        old = reach[group]
        if (new := old | bits if old else bits) != old:
            reach[group] = new
            if not due[group]:
                due[group] = True
                heapq.heappush(turns, turn + 1 + (ranks[group] - turn - 1) % count)

    while turns:
        turn = heapq.heappop(turns)
        group = groups[turn % count]
        due[group], bits = False, reach[group]
        for before in predecessors[group]:
            grow(before, bits, turn)
        if arrived := bits & waiting.exits_of.get(group, 0):
            for before, after in waiting.arrive(group, arrived):
                predecessors[after].append(before)
                grow(before, reach[after], turn)


def _same_site(edges: Edges, calls: Rows, returns: Rows) -> Pairs:
    returns = returns[np.argsort(edges.sites[returns], kind="stable")]
    first, end = (edges.sites[returns].searchsorted(edges.sites[calls], side) for side in ("left", "right"))
    if (count := int((end - first).sum())) > MOST_PAIRS:
        raise LimitError(
            f"There are {count:,} pairs of a call and a return with the same site, and the limit is {MOST_PAIRS:,}.",
            "Check the column of sites: each place that calls needs a site of its own.",
        )
    return Pairs(np.repeat(calls, end - first), returns[ranges(first, end - first)])


def _require_sites(graph: CsrGraph, edges: Edges, rows: Rows, stored: int) -> None:
    if len(missing := rows[(edges.sites[rows] == NO_SITE) & (rows < stored)]):
        source, target, kind, _ = (column[missing[0]] for column in edges)
        edge = f"of kind {shown(graph.kinds[kind])} from {shown(graph.labels[source])} to {shown(graph.labels[target])}"
        others = f", nor have {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise InputError(
            f"matched: the edge {edge} has no site{others}.",
            "Give every call and return its site, or name the kinds that have them.",
        )


def _components(count: int, sources: NDArray[Any], targets: NDArray[Any], connection: Any) -> tuple[int, NDArray[Any]]:
    from scipy.sparse import csgraph, csr_array

    matrix = csr_array((np.ones(len(sources)), (sources.astype(np.int32), targets.astype(np.int32))), (count, count))
    return csgraph.connected_components(matrix, connection=connection)


def _numbered_within(parts: NDArray[Any], chosen: NDArray[Any]) -> Rows:
    """For each of the chosen, how many of them come before it in its part; -1 for the rest."""
    chosen, numbers = chosen[np.argsort(parts[chosen], kind="stable")], np.full(len(parts), -1)
    numbers[chosen] = np.arange(len(chosen)) - parts[chosen].searchsorted(parts[chosen])
    return numbers


def _predecessors(count: int, starts: NDArray[Any], ends: NDArray[Any]) -> list[list[int]]:
    arcs = from_kinds(count, ends.astype(np.uint32), starts.astype(np.uint32), mirror=False)
    offsets, targets = arcs.offsets.tolist(), arcs.targets.tolist()
    return [targets[offsets[group] : offsets[group + 1]] for group in range(count)]
