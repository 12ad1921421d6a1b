"""Choose the rules, flip an edge, pick a group."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ipywidgets as w
import pandas as pd
import traitlets

from vyrelab.errors import InputError
from vyrelab.fusion.explanation import Explanation
from vyrelab.fusion.plan import Plan, plan_fusion
from vyrelab.fusion.rules import Rules
from vyrelab.ir.graph import ProgramGraph
from vyrelab.jit import jit
from vyrelab.jit.calls import Jitted, rehearsed
from vyrelab.jit.recording import Recording, Stretch
from vyrelab.render.diagrams import turns
from vyrelab.render.views import html
from vyrelab.render.views.plans import fusion_graph
from vyrelab.render.views.recordings import overview
from vyrelab.runtime.devices import DeviceLike
from vyrelab.runtime.profile import Profile
from vyrelab.widgets import views
from vyrelab.widgets.panel import RULES, Panel, Setting, control, measure_box, row, rule_sets, taken_apart
from vyrelab.wording import counted


class FusionExplorer(Panel):
    """Explore the plans of a function, or of a graph, on these arguments. Nothing runs until `measuring` is set.

    A function with breaks does run, once, to find its plans, and `stretch` chooses among them.
    `rules` are the rule sets on offer: a list, or a dict to name them. `options` are those of `jit`.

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

    stretch, rules, edge, group, measuring = Setting(), Setting(), Setting(), Setting(), Setting()
    recording = traitlets.Instance(Recording, allow_none=True, read_only=True)
    plan = traitlets.Instance(Plan, read_only=True)
    explanation = traitlets.Instance(Explanation, allow_none=True, read_only=True)
    profile = traitlets.Instance(Profile, allow_none=True, read_only=True)

    def __init__(
        self,
        subject: Callable[..., Any] | ProgramGraph,
        /,
        *arguments: Any,
        rules: Iterable[Rules] | Mapping[str, Rules] = RULES,
        device: DeviceLike = None,
        **options: Any,
    ) -> None:
        super().__init__()
        subject, settings, self._options = taken_apart(subject, device, options)
        self._rule_sets, self._device = rule_sets(rules, self._options.pop("rules", None)), settings["device"]
        self._tried: dict[tuple[int, str, str], dict[str, Any]] = {}
        self._graphs, names = [(subject, arguments)], ["0"]
        if not isinstance(subject, ProgramGraph):
            first = next(iter(self._rule_sets.values()))
            names = self._rehearse(jit(subject, **settings, **{**self._options, **first}), arguments)

        self._stretch = control(w.Dropdown, "Plan", options=[(name, k) for k, name in enumerate(names)])
        self._rules = control(w.Dropdown, "Rules", options=list(self._rule_sets))
        self._edge, self._group = control(w.Dropdown, "Edge", "30em"), control(w.Dropdown, "Group")
        self._flip, self._reset = self._button("Flip", self.flip), self._button("Reset", self.reset)
        self._measuring = measure_box("Time each plan as you reach it")
        self._breaks = self._view("recording")
        self._picture, self._reasons, self._times, self._kernel = map(self._view, ("plan", "edge", "times", "group"))
        beside = w.VBox([self._reasons, self._times], layout={"flex": "1 1 460px", "min_width": "0"})
        choice = [self._stretch] if len(names) > 1 else []
        self.children = [
            self._breaks,
            row(*choice, self._rules, self._edge, self._flip, self._reset, self._measuring),
            self._message,
            w.HBox([self._picture, beside], layout={"flex_flow": "row wrap", "grid_gap": "0 24px"}),
            row(self._group),
            self._kernel,
        ]
        self._start_over()
        self._on_change(self._start_over, self._stretch, self._rules)
        self._on_change(lambda: self._adopt(self.plan), self._measuring)
        self._on_change(lambda: self._show_edge(self.plan.explain(*self.edge) if self.edge else None), self._edge)
        self._on_change(self._show_selection, self._group)

    def flip(self) -> None:
        """Forbid the chosen edge if it is fused, and force it if not."""
        self._act(self._flip_edge)

    def reset(self) -> None:
        """Undo every flip."""
        self._act(self._start_over)

    def to_frame(self) -> pd.DataFrame:
        """A row for each plan tried, with its predicted and, if it was measured, its measured time."""
        return pd.DataFrame(self._tried.values())

    def _rehearse(self, fast: Jitted, arguments: tuple[Any, ...]) -> list[str]:
        """Find the graphs of the call, each with its inputs, and give their names."""
        self._act(lambda: self.set_trait("recording", rehearsed(fast, *arguments)))  # so that its warnings show here
        if self.error:
            raise self.error
        run: Any = self.recording
        stretches = [step for step in run.steps if isinstance(step, Stretch)]
        self._graphs = [(each.plan.graph, each.inputs) for each in stretches] or [(ProgramGraph((), (), run.name), ())]
        sizes = (f"{counted(len(each.plan.graph.nodes), 'node')}, {turns(each.count)}" for each in stretches)
        return [f"{k}: {text}" for k, text in enumerate(sizes)] or ["0"]

    def _start_over(self) -> None:
        graph, _ = self._graphs[self.stretch]
        self._adopt(plan_fusion(graph, **{**self._options, **self._rule_sets[self.rules]}))
        if (run := self.recording) and len(run.steps) > len(run.plans):
            self._breaks.value = overview(run, self.stretch)

    def _flip_edge(self) -> None:
        if (before := self.explanation) is None:
            raise InputError("There is no edge to flip.", "Choose one, in a function of several operations.")
        plan = self.plan.flip(*self.edge)
        if (after := plan.explain(*self.edge)).fused == before.fused:
            why = f"{after.code} ({after.category}): {after.meaning}"
            raise InputError(f"{after.producer} -> {after.consumer} cannot be forced. {why}", after.fix)
        self._adopt(plan)

    def _adopt(self, plan: Plan) -> None:
        codes = {(each.producer, each.consumer): each.code for each in plan.decisions}
        first_refused = min(codes, key=lambda pair: codes[pair] is None, default=None)
        edge, (_, arrays) = self.edge if self.edge in codes else first_refused, self._graphs[self.stretch]
        explanation = plan.explain(*edge) if edge else None
        profile = plan.profile(*arrays, device=self._device) if self.measuring else plan.last_profile
        entry = self._record(plan, profile)
        self.set_trait("plan", plan)
        self.set_trait("profile", profile)
        self._edge.options = [(f"{a} → {b}: {code or 'fused'}", (a, b)) for (a, b), code in codes.items()]
        self._edge.value = edge
        self._group.options = [group.name for group in plan.groups]
        self._group.index = 0 if plan.groups else None
        self._times.value = views.plans_tried([v for key, v in self._tried.items() if key[0] == self.stretch], entry)
        self._show_edge(explanation)

    def _record(self, plan: Plan, profile: Profile | None) -> dict[str, Any]:
        flips = ", ".join([f"forbid {a} → {b}" for a, b in plan.forbid] + [f"force {a} → {b}" for a, b in plan.force])
        facts = {"dispatches": plan.dispatch_count, "bytes": plan.bytes, "predicted_ms": plan.predicted_ms}
        unmeasured = {"rules": self.rules, "flips": flips, **facts, "measured_ms": float("nan"), "device": None}
        which = {"stretch": self.stretch} if len(self._graphs) > 1 else {}
        entry = self._tried.setdefault((self.stretch, self.rules, flips), which | unmeasured)
        if profile:
            entry.update(measured_ms=profile.total_ms, device=str(profile.device))
        return entry

    def _show_edge(self, explanation: Explanation | None) -> None:
        self.set_trait("explanation", explanation)
        self._reasons.value = html(explanation) if explanation else ""
        self._flip.disabled = explanation is None
        if explanation:
            self._group.value = self.plan.group_of(explanation.consumer).name
        self._show_selection()

    def _show_selection(self) -> None:
        position = self._group.index
        self._kernel.value = "" if position is None else html(self.plan.groups[position], position=position)
        self._picture.value = fusion_graph(self.plan, group=position, edge=self.edge)

    def __repr__(self) -> str:
        return f"<FusionExplorer of {self.plan.graph.name}: rules={self.rules!r}, edge={self.edge}>"
