"""IR expressions and memory accesses as WGSL, with the helper functions that they call."""

from __future__ import annotations

import math
import re
from collections import ChainMap
from typing import Any, NamedTuple

import numpy as np

from vyrelab.codegen import library
from vyrelab.ir import program as ir
from vyrelab.ir.evaluate import fold
from vyrelab.ir.operators import OPERATORS
from vyrelab.ir.types import LANES, is_vector, scalar_of, shaped_like
from vyrelab.ir.typing_rules import result_type
from vyrelab.ir.walk import children, holds, kind_of, walk


class Emitted(NamedTuple):
    text: str
    dtype: str
    constant: ir.Expr | None = None  # the literal, or the Pack of one, that it folds to


def wgsl_type(dtype: str) -> str:
    if not is_vector(dtype):
        return dtype
    return "vec4<bool>" if dtype == "boolx4" else f"vec4{dtype[0]}"


def bare(text: str) -> str:
    """Without its outer brackets. Only an operator's text starts with one, and that one closes last."""
    return text[1:-1] if text.startswith("(") else text


class Expressions:
    def __init__(self, program: ir.Program) -> None:
        self.program = program
        self.scope: ChainMap[str, tuple[str, str]] = ChainMap()  # IR variable -> identifier and type
        self.identifiers: dict[str, None] = {}
        self.called: set[str] = set()
        self.generated: dict[str, str] = {}
        self._counts: dict[str, int] = {}
        self._accessors: dict[tuple[str, str], str] = {}
        self.buffer_names = {buffer.name: self.identifier(buffer.name) for buffer in program.buffers}
        accesses = [each for each in walk(program.body) if isinstance(each, ir.Load | ir.Store | ir.Atomic)]
        self._atomic = {each.buffer for each in accesses if isinstance(each, ir.Atomic)}
        self._narrow = {each.buffer for each in accesses if isinstance(each, ir.Atomic) or not each.wide}

    def identifier(self, name: str) -> str:
        """Ending in "_" or "_2" keeps any name clear of WGSL's hundreds of reserved words, and of our own."""
        stem = re.sub(r"[^A-Za-z0-9]+", "_", name.partition("#")[0])[:48].strip("_")
        stem = stem if stem[:1].isalpha() else f"v{stem}"
        result = stem if re.search(r"_\d+$", stem) else stem + "_"
        while result in self.identifiers:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            result = f"{stem}_{self._counts[stem]}"
        self.identifiers[result] = None
        return result

    def text(self, expr: ir.Expr) -> str:
        return bare(self.expression(expr).text)

    def expression(self, expr: ir.Expr) -> Emitted:
        if isinstance(expr, ir.Var):
            return Emitted(*self.scope[expr.name])
        operands = [self.expression(child) for child in children(expr)]
        dtype = result_type(expr, [operand.dtype for operand in operands], self.program._buffers)
        # WGSL rejects a constant expression that overflows, so none reaches it.
        constants = [operand.constant for operand in operands if operand.constant]
        if len(constants) == len(operands):
            if isinstance(folded := fold(expr, constants), ir.Lit):
                return Emitted(self._literal(folded), dtype, folded)
            if isinstance(expr, ir.Pack):
                return Emitted(self._text(expr, operands, dtype), dtype, ir.Pack(tuple(constants)))
            if isinstance(expr, ir.Lane):
                return self.expression(_lane(constants[0], expr.lane))
            if constants and is_vector(dtype) and not isinstance(expr, ir.Load):
                lanes = (fold(expr, [_lane(constant, k) for constant in constants]) for k in range(LANES))
                return self.expression(ir.Pack(tuple(lanes)))
        return Emitted(self._text(expr, operands, dtype), dtype)

    def _text(self, expr: ir.Expr, operands: list[Emitted], dtype: str) -> str:
        arguments = [bare(operand.text) for operand in operands]
        match expr:
            case ir.Binop() | ir.Unop():
                return self._operator(expr, operands, dtype)
            case ir.Load():
                return self._load(expr, arguments[0], dtype)
            case ir.Atomic():
                return f"{self._atomic_function(expr)}({', '.join(arguments)})"
            case ir.InvocationId(axis) | ir.WorkgroupId(axis) | ir.LocalId(axis):
                return f"{kind_of(type(expr))}.{'xyz'[axis]}"
            case ir.SubgroupLocalId() | ir.SubgroupSize():
                return kind_of(type(expr))
            case ir.Select() if any(each.constant and each.dtype.startswith("f32") for each in operands):
                branches = (
                    self.hidden(each)._replace(constant=None) if each.constant else each for each in operands[1:]
                )
                return self._text(expr, [operands[0], *branches], dtype)
            case ir.Select() if holds(expr, ir.Atomic):  # `select` would evaluate its operands in another order
                name, value = f"choose_{operands[0].dtype}_{dtype}", wgsl_type(dtype)
                parameters = f"c: {wgsl_type(operands[0].dtype)}, t: {value}, f: {value}"
                self.generated[name] = f"fn {name}({parameters}) -> {value} {{ return select(f, t, c); }}"
                return f"{name}({', '.join(arguments)})"
            case ir.Select():
                return f"select({', '.join(reversed(arguments))})"
            case ir.Cast() | ir.Bitcast() if dtype == operands[0].dtype:
                return operands[0].text
            case ir.Cast(target) if scalar_of(operands[0].dtype) == "f32":
                return self._call(f"{target}_from_f32", operands, dtype)
            case ir.Cast():
                return self.hidden(Emitted(f"{wgsl_type(dtype)}({arguments[0]})", dtype)).text
            case ir.Pack():
                return f"{wgsl_type(dtype)}({', '.join(arguments)})"
            case ir.Bitcast():
                return f"bitcast<{wgsl_type(dtype)}>({arguments[0]})"
            case ir.Fma():
                return f"fma({', '.join(arguments)})"
            case ir.Lane(_, lane):
                text = operands[0].text + "." + "xyzw"[lane]
                return f"({text})" if text.startswith("(") else text
            case ir.SubgroupBallot():
                return f"subgroupBallot({arguments[0]}).x"
            case ir.SubgroupShuffle():
                return f"subgroupShuffle({arguments[0]}, {operands[1].text} % subgroup_size)"
            case ir.SubgroupAdd():
                return f"subgroupAdd({arguments[0]})"
        raise AssertionError(f"{expr} cannot run")

    def hidden(self, value: Emitted) -> Emitted:
        """NVIDIA's compiler turns 0 * x and 0 / x into 0 wherever it can see the 0, which loses a NaN.

        So it is shown no float that could become one: no constant in a variable or a branch, and no cast.
        """
        if scalar_of(value.dtype) != "f32" or "from_bits(" in value.text[:16]:
            return value
        return Emitted(self._call("pin_f32", [value], value.dtype), value.dtype)

    def _literal(self, literal: ir.Lit) -> str:
        value = literal.value
        if literal.dtype == "bool":
            return str(bool(value)).lower()
        if literal.dtype != "f32":
            return f"i32({value})" if value < 0 else f"{value}{literal.dtype[0]}"
        if not math.isfinite(value) or (value == 0 and math.copysign(1, value) < 0):
            self.called.add("from_bits")
            return f"from_bits({np.float32(value).view(np.uint32):#x}u)"
        return f"({np.float32(value)!s}f)" if value < 0 else f"{np.float32(value)!s}f"

    def _operator(self, expr: ir.Binop | ir.Unop, operands: list[Emitted], dtype: str) -> str:
        op, scalar = expr.op, scalar_of(operands[0].dtype)
        last = _shared_literal(operands[-1])
        if op in ("mul", "div"):
            operands = [self.hidden(each) if _shared_literal(each) == 0 else each for each in operands]
        if scalar == "f32" and op in ("sub", "div") and not any(each.constant for each in operands):
            operands[1] = Emitted(self._call("apart_f32", operands[1:], dtype), dtype)  # x - x is not always 0
        # Division by such a constant is already exact.
        exact = bool(last) and (scalar == "u32" or (op == "div" and scalar == "f32" and _is_power_of_two(last)))
        if f"{op}_{scalar}" in library.functions() and not (exact and op in ("div", "rem")):
            return self._call(f"{op}_{scalar}", operands, dtype)
        template = OPERATORS["ne" if (op, scalar) == ("xor", "bool") else op].wgsl
        return template.format(*(each.text if template[0] == "(" else bare(each.text) for each in operands))

    def _call(self, name: str, operands: list[Emitted], dtype: str) -> str:
        self.called.add(name)
        if is_vector(dtype):
            parameters = dict(zip("ab", operands, strict=False))
            declared = ", ".join(f"{letter}: {wgsl_type(each.dtype)}" for letter, each in parameters.items())
            lanes = ", ".join(f"{name}({', '.join(f'{letter}.{lane}' for letter in parameters)})" for lane in "xyzw")
            name, result = name + "x4", wgsl_type(dtype)
            self.generated[name] = f"fn {name}({declared}) -> {result} {{\n    return {result}({lanes});\n}}"
        return f"{name}({', '.join(bare(operand.text) for operand in operands)})"

    # Memory. A buffer is an array of vectors if every access to it is wide, and a bool is stored as a u32.

    def is_register(self, buffer: ir.Buffer) -> bool:
        return buffer.access == "private" and buffer.count == 1

    def length(self, buffer: ir.Buffer) -> int:
        return buffer.count if buffer.name in self._narrow else buffer.count // LANES

    def element_type(self, buffer: ir.Buffer) -> str:
        stored = "u32" if buffer.dtype == "bool" else buffer.dtype
        if self._is_atomic(buffer):
            return f"atomic<{stored}>"
        return stored if buffer.name in self._narrow else wgsl_type(stored + "x4")

    def write(self, buffer: ir.Buffer, index: str, value: str) -> str:
        place = self._place(buffer, index)
        return f"atomicStore(&{place}, {value});" if self._is_atomic(buffer) else f"{place} = {value};"

    def store(self, store: ir.Store) -> str:
        buffer, index = self.program._buffers[store.buffer], self.text(store.index)
        value, dtype, _ = self.expression(store.value)
        stored = wgsl_type(shaped_like("u32", dtype) if buffer.dtype == "bool" else dtype)
        value = f"{stored}({bare(value)})" if buffer.dtype == "bool" else bare(value)
        by_lane = store.wide and buffer.name in self._narrow
        if store.in_range and not by_lane:
            return self.write(buffer, index, value)
        writes = [self.write(buffer, f"4u * i + {k}u", f"value[{k}]") for k in range(LANES)]
        body = " ".join(writes) if by_lane else self.write(buffer, "i", "value")
        definition = f"(i: u32, value: {stored}) {{\n    if i < {_end(buffer, store.wide)}u {{ {body} }}\n}}"
        return f"{self._accessor('store' + '4' * store.wide, buffer, definition)}({index}, {value});"

    def _load(self, load: ir.Load, index: str, dtype: str) -> str:
        buffer = self.program._buffers[load.buffer]
        stored = wgsl_type(shaped_like("u32", dtype) if buffer.dtype == "bool" else dtype)
        by_lane = load.wide and buffer.name in self._narrow
        if load.in_range and not by_lane:
            text = self._read(buffer, index)
        else:
            lanes = ", ".join(self._read(buffer, f"4u * i + {k}u") for k in range(LANES))
            read = f"{stored}({lanes})" if by_lane else self._read(buffer, "i")
            body = f"if i < {_end(buffer, load.wide)}u {{ return {read}; }}\n    return {stored}();"
            name = self._accessor("load" + "4" * load.wide, buffer, f"(i: u32) -> {stored} {{\n    {body}\n}}")
            text = f"{name}({index})"
        return f"{wgsl_type(dtype)}({text})" if buffer.dtype == "bool" else text

    def _atomic_function(self, atomic: ir.Atomic) -> str:
        buffer = self.program._buffers[atomic.buffer]
        place, dtype, op = self._place(buffer, "i"), buffer.dtype, atomic.op
        if not self._is_atomic(buffer):  # private memory has no one to race with
            special = {"exchange": "value", "compare_exchange": "select(old, value, old == expected)"}
            new = special.get(op) or OPERATORS[op].wgsl.format("old", "value")
            body = f"let old = {place};\n    {place} = {new};\n    return old;"
        elif op == "compare_exchange":  # WGSL's may fail for no reason
            attempt = f"atomicCompareExchangeWeak(&{place}, expected, value)"
            body = (
                f"var seen = {attempt};\n"
                f"    while !seen.exchanged && seen.old_value == expected {{ seen = {attempt}; }}\n"
                "    return seen.old_value;"
            )
        else:
            body = f"return atomic{op.title()}(&{place}, value);"
        parameters = f"i: u32, value: {dtype}" + f", expected: {dtype}" * (atomic.expected is not None)
        guard = f"if i >= {buffer.count}u {{ return {dtype}(); }}"
        return self._accessor(f"atomic_{op}", buffer, f"({parameters}) -> {dtype} {{\n    {guard}\n    {body}\n}}")

    def _accessor(self, action: str, buffer: ir.Buffer, definition: str) -> str:
        """A function for one kind of checked access to one buffer."""
        if (action, buffer.name) not in self._accessors:
            self._accessors[action, buffer.name] = name = self.identifier(f"{action}_{buffer.name}")
            self.generated[name] = f"fn {name}{definition}"
        return self._accessors[action, buffer.name]

    def _is_atomic(self, buffer: ir.Buffer) -> bool:
        return buffer.name in self._atomic and buffer.access != "private"

    def _place(self, buffer: ir.Buffer, index: str) -> str:
        return self.buffer_names[buffer.name] + ("" if self.is_register(buffer) else f"[{index}]")

    def _read(self, buffer: ir.Buffer, index: str) -> str:
        place = self._place(buffer, index)
        return f"atomicLoad(&{place})" if self._is_atomic(buffer) else place


def _end(buffer: ir.Buffer, wide: bool) -> int:
    return buffer.count // LANES if wide else buffer.count


def _lane(constant: Any, position: int) -> ir.Lit:
    return constant.parts[position % len(constant.parts)] if hasattr(constant, "parts") else constant


def _shared_literal(operand: Emitted) -> float | None:
    lanes = {_lane(operand.constant, k) for k in range(LANES)} if operand.constant else set()
    return lanes.pop().value if len(lanes) == 1 else None


def _is_power_of_two(value: float | None) -> bool:
    return value is not None and 1e-30 < abs(value) < 1e30 and abs(math.frexp(value)[0]) == 0.5
