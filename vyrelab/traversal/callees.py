"""What lies inside summaries: one balanced path through each, or all of them."""

from collections import defaultdict, deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import LimitError
from vyrelab.runtime.caches import Cache
from vyrelab.traversal.arcs import Words
from vyrelab.traversal.balanced import EdgeRows
from vyrelab.traversal.summaries import Summaries

MOST_PATH_STEPS = 1_000_000  # a path can double with each level of calls


class Callees:
    """The balanced paths of some summaries. A *link* is a row of their edges or, if negative, `~pair` for a summary."""

    def __init__(self, summaries: Summaries) -> None:
        self._balanced, self._edges, self._pairs = summaries.balanced, summaries.edges, summaries.pairs
        sources, targets = summaries.ends
        keys = _keys(sources, targets)
        self._by_ends = np.argsort(keys, kind="stable")
        self._keys = keys[self._by_ends]
        firsts = self._by_ends[np.unique(self._keys, return_index=True)[1]]
        firsts, free = firsts[~summaries.avoided[sources[firsts]]], self._edges.take(summaries.free)
        starts = np.append(free.sources, sources[firsts])
        order = np.argsort(starts, kind="stable")
        self._offsets = starts[order].searchsorted(np.arange(len(summaries.avoided) + 1, dtype=np.uint32))
        self._links = np.append(summaries.free, ~firsts)[order]
        self._ends = np.append(free.targets, targets[firsts])[order]
        # Pairs of one entry and one exit share the path between them, which is kept under the first.
        inner_ends = _keys(self._edges.targets[self._pairs.calls], self._edges.sources[self._pairs.returns])
        _, earliest, alike = np.unique(inner_ends, return_index=True, return_inverse=True)
        self._first_alike = earliest[alike]
        self._bodies: dict[int, list[int]] = {}
        self._lengths: dict[int, int] = {}

    def opened(self, source: int, target: int, room: int) -> list[int]:
        """The rows of a path that the summary between two nodes stands for, with every call in it opened too."""
        pair = self._pairs_between(source, target)[0]
        if (length := self._length(self._first_alike.item(pair))) > room:
            raise LimitError(
                f"With its calls opened, this path has over {MOST_PATH_STEPS:,} steps: one call alone has {length:,}.",
                "Use between(graph, source, target, matched=...) to see what lies on it.",
            )
        rows, left = [], [~pair]
        while left:
            if (link := left.pop()) >= 0:
                rows.append(link)
            else:
                call, _, _, back = self._parts_of(~link)
                left += back, *reversed(self._bodies[self._first_alike.item(~link)]), call
        return rows

    def inside(self, sources: Words, targets: Words) -> EdgeRows:
        """The rows on any path that any of the summaries with these ends stands for."""
        balanced, rows, entered = self._balanced, set[int](), set[tuple[int, int]]()
        sought: dict[int, int] = defaultdict(int)  # for each node, the exits that such a path through it is bound for
        due: dict[int, None] = {}

        def seek(node: int, exits: int) -> None:
            if exits & ~sought[node]:
                sought[node] |= exits
                due[node] = None

        def enter(source: int, target: int) -> None:
            if (source, target) not in entered:
                entered.add((source, target))
                for pair in self._pairs_between(source, target):
                    call, entry, exit_node, back = self._parts_of(pair)
                    rows.update((call, back))
                    seek(entry, balanced.bit_of(exit_node))

        for ends in zip(sources.tolist(), targets.tolist(), strict=True):
            enter(*ends)
        while due:
            for node in sorted(due):
                del due[node]
                for link, end in self._leaving(node):
                    if exits := sought[node] & balanced.exits_from(end):
                        seek(end, exits)
                        if link >= 0:
                            rows.add(link)
                        else:
                            enter(node, end)
        return np.array(sorted(rows), np.intp)

    def _length(self, pair: int) -> int:
        """The steps of a pair once it is opened. Calls may nest deeper than Python does."""
        left = [pair]
        while left:
            if (top := left[-1]) not in self._bodies:
                self._bodies[top] = self._body(top)
            inner = [self._first_alike.item(~link) for link in self._bodies[top] if link < 0]
            if unknown := [each for each in inner if each not in self._lengths]:
                left += unknown
            else:
                self._lengths[left.pop()] = 2 + len(self._bodies[top]) + sum(self._lengths[each] - 1 for each in inner)
        return self._lengths[pair]

    def _body(self, pair: int) -> list[int]:
        """The fewest links from its entry to its exit. They are only of earlier pairs, so that opening them ends."""
        _, entry, node, _ = self._parts_of(pair)
        bit, queue, came_by = self._balanced.bit_of(node), deque([entry]), {entry: (0, entry)}
        while node not in came_by:
            for link, end in self._leaving(start := queue.popleft()):
                if end not in came_by and ~link < pair and self._balanced.exits_from(end) & bit:
                    came_by[end] = link, start
                    queue.append(end)
        links = []
        while node != entry:
            link, node = came_by[node]
            links.append(link)
        return links[::-1]

    def _parts_of(self, pair: int) -> tuple[int, int, int, int]:
        """Its call, entry, exit and return."""
        call, back = int(self._pairs.calls[pair]), int(self._pairs.returns[pair])
        return call, int(self._edges.targets[call]), int(self._edges.sources[back]), back

    def _pairs_between(self, source: int, target: int) -> list[int]:
        key = np.uint64(source << 32 | target)
        return self._by_ends[self._keys.searchsorted(key) : self._keys.searchsorted(key, "right")].tolist()

    def _leaving(self, node: int) -> Iterator[tuple[int, int]]:
        at = slice(self._offsets[node], self._offsets[node + 1])
        return zip(self._links[at].tolist(), self._ends[at].tolist(), strict=True)


_CALLEES: Cache[Callees] = Cache("opened calls", 1)


def callees_of(summaries: Summaries) -> Callees:
    return _CALLEES.get(summaries, lambda: Callees(summaries))


def _keys(sources: Words, targets: Words) -> NDArray[np.uint64]:
    return sources.astype(np.uint64) << np.uint64(32) | targets
