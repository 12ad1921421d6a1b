"""A set of nodes that run as one kernel."""

from __future__ import annotations

from collections.abc import Container, Iterable
from functools import cached_property
from typing import Any

from vyrelab.codegen.footprint import Footprint, operation, result_of
from vyrelab.codegen.launches import Launches
from vyrelab.codegen.moments import with_moments
from vyrelab.codegen.placement import Obstacle
from vyrelab.codegen.tiles import THREADS
from vyrelab.codegen.wgsl import Wgsl, listing_of
from vyrelab.forms import Shown
from vyrelab.fusion.array_group import ArrayGroup
from vyrelab.fusion.loop_group import LoopGroup
from vyrelab.fusion.merged_group import MergedGroup
from vyrelab.ir import syntax as ir
from vyrelab.ir.dataflow import Node
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.program import Kernel, Program
from vyrelab.wording import counted, dispatches


class _Stored:
    """The values of a group that something outside it needs."""

    def __init__(self, graph: ProgramGraph, members: frozenset[int]) -> None:
        self._graph, self._members = graph, members

    def __contains__(self, value: object) -> bool:
        graph, name = self._graph, str(value)
        return graph.flow.named[name].lifetime != "invocation" or not self._members.issuperset(
            graph.flow.consumers[name]
        )


