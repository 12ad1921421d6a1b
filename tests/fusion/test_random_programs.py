"""Random graphs of random IR programs: each device, under each rule set, against plain Python."""

import functools
import random

import numpy as np
import pytest

import vyrelab as vl
from tests.fusion.plain_python import run_graph
from vyrelab.ir import syntax as ir

COUNT, SHARDS = 256, 4
OPS = ["add", "sub", "mul", "div", "rem", "floor_div", "mod", "and", "or", "xor", "min", "max", "shl", "shr"]
I = ir.Var("i")  # noqa: E741
V, TRAIL, GRID = ir.Var("v"), ir.Var("trail"), ir.Barrier("grid")


def op(name, left, right):
    return ir.Binop(name, *(ir.u32(each) if isinstance(each, int) else each for each in (left, right)))


class Writer:
    """Every program is free of races by itself: it stores through a permutation, or only with one kind of atomic."""

    def __init__(self, rng):
        self.rng = rng
        self.size = rng.choice([32, 64, 64, 64])
        self.target = rng.choice([I, I, I, op("sub", COUNT - 1, I), op("xor", I, 5), op("add", I, 3), op("sub", I, 1)])
        self.atomic = rng.choice([None] * 8 + ["add", "max", "xor", "or"])

    def index(self, names):
        near = [op("xor", I, 3), op("and", op("add", I, 1), COUNT - 1), op("mul", op("div", I, 32), 32)]
        return self.rng.choice([*[I] * 8, self.target, *near, op("rem", ir.Var(self.rng.choice(names)), COUNT + 9)])

    def value(self, names, depth=3):
        rng, kind = self.rng, self.rng.random()
        if not depth or kind < 0.2:
            return rng.choice([ir.Var(rng.choice(names)), ir.u32(rng.choice([0, 1, 7, 33, 2**31, 2**32 - 1]))])
        if kind < 0.5:
            return ir.Load(rng.choice("ab"), self.index(names))
        a, b = self.value(names, depth - 1), self.value(names, depth - 1)
        if kind < 0.6:
            return ir.Select(self.condition(names, depth - 1), a, b)
        if kind < 0.75:
            return ir.Cast("u32", ir.Binop(rng.choice(OPS), ir.Cast("i32", a), ir.Cast("i32", b)))
        return ir.Binop(rng.choice(OPS), a, b)

    def condition(self, names, depth=1):
        if self.rng.random() < 0.4:
            return op(self.rng.choice(["lt", "le", "gt", "ge"]), I, self.rng.choice([0, 100, 128, 255]))
        return ir.Binop(self.rng.choice(["lt", "ge", "eq", "ne"]), self.value(names, depth), self.value(names, depth))

    def write(self, names, value=None):
        value = value or self.value(names)
        if self.atomic:
            return ir.Let("old", ir.Atomic(self.atomic, "o", self.index(names), value))
        return ir.Store("o", self.target, value)

    def block(self, names, depth, may_return):
        rng, names, body = self.rng, list(names), []
        for _ in range(rng.randint(1, 3)):
            kind = rng.random() * (1 if depth else 0.6)
            if kind < 0.2:
                body.append(ir.Let(name := rng.choice(["t", "u", "value"]), self.value(names)))
                names.append(name)
            elif kind < 0.4:
                body.append(ir.Assign(rng.choice(names[1:]), self.value(names)))
            elif kind < 0.53 or (kind < 0.6 and not may_return):
                body.append(self.write(names))
            elif kind < 0.6:
                body.append(ir.If(self.condition(names), (ir.Return(),)))
            elif kind < 0.8:
                body.append(ir.If(self.condition(names), *(self.block(names, depth - 1, may_return) for _ in "ab")))
            else:
                stop = rng.choice([ir.u32(3), op("and", self.value(names, 1), 3)])
                body.append(ir.Loop("k", ir.u32(0), stop, self.block([*names, "k"], depth - 1, may_return)))
        return tuple(body)

    def program(self, in_place):
        rng, names, style = self.rng, ["i", "v"], self.rng.random()
        buffers = [
            *(ir.Buffer(name, "u32", COUNT, "read") for name in "ab"),
            ir.Buffer("o", "u32", COUNT, "read_write"),
        ]
        body = [ir.Let("i", ir.InvocationId(0)), ir.Let("v", ir.Load("a", I))]
        if in_place and not self.atomic:
            body.append(ir.Assign("v", op("add", V, ir.Load("o", self.target))))
        body += self.block(names, 2, may_return=style > 0.15)
        if style < 0.15:
            buffers.append(ir.Buffer("tile", "u32", self.size, "workgroup"))
            body += [ir.Store("tile", ir.LocalId(0), V), ir.Barrier(rng.choice(["workgroup", "grid"]))]
            body.append(ir.Assign("v", ir.Load("tile", op("xor", ir.LocalId(0), 1))))
        elif style < 0.25:
            buffers.append(ir.Buffer("shared", "u32", COUNT, "scratch"))
            swap = ir.Assign("v", op("add", ir.Var("lap"), ir.Load("shared", op("sub", COUNT - 1, I))))
            lap = ir.Store("shared", I, V), GRID, swap, GRID
            body.append(ir.Loop("lap", ir.u32(1), ir.u32(3), lap))
        return vl.Program("p", (self.size, 1, 1), tuple(buffers), (*body, self.write(names)))


