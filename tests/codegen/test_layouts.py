"""Each layout of a kernel, at awkward sizes: against NumPy in float64, and under the race-checking interpreter."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import vyrelab as vl
from tests.running import assert_same
from vyrelab.codegen import blocks, footprint


def arrays(*shapes, dtype=np.float32):
    random = np.random.default_rng(0)
    return [
        (random.standard_normal(shape) * (1 if np.dtype(dtype).kind == "f" else 9)).astype(dtype) for shape in shapes
    ]


def check(fn, given, device, groups=1, rtol=2e-5, **options):
    """The plan of a function that gives NumPy's answer in so many groups, within WebGPU's default limits."""
    plan = vl.plan_fusion(vl.trace(fn, *given), **options)
    assert groups is None or len(plan.groups) == groups
    assert all(
        sum(b.count * b.dtype.size for b in g.program.buffers if b.access == "workgroup") <= 16384 for g in plan.groups
    )
    if device.kind == "reference":
        assert plan.verify(*given, device=device)
    else:
        with np.errstate(all="ignore"):
            expected = fn(*(each.astype(np.float64) if each.dtype == np.float32 else each for each in given))
        assert_same(list(plan.run(*given, device=device).values()), expected, rtol)
    return plan


PRODUCTS = [
    (lambda a, b, c: np.tanh(a @ b / 9 + c), (2, 70, 75), (75, 133), (133,)),
    (lambda a, b, c: np.sin(a).T @ (b * 2).T * c, (72, 132), (68, 72), (132, 1)),
]


TRIMMED = [blocks.STAGED_BLOCKS[k].trimmed(*shape) for k, shape in ((1, (90, 70)), (2, (99, 41)), (5, (17, 5)))]
BLOCKS = [*blocks.STAGED_BLOCKS, *blocks.SLICED_BLOCKS, *TRIMMED]


@pytest.mark.parametrize("splits", [1, 2])
@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: f"{block.height}x{block.width}-{block.threads}")
def test_every_block_of_a_product(device, block, splits, monkeypatch):
    monkeypatch.setattr(footprint, "choose_block", lambda *_: replace(block, splits=splits))
    fn, *shapes = PRODUCTS[(splits + BLOCKS.index(block)) % 2]
    assert check(fn, arrays(*shapes), device, None).groups[-1].dispatch_count == splits


@pytest.mark.parametrize("splits", blocks.SPLITS[2:])
def test_every_split_of_a_product(adapter, splits, monkeypatch):
    monkeypatch.setattr(footprint, "choose_block", lambda *_: replace(TRIMMED[2], splits=splits))
    check(np.matmul, arrays((17, 16 * splits + 5), (16 * splits + 5, 18)), adapter)


@pytest.mark.parametrize(
    "shape", [(1, 32, 512, 512), (1, 5, 300, 900), (1, 17, 40000, 18), (30, 16, 3, 20), (1, 3000, 64, 7)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_products_of_every_shape(adapter, shape, dtype):
    batch, height, depth, width = shape
    plan = check(np.matmul, arrays((batch, height, depth), (depth, width), dtype=dtype), adapter)
    assert plan.groups[0].kind == "MatmulEpilogue"


def test_a_convolution_never_stores_its_windows(device):
    def convolution(x, w):
        windows = sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), (1, 2))
        return np.maximum(np.tensordot(windows, w, 3), 0)

    given = arrays((2, 13, 11, 8), (8, 3, 3, 16))
    assert check(convolution, given, device, None).bytes < 9 * given[0].nbytes


@pytest.mark.parametrize(
    ("fn", "shapes"),
    [
        (lambda a, b: a * b.T + 1, [(72, 100), (100, 72)]),
        (lambda a, b: (a * b.T, a.astype(np.int8)), [(71, 133), (133, 71)]),
        (lambda x, b: np.maximum(np.moveaxis(x, 1, -1) - b, 0), [(2, 24, 15, 13), (24,)]),
        (lambda x: np.moveaxis(x, -1, 1) * 2, [(2, 50, 30, 3)]),
        (lambda x: x.transpose(2, 1, 0)[::-1] + 1, [(20, 3, 90)]),
        (vl.workloads.stencil, [(73, 93)]),
    ],
)
def test_transposed_and_shifted_operands(device, fn, shapes):
    check(fn, arrays(*shapes), device)


@pytest.mark.parametrize(
    ("fn", "shape"),
    [
        (vl.workloads.stencil, (73, 93)),
        (vl.workloads.stencil, (66, 130)),
        (lambda x: x[:, 1:, 2:] - x[:, :-1, :-2] * x[:, 1:, 1:-1], (2, 36, 135)),
        (lambda x: (np.roll(x, 1, 0) + np.roll(x, -1, 1) + np.roll(x, 2, 2), x > 0), (3, 70, 63)),
    ],
)
def test_the_rows_of_slices_share_their_loads(device, fn, shape, monkeypatch):
    monkeypatch.setattr(footprint, "LEAST_SLICED_PLANE", 0)
    monkeypatch.setattr(footprint, "FEW_STRADDLING", 1)
    assert "rows share their loads" in check(fn, arrays(shape), device).groups[0].layout


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, b: np.concatenate([a, b[:, 4:], a[:, :4]], axis=1),
        lambda a, b: np.concatenate([a, b, a[:, 4:]], axis=1) @ np.ones((68, 16), np.float32),
        lambda a, b: np.pad(a, 1)[2:, 2:] - np.pad(b, ((0, 0), (3, 1)))[:, :-4],
    ],
)
def test_pieces_and_padding_are_loaded_in_whole_vectors(device, fn):
    (group,) = check(fn, arrays((17, 24), (17, 24)), device).groups
    assert "a_: array<vec4f>" in group.wgsl and "b_: array<vec4f>" in group.wgsl


@pytest.mark.parametrize("length", [5, 10, 24, 37, 60, 1100, 3000])
def test_many_rows_of_any_length(adapter, length):
    check(lambda x: (vl.workloads.softmax(x), np.cumsum(x * x, 1), x.min(1)), arrays((1030, length)), adapter)


@pytest.mark.parametrize("shape", [(5000, 5), (300, 13), (9, 31), (12, 1100)])
def test_few_columns_and_many(device, shape):
    check(lambda x: (x - x.mean(0), np.cumsum(x * x, 0)), arrays(shape), device, None)


def test_a_thread_adds_few_terms_of_a_column_in_turn_unless_nothing_streams():
    def longest_run(fn, *shapes):
        (group,) = vl.plan_fusion(vl.trace(fn, *(np.broadcast_to(np.float32(1), shape) for shape in shapes))).groups
        return group._inner.footprint.tile.steps

    assert longest_run(lambda x: x.sum(0), (128, 1 << 20)) == 16  # 128 would round four times as much
    assert longest_run(lambda x, y: np.exp(x[:, None] * y).sum(1), 1 << 20, 128) == 128


@pytest.mark.parametrize(
    "view", [lambda x: np.roll(x, 1, 1), lambda x: np.pad(x, ((0, 0), (5, 3))), lambda x: np.hstack([x[:, :1], x])]
)
def test_rows_are_read_along_memory_whatever_lies_at_their_start(view):
    (group,) = vl.plan_fusion(vl.trace(lambda x: view(x).sum(1) + view(x * x).max(1), *arrays((64, 512)))).groups
    assert "rows at once" not in group.layout


@pytest.mark.parametrize("shape", [(3001, 33), (2100, 128), (1100, 128), (40, 900), (3, 70000)])
@pytest.mark.parametrize("axis", [0, 1])
def test_no_dispatch_needs_more_workgroup_memory_than_was_planned(shape, axis):
    def running(a, b, c):
        s, t = np.cumsum(a, axis), np.cumsum(b, axis)
        return s.max(axis), t.max(axis), np.where((s > 5) & (t > 5), c, 0).max(axis)

    graph = vl.trace(running, *(np.ones(shape, dtype) for dtype in ("i8", "f4", "i4")))
    for group in vl.plan_fusion(graph, limits=vl.Limits(storage_buffers=16, workgroup_bytes=1 << 16)).groups:
        for launch in group._launches.launches:
            assert sum(each.workgroup_bytes for each in launch.program.buffers) <= group._inner.needs.workgroup_bytes


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16])
@pytest.mark.parametrize("length", [21, 22, 23])
def test_the_last_vector_of_a_packed_array_may_be_partial(device, dtype, length):
    check(lambda x: x[::-1] + x[-1], arrays(length, dtype=dtype), device)


@pytest.mark.parametrize(("length", "sharers"), [(252, 64), (37, 16), (1500, 256)])
def test_a_long_kernel_spreads_its_rows_over_more_threads(device, length, sharers):
    def long(x):
        for _ in range(25):
            x = abs(x) * 0.5 - 0.25
        return x / x.max(1, keepdims=True), np.cumsum(x, 1)

    (group,) = check(long, arrays((3, length)), device).groups
    assert f"taken by {sharers} threads" in group.layout


def test_the_work_between_two_products_is_done_once():
    def layers(x, w):
        for _ in range(3):
            x = x @ w + 1
            x = x / (1 + abs(x))
        return x

    plan = vl.plan_fusion(vl.trace(layers, *arrays((32, 512), (512, 512))))
    assert [[node.op.name for node in group.nodes] for group in plan.groups] == [
        ["matmul", "add", "absolute", "add", "divide"]
    ] * 3


def test_results_of_shared_rows_take_no_second_buffer():
    def field(at, sources, charges):
        inverse = 1 / (1 + ((at[:, None] - sources) ** 2).sum(2))
        return (charges * inverse).sum(1), inverse.max(1)

    (group,) = vl.plan_fusion(vl.trace(field, *arrays((2000, 3), (9000, 3), (9000,)))).groups
    assert group.dispatch_count == 2


def entropy(z, axis):
    shifted = z - z.max(axis, keepdims=True)
    e = np.exp(shifted)
    return np.log(e.sum(axis)) - (e * shifted).sum(axis) / e.sum(axis)


def softmax(z, axis):
    e = np.exp((z - z.max(axis, keepdims=True)) / 0.7)
    return e / e.sum(axis, keepdims=True)


def tempered(z, axis):
    return np.exp(z / 4 - (z / 4).max(axis, keepdims=True)).sum(axis)


def moments(z, axis):
    centred = z - z.mean(axis, keepdims=True)
    return np.sqrt((centred**2).mean(axis)), (centred**4).mean(axis)


LONG_ROWS = [((3, 9001), 1), ((2, 70001), 1), ((300, 12), 0), ((9000, 7), 0), ((2, 400, 130), 1)]


@pytest.mark.parametrize(("shape", "axis"), LONG_ROWS)
@pytest.mark.parametrize(("fn", "reads"), [(entropy, 1), (softmax, 3), (tempered, 1), (moments, 1), (np.var, 1)])
def test_dependent_reductions_share_a_pass(device, fn, reads, shape, axis):
    (z,) = arrays(shape)
    z = z * 3 + 1000 if fn is not entropy else z
    plan = check(lambda z: fn(z, axis), [z], device, rtol=2e-4)
    assert plan.bytes < (reads + 0.5) * z.nbytes


@pytest.mark.parametrize(("shape", "axis"), [*LONG_ROWS, ((7, 40001), None)])
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64])
def test_an_extreme_and_its_first_place_share_a_pass(device, shape, axis, dtype):
    (z,) = arrays(shape, dtype=dtype)
    z = np.moveaxis(z.round().clip(-3, 3), axis or 0, -1)  # with many ties
    if dtype == np.float32 and axis is not None:
        z[0, ..., [-1, 150]], z[1] = np.nan, -np.inf
    z = np.ascontiguousarray(np.moveaxis(z, -1, axis or 0))
    assert check(lambda z: z.argmax(axis), [z], device).bytes < 1.5 * z.nbytes + 4096
    check(lambda z: ((z * 2).argmin(axis), z.argmax(axis), z.max(axis)), [z], device, None)


def test_the_steps_of_a_python_loop_keep_their_layouts_when_they_share_a_kernel(adapter):
    def steps(x, w):
        products = [x[t, :, t : t + 40] @ w for t in range(5)]
        return [*products, *(vl.workloads.softmax(x[t] @ x[t].T * (0.1 * t + 0.1)) @ x[t] for t in range(5))]

    plan = check(steps, arrays((5, 40, 48), (40, 24)), adapter, 10, cost=bytes_and_dispatches)
    assert all(
        "left_tile" in step.launch.program.declared or "blocks" in step.launch.program.declared
        for step in plan.schedule.steps
    )


@pytest.mark.parametrize("length", [9000, 70000])
def test_a_running_maximum_keeps_numpys_infinities(adapter, length):
    (z,) = arrays((6, length))
    z[0, :-3], z[1], z[2, 77], z[3, 5000], z[4] = -np.inf, -np.inf, np.inf, np.nan, np.finfo(np.float32).min

    def total(z):
        return np.exp(z - z.max(1, keepdims=True)).sum(1)

    check(total, [z], adapter)


@pytest.mark.parametrize(
    ("shape", "axis"), [*LONG_ROWS, ((70, 5), 1), ((33, 2000), 1), ((5, 7001), 1), ((40, 3), 1), ((9, 50), 0)]
)
@pytest.mark.parametrize(
    "fn",
    [
        lambda x, axis: np.cumsum(x, axis),
        lambda x, axis: (np.cumsum(abs(x) / abs(x).sum(axis, keepdims=True), axis) * x).max(axis),
        lambda x, axis: np.maximum.accumulate(np.cumsum(x > 0, axis, np.int32) % 77 * 2, axis) + 1,
    ],
    ids=["alone", "between reductions", "two"],
)
def test_scans_fuse_with_their_neighbours(device, fn, shape, axis):
    check(lambda x: fn(x, axis), arrays(shape), device, 1 if axis == len(shape) - 1 and shape[axis] < 8192 else None)


def test_siblings_are_lowered_as_they_were_planned(device):
    check(lambda x, y: (x.sum(), x.cumsum(), y[0] * x[-1]), arrays(4, 4), device, None)
    check(lambda x, y: (x.sum(1) * y.sum(1) + 1) * 2, arrays((9, 50), (9, 3)), device, None)
    check(lambda a, b: (a * b.T).sum(1), arrays((70, 300), (300, 70)), device)


@pytest.mark.parametrize("length", [20, 85])
def test_a_stencil_counts_the_siblings_that_follow_it(adapter, length):
    def near(a):
        return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1)

    def fn(x):
        a = b = x
        for _ in range(100):
            a = -a
        a = near(near(a))
        for _ in range(length):
            b = abs(b)
        return a, b

    check(fn, arrays((512, 512)), adapter, groups=1 if length == 20 else 2)


def gravity(points, mass):
    apart = points[None] - points[:, None]
    return (apart * (mass * ((apart**2).sum(-1) + 0.1) ** -1.5)[..., None]).sum(1)


def smoothed(points, values):
    weights = np.exp(-((points[:, None] - points[None]) ** 2).sum(-1))
    return (weights * values).sum(1) / weights.sum(1)


def nearest(points, _):
    return ((points[:, None] - points[None, 1000:] * 2) ** 2).sum(-1).min(1)


@pytest.mark.parametrize(("fn", "width"), [(gravity, 3), (gravity, 2), (smoothed, 2), (nearest, 12)])
def test_all_pairs_are_never_stored(device, fn, width):
    assert check(fn, arrays((1101, width), (1101,)), device).bytes < 1101**2


def attention(q, k, v, bias):
    return vl.workloads.softmax(q @ np.swapaxes(k, -1, -2) / 4 + bias) @ v


def causal(q, k, v, bias):
    scores = np.where(np.tri(*bias.shape, dtype=bool), np.einsum("bid,bjd->bij", q * 0.3, k), -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.tanh(weights @ v / weights.sum(-1, keepdims=True)) + scores.max(-1, keepdims=True)


def dropped(q, k, v, bias):
    weights = np.exp(((scores := np.tanh(q @ k.mT)) - scores.max(-1, keepdims=True)) / 0.1)
    return (bias > 0) * weights * (2 / (weights.sum(-1, keepdims=True) + 1e-3)) @ v


def linear(q, k, v, _):
    weights = np.maximum(q @ k.mT, 0) ** 2
    return weights / np.sqrt(1 + (weights * weights).mean(-1, keepdims=True)) @ v


def two_layers(q, k, v, bias):
    return np.maximum(q @ k.mT + bias[0], 0) @ v


def of_stored_scores(_, __, v, bias):
    return vl.workloads.softmax(bias) @ v[0]


def zeroed(q, k, v, bias):
    weights = vl.workloads.softmax(q @ k.mT / 4)
    return np.where(bias > 0, np.where(np.isnan(weights), 0, weights) / 0.9, 0) @ v


def bytes_and_dispatches(group):
    return group.bytes / 1e9 + group.dispatch_count


@pytest.mark.parametrize("fn", [attention, causal, dropped, zeroed, linear, two_layers, of_stored_scores])
@pytest.mark.parametrize(
    ("block", "queries", "keys", "inner", "width"),
    [
        (0, 65, 40, 8, 16),
        (1, 131, 150, 20, 30),
        (2, 70, 67, 64, 64),
        (3, 33, 65, 9, 50),
        (4, 40, 50, 16, 70),
        (5, 36, 128, 7, 100),
    ],
)
def test_attention_is_one_kernel(device, fn, block, queries, keys, inner, width, monkeypatch):
    monkeypatch.setattr(footprint, "choose_streamed_block", lambda *_: blocks.STREAMED_BLOCKS[block])
    given = arrays((2, queries, inner), (2, keys, inner), (2, keys, width), (queries, keys))
    check(fn, given, device, cost=bytes_and_dispatches)


def test_a_row_that_is_masked_throughout_adds_nothing(adapter):
    def padded_attention(q, mask):
        return np.where(mask, vl.workloads.softmax(np.where(mask, q @ q.T, -np.inf)), 0) @ q

    def total(z, mask):
        z = np.where(mask, z, -np.inf)
        return np.where(mask, np.exp(z - z.max(1, keepdims=True)), 0).sum(1)

    check(padded_attention, [*arrays((70, 16)), np.tri(70, k=-5, dtype=bool)], adapter, None, cost=bytes_and_dispatches)
    check(total, [*arrays((3, 20000)), np.tri(3, 20000, -1, bool)], adapter)


WEIGHTS = {
    "softmax": lambda z, mask: vl.workloads.softmax(z),
    "of what is left": lambda z, mask: (e := np.exp(z - z.max(1, keepdims=True)) * mask) / e.sum(1, keepdims=True),
    "with no maximum": lambda z, mask: (e := np.exp(z)) / e.sum(1, keepdims=True),
    "inverted": lambda z, mask: (e := np.exp(-0.1 * (z - z.max(1, keepdims=True)))) / e.sum(1, keepdims=True),
    "over the mask": lambda z, mask: vl.workloads.softmax(z) * mask / mask,
}
CHOICES = {
    "kept": lambda p, mask: np.where(mask, p, 0),
    "masked": lambda p, mask: 2 * np.where(~mask, 0, p),
    "not NaN": lambda p, mask: np.where(np.isnan(p), 0, p),
    "both": lambda p, mask: np.where(mask, np.where(np.isnan(p), 0, p) / 0.9, 0),
}


@pytest.mark.parametrize("choice", CHOICES.values(), ids=CHOICES)
@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
def test_weights_that_a_choice_makes_0_stay_0_whatever_their_row_holds(adapter, weights, choice):
    z, v = arrays((40, 200), (200, 20))
    mask = z > -0.5
    for first, (columns, value) in enumerate([(..., -np.inf), (3, np.nan), (190, np.nan), (3, np.inf), (190, np.inf)]):
        z[first:30:6, columns] = value
    mask[:6], mask[6:12, :100], mask[12:18, 100:] = False, False, False
    v[7, 0], v[150, 1] = np.nan, np.inf
    groups = 1 if weights is WEIGHTS["softmax"] else None
    check(lambda z, v, m: choice(weights(z, m), m) @ v, [z, v, mask], adapter, groups, cost=bytes_and_dispatches)


@pytest.mark.parametrize(
    "weights",
    [
        lambda p, z: np.where(z > 0, p, 0) / z.sum(1, keepdims=True),
        lambda p, z: np.where(np.isnan(p), p, 0),
        lambda p, z: np.where(np.isnan(p * z), 0, p),
        lambda p, z: np.where(z > 0, p, 0) + np.where(z < -1, p, 0),
        lambda p, z: np.where(z > 0, np.where(z < 1, p, 0), 0),
        lambda p, z: np.where(z > 0, p, 1),
        lambda p, z: np.where(p > 0.01, p, 0),
        lambda p, z: np.isnan(p) * p,
    ],
)
def test_other_choices_among_weights_are_right_too(adapter, weights):
    z, v = arrays((40, 200), (200, 20))
    z[0], z[1, 5], z[2, 150] = -np.inf, np.nan, np.inf
    check(lambda z, v: weights(vl.workloads.softmax(z), z) @ v, [z, v], adapter, None, 1e-4, cost=bytes_and_dispatches)


@pytest.mark.parametrize("masked", [np.finfo(np.float32).min, -1e30, -np.inf])
def test_terms_far_below_the_maximum(adapter, masked):
    def weighted(z):
        return (np.exp(z - z.max(1, keepdims=True)) * z).sum(1)

    (z,) = arrays((4, 50000))
    z[:, 1000:] = masked
    check(weighted, [z], adapter)
    assert np.isinf(vl.jit(lambda z: ((z - z.max(1, keepdims=True)) ** 2).sum(1), device=adapter)(z)).all()


def test_a_centred_value_that_is_used_again_and_again_makes_a_short_shader():
    def damped(x):
        centred = x - x.mean(1, keepdims=True)
        for _ in range(14):
            centred = centred - 0.1 * x * centred
        return (centred * centred).sum(1)

    assert len(vl.wgsl(vl.plan_fusion(vl.trace(damped, *arrays((4, 50000)))))) < 100_000


def test_attention_in_a_loop(adapter):
    q, k, v, bias = arrays((2, 40, 16), (2, 50, 16), (2, 50, 16), (40, 50))
    fast = vl.jit(
        lambda q: vl.loop(lambda q: attention(q, k, v, bias), q, 3), device=adapter, cost=bytes_and_dispatches
    )
    assert_same(fast(q), stepped(lambda q: [attention(q, k, v, bias)], 3)(q.astype(float))[0], 1e-4)
    assert fast.plan(q).dispatch_count == 3


def test_attention_keeps_numpys_infinities(adapter):
    q, k, v, bias = arrays((1, 20, 8), (1, 200, 8), (1, 200, 16), (20, 200))
    bias[0, :-3], bias[1], bias[2, 77], bias[3, 150], bias[4, :70] = -np.inf, -np.inf, np.inf, np.nan, -1e30
    check(attention, [q, k, v, bias], adapter, cost=bytes_and_dispatches)


@pytest.mark.parametrize(
    "weights",
    [
        lambda s: s - s.mean(-1, keepdims=True),
        lambda s: s / s.max(-1, keepdims=True),
        lambda s: np.tanh(s / abs(s).sum(-1, keepdims=True)),
        lambda s: s / abs(s).sum(-1, keepdims=True) + 1,
        lambda s: s / abs(s).sum(-2, keepdims=True),
        lambda s: (p := vl.workloads.softmax(s)) * (p * s).sum(-1, keepdims=True),
    ],
)
def test_weights_that_need_their_whole_row_are_still_right(adapter, weights):
    given = arrays((70, 8), (8, 70), (70, 70))
    assert len(check(lambda q, k, v: weights(q @ k) @ v, given, adapter, None, cost=bytes_and_dispatches).groups) > 1


def test_large_attention_never_stores_its_scores():
    q, bias = np.zeros((48, 1024, 64), np.float32), np.zeros((1024, 1024), np.float32)
    assert vl.plan_fusion(vl.trace(attention, q, q, q, bias)).bytes == 4 * q.nbytes + bias.nbytes


def around(p):
    return p[..., 2:, 1:-1] + p[..., :-2, 1:-1] + p[..., 1:-1, 2:] + p[..., 1:-1, :-2]


def padded(mode):
    def step(u, v):
        p = np.pad(u, [(0, 0)] * (u.ndim - 2) + [(1, 1)] * 2, mode)
        return (around(p) + p[..., :-2, 2:]) / 5 + v, v

    return step


def wave(u, before):
    near = np.roll(u, 1, -2) + np.roll(u, -1, -2) + np.roll(u, 1, -1) + np.roll(u, -2, -1)
    return 2 * u - before + 0.1 * (near - 4 * u), u


def interior(u, v):
    u = u.copy()
    u[..., 1:-1, 1:-1] += 0.1 * around(u) * v[..., 1:-1, 1:-1]
    return u, v


def walled(u, v):
    u, _ = interior(u, v)
    u[..., 0, :], u[..., -1, :], u[..., -1] = u[..., 1, :], u[..., -3, :] * 0.5, 0
    return u, v


def coupled(u, v):
    du = np.concatenate([np.diff(v), np.zeros((*v.shape[:-1], 1), v.dtype)], -1)
    u = u + 0.3 * du + 0.1 * np.roll(v, 1, -1)
    return u, v + 0.2 * (np.roll(u, 1, -1) - u) + 0.1 * np.roll(u, -3, -1)


def life(alive, _):
    count = sum(np.roll(alive, (y, x), (0, 1)).astype(np.uint8) for y in (-1, 0, 1) for x in (-1, 0, 1))
    return ((count == 3) | ((count == 4) & (alive > 0))).astype(alive.dtype), _


def stepped(step, steps):
    def unrolled(*state):
        for _ in range(steps):
            state = step(*state)
        return state

    return unrolled


STENCILS = {mode: padded(mode) for mode in ("constant", "edge", "wrap", "reflect", "symmetric")}
STENCILS |= {step.__name__: step for step in (wave, interior, walled, coupled)}


@pytest.mark.parametrize("shape", [(130, 132), (129, 141), (2, 128, 128)])
@pytest.mark.parametrize("name", STENCILS)
def test_steps_of_a_stencil_share_tiles(device, name, shape):
    plan = check(stepped(STENCILS[name], 3), arrays(shape, shape), device, None)
    assert "edges" in plan.groups[-1].program.declared or (name in ("interior", "walled") and shape[2:])


@pytest.mark.parametrize("length", [16384, 20001])
def test_a_stencil_of_one_axis(device, length):
    assert "edges" in check(stepped(coupled, 7), arrays(length, length), device).groups[0].program.declared


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.float16])
def test_tiles_of_narrow_types(adapter, dtype):
    alive = (arrays((131, 136))[0] > 0.5).astype(dtype)
    plan = check(lambda alive: stepped(life, 4)(alive, None)[0], [alive], adapter)
    assert "edges" in plan.groups[0].program.declared


@pytest.mark.parametrize("threads", [32, 128])
def test_tiles_of_smaller_workgroups(adapter, threads):
    check(stepped(wave, 5), arrays((130, 132), (130, 132)), adapter, None, workgroup_size=threads)


@pytest.mark.parametrize("steps", [4, 8, 19, 27])
@pytest.mark.parametrize("name", ["edge", "wave", "interior"])
def test_a_loop_takes_several_steps_of_a_stencil_at_once(adapter, name, steps):
    u, v = (each / 4 for each in arrays((130, 132), (130, 132)))
    fast = vl.jit(lambda u, v: vl.loop(lambda state: STENCILS[name](*state), (u, v), steps), device=adapter)
    assert_same(fast(u, v), stepped(STENCILS[name], steps)(u.astype(float), v.astype(float)), 1e-4)
    assert fast.plan(u, v).dispatch_count <= steps // 2


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("add_transposed", "transposed"),
        ("entropy", "The sweep of max_0 also takes sum_3, sum_6"),
        ("sample_rows", "running total"),
        ("gated_linear", "64 x 128 results"),
        ("biased_attention", "is made, from matmul_0, 64 columns at a time"),
        ("power_steps", "slices of the depth"),
        ("smoothed", "share its loads"),
        ("wave_steps", "inner 48 x 48"),
    ],
)
def test_a_kernels_view_explains_its_layout(name, words):
    workload = getattr(vl.workloads, name)
    shape, ranges, shapes = vl.workloads._INPUTS[workload]
    given = (np.broadcast_to(np.float32(0), each) for each in (shapes(*shape) if shapes else [shape] * len(ranges)))
    group = vl.plan_fusion(vl.trace(workload, *given)).groups[-1]
    assert words in group.layout
    assert words in group._repr_mimebundle_()["text/html"]


def test_only_a_fresh_trace_is_compiled_without_checks():
    graph = vl.trace(np.exp, np.ones(8, np.float32))
    plans = vl.plan_fusion(graph), vl.plan_fusion(vl.ProgramGraph.from_dict(graph.to_dict()))
    assert [plan.schedule.steps[0].proved for plan in plans] == [True, False]
