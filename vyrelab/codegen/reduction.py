"""Kernels that reduce rows, with everything that comes before, between and after the reductions.

A row that fits in registers is read once. A longer one is swept once for each level of reductions. If there are too
few rows to fill the device, workgroups share a row, and a second dispatch combines their partial results.
"""

from collections.abc import Iterator

from vyrelab.codegen.build import Lanes, add, below, mul, over_lanes
from vyrelab.codegen.footprint import Demand, operation, result_of
from vyrelab.codegen.points import Lowering, Points, Site, Span, adjacent, interleaved, single
from vyrelab.codegen.tiles import UNROLL, Tile, choose_tile
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ArrayOp, operand_name
from vyrelab.ir.dataflow import Node
from vyrelab.ir.index import Index, axis
from vyrelab.ir.operators import identity
from vyrelab.ir.types import LANES, DType
from vyrelab.wording import unused_name

RADIX = 16  # two rounds through workgroup memory combine 256 threads, with no need for subgroups


def lower_reduction(lowering: Lowering) -> list[tuple[int, ir.Body]]:
    footprint, tile = lowering.footprint, lowering.footprint.tile
    assert tile is not None
    sweeps = range(footprint.sweeps, 0 if not footprint.has_last_sweep else -1, -1)
    if tile.splits == 1:
        rows = _Rows(lowering, tile)
        for sweep in sweeps:
            for node, total in rows.sweep(sweep):
                rows.publish(node, total)
        rows.points.finish_row(rows.site, rows.is_leader)
        return [rows.dispatch]
    return [dispatch for sweep in sweeps for dispatch in _split_sweep(lowering, tile, sweep)]


def _split_sweep(lowering: Lowering, tile: Tile, sweep: int) -> Iterator[tuple[int, ir.Body]]:
    def slot(row: Index, part: Index) -> Index:
        return part * tile.rows + row if tile.by_column else row * tile.splits + part

    row, rows, partials = axis("row", tile.rows), _Rows(lowering, tile), []
    for node, total in rows.sweep(sweep):
        name = lowering.scratch(f"{result_of(node)}_parts", operation(node).term_type, tile.rows * tile.splits)
        dtype = operation(node).dtype
        lowering.buffers.setdefault(result_of(node), ir.Buffer(result_of(node), dtype, tile.rows, "scratch", True))
        rows.points.store(name, slot(row, rows.part), total, rows.site, rows.is_leader)
        partials.append((node, name))
    yield rows.dispatch
    if not partials:
        return
    by_column = tile.by_column and tile.rows >= 4096  # fewer rows would leave most of the device idle
    rows = _Rows(lowering, choose_tile(tile.rows, tile.splits, by_column, tile.threads, may_split=False))
    for node, name in partials:
        accumulator = rows.accumulator(node)
        for sites in rows.steps():
            for site in sites:
                rows.accumulate(
                    node, accumulator, rows.points.fetch(name, slot(row, axis("k", tile.splits)), site), site
                )
        rows.publish(node, rows.combine(node, accumulator))
    if sweep == 1:
        rows.points.finish_row(rows.site, rows.is_leader)
    yield rows.dispatch


def neutral(op: ArrayOp) -> ir.Lit:
    return ir.lit(op.term_type, identity(op.reducer, op.term_type))


def _pairwise(reducer: str, parts: list[ir.Expr]) -> ir.Expr:
    half = len(parts) // 2
    return ir.Binop(reducer, _pairwise(reducer, parts[:half]), _pairwise(reducer, parts[half:])) if half else parts[0]


