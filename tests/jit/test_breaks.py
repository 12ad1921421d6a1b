"""Where Python or the host needs values, the answer is still NumPy's, and the break is explained."""

import copy
import dataclasses
import functools
import inspect
import math
import sys
import threading
import types
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.optimize
import scipy.sparse
import scipy.special
from numpy import zeros as make_zeros

import vyrelab as vl
from tests.running import assert_same, misses

VALUE, HOST = "VL130_VALUE_NEEDED", "VL131_HOST_CALL"
X = np.random.default_rng(0).standard_normal((6, 6)).astype(np.float32)
SPARSE, FRAME = scipy.sparse.csr_array(np.triu(X)), pd.DataFrame(X)
pytestmark = pytest.mark.filterwarnings("ignore::vyrelab.VyrelabWarning")

BREAKS = {
    "x + 1 if x.sum() > 0 else x - 1": VALUE,
    "x * float(x.max())": VALUE,
    "x * math.exp(x[0, 0])": VALUE,
    "x * max(x.sum(), 0.5)": VALUE,
    "x[: x[0].argmax() + 1] * 2": VALUE,
    "np.zeros((x > 0).sum(), 'f') + x.max()": VALUE,
    "x * [1, 2, 3, 4, 5, 6][x[0].argmin()]": VALUE,
    "x * x[0].tolist()[1] + x[0, 0].item()": VALUE,
    "x[x > 0] * 2": VALUE,
    "x[x > 0].sum() / len(x[x > 0])": VALUE,
    "x[x > 0][:2] + x[x < 0][-2:]": VALUE,
    "x[x[:, 0] > 0] @ x": VALUE,
    "x[:, x[0] > 0].sum(1)": VALUE,
    "np.bincount((x.ravel() ** 2).astype(int))": VALUE,
    "len(f'{x.mean():.3f}') * x": VALUE,
    "np.sort(x * 2, axis=0)[::2] + 1": HOST,
    "x.ravel()[np.argsort(x, axis=None)].cumsum()": HOST,
    "np.median(x + 1) * x": HOST,
    "np.unique(np.rint(x), return_counts=True)": HOST,
    "np.where(x > 0)": HOST,
    "np.fft.irfft(np.fft.rfft(x + 1) * np.exp(-1j * np.arange(4)), 6) * 2": HOST,
    "np.abs(x + 1j * x.T) + (x * 1j).imag": HOST,
    "x.astype(np.complex64) ** 2": HOST,
    "np.linalg.solve(x @ x.T + np.eye(6, dtype='f'), x[0]) + 1": HOST,
    "np.linalg.eigh(x + x.T).eigenvalues * 2": HOST,
    "scipy.linalg.expm(x / 9) @ x": HOST,
    "scipy.special.gamma(abs(x) + 1) + 1": HOST,
    "scipy.ndimage.gaussian_filter(x * 2, 1) - x": HOST,
    "scipy.optimize.brentq(lambda t: (x * 0 + t).mean() - 1, 0, 3) * x": VALUE,
    "SPARSE @ (x + 1) * 2": HOST,
    "(x[0] + 1) @ SPARSE": HOST,
    "(x + FRAME).to_numpy()": HOST,
    "pd.Series(x[0] * 2).rolling(2).sum().to_numpy()[1:] + x[0, 1:]": HOST,
    "np.vectorize(lambda v: v if v > 0 else -v)(x) + 1": HOST,
    "np.apply_along_axis(np.ptp, 0, x)": HOST,
    "np.random.default_rng(1).normal(x, 0.1).astype('f')": HOST,
    "x.view(np.int16) + 1": HOST,
}


@pytest.mark.parametrize("expression", BREAKS)
def test_a_break_gives_numpys_answer_and_its_code(device, expression):
    fn = eval(f"lambda x: {expression}", {**globals(), "math": math})
    fast = vl.jit(fn, device=device)
    for x in (X, -X.T.copy()):
        assert_same(fast(x), fn(x), rtol=1e-4)
    assert_same(fast(vl.to_device(X, device)), fn(X), rtol=1e-4)
    assert BREAKS[expression] in set(fast.record(X).breaks.code)
    for refusing in (vl.jit(fn, strict=True), fast.plan, lambda x: vl.trace(fn, x)):
        with pytest.raises(vl.VyrelabError):
            refusing(X)


