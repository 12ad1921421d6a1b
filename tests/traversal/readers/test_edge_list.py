import pytest

from vyrelab.errors import InputError, LimitError, VyrelabError, VyrelabWarning
from vyrelab.traversal.readers import text

pytestmark = pytest.mark.filterwarnings("error::vyrelab.errors.VyrelabWarning")


@pytest.mark.parametrize(
    "content",
    [
        "1 2\n2 3\n",
        "1\t2\r\n2\t3",
        "1,2\r2,3\r",
        "\ufeff1;2;0,5\n2;3;1,5\n",
        "1|2\n2|3\n",
        "1 2 0,5\n2 3 1,5\n",
        "  1 \t 2  \n\n\n2   3 9 9\n",
        "1, 2\n2 , 3\n,\n",
        '"1","2"\n"2", "3"\n',
        "1 2 {'weight': 1, 'a': 2}\n2 3 {}\n",
        '# a "remark\n%another\n#1 5\n1 2\n  # more\n2 3 # after\n// last\n',
        "person,friend\n1,2\n2,3\n",
        "TARGET;Source\n2;1\n3;2\n",
        ",a,b\n0,1,2\n1,2,3\n",
        "#to,from\n2,1\n3,2\n",
        "# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n",
        "sep=;\nsource;target\n1;2\nsource;target\n2;3\n",
        "Calls in May,,\n,,\nsource,target,n\n1,2,5\n2,3,\n",
        "Calls in May\nx y\n1 2\n2 3\n",
        "Calls from A to B\n1 2\n2 3\n",
        "Calls in May\n\n1,2\n2,3\n",
        "sep=,\n1,2\n2,3\n",
        '"from" "to"\n"4" 1 2\n"7" 2 3\n',
        '"V1"\t"V2"\n"1"\t1\t2\n"2"\t2\t3\n',
        "| source | target |\n|:---|---:|\n| 1 | 2 |\n| 2 | 3 |\n",
        "source  target\n------  ------\n1       2\n2       3\n",
        "timestamp,sender,receiver\n100,1,2\n101,2,3\n",
        "u,Weight,v\n1,5,2\n2,7,3\n",
        '1,2,"a\n# b\nc"\n2,3,5" disk\n',
    ],
)
def test_ways_to_write_one_graph(content, edges):
    assert edges(content) == {(1, 2), (2, 3)}


@pytest.mark.parametrize("sep", [",", "\t", " ", ";"])
@pytest.mark.parametrize("first", range(10))
def test_ids_that_look_like_something_else(sep, first, edges):
    ids = ["NA", "null", "#x", "007", "7", "nan", "%y", "1e3", "+7", "True"]
    ids = ids[first:] + ids[:first]
    ring = list(zip(ids, ids[1:] + ids[:1], strict=True))
    assert edges("".join(f"{source}{sep}{target}\n" for source, target in ring)) == set(ring)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("5000000000 -3\n-3 12\n", {}, {(5000000000, -3), (-3, 12)}),
        (f"{2**64} 1\n", {}, {(2**64, 1)}),
        ("007 7\n7 0\n", {}, {("007", "7"), ("7", "0")}),
        ("#a,#b\n#b,#a\n", {}, {("#a", "#b"), ("#b", "#a")}),
        ('New York,"Paris, TX"\n"a ""b""",New York\n', {}, {("New York", "Paris, TX"), ('a "b"', "New York")}),
        ("f(a,b)\tg;h\n", {}, {("f(a,b)", "g;h")}),
        ("who,whom,weight\na,b,1\n", {}, {("a", "b")}),
        ("who,whom\na,b\n", {"source": "WHOM", "target": "who"}, {("b", "a")}),
        ("who,whom\na,b\n", {"header": True}, {("a", "b")}),
        ("from,to\n", {"header": False}, {("from", "to")}),
        ("source,target\n", {}, set()),
        ("u v\n1 5 6\n2 6 7\n", {"source": 1, "target": 2}, {(5, 6), (6, 7)}),
        ("u v\n1 5 6\n1 6 7\n", {}, {(1, 5), (1, 6)}),
        ("3 3\n0 1\n1 2\n2 0\n", {"header": True}, {(0, 1), (1, 2), (2, 0)}),
        ("a:b\n!b:c\n", {"sep": ":", "comment": "!"}, {("a", "b")}),
        ("# a,b\n", {"comment": ""}, {("# a", "b")}),
        ("1 x 2\n1 y 2\n1 x 2\n", {"kind": 1}, {(1, 2, "x"), (1, 2, "y")}),
        ("a,b,3\na,c,10\n", {"kind": 2}, {("a", "b", 3), ("a", "c", 10)}),
        ("a,b,x\na,c\n", {"kind": 2}, {("a", "b", "x"), ("a", "c", "")}),
        ("1 2\n", {"directed": False}, {(1, 2), (2, 1)}),
        ("Source,Target,Type\n1,2,Undirected\n2,3,directed\n", {}, {(1, 2), (2, 1), (2, 3)}),
        ("Source,Target,Type\n1,2,Undirected\n", {"directed": True}, {(1, 2)}),
        ("Source,Target,Type\n1,2,calls\n", {"kind": "Type"}, {(1, 2, "calls")}),
        ("% asym\n1 2\n", {}, {(1, 2)}),
        ("# n1 n2\nn2 n1\n", {}, {("n2", "n1")}),
        ("% bip unweighted\n% 1 1 1\n1 1\n", {}, {("left:1", "right:1"), ("right:1", "left:1")}),
        ("é,b\n".encode("utf-16"), {"encoding": "utf-16"}, {("é", "b")}),
    ],
)
def test_what_a_file_means(content, options, expected, edges):
    assert edges(content, **options) == expected


