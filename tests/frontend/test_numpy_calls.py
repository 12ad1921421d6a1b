"""Each supported call against NumPy itself."""

import re
from pathlib import Path

import numpy as np
import pytest

import vyrelab as vl
from vyrelab.frontend.numpy import supported_calls
from vyrelab.frontend.numpy.elementwise import UFUNCS
from vyrelab.ir.trees import leaves

INF, NAN = np.inf, np.nan
SIZES = [
    0,
    1e-20,
    1e-7,
    1e-3,
    0.1,
    0.26,
    0.5,
    0.999,
    1,
    1.001,
    1.5,
    2,
    2.5,
    3,
    7,
    31,
    44,
    88,
    100,
    9000,
    1e7,
    1e20,
    3e37,
]
EDGES = {
    "f": np.array([*SIZES, *(-np.float32(size) for size in SIZES), INF, -INF, NAN], np.float32),
    "i": np.array([0, 1, 2, 3, 7, 8, 31, 32, 33, 1000, 2**31 - 1, -1, -2, -7, -8, -1000, -(2**31)], np.int32),
    "u": np.array([0, 1, 2, 3, 7, 31, 32, 33, 1000, 2**31, 2**32 - 1], np.uint32),
    "b": np.array([False, True]),
}


pytestmark = pytest.mark.filterwarnings("ignore:float64")


def narrow(array):
    array = np.asarray(array)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def assert_same(found, expected, label="", atol=1e-5):
    for actual, right in zip(leaves(found), leaves(expected), strict=True):
        actual, right = np.asarray(actual), narrow(right)
        assert (actual.dtype, actual.shape) == (right.dtype, right.shape), label
        if right.dtype.kind == "f":
            np.testing.assert_allclose(actual, right, rtol=1e-4, atol=atol, err_msg=label)
        else:
            np.testing.assert_array_equal(actual, right, err_msg=label)


@pytest.mark.parametrize("kind", "fiub")
@pytest.mark.parametrize("arity", [1, 2])
def test_every_ufunc_at_the_edges_of_its_domain(device, kind, arity):
    arrays = [np.ascontiguousarray(each.ravel()) for each in np.meshgrid(*[EDGES[kind]] * arity)]
    expected = {}
    with np.errstate(all="ignore"):
        for ufunc in (each for each in UFUNCS if each.nin == arity):
            operands = [arrays[0], np.abs(arrays[1]) % 64] if ufunc is np.power and kind == "i" else arrays
            if ufunc is np.reciprocal and kind != "f":  # NumPy's answer for 0 depends on the processor
                operands = [arrays[0][1:]]
            try:
                result = ufunc(*operands)
            except TypeError:
                continue
            if result.dtype == np.float64:  # which runs as float32
                result = ufunc(*(operand.astype(np.float32) for operand in operands))
            expected[ufunc] = operands, narrow(result)
    assert len(expected) > 10
    found = vl.jit(lambda cases: [ufunc(*operands) for ufunc, operands in cases], device=device)(
        [(ufunc, operands) for ufunc, (operands, _) in expected.items()]
    )
    failures = []
    for actual, (ufunc, (operands, right)) in zip(found, expected.items(), strict=True):
        assert actual.dtype == right.dtype, ufunc
        with np.errstate(all="ignore"):
            # Far tighter than the promised atol, so that sin(x) / x is right too. Subnormals may be flushed.
            wrong = (
                ~np.isclose(actual, right, max(1e-4, float(np.finfo(right.dtype).eps)), 2e-38, equal_nan=True)
                if right.dtype.kind == "f"
                else actual != right
            )
        if ufunc in (np.sin, np.cos, np.tan, np.logaddexp):
            wrong &= ~np.isclose(actual, right, 1e-4, 1e-6)
        failures += [
            (ufunc.__name__, *(x[k] for x in operands), actual[k], right[k]) for k in np.flatnonzero(wrong)[:4]
        ]
    assert not failures, "\n".join(map(str, failures))


random = np.random.default_rng(0)
X, Y = random.standard_normal((2, 4, 6, 5)).astype(np.float32)
N = random.integers(-4, 4, (4, 6, 5)).astype(np.int32)
TABLE = random.standard_normal(8)

