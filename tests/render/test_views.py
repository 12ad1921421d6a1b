import base64
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter

import vyrelab as vl
from tests.render.specimens import leader, plan_of, specimens
from vyrelab.codegen.wgsl import Wgsl
from vyrelab.ir import syntax as ir
from vyrelab.ir.dataflow import Node, Value
from vyrelab.ir.program import Kernel, Program
from vyrelab.render.comparison_table import comparison
from vyrelab.render.views import html
from vyrelab.runtime.devices import REFERENCE
from vyrelab.runtime.gpu import Gpu
from vyrelab.wording import visible

# A subset of what JupyterLab's sanitiser keeps in an untrusted notebook.
TAGS = {"div", "pre", "span", "b", "table", "thead", "tbody", "tr", "th", "td", "img", "details", "summary"}
ATTRIBUTES = {"style", "class", "alt", "src"}
HOSTILE = [
    "<script>x()</script>",
    "a\"b'c",
    "{x}{0}%s",
    "one\ntwo",
    "\\N\\",
    "&lt;",
    "日本語",
    "fn",
    "$a^$",
    "\0\u202e",
]


class Read(HTMLParser):
    """A view's text, and that of its pictures. Reading checks that it is balanced and would survive sanitising."""

    def __init__(self, markup):
        super().__init__()
        self.open, self.text, self.drawn = [], "", []
        self.feed(str(markup))
        assert not self.open

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        assert tag in TAGS and set(attributes) <= ATTRIBUTES
        assert not re.search(r"url\(|var\(", attributes.get("style", ""))
        if tag == "img":
            svg = base64.b64decode(attributes["src"].removeprefix("data:image/svg+xml;base64,"), validate=True)
            self.drawn += ["".join(text.itertext()) for text in ElementTree.fromstring(svg).findall(".//{*}text")]
        else:
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag
        self.text += " " * (tag in ("td", "th", "div"))

    def handle_data(self, data):
        self.text += data


def shown(subject, **options):
    return html(subject, **options) if options else subject._repr_mimebundle_()["text/html"]


def read(name, **options):
    return Read(shown(specimens()[name], **options))


def named_graph(name, shape=(64,), body=None):
    """Two kernels, with `name` wherever a name can go."""
    buffers = ir.Buffer(name, "u32", 64, "read"), ir.Buffer("out", "u32", 64, "write")
    store = ir.Store("out", ir.InvocationId(0), ir.Load(name, ir.InvocationId(0)))
    kernel, source = (
        Kernel(Program(name, (64, 1, 1), buffers, body or (store,)), (1, 1, 1)),
        ir.Source(name, 1, name),
    )
    x, y, z = (name + suffix for suffix in "xyz")
    values = Value(x, "u32", shape, "invocation"), Value(y, "u32", shape, "output"), Value(z, "u32", shape, "output")
    nodes = (Node(name + a, kernel, {name: b}, {"out": c}, source=source) for a, b, c in (("1", x, y), ("2", y, z)))
    return vl.ProgramGraph(values, tuple(nodes), name)


def test_every_view_is_safe_small_and_starts_no_work(device, monkeypatch):
    subjects = specimens(device).values()
    for subject in subjects:
        getattr(subject, "reached", None)  # a search's view downloads its levels
    for method in "run", "download", "upload":
        monkeypatch.setattr(Gpu, method, lambda *_, **__: pytest.fail("a view used the device"))
    for subject in subjects:
        bundle = subject._repr_mimebundle_()
        assert set(bundle) == {"text/plain", "text/html"}
        assert Read(bundle["text/html"]).text and len(bundle["text/html"]) < 40_000
        assert bundle == subject._repr_mimebundle_()
    assert {html.dispatch(type(subject)) for subject in subjects} == set(html.registry.values())


def test_a_view_is_the_same_in_another_process_and_leaves_it_working():
    script = (
        "import numpy as np, vyrelab as vl\n"
        "plan = vl.plan_fusion(vl.trace(vl.workloads.black_scholes, *np.ones((3, 64, 512), np.float32)), 'vyre')\n"
        "print(ascii(plan._repr_mimebundle_()['text/html']))\n"
        "vl.devices()"  # listing adapters after drawing once crashed Mesa
    )
    other = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (other.stdout.strip(), other.stderr) == (
        ascii(shown(plan_of(vl.workloads.black_scholes, "vyre"))),
        "",
    )


def test_a_plan_shows_its_groups_codes_and_fixes():
    shown = read("plan")
    assert sorted(text for text in shown.drawn if text.startswith("MKL")) == ["MKL004", "MKL004", "MKL006", "MKL006"]
    assert [text for text in shown.drawn if text.startswith("kernel")] == [f"kernel {k}" for k in range(4)]
    for decision in specimens()["plan"].decisions:
        assert all(part in shown.text for part in (decision.code or "", decision.reason, decision.fix))
    assert "predicted ms" in shown.text and "predicted" not in read("timed plan").text


def test_a_legal_fusion_says_why_it_takes_two_dispatches():
    assert "Kernel 0 takes 2 dispatches, because a grid barrier is needed" in read("two dispatches").text


@pytest.mark.parametrize("kind", ["reference", "software", "gpu"])
def test_only_a_gpus_time_is_called_one(kind):
    plan, profile = specimens()["plan"], specimens()["profile"]
    profile = replace(profile, device=replace(REFERENCE, kind=kind))
    table = specimens()["measured comparison"].assign(device=str(profile.device))
    whole = Read(html(plan, profile=profile))
    for text in whole.text, " ".join(whole.drawn), html(profile), comparison(table):
        assert ("GPU time" in text, "CPU time" in text) == (kind == "gpu", kind != "gpu")


