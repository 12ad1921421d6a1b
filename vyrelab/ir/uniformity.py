"""Which values and branches can differ between invocations.

One pass turns a program into facts, each of which depends on others; a loop adds a fact for whatever it carries
round. Variation then spreads along the dependencies from the facts that bring it in. That reaches the fixpoint in
linear time, and leaves a shortest trail back from each varying fact to its cause.
"""

from __future__ import annotations

from collections import ChainMap, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import groupby

from vyrelab.errors import LimitError, UnsupportedError
from vyrelab.ir import syntax as ir
from vyrelab.ir.effects import UNKNOWN, target_of, written_buffers
from vyrelab.ir.paths import Location, element_at, expressions_of, statements
from vyrelab.ir.program import Program
from vyrelab.ir.text import expr_text, kind_text, name_text, place_text
from vyrelab.ir.walk import children, holds, walk

MAX_BLOCK_DEPTH = 100  # WGSL allows 127 levels of braces, and a shader needs a few of its own


class Uniformity(IntEnum):
    """The widest set of invocations that are sure to agree."""

    GRID = 0
    WORKGROUP = 1
    DIVERGENT = 2


@dataclass(eq=False)
class Fact:
    """A value, or whether a statement is reached. One that only joins others has no path."""

    path: Location | None
    uniformity: Uniformity = Uniformity.GRID
    origin: str = ""  # what brings variation in here, if anything does
    cause: Fact | None = field(default=None, repr=False)
    dependents: list[Fact] = field(default_factory=list, repr=False)

    def trail(self) -> list[Fact]:
        """From where the variation starts, to here."""
        found = [self]
        while cause := found[-1].cause:
            found.append(cause)
        return found[::-1]


@dataclass(frozen=True)
class StatementFacts:
    """The facts of a statement: whether it is reached, what it evaluates, and its stores and atomics."""

    control: Fact
    value: Fact
    writes: tuple[tuple[str, Fact], ...]  # the buffer, and the index and operands together


def analyze_uniformity(program: Program) -> dict[Location, StatementFacts]:
    """The facts of each statement of a checked program, in program order. What is called uniform always is."""
    return _Analysis(program).solve()


def check_runnable(program: Program) -> None:
    """Raise if a checked program holds something that WGSL cannot do, or a barrier that could hang a workgroup."""
    barriers = []
    for path, statement in statements(program.body):
        if len(path) // 2 - 1 > MAX_BLOCK_DEPTH:
            cause = f"A kernel cannot run inside more than {MAX_BLOCK_DEPTH} blocks.{place_text(program, path)}"
            raise LimitError(cause, "Each elif is a level: use separate ifs, or look the value up in an array.")
        if statement == ir.Barrier("workgroup"):
            barriers.append(path)
        for element in (statement, *walk(expressions_of(statement))):
            if isinstance(element, ir.UNRUNNABLE):
                cause = f"A WGSL kernel cannot run {kind_text(element)}.{place_text(program, path)}"
                fix = "Remove it to run the program. As it is, it can be printed, saved and analysed."
                raise UnsupportedError(cause, fix)
    facts = analyze_uniformity(program) if barriers else {}
    for path in barriers:
        if (control := facts[path].control).uniformity is Uniformity.DIVERGENT:
            trail = control.trail()
            gate = gate_on(trail)
            early = isinstance(element_at(program, gate), ir.Return)
            raise UnsupportedError(
                f"Only part of a workgroup may reach this barrier.{place_text(program, path)}\n"
                f"{'Some invocations return first' if early else 'It is under a branch or a loop'}, "
                f"depending on {trail[0].origin}.{place_text(program, gate)}",
                "Let every invocation reach the barrier: put the condition round the work before and after it.",
            )


def gate_on(trail: list[Fact]) -> Location:
    """The last branch, loop or return on the trail of a varying `control`."""
    return next(fact.path for fact in reversed(trail) if fact.path is not None)


@dataclass(eq=False)
class _Variable:
    fact: Fact


