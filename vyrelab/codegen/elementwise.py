"""Kernels with no reduction: a thread takes a vector of four, or several."""

import math
from dataclasses import replace

from vyrelab.codegen.build import Writer, add, below, both, mul
from vyrelab.codegen.points import Lowering, Points, Site, Span, adjacent, interleaved, single
from vyrelab.codegen.tiles import LARGE, Plane, map_steps
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import Index, axis, ceil_div, unravel
from vyrelab.ir.types import I64, LANES, U64


def lower_elementwise(lowering: Lowering) -> list[tuple[int, ir.Body]]:
    points, footprint, buffers = Points(lowering), lowering.footprint, lowering.buffers.values()
    writer, threads, width = points.writer, footprint.threads, 1 if lowering.scalar else LANES
    if (plane := footprint.plane) and not lowering.scalar:
        count, spans = _over_plane(writer, plane, footprint.size, threads)
        _compute(points, spans)
        return [(count * threads, writer.body)]
    # Storing a packed element alone takes an atomic, so only the last few are.
    rest = footprint.size % width if footprint.size > width and any(buffer.is_packed for buffer in buffers) else 0
    size = footprint.size - rest
    widest = max((buffer.dtype.size for buffer in buffers if 2 * buffer.count > size), default=LANES)
    steps = 1 if lowering.scalar else map_steps(size, footprint.instances + footprint.loads, widest)
    blocks = ceil_div(size, threads * width * steps)
    if rest:
        with writer.when(below(ir.InvocationId(0), 1)):
            _compute(points, [Span((Index((), size + k),)) for k in range(rest)])
    # Four 64-bit integers side by side are moved in pieces that waste a quarter of the bandwidth.
    is_long = any(each.dtype in (I64, U64) and each.count >= size for each in buffers) and size >= LARGE
    is_interleaved = size % width or (is_long and width > 1 and not any(each.is_packed for each in buffers))
    if steps == 1 and not is_interleaved:
        spans = [own_points(writer, size, width, threads)]
    elif is_interleaved:
        own = (add(mul(ir.WorkgroupId(0), steps), step) for step in range(steps))
        spans = [interleaved(writer, "i", block, blocks * steps, ir.LocalId(0), threads, size) for block in own]
    else:
        first = writer.let("first", add(mul(ir.WorkgroupId(0), steps * threads), ir.LocalId(0)))
        reach = blocks * steps * threads
        spans = [adjacent(writer, "i", add(first, step * threads), reach, size) for step in range(steps)]
    _compute(points, spans)
    return [(blocks * threads, writer.body)]


def _over_plane(writer: Writer, plane: Plane, size: int, threads: int) -> tuple[int, list[Span]]:
    """The workgroups, and a thread's rows. They share loads, and so it transposes in registers."""
    height, width, across, _ = plane
    down, rows = threads // across, min(LANES, height)
    grid = size // (height * width), ceil_div(height, down * rows), ceil_div(width, across * LANES)
    matrix, block_y, block_x = unravel(axis(writer.let("block", ir.WorkgroupId(0)).name, math.prod(grid)), grid)
    y, x = unravel(axis(writer.let("thread", ir.LocalId(0)).name, threads), (down, across))
    if width % LANES:
        columns = interleaved(writer, "column", writer.index(block_x), grid[2], writer.index(x), across, width)
    else:
        columns = adjacent(writer, "column", writer.index(block_x * across + x), grid[2] * across, width)
    own, spans = _four_rows(writer, block_y * down + y, plane), []
    for k, row in enumerate(own.positions[:rows]):
        tests = (both(own.is_valid(k), columns.is_valid(lane)) for lane in range(len(columns.valid) or 1))
        positions = tuple((matrix * height + row) * width + column for column in columns.positions)
        spans.append(Span(positions, tuple(filter(None, tests))))
    return math.prod(grid), spans


def _four_rows(writer: Writer, four: Index, plane: Plane) -> Span:
    """A thread's rows, from 4 * `four`. Among slices the last are moved back whole, so that they still share loads."""
    if (height := plane.height) < LANES or not height % LANES or plane.transposed:
        return adjacent(writer, "row", writer.index(four), four.high + 1, height)
    wanted = writer.let("row", writer.index(four * LANES))
    first = single(writer, "row", wanted, four.high * LANES + 1, height - LANES + 1).positions[0]
    rows = tuple(first + k for k in range(LANES))
    return Span(rows, tuple(ir.Binop("ge", writer.index(row), wanted) for row in rows))


def own_points(writer: Writer, size: int, width: int, threads: int) -> Span:
    """The `width` neighbouring points of an invocation. One that has none returns."""
    count = size // width
    first = writer.only_below("i", count) if count % threads else axis(writer.let("i", ir.InvocationId(0)).name, count)
    return Span(tuple(first * width + lane for lane in range(width)))


def _compute(points: Points, spans: list[Span]) -> None:
    sites, writer, at_edge = [Site(ks=span) for span in spans], points.writer, None
    points.prepare(0, sites)
    if len(tests := dict.fromkeys(test for span in spans for test in span.valid)) > 1:
        # A driver moves loads under the test of the one store that needs them, where they wait for each other.
        for site in sites:
            points.compute(0, site)
        with writer.when(inside := writer.let("inside", ir.joined("and", tests))):
            for site in sites:
                points.compute_and_store(0, replace(site, ks=Span(site.ks.positions)))
        at_edge = ir.Unop("not", inside)
    with writer.when(at_edge):
        for site in sites:
            points.compute_and_store(0, site)