def relax(u):
    while abs(u).max() > 0.1:
        u = (u + np.roll(u, 1)) / 4
    return np.exp(np.sort(u) * 2) + 1


def test_a_recording_has_a_row_for_each_place_and_the_plans_between(device):
    run, turns, u = vl.jit(relax, device=device).record(X), 0, X
    while abs(u).max() > 0.1:
        u, turns = (u + np.roll(u, 1)) / 4, turns + 1
    line = inspect.getsourcelines(relax)[1]
    assert run.breaks[["code", "call", "count", "bytes"]].to_numpy().tolist() == [
        [VALUE, "bool", turns + 1, turns + 1],
        [HOST, "np.sort", 1, 2 * X.nbytes],
    ]
    assert [each.split(": ")[0] for each in run.breaks.source] == [f"test_breaks.py:{line + k}" for k in (1, 3)]
    assert [[node.kind for node in plan.graph.nodes][-1] for plan in run.plans] == ["greater", "greater", "add"]
    assert [plan.dispatch_count for plan in run.plans][-1] == 1
    assert run.dispatch_count == np.dot([plan.dispatch_count for plan in run.plans], [1, turns, 1])
    assert_same(run.result, relax(X))
    profile = vl.jit(relax, device=device).profile(X)
    assert (sum(kernel.calls for kernel in profile.kernels), len(profile.breaks)) == (run.dispatch_count, 2)


def test_a_second_call_with_breaks_plans_and_compiles_nothing(device):
    fast = vl.jit(relax, device=device)
    fast(X)
    before = misses("plans", "pipelines")
    assert_same(fast(X * 50), relax(X * 50))
    assert misses("plans", "pipelines") == before


def test_a_loop_over_rows_with_a_break_in_each_turn_has_few_plans(device):
    def fn(x):
        out = np.zeros_like(x)
        for row in range(len(x)):
            if x[row].sum() > 0:
                out[row] = x[row] * 2
        return out

    x = np.tile(X, (10, 1))
    before = misses("plans")[0]
    assert_same(vl.jit(fn, device=device)(x), fn(x))
    assert misses("plans")[0] - before < 15


def test_a_host_call_warns_once_for_each_line():
    def fn(x):
        for _ in range(3):
            x = np.sort(np.fft.fft(x).real, axis=0)
        return np.median(x) if x.sum() else x

    fast = vl.jit(fn, device="reference")
    with warnings.catch_warnings(record=True, action="always") as caught:
        fast(X), fast(X + 1)
    line = inspect.getsourcelines(fn)[1]
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, line + 2), (__file__, line + 3)]
    assert all(HOST in str(each.message) and "Fix:" in str(each.message) for each in caught)


def test_a_caught_refusal_is_no_answer():
    def fn(x):
        try:
            scale = float(x.std())
        except Exception:
            scale = 1.0
        return x / scale

    assert_same(vl.jit(fn)(X), fn(X))
    for refusing in (vl.jit(fn, strict=True), lambda x: vl.trace(fn, x)):
        with pytest.raises(vl.VyrelabError, match="float"):
            refusing(X)


@pytest.mark.parametrize(
    "statement",
    [
        "x.sort(axis=0)",
        "v = x[1:]; v *= 2; v[:, 2].sort()",
        "np.random.default_rng(0).shuffle(x)",
        "scipy.ndimage.uniform_filter(x + 1, 3, output=x)",
        "np.nextafter(x, 9, out=x)",
        "np.putmask(x, x > 0, 7)",
        "x[x > 0] = np.sort(x[x > 0])",
        "b = x[:, x[0] > 0]; x[:, x[0] > 0] = b[::-1]",
        "z = np.zeros(6, complex); z[1:] = x[0, 1:]; z *= 1j; w = z[::2]; w += 1; x[0] = z.imag + z.real",
        "z = x + 0j; z.imag = x.T; x[...] = abs(z)",
    ],
)
def test_the_hosts_writes_are_kept(device, statement):
    exec(f"def fn(x):\n {statement}\n return x + 1", scope := dict(globals()))
    ours, theirs = X.copy(), X.copy()
    assert_same([vl.jit(scope["fn"], device=device)(ours), ours], [scope["fn"](theirs), theirs])