def noted(value):
    """Random code may overwrite any other variable. `trail` keeps every step, and their order, until the output."""
    return ir.Assign("trail", op("add", op("mul", TRAIL, 31), op("add", value, 1)))


class LoopWriter(Writer):
    """Nested loops that hold grid barriers, with variables, memory and returns carried across them."""

    def __init__(self, rng):
        super().__init__(rng)
        self.barrier_first = rng.random() < 0.5  # one way for a whole program, or a load could meet the next store
        self.tallied = False

    def exchange(self):
        buffer, own, other = self.rng.choice(
            [("shared", I, op("sub", COUNT - 1, I)), ("tile", ir.LocalId(0), op("xor", ir.LocalId(0), 1))]
        )
        swap = ir.Store(buffer, own, op("add", TRAIL, ir.Load(buffer, own))), GRID, noted(ir.Load(buffer, other))
        return [GRID, *swap] if self.barrier_first else [*swap, GRID]

    def work(self, names, lap):
        rng, kind = self.rng, self.rng.random()
        if kind < 0.2:
            return []
        if kind < 0.4:
            leaves = op("eq", op("rem", op("add", I, lap), 11), rng.randrange(11))
            return [ir.If(leaves, (self.write(names, TRAIL), ir.Return()))]
        if kind < 0.55:
            return [ir.If(ir.Var("flag"), (noted(lap),)), ir.Assign("flag", self.condition(names))]
        if kind < 0.7:
            return [ir.Assign("v", op("add", V, lap)), noted(V)]
        return [ir.Block(self.block(names, 1, may_return=False)), noted(op("add", ir.Var(rng.choice(names)), lap))]

    def bounds(self, outer):
        rng = self.rng
        if outer and rng.random() < 0.6:
            lap = rng.choice(outer)
            return rng.choice([(0, lap), (lap, 3), (lap, op("add", lap, 2)), (op("and", lap, 1), op("min", lap, 2))])
        empty = [(0, 0), (2, 2), (3, 1)]
        return rng.choice(empty if rng.random() < 0.15 else [(0, 1), (0, 2), (0, 3), (1, 3)])

    def loop(self, names, outer, depth):
        """`outer` are the variables that the host knows. They are not in `names`, so nothing assigns to them."""
        rng, names = self.rng, list(names)
        start, stop = (ir.u32(each) if isinstance(each, int) else each for each in self.bounds(outer))
        lap = ir.Var(rng.choice(["lap", f"lap{depth}"]))  # it may shadow the variable in its own bounds
        known, body = [*outer, lap], self.work(names, lap)
        if rng.random() < 0.3:
            body.append(ir.Let("half", op("div", op("add", lap, 1), 2)))
            known.append(ir.Var("half"))
        if rng.random() < 0.4:
            body.append(ir.Let(name := rng.choice(["t", "u", "v"]), op("add", TRAIL, self.value(names, 1))))
            names.append(name)
        if not depth and rng.random() < 0.3:
            body.append(ir.Assign(lap.name, op("add", lap, I)))
        parts = [self.loop(names, known, depth - 1) for _ in range(rng.choice([1, 1, 2]) if depth else 0)]
        if not parts or rng.random() < 0.5:
            parts.insert(rng.randint(0, len(parts)), rng.choice([[GRID], self.exchange(), self.exchange()]))
        for part in parts:
            body += [*part, *self.work(names, lap)]
        if rng.random() < 0.7:
            body.append(noted(op("add", ir.Var(names[-1]), rng.choice(known))))
        if not self.tallied:  # memory that is named in one place only must still last from lap to lap
            self.tallied, tally = True, ir.Load("tally", ir.LocalId(0))
            body += [noted(tally), ir.Store("tally", ir.LocalId(0), TRAIL)]
        loop = ir.Loop(lap.name, start, stop, tuple(body))
        return [rng.choice([loop, loop, ir.Block((loop,)), ir.Region("laps", (loop,))])]

    def program(self, in_place):
        names = ["i", "v"]
        buffers = (
            *(ir.Buffer(name, "u32", COUNT, "read") for name in "ab"),
            ir.Buffer("o", "u32", COUNT, "read_write"),
            ir.Buffer("shared", "u32", COUNT, "scratch"),
            *(ir.Buffer(name, "u32", self.size, "workgroup") for name in ("tile", "tally")),
        )
        body = [ir.Let("i", ir.InvocationId(0)), ir.Let("v", ir.Load("a", I)), ir.Let("trail", op("add", V, I))]
        body += [ir.Let("flag", self.condition(names)), *self.work(names, I)]
        if in_place and not self.atomic:
            body.append(noted(ir.Load("o", self.target)))
        for depth in self.rng.choice([[1], [1], [2], [1, 0], [0, 1]]):
            body += self.loop(names, [], depth)
        return vl.Program("p", (self.size, 1, 1), buffers, (*body, self.write(names, op("add", TRAIL, V))))


