"""Running totals. A thread takes a chunk of a row; the chunks' totals are scanned the same way, and added back."""

from vyrelab.codegen.build import Lanes
from vyrelab.codegen.footprint import operation, result_of
from vyrelab.codegen.points import Lowering, Points, Site, Span, adjacent
from vyrelab.codegen.reduction import neutral
from vyrelab.codegen.tiles import SCAN_CHUNK
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import Index, axis, ceil_div
from vyrelab.ir.types import LANES


def lower_scan(lowering: Lowering) -> list[tuple[int, ir.Body]]:
    node = next(node for node in lowering.nodes if operation(node).kind == "scan")
    lengths, by_column = lowering.footprint.scan_lengths, lowering.footprint.by_column
    op, name = operation(node), result_of(node)
    rows, top, threads = op.row_count, len(lengths) - 1, lowering.footprint.threads
    totals = lowering.scratch(f"{name}_totals", op.dtype, rows * sum(lengths[1:])) if top else ""

    def slot(level: int, row: Index, k: Index) -> Index:
        return (k * rows + row if by_column else row * lengths[level] + k) + rows * sum(lengths[1:level])

    def dispatch(level: int, keeps_each: bool) -> tuple[int, ir.Body]:
        points, length = Points(lowering), lengths[level]
        writer, chunks = points.writer, ceil_div(length, SCAN_CHUNK)
        thread = writer.only_below("thread", rows * chunks)
        row, chunk = (thread % rows, thread // rows) if by_column else (thread // chunks, thread % chunks)
        running = writer.let(f"{name}_so_far", neutral(op), node.source)
        if keeps_each and level < top:
            with writer.when(ir.Binop("gt", writer.index(chunk), ir.u32(0))):
                before = writer.index(slot(level + 1, row, chunk - 1))
                writer.write(ir.Assign(running.name, ir.Load(totals, before, in_range=True)))
        # Lanes past the row's end need no mask: nothing uses the last chunk's total.
        steps = ceil_div(min(length, SCAN_CHUNK), LANES)
        vectors = (writer.index(chunk * steps + step) for step in range(steps))
        sites = [Site(Span((row,)), adjacent(writer, "k", vector, chunks * steps, length)) for vector in vectors]
        here = slot(level, axis("row", rows), axis("k", length)) if level else op.layout
        if not level:
            points.prepare(1, sites)
            for site in sites:
                points.compute(1, site)
        values = [
            points.fetch(totals, here, s) if level else points.body(node, lowering.demands[name][0], s) for s in sites
        ]
        for site, value in zip(sites, values, strict=True):
            vector, lanes = Lanes(writer.let("terms", value.vector), True), list[ir.Expr]()
            for lane in range(LANES):
                running = writer.let(name, ir.Binop(op.reducer, running, vector.lane(lane)), node.source)
                lanes.append(running)
            if keeps_each:
                points.store(totals if level else name, here, Lanes.of(lanes), site)
        if not keeps_each:
            points.store(totals, slot(level + 1, row, chunk), Lanes(running), Site())
        return ceil_div(rows * chunks, threads) * threads, writer.body

    return [dispatch(level, False) for level in range(top)] + [dispatch(level, True) for level in range(top, -1, -1)]
