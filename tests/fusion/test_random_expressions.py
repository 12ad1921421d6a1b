"""Random NumPy expressions of every type: fused, unfused and in NumPy itself."""

import numpy as np
import pytest

import vyrelab as vl
from tests.fusion.fuzzing import REFUSED, assert_same, compiled, is_exact, types, uses_float64

pytestmark = pytest.mark.filterwarnings("ignore")

SHARDS = 16
EXTENTS = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 31, 64, 65, 100, 256, 257, 1025, 4100, 9000, 40000]
MOST_ELEMENTS = 150_000
EXACT = """
a + b; a - b; a * b; np.maximum(a, b); np.minimum(a, b); np.where(a > b, a, b); a < b; a == b; a != 1; -a; abs(a)
a * 2 + 1; np.clip(a, 0, 2); a // 3; a % 3; a & b; a ^ b; ~a; a >> 1; np.logical_or(a, b); np.isnan(a); a**2
a // b; a % b; a << b; a.astype(np.{t}); a.astype(np.{t}); a.astype(b.dtype); np.floor(a); a + b[..., :1]
a.T; a.swapaxes(0, {k}); a[::-1]; a[..., 1::2]; a[..., None]; a[{n} % len(a)]; a[1:] - a[:-1]; a.reshape(-1)
a.reshape(a.shape[::-1]); np.roll(a, {n}, {k}); np.flip(a, {k}); np.pad(a, ({n} % 3, 1)); np.pad(a, 1, 'reflect')
np.broadcast_to(a, (3, *a.shape)); np.concatenate([a, b], {k}); np.stack([a, b], {k}); np.triu(a, 1); np.tile(a, 2)
a.sum({k}); a.sum(); a.sum((0, -1), keepdims=True); a.max({k}); a.min(); a.any({k}); a.all(); a.argmax({k})
a.argmin(); a - a.max({k}, keepdims=True); a * (a > 0).sum({k}, keepdims=True); b + a.min({k}, keepdims=True)
a - a.sum(); a.sum({k}) + b.max({k}); a.cumsum({k}); a.cumsum(); a @ b.T; a.T @ a; a @ b; np.outer(a[0], b[-1])
a.sum({k}, a.dtype); a.cumsum({k}, a.dtype); a[:0].sum(0); a.ravel()[(b > 0) * ({n} % a.size) - 1]
np.take(a, [0, -1, 0], {k}); assigned(a, b, {n}); masked(a, b); a * b.ravel()[0]
"""
ROUNDED = """
np.tanh(a); np.sin(a); np.exp(a / 64); a / abs(b); np.sqrt(a); a.mean({k}); a.std({k}); a / a.mean({k}, keepdims=True)
"""


def assigned(a, b, n):
    a = a.copy()
    a[n % 2 :: 2][..., ::-1] = b[n % 2 :: 2]
    return a


def masked(a, b):
    a = a.copy()
    a[b > 0] = 1
    return a


def random_input(random, shape, dtype):
    array = random.integers(-4, 5, shape).astype(dtype)
    if dtype.kind == "u" and random.random() < 0.7:
        array %= 5
    if dtype.kind == "f" and random.random() < 0.3:
        array.ravel()[random.integers(array.size, size=2)] = random.choice([np.nan, np.inf, -np.inf, 0.25], 2)
    if dtype.kind == "i" and random.random() < 0.2:
        array.ravel()[random.integers(array.size)] = random.choice([np.iinfo(dtype).min, np.iinfo(dtype).max])
    return array


def is_fair(text, a, b, result):
    """Whether NumPy's result is the only right one."""
    used = [a, b] if "b" in compile(text, "", "eval").co_names else [a]
    floats = [each for each in used if each.dtype.kind == "f"]
    if floats and result.dtype.kind in "iu" and ("astype" in text or "assigned" in text):
        return all(((each >= 0) & (each < np.inf)).all() for each in floats)
    if (floats or result.dtype.kind == "f") and not all(is_exact(each.astype(float)) for each in used):
        return False
    if "//" in text and floats and len(used) == 2:
        return b.all()  # the sign of a zero depends on the order in which it was summed
    if result.dtype == np.float16 and any(name in text for name in ("sum", "mean", "std")):
        return a.size <= 256  # NumPy rounds each partial sum
    return "masked" not in text or (b.size and b.ndim)  # an empty mask may have any shape; True is the host's work


def random_program(seed, float64):
    """The source of f(v0, v1, v2), and its arguments."""
    random = np.random.default_rng(seed)
    shape = (MOST_ELEMENTS + 1,)
    while np.prod(shape) > MOST_ELEMENTS:
        shape = tuple(random.choice(EXTENTS, random.integers(1, 4)))
    dtypes = [*types(float64), *[np.dtype(float if float64 else np.float32)] * 4]
    inputs = [random_input(random, shape, random.choice(dtypes)) for _ in range(3)]
    values, lines, wanted = list(inputs), [], random.integers(2, 12)
    while len(lines) < wanted:
        last = len(lines) == wanted - 1 and random.random() < 0.5
        i = len(values) - 1 if random.random() < 0.6 else random.integers(len(values))
        j = random.integers(len(values))
        a, b = values[i], values[j]
        text = random.choice((ROUNDED if last else EXACT).strip().replace("\n", ";").split(";")).strip()
        text = text.format(k=random.integers(max(1, a.ndim)), n=random.integers(1, 50), t=random.choice(dtypes))
        may_explode = a.size * b.size > 50 * MOST_ELEMENTS and ("@" in text or "outer" in text or a.shape != b.shape)
        if may_explode and (a.ndim != 2 or "@" not in text or max(*a.shape, *b.shape) > 400):
            continue
        try:
            result = np.asarray(eval(text, globals(), {"a": a, "b": b}))
        except REFUSED:
            continue
        if result.size <= MOST_ELEMENTS and (last or is_exact(result)) and is_fair(text, a, b, result):
            lines.append(f"    a, b = v{i}, v{j}; v{len(values)} = {text}")
            values.append(result)
    returned = sorted({len(values) - 1, *random.integers(3, len(values), random.integers(3))})
    return "\n".join(["def f(v0, v1, v2):", *lines, f"    return [{', '.join(f'v{k}' for k in returned)}]"]), inputs


def check(seed, device):
    float64 = uses_float64(seed, device)
    source, inputs = random_program(seed, float64)
    function = compiled(source, assigned=assigned, masked=masked)["f"]
    expected = function(*inputs)
    for rules in ("extended", ("none", "vyre")[seed % 2]):
        options = {"float64": float64, "rules": rules, "workgroup_size": (256, 256, 64)[seed % 3]}
        try:
            fast = vl.jit(function, device=device, strict=True, **options)
            for position, (found, right) in enumerate(zip(fast(*inputs), expected, strict=True)):
                rtol = {2: 2e-3, 8: 1e-11 if float64 else 1e-4}.get(right.itemsize, 1e-4)
                assert_same(found, right, float64, f"result {position}", rtol)
            if device.kind == "reference":  # which also interprets the lowered programs, and looks for races
                verification = fast.plan(*inputs).verify(*inputs, device=device)
                assert verification, verification
        except Exception as error:
            signature = ", ".join(f"{each.dtype}{list(each.shape)}" for each in inputs)
            error.add_note(f"Seed {seed}, {options}, on {signature}:\n{source}")
            raise


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_expressions(device, long, shard):
    for seed in range(shard, (1200 if device.kind == "gpu" else 128) if long else SHARDS, SHARDS):
        check(seed, device)
