import copy
import json
import math
import random
from collections import namedtuple
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.running import as_latest
from vyrelab.errors import InputError, LimitError, MissingFileError, UnsupportedError, VyrelabError
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ArrayOp, Operand
from vyrelab.ir.dataflow import Node, Value
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.index import axis
from vyrelab.ir.program import Kernel, Program
from vyrelab.ir.trees import Ref

HERE = Path(__file__).parent
LINE = ir.Source("cell", 2, 'out[i] = "é" <b>')
ID = ir.InvocationId(0)
SPECIALS = ir.Pack(tuple(ir.lit("f32", value) for value in (math.nan, math.inf, -math.inf, -0.0)))
PROGRAM = Program(
    "odd {name}\n",
    (64, 1, 1),
    (ir.Buffer("a", "f32", 8, "read"), ir.Buffer("out", "f32", 4, "write", overwritten=True)),
    (
        ir.If(ir.Binop("lt", ID, ir.u32(1)), (ir.Store("out", ID, SPECIALS, wide=True, source=LINE),)),
        ir.AsyncLoad("a", "out", ID, ID, "tag", source=LINE),
    ),
)
SUM = ArrayOp(
    "sum",
    "reduce",
    (4, 2),
    "f32",
    (Operand("a", "f32", 8, axis("i", 8) % 2 * 4 + axis("i", 8) // 2),),
    ir.Var("a0"),
    (1,),
)
Pair = namedtuple("Pair", "left right")
GRAPH = ProgramGraph(
    (
        Value("c", "f32", (2, 4), "constant", data=np.arange(8, dtype=np.float32).reshape(4, 2).T),
        Value("x", "f32", (4,), "invocation"),
        Value("y", "f32", (4,), "output"),
    ),
    (Node("sum_0", Kernel(PROGRAM, (1, 1, 1)), {"a": "c"}, {"out": "y"}, SUM, LINE),),
    name="traced",
    result={"y": Pair(Ref("y"), [1, 2.5, None, "nan"]), (3, True): (np.float32(0.5), -math.inf)},
    writes={"x": "y"},
)


def cases(name, key):
    return [json.loads(line)[key] for line in (HERE.parent / "cases" / name).read_text().splitlines()]


@pytest.mark.parametrize(
    ("cls", "name", "key"), [(Program, "divergence.jsonl", "program"), (ProgramGraph, "graphs.jsonl", "graph")]
)
def test_every_case_comes_back_as_it_was(cls, name, key):
    for data in cases(name, key):
        assert cls.from_dict(data).to_dict() == as_latest(data)


@pytest.mark.parametrize("kept", [False, True])
def test_a_saved_program(tmp_path, kept):
    PROGRAM.save(tmp_path / "program.json")
    path = (HERE / "saved" if kept else tmp_path) / "program.json"
    loaded = Program.load(path)
    assert loaded == PROGRAM
    assert (loaded.body[1].source, loaded.body[1].origin) == (LINE, "a")
    assert json.loads(path.read_text(), parse_constant=pytest.fail)["body"][1]["source"] == "a"


@pytest.mark.parametrize("kept", [False, True])
def test_a_saved_traced_graph(tmp_path, kept):
    GRAPH.save(tmp_path / "graph.json")
    loaded = ProgramGraph.load((HERE / "saved" if kept else tmp_path) / "graph.json")
    assert loaded == GRAPH
    assert (loaded.name, loaded.writes, repr(loaded.result)) == ("traced", {"x": "y"}, repr(GRAPH.result))
    assert (loaded.nodes[0].op, loaded.nodes[0].source, loaded.nodes[0].program) == (SUM, LINE, PROGRAM)
    assert loaded.values[0].data.tolist() == [[0, 2, 4, 6], [1, 3, 5, 7]]


def test_a_result_that_cannot_be_saved_leaves_the_old_file(tmp_path):
    GRAPH.save(tmp_path / "g.json")
    with pytest.raises(UnsupportedError, match="returned a set"):
        replace(GRAPH, result={1}).save(tmp_path / "g.json")
    assert ProgramGraph.load(tmp_path / "g.json") == GRAPH


def test_other_formats_and_newer_versions_are_named():
    with pytest.raises(UnsupportedError, match=r"version 3 of vyrelab\.graph"):
        ProgramGraph.from_dict(GRAPH.to_dict() | {"version": 3, "new_field": 1})
    with pytest.raises(InputError, match=r"vl\.ProgramGraph"):
        Program.from_dict(GRAPH.to_dict())


def test_a_malformed_field_is_found_by_its_path():
    data = GRAPH.to_dict()
    data["nodes"][0]["program"]["body"][0]["cond"]["left"]["axis"] = "x"
    with pytest.raises(InputError, match=r"nodes\[0\].program.body\[0\].cond.left.axis: expected an integer, got 'x'"):
        ProgramGraph.from_dict(data)


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"", InputError),
        (b'{"format": "vyrelab.program", "ver', InputError),
        (b"\xff\x00\xfe", InputError),
        (b'{"name": 1, "name": 2}', InputError),
        (b"1" * 10_000, InputError),
        (b"[" * 100_000 + b"]" * 100_000, LimitError),
        (None, MissingFileError),
    ],
    ids=range(7),
)
def test_bad_files(tmp_path, content, error):
    if content is not None:
        (tmp_path / "p.json").write_bytes(content)
    with pytest.raises(error, match=r"p\.json"):
        Program.load(tmp_path / "p.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_by_an_editor(tmp_path, encoding):
    text = json.dumps(PROGRAM.to_dict(), indent=2, ensure_ascii=False)
    (tmp_path / "p.json").write_text(text, encoding, newline="\r\n")
    assert Program.load(tmp_path / "p.json") == PROGRAM


def test_endless_nesting_and_huge_counts_are_refused():
    block, result = {"kind": "block", "body": []}, {"list": []}
    block["body"].append(block)
    result["list"].append(result)
    with pytest.raises(LimitError, match="nested"):
        Program.from_dict(PROGRAM.to_dict() | {"body": [block]})
    with pytest.raises(LimitError, match="nested"):
        ProgramGraph.from_dict(GRAPH.to_dict() | {"result": result})
    with pytest.raises(LimitError, match="200,001 nodes"):
        ProgramGraph.from_dict(GRAPH.to_dict() | {"nodes": [{}] * 200_001})


JUNK = [None, True, -1, 0, 3, 10**12, 2**62, 10**400, 1.5, math.nan, "", "i", "//", "a0", "f32", "out", [], [[]], {}]


def slots(data):
    for key, item in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(item, dict | list):
            yield from slots(item)


def test_damaged_data_is_refused_or_loads_whole(long):
    rng, loaded = random.Random(0), 0
    seeds = [(Program, data) for data in cases("divergence.jsonl", "program")[:100]]
    seeds += [(ProgramGraph, data) for data in [*cases("graphs.jsonl", "graph")[:20], *[GRAPH.to_dict()] * 100]]
    for _ in range(60_000 if long else 1500):
        cls, data = copy.deepcopy(rng.choice(seeds))
        (parent, key), (other, other_key) = rng.choices(list(slots(data)), k=2)
        if rng.random() < 0.2:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(rng.choice(JUNK) if rng.random() < 0.7 else other[other_key])
        try:
            found = cls.from_dict(data)
        except VyrelabError:
            continue
        again = cls.from_dict(json.loads(json.dumps(found.to_dict(), allow_nan=False)))
        assert (again, str(again)) == (found, str(found))
        loaded += 1
    assert loaded > 50
