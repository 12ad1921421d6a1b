import json
import pickle
import random
import re
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import vyrelab as vl
from tests.fusion.kernels import In, N, Out, X, add, chain, double, increment, reverse, tiled
from vyrelab import lang as k
from vyrelab.fusion.clusters import Clusters
from vyrelab.fusion.codes import CODES, HOST_CALL, LONG_TRACE, VALUE_NEEDED

A = np.random.default_rng(0).random((40, 64), np.float32)
SOFTMAX = vl.trace(vl.workloads.softmax, A)


def traced(fn, *shapes):
    return vl.trace(fn, *(np.broadcast_to(np.float32(0), shape) for shape in shapes))


@vl.kernel
def fork(a: In, o: Out, p: Out):
    o[k.invocation_id()] = p[k.invocation_id()] = a[k.invocation_id()]


def triangle():
    """A gives one value to C and another to B, and B, which fuses with neither, feeds C."""
    builder = vl.GraphBuilder()
    u, v, w = (builder.temporary(name, k.u32, N) for name in "uvw")
    builder.add(fork, {"a": builder.input("x", k.u32, N)}, {"o": u, "p": v}, name="A")
    builder.add(increment, {"a": v}, {"o": w}, name="B")
    builder.add(add, {"a": u, "b": w}, {"o": builder.output("y", k.u32, N)}, name="C")
    return builder.build()


def repeated(step, times):
    def fn(x):
        for _ in range(times):
            x = step(x)
        return x

    return fn


REFUSALS = {
    "MKL003_LIFECYCLE_BOUNDARY": lambda: vl.plan_fusion(traced(lambda x, b: (e := np.exp(b), x * e), (9, 8), (8,))),
    "MKL004_MULTIPLE_CONSUMERS": lambda: vl.plan_fusion(SOFTMAX, "vyre"),
    "MKL005_WORKGROUP_MISMATCH": lambda: vl.plan_fusion(chain(double, increment), "vyre"),
    "MKL006_SYNCHRONIZATION_BOUNDARY": lambda: vl.plan_fusion(chain(double, tiled(64)), "vyre"),
    "MKL007_DEPENDENCY_CYCLE": lambda: vl.plan_fusion(triangle(), "vyre"),
    "VL101_NEEDS_GRID_SYNC": lambda: vl.plan_fusion(traced(lambda x: x - x.sum(1), (64, 64))),
    "VL102_LOOP_BOUNDARY": lambda: vl.plan_fusion(traced(lambda x: vl.loop(np.sin, x + 1, 3), (4,))),
    "VL110_TOO_MANY_BUFFERS": lambda: vl.plan_fusion(traced(lambda *xs: sum(xs), *[(4,)] * 9)),
    "VL111_WORKGROUP_MEMORY": lambda: vl.plan_fusion(chain(tiled(64, 3000), tiled(64, 3000))),
    "VL112_KERNEL_TOO_LARGE": lambda: vl.plan_fusion(traced(repeated(np.sin, 4200), (4,)), []),
    "VL120_DIFFERENT_DOMAINS": lambda: vl.plan_fusion(traced(lambda x: (e := np.exp(x), e.sum(0), e.sum(1)), (9, 70))),
    "VL121_NOT_PROFITABLE": lambda: vl.plan_fusion(traced(lambda v: repeated(np.sin, 9)(v)[:, None] * v, (4096,))),
    "VL122_LONG_KERNEL": lambda: vl.plan_fusion(traced(repeated(np.sin, 300), (4,))),
    "VL123_FORBIDDEN": lambda: vl.plan_fusion(SOFTMAX, forbid=[("exp_2", "sum_3")]),
    "VL124_FUSION_OFF": lambda: vl.plan_fusion(SOFTMAX, "none"),
    "VL125_PARTITIONED": lambda: vl.plan_fusion(SOFTMAX, partition=[["subtract_1", "exp_2"]]),
    "VL126_CONFLICT_ELSEWHERE": lambda: vl.plan_fusion(traced(lambda x: x - np.sqrt(x.sum(1) + 1), (64, 64))),
}


