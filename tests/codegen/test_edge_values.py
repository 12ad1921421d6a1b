"""Every float operator where WGSL promises nothing: at NaN, infinity, zero, overflow and the ends of its domain."""

import numpy as np
import pytest

import vyrelab as vl
from vyrelab import lang as k

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TINY, HUGE = np.finfo(np.float32).tiny, np.finfo(np.float32).max
SIZES = [
    *(0, TINY, 1e-30, 1e-7, 0.3, 0.5, 1 - 2**-24, 1, 1 + 2**-23, 1.5, 2, 2.5, 3, 31, 33),
    *(45, 87, 88.7, 88.8, 89.4, 89.5, 104, 125, 127.9, 128, 150),  # where exp, cosh and exp2 leave the range
    *(9000, 2**23 - 0.5, 2**23 + 1, 2**24, 2**31, 2**32, 1e20, 2.0**126, HUGE, np.inf),
]
# x86 makes NaNs with the sign bit set, and NVIDIA with every other bit set.
NANS = np.uint32([0x7FC00000, 0xFFC00000, 0x7FFFFFFF, 0xFFFFFFFF]).view(np.float32)
EDGES = np.concatenate([np.float32(SIZES), -np.float32(SIZES), NANS])

UNARY = """negative absolute sign floor ceil trunc rint sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan
arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh isnan isinf isfinite signbit"""
BINARY = """add subtract multiply divide fmod floor_divide remainder power minimum maximum arctan2 hypot copysign
less less_equal greater greater_equal equal not_equal"""


def by_scalars(fn, operands, dtype, device):
    @vl.kernel
    def unary(a: k.Read[k.f32], out: k.Write[dtype]):
        out[k.invocation_id()] = fn(a[k.invocation_id()])

    @vl.kernel
    def binary(a: k.Read[k.f32], b: k.Read[k.f32], out: k.Write[dtype]):
        out[k.invocation_id()] = fn(a[k.invocation_id()], b[k.invocation_id()])

    kernel, out = unary if len(operands) == 1 else binary, np.zeros(operands[0].size, dtype)
    vl.jit(lambda *arrays: kernel(*arrays), device=device)(*operands, out)
    return out


def by_vectors(fn, operands, dtype, device):
    assert operands[0].size % 4 == 0
    return vl.jit(lambda *arrays: fn(*arrays), device=device)(*operands)


each_path = pytest.mark.parametrize("run", [by_scalars, by_vectors])


def assert_agrees(found, expected, operands, exempt=False):
    assert found.dtype == expected.dtype
    right = found == expected
    if expected.dtype.kind == "f":
        close = np.isclose(found, expected, rtol=1e-4, atol=TINY)  # subnormal results may be flushed
        right = close & (np.signbit(found) == np.signbit(expected)) | np.isnan(found) & np.isnan(expected)
    wrong = np.flatnonzero(~(right | exempt))
    lines = [f"{[float(each[i]) for each in operands]} gave {found[i]}, not {expected[i]}" for i in wrong[:12]]
    assert not lines, "\n".join([f"{wrong.size} wrong:", *lines])


@each_path
@pytest.mark.parametrize("name", UNARY.split())
def test_unary(device, run, name):
    ufunc = getattr(np, name)
    expected = ufunc(EDGES)
    assert_agrees(run(ufunc, [EDGES], expected.dtype, device), expected, [EDGES])


@each_path
@pytest.mark.parametrize("name", BINARY.split())
def test_binary(device, run, name):
    ufunc, (a, b) = getattr(np, name), (each.ravel() for each in np.meshgrid(EDGES, EDGES))
    expected = ufunc(a, b)
    found, exempt = run(ufunc, [a, b], expected.dtype, device), False
    if name in ("minimum", "maximum"):  # which of two zeros NumPy picks depends on the processor
        exempt = (a == 0) & (b == 0) & (found == 0)
    if name in ("divide", "floor_divide"):  # a GPU flushes the reciprocal of so large a divisor
        exempt = (np.abs(b) == HUGE) & ((found == 0) | np.isinf(a))
    assert_agrees(found, expected, [a, b], exempt)


@pytest.mark.parametrize("name", ["divide", "power", "remainder"])
@pytest.mark.parametrize("constant", [0.0, -0.0, 1.0, -2.5, 1.8, 9.0, np.inf, -np.inf, np.nan], ids=str)
def test_a_constant_operand_that_the_driver_can_fold(device, name, constant):
    ufunc = getattr(np, name)
    found = vl.jit(lambda x: (ufunc(x, constant), ufunc(constant, x)), device=device)(EDGES)
    constants = np.full_like(EDGES, constant)
    for actual, operands in zip(found, [(EDGES, constants), (constants, EDGES)], strict=True):
        exempt = (name == "divide") & (np.abs(operands[1]) == HUGE)
        assert_agrees(actual, ufunc(*operands), operands, exempt)


@each_path
@pytest.mark.parametrize(("cast", "dtype"), [(k.i32, np.int32), (k.u32, np.uint32), (bool, bool)], ids=["i", "u", "b"])
def test_casts_saturate(device, run, cast, dtype):
    if dtype is bool:
        expected = EDGES != 0
    else:
        expected = np.nan_to_num(EDGES.astype(np.float64)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    fn = cast if run is by_scalars else lambda x: x.astype(dtype)
    assert_agrees(run(fn, [EDGES], dtype, device), expected, [EDGES])


def test_the_logarithm_of_a_power_of_two_is_exact(device):
    exponents = np.arange(-126, 128, dtype=np.float32)
    np.testing.assert_array_equal(vl.jit(np.log2, device=device)(np.exp2(exponents)), exponents)
