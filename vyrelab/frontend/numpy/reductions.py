"""Reductions over any axes, and running totals."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from vyrelab.errors import InputError
from vyrelab.frontend.numpy.dispatch import implements, name_of, unsupported
from vyrelab.frontend.numpy.formula import Formula, cast, computed_copy, is_number, literal, operator
from vyrelab.frontend.numpy.recorder import refusal
from vyrelab.frontend.numpy.traced_array import TracedArray
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import row_major_strides, total
from vyrelab.ir.operators import identity
from vyrelab.ir.types import BOOL, F16, F32, I32, I64, U32, U64, DType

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
    result: DType | None = None,
) -> TracedArray:
    """`body`, combined along `axes` in `dtype`, finished, and converted to the type `result`.

    Rows of no elements, or of one, need only a map.
    """
    result = result or dtype

    def finished(combined: ir.Expr) -> ir.Expr:
        return cast(finish(combined) if finish else combined, dtype, result)

    shape = tuple(1 if k in axes else n for k, n in enumerate(formula.shape) if keepdims or k not in axes)
    if not formula.size:
        formula, body = Formula(formula.recorder, shape), ir.lit(dtype, identity(reducer, dtype))
    elif math.prod(shape) == formula.size:
        formula.shape = shape
    else:
        last = finished(ir.Var("a0")) if finish or result != dtype else None
        return formula.record(formula.op(name, "reduce", result, body, axes=axes, reducer=reducer, finish=last), shape)
    return formula.map(name, finished(body), result)


def _result_type(array: TracedArray, reducer: str, dtype: Any) -> tuple[DType, str]:
    """The type of a reduction's result, and the reducer for it."""
    if reducer in ("and", "or"):
        return BOOL, reducer
    chosen = array.type if dtype is None else array.recorder.type_for(dtype)
    if dtype is None and reducer in ("add", "mul") and not chosen.is_float:
        return U64 if chosen.is_unsigned else I64, reducer
    return chosen, {"add": "or", "max": "or", "mul": "and", "min": "and"}[reducer] if chosen == BOOL else reducer


def _summing_type(given: DType, result: DType, length: int) -> DType:
    """The type in which to add up `length` numbers: 32 bits for integers whose total must fit."""
    if result.is_float or given.is_float or result.size < I64.size:
        return result
    largest = 1 if given == BOOL else max(map(abs, given.bounds))
    return result if largest * length > I32.bounds[1] else U32 if given.is_unsigned else I32


def _masked(formula: Formula, body: ir.Expr, where: Any, otherwise: ir.Lit) -> ir.Expr:
    if where is True:
        return body
    return ir.Select(formula.read(np.broadcast_to(where, formula.shape), BOOL), body, otherwise)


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
    result, reducer = _result_type(a, reducer, dtype)
    if initial is not None and not is_number(initial):
        raise unsupported(f"np.{name} with a traced initial=")
    kind = _summing_type(a.type, result, _length(a, axis)) if reducer == "add" and initial is None else result
    kind, formula = F32 if kind == F16 else kind, Formula.over(a)  # NumPy rounds a float16 total once
    body = cast(formula.read(a, result), result, kind) if result == F16 else formula.read(a, kind)
    body = _masked(formula, body, where, ir.lit(kind, identity(reducer, kind)))
    finish = None if initial is None else lambda total: operator(reducer, kind, total, literal(initial, kind))
    return reduced(name, formula, body, kind, _axes(a, axis), reducer, keepdims, finish, result)


for _reducer, _name in [*_NAMES.items(), ("min", "amin"), ("max", "amax")]:
    implements(getattr(np, _name), _reducer)(_reduce)


def _reducer_of(ufunc: np.ufunc, method: str) -> str:
    if ufunc not in _UFUNC_REDUCERS:
        raise unsupported(f"{name_of(ufunc)}.{method}")
    return _UFUNC_REDUCERS[ufunc]


@implements("reduce")
def _ufunc_reduce(
    ufunc: np.ufunc, a: TracedArray, axis: Axes = 0, dtype: Any = None, keepdims: bool = False, initial: Any = None
) -> TracedArray:
    return _reduce(_reducer_of(ufunc, "reduce"), a, axis, dtype, keepdims=keepdims, initial=initial)


def _averaging_types(name: str, a: TracedArray, dtype: Any) -> tuple[DType, DType]:
    """The type to average in, and that of the result."""
    result = a.recorder.type_for(dtype or (a.dtype if a.type.is_float else np.float64))
    if not result.is_float:
        raise unsupported(f"np.{name} with dtype={np.dtype(dtype)}", "Convert the result instead.")
    return result.register, result


def _count_where(a: TracedArray, axis: Axes, keepdims: bool, where: Any, dtype: DType) -> Any:
    counts = np.broadcast_to(where, a.shape).sum(_axes(a, axis), keepdims=keepdims)
    return counts.astype(dtype.numpy)


