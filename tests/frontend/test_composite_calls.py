"""The calls that are written with other calls, against NumPy itself."""

import re

import numpy as np
import pytest
import scipy.special

import vyrelab as vl
from vyrelab.ir.trees import leaves

pytestmark = pytest.mark.filterwarnings("ignore:float64", "ignore::RuntimeWarning")

random = np.random.default_rng(0)
X, Y = random.standard_normal((2, 4, 6, 5))
N = random.integers(-4, 4, (4, 6, 5)).astype(np.int32)
G = np.where(N > 1, np.nan, X)  # with gaps, and a row that is all gap
G[1, 2] = np.nan
T = np.array([-1.5, -0.7, 0.1, 0.3, 1.1, 2.0])
INF, NAN = np.inf, np.nan

EXPRESSIONS = """
einsum("ijk,ilk->ijl", x, y); einsum("ijk,ijk", x, Y); einsum("ba,cA", x[0], n[1]); einsum("...j,j", x, y[0, 0])
einsum("i...k,...k->k...", x, y[:1, :1]); einsum("iji->ij", x[..., :4]); einsum("ii", n[0, :5]); einsum("ijk->kj", n)
einsum(x, [0, 27, ...], y[0], [27, 1], [..., 1, 0]); einsum(x[0], [30, 2]); einsum("i,", x[0, 0], 2.0)
einsum("ij,kj,kl,ml->im", x[0], y[0], x[1], y[1], optimize=True); einsum("i,i,i,j->", *x[0, :4], optimize="optimal")
einsum("ij,kj,k", x[0], y[0], t, optimize=["einsum_path", (0, 1), (0, 1)]); einsum("ijk,ijk->j", x > 1, y > 0)
einsum("ij,kj,kl", x[0, :0], y[0], y[1]); einsum("ij,ik", x[0, :0], y[0, :0]); einsum("ij,ij->i", x[0, :, :1], y[0])
einsum("ijk->", n.astype(np.int8) * 30); einsum("ijk,ijk->i", n, n, dtype=np.int64); einsum("", x[0, 0, 0])
einsum("i,i", *n[0, :2].astype(np.float16))
tensordot(x, y.T, ([2, 1], [0, 1])); tensordot(x[0], n[0, 0], 0); tensordot(X, y[0]); tensordot(x, t, (1, -1))
tensordot(x[:0], y[:0], (0, 0)); dot(x, y.mT); inner(n, n); dot(x[0, 0], 2.0); dot(x[0], Y.mT)
vecdot(x, y[0]); vecdot(n, x, axis=1); vecdot(t, t)
matmul(*[n[0, :5].astype(np.int8) * 30] * 2, dtype=np.int32)
[linalg.matrix_power(n[:, :5], k) for k in (1, 2, 7)]; block([[x[0], n[0]], [Y[0], y[1]]]); block([t, 1, 2.5])
block([[t], [T]]); block([[[x[0]]], [[y[0]]]]); n.view(np.uint32); (n * 0 + 0x40490FDB).view(np.float32)
clip(x, -1, 1, y * 1); nan_to_num(g * 1, copy=False); nan_to_num(g, True, 2.0)
softmax(x); softmax(g, 1); log_softmax(x, -1); logsumexp(x); logsumexp(n, (0, 2)); logsumexp(g, 2, keepdims=True)
logsumexp(where(n > 2, x, -INF), 2); logsumexp(where(n > 2, INF, x), 1)
kron(x[0], n[0, :2]); kron([1, 2], x[:2, :2]); kron(x[0], 2); kron(x[0, :0] > 0, y[0] > 0)
cross(x[..., :3], y[0, :, 2:]); cross([0, 0, 1], n[..., :3]); cross(x[:3], y[1:], axis=0)
cross(x[0, :3], y[0, :5, :3], axisa=0, axisc=0); diag(x[0], 1); diag(g[0, 0]); diag(n[0, 0], -2); diag(t[:0], 1)
diagflat(x[0, :2] > 0, 1); append(x, y[0]); append(n, X, 1); append([], n[0, 0, 0]); append(t, 1)
[convolve(x.ravel(), y[0, 0, :4], mode) for mode in MODES]; [convolve([1, 2], n[0, 0], mode) for mode in MODES]
[correlate(t[:4], X[0, :, 0], mode) for mode in MODES]; [correlate(t, [INF, 1, 2], mode) for mode in MODES]
convolve(n[0, 0] > 0, n[0, 1] > 0); convolve(t, 2); correlate(t, t); convolve(*n[0, :2].astype(np.float16), "same")
gradient(x); gradient(n, 0.5, axis=(0, 2), edge_order=2); gradient(x[0], T, 2); gradient(x, t, axis=1, edge_order=2)
gradient(g, np.arange(6), axis=1); gradient(t[:2], t[:2]); gradient(T, t[0]); gradient(x[:0], axis=1)
gradient(g[0, 0], n[0, 0] * 0 + np.arange(5, 0, -1)); gradient(n[0, 0].astype(np.uint8), np.uint8([9, 7, 4, 3, 0]))
trapezoid(x); trapezoid(n, dx=0.1, axis=0); trapezoid(X, t, axis=1); trapezoid(x, y, axis=-2); trapezoid(x > 0)
trapezoid(x[:1], axis=0); trapezoid(t[:0]); trapezoid(t, T)
interp(x, T, T**2); interp(g, t, y[0, :, 0], -9, NAN); interp(0.2, T, t); interp(n, [-3, 0, 0, 2], [1, 2, 5, 3])
interp(g, t[:1], [3], right=t[1]); interp(x * 3, T, t, period=-2.5); interp(x * 3, t, T, period=2.5)
interp(x[:0], T, T); interp(n / 2, [-2, -1, 0, 1], [INF, 1, -INF, -INF]); interp(t, t, g[0, :, 0])
searchsorted(T, g); t.searchsorted(x, "right"); searchsorted(t, 0.2); searchsorted(t[:0], x); searchsorted(T, x[:0])
[searchsorted(append(t, [INF, NAN, NAN]), g / (n != 0), side) for side in SIDES]
searchsorted(-t, x, sorter=[5, 4, 3, 2, 1, 0]); searchsorted(T, x, sorter=n[0, :, 0] * 0 + np.arange(6))
searchsorted([False, True], n > 0); searchsorted(np.arange(-3, 3), n, "right"); T.searchsorted(n > 0)
digitize(g, T); digitize(n, [2, 0, -3], True); digitize(x, t[::-1]); digitize(X, t, right=True); digitize(x, [])
histogram(x); histogram(g, 7, (-1, 1)); histogram(g, T); histogram(n, [-3, 0, 0, 2]); histogram(x, t, density=True)
histogram(n, 7); histogram(n, 4, (-2, 2), weights=n); histogram(X, 5, weights=y); histogram(x[:0], 3)
histogram(t[:1], 2); histogram(x, 4, (t[0], 1)); histogram(n > 0, 2, (0, 1)); histogram(n, 1, weights=n.astype(np.int8))
meshgrid(t, n[0, 0]); meshgrid(t, [1, 2], x[0, :2], indexing="ij"); meshgrid(t, T[:0], t, sparse=True); meshgrid(t)
broadcast_arrays(x, n[0, :, :1], 1); select([x > 1, y[0] > 0], [x, n], -1); select([n > 0, X > 0], [1, 2.5])
select([X > 0], [n > 0], y[0]); select(x > 0, y); polyval([1, -2, 3], x); polyval(t, 2); polyval(n[0, 0], n)
polyval([], t); polyval(np.poly1d(T), g); sinc(g); sinc(n); sinc(x[:0])
average(x); average(n, 1, returned=True); average(x, 1, T**2, True); average(n, weights=n * n); average(X, 0, y * y)
average(x, (2, 0), abs(y[:, 0].T), keepdims=True); average(x[x > 0]); average(x > 0, 1, range(6))
cov(x[0]); cov(t); cov(t, T**2, bias=True); cov(n[0], y[0], False, ddof=2); cov(x[0, :, :1]); cov(x[0, :0])
cov(x[0], fweights=[1, 2, 0, 1, 3]); cov(x[0], fweights=abs(n[0, 0]), aweights=abs(y[0, 0])); cov(t, dtype=np.float32)
corrcoef(x[0]); corrcoef(T**3, t); corrcoef(n[0], rowvar=False); corrcoef(t); corrcoef(g[0])
allclose(x, x + 1e-9); allclose(g, g); allclose(g, G, equal_nan=True); allclose(n, 0, atol=4); allclose(x[:0], 1)
array_equal(n, N); array_equal(x, x[0]); array_equal(g, g); array_equal(g, g, True); array_equal(n > 0, n)
nansum(g); nansum(g, 2, where=y > 0, initial=1); nanprod(g, -1, keepdims=True); nansum(n > 0); nansum(g[:0], 0)
nanmin(g, 2); nanmax(g); nanmax(n, 0); nanmin(g, 2, initial=0, where=y > 0); nanmax(g, 2, initial=NAN); nanmean(g, 2)
nanmean(n); nanvar(g, 2, ddof=2); nanstd(g, (0, 1), keepdims=True); nanvar(n, 0, where=y > 0)
nanargmin(g); nanargmax(g, 1, keepdims=True); nanargmax(n, 1); nancumsum(g); nancumprod(g, 1); nancumsum(n, 0)
[f(g[y > 0]) for f in (nansum, nanprod, nanmean, nanstd, nanmin, nanargmax)]; nanmax(g[y > 9], initial=2)
"""
CASES = [case.strip() for case in re.split(r"[;\n]", EXPRESSIONS) if case.strip()]
NAMES = {name: getattr(np, name) for name in np.__all__} | {"np": np, "X": X, "Y": Y, "N": N, "G": G, "T": T}
NAMES |= {"INF": INF, "NAN": NAN, "MODES": ("full", "same", "valid"), "SIDES": ("left", "right")}
NAMES |= {name: getattr(scipy.special, name) for name in ("softmax", "log_softmax", "logsumexp")}
SINGLES, DOUBLES = [*(array.astype(np.float32) for array in (X, Y, G, T)), N], [X, Y, G, T, N]
STRIDE = 5  # an adapter gets one case in so many, unless the run is long: compiling takes most of the time