@pytest.mark.parametrize("code", REFUSALS)
def test_each_code_is_reported_explained_and_forced_only_if_it_is_policy(code):
    plan = REFUSALS[code]()
    decision = next(each for each in plan.decisions if each.code == code)
    explanation = plan.explain(decision.producer, decision.consumer)
    assert (explanation.code, explanation.category, explanation.fused) == (code, CODES[code].category, False)
    assert explanation.fix and explanation.facts and explanation.consumer_source.file.endswith(".py")
    flipped = plan.flip(decision.producer, decision.consumer)
    together = flipped.group_of(decision.producer) is flipped.group_of(decision.consumer)
    if decision.category == "device limit":  # forcing can only move the cut
        assert len(flipped.groups) > 1
    else:
        assert together == explanation.can_flip == (decision.category == "policy")
        assert len(flipped.groups) < len(plan.groups) or not together or code == "VL126_CONFLICT_ELSEWHERE"


def test_the_docs_hold_the_table_of_codes():
    of_no_edge = {"MKL001_UNKNOWN_GRAPH_MEMBER", "MKL002_NOT_PRODUCER_CONSUMER", VALUE_NEEDED, HOST_CALL, LONG_TRACE}
    assert set(REFUSALS) == set(CODES) - of_no_edge
    page = (Path(__file__).parents[2] / "docs" / "codes.md").read_text(encoding="utf-8")
    table = "\n".join(f"| `{name}` | {' | '.join(code[:3])} |" for name, code in CODES.items())
    assert table in page, f"docs/codes.md should hold:\n{table}"


@pytest.mark.parametrize("member", [-1, 99, "nope", None, 1.5])
def test_an_unknown_member_is_a_code_and_never_an_error(member):
    for position in range(3):
        members = [member if k == position else valid for k, valid in enumerate((0, 1, 1))]
        assert vl.analyze_fusion_pair(SOFTMAX, *members).code == "MKL001_UNKNOWN_GRAPH_MEMBER"


def test_a_cycle_leaves_stages_and_the_extended_rules_dissolve_it(device):
    plan = vl.plan_fusion(triangle(), "vyre")
    assert [(d.producer, d.consumer, d.code[:6]) for d in plan.decisions] == [
        ("A", "B", "MKL005"),
        ("A", "C", "MKL007"),
        ("B", "C", "MKL005"),
    ]
    assert plan.stages == ((0,), (1,), (2,))
    fused = vl.plan_fusion(triangle())
    assert fused.dispatch_count == 1
    np.testing.assert_array_equal(fused.run(X, device=device)["y"], 2 * X + 1)


def test_clusters_agree_with_networkx():
    for seed in range(30):
        rng, builder = random.Random(seed), vl.GraphBuilder()
        values = [builder.input("x", k.u32, N)]
        for n in range(14):
            inputs = {"a": rng.choice(values), "b": rng.choice(values)}
            values.append(builder.output(f"t{n}", k.u32, N))
            builder.add(add, inputs, {"o": values[-1]})
        graph = builder.build()
        clusters = Clusters(graph)
        for _ in range(30):
            a, b = (clusters.owner[rng.randrange(14)] for _ in "ab")
            if a != b:
                part = [a if owner == b else owner for owner in clusters.owner]
                merged = nx.DiGraph((part[p], part[c]) for p, c, _ in graph.edges if part[p] != part[c])
                assert (clusters.between(a, b) is None) == nx.is_directed_acyclic_graph(merged)
                if clusters.between(a, b) is None:
                    clusters.merge(a, b)


def test_siblings_and_several_outputs_share_a_kernel(device):
    fast = vl.jit(lambda x: (x.min(1), x.max(1), x * 2), device=device)
    assert (fast.plan(A).dispatch_count, fast.plan(A).bytes) == (1, 2 * A.nbytes + 2 * 40 * 4)
    for found, right in zip(fast(A), (A.min(1), A.max(1), A * 2), strict=True):
        np.testing.assert_array_equal(found, right)


