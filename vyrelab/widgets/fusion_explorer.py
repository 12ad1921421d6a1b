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
from vyrelab.render.views import html
from vyrelab.render.views.plans import fusion_graph
from vyrelab.runtime.devices import DeviceLike
from vyrelab.runtime.profile import Profile
from vyrelab.widgets import views
from vyrelab.widgets.panel import RULES, Panel, Setting, control, graph_and_arrays, measure_box, row, rule_sets


class FusionExplorer(Panel):
    """Explore the plans of a function, or of a graph, on these arguments. Nothing runs until `measuring` is set.

    `rules` are the rule sets on offer: a list, or a dict to name them. `options` go to `plan_fusion`.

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

    rules, edge, group, measuring = Setting(), Setting(), Setting(), Setting()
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
        self._graph, self._arrays = graph_and_arrays(subject, arguments)
        self._rule_sets, self._device, self._options = rule_sets(rules), device, options
        self._tried: dict[tuple[str, str], dict[str, Any]] = {}

        self._rules = control(w.Dropdown, "Rules", options=list(self._rule_sets))
        self._edge, self._group = control(w.Dropdown, "Edge", "30em"), control(w.Dropdown, "Group")
        self._flip, self._reset = self._button("Flip", self.flip), self._button("Reset", self.reset)
        self._measuring = measure_box("Time each plan as you reach it")
        self._picture, self._reasons, self._times, self._kernel = map(self._view, ("plan", "edge", "times", "group"))
        beside = w.VBox([self._reasons, self._times], layout={"flex": "1 1 460px", "min_width": "0"})
        self.children = [
            row(self._rules, self._edge, self._flip, self._reset, self._measuring),
            self._message,
            w.HBox([self._picture, beside], layout={"flex_flow": "row wrap", "grid_gap": "0 24px"}),
            row(self._group),
            self._kernel,
        ]
        self._start_over()
        self._on_change(self._start_over, self._rules)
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

    def _start_over(self) -> None:
        self._adopt(plan_fusion(self._graph, self._rule_sets[self.rules], **self._options))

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
        edge = self.edge or min(codes, key=lambda pair: codes[pair] is None, default=None)  # the first one refused
        explanation = plan.explain(*edge) if edge else None
        profile = plan.profile(*self._arrays, device=self._device) if self.measuring else plan.last_profile
        entry = self._record(plan, profile)
        self.set_trait("plan", plan)
        self.set_trait("profile", profile)
        self._edge.options = [(f"{a} → {b}: {code or 'fused'}", (a, b)) for (a, b), code in codes.items()]
        self._edge.value = edge
        self._group.options = [group.name for group in plan.groups]
        self._group.index = 0 if plan.groups else None
        self._times.value = views.plans_tried(list(self._tried.values()), entry)
        self._show_edge(explanation)

    def _record(self, plan: Plan, profile: Profile | None) -> dict[str, Any]:
        flips = ", ".join([f"forbid {a} → {b}" for a, b in plan.forbid] + [f"force {a} → {b}" for a, b in plan.force])
        facts = {"dispatches": plan.dispatch_count, "bytes": plan.bytes, "predicted_ms": plan.predicted_ms}
        unmeasured = {"rules": self.rules, "flips": flips, **facts, "measured_ms": float("nan"), "device": None}
        entry = self._tried.setdefault((self.rules, flips), unmeasured)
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
        return f"<FusionExplorer of {self._graph.name}: rules={self.rules!r}, edge={self.edge}>"
