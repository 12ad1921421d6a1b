"""Cutting one section at its grid barriers, and carrying its locals across the cuts."""

import itertools
import math
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from vyrelab.codegen.build import add, mul
from vyrelab.errors import UnsupportedError
from vyrelab.ir import syntax as ir
from vyrelab.ir.evaluate import PURE, on_host
from vyrelab.ir.index import ceil_div
from vyrelab.ir.types import BOOL, LANES, U32, DType
from vyrelab.ir.typing_rules import type_of
from vyrelab.ir.walk import Element, buffers_named, holds, map_children, rewrite_body, walk
from vyrelab.wording import unused_name

_REPEATABLE = (*PURE, ir.Var, ir.InvocationId, ir.WorkgroupId, ir.LocalId)
_RETURNED = "returned"  # a slot's name; variables have "#" in theirs


@dataclass
class Segment:
    """The statements between two grid barriers, and the counters of host loops that they use."""

    body: ir.Body
    parameters: tuple[str, ...] = ()


@dataclass(frozen=True)
class HostLoop:
    """A loop round a grid barrier, which the host runs. Its bounds may use the counters of the loops round it."""

    counter: str
    start: ir.Expr
    stop: ir.Expr
    body: tuple[Any, ...]  # segments, or the launches made of them, and loops


def has_grid_barrier(root: Element | Iterable[Element]) -> bool:
    return any(isinstance(element, ir.Barrier) and element.ordering == "grid" for element in walk(root))


def cut(section: ir.Section, workgroup_size: ir.Extent, buffers: dict[str, ir.Buffer]) -> list[Segment | HostLoop]:
    """The runs of statements between the barriers. Any scratch that they need is added to `buffers`."""
    return _Cutter(section, workgroup_size, buffers).pieces


