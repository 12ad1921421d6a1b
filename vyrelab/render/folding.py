"""Shortening a long sequence for a picture: a stretch that repeats is shown once, and the rest of it as a fold."""

import heapq
from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

_LEAST_HIDDEN = 4  # items; fewer are as easily read as the fold would be
_LONGEST_TURN = 512


class Fold(NamedTuple):
    """Neighbouring items that are not shown. If they are further turns of a repeat, `like` is its first turn."""

    items: range
    like: range | None = None

    @property
    def turns(self) -> int:
        return len(self.items) // len(self.like) if self.like else 0


def outline(looks: Sequence[Hashable], kept: Collection[int], most: int, fold: bool = True) -> list[int | Fold]:
    """The positions to show, and folds for the others. Items repeat if their `looks` are equal.

    Those that are `kept` are shown, with their whole turns. Past `most` parts, only those near them are.

    >>> outline("xabababy", [], 10)
    [0, 1, 2, Fold(items=range(3, 7), like=range(1, 3)), 7]
    >>> outline("abcdefgh", [4], 3)
    [Fold(items=range(0, 3), like=None), 3, 4, 5, Fold(items=range(6, 8), like=None)]
    """
    numbers: dict[Hashable, int] = {}
    ids, whole = np.array([numbers.setdefault(look, len(numbers)) for look in looks]), range(len(looks))
    parts: list[int | Fold] = list(_folded(ids, whole, kept) if fold else whole)
    if len(parts) <= most:
        return parts
    places = [k for k, part in enumerate(parts) if part in kept]
    shown, short = {*window(len(parts), most, places[0] if places else 0), *places}, list[int | Fold]()
    for is_shown, alike in groupby(range(len(parts)), shown.__contains__):
        run = [parts[k] for k in alike]
        short += run if is_shown or len(run) == 1 else [Fold(range(span(run[0]).start, span(run[-1]).stop))]
    return short


def span(part: int | Fold) -> range:
    return part.items if isinstance(part, Fold) else range(part, part + 1)


def window(count: int, most: int, focus: int) -> range:
    """At most `most` of `count` positions, around `focus`."""
    first = max(0, min(focus - most // 2, count - most))
    return range(count)[first : first + most]


def _folded(ids: np.ndarray, within: range, kept: Collection[int]) -> Iterator[int | Fold]:
    done = 0
    for start, stop, period in _repeats(ids[within.start : within.stop]):
        yield from within[done:start]
        turns, done = [within[k : k + period] for k in range(start, stop, period)], stop
        shown = {turns[0], *(turn for turn in turns if any(position in turn for position in kept))}
        for is_shown, alike in groupby(turns, shown.__contains__):
            run = list(alike)
            if is_shown:
                yield from (part for turn in run for part in _folded(ids, turn, kept))
            else:
                yield Fold(range(run[0].start, run[-1].stop), turns[0])
    yield from within[done:]


def _repeats(ids: np.ndarray) -> list[tuple[int, int, int]]:
    """The start, stop and period of repeats that do not overlap, in order. Those that hide the most come first."""
    offers: list[tuple[int, int, int]] = []

    def offer(start: int, stop: int, period: int) -> None:
        if (hidden := ((stop - start) // period - 1) * period) >= _LEAST_HIDDEN:
            heapq.heappush(offers, (-hidden, period, start))

    for period in range(1, min(len(ids) // 2, _LONGEST_TURN) + 1):
        for start, stop in _stretches(ids[period:] == ids[:-period], period):
            offer(start, stop + period, period)
    free, found = np.ones(len(ids), bool), []
    while offers:
        minus_hidden, period, start = heapq.heappop(offers)
        stop = start + period - minus_hidden
        if free[start:stop].all():
            free[start:stop] = False
            found.append((start, stop, period))
        else:
            for first, last in _stretches(free[start:stop], 2 * period):
                offer(start + first, start + last, period)
    return sorted(found)


def _stretches(flags: np.ndarray, least: int) -> list[list[int]]:
    """The start and stop of each stretch of at least `least` true flags."""
    ends = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return ends[ends[:, 1] - ends[:, 0] >= least].tolist()
