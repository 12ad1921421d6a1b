"""The exact planner against trying every partition, and planners and partitions of the user's own."""

import math
import operator
import pickle
from itertools import islice

import networkx as nx
import numpy as np
import pytest

import vyrelab as vl
from tests.fusion.random_graphs import arrays_for, kernels, random_graph
from vyrelab.fusion.candidates import Piece
from vyrelab.fusion.groups import Group
from vyrelab.fusion.referee import Referee
from vyrelab.fusion.rules import obstacle_of

COSTS = {"roofline": vl.Roofline(), "squares": lambda group: len(group.nodes) ** 2 + 7 * group.dispatch_count}


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [[items[0]], *rest]
        yield from ([*rest[:k], [items[0], *part], *rest[k + 1 :]] for k, part in enumerate(rest))


def hangs_together(group):
    nodes = *group.nodes, *group.recomputed
    touched = ((node.name, (name,)) for node in nodes for name in (*node.inputs.values(), *node.outputs.values()))
    return nx.is_connected(nx.Graph(touched))


def least_of_every_partition(graph, cost):
    times = []
    for partition in partitions([node.name for node in graph.nodes]):
        try:
            plan = vl.plan_fusion(graph, cost=cost, partition=partition)
        except vl.VyrelabError:
            continue
        if all(group.layout and hangs_together(group) for group in plan.groups):
            times.append(plan.predicted_ms)
    return min(times)


@pytest.mark.parametrize("cost", COSTS)
def test_no_partition_beats_the_exact_plan(cost, long):
    for seed in range(100 if long else 6):
        graph = random_graph(seed, 6, 2048)
        plan = vl.plan_fusion(graph, cost=COSTS[cost], planner="exact", time_limit=600)
        least = least_of_every_partition(graph, COSTS[cost])
        assert plan.optimal and plan.predicted_ms <= least * (1 + 1e-6), seed
        assert any(group.recomputed for group in plan.groups) or plan.predicted_ms == pytest.approx(least), seed


@pytest.mark.parametrize("size", [96, 1000])
def test_no_kernel_costs_less_than_the_floor_that_proofs_rest_on(size, long):
    for seed in range(40 if long else 4):
        graph = random_graph(seed, 9, size)
        piece = Piece(referee := Referee(graph, vl.plan_fusion(graph)._options), range(len(graph.nodes)), ())
        candidates = piece.kernels(math.inf, complete=True)
        groups = (piece.group(*map(int, sets)) for sets in zip(*candidates[:3], strict=True))
        pairs = zip(islice(groups, 200), piece.least_ms(candidates), strict=False)
        assert max(floor / referee.cost(group) for group, floor in pairs if referee.allows(group)) < 1 + 1e-9, seed


@pytest.mark.parametrize("rules", ["extended", "vyre", "none"])
def test_an_exact_plan_is_right_and_no_worse_than_the_greedy_one(rules, long):
    for seed in range(100 if long else 6):
        graph = random_graph(seed, 12, 96)
        cost = vl.Roofline(dispatch_ms=1e-5)  # so that small arrays are planned as large ones are
        greedy, exact = (vl.plan_fusion(graph, rules, cost, planner=each) for each in ("greedy", "exact"))
        assert exact.predicted_ms <= greedy.predicted_ms * (1 + 1e-9), seed
        assert exact.verify(*arrays_for(graph), device="reference"), seed
        for plan in (greedy, exact):
            assert kernels(vl.plan_fusion(graph, rules, cost, partition=plan.groups)) == kernels(plan), seed
        for refused in (each for each in exact.decisions if not each.fused):
            explained = exact.explain(refused.producer, refused.consumer)
            assert not (explained.can_flip and refused.category == "correctness"), (seed, explained)


def centred(x):
    return x - x.mean(0) - x.mean(1, keepdims=True) + x.mean()


def test_the_greedy_plan_for_double_centring_is_the_best():
    graph = vl.trace(centred, np.zeros((2048, 2048), np.float32))
    best = vl.plan_fusion(graph, planner="exact")
    assert best.optimal and vl.plan_fusion(graph).predicted_ms == pytest.approx(best.predicted_ms)