def test_forbid_holds_through_other_edges_and_force_cannot_make_a_race():
    plan = vl.plan_fusion(SOFTMAX, forbid=[("exp_2", "divide_4")])
    assert plan.group_of("exp_2") is not plan.group_of("divide_4")
    with pytest.warns(vl.VyrelabWarning, match="VL101"):
        assert vl.plan_fusion(chain(double, reverse), force=[(0, 1)]).decisions[0].code == "VL101_NEEDS_GRID_SYNC"
    assert vl.plan_fusion(chain(double, reverse), [], cost=lambda group: 0).verify(X, device="reference")


def test_a_cost_model_of_ones_own_decides():
    assert len(vl.plan_fusion(SOFTMAX, cost=lambda group: len(group.nodes) ** 2).groups) == 5
    assert vl.plan_fusion(SOFTMAX, cost=lambda group: group.dispatch_count).predicted_ms == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rules": "best"}, "no rule"),
        ({"rules": [lambda candidate: False]}, "returned False"),
        ({"cost": lambda group: None}, "gave None"),
        ({"limits": {"storage_buffers": 4}}, "Expected limits"),
        ({"forbid": ("exp_2", "sum_3")}, "no pair"),
        ({"force": [("exp", "sum_3")]}, "no node 'exp'"),
        ({"force": [("max_0", "sum_3")]}, "no value flows"),
        ({"partition": [["max_0", "exp_2"]]}, "MKL007"),
        ({"partition": [[2, 3], [3, 4]]}, "two parts"),
        ({"workgroup_size": 100}, "cannot be 100"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(vl.VyrelabError, match=words):
        vl.plan_fusion(SOFTMAX, **options)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ((), "takes 1"),
        ((A.T,), "shape"),
        ((A > 0,), "astype"),
        (({"y": A},), "no input 'y'"),
        ((A.astype("i2"),), "int16"),
    ],
)
def test_bad_inputs(arrays, words):
    with pytest.raises(vl.VyrelabError, match=words):
        vl.plan_fusion(SOFTMAX).run(*arrays)


def test_the_price_of_an_edge_is_its_trip_through_memory():
    plan = vl.plan_fusion(vl.trace(lambda x: np.exp(-x), A))
    for each in (plan, plan.flip(0, 1)):
        explanation = each.explain("negative_0", "exp_1")
        assert explanation.price_bytes == 2 * A.nbytes
        assert explanation.price_ms == pytest.approx(0.005 + 2 * A.nbytes / 1e9)
    assert "np.exp(-x)" in repr(explanation)


def test_a_witness_shows_the_first_wrong_element_or_says_that_there_is_none():
    witness = vl.plan_fusion(chain(double, reverse)).witness(0, 1, X)
    assert (witness.value, witness.index, witness.expected, witness.actual) == ("y", (128,), 2 * X[127], 0)
    hidden = vl.plan_fusion(chain(double, reverse)).witness(0, 1, X * 0)
    assert (hidden.found, hidden.race.buffer) == (False, "t0")
    assert "no wrong element" in repr(vl.plan_fusion(SOFTMAX).witness("max_0", "subtract_1", A))
    square = np.random.default_rng(0).random((128, 128), np.float32)
    assert vl.plan_fusion(vl.trace(lambda x: x - x.sum(1), square)).witness(0, 1, square).found
    assert vl.plan_fusion(triangle(), "vyre").witness("A", "C", X).found


def test_verify_reports_a_wrong_result(device, monkeypatch):
    monkeypatch.setattr("vyrelab.codegen.points.identity", lambda *_: 1)
    verification = vl.plan_fusion(vl.trace(np.sum, A)).verify(A, device=device)
    assert not verification
    assert verification.outputs[0].expected == pytest.approx(A.sum())


def test_a_profile_names_operations_lines_and_its_clock(device):
    profile = vl.plan_fusion(SOFTMAX, "vyre").profile(A, device=device, samples=3)
    frame = profile.to_frame()
    assert {"kernel", "ops", "calls", "device_ms", "spread_ms", "share", "bytes", "gb_per_s"} < set(frame.columns)
    assert frame.ops.tolist() == ["max_0", "subtract_1, exp_2", "sum_3", "divide_4"]
    assert frame.source.str.fullmatch(r"workloads.py:\d+").all()
    assert frame.share.sum() == pytest.approx(1)
    assert (frame.bandwidth_share > 0).all()
    assert (profile.clock == "GPU timestamps") == (device.kind == "gpu" and device.backend != "Metal")


