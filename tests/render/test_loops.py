import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import vyrelab as vl
from tests.render.specimens import roots
from tests.render.test_exports import texts
from tests.render.test_views import Read, shown

X = np.linspace(1, 2, 64, dtype=np.float32)


def nested(x):
    return vl.loop(lambda a: vl.loop(lambda b: b - b.mean() / 2, np.sin(a), 5) + 1, x, 3)


def scatters(x):
    out, bins = x * 2, (x * 7).astype(np.int32)
    out[bins] = x
    np.maximum.at(out, bins, x)
    return vl.loop(lambda a: a + np.bincount(bins, a, minlength=64).astype(np.float32), out, 2)


def planned(fn, rules="extended"):
    return vl.plan_fusion(vl.trace(fn, X), rules)


@pytest.mark.filterwarnings("ignore::vyrelab.VyrelabWarning")
@pytest.mark.parametrize("rules", ["extended", "vyre"])
@pytest.mark.parametrize("fn", [roots, nested, scatters])
def test_every_view_and_export_takes_loops_and_scatters(fn, rules, tmp_path):
    plan = planned(fn, rules)
    profile = plan.profile(X, device="reference", samples=1)
    explanations = (plan.explain(each.producer, each.consumer) for each in plan.decisions)
    checks = plan.verify(X, device="reference"), vl.compare([(fn, X)], [rules], measure=False)
    for subject in plan, plan.graph, plan.snapshot(), profile, *plan.groups, *plan.decisions, *explanations, *checks:
        assert Read(shown(subject)).text
    for subject in plan, plan.graph:
        assert "each step" in subject.to_graphviz().source
    assert all("@compute" in vl.wgsl(each) for each in (plan, *plan.groups, *plan.graph.nodes))
    assert "each step" in texts(plan.to_svg()) and json.dumps(plan.snapshot().to_dict())
    plan.save_report(tmp_path / "report.html", profile)
    profile.save_chrome_trace(tmp_path / "trace.json")
    vl.plots.kernel_times(profile, ax=Figure().subplots())


def test_a_loop_shows_its_steps_and_its_own_picture():
    plan = planned(roots)
    loop, steps = plan.group_of("loop_1"), "at most 50 steps, until all_7"
    for subject in plan, loop, plan.graph:
        page = Read(shown(subject))
        assert steps in page.drawn and "divide_0 f32[64]" in page.drawn and "A step of loop_1" in page.text
    assert "dispatches, at most" in Read(shown(plan)).text
    assert plan.snapshot().nodes[1]["label"].endswith("steps=50 until=all_7")


def test_a_loop_inside_another_says_how_to_reach_it():
    plan = planned(nested)
    text = Read(shown(plan)).text
    assert "5 steps plan.groups[0].plan.groups[1].plan" in text and "at most" not in text
    assert "loop_0: loop_1: kernel 0" in texts(plan.to_svg())


def test_many_loops_are_summarised():
    def several(x):
        for _ in range(30):
            x = vl.loop(np.sin, x, 2)
        return x

    plan = planned(several)
    assert all("26 more loops" in Read(shown(subject)).text for subject in (plan, plan.graph))
    assert plan.to_dot().count("each step") == 30
