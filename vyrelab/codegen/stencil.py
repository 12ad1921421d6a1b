"""Several steps of a stencil in one kernel. A thread keeps 16 points in registers, and swaps edges with its neighbours.

See halos.py for the tiles.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

from vyrelab.codegen.build import Lanes, below
from vyrelab.codegen.demands import Demand
from vyrelab.codegen.footprint import operation, result_of
from vyrelab.codegen.halos import Halo, Pair, shifts_of
from vyrelab.codegen.points import Lowering, Points, Site, Span
from vyrelab.ir import syntax as ir
from vyrelab.ir.dataflow import Node
from vyrelab.ir.index import Index, axis, unravel
from vyrelab.ir.types import LANES, U32

Element = Callable[[int, int], ir.Expr]  # of a value, by its row and column from the thread's corner


def lower_stencil(lowering: Lowering) -> Iterator[tuple[int, ir.Body]]:
    halo = lowering.footprint.halo
    assert halo is not None
    tile = _Tile(lowering, halo)
    for name, read in lowering.footprint.reads.items():
        if read.elements == halo.grid.size:
            tile.spread(name, read.demands, cache(partial(tile.loaded, name)))
    for node in lowering.nodes:
        if result_of(node) in halo.staged:
            tile.exchange(node)
    for site in tile.sites.values():
        tile.points.compute_and_store(0, site)
    yield math.prod(halo.tiles) * halo.threads, tile.writer.body


class _Tile:
    """The writer of a workgroup's code. `sites` are the thread's vectors, by their row and first column."""

    def __init__(self, lowering: Lowering, halo: Halo) -> None:
        self.lowering, self.halo, self.points = lowering, halo, Points(lowering)
        writer = self.writer = self.points.writer
        block = axis(writer.let("block", ir.WorkgroupId(0)).name, math.prod(halo.tiles))
        self.thread = axis(writer.let("thread", ir.LocalId(0)).name, halo.threads)
        self.matrix, *self.corner = unravel(block, halo.tiles)
        self.place = unravel(self.thread, halo.places)
        self.wrapped, self.is_same = cache(self._wrapped), cache(self._is_same)
        self.shared = ""
        self.sites = {(y, x): self._site(y, x) for y in range(halo.own[0]) for x in range(0, halo.own[1], LANES)}

    def loaded(self, name: str, y: int, x: int) -> ir.Expr:
        return self.points.load(name, [self._position(y, x)]).expr

    def spread(self, name: str, demands: Iterable[Demand], element: Element) -> None:
        """Give the sites a value at each of the demands that is of a neighbour."""
        for index, _ in sorted(demands):
            for (y, x), site in self.sites.items() if (shifts := shifts_of(index, self.halo.grid)) else ():
                lanes = []
                for lane, wanted in enumerate(site.lanes(index)):
                    usual, *at_edges = ((y + down, x + lane + along) for down, along in shifts or ())
                    value = element(*usual)
                    for other in at_edges:
                        value = ir.Select(self.is_same(wanted - self._position(*other)), element(*other), value)
                    lanes.append(value)
                found = Lanes.of(lanes)
                is_named = isinstance(found.expr, ir.Var)
                site.per_point[name, index] = (
                    found if is_named else found._replace(expr=self.writer.let(name, found.expr))
                )

    def exchange(self, node: Node) -> None:
        """Compute a value at the thread's own points, and get it at those round them."""
        name, dtype, points, writer = result_of(node), operation(node).dtype, self.points, self.writer
        (home,), wanted, own = self.lowering.demands[name], self.lowering.wanted[name], dict[Pair, ir.Expr]()
        for (y, x), site in self.sites.items():
            points.compute(0, site, before=node)
            site.per_point[name, home.index] = vector = points.named(node, points.body(node, home, site))
            own |= {(y, x + lane): vector.lane(lane) for lane in range(LANES)}
        shifts = {shift for demand in wanted for shift in shifts_of(demand.index, self.halo.grid) or ()}
        around = sorted({(y + down, x + along) for y, x in own for down, along in shifts} - own.keys())
        (height, width), threads = self.halo.own, self.halo.threads
        # Each of a thread's points has a row of the workgroup's memory, so that neighbouring threads use other banks.
        slots = {point: k * threads for k, point in enumerate(own)}
        if self.shared:
            writer.write(ir.Barrier("workgroup"))
        self.shared = self.shared or self.lowering.shared("edges", U32, len(own) * threads)
        for point in sorted({(y % height, x % width) for y, x in around}):
            value = ir.Cast(dtype.register if dtype.is_float else U32, own[point])
            bits = ir.Bitcast(U32, value) if dtype.is_float else value
            writer.write(ir.Store(self.shared, writer.index(self.thread + slots[point]), bits, in_range=True))
        writer.write(ir.Barrier("workgroup"))
        for y, x in around:
            neighbour = (self.thread + y // height * self.halo.places[1] + x // width) % threads
            load = ir.Load(self.shared, writer.index(neighbour + slots[y % height, x % width]), in_range=True)
            own[y, x] = writer.let("edge", ir.Cast(dtype, ir.Bitcast(dtype.register, load) if dtype.is_float else load))
        self.spread(name, wanted - {home}, lambda y, x: own[y, x])

    def _site(self, y: int, x: int) -> Site:
        lanes = range(x, x + (LANES if self.halo.grid.width % LANES else 1))
        row = self._in_core(0, y) if self.halo.grid.height > 1 else []
        tests = (self.writer.let("is_kept", ir.joined("and", [*row, *self._in_core(1, lane)])) for lane in lanes)
        return Site(ks=Span(tuple(self._position(y, x + lane) for lane in range(LANES)), tuple(tests)))

    def _from_core(self, side: int, offset: int) -> Index:
        return self.place[side] * self.halo.own[side] + (offset - self.halo.margin[side])

    def _in_core(self, side: int, offset: int) -> list[ir.Expr]:
        within, core = self._from_core(side, offset), self.halo.core[side]  # what is negative wraps to a large number
        in_grid = below(self.writer.index(self.corner[side] * core + within), self.halo.grid[1 + side])
        return [below(self.writer.index(within), core), in_grid]

    def _wrapped(self, side: int, offset: int, unit: int) -> Index:
        extent = self.halo.grid[1 + side] // unit
        position = (self.corner[side] * self.halo.core[side] + self._from_core(side, offset)) // unit % extent
        return axis(self.writer.let(("row", "column")[side], self.writer.index(position)).name, extent)

    def _position(self, y: int, x: int) -> Index:
        _, height, width = self.halo.grid
        unit = 1 if width % LANES else LANES
        column = self.wrapped(1, x - x % unit, unit) * unit + x % unit
        return (self.matrix * height + self.wrapped(0, y, 1)) * width + column

    def _is_same(self, difference: Index) -> ir.Expr:
        return self.writer.let("at_edge", ir.Binop("eq", self.writer.index(difference), ir.u32(0)))
