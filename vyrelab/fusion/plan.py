"""A plan: the groups, a decision for every edge, and all that a user can do with them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from vyrelab.codegen.tiles import THREAD_CHOICES, THREADS
from vyrelab.errors import InputError, InputTypeError, UnknownNameError, warn
from vyrelab.files import PathLike, replacing
from vyrelab.forms import Shown, form_of
from vyrelab.fusion import measurement
from vyrelab.fusion.arguments import bind_arguments
from vyrelab.fusion.cost import CostModel, Roofline, checked
from vyrelab.fusion.explanation import Explanation, explain
from vyrelab.fusion.grouping import Decision, Grouping
from vyrelab.fusion.groups import Group
from vyrelab.fusion.legality import Member, position_of, require_graph
from vyrelab.fusion.measurement import at_least_one
from vyrelab.fusion.options import Pair, Part, Partition, PlanOptions
from vyrelab.fusion.planner import require_runnable
from vyrelab.fusion.recomputation import can_recompute
from vyrelab.fusion.rules import Rules, rule_set_of
from vyrelab.fusion.runner import Results, Runner
from vyrelab.fusion.snapshot import Snapshot, take_snapshot
from vyrelab.fusion.verification import Verification, verify
from vyrelab.fusion.witness import Witness, find_witness
from vyrelab.ir.dataflow import Edge
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.limits import Limits
from vyrelab.ir.trees import Ref
from vyrelab.runtime.devices import Device, DeviceLike
from vyrelab.runtime.profile import Profile
from vyrelab.runtime.schedule import Schedule
from vyrelab.wording import counted, dispatches, first_few

if TYPE_CHECKING:
    import graphviz
    import pandas as pd

MemberPairs = Iterable[tuple[Member, Member]]
Parts = Iterable[Iterable[Member] | Group]
Planner = str | Callable[[ProgramGraph], Parts]


def plan_fusion(
    graph: ProgramGraph,
    rules: Rules = "extended",
    cost: CostModel | None = None,
    limits: Limits | Device | None = None,
    forbid: MemberPairs = (),
    force: MemberPairs = (),
    *,
    partition: Parts | None = None,
    workgroup_size: int = THREADS,
    planner: Planner = "greedy",
    time_limit: float = 20,
) -> Plan:
    """Decide every edge of a graph. This needs no device.

    `rules` is "extended", "vyre", "none", or a list of such names and of functions (see `Candidate`). `cost` takes
    a group to milliseconds (see `Roofline`). `limits` are a device's, by default those that WebGPU guarantees.
    `forbid` keeps (producer, consumer) pairs apart, and `force` joins them unless correctness or a limit objects.
    `partition` gives the groups outright, as lists of nodes or as another plan's `groups`; the other nodes stay alone,
    and a node that an earlier list has is recomputed. `workgroup_size` is the most for array operations; a tiled
    matmul and a hand-written program keep their own. `planner` is "greedy", "exact", which searches for about
    `time_limit` seconds at most, or a function from the graph to a partition.

    >>> import numpy as np, vyrelab as vl
    >>> graph = vl.trace(vl.workloads.softmax, np.ones((8, 100), np.float32))
    >>> [vl.plan_fusion(graph, rules).dispatch_count for rules in ("none", "vyre", "extended")]
    [5, 4, 1]
    """
    require_graph(graph)
    limits = limits.limits if isinstance(limits, Device) else limits
    if not isinstance(limits, Limits | None):
        raise InputTypeError(f"Expected limits, got {type(limits).__name__}.", "Pass vl.Limits(...) or a vl.device().")
    if cost is not None and (not callable(cost) or isinstance(cost, type)):
        raise InputTypeError(
            f"Expected a cost model, got {cost!r}.", "Pass vl.Roofline(...), or a function of a group."
        )
    if workgroup_size not in THREAD_CHOICES:
        raise InputError(f"workgroup_size cannot be {workgroup_size!r}.", f"Use one of {THREAD_CHOICES}.")
    rule_set = rule_set_of(rules)
    options = PlanOptions(
        rules if isinstance(rules, str) else "custom",
        rule_set.rules,
        rule_set.method,
        cost or Roofline(),
        limits or Limits(),
        int(workgroup_size),
        _pairs(graph, forbid, "forbid"),
        _pairs(graph, force, "force"),
    )
    if strangers := set(options.force).difference(edge[:2] for edge in graph.edges):
        a, b = (graph.nodes[position].name for position in min(strangers))
        raise InputError(f"Cannot force {a} -> {b}: no value flows that way.", "Force a pair from plan.to_frame().")
    plan = Plan(graph, _planned(graph, options, planner, partition, time_limit))
    for edge in plan._refusals:
        if edge[:2] in options.force:
            rejection = plan._refusals[edge]
            a, b = graph.nodes[edge.producer].name, graph.nodes[edge.consumer].name
            warn(f"{a} -> {b} stays apart, though forced. {rejection.code} ({rejection.category}): {rejection.reason}")
    return plan


def _planned(
    graph: ProgramGraph, options: PlanOptions, planner: Planner, partition: Parts | None, time_limit: float
) -> PlanOptions:
    """The options, with the partition that was given or that a planner other than the greedy one makes."""
    if not callable(planner) and planner not in ("greedy", "exact"):
        fix = 'Use "greedy", "exact", or a function that takes the graph and returns lists of nodes.'
        raise InputError(f"There is no planner {planner!r}.", fix)
    if not isinstance(time_limit, Real) or not time_limit > 0:
        raise InputError(f"time_limit cannot be {time_limit!r}.", "Give a positive number of seconds.")
    if planner != "greedy" and partition is not None:
        raise InputError("A partition leaves nothing for a planner to choose.", "Pass partition= or planner=.")
    if planner == "exact":
        from vyrelab.fusion.exact import best_partition  # which imports scipy.optimize

        parts, bound = best_partition(graph, replace(options, force=()), time_limit)
        return replace(options, method="partition", partition=parts, planner="exact", bound=bound)
    if callable(planner):
        name = getattr(planner, "__name__", type(planner).__name__)
        parts = _parts(graph, planner(graph), f"The result of the planner {name}")
    elif partition is not None:
        name, parts = "partition", _parts(graph, partition, "partition=")
    else:
        return options
    options = replace(options, method="partition", partition=parts, planner=name)
    require_runnable(graph, options)
    return options


class Plan(Grouping, Shown):
    """The groups of a graph, and a decision for every edge, as `plan_fusion` makes them.

    `groups` are the kernels, in the order that they run, and `graph` is what was planned.
    Methods that run take the inputs in the graph's order, or as one dict by name.

    >>> import numpy as np, vyrelab as vl
    >>> x = np.arange(4, dtype=np.float32)
    >>> plan = vl.plan_fusion(vl.trace(lambda x: {"total": (2 * x).sum()}, x))
    >>> plan.run(x)
    {'total': array(12., dtype=float32)}
    >>> bool(plan.verify(x)), plan.explain("multiply_0", "sum_1").fused
    (True, True)
    """

    last_profile: Profile | None = None  # the plan's view shows its times

    @property
    def rules(self) -> str:
        return self._options.rules_name if self.planner in ("greedy", "exact") else "partition"

    @property
    def planner(self) -> str:
        return self._options.planner

    @property
    def lower_bound_ms(self) -> float | None:
        """A predicted time that no plan within the rules can beat, if the exact planner proved one."""
        options = self._options
        if options.bound is None or options.force or not set(options.forbid).issuperset(options.bound.forbid):
            return None
        # A flip can leave a kernel in unconnected pieces, which no rule would have joined.
        is_beaten = self.predicted_ms < options.bound.ms - 1e-6 * abs(options.bound.ms)
        return None if is_beaten else min(options.bound.ms, self.predicted_ms)

    @property
    def optimal(self) -> bool:
        """Whether it is proved the best for its cost model, to one part in a million."""
        bound = self.lower_bound_ms
        return bound is not None and self.predicted_ms - bound <= 1e-6 * abs(bound)

    @property
    def limits(self) -> Limits:
        return self._options.limits

    @property
    def forbid(self) -> tuple[tuple[str, str], ...]:
        return self._named(self._options.forbid)

    @property
    def force(self) -> tuple[tuple[str, str], ...]:
        return self._named(self._options.force)

    @cached_property
    def decisions(self) -> tuple[Decision, ...]:
        """One for each edge: whether it is fused, and if not, why."""
        return tuple(map(self._decision, self.graph.edges))

    @property
    def schedule(self) -> Schedule:
        """What a GPU runs: numbered buffers, and the dispatches, clears and copies on them."""
        return self._runner.schedule

    @property
    def state(self) -> dict[str, Any]:
        """The retained values as the last run left them, downloaded."""
        return {name: np.asarray(array) for name, array in self._runner.state.items()}

    def reset(self) -> None:
        """Forget the retained state, so that the next run starts from zeros."""
        self._runner.state = {}

    def group_of(self, node: Member) -> Group:
        """The kernel that a node is in."""
        return self.groups[self._group_ids[node_position(self.graph, node)]]

    def to_frame(self) -> pd.DataFrame:
        """A row per dataflow edge."""
        import pandas as pd

        columns = ["producer", "consumer", "value", "fused", "code", "reason", "fix", "source"]
        rows = [(*(getattr(d, name) for name in columns[:-1]), str(d.source or "")) for d in self.decisions]
        frame = pd.DataFrame(rows, columns=columns).astype({"fused": bool})
        return frame.assign(code=pd.Series([decision.code for decision in self.decisions], dtype=object))

    def groups_frame(self) -> pd.DataFrame:
        """A row per group, with the cost model's figures."""
        import pandas as pd

        stage_of, cost = {k: n for n, stage in enumerate(self.stages) for k in stage}, checked(self._options.cost)
        rows = []
        for k, group in enumerate(self.groups):
            sizes = len(group), group.dispatch_count, group.bytes, group.work
            rows.append((group.name, group.kind, stage_of[k], *sizes, cost(group), group.why_several_dispatches or ""))
        columns = ["kernel", "kind", "stage", "nodes", "dispatches", "bytes", "work", "predicted_ms", "note"]
        return pd.DataFrame(rows, columns=columns)

    def explain(self, producer: Member, consumer: Member) -> Explanation:
        """Why an edge is fused or not: the facts, the source lines, the fix and the price."""
        return explain(self, self._edge(producer, consumer))

    def flip(self, producer: Member, consumer: Member) -> Plan:
        """The plan in which this edge is forbidden if it is fused here, and forced if not."""
        return self._flipped(self._edge(producer, consumer))

    def snapshot(self) -> Snapshot | None:
        """The plan in RunMat's form, or None if it has no groups."""
        return take_snapshot(self) if self.groups else None

    def to_graphviz(self) -> graphviz.Digraph:
        """The fusion graph with every node, as an object of the graphviz package."""
        return form_of(self, "graphviz")

    def to_dot(self) -> str:
        """The fusion graph, in Graphviz's language."""
        return self.to_graphviz().source

    def to_svg(self) -> str:
        """The fusion graph, drawn. This needs no system Graphviz."""
        return form_of(self, "svg")

    def save_report(self, path: PathLike, profile: Profile | None = None) -> None:
        """Write one self-contained HTML page: the graph, the decisions, the WGSL and, if given, a profile."""
        with replacing(path) as file:
            file.write(form_of(self, "report", profile).encode())

    def run(self, *arrays: Any, device: DeviceLike = None) -> Results:
        """The outputs by name. If any input is a device array, so are they, and the call does not wait."""
        results = self._runner.call(bind_arguments(self.graph, arrays), device)
        returned = self.graph.result  # a dict keeps its keys, even one that an input has taken as its name
        if isinstance(returned, dict) and all(isinstance(item, Ref) for item in returned.values()):
            renamed = {key: results[item.name] for key, item in returned.items()}
            for item in set(returned.values()):
                del results[item.name]
            results.update(renamed)
        return results

    def verify(self, *arrays: Any, device: DeviceLike = None, rtol: float = 1e-4, atol: float = 1e-5) -> Verification:
        """Compare the plan's results with the unfused reference's, and look for races. It is true if all is well."""
        return verify(self, *self._runner.prepared(arrays, device), rtol, atol)

    def profile(self, *arrays: Any, device: DeviceLike = None, samples: int | None = None) -> Profile:
        """Time each kernel, after warming the device up. By default, as many samples as fit in half a second."""
        self.last_profile = measurement.profile(self, *self._runner.prepared(arrays, device), samples)
        return self.last_profile

    def price(self, *arrays: Any, device: DeviceLike = None, most: int = 32) -> pd.DataFrame:
        """Measure the plan with each decision flipped, best first. Of more than `most` flips, the likeliest are run."""
        return measurement.price(self, *self._runner.prepared(arrays, device), at_least_one(most, "most"))

    def tune(self, *arrays: Any, device: DeviceLike = None, rounds: int = 4) -> Plan:
        """The fastest plan found by flipping one decision a round. Its `forbid` and `force` say what changed."""
        return measurement.tune(self, *self._runner.prepared(arrays, device), at_least_one(rounds, "rounds"))

    def witness(self, producer: Member, consumer: Member, /, *arrays: Any) -> Witness:
        """Run the pair in one dispatch, on the interpreter and in adverse orders, and find the first wrong element."""
        return find_witness(self, self._edge(producer, consumer), self._runner.prepared(arrays, "reference")[1])

    def _edge(self, producer: Member, consumer: Member) -> Edge:
        a, b = node_position(self.graph, producer), node_position(self.graph, consumer)
        if edges := [edge for edge in self.graph.edges if edge[:2] == (a, b)]:
            return edges[0]
        nodes = self.graph.nodes
        feeds = dict.fromkeys(nodes[edge.consumer].name for edge in self.graph.edges if edge.producer == a)
        raise InputError(
            f"No value flows from {nodes[a].name} to {nodes[b].name}.",
            f"{nodes[a].name} feeds {', '.join(list(feeds)[:8]) or 'no node'}. plan.to_frame() lists every edge.",
        )

    def _named(self, pairs: Iterable[Pair]) -> tuple[tuple[str, str], ...]:
        return tuple((self.graph.nodes[a].name, self.graph.nodes[b].name) for a, b in pairs)

    def __repr__(self) -> str:
        sizes = f"{counted(len(self.graph.nodes), 'node')} in {counted(len(self.groups), 'group')}"
        refused = f"{counted(len(self._refusals), 'edge')} refused"
        return (
            f"<Plan of {self.graph.name}, rules={self.rules!r}: {sizes}, {dispatches(self.dispatch_count)}, {refused}>"
        )


