"""Choose the rules, point at an edge or a kernel, flip the edge, and compare the plans."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ipywidgets as w
import pandas as pd
import traitlets

from vyrelab.comparison import PlanSetting
from vyrelab.errors import InputError
from vyrelab.fusion.explanation import Explanation
from vyrelab.fusion.plan import Plan
from vyrelab.ir.graph import ProgramGraph
from vyrelab.jit import jit
from vyrelab.jit.calls import rehearsed
from vyrelab.jit.recording import Recording, Stretch
from vyrelab.render.blocks import line, muted
from vyrelab.render.diagrams import turns
from vyrelab.render.fusion_graph import Focus, fusion_graph, kernel_name
from vyrelab.render.views import html
from vyrelab.render.views.recordings import overview
from vyrelab.runtime.devices import DeviceLike
from vyrelab.runtime.profile import Profile
from vyrelab.widgets import plan_views
from vyrelab.widgets.panel import RULES, Panel, Setting, control, measure_box, row, rule_sets, split, taken_apart
from vyrelab.widgets.plan_search import found_in
from vyrelab.widgets.trials import Trials, path_of, steps_in
from vyrelab.wording import counted, figure, visible

_MOST_BOXES = 40
_GIVEN = "as given"


class _Optional(Setting):
    """A choice that may be None, which a menu would show as a blank."""

    def __get__(self, panel: Any, owner: type | None = None) -> Any:
        return None if (value := super().__get__(panel)) == "" else value

    def __set__(self, panel: Any, value: Any) -> None:
        super().__set__(panel, "" if value is None else value)


class FusionExplorer(Panel):
    """Explore the plans of a function, a graph or a plan, on these arguments. Nothing runs until `measuring` is set.

    Click an edge for its explanation, and twice to flip it. Click a kernel for its lines, its time and its WGSL.
    A function with breaks does run, once, to find its plans, and `stretch` chooses among them.
    `rules` are the rule sets on offer, as `compare` takes them. `options` are those of `jit`, or else the function's.

    >>> import numpy as np, vyrelab as vl
    >>> explorer = vl.widgets.FusionExplorer(vl.workloads.softmax, np.ones((8, 100), np.float32))
    >>> explorer.rules = "vyre"
    >>> explorer.edge = ("max_0", "subtract_1")
    >>> explorer.explanation.code
    'MKL006_SYNCHRONIZATION_BOUNDARY'
    >>> explorer.flip()
    >>> explorer.to_frame().dispatches.tolist()
    [1, 4, 3]
    """

    stretch, rules, edge, group = Setting(), Setting(), Setting(), Setting()
    measuring, refusals_only, baseline, loop = Setting(), Setting(), _Optional(), _Optional()
    recording = traitlets.Instance(Recording, allow_none=True, read_only=True)
    plan = traitlets.Instance(Plan, read_only=True)
    explanation = traitlets.Instance(Explanation, allow_none=True, read_only=True)
    profile = traitlets.Instance(Profile, allow_none=True, read_only=True)
    _shown: Plan  # the plan, or that of a step of the chosen loop
    _other: Plan | None  # the same of the baseline

    def __init__(
        self,
        subject: Callable[..., Any] | ProgramGraph | Plan,
        /,
        *arguments: Any,
        rules: Iterable[PlanSetting] | Mapping[str, PlanSetting] = RULES,
        device: DeviceLike = None,
        **options: Any,
    ) -> None:
        super().__init__()
        given = subject if isinstance(subject, Plan) else None
        if given:
            subject, options = given.graph, {"limits": given.limits, **options}
        subject, keywords, settings, options = taken_apart(subject, device, options)
        offered, self._device = rule_sets(rules, options.pop("rules", None)), settings["device"]
        offered = {_GIVEN: {}, **offered} if given else offered
        first, stretches = next(iter(offered)), []
        self._recorded_with = line(muted(f"Recorded with the rules {visible(first, 60)}."))
        if not isinstance(subject, ProgramGraph):
            fast = jit(subject, **settings, **{**options, **offered[first]})
            run = self._rehearse(lambda: rehearsed(fast, *arguments, **keywords))
            stretches = [step for step in run.steps if isinstance(step, Stretch)]
            subject, arguments = ProgramGraph((), (), run.name), ()  # if it is all breaks
        graphs = [(each.plan.graph, each.inputs) for each in stretches] or [(subject, arguments)]
        self._all_trials = [Trials(*each, offered, options) for each in graphs]
        for trials, each in zip(self._all_trials, stretches, strict=False):
            trials.plans[first] = each.plan
        if given:
            self._all_trials[0].plans[first] = given
        self._node: int | None = None  # the one that was pointed at, if a kernel was chosen since an edge

        sizes = [f"{counted(len(each.plan.graph.nodes), 'node')}, {turns(each.count)}" for each in stretches] or [""]
        self._stretch = control(w.Dropdown, "Plan", options=[(f"{k}: {text}", k) for k, text in enumerate(sizes)])
        self._rules = control(w.Dropdown, "Rules", options=list(offered))
        self._baseline = control(w.Dropdown, "Compare with", "15em", options=[""])
        self._loop = control(w.Dropdown, "Show", options=[""])
        self._measuring = measure_box("Time each plan as you reach it, and colour its kernels by their times")
        self._refusals_only = control(w.Checkbox, "Refusals only", indent=False)
        self._edge, self._group = control(w.Dropdown, "Edge", "23em"), control(w.Dropdown, "Kernel", "23em")
        self._flip, self._reset = self._button("Flip", self.flip), self._button("Reset", self.reset)
        self._lay_out()
        self._start_over()
        self._on_change(self._start_over, self._stretch, self._rules)
        self._on_change(lambda: self._adopt(self.plan, measure=self.measuring), self._measuring)
        self._on_change(lambda: self._adopt(self.plan), self._baseline, self._loop)
        self._on_change(self._show, self._refusals_only)
        self._on_change(lambda: self._show_edge(self.edge), self._edge)
        self._on_change(lambda: self._show_kernel(self._group.index), self._group)

    def flip(self) -> None:
        """Forbid the chosen edge if it is fused, and force it if not."""
        self._act(self._flip_edge)

    def reset(self) -> None:
        """Undo every flip."""
        self._act(self._start_over)

    def to_frame(self) -> pd.DataFrame:
        """A row for each plan tried, with its predicted and, if it was measured, its measured time."""
        rows = [{"stretch": k, **each} for k, trials in enumerate(self._all_trials) for each in trials.rows.values()]
        return pd.DataFrame(rows).drop(columns=[] if len(self._all_trials) > 1 else "stretch")

    def _rehearse(self, call: Callable[[], Recording]) -> Recording:
        self._act(lambda: self.set_trait("recording", call()))  # so that its warnings show here
        if self.recording is None:
            raise self.error or AssertionError
        return self.recording

    def _lay_out(self) -> None:
        self._summary = self._view("summary")
        words = {"label": "The fusion graph", "placeholder": "Find a node, line, kernel or code", "twice": "flip"}
        self._picture = self._canvas("plan", self._pick, lambda text: found_in(self._shown, text), **words)
        views = map(self._view, ("edge", "group", "changes", "times", "recording"))
        self._reasons, self._kernel, self._changes, self._times, self._breaks = views
        choice = [self._stretch] if len(self._all_trials) > 1 else []
        self.children = [
            row(*choice, self._rules, self._baseline, self._loop, self._measuring),
            row(self._refusals_only, self._group, self._edge, self._flip, self._reset),
            self._status(self._summary),
            split(self._picture, self._reasons, self._kernel),
            *(self._changes, self._times, self._breaks),
        ]

    @property
    def _trials(self) -> Trials:
        return self._all_trials[self.stretch]

    def _start_over(self) -> None:
        self._adopt(self._trials.plan(self.rules), measure=self.measuring)
        if (run := self.recording) and len(run.steps) > len(run.plans):
            self._breaks.value = overview(run, self.stretch, self._recorded_with)

    def _flip_edge(self) -> None:
        if (before := self.explanation) is None:
            raise InputError("There is no edge to flip.", "Choose one, in a function of several operations.")
        if self.loop:
            raise InputError(
                "An edge inside a loop cannot be flipped.", "Choose other rules, or explore the step alone."
            )
        plan = self.plan.flip(*self.edge)
        if (after := plan.explain(*self.edge)).fused == before.fused:
            why = f"{after.code} ({after.category}): {after.meaning}"
            raise InputError(f"{after.producer} -> {after.consumer} cannot be forced. {why}", after.fix)
        self._node = None
        self._adopt(plan, measure=self.measuring, explanation=after)

    def _pick(self, key: str, twice: bool) -> None:
        kind, position = key[0], int(key[1:])
        if kind == "e":
            decision = self._shown.decisions[position]
            if self._node is not None or self.edge != (decision.producer, decision.consumer):
                self._show_edge((decision.producer, decision.consumer))
            if twice:
                self._flip_edge()
            return
        group = self._shown.groups[position] if kind == "k" else self._shown.group_of(position)
        if twice and group.plan:
            self.loop = path_of(self.loop, group.name)
            self._adopt(self.plan)
        else:
            self._show_kernel(self._shown.groups.index(group), position if kind == "n" else None)

    def _adopt(self, plan: Plan, measure: bool = False, explanation: Explanation | None = None) -> None:
        """Make it the present plan, and keep what was chosen in it, as far as that is still there."""
        trials, steps = self._trials, dict(steps_in(plan))
        loop = self.loop if self.loop in steps else ""
        baseline = self.baseline if self.baseline in trials.names else ""
        other, shown = None if baseline == "" else trials.plan(baseline), steps[loop]
        codes = {(each.producer, each.consumer): each.code for each in shown.decisions}
        edges = sorted(codes, key=lambda pair: codes[pair] is None)  # refusals first
        is_same_graph = self.trait_has_value("plan") and shown.graph is self._shown.graph
        edge = self.edge if is_same_graph and self.edge else next(iter(edges), None)
        explanation = explanation or (shown.explain(*edge) if edge else None)
        if other and self.measuring and not other.last_profile:
            trials.measure(other, self._device)
        if measure:
            trials.measure(plan, self._device)
        other_row = trials.note(trials.rules_of(baseline), other) if other else None
        present = trials.note(self.rules, plan)

        self._shown, self._other = shown, other and dict(steps_in(other))[loop]
        self.set_trait("plan", plan)
        self.set_trait("profile", plan.last_profile)
        self.set_trait("explanation", explanation)
        self._loop.layout.display = None if len(steps) > 1 else "none"
        _offer(self._loop, {path: f"a step of {path}" if path else "the whole plan" for path in steps}, loop)
        _offer(self._baseline, {"": "nothing"} | {name: str(name) for name in trials.names}, baseline)
        _offer(self._edge, {(a, b): f"{a} → {b}: {codes[a, b] or 'fused'}" for a, b in edges}, edge)
        self._node = self._node if is_same_graph else None
        node = self._node if self._node is not None else edge[1] if edge else 0
        _offer(self._group, _kernel_names(shown), shown.group_of(node).name if shown.groups else None)
        self._summary.value = plan_views.summary(plan, present, other_row, loop)
        self._changes.value = plan_views.changes(shown, self._other, baseline) if self._other else ""
        self._times.value = plan_views.tried(list(trials.rows.values()), present, other_row, plan.limits)
        self._show()

    def _show_edge(self, edge: tuple[str, str] | None) -> None:
        self.set_trait("explanation", self._shown.explain(*edge) if edge else None)
        self._edge.value, self._node = edge, None
        if edge:
            self._group.value = self._shown.group_of(edge[1]).name
        self._show()

    def _show_kernel(self, position: int | None, node: int | None = None) -> None:
        self._group.index, self._node = position, node
        if position is not None and node is None:
            self._node = self._shown.groups[position].positions[0]
        self._show(node)

    def _show(self, pointed: int | None = None) -> None:
        """Draw the plan, with the edge or else the kernel marked, whichever was chosen last, and tell of that."""
        plan, position, explanation = self._shown, self._group.index, self.explanation if self._node is None else None
        edge, marks = None, {"chosen": [f"k{position}"], "noted": [], "changed": []}
        if explanation:
            edge = [(each.producer, each.consumer) for each in plan.decisions].index(self.edge)
            marks["chosen"] = [f"e{edge}"]
            marks["noted"] = [f"n{plan.graph.flow.node_ids[name]}" for name in explanation.conflict or ()]
        elif pointed is not None:
            marks["chosen"].append(f"n{pointed}")
        was = plan_views.changed_edges(plan, self._other) if self._other else {}
        if self._other:
            marks["changed"] = [
                *(f"e{k}" for k in was),
                *(f"k{k}" for k in plan_views.changed_kernels(plan, self._other)),
            ]
        focus = Focus([] if self._node is None else [self._node], edge, self.refusals_only, was)
        self._picture.show(fusion_graph(plan, plan.last_profile, _MOST_BOXES, focus), marks, marks["chosen"][-1])
        self._flip.disabled = explanation is None or bool(self.loop)
        self._reasons.value = html(explanation) if explanation else ""
        self._kernel.value = "" if position is None else plan_views.kernel(plan, position, self._trials.cost)

    def __repr__(self) -> str:
        return f"<FusionExplorer of {self.plan.graph.name}: rules={self.rules!r}, edge={self.edge}>"


def _offer(menu: Any, names: Mapping[Any, str], chosen: Any) -> None:
    menu.options = [(visible(name, 120), value) for value, name in names.items()]
    menu.value = chosen


def _kernel_names(plan: Plan) -> dict[str, str]:
    names = {group.name: kernel_name(k, group) for k, group in enumerate(plan.groups)}
    for kernel in plan.last_profile.kernels if plan.last_profile else ():
        names[kernel.kernel] += f", {figure(kernel.device_ms)} ms"
    return names
