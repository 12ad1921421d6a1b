import numpy as np
import pytest

import vyrelab as vl
from tests.render.specimens import halve_and_sort, roots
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
    assert (explorer.error, explorer.group) == (None, "loop_1") and "A step of" in still(explorer)
    explorer.flip()
    assert "VL102_LOOP_BOUNDARY" in explorer.error.cause


def test_a_choice_that_is_not_on_offer_is_refused():
    explorer = vl.widgets.FusionExplorer(softmax, X)
    with pytest.raises(vl.VyrelabError, match="'extended', 'vyre', 'none'"):
        explorer.rules = "best"
