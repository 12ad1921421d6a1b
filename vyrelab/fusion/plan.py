"""A plan: the groups, a decision for every edge, and all that a user can do with them."""

from __future__ import annotations

import heapq
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from vyrelab.codegen.tiles import THREAD_CHOICES, THREADS
from vyrelab.errors import InputError, InputTypeError, UnknownNameError, warn
from vyrelab.files import PathLike, replacing
from vyrelab.fusion import measurement
from vyrelab.fusion.codes import Category, Rejection
from vyrelab.fusion.cost import CostModel, Roofline, checked
from vyrelab.fusion.execution import Arguments, Execution, bind_arguments
from vyrelab.fusion.explanation import Explanation, explain, how_it_fuses
from vyrelab.fusion.groups import Group
from vyrelab.fusion.legality import Member, position_of, require_graph
from vyrelab.fusion.planner import Options, Pair, choose_groups
from vyrelab.fusion.rules import RULE_SETS, Rule
from vyrelab.fusion.snapshot import Snapshot, take_snapshot
from vyrelab.fusion.verification import Verification, verify
from vyrelab.fusion.witness import Witness, find_witness
from vyrelab.ir.graph import Edge, ProgramGraph, Ref
from vyrelab.ir.limits import Limits
from vyrelab.ir.program import Source
from vyrelab.render import shown_as
from vyrelab.render.wording import counted, dispatches
from vyrelab.runtime.arrays import DeviceArray, LoopBudgetError
from vyrelab.runtime.devices import Device, DeviceLike, device_for, fall_back
from vyrelab.runtime.profile import Profile

if TYPE_CHECKING:
    import pandas as pd

Rules = str | Rule | Iterable[str | Rule]
Pairs = Iterable[tuple[Member, Member]]


@dataclass(frozen=True)
class Decision:
    """What became of one dataflow edge. `source` is the consumer's line."""

    producer: str
    consumer: str
    value: str
    fused: bool
    code: str | None
    category: Category | None
    reason: str
    fix: str
    source: Source | None

    def __repr__(self) -> str:
        return f"<{self.producer} -> {self.consumer}: {self.code or 'fused'}>"

    _repr_mimebundle_ = shown_as("decision")


class Results(dict[str, Any]):
    """Arrays by output name, and the `device` that they were computed on."""

    device: Device


