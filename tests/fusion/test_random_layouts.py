"""Random programs at the sizes at which kernels take their special layouts, against NumPy in float64."""

import numpy as np
import pytest

import vyrelab as vl
from tests.fusion.fuzzing import compiled
from tests.running import assert_same
from vyrelab.codegen import footprint

SHARDS = 8
# Each keeps the shape of a, and its values about 1 in size. w is a matrix that fits its last axis.
POINTS = "np.tanh(a); a * 0.5 + b * 0.25; np.maximum(a, b); np.where(mask, a, b); a - b[..., :1]; a * b / (1 + b * b)"
STENCILS = """
(a + np.roll(a, {s}, -1) + np.roll(a, -{t}, {k})) / 3; (np.roll(a, ({s}, {t}), (0, -1)) + b) / 2; interior(a, b, {s})
near(np.pad(a, {s}, '{mode}'), {s}); near(np.pad(a, {s}, '{mode}'), {s}) - b / 2; interior(a, a, {t})
np.gradient(a, axis={k}); np.concatenate([a[..., {s}:], b[..., :{s}]], -1)
np.diff(a, axis={k}, prepend=np.float32(0)) / 2; np.flip(a, {k}); a - a.mean()
"""
ROWS = """
softmax(a * 3, {k}) * 9; softmax(np.where(mask, a, -np.inf), -1); a - a.mean({k}, keepdims=True)
a - a.max({k}, keepdims=True); a / np.sqrt((a * a).mean({k}, keepdims=True) + 0.1)
(a - a.mean({k}, keepdims=True)) / (a.std({k}, keepdims=True) + 0.1); np.cumsum(a, {k}) / 99
np.maximum.accumulate(a, {k}); np.exp(a - a.max({k}, keepdims=True)); b * a.var({k}, keepdims=True)
a / (1 + abs(b).sum({k}, keepdims=True)) * 9
a + np.log(np.exp(b - b.max({k}, keepdims=True)).sum({k}, keepdims=True)) / 9
"""
PRODUCTS = """
a @ w @ w.T; softmax(a @ w, -1) @ w.T * 9; softmax(a, -1) @ w @ w.T * 9; np.tanh(a @ w) @ w.T; (a.mT.copy() * 2).mT - b
softmax(a @ b.mT / 9, -1) @ b; np.maximum(a @ b.mT, 0) @ a / 999; (e := np.exp(a @ w)) @ w.T / e.sum(-1, keepdims=True)
(w @ (w.T @ a.mT)).mT; (e := softmax(b @ a.mT / 9, -1)) @ a + e.max(-1, keepdims=True); a + (b[..., :3] @ w[:3]) @ w.T
np.where(mask, softmax(a, -1), 0) @ w @ w.T * 9; np.where(np.isnan(e := softmax(a @ b.mT / 9, -1)), 0, e) @ b
"""
FAMILIES = [
    (STENCILS, [(128, 128), (131, 140), (150, 129), (16400,), (17001,), (2, 129, 132)]),
    (ROWS, [(3, 9000), (2, 40001), (700, 21), (5000, 8), (2, 300, 70), (40, 1100), (1100, 70)]),
    (PRODUCTS + ROWS, [(70, 16), (2, 65, 33), (130, 64), (3, 20, 100), (17, 128), (90, 131)]),
]


def softmax(a, axis):
    e = np.exp(a - a.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def near(padded, by):
    inner = [slice(by, -by)] * padded.ndim
    ends = slice(2 * by, None), slice(-2 * by)
    views = [padded[(*inner[:k], end, *inner[k + 1 :])] for k in range(padded.ndim)[-2:] for end in ends]
    return sum(views, padded[tuple(inner)]) / 5


def interior(a, b, by):
    a = a.copy()
    a[..., by:-by] = (b[..., 2 * by :] + b[..., : -2 * by] + a[..., by:-by]) / 3
    if by > 1:
        a[0], a[..., -1] = a[by % len(a)], b[..., -2]
    return a


def random_program(seed):
    random = np.random.default_rng(seed)
    special, shapes = FAMILIES[seed % len(FAMILIES)]
    shape = shapes[random.integers(len(shapes))]
    texts = [text.strip() for text in f"{special.strip()};{POINTS}".replace("\n", ";").split(";") if text.strip()]
    lines = []
    for n in range(2, random.integers(4, 10 if special is STENCILS else 7)):
        numbers = {
            "k": -random.integers(1, min(2, len(shape)) + 1),
            "s": random.choice([1, 1, 2]),
            "t": random.choice([1, 3]),
        }
        mode = random.choice(["constant", "edge", "wrap", "reflect", "symmetric"])
        lines.append(
            f"    a, b = v{n - 1}, v{random.integers(n)}; v{n} = {random.choice(texts).format(mode=mode, **numbers)}"
        )
    returned = sorted({n, *random.integers(2, n + 1, random.integers(2))})
    source = "\n".join(["def f(v0, v1, w, mask):", *lines, f"    return [{', '.join(f'v{k}' for k in returned)}]"])
    v0, v1 = random.uniform(-1, 1, (2, *shape)).astype(np.float32)
    w = random.uniform(-0.2, 0.2, (min(shape[-1], 200), random.choice([16, 50, 128, 150]))).astype(np.float32)
    mask = random.random(shape) < 0.8
    mask[..., -1] = True
    return source, [v0, v1, w, mask]


def check(seed, device):
    source, inputs = random_program(seed)
    function = compiled(source, softmax=softmax, near=near, interior=interior)["f"]
    expected = function(*(each.astype(float) for each in inputs[:3]), inputs[3])
    # A cost of dispatches alone fuses all that can be.
    options = {"cost": lambda group: group.dispatch_count + group.bytes / 1e9} if seed % 2 else {}
    try:
        fast = vl.jit(function, device=device, strict=True, workgroup_size=64 if seed % 5 == 4 else 256, **options)
        if device.kind == "reference":  # which interprets the lowered programs, and looks for races
            verification = fast.plan(*inputs).verify(*inputs, device=device)
            assert verification, verification
        else:
            assert_same(fast(*inputs), expected, 5e-4)
    except Exception as error:
        error.add_note(f"Seed {seed}, on {inputs[0].shape} and {inputs[2].shape}:\n{source}")
        raise


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_layouts(device, long, shard, monkeypatch):
    if shard % 2:
        monkeypatch.setattr(footprint, "LEAST_SLICED_PLANE", 0)
        monkeypatch.setattr(footprint, "FEW_STRADDLING", 1)
    for seed in range(shard, (480 if device.kind == "gpu" else 160) if long else 2 * SHARDS, SHARDS):
        check(seed, device)
