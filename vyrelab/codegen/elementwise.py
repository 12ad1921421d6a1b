"""Kernels with no reduction: a thread takes a vector of four, or several."""

from vyrelab.codegen.build import Writer, add, below, mul
from vyrelab.codegen.points import Lowering, Points, Site, Span, adjacent, interleaved
from vyrelab.codegen.tiles import map_steps
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import Index, axis, ceil_div
from vyrelab.ir.types import LANES


def lower_elementwise(lowering: Lowering) -> list[tuple[int, ir.Body]]:
    points, footprint, buffers = Points(lowering), lowering.footprint, lowering.buffers.values()
    writer, threads, width = points.writer, footprint.threads, 1 if lowering.scalar else LANES
    # Storing a packed element alone takes an atomic, so only the last few are.
    rest = footprint.size % width if footprint.size > width and any(buffer.is_packed for buffer in buffers) else 0
    size = footprint.size - rest
    widest = max((buffer.dtype.size for buffer in buffers if 2 * buffer.count > size), default=LANES)
    steps = 1 if lowering.scalar else map_steps(size, footprint.instances + footprint.loads, widest)
    blocks = ceil_div(size, threads * width * steps)
    if rest:
        with writer.when(below(ir.InvocationId(0), 1)):
            _compute(points, [Span((Index((), size + k),)) for k in range(rest)])
    if steps == 1 and not size % width:
        spans = [own_points(writer, size, width, threads)]
    elif size % LANES:
        own = (add(mul(ir.WorkgroupId(0), steps), step) for step in range(steps))
        spans = [interleaved(writer, "i", block, blocks * steps, ir.LocalId(0), threads, size) for block in own]
    else:
        first = writer.let("first", add(mul(ir.WorkgroupId(0), steps * threads), ir.LocalId(0)))
        reach = blocks * steps * threads
        spans = [adjacent(writer, "i", add(first, step * threads), reach, size) for step in range(steps)]
    _compute(points, spans)
    return [(blocks * threads, writer.body)]


def own_points(writer: Writer, size: int, width: int, threads: int) -> Span:
    """The `width` neighbouring points of an invocation. One that has none returns."""
    count = size // width
    first = writer.only_below("i", count) if count % threads else axis(writer.let("i", ir.InvocationId(0)).name, count)
    return Span(tuple(first * width + lane for lane in range(width)))


def _compute(points: Points, spans: list[Span]) -> None:
    sites = [Site(ks=span) for span in spans]
    points.prepare(0, sites)
    for site in sites:
        points.compute_and_store(0, site)