@implements(np.mean)
def _mean(
    a: TracedArray, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> TracedArray:
    (kind, result), formula = _averaging_types("mean", a, dtype), Formula.over(a)
    if where is not True:
        summed: Any = _reduce("add", a, axis, kind.numpy, keepdims=keepdims, where=where)
        return (summed / _count_where(a, axis, keepdims, where, kind)).astype(result.numpy, copy=False)
    body, count, axes = formula.read(a, kind), ir.lit(kind, _length(a, axis)), _axes(a, axis)
    return reduced("mean", formula, body, kind, axes, "add", keepdims, lambda s: ir.Binop("div", s, count), result)


@implements(np.var, "var")
@implements(np.std, "std")
def _spread(
    name: str,
    a: TracedArray,
    axis: Axes = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
) -> TracedArray:
    (kind, result), formula, axes = _averaging_types(name, a, dtype), Formula.over(a), _axes(a, axis)
    mean = _mean(a, axis, kind.numpy, keepdims=True, where=where)
    gap = ir.Binop("sub", formula.read(a, kind), formula.read(mean, kind))
    square = _masked(formula, ir.Binop("mul", gap, gap), where, ir.lit(kind, 0))
    if where is not True:
        freedom = np.maximum(_count_where(a, axis, keepdims, where, kind) - ddof, 0)
        spread = reduced(name, formula, square, kind, axes, "add", keepdims) / freedom
        return (np.sqrt(spread) if name == "std" else spread).astype(result.numpy, copy=False)

    def finish(squares: ir.Expr) -> ir.Expr:
        variance = ir.Binop("div", squares, ir.lit(kind, max(_length(a, axis) - ddof, 0)))
        return ir.Unop("sqrt", variance) if name == "std" else variance

    return reduced(name, formula, square, kind, axes, "add", keepdims, finish, result)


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
    strides = row_major_strides(tuple(a.shape[k] for k in axes))
    position = formula.position(total(formula.coordinates[k] * step for k, step in zip(axes, strides, strict=True)))
    body = ir.Select(found, position, ir.lit(I32, identity("min", I32)))
    return reduced(f"arg{reducer}", formula, body, I32, axes, "min", keepdims, result=I64)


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
    axes, (kind, result) = _axes(x, axis), _averaging_types("norm", x, None)
    if (ord is not None or axis is not None) and len(axes) not in (1, 2):
        raise ValueError("a norm is over one axis or two")
    if ord is None or ord == ("fro" if len(axes) == 2 else 2):
        formula = Formula.over(x)
        square = ir.Binop("mul", formula.read(x, kind), formula.read(x, kind))
        return reduced("norm", formula, square, kind, axes, "add", keepdims, lambda s: ir.Unop("sqrt", s), result)
    size: Any = np.abs(x.astype(result.numpy))
    if len(axes) == 2:
        if ord not in (1, -1, np.inf, -np.inf):
            raise unsupported(f"The matrix norm {ord!r}", "Use a norm that needs no singular values.")
        rows, columns = normalize_axis_tuple((0, 1) if axis is None else axis, x.ndim)
        size = size.sum(rows if abs(ord) == 1 else columns, keepdims=True)
    if len(axes) == 2 or ord in (np.inf, -np.inf):
        return _reduce("max" if ord > 0 else "min", size, axes, keepdims=keepdims, initial=0 if ord > 0 else None)
    if ord == 0:
        return (size != 0).sum(axes, dtype=result.numpy, keepdims=keepdims)
    return size.sum(axes, keepdims=keepdims) if ord == 1 else (size**ord).sum(axes, keepdims=keepdims) ** (1 / ord)


@implements(np.cumsum, "add")
@implements(np.cumprod, "mul")
def _scan(reducer: str, a: TracedArray, axis: int | None = None, dtype: Any = None) -> TracedArray:
    a, name = a.ravel() if axis is None or not a.ndim else a, f"cum{_NAMES[reducer]}"
    along = normalize_axis_index(axis or 0, a.ndim)
    kind, reducer = _result_type(a, reducer, dtype)
    if not a.size or a.shape[along] == 1:
        return computed_copy(a, name, kind)
    if kind == F16:  # NumPy rounds each running total in turn, which no parallel order repeats
        return _scan(reducer, a, along, np.float32).astype(np.float16)
    formula = Formula.over(a)
    body = formula.read(a, kind)
    return formula.record(formula.op(name, "scan", kind, body, axes=(along,), reducer=reducer), a.shape)


@implements("accumulate")
def _accumulate(ufunc: np.ufunc, a: TracedArray, axis: int = 0, dtype: Any = None) -> TracedArray:
    return _scan(_reducer_of(ufunc, "accumulate"), a, axis, dtype)