def plan_fusion(
    graph: ProgramGraph,
    rules: Rules = "extended",
    cost: CostModel | None = None,
    limits: Limits | Device | None = None,
    forbid: Pairs = (),
    force: Pairs = (),
    *,
    partition: Iterable[Iterable[Member]] | None = None,
    workgroup_size: int = THREADS,
) -> Plan:
    """Decide every edge of a graph. This needs no device.

    `rules` is "extended", "vyre", "none", or a list of such names and of functions (see `Candidate`). `cost` takes
    a group to milliseconds (see `Roofline`). `limits` are a device's, by default those that WebGPU guarantees.
    `forbid` keeps (producer, consumer) pairs apart, and `force` joins them unless correctness or a limit objects.
    `partition` gives the groups outright, as lists of nodes; the other nodes stay alone. `workgroup_size` is for
    groups of array operations; a tiled matmul and a hand-written program keep their own.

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
    options = Options(
        rules if isinstance(rules, str) else "custom",
        _resolved_rules(rules),
        cost or Roofline(),
        limits or Limits(),
        int(workgroup_size),
        _pairs(graph, forbid, "forbid"),
        _pairs(graph, force, "force"),
        None if partition is None else _parts(graph, partition),
    )
    if strangers := set(options.force).difference(edge[:2] for edge in graph.edges):
        a, b = (graph.nodes[position].name for position in min(strangers))
        raise InputError(f"Cannot force {a} -> {b}: no value flows that way.", "Force a pair from plan.to_frame().")
    plan = Plan(graph, options)
    for edge, rejection in plan._refusals.items():
        if edge[:2] in options.force:
            a, b = graph.nodes[edge.producer].name, graph.nodes[edge.consumer].name
            warn(f"{a} -> {b} stays apart, though forced. {rejection.code} ({rejection.category}): {rejection.reason}")
    return plan


class Plan:
    """Made by `plan_fusion`. Methods that run take the inputs in the graph's order, or as one dict by name.

    >>> import numpy as np, vyrelab as vl
    >>> x = np.arange(4, dtype=np.float32)
    >>> plan = vl.plan_fusion(vl.trace(lambda x: {"total": (2 * x).sum()}, x))
    >>> plan.run(x)
    {'total': array(12., dtype=float32)}
    >>> bool(plan.verify(x)), plan.explain("multiply_0", "sum_1").fused
    (True, True)
    """

    def __init__(self, graph: ProgramGraph, options: Options) -> None:
        self.graph, self._options = graph, options
        groups, self._refusals = choose_groups(graph, options)
        self.groups, self.stages = _scheduled(graph, groups)
        self._group_ids = {node: k for k, group in enumerate(self.groups) for node in group.positions}
        self.last_profile: Profile | None = None  # the plan's view shows its times
        self._state: dict[str, DeviceArray] = {}
        self._state_lock = threading.Lock()

    @property
    def rules(self) -> str:
        return self._options.rules_name if self._options.partition is None else "partition"

    @property
    def limits(self) -> Limits:
        return self._options.limits

    @property
    def forbid(self) -> tuple[tuple[str, str], ...]:
        return self._named(self._options.forbid)

    @property
    def force(self) -> tuple[tuple[str, str], ...]:
        return self._named(self._options.force)

    @property
    def dispatch_count(self) -> int:
        return sum(group.dispatch_count for group in self.groups)

    @property
    def bytes(self) -> int:
        """The estimated memory traffic of a run."""
        return sum(group.bytes for group in self.groups)

    @property
    def predicted_ms(self) -> float:
        return sum(map(checked(self._options.cost), self.groups))

    @cached_property
    def decisions(self) -> tuple[Decision, ...]:
        return tuple(map(self._decision, self.graph.edges))

    @property
    def state(self) -> dict[str, Any]:
        """The retained values as the last run left them, downloaded."""
        return {name: np.asarray(array) for name, array in self._state.items()}

    def reset(self) -> None:
        """Forget the retained state, so that the next run starts from zeros."""
        self._state = {}

    def group_of(self, node: Member) -> Group:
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
        rows = [
            (
                g.name,
                g.kind,
                stage_of[k],
                len(g),
                g.dispatch_count,
                g.bytes,
                g.work,
                cost(g),
                g.why_several_dispatches or "",
            )
            for k, g in enumerate(self.groups)
        ]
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

    def to_dot(self) -> str:
        """The fusion graph, in Graphviz's language."""
        from vyrelab.render.exports import plan_dot

        return plan_dot(self)

    def to_svg(self) -> str:
        """The fusion graph, drawn. This needs no system Graphviz."""
        from vyrelab.render.exports import plan_svg

        return plan_svg(self)

    def save_report(self, path: PathLike, profile: Profile | None = None) -> None:
        """Write one self-contained HTML page: the graph, the decisions, the WGSL and, if given, a profile."""
        from vyrelab.render.exports import plan_report

        with replacing(path) as file:
            file.write(plan_report(self, profile).encode())

    def run(self, *arrays: Any, device: DeviceLike = None) -> Results:
        """The outputs by name. If any input is a device array, so are they, and the call does not wait."""
        arguments = bind_arguments(self.graph, arrays)
        if not any(value.lifetime == "retained" for value in self.graph.values):
            return self._as_returned(self._run(arguments, device)[0])
        for name, array in arguments.items():  # the reference would otherwise keep the caller's own array as state
            if self.graph._values[name].lifetime == "retained" and isinstance(array, np.ndarray):
                arguments[name] = array.copy()
        with self._state_lock:
            results, retained = self._run(arguments, device)
            origins: dict[str, str] = {}  # of a chain of successors, the last replaces the first
            for name in self.graph._producers:
                if predecessor := self.graph._values[name].succeeds:
                    origins[name] = origins.get(predecessor, predecessor)
                    retained[origins[name]] = retained[name]
            self._state = retained
        return results

    def _as_returned(self, results: Results) -> Results:
        """A function that returned a dict keeps its keys, even one that an input has taken as its name."""
        returned = self.graph.result
        if isinstance(returned, dict) and all(isinstance(item, Ref) for item in returned.values()):
            arrays = {key: results[item.name] for key, item in returned.items()}
            for item in set(returned.values()):
                del results[item.name]
            results.update(arrays)
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is planned again, and starts with no retained state and nothing on a device."""
        return Plan, (self.graph, self._options)

    def verify(self, *arrays: Any, device: DeviceLike = None, rtol: float = 1e-4, atol: float = 1e-5) -> Verification:
        """Compare the plan's results with the unfused reference's, and look for races. It is true if all is well."""
        return verify(self, *self._prepared(arrays, device), rtol, atol)

    def profile(self, *arrays: Any, device: DeviceLike = None, samples: int | None = None) -> Profile:
        """Time each kernel, after warming the device up. By default, as many samples as fit in half a second."""
        self.last_profile = measurement.profile(self, *self._prepared(arrays, device), samples)
        return self.last_profile

    def price(self, *arrays: Any, device: DeviceLike = None, most: int = 32) -> pd.DataFrame:
        """Measure the plan with each decision flipped, best first. Of more than `most` flips, the likeliest are run."""
        return measurement.price(self, *self._prepared(arrays, device), measurement.at_least_one(most, "most"))

    def tune(self, *arrays: Any, device: DeviceLike = None, rounds: int = 4) -> Plan:
        """The fastest plan found by flipping one decision a round. Its `forbid` and `force` say what changed."""
        return measurement.tune(self, *self._prepared(arrays, device), measurement.at_least_one(rounds, "rounds"))

    def witness(self, producer: Member, consumer: Member, /, *arrays: Any) -> Witness:
        """Run the pair in one dispatch, on the interpreter and in adverse orders, and find the first wrong element."""
        return find_witness(self, self._edge(producer, consumer), self._prepared(arrays, "reference")[1])

    @cached_property
    def _execution(self) -> Execution:
        return Execution(self.graph, self.groups)

    def _prepared(self, arrays: Sequence[Any], which: DeviceLike) -> tuple[Device, Arguments]:
        arguments = bind_arguments(self.graph, arrays)
        return self._device(arguments, which), self._with_state(arguments)

    def _with_state(self, arguments: Arguments) -> Arguments:
        return {**{k: v for k, v in self._state.items() if k not in self.graph._producers}, **arguments}

    def _device(self, arguments: Arguments, which: DeviceLike) -> Device:
        """Unless told otherwise, work goes to where its arrays are."""
        held = next((array.device for array in arguments.values() if isinstance(array, DeviceArray)), None)
        if which is None and held is not None and not self._execution.too_large(held.limits):
            return held
        return device_for(which, self._execution.too_large)

    def _run(
        self, arguments: Arguments, which: DeviceLike, device: Device | None = None
    ) -> tuple[Results, dict[str, Any]]:
        device = device or self._device(arguments, which)
        values = self._execution.run(device, self._with_state(arguments) if self._state else arguments)
        results = Results({value.name: values.pop(value.name) for value in self.graph.outputs})
        results.device = device
        if not any(isinstance(array, DeviceArray) for array in arguments.values()):
            try:
                for fault in {fault for array in values.values() for fault in array._faults}:
                    fault.check()
                results.update({name: np.asarray(array) for name, array in results.items()})
            except LoopBudgetError as error:
                return self._run(arguments, which, fall_back(which, device, error.cause.rstrip(".")))
        return results, values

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

    def _flipped(self, edge: Edge) -> Plan:
        pair, options = edge[:2], self._options
        forbid, force = (tuple(each for each in pairs if each != pair) for pairs in (options.forbid, options.force))
        if edge in self._refusals:
            return Plan(self.graph, replace(options, forbid=forbid, force=(*force, pair)))
        if options.partition is not None:  # a part is cut just before the consumer
            cuts = [part.index(pair[1]) if set(pair) <= set(part) else 0 for part in options.partition]
            halves = (half for part, k in zip(options.partition, cuts, strict=True) for half in (part[:k], part[k:]))
            options = replace(options, partition=tuple(filter(None, halves)))
        return Plan(self.graph, replace(options, forbid=(*forbid, pair), force=force))

    def _decision(self, edge: Edge) -> Decision:
        producer, consumer = self.graph.nodes[edge.producer], self.graph.nodes[edge.consumer]
        names = producer.name, consumer.name, self.graph.values[edge.value].name
        refusal: Rejection | None = self._refusals.get(edge)
        if refusal is None:
            reason = how_it_fuses(self.groups[self._group_ids[edge.consumer]], *names)
            return Decision(*names, True, None, None, reason, "", consumer.source)
        return Decision(*names, False, refusal.code, refusal.category, refusal.reason, refusal.fix, consumer.source)

    def _named(self, pairs: Iterable[Pair]) -> tuple[tuple[str, str], ...]:
        return tuple((self.graph.nodes[a].name, self.graph.nodes[b].name) for a, b in pairs)

    def __repr__(self) -> str:
        sizes = f"{counted(len(self.graph.nodes), 'node')} in {counted(len(self.groups), 'group')}"
        refused = f"{counted(len(self._refusals), 'edge')} refused"
        return (
            f"<Plan of {self.graph.name}, rules={self.rules!r}: {sizes}, {dispatches(self.dispatch_count)}, {refused}>"
        )

    _repr_mimebundle_ = shown_as("plan")


def _scheduled(graph: ProgramGraph, groups: Sequence[Group]) -> tuple[tuple[Group, ...], tuple[tuple[int, ...], ...]]:
    """The groups in an order that can run, and their positions by stage: a stage needs only earlier stages."""
    first_of = {node: group.positions[0] for group in groups for node in group.positions}
    by_first = {group.positions[0]: group for group in groups}
    followers: dict[int, list[int]] = {first: [] for first in by_first}
    waiting, depth = dict.fromkeys(by_first, 0), dict.fromkeys(by_first, 0)
    for a, b in {(first_of[edge.producer], first_of[edge.consumer]) for edge in graph.edges}:
        if a != b:
            followers[a].append(b)
            waiting[b] += 1
    ready, ordered = sorted(first for first in by_first if not waiting[first]), list[Group]()
    stages: dict[int, list[int]] = {}
    while ready:
        first = heapq.heappop(ready)
        stages.setdefault(depth[first], []).append(len(ordered))
        ordered.append(by_first[first])
        for follower in followers[first]:
            depth[follower] = max(depth[follower], depth[first] + 1)
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, follower)
    assert len(ordered) == len(groups), "the planner left a cycle"
    return tuple(ordered), tuple(tuple(stages[k]) for k in sorted(stages))


def node_position(graph: ProgramGraph, node: Member) -> int:
    if (position := position_of(node, graph.nodes, graph._node_ids)) is None:
        names = ", ".join(each.name for each in graph.nodes[:12]) + ", ..." * (len(graph.nodes) > 12)
        raise UnknownNameError(f"The graph has no node {node!r}.", f"Use a position, or one of: {names}.")
    return position


def _resolved_rules(rules: Rules) -> tuple[Rule, ...]:
    resolved: list[Rule] = []
    for rule in rules if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]:
        if not callable(rule) and not (isinstance(rule, str) and rule in RULE_SETS):
            fix = 'Use "extended", "vyre", "none", or a list of those and of functions that take a candidate.'
            raise InputError(f"There is no rule or rule set {rule!r}.", fix)
        resolved += RULE_SETS[rule] if isinstance(rule, str) else [rule]
    return tuple(resolved)


def _pairs(graph: ProgramGraph, pairs: Pairs, option: str) -> tuple[Pair, ...]:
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


def _parts(graph: ProgramGraph, partition: Iterable[Iterable[Member]]) -> tuple[tuple[int, ...], ...]:
    parts, seen = [], set[int]()
    for part in partition if isinstance(partition, Iterable) else [partition]:
        if isinstance(part, str) or not isinstance(part, Iterable):
            raise InputTypeError(
                f"partition= holds {part!r}, which is no list.", 'Write partition=[["exp_0", "add_1"]].'
            )
        positions = {node_position(graph, node) for node in part}
        if repeated := positions & seen:
            raise InputError(f"{graph.nodes[min(repeated)].name} is in two parts.", "Put each node in at most one.")
        seen |= positions
        parts += [tuple(sorted(positions))] * bool(positions)
    return tuple(parts)
