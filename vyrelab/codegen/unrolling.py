"""A short reduction as an elementwise operation, so that it can stand anywhere in another's kernel."""

from dataclasses import replace
from functools import lru_cache

from vyrelab.codegen.build import pairwise
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ArrayOp, Operand, operand_name
from vyrelab.ir.index import Index, axis
from vyrelab.ir.walk import map_children

LONGEST_UNROLLED = 32


def can_unroll(op: ArrayOp) -> bool:
    return op.kind == "reduce" and op.row_length <= LONGEST_UNROLLED and not op.may_fail


@lru_cache(maxsize=1024)
def unrolled(op: ArrayOp) -> ArrayOp:
    operands, terms = dict[Operand, ir.Expr](), []
    for k in range(op.row_length):
        point, names = op.layout.substitute(row=axis("i", op.row_count), k=Index((), k)), {}
        for position, operand in enumerate(op.operands):
            moved = replace(operand, index=operand.index.substitute(i=point))
            names[operand_name(position)] = operands.setdefault(moved, ir.Var(operand_name(len(operands))))
        terms.append(_substituted(op.body, names))
    body = pairwise(op.reducer, terms)
    body = _substituted(op.finish, {operand_name(0): body}) if op.finish else body
    return ArrayOp(op.name, "map", (op.row_count,), op.dtype, tuple(operands), body)


def _substituted(expr: ir.Expr, names: dict[str, ir.Expr]) -> ir.Expr:
    return (
        names[expr.name] if isinstance(expr, ir.Var) else map_children(expr, lambda child: _substituted(child, names))
    )
