"""`vl.loop` against a Python loop, and what an unrolled loop costs."""

import numpy as np
import pytest

import vyrelab as vl
from tests.running import assert_same, misses

X = np.random.default_rng(0).random((9, 13), np.float32)


def python_loop(step, state, steps, until=None):
    for _ in range(steps):
        state = step(state)
        if until and until(state):
            break
    return state


def smooth(u):
    u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
    u[0] = u[1]
    return u


def history(state):
    k, u, out = state
    out[k] = u.sum(1)
    return k + 1, u * 0.9, out


LOOPS = {
    "one array": lambda loop, x, n: loop(np.cos, x + 1, n) * 2,
    "writes in place": lambda loop, x, n: loop(smooth, x.copy(), n),
    "a swap": lambda loop, x, n: loop(lambda s: (s[1], s[0]), (x, x * 2), n),
    "fibonacci": lambda loop, x, n: loop(lambda s: [s[1], s[0] + s[1]], [x, x], n),
    "one result twice": lambda loop, x, n: loop(lambda s: (y := s[0] + s[1], y), (x, x / 2), n),
    "an invariant": lambda loop, x, n: loop(lambda s: {"w": s["w"], "u": s["u"] * s["w"]}, {"u": x, "w": x[0]}, n),
    "nothing changes": lambda loop, x, n: loop(lambda s: s, x, n),
    "captured": lambda loop, x, n: loop(lambda u: u * x.mean() + X[0], x, n),
    "a total that starts as 0": lambda loop, x, n: loop(lambda s: (s[0] + s[1], s[1] / 2), (0, x), n),
    "a row a step": lambda loop, x, n: loop(history, (0, x, np.zeros((40, 9), "f")), n),
    "until": lambda loop, x, n: loop(lambda s: (s[0] + 1, s[1] / 2), (0, x), n, lambda s: s[1].max() < 0.1),
    "until at once": lambda loop, x, n: loop(np.sin, x, n, until=lambda u: True),
    "nested": lambda loop, x, n: loop(lambda u: loop(np.sin, u * 1.5, 3, lambda v: v.max() < 0.8), x, n),
    "made inside": lambda loop, x, n: loop(lambda u: smooth(np.ones((9, 13), "f") - u), x, n),
}


@pytest.mark.parametrize("steps", [0, 1, 2, 7, 40])
@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_gives_what_a_python_loop_does(device, name, steps):
    x = X.copy()
    found = vl.jit(lambda x: LOOPS[name](vl.loop, x, steps), device=device, strict=True)(x)
    expected = LOOPS[name](python_loop, X.copy(), steps)
    if isinstance(expected, dict):
        expected = {key: expected[key] for key in found}
    assert_same([found, x], [expected, X], rtol=1e-4)


@pytest.mark.parametrize("name", LOOPS)
def test_a_graph_with_a_loop_is_saved_and_verified(name, tmp_path):
    graph = vl.trace(lambda x: LOOPS[name](vl.loop, x, 3), X)
    graph.save(tmp_path / "loop.json")
    loaded = vl.ProgramGraph.load(tmp_path / "loop.json")
    assert loaded == graph
    assert_same(vl.plan_fusion(loaded).run(X), dict(vl.plan_fusion(graph, "none").run(X)))
    assert vl.plan_fusion(graph).verify(X)


def test_a_loop_is_one_node_and_its_step_is_traced_once():
    calls = []
    plan = vl.plan_fusion(vl.trace(lambda x: vl.loop(lambda u: calls.append(1) or np.sin(u) * 2, x, 10**6), X))
    assert ([node.kind for node in plan.graph.nodes], calls) == (["loop"], [1])
    assert (plan.groups[0].plan.dispatch_count, plan.dispatch_count) == (1, 10**6)


def test_a_loop_needs_no_jit_and_leaves_its_state_alone(device):
    x, held = X.copy(), vl.to_device(X, device)
    expected = python_loop(smooth, X.copy(), 5)
    assert_same([vl.loop(smooth, x, 5), x, vl.loop(smooth, held, 5), held], [expected, X] * 2)
    before = misses("plans", "pipelines")
    for rate in (0.5, 0.25, 0.125):
        assert_same(vl.loop(lambda u, rate=rate: u * rate + 1, held, 3), python_loop(lambda u: u * rate + 1, X, 3))  # noqa: B023
    assert np.subtract(misses("plans", "pipelines"), before).max() <= 2


def test_until_ends_a_loop_of_any_length(device):
    steps, _ = vl.jit(
        lambda x: vl.loop(lambda s: (s[0] + 1, s[1] / 2), (0, x), 2**31 - 1, lambda s: s[1] < 1), device=device
    )(np.array(1000, "f"))
    assert steps == 10


def writes_outside(x):
    def step(u):
        x[0] = u[1]
        return u + 1

    return vl.loop(step, x * 2, 3)


def counts_outside(x):
    count = np.zeros(1)
    return vl.loop(lambda u: u + count.__iadd__(1), x, 3)


def keeps_a_step(x):
    kept = []
    vl.loop(lambda u: kept.append(u + 1) or u * 2, x, 3)
    return kept[0] + 1


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda x: vl.loop(lambda u: u if u.sum() > 0 else -u, x, 3), "cannot have a break"),
        (lambda x: vl.loop(np.sort, x, 3), "cannot have a break"),
        (lambda x: vl.loop(lambda u: u + np.random.rand(13), x, 3), "same random numbers"),
        (lambda x: vl.loop(lambda u: u[1:], x, 3), r"\(9, 13\) to \(8, 13\)"),
        (lambda x: vl.loop(lambda u: (u, u), x, 3), "structure"),
        (lambda x: vl.loop(lambda u: None, x, 3), "structure"),
        (lambda x: vl.loop(lambda s: s, (x, "text"), 3), "holds a str"),
        (lambda x: vl.loop(np.sin, x, 3, lambda u: u > 0), "one bool"),
        (lambda x: vl.loop(np.sin, x, -1), "-1 steps"),
        (lambda x: vl.loop(np.sin, x, 2.5), "an integer"),
        (writes_outside, "not part of its state"),
        (keeps_a_step, "had finished"),
    ],
)
def test_what_a_loop_cannot_do_is_refused(fn, words):
    with pytest.raises(vl.VyrelabError, match=words):
        vl.jit(fn)(X.copy())


def test_a_step_cannot_change_an_array_made_outside():
    with pytest.raises(ValueError, match="read-only"):
        vl.jit(counts_outside)(X)


def test_a_write_to_one_row_moves_one_row(device):
    def trajectory(x):
        out = np.empty((300, x.size), np.float32)
        for k in range(len(out)):
            out[k] = x = x * 0.999 + k
        return out

    x, before = np.ones(1000, np.float32), misses("pipelines")[0]
    fast = vl.jit(trajectory, device=device)
    assert_same(fast(x), trajectory(x), rtol=1e-4)
    assert fast.plan(x).bytes < 8 * 300 * x.nbytes
    assert misses("pipelines")[0] - before < 12


def test_stacking_takes_operations_in_proportion_to_the_pieces():
    def read(pieces):
        graph = vl.trace(lambda x: np.stack([x + k for k in range(pieces)]), X[0])
        return sum(len(node.op.operands) for node in graph.nodes)

    assert read(3000) <= 11 * read(300)


def test_a_function_with_a_loop_is_plain():
    assert vl.jit(lambda x: vl.loop(np.sin, x, 3)).record(X).why_rerun is None
