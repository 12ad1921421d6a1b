"""The widgets, driven with mouse and keyboard in JupyterLab in Chromium. One server and one kernel serve them all."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_SECONDS = 60
CELLS = [
    """
import numpy as np
import vyrelab as vl

def broken(candidate):
    raise RuntimeError("this rule is broken")

x = np.ones((64, 256), np.float32)
fusion = vl.widgets.FusionExplorer(vl.workloads.softmax, x, rules=["extended", "vyre", broken])
fusion""",
    """
def inputs(size):
    if size > 100_000:
        raise MemoryError("too large for this test")
    return np.ones((size // 256, 256), np.float32)

profiler = vl.widgets.Profiler(vl.workloads.softmax, inputs, sizes=[4096, 16384, 262144])
profiler""",
    """
search = vl.widgets.BfsExplorer(vl.samples.stdlib_graph())
search""",
    """
def centred(x):
    return np.exp(x - np.sort(x * 2)[32]) + 1

broken_up = vl.widgets.FusionExplorer(centred, x[0])
broken_up""",
]


@pytest.fixture(scope="module")
def chromium(require):
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    require(path, "no Chromium on PATH")
    return path


@pytest.fixture(scope="module")
def lab_url(chromium, tmp_path_factory):
    home, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    cells = [nbformat.v4.new_code_cell(source.strip()) for source in CELLS]
    kernel = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), home / "widgets.ipynb")
    folders = ("JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME", "JUPYTERLAB_SETTINGS", "JUPYTERLAB_WORKSPACES")
    environment = {**os.environ, **{f"{name}_DIR": str(home / name) for name in folders}, "JUPYTER_TOKEN": token}
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        # JupyterLab would otherwise ask the internet for news, updates and extensions.
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with open(home / "log", "w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while "is running at" not in (logged := (home / "log").read_text()):
            assert server.poll() is None and time.monotonic() < deadline, logged
            time.sleep(0.1)
        (about,) = (home / "JUPYTER_RUNTIME").glob("jpserver-*.json")
        yield f"{json.loads(about.read_text())['url']}lab/tree/widgets.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait(PATIENCE_SECONDS)


@pytest.fixture(scope="module")
def page(chromium, lab_url):
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 4000})
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.goto(lab_url)
        page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'")
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        yield page


class Widget:
    def __init__(self, page, cell):
        self.root = page.locator(".jp-CodeCell").nth(cell).locator(".jp-OutputArea")

    def view(self, name):
        return expect(self.root.locator(f".vyrelab-{name}"))

    def control(self, label):
        return self.root.get_by_label(label, exact=True)

    def choose(self, label, option):
        self.control(label).select_option(label=option)

    def enter(self, label, text):
        self.control(label).fill(text)
        self.control(label).press("Enter")

    def press(self, name):
        self.root.get_by_role("button", name=name, exact=True).click()


def in_kernel(page, expression):
    script = """async expression => {
        const {kernel} = jupyterapp.shell.currentWidget.sessionContext.session;
        const reply = await kernel.requestExecute({code: "", silent: true, user_expressions: {expression}}).done;
        return reply.content.user_expressions.expression.data["text/plain"];
    }"""
    return page.evaluate(script, expression)


def test_fusion_explorer(page):
    widget = Widget(page, 0)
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
    assert in_kernel(page, "fusion.plan.dispatch_count, fusion.profile") == "(3, None)"

    widget.choose("Rules", "broken")
    widget.view("message").to_contain_text("this rule is broken")
    expect(widget.control("Rules")).to_have_value("vyre")

    widget.control("Measure").check()
    widget.view("times").to_contain_text("Measured on")
    widget.view("message").not_to_contain_text("broken")
    assert in_kernel(page, "len(fusion.profile.kernels), fusion.error") == "(3, None)"


def test_fusion_explorer_with_a_break(page):
    widget = Widget(page, 3)
    widget.view("recording").to_contain_text("VL131_HOST_CALL")
    widget.view("group").to_contain_text("multiply_0")
    widget.choose("Plan", "1: 3 nodes, once")
    widget.view("group").to_contain_text("subtract_0..add_2")
    assert in_kernel(page, "broken_up.stretch, broken_up.error") == "(1, None)"


def test_profiler(page):
    widget = Widget(page, 1)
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
    assert in_kernel(page, state) == "(4096, (64, 1, 1))"


def test_bfs_explorer(page):
    widget = Widget(page, 2)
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
    assert in_kernel(page, "search.result.reached_count, search.level, search.allow") == "(16, 2, ('calls',))"
