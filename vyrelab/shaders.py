"""The WGSL of anything that has some."""

from __future__ import annotations

from vyrelab.codegen.launches import covering_grid
from vyrelab.codegen.wgsl import GRID_EXTENT, Wgsl
from vyrelab.frontend.kernel import Counts, KernelFunction, as_extent, as_program
from vyrelab.fusion.groups import Group
from vyrelab.fusion.plan import Plan
from vyrelab.ir import program as ir
from vyrelab.ir.graph import Kernel, Node
from vyrelab.runtime.executable import Executable


def wgsl(program: ir.Program | KernelFunction | Node | Group | Plan, grid: Counts | None = None) -> Wgsl:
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
        program, grid = program._built
    program = as_program(program)
    if grid is None:
        sections = covering_grid(program.body, program.workgroup_size)
        largest = max([1, *(buffer.count for buffer in program.buffers)])
        grid = sections if any(sections) else min(-(-largest // program.workgroup_size[0]), GRID_EXTENT)
    return Wgsl("\n".join(Executable(Kernel(program, as_extent(grid, "grid", least=1))).wgsl))