def function_of(case):
    return eval(f"lambda x, y, g, t, n: {case}", NAMES)


def assert_agrees(fn, arrays, device, float64=False):
    found = vl.jit(fn, device=device, strict=True, float64=float64)(*(array.copy() for array in arrays))
    for actual, right in zip(leaves(found), leaves(fn(*(array.copy() for array in arrays))), strict=True):
        actual, right = np.asarray(actual), np.asarray(right)
        assert actual.shape == right.shape
        assert actual.dtype == right.dtype or (not float64 and (actual.dtype, right.dtype) == (np.float32, np.float64))
        if right.dtype.kind == "f":
            rtol = 1e-12 if float64 and right.dtype == np.float64 else 1e-4
            np.testing.assert_allclose(actual, right, rtol=rtol, atol=rtol / 10)
        else:
            np.testing.assert_array_equal(actual, right)


@pytest.mark.parametrize("first", range(0, len(CASES), STRIDE))
def test_expressions_on_an_adapter(adapter, long, first):
    for case in CASES[first : first + (STRIDE if long else 1)]:
        assert_agrees(function_of(case), SINGLES, adapter)
        if long or first % STRIDE**2 == 0:
            assert_agrees(function_of(case), DOUBLES, adapter, float64=True)


@pytest.mark.parametrize("case", CASES)
def test_expression(case):
    for arrays, float64 in (SINGLES, False), (SINGLES, True), (DOUBLES, True):
        assert_agrees(function_of(case), arrays, "reference", float64)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64])
