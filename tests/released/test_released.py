"""Holds the package to release 0.1.0: its names and arguments (api.json), and the files that it saved.

The release wrote the files beside this one, as users' copies of it did theirs. Never write them again: if a test here
fails, mend the package.
"""

import datetime
import gzip
import inspect
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import vyrelab as vl
from tests.running import as_latest
from vyrelab import lang as k

HERE = Path(__file__).resolve().parent
X = np.arange(96, dtype=np.float32).reshape(12, 8) / 50
W = np.cos(np.arange(40, dtype=np.float32)).reshape(8, 5)
PICKS = np.array([3, 0, 11, 3], np.int32)
LEFT = np.sin(np.arange(32 * 24, dtype=np.float32)).reshape(32, 24)
RIGHT = np.cos(np.arange(24 * 16, dtype=np.float32)).reshape(24, 16)
WORDS = np.arange(128, dtype=np.uint32) * 3 + 1
API = json.loads((HERE / "api.json").read_text(encoding="utf-8"))


def traced(x, picks):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    scores = (e / e.sum(axis=1, keepdims=True)) @ W
    return {"picked": np.cumsum(scores[picks], axis=1), "best": scores.argmax(axis=1), "above": (x > 1).sum()}


def product(left, right):
    return {"rectified": np.maximum(left @ right, 0)}


@vl.kernel(workgroup_size=32)
def doubled(x: k.Read[k.f32, 96], out: k.Write[k.f32, 96]):
    i = k.invocation_id()
    if i < len(x):
        out[i] = 2 * x[i]


@vl.kernel(workgroup_size=32)
def prefix_sums(x: k.Read[k.u32, 128], out: k.Write[k.u32, 128]):
    i = k.invocation_id()
    total = x[i]
    out[i] = total
    for step in range(7):
        k.grid_barrier()
        if i >= 1 << step:
            total += out[i - (1 << step)]
        k.grid_barrier()
        out[i] = total


def built_graph():
    """What laps.json and built.pickle hold."""
    builder = vl.GraphBuilder()
    once = builder.temporary("once", k.u32, 128)
    builder.add(prefix_sums, {"x": builder.input("x", k.u32, 128)}, {"out": once})
    builder.add(prefix_sums, {"x": once}, {"out": builder.output("twice", k.u32, 128)})
    return builder.build()


def typed_graph():
    return vl.CsrGraph.from_edges(list("11234"), list("23445"), kinds=["calls", "imports", "calls", "calls", "imports"])


def day(n):
    return datetime.date(2026, 1, n)


def contents(name):
    data = (HERE / name).read_bytes()
    return gzip.decompress(data) if name.endswith(".gz") else data


def loaded(name, directory):
    (path := directory / "graph.json").write_bytes(contents(name))
    return vl.ProgramGraph.load(path)


def assert_gives(graph, arrays, expected, device):
    for rules in ("extended", "none"):
        found = vl.plan_fusion(graph, rules).run(*arrays, device=device)
        assert found.keys() == expected.keys()
        for name, right in expected.items():
            np.testing.assert_allclose(found[name], right, atol=1e-5, err_msg=f"{name}, {rules}")


@pytest.fixture(scope="module")
def specimens():
    """An object of each kind that users can get hold of."""
    graph, fast, g = vl.trace(vl.workloads.softmax, X), vl.jit(vl.workloads.softmax), typed_graph()
    plan, result, seen = vl.plan_fusion(graph, rules="vyre"), vl.bfs(g, "1"), []
    vl.plan_fusion(graph, rules=["extended", seen.append])
    return {
        "vl": vl,
        "lang": k,
        "plots": vl.plots,
        "widgets": vl.widgets,
        "samples": vl.samples,
        "workloads": vl.workloads,
        "graph": graph,
        "node": graph.nodes[0],
        "value": graph.values[0],
        "program": doubled.program(),
        "kernel": doubled,
        "builder": vl.GraphBuilder(),
        "jitted": fast,
        "plan": plan,
        "group": plan.groups[0],
        "decision": plan.decisions[0],
        "candidate": seen[0],
        "explanation": plan.explain("exp_2", "sum_3"),
        "snapshot": plan.snapshot(),
        "pair": vl.analyze_fusion_pair(graph, "exp_2", "sum_3", "exp_2"),
        "verification": plan.verify(X),
        "profile": plan.profile(X, samples=1),
        "witness": plan.witness("exp_2", "sum_3", X),
        "roofline": vl.Roofline(),
        "divergence": vl.divergence_report(doubled),
        "limits": vl.Limits(),
        "rejection": vl.Rejection("MY001_X", "x"),
        "device": vl.device(),
        "array": vl.to_device(X),
        "csr": g,
        "result": result,
        "path": result.path_to("5"),
        "batch": vl.bfs_batch(g, ["1", "2"], levels=True),
        "forward": vl.plan_forward_or_changed(g, 1, 8),
        "persistent": vl.plan_persistent_bfs(g, 1, 8),
        "fusion_explorer": vl.widgets.FusionExplorer(vl.workloads.softmax, X),
        "profiler": vl.widgets.Profiler(vl.workloads.softmax),
        "bfs_explorer": vl.widgets.BfsExplorer(g, "1"),
    }