class _Rows:
    """One dispatch over a tile."""

    def __init__(self, lowering: Lowering, tile: Tile) -> None:
        self.lowering, self.tile, self.points = lowering, tile, Points(lowering)
        writer = self.writer = self.points.writer
        fast = tile.across if tile.by_column else tile.along
        low, high = self._digits(ir.LocalId(0), fast, tile.threads)
        across, along = (low, high) if tile.by_column else (high, low)
        self.across, self.along = writer.let("across", across), writer.let("along", along)
        self.is_leader = below(self.along, 1) if tile.along > 1 else None
        # Neighbouring workgroups take neighbouring memory.
        low, high = self._digits(
            ir.WorkgroupId(0), tile.row_blocks if tile.by_column else tile.splits, tile.row_blocks * tile.splits
        )
        block, part = (low, high) if tile.by_column else (high, low)
        self.part = axis(writer.let("part", part).name, tile.splits) if tile.splits > 1 else Index()
        rows = self._span("row", block, tile.row_blocks, self.across, tile.across, tile.rows, tile.by_column)
        self.site = Site(rows)
        self.resident = [self._site(ir.u32(step)) for step in range(tile.steps)] if tile.resident else []
        self._shared_in_use = False

    @property
    def dispatch(self) -> tuple[int, ir.Body]:
        return self.tile.row_blocks * self.tile.splits * self.tile.threads, self.writer.body

    @staticmethod
    def _digits(value: ir.Expr, base: int, count: int) -> tuple[ir.Expr, ir.Expr]:
        if base in (1, count):
            return (ir.u32(0), value) if base == 1 else (value, ir.u32(0))
        return ir.Binop("rem", value, ir.u32(base)), ir.Binop("div", value, ir.u32(base))

    def _span(
        self, hint: str, block: ir.Expr, blocks: int, thread: ir.Expr, threads: int, extent: int, wide: bool
    ) -> Span:
        if wide and extent % LANES:
            return interleaved(self.writer, hint, block, blocks, thread, threads, extent)
        position = add(mul(block, threads), thread)
        return (adjacent if wide else single)(self.writer, hint, position, blocks * threads, extent)

    def _site(self, step: ir.Expr) -> Site:
        tile = self.tile
        block = add(self.writer.index(self.part * tile.steps), step)
        ks = self._span("k", block, tile.splits * tile.steps, self.along, tile.along, tile.length, not tile.by_column)
        return Site(self.site.rows, ks, self.site.per_row)

    def steps(self) -> Iterator[list[Site]]:
        """The sites along the row. For a long row, what the caller writes meanwhile is the body of a loop."""
        if self.resident:
            yield self.resident
            return
        outside = dict(self.site.per_row)
        with self.writer.loop("step", self.tile.steps // UNROLL) as step:
            yield [self._site(add(mul(step, UNROLL), offset)) for offset in range(UNROLL)]
        self.site.per_row = outside

    def sweep(self, sweep: int) -> list[tuple[Node, Lanes]]:
        """Write one sweep, and give each of its reductions, combined over the workgroup."""
        points = self.points
        points.prepare(sweep, [self.site], per_row_only=True)
        points.compute(sweep, self.site, per_row_only=True)
        reductions: list[tuple[Node, Demand, ir.Var]] = [
            (node, demand, self.accumulator(node))
            for node, demand in self.lowering.in_sweep(sweep)
            if operation(node).kind == "reduce"
        ]
        for sites in self.steps():
            points.prepare(sweep, sites)
            for site in sites:
                points.compute_and_store(sweep, site)
                for node, demand, accumulator in reductions:
                    self.accumulate(node, accumulator, points.body(node, demand, site), site)
        return [(node, self.combine(node, accumulator)) for node, _, accumulator in reductions]

    def accumulator(self, node: Node) -> ir.Var:
        return self.writer.let(f"{result_of(node)}_so_far", ir.Pack((neutral(operation(node)),)), node.source)

    def accumulate(self, node: Node, accumulator: ir.Var, value: Lanes, site: Site) -> None:
        op, term = operation(node), value.vector
        if site.ks.valid:
            term = ir.Select(Lanes.of(list(site.ks.valid)).expr, term, ir.Pack((neutral(op),)))
        self.writer.write(ir.Assign(accumulator.name, ir.Binop(op.reducer, accumulator, term), source=node.source))

    def combine(self, node: Node, accumulator: ir.Var) -> Lanes:
        """The total of a row's accumulators, which every thread of the row gets."""
        op, tile, writer, wide = operation(node), self.tile, self.writer, self.tile.by_column
        own = accumulator if wide else _pairwise(op.reducer, [ir.Lane(accumulator, k) for k in range(LANES)])
        if tile.along == 1:
            return Lanes(own, wide)
        shared = self._shared(op.term_type)
        stride = tile.across if wide else 1

        def gathered(first: ir.Expr, count: int, distance: int) -> ir.Expr:
            loads: list[ir.Expr] = [
                ir.Load(shared, add(first, k * distance * stride), wide, True) for k in range(count)
            ]
            if count > 4:  # in short lines
                loads = [writer.let("four", _pairwise(op.reducer, loads[k : k + 4])) for k in range(0, count, 4)]
            return _pairwise(op.reducer, loads)

        if self._shared_in_use:
            writer.write(ir.Barrier("workgroup"))
        self._shared_in_use = True
        writer.write(ir.Store(shared, ir.LocalId(0), own, wide, True, source=node.source), ir.Barrier("workgroup"))
        left = tile.along
        if left > RADIX:
            left //= RADIX
            with writer.when(below(self.along, left)):
                writer.write(ir.Store(shared, ir.LocalId(0), gathered(ir.LocalId(0), RADIX, left), wide, True))
            writer.write(ir.Barrier("workgroup"))
        total = gathered(mul(self.across, 1 if wide else tile.along), left, 1)
        return Lanes(writer.let(f"{result_of(node)}_total", total), wide)

    def _shared(self, dtype: DType) -> str:
        count = self.tile.threads * (LANES if self.tile.by_column else 1)
        wanted = dtype, count, "workgroup"
        for buffer in self.lowering.buffers.values():
            if (buffer.dtype, buffer.count, buffer.access) == wanted:
                return buffer.name
        name = unused_name("totals", {*self.lowering.buffers, *self.lowering.demands})
        self.lowering.buffers[name] = ir.Buffer(name, dtype, count, "workgroup", True)
        return name

    def publish(self, node: Node, total: Lanes) -> None:
        name, finish, row = result_of(node), operation(node).finish, axis("row", self.tile.rows)
        value = self.points.named(node, over_lanes(finish, {operand_name(0): total}) if finish else total)
        self.site.per_row[name, row] = value
        if name in self.lowering.buffers:
            self.points.store(name, row, value, self.site, self.is_leader)
