"""IR expressions and memory accesses as WGSL, with the helper functions that they call."""

import math
import re
from collections import ChainMap
from typing import Any, NamedTuple

import numpy as np

from vyrelab.codegen import library
from vyrelab.errors import UnsupportedError
from vyrelab.ir import syntax as ir
from vyrelab.ir.evaluate import fold
from vyrelab.ir.operators import OPERATORS
from vyrelab.ir.program import Program
from vyrelab.ir.types import BOOL, LANES, DType
from vyrelab.ir.typing_rules import result_type
from vyrelab.ir.walk import children, holds, kind_of, walk


class Emitted(NamedTuple):
    """An expression's WGSL, and what the emitter knows of it."""

    text: str
    dtype: DType
    constant: ir.Expr | None = None  # the literal, or the Pack of one, that it folds to
    loose: bool = False  # an operator's text, which needs brackets inside another
    hidden: bool = False  # from the driver's optimiser

    @property
    def tight(self) -> str:
        """The text as an operand."""
        return f"({self.text})" if self.loose else self.text


class Expressions:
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
        self._accessors: dict[tuple[str, str], str] = {}
        self.buffer_names = {buffer.name: self.identifier(buffer.name) for buffer in program.buffers}
        accesses = [each for each in walk(program.body) if isinstance(each, ir.Load | ir.Store | ir.Atomic)]
        self._atomic = {each.buffer for each in accesses if isinstance(each, ir.Atomic)}
        self._narrow = {each.buffer for each in accesses if isinstance(each, ir.Atomic) or not each.wide}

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

    def expression(self, expr: ir.Expr) -> Emitted:
        if isinstance(expr, ir.Var):
            return self.scope[expr.name]
        operands = [self.expression(child) for child in children(expr)]
        dtype = result_type(expr, [operand.dtype for operand in operands], self.program.declared)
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
            case ir.Load():
                return self._load(expr, operands[0], dtype)
            case ir.Atomic():
                return _applied(self._atomic_function(expr), operands, dtype)
            case ir.InvocationId(axis) | ir.WorkgroupId(axis) | ir.LocalId(axis):
                return Emitted(f"{self.builtin(kind_of(type(expr)))}.{'xyz'[axis]}", dtype)
            case ir.SubgroupLocalId() | ir.SubgroupSize():
                return Emitted(self.builtin(kind_of(type(expr))), dtype)
            case ir.Select():
                return self._select(expr, operands[0], operands[1:], dtype)
            case ir.Cast() | ir.Bitcast() if dtype == operands[0].dtype:
                return operands[0]
            case ir.Cast(target) if (special := f"{target}_from_{operands[0].dtype.scalar}") in library.functions():
                return self._call(special, operands, dtype)
            case ir.Cast():
                return self.hidden(_applied(dtype.wgsl, operands, dtype))
            case ir.Pack():
                return _applied(dtype.wgsl, operands, dtype)._replace(hidden=all(each.hidden for each in operands))
            case ir.Bitcast():
                return _applied(f"bitcast<{dtype.wgsl}>", operands, dtype)
            case ir.Fma():
                return _applied("fma", operands, dtype)
            case ir.Lane(_, lane):
                return Emitted(f"{operands[0].tight}.{'xyzw'[lane]}", dtype)
            case ir.SubgroupBallot():
                return Emitted(f"subgroupBallot({operands[0].text}).x", dtype)
            case ir.SubgroupShuffle():
                lane_text = f"{operands[1].tight} % {self.builtin('subgroup_size')}"
                return Emitted(f"subgroupShuffle({operands[0].text}, {lane_text})", dtype)
            case ir.SubgroupAdd():
                return _applied("subgroupAdd", operands, dtype)
        raise AssertionError(f"{expr} cannot run")

    def hidden(self, value: Emitted) -> Emitted:
        """`value`, where the driver's optimiser cannot see that it might be zero.

        NVIDIA's compiler turns 0 * x and 0 / x into 0 wherever it can see the 0, which loses a NaN. So it is shown no
        float that could become one: no constant in a variable or a branch, and no cast.
        """
        if not value.dtype.is_float or value.hidden:
            return value
        return self._call(f"pin_{value.dtype.scalar}", [value], value.dtype)

    def _literal(self, literal: ir.Lit) -> Emitted:
        value, dtype = literal.value, literal.dtype
        if dtype == BOOL:
            return Emitted(str(bool(value)).lower(), dtype, literal)
        if not dtype.is_float:
            return Emitted(f"{dtype.wgsl}({value})" if value < 0 else f"{value}{dtype.suffix}", dtype, literal)
        number = dtype.numpy.type(value)
        if not math.isfinite(value) or (value == 0 and math.copysign(1, value) < 0):
            self.called.add("from_bits")
            return Emitted(f"from_bits({number.view(np.uint32):#x}u)", dtype, literal, hidden=True)
        # The shortest digits can lie past the largest float, or round to another by way of a double.
        shortest = float(str(number))
        exact = abs(shortest) <= float(np.finfo(dtype.numpy).max) and dtype.numpy.type(shortest) == number
        return Emitted(
            f"{str(number) if exact else repr(float(number))}{dtype.suffix}", dtype, literal, loose=value < 0
        )

    def _select(self, select: ir.Select, cond: Emitted, branches: list[Emitted], dtype: DType) -> Emitted:
        yes, no = (self.hidden(each) if each.constant else each for each in branches)
        if not holds(select, ir.Atomic):
            return _applied("select", [no, yes, cond], dtype)
        name = f"choose_{cond.dtype}_{dtype}"  # `select` would evaluate its operands in another order
        parameters = f"c: {cond.dtype.wgsl}, t: {dtype.wgsl}, f: {dtype.wgsl}"
        self.generated[name] = f"fn {name}({parameters}) -> {dtype.wgsl} {{ return select(f, t, c); }}"
        return _applied(name, [cond, yes, no], dtype)

    def _operator(self, expr: ir.Binop | ir.Unop, operands: list[Emitted], dtype: DType) -> Emitted:
        op, scalar = expr.op, operands[0].dtype.scalar
        last = _shared_literal(operands[-1])
        if op in ("mul", "div"):
            operands = [self.hidden(each) if _shared_literal(each) == 0 else each for each in operands]
        if scalar.is_float and op in ("sub", "div") and not any(each.constant for each in operands):
            operands[1] = self._call(f"apart_{scalar}", operands[1:], dtype)  # x - x is not always 0
        # Division by such a constant is already exact.
        exact = bool(last) and (scalar.is_unsigned or (op == "div" and scalar.is_float and _is_power_of_two(last)))
        if f"{op}_{scalar}" in library.functions() and not (exact and op in ("div", "rem")):
            return self._call(f"{op}_{scalar}", operands, dtype)
        spelling = OPERATORS["ne" if (op, scalar) == ("xor", BOOL) else op].wgsl
        if not spelling:
            raise UnsupportedError(f"WGSL has no {op} for {scalar}.", "Convert the operands to float32.")
        if spelling.isidentifier():
            return _applied(spelling, operands, dtype)
        *left, right = (each.tight for each in operands)
        return Emitted(f"{left[0]} {spelling} {right}" if left else spelling + right, dtype, loose=True)

    def _call(self, name: str, operands: list[Emitted], dtype: DType) -> Emitted:
        """A function of the library, lane by lane for vectors."""
        self.called.add(name)
        if dtype.is_vector:
            parameters = dict(zip("ab", operands, strict=False))
            declared = ", ".join(f"{letter}: {each.dtype.wgsl}" for letter, each in parameters.items())
            lanes = ", ".join(f"{name}({', '.join(f'{letter}.{lane}' for letter in parameters)})" for lane in "xyzw")
            name += "x4"
            self.generated[name] = f"fn {name}({declared}) -> {dtype.wgsl} {{\n    return {dtype.wgsl}({lanes});\n}}"
        return _applied(name, operands, dtype)

    # Memory. A buffer is an array of vectors if every access to it is wide, and holds its type's `storage`.

    def is_register(self, buffer: ir.Buffer) -> bool:
        return buffer.access == "private" and buffer.count == 1

    def length(self, buffer: ir.Buffer) -> int:
        return buffer.count if buffer.name in self._narrow else buffer.count // LANES

    def held_type(self, buffer: ir.Buffer) -> DType:
        return buffer.dtype.storage if buffer.name in self._narrow else buffer.dtype.storage.vector

    def element_type(self, buffer: ir.Buffer) -> str:
        held = self.held_type(buffer).wgsl
        return f"atomic<{held}>" if self._is_atomic(buffer) else held

    def write(self, buffer: ir.Buffer, index: str, value: str) -> str:
        place = self._place(buffer, index)
        return f"atomicStore(&{place}, {value});" if self._is_atomic(buffer) else f"{place} = {value};"

    def store(self, store: ir.Store) -> str:
        buffer, index = self.program.declared[store.buffer], self.expression(store.index).text
        value = self.expression(store.value)
        value = _converted(value, value.dtype.storage)
        by_lane = store.wide and buffer.name in self._narrow
        if store.in_range and not by_lane:
            return self.write(buffer, index, value.text)
        writes = [self.write(buffer, f"4u * i + {k}u", f"value[{k}]") for k in range(LANES)]
        body = " ".join(writes) if by_lane else self.write(buffer, "i", "value")
        definition = f"(i: u32, value: {value.dtype.wgsl}) {{\n    if i < {_end(buffer, store.wide)}u {{ {body} }}\n}}"
        return f"{self._accessor('store4' if store.wide else 'store', buffer, definition)}({index}, {value.text});"

    def _load(self, load: ir.Load, index: Emitted, dtype: DType) -> Emitted:
        buffer, stored = self.program.declared[load.buffer], dtype.storage
        by_lane = load.wide and buffer.name in self._narrow
        if load.in_range and not by_lane:
            return _converted(Emitted(self._read(buffer, index.text), stored), dtype)
        lanes = ", ".join(self._read(buffer, f"4u * i + {k}u") for k in range(LANES))
        read = f"{stored.wgsl}({lanes})" if by_lane else self._read(buffer, "i")
        definition = _guarded("", stored, _end(buffer, load.wide), f"found = {read};")
        name = self._accessor("load4" if load.wide else "load", buffer, definition)
        return _converted(_applied(name, [index], stored), dtype)

    def _atomic_function(self, atomic: ir.Atomic) -> str:
        buffer = self.program.declared[atomic.buffer]
        place, dtype = self._place(buffer, "i"), buffer.dtype.wgsl
        parameters, body = f", value: {dtype}", f"found = atomic{atomic.op.title()}(&{place}, value);"
        if atomic.op == "compare_exchange":  # WGSL's may fail for no reason
            parameters += f", expected: {dtype}"
            attempt = f"atomicCompareExchangeWeak(&{place}, expected, value)"
            retry = f"while !seen.exchanged && seen.old_value == expected {{ seen = {attempt}; }}"
            body = f"\n        var seen = {attempt};\n        {retry}\n        found = seen.old_value;\n   "
        return self._accessor(f"atomic_{atomic.op}", buffer, _guarded(parameters, buffer.dtype, buffer.count, body))

    def _accessor(self, action: str, buffer: ir.Buffer, definition: str) -> str:
        """A function for one kind of checked access to one buffer."""
        if (action, buffer.name) not in self._accessors:
            self._accessors[action, buffer.name] = name = self.identifier(f"{action}_{buffer.name}")
            self.generated[name] = f"fn {name}{definition}"
        return self._accessors[action, buffer.name]

    def _is_atomic(self, buffer: ir.Buffer) -> bool:
        return buffer.name in self._atomic

    def _place(self, buffer: ir.Buffer, index: str) -> str:
        return self.buffer_names[buffer.name] + ("" if self.is_register(buffer) else f"[{index}]")

    def _read(self, buffer: ir.Buffer, index: str) -> str:
        place = self._place(buffer, index)
        return f"atomicLoad(&{place})" if self._is_atomic(buffer) else place


