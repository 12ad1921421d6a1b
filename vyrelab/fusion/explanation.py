"""Why one edge is fused or refused, and what that is worth."""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from vyrelab.fusion.access import Sharing
from vyrelab.fusion.codes import CODES, Category
from vyrelab.fusion.cost import Roofline
from vyrelab.fusion.groups import Group
from vyrelab.ir.graph import Edge
from vyrelab.ir.program import Source
from vyrelab.render import shown_as

if TYPE_CHECKING:
    from vyrelab.fusion.plan import Plan

_PASSAGES = {
    Sharing.ELEMENT: "Each invocation touches only its own element, so there is no barrier",
    Sharing.INVOCATION: "No two invocations touch one element, so there is no barrier",
    Sharing.WORKGROUP: "The value stays inside each workgroup, so a workgroup barrier orders the two",
    Sharing.GRID: "Legal, but a grid barrier makes it two dispatches",
}


@dataclass(frozen=True, repr=False)
class Explanation:
    """`price_bytes` and `price_ms` estimate what keeping the pair apart costs; they are negative if it saves.

    If the edge `can_flip`, they compare the two whole plans. If not, they are the value's trip through memory.
    """

    producer: str
    consumer: str
    value: str
    fused: bool
    code: str | None
    category: Category | None
    meaning: str
    facts: tuple[str, ...]
    producer_source: Source | None
    consumer_source: Source | None
    fix: str
    can_flip: bool
    price_bytes: int
    price_ms: float

    def __repr__(self) -> str:
        verdict = "fused" if self.fused else f"refused, {self.code} ({self.category})"
        sources = dict.fromkeys(filter(None, (self.producer_source, self.consumer_source)))
        lines = [f"{self.producer} -> {self.consumer}: {verdict}", self.meaning, *(f"--> {each}" for each in sources)]
        lines += [f"fact: {fact}" for fact in self.facts] + [f"fix: {self.fix}"] * bool(self.fix)
        lines.append(f"price of keeping them apart: {self.price_bytes:+,} bytes, {self.price_ms:+.3g} ms (estimated)")
        return "\n  ".join(lines)

    _repr_mimebundle_ = shown_as("explanation")


def how_it_fuses(group: Group, producer: str, consumer: str, value: str) -> str:
    if any(node.name == producer for node in group.recomputed):
        return f"{value} is computed again in this kernel, which is cheaper than storing it."
    if footprint := group._footprint:
        node = group._graph.nodes[group._graph._node_ids[producer]]
        if footprint.is_split and node.op and node.op.kind != "map":
            return f"Fused, but it takes {group.dispatch_count} dispatches: {group.why_several_dispatches}."
        return f"{value} passes in a register" + ", and is also stored" * (value in group._stored) + "."
    hazards = [
        each
        for each in group._merge.hazards
        if each.value == value and each.consumer in (consumer, f"{consumer}_start")
    ]
    if not hazards:
        return "A grid barrier that the group already needs stands between the two."
    worst = max(hazards, key=lambda hazard: hazard.sharing)
    return f"{_PASSAGES[worst.sharing]}: {worst.facts}."


def explain(plan: Plan, edge: Edge) -> Explanation:
    graph, decision = plan.graph, plan._decision(edge)
    producer, consumer, value = graph.nodes[edge.producer], graph.nodes[edge.consumer], graph.values[edge.value]
    facts = [decision.reason] if decision.code in CODES else []
    if consumer.op:
        places = [str(o.index) for o in consumer.op.operands if o.buffer and consumer.inputs[o.buffer] == value.name]
        reads = ", ".join(f"{value.name}[{place}]" for place in places)
        facts.append(f"At point i of its {consumer.op.shape} domain, {consumer.name} reads {reads}.")
    others = [graph.nodes[k].name for k in graph._consumers[value.name] if k != edge.consumer]
    readers = f"also read by {', '.join(others[:6])}{', ...' * (len(others) > 6)}" if others else "with no other reader"
    facts.append(f"{value} is {value.nbytes:,} bytes, of lifetime {value.lifetime}, {readers}.")

    flipped = plan._flipped(edge) if decision.category in (None, "policy") else None
    if flipped and (edge in flipped._refusals) == decision.fused:
        together, apart = (plan, flipped) if decision.fused else (flipped, plan)
        price = True, apart.bytes - together.bytes, apart.predicted_ms - together.predicted_ms
    else:
        if flipped and (behind := flipped._refusals.get(edge)):
            facts.append(f"Forcing it would not help. {behind.code}: {behind.reason}")
        cost, trip = plan._options.cost, value.nbytes * (1 if others or value.lifetime != "invocation" else 2)
        like_a_group: Any = SimpleNamespace(bytes=trip, work=0, dispatch_count=1)
        price = False, trip, (cost if isinstance(cost, Roofline) else Roofline())(like_a_group)
    meaning = CODES[decision.code].meaning if decision.code in CODES else decision.reason
    names = decision.producer, decision.consumer, decision.value
    verdict = decision.fused, decision.code, decision.category
    facts = [fact for fact in facts if fact != meaning]
    return Explanation(*names, *verdict, meaning, tuple(facts), producer.source, consumer.source, decision.fix, *price)