def test_price_ranks_the_flips_and_tune_follows_the_measurements(device, monkeypatch):
    plan = vl.plan_fusion(vl.trace(lambda x: np.exp(-x) + 1, A), forbid=[(0, 1)])
    prices = plan.price(A, device=device)
    assert sorted(zip(prices.flip, prices.dispatches, strict=True)) == [("forbid", 3), ("force", 1)]
    assert prices.ms.is_monotonic_increasing
    monkeypatch.setattr(
        "vyrelab.fusion.measurement.total_samples", lambda runner, *_: (len(runner.schedule.dispatches),)
    )
    assert plan.tune(A, device=device).dispatch_count == 1
    monkeypatch.setattr(
        "vyrelab.fusion.measurement.total_samples", lambda runner, *_: (1 / len(runner.schedule.dispatches),)
    )
    assert plan.tune(A, device=device).dispatch_count == 3


def test_calibration_gives_a_usable_model(adapter):
    cost = vl.Roofline.calibrate(adapter)
    assert cost != vl.Roofline()
    assert vl.plan_fusion(SOFTMAX, cost=cost).dispatch_count == 1


def test_compare_gives_a_tidy_table(device):
    cases = [vl.workloads.stencil, (np.cumsum, A)]
    table = vl.compare(cases, {"off": "none", "mine": ["extended"]}, size=400, device=device, measure=True, samples=2)
    assert list(zip(table.workload, table.rules, table.dispatches, strict=True)) == [
        *(("stencil", "off", 5), ("stencil", "mine", 1), ("cumsum", "off", 1), ("cumsum", "mine", 1))
    ]
    assert table.verified.all()
    assert set(table.device) == {str(device)}
    assert set(table.samples_ms.map(len)) == {2}
    assert vl.compare(cases, device="reference").measured_ms.isna().all()


def test_the_snapshot_has_runmats_form():
    plan = vl.plan_fusion(traced(lambda x: np.exp(-x).sum(), (70, 3)), forbid=[(1, 2)])
    snapshot = json.loads(json.dumps(plan.snapshot().to_dict()))
    assert snapshot["nodes"] == [
        {"id": f"group-{n}", "kind": kind, "label": f"{kind} {label}", "shape": shape, "residency": "gpu"}
        for n, kind, label, shape in [
            (0, "ElementwiseChain", "span=[0..1] nodes=2", [70, 3]),
            (1, "Reduction", "span=[2..2] nodes=1", [1, 1]),
        ]
    ]
    assert [(each["name"], each["stage"], each["workgroupSize"]) for each in snapshot["shaders"]] == [
        ("group-0", "ElementwiseChain", [256, 1, 1]),
        ("group-1", "Reduction", [256, 1, 1]),
    ]
    assert len({each["sourceHash"] for each in snapshot["shaders"]}) == 2
    assert [(each["nodeId"], each["fused"], re.sub(":.*", "", each["reason"])) for each in snapshot["decisions"]] == [
        ("group-0", True, "kernel=ElementwiseChain span=[0..1]"),
        ("group-1", True, "kernel=Reduction span=[2..2]"),
        ("group-1", False, "VL123_FORBIDDEN"),
    ]
    assert all("storage_buffers<=8" in each["thresholds"] for each in snapshot["decisions"])
    assert snapshot["edges"] == [
        {"from": "group-0", "to": "group-1", "reason": r} for r in ("program-order", "dataflow")
    ]
    assert vl.plan_fusion(vl.GraphBuilder().build()).snapshot() is None


@pytest.mark.parametrize(("shape", "shown"), [(None, []), ([None, 4], [0, 4])])
def test_unknown_shapes_are_analysed_but_not_run(shape, shown):
    data = chain(double, double).to_dict()
    data["values"][-1]["shape"] = shape
    plan = vl.plan_fusion(vl.ProgramGraph.from_dict(data))
    assert (plan.dispatch_count, plan.snapshot().nodes[0]["shape"]) == (1, shown)
    with pytest.raises(ValueError, match="shape is unknown"):
        plan.run(X)


