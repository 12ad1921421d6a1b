"""The plans that an explorer has made of one graph, with their figures."""

from collections.abc import Iterator, Mapping
from typing import Any

from vyrelab.fusion.cost import Roofline, checked
from vyrelab.fusion.plan import Plan, plan_fusion
from vyrelab.ir.graph import ProgramGraph
from vyrelab.runtime.devices import DeviceLike


class Trials:
    """A plan goes by the name of its rule set, followed by its flips. Each is made once, as a planner may be slow.

    `rule_sets` are arguments of `plan_fusion`, which replace those in `options`.
    """

    def __init__(
        self,
        graph: ProgramGraph,
        arrays: tuple[Any, ...],
        rule_sets: Mapping[str, Mapping[str, Any]],
        options: Mapping[str, Any],
    ) -> None:
        self.graph, self._arrays, self._rule_sets, self._options = graph, arrays, rule_sets, options
        self.cost = checked(options.get("cost") or Roofline())  # one for all, so that predictions can be compared
        self.plans: dict[Any, Plan] = {}
        self.rows: dict[Any, dict[str, Any]] = {}

    @property
    def names(self) -> list[Any]:
        """Of the plans that are made, or can be."""
        return list({**self._rule_sets, **self.rows})

    def plan(self, name: Any) -> Plan:
        if name not in self.plans:
            self.plans[name] = plan_fusion(self.graph, **{**self._options, **self._rule_sets[name]})
        return self.plans[name]

    def rules_of(self, name: Any) -> Any:
        return self.rows[name]["rules"] if name in self.rows else name

    def measure(self, plan: Plan, device: DeviceLike) -> None:
        plan.profile(*self._arrays, device=device)

    def note(self, rules: Any, plan: Plan) -> dict[str, Any]:
        """Keep a plan that came of these rules, and give its row."""
        flips = ", ".join([f"forbid {a} → {b}" for a, b in plan.forbid] + [f"force {a} → {b}" for a, b in plan.force])
        first = self.plan(rules)  # whose options may have flips of their own
        name = rules if (plan.forbid, plan.force) == (first.forbid, first.force) else f"{rules}, {flips or 'no flips'}"
        facts = {
            "dispatches": plan.dispatch_count,
            "bytes": plan.bytes,
            "predicted_ms": sum(map(self.cost, plan.groups)),
        }
        unmeasured = {"rules": rules, "flips": flips, **facts, "measured_ms": float("nan"), "device": None}
        self.plans[name], row = plan, self.rows.setdefault(name, unmeasured)
        if profile := plan.last_profile:
            row.update(measured_ms=profile.total_ms, device=str(profile.device))
        return row


def steps_in(plan: Plan, path: str = "") -> Iterator[tuple[str, Plan]]:
    """The plan, and that of a step of each loop in it. Each comes with its loop's path, as in loop_0/loop_2."""
    yield path, plan
    for group in plan.groups:
        if group.plan:
            yield from steps_in(group.plan, path_of(path, group.name))


def path_of(outer: str | None, loop: str) -> str:
    return f"{outer}/{loop}" if outer else loop
