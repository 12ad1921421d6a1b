"""IR expressions as WGSL, with the helper functions that they call."""

import math
import re
from abc import ABC, abstractmethod
from collections import ChainMap
from typing import Any, NamedTuple

import numpy as np

from vyrelab.codegen import library
from vyrelab.errors import UnsupportedError
from vyrelab.ir import syntax as ir
from vyrelab.ir.evaluate import fold
from vyrelab.ir.numbers import words_of
from vyrelab.ir.operators import OPERATORS
from vyrelab.ir.program import Program
from vyrelab.ir.types import BOOL, F32, F64, I32, I64, LANES, U32, U64, DType
from vyrelab.ir.typing_rules import result_type
from vyrelab.ir.walk import children, holds, kind_of

_LONG = (I64, U64)
_LONG4 = "struct Long4 { @align(16) x: vec2u, y: vec2u, z: vec2u, w: vec2u }"
_STAY_IN_RANGE = frozenset({"min", "max", "and", "or", "xor", "shr", "sign", "copysign", "pin"})


class Emitted(NamedTuple):
    """An expression's WGSL, and what the emitter knows of it."""

    text: str
    dtype: DType
    constant: ir.Expr | None = None  # the literal, or the Pack of one, that it folds to
    loose: bool = False  # an operator's text, which needs brackets inside another
    hidden: bool = False  # from the driver's optimiser
    folds: str = ""  # "add" or "mul", if it shows the driver a constant term or factor

    @property
    def tight(self) -> str:
        """The text as an operand."""
        return f"({self.text})" if self.loose else self.text