def test_foreign_code_cannot_write_unseen():
    def fn(x):
        x.__array__()[0] = 1

    with pytest.raises(ValueError, match="read-only"):
        vl.jit(fn)(X.copy())


def test_captured_arrays_and_complex_arguments_are_written(device):
    total = np.zeros(6, np.float32)

    def fn(z, x):
        z *= 1j
        np.add(total, x.sum(0), out=total)
        total[0] = x.max()
        return z.real + total

    z, fast = X + 2j, vl.jit(fn, device=device)
    assert_same(fast(z, X), np.r_[X.max(), X.sum(0)[1:]] - 2 + 0 * X)
    assert_same([z, total], [(X + 2j) * 1j, np.r_[X.max(), X.sum(0)[1:]]])
    fast.record(z, X)
    assert_same(z, (X + 2j) * 1j)


def test_arrays_of_text_pass_through():
    fast = vl.jit(lambda names, x: x[names == "b"].sum() + x[0])
    for names in (np.array(list("abcabc")), np.array(list("bbbccc"))):
        assert_same(fast(names, X), X[names == "b"].sum() + X[0])


class Model:
    def __init__(self):
        self.w, self.losses, self.last = np.zeros(6, np.float32), [], None

    def step(self, x):
        error = x @ self.w - 1
        self.w = self.w - 0.05 * (x.T @ error)
        self.losses.append((error**2).mean())
        self.last = error[1:3]


def test_what_outlives_the_call_holds_its_value(device):
    ours, theirs = Model(), Model()
    fast = vl.jit(ours.step, device=device)
    for _ in range(6):
        before = misses("plans", "pipelines")
        fast(X), theirs.step(X)
    assert misses("plans", "pipelines") == before
    assert_same([ours.w, ours.losses, ours.last], [theirs.w, theirs.losses, theirs.last])
    assert isinstance(ours.w, vl.DeviceArray)
    assert (f"{ours.losses[-1]:.3f}", float(ours.w.sum())) == (
        f"{theirs.losses[-1]:.3f}",
        pytest.approx(theirs.w.sum()),
    )


def test_lists_and_dicts_that_are_passed_change_as_they_would(device):
    def fn(state, history, x):
        state["w"] = state["w"] - x
        state["n"] += 1
        del state["old"]
        history.append(x.sum())

    ours, theirs = (({"w": X, "n": 0, "old": 1, "same": X}, [X]) for _ in range(2))
    untouched = copy.deepcopy(ours)
    vl.jit(fn, device=device).record(*ours, X)
    assert_same(ours, untouched)
    vl.jit(fn, device=device)(*ours, X), fn(*theirs, X)
    assert_same(ours, theirs)
    assert (ours[0]["same"] is X, type(ours[0]["w"]), type(ours[1][1])) == (True, np.ndarray, np.float32)


def test_record_leaves_a_list_of_numbers_unchanged_too():
    history = [1.0]
    vl.jit(lambda x, log: log.append(x.sum())).record(X, history)
    assert history == [1.0]


def test_a_list_of_numbers_is_appended_to_on_a_warm_cache_too():
    fast, logs = vl.jit(lambda x, log: log.append(1) or x + 1), ([], [])
    for log in logs:
        fast(X, log)
    assert logs == ([1], [1])


def test_an_object_of_any_class_can_be_returned(device):
    @dataclasses.dataclass
    class Fit:
        mean: np.ndarray
        rest: np.ndarray

    fit = vl.jit(lambda x: Fit(x.mean(0), x[x > 0]), device=device)(X)
    assert_same([fit.mean, fit.rest, fit.rest * 2], [X.mean(0), X[X > 0], X[X > 0] * 2])


def test_a_failure_loses_nothing_that_came_before(device):
    state, x = types.SimpleNamespace(u=None), X.copy()

    def fn(x):
        state.u = x * 2
        x += 1
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        vl.jit(fn, device=device)(x)
    assert_same([state.u, x], [X * 2, X + 1])