def test_konect_counts_nodes_without_edges(read):
    graph = read("% sym unweighted\n% 1 4 4\n1 2\n")
    assert (graph.labels.tolist(), graph.directed) == ([1, 2, 3, 4], False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no edges"),
        pytest.param("#\n" * (2 << 20) + "1 2\n", "characters of comments", id="endless comments"),
        ("1 2\n2 3\n3\n", "Line 3: there is no target"),
        ("1\n1 2\n2 3\n", "Line 1: there is no target"),
        ("a,b\n\n,c\n", "Line 3: there is no source"),
        ('a,b\nb,"c\nc,d\n', "Line 2: a quote"),
        ('a,b\nb,"c"d\n', "Line 2: a quote"),
        ("a:b\n", "pass sep="),
        ("from to\n1 5 6\n2 6 7\n", "more cells than the header"),
        ("0 1 0\n0 0 1\n1 0 1\n", "adjacency matrix"),
        ("0.0,2.5,0.0\n0.0,0.0,7.0\n3.0,0.0,0.0\n", "adjacency matrix"),
        ("a -> b\na -> c\n", "source=0, target=2"),
        ("a isa b\nb isa c\n", "0 and 2 do"),
        (",a,b\na,0,1\nb,1,0\n", "adjacency matrix"),
        ("Source,Target,Type\n1,2,Undirected\n2,3,Undirec\n", "also holds 'undirec'"),
        ("% sym\n% 3 4 4\n1 2\n", "declares 3 edges, but there are 1"),
        (f"% sym\n% 1 {10**12} {10**12}\n1 2\n", "past the limit"),
        (f"% bip\n% 1 {10**8} {10**8}\n1 2\n", "would have no edge"),
        ("a,b\né,b\n".encode("cp1252"), "encoding="),
        ("a,b\n".encode("utf-16-le"), "zero byte"),
        ('<?xml version="1.0"?>\n<svg a="b">\n', "XML"),
        ('{"a": [], "b": []}', "JSON"),
        pytest.param("1,2" + "," * 20_000 + "\n", "Line 1 has over 16,384 cells", id="endless row"),
        ("digraph g {\na -> b\n}", "DOT"),
    ],
)
def test_refusals_name_the_cause(content, message, read):
    with pytest.raises(VyrelabError, match=rf"(?s)^graph\.txt: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("person,friend\na,b\nb,c\n", {}, "pass header=True"),
        ("start,end\nstart,a\n", {}, "'start' is also a node"),
        ("Made by Ana, May\n\nsource,target\na,b\n", {}, "taken for a title"),
        ("a,b\n#b,c\n", {}, "pass comment='#'"),
        ("1 2\n2 3\n3 4\n4 5x\n", {}, "no plain integers: '5x'"),
        ("a,b # one\nb,a\n", {}, "lines of their own"),
        ("Rome Oslo\nNew York Rome\nOslo Rome\n", {}, "'New', 'York', 'Rome'.*split at blanks"),
        ("3 3\n0 1\n1 2\n2 0\n", {}, "counts of nodes and edges"),
        ("0,1\n5,6\n6,7\n7,5\n", {}, "names that pandas gives"),
        ("(1, 2)\n(2, 3)\n", {}, "opens a bracket"),
        ("1.0 2.0\n", {}, "no plain integers: '1.0'"),
        ("é,b\ne\u0301,b\n", {}, "two nodes"),
        ("1,2,calls\n2,3,Calls\n", {"kind": 2}, "two kinds"),
        ("# Nodes: 3 Edges: 2\n1 2\n", {}, "cut short"),
    ],
)
def test_doubtful_files_warn(content, options, message, read):
    with pytest.warns(VyrelabWarning, match=message):
        read(content, **options)


def test_late_lines_count_as_much_as_early_ones(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 2000)
    lines = "".join(f"{node},{node + 1}\n" for node in range(3000))
    assert read(lines + '# end\n"3000",0\n').labels.tolist() == list(range(3001))
    assert read(lines + "3000,007\n").labels.tolist() == sorted([*map(str, range(3001)), "007"])
    with pytest.raises(InputError, match="Line 3,001"):
        read(lines + "7\n" + lines + "8\n")


def test_an_endless_line_is_refused(read):
    with pytest.raises(LimitError, match="Line 2 has over"):
        read("1 2\n" + "1" * (2 << 20))


@pytest.mark.parametrize(
    "options",
    [
        {"sep": "ab"},
        {"format": "csv"},
        {"site": 2},
        {"encoding": "none"},
        {"directed": "no"},
        {"drop_zeros": True},
        {"member": "x"},
    ],
)
def test_bad_options_are_refused(options, read):
    with pytest.raises(VyrelabError):
        read("1 2\n", **options)
