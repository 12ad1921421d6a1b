"""What the IR means, on the interpreter and through WGSL."""

import numpy as np
import pytest

import vyrelab as vl
from vyrelab import lang as k
from vyrelab.ir import syntax as ir
from vyrelab.ir.program import Program
from vyrelab.runtime.opening import backend_of
from vyrelab.runtime.schedule import Shader

Words = k.ReadWrite[k.u32]


def run(kernel, device, *arrays, grid=None):
    arrays = [np.array(array) for array in arrays]
    vl.jit(lambda *traced: kernel(*traced, grid=grid), device=device)(*arrays)
    return arrays


def zeros(count):
    return np.zeros(count, np.uint32)


@pytest.mark.parametrize(
    ("atomic", "ufunc"),
    [
        *((k.atomic_add, np.add), (k.atomic_min, np.minimum), (k.atomic_max, np.maximum)),
        *((k.atomic_and, np.bitwise_and), (k.atomic_or, np.bitwise_or), (k.atomic_xor, np.bitwise_xor)),
    ],
)
def test_atomics(device, atomic, ufunc):
    @vl.kernel
    def scatter(values: k.Read[k.i32], bins: k.ReadWrite[k.i32]):
        atomic(bins, k.invocation_id() % 50, values[k.invocation_id()])

    values, bins = (np.random.default_rng(n).integers(-(2**31), 2**31, n).astype(np.int32) for n in (128, 40))
    found, places = run(scatter, device, values, bins)[1], np.arange(128) % 50
    ufunc.at(bins, places[places < 40], values[places < 40])
    np.testing.assert_array_equal(found, bins)


def test_atomics_give_the_old_value(device):
    @vl.kernel
    def race(state: Words, tickets: Words, swapped: Words, won: Words):
        i = k.invocation_id()
        tickets[i] = k.atomic_add(state, 0, 1)
        swapped[i] = k.atomic_exchange(state, 1, i + 1)
        won[i] = k.atomic_compare_exchange(state, 2, 0, i + 1) == 0

    state, tickets, swapped, won = run(race, device, zeros(3), zeros(192), zeros(192), zeros(192))
    assert sorted(tickets) == list(range(192))
    assert sorted([*swapped, state[1]]) == list(range(193))
    assert np.flatnonzero(won).tolist() == [state[2] - 1]


@pytest.mark.parametrize("size", [(64, 1), (8, 8)])
def test_subgroup_operations(device, require, size):
    if "subgroup" not in device.features:
        pytest.skip("this adapter has none")

    @vl.kernel(workgroup_size=size)
    def lanes(out: k.Write[k.u32, 64, 5]):
        i, lane = k.local_id(1) * size[0] + k.local_id(), k.subgroup_local_id()
        out[i, 0], out[i, 1], out[i, 2] = k.subgroup_size(), lane, k.subgroup_add(k.u32(i))
        out[i, 3], out[i, 4] = k.subgroup_ballot(lane % 2 == 1), k.subgroup_shuffle(k.u32(i), lane ^ 1)

    (out,) = run(lanes, device, zeros((64, 5)), grid=1)
    width, i = int(out[0, 0]), np.arange(64)
    totals, ballot = i.reshape(-1, width).sum(1).repeat(width), 0xAAAAAAAA & ((1 << width) - 1)
    np.testing.assert_array_equal(out, np.column_stack(np.broadcast_arrays(width, i % width, totals, ballot, i ^ 1)))


def test_a_subgroup_operation_on_an_adapter_with_none_is_refused_by_name(adapter):
    @vl.kernel
    def vote(out: Words):
        out[k.invocation_id()] = k.subgroup_ballot(True)

    plain = type(adapter)(**{**vars(adapter), "features": adapter.features - {"subgroup"}})
    with pytest.raises(NotImplementedError, match="subgroup_ballot"):
        run(vote, plain, zeros(64))


def test_locals_workgroup_memory_and_returns_outlive_a_grid_barrier(device):
    @vl.kernel
    def rotate(x: Words, out: Words):
        tile = k.workgroup_array(k.u32, 64)
        i = k.invocation_id()
        tile[k.local_id()] = x[i]
        total = 0.5
        if i == 5:
            return
        for lap in range(3):
            ahead = x[(i + 1) % 128]
            k.grid_barrier()
            x[i] = ahead
            total += ahead * lap
            k.grid_barrier()
        out[i] = k.u32(total) + tile[63 - k.local_id()]

    x = start = np.arange(128, dtype=np.uint32)
    total = start.reshape(2, 64)[:, ::-1].ravel().copy()
    for lap in range(3):
        x = np.where(start == 5, x, np.roll(x, -1))
        total += x * lap
    np.testing.assert_array_equal(run(rotate, device, start, zeros(128)), [x, total * (start != 5)])


