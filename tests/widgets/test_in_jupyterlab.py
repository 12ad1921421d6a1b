"""The widgets, driven with mouse and keyboard in JupyterLab."""

import re

from playwright.sync_api import expect

FUSION = """
def broken(candidate):
    raise RuntimeError("this rule is broken")

x = np.ones((64, 256), np.float32)
fusion = vl.widgets.FusionExplorer(vl.workloads.softmax, x, rules=["extended", "vyre", broken])
fusion"""
PROFILER = """
def inputs(size):
    if size > 100_000:
        raise MemoryError("too large for this test")
    return np.ones((size // 256, 256), np.float32)

profiler = vl.widgets.Profiler(vl.workloads.softmax, inputs, sizes=[4096, 16384, 262144])
profiler"""
SEARCH = """
search = vl.widgets.BfsExplorer(vl.samples.stdlib_graph())
search"""
BROKEN_UP = """
def centred(x):
    return np.exp(x - np.sort(x * 2)[32]) + 1

broken_up = vl.widgets.FusionExplorer(centred, np.ones(256, np.float32))
broken_up"""


def test_fusion_explorer(lab):
    widget = lab.run(FUSION)
    picture = widget.root.locator(".vyrelab-plan img").first
    widget.view("group").to_contain_text("max_0..divide_4")
    fused_picture = picture.get_attribute("src")

    widget.choose("Rules", "vyre")
    widget.choose("Edge", "max_0 → subtract_1: MKL006_SYNCHRONIZATION_BOUNDARY")
    widget.view("edge").to_contain_text("max_0 combines its")
    expect(picture).not_to_have_attribute("src", fused_picture)
    widget.choose("Group", "sum_3")
    widget.view("group").to_contain_text("fn main")
    widget.view("group").not_to_contain_text("exp(")

    widget.press("Flip")
    widget.view("times").to_contain_text("force max_0 → subtract_1")
    widget.view("group").to_contain_text("max_0..exp_2")
    widget.view("edge").not_to_contain_text("MKL006")
    assert lab.value("fusion.plan.dispatch_count, fusion.profile") == "(3, None)"

    widget.choose("Rules", "broken")
    widget.view("message").to_contain_text("this rule is broken")
    expect(widget.control("Rules")).to_have_value("vyre")

    widget.control("Measure").check()
    widget.view("times").to_contain_text("Measured on")
    widget.view("message").not_to_contain_text("broken")
    assert lab.value("len(fusion.profile.kernels), fusion.error") == "(3, None)"


def test_fusion_explorer_with_a_break(lab):
    widget = lab.run(BROKEN_UP)
    widget.view("recording").to_contain_text("VL131_HOST_CALL")
    widget.view("group").to_contain_text("multiply_0")
    widget.choose("Plan", "1: 3 nodes, once")
    widget.view("group").to_contain_text("subtract_0..add_2")
    assert lab.value("broken_up.stretch, broken_up.error") == "(1, None)"


def test_profiler(lab):
    widget = lab.run(PROFILER)
    widget.view("runs").to_contain_text("Press Run")
    widget.press("Run")
    widget.view("profile").to_contain_text("max_0..divide_4")
    widget.press("Pin")
    widget.view("runs").to_contain_text("pinned")

    widget.choose("Size", "262,144")
    widget.press("Run")
    widget.view("message").to_contain_text("too large")

    widget.choose("Size", "16,384")
    widget.choose("Workgroup size", "64")
    widget.choose("Rules", "none")
    widget.press("Run")
    widget.view("runs").to_contain_text(re.compile(r"16,384\s*64\s*none\s*5.*times as (slow|fast)", re.DOTALL))
    widget.view("profile").not_to_contain_text("max_0..divide_4")
    widget.view("message").not_to_contain_text("too large")
    state = "profiler.pinned.size, profiler.latest.plan.groups[1].program.workgroup_size"
    assert lab.value(state) == "(4096, (64, 1, 1))"


def test_bfs_explorer(lab):
    widget = lab.run(SEARCH)
    widget.enter("Source", "os.sytem")
    widget.view("message").to_contain_text("Did you mean 'os.system'")
    widget.enter("Source", "os.system")
    widget.choose("Direction", "in")
    widget.view("search").to_contain_text("4,407")
    widget.choose("Kinds", "calls")
    widget.view("search").not_to_contain_text("4,407")

    widget.press("Next")
    widget.view("frontier").to_contain_text("pydoc.getpager")
    widget.press("Next")
    widget.view("frontier").to_contain_text("pydoc.pager")
    widget.view("frontier").not_to_contain_text("pydoc.getpager")

    widget.enter("Path to", "pdb.help")
    widget.view("path").to_contain_text(re.compile("os.system.*← calls.*pydoc.getpager.*pydoc.pager.*pdb.help"))
    widget.enter("Depth", "2")
    widget.view("path").to_contain_text("did not reach pdb.help")

    widget.choose("Strategy", "pull")
    widget.control("Measure").check()
    widget.view("profile").to_contain_text("bfs (pull)")
    assert lab.value("search.result.reached_count, search.level, search.allow") == "(16, 2, ('calls',))"
