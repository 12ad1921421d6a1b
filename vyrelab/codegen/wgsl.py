"""A program with no grid barrier, as a WGSL module."""

import math
from collections import ChainMap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from vyrelab.codegen import library
from vyrelab.codegen.launches import GRID_EXTENT, Launch, distinct
from vyrelab.codegen.segments import HostLoop
from vyrelab.codegen.wgsl_expressions import Emitted
from vyrelab.codegen.wgsl_memory import Accesses
from vyrelab.forms import Shown
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import ceil_div
from vyrelab.ir.operators import INTEGER
from vyrelab.ir.types import U32
from vyrelab.ir.walk import holds, walk

SAFE_ITERATIONS = 16384  # well inside the 65,535 that Mesa 22.3 allows a kernel
LOOP_CUT = 1  # fault codes; a failed Require reports its position among `Module.requirements`, from 2
_BUILTINS = {  # our name: WGSL's, and the type
    "invocation_id": ("global_invocation_id", "vec3u"),
    "workgroup_id": ("workgroup_id", "vec3u"),
    "local_id": ("local_invocation_id", "vec3u"),
    "subgroup_local_id": ("subgroup_invocation_id", "u32"),
    "subgroup_size": ("subgroup_size", "u32"),
    "local_index": ("local_invocation_index", "u32"),
    "block": ("workgroup_id", "vec3u"),
}


class Wgsl(str, Shown):
    """Shader text, which a notebook shows highlighted."""


@dataclass(frozen=True)
class Module:
    """A launch's WGSL, and the grid to dispatch it with.

    Its bindings are the program's storage buffers, and its immediates the launch's parameters. With `reports_faults`,
    one more binding follows, and one more immediate says which word of it to use.
    """

    text: str
    grid: ir.Extent
    reports_faults: bool
    requirements: tuple[ir.Require, ...]


def emit(launch: Launch, named: bool = True, watch_loops: bool = False, slices: int = 1) -> Module:
    """The WGSL of one launch.

    Unless `named`, it has no names or comments: equal kernels share that text, and so are compiled once. With
    `watch_loops`, a kernel that might outrun the driver's budget of iterations reports if it did. With `slices`, a
    dispatch runs only one of so many parts of the grid, and the last of the launch's parameters says which.
    """
    return _ModuleWriter(launch, named).module(watch_loops, slices)


def listing_of(launches: Iterable[Launch | HostLoop]) -> Wgsl:
    """Each distinct shader, in order of first use."""
    return Wgsl("\n".join(emit(launch).text for launch in distinct(launches)))


