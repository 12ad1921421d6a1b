"""Under jit a function gives what it would give without, whatever changes between calls."""

import collections
import contextlib
import enum
import functools
import time
import types
import typing
from collections.abc import Callable
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.random import random
from numpy.typing import NDArray

import vyrelab as vl
from tests.running import misses
from vyrelab.runtime.opening import backend_of

X = np.arange(1, 13, dtype=np.float32)
RATE = [1]
CALLS = 0


def is_rerun(fast):
    return "rerun on every call" in repr(fast)


class ReadsInInit:
    def __init__(self):
        self.rate = RATE[0]


class ReadsInGetitem:
    def __getitem__(self, _key):
        return RATE[0]


class Pair(NamedTuple):
    first: float
    second: float


class PairWithProperty(NamedTuple):
    first: float

    @property
    def rate(self):
        return RATE[0]


class Slider:
    _value = 1
    value = property(lambda self: self._value)


def of_attribute(holder, name):
    return (lambda x: x * getattr(holder, name)), functools.partial(setattr, holder, name)


def of_a_module_passed_to_a_helper():
    settings = types.ModuleType("settings")
    settings.dt = 1

    def helper(x, given):
        return x * given.dt

    return (lambda x: helper(x, settings)), functools.partial(setattr, settings, "dt")


def of_a_slider():
    slider = Slider()
    return (lambda x: x * slider.value), functools.partial(setattr, slider, "_value")


def of_a_method():
    class Model:
        cfg = types.SimpleNamespace(dt=1)

        def step(self, x):
            return x * self.cfg.dt

    return Model().step, functools.partial(setattr, Model.cfg, "dt")


def of_a_user_dict():
    table = collections.UserDict(rate=1)
    return (lambda x: x * table["rate"]), functools.partial(table.__setitem__, "rate")


def of_a_sparse_matrix():
    matrix = scipy.sparse.eye_array(12, dtype=np.float32).tocsr()
    return (lambda x: x @ matrix.toarray()), matrix.data.fill


def of_renamed_columns():
    frame = pd.DataFrame({"rate": [1], "other": [5]})
    return (lambda x: x * int(frame["rate"].iloc[0])), lambda _: setattr(frame, "columns", ["other", "rate"])


def of_a_read_only_view():
    owner = np.ones(12, np.float32)
    view = np.broadcast_to(owner, (12,))
    return (lambda x: x * view), owner.fill


def of_a_function_attribute():
    def scaled(x):
        return x * scaled.rate

    scaled.rate = 1
    return scaled, functools.partial(setattr, scaled, "rate")


def of_a_long_chain():
    last = chain = {"rate": 1}
    for _ in range(2000):
        chain = {"next": chain}

    def fn(x):
        link = chain
        while "next" in link:
            link = link["next"]
        return x * link["rate"]

    return fn, functools.partial(last.__setitem__, "rate")


def of_the_global(fn):
    return fn, functools.partial(RATE.__setitem__, 0)


