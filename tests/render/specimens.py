"""An object for every view, and for the awkward cases of each."""

import functools
import warnings

import numpy as np

import vyrelab as vl
from vyrelab import lang as k


@vl.kernel
def leader(out: k.Write[k.u32, 1]):
    i = k.invocation_id()
    if i > 0:
        return
    out[0] = 7


@vl.kernel
def double(x: k.Read[k.f32], out: k.Write[k.f32]):
    i = k.invocation_id()
    out[i] = 2 * x[i]


@vl.kernel
def mirror(x: k.Read[k.f32], out: k.Write[k.f32]):
    i = k.invocation_id()
    out[i] = x[255 - i]


def mirrored(x):
    doubled, out = np.empty_like(x), np.empty_like(x)
    double(x, doubled)
    mirror(doubled, out)
    return out


def halve_and_sort(x):
    while x.max() > 1:
        x = x / 2
    return np.sort(x) + 1


def roots(x):
    return vl.loop(lambda r: (r + x / r) / 2, x + 1, 50, until=lambda r: (abs(r * r - x) < 1e-5).all()) * 2


def corrected(x, y):
    """At 2048 x 2048, its best plan has a conflict and recomputes a node."""
    error = x - y
    return x - error.mean(0), np.abs(error).max(1)


def plan_of(workload, rules, size=(64, 512)):
    return vl.plan_fusion(vl.trace(workload, *vl.workloads.inputs(workload, size)), rules)


@functools.cache
def specimens(device="reference"):
    """(view, object) by name."""
    (x,), ramp = vl.workloads.inputs(vl.workloads.softmax, (64, 512)), np.arange(256, dtype=np.float32)
    vyre, timed = plan_of(vl.workloads.softmax, "vyre"), plan_of(vl.workloads.softmax, "vyre")
    profile = timed.profile(x, device=device, samples=3)
    racing = vl.plan_fusion(vl.trace(mirrored, ramp))
    producer, consumer = (node.name for node in racing.graph.nodes[-2:])
    graph = vl.CsrGraph.from_edges(list("aabcd"), list("bcdde"), ["calls", "imports", "calls", "calls", "inherits"])
    search = vl.bfs(graph, "a", device=device)
    with warnings.catch_warnings(action="ignore", category=vl.VyrelabWarning):
        recording = vl.jit(halve_and_sort, device=device).record(np.float32([8, 3]))
    return {
        "recording": recording,
        "profile with breaks": recording.profile(),
        "plan with a loop": vl.plan_fusion(vl.trace(roots, ramp)),
        "plan": vyre,
        "timed plan": timed,
        "fused plan": plan_of(vl.workloads.softmax, "extended"),
        "two dispatches": vl.plan_fusion(racing.graph, "vyre"),
        "empty plan": vl.plan_fusion(vl.trace(lambda x: None, x)),
        "group": vyre.groups[1],
        "merged group": vl.plan_fusion(racing.graph, "vyre").groups[-1],
        "program graph": vyre.graph,
        "program": leader.program(),
        "kernel": double,
        "wgsl": vl.wgsl(leader),
        "divergence": vl.divergence_report(leader),
        "pair": vl.analyze_fusion_pair(vyre.graph, "exp_2", "sum_3", "exp_2"),
        "decision": vyre.decisions[1],
        "explanation": vyre.explain("exp_2", "sum_3"),
        "witness": racing.witness(producer, consumer, ramp),
        "harmless witness": vyre.witness("subtract_1", "exp_2", x),
        "verification": vyre.verify(x, device=device),
        "snapshot": vyre.snapshot(),
        "profile": profile,
        "comparison": vl.compare(vl.workloads.ALL[3:5], size=1 << 14, measure=False),
        "measured comparison": vl.compare(
            [vl.workloads.softmax],
            size=1 << 12,
            device=device,
            measure=True,
            samples=3,
        ),
        "device": vl.device(device),
        "array": vl.to_device(x, device),
        "graph": graph,
        "empty graph": vl.CsrGraph(0, [0], []),
        "search": search,
        "cut search": vl.bfs(graph, "e", "inherits", None, "b", None, "in", 1, device=device),
        "search with no levels": vl.bfs(graph, "a", strategy="forward_or_changed", device=device),
        "search from nowhere": vl.bfs(graph, [], device=device),
        "path": search.path_to("e"),
        "batch": vl.bfs_batch(graph, ["a", ["b", "c"], "e"], device=device),
        "empty batch": vl.bfs_batch(graph, [], device=device),
        "forward plan": vl.plan_forward_or_changed(graph, 3, 8),
        "persistent plan": vl.plan_persistent_bfs(graph, 3, 8),
        "batch plan": vl.plan_persistent_bfs(graph, 3, 8, 5),
    }
