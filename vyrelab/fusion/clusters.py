"""A partition of a graph's nodes that stays acyclic as its parts merge."""

from collections.abc import Callable, Iterable
from itertools import islice

from vyrelab.ir.graph import ProgramGraph


class Clusters:
    """The parts, each named by one of its nodes. A topological rank (Pearce and Kelly, 2006) keeps searches local."""

    def __init__(self, graph: ProgramGraph) -> None:
        count = len(graph.nodes)
        self.owner = list(range(count))
        self.members = {node: [node] for node in range(count)}
        self._rank = list(range(count))
        self._after: list[set[int]] = [set() for _ in range(count)]
        self._before: list[set[int]] = [set() for _ in range(count)]
        for producer, consumer in graph.orderings:
            self._after[producer].add(consumer)
            self._before[consumer].add(producer)

    def between(self, a: int, b: int) -> int | None:
        """A third part that lies on a path from one to the other, if there is any."""
        a, b = sorted((a, b), key=self._rank.__getitem__)
        if self._before[b] <= {a}:
            return None
        return next((part for part in self._ahead(a, b) if b in self._after[part]), None)

    def hull(self, a: int, b: int) -> list[int]:
        """The two, and every part on a path from one to the other, in an order in which they can merge."""
        a, b = sorted((a, b), key=self._rank.__getitem__)
        following = set(self._ahead(a, b))
        return [a, *sorted(_reachable(b, self._before, following.__contains__), key=self._rank.__getitem__), b]

    def are_near(self, a: int, b: int, most: int) -> bool:
        """Whether at most so many parts follow the earlier and are ranked before the later, so that a hull is cheap."""
        a, b = sorted((a, b), key=self._rank.__getitem__)
        return next(islice(self._ahead(a, b), most, None), None) is None

    def merge(self, a: int, b: int) -> int:
        """Join two parts with nothing between them, and give the name of the whole."""
        rank = self._rank
        a, b = sorted((a, b), key=rank.__getitem__)
        merged_rank = rank[a] if self._before[b] <= {a} else self._make_room(a, b)
        kept, gone = (a, b) if len(self.members[a]) >= len(self.members[b]) else (b, a)
        rank[kept] = merged_rank
        for node in self.members[gone]:
            self.owner[node] = kept
        self.members[kept] += self.members.pop(gone)
        for outward, inward in ((self._after, self._before), (self._before, self._after)):
            for neighbour in outward[gone] - {kept}:
                inward[neighbour].discard(gone)
                inward[neighbour].add(kept)
                outward[kept].add(neighbour)
            outward[kept].discard(gone)
        return kept

    def _make_room(self, a: int, b: int) -> int:
        """Move what follows `a` behind, and what precedes `b` ahead of, the rank that this returns."""
        rank = self._rank
        later = sorted(self._ahead(a, b), key=rank.__getitem__)
        if not later:
            return rank[b]
        earlier = sorted(_reachable(b, self._before, lambda part: rank[part] > rank[a]), key=rank.__getitem__)
        slots = sorted(rank[part] for part in (*earlier, a, b, *later))
        for part, slot in zip((*earlier, *later), slots[: len(earlier)] + slots[len(earlier) + 2 :], strict=True):
            rank[part] = slot
        return slots[len(earlier)]

    def _ahead(self, a: int, b: int) -> Iterable[int]:
        return _reachable(a, self._after, lambda part: self._rank[part] < self._rank[b])


def _reachable(start: int, neighbours: list[set[int]], within: Callable[[int], bool]) -> Iterable[int]:
    seen, pending = {start}, [start]
    while pending:
        for part in neighbours[pending.pop()]:
            if part not in seen and within(part):
                seen.add(part)
                pending.append(part)
                yield part
