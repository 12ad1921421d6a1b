"""Ordinary tables that are easy to misread: each is read rightly, or gets a message whose arguments read it rightly."""

import ast
import random
import re
from pathlib import Path

import pytest

from vyrelab.errors import InputError, OutOfRangeError, VyrelabError, VyrelabWarning
from vyrelab.traversal.readers import text

pytestmark = pytest.mark.filterwarnings("error::vyrelab.errors.VyrelabWarning")
TRIPLES = {"source": 0, "kind": 1, "target": 2}


def sample(name):
    return Path(__file__).with_name("files").joinpath(name).read_text(encoding="utf-8")


def advice(read, content, **options):
    """The first arguments that the refusal or the warning gives."""
    with pytest.raises((VyrelabError, VyrelabWarning)) as caught:
        read(content, **options)
    found = re.search(r"[Pp]ass ((?:\w+=(?:'[^']*'|\w+)(?:, )?)+)", str(caught.value))
    return {it.arg: it.value.value for it in ast.parse(f"f({found[1]})", mode="eval").body.keywords}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("link_id_first.csv", {(1, 2), (2, 3), (3, 1), (3, 4)}),
        ("osmid_u_v.csv", {(10, 20), (20, 30), (30, 40)}),
        ("interactions.txt", {(7157, 4193), (4193, 1029), (1029, 1019), (7157, 672)}),
        ("time_first.dat", {(1, 2), (2, 3), (3, 1)}),
        ("bipartite.sif", {("TF1", "geneA", "pd"), ("TF2", "geneB", "pd"), ("TF1", "geneC", "pd")}),
        (
            "bipartite_triples.tsv",
            {("aspirin", "headache", "treats"), ("ibuprofen", "fever", "treats"), ("aspirin", "ulcer", "causes")},
        ),
        ("count_line.txt", {(0, 1), (1, 2), (2, 3)}),
    ],
)
def test_the_advice_reads_the_file(name, expected, read, edges):
    assert edges(sample(name), **advice(read, sample(name))) == expected