def test_numpys_errors_come_as_numpys(device):
    for fn, kind in [
        (lambda x: np.linalg.inv(x * 0), np.linalg.LinAlgError),
        (lambda x: x + x[:2], ValueError),
        (lambda x: bool(x > 0), ValueError),
        (lambda x: x[x > 99].max(), ValueError),
        (lambda x: np.bincount(x[0].astype(int) - 9, minlength=20), ValueError),
        (lambda x: np.add.at(x, x[0].astype(int) + 9, 1), IndexError),
        (lambda x: x.__setitem__(x > 0, x[0]), ValueError),
    ]:
        with pytest.raises(kind):
            vl.jit(fn, device=device)(X.copy())


def test_bincount_past_its_minlength_is_longer(device):
    fast = vl.jit(lambda labels: np.bincount(labels, minlength=3) * 2, device=device)
    assert fast.record(np.array([0, 1, 1])).breaks.empty
    for labels in ([0, 1, 1], [0, 7, 1], [2, 2, 2]):
        assert_same(fast(np.array(labels)), np.bincount(labels, minlength=3) * 2)


def in_a_helper(x, xp):
    import numpy as local

    class Grid:
        def __init__(self, n):
            self.cells = xp.ones(n, "f")

    out, grid, rows = make_zeros((2, 6), "f"), Grid(6), [local.empty(6, "f") for _ in range(2)]
    out[0], grid.cells[1:], rows[1][:] = x[0], x[1, 1:], x[2]
    return out + grid.cells + rows[1] + X.T[np.argmax(x, 1), 0] * isinstance(x, np.ndarray)


def test_new_arrays_are_traced_however_numpy_was_imported():
    assert_same(vl.jit(lambda x: in_a_helper(x, np), strict=True)(X), in_a_helper(X, np))


def test_numpy_is_unchanged_for_other_threads_and_afterwards():
    seen, makers = [], []

    def fn(x):
        makers.append(lambda: np.zeros(3))
        thread = threading.Thread(target=lambda: seen.append(type(makers[0]())))
        thread.start()
        thread.join()
        return x + 1

    vl.jit(fn)(X)
    assert [*seen, type(makers[0]())] == [np.ndarray] * 2


def test_rewritten_code_keeps_pythons_meaning():
    class Base:
        def scale(self, *, by=2):
            return by

    def fn(x, *rest, **named):
        @dataclasses.dataclass
        class Child(Base):
            gain: int

            def scale(self, **options):
                return super().scale(**options) * self.gain

        def counted():
            try:
                yield from sorted({k: k[::-1] for k in named}.values(), key=len)
            finally:
                log.append(locals().keys() == {"named", "log"})

        log = []
        with np.errstate(all="ignore"), pytest.raises(KeyError):
            named[1:2, ...] if False else named["missing"]
        match rest:
            case (first, *_):
                log += counted()
        return x * Child(*rest).scale(by=first), log

    assert_same(vl.jit(fn)(X, 3, ab=1), fn(X, 3, ab=1))


def test_an_argument_that_is_also_captured_shows_its_writes(device):
    model = types.SimpleNamespace(u=X.copy())

    def fn(u):
        u *= 2
        return u[1:] + model.u[:-1]

    assert_same(vl.jit(fn, device=device)(model.u), 2 * (X[1:] + X[:-1]))


def test_a_loop_too_long_for_one_graph_runs_in_stretches_that_share_plans(monkeypatch):
    def fn(x):
        for _ in range(1000):
            x = np.sin(x) * 1.1 + 0.01
        return x

    vl.jit(fn)  # which imports these
    for module in ("vyrelab.jit.breaks", "vyrelab.frontend.numpy.recorder"):
        monkeypatch.setattr(sys.modules[module], "MOST_TRACED", 200)
    monkeypatch.setattr(sys.modules["vyrelab.jit.breaks"], "LATER_STRETCH", 50)
    with pytest.warns(vl.VyrelabWarning, match="VL132_LONG_TRACE"):
        run = vl.jit(fn).record(X)
    assert_same(run.result, fn(X), rtol=1e-4)
    assert len(run.plans) <= 4
    with pytest.raises(vl.VyrelabError, match="passed 200 operations"):
        vl.trace(fn, X)


@functools.singledispatch
def by_type(x):
    return x * 3


@by_type.register
def _(x: np.ndarray):
    return x * 2


def matched(x):
    match x, x.sum():
        case np.ndarray(ndim=2) as found, np.floating():
            return found * 2
    return x * 3


def scaled_by_two(fn):
    @functools.wraps(fn)
    def wrapper(*args):
        return fn(*args, scale=2)

    return wrapper


