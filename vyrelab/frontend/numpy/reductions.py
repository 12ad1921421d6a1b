"""Reductions over any axes, and running totals."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from vyrelab.errors import InputError
from vyrelab.frontend.numpy.formula import Formula, computed_copy, literal, operator, requested_type
from vyrelab.frontend.numpy.recorder import refusal
from vyrelab.frontend.numpy.traced_array import TracedArray, implements, unsupported
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ArrayOp
from vyrelab.ir.index import row_major_strides, total
from vyrelab.ir.operators import identity
from vyrelab.ir.promotion import float_type
from vyrelab.ir.types import BOOL, I32, DType

Axes = int | tuple[int, ...] | None
Finish = Callable[[ir.Expr], ir.Expr]
_UFUNC_REDUCERS = {np.add: "add", np.multiply: "mul", np.minimum: "min", np.maximum: "max"}
_UFUNC_REDUCERS |= {np.logical_and: "and", np.logical_or: "or"}
_NAMES = {"add": "sum", "mul": "prod", "min": "min", "max": "max", "and": "all", "or": "any"}


def _axes(array: TracedArray, axis: Axes) -> tuple[int, ...]:
    if axis is None or (not array.ndim and axis in (0, -1)):  # NumPy lets a scalar have one axis here
        return tuple(range(array.ndim))
    return tuple(sorted(normalize_axis_tuple(axis, array.ndim)))


def _length(array: TracedArray, axis: Axes) -> int:
    return math.prod(array.shape[k] for k in _axes(array, axis))


def reduced(
    name: str,
    formula: Formula,
    body: ir.Expr,
    dtype: DType,
    axes: tuple[int, ...],
    reducer: str,
    keepdims: bool = False,
    finish: Finish | None = None,
) -> TracedArray:
    """`body`, combined along `axes`. Rows of no elements, or of one, need only a map."""
    shape = tuple(1 if k in axes else n for k, n in enumerate(formula.shape) if keepdims or k not in axes)
    if not formula.size:
        formula, body = Formula(formula.recorder, shape), ir.lit(dtype, identity(reducer, dtype))
    elif math.prod(shape) == formula.size:
        formula.shape = shape
    else:
        last = finish(ir.Var("a0")) if finish else None
        op = ArrayOp(name, "reduce", formula.shape, dtype, tuple(formula.operands), body, axes, reducer, last)
        return formula.record(op, shape)
    return formula.map(name, finish(body) if finish else body, dtype)


def _accumulating_type(array: TracedArray, reducer: str, dtype: Any) -> tuple[DType, str]:
    """The type to reduce in, and the reducer for it."""
    if reducer in ("and", "or"):
        return BOOL, reducer
    chosen = array.type if dtype is None else requested_type(dtype)
    if chosen == BOOL and dtype is None and reducer in ("add", "mul"):
        return I32, reducer
    return chosen, {"add": "or", "max": "or", "mul": "and", "min": "and"}[reducer] if chosen == BOOL else reducer


def _reduce(
    reducer: str,
    a: TracedArray,
    axis: Axes = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> TracedArray:
    name = _NAMES[reducer]
    if reducer in ("min", "max") and initial is None and (where is not True or not _length(a, axis)):
        raise refusal(InputError, f"The {name} of no elements is undefined.", "Pass initial=.")
    kind, reducer = _accumulating_type(a, reducer, dtype)
    formula = Formula.over(a)
    body = formula.read(a, kind)
    if where is not True:
        mask = np.broadcast_to(where, a.shape)
        body = ir.Select(formula.read(mask, BOOL), body, ir.lit(kind, identity(reducer, kind)))
    finish = None if initial is None else lambda result: operator(reducer, kind, result, literal(initial, kind))
    return reduced(name, formula, body, kind, _axes(a, axis), reducer, keepdims, finish)


for _reducer, _name in [*_NAMES.items(), ("min", "amin"), ("max", "amax")]:
    implements(getattr(np, _name), _reducer)(_reduce)


def _reducer_of(ufunc: np.ufunc, method: str) -> str:
    if ufunc not in _UFUNC_REDUCERS:
        raise unsupported(f"np.{ufunc.__name__}.{method}")
    return _UFUNC_REDUCERS[ufunc]


@implements("reduce")
def _ufunc_reduce(
    ufunc: np.ufunc, a: TracedArray, axis: Axes = 0, dtype: Any = None, keepdims: bool = False, initial: Any = None
) -> TracedArray:
    return _reduce(_reducer_of(ufunc, "reduce"), a, axis, dtype, keepdims=keepdims, initial=initial)


def _averaging_type(name: str, a: TracedArray, dtype: Any) -> DType:
    if dtype is not None and not requested_type(dtype).is_float:
        raise unsupported(f"np.{name} with dtype={np.dtype(dtype)}", "Convert the result instead.")
    return float_type(a.type)


@implements(np.mean)
def _mean(a: TracedArray, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> TracedArray:
    kind, formula = _averaging_type("mean", a, dtype), Formula.over(a)
    body, count = formula.read(a, kind), ir.lit(kind, _length(a, axis))
    return reduced("mean", formula, body, kind, _axes(a, axis), "add", keepdims, lambda s: ir.Binop("div", s, count))


@implements(np.var, "var")
@implements(np.std, "std")
def _spread(
    name: str, a: TracedArray, axis: Axes = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> TracedArray:
    kind, formula = _averaging_type(name, a, dtype), Formula.over(a)
    gap = ir.Binop("sub", formula.read(a, kind), formula.read(_mean(a, axis, keepdims=True), kind))

    def finish(squares: ir.Expr) -> ir.Expr:
        variance = ir.Binop("div", squares, ir.lit(kind, max(_length(a, axis) - ddof, 0)))
        return ir.Unop("sqrt", variance) if name == "std" else variance

    return reduced(name, formula, ir.Binop("mul", gap, gap), kind, _axes(a, axis), "add", keepdims, finish)


@implements(np.argmin, "min")
@implements(np.argmax, "max")
def _first_extreme(reducer: str, a: TracedArray, axis: int | None = None, *, keepdims: bool = False) -> TracedArray:
    """The extreme, then the least position that holds it: two reductions, which fuse into one kernel."""
    axes = _axes(a, axis if axis is None else normalize_axis_index(axis, max(1, a.ndim)))
    extreme, formula = _reduce(reducer, a, axes, keepdims=True), Formula.over(a)
    value = formula.read(a, a.type)
    found: ir.Expr = ir.Binop("eq", value, formula.read(extreme, a.type))
    if a.type.is_float:
        found = ir.Binop("or", found, ir.Unop("is_nan", value))
    strides = row_major_strides([a.shape[k] for k in axes])
    position = formula.position(total(formula.coordinates[k] * step for k, step in zip(axes, strides, strict=True)))
    body = ir.Select(found, position, ir.lit(I32, identity("min", I32)))
    return reduced(f"arg{reducer}", formula, body, I32, axes, "min", keepdims)


@implements(np.count_nonzero)
def _count_nonzero(a: TracedArray, axis: Axes = None, *, keepdims: bool = False) -> TracedArray:
    return _reduce("add", a.astype(bool), axis, keepdims=keepdims)


@implements(np.ptp)
def _ptp(a: TracedArray, axis: Axes = None, *, keepdims: bool = False) -> TracedArray:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@implements(np.trace)
def _trace(a: TracedArray, offset: int = 0, axis1: int = 0, axis2: int = 1) -> TracedArray:
    return a.diagonal(offset, axis1, axis2).sum(-1)


@implements(np.linalg.norm)
def _norm(x: TracedArray, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> TracedArray:
    axes, kind = _axes(x, axis), float_type(x.type)
    if (ord is not None or axis is not None) and len(axes) not in (1, 2):
        raise ValueError("a norm is over one axis or two")
    if ord is None or ord == ("fro" if len(axes) == 2 else 2):
        formula = Formula.over(x)
        square = ir.Binop("mul", formula.read(x, kind), formula.read(x, kind))
        return reduced("norm", formula, square, kind, axes, "add", keepdims, lambda result: ir.Unop("sqrt", result))
    size: Any = np.abs(x.astype(kind.numpy))
    if len(axes) == 2:
        if ord not in (1, -1, np.inf, -np.inf):
            raise unsupported(f"The matrix norm {ord!r}", "It needs singular values: take it outside the function.")
        rows, columns = normalize_axis_tuple((0, 1) if axis is None else axis, x.ndim)
        size = size.sum(rows if abs(ord) == 1 else columns, keepdims=True)
    if len(axes) == 2 or ord in (np.inf, -np.inf):
        return _reduce("max" if ord > 0 else "min", size, axes, keepdims=keepdims, initial=0 if ord > 0 else None)
    if ord == 0:
        return (size != 0).sum(axes, dtype=kind.numpy, keepdims=keepdims)
    return size.sum(axes, keepdims=keepdims) if ord == 1 else (size**ord).sum(axes, keepdims=keepdims) ** (1 / ord)


@implements(np.cumsum, "add")
@implements(np.cumprod, "mul")
def _scan(reducer: str, a: TracedArray, axis: int | None = None, dtype: Any = None) -> TracedArray:
    a, name = a.ravel() if axis is None or not a.ndim else a, f"cum{_NAMES[reducer]}"
    along = normalize_axis_index(axis or 0, a.ndim)
    kind, reducer = _accumulating_type(a, reducer, dtype)
    if not a.size or a.shape[along] == 1:
        return computed_copy(a, name, kind)
    formula = Formula.over(a)
    body = formula.read(a, kind)
    op = ArrayOp(name, "scan", formula.shape, kind, tuple(formula.operands), body, (along,), reducer)
    return formula.record(op, a.shape)


@implements("accumulate")
def _accumulate(ufunc: np.ufunc, a: TracedArray, axis: int = 0, dtype: Any = None) -> TracedArray:
    return _scan(_reducer_of(ufunc, "accumulate"), a, axis, dtype)
