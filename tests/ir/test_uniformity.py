import random
from collections import ChainMap, defaultdict

import pytest

from vyrelab.errors import LimitError, UnsupportedError
from vyrelab.ir import syntax as ir
from vyrelab.ir.check_types import check_program
from vyrelab.ir.program import Program
from vyrelab.ir.uniformity import Uniformity, analyze_uniformity, check_runnable

ZERO, ONE, X = ir.u32(0), ir.u32(1), ir.Var("x")
ID, GROUP, BARRIER = ir.InvocationId(0), ir.WorkgroupId(0), ir.Barrier("workgroup")
BUFFERS = (ir.Buffer("a", "u32", 64, "read"), ir.Buffer("m", "u32", 64, "read_write"))
WRITE = ir.Store("m", ID, ONE)


def program(*body):
    built = Program("p", (4, 1, 1), BUFFERS, body)
    check_program(built)
    return built


def when(value, *then, otherwise=()):
    return ir.If(ir.Binop("eq", value, ZERO), then, otherwise)


def twice(*body):
    return ir.Loop("k", ZERO, ir.u32(2), body)


def section(*body):
    return ir.Section("s", (8, 1, 1), body)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ([when(ID, BARRIER)], "under a branch or a loop, depending on invocation_id.x"),
        ([ir.Loop("k", ZERO, ir.LocalId(0), (BARRIER,))], "local_id.x"),
        ([when(ID, ir.Return()), BARRIER], r"return first.*\n.*body\[0\].then\[0\]"),
        ([twice(BARRIER, when(ID, ir.Return()))], "return first"),
        ([ir.Let("x", ZERO), when(ID, ir.Assign("x", ONE)), when(X, BARRIER)], r"at body\[2\] "),
        ([ir.Let("x", ZERO), twice(when(X, BARRIER), ir.Assign("x", ID))], "invocation_id.x"),
        ([when(ir.Atomic("add", "m", ZERO, ONE), BARRIER)], "atomic on m"),
        ([when(ir.Load("m", ZERO), BARRIER), WRITE], "load from m"),
        ([when(ir.SubgroupAdd(ONE), BARRIER)], "subgroup_add"),
        ([ir.Resume("t", source=ir.Source("mine.py", 3, "go()"))], r"cannot run resume(.|\n)*mine.py:3"),
        ([ir.Let("x", ir.Unop("neg", ir.Call("f", "u32", ())))], "cannot run call"),
    ],
)
def test_what_cannot_run(body, words):
    with pytest.raises(UnsupportedError, match=words):
        check_runnable(program(*body))


@pytest.mark.parametrize(
    "body",
    [
        [when(ID, WRITE), BARRIER],
        [when(GROUP, ir.Return()), when(ir.Load("a", GROUP), BARRIER), WRITE],
        [when(ir.InvocationId(1), BARRIER)],
        [ir.Let("x", ID), ir.Assign("x", ONE), when(X, BARRIER)],
        [ir.Let("x", ONE), ir.Block((ir.Let("x", ZERO), ir.Assign("x", ID))), when(X, BARRIER)],
        [when(GROUP, when(ID, ir.Return()), otherwise=(BARRIER,))],
        [when(ID, ir.Return()), ir.Barrier("grid")],
        [section(when(ID, ir.Return())), BARRIER, section(BARRIER)],
        [section(WRITE), ir.Barrier("grid"), section(when(ir.Load("m", ZERO), BARRIER))],
        [when(ID, ir.Let("x", ir.SubgroupAdd(ONE)))],
    ],
)
def test_what_can_run(body):
    assert check_runnable(program(*body)) is None


def test_blocks_nest_only_as_deep_as_wgsl_allows():
    statement = WRITE
    for _ in range(100):
        statement = when(ID, otherwise=(statement,))
    check_runnable(program(statement))
    with pytest.raises(LimitError, match="100 blocks"):
        check_runnable(program(twice(statement)))


def test_three_degrees():
    facts = analyze_uniformity(program(*(ir.Let("x", ir.Load("a", index)) for index in (ir.GridSize(0), GROUP, ID))))
    assert [found.value.uniformity for found in facts.values()] == list(Uniformity)


def random_body(rng, depth):
    def value():
        leaves = rng.choices([ZERO, ONE, *map(ir.Var, "xyz"), ID, GROUP], [4, 4, 5, 5, 5, 1, 1], k=2)
        return ir.Binop("and", ir.Binop("add", *leaves), ir.u32(rng.choice([1, 3])))

    makers = [lambda: ir.Assign(rng.choice("xyz"), value())] * 3 + [lambda: ir.Let(rng.choice("xyz"), value())]
    if depth:
        makers += [
            lambda: when(value(), *random_body(rng, depth - 1), otherwise=random_body(rng, depth - 1)),
            lambda: ir.Loop(rng.choice("kz"), ZERO, value(), random_body(rng, depth - 1)),
            lambda: when(value(), ir.Return()),
        ]
    return tuple(rng.choice(makers)() for _ in range(rng.randint(1, 4)))


def observe(body, path, scope, invocation, turns, seen):
    """Run one invocation, noting each statement's value at each turn of its loops. True once it has returned."""

    def evaluate(expr):
        match expr:
            case ir.Binop(op, left, right):
                return {"add": int.__add__, "and": int.__and__, "eq": int.__eq__}[op](evaluate(left), evaluate(right))
            case ir.Var(name):
                return scope[name]
        return invocation if expr == ID else invocation // 4 if expr == GROUP else expr.value

    for position, statement in enumerate(body):
        here = (*path, position)
        expr = next((getattr(statement, name) for name in ("value", "cond", "stop") if hasattr(statement, name)), ZERO)
        seen[here, turns][invocation] = found = evaluate(expr)
        match statement:
            case ir.Let(name):
                scope[name] = found
            case ir.Assign(name):
                next(names for names in scope.maps if name in names)[name] = found
            case ir.If():
                side = "then" if found else "otherwise"
                if observe(getattr(statement, side), (*here, side), scope.new_child(), invocation, turns, seen):
                    return True
            case ir.Loop(var, _, _, inner):
                for k in range(found):
                    if observe(inner, (*here, "body"), scope.new_child({var: k}), invocation, (*turns, k), seen):
                        return True
            case ir.Return():
                return True
    return False


def test_whatever_is_called_uniform_is_so_when_run(long):
    rng, claims = random.Random(0), 0
    peers = {Uniformity.GRID: [range(8)], Uniformity.WORKGROUP: [range(4), range(4, 8)], Uniformity.DIVERGENT: []}
    for _ in range(5000 if long else 250):
        built = program(*(ir.Let(name, ONE) for name in "xyz"), *random_body(rng, 3), ir.Let("k", X))
        facts, seen = analyze_uniformity(built), defaultdict(dict)
        for invocation in range(8):
            observe(built.body, ("body",), ChainMap(), invocation, (), seen)
        for (path, _), values in seen.items():
            for group in peers[facts[path].control.uniformity]:
                assert len({k in values for k in group}) == 1, (str(built), path)
            for group in peers[facts[path].value.uniformity]:
                assert len({values[k] for k in group if k in values}) <= 1, (str(built), path)
                claims += 1
    assert claims > 1000
