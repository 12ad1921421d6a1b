"""Matrix products, a block to a workgroup and a smaller block to a thread's registers. See blocks.py.

Whatever feeds the product is computed as the operands are loaded, and whatever follows it before the block is stored.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial

from vyrelab.codegen.blocks import ProductBlock
from vyrelab.codegen.build import Lanes, add, below, mul, pairwise
from vyrelab.codegen.footprint import operation, result_of
from vyrelab.codegen.points import Lowering, Points, Registers, Site, Span, adjacent, single
from vyrelab.ir import syntax as ir
from vyrelab.ir.dataflow import Node
from vyrelab.ir.index import Index, axis, ceil_div, unravel
from vyrelab.ir.types import LANES

Element = Callable[[int, int], ir.Expr]  # of an operand: by its place along the thread's edge, and in the depth
Sums = dict[tuple[int, int], ir.Var]  # by the thread's row and its vector of columns


def lower_matmul(lowering: Lowering) -> Iterator[tuple[int, ir.Body]]:
    product = Multiplier(Points(lowering), lowering.footprint.rows[0][0], lowering.footprint.block)
    block, op = product.block, product.op
    if block.splits > 1:
        product.parts = lowering.scratch(f"{product.name}_parts", op.dtype, op.row_count * block.splits)
    if block.slices > 1:
        product.sliced()
    else:
        product.staged(Stage(product, 0), Stage(product, 1), ir.u32(0), product.steps)
        for i in range(block.rows):
            product.deliver_row(i, {})
    yield product.workgroups * block.threads, product.writer.body
    if block.splits > 1:
        yield _combined(product)


def _combined(product: "Multiplier") -> tuple[int, ir.Body]:
    """The dispatch that adds up the parts of a product that was split."""
    points, count, splits = Points(product.lowering), product.op.row_count, product.block.splits
    writer, size = points.writer, product.block.threads
    threads = ceil_div(count, LANES * size) * size
    site = Site(adjacent(writer, "row", ir.InvocationId(0), threads, count))
    total, together = writer.let("total", product.zero), splits if splits <= 32 else math.gcd(splits, 32)
    with writer.loop("step", splits // together) as step:
        first = axis(writer.let("step", step).name, splits // together) * together
        terms = [points.fetch(product.parts, (first + k) * count + axis("row", count), site) for k in range(together)]
        writer.write(ir.Assign(total.name, pairwise("add", [total, *(term.vector for term in terms)])))
    product.finish(points, site, total, None)
    return threads, writer.body


def _place_in(block: ProductBlock, thread: Index) -> list[Index]:
    """A thread's slice, and where it is down and along the block."""
    if block.slices > 1:
        return list(unravel(thread, (block.slices, block.down, block.along)))
    # Four neighbours form a square. NVIDIA's workgroup memory serves vectors twice as fast to pairs that share them.
    down, along, row, column = unravel(thread, (block.down // 2, block.along // 2, 2, 2))
    return [Index(), down * 2 + row, along * 2 + column]


class Multiplier:
    """The code that multiplies. Side 0 is the left operand and the rows, and 1 the right one and the columns.

    One that lies `within` another has that one's rows, and the block of columns that it is told.
    """

    thread: Index
    batch: Index
    corner: list[Index]
    extents: tuple[int, int]

    def __init__(
        self, points: Points, node: Node, block: ProductBlock, within: "tuple[Multiplier, Index] | None" = None
    ) -> None:
        self.points, self.lowering, self.writer, self.parts = points, points.lowering, points.writer, ""
        self.node, self.op, self.name, self.block = node, operation(node), result_of(node), block
        (self.demand,) = self.lowering.demands[self.name]
        _, height, width, self.depth = self.op.product_shape
        height = within[0].extents[0] if within else height
        self.extents, self.edges, self.own = (height, width), (block.height, block.width), (block.rows, block.columns)
        self.counts, self.steps = block.counts(height, width), block.steps(self.depth)
        grid = block.splits, self.op.row_count // (height * width), *self.counts
        self.workgroups = math.prod(grid)
        if within:
            outer, columns = within
            position, self.thread = [Index(), outer.batch, outer.corner[0], columns], outer.thread
        else:
            position = unravel(axis(self.writer.let("block", ir.WorkgroupId(0)).name, self.workgroups), grid)
            self.thread = axis(self.writer.let("thread", ir.LocalId(0)).name, block.threads)
        self.part, self.batch, *self.corner = position
        self.slice, *self.place = _place_in(block, self.thread)
        self.zero = ir.Pack((ir.lit(self.op.dtype, 0),))
        cells = itertools.product(range(block.rows), range(block.columns // LANES))
        self.sums: Sums = {cell: self.writer.let(f"{self.name}_so_far", self.zero, self.node.source) for cell in cells}

    def staged(self, left: "Feed", right: "Feed", first: ir.Expr, steps: int) -> None:
        """Steps from the `first`, through workgroup memory. The next one's operands are fetched while it multiplies."""
        writer, feeds = self.writer, (left, right)
        for feed in feeds:
            feed.fetch(first)()
        writer.write(ir.Barrier("workgroup"))
        with writer.loop("step", steps) as step:
            following = writer.let("following", add(first, ir.Binop("min", add(step, 1), ir.u32(steps - 1))))
            stores = [feed.fetch(following) for feed in feeds]
            self._multiply(left.element, right.element, self.block.depth)
            writer.write(ir.Barrier("workgroup"))
            for store in stores:
                store()
            writer.write(ir.Barrier("workgroup"))

    def deliver_row(self, i: int, known: Registers) -> None:
        """Finish one of the thread's rows, of which some values are `known`."""
        for j in range(self.block.columns // LANES):
            self._deliver(
                self.vector_at(0, i // LANES) * LANES + i % LANES, self.vector_at(1, j), self.sums[i, j], known
            )

    def sliced(self) -> None:
        """Slices of the threads share out the depth, and add up their blocks through workgroup memory at the end."""
        writer, block = self.writer, self.block
        lefts = [self.span(0, self.place[0] * LANES + i) for i in range(LANES)]
        columns, unrolled = self.span(1, self.place[1], wide=True), 4 if self.steps % 4 == 0 else 1
        with writer.loop("step", self.steps // unrolled) as trip:
            steps = [add(mul(trip, unrolled), k) for k in range(unrolled)]
            sites = [
                (
                    [self.site(0, row, self.ks(step, self.slice, wide=True)) for row in lefts],
                    [self.site(1, columns, self.ks(step, self.slice * LANES + k)) for k in range(LANES)],
                )
                for step in steps
            ]
            for side, each in ((side, both[side]) for both in sites for side in (0, 1)):
                self.points.prepare(self.demand.sweep + side, each)
            for both in sites:
                left, right = ([self.value(side, site) for site in both[side]] for side in (0, 1))
                self._multiply(lambda i, k: ir.Lane(left[i], k), lambda j, k: ir.Lane(right[k], j), LANES)  # noqa: B023
        across, count = block.width // LANES, block.height * block.width // LANES
        shared = self.lowering.shared("blocks", self.op.dtype, block.slices * count * LANES)
        for (i, _), total in self.sums.items():
            place = self.slice * count + (self.place[0] * LANES + i) * across + self.place[1]
            writer.write(ir.Store(shared, writer.index(place), total, True, True))
        writer.write(ir.Barrier("workgroup"))
        with writer.when(below(ir.LocalId(0), count) if count < block.threads else None):
            own = self.thread % count
            parts = [
                writer.let("part", ir.Load(shared, writer.index(own + k * count), True, True))
                for k in range(block.slices)
            ]
            self._deliver(own // across, own % across, writer.let("total", pairwise("add", list(parts))), {})

    def vector_at(self, side: int, group: int) -> Index:
        """Where four of a thread's rows or columns lie in the block. Neighbouring threads have neighbouring ones."""
        return self.place[side] + group * (self.edges[side] // self.own[side])

    def span(self, side: int, offset: Index, wide: bool = False) -> Span:
        """A row or a column of the block, or if `wide` a vector of them."""
        edge, hint = self.edges[side] // (LANES if wide else 1), ("row", "column")[side]
        position = self.writer.index(self.corner[side] * edge + offset)
        return (adjacent if wide else single)(self.writer, hint, position, self.counts[side] * edge, self.extents[side])

    def ks(self, step: ir.Expr, offset: Index, wide: bool = False) -> Span:
        depth = self.block.depth // (LANES if wide else 1)
        position = add(mul(step, depth), self.writer.index(self.part * (self.steps * depth) + offset))
        return (adjacent if wide else single)(
            self.writer, "k", position, self.block.splits * self.steps * depth, self.depth
        )

    def site(self, side: int, edge: Span, ks: Span) -> Site:
        """Points at which one operand is needed. The left one ignores the column, and the right one the row."""
        return Site(self._flat(*((Span(), edge) if side else (edge, Span())))._replace(valid=()), ks)

    def value(self, side: int, site: Site) -> ir.Var:
        """An operand, with zeros past the end of the depth."""
        self.points.compute(self.demand.sweep + side, site)
        value = self.points.operand(self.node, side, self.demand, site, {}).vector
        if site.ks.valid:
            value = ir.Select(Lanes.of(list(site.ks.valid)).expr, value, self.zero)
        return self.writer.let(("left", "right")[side], value, self.node.source)

    def finish(self, points: Points, site: Site, total: ir.Expr, only_if: ir.Expr | None) -> None:
        index = axis("row", self.op.row_count)
        site.per_row[self.name, index] = value = points.named(self.node, Lanes(total, True))
        if self.name in self.lowering.buffers:
            points.store(self.name, index, value, site, only_if)
        points.finish_row(site, only_if)

    def _flat(self, rows: Span, columns: Span) -> Span:
        (height, width), pairs = self.extents, itertools.product(rows.positions, columns.positions)
        return Span(tuple((self.batch * height + row) * width + column for row, column in pairs), columns.valid)

    def _multiply(self, left: Element, right: Element, depth: int) -> None:
        for k in range(depth):
            for j in range(self.block.columns // LANES):
                vector = self.writer.let(
                    "right", Lanes.of([right(j * LANES + lane, k) for lane in range(LANES)]).vector
                )
                for i in range(self.block.rows):
                    total, product = self.sums[i, j], ir.Binop("mul", ir.Pack((left(i, k),)), vector)
                    self.writer.write(ir.Assign(total.name, ir.Binop("add", total, product)))

    def _deliver(self, row_offset: Index, vector: Index, total: ir.Expr, known: Registers) -> None:
        row, count = self.span(0, row_offset), self.op.row_count
        site = Site(self._flat(row, self.span(1, vector, wide=True)), per_row=dict(known))
        if self.parts:
            self.points.store(
                self.parts, self.part * count + axis("row", count), Lanes(total, True), site, row.is_valid(0)
            )
        else:
            self.finish(self.points, site, total, row.is_valid(0))


class Feed(ABC):
    """One operand's tile in workgroup memory, by depth and then along the edge."""

    def __init__(self, product: Multiplier, side: int) -> None:
        self.product, self.side, self.writer = product, side, product.writer
        self.pitch = product.edges[side] + LANES  # a gap spreads a transposed store over the banks
        hint = ("left_tile", "right_tile")[side]
        self.name = product.lowering.shared(hint, product.op.dtype, self.pitch * product.block.depth, reuse=True)

    @abstractmethod
    def fetch(self, step: ir.Expr) -> Callable[[], None]:
        """Begin to get a step's tile, and give the function that stores it."""

    def element(self, own: int, k: int) -> ir.Expr:
        vector = self.product.vector_at(self.side, own // LANES) + k * self.pitch // LANES
        return ir.Lane(self.writer.vector_of(self.name, vector), own % LANES)


class Stage(Feed):
    """An operand that is loaded as it runs in storage."""

    def __init__(self, product: Multiplier, side: int) -> None:
        edge, depth, self.sweep = product.edges[side], product.block.depth, product.demand.sweep + side
        self.vectors, self.along_k = edge * depth // LANES, product.lowering.footprint.runs_along(self.sweep)
        super().__init__(product, side)
        self.loads: list[tuple[Index, Span, Index]] = []  # a thread's vectors: in the tile, on the edge, in the depth
        for first in range(0, self.vectors, product.block.threads):
            own = (product.thread + first) % self.vectors
            if self.along_k:
                at, k = unravel(own, (edge, depth // LANES))
                self.loads.append((k * (LANES * self.pitch) + at, product.span(side, at), k))
            else:
                k, at = unravel(own, (depth, edge // LANES))
                self.loads.append((k * self.pitch + at * LANES, product.span(side, at, wide=True), k))

    def fetch(self, step: ir.Expr) -> Callable[[], None]:
        product = self.product
        sites = [product.site(self.side, edge, product.ks(step, k, self.along_k)) for _, edge, k in self.loads]
        product.points.prepare(self.sweep, sites)
        return partial(self._store, sites)

    def _store(self, sites: list[Site]) -> None:
        writer, threads = self.writer, self.product.block.threads
        for (first, _, _), site, left in zip(self.loads, sites, range(self.vectors, 0, -threads), strict=True):
            value = self.product.value(self.side, site)
            with writer.when(below(ir.LocalId(0), left) if left < threads else None):
                if not self.along_k:
                    writer.write(ir.Store(self.name, writer.index(first // LANES), value, True, True))
                for k in range(LANES * self.along_k):
                    writer.write(
                        ir.Store(self.name, writer.index(first + k * self.pitch), ir.Lane(value, k), False, True)
                    )
