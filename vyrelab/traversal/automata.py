"""Which walks a search may take, as an automaton over the kinds of edge."""

from collections.abc import Callable
from typing import NamedTuple

EVERY_KIND = -1


class Hop(NamedTuple):
    """The kinds that may be followed forwards, and backwards, with a bit for each."""

    forward: int = 0
    backward: int = 0

    def joined(self, other: "Hop") -> "Hop":
        return Hop(self.forward | other.forward, self.backward | other.backward)

    def flipped(self) -> "Hop":
        return Hop(self.backward, self.forward)

    def either_way(self) -> "Hop":
        return self.joined(self.flipped())

    def within(self, kinds: int) -> "Hop":
        return Hop(self.forward & kinds, self.backward & kinds)


class Automaton(NamedTuple):
    """A walk begins in any of `starts`, and matches if it can end in state 0. `moves` go from state to state."""

    state_count: int
    starts: tuple[int, ...]
    moves: dict[tuple[int, int], Hop]

    @property
    def filters(self) -> bool:
        """Whether some move leaves out some kind."""
        return any(EVERY_KIND not in step for step in self.moves.values())

    def with_steps(self, change: Callable[[Hop], Hop]) -> "Automaton":
        return self._replace(moves={states: change(step) for states, step in self.moves.items()})

    def undone(self) -> "Automaton":
        """The same states, walked from the end: it begins in state 0, and takes every move back."""
        moves = {(after, before): step.flipped() for (before, after), step in self.moves.items()}
        return Automaton(self.state_count, (0,), moves)


def reduced(moves: list[dict[int, Hop]], accepting: list[bool]) -> Automaton:
    """An automaton of few states for one that starts in state 0 and has these moves from each state.

    States with the same future are merged. It is never made deterministic, which could take exponentially many.
    """
    blocks, count = list(map(int, accepting)), 0
    while count < len(set(blocks)):
        count, futures = len(set(blocks)), dict[object, int]()
        keys = [(block, frozenset(_by_block(each, blocks).items())) for block, each in zip(blocks, moves, strict=True)]
        blocks = [futures.setdefault(key, len(futures)) for key in keys]
    merged = {block: _by_block(each, blocks) for block, each in zip(blocks, moves, strict=True)}
    finals = sorted({block for block, accepts in zip(blocks, accepting, strict=True) if accepts})

    # One state must stand for all that accept: one whose moves the others have too, or else a new one with none.
    last = next((one for one in finals if all(_covers(merged[other], merged[one]) for other in finals)), count)
    numbers = {block: number for number, block in enumerate(dict.fromkeys([last, *merged]))}
    result: dict[tuple[int, int], Hop] = {}
    for before, each in merged.items():
        for after, step in each.items():
            for end in (after, last) if after in finals else (after,):
                states = numbers[before], numbers[end]
                result[states] = step.joined(result.get(states, Hop()))
    starts = {numbers[blocks[0]], 0} if accepting[0] else {numbers[blocks[0]]}
    return Automaton(len(numbers), tuple(sorted(starts)), result)


def _by_block(moves: dict[int, Hop], blocks: list[int]) -> dict[int, Hop]:
    found: dict[int, Hop] = {}
    for state, step in moves.items():
        found[blocks[state]] = step.joined(found.get(blocks[state], Hop()))
    return found


def _covers(moves: dict[int, Hop], others: dict[int, Hop]) -> bool:
    return all(state in moves and moves[state].joined(step) == moves[state] for state, step in others.items())
