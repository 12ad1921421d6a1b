"""A group of array operations, as one Program."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace

from vyrelab.codegen.build import add, below, mul
from vyrelab.codegen.launches import covering_grid
from vyrelab.codegen.matmul import lower_matmul
from vyrelab.codegen.points import Group, Points, Site, Span, adjacent, interleaved
from vyrelab.codegen.reduction import lower_reduction
from vyrelab.codegen.scan import lower_scan
from vyrelab.codegen.tiles import THREADS, ceil_div, map_steps
from vyrelab.ir import program as ir
from vyrelab.ir.array_op import ArrayOp
from vyrelab.ir.graph import Kernel, Node
from vyrelab.ir.index import axis
from vyrelab.ir.types import LANES

RESULT = "out"


def lower(
    name: str,
    nodes: Sequence[Node],
    stored: Container[str],
    threads: int = THREADS,
    duplicated: Container[str] = (),
    scalar: bool = False,
) -> Kernel:
    """The buffers are named after the values. The nodes' footprint must have met no obstacle.

    `duplicated` values are also computed by another kernel, and must round the same way there. With `scalar`,
    an elementwise kernel gives invocation i element i, as a hand-written neighbour would expect.
    """
    group = Group(nodes, stored, threads, duplicated)
    anchor = group.footprint.anchor
    if not group.footprint.size:
        dispatches = []
    elif anchor is None:
        dispatches = [_lower_map(group, scalar)]
    else:
        dispatches = {"reduce": lower_reduction, "matmul": lower_matmul, "scan": lower_scan}[anchor.kind](group)
    body: list[ir.Stmt] = []
    for invocations, statements in dispatches:
        body += [ir.Barrier("grid"), ir.Section(name, (invocations, 1, 1), statements)]
    program = ir.Program(name, (group.footprint.threads, 1, 1), tuple(group.buffers.values()), tuple(body[1:]))
    return Kernel(program, covering_grid(program.body, program.workgroup_size))


def lower_alone(op: ArrayOp, source: ir.Source | None = None, scalar: bool = False) -> Kernel:
    """The program of one traced node, over the operation's own buffer names."""
    inputs = {operand.buffer: operand.buffer for operand in op.operands if operand.buffer}
    unbuilt = Kernel(ir.Program(op.name, (1, 1, 1), (), ()), (0, 0, 0))
    program, grid = lower(
        op.name, [Node(op.name, unbuilt, inputs, {RESULT: RESULT}, op, source)], {RESULT}, scalar=scalar
    )
    if len(program.body) == 1 and isinstance(only := program.body[0], ir.Section):
        program = replace(program, body=only.body)  # an ordinary program, which guards its own overhang
    return Kernel(program, (max(grid[0], 1), 1, 1))


def _lower_map(group: Group, scalar: bool) -> tuple[int, ir.Body]:
    points, size, threads = Points(group), group.footprint.size, group.footprint.threads
    writer, width = points.writer, 1 if scalar else LANES
    steps = 1 if scalar else map_steps(size, group.footprint.instances + group.footprint.loads)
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
    return blocks * threads, writer.body