def test_a_plain_float64_table_is_searched_exactly(device, dtype):
    table = np.array([-INF, -1e300, -0.5, 0, 0.1, 0.7, 1, 1 + 1e-12, 3 - 1e-12, 255, 255.5, 2**24 + 1, 1e300, NAN])
    near = np.float32([0, 0.1, 0.7, 1, 3, 255, 2**24, INF, -INF, NAN])
    whole = np.array([0, 1, 2, 3, 255, 2**24, 2**24 + 1, 2**24 + 2, 2**63 - 1, -1, -(2**63)])
    data = np.sort((near if dtype == np.float32 else whole).astype(dtype))

    def fn(data):
        places = [np.searchsorted(*pair, side) for pair in ((table, data), (data, table)) for side in ("left", "right")]
        return places, np.histogram(data, table[2:-2])[0]

    assert_agrees(fn, [data], device)


def test_values_on_the_edges_of_equal_bins_are_counted_as_in_numpy(device):
    tenths = (np.arange(-5, 110) / 10).astype(np.float32)
    assert_agrees(lambda x: [np.histogram(x, 100, (0, 10))[0], np.histogram(x, 57)[0]], [tenths], device)


@pytest.mark.parametrize(
    "statement",
    [
        'einsum("ii->i", x[0, :5])[...] += 1; r = einsum("ijk->kji", x); x[1] = 0',
        "r = diag(x[0]), diag(x[0, 0]), meshgrid(t, t), meshgrid(t, t, copy=False), broadcast_arrays(t, x[0].T)\n"
        "x *= 2; t *= 2",
        "r, _ = meshgrid(t, T); r[0] = 1; s = einsum('i,i', t, t); u = s; s += 1; r = r, u",
    ],
)
def test_views_and_copies_are_numpys(statement):
    names = dict(NAMES)
    exec("def fn(x, y, g, t, n):\n    " + statement.replace("\n", "\n    ") + "\n    return r, x", names)
    assert_agrees(names["fn"], SINGLES, "reference")


