from xml.etree import ElementTree

import numpy as np
import pytest

import vyrelab as vl
from tests.render.specimens import corrected, halve_and_sort, roots
from tests.render.test_views import HOSTILE, named_graph
from vyrelab.widgets.plan_search import found_in
from vyrelab.wording import visible
from vyrelab.workloads import softmax

X = np.random.default_rng(0).random((8, 100), np.float32)


def still(widget):
    return widget._repr_mimebundle_()["text/html"]


def test_everything_follows_the_rules_and_a_flip():
    explorer, seen = vl.widgets.FusionExplorer(softmax, X), []
    explorer.observe(lambda change: seen.append(change.new.dispatch_count), "plan")
    explorer.rules = "none"
    explorer.edge = ("subtract_1", "exp_2")
    assert (explorer.explanation.code, explorer.group) == ("VL124_FUSION_OFF", "exp_2")
    explorer.flip()
    assert (explorer.plan.force, explorer.group) == ((("subtract_1", "exp_2"),), "subtract_1..exp_2")
    assert explorer.explanation.fused
    explorer.reset()
    assert seen == [5, 4, 5]
    assert explorer.to_frame()["flips"].tolist() == ["", "", "force subtract_1 → exp_2"]


def test_nothing_runs_until_asked(monkeypatch):
    monkeypatch.setattr("vyrelab.fusion.runner.Runner.start", lambda *_: pytest.fail("it ran"))
    huge = np.broadcast_to(np.float32(0), (32768, 4096))
    explorer = vl.widgets.FusionExplorer(softmax, huge)
    explorer.flip()
    assert explorer.error is None and explorer.to_frame().measured_ms.isna().all()


def test_measuring_follows_the_plan(device):
    explorer = vl.widgets.FusionExplorer(softmax, X, device=device)
    explorer.measuring = True
    explorer.rules = "vyre"
    assert (explorer.profile.device, len(explorer.profile.kernels)) == (device, 4)
    assert explorer.to_frame().device.tolist() == [str(device)] * 2


def test_an_edge_that_would_race_is_not_flipped():
    explorer = vl.widgets.FusionExplorer(lambda m: m / m.sum(axis=1), np.ones((256, 256), np.float32))
    plan = explorer.plan
    explorer.flip()
    assert "VL101_NEEDS_GRID_SYNC" in explorer.error.cause and explorer.plan is plan


def test_a_failing_rule_shows_as_text_and_changes_nothing():
    def broken(_):
        raise RuntimeError("<script>oops</script>")

    explorer = vl.widgets.FusionExplorer(softmax, X, rules=["vyre", broken, "none"])
    explorer.rules = "broken"
    assert (type(explorer.error), explorer.rules, explorer.plan.rules) == (RuntimeError, "vyre", "vyre")
    assert "&lt;script&gt;oops" in still(explorer) and "<script>" not in still(explorer)
    explorer.rules = "none"
    assert (explorer.error, explorer.plan.dispatch_count) == (None, 5)
    assert "oops" not in still(explorer)


def test_a_graph_with_no_arrays_can_be_explored_but_not_measured():
    explorer = vl.widgets.FusionExplorer(vl.trace(softmax, X), device="reference")
    explorer.measuring = True
    assert "takes 1 array" in explorer.error.cause and not explorer.measuring


def test_a_warning_shows_in_the_widget():
    explorer = vl.widgets.FusionExplorer(softmax, X.astype(np.float64), device="reference")
    assert explorer.error is None and "float64" in still(explorer)


@pytest.mark.parametrize("fn", [np.exp, lambda x: None])
def test_a_graph_with_no_edges(fn):
    explorer = vl.widgets.FusionExplorer(fn, X)
    explorer.flip()
    assert explorer.edge is None and "no edge" in explorer.error.cause


