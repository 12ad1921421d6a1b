"""Ufuncs, and the other calls that work element by element."""

import builtins
import math
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from vyrelab.errors import InputError
from vyrelab.frontend.numpy.dispatch import CALLS, implements, name_of, stand_ins, unsupported
from vyrelab.frontend.numpy.formula import (
    Formula,
    Operation,
    cast,
    common_type,
    computed_copy,
    copied,
    dtype_of,
    is_number,
    lifted,
    operator,
    promoted,
    recorder_of,
    remembered,
)
from vyrelab.frontend.numpy.recorder import refusal
from vyrelab.frontend.numpy.traced_array import TracedArray
from vyrelab.ir import syntax as ir
from vyrelab.ir.operators import BY_UFUNC, PREDICATES
from vyrelab.ir.types import BOOL, F16, F32, I64, U32, U64, DType

Expansion = Callable[..., ir.Expr]  # (the operands' type, the operands...) -> the result


_NEGATIVE_POWER = "Integers cannot be raised to negative powers.", "Convert the base to float32."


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
        unsigned = U64 if t.size == U64.size else U32
        within = ir.Binop("lt", ir.Cast(unsigned, places), ir.lit(unsigned, t.bits))
        return ir.Select(within, ir.Binop(op, x, places), beyond)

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
        raise refusal(InputError, *_NEGATIVE_POWER)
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


def _expit(t: DType, x: ir.Expr) -> ir.Expr:
    return ir.Binop("div", ir.lit(t, 1), ir.Binop("add", ir.lit(t, 1), ir.Unop("exp", ir.Unop("neg", x))))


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
    np.conjugate: lambda t, x: x,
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
SPECIAL: dict[str, Expansion] = {"erf": _direct("erf"), "erfc": _direct("erfc"), "expit": _expit}  # of scipy.special


@lru_cache(maxsize=1024)
def _resolved(ufunc: np.ufunc, types: tuple[Any, ...], dtype: Any) -> tuple[np.dtype[Any], ...]:
    """The types that NumPy converts the operands to, and that of the result."""
    signature = {} if dtype is None else {"signature": (*[None] * ufunc.nin, np.dtype(dtype))}
    return ufunc.resolve_dtypes((*types, None), **signature)  # type: ignore[arg-type]


@implements("__call__")
def _call(ufunc: np.ufunc, *inputs: Any, out: Any = None, where: Any = True, dtype: Any = None) -> TracedArray:
    if len(inputs) > ufunc.nin:
        return _call(ufunc, *inputs[: ufunc.nin], out=inputs[ufunc.nin :], where=where, dtype=dtype)
    if where is not True and out is None:
        raise unsupported(f"{name_of(ufunc)} with where= but no out=", "Use np.where(condition, a, b).")
    recorder = recorder_of(inputs, out, where)
    inputs = inputs if stand_ins(inputs) else (lifted(inputs[0], recorder), *inputs[1:])
    operation = remembered(_applied, ufunc, dtype, *inputs)
    result = TracedArray.holding(recorder, operation.record(recorder, operation.op.shape))
    if out is None:
        return result
    old = out[0] if isinstance(out, tuple) else out
    return CALLS["out"](old, result if where is True else _where(where, result, lifted(old, recorder)))


def _applied(ufunc: np.ufunc, dtype: Any, *inputs: Any) -> Operation:
    expansion = UFUNCS.get(ufunc) or (SPECIAL.get(ufunc.__name__) if _is_scipys(ufunc) else None)
    if expansion is None:
        raise unsupported(name_of(ufunc))
    types: Any = tuple(type(each) if type(each) in (int, float) else dtype_of(each) for each in inputs)
    loop = _resolved(ufunc, types, dtype)
    formula = Formula.over(*inputs)
    given, wanted = (formula.recorder.type_for(each) for each in (bool if ufunc in _LOGICAL else loop[0], loop[-1]))
    if not (ufunc in _COMPARISONS and not given.is_float and (body := _compared(ufunc, inputs, loop, formula))):
        operands = [formula.read(each, given) for each in inputs]
        if ufunc is np.power and given.is_signed and not is_number(inputs[1]):
            formula.require(ir.Binop("ge", operands[1], ir.lit(given, 0)), *_NEGATIVE_POWER)
        if given == F16:  # which NumPy computes in float32, and rounds once
            wide = (ir.lit(F32, each.value) if isinstance(each, ir.Lit) else ir.Cast(F32, each) for each in operands)
            body = ir.Cast(wanted, expansion(F32, *wide))
        else:
            body = expansion(given, *operands)
    return formula.operation(formula.op(ufunc.__name__, "map", wanted, body))


def _is_scipys(ufunc: np.ufunc) -> bool:
    return getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc


