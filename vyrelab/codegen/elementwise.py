"""Kernels with no reduction: a thread takes one or two vectors of four."""

from vyrelab.codegen.build import add, below, mul
from vyrelab.codegen.points import Lowering, Points, Site, Span, adjacent, interleaved
from vyrelab.codegen.tiles import map_steps
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import axis, ceil_div
from vyrelab.ir.types import LANES


def lower_elementwise(lowering: Lowering) -> list[tuple[int, ir.Body]]:
    points, size, threads = Points(lowering), lowering.footprint.size, lowering.footprint.threads
    writer, width = points.writer, 1 if lowering.scalar else LANES
    steps = 1 if lowering.scalar else map_steps(size, lowering.footprint.instances + lowering.footprint.loads)
    blocks = ceil_div(size, threads * width * steps)
    if steps == 1 and not size % width:
        position = writer.let("i", ir.InvocationId(0))
        if size % (threads * width):
            writer.write(ir.If(ir.Unop("not", below(position, size // width)), (ir.Return(),)))
        spans = [Span(tuple(axis(position.name, size // width) * width + lane for lane in range(width)))]
    elif size % LANES:
        own = (add(mul(ir.WorkgroupId(0), steps), step) for step in range(steps))
        spans = [interleaved(writer, "i", block, blocks * steps, ir.LocalId(0), threads, size) for block in own]
    else:
        first = writer.let("first", add(mul(ir.WorkgroupId(0), steps * threads), ir.LocalId(0)))
        reach = blocks * steps * threads
        spans = [adjacent(writer, "i", add(first, step * threads), reach, size) for step in range(steps)]
    sites = [Site(ks=span) for span in spans]
    points.prepare(0, sites)
    for site in sites:
        points.compute_and_store(0, site)
    return [(blocks * threads, writer.body)]