def test_greedy_takes_back_an_early_merge_that_blocks_a_better_one():
    def scaled(x):
        scale = np.tanh(np.tanh(x.max(1, keepdims=True)))
        return scale.sum(0), scale * x

    graph = vl.trace(scaled, np.zeros((512, 512), np.float32))
    assert vl.plan_fusion(graph).predicted_ms == pytest.approx(vl.plan_fusion(graph, planner="exact").predicted_ms)


@pytest.mark.parametrize("planner", ["greedy", "exact"])
def test_forcing_an_edge_where_a_cut_fell_moves_the_cut(planner):
    def projected(x, w):
        c = x - x.mean(-1, keepdims=True)
        return c / np.sqrt((c * c).mean(-1, keepdims=True) + 1e-5) @ w

    graph = vl.trace(projected, np.zeros((128, 256), np.float32), np.zeros((256, 64), np.float32))
    plan = vl.plan_fusion(graph, planner=planner)
    (cut,) = (each for each in plan.decisions if each.conflict)
    moved = plan.flip(cut.producer, cut.consumer)
    assert moved.explain(cut.producer, cut.consumer).fused and all(group.layout for group in moved.groups)
    assert moved.dispatch_count <= plan.dispatch_count + 1


def test_out_of_time_the_exact_planner_claims_nothing():
    graph = random_graph(0, 150, 2048)
    plan = vl.plan_fusion(graph, planner="exact", time_limit=0.5)
    assert plan.predicted_ms <= vl.plan_fusion(graph).predicted_ms * (1 + 1e-9)
    assert not plan.optimal and plan.lower_bound_ms is None


def test_an_exact_plan_obeys_forbid_and_rules_of_ones_own():
    def pairs(candidate):
        return vl.Rejection("MY001_LONG", "More than two.") if len(candidate.merged.nodes) > 2 else None

    graph = vl.trace(vl.workloads.softmax, np.zeros((64, 64), np.float32))
    assert max(map(len, vl.plan_fusion(graph, ["extended", pairs], planner="exact").groups)) == 2
    plan = vl.plan_fusion(graph, forbid=[("exp_2", "sum_3")], planner="exact")
    assert plan.optimal and plan.explain("exp_2", "sum_3").code == "VL123_FORBIDDEN"
    assert pickle.loads(pickle.dumps(plan)).optimal
    assert not vl.plan_fusion(graph, planner="exact").flip("exp_2", "sum_3").optimal


def test_a_planner_of_ones_own_is_checked_as_a_partition_is():
    def in_pairs(graph):
        return [graph.nodes[k : k + 2] for k in range(0, len(graph.nodes), 2)]

    graph = vl.trace(vl.workloads.softmax, np.zeros((64, 64), np.float32))
    plan = vl.plan_fusion(graph, planner=in_pairs)
    assert (plan.planner, [len(group) for group in plan.groups], plan.lower_bound_ms) == ("in_pairs", [2, 2, 1], None)
    with pytest.raises(vl.VyrelabError, match="MKL007"):
        vl.plan_fusion(graph, planner=lambda _: [["max_0", "divide_4"]])
    with pytest.raises(vl.VyrelabError, match="holds None"):
        vl.plan_fusion(graph, planner=lambda _: None)
    with pytest.raises(vl.VyrelabError, match="no planner 'best'"):
        vl.plan_fusion(graph, planner="best")


def test_a_later_part_recomputes_a_node():
    graph = vl.trace(lambda x: ((e := np.exp(x)).sum(0), e.sum(1)), np.zeros((64, 64), np.float32))
    plan = vl.plan_fusion(graph, partition=[["exp_0", "sum_1"], ["exp_0", "sum_2"]])
    assert [[node.name for node in group.recomputed] for group in plan.groups] == [[], ["exp_0"]]
    assert all(len(group.outputs) == 1 for group in plan.groups) and plan.verify(*arrays_for(graph))


def test_greedy_is_within_three_percent_of_the_best_on_average(long):
    graphs = [random_graph(seed, 12, 2048) for seed in range(200 if long else 20)]
    gaps = [vl.plan_fusion(g).predicted_ms / vl.plan_fusion(g, planner="exact").predicted_ms - 1 for g in graphs]
    assert min(gaps) > -1e-9 and np.mean(gaps) < 0.03