def parameters(member):
    """Each as [name, kind, whether it is required]; none for what cannot be called."""
    if not (inspect.isroutine(member) or inspect.isclass(member)):
        return []
    given = inspect.signature(member).parameters.values()
    return [[p.name, p.kind.name, p.default is p.empty and "VAR" not in p.kind.name] for p in given]


def accepts(now, then):
    names, keywords = [name for name, _, _ in now], any(kind == "VAR_KEYWORD" for _, kind, _ in now)
    ordered = [[name for name, kind, _ in each if kind == "POSITIONAL_OR_KEYWORD"] for each in (now, then)]
    kept = all(name in names or keywords for name, kind, _ in then if kind == "KEYWORD_ONLY")
    required = sum(needed for _, _, needed in now) <= sum(needed for _, _, needed in then)
    return kept and required and ordered[0][: len(ordered[1])] == ordered[1]


@pytest.mark.parametrize("owner", API)
def test_names_and_arguments_remain(specimens, owner):
    thing, members = specimens[owner], API[owner]
    assert [name for name in members if name not in dir(thing)] == []
    changed = [name for name, then in members.items() if then and not accepts(parameters(getattr(thing, name)), then)]
    assert changed == []


def test_a_saved_trace_runs(device):
    assert_gives(vl.ProgramGraph.load(HERE / "traced.json"), (X, PICKS), traced(X, PICKS), device)


def test_a_saved_tiled_product_runs(device, tmp_path):
    assert_gives(loaded("product.json.gz", tmp_path), (LEFT, RIGHT), product(LEFT, RIGHT), device)


def test_a_saved_loop_of_grid_barriers_runs(device):
    assert_gives(vl.ProgramGraph.load(HERE / "laps.json"), [WORDS], {"twice": WORDS.cumsum().cumsum()}, device)


def test_a_saved_program_runs(device):
    program, builder = vl.Program.load(HERE / "program.json"), vl.GraphBuilder()
    assert [buffer.name for buffer in program.buffers] == ["x", "out"]
    builder.add(program, {"x": builder.input("x", k.f32, 96)}, {"out": builder.output("out", k.f32, 96)})
    assert_gives(builder.build(), [X.ravel()], {"out": 2 * X.ravel()}, device)


@pytest.mark.parametrize("name", ["traced.json", "product.json.gz", "laps.json"])
def test_a_graph_is_saved_again_as_it_was(name, tmp_path):
    graph, then = loaded(name, tmp_path), as_latest(json.loads(contents(name)))
    graph.save(tmp_path / "again.json")
    assert graph.to_dict() == then
    assert json.loads((tmp_path / "again.json").read_bytes()) == then


@pytest.mark.parametrize(
    ("name", "function", "arrays"),
    [("traced.json", traced, (X, PICKS)), ("product.json.gz", product, (LEFT, RIGHT))],
    ids=["traced", "product"],
)
def test_tracing_gives_the_saved_operations(name, function, arrays):
    now, then = vl.trace(function, *arrays).to_dict(), json.loads(contents(name))
    ours, theirs = ([node["op"] for node in graph["nodes"] if node["op"]["dtype"] == "f32"] for graph in (now, then))
    assert ours == theirs  # those that gave int32 now give NumPy's int64