def test_the_plans_between_breaks_are_explored_after_one_call(device):
    calls = []

    def logged(x):
        calls.append("called")
        return halve_and_sort(x)

    explorer = vl.widgets.FusionExplorer(logged, np.float32([8, 3]), device=device)
    assert "np.sort" in still(explorer) and "VL130_VALUE_NEEDED" in still(explorer)
    explorer.stretch, explorer.rules, explorer.measuring = 1, "none", True
    explorer.flip()
    assert (explorer.error, len(explorer.plan.graph.nodes), len(explorer.profile.kernels)) == (None, 3, 2)
    explorer.stretch = 2
    assert (explorer.error, explorer.edge, explorer.group) == (None, None, "add_0")
    assert explorer.to_frame().stretch.tolist() == [0, 1, 1, 1, 2]
    assert (calls, len(explorer.recording.breaks)) == (["called"], 2)


def test_a_function_that_is_all_breaks():
    explorer = vl.widgets.FusionExplorer(np.sort, X, device="reference")
    assert explorer.plan.groups == () and "VL131_HOST_CALL" in still(explorer)


def test_a_plan_takes_all_the_arguments_used_or_not():
    explorer = vl.widgets.FusionExplorer(lambda unused, x: x + 1, X, X.copy())
    assert [value.name for value in explorer.plan.graph.inputs] == ["unused", "x"]


def test_a_jitted_function_keeps_its_settings():
    fast = vl.jit(softmax, float64=True, rules="vyre", device="reference", workgroup_size=64)
    explorer = vl.widgets.FusionExplorer(fast, X.astype(float))
    explorer.measuring = True
    assert (explorer.rules, explorer.plan.graph.inputs[0].dtype) == ("vyre", "f64")
    assert (explorer.profile.device.kind, explorer.plan.groups[1].program.workgroup_size) == ("reference", (64, 1, 1))
    assert vl.widgets.FusionExplorer(softmax, X.astype(float), float64=True).plan.graph.inputs[0].dtype == "f64"


def test_a_loop_shows_its_step(device):
    explorer = vl.widgets.FusionExplorer(roots, X, device=device)
    explorer.measuring = True
    assert (explorer.error, explorer.group, explorer.loop) == (None, "loop_1", None)
    explorer.flip()
    assert "VL102_LOOP_BOUNDARY" in explorer.error.cause
    explorer.loop, explorer.baseline = "loop_1", "none"
    assert (explorer.error, explorer.explanation.producer) == (None, "divide_0") and "VL124" in still(explorer)
    explorer.flip()
    assert "inside a loop" in explorer.error.cause
    explorer.loop = None
    assert explorer.edge == ("add_0", "loop_1")


def test_a_choice_that_is_not_on_offer_is_refused():
    explorer = vl.widgets.FusionExplorer(softmax, X)
    with pytest.raises(vl.VyrelabError, match="'extended', 'vyre', 'none'"):
        explorer.rules = "best"


def test_it_takes_the_settings_that_compare_takes():
    x, planned = np.broadcast_to(np.float32(0), (2048, 2048)), []

    def alone(graph):
        planned.append(graph)
        return []

    settings = {"greedy": {}, "exact": {"planner": "exact"}, "alone": {"planner": alone}, "odd": {"cost": len}}
    explorer = vl.widgets.FusionExplorer(corrected, x, x.copy(), rules=settings)
    for explorer.rules in (*settings, "alone", "exact"):
        assert explorer.error is None
    assert explorer.plan.optimal and "proved optimal" in still(explorer) and len(planned) == 1
    table = vl.compare([(explorer.plan.graph, x, x)], settings, measure=False)
    assert explorer.to_frame().predicted_ms.tolist() == table.predicted_ms.tolist()


