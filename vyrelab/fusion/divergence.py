"""Does a write depend on which invocation makes it? vyre's two answers, and ours.

vyre's are reproduced exactly, blind spots included, so nothing that must be correct rests on them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from vyrelab.forms import Shown
from vyrelab.frontend.kernel.decorator import KernelFunction, as_program
from vyrelab.ir import syntax as ir
from vyrelab.ir.paths import Location, blocks_of, element_at, expressions_of, statements
from vyrelab.ir.program import Program
from vyrelab.ir.text import Line, kind_text, name_text, program_lines
from vyrelab.ir.uniformity import Fact, StatementFacts, Uniformity, analyze_uniformity, gate_on
from vyrelab.ir.walk import holds, kind_of, walk
from vyrelab.wording import counted

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_FINDINGS = 10
_SHOWN_LINES = 200


def has_divergent_invocation_gated_store(program: Program | KernelFunction) -> bool:
    """vyre's first test: is there a store, or an assigned atomic, under an `if` whose own condition names an id?

    >>> import vyrelab as vl
    >>> from vyrelab import lang as k
    >>> @vl.kernel
    ... def first(out: k.Write[k.u32, 1]):
    ...     if k.invocation_id() == 0:
    ...         out[0] = 7
    >>> vl.has_divergent_invocation_gated_store(first)
    True
    """
    return any(
        isinstance(part, ir.Store) or _assigns_atomic(part)
        for _, gate in statements(as_program(program).body)
        if isinstance(gate, ir.If) and holds(gate.cond, ir.IDS)
        for part in walk(gate)
    )


def has_launch_geometry_dependent_write(program: Program | KernelFunction) -> bool:
    """vyre's second test: in one pass that follows ids through variables, does one reach a write or gate it?

    >>> import vyrelab as vl
    >>> from vyrelab import lang as k
    >>> @vl.kernel
    ... def own(out: k.Write[k.u32, 64]):
    ...     i = k.invocation_id()
    ...     out[i] = 7
    >>> vl.has_launch_geometry_dependent_write(own)
    True
    """
    return any(_vyre_writes(as_program(program).body, ("body",), set(), gated=False))


def _assigns_atomic(element: ir.Stmt | ir.Expr) -> bool:
    return isinstance(element, ir.Let | ir.Assign) and holds(element.value, ir.Atomic)


def _vyre_examines(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Store | ir.AsyncStore) or _assigns_atomic(statement)


def _vyre_writes(body: ir.Body, path: Location, taint: set[str], gated: bool) -> Iterator[Location]:
    """The writes that vyre calls dependent. `taint` is updated in place."""
    for position, statement in enumerate(body):
        parts = walk(expressions_of(statement))
        tainted = any(isinstance(e, ir.IDS) or (isinstance(e, ir.Var) and e.name in taint) for e in parts)
        if (gated or tainted) and _vyre_examines(statement):
            yield (*path, position)
        if isinstance(statement, ir.Let | ir.Assign):
            (taint.add if tainted else taint.discard)(statement.name)
        copies = [(name, block, set(taint)) for name, block in blocks_of(statement)]
        for name, block, inner in copies:
            if isinstance(statement, ir.Loop) and (gated or tainted):
                inner.add(statement.var)
            yield from _vyre_writes(block, (*path, position, name), inner, gated or tainted)
            if isinstance(statement, ir.If):
                taint |= inner


@dataclass(frozen=True)
class Mark:
    """A position in the report's `lines`, counted from 0, and the user's line behind it."""

    line: int
    source: ir.Source | None


@dataclass(frozen=True)
class Finding:
    """A write that can differ between invocations.

    `taint` leads from `origin` to the write or, if what varies is whether it happens at all, to its `gate`.
    `blind` says why vyre's second test misses this write, and is None if it sees it.
    """

    buffer: str
    write: Mark
    gate: Mark | None
    taint: tuple[Mark, ...]
    origin: str
    within_workgroup: bool
    blind: str | None

    def __str__(self) -> str:
        who = "invocations" if self.within_workgroup else "workgroups"
        how = f"line {self.gate.line + 1} gates it on" if self.gate else "it uses"
        route = ", ".join(str(mark.line + 1) for mark in self.taint)
        text = f"line {self.write.line + 1}: the write to {name_text(self.buffer)} differs between {who}: {how} "
        text += self.origin
        if route:
            text += f" (by way of {'lines' if len(self.taint) > 1 else 'line'} {route})"
        if self.write.source:
            text += f"\n  from {self.write.source}"
        if self.blind:
            text += f"\n  vyre is blind: {self.blind}"
        return text


@dataclass(frozen=True, repr=False)
class DivergenceReport(Shown):
    """vyre's two verdicts beside ours. `false_alarms` are the writes that vyre flags and we prove uniform."""

    name: str
    lines: tuple[Line, ...]
    divergent_invocation_gated_store: bool
    launch_geometry_dependent_write: bool
    findings: tuple[Finding, ...]
    false_alarms: tuple[Mark, ...]

    @property
    def dependent_write(self) -> bool:
        """Whether any write can differ, by our analysis. False is a proof: all invocations write alike."""
        return bool(self.findings)

    @property
    def vyre_is_blind(self) -> bool:
        """Whether both of vyre's tests say no where ours says yes."""
        return self.dependent_write and not (
            self.divergent_invocation_gated_store or self.launch_geometry_dependent_write
        )

    @property
    def roles(self) -> dict[int, str]:
        """What each line of interest is: "write", "gate" or "taint"."""
        roles = {mark.line: "taint" for finding in self.findings for mark in finding.taint}
        roles |= {finding.gate.line: "gate" for finding in self.findings if finding.gate}
        return roles | {finding.write.line: "write" for finding in self.findings}

    def to_frame(self) -> pd.DataFrame:
        """A row per finding. Lines are numbered from 1, as the report prints them."""
        import pandas as pd

        rows = [
            (
                *(f.write.line + 1, f.buffer, f.origin, f.gate and f.gate.line + 1, tuple(m.line + 1 for m in f.taint)),
                *(f.within_workgroup, f.blind, str(f.write.source or "")),
            )
            for f in self.findings
        ]
        columns = ["line", "buffer", "origin", "gate", "taint", "within_workgroup", "blind", "source"]
        return pd.DataFrame(rows, columns=columns).astype({"gate": "Int64"})

    def __str__(self) -> str:
        roles, width = self.roles, len(str(len(self.lines)))
        listing = [f"{roles.get(k, ''):5} {k + 1:{width}} | {line.text}" for k, line in enumerate(self.lines)]
        notes = [str(finding) for finding in self.findings]
        notes += [f"line {mark.line + 1}: vyre flags this write, but it is uniform" for mark in self.false_alarms]
        verdicts = [
            f"vyre: gated store {self.divergent_invocation_gated_store}, "
            f"geometry-dependent write {self.launch_geometry_dependent_write}",
            f"vyrelab: dependent write {self.dependent_write}",
        ]
        return "\n".join([*verdicts, *_capped(listing, _SHOWN_LINES), *_capped(notes, _SHOWN_FINDINGS)])

    def __repr__(self) -> str:
        count, missed = len(self.findings), sum(finding.blind is not None for finding in self.findings)
        writes = counted(count, "dependent write")
        return f"<DivergenceReport {name_text(self.name)}: {writes}, {missed} missed by vyre>"


