"""What a refusal says of itself is held to what a flip and a witness really do."""

import numpy as np
import pytest

import vyrelab as vl
from tests.fusion.random_graphs import arrays_for, kernels, random_graph


def short(candidate):
    return vl.Rejection("MY001_LONG", "More than three.") if len(candidate.merged.nodes) > 3 else None


RULES = {"extended": "extended", "vyre": "vyre", "none": "none", "own": ["extended", short]}


def decision(plan, edge):
    return next(each for each in plan.decisions if (each.producer, each.consumer) == edge)


def check_flips(seed, rules):
    plan = vl.plan_fusion(random_graph(seed, 12, 96), RULES[rules])
    for before in plan.decisions:
        edge = before.producer, before.consumer
        explained, flipped = plan.explain(*edge), plan.flip(*edge)
        what = f"seed {seed}: {explained}"
        assert explained.can_flip == (decision(flipped, edge).fused != before.fused), what
        assert explained.can_flip or not before.fused, what
        if before.category == "correctness":
            assert not explained.can_flip, what
        elif before.category == "policy" and not explained.can_flip:
            # The codes of these two sets are fixed, so they name the cause behind theirs.
            assert rules in ("vyre", "none") and "Forcing it would not help" in repr(explained), what
        if explained.can_flip:
            assert kernels(flipped.flip(*edge)) == kernels(plan), what
            apart, together = (flipped, plan) if before.fused else (plan, flipped)
            assert explained.price_ms == pytest.approx(apart.predicted_ms - together.predicted_ms), what


def check_witnesses(seed):
    graph = random_graph(seed, 12, 96)
    plan, arrays = vl.plan_fusion(graph), arrays_for(graph)
    for refused in (each for each in plan.decisions if not each.fused):
        edge = refused.producer, refused.consumer
        witness, what = plan.witness(*edge, *arrays), f"seed {seed}: {plan.explain(*edge)}"
        assert (witness.code, (witness.producer, witness.consumer)) == (refused.code, refused.conflict or edge), what
        if refused.code == "VL101_NEEDS_GRID_SYNC":
            assert witness.found or witness.race, what
        elif refused.category == "policy":
            assert plan.flip(*edge).verify(*arrays, device="reference"), what
            assert refused.code == "VL126_CONFLICT_ELSEWHERE" or not (witness.found or witness.race), what


@pytest.mark.parametrize("rules", RULES)
def test_a_refusals_class_is_what_a_flip_does(rules, long):
    for seed in range(200 if long else 10):
        check_flips(seed, rules)


def test_a_witness_bears_out_its_code(long):
    for seed in range(100 if long else 10):
        check_witnesses(seed)


def normalised_product(x, w):
    c = x - x.mean(-1, keepdims=True)
    return c / np.sqrt((c * c).mean(-1, keepdims=True) + 1e-5) @ w


def test_an_edge_that_is_only_a_cut_names_the_two_in_conflict():
    graph = vl.trace(normalised_product, np.ones((128, 256), np.float32), np.ones((256, 256), np.float32))
    plan = vl.plan_fusion(graph)
    cuts = [plan.explain(each.producer, each.consumer) for each in plan.decisions if not each.fused]
    assert cuts and plan.to_dot().count("in conflict with") == 2
    for cut in cuts:
        assert (cut.code, cut.category, cut.can_flip) == ("VL126_CONFLICT_ELSEWHERE", "policy", True)
        assert [name.partition("_")[0] for name in cut.conflict] == ["mean", "matmul"]
        assert all(".mean(" in line.text or "@ w" in line.text for line in cut.conflict_sources)
        assert cut.other_cuts
        for producer, consumer, price in cut.other_cuts:
            moved = vl.plan_fusion(graph, force=[(cut.producer, cut.consumer)])
            moved = moved.flip(producer, consumer) if decision(moved, (producer, consumer)).fused else moved
            assert moved.predicted_ms - plan.predicted_ms == pytest.approx(price)
        assert plan.witness(cut.producer, cut.consumer, *arrays_for(graph)).found


def test_a_fix_speaks_of_what_the_user_wrote():
    plan = vl.plan_fusion(vl.trace(lambda x: np.exp(x).max(), np.ones(4096, np.float32)), "vyre")
    assert plan.decisions[0].code == "MKL006_SYNCHRONIZATION_BOUNDARY"
    assert plan.decisions[0].fix.startswith('Use rules="extended"')


def test_an_edge_past_a_loop_has_a_witness():
    x = np.ones(8, np.float32)
    plan = vl.plan_fusion(vl.trace(lambda x: vl.loop(np.sin, (y := x * 0.1) + 1, 3) * y, x))
    assert not plan.witness("multiply_0", "multiply_3", x).found


def test_a_conflict_elsewhere_is_never_between_the_edges_own_ends():
    def masked(flags, places):
        return np.where((flags > 0)[places], np.zeros((64, 48), np.float32), -places.astype(np.float32)[::-1])

    plan = vl.plan_fusion(vl.trace(masked, np.ones(48, np.int32), np.zeros(48, np.int32)))
    (refused,) = (decision for decision in plan.decisions if not decision.fused)
    assert refused.code == "VL120_DIFFERENT_DOMAINS"
    assert len(plan.flip("greater_0", "take_1").group_of("take_1")) > 1
