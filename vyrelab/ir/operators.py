"""One table of what each unary and binary operator means in NumPy and in WGSL."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from vyrelab.ir.types import BASIC, BOOL, DTYPES, DType

ANY = frozenset(DTYPES.values())
NUMBER = ANY - {BOOL}
FLOAT = frozenset(dtype for dtype in ANY if dtype.is_float)
INTEGER = NUMBER - FLOAT
BITS = INTEGER | {BOOL}
WORD = INTEGER & BASIC


class Operator(NamedTuple):
    """An operator on operands of one type, which is also the result's unless the operator is in PREDICATES.

    `wgsl` is a symbol or a built-in function. A function `NAME_TYPE` of codegen's library takes its place.
    """

    dtypes: frozenset[DType]
    numpy: Callable[..., Any]
    wgsl: str = ""
    work: int = 1  # roughly, instructions


def _divide(a: Any, b: Any) -> Any:
    """Division as in WGSL: integers round towards zero, and a / 0 is a."""
    if a.dtype.kind == "f":
        return a / b
    return np.where(b == 0, a, np.floor_divide(a - np.fmod(a, b), b))


def _integer_safe_power(a: Any, b: Any) -> Any:
    """A power that truncates for a negative integer exponent, where NumPy raises and a kernel cannot."""
    if a.dtype.kind != "i":
        return np.power(a, b)
    return np.where(b < 0, np.where(np.abs(a) == 1, np.power(a, b & 1), 0), np.power(a, np.maximum(b, 0)))


def _popcount(a: Any) -> Any:
    """The number of set bits. NumPy counts those of a signed integer's absolute value."""
    return np.bitwise_count(a.astype(f"u{a.itemsize}")).astype(a.dtype)


def _special(name: str) -> Callable[[Any], Any]:
    """A function of SciPy's, which takes a while to import."""
    return lambda a: getattr(import_module("scipy.special"), name)(a).astype(a.dtype)


def _shift(shift: np.ufunc) -> Callable[[Any, Any], Any]:
    """A shift whose count wraps at the width of the register."""
    return lambda a, b: shift(a, b & (63 if a.itemsize == 8 else 31))


UNARY = {
    "neg": Operator(NUMBER, np.negative, "-"),
    "abs": Operator(NUMBER, np.abs, "abs"),
    "sign": Operator(NUMBER, np.sign, "sign", 4),
    "not": Operator(frozenset({BOOL}), np.logical_not, "!"),
    "bit_not": Operator(INTEGER, np.invert, "~"),
    "popcount": Operator(WORD, _popcount, "countOneBits"),
    "floor": Operator(FLOAT, np.floor, "floor"),
    "ceil": Operator(FLOAT, np.ceil, "ceil"),
    "trunc": Operator(FLOAT, np.trunc, "trunc"),
    "round": Operator(FLOAT, np.rint, "round"),
    "sqrt": Operator(FLOAT, np.sqrt, "sqrt", 4),
    "cbrt": Operator(FLOAT, np.cbrt, work=20),
    "exp": Operator(FLOAT, np.exp, "exp", 8),
    "exp2": Operator(FLOAT, np.exp2, "exp2", 4),
    "expm1": Operator(FLOAT, np.expm1, work=14),
    "log": Operator(FLOAT, np.log, work=16),
    "log2": Operator(FLOAT, np.log2, work=16),
    "log10": Operator(FLOAT, np.log10, work=16),
    "log1p": Operator(FLOAT, np.log1p, work=16),
    "sin": Operator(FLOAT, np.sin, work=16),
    "cos": Operator(FLOAT, np.cos, work=16),
    "tan": Operator(FLOAT, np.tan, work=36),
    "asin": Operator(FLOAT, np.arcsin, work=36),
    "acos": Operator(FLOAT, np.arccos, work=36),
    "atan": Operator(FLOAT, np.arctan, work=24),
    "sinh": Operator(FLOAT, np.sinh, work=24),
    "cosh": Operator(FLOAT, np.cosh, work=12),
    "tanh": Operator(FLOAT, np.tanh, work=14),
    "asinh": Operator(FLOAT, np.arcsinh, work=32),
    "acosh": Operator(FLOAT, np.arccosh, work=32),
    "atanh": Operator(FLOAT, np.arctanh, work=24),
    "erf": Operator(FLOAT, _special("erf"), work=28),
    "erfc": Operator(FLOAT, _special("erfc"), work=36),
    "is_nan": Operator(FLOAT, np.isnan, work=2),
    "is_inf": Operator(FLOAT, np.isinf, work=2),
    "is_finite": Operator(FLOAT, np.isfinite, work=2),
    "sign_bit": Operator(FLOAT, np.signbit),
    # The identity, hidden from the driver's optimiser, so that every use sees the same rounded bits.
    "pin": Operator(FLOAT, lambda a: a),
}

BINARY = {
    "add": Operator(NUMBER, np.add, "+"),
    "sub": Operator(NUMBER, np.subtract, "-"),
    "mul": Operator(NUMBER, np.multiply, "*"),
    "div": Operator(NUMBER, _divide, "/", 8),
    "rem": Operator(NUMBER, np.fmod, "%", 16),
    "floor_div": Operator(NUMBER, np.floor_divide, work=24),
    "mod": Operator(NUMBER, np.mod, work=20),
    "pow": Operator(NUMBER, _integer_safe_power, work=24),
    "min": Operator(NUMBER, np.minimum, "min", 4),
    "max": Operator(NUMBER, np.maximum, "max", 4),
    "atan2": Operator(FLOAT, np.arctan2, work=32),
    "hypot": Operator(FLOAT, np.hypot, work=16),
    "copysign": Operator(FLOAT, np.copysign),
    "and": Operator(BITS, np.bitwise_and, "&"),
    "or": Operator(BITS, np.bitwise_or, "|"),
    "xor": Operator(BITS, np.bitwise_xor, "^"),
    "shl": Operator(INTEGER, _shift(np.left_shift)),
    "shr": Operator(INTEGER, _shift(np.right_shift)),
    "lt": Operator(NUMBER, np.less, "<"),
    "le": Operator(NUMBER, np.less_equal, "<="),
    "gt": Operator(NUMBER, np.greater, ">"),
    "ge": Operator(NUMBER, np.greater_equal, ">="),
    "eq": Operator(ANY, np.equal, "=="),
    "ne": Operator(ANY, np.not_equal, "!="),
}

OPERATORS = UNARY | BINARY
BY_UFUNC: dict[Any, str] = {row.numpy: op for op, row in OPERATORS.items() if isinstance(row.numpy, np.ufunc)}
BY_UFUNC |= {np.divide: "div", np.fabs: "abs"}
PREDICATES = frozenset({"lt", "le", "gt", "ge", "eq", "ne", "is_nan", "is_inf", "is_finite", "sign_bit"})
ATOMICS = frozenset({"add", "or", "and", "xor", "min", "max", "exchange", "compare_exchange"})
REDUCERS = frozenset({"add", "mul", "min", "max", "and", "or", "xor"})


def identity(reducer: str, dtype: DType) -> float:
    """The value that `reducer` leaves any other unchanged with."""
    if reducer in ("min", "max"):
        low, high = dtype.bounds
        return high if reducer == "min" else low
    if reducer == "and" and dtype != BOOL:
        return -1 if dtype.is_signed else dtype.bounds[1]
    return 1 if reducer in ("mul", "and") else 0
