"""The fusion explorer's own views: a plan in one line, its kernel, what changed from another, and all those tried."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from vyrelab.fusion.cost import CostModel
from vyrelab.fusion.groups import Group
from vyrelab.fusion.plan import Plan
from vyrelab.ir.limits import Limits
from vyrelab.render import blocks
from vyrelab.render.blocks import badge, bar, card, join, line, muted, table, tag
from vyrelab.render.diagrams import may_end_early
from vyrelab.render.palette import BLUE, GREEN, PURPLE
from vyrelab.render.views import plans
from vyrelab.render.views.decisions import arrow
from vyrelab.widgets.views import framed
from vyrelab.wording import counted, figure, short_code, size, time_name, visible

PlanRow = Mapping[str, Any]
_MOST_TRIED, _MOST_CHANGES = 8, 200
_LIMITS = " The limits are those that WebGPU guarantees: pass limits=vl.device() to plan as jit does."


def summary(plan: Plan, row: PlanRow, other: PlanRow | None, loop: str = "") -> Markup:
    """The figures of the plan that has this row, each after that of the `other` if they differ. A `loop` is shown."""

    def figures(each: PlanRow) -> dict[str, str]:
        one = each["dispatches"] == 1
        found = {"dispatch" if one and not other else "dispatches": f"{each['dispatches']:,}"}
        found["of traffic"] = size(each["bytes"])
        if row["device"] and (other or row)["device"]:
            return found | {f"ms of {time_name(row['device'])}": figure(each["measured_ms"])}
        return found | {"ms predicted": figure(each["predicted_ms"])}

    then, bound = figures(other or row), "at most " if may_end_early(plan.graph.nodes) else ""
    parts = [
        join(f"{then[name]} → " if then[name] != now else None, tag("b", "", now), " ", name)
        for name, now in figures(row).items()
    ]
    refused = f"{sum(not each.fused for each in plan.decisions):,} of {counted(len(plan.decisions), 'edge')} refused"
    figures_of_all = join(*parts, refused, between=" · "), " ", join(*plans.provenance(plan), between=" ")
    if not loop:
        return framed(line(bound, *figures_of_all))
    note = muted(f"Below is one step of {visible(loop, 60)}, which is not timed or flipped by itself.")
    return framed(line("The whole plan: ", bound, *figures_of_all), line(note))


def kernel(plan: Plan, position: int, cost: CostModel) -> Markup:
    time = f"{figure(cost(plan.groups[position]))} ms predicted"
    if profile := plan.last_profile:
        own = profile.kernels[position]
        share = f"{own.device_ms / (profile.total_ms or 1):.0%} of the plan's {time_name(profile.device)}"
        time = f"{figure(own.device_ms)} ms, {share}, with a spread of {figure(own.spread_ms)}; {time}"
    return plans.group(plan.groups[position], position, time, drawn=False)


def changed_edges(plan: Plan, other: Plan) -> dict[int, str]:
    """For each edge that only one of two plans of a graph fuses, by its position: what became of it in the `other`."""
    pairs = enumerate(zip(plan.decisions, other.decisions, strict=True))
    return {k: short_code(then.code or "fused") for k, (now, then) in pairs if now.fused != then.fused}


def changed_kernels(plan: Plan, other: Plan) -> list[int]:
    theirs = set(map(_content, other.groups))
    return [k for k, group in enumerate(plan.groups) if _content(group) not in theirs]


def _content(group: Group) -> tuple[object, ...]:
    """What it computes and, if it is a loop, what the kernels of its step do."""
    return group.positions, group.recomputed, group.plan and frozenset(map(_content, group.plan.groups))


def changes(plan: Plan, other: Plan, name: str) -> Markup:
    edges, kernels = changed_edges(plan, other), changed_kernels(plan, other)
    pairs = ((plan.decisions[k], other.decisions[k]) for k in edges)
    rows = ((arrow(now), then.code or "fused", now.code or "fused") for now, then in pairs)
    listed = blocks.scrolling(table("edge|was|is", rows, len(edges), _MOST_CHANGES), height=260)
    badges = [badge(counted(len(edges), "edge"), GREEN), badge(counted(len(kernels), "new kernel"), GREEN)]
    note = "They are marked in green." if edges or kernels else "The two plans have the same kernels."
    return card("Changes from", name, badges, listed, line(muted(note)))


def tried(rows: Sequence[PlanRow], present: PlanRow, other: PlanRow | None, limits: Limits) -> Markup:
    shown = [row for k, row in enumerate(rows) if k >= len(rows) - _MOST_TRIED or row is present or row is other]
    measured = [row for row in shown if row["device"]]
    slowest = max((row["measured_ms"] for row in measured), default=0)

    def cells(row: PlanRow) -> tuple[object, ...]:
        name = tag("b", "", "▸ ", row["rules"]) if row is present else row["rules"]
        time = bar(row["measured_ms"], slowest, figure(row["measured_ms"]), PURPLE if row is present else BLUE)
        return (
            join(name, row["flips"] and muted(row["flips"]), between=", "),
            *(row["dispatches"], size(row["bytes"]), figure(row["predicted_ms"])),
            time if row["device"] else muted("not measured"),
        )

    body = table("rules and flips|>dispatches|>traffic|>predicted ms|measured ms", map(cells, shown), len(shown), 99)
    places = (f" Measured on {each}: {time_name(each)}." for each in dict.fromkeys(row["device"] for row in measured))
    bounds = _LIMITS if limits == Limits() else ""
    note = line(muted("Predictions are by one cost model, whichever made the plan.", *places, bounds))
    return card("Plans tried", f"{len(rows):,}", [], body, blocks.more(len(rows) - len(shown), "in .to_frame()"), note)