EXPRESSIONS = """
x * 2 + 1; 2**x; x**3 + x**-1; abs(x) ** 0.5; n**2; x // 0.3; x % -0.7; n // 3 + n % -3; divmod(n, 3); n / 2; n << 2
~n; -n; n * 0.5; (x > 0) & ~(y > 0); (x > 0) + (y > 0); (x > 0) * 3; n > 2**40; n.astype(np.uint32) > -1
n.astype(np.uint32) > n; n.astype(np.uint32) + n; x * np.float64(2); x + TABLE[:5]; x + [1, 2, 3, 4, 5]
np.where(x > 0, x, 0); np.where(n, 1, 2.5); np.clip(x, -1, y); x.clip(min=0); n.clip(-1, 1); x.round(1)
(x * 9).astype(np.int32); x.astype(bool); np.nan_to_num(x / (x > 0)); np.isclose(x, x + 1e-7)
np.add(n, n, dtype=np.float32); x.sum(); x.sum(0); x.sum((0, 2), keepdims=True); x.prod(-1); n.prod(1); x.min(1)
np.amax(n, (1, 2)); (x > 0).sum(1); x.mean(1); n.mean(); x.var(2, ddof=1); x.std((0, 1)); (x > 1).any(1); n.all(0)
(x > 0).max(0); x[:, :1].sum(1); x.argmax(); n.argmin(1); n.argmax(2, keepdims=True); (x > 1).argmax(0)
np.sqrt(x).argmin(1); x.sum(()); x[0, 0, 0].sum(); x.sum(1, where=y > 0); x.max(initial=9); np.add.reduce(x)
np.maximum.accumulate(x, 1); np.count_nonzero(n, 1); np.ptp(x, 0); np.linalg.norm(x); np.linalg.norm(x, axis=1)
np.linalg.norm(x, 1, 2); np.linalg.norm(x, np.inf, 0); np.linalg.norm(x, 3, 1); np.linalg.norm(x[0], 1)
np.linalg.norm(x, np.inf, (2, 0)); np.linalg.norm(n, 0, 1); np.linalg.norm(x[0], "fro"); x.trace(); x.cumsum()
n.cumsum(1); np.cumprod(x, 0); (x > 0).cumsum(-1); x[:0].sum(0); x[:, :0].mean(1); x[:0] + 1; x[:0].cumsum(1); x.T
x.transpose(1, 0, 2) + 1; x.reshape(8, -1); x.T.reshape(-1) * 2; x.reshape((5, 24), order="F"); x.mT.ravel()
x.flatten(); x[1]; x[-1, ::2, 1:]; x[..., None, ::-2]; x[1, 2, 3]; x[::-1, 5:1:-1].sum(1); x[None].squeeze()
np.moveaxis(x, 0, -1); np.broadcast_to(x[:, :1], (2, 4, 3, 5)); np.flip(x); np.flip(x, 1); np.roll(x, 7)
np.roll(x, (1, -2), (0, 2)); np.rot90(x); np.tile(x[0], (2, 1, 3)); x.repeat(2, 1); np.repeat(x, [1, 0, 2, 1], 0)
x.diagonal(1); np.split(x, 2); np.diff(x, 2, 1); np.lib.stride_tricks.sliding_window_view(x, 3, 1).mean(-1)
np.triu(x); np.tril(x[0], -1); np.triu(n[0, 0], 1); np.pad(x, 1)
np.pad(x[0], ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4))); np.pad(x, 2, "edge"); np.pad(x, 7, "wrap")
np.pad(x[0], 13, "reflect"); np.pad(x[:1], 9, "symmetric"); np.pad(x[:1], 1, "reflect"); x.sum().max(0)
np.pad(x, 3, "reflect"); np.pad(x, 4, mode="symmetric"); np.pad(x[:0], 1); np.concatenate([x, y[:1], x[:0], n])
np.concatenate([x + k for k in range(19)], 2); np.concatenate((x, y), None); np.stack([x, y], -1)
np.vstack([x[0, 0], y[0]]); np.hstack([x, y]); np.hstack([x[0, 0], 1.0]); np.dstack([x[0], y[0]])
np.column_stack([x[0, :, 0], y[0]]); np.stack(list(x)); x[n[0, 0]]; x[:, n[0]]; x[n[0], :, n[1]]; x[1, :, n[0, 0]]
x[:, n[0, 0], n[1, 1]]; x[[0, -1]]; x[..., [1, 1]]; x[n[0, 0, 0]]; x[np.array([True, False, True, True])]; x[X > 0]
x[None, n[0, 0], ..., 2]; np.take(x, n); x.take(n[0] * 9, 1, mode="wrap"); np.take(x, n * 50, mode="clip")
np.take_along_axis(x, n, 2); np.asarray(TABLE, like=n)[n]; np.exp(x)[n[0]].sum(0); x[[]]; x[:1][n[0, 0] % 1]
np.broadcast_to(x[0], (4, 6, 5))[n[0, 0]]; x[x > 0].sum(); (y[x > 0] ** 2).mean(); np.outer(x[0, 0], y[0])
np.subtract.outer(x[0], y[0, 0]); x[0, 0] @ y[0, 0]; x @ y[0, 0]; x[0, :, 0] @ y; x @ y.mT; n @ n.mT
np.dot(x, y[0].T); x[0].dot(2); np.inner(x[0], y[0]); np.vdot(x, y); (x > 0) @ (y > 0).mT; x[..., :1] @ y[:, :1]
X @ y.mT; x[..., :0] @ y[:, :0]; np.zeros_like(x); np.ones_like(n, dtype=float); np.full_like(x, 3, shape=(2,))
np.zeros(3, like=x); np.full((2, 5), x[0, 0], like=x); np.ones((2, 2), np.int32, like=x)
np.array([x[0], y[1]], like=x); x + np.zeros(5); x; np.r_[0, x[0, 0], 2.5]; np.c_[x[0], n[0, :, 0]]; x.imag
x[x > 0].max(); n[x > 0].min(); x[x > 0].std(ddof=1); x[x > 0].argmax(); x[y[:, :, 0] > 0].argmin(0); n[n > 0].prod()
x[y[:, :, 0] > 0].argmax(); np.ptp(x[y[:, 0, 0] < 0], 0); x[y[..., 0] > 0].sum(1).max(); x[y[..., 0] > 0, 2].var()
np.linalg.norm(x[n > 0]); np.count_nonzero(n[x > 0]); (x[n > 0] > 0).any(); x[y[..., 0] > 0][:, 1:].mean(0)
x[1, y[0] > 0].sum(); x[n > 0].astype(np.int8).sum(); x[n > 9].sum(); x[n > 9].max(initial=-5)
x[:1, :1][n[0] * 0, n[1] * 0]
x[n[0], n[0]]; np.bincount(n.ravel() + 4, minlength=9); np.bincount(abs(n).ravel(), x.ravel(), 5); TABLE[n]
"""
CASES = [case.strip() for case in re.split(r"[;\n]", EXPRESSIONS) if case.strip()]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("case", CASES)
def test_expression(device, case):
    fn = eval(f"lambda x, y, n: {case}")
    assert_same(vl.jit(fn, device=device, strict=True)(X, Y, N), fn(X, Y, N), case)


