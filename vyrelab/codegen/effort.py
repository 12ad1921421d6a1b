"""How long a dispatch may keep a slow GPU busy, so that no submission comes near a driver's watchdog.

Effort is counted in instructions, and errs on the high side.
"""

import math

from vyrelab.codegen.launches import Launch
from vyrelab.ir import syntax as ir
from vyrelab.ir.operators import OPERATORS
from vyrelab.ir.paths import blocks_of, expressions_of
from vyrelab.ir.types import LANES
from vyrelab.ir.walk import children

BYTE_EFFORT = 10  # the slowest GPUs run about ten instructions in the time that they move a byte
_UNKNOWN_TURNS = 64  # of a loop whose bounds are only known on the device


def effort_of(launch: Launch) -> int:
    program, vectors = launch.program, set[str]()

    def of_expression(expr: ir.Expr) -> tuple[int, bool]:
        """The effort, and whether the value is a vector."""
        parts = [of_expression(child) for child in children(expr)]
        inner = sum(effort for effort, _ in parts)
        match expr:
            case ir.Var(name):
                return 0, name in vectors
            case ir.Load() | ir.Atomic():
                return inner + of_access(expr), getattr(expr, "wide", False)
            case ir.Pack() | ir.Lane() | ir.Lit():
                return inner, isinstance(expr, ir.Pack)
        is_vector = any(vector for _, vector in parts)
        own = OPERATORS[expr.op].work if isinstance(expr, ir.Binop | ir.Unop) else 1
        return inner + own * (LANES if is_vector else 1), is_vector

    def of_access(access: ir.Load | ir.Store | ir.Atomic) -> int:
        buffer, lanes = program.declared[access.buffer], LANES if getattr(access, "wide", False) else 1
        return lanes * (buffer.dtype.size * BYTE_EFFORT if buffer.in_storage else 1)

    def of_statement(statement: ir.Stmt) -> int:
        own = [of_expression(expr) for expr in expressions_of(statement)]
        if isinstance(statement, ir.Let) and own[0][1]:
            vectors.add(statement.name)
        inner = sum(of_statement(each) for _, block in blocks_of(statement) for each in block)
        match statement:
            case ir.Loop(_, ir.Lit(_, start), ir.Lit(_, stop)):
                inner *= max(0, stop - start)
            case ir.Loop():
                inner *= _UNKNOWN_TURNS
            case ir.Store():
                inner += of_access(statement)
        return inner + sum(effort for effort, _ in own)

    return math.prod(launch.grid) * math.prod(program.workgroup_size) * sum(map(of_statement, program.body))
