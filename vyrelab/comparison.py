"""`compare`: any workloads under any rule sets, cost models and planners, as one tidy table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np

from vyrelab import workloads as shipped
from vyrelab.errors import InputTypeError
from vyrelab.frontend.numpy.trace import function_name, is_array
from vyrelab.fusion.cost import CostModel, Roofline, checked
from vyrelab.fusion.measurement import total_samples
from vyrelab.fusion.plan import plan_fusion, runner_of
from vyrelab.fusion.rules import Rules
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.trees import leaves
from vyrelab.jit.tracing import trace
from vyrelab.runtime import devices
from vyrelab.runtime.devices import adapter_or_none
from vyrelab.runtime.timing import clock_name, median_and_spread
from vyrelab.wording import unused_name

if TYPE_CHECKING:
    import pandas as pd

Size = int | tuple[int, ...] | None
PlanSetting = Rules | Mapping[str, Any]  # the rules, or any arguments of plan_fusion


def compare(
    workloads: Any = shipped.ALL,
    rules: Iterable[PlanSetting] | Mapping[str, PlanSetting] = ("none", "vyre", "extended"),
    *,
    size: Size | list[Size] = 1 << 20,
    device: devices.DeviceLike = None,
    cost: CostModel | None = None,
    measure: bool | None = None,
    samples: int | None = None,
) -> pd.DataFrame:
    """A row for each workload, size and rule set.

    A workload is one of `vl.workloads`, run at `size` (or each of a list of sizes; None is the benchmark's), or a
    tuple of a function or a ProgramGraph and its arguments. Both `workloads` and `rules` may be dicts, to name them.
    A rule set may be a dict of arguments of `plan_fusion`, such as `dict(rules="vyre", planner="exact")`.
    With no adapter, or with `measure=False`, nothing runs and the measured columns are empty.

    `predicted_ms` is by `cost`, whichever model made the plan. `from_best` is the share by which a row is slower than
    the best of its workload and size: as measured, or else as predicted.

    >>> import vyrelab as vl
    >>> table = vl.compare([vl.workloads.softmax], ["vyre", "extended"], measure=False)
    >>> table[["workload", "rules", "dispatches", "bytes"]]
      workload     rules  dispatches     bytes
    0  softmax      vyre           4  25169920
    1  softmax  extended           1   8388608
    """
    from vyrelab.render.comparison_table import ComparisonTable  # which imports pandas

    chosen = None if measure is False else devices.device(device) if measure else adapter_or_none(device)
    settings = named_settings(rules)
    sizes = list(size) if isinstance(size, list | np.ndarray) else [size]
    rows = []
    for name, graph, arrays in _cases(workloads, sizes, with_data=bool(chosen)):
        case: list[dict[str, Any]] = []
        for rules_name, setting in settings.items():
            plan = plan_fusion(graph, **{"cost": cost, "limits": chosen, **setting})
            row = {"workload": name, "size": max((value.count or 0 for value in graph.inputs), default=0)}
            row |= {"rules": rules_name, "dispatches": plan.dispatch_count, "bytes": plan.bytes}
            row |= {"predicted_ms": sum(map(checked(cost or Roofline()), plan.groups))}
            row |= {"measured_ms": np.nan, "spread_ms": np.nan, "samples_ms": ()}
            row |= {"verified": None, "device": None, "clock": None, "versions": versions()}
            if chosen:
                backend, arguments = runner_of(plan).prepared(arrays, device)
                where, times = backend.device, total_samples(runner_of(plan), backend, arguments, samples)
                row["measured_ms"], row["spread_ms"] = median_and_spread(times)
                row |= {"samples_ms": times, "verified": plan.verify(*arrays, device=where).ok}
                row |= {"device": str(where), "clock": clock_name(where), "versions": f"{versions()}, {where.driver}"}
            case.append(row | {"planner": plan.planner, "optimal": plan.optimal})
        ms = [row["measured_ms" if chosen else "predicted_ms"] for row in case]
        gaps = (0.0 if each == min(ms) else each / min(ms) - 1 if min(ms) else np.inf for each in ms)
        rows += [row | {"from_best": gap} for row, gap in zip(case, gaps, strict=True)]
    return ComparisonTable.of(rows)


def versions() -> str:
    """Those of the packages that a measurement depends on. A checkout that is not installed has no metadata."""
    return ", ".join(f"{name} {import_module(name).__version__}" for name in ("vyrelab", "wgpu", "numpy"))


def named_settings(rules: Iterable[Any] | Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """Rule sets as arguments of `plan_fusion`, by name: their own in a dict, or else made up from what they hold."""
    if not isinstance(rules, Mapping):
        rules = _named([rules] if isinstance(rules, str) or callable(rules) else rules, _rules_name)
    return {name: _arguments(setting) for name, setting in rules.items()}


def _arguments(setting: PlanSetting) -> Mapping[str, Any]:
    if not isinstance(setting, Mapping):
        return {"rules": setting}
    known = list(signature(plan_fusion).parameters)[1:]
    if unknown := [name for name in setting if name not in known]:
        raise InputTypeError(f"plan_fusion has no argument {unknown[0]!r}.", f"Use any of {', '.join(known)}.")
    return setting


def _named(items: Iterable[Any], name_of: Callable[[Any], str]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for item in items:
        named[unused_name(name_of(item), named)] = item
    return named


def _rules_name(rules: Any) -> str:
    if isinstance(rules, str):
        return rules
    if callable(rules):
        return function_name(rules)
    if isinstance(rules, Mapping):
        return ", ".join(map(_rules_name, rules.values())) or "extended"
    if not isinstance(rules, Iterable):
        return repr(rules)
    return "+".join(map(_rules_name, rules)) or "no rules"


def _workload_name(workload: Any) -> str:
    subject = workload[0] if isinstance(workload, tuple) else workload
    return subject.name if isinstance(subject, ProgramGraph) else function_name(subject)


def _cases(workloads: Any, sizes: list[Size], with_data: bool) -> Iterable[tuple[str, ProgramGraph, list[Any]]]:
    is_one = callable(workloads) or isinstance(workloads, ProgramGraph)
    if is_one or (isinstance(workloads, tuple) and any(map(is_array, workloads))):
        workloads = [workloads]
    if not isinstance(workloads, Iterable) or isinstance(workloads, str):
        raise InputTypeError(f"Expected workloads, got {workloads!r}.", "Pass [vl.workloads.softmax, (fn, x, y)].")
    for name, workload in (workloads if isinstance(workloads, Mapping) else _named(workloads, _workload_name)).items():
        if isinstance(workload, tuple | ProgramGraph):
            subject, *arguments = workload if isinstance(workload, tuple) else (workload,)
            graph = subject if isinstance(subject, ProgramGraph) else trace(subject, *arguments)
            yield name, graph, [leaf for leaf in leaves(arguments) if is_array(leaf)]
            continue
        for size in sizes:
            blank = np.broadcast_to(np.float32(0), shipped.shape(workload, size))
            arrays = shipped.inputs(workload, size) if with_data else [blank] * len(shipped.inputs(workload, 1))
            yield name, trace(workload, *arrays), list(arrays)