class _Analysis:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.facts: dict[Location, StatementFacts] = {}
        self.origins: list[Fact] = []
        self.variables: ChainMap[str, _Variable] = ChainMap()
        self.alive = _Variable(Fact(None))  # not having returned is a variable like any other
        self.changing: set[str] = set()

    def solve(self) -> dict[Location, StatementFacts]:
        # Storage that was written before a grid barrier holds still after it, until it is written again.
        local = {name for name in self.may_write(self.program.body) if not self.program.declared[name].in_storage}
        for _, group in groupby(enumerate(self.program.body), lambda item: item[1] == ir.Barrier("grid")):
            phase = list(group)
            self.changing = local | self.may_write([statement for _, statement in phase])
            for position, statement in phase:
                self.statement(statement, ("body", position), Fact(None))
        for level in (Uniformity.DIVERGENT, Uniformity.WORKGROUP):
            queue = deque(fact for fact in self.origins if fact.uniformity is level)
            while queue:
                fact = queue.popleft()
                for dependent in fact.dependents:
                    if dependent.uniformity < level:
                        dependent.uniformity, dependent.cause = level, fact
                        queue.append(dependent)
        return self.facts

    def may_write(self, body: Iterable[ir.Stmt]) -> set[str]:
        if holds(body, UNKNOWN):
            return {buffer.name for buffer in self.program.buffers if buffer.access != "read"}
        return written_buffers(body)

    def origin(self, path: Location, uniformity: Uniformity, what: str) -> Fact:
        self.origins.append(Fact(path, uniformity, what))
        return self.origins[-1]

    def sources(self, expressions: Iterable[ir.Expr], path: Location) -> Iterable[Fact]:
        for expr in walk(expressions):
            match expr:
                case ir.Var(name):
                    yield self.variables[name].fact
                case ir.InvocationId(axis) | ir.LocalId(axis) if self.program.workgroup_size[axis] > 1:
                    yield self.origin(path, Uniformity.DIVERGENT, expr_text(expr))
                case ir.InvocationId() | ir.WorkgroupId() | ir.SubgroupSize():
                    yield self.origin(path, Uniformity.WORKGROUP, expr_text(expr))
                case ir.Load(name) if name in self.changing:
                    yield self.origin(path, Uniformity.DIVERGENT, f"a load from {name_text(name)}, which is written")
                case ir.Atomic(_, name):
                    yield self.origin(path, Uniformity.DIVERGENT, f"the result of an atomic on {name_text(name)}")
                case ir.OpaqueValue(name) | ir.Call(name):
                    yield self.origin(path, Uniformity.DIVERGENT, f"the unknown result of {name_text(name)}")
                case _ if isinstance(expr, ir.SUBGROUP):
                    yield self.origin(path, Uniformity.DIVERGENT, kind_text(expr))

    def block(self, body: ir.Body, path: Location, gate: Fact, declared: dict[str, _Variable]) -> None:
        self.variables.maps.insert(0, declared)
        for position, statement in enumerate(body):
            self.statement(statement, (*path, position), gate)
        del self.variables.maps[0]

    def statement(self, statement: ir.Stmt, path: Location, gate: Fact) -> None:
        expressions = expressions_of(statement)
        control = _depending(None, (gate, self.alive.fact))
        value = _depending(path, self.sources(expressions, path))
        writes = tuple(
            (buffer, value if element is statement else _depending(path, self.sources(children(element), path)))
            for element in (statement, *walk(expressions))
            if (buffer := target_of(element)) is not None
        )
        self.facts[path] = StatementFacts(control, value, writes)
        match statement:
            case ir.Let(name):
                self.variables[name] = _Variable(value)
            case ir.Assign(name):
                self.variables[name].fact = _depending(path, (value, control))
            case ir.Return() | ir.Trap():
                self.alive.fact = _depending(path, (control,))
            case ir.Opaque():  # it may return, for all we know
                self.alive.fact = self.origin(path, Uniformity.DIVERGENT, "an opaque statement")
            case ir.Block(body) | ir.Region(_, body):
                self.block(body, (*path, "body"), gate, {})
            case ir.Section(_, _, body):
                whole = holds(body, ir.Barrier)  # such a section covers whole workgroups
                guard = self.origin(path, Uniformity.WORKGROUP if whole else Uniformity.DIVERGENT, "a section's extent")
                self.block(body, (*path, "body"), guard, {})
                self.alive.fact = Fact(None)
            case ir.If(_, then, otherwise):
                inside = _depending(None, (gate, value))
                other = {variable: variable.fact for variable in self.changed_in(statement)}
                self.block(then, (*path, "then"), inside, {})
                for variable in other:
                    variable.fact, other[variable] = other[variable], variable.fact
                self.block(otherwise, (*path, "otherwise"), inside, {})
                for variable, fact in other.items():
                    variable.fact = _depending(None, (fact, variable.fact))
            case ir.Loop(var, _, _, body):
                carried = {variable: _depending(None, (variable.fact,)) for variable in self.changed_in(statement)}
                for variable, fact in carried.items():
                    variable.fact = fact
                self.block(body, (*path, "body"), _depending(None, (gate, value)), {var: _Variable(value)})
                for variable, fact in carried.items():
                    variable.fact.dependents.append(fact)
                    variable.fact = fact

    def changed_in(self, statement: ir.Stmt) -> list[_Variable]:
        names = dict.fromkeys(element.name for element in walk(statement) if isinstance(element, ir.Assign))
        return [self.alive, *(self.variables[name] for name in names if name in self.variables)]


def _depending(path: Location | None, sources: Iterable[Fact]) -> Fact:
    fact = Fact(path)
    for source in sources:
        source.dependents.append(fact)
    return fact
