"""What every widget gets from the panel and the canvas, tried on a small one."""

import pytest
from playwright.sync_api import expect

from tests.widgets.lab import NARROW

LADDER = """
import ipywidgets as w
from vyrelab.render.dot import Arrow, Box, Diagram
from vyrelab.widgets.panel import Panel, control, split

class Ladder(Panel):
    def __init__(self):
        super().__init__()
        self.canvas, self.said = self._canvas("ladder", self.pick, self.find), self._view("said")
        self.children = [control(w.Dropdown, "Word", options=["a", "lx", "dd"]), split(self.canvas, self.said)]
        boxes = [Box(f"n{k}", f"<b>rung</b> {k}", key=f"rung {k}") for k in range(40)]
        self.diagram = Diagram(boxes, [Arrow(f"n{k}", f"n{k + 1}", key=f"step {k}") for k in range(39)])
        self.canvas.show(self.diagram)

    def find(self, text):
        return [(box.key, box.title) for box in self.diagram.boxes if text in box.title]

    def pick(self, key, twice):
        self.said.value = f"{key}, {'twice' if twice else 'once'}"
        self.canvas.show(self.diagram, {"chosen": [key]}, key)

Ladder()"""
PROFILER = "vl.widgets.Profiler(vl.workloads.softmax, sizes=[4096], rules=['vyre'], device='reference')"


def test_the_pointer_picks_pans_and_zooms(lab):
    ladder, mouse = lab.run(LADDER), lab.page.mouse
    ladder.click("rung 1")
    ladder.view("said").to_have_text("rung 1, once")
    ladder.click("step 2", count=2)
    ladder.view("said").to_have_text("step 2, twice")
    expect(ladder.marked("chosen")).to_have_attribute("data-key", "step 2")

    before = ladder.part("rung 4").bounding_box()
    mouse.move(before["x"] + 5, before["y"] + 10)
    mouse.down()
    mouse.move(before["x"] + 5, before["y"] - 50, steps=3)
    mouse.up()
    assert ladder.part("rung 4").bounding_box()["y"] == pytest.approx(before["y"] - 60, abs=2)
    height = ladder.viewport.locator("svg").evaluate("svg => getComputedStyle(svg).height")
    lab.page.keyboard.down("Control")
    mouse.wheel(0, -100)
    lab.page.keyboard.up("Control")
    expect(ladder.viewport.locator("svg")).not_to_have_css("height", height)
    assert ladder.part("rung 4").bounding_box()["width"] > before["width"]
    expect(ladder.part("rung 39")).not_to_be_in_viewport()
    ladder.press("Fit")
    ladder.viewport.scroll_into_view_if_needed()
    expect(ladder.part("rung 39")).to_be_in_viewport()
    ladder.view("said").to_have_text("step 2, twice")  # the drag picked nothing


def test_the_keyboard_does_it_all_and_fires_no_shortcut(lab):
    ladder, keys = lab.run("1", LADDER), lab.page.keyboard
    ladder.control("Word").focus()
    keys.type("lx")
    expect(ladder.control("Word")).to_have_value("lx")
    keys.press("ArrowDown")
    expect(ladder.control("Word")).to_have_value("dd")

    keys.press("Tab")
    keys.type("> 3")
    expect(ladder.root.get_by_role("listbox").get_by_role("option").nth(1)).to_have_text("<b>rung</b> 30")
    keys.press("ArrowDown")
    keys.press("Enter")
    ladder.view("said").to_have_text("rung 30, once")
    for key in (*["Tab"] * 5, "x", "d", "d", "ArrowDown", "Enter"):
        keys.press(key)
    ladder.view("said").to_have_text("step 30, once")
    expect(ladder.part("step 30")).to_be_in_viewport()
    for key in ("ArrowUp", "Space"):
        keys.press(key)
    ladder.view("said").to_have_text("rung 30, twice")
    keys.type("/")
    ladder.control("Find by name").fill("no such rung")
    expect(ladder.root.get_by_role("listbox")).to_have_text("Nothing has that name.")
    assert lab.cell_count() == 2


def test_a_late_answer_leaves_the_keyboard_where_it_has_gone(lab):
    slow = LADDER.replace("self.said.value =", "import time; time.sleep(0.5); self.said.value =")
    ladder, keys = lab.run(slow), lab.page.keyboard
    ladder.click("rung 1")
    keys.press("ArrowDown")
    expect(ladder.marked("chosen")).to_have_attribute("data-key", "rung 1")
    expect(ladder.viewport.locator(".cursor")).to_have_attribute("data-key", "step 1")


def test_a_reopened_notebook_shows_the_last_state(lab):
    profiler = lab.run(PROFILER)
    profiler.press("Run")
    profiler.press("Pin")
    expect(profiler.still).to_contain_text("pinned")
    expect(profiler.still).to_be_hidden()

    saved = lab.reopened()
    expect(saved.still.get_by_text("pinned")).to_be_visible()
    expect(saved.root.locator(".jp-OutputArea-child").first).to_be_hidden()


def test_the_still_takes_over_when_the_kernel_restarts(lab):
    lab.run(f"import vyrelab as vl\n{PROFILER}")
    lab.reopened()
    profiler = lab.run(f"import vyrelab as vl\n{PROFILER}")  # in the copy, whose kernel no other test needs
    expect(profiler.still).to_be_hidden()
    lab.restart()
    expect(profiler.still).to_be_visible()
    expect(profiler.root.locator(".vyrelab-panel")).to_be_hidden()


def test_a_key_after_a_click_on_the_panels_text_cuts_no_cell(lab):
    ladder = lab.run("1", LADDER)
    ladder.click("rung 1")
    ladder.view("said").to_have_text("rung 1, once")
    ladder.root.locator(".vyrelab-said").click()
    lab.page.keyboard.press("x")
    assert lab.cell_count() == 2


def test_a_narrow_panel_loses_no_column(lab):
    lab.page.set_viewport_size(NARROW)
    profiler = lab.run(PROFILER)
    profiler.press("Run")
    profiler.press("Pin")
    profiler.press("Run")
    profiler.view("runs").to_contain_text("times as")
    assert profiler.clipped() == []
