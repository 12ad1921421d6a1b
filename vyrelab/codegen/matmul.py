"""Tiled matrix products. A workgroup makes a 64 x 64 block and a thread 4 x 4 of it, in registers.

Whatever feeds the product is computed as the tiles are loaded, and whatever follows it before the block is stored.
"""

from vyrelab.codegen.build import Lanes, add, mul
from vyrelab.codegen.footprint import operation, result_of
from vyrelab.codegen.points import Lowering, Points, Site, Span, adjacent, single
from vyrelab.codegen.reduction import neutral
from vyrelab.codegen.tiles import MATMUL_DEPTH, MATMUL_EDGE, THREADS
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import axis, ceil_div, unravel
from vyrelab.ir.types import LANES
from vyrelab.wording import unused_name

EDGE_VECTORS, DEPTH_VECTORS = MATMUL_EDGE // LANES, MATMUL_DEPTH // LANES


def lower_matmul(lowering: Lowering) -> list[tuple[int, ir.Body]]:
    points = Points(lowering)
    writer = points.writer
    node = next(node for node in lowering.nodes if operation(node).kind == "reduce")
    op, name = operation(node), result_of(node)
    height, width, depth = op.shape[-3:]
    blocks = op.row_count // (height * width), ceil_div(height, MATMUL_EDGE), ceil_div(width, MATMUL_EDGE)
    block_count, step_count = blocks[0] * blocks[1] * blocks[2], ceil_div(depth, MATMUL_DEPTH)
    batch, block_y, block_x = unravel(axis(writer.let("block", ir.WorkgroupId(0)).name, block_count), blocks)
    thread = axis(writer.let("thread", ir.LocalId(0)).name, THREADS)
    y, x = thread // EDGE_VECTORS, thread % EDGE_VECTORS

    def row_at(offset: ir.Expr) -> Span:
        first = writer.index(block_y * MATMUL_EDGE)
        return single(writer, "row", add(first, offset), blocks[1] * MATMUL_EDGE, height)

    def flat(row: Span, columns: Span) -> Span:
        positions = tuple((batch * height + row.positions[0]) * width + column for column in columns.positions)
        return Span(positions, columns.valid)

    columns = adjacent(writer, "column", writer.index(block_x * EDGE_VECTORS + x), blocks[2] * EDGE_VECTORS, width)
    loaded_row = row_at(writer.index(thread // DEPTH_VECTORS))
    tiles = []
    for hint in ("left_tile", "right_tile"):
        tiles.append(tile := unused_name(hint, {*lowering.buffers, *lowering.demands}))
        lowering.buffers[tile] = ir.Buffer(tile, op.dtype, MATMUL_EDGE * MATMUL_DEPTH, "workgroup", True)
    zero = ir.Pack((neutral(op),))
    sums = [writer.let(f"{name}_so_far", zero, node.source) for _ in range(LANES)]

    with writer.loop("step", step_count) as step:
        left_k = add(mul(step, DEPTH_VECTORS), writer.index(thread % DEPTH_VECTORS))
        right_k = add(mul(step, MATMUL_DEPTH), writer.index(y))
        sites = (  # the left operand ignores the column, and the right one the row
            Site(flat(loaded_row, Span()), adjacent(writer, "k", left_k, step_count * DEPTH_VECTORS, depth)),
            Site(flat(Span(), columns), single(writer, "k", right_k, step_count * MATMUL_DEPTH, depth)),
        )
        for position, (site, tile) in enumerate(zip(sites, tiles, strict=True)):
            points.prepare(position + 1, [site])
            points.compute(position + 1, site)
            value = points.operand(node, position, lowering.demands[name][0], site, {}).vector
            if site.ks.valid:
                value = ir.Select(Lanes.of(list(site.ks.valid)).expr, value, zero)
            writer.write(ir.Store(tile, ir.LocalId(0), value, True, True, source=node.source))
        writer.write(ir.Barrier("workgroup"))
        for vector in range(DEPTH_VECTORS):
            lefts = [
                writer.let(
                    "left", ir.Load(tiles[0], writer.index((y * LANES + i) * DEPTH_VECTORS + vector), True, True)
                )
                for i in range(LANES)
            ]
            for lane in range(LANES):
                at = writer.index(x + (vector * LANES + lane) * EDGE_VECTORS)
                right = writer.let("right", ir.Load(tiles[1], at, True, True))
                for total, left in zip(sums, lefts, strict=True):
                    product = ir.Binop("mul", ir.Pack((ir.Lane(left, lane),)), right)
                    writer.write(ir.Assign(total.name, ir.Binop("add", total, product)))
        writer.write(ir.Barrier("workgroup"))

    for i, total in enumerate(sums):
        row, index = row_at(writer.index(y * LANES + i)), axis("row", op.row_count)
        site = Site(flat(row, columns))
        site.per_row[name, index] = value_here = points.named(node, Lanes(total, True))
        if name in lowering.buffers:
            points.store(name, index, value_here, site, row.is_valid(0))
        points.finish_row(site, row.is_valid(0))
    return [(block_count * THREADS, writer.body)]
