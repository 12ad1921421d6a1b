import json
from pathlib import Path

import pandas as pd
import pytest
import xxhash

from vyrelab.errors import InputError, InputTypeError
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.generators import uniform_graph
from vyrelab.traversal.readers import read_graph

KEPT = Path(__file__).with_name("version_1.csr")
WITH_SITES = KEPT.with_name("version_2.csr")


@pytest.mark.parametrize(
    "graph",
    [
        CsrGraph(0, [], []),
        CsrGraph(2, [0, 2, 2], [1, 0], [0, 1 << 31]),
        CsrGraph.from_edges([-5, 2**40], [7, 7], ["a", "b"], directed=False),
        CsrGraph.from_edges(["<a>\n", "Зоя", ""], [(1, ("x", None)), 2**70, 0.5], [True, False, True]),
        uniform_graph(5, 200, kinds=40),
    ],
    ids=repr,
)
def test_round_trip(graph, tmp_path):
    graph.save(tmp_path / "graph")
    for loaded in CsrGraph.load(tmp_path / "graph"), read_graph(tmp_path / "graph"):
        assert (repr(loaded), loaded._arcs.fingerprint, loaded.kinds) == (
            repr(graph),
            graph._arcs.fingerprint,
            graph.kinds,
        )
        pd.testing.assert_index_equal(loaded.labels, graph.labels)
        pd.testing.assert_frame_equal(loaded.to_pandas(), graph.to_pandas())


def test_a_file_of_version_1_still_loads():
    graph = CsrGraph.load(KEPT)
    assert graph.labels.tolist() == ["alone", "main", "parse", "é"]
    expected = [["main", "parse", "calls"], ["main", "parse", "imports"], ["parse", "é", "calls"]]
    assert graph.to_pandas().to_numpy().tolist() == expected


def test_a_newer_version_is_refused_by_name(tmp_path):
    (tmp_path / "graph").write_bytes(KEPT.read_bytes().replace(b"csr 1", b"csr 3"))
    with pytest.raises(InputError, match=r"version 3 of the format vyrelab\.csr"):
        CsrGraph.load(tmp_path / "graph")


def test_every_cut_and_every_changed_byte_is_noticed(tmp_path):
    data = KEPT.read_bytes()
    for at in range(len(data)):
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]:
            (tmp_path / "graph").write_bytes(damaged)
            with pytest.raises(InputError):
                CsrGraph.load(tmp_path / "graph")


@pytest.mark.parametrize(
    "change",
    [
        {"labels": ["a", "a", "b", "c"]},
        {"labels": [{}, "a", "b", "c"]},
        {"labels": ["a"]},
        {"kinds": ["calls"]},
        {"kinds": list(range(40))},
        {"directed": None},
        {"arrays": {"offsets": 10**12}},
        {"arrays": {"offsets": 4, "targets": 3, "classes": 2}},
        "[" * 100_000,
    ],
    ids=lambda change: str(change)[:40],
)
def test_a_wrong_header_with_a_right_checksum_is_refused(change, tmp_path):
    first, header, body = KEPT.read_bytes()[:-16].split(b"\n", 2)
    header = change if isinstance(change, str) else json.dumps(json.loads(header) | change)
    data = b"\n".join([first, header.encode(), body])
    (tmp_path / "graph").write_bytes(data + xxhash.xxh3_128_digest(data))
    with pytest.raises(InputError, match="malformed"):
        CsrGraph.load(tmp_path / "graph")


def test_a_failed_save_keeps_the_old_file(tmp_path):
    (tmp_path / "graph").write_bytes(b"old")
    with pytest.raises(InputTypeError, match="cannot be saved"):
        CsrGraph.from_edges([frozenset([1])], ["b"]).save(tmp_path / "graph")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_version_2_opens_with_its_sites():
    expected = [["a", "f", "call", "line 1"], ["a", "f", "call", "line 2"], ["f", "b", "ret", "line 1"]]
    assert CsrGraph.load(WITH_SITES).to_pandas().to_numpy().tolist() == expected


@pytest.mark.parametrize(("word", "value"), [(-1, 2), (-4, 0), (-7, 9), (-10, 1)])  # a site, a kind, an end and a start
def test_sites_that_do_not_fit_the_arcs_are_refused(word, value, tmp_path):
    data = bytearray(WITH_SITES.read_bytes()[:-16])
    data[len(data) + 4 * word] = value
    (tmp_path / "graph").write_bytes(data + xxhash.xxh3_128_digest(data))
    with pytest.raises(InputError, match="sites do not match"):
        CsrGraph.load(tmp_path / "graph")
