"""The search explorer and the profiler, driven with mouse and keyboard in JupyterLab."""

import re

from playwright.sync_api import expect

from tests.widgets.lab import NARROW, wait_for_every_answer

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
# Airline k flies from the hub to city k, and airline 0 on from each city to its village.
AIRLINES = """
cities, lines = [f"city {k}" for k in range(500)], [f"line{k}" for k in range(500)]
villages = [f"<i>village</i> {k}" for k in range(500)]
flights = vl.CsrGraph.from_edges(["hub"] * 500 + cities, cities + villages, lines + ["line0"] * 500)
search = vl.widgets.BfsExplorer(flights, "hub", device="reference")
search"""
PROGRAM = """
sources, targets = ["a", "b", "id", "id"], ["id", "id", "x", "y"]
program = vl.CsrGraph.from_edges(sources, targets, ["call", "call", "ret", "ret"], sites=[1, 2, 1, 2])
search = vl.widgets.BfsExplorer(program, "a", device="reference")
search"""
HELD_UP = """
import pathlib, time

(go_on := pathlib.Path("go on")).unlink(missing_ok=True)

def inputs(size):
    while size > 4096 and not go_on.exists():
        time.sleep(0.05)
    return np.ones(size, np.float32)

profiler = vl.widgets.Profiler(np.exp, inputs, sizes=[16384, 4096], device="reference")
profiler"""


def offered(widget):
    return expect(widget.root.get_by_role("listbox").get_by_role("option"))


def node(widget, name):
    """The key of the box that has this name."""
    wait_for_every_answer(widget.page)
    return widget.viewport.locator("[data-key]", has_text=f"{name}, level").first.get_attribute("data-key")


def test_profiler(lab):
    widget = lab.run(PROFILER)
    widget.view("prompt").to_contain_text("Press Run")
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
    widget.view("runs").to_contain_text(re.compile(r"16,384\s*64\s*none\s*5.*another size", re.DOTALL))
    widget.view("profile").not_to_contain_text("max_0..divide_4")
    widget.view("message").not_to_contain_text("too large")
    state = "profiler.pinned.size, profiler.latest.plan.groups[1].program.workgroup_size"
    assert lab.value(state) == "(4096, (64, 1, 1))"


def test_bfs_explorer(lab):
    widget = lab.run(SEARCH)
    widget.enter("Source", "os.sytem")
    expect(widget.root.get_by_role("alert").first).to_contain_text("Did you mean 'os.system'")
    widget.enter("Source", "os.system")
    widget.choose("Direction", "in")
    widget.view("search").to_contain_text("4,407")
    widget.enter("Kinds", "calls")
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


def test_a_sweep_plots_each_run_as_it_comes_and_is_saved(lab):
    lab.page.set_viewport_size(NARROW)
    widget = lab.run(HELD_UP)
    plot = widget.root.locator(".vyrelab-plot img")
    widget.press("Sweep sizes")
    try:
        expect(plot).to_have_attribute("alt", "Time against size, for 1 run")
        expect(widget.root.locator(".vyrelab-prompt")).to_contain_text("16,384, 2 of 2")
    finally:
        (lab.folder / "go on").touch()
    expect(plot).to_have_attribute("alt", "Time against size, for 2 runs")
    expect(widget.still).to_contain_text("16,384")
    assert widget.clipped() == []
    expect(lab.reopened().still.get_by_alt_text("Time against size, for 2 runs")).to_be_visible()


def test_a_node_is_completed_and_a_misspelt_one_is_kept_with_its_reason(lab):
    widget, keys = lab.run(SEARCH), lab.page.keyboard
    widget.control("Source").click()
    keys.type("Popen")
    offered(widget).to_contain_text(["subprocess.Popen"])
    widget.root.get_by_role("option", name="subprocess.Popen", exact=True).click()
    expect(widget.control("Source")).to_have_value("subprocess.Popen")
    widget.view("search").to_contain_text("from subprocess.Popen")

    box, reason = (
        widget.control("Path to"),
        widget.root.locator(".vyrelab-field", has_text="Path to").get_by_role("alert"),
    )
    widget.enter("Path to", "os.sytem")
    expect(reason).to_contain_text("Did you mean 'os.system'")
    expect(reason).to_be_in_viewport(ratio=1)
    assert 0 <= reason.bounding_box()["y"] - box.bounding_box()["y"] < 40
    widget.choose("Direction", "both")
    widget.view("search").to_contain_text("both ways")
    expect(box).to_have_value("os.sytem")
    expect(reason).to_be_visible()
    box.fill("os.system")
    keys.press("Tab")
    widget.view("path").to_contain_text("os.system")
    expect(reason).to_be_hidden()
    widget.enter("Path to", "")
    widget.view("path").not_to_contain_text("os.system")