def runner_of(plan: Plan) -> Runner:
    """What runs a plan, for a caller that has checked its arguments already."""
    return plan._runner


def runner_like(plan: Plan, graph: ProgramGraph) -> Runner | None:
    """What runs the same groups of a graph whose nodes only read more inputs, if they are still within the limits."""
    groups = plan._groups_of(graph, plan.groups, plan._options.limits)
    return None if groups is None else Runner(graph, groups)


def node_position(graph: ProgramGraph, node: Member) -> int:
    if (position := position_of(node, graph.nodes, graph.flow.node_ids)) is None:
        names = first_few([each.name for each in graph.nodes[:13]], 12)
        raise UnknownNameError(f"The graph has no node {node!r}.", f"Use a position, or one of: {names}.")
    return position


def _pairs(graph: ProgramGraph, pairs: MemberPairs, option: str) -> tuple[Pair, ...]:
    found = []
    for pair in () if pairs is None else pairs if isinstance(pairs, Iterable) else [pairs]:
        if isinstance(pair, str | Mapping) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise InputTypeError(
                f"{option}= holds {pair!r}, which is no pair.", f'Write {option}=[("exp_0", "add_1")].'
            )
        found.append((node_position(graph, pair[0]), node_position(graph, pair[1])))
        if found[-1][0] == found[-1][1]:
            raise InputError(f"{option}= pairs {pair[0]!r} with itself.", "Name two different nodes.")
    return tuple(found)


def _parts(graph: ProgramGraph, partition: Parts, what: str) -> Partition:
    parts, seen = [], set[int]()
    for part in partition if isinstance(partition, Iterable) else [partition]:
        if isinstance(part, str) or not isinstance(part, Iterable | Group):
            raise InputTypeError(f"{what} holds {part!r}, which is no list.", 'Write [["exp_0", "add_1"], ["sum_2"]].')
        named = [node.name for node in part._computed] if isinstance(part, Group) else part
        positions = {node_position(graph, node) for node in named}
        copies = positions & seen
        if isinstance(part, Group):
            copies |= {node_position(graph, node.name) for node in part.recomputed}
        for position in sorted(copies):
            node = graph.nodes[position]
            is_needed = any(positions.intersection(graph.flow.consumers[name]) for name in node.outputs.values())
            if not (is_needed and can_recompute(graph, position)):
                fix = "Put it in one. A later part may only recompute an elementwise node whose result it reads."
                raise InputError(f"{node.name} is in two parts.", fix)
        seen |= positions - copies
        if positions:
            parts.append(Part(tuple(sorted(positions - copies)), tuple(sorted(copies))))
    return tuple(parts)