def divergence_report(program: Program | KernelFunction) -> DivergenceReport:
    """Which writes depend on the invocation, by what route, and which of them vyre's tests miss.

    >>> import vyrelab as vl
    >>> from vyrelab import lang as k
    >>> @vl.kernel
    ... def first(out: k.Write[k.u32, 1]):
    ...     i = k.invocation_id()
    ...     if i > 0:
    ...         return
    ...     out[0] = 7
    >>> print(vl.divergence_report(first))  # doctest: +ELLIPSIS
    vyre: gated store False, geometry-dependent write False
    vyrelab: dependent write True
          1 | program first workgroup_size(64, 1, 1):
          2 |   write out: u32[1]
    taint 3 |   let i = invocation_id.x
    taint 4 |   if i > 0u:
    gate  5 |     return
    write 6 |   out[0u] = 7u
    line 6: the write to out differs between invocations: line 5 gates it on invocation_id.x (by way of lines 3, 4)
      from ...: out[0] = 7
      vyre is blind: it does not see that an early exit gates everything after it
    """
    program = as_program(program)
    lines, facts = program_lines(program), analyze_uniformity(program)
    marks = {
        line.path: Mark(k, element_at(program, line.path).source) for k, line in enumerate(lines) if line.path in facts
    }
    flagged = dict.fromkeys(_vyre_writes(program.body, ("body",), set(), gated=False))
    findings = []
    for path, found in facts.items():
        for buffer, operands in found.writes:
            varying = max(found.control, operands, key=lambda fact: fact.uniformity)
            if varying.uniformity is Uniformity.GRID:
                continue
            trail = varying.trail()
            gate = gate_on(trail) if varying is found.control else None
            route = dict.fromkeys(fact.path for fact in trail if fact.path not in (None, gate or path))
            blind = None if path in flagged else _why_blind(program, path, trail, facts, marks)
            taint = tuple(marks[step] for step in route if step)
            divergent = varying.uniformity is Uniformity.DIVERGENT
            findings.append(
                Finding(buffer, marks[path], marks[gate] if gate else None, taint, trail[0].origin, divergent, blind)
            )
    dependent = {finding.write for finding in findings}
    return DivergenceReport(
        program.name,
        tuple(lines),
        has_divergent_invocation_gated_store(program),
        bool(flagged),
        tuple(findings),
        tuple(marks[path] for path in flagged if marks[path] not in dependent),
    )


