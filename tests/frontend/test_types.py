"""Every type at its edge values, against NumPy: ufuncs, casts, reductions, scans and products."""

import itertools
import warnings
from contextlib import nullcontext

import numpy as np
import pytest
import scipy.special

import vyrelab as vl
from vyrelab.codegen.tiles import LARGE
from vyrelab.errors import UnsupportedError
from vyrelab.frontend.numpy.elementwise import SPECIAL, UFUNCS
from vyrelab.ir.types import DTYPES, F64
from vyrelab.runtime.devices import lacked_type

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TYPES = [dtype.numpy for dtype in DTYPES.values()]
FLOATS = [dtype for dtype in TYPES if dtype.kind == "f"]
ALL_UFUNCS = [*UFUNCS, *(getattr(scipy.special, name) for name in SPECIAL)]
RTOL = {2: 1e-3, 4: 1e-4, 8: 1e-12}  # by a float's size
ROUNDED_ONCE = {np.add, np.subtract, np.multiply, np.fmod, np.remainder, np.rint, np.floor, np.ceil, np.trunc}
EITHER_ZERO = {np.minimum, np.maximum, np.fmin, np.fmax}  # which of two zeros NumPy picks depends on the processor
each_type = pytest.mark.parametrize("dtype", TYPES, ids=str)
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.tiny, info.eps, 0.3, 0.5, 1 - info.epsneg, 1, 1 + info.eps, 1.5, 2, 2.5, 3, 11, 33, 255.5]
        sizes += [np.log(info.max) * 0.999, np.log(info.max) * 1.002, 0.5 / info.eps - 0.5, 1 / info.eps + 1]
        sizes += [np.sqrt(info.max) * 3, info.max / 8, np.inf, np.nan]
        negatives = sizes[:-1] if dtype == np.float16 else sizes  # NVIDIA drops the sign of a NaN as it unpacks it
        return np.concatenate([np.array(sizes, dtype), -np.array(negatives, dtype)])
    info = np.iinfo(dtype)
    sizes = [0, 1, 2, 3, 7, 10, 100, info.bits - 1, info.bits, info.max // 3, info.max - 1]
    sizes += [2**bits + step for bits in (7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, 0)]
    sizes += [2049, 65519, 65520, 2**24 + 1, 2**53 + 1, 2**62 + 2**38 + 1, 10**18]  # which floats round
    return np.array(sorted({n for size in sizes for n in (size, -size) if info.min <= n <= info.max}), dtype)


def pairs(left, right):
    return [each.ravel() for each in np.meshgrid(left, right)]


def faults(name, found, right, operands=(), rtol=None, signed_zeros=True):
    """A line for each of the first few wrong elements."""
    if (found.dtype, found.shape) != (right.dtype, right.shape):
        return [f"{name} gave {found.dtype}{found.shape}, not {right.dtype}{right.shape}"]
    agrees = found == right
    if right.dtype.kind == "f":
        flushed = np.finfo(right.dtype).smallest_subnormal if right.itemsize == 2 else np.finfo(right.dtype).tiny
        rtol = RTOL[right.itemsize] if rtol is None else rtol
        agrees = np.isclose(
            found.astype(float), right.astype(float), rtol, float(flushed) * (rtol > 0 or right.itemsize > 2)
        )
        agrees &= (np.signbit(found) == np.signbit(right)) | (not signed_zeros)
        agrees |= np.isnan(found) & np.isnan(right)
    return [
        f"{name}{tuple(each.flat[i].item() for each in operands)} gave {found.flat[i]}, not {right.flat[i]}"
        for i in np.flatnonzero(~agrees)[:4]
    ]


def refused_if_lacked(device, dtype):
    is_lacked = dtype == np.float64 and lacked_type([F64], device)
    return pytest.raises(UnsupportedError, match="float64 needs the feature") if is_lacked else nullcontext()


def check(device, calls, operands, float64=(), options=lambda _name: {}):
    """Run all `calls`, which are by name, as one function, or as two if some compute in float64.

    A device that lacks that type must refuse those: the ones that take or give it, and those named in `float64`.
    """
    rights = {name: np.asarray(call(*operands)) for name, call in calls.items()}
    takes_float64 = any(each.dtype == np.float64 for each in operands)
    wide = [name for name in calls if takes_float64 or name in float64 or rights[name].dtype == np.float64]
    lines = []
    for names in filter(None, ([name for name in calls if name not in wide], wide)):
        fast = vl.jit(
            lambda *arrays, names=names: [calls[name](*arrays) for name in names],
            device=device,
            float64=True,
            strict=True,
        )
        results = {}
        with refused_if_lacked(device, np.float64 if names is wide else np.float32):
            results = dict(zip(names, fast(*operands), strict=True))
        for name, found in results.items():
            shown = operands if all(each.shape == rights[name].shape for each in operands) else ()
            lines += faults(name, np.asarray(found), rights[name], shown, **options(name))
    assert not lines, "\n".join(lines)


@pytest.fixture
def affordable(device, long, dtype):
    """All of some calls, or every `nth` where each is compiled for the CPU. The types take turns."""

    def chosen(calls, nth=3):
        if long or device.kind != "software":
            return calls
        return dict(list(calls.items())[TYPES.index(dtype) % nth :: nth])

    return chosen


def loop_of(ufunc, dtype):
    try:
        return ufunc.resolve_dtypes((*[dtype] * ufunc.nin, None))
    except TypeError:
        return None


def defined(ufunc, dtype):
    """The ufunc, kept from the operands for which NumPy raises, or gives what the processor does."""
    if ufunc is np.power and dtype.kind == "i":
        return lambda a, b: ufunc(a, np.maximum(b, 0))
    if ufunc is np.reciprocal and dtype.kind != "f":
        return lambda a: ufunc(np.where(a == 0, ~a, a))
    return ufunc


@each_type
@pytest.mark.parametrize("arity", [1, 2])
def test_ufuncs(device, affordable, dtype, arity):
    ufuncs = {each.__name__: each for each in ALL_UFUNCS if each.nin == arity and loop_of(each, dtype)}
    operands = [edges(dtype)] if arity == 1 else pairs(edges(dtype), edges(dtype))
    operands = [np.resize(each, -(-each.size // 4) * 4) for each in operands]  # whole vectors compile sooner

    def options(name):
        return {"rtol": 0 if ufuncs[name] in ROUNDED_ONCE else None, "signed_zeros": ufuncs[name] not in EITHER_ZERO}

    calls, is_float = {name: defined(ufunc, dtype) for name, ufunc in ufuncs.items()}, dtype.kind == "f"
    own = {name: call for name, call in calls.items() if (loop_of(ufuncs[name], dtype)[0].kind == "f") == is_float}
    by_cast = {name: call for name, call in calls.items() if name not in own}  # and then a float's kernel
    calls = affordable(own, 1 if dtype.itemsize == 8 else 3) | affordable(by_cast, 12)
    check(device, calls, operands, [name for name in calls if loop_of(ufuncs[name], dtype)[0] == np.float64], options)


@each_type
def test_a_number_as_an_operand(device, long, dtype):
    """Drivers fold constants, and the emitter has short cuts for them."""
    values = edges(dtype)
    numbers = [0, 1, 7, *([-1, values[0], values[-1]] if dtype.kind == "i" else [values[-1]])]
    numbers = [0.0, -0.0, 1.0, 0.1, 4.0, np.inf] if dtype.kind == "f" else numbers
    ufuncs = [np.subtract, np.multiply, np.floor_divide, np.fmod, np.maximum, np.less]
    ufuncs += [np.divide] if dtype.kind == "f" else [np.left_shift, np.right_shift]
    if device.kind == "software" and not long:
        ufuncs, numbers = [ufuncs[0], ufuncs[-1]], numbers[::2]
    calls = {}
    for ufunc, n in itertools.product(ufuncs, numbers):
        if loop_of(ufunc, dtype):
            calls[f"{ufunc.__name__}(x, {n})"] = lambda x, ufunc=ufunc, n=n: ufunc(x, n)
            calls[f"{ufunc.__name__}({n}, x)"] = lambda x, ufunc=ufunc, n=n: ufunc(n, x)
    check(device, calls, [np.resize(values, 64)], options=lambda name: {"signed_zeros": "maximum" not in name})


@each_type
def test_a_number_that_changes_keeps_every_bit(device, dtype):
    """It reaches the kernel in a buffer from call to call, and as an immediate from row to row."""
    values = edges(dtype)

    def rows(x):
        out = np.zeros((values.size, 5), dtype)
        for row, value in enumerate(values):
            out[row] = np.where(x, value, out[row - 1])
        return out

    x, once = np.ones(5, bool), vl.jit(lambda x, n: np.where(x, n, dtype.type(1)), device=device, float64=True)
    with refused_if_lacked(device, dtype):
        lines = faults("rows", vl.jit(rows, device=device, float64=True)(x), rows(x), rtol=0)
        lines += faults("calls", np.array([once(x, n) for n in values.tolist()]), rows(x), rtol=0)
        assert not lines, "\n".join(lines)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "int64"])
def test_a_large_array_with_a_ragged_end(device, dtype):
    """Where a thread takes several vectors."""
    check(device, {"sum": lambda x: x[1:] + x[:-1]}, [(np.arange(LARGE + 4) % 251).astype(dtype)])


@each_type
def test_casts(device, affordable, dtype):
    values = edges(dtype)
    if dtype.kind == "f":  # and either side of where each narrower type rounds, or ends
        ties = np.array([2049, 2051, 65520, 2**-25, 3 * 2**-25, 2**24 + 1, 2**31, 2**32, 2**63, 2**64], float).astype(
            dtype
        )
        values = np.concatenate([values, ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    values = np.resize(values, values.size | 3)
    calls = {}
    for target in TYPES:
        fits = np.ones(values.size, bool)
        if dtype.kind == "f" and target.kind in "iu":  # what NumPy gives for the rest depends on the processor
            fits = np.array([np.iinfo(target).min - 1 < each < np.iinfo(target).max + 1 for each in values.tolist()])
        calls[f"astype {target}"] = lambda x, target=target, fits=fits: np.where(fits, x, x[0]).astype(target)
    check(device, calls if dtype == np.float64 else affordable(calls), [values], options=lambda _name: {"rtol": 0})


@each_type
def test_two_types_meet(device, affordable, dtype):
    calls, float64 = {}, set()
    for other, ufunc in itertools.product(TYPES, (np.add, np.less, np.equal)):
        name, column = f"{ufunc.__name__} {other}", np.resize(edges(other), (48, 1))
        calls[name] = lambda x, ufunc=ufunc, column=column: ufunc(x, column)
        float64 |= {name} if ufunc.resolve_dtypes((dtype, other, None))[0] == np.float64 else set()
    check(device, affordable(calls, 5), [np.resize(edges(dtype), 48)], float64, lambda _name: {"rtol": 0})


def samples(dtype, shape):
    """Edge values for integers. Floats are such that any order of summing them is exact."""
    random = np.random.default_rng(0)
    if dtype.kind != "f":
        return random.choice(edges(dtype), shape)
    values = random.choice([-2, -1, -0.5, 0.5, 1, 2], shape).astype(dtype)
    values[0, 1], values[1, 2], values[2, 3], values[3, 3] = np.nan, np.inf, -np.inf, 0
    return values


@each_type
def test_reductions_and_scans(device, affordable, dtype):
    calls = {
        "sum": lambda x: x.sum(1),
        "sum in its own type": lambda x: x.sum(0, dtype),
        "prod": lambda x: (x if dtype.kind == "f" else x | True).prod(0),
        "min": lambda x: x.min(1),
        "max": lambda x: x.max(0),
        "argmin": lambda x: x.argmin(0),
        "argmax": lambda x: x.argmax(1),
        "any": lambda x: x.any(0),
        "all": lambda x: x.all(1),
        "mean": lambda x: (x if dtype.kind == "f" else x >> 12).mean(1),  # whose sum float64 holds
        "std": lambda x: x.std(1),
        "cumsum": lambda x: x.cumsum(1),
        "cumprod": lambda x: x.cumprod(0, dtype),
    }
    check(device, affordable(calls), [samples(dtype, (7, 37))], options=lambda _name: {"signed_zeros": False})


@pytest.mark.parametrize("dtype", [each for each in TYPES if each.kind in "iu"], ids=str)
def test_a_long_sum_of_the_largest_numbers(device, dtype):
    """Short sums of narrow integers are taken in 32 bits, which these would overflow."""
    info = np.iinfo(dtype)
    check(device, {"sum": np.sum}, [np.full(70_001, info.min or info.max, dtype)])


def test_a_float16_total_rounds_once(device):
    calls = {"prod": np.prod, "sum": lambda x: x.sum(initial=1)}
    check(device, calls, [np.full(5000, 1.001, np.float16)])


@each_type
def test_products(device, dtype):
    calls = {"tiled": lambda x: x @ x.T, "by rows": lambda x: x @ x[-1]}
    check(device, calls, [samples(dtype, (19, 21))], options=lambda _name: {"signed_zeros": False})


FOLDABLE = """abs(x + big) - big; (x + big) - big; (x - big) + big; (big + x) - big; big - (big - x); -(-x - big) - big
((x + big) * 2) - 2 * big; (x + big) * 3; (x + big) / 4 - big / 4; (x + big) - x
x * huge * huge / huge; x * huge * (1 / huge) * 3; x / huge / huge * huge * huge; x * huge * huge * 0
x * 0.1 * 10; (x + y) - y; (x - y) + y; y - (y - x); (x + y) - (y + x * 0.5); (x + y).copy() - y"""


@each_float
def test_each_step_rounds_although_the_driver_could_fold_it(device, dtype):
    big, huge = 1.5 / float(np.finfo(dtype).eps), 2.0 ** (np.finfo(dtype).maxexp - 4)
    texts = [text.strip() for text in FOLDABLE.replace("\n", ";").split(";")]
    calls = {text: eval(f"lambda x, y: {text}", {"big": big, "huge": huge}) for text in texts}
    x = np.array([1.3, 2.5, 0.7, 3.5], dtype)
    assert calls["(x + big) - big"](x, None).tolist() == [1, 2, 1, 4]
    for text, call in calls.items():  # alone, as a shared value is hidden from the driver anyway
        check(device, {text: call}, [x, np.full(4, big, dtype)], options=lambda _name: {"rtol": 0})


@pytest.mark.parametrize("dtype", [each for each in TYPES if each.kind != "b"], ids=str)
def test_an_element_moves_only_its_own_bytes(dtype):
    x = np.ones(1 << 12, dtype)
    plan = vl.jit(lambda x: x * x + x, device="reference", float64=True).plan(x)
    assert plan.groups_frame()["bytes"].sum() == 2 * x.nbytes


@each_type
def test_arrays_come_back_from_the_device_as_they_went(device, dtype):
    with refused_if_lacked(device, dtype):
        for size in range(1, 6):
            values = edges(dtype)[-size:]
            assert np.asarray(vl.to_device(values, device, float64=True)).tobytes() == values.tobytes()


def test_float64_runs_on_the_default_device_or_says_why_not(adapter, monkeypatch):
    monkeypatch.delenv("VYRELAB_DEVICE", raising=False)
    fast, x = vl.jit(lambda x: x > 2.0**24, float64=True), 2**24 + np.arange(3)  # no array is a float64
    with warnings.catch_warnings(record=True, action="always") as caught:
        np.testing.assert_array_equal(fast(x), [False, True, True])
    lacked = lacked_type([F64], vl.device())
    assert [str(each.message) for each in caught] == (
        [f"{lacked}. Running on the reference instead."] if lacked else []
    )
    assert fast.last_device == vl.device("reference" if lacked else None)