class _Cutter:
    def __init__(self, section: ir.Section, workgroup_size: ir.Extent, buffers: dict[str, ir.Buffer]) -> None:
        self.section, self.buffers = section, buffers
        self.invocations = math.prod(section.extent)
        self.invocation = _linear(ir.InvocationId, section.extent)
        self.types: dict[str, DType] = {}
        self.serials = itertools.count()
        body = self.with_unique_names(section.body, ChainMap())
        self.assigned = {element.name for element in walk(body) if isinstance(element, ir.Assign)}
        self.recomputed: dict[str, ir.Let] = {}
        self.parameters: list[str] = []
        self.segments: list[Segment] = []
        self.in_loops: list[Segment] = []
        self.pieces = self.cut_body(body)
        self.move_shared_arrays_to_scratch(workgroup_size)
        self.carry_variables()

    def with_unique_names(self, body: ir.Body, scope: ChainMap[str, str]) -> ir.Body:
        scope = scope.new_child()

        def renamed(element: Any) -> Any:
            return ir.Var(scope[element.name]) if isinstance(element, ir.Var) else map_children(element, renamed)

        def declare(name: str, value: ir.Expr) -> str:
            unique = f"{name}#{next(self.serials)}"
            self.types[unique] = type_of(value, self.types, self.buffers)
            return unique

        def statement(old: ir.Stmt) -> ir.Stmt:
            match old:
                case ir.Let(name, value):
                    value = renamed(value)
                    scope[name] = declare(name, value)
                    return replace(old, name=scope[name], value=value)
                case ir.Assign(name, value):
                    return replace(old, name=scope[name], value=renamed(value))
                case ir.If(cond, then, otherwise):
                    then, otherwise = (self.with_unique_names(branch, scope) for branch in (then, otherwise))
                    return replace(old, cond=renamed(cond), then=then, otherwise=otherwise)
                case ir.Loop(var, start, stop, inner):
                    unique = declare(var, renamed(start))
                    inner = self.with_unique_names(inner, scope.new_child({var: unique}))
                    return replace(old, var=unique, start=renamed(start), stop=renamed(stop), body=inner)
                case ir.Block(inner) | ir.Region(_, inner):
                    return replace(old, body=self.with_unique_names(inner, scope))
            return renamed(old)

        return tuple(map(statement, body))

    def cut_body(self, body: ir.Body, in_loop: bool = False) -> list[Segment | HostLoop]:
        pieces: list[Segment | HostLoop] = []
        for is_cut, run in itertools.groupby(_opened(body), has_grid_barrier):
            if not is_cut:
                pieces.append(segment := Segment(tuple(each for each in run if not self.recomputes(each))))
                self.segments.append(segment)
                if in_loop:
                    self.in_loops.append(segment)
                continue
            for statement in run:
                if isinstance(statement, ir.Loop):
                    pieces.append(self.host_loop(statement))
                elif not isinstance(statement, ir.Barrier):
                    raise self.misplaced(statement, "under an `if`")
        return pieces

    def recomputes(self, statement: ir.Stmt) -> bool:
        """Whether this declares a constant that any later dispatch can work out again. If so, remember it."""
        if not isinstance(statement, ir.Let) or statement.name in self.assigned:
            return False
        if not self.built_from(statement.value, _REPEATABLE):
            return False
        self.recomputed[statement.name] = statement
        return True

    def built_from(self, expr: ir.Expr, kinds: tuple[type, ...]) -> bool:
        return all(
            isinstance(e, kinds)
            and (not isinstance(e, ir.Var) or e.name in self.recomputed or e.name in self.parameters)
            for e in walk(expr)
        )

    def host_loop(self, loop: ir.Loop) -> HostLoop:
        def spelt_out(expr: ir.Expr) -> ir.Expr:
            if isinstance(expr, ir.Var) and expr.name in self.recomputed:
                return spelt_out(self.recomputed[expr.name].value)
            return map_children(expr, spelt_out)

        start, stop = on_host(spelt_out(loop.start), {}), on_host(spelt_out(loop.stop), {})
        if not all(isinstance(on_host(bound, dict.fromkeys(self.parameters, 0)), ir.Lit) for bound in (start, stop)):
            raise self.misplaced(loop, "in a loop whose bounds the host does not know")

        self.parameters.append(parameter := f"step#{next(self.serials)}")
        declared = ir.Let(loop.var, ir.Cast(self.types[loop.var], ir.Var(parameter)), source=loop.source)
        return HostLoop(parameter, start, stop, tuple(self.cut_body((declared, *loop.body), in_loop=True)))

    def misplaced(self, statement: ir.Stmt, where: str) -> UnsupportedError:
        return UnsupportedError(
            f"{self.section.name} has a grid barrier {where}."
            + (f"\n  {statement.source}" if statement.source else ""),
            "Move the barrier to the top level, or into a loop with constant bounds.",
        )

    def move_shared_arrays_to_scratch(self, workgroup_size: ir.Extent) -> None:
        """Put in scratch the workgroup and private arrays that must outlive a dispatch."""
        uses = Counter(
            name
            for segment in self.segments + self.in_loops
            for name in {name for element in walk(segment.body) for name in buffers_named(element).values()}
        )
        grid = tuple(ceil_div(extent, size) for extent, size in zip(self.section.extent, workgroup_size, strict=True))
        owners = {"workgroup": (math.prod(grid), _linear(ir.WorkgroupId, grid))}
        owners["private"] = self.invocations, self.invocation
        moved = {name: self.buffers[name] for name, n in uses.items() if n > 1 and not self.buffers[name].in_storage}
        for name, buffer in moved.items():
            self.buffers[name] = ir.Buffer(name, buffer.dtype, buffer.count * owners[buffer.access][0], "scratch")

        def change(element: Any) -> Any:
            if not isinstance(element, ir.Load | ir.Store | ir.Atomic) or element.buffer not in moved:
                return element
            count, owner = owners[moved[element.buffer].access]
            end = moved[element.buffer].count // (LANES if getattr(element, "wide", False) else 1)
            # The owner is the fast axis, so that an index past the old end is past the new end too.
            return replace(element, index=add(mul(ir.Binop("min", element.index, ir.u32(end)), count), owner))

        for segment in self.segments:
            segment.body = rewrite_body(segment.body, change)

    def carry_variables(self) -> None:
        free = [self.free_variables(segment.body) for segment in self.segments]
        kept = [name for name in self.types if name not in self.recomputed and any(name in names for names in free)]
        self.slots = {name: LANES if self.types[name].is_vector else 1 for name in kept}
        if any(holds(segment.body, ir.Return) for segment in self.segments):
            self.slots[_RETURNED], self.types[_RETURNED] = 1, BOOL
        self.saved = unused_name("saved", self.buffers)
        if self.slots:
            count = sum(self.slots.values()) * self.invocations
            self.buffers[self.saved] = ir.Buffer(self.saved, U32, count, "scratch")
        for segment, names in zip(self.segments, free, strict=True):
            opening: list[ir.Stmt] = (
                [ir.If(self.restored(_RETURNED), (ir.Return(),))] if _RETURNED in self.slots else []
            )
            opening += [let for name, let in self.recomputed.items() if name in names]
            opening += [ir.Let(name, self.restored(name)) for name in kept if name in names]
            segment.body = (*opening, *self.saving(segment.body))
            segment.parameters = tuple(name for name in self.parameters if name in names)

    def free_variables(self, body: ir.Body) -> set[str]:
        names = {element.name for element in walk(body) if isinstance(element, ir.Var | ir.Assign)}
        for name, let in reversed(self.recomputed.items()):
            if name in names:
                names |= {element.name for element in walk(let) if isinstance(element, ir.Var)}
        names -= {element.name for element in walk(body) if isinstance(element, ir.Let)}
        return names - {element.var for element in walk(body) if isinstance(element, ir.Loop)}

    def addresses(self, name: str) -> list[ir.Expr]:
        first = sum(self.slots[each] for each in itertools.takewhile(name.__ne__, self.slots))
        return [add(self.invocation, (first + lane) * self.invocations) for lane in range(self.slots[name])]

    def restored(self, name: str) -> ir.Expr:
        dtype = self.types[name].scalar
        convert = ir.Cast if dtype == BOOL else ir.Bitcast
        lanes = tuple(convert(dtype, ir.Load(self.saved, at, in_range=True)) for at in self.addresses(name))
        return ir.Pack(lanes) if len(lanes) > 1 else lanes[0]

    def save(self, name: str, value: ir.Expr) -> Iterator[ir.Stmt]:
        convert = ir.Cast if self.types[name].scalar == BOOL else ir.Bitcast
        for lane, at in enumerate(self.addresses(name)):
            part = ir.Lane(value, lane) if self.types[name].is_vector else value
            yield ir.Store(self.saved, at, convert(U32, part), in_range=True)

    def saving(self, body: ir.Body) -> ir.Body:
        """`body`, writing each change to a carried variable through to scratch."""
        result: list[ir.Stmt] = []
        for statement in body:
            match statement:
                case ir.Let(name) | ir.Assign(name) if name in self.slots:
                    result += [statement, *self.save(name, ir.Var(name))]
                case ir.Return():
                    result += [*self.save(_RETURNED, ir.Lit(BOOL, True)), statement]
                case ir.If(_, then, otherwise):
                    result.append(replace(statement, then=self.saving(then), otherwise=self.saving(otherwise)))
                case ir.Loop() | ir.Block() | ir.Region():
                    result.append(replace(statement, body=self.saving(statement.body)))
                case _:
                    result.append(statement)
        return tuple(result)


def _opened(body: ir.Body) -> Iterator[ir.Stmt]:
    """`body` without the scopes round its grid barriers, which mean nothing once names are unique."""
    for statement in body:
        if isinstance(statement, ir.Block | ir.Region) and has_grid_barrier(statement):
            yield from _opened(statement.body)
        else:
            yield statement


def _linear(position: Callable[[int], ir.Expr], extent: tuple[int, ...]) -> ir.Expr:
    result = position(0)
    for axis in (1, 2):
        if extent[axis] > 1:
            result = add(result, mul(position(axis), math.prod(extent[:axis])))
    return result