class _ModuleWriter(Accesses):
    def __init__(self, launch: Launch, named: bool) -> None:
        super().__init__(launch.program, named)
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
        self.scope = ChainMap({name: Emitted(f"parameters.p{k}", U32) for k, name in enumerate(launch.parameters)})

    def module(self, watch_loops: bool, slices: int) -> Module:
        sections = [(each, *self.section(each)) for each in self.program.body]
        helpers = library.needed_by(self.called)
        looping_helpers = any(helper.loops for helper in helpers)
        watch_loops = watch_loops and _iterations(self.program.body, looping_helpers) > SAFE_ITERATIONS
        reports_faults = watch_loops or bool(self.requirements)

        self.ids = set().union(*(ids for _, _, ids in sections))
        main = list(self.zeroed_workgroup_memory())
        functions: list[str] = []
        for statement, lines, ids in sections:
            if not isinstance(statement, ir.Section):
                main += lines
                continue
            guard = self.guard(statement)
            if len(sections) == 1 and not watch_loops:
                main += [f"if !({guard}) {{ return; }}", *lines] if guard else lines
                continue
            name, used = self.identifier(statement.name), [each for each in _BUILTINS if each in ids]
            declared = ", ".join(f"{each}: {_BUILTINS[each][1]}" for each in used)
            functions.append("\n".join([f"fn {name}({declared}) {{", *_indented(lines), "}"]))
            call = f"{name}({', '.join(used)});"
            main.append(f"if {guard} {{ {call} }}" if guard else call)
        if watch_loops:
            main += [
                "// Once this driver's budget of iterations is spent, every loop runs just once.",
                "var laps = 0u;",
                "for (var lap = 0u; lap < 2u + hidden_zero(); lap++) { laps += 1u; }",
                f"if laps != 2u {{ faults[parameters.fault] = {LOOP_CUT}u; }}",
            ]
        entry, grid = self.entry_point(main, slices)
        code = [entry, *functions, *self.generated.values(), *(helper.text for helper in helpers)]
        storage = tuple(buffer for buffer in self.program.buffers if buffer.in_storage)
        if watch_loops or any("hidden_zero" in helper.calls for helper in helpers):
            array = self.buffer_names[storage[0].name] if storage else "faults"
            code.append(f"fn hidden_zero() -> u32 {{ return 1u - min(arrayLength(&{array}), 1u); }}")
        header = "\n".join([*self.comment(self.program.name), *self.declarations(storage, reports_faults)])
        return Module("\n\n".join([header, *code]) + "\n", grid, reports_faults, tuple(self.requirements))

    def section(self, statement: ir.Stmt) -> tuple[list[str], set[str]]:
        """The lines of a statement at the top level, and the ids that they use."""
        self.ids = set()
        return list(
            self.block(statement.body) if isinstance(statement, ir.Section) else self.statement(statement)
        ), self.ids

    def comment(self, text: str) -> list[str]:
        """A comment of one line, if names are kept. WGSL has seven characters that would end it."""
        return ["// " + "".join(c if c.isprintable() else " " for c in text)[:160]] if self.named else []

    def declarations(self, storage: tuple[ir.Buffer, ...], reports_faults: bool) -> Iterator[str]:
        for slot, buffer in enumerate(storage):
            declared = f"{self.buffer_names[buffer.name]}: array<{self.element_type(buffer)}>"
            yield f"@group(0) @binding({slot}) var<storage, {buffer.access}> {declared};"
        if reports_faults:
            yield f"@group(0) @binding({len(storage)}) var<storage, read_write> faults: array<u32>;"
        fields = [f"p{k}: u32" for k in range(len(self.launch.parameters))]
        if reports_faults:
            fields.append("fault: u32")
        if fields:
            yield f"struct Parameters {{ {', '.join(fields)} }}"
            yield "var<immediate> parameters: Parameters;"
        for buffer in self.program.buffers:
            if not buffer.in_storage:
                element = self.element_type(buffer)
                dtype = element if self.is_register(buffer) else f"array<{element}, {max(1, self.length(buffer))}>"
                yield f"var<{buffer.access}> {self.buffer_names[buffer.name]}: {dtype};"

    def entry_point(self, main: list[str], slices: int) -> tuple[str, ir.Extent]:
        """`main` and its grid. Where the hardware's ids cannot be the program's, they are rebuilt from flat ones."""
        size, grid, ids = self.program.workgroup_size, self.launch.grid, self.ids
        opening = []
        folded = max(grid) > GRID_EXTENT or slices > 1
        flattened = "subgroup_local_id" in ids and size[0] != math.prod(size)  # WGSL has lane ids in one dimension only
        if folded or flattened:
            ids = ids - {"invocation_id", "workgroup_id", "local_id"} | {"local_index", "block"}
            count = math.prod(grid)
            height = ceil_div(count, slices * GRID_EXTENT)
            width = ceil_div(count, slices * height)
            row = f"({self.scope[self.launch.parameters[-1]].text} * {height}u + block.y)" if slices > 1 else "block.y"
            opening = [
                f"let flat = {row} * {width}u + block.x;",
                f"if flat >= {count}u {{ return; }}",
                f"let workgroup_id = {_unflattened('flat', grid)};",
                f"let local_id = {_unflattened('local_index', size)};",
                f"let invocation_id = workgroup_id * vec3u{size} + local_id;",
            ]
            size, grid = (math.prod(size), 1, 1), (width, height, 1)
        declared = (f"@builtin({own}) {name}: {dtype}" for name, (own, dtype) in _BUILTINS.items() if name in ids)
        head = [f"@compute @workgroup_size{size}", f"fn main({', '.join(declared)}) {{"]
        return "\n".join([*head, *_indented(opening + main), "}"]), grid

    def guard(self, section: ir.Section) -> str:
        """The test that an invocation is inside the section, if any is not. It is uniform where it can be."""
        tests = [
            f"{self.builtin('workgroup_id')}.{axis} < {extent // size}u"
            if extent % size == 0
            else f"{self.builtin('invocation_id')}.{axis} < {extent}u"
            for axis, extent, size, count in zip(
                "xyz", section.extent, self.program.workgroup_size, self.launch.grid, strict=True
            )
            if extent < size * count
        ]
        return " && ".join(tests)

    def zeroed_workgroup_memory(self) -> Iterator[str]:
        """The lines that zero workgroup arrays, as WGSL promises but not every driver does."""
        arrays = [each for each in self.program.buffers if each.access == "workgroup" and not each.overwritten]
        for buffer in arrays:
            zero = f"{self.held_type(buffer)}()"
            first, step = self.builtin("local_index"), math.prod(self.program.workgroup_size)
            loop = f"var i = {first}; i < {self.length(buffer)}u; i += {step}u"
            yield f"for ({loop}) {{ {self.write(buffer, 'i', zero)} }}"
        if arrays:
            yield "workgroupBarrier();"

    def block(self, body: ir.Body) -> Iterator[str]:
        self.scope = self.scope.new_child()
        for statement in body:
            if statement.source and statement.source != self.last_source:
                self.last_source = statement.source
                yield from self.comment(str(statement.source))
            yield from self.statement(statement)
        self.scope = self.scope.parents

    def declare(self, name: str, value: Emitted) -> str:
        self.scope[name] = Emitted(self.identifier(name), value.dtype, folds=value.folds)
        return f"{'var' if name in self.mutable else 'let'} {self.scope[name].text} = {value.text};"

    def statement(self, statement: ir.Stmt) -> Iterator[str]:
        match statement:
            case ir.Let(name, value):
                emitted = self.expression(value)
                if emitted.constant and emitted.dtype.scalar in INTEGER:
                    self.mutable.add(name)  # a compiler rejects overflow in what it can fold through a `let`
                yield self.declare(name, self.hidden(emitted) if emitted.constant else emitted)
            case ir.Assign(name, value):
                yield f"{self.scope[name].text} = {self.expression(value).text};"
            case ir.Store():
                yield self.store(statement)
            case ir.If(cond, then, otherwise):
                yield f"if {self.expression(cond).text} {{"
                yield from _indented(self.block(then))
                if otherwise:
                    yield "} else {"
                    yield from _indented(self.block(otherwise))
                yield "}"
            case ir.Loop(var, start, stop, body):
                first, end = self.expression(start), self.expression(stop)
                counter, low, high = Emitted(self.identifier(var), first.dtype), first.text, end.text
                if not end.constant:
                    low, high = self.identifier("start"), self.identifier("stop")
                    yield f"let {low}: {first.dtype.wgsl} = {first.text};"
                    yield f"let {high} = {end.text};"
                yield f"for (var {counter.text} = {low}; {counter.text} < {high}; {counter.text}++) {{"
                self.scope = self.scope.new_child({var: counter})
                yield from _indented([self.declare(var, counter)] if var in self.mutable else [])
                yield from _indented(self.block(body))
                self.scope = self.scope.parents
                yield "}"
            case ir.Block() | ir.Region():
                yield "  ".join(["{", *self.comment(statement.name)]) if isinstance(statement, ir.Region) else "{"
                yield from _indented(self.block(statement.body))
                yield "}"
            case ir.Return():
                yield "return;"
            case ir.Barrier():
                if self.orders_storage:
                    yield "storageBarrier();"
                yield "workgroupBarrier();"
            case ir.Require(cond):
                self.requirements.append(statement)
                code = LOOP_CUT + len(self.requirements)
                yield f"if !({self.expression(cond).text}) {{ faults[parameters.fault] = {code}u; }}"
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
            count += 512 if looping_helpers and holds(statement, ir.Binop) else 0
            count += 8 if holds(statement, ir.Atomic) else 0
    return count


def _unflattened(flat: str, extent: ir.Extent) -> str:
    x, y, z = extent
    return f"vec3u({flat}, 0, 0)" if y * z == 1 else f"vec3u({flat} % {x}u, {flat} / {x}u % {y}u, {flat} / {x * y}u)"


def _indented(lines: Iterator[str] | list[str]) -> list[str]:
    return ["    " + line for line in lines]
