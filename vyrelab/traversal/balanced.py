"""Which calls have a balanced path to a return. summaries.py defines the terms.

Nodes that free edges join in a cycle make a *group*. Each group gets the exits that it has a balanced path to, as the
bits of an integer, and they spread backwards until nothing changes.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import LimitError
from vyrelab.traversal.arcs import Edges, flags_of, ranges
from vyrelab.traversal.sorting import from_kinds

MOST_BITS = 1 << 36  # of groups times the exits that they might reach

EdgeRows = NDArray[np.intp]


class Pairs(NamedTuple):
    """Calls, each with a return to its site, as rows of a table of edges."""

    calls: EdgeRows
    returns: EdgeRows


class Balanced:
    """The calls and returns that a balanced path joins.

    `pairs` are those of the candidates, in the order found: each rests on earlier ones alone.
    """

    def __init__(self, edges: Edges, free: EdgeRows, avoided: NDArray[np.bool_], candidates: Pairs) -> None:
        count, groups = _components(len(avoided), edges.sources[free], edges.targets[free], "strong")
        starts, ends = groups[edges.sources[free]], groups[edges.targets[free]]
        entries, exits = groups[edges.targets[candidates.calls]], groups[edges.sources[candidates.returns]]
        # The groups that each summary would join. From an avoided node it is no part of a balanced path, and so joins
        # one further group to itself.
        nested = ~avoided[edges.sources[candidates.calls]]
        befores = np.where(nested, groups[edges.sources[candidates.calls]], count)
        afters = np.where(nested, groups[edges.targets[candidates.returns]], count)
        count += 1

        # No balanced path leaves a part that free edges and candidates join, so each part numbers its own exits.
        _, parts = _components(count, np.append(starts, befores), np.append(ends, afters), "weak")
        possible = np.flatnonzero(parts[entries] == parts[exits])
        entries, exits, befores, afters = (column[possible] for column in (entries, exits, befores, afters))
        self._groups, self._exit_numbers = groups, _numbered_within(parts, np.unique(exits))
        _check_size(int(np.bincount(parts[self._exit_numbers >= 0], minlength=count)[parts].sum()))

        # SciPy numbers a component after all that it leads to, and groups are such components themselves.
        _, cycles = _components(count, np.append(starts, befores), np.append(ends, afters), "strong")
        waiting = _Waiting(entries, self._exit_numbers[exits], befores, afters)
        self._reach = [1 << number if number >= 0 else 0 for number in self._exit_numbers.tolist()]
        _propagate(self._reach, _predecessors(count, starts, ends), waiting, np.argsort(cycles, kind="stable"))
        self.pairs = Pairs(*(column[possible[waiting.completed()]] for column in candidates))
        self.nbytes = 60 * len(avoided) + sum(map(int.bit_length, self._reach)) // 8  # roughly

    def exits_from(self, node: int) -> int:
        """The exits that a balanced path from `node` leads to. Bits mean the same only along such paths."""
        return self._reach[self._groups[node]]

    def bit_of(self, exit_node: int) -> int:
        return 1 << int(self._exit_numbers[self._groups[exit_node]])


class _Waiting:
    """Candidates, by the entry and the exit whose balanced path would complete them."""

    def __init__(self, entries: NDArray[Any], exits: EdgeRows, befores: NDArray[Any], afters: NDArray[Any]) -> None:
        keys = entries.astype(np.int64) << 32 | exits
        self._order = np.argsort(keys, kind="stable")
        self._keys, self._befores, self._afters = keys[self._order], befores[self._order], afters[self._order]
        self._arrivals: list[EdgeRows] = [self._order[:0]]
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

    def completed(self) -> EdgeRows:
        """The candidates so far, in the order of their arrival."""
        return self._order[np.concatenate(self._arrivals)]


def _propagate(reach: list[int], predecessors: list[list[int]], waiting: _Waiting, order: EdgeRows) -> None:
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


def _check_size(bits: int) -> None:
    if bits > MOST_BITS:
        raise LimitError(
            f"Matching these calls may take {bits / 2**33:,.0f} GiB, and the limit is {MOST_BITS >> 33}.",
            "Take the part that matters first, with between(graph, sources, targets), or allow fewer kinds.",
        )


def _components(count: int, sources: NDArray[Any], targets: NDArray[Any], connection: Any) -> tuple[int, NDArray[Any]]:
    from scipy.sparse import csgraph, csr_array

    matrix = csr_array((np.ones(len(sources)), (sources.astype(np.int32), targets.astype(np.int32))), (count, count))
    return csgraph.connected_components(matrix, connection=connection)


def _numbered_within(parts: NDArray[Any], chosen: NDArray[Any]) -> EdgeRows:
    """For each of the chosen, how many of them come before it in its part; -1 for the rest."""
    chosen, numbers = chosen[np.argsort(parts[chosen], kind="stable")], np.full(len(parts), -1)
    numbers[chosen] = np.arange(len(chosen)) - parts[chosen].searchsorted(parts[chosen])
    return numbers


def _predecessors(count: int, starts: NDArray[Any], ends: NDArray[Any]) -> list[list[int]]:
    arcs = from_kinds(count, ends.astype(np.uint32), starts.astype(np.uint32), mirror=False)
    offsets, targets = arcs.offsets.tolist(), arcs.targets.tolist()
    return [targets[offsets[group] : offsets[group + 1]] for group in range(count)]
