"""Merging programs into one, with as little between them as the access analysis can justify."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from vyrelab.codegen.build import below
from vyrelab.codegen.launches import covering_grid, sections_of
from vyrelab.codegen.lower import lower_alone
from vyrelab.codegen.segments import has_grid_barrier
from vyrelab.fusion.access import Sharing, Touch, accesses_of, overwrites, sharing
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ArrayOp
from vyrelab.ir.dataflow import Node
from vyrelab.ir.index import axis
from vyrelab.ir.program import Kernel, Program
from vyrelab.ir.walk import buffers_named, holds, rewrite_body, walk
from vyrelab.wording import unused_name


class Hazard(NamedTuple):
    """A use of `value` by `consumer` after `producer` wrote it, with no grid barrier yet between them."""

    producer: str
    consumer: str
    value: str
    sharing: Sharing
    facts: str


@dataclass(frozen=True, eq=False)
class _Code:
    """A program, and what the merger needs to know of it. Where `accesses` is None, it assumes the worst."""

    kernel: Kernel

    @cached_property
    def body(self) -> ir.Body:
        return sections_of(self.kernel)

    @cached_property
    def has_grid_barrier(self) -> bool:
        return has_grid_barrier(self.body)

    @cached_property
    def is_pinned(self) -> bool:
        """Whether the program could tell that its workgroup size had changed."""
        shares = any(buffer.access == "workgroup" for buffer in self.kernel.program.buffers)
        return shares or holds(self.body, (ir.Barrier, ir.LocalId, ir.WorkgroupId, *ir.SUBGROUP, *ir.UNRUNNABLE))

    @cached_property
    def has_checks(self) -> bool:
        return holds(self.body, ir.Require)

    @cached_property
    def accesses(self) -> dict[str, tuple[Touch, ...]] | None:
        section, program = self.body[0], self.kernel.program
        if len(self.body) > 1 or self.has_grid_barrier or holds(section, ir.UNRUNNABLE):
            return None
        assert isinstance(section, ir.Section)
        return accesses_of(section, program.workgroup_size, program.declared)

    @cached_property
    def work(self) -> int:
        sections = [each for each in self.body if isinstance(each, ir.Section)]
        return sum(math.prod(section.extent) * _work(section.body) for section in sections)


@dataclass(frozen=True, eq=False)
class _Part:
    """One program, before it is renamed. Equal operations share their `code`, which so lacks their `source`."""

    name: str
    code: _Code
    values: Mapping[str, str]  # buffer -> value
    outputs: frozenset[str]
    op: ArrayOp | None = None
    source: ir.Source | None = None

    @cached_property
    def body(self) -> ir.Body:
        return sections_of(lower_alone(self.op, self.source, scalar=True)) if self.op else self.code.body

    @cached_property
    def accesses(self) -> dict[str, tuple[Touch, ...]] | None:
        """Those of its code, by value."""
        if self.code.accesses is None:
            return None
        found: dict[str, tuple[Touch, ...]] = {}
        for buffer, accesses in self.code.accesses.items():
            if buffer in self.values:
                found[self.values[buffer]] = found.get(self.values[buffer], ()) + accesses
        return found

    def buffer_of(self, value: str) -> ir.Buffer:
        return next(self.code.kernel.program.declared[name] for name, bound in self.values.items() if bound == value)


def _work(body: ir.Body) -> int:
    total = 0
    for statement in body:
        if isinstance(statement, ir.Loop):
            start, stop = (getattr(bound, "value", None) for bound in (statement.start, statement.stop))
            total += _work(statement.body) * (
                max(0, stop - start) if isinstance(start, int) and isinstance(stop, int) else 16
            )
        else:
            total += sum(not isinstance(element, ir.Var | ir.Lit) for element in walk(statement))
    return total


_PARTS: WeakKeyDictionary[Node, tuple[_Part, dict[str, _Part]]] = WeakKeyDictionary()


@lru_cache(maxsize=256)
def _code_of(op: ArrayOp) -> _Code:
    return _Code(lower_alone(op, scalar=True))


def _parts_of(node: Node) -> tuple[_Part, dict[str, _Part]]:
    """The node's program; and for each input that it updates in place, a program that copies it to the output."""
    if node not in _PARTS:
        code = _code_of(node.op) if node.op else _Code(node.kernel)
        copies = {}
        for name in node.inputs.keys() & node.outputs.keys():
            buffer, i = code.kernel.program.declared[name], ir.InvocationId(0)
            buffers = replace(buffer, name="old", access="read"), replace(buffer, name="new", access="write")
            body = (ir.Section("copy", (buffer.count, 1, 1), (ir.Store("new", i, ir.Load("old", i)),)),)
            copy = Kernel(Program("copy", (64, 1, 1), buffers, body), covering_grid(body, (64, 1, 1)))
            values = {"old": node.inputs[name], "new": node.outputs[name]}
            copies[name] = _Part(f"{node.name}_start", _Code(copy), values, frozenset({node.outputs[name]}))
        values, outputs = {**node.inputs, **node.outputs}, frozenset(node.outputs.values())
        part = _Part(node.name, code, values, outputs, node.op, node.source)
        _PARTS[node] = part, dict(sorted(copies.items()))
    return _PARTS[node]


