"""Ufuncs, and the other calls that work element by element."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from vyrelab.errors import InputError, InputTypeError, warn
from vyrelab.frontend.numpy.formula import (
    Formula,
    cast,
    computed_copy,
    copied,
    is_number,
    lifted,
    operator,
    promoted,
    recorder_of,
    requested_type,
    shape_of,
)
from vyrelab.frontend.numpy.recorder import refusal
from vyrelab.frontend.numpy.traced_array import CALLS, TracedArray, implements, ufunc_name, unsupported
from vyrelab.ir import syntax as ir
from vyrelab.ir.operators import BY_UFUNC, INTEGER, PREDICATES
from vyrelab.ir.promotion import float_type, running_type
from vyrelab.ir.types import BOOL, I32, U32, DType

Expansion = Callable[..., ir.Expr]  # (the operands' type, the operands...) -> the result


def _direct(op: str) -> Expansion:
    def rule(t: DType, *operands: ir.Expr) -> ir.Expr:
        if t == BOOL and op in PREDICATES:  # a comparison of bools compares 0 and 1
            return operator(op, U32, *(ir.Cast(U32, operand) for operand in operands))
        return operator(op, t, *operands)

    return rule


def _on_floats(op: str, otherwise: bool | None = None) -> Expansion:
    """`op` of a float. For an integer, the result is `otherwise`, or the integer itself."""
    return lambda t, x: ir.Unop(op, x) if t.is_float else x if otherwise is None else ir.Lit(BOOL, otherwise)


def _scaled(factor: float) -> Expansion:
    return lambda t, x: ir.Binop("mul", x, ir.lit(t, factor))


def _shift(op: str) -> Expansion:
    """NumPy's shift. Past the type's width it shifts everything out, where WGSL wraps the count."""

    def rule(t: DType, x: ir.Expr, places: ir.Expr) -> ir.Expr:
        beyond = ir.Binop("shr", x, ir.lit(t, t.bits - 1)) if op == "shr" and t.is_signed else ir.lit(t, 0)
        return ir.Select(ir.Binop("lt", ir.Cast(U32, places), ir.u32(t.bits)), ir.Binop(op, x, places), beyond)

    return rule


def _ignoring_nan(op: str) -> Expansion:
    def rule(t: DType, a: ir.Expr, b: ir.Expr) -> ir.Expr:
        if t.is_float:
            a, b = ir.Select(ir.Unop("is_nan", a), b, a), ir.Select(ir.Unop("is_nan", b), a, b)
        return operator(op, t, a, b)

    return rule


def _power(t: DType, x: ir.Expr, exponent: ir.Expr) -> ir.Expr:
    n = exponent.value if isinstance(exponent, ir.Lit) else math.nan
    if t.is_signed and n < 0:
        raise refusal(InputError, "Integers cannot be raised to negative powers.", "Convert the base to float32.")
    if n == 0.5:
        return ir.Unop("sqrt", x)
    if n == -1:
        return ir.Binop("div", ir.lit(t, 1), x)
    if n in range(1, 9):
        return x if n == 1 else ir.Binop("mul", _power(t, x, ir.lit(t, n // 2)), _power(t, x, ir.lit(t, n - n // 2)))
    return ir.Binop("pow", x, exponent)


def _logaddexp(t: DType, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    gap = ir.Select(ir.Binop("eq", a, b), ir.lit(t, 0), ir.Unop("abs", ir.Binop("sub", a, b)))  # inf - inf is NaN
    return ir.Binop("add", ir.Binop("max", a, b), ir.Unop("log1p", ir.Unop("exp", ir.Unop("neg", gap))))


def _heaviside(t: DType, x: ir.Expr, at_zero: ir.Expr) -> ir.Expr:
    return ir.Select(ir.Binop("eq", x, ir.lit(t, 0)), at_zero, ir.Binop("max", ir.Unop("sign", x), ir.lit(t, 0)))


_LOGICAL = {np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor", np.logical_not: "not"}
UFUNCS: dict[Any, Expansion] = {
    **{ufunc: _direct(op) for ufunc, op in (BY_UFUNC | _LOGICAL).items()},
    **{getattr(np, name): _on_floats(name) for name in ("floor", "ceil", "trunc")},
    **dict.fromkeys([np.deg2rad, np.radians], _scaled(math.pi / 180)),
    **dict.fromkeys([np.rad2deg, np.degrees], _scaled(180 / math.pi)),
    np.isnan: _on_floats("is_nan", False),
    np.isinf: _on_floats("is_inf", False),
    np.isfinite: _on_floats("is_finite", True),
    np.invert: lambda t, x: ir.Unop("not" if t == BOOL else "bit_not", x),
    np.positive: lambda t, x: x,
    np.square: lambda t, x: ir.Binop("mul", x, x),
    np.reciprocal: lambda t, x: ir.Binop("div", ir.lit(t, 1), x),
    np.left_shift: _shift("shl"),
    np.right_shift: _shift("shr"),
    np.fmin: _ignoring_nan("min"),
    np.fmax: _ignoring_nan("max"),
    np.power: _power,
    np.float_power: _power,
    np.logaddexp: _logaddexp,
    np.heaviside: _heaviside,
}
_COMPARISONS = {ufunc for ufunc, op in BY_UFUNC.items() if op in PREDICATES and ufunc.nin == 2}
_WRAP_ALIKE = {np.add, np.subtract, np.multiply, np.bitwise_and, np.bitwise_or, np.bitwise_xor}


@lru_cache(maxsize=1024)
def _resolved(ufunc: np.ufunc, types: tuple[Any, ...]) -> tuple[DType, DType]:
    """The type that NumPy computes in, and that of its result."""
    loop = ufunc.resolve_dtypes((*types, None))
    try:
        return BOOL if ufunc in _LOGICAL else running_type(loop[0], "an operand"), running_type(loop[-1], "the result")
    except InputTypeError as error:
        raise refusal(InputTypeError, error.cause, error.fix) from None


@implements("__call__")
def _call(ufunc: np.ufunc, *inputs: Any, out: Any = None, where: Any = True, dtype: Any = None) -> TracedArray:
    if ufunc not in UFUNCS:
        raise unsupported(ufunc_name(ufunc))
    if where is not True and out is None:
        raise unsupported(f"np.{ufunc.__name__} with where= but no out=", "Use np.where(condition, a, b).")
    recorder = recorder_of(inputs, out, where)
    inputs = tuple(lifted(each, recorder) if isinstance(each, list | tuple) else each for each in inputs)
    types: list[Any] = [
        type(each) if type(each) in (int, float) else np.result_type(getattr(each, "dtype", each)) for each in inputs
    ]
    if dtype is not None:
        types = [requested_type(dtype).numpy] * len(types)
    operand_type, result_type = _resolved(ufunc, tuple(types))
    formula = Formula(recorder, np.broadcast_shapes(*map(shape_of, inputs)))
    body = _beyond_32_bits(ufunc, inputs, formula, operand_type) if operand_type in INTEGER else None
    body = body or UFUNCS[ufunc](operand_type, *(formula.read(each, operand_type) for each in inputs))
    result = formula.map(ufunc.__name__, body, result_type)
    if out is None:
        return result
    return CALLS["out"](out, result if where is True else _where(where, result, lifted(out[0], recorder)))


def _beyond_32_bits(ufunc: np.ufunc, inputs: tuple[Any, ...], formula: Formula, dtype: DType) -> ir.Expr | None:
    """The body where NumPy would use int64: for a uint32 beside a signed integer, or to compare with a number."""
    unsigned = [not is_number(each) and each.dtype == np.uint32 for each in inputs]
    if ufunc in _COMPARISONS and (numbers := [int(each) for each in inputs if is_number(each)]):
        own = U32 if any(unsigned) else I32
        if not own.bounds[0] <= numbers[0] <= own.bounds[1]:
            return ir.Lit(BOOL, bool(ufunc(*(np.sign(float(each)) if is_number(each) else 0 for each in inputs))))
        return UFUNCS[ufunc](own, *(formula.read(each, own) for each in inputs))
    if dtype.is_unsigned or not any(unsigned) or ufunc in _WRAP_ALIKE:
        return None
    if ufunc not in _COMPARISONS:
        raise unsupported(f"np.{ufunc.__name__} of uint32 and a signed integer", "Convert one of them with .astype.")
    negative = ir.Binop("lt", formula.read(inputs[unsigned.index(False)], I32), ir.lit(I32, 0))
    as_unsigned = UFUNCS[ufunc](U32, *(formula.read(each, U32) for each in inputs))
    return ir.Select(negative, ir.Lit(BOOL, bool(ufunc(*map(int, unsigned)))), as_unsigned)


@implements("outer")
def _outer(ufunc: np.ufunc, a: Any, b: Any) -> TracedArray:
    a, b = (lifted(each, recorder_of(a, b)) for each in (a, b))
    return ufunc(a[(..., *[None] * b.ndim)], b)


@implements(np.divmod)
def _divmod(a: Any, b: Any) -> tuple[TracedArray, TracedArray]:
    return np.floor_divide(a, b), np.remainder(a, b)


@implements(np.where)
def _where(condition: Any, x: Any = None, y: Any = None) -> TracedArray:
    if x is None or y is None:
        raise unsupported("np.nonzero")
    formula, dtype = Formula.over(condition, x, y), promoted(x, y)
    body = ir.Select(formula.read(condition, BOOL), formula.read(x, dtype), formula.read(y, dtype))
    return formula.map("where", body, dtype)


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> TracedArray:
    given = {"max": min if a_min is None else a_min, "min": max if a_max is None else a_max}
    bounds = {op: bound for op, bound in given.items() if bound is not None}
    formula, dtype = Formula.over(a, *bounds.values()), promoted(a, *bounds.values())
    body = formula.read(a, dtype)
    for op, bound in bounds.items():
        body = operator(op, dtype, body, formula.read(bound, dtype))
    return formula.map("clip", body, dtype)


@implements(np.astype)
def astype(x: TracedArray, dtype: Any, *, copy: bool = True) -> TracedArray:
    target = requested_type(dtype)
    if np.dtype(dtype).itemsize == 8 and x.type != BOOL and target.is_float == x.type.is_float:
        warn(f"Kernels have no {np.dtype(dtype)}: this cast gives {target.numpy}, which holds no more.")
    if target == x.type:
        return copied(x) if copy else x
    return computed_copy(x, "astype", target)


@implements(np.round)
@implements(np.around)
def _round(a: TracedArray, decimals: int = 0) -> TracedArray:
    if not a.type.is_float and decimals >= 0:
        return copied(a)
    formula, dtype = Formula.over(a), float_type(a.type)
    scale = ir.lit(dtype, 10.0 ** abs(decimals))
    there, back = ("mul", "div") if decimals >= 0 else ("div", "mul")
    body = ir.Binop(back, ir.Unop("round", ir.Binop(there, formula.read(a, dtype), scale)), scale)
    return formula.map("round", cast(body, dtype, a.type), a.type)


@implements(np.nan_to_num)
def _nan_to_num(x: TracedArray, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Any:
    if not x.type.is_float:
        return copied(x)
    formula, largest = Formula.over(x), float(np.finfo(x.dtype).max)
    value = formula.read(x, x.type)
    ends = ir.lit(x.type, -largest if neginf is None else neginf), ir.lit(x.type, largest if posinf is None else posinf)
    finite = ir.Select(ir.Unop("is_inf", value), ir.Select(ir.Unop("sign_bit", value), *ends), value)
    return formula.map("nan_to_num", ir.Select(ir.Unop("is_nan", value), ir.lit(x.type, nan), finite), x.type)


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> TracedArray:
    return ((np.abs(a * 1.0 - b) <= atol + rtol * np.abs(b)) & np.isfinite(b)) | (a == b)
