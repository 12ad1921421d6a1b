"""What the planner chose: the groups in an order that can run, and what became of each edge."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from vyrelab.forms import Shown
from vyrelab.fusion.codes import Category
from vyrelab.fusion.cost import checked
from vyrelab.fusion.groups import Group
from vyrelab.fusion.loop_group import LoopGroup
from vyrelab.fusion.planner import PlanOptions, choose_groups
from vyrelab.fusion.rules import unbuildable
from vyrelab.fusion.runner import Runner
from vyrelab.ir.dataflow import Edge
from vyrelab.ir.graph import ProgramGraph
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
    """What became of one dataflow edge, and why. `source` is the consumer's line."""

    reason: str
    fix: str
    source: Source | None

    def __repr__(self) -> str:
        return f"<{self.producer} -> {self.consumer}: {self.code or 'fused'}>"


class Grouping:
    """The groups of a graph under some options, and why each edge between them was refused."""

    def __init__(self, graph: ProgramGraph, options: PlanOptions) -> None:
        self.graph, self._options = graph, options
        groups, self._refusals = choose_groups(graph, options)
        self.groups, self.stages = _in_stages(graph, groups)
        self._group_ids = {node: k for k, group in enumerate(self.groups) for node in group.positions}
        for group in self.groups:
            if loop := group.nodes[0].loop:
                group._adopt_plan(type(self)(loop.body, options.for_body(loop)))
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
            return Decision(*names, False, refusal.code, refusal.category, refusal.reason, refusal.fix, consumer.source)
        if producer in group.recomputed:
            reason = f"{value} is computed again in this kernel, which is cheaper than storing it."
        else:
            assert not isinstance(group._inner, LoopGroup)
            reason = group._inner.passage(producer, consumer, value)
        return Decision(*names, True, None, None, reason, "", consumer.source)

    def _groups_of(self, graph: ProgramGraph) -> list[Group] | None:
        """The same groups of a graph with the same edges, unless one of them cannot be built there."""
        groups = [group._storing(group.outputs, frozenset(), graph) for group in self.groups]
        for old, new in zip(self.groups, groups, strict=True):
            if loop := new.nodes[0].loop:
                if (inner := old.plan._groups_of(loop.body)) is None:
                    return None
                new._inner = LoopGroup(loop, inner)
            elif len(new._computed) > 1 and new.inputs != old.inputs and unbuildable(new, self._options.limits):
                return None
        return groups

    def _flipped(self, edge: Edge) -> Self:
        """The grouping in which this edge is forbidden if it is fused here, and forced if not."""
        pair, options = edge[:2], self._options
        forbid, force = (tuple(each for each in pairs if each != pair) for pairs in (options.forbid, options.force))
        if edge in self._refusals:
            return type(self)(self.graph, replace(options, forbid=forbid, force=(*force, pair)))
        # A part that the user gave is cut just before the consumer.
        cuts = [part.index(pair[1]) if set(pair) <= set(part) else 0 for part in options.partition]
        halves = (
            half for part, k in zip(options.partition, cuts, strict=True) for half in (part[:k], part[k:]) if half
        )
        return type(self)(self.graph, replace(options, forbid=(*forbid, pair), force=force, partition=tuple(halves)))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is planned again, and starts with no retained state and nothing on a device."""
        return type(self), (self.graph, self._options)


def _in_stages(graph: ProgramGraph, groups: Sequence[Group]) -> tuple[tuple[Group, ...], tuple[tuple[int, ...], ...]]:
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