@pytest.mark.parametrize("size", [30, 3000])
@pytest.mark.parametrize("label", [str, "n{}".format])
@pytest.mark.parametrize(
    "before", [["{row}"], ["{time}"], ["e{row}"], ["{few}"], ["r{few}"], ["0.{row}1"], ["{row}", "r{few}"]]
)
def test_columns_before_the_ends(before, label, size, read):
    generator, lines = random.Random(0), []
    for row in range(size):
        cells = [cell.format(row=row, time=9000 + row // 3, few=generator.randrange(3)) for cell in before]
        lines.append(",".join([*cells, *map(label, generator.sample(range(size // 3), 2)), "1"]))
    assert advice(read, "\n".join(lines)) == {"source": len(before), "target": len(before) + 1}


@pytest.mark.parametrize("after", ["{few}", "{node}", "0.{row}1", "r{few},r{few}", "{row},{row}", "{few},{other}"])
@pytest.mark.parametrize("label", [str, "n{}".format])
def test_columns_after_the_ends_of_a_sorted_file(after, label, edges, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 5000)
    generator = random.Random(0)
    pairs = [(label(row // 150), label(generator.randrange(3000))) for row in range(1500)]
    pairs += [(label(node), label(generator.randrange(3000))) for node in range(3000)]
    few = lambda: generator.randrange(10)  # noqa: E731
    rest = (after.format(row=row, few=few(), other=few(), node=generator.randrange(3000)) for row in range(len(pairs)))
    found = edges("".join(f"{source},{target},{cells}\n" for (source, target), cells in zip(pairs, rest, strict=True)))
    assert {(str(source), str(target)) for source, target in found} == set(pairs)


def test_two_sets_of_nodes_with_a_weight_are_read_with_a_warning(edges):
    content = "ann,tea,3\nbob,tea,1\nann,jam,2\n"
    with pytest.warns(VyrelabWarning, match=r"(?s)share no value.*'ann', 'tea', '3'.*source=0, target=1"):
        assert edges(content) == {("ann", "tea"), ("bob", "tea"), ("ann", "jam")}
    assert len(edges(content, source=0, target=1)) == 3


def test_one_named_end_finds_the_other(read):
    assert advice(read, sample("link_id_first.csv"), source="A") == {"source": "A", "target": "B"}
    assert advice(read, sample("osmid_u_v.csv"), source="v") == {"source": "v", "target": "u"}


def test_sif(read, edges):
    expected = {("a", "b", "pp"), ("a", "c", "pp"), ("a", "d", "pp"), ("b", "c", "pp"), ("c", "e", "pd")}
    content = sample("several_targets.sif")
    assert edges(content, "x.sif", **TRIPLES) == edges(content, "X.SIF", kind="interaction") == expected
    assert edges(content, **TRIPLES, **advice(read, content, **TRIPLES)) == expected
    assert edges(sample("bipartite.sif"), "x.sif") == {("TF1", "geneA"), ("TF2", "geneB"), ("TF1", "geneC")}
    assert read("a b\tpp\tc d\nalone\n", "x.sif").labels.tolist() == ["a b", "alone", "c d"]


def test_an_adjacency_list_under_another_name(read, edges):
    content = "1 2 3\n2 3\n3 1 2\n"
    assert edges(content, **advice(read, content)) == {(1, 2), (1, 3), (2, 3), (3, 1), (3, 2)}
    with pytest.warns(VyrelabWarning, match="'metis'"):
        read("5 6\n2 3\n1 3 4\n1 2 5\n2 5\n3 4\n")


@pytest.mark.parametrize("above", ["3", "4\n3", "4 3", "4 4 3", "edges"])
def test_header_true_drops_counts_and_no_edge(above, edges):
    assert edges(f"{above}\n0 1 0\n1 2 1\n2 3 0\n", header=True) == {(0, 1), (1, 2), (2, 3)}


@pytest.mark.parametrize(
    "labels",
    [
        ("f(int,int)", "g(int,int)", "h(int,int)"),
        ("main", "map<a,list<b,c>>::at", "x[0,1]"),
        ("f(I;J)V", "g(I;J)V", "h()V"),
        ("x,0", "x,1", "y,1"),
    ],
)
def test_separators_inside_labels(labels, edges):
    a, b, c = labels
    assert edges(f"{a} {b}\n{b} {c}\n") == {(a, b), (b, c)}


def test_signatures(read):
    assert read(sample("signatures.txt")).node_count == 3
    with pytest.warns(VyrelabWarning, match="opens a bracket"):
        read("f(a,b),g(a,b)\n")
    with pytest.warns(VyrelabWarning, match="opens a bracket"):
        read("f(a, b) g(a, b)\ng(a, b) h()\n", header=False)


@pytest.mark.parametrize("word", ["Non orienté", "NON DIRIGÉ", "Ungerichtet", "No dirigida", "Não direcionado", "无向"])
def test_directions_in_other_languages(word, read):
    assert not read(sample("gephi_french.csv").replace("Non orienté", word)).directed
    assert read("Source,Target,Type\na,b,direct\nb,c,indirect\nc,a,director\n").directed


def test_an_end_is_no_kind(read):
    with pytest.raises(InputError, match=r"(?s)'callee', is an end.*'kind'"):
        read(sample("kind_is_an_end.csv"), kind=2)
    with pytest.raises(InputError, match="source=1, target=2, and another column as kind"):
        read("calls,main,run\ncalls,run,exec\n", kind=2)


def test_neo4j(edges):
    assert edges(sample("neo4j_id_spaces.csv")) == {("p1", "p2"), ("p2", "p3")}
    assert edges("movie:END_ID(Movie),:TYPE,who:START_ID(Person)\nm,SAW,p\n", kind=":TYPE") == {("p", "m", "SAW")}
    with pytest.warns(VyrelabWarning, match="share ids"):
        edges(":START_ID(Person),:END_ID(Movie)\n1,1\n")


def test_times_are_no_ends(read):
    assert advice(read, "who,whom,start,end\na,b,1,5\nb,c,2,7\n") == {"source": "who", "target": "whom"}
    assert advice(read, "2020-01-01 10:00 1 2\n2020-01-01 10:05 2 3\n") == {"source": 2, "target": 3}


def test_what_names_say(edges):
    assert edges("id,parent_id,name\n1,0,a\n2,1,b\n") == {(1, 0), (2, 1)}
    assert edges("dst_ip,src_ip,bytes\nb,a,1\nc,b,2\n") == {("a", "b"), ("b", "c")}


@pytest.mark.parametrize("sep", [" ", "\t"])
@pytest.mark.parametrize("literal", ['"Alpha, the first"@en', '"5"^^<http://e.org/int>', r'"say \"a\" b"'])
def test_literals_stay_as_typed(literal, sep, edges):
    content = sample("literal.nt").replace("> ", f">{sep}").replace('"Alpha, the first"@en ', literal + sep)
    assert len(found := edges(content, **TRIPLES)) == 3
    assert ("<http://e.org/a>", literal, "<http://e.org/name>") in found


def test_a_column_called_kind_gets_a_hint(read):
    assert advice(read, sample("kind_is_an_end.csv")) == {"kind": "kind"}


def test_sites(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 2000)
    plain = "0\t1\ta\n" * 2000
    sites = read(plain + "1\t2\tcall\t7\n1\t2\tcall\t8\n2\t3\ta\t\n", kind=2, site=3).to_pandas().site
    assert (sites.isna().tolist(), sites.dropna().tolist()) == ([True, False, False, True], [7, 8])
    assert read("from,to,how,at\na,b,call,x.c:1\nb,c,a,\n", kind="how", site="AT").sites.tolist() == ["x.c:1"]
    with pytest.raises(OutOfRangeError, match="no row has a column 3"):
        read(plain, kind=2, site=3)


@pytest.mark.parametrize(
    ("content", "options", "columns", "left_out"),
    [
        (
            "how,caller,callee,weight\nx,a,b,1\n",
            {"kind": 0},
            "caller as source, callee as target, how as kind",
            "weight",
        ),
        ("1 2 0.5\n", {}, "column 0 as source, column 1 as target", "column 2"),
        ("1,2,\n", {}, "column 0 as source, column 1 as target", ""),
        ("p sp 2 1\na 1 2 9\n", {}, None, "weights"),
    ],
)
def test_the_graph_says_how_it_was_read(content, options, columns, left_out, read):
    origin = read(content, **options).origin
    assert (origin.get("columns"), origin.get("left out", "").partition(":")[0]) == (columns, left_out)


@pytest.mark.parametrize("header", ["head,tail", "tail,head"])
def test_head_and_tail_are_read_in_the_order_written(header, edges):
    assert edges(f"{header}\n1,2\n") == {(1, 2)}


def test_a_count_of_the_rows_is_not_offered_as_an_end(read):
    with pytest.warns(VyrelabWarning, match="Pass source=1, target=2"):
        read("1,1,2\n2,2,3\n3,3,4\n4,4,1\n5,1,3\n6,2,4\n")


@pytest.mark.parametrize("nodes", [30, 3000])
def test_row_numbers_that_coincide_with_the_nodes(nodes, read):
    generator = random.Random(0)
    lines = [f"{row},{generator.randrange(nodes)},{generator.randrange(nodes)}" for row in range(3000)]
    assert advice(read, "\n".join(lines)) == {"source": 1, "target": 2}


@pytest.mark.parametrize(
    "content",
    [
        "regulator,target,source\na,b,KEGG\nb,c,Reactome\nc,a,KEGG\n",
        "person1,person2,from,to\na,b,2001,2005\nb,c,2003,2009\nc,a,1999,2002\n",
        "from to relation\n1 a b calls\n2 b c is part of\n3 c a\n",
    ],
)
def test_names_that_do_not_stand_over_the_ends(content, read, edges):
    assert edges(content, **advice(read, content)) == {("a", "b"), ("b", "c"), ("c", "a")}


@pytest.mark.parametrize("header", [",u,v", '"","V1","V2"', ",0,1", ",package,dependency"])
def test_a_header_with_no_name_above_the_row_numbers(header, edges):
    assert edges(f"{header}\n0,a,b\n1,b,c\n") == {("a", "b"), ("b", "c")}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("graph.lgl", "# a\nb 1\nc 2\n", "LGL"),
        ("graph.tgf", "1 First\n2 Second\n#\n1 2\n", "TGF"),
        ("graph.txt", '{"source": 1, "target": 2}\n{"source": 2, "target": 3}\n', "pandas.read_json"),
        ("graph.txt", b"ARROW1\0\0\xff\xff", "pandas.read_feather"),
    ],
)
def test_a_format_that_is_not_read_is_named(name, content, message, read):
    with pytest.raises(InputError, match=message):
        read(content, name)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("source target label\n1 2 works with\n2 3 reports to\n3 1 knows\n", {(1, 2), (2, 3), (3, 1)}),
        ('source target label\n"1" "2" works with\n"2" "3" reports to\n"3" "1" knows\n', {(1, 2), (2, 3), (3, 1)}),
        ("id,subject,from,to\n1,hello,ann,bob\n2,lunch,ann,cy\n", {("ann", "bob"), ("ann", "cy")}),
        ("".join(f"{k} {(k + 1) % 60} {k * 7 % 59}\n" for k in range(60)), {(k, (k + 1) % 60) for k in range(60)}),
    ],
)
def test_rising_sources_and_late_names_are_read_quietly(content, expected, edges):
    assert edges(content) == expected