STATEMENTS = [
    "x += y; n *= 2",
    "x[1:3, ::2] = y[:2, 1::2]",
    "x[..., ::-2] *= 2; r = x.sum()",
    "x[1:] += x[:-1]",
    "x[...] = x[::-1] * 2",
    "v = x[1].T; x[1, 2] = 7; v[0] = 9; r = v + 0",
    "v = x.reshape(-1); v[::7] = 0",
    "v = x.T.reshape(-1); v[::7] = 0; r = v",
    "t = x[0, 0, 0]; x[0, 0, 0] = x[1, 1, 1]; x[1, 1, 1] = t",
    "c = x.copy(); x.fill(2); r = c, x",
    "x[x > 0] = 0; n[n < 0] += 10",
    "x[y > 0] = y[y > 0] * 2",
    "x[X[:, 0, 0] > 0] = y[0]",
    "n[0] = x[0] * 5",
    "x[X > 0] += y[X > 0]; y[X[:, 0, 0] > 0] *= 2; n[X > 99] = n[X > 99]",
    "s = x[n > 0]; t = s; s += 1; x[n > 0] = t",
    "t = np.zeros((), np.float32, like=x); r = t; t += x.sum()",
    "r = x[y[:, 0, 0] > -9].mean(axis=0), np.sum(x[y > 0]), x.sum(0, np.float32), round(x.max(), 1)",
    "np.exp(y, out=x); np.add(y, 1, out=y, where=n > 0); np.copyto(n, 1, where=x > 1)",
    "r = np.zeros_like(x)\nfor k in range(4): r[k] = x[k] * k",
    "s = x.sum(); t = s; s += 1; r = s, t",
    "r = np.zeros(5, like=x); np.sum(x, (0, 1), out=r); r = {'a': r, 'b': [r * 2, x[0]]}",
    "x[:0] += 1; x[0, :0] *= y[0, :0]",
    "x[n[0, 0]] = y[0, 0]; y[:, n[0, 0], n[1, 0]] = x[:, 0]; n[[0, 0, 1], 2] = [[1], [2], [3]]",
    "x[n[0, 0]] += 1; y[np.arange(4), n[:, 0, 0]] -= x[:, 0]; x.T[::-1][n[1, 1]] = 3",
    "x.reshape(-1)[n.ravel()] = y.ravel(); np.put(y, [3, 3, 9], x[0, 0, :3]); np.put_along_axis(n, n[..., :2], 7, 2)",
    "np.add.at(x, n[0], y[0, 0]); np.maximum.at(y, (n[0], n[1]), 0.5); np.subtract.at(n, (0, 0, abs(n)), n)",
    "r = np.ones(3, np.int64); np.multiply.at(r, n % 3, 1 + (n > 2)); np.bitwise_xor.at(r, n % 2, n)",
    "r = np.zeros(8, bool); np.logical_or.at(r, n, x > 2); np.add.at(x, 1, 2); np.minimum.at(n, [1, 1], n[:2])",
    "r = np.zeros(8, np.float32); np.add.at(r, n, x)",
    "x[:, y[0] > 0] = 0; x[y[..., 0] > 0, 1] = 5; y[1, n[0] > 0] *= 2; x[..., n[0, 0] > 0] = y.max()",
    "x[n < 9] = y.ravel()[::-1]; y[X > 0] = np.arange((X > 0).sum())",
    "np.fill_diagonal(x[0], 1); np.fill_diagonal(y[1].T, x[0, 0]); np.fill_diagonal(n[0], [1, 2])",
    "k = x[:, 0, 0].argmax(); v = x[k]; v += 1; x[k][0] = 3; x[:, 1] *= 2; y[k] += 1; r = v + 0",
    "k = x[:, 0, 0].argmax(); t = x[k]; x[k] = x[k - 1]; x[k - 1] = t",
    "r = np.zeros((4, 5), np.float32); r[x[:, 0, 0].argmax()][1:] = y[0, 0, 1:]",
    "r = np.empty((40, 5), np.float32); r[0] = x[0, 0]\nfor k in range(1, 40): r[k] = r[k - 1][::-1] + y[k % 4, 0]",
    "r = x.reshape(24, 5)\nfor k in range(20): r[k, 1:] = r[k, :-1]; r[k + 1] += r[k].sum() / 9; r[:, k % 5] /= 2",
    "r = np.eye(5, dtype='f'); v = r[1:]; r[2] = x[0, 0]; v *= 2; r = r, v",
    "r = np.array([[x.sum(), 1], [0, y[0, 0, 0]]], 'f'); r[0] = 2",
    "r = np.ndarray((2, 5), 'f'); r[:] = 3; np.add(r[0], x[0, 0], out=r[1]); np.asarray(x)[0] = 1",
    "x.shape = -1,; x[::2] = 0; x.shape = y.shape",
    "x[n[0, 0, 0], 9:] += 1; r = np.eye(6, 5, dtype='f'); s = y[0] > 0; r[s] = (x[0] + 1)[s]",
    "x[:0] = 1; x[2] = y[None, None, 0]",
]