def pinned_size(node: Node) -> ir.Extent | None:
    part = _parts_of(node)[0]
    return part.code.kernel.program.workgroup_size if part.code.is_pinned else None


@dataclass
class Merge:
    """`nodes` as one program, whose buffers are named after the values. Only `stored` values must reach memory."""

    nodes: Sequence[Node]
    stored: Container[str]
    ordered: bool = True
    hazards: list[Hazard] = field(default_factory=list)
    copies: list[tuple[str, str]] = field(default_factory=list)  # to make before the kernel starts

    def __post_init__(self) -> None:
        parts = [_parts_of(node)[0] for node in self.nodes]
        pinned = [part for part in parts if part.code.is_pinned]
        self.workgroup_size = (pinned or parts)[0].code.kernel.program.workgroup_size
        self._steps: list[_Part | ir.Barrier] = []
        self._phases: list[list[_Part]] = [[]]
        self._writers: dict[str, list[_Part]] = {}
        self._readers: dict[str, list[_Part]] = {}
        self._through_register: set[tuple[_Part, str]] = set()
        self._in_phase: dict[_Part, int] = {}  # with the number of workgroup barriers before each
        self._barriers = 0
        for node, part in zip(self.nodes, parts, strict=True):
            for name, copy in _parts_of(node)[1].items():
                old, new = node.inputs[name], node.outputs[name]
                is_cheap = len(parts) > 1 and self._hazard(copy, part, new).sharing == Sharing.ELEMENT
                if old in self._writers or is_cheap:
                    self._add(copy)
                else:
                    self.copies.append((old, new))
            self._add(part)

    def _hazard(self, earlier: _Part, later: _Part, value: str) -> Hazard:
        if earlier.accesses is None or later.accesses is None:
            opaque = earlier if earlier.accesses is None else later
            facts = f"{opaque.name} " + (
                "holds a grid barrier" if opaque.code.has_grid_barrier else "cannot be analysed"
            )
            return Hazard(earlier.name, later.name, value, Sharing.GRID, facts)
        sides = earlier.accesses.get(value, ()), later.accesses.get(value, ())
        level = sharing(sides[0] + sides[1], self.workgroup_size) if all(sides) else Sharing.INVOCATION
        writes, reads = (_described(value, side) for side in sides)
        return Hazard(
            earlier.name, later.name, value, level, f"{earlier.name} writes {writes}, and {later.name} reads {reads}"
        )

    def _add(self, part: _Part) -> None:
        found = [
            (writer, self._hazard(writer, part, value))
            for value in dict.fromkeys(part.values.values())
            for writer in self._writers.get(value, ())
            if writer in self._in_phase
        ]
        if not found and (last := self._phases[-1][-1:]) and None in (last[0].accesses, part.accesses):
            found = [(last[0], self._hazard(last[0], part, ""))]
        self.hazards += [hazard for _, hazard in found]
        if self.ordered and any(hazard.sharing == Sharing.GRID for _, hazard in found):
            self._steps.append(ir.Barrier("grid"))
            self._phases.append([])
            self._in_phase.clear()
            found = []
        unordered = [hazard.sharing for writer, hazard in found if self._in_phase[writer] == self._barriers]
        if self.ordered and Sharing.WORKGROUP in unordered:
            self._steps.append(ir.Barrier("workgroup"))
            self._barriers += 1
        for value in dict.fromkeys(part.values.values()):
            own = sum(hazard.value == value and hazard.sharing == Sharing.ELEMENT for _, hazard in found)
            if own and own == len(self._writers[value]) and all(value != new for _, new in self.copies):
                self._through_register.add((part, value))
            (self._writers if value in part.outputs else self._readers).setdefault(value, []).append(part)
        self._steps.append(part)
        self._phases[-1].append(part)
        self._in_phase[part] = self._barriers

    @cached_property
    def registers(self) -> frozenset[str]:
        return frozenset(value for _, value in self._through_register)

    @cached_property
    def _in_memory(self) -> dict[str, ir.Buffer]:
        found = {}
        for value in {**self._readers, **self._writers}:
            writers, readers = self._writers.get(value, []), self._readers.get(value, [])
            first = (writers or readers)[0]
            buffer = replace(first.buffer_of(value), name=value, access="read_write" if writers else "read")
            loaded = any((part, value) not in self._through_register for part in readers + writers[1:])
            if not writers:
                found[value] = buffer
            elif loaded or value in self.stored or value not in self.registers:
                proven = first.accesses is not None and overwrites(first.accesses.get(value, ()), buffer.count)
                found[value] = replace(buffer, overwritten=proven or buffer.overwritten)
        return found

    @cached_property
    def _own_buffers(self) -> dict[_Part, list[ir.Buffer]]:
        parts = [part for phase in self._phases for part in phase]
        return {
            part: [each for each in part.code.kernel.program.buffers if each.name not in part.values] for part in parts
        }

    @property
    def bindings(self) -> int:
        """The storage buffers of the dispatch that binds most."""
        return max(
            len({value for part in phase for value in part.values.values() if value in self._in_memory})
            + sum(buffer.in_storage for part in phase for buffer in self._own_buffers[part])
            + any(part.code.has_checks for part in phase)
            for phase in self._phases
        )

    @property
    def workgroup_bytes(self) -> int:
        return max(
            sum(buffer.workgroup_bytes for part in phase for buffer in self._own_buffers[part])
            for phase in self._phases
        )

    @property
    def phase_count(self) -> int:
        return len(self._phases)

    @property
    def has_inner_grid_barrier(self) -> bool:
        return any(part.code.has_grid_barrier for part in self._own_buffers)

    @property
    def bytes(self) -> int:
        total = sum(2 * self._in_memory[new].nbytes for _, new in self.copies)
        for phase in self._phases:
            values = {value for part in phase for value in part.values.values() if value in self._in_memory}
            total += sum(self._in_memory[value].nbytes for value in values)
        return total

    @property
    def work(self) -> int:
        """Roughly, instructions. Invocations that are launched for another part's sake still cost their test."""
        grids = (
            covering_grid(tuple(s for part in phase for s in part.code.body), self.workgroup_size)
            for phase in self._phases
        )
        launched = sum(math.prod(grid) * math.prod(self.workgroup_size) for grid in grids)
        return launched + sum(part.code.work for part in self._own_buffers)

    def kernel(self, name: str) -> Kernel:
        buffers, registers = dict(self._in_memory), {}
        taken = {*self._readers, *self._writers}

        def declare(buffer: ir.Buffer, wanted: str) -> str:
            taken.add(unique := unused_name(wanted, taken))
            buffers[unique] = replace(buffer, name=unique)
            return unique

        for value in sorted(self.registers):
            dtype = self._writers[value][0].buffer_of(value).dtype
            registers[value] = declare(ir.Buffer(value, dtype, 1, "private"), f"{value}_register")
        body: list[ir.Stmt] = []
        for step in self._steps:
            if isinstance(step, ir.Barrier):
                body.append(step)
                continue
            names = {**step.values, **{buffer.name: declare(buffer, buffer.name) for buffer in self._own_buffers[step]}}
            body += self._renamed(step, names, registers)
        program = Program(name, self.workgroup_size, tuple(buffers.values()), tuple(body))
        return Kernel(program, covering_grid(program.body, self.workgroup_size))

    def _renamed(self, part: _Part, names: Mapping[str, str], registers: Mapping[str, str]) -> ir.Body:
        def in_register(value: str) -> bool:
            is_first_writer = value in registers and part is self._writers[value][0]
            return is_first_writer or (part, value) in self._through_register

        def change(element: Any) -> Any:
            if isinstance(element, ir.Section):
                return replace(element, name=part.name)
            if not (named := buffers_named(element)):
                return element
            element = replace(element, **{role: names[buffer] for role, buffer in named.items()})
            if not isinstance(element, ir.Load | ir.Store) or not in_register(element.buffer):
                return element
            if isinstance(element, ir.Load):
                return ir.Load(registers[element.buffer], ir.u32(0), in_range=True)
            # The value is evaluated even where the store is out of range, as it may hold an atomic.
            held = ir.Var(unused_name("value", {each.name for each in walk(element) if isinstance(each, ir.Var)}))
            stores = [ir.Store(registers[element.buffer], ir.u32(0), held, in_range=True)]
            if element.buffer in self._in_memory:
                stores.append(replace(element, value=held, in_range=True))
            inside = below(element.index, part.buffer_of(element.buffer).count)
            return ir.Block((ir.Let(held.name, element.value), ir.If(inside, tuple(stores))), source=element.source)

        return rewrite_body(part.body, change)


def _described(value: str, accesses: Sequence[Touch]) -> str:
    def place(access: Touch) -> str:
        known = all(len(name) == 1 for name in access.index.axes)
        index = access.index.substitute(**{name: axis(f"id.{name}", n) for name, n in access.index.axes.items()})
        return f"{value}[{index}]" if known else f"{value}[an index known only at run time]"

    return " and ".join(list(dict.fromkeys(map(place, accesses)))[:3]) or f"none of {value}"
