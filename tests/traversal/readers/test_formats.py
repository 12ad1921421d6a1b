import bz2
import gzip
import io
import lzma
import os
import random
import sys
import tarfile
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from scipy.sparse.csgraph import dijkstra

from vyrelab.errors import FileAccessError, InputError, LimitError, MissingFileError, MissingPackageError, VyrelabError
from vyrelab.traversal.batch import bfs_batch
from vyrelab.traversal.readers import read_graph

LINES = b"".join(b"%d %d\n" % (node, node + 1) for node in range(50))


def zipped(data, others=("README.txt", "__MACOSX/._edges.txt")):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("edges.txt", data)
        for name in others:
            archive.writestr(name, "7 8\n")
    return file.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in ("g/g.mtx" if data.startswith(b"%%") else "g/out.g", data), ("g/meta.g", b"name: g"):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return gzip.compress(file.getvalue(), mtime=0)


def parquet(**columns):
    return pd.DataFrame(columns).to_parquet()


PACKERS = [gzip.compress, bz2.compress, lzma.compress, zipped, tarred]


@pytest.mark.parametrize("pack", PACKERS)
def test_packed_files_whole_and_cut_short(pack, read, edges):
    data = pack(LINES)
    assert edges(data) == {(node, node + 1) for node in range(50)}
    assert edges(pack(parquet(to=["b"], **{"from": ["a"]}))) == {("a", "b")}
    for size in 20, len(data) // 2, len(data) - 1:
        with pytest.raises(InputError, match="cut short or damaged"):
            read(data[:size])


@pytest.mark.parametrize("pack", [gzip.compress, zipped, tarred, lambda data: gzip.compress(gzip.compress(data))])
def test_bombs_are_refused(pack, read):
    with pytest.raises(LimitError, match="unpacks to over"):
        read(pack(b"1 2\n" * (5 << 20)))


def test_an_archive_of_several_graphs(read, edges):
    data = zipped(LINES, ["more/other.txt"])
    with pytest.raises(InputError, match="member="):
        read(data)
    assert edges(data, member="other.txt") == {(7, 8)}
    with pytest.raises(InputError, match="as CSV"):
        read(zipped(LINES, ["[Content_Types].xml"]))


def test_parquet(read, edges):
    data = parquet(a=[2**60 + 1], b=[2], c=["x"], Type=["Undirected"])
    assert edges(data, kind="c") == {(2**60 + 1, 2, "x"), (2, 2**60 + 1, "x")}
    with pytest.raises(InputError, match="missing value at position 1"):
        read(parquet(a=["x", None], b=["y", "z"]))
    with pytest.raises(InputError, match="cut short"):
        read(data[:-10])


def test_a_folder_of_parquet_files(tmp_path):
    frame = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"], "how": ["calls", "imports"]})
    frame.to_parquet(tmp_path / "edges", partition_cols=["how"])
    (tmp_path / "edges" / "_SUCCESS").touch()
    assert read_graph(tmp_path / "edges", kind="how").to_pandas().to_numpy().tolist() == frame.to_numpy().tolist()
    (tmp_path / "edges" / "part-9.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="cut short"):
        read_graph(tmp_path / "edges")


def test_open_files(tmp_path):
    (path := tmp_path / "edges.gz").write_bytes(gzip.compress(b"1 2\n2 3\n"))
    begun = io.BytesIO(b"skipped line\n1 2\n2 3\n")
    begun.readline()
    with path.open("rb") as packed, gzip.open(path) as binary, gzip.open(path, "rt") as text:
        for file in packed, binary, text, begun, io.StringIO("\ufeff1,2\r\n2,3"):
            assert read_graph(file).to_pandas().to_numpy().tolist() == [[1, 2], [2, 3]]
            assert not file.closed
    with pytest.raises(VyrelabError, match=r"edges\.gz: The file is not open"):
        read_graph(packed)


def test_text_needs_pyarrow_and_says_so(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.compute", None)
    with pytest.raises(MissingPackageError, match="pip install pyarrow"):
        read(LINES)


def test_paths_that_cannot_be_read(tmp_path):
    with pytest.raises(MissingFileError):
        read_graph(tmp_path / "none")
    with pytest.raises(FileAccessError):
        read_graph(tmp_path)


@pytest.mark.filterwarnings("ignore::vyrelab.errors.VyrelabWarning")
def test_damaged_files_give_a_valid_graph_or_a_refusal(read, long):
    texts = [
        LINES,
        b'Title\n\nSource,Target,Type\n"a, b",c,Directed\n#x,NA,Undirected\nc,#x,Directed\n',
        b"# Nodes: 2 Edges: 1\n# FromNodeId\tToNodeId\n0\t1\n",
        b"% bip unweighted\n% 2 2 2\n1 2\n2 1\n",
        b"% sym unweighted\n% 2 2 2\n1 2\n2 1\n",
        b"%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 0.5\n3 1 0\n",
        b'*Vertices 2\n1 "a"\n2 "b"\n*Arcs\n1 2 1\n*Edgeslist\n2 1\n',
        b'graph [ node [ id 1 label "a" ] edge [ source 1 target 1 ] ]',
        b'{"nodes": [{"id": 1}], "links": [{"source": 1, "target": 1}]}',
        b'<graphml><graph><node id="a"/><edge source="a" target="a"/></graph></graphml>',
        b"3 2\n2\n1 3\n2\n",
        b"a pp b c\nb pd c 1\nc pp a\n",
        b"c x\np sp 3 2\na 1 2 7\na 2 3 7\n",
    ]
    seeds = [
        *texts * 3,
        zipped(LINES),
        tarred(LINES),
        bz2.compress(LINES),
        lzma.compress(LINES),
        parquet(a=["x"], b=[1]),
    ]
    pieces = [
        *(bytes([byte]) for byte in b'\n\r\t ,;|"#%-019\0\xff\x0c'),
        b"",
        b"9" * 13,
        b"9" * 5000,
        "é\u2028".encode(),
    ]
    options = [{}] * 6 + [{"kind": 2}, {"header": True}, {"header": False}, {"sep": ","}, {"source": "Target"}]
    options += [{"kind": 2, "site": 3}, {"format": "metis"}, {"format": "sif"}, {"format": "adjlist"}]
    generator, outcomes = random.Random(0), set()
    for _ in range(30_000 if long else 600):
        data = bytearray(generator.choice(seeds))
        for _ in range(generator.randint(1, 4)):
            at = generator.randrange(len(data) + 1)
            data[at : at + generator.choice([0, 1, 1, 1, 8, 1000])] = generator.choice(pieces)
        try:
            graph = read(bytes(data), **generator.choice(options))
        except VyrelabError:
            outcomes.add("refused")
        else:
            outcomes.add("read")
            type(graph)(graph.node_count, graph.offsets, graph.targets)
            assert graph.labels.is_unique
            assert len(graph.labels) == graph.node_count
    assert outcomes == {"read", "refused"}


def public(name):
    if not (folder := os.environ.get("VYRELAB_GRAPHS")):
        pytest.skip("VYRELAB_GRAPHS names no folder of public graphs")
    return Path(folder, name)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("routes.dat", "Pass source=2, target=4,"),
        ("SiouxFalls_net.csv", "Pass source='A', target='B',"),
        ("wn18rr-train.txt", "Pass source=0, target=2, kind=1,"),
        ("umls-train.txt", "Pass source=0, target=2, kind=1,"),
        ("lp_afiro.mtx", "27 x 51"),
    ],
)
def test_public_graphs_that_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        read_graph(public(name))


