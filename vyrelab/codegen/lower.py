"""A group of array operations, as one Program."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace

from vyrelab.codegen.build import below
from vyrelab.codegen.launches import covering_grid
from vyrelab.codegen.matmul import lower_matmul
from vyrelab.codegen.points import Group, Points, Site, Span, interleaved, is_aligned
from vyrelab.codegen.reduction import lower_reduction
from vyrelab.codegen.scan import lower_scan
from vyrelab.codegen.tiles import THREADS, ceil_div
from vyrelab.ir import program as ir
from vyrelab.ir.array_op import ArrayOp
from vyrelab.ir.graph import Kernel, Node
from vyrelab.ir.index import axis
from vyrelab.ir.types import LANES

RESULT = "out"


def lower(
    name: str, nodes: Sequence[Node], stored: Container[str], threads: int = THREADS, scalar: bool = False
) -> Kernel:
    """The buffers are named after the values. The nodes' footprint must have met no obstacle.

    With `scalar`, an elementwise kernel gives invocation i element i, as a hand-written neighbour would expect.
    """
    group = Group(nodes, stored, threads)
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
        op.name, [Node(op.name, unbuilt, inputs, {RESULT: RESULT}, op, source)], {RESULT}, THREADS, scalar
    )
    if len(program.body) == 1 and isinstance(only := program.body[0], ir.Section):
        program = replace(program, body=only.body)  # an ordinary program, which guards its own overhang
    return Kernel(program, (max(grid[0], 1), 1, 1))


def _lower_map(group: Group, scalar: bool) -> tuple[int, ir.Body]:
    points, size, block = Points(group), group.footprint.size, group.footprint.threads
    writer = points.writer
    if scalar or _suits_vectors(group):
        width = 1 if scalar else LANES
        threads = size // width
        position = writer.let("i", ir.InvocationId(0))
        if threads % block:
            writer.write(ir.If(ir.Unop("not", below(position, threads)), (ir.Return(),)))
        span = Span(tuple(axis(position.name, threads) * width + lane for lane in range(width)))
    else:
        threads = ceil_div(size, block * LANES) * block
        span = interleaved(writer, "i", ir.WorkgroupId(0), threads // block, ir.LocalId(0), block, size)
    site = Site(ks=span)
    points.prepare(0, [site])
    points.compute_and_store(0, site)
    return ceil_div(threads, block) * block, writer.body


def _suits_vectors(group: Group) -> bool:
    """Whether most loads would be whole vectors, or one element for all four lanes."""
    size = group.footprint.size
    if size % LANES:
        return False
    site = Site(ks=Span(tuple(axis("vector", size // LANES) * LANES + lane for lane in range(LANES))))
    loads = [(site.lanes(d.index), read.elements) for read in group.footprint.reads.values() for d in read.demands]
    return sum(n if is_aligned(at, n) or len(set(at)) == 1 else -n for at, n in loads) >= 0
