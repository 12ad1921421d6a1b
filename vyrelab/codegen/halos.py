"""Whether a value is read only at each point's near neighbours, and the overlapping tiles that it is then kept in.

A tile wraps round the edges of its grid. Each value that its threads exchange spoils another ring of it, its halo, so
only the core is stored. See stencil.py.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vyrelab.ir.index import CLAMP, DIGIT, GUARD, Index, Term, axis, ceil_div, total
from vyrelab.ir.types import LANES

Pair = tuple[int, int]  # rows, and columns
FARTHEST = 4  # neighbour
MOST_SHIFTS = 9  # of one index: its usual one, and those at the edges
HALO_SHARE = 8  # a halo takes at most this fraction of the tile, on each side


class Grid(NamedTuple):
    """An array as matrices. A vector is one row."""

    matrices: int
    height: int
    width: int

    @property
    def size(self) -> int:
        return math.prod(self)


@lru_cache(maxsize=1024)
def grid_of(shape: tuple[int, ...]) -> Grid | None:
    """The grid of an array that has room for several tiles."""
    if len(shape) == 1:
        return Grid(1, 1, shape[0]) if shape[0] >= 1 << 14 else None
    is_roomy = shape and all(128 <= extent <= 1 << 16 for extent in shape[-2:])
    return Grid(math.prod(shape[:-2]), *shape[-2:]) if is_roomy else None


class Halo(NamedTuple):
    """The tiles of a kernel whose `staged` values pass between its threads. `reach` is the halo that they spoil."""

    grid: Grid
    threads: int
    staged: tuple[str, ...] = ()
    reach: Pair = (0, 0)

    @property
    def own(self) -> Pair:
        """The points of a thread."""
        return (LANES, LANES) if self.grid.height > 1 else (1, LANES * LANES)

    @property
    def places(self) -> Pair:
        """The threads of a workgroup."""
        return (self.threads // 16, 16) if self.grid.height > 1 else (1, self.threads)

    @property
    def tile(self) -> Pair:
        return self.own[0] * self.places[0], self.own[1] * self.places[1]

    @property
    def margin(self) -> Pair:
        return self.reach[0], ceil_div(self.reach[1], LANES) * LANES

    @property
    def core(self) -> Pair:
        return self.tile[0] - 2 * self.margin[0], self.tile[1] - 2 * self.margin[1]

    @property
    def fits(self) -> bool:
        return all(HALO_SHARE * margin <= edge for margin, edge in zip(self.margin, self.tile, strict=True))

    @property
    def tiles(self) -> tuple[int, int, int]:
        return self.grid.matrices, ceil_div(self.grid.height, self.core[0]), ceil_div(self.grid.width, self.core[1])

    @property
    def points(self) -> int:
        """Those that are computed, halos and all."""
        return math.prod(self.tiles) * math.prod(self.tile)


def farthest(pairs: Iterable[Pair]) -> Pair:
    rows, columns = zip(*pairs, strict=True)
    return max(map(abs, rows)), max(map(abs, columns))


@lru_cache(maxsize=1 << 12)
def shifts_of(index: Index, grid: Grid) -> tuple[Pair, ...] | None:
    """The neighbours of point "k" that an index ever means, the usual one first; or None if it means others too.

    Away from the edges this is proved from its form. Near them it is tried at every point.
    """
    _, height, width = grid
    first, own = axis("matrix", grid.matrices) * (height * width), axis("k", height * width)
    if set(index.axes) != {"k"} or "matrix" in (index := index.substitute(k=first + own) - first).axes:
        return None
    rim = FARTHEST * (height > 1)
    inside = (axis("y", height - 2 * rim) + rim) * width + axis("x", width - 2 * FARTHEST) + FARTHEST
    if (step := _unguarded(index, inside) - inside).terms:
        return None
    columns = _nearest(step.constant, width)
    usual = (step.constant - columns) // width, columns
    if usual[0] and height == 1:
        return None
    found = tuple(dict.fromkeys([usual, *_at_edges(index, height, width, rim)]))
    return found if len(found) <= MOST_SHIFTS and max(farthest(found)) <= FARTHEST else None


def _unguarded(index: Index, point: Index) -> Index:
    """What an index is at a point, wherever its element is used."""
    parts = []
    for k, term in index.terms:
        part = point if term.inner is None else _unguarded(term.inner, point)
        if term.name == DIGIT:
            part = part // term.divisor % term.extent
        parts.append((part.clamped(term.extent) if term.name == CLAMP else part) * k)
    return total(parts, index.constant)


def _nearest(distance: Any, extent: int) -> Any:
    """The shorter way round."""
    return (distance + extent // 2) % extent - extent // 2


def _at_edges(index: Index, height: int, width: int, rim: int) -> list[Pair]:
    points = (np.arange(height)[:, None] * width + np.arange(-FARTHEST, FARTHEST) % width).ravel()
    points = np.concatenate([points, np.arange(-rim * width, rim * width) % (height * width)])
    for guard in _guards(index):
        assert guard.inner is not None
        position = guard.inner.evaluate(lambda _: points)  # noqa: B023
        points = points[(position >= 0) & (position < guard.extent)]
    read = index.evaluate(lambda _: points)
    rows, columns = _nearest(read // width - points // width, height), _nearest(read - points, width)
    rows = np.where((read >= 0) & (read < height * width), rows, height)  # in another matrix
    return [(int(each.real), int(each.imag)) for each in np.unique(rows + 1j * columns)[: MOST_SHIFTS + 1]]


def _guards(index: Index) -> Iterator[Term]:
    for _, term in index.terms:
        if term.name == GUARD:
            yield term
        if term.inner:
            yield from _guards(term.inner)