def _applied(function: str, operands: list[Emitted], dtype: DType) -> Emitted:
    return Emitted(f"{function}({', '.join(operand.text for operand in operands)})", dtype)


def _converted(value: Emitted, dtype: DType) -> Emitted:
    return value if value.dtype == dtype else _applied(dtype.wgsl, [value], dtype)


def _guarded(parameters: str, dtype: DType, end: int, body: str) -> str:
    """A function of `i` whose `body` sets `found` if that is in range. FXC takes two returns to be divergent."""
    lines = f"var found = {dtype.wgsl}();", f"if i < {end}u {{ {body} }}", "return found;"
    return f"(i: u32{parameters}) -> {dtype.wgsl} {{\n    " + "\n    ".join(lines) + "\n}"


def _end(buffer: ir.Buffer, wide: bool) -> int:
    return buffer.count // LANES if wide else buffer.count


def _lane(constant: Any, position: int) -> ir.Lit:
    return constant.parts[position % len(constant.parts)] if hasattr(constant, "parts") else constant


def _shared_literal(operand: Emitted) -> float | None:
    lanes = {_lane(operand.constant, k) for k in range(LANES)} if operand.constant else set()
    return lanes.pop().value if len(lanes) == 1 else None


def _is_power_of_two(value: float | None) -> bool:
    return value is not None and 1e-30 < abs(value) < 1e30 and abs(math.frexp(value)[0]) == 0.5
