"""The view of one call under `jit`: its plans, and the breaks between them."""

import itertools

from markupsafe import Markup

from vyrelab.jit.recording import Break, Recording, Stretch
from vyrelab.render import blocks, diagrams
from vyrelab.render.blocks import card, folded, heading, hints, line, more
from vyrelab.render.svg import to_svg
from vyrelab.render.views import plans
from vyrelab.render.views.runtime import breaks, where
from vyrelab.wording import counted, dispatches, size, visible

_MOST_OPENABLE = 12  # plans; each has a picture to lay out


def recording(run: Recording) -> Markup:
    stretches, parts = [step for step in run.steps if isinstance(step, Stretch)], []
    for k, each in enumerate(stretches[:_MOST_OPENABLE]):
        whole = blocks.inset(plans.plan(each.plan, name=f"run.plans[{k}]"))
        parts.append(folded(_summary(k, each), whole) if len(run.steps) > 1 else whole)
    title = heading("Plans") if stretches and len(run.steps) > 1 else None
    rest = more(len(stretches) - _MOST_OPENABLE, "in run.plans")
    return overview(run, None, title, *parts, rest, hints("run.result", "run.breaks", "run.plans[k]", "run.profile()"))


def overview(run: Recording, chosen: int | None, *rest: object) -> Markup:
    """The figures, the picture and the breaks. The plan at the position `chosen` is highlighted."""
    found, made = [step for step in run.steps if isinstance(step, Break)], run.plans
    bound = ", at most" if any(diagrams.may_end_early(plan.graph.nodes) for plan in made) else ""
    headline = {
        "plan" if len(made) == 1 else "plans": f"{len(made):,}",
        ("dispatch" if run.dispatch_count == 1 else "dispatches") + bound: f"{run.dispatch_count:,}",
        "break" if len(found) == 1 else "breaks": f"{len(found):,}",
    }
    body = [line(_rerun(run))]
    if found:
        headline["moved at breaks"] = size(sum(each.bytes for each in found))
        description = f"The order of {counted(len(made), 'plan')} and {counted(len(found), 'break')} in {run.name}"
        picture = blocks.image(lambda: to_svg(diagrams.timeline(run, chosen)), description)
        body.append(blocks.beside(picture, breaks(found)))
    return card("Recording", run.name, [where(run.device)], blocks.figures(headline), *body, *rest)


def recording_text(run: Recording) -> str:
    """The same for a terminal. It has no times, and so is the same on every run."""
    lines, positions = [repr(run), _rerun(run)], itertools.count()
    for step in run.steps[: blocks.MOST_ROWS]:
        if isinstance(step, Stretch):
            lines.append(_summary(next(positions), step))
        else:
            lines.append(f"{step.code}: {step.call}, {diagrams.turns(step.count)}, {size(step.bytes)} moved")
            lines += [f"  --> {step.source}"] if step.source else []
            lines.append(f"  fix: {step.fix}")
    if len(run.steps) > blocks.MOST_ROWS:
        lines.append(f"… and {len(run.steps) - blocks.MOST_ROWS:,} more in run.steps")
    return "\n  ".join(map(visible, lines))


def _rerun(run: Recording) -> str:
    if run.why_rerun:
        return f"Its Python runs on every call, as {run.why_rerun}. Plans are reused."
    return "It is traced once: a later call like this one runs none of its Python."


def _summary(position: int, stretch: Stretch) -> str:
    plan = stretch.plan
    bound = "at most " if diagrams.may_end_early(plan.graph.nodes) else ""
    sizes = f"{counted(len(plan.graph.nodes), 'node')}, {bound}{dispatches(plan.dispatch_count)}"
    return f"plan {position}: {sizes}, run {diagrams.turns(stretch.count)}"
