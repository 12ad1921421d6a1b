"""Graphs whose codes come from vyre and whose outputs come from NumPy, and faults that other compilers have shipped."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest

import vyrelab as vl

CASES = Path(__file__).parents[1] / "cases"
GRAPHS = [json.loads(line) for line in (CASES / "graphs.jsonl").read_text().splitlines()]
PROGRAMS = [json.loads(line)["program"] for line in (CASES / "divergence.jsonl").read_text().splitlines()]
RULES = ("extended", "vyre", "none")
NAN, INF = np.nan, np.inf


def test_every_pair_gets_its_code():
    for case in GRAPHS:
        graph = vl.ProgramGraph.from_dict(case["graph"])
        for pair in case["pairs"]:
            decision = vl.analyze_fusion_pair(graph, pair["producer"], pair["consumer"], pair["value"])
            assert (decision.code, decision.legal) == (pair["code"], pair["code"] is None)
        for decision in vl.plan_fusion(graph, "vyre").decisions:
            alone = vl.analyze_fusion_pair(graph, decision.producer, decision.consumer, decision.value)
            assert decision.code == alone.code or (alone.legal and decision.code == "MKL007_DEPENDENCY_CYCLE")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rules", RULES)
def test_every_graph_gives_its_outputs_twice(device, rules):
    i = np.arange(2048, dtype=np.uint32)
    inputs = {"x": i * np.uint32(2654435761), "c": i * i + 7}
    for number, case in enumerate(GRAPHS):
        plan = vl.plan_fusion(vl.ProgramGraph.from_dict(case["graph"]), rules)
        for _ in range(2):
            outputs = plan.run(inputs, device=device)
            assert {name: zlib.crc32(array.tobytes()) for name, array in outputs.items()} == case["crc32"], number


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize(
    ("name", "sevens"),
    [
        ("assigned_under_a_gate", 2),
        ("carried_round_a_loop", 256),
        ("assigned_in_a_block", 256),
        ("early_return", 1),
        ("atomic_ticket", 256),
    ],
)
def test_a_blind_spot_merged_with_a_reader(device, rules, name, sevens):
    @vl.kernel
    def reader(a: vl.lang.Read[vl.lang.u32], o: vl.lang.Write[vl.lang.u32]):
        o[vl.lang.invocation_id()] = a[vl.lang.invocation_id()] + a[0]

    writer = vl.Program.from_dict(next(each for each in PROGRAMS if each["name"] == f"blind_spot_{name}"))
    builder = vl.GraphBuilder()
    a, result = builder.input("a", "u32", 256), builder.output("result", "u32", 256)
    acc, out = (builder.temporary(each, "u32", 256) for each in ("acc", "out"))
    builder.add(writer, {"a": a}, {"acc": acc, "out": out}, grid=4)
    builder.add(reader, {"a": out}, {"o": result})
    plan, zeros = vl.plan_fusion(builder.build(), rules), np.zeros(256, np.uint32)
    assert plan.run(zeros, device=device)["result"].tolist() == [14] * sevens + [7] * (256 - sevens)
    assert plan.verify(zeros, device=device)
    assert (len(plan.groups), plan.dispatch_count) == (1 if rules == "vyre" else 2, 2)


def f32(values):
    return np.array(values, np.float32)


def transpose_in_place(x):
    x[...] = x.T * 2
    return x


def shared_product(x, y):
    """If one use of the product were fused into an fma, this would not be zero."""
    product = x * y
    return np.abs(product - product.max(axis=-1, keepdims=True)).min(axis=-1)


BIG = np.arange(1000 * 1000, dtype=np.float32).reshape(1000, 1000)
ROUGH = np.random.default_rng(0).random((2, 3, 50_000), np.float32) * 1e9
FAULTS = {
    **{f"NaN at {k}": (np.max, [np.roll(f32([NAN, 3, 7]), k)], NAN) for k in range(3)},
    "NaN in a long row": (lambda x: x.min(), [np.where(np.arange(100_000) == 77_777, f32(NAN), f32(1))], NAN),
    "signed division": (lambda n: np.stack([n % 7, n // 7]), [np.int32([-8, -1, 8])], [[6, 6, 1], [-2, -1, 1]]),
    "tanh": (np.tanh, [f32([-100, 0.5, 44, 100])], [-1, 0.4621172, 1, 1]),
    "pow": (np.power, [f32([-2, -3, 0]), f32([3, 2, 0])], [-8, 9, 1]),
    "infinite constant": (lambda x: x * INF, [f32([2, -3])], [INF, -INF]),
    "folded identities": (
        lambda x: np.stack([x - x, x * 0, x / x]),
        [f32([INF, NAN, 3])],
        [[NAN, NAN, n] for n in (0, 0, 1)],
    ),
    "zeros that a compiler can see": (
        lambda x: np.stack([np.zeros_like(x) / (x - 1), (x > 1) * (x * INF), np.where(x > 1, x, 0) * (x / 0)]),
        [f32([1, 2])],
        [[NAN, 0], [NAN, INF], [NAN, INF]],
    ),
    "equal values that a compiler can see": (lambda x: np.exp(x) - np.exp(x), [f32([INF, 1])], [NAN, 0]),
    "recomputed in another group": (lambda x, y: ((p := x * y) == p.max(0)).sum(), list(ROUGH), 50_000),
    "abs of the least integer": (lambda n: abs(n) // 3 > 0, [np.int32([-(2**31), -3])], [False, True]),
    "exact quotients": (lambda n: (n * 7.0 / n).astype(np.int32).min(), [np.arange(1, 9999, dtype=np.float32)], 7),
    "view under a reduction": (
        lambda x: ((x.T - x.T.mean(1, keepdims=True)) ** 2).mean(1),
        [f32([[1, 2, 4], [3, 8, 16]])],
        [1, 9, 36],
    ),
    "in place": (transpose_in_place, [f32(range(9)).reshape(3, 3)], [[0, 6, 12], [2, 8, 14], [4, 10, 16]]),
    "in place, large": (transpose_in_place, [BIG], BIG.T * 2),
    "40 inputs": (lambda *xs: sum(xs), [f32([k, k]) for k in range(1, 41)], [820, 820]),
    "65,537 rows": (lambda x: x.sum(1), [np.ones((65537, 2), np.float32)], np.full(65537, 2)),
    "empty axis": (lambda x: x.sum(1), [np.zeros((2, 0), np.float32)], [0, 0]),
    "scalars round a reduction": (lambda x: (x * 2).sum(1) / 5, [f32([[1, 2], [3, 4]])], [1.2, 2.8]),
    "recomputed in registers": (shared_product, list(ROUGH[..., :1000]), [0, 0, 0]),
    "recomputed in another dispatch": (shared_product, list(ROUGH), [0, 0, 0]),
}


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("fault", FAULTS)
def test_faults_of_other_compilers(device, rules, fault):
    fn, arrays, expected = FAULTS[fault]
    found = vl.jit(fn, device=device, rules=rules)(*(array.copy() for array in arrays))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
