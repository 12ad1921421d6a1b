"""A plan in the JSON form of RunMat's fusion snapshots."""

import copy
import itertools
from dataclasses import dataclass
from typing import Any

import xxhash

from vyrelab.errors import VyrelabError
from vyrelab.forms import Shown
from vyrelab.fusion.cost import checked
from vyrelab.fusion.grouping import Grouping
from vyrelab.fusion.groups import Group

Records = list[dict[str, Any]]


@dataclass(frozen=True, repr=False)
class Snapshot(Shown):
    """A plan as four lists of plain dicts. A group whose program cannot run has no WGSL, and so no `sourceHash`.

    >>> import numpy as np, vyrelab as vl
    >>> vl.plan_fusion(vl.trace(lambda x: np.exp(-x), np.ones(3, np.float32))).snapshot().nodes[0]["label"]
    'ElementwiseChain span=[0..1] nodes=2'
    """

    nodes: Records
    shaders: Records
    decisions: Records
    edges: Records

    def to_dict(self) -> dict[str, Records]:
        return copy.deepcopy(vars(self))

    def __repr__(self) -> str:
        return f"<Snapshot: {', '.join(f'{len(rows)} {name}' for name, rows in vars(self).items())}>"


def take_snapshot(grouping: Grouping) -> Snapshot:
    ids = [f"group-{k}" for k in range(len(grouping.groups))]
    allowed = grouping._options.limits
    limits = f"storage_buffers<={allowed.storage_buffers} workgroup_bytes<={allowed.workgroup_bytes}"
    snapshot, cost = Snapshot([], [], [], []), checked(grouping._options.cost)
    for name, group in zip(ids, grouping.groups, strict=True):
        kind, span = group.kind, f"span=[{group.positions[0]}..{group.positions[-1]}]"
        label, first = f"{kind} {span} nodes={len(group)}", group
        if loop := group.nodes[0].loop:
            label += f" steps={loop.steps}" + (f" until={loop.until}" if loop.until else "")
        while first.plan and first.plan.groups:
            first = first.plan.groups[0]
        size = [1, 1, 1] if first.plan else list(first.program.workgroup_size)
        costs = f"bytes={group.bytes} dispatches={group.dispatch_count} predicted_ms={cost(group):.3g}"
        snapshot.nodes.append({"id": name, "kind": kind, "label": label, "shape": _shape(group), "residency": "gpu"})
        snapshot.shaders.append({"name": name, "stage": kind, "workgroupSize": size, "sourceHash": _hash(group)})
        reason = f"kernel={kind} {span}"
        snapshot.decisions.append({"nodeId": name, "fused": True, "reason": reason, "thresholds": f"{limits} {costs}"})
    snapshot.edges.extend({"from": a, "to": b, "reason": "program-order"} for a, b in itertools.pairwise(ids))
    producers = grouping.graph.flow.producers
    flows = {
        (grouping._group_ids[producers[value]], k)
        for k, g in enumerate(grouping.groups)
        for value in g.inputs
        if value in producers
    }
    snapshot.edges.extend({"from": ids[a], "to": ids[b], "reason": "dataflow"} for a, b in sorted(flows))
    for edge, rejection in grouping._refusals.items():
        pair = f"{grouping.graph.nodes[edge.producer].name} -> {grouping.graph.nodes[edge.consumer].name}"
        reason, name = f"{rejection.code}: {pair}: {rejection.reason}", ids[grouping._group_ids[edge.consumer]]
        snapshot.decisions.append({"nodeId": name, "fused": False, "reason": reason, "thresholds": limits})
    return snapshot


def _shape(group: Group) -> list[int]:
    results = [value for node in group.nodes for value in node.outputs.values()]
    shape = group.graph.flow.named[results[-1]].shape if results else None
    return [] if shape is None else [extent or 0 for extent in shape] or [1, 1]


def _hash(group: Group) -> str | None:
    try:
        return xxhash.xxh3_64_hexdigest(group.wgsl.encode())
    except VyrelabError:
        return None