class Group(Shown):
    """Nodes of `graph` that run as one kernel. `bytes` and `work` are estimates of memory traffic and of instructions.

    Rules and cost models see groups that may never be built, so everything here is worked out on first use.
    A loop is a group of its own, and its `plan` is the Plan of one step.
    """

    plan: Any = None

    def __init__(self, graph: ProgramGraph, members: Iterable[int], threads: int = THREADS) -> None:
        self.graph, self._members, self._threads = graph, frozenset(members), threads
        self._stored: Container[str] = _Stored(graph, self._members)
        self._duplicated: frozenset[int] = frozenset()  # computed both here and in another group
        self._analysis: Footprint | Obstacle | None = None  # if it could be derived from another group's

    @cached_property
    def positions(self) -> tuple[int, ...]:
        """Where its nodes stand in `graph.nodes`."""
        return tuple(sorted(self._members))

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return self._nodes_at(self._members)

    @cached_property
    def recomputed(self) -> tuple[Node, ...]:
        """Nodes of other groups that this one computes again, rather than read their results."""
        return self._nodes_at(self._duplicated - self._members)

    @property
    def name(self) -> str:
        first, last = self.nodes[0].name, self.nodes[-1].name
        return first if len(self.nodes) == 1 else f"{first}..{last}"

    @property
    def kind(self) -> str:
        return self._inner.kind

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The values that it reads from other groups, or from the caller."""
        needed = dict.fromkeys(value for node in self._computed for value in node.inputs.values())
        computed = self._computed_at
        return tuple(value for value in needed if self.graph.flow.producers.get(value) not in computed)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        """The values that it must store for others."""
        return tuple(value for node in self.nodes for value in node.outputs.values() if value in self._stored)

    @cached_property
    def bytes(self) -> int:
        return self._bytes(owned=())

    @cached_property
    def work(self) -> int:
        return self._inner.needs.work

    @cached_property
    def dispatch_count(self) -> int:
        return self._inner.dispatch_count

    @property
    def why_several_dispatches(self) -> str | None:
        """Why it takes more than one dispatch, or None if it does not."""
        return self._inner.why_several_dispatches if self.dispatch_count > 1 else None

    @property
    def layout(self) -> str | None:
        """How its threads share out the work, in words, where vyrelab chose that."""
        return None if isinstance(self._inner, MergedGroup) else self._inner.layout

    @property
    def program(self) -> Program:
        """The kernel, in the IR."""
        return self._kernel.program

    @property
    def grid(self) -> ir.Extent:
        """Its workgroups along each axis."""
        return self._kernel.grid

    @cached_property
    def wgsl(self) -> Wgsl:
        """Its shaders, one after another."""
        if isinstance(self._inner, LoopGroup):
            return Wgsl("\n".join(group.wgsl for part in self._inner.parts for group in part.groups))
        return listing_of(self._launches.launches)

    def __len__(self) -> int:
        return len(self._members)

    def __repr__(self) -> str:
        return f"<Group {self.name}: {self.kind}, {counted(len(self), 'node')}, {dispatches(self.dispatch_count)}>"

    @cached_property
    def _inner(self) -> ArrayGroup | MergedGroup | LoopGroup:
        """What it is: operations that have a footprint are lowered together, and any other programs are merged."""
        analysis, nodes = self._analysis, self._nodes_at(self._computed_at)
        if len(nodes) == 1 and (loop := nodes[0].loop):
            return LoopGroup(loop, [Group(loop.body, [position]) for position in range(len(loop.body.nodes))])
        if analysis is None and all(node.op for node in nodes):
            analysis = Footprint.of(nodes, self._stored, self._threads)
        if isinstance(analysis, Footprint):
            analysis = with_moments(analysis, nodes, self._stored)
        if not isinstance(analysis, Footprint):
            return MergedGroup(self.nodes, self._stored, analysis)
        pinned = {result_of(self.graph.nodes[position]) for position in self._duplicated}
        return ArrayGroup(nodes, self._stored, pinned, analysis)

    @property
    def _computed_at(self) -> frozenset[int]:
        """The positions of its own nodes, and of those that it computes again."""
        return self._members | self._duplicated if self._duplicated else self._members

    @cached_property
    def _computed(self) -> tuple[Node, ...]:
        return self._nodes_at(self._computed_at)

    @cached_property
    def _last_reduction(self) -> int:
        return next(k for k in reversed(self.positions) if operation(self.graph.nodes[k]).kind != "map")

    @cached_property
    def _kernel(self) -> Kernel:
        return self.nodes[0].kernel if isinstance(self._inner, LoopGroup) else self._inner.kernel(self.name)

    @cached_property
    def _launches(self) -> Launches:
        assert not isinstance(self._inner, LoopGroup)
        return self._inner.launches(self._kernel)

    def _bytes(self, owned: Container[str]) -> int:
        """Its traffic, with a scatter's copy of an array that others still need. `owned` inputs need no copy."""
        moved, flow = self._inner.needs.bytes, self.graph.flow
        if isinstance(self._inner, ArrayGroup) and (scatter := self._inner.footprint.scatter):
            old = flow.named[scatter.updated or ""]
            is_ours = old.name in owned or (old.name in flow.producers and old.lifetime == "invocation")
            if not (is_ours and self._inner.in_place and flow.consumers[old.name][-1] in self._members):
                moved += 2 * old.nbytes
        return moved

    def _nodes_at(self, positions: Iterable[int]) -> tuple[Node, ...]:
        return tuple(map(self.graph.nodes.__getitem__, sorted(positions)))

    def _joined_by(self, other: Group) -> Group:
        """Both as one. To keep planning linear, the footprint of one is extended by the other where it can be."""
        joined = Group(self.graph, self._members | other._members, self._threads)
        small, large = (self, other) if len(self._members) <= len(other._members) else (other, self)
        for added, base in (small, large), (large, small):
            early, late = added._inner, base._inner
            if not (isinstance(early, ArrayGroup) and isinstance(late, ArrayGroup)):
                break
            if added._can_precede(base, early.footprint, late.footprint):
                joined._analysis = late.footprint.preceded_by(early.nodes, joined._stored)
                break
        return joined

    def _can_precede(self, other: Group, ours: Footprint, theirs: Footprint) -> bool:
        """Whether putting it before another gives what the lowering will find, which takes all nodes in their order."""
        if not other._members.isdisjoint(map(self.graph.flow.producers.get, ours.reads)):
            return False
        if ours.kind == theirs.kind == "reduce":
            return self._last_reduction < other._last_reduction  # which is the anchor
        if ours.kind == "map" and not (ours.depends_on_order or theirs.depends_on_order):
            return True
        return ours.kind in ("map", theirs.kind) and max(self._members) < min(other._members)

    def _storing(self, stored: Iterable[str], duplicated: frozenset[int], graph: ProgramGraph | None = None) -> Group:
        """The same nodes, of this graph or another, with other values stored, as some are computed in two groups."""
        group = Group(graph or self.graph, self._members, self._threads)
        group._stored, group._duplicated = frozenset(stored), self._duplicated | duplicated
        return group

    def _recomputing(self, nodes: frozenset[int]) -> Group:
        """The same group, computing `nodes` for itself."""
        group = self._storing(self.outputs, nodes)
        if isinstance(self._inner, ArrayGroup) and not (self._duplicated or self._inner.footprint.depends_on_order):
            group._analysis = self._inner.footprint.preceded_by(self._nodes_at(nodes), group._stored)
        return group
