"""Device arrays take NumPy's operators, indexing and functions."""

import copy
import pickle

import numpy as np
import pytest

import vyrelab as vl
from tests.running import assert_same, misses
from vyrelab.ir.trees import leaves
from vyrelab.runtime.opening import backend_of

X = np.random.default_rng(0).standard_normal((4, 6)).astype(np.float32)
pytestmark = pytest.mark.filterwarnings("ignore::vyrelab.VyrelabWarning")


@pytest.mark.parametrize(
    "statements",
    [
        "r = 2 * a - X, X / a, -a, a @ a.T, a > 0, abs(a) ** 0.5, divmod(a, 2), np.float32(2) * a",
        "r = np.exp(a), a.sum(), a.mean(0), np.where(a > 0, a, 0), np.concatenate([a, X]), a.astype(np.uint8) * 0",
        "r = a[1], a[1, 2], a[::-1, 1::2].T, a[[0, 0]], a[a > 0], a[a[:, 0].argmax()], a.reshape(3, 8)[1], list(a)",
        "r = np.sort(a), np.linalg.svd(a)[1], np.median(a), np.split(a, 2), a.argsort()",
        "a += 1; a[0] = 5; a[:, 1] *= 2; a[a < 1] = 0; a[[1, 1], [2, 3]] = 7; np.add.at(a, [0, 0], 1); r = a",
        "v = a[1:]; v += 1; v[0][2] = 9; a.T[0] = 3; a[2] -= 1; r = v, v.reshape(-1)[::2]",
        "a[1:] += a[:-1]; c = a.copy(); np.exp(a, out=a); r = c, copy.deepcopy(a)",
        "s = a.sum(); t = s; s += 1; r = s, t",
        "a[0].sort(); a.view()[1] = 3; a[2].flat = 7; a[3].real = 1; r = a * len({v for v in (a > 0).sum(1)})",
        "r = a * round(a[0, 0] * 9) * (np.allclose(a, X) is True) * a.strides[0]",
    ],
)
def test_a_device_array_behaves_as_numpys(device, statements):
    ours, theirs = ({"np": np, "copy": copy, "X": X, "a": a} for a in (vl.to_device(X, device), X.copy()))
    exec(statements, ours), exec(statements, theirs)
    assert_same([ours["r"], ours["a"]], [theirs["r"], theirs["a"]], rtol=1e-4)
    assert all(isinstance(each, vl.DeviceArray | np.float32) for each in leaves(ours["r"]))


def test_what_needs_no_elements_downloads_none(adapter):
    a, backend = vl.to_device(X, adapter), backend_of(adapter)
    before = backend.uploaded_bytes, misses("pipelines")
    assert (np.shape(a), np.ndim(a[0]), a.T.shape, a.nbytes, np.result_type(a, 1)) == (
        (4, 6),
        1,
        (6, 4),
        96,
        np.float32,
    )
    assert (backend.uploaded_bytes, misses("pipelines")) == before


def test_views_are_arguments_like_any(device):
    def shift(left, right):
        left += right

    a, expected = vl.to_device(X, device), X.copy()
    fast = vl.jit(shift)
    for rows in (slice(0, 2), slice(1, 3), slice(0, 2)):
        fast(a[rows], a[2:]), shift(expected[rows], expected[2:])
    assert_same(a, expected)
    assert_same(list(vl.plan_fusion(vl.trace(np.exp, X[0])).run(a[1]).values()), [np.exp(expected[1])])


def test_a_changing_number_compiles_nothing(device):
    a = vl.to_device(X, device)
    for rate in (0.5, 1.5, 2.5, 3.5):
        before = misses("plans", "pipelines")
        assert_same(a * rate, X * rate)
    assert misses("plans", "pipelines") == before


def test_a_device_array_is_pickled_as_numpys_and_a_scalar_prints_as_a_number(device):
    a = vl.to_device(X, device)
    assert_same(pickle.loads(pickle.dumps(a[1])), X[1])
    assert (str(a.argmax()), f"{a.max():.2f}", a[0].tolist()) == (str(X.argmax()), f"{X.max():.2f}", X[0].tolist())


def test_float64_on_a_device_stays_float64():
    a = vl.to_device(np.array([1 + 1e-12]), float64=True)
    np.testing.assert_allclose((a - 1) * 1e12, [1], rtol=1e-3)


def test_a_read_only_argument_is_uploaded_once(adapter):
    weights, backend = np.ones((100, 6), np.float32), backend_of(adapter)
    weights.flags.writeable = False
    fast = vl.jit(lambda w, x: w @ x, device=adapter)
    fast(weights, X[0])
    before = backend.uploaded_bytes
    assert_same(fast(weights, X[1]), weights @ X[1])
    assert backend.uploaded_bytes - before < weights.nbytes
