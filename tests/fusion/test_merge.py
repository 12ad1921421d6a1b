import numpy as np
import pytest

import vyrelab as vl
from tests.fusion.kernels import In, N, Out, X, add, chain, double, increment, reverse, swap_pairs, tiled
from vyrelab import lang as k
from vyrelab.fusion import merge
from vyrelab.fusion.access import Sharing
from vyrelab.ir import syntax as ir
from vyrelab.ir.program import Program


def barriers(plan):
    return [each.ordering for group in plan.groups for each in group.program.body if isinstance(each, ir.Barrier)]


def test_an_elementwise_chain_is_one_dispatch_with_no_buffer_between(device):
    plan = vl.plan_fusion(chain(double, increment, double))
    assert (plan.dispatch_count, barriers(plan)) == (1, [])
    assert [buffer.name for buffer in plan.groups[0].program.buffers if buffer.in_storage] == ["x", "y"]
    np.testing.assert_array_equal(plan.run(X, device=device)["y"], (2 * X + 1) * 2)


def test_a_value_that_stays_in_its_workgroup_gets_a_workgroup_barrier(device):
    plan = vl.plan_fusion(chain(double, swap_pairs))
    assert (plan.dispatch_count, barriers(plan)) == (1, ["workgroup"])
    np.testing.assert_array_equal(plan.run(X, device=device)["y"], 2 * X[np.arange(N) ^ 1])


def test_a_legal_pair_can_still_take_two_dispatches_and_says_why(device):
    plan = vl.plan_fusion(chain(double, reverse), "vyre")
    assert (len(plan.groups), plan.dispatch_count, barriers(plan)) == (1, 2, ["grid"])
    assert "t0[255 - id.x]" in plan.groups[0].why_several_dispatches
    assert "two dispatches" in plan.decisions[0].reason
    np.testing.assert_array_equal(plan.run(X, device=device)["y"], 2 * X[::-1])


@pytest.mark.parametrize("consumer", [swap_pairs, reverse])
def test_verify_fails_on_a_merge_that_lacks_its_barrier(device, monkeypatch, consumer):
    monkeypatch.setattr(merge, "sharing", lambda *_: Sharing.INVOCATION)
    verification = vl.plan_fusion(chain(double, consumer)).verify(X, device=device)
    assert not verification
    assert (verification.races[0].buffer, verification.races[0].within_workgroup) == ("t0", consumer is swap_pairs)


def test_each_program_keeps_its_grid_and_its_return(device):
    @vl.kernel
    def odd_only(a: In, o: Out):
        i = k.invocation_id()
        if i % 2 == 0:
            return
        o[i] = a[i] + k.grid_size()

    plan = vl.plan_fusion(chain(odd_only, increment, grids=[1, 2]))
    i = np.arange(N)
    assert plan.dispatch_count == 1
    np.testing.assert_array_equal(plan.run(X, device=device)["y"], np.where((i < 64) & (i % 2 == 1), X + 64, 0) + 1)


def test_only_a_program_that_cannot_tell_is_resized(device):
    plan = vl.plan_fusion(chain(increment, tiled(64)))
    assert (plan.dispatch_count, plan.groups[0].program.workgroup_size) == (1, (64, 1, 1))
    np.testing.assert_array_equal(plan.run(X, device=device)["y"], (X + 1).reshape(-1, 64)[:, ::-1].ravel())
    assert vl.plan_fusion(chain(tiled(128), tiled(64)), []).decisions[0].code == "MKL005_WORKGROUP_MISMATCH"


def test_two_dimensional_kernels_with_overhanging_grids_pass_in_registers(device):
    @vl.kernel(workgroup_size=(8, 8))
    def step(a: k.Read[k.u32], o: k.Write[k.u32]):
        x, y = k.invocation_id(0), k.invocation_id(1)
        if x < 10 and y < 5:
            o[y * 10 + x] = a[y * 10 + x] + y

    def twice(a):
        b, c = np.zeros_like(a), np.zeros_like(a)
        step(a, b, grid=(2, 1))
        step(b, c, grid=(2, 1))
        return c

    fast = vl.jit(twice, device=device)
    np.testing.assert_array_equal(fast(X[:50]), X[:50] + 2 * (np.arange(50) // 10))
    assert fast.plan(X[:50]).groups[0].bytes == 2 * 50 * 4


def test_a_kernel_in_the_middle_of_numpy_fuses_with_its_neighbours(device):
    def fn(x):
        y = x + 5
        doubled = np.ones_like(x)
        double(y, doubled, grid=2)
        return doubled * 3

    fast = vl.jit(fn, device=device)
    np.testing.assert_array_equal(fast(X), np.where(np.arange(N) < 128, (X + 5) * 6, 3))
    assert fast.plan(X).dispatch_count == 1


def test_retained_state_carries_over_and_measuring_leaves_it_alone(device):
    builder = vl.GraphBuilder()
    x, before = builder.input("x", k.u32, N), builder.retained("before", k.u32, N)
    middle = builder.retained("middle", k.u32, N, succeeds=before)
    after, y = builder.retained("after", k.u32, N, succeeds=middle), builder.output("y", k.u32, N)
    builder.add(add, {"a": x, "b": before}, {"o": middle})
    builder.add(increment, {"a": middle}, {"o": after})
    builder.add(double, {"a": after}, {"o": y})
    plan = vl.plan_fusion(builder.build())
    for runs in (1, 2, 3):
        np.testing.assert_array_equal(plan.run(X, device=device)["y"], 2 * runs * (X + 1))
        assert plan.verify(X, device=device)
    np.testing.assert_array_equal(plan.state["before"], 3 * (X + 1))
    np.testing.assert_array_equal(plan.run({"x": X, "before": X}, device=device)["y"], 2 * (2 * X + 1))
    plan.reset()
    np.testing.assert_array_equal(plan.run(X, device=device)["y"], 2 * (X + 1))


def test_what_cannot_run_is_planned_with_the_worst_assumed_and_refused_by_name(device):
    program = double.program()
    odd = Program("odd", program.workgroup_size, program.buffers, (*program.body, ir.AllReduce("o", "add")))
    graph = chain(odd, double)
    assert vl.plan_fusion(graph).decisions[0].code == "VL101_NEEDS_GRID_SYNC"
    plan = vl.plan_fusion(graph, "vyre")
    assert (barriers(plan), plan.snapshot().shaders[0]["sourceHash"]) == (["grid"], None)
    with pytest.raises(NotImplementedError, match="all_reduce"):
        plan.run(X, device=device)


def test_a_merged_program_is_a_program_like_any_other(device):
    merged = vl.plan_fusion(chain(double, increment, swap_pairs, reverse), partition=[range(4)]).groups[0]
    builder = vl.GraphBuilder()
    outputs = {name: builder.output(name, k.u32, N) for name in ("t1", "t2", "y")}
    builder.add(vl.Program.from_dict(merged.program.to_dict()), {"x": builder.input("x", k.u32, N)}, outputs, grid=4)
    found = vl.plan_fusion(builder.build()).run(X, device=device)["y"]
    np.testing.assert_array_equal(found, (2 * X + 1)[np.arange(N) ^ 1][::-1])