def test_kinds_are_picked_among_500_by_keyboard(lab):
    widget, keys = lab.run("1", AIRLINES), lab.page.keyboard
    widget.control("Kinds").focus()
    keys.type("lx")  # which would cut the cell
    keys.press("Enter")
    expect(widget.root.get_by_text("the graph has no 'lx'")).to_be_visible()
    keys.press("Escape")
    expect(widget.control("Kinds")).to_have_value("")
    keys.type("e499\n")
    widget.view("headline").to_contain_text("2 of 1,001")
    keys.type("e0\n")
    widget.view("headline").to_contain_text("5 of 1,001")
    keys.type("e25")
    offered(widget).to_have_count(12)
    keys.press("ArrowUp")
    keys.press("Enter")
    widget.view("headline").to_contain_text("27 of 1,001")
    for key in ("Tab", "Tab", "Enter"):
        keys.press(key)
    widget.view("search").to_contain_text("of no kind")
    for key in ("Shift+Tab", "Space"):
        keys.press(key)
    widget.view("headline").to_contain_text("1,001 of 1,001")
    widget.control("Direction").focus()
    keys.type("bx")
    widget.view("search").to_contain_text("both ways")
    assert (lab.cell_count(), lab.value("len(search.allow)")) == (2, "500")


def test_clicks_choose_a_path_a_level_and_a_source_which_are_saved(lab):
    lab.page.set_viewport_size(NARROW)
    widget = lab.run(AIRLINES)
    widget.click(node(widget, "<i>village</i> 1"))
    widget.view("path").to_contain_text("hub ─ line1 → city 1 ─ line0 → <i>village</i> 1")
    expect(widget.marked("chosen")).to_have_count(5)
    expect(widget.control("Path to")).to_have_value("<i>village</i> 1")
    widget.control("Path to").fill("y 49")
    offered(widget).to_have_count(11)
    box, first = widget.control("Path to").bounding_box(), widget.root.get_by_role("listbox").bounding_box()
    assert 0 <= first["y"] - box["y"] - box["height"] < 8 and first["width"] > 2 * box["width"]
    widget.control("Path to").press("Enter")
    widget.view("path").to_contain_text("line49 → city 49")
    widget.enter("Find among the reached", "y 377")
    widget.view("path").to_contain_text("line377 → city 377")
    expect(widget.viewport).to_contain_text("<i>village</i> 377")
    widget.click("level 1")
    widget.view("frontier").to_contain_text("500 nodes")
    expect(widget.viewport).to_contain_text("level 1: 15 of 500")
    assert widget.clipped() == []

    widget.click(node(widget, "city 377"), count=2)
    widget.view("headline").to_contain_text("2 of 1,001")
    expect(widget.control("Source")).to_have_value("city 377")
    expect(widget.still).to_contain_text("from city 377")
    saved = lab.reopened()
    expect(saved.still.get_by_text("from city 377")).to_be_visible()
    expect(saved.still.get_by_alt_text("What the search reached")).to_be_visible()


def test_matched_calls_and_a_pattern(lab):
    widget, keys = lab.run(PROGRAM), lab.page.keyboard
    widget.view("headline").to_contain_text("4 of 5")
    widget.enter("Matched", "ca")
    widget.view("headline").to_contain_text("3 of 5")
    expect(widget.viewport).to_contain_text("call … return")
    widget.click(node(widget, "x"))
    widget.view("path").to_contain_text("a ─ call at 1 → id ─ ret at 1 → x")
    widget.enter("Matched", "")
    widget.view("headline").to_contain_text("4 of 5")

    widget.enter("Pattern", "call   (ret")
    expect(widget.root.get_by_role("alert").locator("pre")).to_have_count(2)
    assert widget.root.get_by_role("alert").locator("pre").all_inner_texts() == ["call   (ret", "       ^"]
    widget.control("Pattern").fill("call ^c")
    offered(widget).to_have_text(["call"])
    for key in ("ArrowDown", "Enter", "Enter"):
        keys.press(key)
    widget.view("search").to_contain_text("call ^call")
    expect(widget.viewport).to_contain_text("id passed")
    widget.press("call")
    widget.view("headline").to_contain_text("0 of 5")
    assert lab.value("search.pattern, search.allow, search.matched") == "('call ^call', ('ret',), None)"
