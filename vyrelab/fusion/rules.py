"""Rules: each sees a candidate merge, and returns nothing or a Rejection."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from vyrelab.codegen.footprint import operation, result_of
from vyrelab.codegen.placement import Obstacle
from vyrelab.errors import InputError
from vyrelab.fusion import codes
from vyrelab.fusion.access import Sharing
from vyrelab.fusion.array_group import ArrayGroup
from vyrelab.fusion.codes import Rejection, as_reason
from vyrelab.fusion.cost import CostModel
from vyrelab.fusion.groups import Group
from vyrelab.fusion.legality import must_be_stored, pair_rejection
from vyrelab.fusion.loop_group import LoopGroup
from vyrelab.fusion.merged_group import MergedGroup
from vyrelab.ir.dataflow import Node, Value
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.limits import Limits

MOST_OPERATIONS = 256  # operations and loads; compile time grows faster than that, and the saving does not
MOST_ROUTINES = 16  # drivers inline them: lavapipe takes 7 s for so many, and a minute for twice as many
LONG_MERGE = 32  # programs


@dataclass(frozen=True)
class Candidate:
    """A proposal to make the groups `first` and `second` one, `merged`.

    `value` flows from `producer`, in the first, to `consumer`, in the second. For `siblings`, both only read it.

    >>> import numpy as np, vyrelab as vl
    >>> def at_most_two(candidate):
    ...     if len(candidate.merged.nodes) > 2:
    ...         return vl.Rejection("MY001_TOO_LONG", "I like short kernels.")
    >>> graph = vl.trace(lambda x: np.exp(np.sin(x + 1)), np.ones(4, np.float32))
    >>> vl.plan_fusion(graph, rules=["extended", at_most_two]).to_frame().code.dropna().tolist()
    ['MY001_TOO_LONG']
    """

    graph: ProgramGraph
    producer: Node
    consumer: Node
    value: Value
    siblings: bool
    first: Group
    second: Group
    merged: Group
    limits: Limits
    cost: CostModel


Rule = Callable[[Candidate], Rejection | None]
Rules = str | Rule | Iterable[str | Rule]
Method = Literal["greedy", "in order", "edges only", "partition"]


def vyre_pair(candidate: Candidate) -> Rejection | None:
    return pair_rejection(candidate.graph, candidate.producer, candidate.consumer, candidate.value.name)


def fusion_off(_: Candidate) -> Rejection | None:
    return Rejection(codes.FUSION_OFF)


def fits_one_dispatch(candidate: Candidate) -> Rejection | None:
    """Refuse a merge that needs a grid barrier. The merger would keep it correct, but that saves nothing."""
    if not isinstance(merged := candidate.merged._inner, MergedGroup):
        return None
    if merged.obstacle:
        return _waits_for_other_threads(candidate, merged.obstacle)
    for group in (candidate.first, candidate.second):
        if group.dispatch_count > 1:
            return Rejection(codes.SYNCHRONIZATION_BOUNDARY, f"{group.name} already holds a grid barrier.")
    crossing = (hazard for hazard in merged.merge.hazards if hazard.sharing == Sharing.GRID)
    return next((Rejection(codes.NEEDS_GRID_SYNC, as_reason(hazard.facts)) for hazard in crossing), None)


def _waits_for_other_threads(candidate: Candidate, obstacle: Obstacle) -> Rejection | None:
    if obstacle.kind in ("gathered", "other_row"):
        return Rejection(codes.NEEDS_GRID_SYNC, as_reason(obstacle.facts))
    consumer, value = candidate.consumer, candidate.value.name
    follows_reduction = not candidate.siblings and operation(candidate.producer).kind != "map"
    if follows_reduction and obstacle.kind != "size" and obstacle.value in (value, result_of(consumer)):
        reason = f"{consumer.name} needs elements of {value} that other threads finish"
        return Rejection(codes.NEEDS_GRID_SYNC, f"{reason}: {obstacle.facts}.")
    return None


def obstacle_of(group: Group) -> Obstacle | None:
    """Why a group of traced nodes cannot be lowered together, if it cannot."""
    return group._inner.obstacle if isinstance(group._inner, MergedGroup) else None


def one_domain(candidate: Candidate) -> Rejection | None:
    """Refuse operations that no one loop serves."""
    if (obstacle := obstacle_of(candidate.merged)) is None:
        return None
    if obstacle.kind == "domain" and obstacle.value == candidate.value.name and not candidate.siblings:
        cause = must_be_stored(candidate.graph, obstacle.value)  # were it not stored, it would fuse
        if cause:
            return Rejection(cause.code, f"{cause.reason} So {obstacle.facts}.")
    return Rejection(
        codes.LONG_KERNEL if obstacle.kind == "size" else codes.DIFFERENT_DOMAINS, as_reason(obstacle.facts)
    )


def short_kernel(candidate: Candidate) -> Rejection | None:
    """Refuse a kernel so long that compiling it would cost more than fusing saves."""
    count = len(candidate.merged._computed_at)
    if isinstance(merged := candidate.merged._inner, ArrayGroup):
        if merged.footprint.routines > MOST_ROUTINES:
            reason = f"The rule stops at {MOST_ROUTINES // 2} functions of float64, or twice as many 64-bit divisions."
            return Rejection(codes.LONG_KERNEL, reason)
        length, most = merged.footprint.instances + merged.footprint.loads, MOST_OPERATIONS
        holds = f"Its {count} nodes would come to {length} steps, counting loads and each place where a value is needed"
    else:
        length, most, holds = count, LONG_MERGE, f"The kernel would hold {count} programs"
    return Rejection(codes.LONG_KERNEL, f"{holds}, and the rule stops at {most}.") if length > most else None


short_parts = short_kernel  # released pickles of plans name both


def profitable(candidate: Candidate) -> Rejection | None:
    """Refuse what the cost model finds slower. A tie fuses, as a later merge may gain by it, but siblings must gain."""
    first, second, merged = candidate.first, candidate.second, candidate.merged
    if copied := _copied_by(merged) - _copied_by(first) - _copied_by(second):
        reason = f"Fused, it would read elements that it replaces, and so copy all {copied:,} bytes of their array."
        return Rejection(codes.NOT_PROFITABLE, reason)
    apart, together = candidate.cost(first) + candidate.cost(second), candidate.cost(merged)
    if together < apart or (together <= apart * 1.001 and not candidate.siblings):
        return None
    return Rejection(
        codes.NOT_PROFITABLE,
        f"Fused, it would take {together:.3g} ms ({merged.bytes:,} bytes, {merged.work:,} instructions); "
        f"apart, {apart:.3g} ms ({first.bytes + second.bytes:,} bytes, {first.work + second.work:,} instructions).",
    )


def _copied_by(group: Group) -> int:
    """The bytes of the array that a scatter cannot update in place, if it cannot."""
    if not isinstance(inner := group._inner, ArrayGroup) or inner.in_place:
        return 0
    return group.graph.flow.named[inner.copies[0][0]].nbytes


class RuleSet(NamedTuple):
    """Rules, and the method by which the planner tries merges under them."""

    rules: tuple[Rule, ...]
    method: Method


RULE_SETS = {
    "extended": RuleSet((fits_one_dispatch, one_domain, short_kernel, profitable), "greedy"),
    "vyre": RuleSet((vyre_pair,), "in order"),
    "none": RuleSet((fusion_off,), "edges only"),
}


def rule_set_of(rules: Rules) -> RuleSet:
    """All the rules that are named or given. Their method is that of the named sets, and greedy unless those agree."""
    found: list[Rule] = []
    methods: set[Method] = set()
    for rule in rules if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]:
        if callable(rule):
            found.append(rule)
        elif isinstance(rule, str) and rule in RULE_SETS:
            found += RULE_SETS[rule].rules
            methods.add(RULE_SETS[rule].method)
        else:
            fix = 'Use "extended", "vyre", "none", or a list of those and of functions that take a candidate.'
            raise InputError(f"There is no rule or rule set {rule!r}.", fix)
    return RuleSet(tuple(found), methods.pop() if len(methods) == 1 else "greedy")


def unbuildable(group: Group, limits: Limits) -> Rejection | None:
    """The checks that no rule set, and no `force`, can switch off."""
    assert not isinstance(group._inner, LoopGroup)
    if rejection := group._inner.unbuildable(limits):
        return rejection
    if (bindings := group._inner.needs.bindings) > limits.storage_buffers:
        reason = f"It would bind {bindings} storage buffers, and the limit is {limits.storage_buffers}."
        return Rejection(codes.TOO_MANY_BUFFERS, reason)
    return None
