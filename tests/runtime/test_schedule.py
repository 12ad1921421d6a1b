"""Both back ends, on schedules written by hand and on those that plans make."""

import numpy as np
import pytest

import vyrelab as vl
from vyrelab import lang as k
from vyrelab.codegen.effort import BYTE_EFFORT, effort_of
from vyrelab.codegen.launches import split
from vyrelab.ir import syntax as ir
from vyrelab.ir.program import Kernel
from vyrelab.ir.types import U32
from vyrelab.runtime.backend import Stopwatch
from vyrelab.runtime.opening import backend_of
from vyrelab.runtime.schedule import Copy, Dispatch, Flag, Repeat, Schedule, Slot


@vl.kernel(workgroup_size=1)
def count_to_five(words: k.ReadWrite[k.u32, 2]):
    if not words[1]:
        words[0] += 1
        words[1] = k.u32(words[0] == 5)


@vl.kernel
def mixing(x: k.ReadWrite[k.u32, 64]):
    for step in range(20_000):
        x[k.invocation_id()] += step
        k.grid_barrier()


def counting(stop, until):
    (launch,) = split(Kernel(count_to_five.program(), (1, 1, 1))).launches
    step = Dispatch("count", launch.program, launch.grid, (1,))
    steps = Copy("start", (0, 1)), Repeat((step,), ir.u32(stop), until=until)
    return Schedule(("given",), steps, (Slot("words", U32, 2),), kept=(1,))


@pytest.mark.parametrize(("stop", "words"), [(0, [0, 0]), (3, [3, 0]), (4_000_000_000, [5, 1])])
def test_a_repeat_ends_at_its_count_or_at_its_flag(device, stop, words):
    backend = backend_of(device)
    run = backend.run(counting(stop, Flag(1, 1)), [backend.upload(np.zeros(2, np.uint32))])
    assert run.watched.tolist() == backend.download(run.kept[0], np.uint32, 2).tolist() == words


def test_a_stopwatch_gets_every_step_by_name(device):
    backend, stopwatch = backend_of(device), Stopwatch()
    backend.run(counting(4, None), [backend.upload(np.zeros(2, np.uint32))], stopwatch)
    assert [lap.name for lap in stopwatch.laps for _ in range(lap.steps)] == ["start", *["count"] * 4]
    assert stopwatch.total_ms > 0


def test_a_loop_of_grid_barriers_stays_a_repeat(adapter):
    x, fast = np.zeros(64, np.uint32), vl.jit(mixing, device=adapter)
    plan = fast.plan(x)
    assert (plan.dispatch_count, len(plan.schedule.dispatches)) == (20_000, 1)
    assert "from 0u to 20000u:" in repr(plan.schedule)
    fast(x)
    assert set(x) == {sum(range(20_000))}


def test_a_cached_call_compiles_allocates_and_binds_nothing_new(adapter):
    fast, x = vl.jit(vl.workloads.softmax, rules="none"), vl.to_device(np.ones((4, 50), np.float32), adapter)
    for _ in range(20):
        fast(x).wait()
    before = vl.cache_info().misses.sum(), backend_of(adapter).allocated_bytes
    for _ in range(20):
        fast(x).wait()
    assert (vl.cache_info().misses.sum(), backend_of(adapter).allocated_bytes) == before


def test_temporaries_share_buffers(adapter):
    def steps(x):
        for _ in range(50):
            x = x + 1
        return x

    vl.clear_caches()
    x, before = np.zeros(10_000, np.float32), backend_of(adapter).allocated_bytes
    assert set(vl.jit(steps, rules="none", device=adapter)(x)) == {50}
    assert backend_of(adapter).allocated_bytes - before <= 3 * x.nbytes


@vl.kernel(workgroup_size=(4, 2))
def coordinates(out: k.Write[k.u32]):
    assert k.workgroup_id(1) < 13
    out[k.invocation_id(1), k.invocation_id()] = 1000 * k.workgroup_id(1) + k.invocation_id()


def by_hand(x):
    coordinates(out := np.zeros((26, 44), np.uint32, like=x), grid=(11, 13))
    return out


@pytest.mark.parametrize(
    "fn", [np.sin, vl.workloads.softmax, np.cumsum, lambda x: x @ x.T, lambda x: x.sum(0), by_hand]
)
def test_long_work_is_cut_into_short_submissions_with_the_same_result(adapter, monkeypatch, fn):
    x, gpu = np.random.default_rng(0).random((300, 200), np.float32), backend_of(adapter)
    whole = vl.jit(fn, device=adapter)
    expected, effort = whole(x), sum(effort_of(each.launch) for each in whole.plan(x).schedule.dispatches)
    submissions, submit = [], gpu.queue.submit
    monkeypatch.setattr(gpu, "most_effort", effort // 6)
    monkeypatch.setattr(gpu.queue, "submit", lambda commands: submissions.append(submit(commands)))
    np.testing.assert_array_equal(vl.jit(fn, device=adapter)(x), expected)
    assert len(submissions) >= 6


def test_a_burst_of_long_calls_is_not_joined_into_one_submission(adapter, monkeypatch):
    monkeypatch.setattr("vyrelab.runtime.backlog.BURST_SECONDS", 0.5)
    fast, x, backlog = vl.jit(np.sin), vl.to_device(np.ones(4096, np.float32), adapter), backend_of(adapter)._backlog
    fast(x).wait()
    sizes, submit = [], backlog._submit
    monkeypatch.setattr(backlog, "_most_effort", 3 * effort_of(fast.plan(x).schedule.dispatches[0].launch))
    monkeypatch.setattr(backlog, "_submit", lambda commands: (sizes.append(len(commands)), submit(commands)))
    [fast(x) for _ in range(40)][-1].wait()
    assert (max(sizes), sum(sizes)) == (3, 40)


@pytest.mark.parametrize(
    ("fn", "least"),
    [(np.copy, 8 * 2048**2 * BYTE_EFFORT), (lambda x: x @ x, 2048**3), (np.sum, 4 * 2048**2 * BYTE_EFFORT)],
)
def test_effort_is_never_below_the_work_nor_far_above(fn, least):
    plan = vl.plan_fusion(vl.trace(fn, np.broadcast_to(np.float32(0), (2048, 2048))))
    assert least <= sum(effort_of(each.launch) for each in plan.schedule.dispatches) <= 5 * least
