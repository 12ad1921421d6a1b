"""A program with no grid barrier, as a WGSL module."""

from __future__ import annotations

import math
import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass

from vyrelab.codegen import library
from vyrelab.codegen.launches import Launch
from vyrelab.codegen.wgsl_expressions import Expressions, bare, wgsl_type
from vyrelab.ir import program as ir
from vyrelab.ir.walk import holds, walk
from vyrelab.render import shown_as

GRID_EXTENT = 65535
SAFE_ITERATIONS = 16384  # well inside the 65,535 that Mesa 22.3 allows a kernel
LOOP_CUT = 1  # fault codes; a failed Require reports its position among `Shader.requirements`, from 2
_BUILTINS = {
    "invocation_id": "@builtin(global_invocation_id) invocation_id: vec3u",
    "workgroup_id": "@builtin(workgroup_id) workgroup_id: vec3u",
    "local_id": "@builtin(local_invocation_id) local_id: vec3u",
    "local_index": "@builtin(local_invocation_index) local_index: u32",
    "subgroup_local_id": "@builtin(subgroup_invocation_id) subgroup_local_id: u32",
    "subgroup_size": "@builtin(subgroup_size) subgroup_size: u32",
}


class Wgsl(str):
    """Shader text, which a notebook shows highlighted."""

    _repr_mimebundle_ = shown_as("wgsl")


@dataclass(frozen=True)
class Shader:
    """`anonymous` is `text` without its names and comments: equal kernels share it, and so are compiled once.

    With `reports_faults`, one more binding follows `buffers`, and one more parameter says which word of it to use.
    """

    text: str
    anonymous: str
    buffers: tuple[ir.Buffer, ...]
    grid: ir.Extent
    reports_faults: bool
    requirements: tuple[ir.Require, ...]


def emit(launch: Launch, watch_loops: bool = False) -> Shader:
    """With `watch_loops`, a kernel that might outrun the driver's budget of iterations reports if it did."""
    return _Module(launch).shader(watch_loops)


