"""Random graphs of random IR programs: the interpreter against WGSL, under each rule set."""

import random

import numpy as np
import pytest

import vyrelab as vl
from vyrelab.ir import program as ir

COUNT, SHARDS = 256, 4
OPS = ["add", "sub", "mul", "div", "rem", "floor_div", "mod", "and", "or", "xor", "min", "max", "shl", "shr"]
I = ir.Var("i")  # noqa: E741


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

    def write(self, names):
        if self.atomic:
            return ir.Let("old", ir.Atomic(self.atomic, "o", self.index(names), self.value(names)))
        return ir.Store("o", self.target, self.value(names))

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
            body.append(ir.Assign("v", op("add", ir.Var("v"), ir.Load("o", self.target))))
        body += self.block(names, 2, may_return=style > 0.15)
        if style < 0.15:
            buffers.append(ir.Buffer("tile", "u32", self.size, "workgroup"))
            body += [ir.Store("tile", ir.LocalId(0), ir.Var("v")), ir.Barrier(rng.choice(["workgroup", "grid"]))]
            body.append(ir.Assign("v", ir.Load("tile", op("xor", ir.LocalId(0), 1))))
        elif style < 0.25:
            buffers.append(ir.Buffer("shared", "u32", COUNT, "scratch"))
            swap = ir.Assign("v", op("add", ir.Var("lap"), ir.Load("shared", op("sub", COUNT - 1, I))))
            lap = ir.Store("shared", I, ir.Var("v")), ir.Barrier("grid"), swap, ir.Barrier("grid")
            body.append(ir.Loop("lap", ir.u32(1), ir.u32(3), lap))
        return ir.Program("p", (self.size, 1, 1), tuple(buffers), (*body, self.write(names)))


def random_graph(seed):
    rng, builder = random.Random(seed), vl.GraphBuilder()
    values, count = [builder.input(name, "u32", COUNT) for name in "xy"], rng.randint(1, 5)
    for k in range(count):
        writer, in_place = Writer(rng), rng.random() < 0.2
        result = (builder.output if k == count - 1 or rng.random() < 0.25 else builder.temporary)(f"t{k}", "u32", COUNT)
        inputs = {"a": values[-1], "b": rng.choice(values)} | ({"o": rng.choice(values)} if in_place else {})
        grid = COUNT // writer.size + rng.choice([0, 0, 0, -1, 1])
        builder.add(writer.program(in_place), inputs, {"o": result}, grid=grid)
        values.append(result)
    return builder.build()


@pytest.mark.parametrize("shard", range(SHARDS))
def test_random_programs(device, long, shard):
    arrays = np.random.default_rng(shard).integers(0, [[2**32], [300]], (2, COUNT)).astype(np.uint32)
    for seed in range(shard, 600 if long else 32, SHARDS):
        graph = random_graph(seed)
        for rules in ("extended", "vyre", "none"):
            verification = vl.plan_fusion(graph, rules).verify(*arrays, device=device)
            assert verification, f"seed {seed}, {rules}"
        whole = [range(len(graph.nodes))]
        if len({node.program.workgroup_size for node in graph.nodes}) == 1:
            plan = vl.plan_fusion(graph, partition=whole, limits=vl.Limits(storage_buffers=32))
            assert plan._execution.too_large(device.limits) or plan.verify(*arrays, device=device), f"seed {seed}"