@pytest.mark.filterwarnings("error::vyrelab.errors.VyrelabWarning")
def test_a_public_graph_with_sites():
    graph = read_graph(public("crafty.vfg"), kind=2, site=3)
    levels = dijkstra(graph.to_scipy(), indices=graph.labels.get_loc(6000), unweighted=True)
    assert (graph.node_count, (levels < float("inf")).sum()) == (95_716, 64_898)
    assert graph.to_pandas().groupby("kind").site.count().to_dict() == {"a": 0, "call_i": 19_051, "ret_i": 10_009}
    batch = bfs_batch(graph, [6000, *graph.labels[::1000][:50]], matched=("call_i", "ret_i"), device="reference")
    assert (batch.reached_counts[0], batch.reached_counts[1:].sum()) == (61_134, 1_121_067)


TRIPLES = {"source": 0, "kind": 1, "target": 2}
ROUTES = {"source": 2, "target": 4}


@pytest.mark.filterwarnings("error::vyrelab.errors.VyrelabWarning")
@pytest.mark.parametrize(
    ("name", "options", "allow", "source", "nodes_reached_depth_sum"),
    [
        ("NY.gr.xz", {}, None, 1, (264_346, 264_346, 619, 90_771_609)),
        ("NE.gr.xz", {}, None, 1, (1_524_453, 1_524_453, 1_108, 898_295_887)),
        ("4.gr", {}, None, 1, (14, 13, 1, 12)),
        ("PGPgiantcompo.mtx", {}, None, 1144, (10_680, 10_680, 12, 47_249)),
        ("west0067.mtx", {}, None, 10, (67, 67, 5, 196)),
        ("zenios.mtx", {}, None, 1436, (2_873, 318, 28, 3_489)),
        ("zenios.mtx", {"drop_zeros": True}, None, 1436, (2_873, 1, 0, 0)),
        ("as20graph.txt", {}, None, 701, (6_474, 6_474, 5, 13_726)),
        ("p2p-Gnutella08.txt.gz", {}, None, 5831, (6_301, 6_028, 16, 30_797)),
        ("out.opsahl-powergrid", {}, None, 2847, (4_941, 4_941, 32, 83_425)),
        ("asoiaf-book1-edges.csv", {}, None, "Eddard-Stark", (187, 187, 4, 330)),
        ("cfg_edge.facts", {}, None, "Start(bb0[0])", (45_912, 45_912, 1_007, 30_263_948)),
        ("routes.dat", ROUTES, None, "FRA", (3_425, 3_378, 8, 8_465)),
        ("routes.dat", ROUTES | {"kind": 0}, ["LH", "UA"], "FRA", (3_425, 561, 5, 999)),
        ("wn18rr-train.txt", TRIPLES, None, "08860123", (40_559, 15_549, 21, 114_829)),
        ("wn18rr-train.txt", TRIPLES, "_has_part", "08860123", (40_559, 36, 3, 74)),
        ("umls-train.txt", TRIPLES, None, "pathologic_function", (135, 132, 4, 214)),
        ("lesmis.graph", {}, None, 1, (77, 77, 4, 177)),
        ("air-routes-small-latest.graphml", {}, None, "1", (47, 46, 2, 47)),
        ("SiouxFalls_net.csv", {"source": "A", "target": "B"}, None, 1, (24, 24, 6, 87)),
    ],
)
def test_public_graphs(name, options, allow, source, nodes_reached_depth_sum):
    graph = read_graph(public(name), **options)
    levels = dijkstra(graph.to_scipy(allow), indices=graph.labels.get_loc(source), unweighted=True)
    levels = levels[levels < float("inf")]
    assert (graph.node_count, len(levels), levels.max(), levels.sum()) == nodes_reached_depth_sum