class _Module(Expressions):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch.program)
        self.launch = launch
        self.requirements: list[ir.Require] = []
        elements = list(walk(self.program.body))
        self.mutable = {element.name for element in elements if isinstance(element, ir.Assign)}
        loaded = {element.buffer for element in elements if isinstance(element, ir.Load)}
        self.orders_storage = any(
            buffer.access == "read_write" and (buffer.name in loaded or not buffer.overwritten)
            for buffer in self.program.buffers
        )
        self.last_source: ir.Source | None = None
        self.scope = ChainMap({name: (f"parameters.p{k}", "u32") for k, (name, _) in enumerate(launch.parameters)})

    def shader(self, watch_loops: bool) -> Shader:
        sections = [
            (each, list(self.block(each.body)) if isinstance(each, ir.Section) else []) for each in self.program.body
        ]
        helpers = library.definitions(self.called)
        looping_helpers = any("for (" in text for text in helpers)
        watch_loops = watch_loops and _iterations(self.program.body, looping_helpers) > SAFE_ITERATIONS
        reports_faults = watch_loops or bool(self.requirements)

        main = list(self.zeroed_workgroup_memory())
        functions: list[str] = []
        for statement, lines in sections:
            if not isinstance(statement, ir.Section):
                main += self.statement(statement)
            elif len(sections) == 1 and not watch_loops:
                main += [f"if !({guard}) {{ return; }}" for guard in self.guard(statement)] + lines
            else:
                name, ids = self.identifier(statement.name), _ids_in(lines)
                declared = ", ".join(_BUILTINS[each].split(") ")[1] for each in ids)
                functions.append("\n".join([f"fn {name}({declared}) {{", *_indented(lines), "}"]))
                call = f"{name}({', '.join(ids)});"
                main += [f"if {guard} {{ {call} }}" for guard in self.guard(statement)] or [call]
        if watch_loops:
            main += [
                "// Once this driver's budget of iterations is spent, every loop runs just once.",
                "var laps = 0u;",
                "for (var lap = 0u; lap < 2u + hidden_zero(); lap++) { laps += 1u; }",
                f"if laps != 2u {{ faults[parameters.fault] = {LOOP_CUT}u; }}",
            ]
        entry, grid = self.entry_point(main)
        code = [entry, *functions, *self.generated.values(), *helpers]
        storage = tuple(buffer for buffer in self.program.buffers if buffer.in_storage)
        if any("hidden_zero(" in part for part in code):
            array = self.buffer_names[storage[0].name] if storage else "faults"
            code.append(f"fn hidden_zero() -> u32 {{ return 1u - min(arrayLength(&{array}), 1u); }}")
        header = "\n".join([f"// {_comment(self.program.name)}", *self.declarations(storage, reports_faults)])
        text = "\n\n".join([header, *code]) + "\n"
        aliases = {name: f"n{k}_" for k, name in enumerate(self.identifiers)}
        anonymous = re.sub(r"\w+", lambda word: aliases.get(word[0], word[0]), re.sub(r"\s*//.*", "", text))
        return Shader(text, anonymous, storage, grid, reports_faults, tuple(self.requirements))

    def declarations(self, storage: tuple[ir.Buffer, ...], reports_faults: bool) -> Iterator[str]:
        for slot, buffer in enumerate(storage):
            declared = f"{self.buffer_names[buffer.name]}: array<{self.element_type(buffer)}>"
            yield f"@group(0) @binding({slot}) var<storage, {buffer.access}> {declared};"
        if reports_faults:
            yield f"@group(0) @binding({len(storage)}) var<storage, read_write> faults: array<u32>;"
        fields = [f"p{k}: u32" for k in range(len(self.launch.parameters))] + ["fault: u32"] * reports_faults
        if fields:
            yield f"struct Parameters {{ {', '.join(fields)} }}"
            yield "var<immediate> parameters: Parameters;"
        for buffer in self.program.buffers:
            if not buffer.in_storage:
                element = self.element_type(buffer)
                dtype = element if self.is_register(buffer) else f"array<{element}, {max(1, self.length(buffer))}>"
                yield f"var<{buffer.access}> {self.buffer_names[buffer.name]}: {dtype};"

    def entry_point(self, main: list[str]) -> tuple[str, ir.Extent]:
        """Where the hardware's ids cannot be the program's, they are rebuilt from flat ones."""
        size, grid, ids = self.program.workgroup_size, self.launch.grid, _ids_in(main)
        declared, opening = {name: _BUILTINS[name] for name in ids}, []
        folded = max(grid) > GRID_EXTENT
        flattened = "subgroup_local_id" in ids and size[0] != math.prod(size)  # WGSL has lane ids in one dimension only
        if folded or flattened:
            declared = {name: text for name, text in declared.items() if name.startswith("subgroup")}
            declared |= {"local_index": _BUILTINS["local_index"], "block": "@builtin(workgroup_id) block: vec3u"}
            count = math.prod(grid)
            height = -(-count // GRID_EXTENT)
            width = -(-count // height)
            opening = [
                f"let flat = block.y * {width}u + block.x;",
                f"if flat >= {count}u {{ return; }}",
                f"let workgroup_id = {_unflattened('flat', grid)};",
                f"let local_id = {_unflattened('local_index', size)};",
                f"let invocation_id = workgroup_id * vec3u{size} + local_id;",
            ]
            size, grid = (math.prod(size), 1, 1), (width, height, 1)
        head = [f"@compute @workgroup_size{size}", f"fn main({', '.join(declared.values())}) {{"]
        return "\n".join([*head, *_indented(opening + main), "}"]), grid

    def guard(self, section: ir.Section) -> list[str]:
        """The test that an invocation is inside the section, if any is not. It is uniform where it can be."""
        tests = [
            f"workgroup_id.{axis} < {extent // size}u" if extent % size == 0 else f"invocation_id.{axis} < {extent}u"
            for axis, extent, size, count in zip(
                "xyz", section.extent, self.program.workgroup_size, self.launch.grid, strict=True
            )
            if extent < size * count
        ]
        return [" && ".join(tests)] if tests else []

    def zeroed_workgroup_memory(self) -> Iterator[str]:
        """WGSL promises zeros, but not every back end delivers them."""
        arrays = [each for each in self.program.buffers if each.access == "workgroup" and not each.overwritten]
        for buffer in arrays:
            zero = f"{self.element_type(buffer).removeprefix('atomic<').removesuffix('>')}()"
            loop = f"var i = local_index; i < {self.length(buffer)}u; i += {math.prod(self.program.workgroup_size)}u"
            yield f"for ({loop}) {{ {self.write(buffer, 'i', zero)} }}"
        if arrays:
            yield "workgroupBarrier();"

    def block(self, body: ir.Body) -> Iterator[str]:
        self.scope = self.scope.new_child()
        for statement in body:
            if statement.source and statement.source != self.last_source:
                self.last_source = statement.source
                yield f"// {_comment(str(statement.source))}"
            yield from self.statement(statement)
        self.scope = self.scope.parents

    def declare(self, name: str, text: str, dtype: str) -> str:
        self.scope[name] = self.identifier(name), dtype
        return f"{'var' if name in self.mutable else 'let'} {self.scope[name][0]} = {bare(text)};"

    def statement(self, statement: ir.Stmt) -> Iterator[str]:
        match statement:
            case ir.Let(name, value):
                emitted = self.expression(value)
                text, dtype, _ = self.hidden(emitted) if emitted.constant else emitted
                if emitted.constant and dtype[0] in "iu":
                    self.mutable.add(name)  # a compiler rejects overflow in what it can fold through a `let`
                yield self.declare(name, text, dtype)
            case ir.Assign(name, value):
                yield f"{self.scope[name][0]} = {self.text(value)};"
            case ir.Store():
                yield self.store(statement)
            case ir.If(cond, then, otherwise):
                yield f"if {self.text(cond)} {{"
                yield from _indented(self.block(then))
                if otherwise:
                    yield "} else {"
                    yield from _indented(self.block(otherwise))
                yield "}"
            case ir.Loop(var, start, stop, body):
                (first, dtype, _), (end, _, constant) = self.expression(start), self.expression(stop)
                counter = self.identifier(var)
                if not constant:
                    names = self.identifier("start"), self.identifier("stop")
                    yield f"let {names[0]}: {wgsl_type(dtype)} = {bare(first)};"
                    yield f"let {names[1]} = {bare(end)};"
                    first, end = names
                yield f"for (var {counter} = {bare(first)}; {counter} < {end}; {counter}++) {{"
                self.scope = self.scope.new_child({var: (counter, dtype)})
                yield from _indented([self.declare(var, counter, dtype)] if var in self.mutable else [])
                yield from _indented(self.block(body))
                self.scope = self.scope.parents
                yield "}"
            case ir.Block() | ir.Region():
                yield "{" + (f"  // {_comment(statement.name)}" if isinstance(statement, ir.Region) else "")
                yield from _indented(self.block(statement.body))
                yield "}"
            case ir.Return():
                yield "return;"
            case ir.Barrier():
                yield from ["storageBarrier();"] * self.orders_storage + ["workgroupBarrier();"]
            case ir.Require(cond):
                self.requirements.append(statement)
                yield f"if !({self.text(cond)}) {{ faults[parameters.fault] = {LOOP_CUT + len(self.requirements)}u; }}"
            case _:
                raise AssertionError(f"{statement} cannot run")


def _iterations(body: ir.Body, looping_helpers: bool) -> float:
    """At most how many loop iterations an invocation runs."""
    count = 0.0
    for statement in body:
        match statement:
            case ir.Loop(_, ir.Lit(_, start), ir.Lit(_, stop), inner):
                count += (max(0, stop - start) + 1) * (1 + _iterations(inner, looping_helpers))
            case ir.Loop():
                return math.inf
            case ir.If(_, then, otherwise):
                count += _iterations(then + otherwise, looping_helpers)
            case ir.Block() | ir.Region() | ir.Section():
                count += _iterations(statement.body, looping_helpers)
        if not isinstance(statement, ir.Block | ir.Region | ir.Section):
            count += 512 * (looping_helpers and holds(statement, ir.Binop)) + 8 * holds(statement, ir.Atomic)
    return count


def _ids_in(lines: list[str]) -> list[str]:
    words = set(re.findall(r"\w+", re.sub(r"//.*", "", "\n".join(lines))))
    return [name for name in _BUILTINS if name in words]


def _unflattened(flat: str, extent: ir.Extent) -> str:
    x, y, z = extent
    return f"vec3u({flat}, 0, 0)" if y * z == 1 else f"vec3u({flat} % {x}u, {flat} / {x}u % {y}u, {flat} / {x * y}u)"


def _indented(lines: Iterator[str] | list[str]) -> list[str]:
    return ["    " + line for line in lines]


def _comment(text: str) -> str:
    """One line: WGSL has seven characters that would end the comment."""
    return "".join(character if character.isprintable() else " " for character in text)[:160]