@pytest.mark.parametrize(
    "fn",
    [
        by_type,
        matched,
        scaled_by_two(lambda x, scale: x * scale),
        lambda x: x * (type(x) is np.ndarray) + (type(x[0, 0]) is np.float32),
        lambda x: [(x > c).sum() for c in dict.fromkeys(np.unique(np.rint(x)), 0)],
        lambda x: x * {0: 1, 1: 2}[x[0].argmax() % 2],
        lambda x: x * len(f"{x[0]=} {x.max()} {[x[0, 0]]}") * x.flags.c_contiguous,
        lambda x: (np.average(x[x > 0], weights=x.T[x > 0]), x[x > 0] @ x.T[x > 0]),
    ],
)
def test_a_stand_in_passes_for_an_array(fn):
    assert_same(vl.jit(fn)(X), fn(X))


@pytest.mark.parametrize(
    "statement",
    [
        "z = np.fft.fft(x); re = z.real; z *= 2; z.imag *= 3; re[0] = 1; x[...] = re + z.imag",
        "x.view()[0] = 5",
        "x.conj()[0] = 5; x.conjugate()[1] = 6; np.conj(x)[2] = 7",
        "x[0] = x.ravel('K')[3:9] + x.T[::-1].flatten('K')[:6] + np.ravel(x[1:, ::2], 'K')[:6]",
        "x[0] = x.ravel('A')[3:9] + x.T.flatten('A')[:6] + x[1:].reshape(6, 5, order='A')[:, 1]",
        "a = np.zeros((6, 6), 'f', order='F'); a.T.reshape(-1)[:6] = x[0]; x[...] = a",
        "scipy.linalg.blas.sscal(2.0, x.ravel())",
        "x.ravel()[:] = 0",
        "y = x.reshape(-1); y -= 1",
        "x[::2, 1].reshape(3, 1)[:] = 7",
    ],
)
@pytest.mark.parametrize("layout", [np.copy, np.asfortranarray, lambda x: np.tile(x, 2)[:, :6]], ids=["C", "F", "part"])
def test_views_and_copies_are_numpys(statement, layout):
    exec(f"def fn(x):\n {statement}\n return x + 1", scope := dict(globals()))
    ours, theirs = layout(X), layout(X)
    assert_same([vl.jit(scope["fn"])(ours), ours], [scope["fn"](theirs), theirs], rtol=1e-4)


@pytest.mark.parametrize(
    "statement", ["np.nditer(x, op_flags=['readwrite'])", "np.ma.array(x)[0] = 1", "x.T.reshape(-1)[0] = 1"]
)
def test_a_write_that_cannot_be_followed_is_refused(statement):
    exec(f"def fn(x):\n {statement}", scope := dict(globals()))
    with pytest.raises(ValueError, match="read-only"):
        vl.jit(scope["fn"])(np.asfortranarray(X))


@pytest.mark.parametrize("made", [lambda x: x.T * 2, lambda x: np.broadcast_to(x.T, (2, 6, 6))])
def test_a_memory_order_that_is_not_known_gets_a_warning(made):
    with pytest.warns(vl.VyrelabWarning, match="order in memory"):
        vl.jit(lambda x: made(x).ravel("K"))(X)


def test_views_that_outlive_the_call_still_share_memory(device):
    state = types.SimpleNamespace()

    def start(x):
        state.u = x * 1
        state.inner = state.u[1:]

    vl.jit(start, device=device)(X)
    state.inner += 1
    assert_same(state.u, np.r_[X[:1], X[1:] + 1])


def test_an_argument_that_changes_under_another_name_is_warned_of():
    w = X.copy()

    def fn(a):
        y = a * 2
        w[:] = 0
        return y

    with pytest.warns(vl.VyrelabWarning, match="another name"):
        assert_same(vl.jit(fn)(w), X * 2)


def test_record_leaves_an_object_unchanged():
    model = Model()
    vl.jit(Model.step).record(model, X)
    assert (model.losses, model.w.any()) == ([], False)


def test_a_pure_function_leaves_values_too():
    history = []
    fast = vl.jit(lambda x: history.append(x * 2) or x + 1, pure=True)
    assert_same([fast(X), fast(X), history], [X + 1, X + 1, [X * 2]])