def test_many_small_results_leave_room_for_a_large_merge():
    def summary(x, y):
        mean = (x * y).mean(1)
        return [np.tanh(mean + k) for k in range(7)]

    graph = vl.trace(summary, *[np.zeros((2048, 2048), np.float32)] * 2)
    plan = vl.plan_fusion(graph)
    assert plan.group_of("multiply_0") is plan.group_of("mean_1")
    assert plan.predicted_ms < 1.03 * vl.plan_fusion(graph, planner="exact").predicted_ms


def test_like_reductions_share_a_pass_in_whichever_order_they_are_written():
    def statistics(x):
        c = x - x.mean(1, keepdims=True)
        return c.mean(0), (c * c).mean(1)

    plan = vl.plan_fusion(vl.trace(statistics, np.zeros((2048, 2048), np.float32)))
    assert len(plan.groups) == 2 and plan.group_of("mean_0") is plan.group_of("mean_4")


def test_compare_prices_every_plan_by_one_model():
    x = np.zeros((2048, 2048), np.float32)
    settings = {"apart": {"cost": lambda group: len(group) ** 2}, "none": "none", "exact": {"planner": "exact"}}
    table = vl.compare([(centred, x)], settings, measure=False).set_index("rules")
    assert table.optimal.tolist() == [False, False, True] and table.from_best["exact"] == 0
    assert table.from_best["none"] == pytest.approx(table.predicted_ms["none"] / table.predicted_ms["exact"] - 1)
    assert table.from_best["apart"] == pytest.approx(table.from_best["none"])
    with pytest.raises(vl.VyrelabError, match="no argument 'planer'"):
        vl.compare([(centred, x)], {"slip": {"planer": "exact"}}, measure=False)


def test_the_best_plan_may_store_a_value_only_so_that_another_can_be_recomputed():
    def outer(x, w):
        y = x.sum(1, keepdims=True) * w
        return y, y.max(1), y.sum(0)

    graph = vl.trace(outer, np.zeros((2048, 2048), np.float32), np.zeros(2048, np.float32))
    by_hand = vl.plan_fusion(graph, partition=[[0, 1, 2], [1, 3]])
    assert vl.plan_fusion(graph, planner="exact").lower_bound_ms <= by_hand.predicted_ms * (1 + 1e-6)


def test_no_plan_that_recomputes_beats_the_bound(long):
    for seed in range(100 if long else 4):
        graph = random_graph(seed, 10, 2048)
        best, rng = vl.plan_fusion(graph, planner="exact"), np.random.default_rng(seed)
        parts = [[node.name for node in (*group.nodes, *group.recomputed)] for group in best.groups]
        for _ in range(100):  # each part takes in or gives up a few nodes
            changes = ({node.name for node in graph.nodes if rng.random() < 0.1} for _ in parts)
            try:
                plan = vl.plan_fusion(graph, partition=[set(a) ^ b for a, b in zip(parts, changes, strict=True)])
            except vl.VyrelabError:
                continue
            if all(group.layout and hangs_together(group) for group in plan.groups):
                assert plan.predicted_ms >= best.lower_bound_ms * (1 - 1e-6), (seed, kernels(plan))


def test_a_group_that_is_joined_has_the_price_of_one_that_is_analysed_afresh(monkeypatch, long):
    joined_by, extended = Group._joined_by, []

    def checked(first, second):
        joined = joined_by(first, second)
        if joined._analysis is not None:
            fresh = Group(joined.graph, joined.positions)
            assert (obstacle_of(joined) is None) == (obstacle_of(fresh) is None), joined
            if obstacle_of(fresh) is None:
                prices = ((each.bytes, each.work, each.dispatch_count) for each in (joined, fresh))
                assert operator.eq(*prices), joined
                extended.append(joined.kind)
        return joined

    monkeypatch.setattr(Group, "_joined_by", checked)
    for seed in range(1000) if long else range(460, 480):
        vl.plan_fusion(random_graph(seed, 6 + seed % 25, (8, 64, 128, 512)[seed % 4]))
    assert {"ElementwiseChain", "Reduction", "MatmulEpilogue"} <= set(extended)