def test_a_pickled_trace_runs(device):
    """The product's program was built before pickling, and the other node's was not."""
    graph = pickle.loads(contents("product.pickle"))
    assert_gives(graph, (LEFT, RIGHT), product(LEFT, RIGHT), device)
    assert [node.program.buffers[0].count for node in graph.nodes] == [32 * 24, 32 * 16]
    assert_gives(vl.ProgramGraph.from_dict(graph.to_dict()), (LEFT, RIGHT), product(LEFT, RIGHT), device)


def test_a_pickled_built_graph_runs(device):
    graph = pickle.loads(contents("built.pickle"))
    assert graph.to_dict() == as_latest(json.loads(contents("laps.json")))
    assert_gives(graph, [WORDS], {"twice": WORDS.cumsum().cumsum()}, device)


def test_building_gives_what_the_saved_graph_does(device):
    assert_gives(built_graph(), [WORDS], {"twice": WORDS.cumsum().cumsum()}, device)


def test_a_saved_csr_graph_is_searched(device):
    result = vl.bfs(vl.read_graph(HERE / "typed.csr"), "1", allow="calls", device=device)
    assert result.levels.tolist() == [0, 1, -1, 2, -1]


def test_pickled_searches_of_the_reference_answer(device):
    graph, result, batch = pickle.loads(contents("searches.pickle"))
    assert vl.bfs(graph, day(2), device=device).reached_count == 3
    assert list(result.path_to(day(5))) == [day(1), day(2), day(4), day(5)]
    assert batch.levels[1].tolist() == [-1, -1, 0, 1, 2]


@pytest.fixture
def many_kinds():
    """A chain of 41 nodes whose arc n has the kind `kNN`, and a short cut from 0 to 38 of the kinds k01 and k39.

    With it come a search from 0 and a batch from 0 and 37 without levels, both from a software adapter, and a path.
    """
    return pickle.loads(contents("many_kinds.pickle"))


def test_a_pickled_graph_with_over_32_kinds_is_searched(many_kinds, device):
    graph = many_kinds["graph"]
    assert list(graph.kinds) == [f"k{n:02}" for n in range(40)]
    assert vl.bfs(graph, 0, device=device).levels.tolist() == [*range(38), 1, 2, 3]
    assert vl.bfs(graph, 0, allow=["k38", "k39"], device=device).levels.tolist() == [0, *[-1] * 37, 1, 2, 3]


def test_a_pickled_search_of_an_adapter_answers(many_kinds):
    result = many_kinds["result"]
    assert result.device.kind == "software"
    assert result.levels.tolist() == [*range(38), 1, 2, 3]
    assert (result.reached_count, result.depth, result.converged) == (41, 37, True)
    assert result.predecessors.tolist() == [-1, *range(37), 0, 38, 39]
    assert result.per_level()["frontier"].tolist()[:5] == [1, 2, 2, 2, 1]
    assert result.path_to(39).kinds == [("k01", "k39"), ("k38",)]


def test_a_pickled_batch_of_an_adapter_answers_and_searches_again(many_kinds):
    batch = many_kinds["batch"]
    assert batch.device.kind == "software"
    assert batch.reached_counts.tolist() == [41, 4]
    assert list(batch.path_to(1, 40)) == [37, 38, 39, 40]


def test_a_pickled_path_keeps_its_kinds(many_kinds):
    path = many_kinds["path"]
    assert list(path) == [0, 38, 39, 40]
    assert path.kinds == [("k01", "k39"), ("k38",), ("k39",)]
    assert path.to_frame()["target"].tolist() == [38, 39, 40]


def test_pickled_plans_open_and_run():
    plans = pickle.loads((HERE / "plans.pickle").read_bytes())
    assert [(plan.rules, plan.dispatch_count) for plan in plans] == [
        ("extended", 1),
        ("vyre", 2),
        ("none", 5),
        ("partition", 3),
        ("extended", 2),
    ]
    for plan in plans:
        (result,) = plan.run(X).values()
        np.testing.assert_allclose(result, np.exp(X) / np.exp(X).sum(axis=1, keepdims=True), rtol=1e-5)
