import numpy as np
import pytest
from hypothesis import given, strategies as st

import vyrelab as vl
from tests.render.specimens import corrected
from tests.render.test_views import Read, shown
from vyrelab.render.diagrams import dataflow
from vyrelab.render.folding import Fold, outline, span
from vyrelab.render.fusion_graph import Focus, fusion_graph

X = np.ones(64, np.float32)
_TURNS = st.tuples(st.text("abc", min_size=1, max_size=6), st.integers(1, 9))


def steps(x):
    for _ in range(100):
        x = np.sin(x) + x
    return x


def layers(x, m):
    for _ in range(40):
        x = np.tanh(m @ x)
    return x


@given(st.lists(_TURNS, max_size=6), st.sets(st.integers(0, 60), max_size=3), st.integers(1, 30))
def test_an_outline_loses_nothing_and_folds_only_what_repeats(pieces, kept, most):
    looks = "".join(text * count for text, count in pieces)
    parts = outline(looks, kept, most)
    assert [position for part in parts for position in span(part)] == list(range(len(looks)))
    assert all(position in parts for position in kept if position < len(looks))
    assert len(parts) <= most + 2 * len(kept) + 2
    for fold in (part for part in parts if isinstance(part, Fold) and part.like):
        assert [looks[k] for k in fold.items] == [looks[k] for k in fold.like] * fold.turns


def test_a_repeat_inside_a_turn_is_folded_too():
    assert outline("abbbbbb" * 3, [], 99) == [0, 1, Fold(range(2, 7), range(1, 2)), Fold(range(7, 21), range(7))]


def test_layers_fold_into_one_but_for_the_chosen_and_the_changed():
    plan = vl.plan_fusion(vl.trace(layers, X, np.ones((64, 64), np.float32)))

    def titles(plan, **focus):
        return [each.title for each in fusion_graph(plan, None, focus=Focus(**focus)).clusters]

    assert titles(plan) == ["kernel 0", "kernel 1", "kernels 2 to 38", "kernel 39"]
    assert titles(plan, nodes=[40])[2:5] == ["kernels 2 to 19", "kernel 20", "kernels 21 to 38"]
    assert {"kernel 30", "kernel 31"} < set(titles(plan.flip("tanh_59", "matmul_60")))
    assert plan.to_dot().count("tanh_") >= 40


def test_refusals_only_draws_the_ends_of_refused_edges():
    plan = vl.plan_fusion(vl.trace(lambda x: np.exp(np.sin(x).sum() + 1), X), forbid=[("sum_1", "add_2")])
    diagram = fusion_graph(plan, None, focus=Focus(refusals_only=True))
    assert ([box.title for box in diagram.every_box], len(diagram.arrows)) == (["sum_1", "add_2"], 1)


@pytest.mark.parametrize("repeats", [True, False])
def test_a_long_kernel_shows_what_it_stores_and_all_its_lines(repeats, tmp_path):
    names = np.random.default_rng(0).choice(["sin", "cos", "tanh", "abs", "negative", "arctan"], 40)
    source = "def long(x):\n" + "".join(f"    x = np.{name}(x)\n" for name in names) + "    return x + 1\n"
    (file := tmp_path / "long.py").write_text(source)
    exec(compile(source, str(file), "exec"), made := {"np": np})
    (group,) = vl.plan_fusion(vl.trace(steps if repeats else made["long"], X)).groups
    assert [box.title for box in dataflow(group).boxes if box.dark] == ["x", *group.outputs]
    text = Read(shown(group)).text
    assert all(f"{node.source.file}:{node.source.line} │ {node.source.text}" in text for node in group.nodes)


def test_a_recomputed_node_is_drawn_as_one_with_its_line():
    x = np.broadcast_to(np.float32(0), (2048, 2048))
    group = vl.plan_fusion(vl.trace(corrected, x, x.copy()), planner="exact").groups[1]
    boxes = dataflow(group).boxes
    assert [(box.title, box.dark) for box in boxes if "recomputed" in box.notes] == [("subtract_0", False)]
    assert {box.title for box in boxes if box.dark} == {*group.inputs, *group.outputs}
    assert "error = x - y" in Read(shown(group)).text


def test_every_refusal_can_be_opened():
    plan = vl.plan_fusion(vl.trace(layers, X, np.ones((64, 64), np.float32)), "none")
    text = Read(shown(plan)).text
    assert all(f"{each.producer} → {each.consumer}" in text for each in plan.decisions)