class Expressions(ABC):
    """The writer of one program's expressions. It notes the ids and the functions that they use.

    Unless `named`, identifiers are only numbered, so that equal kernels have equal text.
    """

    def __init__(self, program: Program, named: bool) -> None:
        self.program, self.named = program, named
        self.scope: ChainMap[str, Emitted] = ChainMap()  # by IR variable
        self.ids: set[str] = set()
        self.called: set[str] = set()
        self.generated: dict[str, str] = {}
        self._identifiers: set[str] = set()
        self._counts: dict[str, int] = {}

    def identifier(self, name: str) -> str:
        """A new identifier. Ending in "_" or "_2" keeps it clear of WGSL's hundreds of reserved words, and of ours."""
        stem = re.sub(r"[^A-Za-z0-9]+", "_", name.partition("#")[0])[:48].strip("_") if self.named else "n"
        stem = stem if stem[:1].isalpha() else f"v{stem}"
        result = stem if re.search(r"_\d+$", stem) else stem + "_"
        while result in self._identifiers:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            result = f"{stem}_{self._counts[stem]}"
        self._identifiers.add(result)
        return result

    def builtin(self, name: str) -> str:
        """The name of an id, which the function being written must now be given."""
        self.ids.add(name)
        return name

    @abstractmethod
    def access(self, expr: ir.Load | ir.Atomic, operands: list[Emitted], dtype: DType) -> Emitted:
        """An expression that touches memory."""

    def expression(self, expr: ir.Expr) -> Emitted:
        if isinstance(expr, ir.Var):
            return self.scope[expr.name]
        operands = [self.expression(child) for child in children(expr)]
        dtype = result_type(expr, [operand.dtype for operand in operands], self.program.declared)
        if dtype.wgsl == I64.vector.wgsl:
            self.generated[dtype.wgsl] = _LONG4
        # WGSL rejects a constant expression that overflows, so none reaches it.
        constants = [operand.constant for operand in operands if operand.constant]
        if len(constants) == len(operands):
            if isinstance(folded := fold(expr, constants), ir.Lit):
                return self._literal(folded)
            if isinstance(expr, ir.Pack):
                return self._computed(expr, operands, dtype)._replace(constant=ir.Pack(tuple(constants)))
            if isinstance(expr, ir.Lane):
                return self.expression(_lane(constants[0], expr.lane))
            if constants and dtype.is_vector and not isinstance(expr, ir.Load):
                lanes = (fold(expr, [_lane(constant, k) for constant in constants]) for k in range(LANES))
                return self.expression(ir.Pack(tuple(lanes)))
        return self._computed(expr, operands, dtype)

    def _computed(self, expr: ir.Expr, operands: list[Emitted], dtype: DType) -> Emitted:
        match expr:
            case ir.Binop() | ir.Unop():
                return self._operator(expr, operands, dtype)
            case ir.Load() | ir.Atomic():
                return self.access(expr, operands, dtype)
            case ir.InvocationId(axis) | ir.WorkgroupId(axis) | ir.LocalId(axis):
                return Emitted(f"{self.builtin(kind_of(type(expr)))}.{'xyz'[axis]}", dtype)
            case ir.SubgroupLocalId() | ir.SubgroupSize():
                return Emitted(self.builtin(kind_of(type(expr))), dtype)
            case ir.Select():
                return self._select(expr, operands[0], operands[1:], dtype)
            case ir.Cast():
                return self._cast(operands[0], dtype)
            case ir.Pack():
                parts = operands * (LANES // len(operands) if dtype.scalar in _LONG else 1)
                return applied(dtype.wgsl, parts, dtype)._replace(hidden=all(each.hidden for each in operands))
            case ir.Bitcast() if dtype.wgsl == operands[0].dtype.wgsl:
                return Emitted(operands[0].tight, dtype)
            case ir.Bitcast() if dtype.scalar.size > U32.size:
                return self.call("f64_from_words" if dtype.is_float else "words_from_f64", operands, dtype)
            case ir.Bitcast():
                return applied(f"bitcast<{dtype.wgsl}>", operands, dtype)
            case ir.Fma():
                return applied("fma", operands, dtype)
            case ir.Lane(_, lane):
                return Emitted(f"{operands[0].tight}.{'xyzw'[lane]}", dtype)
            case ir.SubgroupBallot():
                return Emitted(f"subgroupBallot({operands[0].text}).x", dtype)
            case ir.SubgroupShuffle():
                lane_text = f"{operands[1].tight} % {self.builtin('subgroup_size')}"
                return Emitted(f"subgroupShuffle({operands[0].text}, {lane_text})", dtype)
            case ir.SubgroupAdd():
                return applied("subgroupAdd", operands, dtype)
        raise AssertionError(f"{expr} cannot run")

    def hidden(self, value: Emitted) -> Emitted:
        """`value`, where the driver's optimiser cannot see that it might be zero.

        NVIDIA's compiler turns 0 * x and 0 / x into 0 wherever it can see the 0, which loses a NaN. So it is shown no
        float that could become one: no constant in a variable or a branch, and no cast.
        """
        if not value.dtype.is_float or value.hidden:
            return value
        return self.call(f"pin_{value.dtype.scalar.register}", [value], value.dtype)

    def _cast(self, value: Emitted, dtype: DType) -> Emitted:
        source, target = value.dtype.scalar.register, dtype.scalar
        if value.dtype == dtype:
            return value
        special = library.function_for("{}_from_{}", target, source)
        if target.is_narrow and not special:
            if source.is_float and not target.is_float:
                value = self._cast(value, I32.shaped_like(dtype))
            return self.call(f"wrap_{target}", [self._cast(value, dtype.register)], dtype)
        if source.wgsl == target.wgsl:
            return Emitted(value.tight, dtype)
        if special:
            converted = self.call(special, [value], dtype)
            return converted if source.is_float else self.hidden(converted)
        return self.hidden(applied(dtype.wgsl, [value], dtype))

    def _literal(self, literal: ir.Lit) -> Emitted:
        value, dtype, held = literal.value, literal.dtype, literal.dtype.register
        if dtype == BOOL:
            return Emitted(str(bool(value)).lower(), dtype, literal)
        number = held.numpy.type(dtype.numpy.type(value))
        if dtype in _LONG:
            return Emitted("vec2u({}u, {}u)".format(*words_of(literal)), dtype, literal)
        if not dtype.is_float:
            return Emitted(f"{held.wgsl}({value})" if value < 0 else f"{value}{held.suffix}", dtype, literal)
        if not math.isfinite(value) or (value == 0 and math.copysign(1, value) < 0):
            self.called.add(name := "from_bits" if held == F32 else "f64_from_bits")
            words = ", ".join(f"{word:#x}u" for word in words_of(literal))
            return Emitted(f"{name}({words})", dtype, literal, hidden=True)
        # The shortest digits can lie past the largest float, or round to another by way of a double.
        shortest = float(str(number))
        exact = abs(shortest) <= float(np.finfo(held.numpy).max) and held.numpy.type(shortest) == number
        return Emitted(f"{str(number) if exact else repr(float(number))}{held.suffix}", dtype, literal, loose=value < 0)

    def _select(self, select: ir.Select, cond: Emitted, branches: list[Emitted], dtype: DType) -> Emitted:
        yes, no = (self.hidden(each) if each.constant else each for each in branches)
        if dtype.wgsl == I64.vector.wgsl:
            return self.call("select", [no, yes, cond], dtype, f"select_long4_by_{cond.dtype}")
        if not holds(select, ir.Atomic):
            return applied("select", [no, yes, cond], dtype)
        name = f"choose_{cond.dtype}_{dtype}"  # `select` would evaluate its operands in another order
        parameters = f"c: {cond.dtype.wgsl}, t: {dtype.wgsl}, f: {dtype.wgsl}"
        self.generated[name] = f"fn {name}({parameters}) -> {dtype.wgsl} {{ return select(f, t, c); }}"
        return applied(name, [cond, yes, no], dtype)

    def _operator(self, expr: ir.Binop | ir.Unop, operands: list[Emitted], dtype: DType) -> Emitted:
        op = expr.op
        operands, folds = self._unfoldable(op, operands) if dtype.is_float else (operands, "")
        result = self._in_register(op, operands, dtype)
        if dtype.is_narrow and op not in _STAY_IN_RANGE:
            return self.call(f"wrap_{dtype.scalar}", [result], dtype)
        return result._replace(folds=folds)

    def _unfoldable(self, op: str, operands: list[Emitted]) -> tuple[list[Emitted], str]:
        """The operands, with a constant hidden where a driver would fold it into an earlier one, and what they leave
        to fold. Drivers rewrite (x + a) + b, (x + a) * b and (x * a) * b, although each rounds twice.
        """
        if op not in ("add", "sub", "mul", "div"):
            return operands, ""
        own = "add" if op in ("add", "sub") else "mul"
        earlier = {each.folds for each in operands} & {"add", own}
        if op == "mul" and operands[0].dtype.scalar == F64:  # NVIDIA regroups these, constant or not
            return [self.hidden(each) if each.folds or each.constant else each for each in operands], own
        if not any(each.constant for each in operands):
            return operands, own if own in earlier else ""
        if "mul" in earlier and not all(2**-40 < abs(_shared_literal(each) or 1) < 2**40 for each in operands):
            return [self.hidden(each) for each in operands], ""  # even hidden, two factors may be taken together
        if earlier:
            return [self.hidden(each) if each.constant else each for each in operands], ""
        return operands, own

    def _in_register(self, op: str, operands: list[Emitted], dtype: DType) -> Emitted:
        scalar = operands[0].dtype.scalar.register
        last = _shared_literal(operands[-1])
        if op in ("add", "sub", "mul", "div"):  # a driver takes 0 - x for -x, too
            operands = [self.hidden(each) if _shared_literal(each) == 0 else each for each in operands]
        if scalar.is_float and op in ("sub", "div") and not any(each.constant for each in operands):
            operands[1] = self.call(f"apart_{scalar}", operands[1:], dtype)  # x - x is not always 0
        # Division by such a constant is already exact.
        exact = bool(last) and (scalar == U32 or (op == "div" and scalar.is_float and _is_power_of_two(last)))
        if (function := library.function_for(op + "_{}", scalar)) and not (exact and op in ("div", "rem")):
            return self.call(function, operands, dtype)
        spelling = OPERATORS["ne" if (op, scalar) == ("xor", BOOL) else op].wgsl
        if not spelling:
            raise UnsupportedError(f"WGSL has no {op} for {scalar}.", "Convert the operands to float32.")
        if spelling.isidentifier():
            return applied(spelling, operands, dtype)
        *left, right = (each.tight for each in operands)
        return Emitted(f"{left[0]} {spelling} {right}" if left else spelling + right, dtype, loose=True)

    def call(self, name: str, operands: list[Emitted], dtype: DType, for_vectors: str = "") -> Emitted:
        """A function of the library, lane by lane for vectors."""
        self.called.add(name)
        if not dtype.is_vector:
            return applied(name, operands, dtype)
        parameters = {letter: each.dtype for letter, each in zip("abc", operands, strict=False)}
        declared = ", ".join(f"{letter}: {each.wgsl}" for letter, each in parameters.items())
        arguments = ", ".join(f"{letter}.{{0}}" if each.is_vector else letter for letter, each in parameters.items())
        lanes, wide = ", ".join(f"{name}({arguments.format(lane)})" for lane in "xyzw"), for_vectors or f"{name}x4"
        self.generated[wide] = f"fn {wide}({declared}) -> {dtype.wgsl} {{\n    return {dtype.wgsl}({lanes});\n}}"
        return applied(wide, operands, dtype)


def applied(function: str, operands: list[Emitted], dtype: DType) -> Emitted:
    return Emitted(f"{function}({', '.join(operand.text for operand in operands)})", dtype)


def _lane(constant: Any, position: int) -> ir.Lit:
    return constant.parts[position % len(constant.parts)] if hasattr(constant, "parts") else constant


def _shared_literal(operand: Emitted) -> float | None:
    lanes = {_lane(operand.constant, k) for k in range(LANES)} if operand.constant else set()
    return lanes.pop().value if len(lanes) == 1 else None


def _is_power_of_two(value: float | None) -> bool:
    return value is not None and 1e-30 < abs(value) < 1e30 and abs(math.frexp(value)[0]) == 0.5
