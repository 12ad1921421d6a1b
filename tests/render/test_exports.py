import json
import subprocess
import sys
from xml.etree import ElementTree

import graphviz
import pytest
from IPython.core.formatters import DisplayFormatter

import vyrelab as vl
from tests.render.specimens import plan_of, specimens
from tests.render.test_views import HOSTILE, Read, named_graph, shown
from vyrelab.render import diagrams, layout
from vyrelab.render.layout import laid_out
from vyrelab.wording import visible


def texts(picture):
    return ["".join(text.itertext()) for text in ElementTree.fromstring(picture).findall(".//{*}text")]


def test_dot_has_every_node_in_its_cluster_and_every_refusal():
    plan = plan_of(vl.workloads.black_scholes, "vyre")
    graph = json.loads(laid_out(plan.to_dot()))
    labels = [each["label"].split()[0] for each in graph["objects"]]
    clusters = [sorted(labels[k] for k in each["nodes"]) for each in graph["objects"] if "nodes" in each]
    assert sorted(clusters) == sorted(sorted(node.name for node in group.nodes) for group in plan.groups)
    codes = sorted(filter(None, (edge["label"] for edge in graph["edges"])))
    assert codes == sorted(decision.code[:6] for decision in plan.decisions if decision.code)


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(name, tmp_path):
    plan = vl.plan_fusion(named_graph(name), "vyre")
    label = f"{visible(name)}1 u32[64]"
    assert label in texts(plan.to_svg())
    script = "import sys, pygraphviz as g; g.AGraph(string=sys.stdin.read()).draw(sys.argv[1], prog='dot')"
    command = [sys.executable, "-X", "utf8", "-c", script, tmp_path / "drawn.svg"]
    drawn = subprocess.run(command, input=plan.to_dot().encode(), capture_output=True)
    if b"ImportError" not in drawn.stderr:  # Graphviz's own drawing needs GLib and X11
        assert label in texts((tmp_path / "drawn.svg").read_text(encoding="utf-8"))
    plan.save_report(tmp_path / "report.html")
    assert b"<script" not in (tmp_path / "report.html").read_bytes()


def test_a_digraph_has_every_node_however_many():
    plan = plan_of(vl.workloads.black_scholes, "vyre")
    assert len(plan.graph.nodes) > diagrams.MOST_BOXES
    for subject in plan, plan.graph:
        digraph = subject.to_graphviz()
        assert isinstance(digraph, graphviz.Digraph)
        drawn = {text.split()[0] for text in texts(laid_out(digraph.source, "svg"))}
        assert drawn >= {each.name for each in (*plan.graph.nodes, *plan.graph.inputs, *plan.graph.outputs)}


@pytest.mark.parametrize("name", ["<b>", "<<b>x</b>>", "\"a\" 'b'", "a\\nb\\N\\l", "&amp;", '\\"', "end\\", "日本語"])
def test_names_in_a_digraph_stay_text(name):
    graph = named_graph(name)
    plan = vl.plan_fusion(graph, [lambda _: vl.Rejection(name)])  # so that the name is a whole label, of an edge
    assert {f"{name}1 u32[64]", f"{name}x u32[64]"} <= set(Read(shown(graph.to_graphviz())).drawn)
    assert {f"{name}1 u32[64]", name} <= set(Read(shown(plan.to_graphviz())).drawn)


def test_a_notebook_shows_a_digraph_and_its_edits_with_no_system_dot(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    digraph = specimens()["plan"].to_graphviz()
    digraph.node("mine", "added later")
    bundle, _ = DisplayFormatter().format(digraph)
    assert {"kernel 0", "MKL004", "added later"} <= set(Read(bundle["text/html"]).drawn)
    assert bundle["text/plain"] == digraph.source


@pytest.mark.parametrize(("script", "why"), [("import os; os._exit(9)", "status 9"), ("while True: pass", "took over")])
def test_a_failed_layout_costs_only_the_picture(script, why, monkeypatch, tmp_path):
    plan = vl.plan_fusion(named_graph("never laid out"), "vyre")
    (tmp_path / "script.py").write_text(script)
    monkeypatch.setattr(layout, "_SCRIPT", tmp_path / "script.py")
    monkeypatch.setattr(layout, "MOST_SECONDS", 0.2 if why == "took over" else 20)
    assert all(part in plan._repr_mimebundle_()["text/html"] for part in (why, "MKL003_LIFECYCLE_BOUNDARY"))
    with pytest.raises(vl.VyrelabError, match=why):
        plan.to_svg()


def test_a_plan_of_nothing_exports():
    assert texts(specimens()["empty plan"].to_svg()) == ["There are no kernels."]


def test_a_report_stands_alone_and_has_each_shader(tmp_path):
    plan, path = specimens()["plan"], tmp_path / "report.html"
    plan.save_report(path, specimens()["profile"])
    page = path.read_text("utf-8")
    assert page.count("</span> main(") == len(plan.groups) and "CPU time" in page
    assert page.count("src=") == page.count('src="data:') and "href" not in page and "<script" not in page

    with pytest.raises(vl.VyrelabError, match="does not time this plan's kernels"):
        specimens()["fused plan"].save_report(path, specimens()["profile"])
    assert path.read_text("utf-8") == page


def test_a_chrome_trace_lays_the_medians_end_to_end(tmp_path):
    profile = specimens()["profile"]
    profile.save_chrome_trace(tmp_path / "trace.json")
    _, track, *spans = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert track["args"]["name"].startswith("CPU time on reference")
    assert [(span["name"], span["dur"]) for span in spans] == [(k.kernel, k.device_ms * 1e3) for k in profile.kernels]
    assert spans[-1]["ts"] + spans[-1]["dur"] == pytest.approx(profile.total_ms * 1e3)