@pytest.mark.parametrize("statements", STATEMENTS)
def test_writes(device, statements):
    scope = {"np": np, "X": X}
    exec("def fn(x, y, n):\n r = ()\n " + statements.replace("\n", "\n ") + "\n return r", scope)
    ours, theirs = ([X.copy(), Y.copy(), N.copy()] for _ in range(2))
    assert_same([vl.jit(scope["fn"], device=device, strict=True)(*ours), ours], [scope["fn"](*theirs), theirs])


def branch(x):
    return x if x.sum() > 0 else -x


def into_plain(x):
    TABLE[0] = x.sum()


def add_into_plain(x):
    np.add(X, x, out=X)


@pytest.mark.parametrize(
    ("fn", "kind", "words"),
    [
        (branch, TypeError, r"(?s)cannot branch.*if x.sum\(\) > 0.*np.where"),
        (into_plain, TypeError, r"(?s)plain array.*TABLE\[0\] = x.sum"),
        (add_into_plain, TypeError, r"(?s)out=X.*Pass that array as an argument"),
        (lambda x: np.sort(x), NotImplementedError, r"(?s)np.sort cannot.*test_numpy_calls.py:\d+"),
        (lambda x: np.fft.fft(x), NotImplementedError, "np.fft.fft cannot"),
        (lambda x: np.nextafter(x, x), NotImplementedError, "np.nextafter cannot"),
        (lambda x: x.nonzero(), NotImplementedError, "nonzero cannot"),
        (lambda x: x[x > 0], NotImplementedError, "depends on data"),
        (lambda x: x[x > 0] + x[x < 0], NotImplementedError, "depends on data"),
        (lambda x: x.astype(np.complex64), NotImplementedError, "complex64"),
        (lambda x: float(x.sum()), TypeError, "plain array or number"),
        (lambda x: x + x.T, ValueError, "broadcast"),
        (lambda x: x[9], IndexError, "out of bounds"),
        (lambda x: x[[9]], IndexError, "out of range"),
        (lambda x: x.sum(3), ValueError, "axis 3"),
        (lambda x: x[:0].max(), ValueError, "no elements"),
        (lambda x: x.astype(np.int32) + 2**40, ValueError, "does not fit"),
        (lambda x: np.add(x, 1, out=x.astype(np.int32)), TypeError, "cannot be written"),
        (lambda x: setattr(x, "dtype", int), TypeError, "Setting .dtype"),
        (lambda x: x[: x.argmax()], TypeError, "cannot set a shape, a slice"),
        (lambda x: x.copy("C", 1), TypeError, "with these arguments"),
        (lambda x: object(), TypeError, "cannot return"),
    ],
)
def test_refusals_name_the_cause_the_line_and_the_fix(fn, kind, words):
    with pytest.raises(vl.VyrelabError, match=words) as caught:
        vl.trace(fn, X)
    assert isinstance(caught.value, kind)
    assert caught.value.fix


def test_an_index_out_of_range_is_an_error_even_when_it_is_data(device):
    pick = vl.jit(lambda x, at: x[at] + 1, device=device)
    x = np.arange(5, dtype=np.float32)
    for bad in (5, -6):
        with pytest.raises(IndexError, match="out of range"):
            pick(x, np.array([0, bad], np.int32))
    with pytest.raises(IndexError, match="out of range"):
        np.asarray(vl.jit(np.negative)(pick(vl.to_device(x, device), np.array([0, 7], np.int32))))
    with pytest.raises(IndexError, match="out of range"):
        pick(x[:1], np.array([0, 1], np.int32))
    assert pick(x, np.array([-5, 4], np.int32)).tolist() == [1, 5]


def test_the_docs_list_exactly_the_supported_calls():
    page = (Path(__file__).parents[2] / "docs" / "numpy.md").read_text(encoding="utf-8")
    rows = [f"| {topic} | {', '.join(f'`{name}`' for name in names)} |" for topic, names in supported_calls().items()]
    assert "\n".join(rows) in page, "docs/numpy.md should hold:\n" + "\n".join(rows)
