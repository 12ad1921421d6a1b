"""Integers are NumPy's, and float64 is kept or warned of."""

import inspect
import warnings

import numpy as np
import pytest

import vyrelab as vl
from tests.running import assert_same
from vyrelab import lang as k

TIMES, TABLE = np.arange(1700000000, 1700000004), np.linspace(0, 1, 4)


@pytest.mark.filterwarnings("ignore:float64")
@pytest.mark.parametrize(
    ("fn", "arrays"),
    [
        (lambda p, q: p * q // 1000, (np.array([120000]), np.array([30000]))),
        (lambda n: n**n, (np.array([11]),)),
        (lambda im: np.sqrt((im**2).sum() / im.size), (np.full((512, 512), 200, np.int32),)),
        (lambda im: (im.sum(), im.cumsum()[-1], im.prod(0)), (np.full((5, 70000), 250, np.uint8),)),
        (lambda x: x[x > 0].mean(), (np.full(100000, 50000, np.int32),)),
        (lambda x: np.round(x, -1), (np.int32([123456789, 1700000014, 15, 25, -15]),)),
        (lambda x: (x + 12582912.0) - 12582912.0, (np.float32([1.3, 2.5, 0.7]),)),
        (lambda x: np.bincount(x, minlength=2) * 2**40, (np.ones(9, np.uint8),)),
    ],
)
def test_no_digits_are_lost(device, fn, arrays):
    assert_same(vl.jit(fn, device=device)(*arrays), fn(*arrays))


def hidden(t):
    t = t + 0
    return np.diff(t / 1.0)


def captured(t):
    t = t.astype(np.float32)
    return t * TABLE


def made(t):
    out = np.zeros(4)
    out[1:] = t[1:]
    return out


@pytest.mark.parametrize("fn", [hidden, captured, made])
def test_hidden_float64_is_warned_of_once_with_its_line_and_the_option(fn):
    fast = vl.jit(fn)
    with warnings.catch_warnings(record=True, action="always") as caught:
        fast(TIMES), fast(TIMES + 1), fast(np.r_[TIMES[1:], 0].astype(np.int32))
    (message,) = (str(each.message) for each in caught)
    assert "float64=True" in message
    assert f"test_numbers.py:{inspect.getsourcelines(fn)[1] + 2}" in message


@pytest.mark.filterwarnings("ignore::vyrelab.VyrelabWarning")  # of an adapter that has no float64
@pytest.mark.parametrize("fn", [hidden, captured, made, lambda t: np.log(t * 1e50), lambda t: np.sin(t * 1e-9).mean()])
def test_float64_is_kept_when_asked_for(fn):
    found = vl.jit(fn, float64=True)(TIMES)
    assert found.dtype == np.float64
    np.testing.assert_allclose(found, fn(TIMES), rtol=1e-12)
    assert vl.trace(fn, TIMES, float64=True).outputs[0].dtype == "f64"


@pytest.mark.filterwarnings("ignore:float64")
@pytest.mark.parametrize("number", [1e50, 1e-60])
def test_float64_out_of_float32s_range_is_warned_of_on_a_warm_cache_too(number):
    fast = vl.jit(np.log)
    fast(np.ones(2))
    for call in (
        fast,
        vl.to_device,
        lambda a: vl.jit(lambda x: x * a)(TABLE[:2]),
        lambda a: vl.jit(np.add)(TABLE, a[1]),
    ):
        with pytest.warns(vl.VyrelabWarning, match="range"):
            call(np.array([1, number]))


@vl.kernel
def doubled(x: k.Read[k.i32], out: k.Write[k.i32]):
    out[k.invocation_id()] = 2 * x[k.invocation_id()]


def test_a_hand_written_kernel_takes_wide_integers_that_fit(device):
    def fn(x):
        out = np.zeros(x.shape, x.dtype)
        doubled(x, out)
        return out

    fast = vl.jit(fn, device=device)
    assert_same(fast(np.arange(-3, 3)), 2 * np.arange(-3, 3))
    with pytest.raises(ValueError, match="does not fit"):
        fast(np.arange(6) + 2**31)


@pytest.mark.filterwarnings("ignore:float64")
@pytest.mark.parametrize("given", [np.float32, np.float64])
@pytest.mark.parametrize("wanted", [np.float32, "float32", float, np.dtype(float), "its own"])
@pytest.mark.parametrize(
    "made", [lambda x: x, lambda x: x[1:], lambda x: x.astype(np.float32), lambda x: x.astype(float)]
)
def test_a_conversion_copies_where_numpys_does_though_float64_runs_as_float32(given, wanted, made):
    def centred(x):
        original = made(x)
        converted = np.asarray(original, original.dtype if str(wanted) == "its own" else wanted)
        converted -= converted.mean()
        return original * 1

    ours, numpys = np.array([[1, 2, 6]] * 2, given)
    np.testing.assert_allclose(vl.jit(centred, device="reference")(ours), centred(numpys), atol=1e-6)
    np.testing.assert_array_equal(ours, numpys)


@pytest.mark.filterwarnings("ignore:float64")
def test_the_bits_of_float64_are_refused_where_it_runs_as_float32():
    with pytest.raises(vl.VyrelabError, match="float64=True"):
        vl.jit(lambda x: (x * 2).view(np.int64))(np.ones(4))


def test_a_sequence_times_an_integer_scalar_is_repeated():
    def decoded(counts):
        return [k for k, count in enumerate(counts) for k in [k] * count], counts.max() * "ab", counts * [1, 2, 3]

    *repeated, product = vl.jit(decoded)(np.array([2, 0, 1]))
    assert (*repeated, product.tolist()) == ([0, 0, 2], "abab", [2, 0, 3])


def test_a_kernel_holds_only_a_few_of_the_long_routines_of_float64():
    def kepler(mean):
        anomaly = mean
        for _ in range(12):
            anomaly = anomaly - (anomaly - 0.3 * np.sin(anomaly) - mean) / (1 - 0.3 * np.cos(anomaly))
        return anomaly

    plans = [vl.jit(kepler, device="reference", float64=True).plan(np.ones(99, dtype)) for dtype in "fd"]
    assert [len(plan.groups) for plan in plans] == [1, 3]
