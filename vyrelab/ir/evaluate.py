"""The NumPy meaning of the expressions that only compute. A vector has its four lanes along the last axis."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vyrelab.ir import syntax as ir
from vyrelab.ir.operators import OPERATORS
from vyrelab.ir.types import BY_NUMPY_TYPE, LANES, convert
from vyrelab.ir.walk import children, map_children

PURE = (ir.Lit, ir.Binop, ir.Unop, ir.Select, ir.Cast, ir.Bitcast, ir.Fma, ir.Pack, ir.Lane)


def apply(expr: ir.Expr, operands: Sequence[Any]) -> Any:
    """The value of a PURE expression. Overflow and NaN are ordinary results, so call this under `np.errstate`."""
    match expr:
        case ir.Lit(dtype, value):
            return np.asarray(value, dtype.numpy)
        case ir.Binop(op) | ir.Unop(op):
            return np.asarray(OPERATORS[op].numpy(*operands))
        case ir.Select():
            return np.where(*operands)
        case ir.Cast(dtype):
            return convert(operands[0], dtype)
        case ir.Bitcast(dtype):
            return np.array(operands[0]).view(dtype.numpy)
        case ir.Fma():
            return np.asarray(operands[0].astype(np.float64) * operands[1] + operands[2], operands[0].dtype)
        case ir.Pack():
            parts = np.broadcast_arrays(*(np.atleast_2d(part) for part in operands))
            return np.concatenate(list(parts) * (LANES // len(parts)), axis=-1)
        case ir.Lane(_, lane):
            return operands[0][..., lane : lane + 1]
    raise AssertionError(f"{expr} is not pure")


def fold(expr: ir.Expr, operands: Sequence[ir.Expr]) -> ir.Expr:
    """`expr` as a literal, if it is scalar arithmetic on the literal `operands`."""
    if not operands or isinstance(expr, ir.Pack) or not isinstance(expr, PURE):
        return expr
    if not all(isinstance(operand, ir.Lit) for operand in operands):
        return expr
    with np.errstate(all="ignore"):
        value = apply(expr, [apply(operand, ()) for operand in operands])
    return ir.Lit(BY_NUMPY_TYPE[value.dtype], value.item())


def on_host(expr: ir.Expr, counters: Mapping[str, int]) -> ir.Expr:
    """`expr` folded as far as it goes, given the values of some u32 variables."""
    if isinstance(expr, ir.Lit):
        return expr
    if isinstance(expr, ir.Var) and expr.name in counters:
        return ir.u32(counters[expr.name])
    folded = map_children(expr, lambda child: on_host(child, counters))
    return fold(folded, children(folded))


def turns(start: ir.Expr, stop: ir.Expr, counters: Mapping[str, int]) -> range:
    """The values that a loop on the host counts through. Its bounds may use the `counters` of the loops round it."""
    first, end = on_host(start, counters), on_host(stop, counters)
    assert isinstance(first, ir.Lit) and isinstance(end, ir.Lit)
    return range(first.value, end.value)
