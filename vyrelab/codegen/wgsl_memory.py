"""Loads, stores and atomics as WGSL.

A buffer is an array of vectors if every access to it is wide, and holds its type's `storage`. Narrow types share words.
"""

from vyrelab.codegen.wgsl_expressions import Emitted, Expressions, applied
from vyrelab.ir import syntax as ir
from vyrelab.ir.program import Program
from vyrelab.ir.types import LANES, U32, DType
from vyrelab.ir.walk import walk


class Accesses(Expressions):
    """The writer of one program's expressions and stores."""

    def __init__(self, program: Program, named: bool) -> None:
        super().__init__(program, named)
        self._accessors: dict[tuple[str, str], str] = {}
        self.buffer_names = {buffer.name: self.identifier(buffer.name) for buffer in program.buffers}
        accesses = [each for each in walk(program.body) if isinstance(each, ir.Load | ir.Store | ir.Atomic)]
        single = [each for each in accesses if isinstance(each, ir.Atomic) or not each.wide]
        self._by_element = {each.buffer for each in single}
        self._atomic = {each.buffer for each in single if isinstance(each, ir.Atomic)}
        # Neighbours may be writing the rest of the word.
        self._atomic |= {e.buffer for e in single if isinstance(e, ir.Store) and program.declared[e.buffer].is_packed}

    def is_register(self, buffer: ir.Buffer) -> bool:
        return buffer.access == "private" and buffer.count == 1

    def length(self, buffer: ir.Buffer) -> int:
        return buffer.count if buffer.name in self._by_element else buffer.count // LANES

    def held_type(self, buffer: ir.Buffer) -> str:
        if buffer.is_packed:
            return "u32" if buffer.name in self._by_element or buffer.dtype.size == 1 else "vec2u"
        return (buffer.dtype.storage if buffer.name in self._by_element else buffer.dtype.storage.vector).wgsl

    def element_type(self, buffer: ir.Buffer) -> str:
        return f"atomic<{self.held_type(buffer)}>" if buffer.name in self._atomic else self.held_type(buffer)

    def write(self, buffer: ir.Buffer, index: str, value: str) -> str:
        place = self._place(buffer, index)
        return f"atomicStore(&{place}, {value});" if buffer.name in self._atomic else f"{place} = {value};"

    def store(self, store: ir.Store) -> str:
        buffer, index = self.program.declared[store.buffer], self.expression(store.index).text
        value = self.expression(store.value)
        value = _converted(value, value.dtype.storage)
        if buffer.is_packed:
            body = self._packing(buffer, store.wide)
        elif store.wide and buffer.name in self._by_element:
            body = " ".join(self.write(buffer, f"4u * i + {k}u", f"value.{lane}") for k, lane in enumerate("xyzw"))
        elif store.in_range:
            return self.write(buffer, index, value.text)
        else:
            body = self.write(buffer, "i", "value")
        body = body if store.in_range else f"if i < {_end(buffer, store.wide)}u {{ {body} }}"
        name = self._accessor(store, "store", f"(i: u32, value: {value.dtype.wgsl}) {{\n    {body}\n}}")
        return f"{name}({index}, {value.text});"

    def access(self, expr: ir.Load | ir.Atomic, operands: list[Emitted], dtype: DType) -> Emitted:
        if isinstance(expr, ir.Atomic):
            return applied(self._atomic_function(expr), operands, dtype)
        buffer, stored = self.program.declared[expr.buffer], dtype.storage
        if buffer.is_packed:
            read = self._unpacking(buffer, expr.wide)
        elif expr.wide and buffer.name in self._by_element:
            read = f"{stored.wgsl}({', '.join(self._read(buffer, f'4u * i + {k}u') for k in range(LANES))})"
        elif expr.in_range:
            return _converted(Emitted(self._read(buffer, operands[0].text), stored), dtype)
        else:
            read = self._read(buffer, "i")
        definition = f"(i: u32) -> {stored.wgsl} {{\n    return {read};\n}}"
        if not expr.in_range:
            definition = _guarded("", stored, _end(buffer, expr.wide), f"found = {read};")
        return _converted(applied(self._accessor(expr, "load", definition), operands, stored), dtype)

    def _words(self, buffer: ir.Buffer) -> list[str]:
        """Where the words of the packed vector `i` lie, if the buffer is an array of words."""
        return ["i"] if buffer.dtype.size == 1 else ["2u * i", "2u * i + 1u"]

    def _unpacking(self, buffer: ir.Buffer, wide: bool) -> str:
        """Element `i` of a packed buffer, or its vector `i`."""
        dtype, per_word = buffer.dtype, U32.size // buffer.dtype.size

        def element(word: str, shift: str) -> str:
            self.called.add(name := "unpack_f16" if dtype.is_float else f"wrap_{dtype}")
            return f"{name}(i32({word} >> {shift}))" if dtype.is_signed else f"{name}({word} >> {shift})"

        if not wide:
            return element(self._read(buffer, f"i / {per_word}u"), f"(i % {per_word}u * {dtype.bits}u)")
        words = [self._read(buffer, index) for index in self._words(buffer)]
        if self.held_type(buffer) != "u32":
            words = [f"{self._read(buffer, 'i')}.{half}" for half in "xy"]
        lanes = (element(word, f"{k * dtype.bits}u") for word in words for k in range(per_word))
        return f"{dtype.vector.wgsl}({', '.join(lanes)})"

    def _packing(self, buffer: ir.Buffer, wide: bool) -> str:
        """The statements that store `value` as element `i` of a packed buffer, or as its vector `i`."""
        dtype, per_word, mask = buffer.dtype, U32.size // buffer.dtype.size, f"{(1 << buffer.dtype.bits) - 1:#x}u"
        self.called.add(bits := "pack_f16" if dtype.is_float else "u32")
        if not wide:
            word, shift = f"i / {per_word}u", f"let shift = i % {per_word}u * {dtype.bits}u;"
            changes = f"(({self._read(buffer, word)} >> shift) ^ {bits}(value)) & {mask}"
            return f"{shift} atomicXor(&{self._place(buffer, word)}, ({changes}) << shift);"
        lanes = [f"(({bits}(value.{lane}) & {mask}) << {k % per_word * dtype.bits}u)" for k, lane in enumerate("xyzw")]
        words = [" | ".join(lanes[k : k + per_word]) for k in range(0, LANES, per_word)]
        if dtype.is_float:
            self.called.add("pack_two_f16")
            words = ["pack_two_f16(value.xy)", "pack_two_f16(value.zw)"]
        if self.held_type(buffer) != "u32":
            return self.write(buffer, "i", f"vec2u({', '.join(words)})")
        return " ".join(self.write(buffer, *pair) for pair in zip(self._words(buffer), words, strict=True))

    def _atomic_function(self, atomic: ir.Atomic) -> str:
        buffer = self.program.declared[atomic.buffer]
        place, dtype = self._place(buffer, "i"), buffer.dtype.wgsl
        parameters, body = f", value: {dtype}", f"found = atomic{atomic.op.title()}(&{place}, value);"
        if atomic.op == "compare_exchange":  # WGSL's may fail for no reason
            parameters += f", expected: {dtype}"
            attempt = f"atomicCompareExchangeWeak(&{place}, expected, value)"
            retry = f"while !seen.exchanged && seen.old_value == expected {{ seen = {attempt}; }}"
            body = f"\n        var seen = {attempt};\n        {retry}\n        found = seen.old_value;\n   "
        return self._accessor(atomic, f"atomic_{atomic.op}", _guarded(parameters, buffer.dtype, buffer.count, body))

    def _accessor(self, access: ir.Load | ir.Store | ir.Atomic, action: str, definition: str) -> str:
        """The name of a function for one kind of access to one buffer."""
        if (access.buffer, definition) not in self._accessors:
            name = self.identifier(f"{action}{'4' if getattr(access, 'wide', False) else ''}_{access.buffer}")
            self._accessors[access.buffer, definition], self.generated[name] = name, f"fn {name}{definition}"
        return self._accessors[access.buffer, definition]

    def _place(self, buffer: ir.Buffer, index: str) -> str:
        return self.buffer_names[buffer.name] + ("" if self.is_register(buffer) else f"[{index}]")

    def _read(self, buffer: ir.Buffer, index: str) -> str:
        place = self._place(buffer, index)
        return f"atomicLoad(&{place})" if buffer.name in self._atomic else place


def _converted(value: Emitted, dtype: DType) -> Emitted:
    return value if value.dtype == dtype else applied(dtype.wgsl, [value], dtype)


def _guarded(parameters: str, dtype: DType, end: int, body: str) -> str:
    """A function of `i` whose `body` sets `found` if that is in range. FXC takes two returns to be divergent."""
    lines = f"var found = {dtype.wgsl}();", f"if i < {end}u {{ {body} }}", "return found;"
    return f"(i: u32{parameters}) -> {dtype.wgsl} {{\n    " + "\n    ".join(lines) + "\n}"


def _end(buffer: ir.Buffer, wide: bool) -> int:
    return buffer.count // LANES if wide else buffer.count