def _why_blind(
    program: Program,
    write: Location,
    trail: list[Fact],
    facts: Mapping[Location, StatementFacts],
    marks: Mapping[Location, Mark],
) -> str:
    """The first step of the trail that vyre does not take."""
    if not _vyre_examines(statement := element_at(program, write)):
        atomic = holds(expressions_of(statement), ir.Atomic)
        return (
            "it sees an atomic only in a let or an assignment"
            if atomic
            else f"it does not count {kind_text(statement)} as a write"
        )
    if trail[0].origin.partition(".")[0] not in map(kind_of, ir.IDS):
        return f"only ids are sources of variation to it, and this is {trail[0].origin}"
    steps = [(fact.path, fact) for fact in trail if fact.path is not None]
    for (path, fact), (following, _) in pairwise([*steps, (write, trail[-1])]):
        statement = element_at(program, path)
        if isinstance(statement, ir.Return | ir.Trap):
            return "it does not see that an early exit gates everything after it"
        if isinstance(statement, ir.Assign) and fact.cause is facts[path].control:
            return (
                f"it judges an assignment to {name_text(statement.name)} by its value alone, not by the gate above it"
            )
        if isinstance(statement, ir.Assign) and marks[following].line < marks[path].line:
            return f"it reads a loop once, and misses what {name_text(statement.name)} carries into the next iteration"
        left = (element_at(program, path[:end]) for end in range(2, len(path), 2) if path[:end] != following[:end])
        if isinstance(statement, ir.Assign) and (scope := next((s for s in left if not isinstance(s, ir.If)), None)):
            return f"it forgets the assignment to {name_text(statement.name)} when the {kind_text(scope)} ends"
    return "it tracks variables by name, and another of the same name hides this one"


def _capped(items: list[str], most: int) -> list[str]:
    return [*items[:most], f"... and {len(items) - most:,} more"] if len(items) > most else items
