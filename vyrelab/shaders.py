"""The WGSL of anything that has some."""

from vyrelab.codegen.launches import GRID_EXTENT, checked_split, covering_grid
from vyrelab.codegen.wgsl import Wgsl, listing_of
from vyrelab.frontend.kernel.decorator import Counts, KernelFunction, as_extent, as_program
from vyrelab.fusion.groups import Group
from vyrelab.fusion.plan import Plan
from vyrelab.ir.dataflow import Node
from vyrelab.ir.index import ceil_div
from vyrelab.ir.program import Kernel, Program


def wgsl(program: Program | KernelFunction | Node | Group | Plan, grid: Counts | None = None) -> Wgsl:
    """The shader of a program, a node, a group or a whole plan. Grid barriers make several, one after another.

    A bare program's `grid` only matters if it has grid barriers or asks for its grid's size. By default it covers
    the largest buffer.

    >>> import numpy as np, vyrelab as vl
    >>> "exp(" in vl.wgsl(vl.trace(np.exp, np.ones(8, np.float32)).nodes[0].program)
    True
    """
    if isinstance(program, Plan | Group):
        return Wgsl("\n".join(group.wgsl for group in (program.groups if isinstance(program, Plan) else [program])))
    if isinstance(program, Node):
        if program.loop:
            return Wgsl("\n".join(map(wgsl, program.loop.body.nodes)))
        program, grid = program.kernel
    program = as_program(program)
    if grid is None:
        sections = covering_grid(program.body, program.workgroup_size)
        largest = max([1, *(buffer.count for buffer in program.buffers)])
        grid = sections if any(sections) else min(ceil_div(largest, program.workgroup_size[0]), GRID_EXTENT)
    return listing_of(checked_split(Kernel(program, as_extent(grid, "grid", least=1)), [program]).launches)
