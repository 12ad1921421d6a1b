"""The numbers of a kernel, and what Python's operators mean on them.

A value is either a Python object, known while compiling, or a Number that is computed at run time.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vyrelab.errors import InputError, InputTypeError, VyrelabError
from vyrelab.ir import syntax as ir
from vyrelab.ir.operators import BINARY, FLOAT, PREDICATES, UNARY, WORD
from vyrelab.ir.promotion import MixedSigns, common_type
from vyrelab.ir.types import BOOL, F32, I32, U32, DType, convert, type_list

_SIGN_BLIND = ("add", "sub", "mul", "and", "or", "xor")  # the same bits for i32 and u32
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


@dataclass(frozen=True)
class Number:
    """A number that is computed at run time.

    A `plain` integer comes from literals and ids alone, and takes the type of whatever it meets.
    It is held as u32 until it could be negative, and as i32 from then on, so `(i - 1) % n` is what Python makes it.
    """

    expr: ir.Expr
    dtype: DType
    plain: bool = False
    unsigned: ir.Expr | None = None  # an i32's bits, computed as u32, which leaves `x[i - 1]` with no casts


def number(value: Any) -> Number:
    if isinstance(value, Number):
        return value
    if isinstance(value, bool):
        return Number(ir.Lit(BOOL, value), BOOL)
    if isinstance(value, float):
        return Number(_literal(value, F32), F32)
    if isinstance(value, int):
        dtype = I32 if value < 0 else U32
        return Number(_literal(value, dtype), dtype, plain=value < 2**31)
    raise InputTypeError(f"Expected a number, got {describe(value)}.", "Use a number, or one element of an array.")


def describe(value: Any) -> str:
    if isinstance(value, Number):
        return f"a run-time {value.dtype}"
    return "None" if value is None else f"a value of type {type(value).__name__}"


def constant(value: Any) -> Any:
    """The Python number in a typed literal. Anything else is given back."""
    return value.expr.value if isinstance(value, Number) and isinstance(value.expr, ir.Lit) else value


def cast(value: Any, dtype: DType) -> Number:
    """An explicit conversion."""
    if type(value) in (int, float) and dtype.is_float:
        return Number(_literal(value, dtype), dtype)
    if isinstance(value, float) and dtype in WORD and math.isfinite(value):
        return Number(_literal(int(value), dtype), dtype)
    found = number(value)
    if found.dtype == dtype:
        return replace(found, plain=False)
    if dtype == BOOL:
        return Number(ir.Binop("ne", found.expr, ir.lit(found.dtype, 0)), dtype)
    if found.dtype in WORD and dtype in WORD:
        return _resigned(found, dtype)
    return Number(ir.Cast(dtype, found.expr), dtype)


def assigned(value: Any, dtype: DType, what: str) -> ir.Expr:
    """The conversion that a store makes: any but one that drops a fraction, or turns a number into a bool."""
    if type(value) is int and dtype != BOOL:
        return _literal(value, dtype)
    found = number(value)
    if found.dtype != dtype and (found.dtype.is_float or dtype == BOOL):
        name = BOOL if dtype == BOOL else f"k.{dtype}"
        raise InputTypeError(f"{what} is {dtype}, and cannot take {found.dtype}.", f"Convert it with {name}(...).")
    return cast(found, dtype).expr


def meeting_type(left: Number, right: Number, wrapping: bool = False) -> tuple[DType, bool]:
    """The type that holds both, and whether it is still plain. With `wrapping`, a negative may become a u32."""
    sides = left, right
    weak = [side for side in sides if side.plain and (wrapping or side.dtype.is_unsigned or left.plain == right.plain)]
    try:
        dtype = common_type((side.dtype.numpy for side in sides if side not in weak), (side.dtype for side in weak))
    except MixedSigns:
        cause = "This mixes a u32 with an integer that may be negative."
        raise InputTypeError(cause, f"Choose one type, with {type_list('k.{}(...)', WORD)}.") from None
    return dtype, dtype != BOOL and all(side.plain or side.dtype == BOOL for side in sides)


def binary(op: str, left: Any, right: Any) -> Number:
    """`op` on two values. A comparison of i32 with u32 evaluates its i32 twice, so that must have no effects."""
    fractional = op == "div" or BINARY[op].dtypes == FLOAT or (op == "pow" and isinstance(right, int) and right < 0)
    if fractional or any(isinstance(side, Number) and side.dtype.is_float for side in (left, right)):
        left, right = cast(left, F32), cast(right, F32)
    a, b = number(left), number(right)
    if op in ("shl", "shr"):
        return _shift(op, a, b)
    if op in PREDICATES and {a.dtype, b.dtype} == {I32, U32} and not (a if a.dtype.is_unsigned else b).plain:
        return _exact_comparison(op, a, b) if a.dtype.is_signed else _exact_comparison(_MIRRORED[op], b, a)
    dtype, plain = meeting_type(a, b, wrapping=op in _SIGN_BLIND)
    if dtype == BOOL and dtype not in BINARY[op].dtypes:
        dtype, plain = U32, True
    if dtype not in BINARY[op].dtypes:
        raise _needs_integers(dtype)
    if plain and op == "sub":
        dtype = I32
    if dtype.is_unsigned and isinstance(b.expr, ir.Lit) and b.expr.value:
        op = {"floor_div": "div", "mod": "rem"}.get(op, op)  # the same here, and a single instruction
    expr = ir.Binop(op, cast(a, dtype).expr, cast(b, dtype).expr)
    if plain and dtype == I32 and op in _SIGN_BLIND:
        return Number(expr, dtype, plain, ir.Binop(op, cast(a, U32).expr, cast(b, U32).expr))
    return Number(expr, BOOL) if op in PREDICATES else Number(expr, dtype, plain)


def unary(op: str, operand: Any) -> Number:
    if op == "not" or (op == "bit_not" and number(operand).dtype == BOOL):
        return Number(ir.Unop("not", cast(operand, BOOL).expr), BOOL)
    found = cast(operand, F32) if UNARY[op].dtypes == FLOAT else number(operand)
    if found.dtype == BOOL or (found.plain and op in ("neg", "bit_not")):
        found = Number(cast(found, I32).expr, I32, plain=True)
    if found.dtype not in UNARY[op].dtypes:
        raise _needs_integers(found.dtype)
    return Number(ir.Unop(op, found.expr), BOOL if op in PREDICATES else found.dtype, found.plain)


def select(condition: Any, if_true: Any, if_false: Any) -> Number:
    dtype, plain = meeting_type(number(if_true), number(if_false))
    parts = cast(condition, BOOL), cast(if_true, dtype), cast(if_false, dtype)
    return Number(ir.Select(*(part.expr for part in parts)), dtype, plain)


def integer(value: Any, what: str) -> Number:
    if (found := number(value)).dtype not in WORD:
        raise InputTypeError(f"{what} must be an integer, but is {found.dtype}.", "Use // to divide, or int(...).")
    return found


def _shift(op: str, value: Number, count: Number) -> Number:
    if value.dtype.is_float or count.dtype.is_float:
        raise _needs_integers(value.dtype if value.dtype.is_float else count.dtype)
    dtype = U32 if value.dtype == BOOL else value.dtype
    if isinstance(count.expr, ir.Lit) and count.expr.value not in range(dtype.bits):
        cause = f"A {dtype.bits}-bit integer cannot be shifted by {count.expr.value}."
        raise InputError(cause, f"Shift by 0 to {dtype.bits - 1}.")
    return Number(ir.Binop(op, cast(value, dtype).expr, cast(count, dtype).expr), dtype, value.plain)


def _exact_comparison(op: str, signed: Number, unsigned: Number) -> Number:
    by_bits = ir.Binop(op, cast(signed, U32).expr, unsigned.expr)
    join, sign = ("or", "lt") if op in ("lt", "le", "ne") else ("and", "ge")
    return Number(ir.Binop(join, ir.Binop(sign, signed.expr, ir.lit(I32, 0)), by_bits), BOOL)


def _resigned(found: Number, dtype: DType) -> Number:
    """The same bits in the other integer type."""
    if isinstance(found.expr, ir.Lit):
        expr: ir.Expr = ir.lit(dtype, convert(found.expr.value, dtype))
    else:
        expr = found.unsigned or ir.Cast(dtype, found.expr)
    return Number(expr, dtype, unsigned=found.expr if dtype == I32 else None)


def _literal(value: float, dtype: DType) -> ir.Lit:
    try:
        with np.errstate(over="raise"):
            return ir.lit(dtype, value)
    except ArithmeticError:
        raise InputError(f"{dtype} cannot hold {value}.", "Use a number in range, or another type.") from None


def _needs_integers(got: DType) -> VyrelabError:
    return InputTypeError(f"A bitwise operation needs integers, but got {got}.", "Convert with int(...), or k.bitcast.")
