"""Verdicts, laid out like a compiler's diagnostics: the code, the cause, the user's lines, the facts and the fix."""

from collections import defaultdict

from markupsafe import Markup

from vyrelab.fusion.explanation import Cut, Explanation
from vyrelab.fusion.grouping import Decision
from vyrelab.fusion.legality import PairDecision
from vyrelab.fusion.verification import Verification
from vyrelab.fusion.witness import Witness
from vyrelab.render import blocks
from vyrelab.render.blocks import badge, callout, card, folded, hints, join, line, mono, more, notes, table, verdict
from vyrelab.render.listings import listing, quoted
from vyrelab.render.palette import AMBER, RED
from vyrelab.runtime.races import Race
from vyrelab.wording import counted, figure, size

_MOST_RACES, _MOST_CODES, _MOST_OF_A_KIND, _MOST_OPENABLE = 5, 12, 5, 100
_LEAST_MS = 1e-4  # a fiftieth of a dispatch


def arrow(edge: PairDecision | Decision | Explanation | Witness | Cut) -> Markup:
    return mono(edge.producer, " → ", edge.consumer)


def pair_decision(pair: PairDecision) -> Markup:
    badges = [verdict(pair.legal, pair.code or "legal")]
    return card("Pair", arrow(pair), badges, line(pair.reason), notes(("value", mono(pair.value)), ("fix", pair.fix)))


def decision(edge: Decision) -> Markup:
    body = line(edge.reason), quoted(edge.source), notes(("value", mono(edge.value)), ("fix", edge.fix))
    return card("Decision", arrow(edge), _outcome(edge), *body)


def refusals(refused: list[Decision]) -> Markup:
    """A plan's refused edges, by code, so that each fix is said once."""
    by_code: dict[tuple[str, str], list[Decision]] = defaultdict(list)
    for decision in refused:
        by_code[str(decision.code), decision.fix].append(decision)
    parts = [
        callout(
            RED,
            line(verdict(False, code), " ", blocks.muted(alike[0].category)),
            _reasons(alike),
            line(blocks.tag("b", "", "Fix: "), fix) if fix else None,
        )
        for (code, fix), alike in list(by_code.items())[:_MOST_CODES]
    ]
    title = blocks.heading("Refused edges", f"{len(refused):,}") if refused else None
    return join(title, *parts, more(len(by_code) - _MOST_CODES, "codes"))


def _reasons(alike: list[Decision]) -> Markup:
    """The first few, with the others a click away."""
    reasons = [(arrow(each), each.reason) for each in alike[:_MOST_OPENABLE]]
    first, rest = reasons[:_MOST_OF_A_KIND], reasons[_MOST_OF_A_KIND:]
    others = notes(*rest), more(len(alike) - len(reasons), "in plan.to_frame()")
    return join(notes(*first), folded(counted(len(alike) - len(first), "more edge"), *others) if rest else None)


def explanation(edge: Explanation) -> Markup:
    traffic = _difference(edge.price_bytes, size(abs(edge.price_bytes)), "memory traffic")
    time = _time_difference(edge.price_ms)
    basis = "the whole plan, with this edge flipped" if edge.can_flip else "the value's trip through memory"
    price = f"Keeping the two apart takes {traffic} and {time} (predicted, from {basis})."
    cuts = [(arrow(cut), _time_difference(cut.price_ms)) for cut in edge.other_cuts]
    return card(
        "Explanation",
        arrow(edge),
        _outcome(edge),
        line(edge.meaning),
        quoted(edge.producer_source, edge.consumer_source),
        _conflict(edge) if edge.conflict else None,
        notes(*(("fact", fact) for fact in edge.facts), ("price", price), ("fix", edge.fix)),
        table("the cut could fall on|which would take", cuts, len(cuts)) if cuts else None,
        hints(f"plan.flip({edge.producer!r}, {edge.consumer!r})", "plan.price(...)") if edge.can_flip else None,
    )


def _difference(amount: float, text: str, what: str) -> str:
    return f"{text} {'less' if amount < 0 else 'more'} {what}" if amount else f"the same {what}"


def _time_difference(ms: float) -> str:
    return "about the same time" if abs(ms) < _LEAST_MS else _difference(ms, f"{figure(abs(ms))} ms", "time")


def _conflict(edge: Explanation) -> Markup:
    names = join(*map(mono, edge.conflict or ()), between=" and ")
    others = (each for each in edge.conflict_sources if each not in (edge.producer_source, edge.consumer_source))
    return callout(AMBER, line("In conflict: ", names), quoted(*others))


def witness(found: Witness) -> Markup:
    harm = "wrong result" if found.found else "a race" if found.race else "no harm found"
    badges = verdict(not (found.found or found.race), harm), found.code and badge(found.code)
    if found.found:
        wrong = counted(found.wrong, "element")
        story = line(f"Run in one dispatch with the {found.order}, the pair gets {wrong} wrong.")
        first = mono(found.value, list(found.index) if found.index else None), found.expected, found.actual
        story += table("first wrong element|>run apart|>in one dispatch", [first], 1)
    else:
        story = line("Run in one dispatch, in adverse orders, the pair got every element right on these inputs.")
    code = folded("The program that ran, on the interpreter", listing(str(found.program).split("\n"), "program"))
    return card("Witness", arrow(found), badges, story, found.race and _race(found.race), code)


def verification(checked: Verification) -> Markup:
    rows = (
        (
            mono(each.output),
            verdict(not each.wrong, f"{each.wrong:,} wrong" if each.wrong else "agrees"),
            f"{each.size:,}",
            f"{each.max_error:.3g}",
            f"at {list(each.index or ())}, {each.actual} for {each.expected}" if each.wrong else None,
        )
        for each in sorted(checked.outputs, key=lambda each: not each.wrong)
    )
    return card(
        "Verification",
        None,
        [verdict(checked.ok, "verified" if checked.ok else "failed")],
        line(f"The plan on {checked.device}, against the unfused reference."),
        table("output|result|>elements|>largest error|", rows, len(checked.outputs)),
        *map(_race, checked.races[:_MOST_RACES]),
        more(len(checked.races) - _MOST_RACES, "races"),
    )


def _outcome(edge: Decision | Explanation) -> list[object]:
    return [verdict(edge.fused, edge.code or "fused"), edge.category and badge(edge.category)]


def _race(race: Race) -> Markup:
    who = "invocations of one workgroup" if race.within_workgroup else "workgroups"
    where = join(mono(f"{race.buffer}[{race.element}]"), " in ", mono(race.program))
    return callout(RED, line(f"Two {who} race on ", where, f": {race.first}, then {race.second}."), quoted(race.source))
