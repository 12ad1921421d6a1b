"""Why one edge is fused or refused, and what that is worth."""

from dataclasses import dataclass

from vyrelab.fusion.codes import CODES
from vyrelab.fusion.cost import Roofline
from vyrelab.fusion.grouping import Grouping, Verdict
from vyrelab.ir.dataflow import Edge
from vyrelab.ir.syntax import Source
from vyrelab.wording import first_few


@dataclass(frozen=True, repr=False)
class Explanation(Verdict):
    """The facts behind one decision, and its price.

    `price_bytes` and `price_ms` estimate what keeping the pair apart costs; they are negative if it saves.
    If the edge `can_flip`, they compare the two whole plans. If not, they are the value's trip through memory.
    """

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
        lines += [f"fact: {fact}" for fact in self.facts]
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
        facts.append(f"At point i of its {consumer.op.shape} domain, {consumer.name} reads {reads}.")
    others = [graph.nodes[k].name for k in graph.flow.consumers[value.name] if k != edge.consumer]
    readers = f"also read by {first_few(others, 6)}" if others else "with no other reader"
    facts.append(f"{value} is {value.nbytes:,} bytes, of lifetime {value.lifetime}, {readers}.")

    flipped = grouping._flipped(edge) if decision.category in (None, "policy") else None
    if flipped and (edge in flipped._refusals) == decision.fused:
        together, apart = (grouping, flipped) if decision.fused else (flipped, grouping)
        price = True, apart.bytes - together.bytes, apart.predicted_ms - together.predicted_ms
    else:
        if flipped and (behind := flipped._refusals.get(edge)):
            facts.append(f"Forcing it would not help. {behind.code}: {behind.reason}")
        cost, trip = grouping._options.cost, value.nbytes * (1 if others or value.lifetime != "invocation" else 2)
        price = False, trip, (cost if isinstance(cost, Roofline) else Roofline())._ms(trip, work=0, dispatch_count=1)
    meaning = CODES[decision.code].meaning if decision.code in CODES else decision.reason
    names = decision.producer, decision.consumer, decision.value
    verdict = decision.fused, decision.code, decision.category
    facts = [fact for fact in facts if fact != meaning]
    return Explanation(*names, *verdict, meaning, tuple(facts), producer.source, consumer.source, decision.fix, *price)