@pytest.mark.parametrize("wrap", [lambda fn: fn, vl.jit])
def test_other_keywords_go_to_the_function(wrap):
    scaled = wrap(lambda x, scale=None, shift=0: x * scale + shift)
    explorer = vl.widgets.FusionExplorer(scaled, X, scale=2.0, shift=X + 1, workgroup_size=64)
    assert np.allclose(*explorer.plan.run(X, X + 1).values(), 3 * X + 1)
    assert explorer.plan.groups[0].program.workgroup_size == (64, 1, 1)
    for subject in scaled, explorer.plan.graph:
        with pytest.raises(vl.VyrelabError, match="scal= is neither an argument"):
            vl.widgets.FusionExplorer(subject, X, scal=2.0)


@pytest.mark.parametrize("widget", [vl.widgets.FusionExplorer, vl.widgets.Profiler])
def test_a_result_is_refused_with_what_to_pass(widget):
    with pytest.raises(vl.VyrelabError, match="the function itself"):
        widget(softmax(X))


def test_the_profiler_asks_for_a_plans_graph():
    with pytest.raises(vl.VyrelabError, match=r"plan\.graph"):
        vl.widgets.Profiler(vl.plan_fusion(vl.trace(softmax, X)))


def test_the_last_choice_alone_is_marked():
    explorer = vl.widgets.FusionExplorer(lambda x: softmax(softmax(x)), X, rules=["none"])
    for k, group in enumerate(explorer.plan.groups):
        explorer.group = group.name
        assert explorer._picture.marks["chosen"] == [f"k{k}"] and f"Kernel {k}" in still(explorer)
    explorer.edge = ("exp_2", "sum_3")
    assert explorer._picture.marks["chosen"] == ["e2"]


def test_a_baseline_is_any_plan_tried_and_is_measured_too():
    explorer = vl.widgets.FusionExplorer(softmax, X, device="reference")
    explorer.flip()
    explorer.reset()
    explorer.baseline, explorer.measuring = "extended, forbid max_0 → subtract_1", True
    assert explorer._picture.marks["changed"] == ["e0", "k0"]
    assert explorer.to_frame().measured_ms.notna().tolist() == [True, True]
    explorer.baseline = None
    assert explorer._picture.marks["changed"] == [] and "Changes from" not in still(explorer)


def test_it_works_on_without_a_picture(monkeypatch):
    def missing(_source):
        raise vl.errors.MissingPackageError("No Graphviz.", "Install it.")

    monkeypatch.setattr("vyrelab.render.svg.laid_out", missing)
    explorer = vl.widgets.FusionExplorer(softmax, X)
    explorer.flip()
    assert (explorer.error, explorer.plan.dispatch_count) == (None, 2) and "No Graphviz" in still(explorer)


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(name):
    explorer = vl.widgets.FusionExplorer(named_graph(name), rules={name: "vyre", "none": "none"})
    explorer.rules, explorer.baseline = "none", name
    drawn = ElementTree.fromstring(explorer._picture._picture["svg"])
    assert {each.tag.partition("}")[2] for each in drawn.iter()} == {
        "svg",
        "g",
        "title",
        "rect",
        "path",
        "text",
        "tspan",
    }
    assert f"{visible(name)}1" in "".join(drawn.itertext()) and "<script>" not in explorer._saved()["text/html"]


def test_a_plan_is_explored_as_it_is():
    plan = vl.plan_fusion(vl.trace(softmax, X), "vyre", forbid=[("subtract_1", "exp_2")])
    explorer = vl.widgets.FusionExplorer(plan, X)
    assert (explorer.plan, explorer.rules) == (plan, "as given")
    explorer.rules = "extended"
    assert explorer.to_frame().dispatches.tolist() == [5, 1]


def test_a_change_inside_a_loop_is_marked_and_its_lines_are_found():
    explorer = vl.widgets.FusionExplorer(lambda x: vl.loop(softmax, x, 5), X)
    explorer.baseline = "vyre"
    assert "1 new kernel" in explorer._changes.value
    assert {key for key, _ in found_in(explorer.plan, "np.exp")} == {"k0"}