def random_graph(seed, loops):
    """With `loops`, one node of a shorter graph has nested loops of grid barriers."""
    rng, builder = random.Random(seed), vl.GraphBuilder()
    values, count = [builder.input(name, "u32", COUNT) for name in "xy"], rng.randint(1, 3 if loops else 5)
    looping, size = rng.randrange(count) if loops else None, rng.choice([None, 32, 64])
    for k in range(count):
        writer, in_place = (LoopWriter if k == looping else Writer)(rng), rng.random() < 0.2
        writer.size = size or writer.size  # only programs of one size can all be merged
        is_output = k in (looping, count - 1) or rng.random() < 0.25
        result = (builder.output if is_output else builder.temporary)(f"t{k}", "u32", COUNT)
        inputs = {"a": values[-1], "b": rng.choice(values)} | ({"o": rng.choice(values)} if in_place else {})
        grid = COUNT // writer.size + rng.choice([0, 0, 0, -1, 1])
        builder.add(writer.program(in_place), inputs, {"o": result}, grid=grid)
        values.append(result)
    return builder.build()


def judged(graph, seed):
    """Inputs for the graph, and its right outputs."""
    x, y = np.random.default_rng(seed).integers(0, [[2**32], [300]], (2, COUNT)).astype(np.uint32)
    return (x, y), run_graph(graph.to_dict(), {"x": x.tolist(), "y": y.tolist()})


@functools.cache
def case(seed, loops):
    graph = random_graph(seed, loops)
    return graph, *judged(graph, seed)


def check(plan, arrays, expected, device, label):
    results = plan.run(*arrays, device=device)
    assert results.device == device
    assert results.keys() == expected.keys(), label
    for name, right in expected.items():
        np.testing.assert_array_equal(results[name], right, err_msg=f"{label}, {name}")
    assert plan.verify(*arrays, device=device), label  # a race can give the right answer


def check_whole(graph, arrays, expected, device, label):
    """Check the graph as one group, and say whether the device took it. If not, the reference must."""
    plan = vl.plan_fusion(graph, partition=[range(len(graph.nodes))], limits=vl.Limits(storage_buffers=1000))
    assert len(plan.groups) == 1
    try:
        check(plan, arrays, expected, device, label)
    except vl.VyrelabError as error:
        assert device.kind != "reference" and "Too large" in str(error), label
        check(plan, arrays, expected, vl.device("reference"), label)
        return False
    return True


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize(("loops", "few", "many"), [(False, 24, 600), (True, 12, 200)], ids=["plain", "loops"])
def test_random_programs(device, long, loops, few, many, shard):
    seeds, taken = range(shard, many if long else few, SHARDS), 0
    for seed in seeds:
        graph, arrays, expected = case(seed, loops)
        for rules in ("extended", "vyre", "none"):
            check(vl.plan_fusion(graph, rules), arrays, expected, device, f"seed {seed}, {rules}")
        if len({node.program.workgroup_size for node in graph.nodes}) == 1:
            taken += check_whole(graph, arrays, expected, device, f"seed {seed}, whole")
    assert taken >= len(seeds) / 2


def test_a_group_with_too_many_buffers_is_refused_and_right_on_the_reference(adapter):
    """The random graphs are too small to pass the limits of most adapters."""
    if adapter.limits.storage_buffers > 100:
        pytest.skip("the adapter binds too many buffers")
    buffers = ir.Buffer("a", "u32", COUNT, "read"), ir.Buffer("o", "u32", COUNT, "write")
    body = ir.Let("i", ir.InvocationId(0)), ir.Store("o", I, op("add", op("mul", ir.Load("a", I), 3), I))
    builder = vl.GraphBuilder()
    values = [builder.input(name, "u32", COUNT) for name in "xy"]
    for k in range(adapter.limits.storage_buffers):
        values.append(builder.output(f"t{k}", "u32", COUNT))
        builder.add(vl.Program("p", (64, 1, 1), buffers, body), {"a": values[-2]}, {"o": values[-1]})
    graph = builder.build()
    assert not check_whole(graph, *judged(graph, 0), adapter, "a chain of outputs")