def _compared(ufunc: np.ufunc, inputs: tuple[Any, ...], loop: tuple[Any, ...], formula: Formula) -> ir.Expr | None:
    """The body of a comparison of integers that no one type holds, if it is one."""
    numbers = [each for each in inputs if type(each) is int]
    if numbers and loop[0].kind in "iu" and not np.iinfo(loop[0]).min <= numbers[0] <= np.iinfo(loop[0]).max:
        return ir.Lit(BOOL, bool(ufunc(*((1 if each > 0 else -1) if type(each) is int else 0 for each in inputs))))
    if loop[0] == loop[1]:
        return None
    unsigned = [each.kind == "u" for each in loop[:2]]
    negative = ir.Binop("lt", formula.read(inputs[unsigned.index(False)], I64), ir.lit(I64, 0))
    as_unsigned = UFUNCS[ufunc](U64, *(formula.read(each, U64) for each in inputs))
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
        raise unsupported("np.where with one argument", "Keep the mask, and use np.where(mask, a, b).")
    formula = Formula.over(condition, x, y)
    dtype = common_type(formula.recorder, x, y)
    body = ir.Select(formula.read(condition, BOOL), formula.read(x, dtype), formula.read(y, dtype))
    return formula.map("where", body, dtype)


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    given = {"max": min if a_min is None else a_min, "min": max if a_max is None else a_max}
    bounds = {op: bound for op, bound in given.items() if bound is not None}
    formula, dtype = Formula.over(a, *bounds.values()), promoted(a, *bounds.values())
    body = formula.read(a, dtype)
    for op, bound in bounds.items():
        if type(bound) is int and dtype.numpy.kind in "iu":  # one that no element could pass is no bound
            bound = builtins.max(bound, dtype.bounds[0]) if op == "max" else builtins.min(bound, dtype.bounds[1])
        body = operator(op, dtype, body, formula.read(bound, dtype))
    result = formula.map("clip", body, dtype)
    return result if out is None else CALLS["out"](out, result)


@implements(np.astype)
def astype(x: TracedArray, dtype: Any, *, copy: bool = True) -> TracedArray:
    """Between float32 and a float64 that runs as float32, it copies where it is sure that NumPy would."""
    was_narrowed = x.storage.is_narrowed if x.recorder.has_narrowed else False
    target = x.recorder.type_for(dtype)
    narrows = target.numpy.itemsize < np.dtype(dtype).itemsize
    is_narrowed = None if dtype is target.numpy else narrows  # that may be the `.dtype` of either
    if target == x.type and not copy and {was_narrowed, is_narrowed} != {False, True}:
        return x
    result = copied(x) if target == x.type else computed_copy(x, "astype", target)
    result.storage.is_narrowed = is_narrowed
    return result


def _as_scalar_type(dtype: type, x: TracedArray) -> TracedArray:
    return astype(x, dtype)


for _dtype in {*np.sctypeDict.values()}:
    if issubclass(_dtype, np.bool_ | np.integer | np.floating):
        implements(_dtype, _dtype)(_as_scalar_type)


@implements(np.round)
@implements(np.around)
def _round(a: TracedArray, decimals: int = 0) -> TracedArray:
    if a.type == BOOL:
        raise unsupported("np.round of bools")
    if not a.type.is_float:
        return copied(a) if decimals >= 0 else _to_multiple(a, 10**-decimals)
    formula, scale = Formula.over(a), ir.lit(a.type, 10.0 ** abs(decimals))
    there, back = ("mul", "div") if decimals >= 0 else ("div", "mul")
    scaled = ir.Unop("pin", ir.Binop(there, formula.read(a, a.type), scale))
    return formula.map("round", ir.Binop(back, ir.Unop("round", scaled), scale), a.type)


def _to_multiple(a: TracedArray, unit: int) -> TracedArray:
    """Integers at the nearest multiple of `unit`, with a tie going to the even one."""
    formula, wide = Formula.over(a), U64 if a.type == U64 else I64
    value, step, half, one = formula.read(a, wide), *(formula.read(n, wide) for n in (unit, unit // 2, 1))
    below, rest = ir.Binop("floor_div", value, step), ir.Binop("mod", value, step)
    up = ir.Binop("gt", ir.Binop("add", rest, ir.Binop("and", below, one)), half)
    return formula.map(
        "round", cast(ir.Binop("mul", ir.Binop("add", below, ir.Cast(wide, up)), step), wide, a.type), a.type
    )


@implements(np.real)
def _real(val: TracedArray) -> TracedArray:
    return val


@implements(np.imag)
def _imag(val: TracedArray) -> TracedArray:
    return np.broadcast_to(np.zeros_like(val), val.shape)  # type: ignore[return-value]


@implements(np.nan_to_num)
def _nan_to_num(x: TracedArray, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if not copy and not x._is_scalar:
        return CALLS["out"](x, _nan_to_num(x, True, nan, posinf, neginf))
    if not x.type.is_float:
        return copied(x)
    formula, largest = Formula.over(x), float(np.finfo(x.dtype).max)
    value = formula.read(x, x.type)
    ends = ir.lit(x.type, -largest if neginf is None else neginf), ir.lit(x.type, largest if posinf is None else posinf)
    finite = ir.Select(ir.Unop("is_inf", value), ir.Select(ir.Unop("sign_bit", value), *ends), value)
    return formula.map("nan_to_num", ir.Select(ir.Unop("is_nan", value), ir.lit(x.type, nan), finite), x.type)


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> TracedArray:
    b = b if is_number(b) else lifted(b, recorder_of(a, b, rtol, atol))
    b = b if dtype_of(b).kind == "f" else b * 1.0
    close = ((np.abs(np.subtract(a, b)) <= atol + rtol * abs(b)) & np.isfinite(b)) | np.equal(a, b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close
