"""An operation apart from the numbers in it, so that those which differ only in their numbers can share a kernel."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ArrayOp, Operand, operand_name
from vyrelab.ir.index import Index
from vyrelab.ir.types import BOOL, U32, U64
from vyrelab.ir.walk import map_children


class Outline(NamedTuple):
    """An operation with blanks for the `literals` of its body."""

    op: ArrayOp
    literals: tuple[ir.Lit, ...]


@lru_cache(maxsize=1 << 14)
def outline(op: ArrayOp) -> Outline:
    literals: list[ir.Lit] = []

    def blank(literal: ir.Lit) -> ir.Expr:
        literals.append(literal)
        return ir.Var(literal.dtype)

    return Outline(_shared(replace(op, body=_with_literals(op.body, blank))), tuple(literals))


def offsets(op: ArrayOp) -> list[int]:
    """Where each operand starts, and then a scatter's target."""
    return [operand.index.constant for operand in (*op.operands, op.target) if operand]


@lru_cache(maxsize=1 << 14)
def without_offsets(op: ArrayOp) -> ArrayOp:
    return _shared(with_offsets(op, [Index()] * len(offsets(op))))


def with_offsets(op: ArrayOp, starts: Sequence[Index]) -> ArrayOp:
    given = (operand for operand in (*op.operands, op.target) if operand)
    moved = [replace(each, index=Index(each.index.terms) + start) for each, start in zip(given, starts, strict=True)]
    return replace(op, operands=tuple(moved[: len(op.operands)]), target=op.target and moved[-1])


@lru_cache(maxsize=1 << 14)
def words_of(literal: ir.Lit) -> list[int]:
    """The bits of a literal as a kernel holds them, in one u32 or two."""
    return np.array([literal.value], literal.dtype.register.numpy).view(np.uint32).tolist()


def reading_literals(op: ArrayOp, words: Sequence[Sequence[Operand]]) -> ArrayOp:
    """`op` with each of its literals read from the operands that give its `words`, unless there are none."""
    operands, remaining = list(op.operands), iter(words)

    def read(literal: ir.Lit) -> ir.Expr:
        if not (own := next(remaining)):
            return literal
        operands.extend(word for word in dict.fromkeys(own) if word not in operands)
        low, *high = (ir.Var(operand_name(operands.index(word))) for word in own)
        bits: ir.Expr = low
        if high:
            bits = ir.Binop("or", ir.Cast(U64, low), ir.Binop("shl", ir.Cast(U64, high[0]), ir.lit(U64, U32.bits)))
        return ir.Cast(literal.dtype, ir.Bitcast(literal.dtype.register, bits))

    body = _with_literals(op.body, read)
    return replace(op, body=body, operands=tuple(operands))


def _with_literals(expr: ir.Expr, change: Callable[[ir.Lit], ir.Expr]) -> ir.Expr:
    if isinstance(expr, ir.Lit):
        return expr if expr.dtype == BOOL else change(expr)
    return map_children(expr, lambda child: _with_literals(child, change))


@lru_cache(maxsize=1 << 14)
def _shared(op: ArrayOp) -> ArrayOp:
    """One object for equal operations, as identical objects compare much faster."""
    return op
