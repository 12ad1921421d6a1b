"""A group of array operations, as one Program."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace

from vyrelab.codegen.elementwise import lower_elementwise
from vyrelab.codegen.footprint import operation
from vyrelab.codegen.launches import covering_grid
from vyrelab.codegen.matmul import lower_matmul
from vyrelab.codegen.points import Lowering
from vyrelab.codegen.reduction import lower_reduction
from vyrelab.codegen.scatter import lower_scatter
from vyrelab.codegen.stencil import lower_stencil
from vyrelab.codegen.streaming import lower_streamed
from vyrelab.codegen.tiles import THREADS
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import RESULT, ArrayOp
from vyrelab.ir.dataflow import Node
from vyrelab.ir.program import Kernel, Program

# Each gives the dispatches of its kind of kernel: the invocations, and their code.
_KINDS: dict[str, Callable[[Lowering], Iterable[tuple[int, ir.Body]]]] = {
    "map": lower_elementwise,
    "reduce": lower_reduction,
    "matmul": lower_matmul,
    "scatter": lower_scatter,
}


def lower(
    name: str,
    nodes: Sequence[Node],
    stored: Container[str],
    threads: int = THREADS,
    duplicated: Container[str] = (),
    scalar: bool = False,
    in_place: bool = False,
) -> Kernel:
    """The kernel of nodes whose footprint meets no obstacle. Its buffers are named after the values.

    `duplicated` values are also computed by another kernel, and must round the same way there. With `scalar`,
    an elementwise kernel gives invocation i element i, as a hand-written neighbour would expect. A scatter's result
    must start as its old array, and `in_place` it is read in that one's stead.
    """
    lowering = Lowering(nodes, stored, threads, duplicated, scalar, in_place)
    footprint = lowering.footprint
    write = lower_stencil if footprint.halo else lower_streamed if footprint.is_streamed else _KINDS[footprint.kind]
    dispatches = write(lowering) if footprint.size else []
    body: list[ir.Stmt] = []
    for invocations, statements in dispatches:
        body += [ir.Barrier("grid"), ir.Section(name, (invocations, 1, 1), statements)]
    program = Program(name, (footprint.workgroup_size, 1, 1), tuple(lowering.buffers.values()), tuple(body[1:]))
    return Kernel(program, covering_grid(program.body, program.workgroup_size))


def lower_alone(op: ArrayOp, source: ir.Source | None = None, scalar: bool = False) -> Kernel:
    """The program of one traced node, over the operation's own buffer names."""
    inputs = {operand.buffer: operand.buffer for operand in (*op.operands, op.target) if operand and operand.buffer}
    node = Node(op.name, None, inputs, {RESULT: RESULT}, op, source)
    program, grid = lower(op.name, [node], {RESULT}, scalar=scalar)
    if len(program.body) == 1 and isinstance(only := program.body[0], ir.Section):
        program = replace(program, body=only.body)  # an ordinary program, which guards its own overhang
    return Kernel(program, (max(grid[0], 1), 1, 1))


def node_kernel(node: Node) -> Kernel:
    """What `Node.kernel` asks for."""
    return lower_alone(operation(node), node.source)