def test_a_chain_of_products_is_tiled_and_taken_in_a_good_order():
    thin, square = np.ones((512, 16), np.float32), np.ones((512, 512), np.float32)
    plan = vl.jit(lambda a, b: np.einsum("ij,jk,kl->il", a, a, b)).plan(square, thin)
    assert [group.kind for group in plan.groups] == ["MatmulEpilogue"] * 2
    assert all(16 in node.op.shape for node in plan.graph.nodes)


def test_the_graph_does_not_grow_with_taps_or_entries():
    x = np.ones(4096, np.float32)
    assert len(vl.trace(lambda x: np.convolve(x, x[:999], "same"), x).nodes) == 1
    assert len(vl.trace(lambda x: np.searchsorted(x, x), x).nodes) < 150


@pytest.mark.parametrize(
    "case",
    [
        *("nanargmin(g, 2)", "histogram(g)", "digitize(x, y[0, 0])", "histogram(x, -t)", "cov(t, aweights=t)"),
        *('einsum("ii", x[0])', 'einsum("ij,j", x[0], t)', 'einsum("...i->i", x)', "tensordot(x, y, 1)", "diag(x)"),
        *("gradient(x, 1, 2)", "gradient(t[:1])", "interp(x, t, t[1:])", "convolve(t, [])", "select([n], [x])"),
        *("average(x, weights=t)", "average(t, weights=t * 0)", "nanmin(g[:0])", "histogram(x, 0)"),
    ],
)
def test_what_numpy_refuses_is_refused(case):
    with pytest.raises((ValueError, TypeError, ZeroDivisionError)):
        function_of(case)(*SINGLES)
    with pytest.raises((ValueError, TypeError)):
        vl.jit(function_of(case), device="reference")(*SINGLES)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", ['histogram(x, "auto")', 'einsum("ij->j", x[0], order="F")', "interp(x, t, t * 1j)"])
def test_rare_options_go_to_the_host(case):
    with pytest.raises(vl.VyrelabError, match="cannot be traced"):
        vl.trace(function_of(case), *SINGLES)
    found = vl.jit(function_of(case), device="reference")(*SINGLES)
    np.testing.assert_allclose(leaves(found)[0], leaves(function_of(case)(*SINGLES))[0], rtol=1e-5)
