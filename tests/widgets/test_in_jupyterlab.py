"""The widgets, driven with mouse and keyboard in JupyterLab."""

import re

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
