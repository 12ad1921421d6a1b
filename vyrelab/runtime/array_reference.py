"""The reference meaning of an array operation: NumPy on whole arrays, with none of the lowering's cleverness."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ASSIGN, LAST, PRODUCT, RESULT, ArrayOp, Operand, operand_name, out_of_range
from vyrelab.ir.evaluate import apply
from vyrelab.ir.index import axis, row_major_strides, total
from vyrelab.ir.operators import OPERATORS
from vyrelab.ir.types import BOOL, I64
from vyrelab.ir.walk import children
from vyrelab.runtime.interpreter import failed

Array = NDArray[Any]


def evaluate(
    op: ArrayOp, inputs: Mapping[str, Array], source: ir.Source | None = None, in_place: bool = False
) -> Array:
    """The result of `op` as a flat array, from flat arrays by buffer name. Floats are accumulated in float64.

    The array is a new one, unless a scatter is to work `in_place`.
    """
    if not op.size:
        return inputs[RESULT].copy() if op.target else np.zeros(op.result_count, op.dtype.numpy)
    shape, axes = _squeezed(op)
    operands: dict[str, Array] = {}
    for position, operand in enumerate(op.operands):
        operands[operand_name(position)] = _operand(operand, shape, inputs, operands, source)
    wide = np.float64 if op.term_type.is_float else op.term_type.numpy
    with np.errstate(all="ignore"):
        for check in op.checks:
            if isinstance(check, ir.Require) and not _expression(check.cond, operands).all():
                raise failed(replace(check, source=source))
        if op.target:
            places = _operand(replace(op.target, buffer=None, dtype=I64), shape, inputs, operands, source)
            places, terms = (
                np.broadcast_to(each, shape).flatten() for each in (places, _expression(op.body, operands))
            )
            result = inputs[RESULT] if in_place else inputs[RESULT].copy()
            if op.reducer in (ASSIGN, LAST):
                result[places] = terms
            else:
                OPERATORS[op.reducer].numpy.at(result, places, terms)  # type: ignore[attr-defined]
            return result
        if op.reducer == "add" and op.kind == "reduce" and op.body == PRODUCT:
            result = _contract(operands["a0"].astype(wide), operands["a1"].astype(wide), shape, axes)
        else:
            result = np.broadcast_to(_expression(op.body, operands), shape)
            combine: Any = OPERATORS[op.reducer].numpy
            if op.kind == "scan":
                moved = np.moveaxis(result, axes, range(-len(axes), 0))
                scanned = combine.accumulate(moved.reshape(op.row_count, -1), axis=1, dtype=wide)
                result = np.moveaxis(scanned.reshape(moved.shape), range(-len(axes), 0), axes)
            elif op.kind != "map":
                result = combine.reduce(result, axis=axes, dtype=wide)
        result = np.array(result, op.term_type.numpy, order="C")
        return (_expression(op.finish, {"a0": result}) if op.finish else result).reshape(-1)


def _squeezed(op: ArrayOp) -> tuple[tuple[int, ...], tuple[int, ...]]:
    kept = [k for k, extent in enumerate(op.shape) if extent != 1]
    return tuple(op.shape[k] for k in kept), tuple(n for n, k in enumerate(kept) if k in op.axes)


def _expression(expr: ir.Expr, operands: Mapping[str, Array]) -> Array:
    if isinstance(expr, ir.Var):
        return operands[expr.name]
    return apply(expr, [_expression(child, operands) for child in children(expr)])


def _operand(
    operand: Operand,
    shape: tuple[int, ...],
    inputs: Mapping[str, Array],
    earlier: Mapping[str, Array],
    source: ir.Source | None,
) -> Array:
    """The operand over the domain, with extent 1 along the axes that it ignores."""
    names = [f"axis{k}" for k in range(len(shape))]
    strides = row_major_strides(shape)
    index = operand.index.substitute(i=total(axis(n, e) * s for n, e, s in zip(names, shape, strides, strict=True)))
    if operand.buffer and not operand.gathered and not index.depth:
        array, steps = np.ascontiguousarray(inputs[operand.buffer]), {term.name: k for k, term in index.terms}
        extents = [index.axes.get(name, 1) for name in names]
        byte_strides = [steps.get(name, 0) * array.itemsize for name in names]
        return as_strided(array[index.constant :], extents, byte_strides, writeable=False)
    positions = dict(zip(names, np.indices(shape, sparse=True), strict=True))
    for name, extent in operand.picks.items():
        given = earlier[name]
        if ((given < -extent) | (given >= extent)).any():
            raise failed(ir.Require(ir.Lit(BOOL, False), out_of_range(extent), source=source))
        positions[name] = given.astype(np.int64) % extent
    flat = np.array(index.evaluate(lambda term: positions[term.name]), ndmin=len(shape))
    return np.asarray(inputs[operand.buffer][flat] if operand.buffer else flat.astype(operand.dtype.numpy))


def _contract(left: Array, right: Array, shape: tuple[int, ...], axes: tuple[int, ...]) -> Array:
    """A sum of products, without ever holding the products."""
    arguments: list[Any] = []
    varying = np.broadcast_shapes(left.shape, right.shape)
    left = np.broadcast_to(left, [shape[k] if varying[k] == 1 else n for k, n in enumerate(left.shape)])
    for array in (left, right):
        arguments += [array.squeeze(), [k for k, extent in enumerate(array.shape) if extent != 1]]
    return np.einsum(*arguments, [k for k in range(len(shape)) if k not in axes], optimize=True)
