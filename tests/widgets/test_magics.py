import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import vyrelab as vl
from vyrelab.widgets import magics


@pytest.fixture
def vyre(monkeypatch):
    shell, shown = InteractiveShell(), []
    monkeypatch.setenv("VYRELAB_DEVICE", "reference")
    monkeypatch.setattr(magics, "display", lambda *objects: shown.extend(objects))
    shell.push({"vl": vl, "np": np, "x": np.ones((4, 100), np.float32)})
    shell.push({"softmax": vl.workloads.softmax, "held": {"scale": np.float32([2])}})
    vl.load_ipython_extension(shell)

    def run(line):
        shell.run_line_magic("vyre", line)
        return (*shown, shell.user_ns["x"])

    return run


def test_a_call_shows_its_plan_and_profile(vyre):
    plan, _ = vyre("vl.jit(vl.workloads.softmax, rules='vyre')(x[:2])  # with a comment")
    assert (plan.dispatch_count, len(plan.last_profile.kernels), plan.graph.inputs[0].shape) == (4, 4, (2, 100))
    assert "CPU time" in plan._repr_mimebundle_()["text/html"]


def test_arguments_are_python_and_stay_unchanged(vyre):
    plan, x = vyre("(lambda a, fn: np.multiply(a, fn, out=a))(*[x], **{'fn': 3})")
    assert [node.name for node in plan.graph.nodes] == ["multiply_0"] and (x == 1).all()


@pytest.mark.filterwarnings("ignore::vyrelab.VyrelabWarning")
def test_a_call_with_a_break_runs_once_and_shows_its_recording(vyre, capsys):
    run, profile, _ = vyre("(lambda a: print('ran') or np.sort(a * 2) + 1)(x)")
    assert (len(run.plans), len(profile.kernels), [each.call for each in profile.breaks]) == (2, 2, ["np.sort"])
    assert capsys.readouterr().out == "ran\n"


def test_a_side_effect_happens_once(vyre, capsys):
    plan, _ = vyre("vl.jit(lambda a: print('ran') or a * 2, float64=True)(x.astype(float))")
    assert (plan.graph.inputs[0].dtype, len(plan.last_profile.kernels)) == ("f64", 1)
    assert capsys.readouterr().out == "ran\n"


@pytest.mark.parametrize(
    ("line", "operations", "shapes"),
    [
        ("softmax(x).sum()", "max subtract exp sum divide sum", [(4, 100)]),
        ("np.log(softmax(x))", "max subtract exp sum divide log", [(4, 100)]),
        ("np.log(np.exp(np.ones(7).astype(np.float32)))", "exp log", [(7,)]),
        ("np.exp(vl.to_device(x))", "exp", [(4, 100)]),
        ("np.exp(np.reshape(x + 1, -1))", "add exp", [(4, 100)]),
        ("np.exp(-x)", "negative exp", [(4, 100)]),
        ("x[0] * held['scale'] + 1", "multiply add", [(100,), (1,)]),
        ("x.sum(axis=0)", "sum", [(4, 100)]),
        ("[np.exp(each) for each in (x, x + 1)]", "add exp exp", [(4, 100)]),
        ("np.exp(x) if x.ndim else 1 / 0", "exp", [(4, 100)]),
    ],
)
def test_the_whole_expression_is_planned(vyre, line, operations, shapes):
    plan, _ = vyre(line)
    assert " ".join(node.kind for node in plan.graph.nodes) == operations
    assert [value.shape for value in plan.graph.inputs] == shapes


def test_a_jitted_function_lends_the_expression_its_options(vyre):
    plan, _ = vyre("vl.jit(softmax, rules='none')(x) + 1")
    assert (plan.dispatch_count, str(plan.graph.nodes[-1].source)) == (
        6,
        "%vyre:1: vl.jit(softmax, rules='none')(x) + 1",
    )


@pytest.mark.parametrize("line", ["", "x", "1 + 1", "y = np.exp(x)", "np.exp(x"])
def test_anything_but_a_computation_is_refused(vyre, line):
    with pytest.raises(vl.VyrelabError, match="Write %vyre f"):
        vyre(line)
