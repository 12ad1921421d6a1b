"""Why one edge is fused or refused, and what that is worth."""

from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import NamedTuple

from vyrelab.fusion.codes import CODES, Conflict
from vyrelab.fusion.cost import Roofline
from vyrelab.fusion.grouping import Grouping, Verdict
from vyrelab.ir.dataflow import Edge
from vyrelab.ir.syntax import Source
from vyrelab.wording import first_few

MOST_OTHER_CUTS = 3


class Cut(NamedTuple):
    """An edge on which a cut could fall instead, and how much longer the whole plan would then take, as predicted."""

    producer: str
    consumer: str
    price_ms: float


@dataclass(frozen=True, repr=False)
class Explanation(Verdict):
    """The facts behind one decision, and its price.

    `price_bytes` and `price_ms` estimate what keeping the pair apart costs; they are negative if it saves.
    If the edge `can_flip`, they compare the two whole plans. If not, they are the value's trip through memory.
    If the cause lies between two other nodes, they are the `conflict`, and `other_cuts` could part them instead.
    """

    meaning: str
    facts: tuple[str, ...]
    producer_source: Source | None
    consumer_source: Source | None
    fix: str
    can_flip: bool
    price_bytes: int
    price_ms: float
    conflict: tuple[str, str] | None = None
    conflict_sources: tuple[Source | None, ...] = ()
    other_cuts: tuple[Cut, ...] = ()

    def __repr__(self) -> str:
        verdict = "fused" if self.fused else f"refused, {self.code} ({self.category})"
        sources = dict.fromkeys(filter(None, (self.producer_source, self.consumer_source, *self.conflict_sources)))
        lines = [f"{self.producer} -> {self.consumer}: {verdict}", self.meaning, *(f"--> {each}" for each in sources)]
        lines += [f"fact: {fact}" for fact in self.facts]
        lines += [f"or cut: {a} -> {b}, {ms:+.3g} ms (estimated)" for a, b, ms in self.other_cuts]
        if self.fix:
            lines.append(f"fix: {self.fix}")
        lines.append(f"price of keeping them apart: {self.price_bytes:+,} bytes, {self.price_ms:+.3g} ms (estimated)")
        return "\n  ".join(lines)


def explain(grouping: Grouping, edge: Edge) -> Explanation:
    graph, decision = grouping.graph, grouping._decision(edge)
    producer, consumer, value = graph.nodes[edge.producer], graph.nodes[edge.consumer], graph.values[edge.value]
    facts = [decision.reason] if decision.code in CODES else []
    if consumer.op:
        places = [str(o.index) for o in consumer.op.operands if o.buffer and consumer.inputs[o.buffer] == value.name]
        reads = ", ".join(f"{value.name}[{place}]" for place in places)
        facts += [f"At point i of its {consumer.op.shape} domain, {consumer.name} reads {reads}."] if reads else []
    others = [graph.nodes[k].name for k in graph.flow.consumers[value.name] if k != edge.consumer]
    readers = f"also read by {first_few(others, 6)}" if others else "with no other reader"
    facts.append(f"{value} is {value.nbytes:,} bytes, of lifetime {value.lifetime}, {readers}.")

    flipped = grouping._flipped(edge)
    if can_flip := (edge in flipped._refusals) == decision.fused:
        together, apart = (grouping, flipped) if decision.fused else (flipped, grouping)
        nbytes, ms = apart.bytes - together.bytes, apart.predicted_ms - together.predicted_ms
    else:
        if decision.category == "policy" and (behind := flipped._refusals.own_objection(edge)):
            facts.append(f"Forcing it would not help. {behind.code}: {behind.reason}")
        cost, trip = grouping._options.cost, value.nbytes * (1 if others or value.lifetime != "invocation" else 2)
        nbytes, ms = trip, (cost if isinstance(cost, Roofline) else Roofline())._ms(trip, work=0, dispatch_count=1)
    meaning = CODES[decision.code].meaning if decision.code in CODES else decision.reason
    found = Explanation(
        **{field.name: getattr(decision, field.name) for field in fields(Verdict)},
        meaning=meaning,
        facts=tuple(fact for fact in facts if fact != meaning),
        producer_source=producer.source,
        consumer_source=consumer.source,
        fix=decision.fix,
        can_flip=can_flip,
        price_bytes=nbytes,
        price_ms=ms,
    )
    if not isinstance(conflict := grouping._refusals.get(edge), Conflict):
        return found
    lines = tuple(graph.nodes[position].source for position in conflict.nodes)
    cuts = _other_cuts(grouping, flipped, edge, conflict) if found.can_flip else ()
    return replace(found, conflict=decision.conflict, conflict_sources=lines, other_cuts=cuts)


def _other_cuts(grouping: Grouping, forced: Grouping, edge: Edge, conflict: Conflict) -> tuple[Cut, ...]:
    """Where the cut falls once the edge is forced, and the smallest values on the way between the two in conflict."""
    graph, between = grouping.graph, set(grouping._refusals.between(conflict.nodes))
    fused = [each for each in graph.edges if each not in grouping._refusals]
    places = [each for each in fused if each in forced._refusals or between.issuperset(each[:2])]
    places.sort(key=lambda each: (each not in forced._refusals, graph.values[each.value].nbytes))
    cuts = []
    for place in islice(places, MOST_OTHER_CUTS):
        moved = forced if place in forced._refusals else forced._flipped(place)
        if edge not in moved._refusals:
            names = graph.nodes[place.producer].name, graph.nodes[place.consumer].name
            cuts.append(Cut(*names, moved.predicted_ms - grouping.predicted_ms))
    return tuple(sorted(cuts, key=lambda cut: cut.price_ms))
