"""One dispatch over a tile of rows: its threads' sites, and combining what they have found."""

from collections.abc import Iterator

from vyrelab.codegen.build import Lanes, add, below, digits, mul, pairwise
from vyrelab.codegen.footprint import operation, result_of
from vyrelab.codegen.points import Lowering, Points, Site, Span, adjacent, interleaved, single
from vyrelab.codegen.tiles import LINE_THREADS, RADIX, UNROLL, Tile
from vyrelab.ir import syntax as ir
from vyrelab.ir.dataflow import Node
from vyrelab.ir.index import Index, axis, ceil_div
from vyrelab.ir.types import BOOL, LANES


class Rows:
    """The writer of one dispatch. `site` has the thread's rows, and `part` is its workgroup's share of them."""

    def __init__(self, lowering: Lowering, tile: Tile) -> None:
        self.lowering, self.tile, self.points = lowering, tile, Points(lowering)
        writer = self.writer = self.points.writer
        fast = tile.across if tile.by_column else tile.along
        low, high = digits(ir.LocalId(0), fast, tile.threads)
        across, along = (low, high) if tile.by_column else (high, low)
        self.across, self.along = writer.let("across", across), writer.let("along", along) if tile.along > 1 else along
        self.is_leader = below(self.along, 1) if tile.along > 1 else None
        # Neighbouring workgroups take neighbouring memory.
        low, high = digits(
            ir.WorkgroupId(0), tile.row_blocks if tile.by_column else tile.splits, tile.row_blocks * tile.splits
        )
        block, part = (low, high) if tile.by_column else (high, low)
        self.part = axis(writer.let("part", part).name, tile.splits) if tile.splits > 1 else Index()
        self.site, self.row = Site(self._rows(block)), axis("row", tile.rows)
        self.trip: ir.Expr = ir.u32(0)
        self.resident = self._sites(ir.u32(0), tile.steps, tile.steps) if tile.resident else []
        self._shared_in_use = False

    @property
    def dispatch(self) -> tuple[int, ir.Body]:
        return self.tile.row_blocks * self.tile.splits * self.tile.threads, self.writer.body

    def steps(self) -> Iterator[list[Site]]:
        """The sites along the row. For a long row, what the caller writes meanwhile is the body of a loop."""
        if self.resident:
            yield self.resident
            return
        tile, outside = self.tile, dict(self.site.per_row)
        writer, trips, whole = self.writer, tile.steps // UNROLL, tile.length // (tile.step_length * UNROLL)
        count = writer.index((self.part * -trips + whole).clamped(trips + 1))
        with writer.loop("step", count) as self.trip:
            yield self._trip(add(writer.index(self.part * trips), self.trip), whole)
        # The row's ragged end comes after the loop, which then needs no masks.
        self.site.per_row, self.trip = dict(outside), count
        if rest := ceil_div(tile.length, tile.step_length) - whole * UNROLL:
            is_last = ir.Binop("eq", writer.index(self.part), ir.u32(tile.splits - 1))
            with writer.when(is_last if tile.splits > 1 else None):
                yield self._sites(ir.u32(whole * UNROLL), rest, whole * UNROLL + rest)
        self.site.per_row = outside

    def combine(self, node: Node, accumulator: ir.Expr) -> Lanes:
        """The total of a row's accumulators, which every thread of the row gets."""
        op, tile, writer, wide = operation(node), self.tile, self.writer, self.tile.by_column
        own = accumulator if wide else pairwise(op.reducer, [ir.Lane(accumulator, k) for k in range(LANES)])
        if tile.along == 1:
            return Lanes(own, wide)
        shared = self.lowering.shared("totals", op.term_type, tile.total_slots, reuse=True)
        thread, barrier = ir.LocalId(0), ir.Barrier("workgroup")

        def gathered(first: ir.Expr, count: int, distance: int) -> ir.Expr:
            loads: list[ir.Expr] = [ir.Load(shared, add(first, k * distance), wide, True) for k in range(count)]
            if count > 4:  # in short lines
                loads = [writer.let("four", pairwise(op.reducer, loads[k : k + 4])) for k in range(0, count, 4)]
            return pairwise(op.reducer, loads)

        # The first threads each total a run of 16, so that the other warps are spared.
        run = RADIX if tile.along >= RADIX else 1
        runs, left = tile.threads // run, tile.along // run
        start: ir.Expr
        if wide:  # a row's threads lie `across` apart
            pitch, within, start, between = 1, runs, self.across, tile.across
        else:  # they are neighbours, and a gap after each run spreads the runs over the banks
            pitch = run + 1 if run > 1 else 1
            within, start, between = 1, mul(self.across, left * pitch), pitch
        if self._shared_in_use:
            writer.write(barrier)
        self._shared_in_use = True
        slot = add(thread, ir.Binop("div", thread, ir.u32(run))) if pitch > 1 else thread
        writer.write(ir.Store(shared, slot, own, wide, True, source=node.source), barrier)
        if run > 1:
            with writer.when(below(thread, runs)):
                first = writer.let("first", mul(thread, pitch))
                writer.write(ir.Store(shared, first, gathered(first, run, within), wide, True))
            writer.write(barrier)
        return Lanes(writer.let(f"{result_of(node)}_total", gathered(start, left, between)), wide)

    def publish(self, node: Node, total: Lanes) -> Lanes:
        name, value = result_of(node), self.points.finished(node, total)
        self.site.per_row[name, self.row] = value
        if name in self.lowering.buffers:
            self.points.store(name, self.row, value, self.site, self.is_leader)
        return value

    def _rows(self, block: ir.Expr) -> Span:
        tile = self.tile
        if tile.lanes in (1, LANES):
            return self._span("row", block, tile.row_blocks, self.across, tile.across, tile.rows, tile.by_column)
        own = self._span("row", block, tile.row_blocks, self.across, tile.across, tile.rows // tile.lanes, False)
        lanes = [min(k, tile.lanes - 1) for k in range(LANES)]
        tests = (own.is_valid(0) or ir.Lit(BOOL, True) if k < tile.lanes else ir.Lit(BOOL, False) for k in range(LANES))
        return Span(tuple(own.positions[0] * tile.lanes + k for k in lanes), tuple(tests))

    def _span(
        self, hint: str, block: ir.Expr, blocks: int, thread: ir.Expr, threads: int, extent: int, wide: bool
    ) -> Span:
        if wide and extent % LANES and not (hint == "k" and self.lowering.footprint.scans):
            return interleaved(self.writer, hint, block, blocks, thread, threads, extent)
        position = add(mul(block, threads), thread)
        return (adjacent if wide else single)(self.writer, hint, position, blocks * threads, extent)

    def _trip(self, trip: ir.Expr, whole: int) -> list[Site]:
        """The sites of one of the `whole` trips.

        By column they are neighbours, so that they can share a load too; but not where too few threads lie side by
        side to read whole cache lines, as each load would then be spread over four times as many.
        """
        tile = self.tile
        if not tile.by_column or tile.across < LINE_THREADS:
            return self._sites(mul(trip, UNROLL), UNROLL, whole * UNROLL)
        vector = self.writer.let("k", add(mul(trip, tile.along), self.along))
        first = axis(vector.name, whole * tile.along) * UNROLL
        return [Site(self.site.rows, Span((first + k,)), self.site.per_row) for k in range(UNROLL)]

    def _sites(self, first: ir.Expr, count: int, end: int) -> list[Site]:
        """Those of `count` steps from the `first`, which are before `end`.

        For a running total by column, a thread's are neighbours.
        """
        tile, sites = self.tile, []
        for offset in range(count):
            block, thread = add(first, offset), self.along
            if tile.by_column and self.lowering.footprint.scans:
                block, thread = first, add(mul(self.along, count), offset)
            ks = self._span("k", block, end, thread, tile.along, tile.length, not tile.by_column)
            sites.append(Site(self.site.rows, ks, self.site.per_row))
        return sites