def test_workgroup_memory_starts_as_zeros_and_bools_are_stored(device):
    @vl.kernel
    def fresh(out: k.Write[bool]):
        tile = k.workgroup_array(k.u32, 100)
        out[k.invocation_id()] = tile[k.local_id() + 30] == 0
        k.barrier()
        tile[k.local_id() + 30] = 9

    assert run(fresh, device, np.zeros(4096, bool))[0].all()


def test_a_three_dimensional_grid_past_65535(adapter):
    @vl.kernel(workgroup_size=(1, 2))
    def where(out: Words):
        out[k.invocation_id(2) * 2 + k.invocation_id(1)] = k.workgroup_id(2) * 2 + k.local_id(1)

    np.testing.assert_array_equal(run(where, adapter, zeros(140_002), grid=(1, 1, 70_001))[0], np.arange(140_002))


def test_misplaced_barriers_are_refused_with_their_line(device):
    @vl.kernel
    def divergent(out: Words):
        if k.invocation_id() < 3:
            k.barrier()
        out[0] = 1

    @vl.kernel
    def unbounded(out: Words):
        for _ in range(out[0]):
            k.grid_barrier()
        out[k.invocation_id() + 1] = 1

    for kernel in (divergent, unbounded):
        with pytest.raises(NotImplementedError, match=r"(?s)barrier.*test_kernels.py:\d+"):
            run(kernel, device, zeros(64))


def test_a_race_inside_one_kernel_is_reported():
    @vl.kernel
    def shift(x: Words):
        x[k.invocation_id()] = x[k.invocation_id() + 1]

    with pytest.warns(vl.VyrelabWarning, match="race on"):
        run(shift, "reference", np.arange(64, dtype=np.uint32))


@vl.kernel(workgroup_size=1)
def count(steps: Words):
    total = k.u32(0)
    for _ in range(steps[0]):
        total = (total + 1) ^ steps[1]
    steps[2] = total


def test_a_loop_is_never_silently_cut_short(adapter, monkeypatch):
    steps = np.uint32([70_000, 0, 0])
    assert run(count, adapter, np.uint32([9, 0, 0]), grid=1)[0][2] == 9
    if not backend_of(adapter).cuts_loops:
        assert run(count, adapter, steps, grid=1)[0][2] == 70_000
        return
    with pytest.raises(ValueError, match="65,535 loop iterations"):
        run(count, adapter, steps, grid=1)
    monkeypatch.setattr(backend_of(adapter), "cuts_loops", False)
    assert run(count, adapter, steps, grid=1)[0][2] < 70_000  # so it is the guard that caught it


NAMES = [
    "<b>",
    'a"b',
    "{x}",
    "line\nbreak",
    "*/ //",
    "ключ",
    "fn",
    "var",
    "main",
    "__x",
    "9",
    "",
    "x_",
    "sin",
    "faults",
]


def test_any_name_stays_text_in_a_shader(device):
    names = [name or " " for name in NAMES] + ["a\u2028b", "a\x85b"]
    body = [ir.Let(name, ir.Load(names[0], ir.u32(0)), source=ir.Source(name, 1, name + "\n}")) for name in names]
    total = ir.u32(0)
    for name in names:
        total = ir.Binop("add", total, ir.Var(name))
    body.append(ir.Region("\n".join(names), (ir.Store("fn", ir.u32(0), total),)))
    buffers = ir.Buffer(names[0], "u32", 1, "read"), ir.Buffer("fn", "u32", 1, "write")
    builder = vl.GraphBuilder()
    inputs, outputs = {names[0]: builder.input("let", "u32", 1)}, {"fn": builder.output("}\n", "u32", 1)}
    builder.add(Program("\n@compute", (1, 1, 1), buffers, tuple(body)), inputs, outputs, grid=1, name="\r}")
    plan = vl.plan_fusion(builder.build())
    assert plan.run(np.uint32([2]), device=device)["}\n"] == 2 * len(names)
    if device.kind != "reference":  # the text that is shown compiles too
        backend_of(device).pipeline(Shader(str(vl.wgsl(plan)), "rw"))