def test_a_reloaded_trace_plans_and_runs_the_same(device, tmp_path):
    graph = vl.trace(lambda x: {"y": vl.workloads.softmax(x @ A.T)[[0, -1]].cumsum(1)}, A)
    graph.save(tmp_path / "graph.json")
    plans = [vl.plan_fusion(each) for each in (graph, vl.ProgramGraph.load(tmp_path / "graph.json"))]
    assert plans[0].snapshot() == plans[1].snapshot()
    np.testing.assert_array_equal(*(plan.run(A, device=device)["y"] for plan in plans))


@pytest.mark.parametrize("rules", ["extended", "vyre"])
def test_a_chain_of_10000_operations_is_ordinary(device, rules):
    fast = vl.jit(repeated(lambda n: n + 3, 10_000), device=device, rules=rules)
    assert fast(np.int32([1, 2])).tolist() == [30_001, 30_002]


def test_a_cheap_value_is_recomputed_rather_than_stored(device):
    def both_ways(x):
        y = np.exp(x * 2)
        return y.sum(0), y.sum(1)

    graph = vl.trace(both_ways, A)
    plan = vl.plan_fusion(graph)
    assert [[node.name for node in group.recomputed] for group in plan.groups] == [[], ["multiply_0", "exp_1"]]
    assert (plan.bytes, plan.to_frame().fused.all()) == (2 * A.nbytes + 4 * (40 + 64), True)
    assert plan.verify(A, device=device)
    for found, right in zip(plan.run(A, device=device).values(), both_ways(A), strict=True):
        np.testing.assert_allclose(found, right, rtol=1e-5)
    assert vl.plan_fusion(graph, forbid=[("exp_1", "sum_3")]).explain("exp_1", "sum_3").code == "VL123_FORBIDDEN"


def test_an_iterated_stencil_is_cut_between_its_steps():
    def jacobi(u):
        for _ in range(12):
            u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
            u[0], u[:, -1] = u[1], 0

    plan = vl.plan_fusion(traced(jacobi, (2048, 2048)))
    assert plan.dispatch_count <= 4
    assert plan.bytes == plan.dispatch_count * 2 * 4 * 2048**2


def test_a_witness_finds_nothing_wrong_with_any_edge_of_a_correct_kernel():
    plan = vl.plan_fusion(SOFTMAX)
    assert not any(plan.witness(each.producer, each.consumer, A).found for each in plan.decisions)


def test_results_keep_the_functions_keys_and_a_plan_can_be_copied(device):
    plan = vl.plan_fusion(vl.trace(lambda x: {"x": (y := x + 1), "again": y}, A))
    assert list(plan.run(A, device=device)) == ["x", "again"]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(plan)).run(A, device=device)["x"], A + 1)


@pytest.mark.parametrize("rules", ["extended", "vyre", "none"])
@pytest.mark.parametrize("workload", vl.workloads.ALL)
def test_a_rule_that_refuses_nothing_changes_nothing(workload, rules):
    graph = vl.trace(workload, *vl.workloads.inputs(workload, 1 << 12))
    alone = vl.plan_fusion(graph, rules).decisions
    assert vl.plan_fusion(graph, [rules, lambda _: None]).decisions == alone
    assert vl.plan_fusion(graph, [lambda _: None, rules]).decisions == alone


def test_a_rule_beside_vyres_sees_its_groups_grow_in_order():
    def at_most_two(candidate):
        return vl.Rejection("MY001_LONG") if len(candidate.merged) > 2 else None

    plan = vl.plan_fusion(vl.trace(lambda x: np.exp(np.sin(np.cos(-x + 1))), A), ["vyre", at_most_two])
    assert [group.positions for group in plan.groups] == [(0, 1), (2, 3), (4,)]


def test_the_tracer_leaves_a_product_for_lowering_to_tile(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("vyrelab.codegen.lower.lower", pytest.fail)
        graphs = [vl.trace(lambda x: x @ x.T, np.ones((rows, 20), np.float32)) for rows in (15, 16)]
    assert [graph.nodes[0].op.kind for graph in graphs] == ["reduce", "reduce"]
    assert [vl.plan_fusion(graph).groups[0].kind for graph in graphs] == ["Reduction", "MatmulEpilogue"]
