"""What the planner chose: the groups in an order that can run, and what became of each edge."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from vyrelab.codegen.halos import grid_of
from vyrelab.forms import Shown
from vyrelab.fusion.array_group import ArrayGroup
from vyrelab.fusion.codes import Category, Conflict
from vyrelab.fusion.cost import checked
from vyrelab.fusion.groups import Group
from vyrelab.fusion.loop_group import LoopGroup, batched
from vyrelab.fusion.options import PlanOptions
from vyrelab.fusion.planner import choose_groups
from vyrelab.fusion.rules import MOST_OPERATIONS, unbuildable
from vyrelab.fusion.runner import Runner
from vyrelab.ir.dataflow import Edge, GraphLoop
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.limits import Limits
from vyrelab.ir.syntax import Source


@dataclass(frozen=True, repr=False)
class Verdict(Shown):
    """Whether one dataflow edge is fused, and if not, the code that refused it."""

    producer: str
    consumer: str
    value: str
    fused: bool
    code: str | None
    category: Category | None


@dataclass(frozen=True, repr=False)
class Decision(Verdict):
    """What became of one dataflow edge, and why. `source` is the consumer's line.

    Where the edge is only the place of a cut, `conflict` names the two nodes that made one necessary.
    """

    reason: str
    fix: str
    source: Source | None
    conflict: tuple[str, str] | None = None

    def __repr__(self) -> str:
        return f"<{self.producer} -> {self.consumer}: {self.code or 'fused'}>"


class Grouping:
    """The groups of a graph under some options, and why each edge between them was refused."""

    def __init__(self, graph: ProgramGraph, options: PlanOptions) -> None:
        groups, self._refusals, starts = choose_groups(graph, options)
        self.graph, self._options = graph, replace(options, starts=starts)
        self.groups, self.stages = in_stages(graph, groups)
        self._group_ids = {node: k for k, group in enumerate(self.groups) for node in group.positions}
        for group in self.groups:
            if loop := group.nodes[0].loop:
                group.plan = type(self)(loop.body, options.for_body(loop))
                group._inner = LoopGroup(loop, group.plan.groups, _best_batch(loop, group.plan))
        self._runner = Runner(graph, self.groups)

    @property
    def dispatch_count(self) -> int:
        return sum(group.dispatch_count for group in self.groups)

    @property
    def bytes(self) -> int:
        """The estimated memory traffic of a run."""
        return sum(group.bytes for group in self.groups)

    @property
    def predicted_ms(self) -> float:
        return sum(map(checked(self._options.cost), self.groups))

    def _decision(self, edge: Edge) -> Decision:
        producer, consumer = self.graph.nodes[edge.producer], self.graph.nodes[edge.consumer]
        value, group = self.graph.values[edge.value].name, self.groups[self._group_ids[edge.consumer]]
        names = producer.name, consumer.name, value
        if refusal := self._refusals.get(edge):
            refused = Decision(
                *names, False, refusal.code, refusal.category, refusal.reason, refusal.fix, consumer.source
            )
            if not isinstance(refusal, Conflict):
                return refused
            first, second = (self.graph.nodes[position].name for position in refusal.nodes)
            return replace(refused, conflict=(first, second))
        if producer in group.recomputed:
            reason = f"{value} is computed again in this kernel, which is cheaper than storing it."
        else:
            assert not isinstance(group._inner, LoopGroup)
            reason = group._inner.passage(producer, consumer, value)
        return Decision(*names, True, None, None, reason, "", consumer.source)

    def _groups_of(self, graph: ProgramGraph, own: Sequence[Group], limits: Limits) -> list[Group] | None:
        """The same groups of a graph with the same edges, unless one of them cannot be built there."""
        groups = [group._storing(group.outputs, frozenset(), graph) for group in own]
        for old, new in zip(own, groups, strict=True):
            if loop := new.nodes[0].loop:
                assert isinstance(old._inner, LoopGroup)
                if (inner := self._loop_of(old._inner, loop)) is None:
                    return None
                new._inner = inner
            elif (
                len(new._computed) > 1
                and new.inputs != old.inputs
                and (type(new._inner) is not type(old._inner) or unbuildable(new, limits))
            ):
                return None
        return groups

    def _loop_of(self, old: LoopGroup, loop: GraphLoop) -> LoopGroup | None:
        several = old.batched and self._loop_of(old.batched, batched(loop, old.together))
        groups = self._groups_of(loop.body, old.groups, self._options.for_body(loop).limits)
        return None if groups is None else LoopGroup(loop, groups, several)

    def _flipped(self, edge: Edge) -> Self:
        """The grouping in which this edge is forbidden if it is fused here, and forced if not.

        Where taking back an earlier flip is enough, it does only that.
        """
        pair, options, is_fused = edge[:2], self._options, edge not in self._refusals
        forbid, force = (tuple(each for each in pairs if each != pair) for pairs in (options.forbid, options.force))
        if pair in (*options.forbid, *options.force):
            restored = type(self)(self.graph, replace(options, forbid=forbid, force=force))
            if (edge in restored._refusals) == is_fused:
                return restored
        forbid, force = ((*forbid, pair), force) if is_fused else (forbid, (*force, pair))
        return type(self)(self.graph, replace(options, forbid=forbid, force=force))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is planned again, and starts with no retained state and nothing on a device."""
        return type(self), (self.graph, self._options)


def _best_batch(loop: GraphLoop, step: Grouping) -> LoopGroup | None:
    """Several steps to a turn, if a stencil then keeps its tiles from one to the next, and that is predicted to pay."""
    is_elementwise = all(node.op and node.op.kind == "map" for node in loop.body.nodes)
    if loop.until or not is_elementwise or not any(grid_of(loop.body.flow.named[old].shape) for old in loop.state):
        return None
    best, least = None, step.predicted_ms
    for together in (2, 3, 4, 8):
        if together <= loop.steps and together * len(loop.body.nodes) <= 2 * MOST_OPERATIONS:
            several = batched(loop, together)
            plan = Grouping(several.body, replace(step._options, starts=None))
            has_tiles = any(isinstance(each._inner, ArrayGroup) and each._inner.footprint.halo for each in plan.groups)
            if has_tiles and plan.predicted_ms / together < least:
                best, least = LoopGroup(several, plan.groups), plan.predicted_ms / together
    return best


def in_stages(graph: ProgramGraph, groups: Sequence[Group]) -> tuple[tuple[Group, ...], tuple[tuple[int, ...], ...]]:
    """The groups in an order that can run, and their positions by stage: a stage needs only earlier stages."""
    first_of = {node: group.positions[0] for group in groups for node in group.positions}
    by_first = {group.positions[0]: group for group in groups}
    followers: dict[int, list[int]] = {first: [] for first in by_first}
    waiting, depth = dict.fromkeys(by_first, 0), dict.fromkeys(by_first, 0)
    for a, b in {(first_of[earlier], first_of[later]) for earlier, later in graph.orderings}:
        if a != b:
            followers[a].append(b)
            waiting[b] += 1
    ready, ordered = sorted(first for first in by_first if not waiting[first]), list[Group]()
    stages: dict[int, list[int]] = {}
    while ready:
        first = heapq.heappop(ready)
        stages.setdefault(depth[first], []).append(len(ordered))
        ordered.append(by_first[first])
        for follower in followers[first]:
            depth[follower] = max(depth[follower], depth[first] + 1)
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    assert len(ordered) == len(groups), "the planner left a cycle"
    return tuple(ordered), tuple(tuple(stages[k]) for k in sorted(stages))
