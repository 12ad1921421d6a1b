"""Every schedule, at sizes that overhang its tiles, against NumPy in float64."""

import numpy as np
import pytest

import vyrelab as vl

SHAPES = [
    (1, 7),
    (5, 3),
    (300, 2),
    (33, 17),
    (7, 1000),
    (3, 4099),
    (2, 8192),
    (2100, 68),
    (3, 70_001),
    (70_001, 3),
    (9000, 20),
]


def check(device, fn, *arrays, rtol=1e-5):
    fast = vl.jit(fn, device=device)
    np.testing.assert_allclose(fast(*arrays), fn(*(array.astype(float) for array in arrays)), rtol=rtol, atol=1e-5)
    plan = fast.plan(*arrays)
    assert device.kind != "reference" or plan.verify(*arrays, device=device)
    return plan


def uniform(*shape):
    return np.random.default_rng(shape).random(shape, np.float32) + 1


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_reduce_broadcast_reduce_is_one_group(device, shape, axis):
    def fn(x):
        e = np.exp(x - x.max(axis, keepdims=True))
        return e / e.sum(axis, keepdims=True) + x

    assert len(check(device, fn, uniform(*shape)).groups) == 1


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_running_totals(device, shape, axis):
    check(device, lambda x: (x * 2).cumsum(axis), uniform(*shape))


def test_a_long_row_with_many_rows_is_swept_in_one_dispatch(adapter):
    assert check(adapter, lambda x: x / x.std(1, keepdims=True), uniform(600, 9001)).dispatch_count == 1


@pytest.mark.parametrize(
    "shapes", [((64, 16), (16, 64)), ((70, 33), (33, 130)), ((2, 1, 17, 40), (3, 40, 20))], ids=str
)
def test_a_tiled_matmul_takes_its_prologue_and_epilogue(device, shapes):
    a, b = (uniform(*shape) for shape in shapes)
    plan = check(device, lambda a, b, c: np.maximum((a + 1) @ b - c, 60), a, b, uniform(b.shape[-1]))
    assert ([group.kind for group in plan.groups], plan.dispatch_count) == (["MatmulEpilogue"], 1)


def test_a_sum_of_30_million_is_as_close_as_numpys(device):
    x = np.random.default_rng(0).random(30_000_000, np.float32)
    assert vl.jit(np.sum, device=device)(x) == pytest.approx(x.sum(dtype=np.float64), rel=3e-7)


def test_a_grid_past_65535_workgroups(adapter):
    n = np.arange(65537 * 256 + 4, dtype=np.int32)
    fast = vl.jit(lambda n: n + 1, device=adapter, workgroup_size=32)
    assert fast.plan(n).groups[0].grid[0] > 65535
    np.testing.assert_array_equal(fast(n), n + 1)


@pytest.mark.parametrize("workload", [*vl.workloads.ALL, *vl.workloads.MORE], ids=lambda workload: workload.__name__)
def test_workloads(device, workload):
    check(device, workload, *vl.workloads.inputs(workload, 50_000 if workload in vl.workloads.ALL else 2000), rtol=1e-4)


def test_dispatch_counts_at_the_benchmark_sizes():
    table = vl.compare(rules="extended", size=None, measure=False)
    assert table.dispatches.tolist() == [1, 1, 1, 1, 1, 3, 1, 4]
    assert table.measured_ms.isna().all()