def test_divergence_marks_are_words():
    text = read("divergence").text
    assert re.findall(r"(taint|gate|write) +(\d) │", text) == [
        ("taint", "3"),
        ("taint", "4"),
        ("gate", "5"),
        ("write", "6"),
    ]
    assert vl.divergence_report(leader).findings[0].blind in text


def test_a_witness_and_a_failed_verification_give_the_element():
    found, checked = specimens()["witness"], specimens()["verification"]
    assert f"{found.value}{list(found.index)} {found.expected} {found.actual}" in read("witness").text
    wrong = checked.outputs[0]._replace(wrong=2, index=(1, 3), expected=0.5, actual=0.25)
    text = Read(html(replace(checked, outputs=(wrong,), races=(found.race,)))).text
    assert all(part in text for part in ("✗ failed", "at [1, 3], 0.25 for 0.5", "race on"))


def test_a_search_says_when_it_is_incomplete():
    assert "max_iters=1: more nodes may be reachable" in read("cut search").text
    assert "✓ complete" in read("search").text and "may be reachable" not in read("search").text


def test_a_path_points_the_way_of_its_edges():
    assert "a ─ calls → b ─ calls → d ─ inherits → e" in read("path").text
    graph = vl.CsrGraph.from_edges(["a", "c"], ["b", "b"], ["call", "ret"], sites=[7, 8])
    path = vl.bfs(graph, "a", direction="both", pattern=". .", device="reference").path_to("c")
    assert "a ─ call → b ← ret ─ c" in Read(shown(path)).text
    assert "a ─ call at 7 → b" in Read(shown(vl.bfs(graph, "a", matched=("call", "ret")).path_to("b"))).text


def test_degrees_are_counted_across_chunks(monkeypatch):
    monkeypatch.setattr("vyrelab.render.views.traversal._NODES_AT_ONCE", 3)
    degrees = [0, 1, 3, 4, 15, 16, 0, 70]
    graph = vl.CsrGraph(8, np.cumsum([0, *degrees]), np.zeros(sum(degrees), int))
    text = " ".join(Read(html(graph)).text.split())
    assert "0 2 1 to 3 2 4 to 15 2 16 to 63 1 64 to 255 1 busiest node arcs to 7 70 " in text


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(name):
    graph, x = named_graph(name), np.arange(64, dtype=np.uint32)
    plan = vl.plan_fusion(graph, "vyre")
    own_code = vl.plan_fusion(graph, [lambda _: vl.Rejection(name, name, name)])
    edges = vl.CsrGraph.from_edges([name], ["b"], [name])
    search = vl.bfs(edges, name, allow=name, device="reference")
    subjects = [
        *(plan, own_code, graph, plan.groups[0], plan.decisions[0], plan.explain(0, 1), plan.snapshot()),
        *(vl.analyze_fusion_pair(graph, 0, 1, 1), plan.witness(0, 1, x)),
        *(graph.nodes[0].program, vl.divergence_report(graph.nodes[0].program)),
        *(plan.verify(x, device="reference"), plan.profile(x, device="reference", samples=1)),
        vl.compare({name: (graph, x)}, {name: "vyre"}, measure=False),
        *(edges, search, search.path_to("b"), vl.bfs_batch(edges, [name], device="reference")),
    ]
    for subject in subjects:
        assert visible(name) in Read(shown(subject)).text, type(subject)
    assert f"{visible(name)}1 u32[64]" in Read(html(plan)).drawn
    assert visible(name) in Read(html(own_code)).drawn
    assert visible(name) in Read(html(Wgsl(visible(name)))).text


@pytest.mark.parametrize("shape", [None, (None, 4)])
def test_unknown_shapes_show_and_get_no_estimate(shape):
    plan = vl.plan_fusion(named_graph("a", shape))
    assert "unknown memory traffic" in Read(html(plan)).text
    assert "estimated" not in Read(html(plan.groups[0])).text
    assert "u32[" in Read(html(plan.graph)).text


def test_a_program_that_cannot_run_shows_why():
    divergent = ir.If(ir.Binop("lt", ir.LocalId(0), ir.u32(1)), (ir.Barrier("workgroup"),), ())
    plan = vl.plan_fusion(named_graph("a", body=(divergent,)))
    assert "a1" in Read(html(plan)).text
    assert "It has no WGSL" in Read(html(plan.groups[0])).text


@pytest.mark.parametrize("rules", ["none", "extended"])
def test_a_large_plan_is_summarised(rules):
    def long(x):
        for _ in range(500):
            x = np.sin(x) + x
        return x

    plan = vl.plan_fusion(vl.trace(long, np.ones(8, np.float32)), rules)
    for subject in plan, plan.groups[0], plan.graph:
        assert len(html(subject)) < 150_000
    assert "add_999 output" in Read(html(plan)).drawn


def test_a_deep_search_is_summarised():
    result = vl.bfs(vl.CsrGraph.from_edges(range(2399), range(1, 2400)), 0, device="reference")
    assert re.search("2,300 to 2,399 +100 ", Read(html(result)).text)
    assert "… 2,361 steps …" in Read(html(result.path_to(2399))).text


def test_a_comparison_is_a_frame_that_shows_plainly_once_changed():
    table, shown = vl.compare([vl.workloads.softmax], measure=False), DisplayFormatter().format
    assert "predicted, not measured" in shown(table)[0]["text/html"]
    assert type(table[["rules"]]) is pd.DataFrame
    table["mine"] = 1
    assert "<th>mine</th>" in shown(table)[0]["text/html"]
