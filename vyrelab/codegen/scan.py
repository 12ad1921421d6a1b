"""Running totals along the rows of a tile, a few steps at a time. `carry` holds the total of all that came before."""

from vyrelab.codegen.build import Lanes, Writer, add, below, digits, mul
from vyrelab.codegen.points import Lowering, neutral
from vyrelab.codegen.tiles import RADIX, Tile
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ArrayOp
from vyrelab.ir.types import LANES


class Scanner:
    """The writer of one running total, for the thread `along` its row and `across` the rows of its workgroup."""

    def __init__(
        self, lowering: Lowering, writer: Writer, tile: Tile, op: ArrayOp, along: ir.Expr, across: ir.Expr
    ) -> None:
        self.lowering, self.writer, self.tile, self.op, self.along, self.across = (
            lowering,
            writer,
            tile,
            op,
            along,
            across,
        )

    def scan(self, terms: list[Lanes], carry: ir.Var) -> list[Lanes]:
        """The running totals of the thread's terms. By column, it has neighbouring ones, and lanes are rows."""
        vectors: list[ir.Expr] = [self.writer.let("terms", term.vector) for term in terms]
        if self.tile.by_column:
            own = self._running(vectors)
            before, total = self._among_threads(own[-1])
            return self._from(self._moved_on(carry, before, total), own)
        found = []
        for first in range(0, len(vectors), LANES):  # the totals of four steps make one vector
            steps = [self._running([ir.Lane(each, k) for k in range(LANES)]) for each in vectors[first : first + LANES]]
            totals = [*(step[-1] for step in steps), *[neutral(self.op)] * (LANES - len(steps))]
            before, total = self._among_threads(self.writer.let("totals", ir.Pack(tuple(totals))))
            for k, step in enumerate(steps):
                start = self._moved_on(carry, ir.Lane(before, k), ir.Lane(total, k))
                found += self._from(ir.Pack((start,)), [ir.Pack(tuple(step))])
        return found

    def _joined(self, left: ir.Expr, right: ir.Expr) -> ir.Var:
        return self.writer.let("running", ir.Binop(self.op.reducer, left, right))

    def _running(self, terms: list[ir.Expr]) -> list[ir.Expr]:
        found = terms[:1]
        for term in terms[1:]:
            found.append(self._joined(found[-1], term))
        return found

    def _moved_on(self, carry: ir.Var, before: ir.Expr, total: ir.Expr) -> ir.Expr:
        """Where the thread starts. The carry moves past all the threads."""
        start = self._joined(carry, before)
        self.writer.write(ir.Assign(carry.name, ir.Binop(self.op.reducer, carry, total)))
        return start

    def _from(self, start: ir.Expr, own: list[ir.Expr]) -> list[Lanes]:
        return [Lanes(ir.Binop(self.op.reducer, start, each), True) for each in own]

    def _among_threads(self, own: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
        """The total of the row's threads before this one, and of all of them.

        The workgroup's first threads scan each run of 16, and then each row's runs. A run is followed by its total.
        """
        tile, writer, nothing = self.tile, self.writer, self.writer.let("nothing", ir.Pack((neutral(self.op),)))
        if tile.along == 1:
            return nothing, own
        shared = self.lowering.shared("prefixes", self.op.term_type, LANES * tile.scan_slots * tile.across, reuse=True)
        run, runs = min(RADIX, tile.along), max(1, tile.along // RADIX)
        thread, barrier = ir.LocalId(0), ir.Barrier("workgroup")

        def place(row: ir.Expr, slot: ir.Expr) -> ir.Expr:
            return add(mul(slot, tile.across), row) if tile.by_column else add(mul(row, tile.scan_slots), slot)

        def load(row: ir.Expr, slot: ir.Expr) -> ir.Expr:
            return writer.let("prefix", ir.Load(shared, place(row, slot), True, True))

        def scan_in_place(row: ir.Expr, slots: list[ir.Expr], end: ir.Expr) -> None:
            running = self._running([load(row, slot) for slot in slots])
            for slot, value in zip([*slots, end], [nothing, *running], strict=True):
                writer.write(ir.Store(shared, place(row, slot), value, True, True))

        mine = ir.Binop("div", self.along, ir.u32(run)) if runs > 1 else ir.u32(0)
        slot, last = writer.let("slot", add(self.along, mine)), ir.u32(tile.scan_slots - 1)
        writer.write(ir.Store(shared, place(self.across, slot), own, True, True), barrier)
        with writer.when(below(thread, runs * tile.across)):
            row, which = digits(thread, tile.across, runs * tile.across)
            first = writer.let("first", mul(which, run + 1))
            scan_in_place(writer.let("scanned", row), [add(first, k) for k in range(run)], add(first, run))
        writer.write(barrier)
        before = load(self.across, slot)
        if runs > 1:
            with writer.when(below(thread, tile.across)):
                scan_in_place(thread, [ir.u32(k * (run + 1) + run) for k in range(runs)], last)
            writer.write(barrier)
            before = self._joined(load(self.across, add(mul(mine, run + 1), run)), before)
        total = load(self.across, last)
        writer.write(barrier)
        return before, total