GETITEM, WITH_PROPERTY = ReadsInGetitem(), PairWithProperty(0)
HIDDEN = np.frompyfunc(lambda _: RATE[0], 1, 1)
SETTINGS = {
    **{
        name[3:]: make
        for name, make in list(globals().items())
        if name.startswith("of_") and make.__code__.co_argcount == 0
    },
    "getattr": lambda: of_attribute(Slider(), "_value"),
    "init": lambda: of_the_global(lambda x: x * ReadsInInit().rate),
    "getitem": lambda: of_the_global(lambda x: x * GETITEM[0]),
    "named tuple": lambda: of_the_global(lambda x: x * WITH_PROPERTY.rate),
    "frompyfunc": lambda: of_the_global(lambda x: x * HIDDEN(0)),
    "inner function": lambda: of_the_global(lambda x: sum(x * RATE[0] for _ in range(1))),
    "partial": lambda: of_the_global(functools.partial(lambda rate, x: x * rate[0], RATE)),
    "another jit": lambda: of_the_global(functools.partial(lambda f, x: f(x), vl.jit(lambda x: x * RATE[0]))),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_a_changed_setting_is_seen(device, name):
    RATE[0] = 1
    fn, change = SETTINGS[name]()
    fast = vl.jit(fn, device=device)
    np.testing.assert_array_equal([fast(X), fast(X)], [X, X])
    change(5)
    np.testing.assert_array_equal(fast(X), 5 * X)


def test_random_numbers_are_drawn_on_every_call(device):
    def walk(p, generator):
        return p + generator.choice(np.array([-1, 1], np.float32), size=p.shape)

    fast, ours, theirs = vl.jit(walk, device=device), np.random.default_rng(0), np.random.default_rng(0)
    p = q = np.zeros(50, np.float32)
    p, q = fast(p, ours), walk(q, theirs)
    before = misses("plans", "pipelines")
    for _ in range(20):
        p, q = fast(p, ours), walk(q, theirs)
    np.testing.assert_array_equal(p, q)
    assert misses("plans", "pipelines") == before
    assert repr(fast) == "<jit of walk, rerun on every call as it reaches an object of type Generator>"


def by_import(x):
    from numpy import random

    return x + random.random()


@pytest.mark.parametrize(
    "fn",
    [lambda x: x + np.random.random(), lambda x: x + random(), by_import, lambda x: x + time.perf_counter_ns() % 9973],
)
def test_chance_and_the_clock_are_not_frozen(fn):
    fast = vl.jit(fn, device="reference")
    assert len({float(fast(X)[0]) for _ in range(5)}) > 1


def counting(x):
    global CALLS
    CALLS += 1
    return x * CALLS


def test_side_effects_happen_on_every_call(device, capsys):
    history, first = [], CALLS
    for fn in (counting, lambda x: history.append(1) or x + 1, lambda x: print("step") or x + 1):
        fast = vl.jit(fn, device=device)
        last = [fast(X) for _ in range(3)][-1]
        np.testing.assert_array_equal(last, X * CALLS if fn is counting else X + 1)
    assert (CALLS - first, history, capsys.readouterr().out) == (3, [1, 1, 1], "step\n" * 3)


def test_overlapping_arguments_do_not_run_the_python_twice(device):
    log = types.SimpleNamespace(calls=0)

    def shift(left, right):
        log.calls += 1
        left += right

    found, expected = X.copy(), X.copy()
    vl.jit(shift, device=device)(found[1:], found[:-1])
    assert log.calls == 1
    shift(expected[1:], expected[:-1])
    np.testing.assert_array_equal(found, expected)


def test_changing_numbers_become_data(device):
    def fn(x, n, rate, count):
        y = np.where(x > rate, x**rate, x / rate) - 0.5
        return (
            y.mean(axis=0) * rate,
            (n * count) % (count + 1),
            np.cumsum(x * rate),
            x[:0] * rate,
            n.astype(np.uint32) + count,
        )

    fast, x, n = vl.jit(fn, device=device), X.reshape(3, 4), np.arange(-3, 9, dtype=np.int32)
    for step in range(8):
        if step == 1:
            before = misses("plans", "pipelines")
        arguments = x, n, 1.1 + step / 7, 3 + step
        for found, expected in zip(fast(*arguments), fn(*arguments), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-5)
    assert misses("plans", "pipelines") == before


def test_numbers_that_became_data_keep_their_bits(device):
    fast = vl.jit(lambda x, by: np.copysign(x, by) * by, device=device)
    for by in (1.5, 2.5, -0.0, 0.0, np.inf, np.nan, 1.5):
        np.testing.assert_array_equal(
            np.signbit(fast(X, by)) | np.isnan(by), np.signbit(np.copysign(X, by) * by) | np.isnan(by)
        )
        np.testing.assert_array_equal(fast(X, by), np.copysign(X, by) * by)


def test_the_plan_of_a_call_has_the_numbers_and_the_arrays_of_that_call(device):
    table = X.copy()
    fast = vl.jit(lambda x, rate: x * rate + table, device=device)
    for rate in (1.5, 2.5, 3.5):
        table += 1
        fast(X, rate)
        plan = fast.plan(X, rate)
        np.testing.assert_array_equal(*plan.run(X, device=device).values(), X * rate + table)
        assert plan is fast.plan(X, rate)


def test_a_counter_that_is_never_read_plans_nothing(device):
    class Simulation:
        steps = 0

        def step(self, x):
            return x * 0.5

    simulation = Simulation()
    fast = vl.jit(simulation.step, device=device)
    fast(X)
    before = misses("plans")
    for simulation.steps in range(5):
        fast(X)
    assert misses("plans") == before


@pytest.mark.parametrize("read_only", [False, True])
def test_unchanged_weights_are_uploaded_once(adapter, read_only, monkeypatch):
    model = types.SimpleNamespace(weights=np.ones((300, 12), np.float32), gain=1.5)
    model.weights.flags.writeable = not read_only
    if read_only:
        monkeypatch.setattr("xxhash.xxh3_128_intdigest", lambda _: pytest.fail("It was hashed."))
    fast, x = vl.jit(lambda x: x @ model.weights.T * model.gain), vl.to_device(X, adapter)
    for model.gain in (1.5, 2.5):
        fast(x)
    before = backend_of(adapter).uploaded_bytes
    for model.gain in (3.5, 4.5):
        np.testing.assert_allclose(fast(x), np.full(300, X.sum() * model.gain))
    assert backend_of(adapter).uploaded_bytes - before < 100


@pytest.mark.parametrize("workload", vl.workloads.ALL)
def test_plain_functions_are_traced_once(workload):
    table, pair, options = X.copy(), Pair(1, 2), {"axes": [0], "kind": np.float32, "act": np.tanh}

    def fn(*arrays):
        first = workload(*arrays)
        first = first[0] if isinstance(first, tuple) else first
        return options["act"](first).astype(options["kind"]) * table[0] + max(pair) + np.linalg.norm(arrays[0])

    fast, arrays = vl.jit(fn, device="reference"), vl.workloads.inputs(workload, 64)
    before = misses("traces")[0]
    fast(*arrays), fast(*arrays)
    assert (misses("traces")[0] - before, is_rerun(fast)) == (1, False)


def test_pure_is_a_promise_that_once_is_enough():
    calls, mode = [], enum.Enum("Mode", "double triple")

    @vl.jit(pure=True, device="reference")
    def fast(x, chosen):
        calls.append(chosen)
        return x * (chosen.value + 1)

    results = [fast(X, chosen)[0] for chosen in (mode.double, mode.triple, mode.double)]
    assert (results, calls) == ([2, 3, 2], [mode.double, mode.triple])


@pytest.mark.parametrize("kind", [pd.DataFrame, np.matrix, np.ma.array])
def test_what_is_no_plain_array_is_refused_on_a_warm_cache_too(kind):
    fast, array = vl.jit(lambda v: v.sum(), device="reference"), X.reshape(3, 4)
    fast(array)
    with pytest.warns(PendingDeprecationWarning) if kind is np.matrix else contextlib.nullcontext():
        other = kind(array)
    with pytest.raises(TypeError, match="plain array"):
        fast(other)


def test_arrays_that_have_changed_or_gone_are_not_kept(adapter):
    weights, backend, held = np.ones(1 << 16, np.float32), backend_of(adapter), []
    fast = vl.jit(lambda x, frozen: x.sum() * weights + frozen, device=adapter)
    for turn in range(30):
        weights[0], frozen = turn, weights.copy()
        frozen.flags.writeable = False
        fast(X, frozen)
        held.append(backend.allocated_bytes)
    assert held[-1] - held[5] < 3 * weights.nbytes


def test_equal_keys_of_two_types_are_two_traces():
    fast = vl.jit(lambda table: [value * key for key, value in table.items()])
    assert [fast({key: np.int8([1])})[0].dtype.kind for key in (1, True, np.float32(1))] == ["i", "i", "f"]


class Box(Generic[TypeVar("T")]):
    pass


@pytest.mark.parametrize(
    "hint",
    [
        Any,
        NDArray,
        NDArray[np.float32],
        np.ndarray | None,
        Callable[[int], float],
        tuple[Any, ...],
        Literal["a"],
        Box[int],
    ],
    ids=str,
)
def test_annotations_are_plain_unless_they_name_a_class_of_the_users(hint):
    def outer(x):
        def inner(y: hint) -> typing.Any:
            return y + 1

        return inner(x)

    assert bool(vl.jit(outer, device="reference").record(np.ones(3, np.float32)).why_rerun) == (hint == Box[int])
