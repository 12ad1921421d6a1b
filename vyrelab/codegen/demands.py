"""Where a kernel needs a value, and what a set of such places means for its loads."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from vyrelab.codegen.halos import Pair
from vyrelab.ir.array_op import is_operand_name
from vyrelab.ir.index import DIGIT, Index, axis
from vyrelab.ir.types import LANES

LINE_ELEMENTS, ROWS_AT_HAND = 16, 32


class Demand(NamedTuple):
    """Where and when a value is needed: at `index`, during `sweep`.

    A kernel sweeps along its rows once for each level of reductions. Sweeps count down, to 0.
    """

    index: Index  # type: ignore[assignment]  # hides tuple.index
    sweep: int

    @property
    def gathered(self) -> bool:
        return any(map(is_operand_name, self.index.axes))


Demands = frozenset[Demand]


class Loaded(NamedTuple):
    """What a kernel loads of one value in memory."""

    elements: int
    element_bytes: int
    demands: Demands
    reach: Pair = (0, 0)  # how far beyond a tile's core it must be right

    def has_distant_rows(self, length: int) -> bool:
        """Whether neighbouring rows lie in cache lines of their own, and there are too many to stay at hand."""
        strides = (stride_along(index, "row") for index, _ in self.demands if runs_across(index) < 0)
        return self.elements >= ROWS_AT_HAND * length and max(strides, default=0) >= LINE_ELEMENTS


class Census(NamedTuple):
    """What a set of demands amounts to. Each count is a pair: indices that vary along the row, and the rest."""

    every: tuple[int, int]
    distinct: tuple[int, int]
    load_work: tuple[int, int]
    gathered: bool
    depth: int
    across: int
    streams: bool  # whether the element differs both from row to row and along a row


def _counted(indices: Iterable[Index], weight: Callable[[Index], int] = lambda _: 1) -> tuple[int, int]:
    weights = [("k" in index.axes, weight(index)) for index in indices]
    return sum(n for along, n in weights if along), sum(n for along, n in weights if not along)


# Few distinct sets of demands occur, so whatever is asked of one is cached.
@lru_cache(maxsize=1 << 12)
def shared(demands: Demands) -> Demands:
    """The one object that stands for all equal sets, which a cache then finds without comparing their indices."""
    return demands


@lru_cache(maxsize=1 << 12)
def united(a: Demands, b: Demands) -> Demands:
    return shared(a | b)


@lru_cache(maxsize=1 << 12)
def for_every_row(demands: Demands) -> Demands:
    """Those that are the same whatever the row."""
    return shared(frozenset(each for each in demands if "row" not in each.index.axes))


@lru_cache(maxsize=1 << 12)
def census_of(demands: Demands) -> Census:
    indices = [demand.index for demand in demands]
    counts = _counted(indices), _counted(set(indices)), _counted(indices, lambda index: 2 + 2 * index.depth)
    depth = max((index.depth for index in indices), default=0)
    crossing = (each for each in demands if len(each.index.axes) > 1)
    streams = any(each.gathered or {"row", "k"} <= each.index.axes.keys() for each in crossing)
    return Census(*counts, any(each.gathered for each in demands), depth, sum(map(runs_across, indices)), streams)


@lru_cache(maxsize=1 << 12)
def runs_across(index: Index) -> int:
    """1 if neighbouring rows are neighbours in memory, -1 if neighbours along a row are, else 0."""
    return 0 if "k" not in index.axes else -1 if stride_along(index, "k") == 1 else int(stride_along(index, "row") == 1)


def stride_along(index: Index, name: str) -> int:
    """How far the index moves with a step along an axis. Of the first two steps, one may cross the seam of a roll."""
    first, second, third = (_unclamped(index, name, position) for position in range(3))
    return min(abs(second - first), abs(third - second))


def _unclamped(index: Index, name: str, position: int) -> int:
    """The index where one axis is at `position` and the others at 0, as if a piece or a padded array had no ends."""
    total = index.constant
    for k, term in index.terms:
        value = _unclamped(term.inner, name, position) if term.inner else position * (term.name == name)
        total += k * (value // term.divisor % term.extent if term.name == DIGIT else value)
    return total


@lru_cache(maxsize=1 << 12)
def straddling(demands: Demands, elements: int) -> int:
    """How many of these are at places in a vector that are not known until the kernel runs."""
    long = (demand.index for demand in demands if demand.index.axes.get("k", 0) >= LANES)
    firsts = (index.substitute(k=axis("vector", index.axes["k"] // LANES) * LANES) for index in long)
    return sum(bool(elements % LANES or (first % LANES).terms) for first in firsts)
