"""Rules: each sees a candidate merge, and returns nothing or a Rejection."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from vyrelab.fusion import codes
from vyrelab.fusion.access import Sharing
from vyrelab.fusion.codes import Rejection
from vyrelab.fusion.cost import CostModel
from vyrelab.fusion.groups import Group
from vyrelab.fusion.legality import must_be_stored, pair_rejection
from vyrelab.fusion.merge import pinned_size
from vyrelab.ir.graph import Node, ProgramGraph, Value
from vyrelab.ir.limits import Limits

LONG_KERNEL = 256  # operations and loads; compile time grows faster than that, and the saving does not
LONG_MERGE = 32  # programs
MOST_PROGRAMS = 256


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


def vyre_pair(candidate: Candidate) -> Rejection | None:
    return pair_rejection(candidate.graph, candidate.producer, candidate.consumer, candidate.value.name)


def fusion_off(_: Candidate) -> Rejection | None:
    return Rejection(codes.FUSION_OFF)


def fits_one_dispatch(candidate: Candidate) -> Rejection | None:
    """The merger would keep such a pair correct, with a grid barrier; but that saves nothing."""
    merged = candidate.merged
    if merged._is_traced:
        if (obstacle := merged._obstacle) is None or obstacle.kind == "size":
            return None
        op = candidate.producer.op
        unfinished = (
            op
            and op.kind != "map"
            and not candidate.siblings
            and obstacle.value
            in (
                candidate.value.name,
                *candidate.consumer.outputs.values(),
            )
        )
        if obstacle.kind in ("gathered", "other_row"):
            return Rejection(codes.NEEDS_GRID_SYNC, _sentence(obstacle.facts))
        if unfinished:
            reason = f"{candidate.consumer.name} needs elements of {candidate.value.name} that other threads finish"
            return Rejection(codes.NEEDS_GRID_SYNC, f"{reason}: {obstacle.facts}.")
        return None
    for group in (candidate.first, candidate.second):
        if group.dispatch_count > 1:
            return Rejection(codes.SYNCHRONIZATION_BOUNDARY, f"{group.name} already holds a grid barrier.")
    for hazard in merged._merge.hazards:
        if hazard.sharing == Sharing.GRID:
            return Rejection(codes.NEEDS_GRID_SYNC, _sentence(hazard.facts))
    return None


def one_domain(candidate: Candidate) -> Rejection | None:
    if (obstacle := candidate.merged._obstacle) is None:
        return None
    if obstacle.kind == "domain" and obstacle.value == candidate.value.name and not candidate.siblings:
        cause = must_be_stored(candidate.graph, obstacle.value)  # were it not stored, it would fuse
        if cause:
            return Rejection(cause.code, f"{cause.reason} So {obstacle.facts}.")
    return Rejection(
        codes.LONG_KERNEL if obstacle.kind == "size" else codes.DIFFERENT_DOMAINS, _sentence(obstacle.facts)
    )


def short_parts(candidate: Candidate) -> Rejection | None:
    """What `short_kernel` would say, where that is plain without analysing the merge."""
    first, second = candidate.first._footprint, candidate.second._footprint
    if first and second and (length := first.instances + second.instances) > LONG_KERNEL:
        return Rejection(
            codes.LONG_KERNEL, f"The kernel would hold {length} operations, and the rule stops at {LONG_KERNEL}."
        )
    return None


def short_kernel(candidate: Candidate) -> Rejection | None:
    footprint = candidate.merged._footprint
    length, most = (
        (footprint.instances + footprint.loads, LONG_KERNEL) if footprint else (len(candidate.merged), LONG_MERGE)
    )
    if length > most:
        unit = "operations and loads" if footprint else "programs"
        return Rejection(codes.LONG_KERNEL, f"The kernel would hold {length} {unit}, and the rule stops at {most}.")
    return None


def profitable(candidate: Candidate) -> Rejection | None:
    """A tie fuses, as it may let a later merge save something. Siblings must gain."""
    first, second, merged = candidate.first, candidate.second, candidate.merged
    apart, together = candidate.cost(first) + candidate.cost(second), candidate.cost(merged)
    if together < apart or (together <= apart * 1.001 and not candidate.siblings):
        return None
    return Rejection(
        codes.NOT_PROFITABLE,
        f"Fused, it would take {together:.3g} ms ({merged.bytes:,} bytes, {merged.work:,} instructions); "
        f"apart, {apart:.3g} ms ({first.bytes + second.bytes:,} bytes, {first.work + second.work:,} instructions).",
    )


RULE_SETS: dict[str, tuple[Rule, ...]] = {
    "extended": (short_parts, fits_one_dispatch, one_domain, short_kernel, profitable),
    "vyre": (vyre_pair,),
    "none": (fusion_off,),
}


def unbuildable(group: Group, limits: Limits) -> Rejection | None:
    """The checks that no rule set, and no `force`, can switch off."""
    obstacle, footprint = group._obstacle, group._footprint
    if (obstacle and obstacle.kind == "size") or (not footprint and len(group) > MOST_PROGRAMS):
        facts = (
            obstacle.facts if obstacle and obstacle.kind == "size" else f"it would hold over {MOST_PROGRAMS} programs"
        )
        return Rejection(codes.KERNEL_TOO_LARGE, _sentence(facts))
    if not footprint:
        sizes = {size: node.name for node in group.nodes if (size := pinned_size(node))}
        if len(sizes) > 1:
            needs = " and ".join(f"{name} on {size}" for size, name in sizes.items())
            return Rejection(codes.WORKGROUP_MISMATCH, f"Both depend on their workgroup size: {needs}.")
        if (shared := group._merge.workgroup_bytes) > limits.workgroup_bytes:
            reason = f"It would need {shared:,} bytes of workgroup memory, and the limit is {limits.workgroup_bytes:,}."
            return Rejection(codes.WORKGROUP_MEMORY, reason)
    if (bindings := (footprint or group._merge).bindings) > limits.storage_buffers:
        reason = f"It would bind {bindings} storage buffers, and the limit is {limits.storage_buffers}."
        return Rejection(codes.TOO_MANY_BUFFERS, reason)
    return None


def _sentence(facts: str) -> str:
    """Names keep their case."""
    return (facts[0].upper() + facts[1:] if facts.startswith(("the ", "it ", "its ", "one ")) else facts) + "."
