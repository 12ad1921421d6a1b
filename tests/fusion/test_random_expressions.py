"""Random NumPy programs: fused, unfused and in NumPy itself. `--long` runs 2,000 on a GPU, and 400 elsewhere."""

import warnings

import numpy as np
import pytest

import vyrelab as vl

SHARDS = 8
EXTENTS = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 31, 64, 65, 100, 256, 257, 1025, 4100, 9000, 40000]
MOST_ELEMENTS = 150_000
NARROW = {"f": np.float32, "i": np.int32, "u": np.uint32, "b": bool}
# Floats stay small multiples of 1/4, so that every step is exact and a comparison cannot go either way.
EXACT = """
a + b; a - b; a * b; np.maximum(a, b); np.minimum(a, b); np.where(a > b, a, b); a < b; a == b; a != 1; -a; abs(a)
a * 2 + 1; np.clip(a, 0, 2); a // 3; a % 3; a & b; a ^ b; ~a; a >> 1; np.logical_or(a, b); np.isnan(a); a**2
a.astype(np.float32); a.astype(bool); (a > 0).astype(np.uint32); np.floor(a); a + b[..., :1]; a * b.ravel()[0]; a.T
a.swapaxes(0, {k}); a[::-1]; a[..., 1::2]; a[..., None]; a[{n} % len(a)]; a[1:] - a[:-1]; a.reshape(-1)
a.reshape(a.shape[::-1]); np.roll(a, {n}, {k}); np.flip(a, {k}); np.pad(a, ({n} % 3, 1)); np.pad(a, 1, 'reflect')
np.broadcast_to(a, (3, *a.shape)); np.concatenate([a, b], {k}); np.stack([a, b], {k}); np.triu(a, 1); np.tile(a, 2)
a.sum({k}); a.sum(); a.sum((0, -1), keepdims=True); a.max({k}); a.min(); a.any({k}); a.all(); a.argmax({k})
a.argmin(); a - a.max({k}, keepdims=True); a * (a > 0).sum({k}, keepdims=True); b + a.min({k}, keepdims=True)
a - a.sum(); a.sum({k}) + b.max({k}); a.cumsum({k}); a.cumsum(); a @ b.T; a.T @ a; a @ b; np.outer(a[0], b[-1])
a[:0].sum(0); a.ravel()[(b > 0) * ({n} % a.size) - 1]; np.take(a, [0, -1, 0], {k}); assigned(a, b, {n}); masked(a, b)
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


def narrow(array):
    return array.astype(NARROW[array.dtype.kind])


def is_exact(array):
    if array.dtype.kind != "f":
        return array.dtype.itemsize >= 4 or array.dtype == bool
    finite = array[np.isfinite(array)]
    return array.dtype.itemsize >= 4 and (np.abs(finite) <= 64).all() and (finite * 4 % 1 == 0).all()


def random_program(seed):
    random = np.random.default_rng(seed)
    shape = (MOST_ELEMENTS + 1,)
    while np.prod(shape) > MOST_ELEMENTS:
        shape = tuple(random.choice(EXTENTS, random.integers(1, 4)))
    inputs = [random.integers(-4, 5, shape).astype(random.choice(list("ffffiiI?"))) for _ in range(3)]
    for array in inputs:
        if array.dtype == np.float32 and random.random() < 0.3:
            array.ravel()[random.integers(array.size, size=2)] = random.choice([np.nan, np.inf, -np.inf, 0.25], 2)
        if array.dtype == np.int32 and random.random() < 0.2:
            array.ravel()[random.integers(array.size)] = random.choice([-(2**31), 2**31 - 1])
    values, steps, wanted = list(inputs), [], random.integers(2, 12)
    while len(steps) < wanted:
        last = len(steps) == wanted - 1 and random.random() < 0.5
        i = len(values) - 1 if random.random() < 0.6 else random.integers(len(values))
        j, text = (
            random.integers(len(values)),
            random.choice((ROUNDED if last else EXACT).strip().replace("\n", ";").split(";")),
        )
        a, b = values[i], values[j]
        text = text.strip().format(k=random.integers(max(1, a.ndim)), n=random.integers(1, 50))
        large = any(x.dtype.kind in "iu" and x.size and np.abs(x.astype(float)).max() > 1000 for x in (a, b))
        mixed = {a.dtype.kind, b.dtype.kind} >= {"i", "u"} or ("u" in (a.dtype.kind, b.dtype.kind) and "sum" in text)
        undefined_cast = "assigned" in text and b.dtype.kind == "f" and a.dtype.kind in "iu"
        empty_mask = "masked" in text and not b.size  # NumPy lets one of any shape pass
        if mixed or undefined_cast or empty_mask or (large and (last or a.dtype != b.dtype or "sum" in text)):
            continue
        may_explode = a.size * b.size > 50 * MOST_ELEMENTS and ("@" in text or "outer" in text or a.shape != b.shape)
        if may_explode and (a.ndim != 2 or "@" not in text or max(*a.shape, *b.shape) > 400):
            continue
        try:
            result = np.asarray(eval(text, globals(), {"a": a, "b": b}))
        except (ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError, MemoryError):
            continue
        if result.size <= MOST_ELEMENTS and (is_exact(result) or (last and result.dtype.itemsize >= 4)):
            values.append(narrow(result))
            steps.append((text, i, j))
    returned = sorted({len(values) - 1, *random.integers(3, len(values), random.integers(3))})

    def program(x, y, z):
        values = [x, y, z]
        for text, i, j in steps:
            values.append(eval(text, globals(), {"a": values[i], "b": values[j]}))
        return [values[k] for k in returned]

    return program, inputs, [values[k] for k in returned], f"seed {seed}, {shape}, {steps}, returning {returned}"


def check(seed, device):
    with warnings.catch_warnings(action="ignore"):
        program, inputs, expected, description = random_program(seed)
    for rules in ("extended", ("none", "vyre")[seed % 2]):
        fast = vl.jit(program, device=device, rules=rules, workgroup_size=(256, 256, 64)[seed % 3])
        for found, right in zip(fast(*inputs), expected, strict=True):
            label = f"{rules}: {description}"
            assert (found.dtype, found.shape) == (right.dtype, right.shape), label
            np.testing.assert_allclose(found, right, 1e-4 * (right.dtype.kind == "f"), 1e-5, err_msg=label)
        if device.kind == "reference":  # which also interprets the lowered programs, and looks for races
            assert fast.plan(*inputs).verify(*inputs, device=device), label


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_expressions(device, long, shard):
    for seed in range(shard, (2000 if device.kind == "gpu" else 400) if long else 48, SHARDS):
        check(seed, device)
