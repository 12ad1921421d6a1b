import types
import warnings
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import vyrelab as vl

X = np.arange(12, dtype=np.float32)
GAIN = 2.0


def misses(cache):
    return vl.cache_info().misses.get(cache, 0)


def test_a_trace_is_reused_for_the_same_shapes_and_types(device):
    fast = vl.jit(lambda x: x + x, device=device)
    before = misses("traces")
    for array in (X, X + 1, X.reshape(3, 4), X.astype(np.int32), X.copy()):
        np.testing.assert_array_equal(fast(array), 2 * array)
    assert (misses("traces") - before, fast.last_device) == (3, device)


def test_a_changed_scalar_is_never_stale(device):
    fast = vl.jit(lambda n, by=1: np.copysign(n, by) * by, device=device)
    for by in (1, 2, 2.0, 2.5, True, 0.0, -0.0, np.float32(3), np.array(4, np.float32), np.array(5, np.float32)):
        np.testing.assert_array_equal(fast(X, by=by), np.copysign(X, by) * by)
    assert np.signbit(vl.jit(np.copysign, device=device)(X, -0.0)).all()


def helper(x):
    return x * GAIN


def test_nothing_captured_is_ever_stale(device, monkeypatch):
    @dataclass
    class Layer:
        weights: np.ndarray

        def __call__(self, x):
            return x * self.weights

    layer, settings, space, offset = Layer(X.copy()), {"scale": [1]}, types.SimpleNamespace(shift=0), 1

    def fn(x):
        return helper(layer(x)) * settings["scale"][0] + offset + space.shift

    fast = vl.jit(fn, device=device)
    changes = [lambda: monkeypatch.setitem(globals(), "GAIN", 3.0), lambda: layer.weights.fill(4)]
    for change in [*changes, lambda: settings["scale"].insert(0, 5), lambda: setattr(space, "shift", 6), None]:
        np.testing.assert_array_equal(fast(X), fn(X))
        offset = offset if change else 9
        change and change()
        np.testing.assert_array_equal(fast(X), fn(X))


def test_structures_go_in_and_come_out(device):
    pair = namedtuple("Pair", "low high")
    result = vl.jit(lambda p, *, more: {"p": pair(p["a"].min(), [more[1] + 1]), "n": 3}, device=device)(
        {"a": X}, more=(0, X)
    )
    assert (result["p"].low, type(result["p"].low), result["n"]) == (0, np.float32, 3)
    np.testing.assert_array_equal(result["p"].high[0], X + 1)


def test_float64_is_narrowed_with_one_warning(device):
    fast = vl.jit(lambda a, b: a + b, device=device)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(2):
            assert fast(X.astype(float), X.astype(float)).dtype == np.float32
    assert [(each.category, each.filename) for each in caught] == [(vl.VyrelabWarning, __file__)]


def step(a, b):
    a += 1
    b *= 2
    return a + 0


@pytest.mark.parametrize(
    "views",
    [lambda m: (m, m), lambda m: (m[1:], m[:-1]), lambda m: (m[::2], m[::-3]), lambda m: (m.reshape(3, 4).T, m[5:7])],
)
def test_writes_into_overlapping_arguments(device, views):
    ours, theirs = X.copy(), X.copy()
    np.testing.assert_array_equal(vl.jit(step, device=device)(*views(ours)), step(*views(theirs)))
    np.testing.assert_array_equal(ours, theirs)


def test_writes_into_device_arrays(device):
    array = vl.to_device(X, device)
    vl.jit(step)(array, array)
    np.testing.assert_array_equal(np.asarray(array), (X + 1) * 2)


@pytest.mark.filterwarnings("ignore:float64")
def test_a_write_loses_nothing_else(device):
    def first(x):
        x[0] = 1

    wide = np.full(3, 0.1)
    vl.jit(first, device=device)(wide)
    assert wide.tolist() == [1, 0.1, 0.1]
    with pytest.raises(ValueError, match="not a writeable"):
        vl.jit(first, device=device)(np.broadcast_to(X, (2, 12)))


def test_results_share_no_memory(device):
    a, b, c = vl.jit(lambda x: (y := x + 1, y.copy(), x.copy()), device=device)(X)
    assert not any(np.shares_memory(*pair) for pair in [(a, b), (c, X)])


def test_one_jit_inside_another_is_one_graph(device):
    inner = vl.jit(np.exp)
    assert [node.name for node in vl.jit(lambda x: inner(x) + 1, device=device).plan(X).graph.nodes] == [
        "exp_0",
        "add_1",
    ]


def test_an_unrolled_loop_compiles_its_shader_once(adapter):
    def smooth(x):
        for _ in range(20):
            x = np.roll(x, 1) * 0.4375
        return x

    before = misses("pipelines")
    np.testing.assert_allclose(vl.jit(smooth, device=adapter, rules="none")(X), smooth(X), rtol=1e-5)
    assert misses("pipelines") - before == 1


def test_work_too_large_goes_to_the_reference_unless_the_device_was_named(adapter, monkeypatch):
    small = vl.device(adapter, limits=vl.Limits(binding_bytes=1 << 16))
    big = np.ones(1 << 15, np.float32)
    with pytest.raises(ValueError, match="131,072 bytes, and a buffer holds 65,536"):
        vl.jit(np.sum, device=small)(big)
    monkeypatch.delenv("VYRELAB_DEVICE", raising=False)
    monkeypatch.setattr("vyrelab.runtime.devices._adapters", lambda _: (small,))
    fast = vl.jit(np.sum)
    with pytest.warns(vl.VyrelabWarning, match="a buffer holds 65,536"):
        assert fast(big) == 1 << 15
    assert fast.last_device.kind == "reference"


def test_settings_in_objects_are_never_stale(device):
    class Model:
        gain = 1

        def forward(self, x):
            return x * self.gain

        @vl.jit(device=device)
        def apply(self, x):
            return self.forward(x)

    model, settings = Model(), types.SimpleNamespace(optimiser=types.SimpleNamespace(rate=1))
    scaled = vl.jit(lambda x, given: x * given.optimiser.rate, device=device)
    for gain in (1, 2):
        Model.gain = settings.optimiser.rate = gain
        np.testing.assert_array_equal([model.apply(X), scaled(X, settings)], [X * gain] * 2)
    assert model.apply.plan(X).dispatch_count == 1


def test_one_graph_refuses_to_rebind_the_callers_state_and_loses_nothing():
    def replace_item(state, x):
        state["w"] = state["w"] - x

    def replace_attribute(state, x):
        state.w = state.w - x

    space = types.SimpleNamespace(w=X)
    for fn, state in [(replace_item, {"w": X}), (replace_attribute, space)]:
        with pytest.raises(vl.VyrelabError, match="replaces"):
            vl.trace(fn, state, X)
    assert space.w is X


def test_a_device_array_is_a_number_only_by_downloading(device):
    array = vl.to_device(X, device)
    assert (bool(vl.jit(lambda x: (x < 0).any())(array)), float(vl.jit(np.sum)(array)), len(array)) == (False, 66, 12)
    with pytest.raises(ValueError, match="not one number"):
        bool(array)


def test_what_would_silently_differ_from_numpy_is_flagged():
    with pytest.raises(TypeError, match="Series"):
        vl.jit(np.mean)(pd.Series(X))
