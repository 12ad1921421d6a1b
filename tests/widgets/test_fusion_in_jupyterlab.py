"""The fusion explorer, driven with mouse and keyboard in JupyterLab."""

import re

import pytest
from playwright.sync_api import expect

from tests.widgets.lab import NARROW, WIDE, wait_for_every_answer

FIND = "Find a node, line, kernel or code"
SOFTMAX = """
def broken(candidate):
    raise RuntimeError("this rule is broken")

x = np.ones((64, 256), np.float32)
fusion = vl.widgets.FusionExplorer(vl.workloads.softmax, x, rules=["vyre", "extended", broken])
fusion"""
MODEL = """
from onnx.parser import parse_model

layer = '''[dense{k}] h{k} = MatMul(x{k}, w)  [bias{k}] b{k} = Add(h{k}, x{k})
    [gate{k}] g{k} = Tanh(b{k})  [norm{k}] x{next} = Softmax(g{k})'''
body = " ".join(layer.format(k=k, next=k + 1) for k in range(125))
header = '<ir_version: 10, opset_import: ["": 17]> deep (float[8, 32] x0, float[32, 32] w) => (float[8, 32] x125)'
model = vl.from_onnx(parse_model(f"{header} {{ {body} }}"))
fusion = vl.widgets.FusionExplorer(model, np.ones((8, 32), np.float32), np.ones((32, 32), np.float32))
fusion"""


def expect_marked(output, mark, *keys):
    wait_for_every_answer(output.page)
    parts = output.marked(mark)
    for position, key in enumerate(keys):
        expect(parts.nth(position)).to_have_attribute("data-key", key)
    expect(parts).to_have_count(len(keys))


def test_a_click_explains_and_a_double_click_flips(lab):
    fusion = lab.run(SOFTMAX)
    fusion.click("e4")
    fusion.view("edge").to_contain_text("sum_3 combines its")
    expect_marked(fusion, "chosen", "e4")

    fusion.click("k1")
    fusion.view("group").to_contain_text(re.compile(r"Kernel 1 subtract_1..exp_2.*e = np.exp\(x.*fn main", re.DOTALL))
    fusion.view("edge").to_have_text("")
    expect_marked(fusion, "chosen", "k1")
    fusion.choose("Kernel", "kernel 2: sum_3")
    expect_marked(fusion, "chosen", "k2")

    fusion.click("e0", count=2)
    fusion.view("times").to_contain_text("force max_0 → subtract_1")
    fusion.view("summary").to_contain_text("3 dispatches")
    fusion.click("e0")  # which is now a plain line
    fusion.press("Flip")
    fusion.view("summary").to_contain_text("4 dispatches")
    assert lab.value("fusion.plan.force, fusion.profile, fusion.error") == "((), None, None)"

    fusion.choose("Rules", "broken")
    fusion.view("message").to_contain_text("this rule is broken")
    expect(fusion.control("Rules")).to_have_value("vyre")


def test_the_keyboard_flips_and_the_notebook_keeps_the_result(lab):
    fusion = lab.run(SOFTMAX)
    fusion.enter(FIND, "exp_2 sum_3")
    expect_marked(fusion, "chosen", "e2")
    fusion.viewport.press("Space")
    expect(fusion.still).to_contain_text("force exp_2 → sum_3")

    saved = lab.reopened()
    expect(saved.still.get_by_text("force exp_2 → sum_3")).to_be_visible()
    expect(saved.still.get_by_alt_text("The fusion graph")).to_be_visible()
    expect(saved.root.get_by_text("model not found")).to_be_hidden()


def test_measuring_colours_the_kernels_by_time(lab):
    fusion = lab.run(SOFTMAX)
    fusion.control("Measure").check()
    fusion.view("plan").to_contain_text(re.compile(r"kernel 0: [\d.]+ ms"))
    shades = [float(fusion.part(f"k{k}").locator("> rect").get_attribute("fill-opacity")) for k in range(4)]
    slowest = int(lab.value("int(fusion.profile.to_frame().device_ms.idxmax())"))
    assert shades[slowest] == max(shades) > 0.5
    fusion.click(f"k{slowest}")
    fusion.view("group").to_contain_text(re.compile(rf"Kernel {slowest}.*% of the plan's .PU time", re.DOTALL))


def test_refusals_only_and_a_comparison(lab):
    fusion = lab.run(SOFTMAX)
    arrows = fusion.viewport.locator("[data-halo] > path")
    expect(arrows).to_have_count(5)
    fusion.control("Refusals only").check()
    expect(arrows).to_have_count(4)
    fusion.control("Refusals only").uncheck()

    fusion.choose("Rules", "extended")
    fusion.choose("Compare with", "vyre")
    expect_marked(fusion, "changed", "k0", "e0", "e2", "e3", "e4")
    fusion.view("plan").to_contain_text("was MKL004")
    fusion.view("summary").to_contain_text("4 → 1 dispatches")
    fusion.view("changes").to_contain_text(re.compile(r"exp_2 → sum_3\s*MKL004_MULTIPLE_CONSUMERS\s*fused"))


def test_a_model_of_a_thousand_operations_is_folded_and_searched(lab):
    fusion = lab.run(MODEL)
    fusion.view("plan").to_contain_text("more times")
    assert lab.value("len(fusion.plan.graph.nodes)") == "1000"
    assert fusion.viewport.locator('[data-key^="n"]').count() < 50
    expect(fusion.part("n802")).to_have_count(0)

    fusion.enter(FIND, "gate100")
    fusion.view("group").to_contain_text("gate100 (Tanh)")
    expect(fusion.part("n802")).to_be_in_viewport()

    fold = fusion.viewport.locator("[data-key]", has_text="more times").last.get_attribute("data-key")
    fusion.click(fold)
    fusion.view("group").to_contain_text(f"Kernel {fold[1:]}")
    expect(fusion.viewport.locator(f'[data-key="{fold}"]', has_text="more times")).to_have_count(0)
    refusals = int(lab.value("int((~fusion.plan.to_frame().fused).sum())"))
    expect(fusion.control("Edge").locator("option").filter(has_not_text="fused")).to_have_count(refusals)


def test_a_conflict_marks_its_two_nodes_with_the_lines_of_their_cells(lab):
    fusion = lab.run(
        "def total(m):\n    return m.sum(axis=1)",
        "def scaled(m, shift):\n    return m / np.sqrt(total(m) + shift)",
        "vl.widgets.FusionExplorer(scaled, np.ones((256, 256), np.float32), shift=1.0)",
    )
    fusion.view("edge").to_contain_text("In conflict: sum_0 and divide_3")
    expect_marked(fusion, "noted", "n0", "n3")
    first, second = (int(text.strip("[]: ")) for text in lab.page.locator(".jp-InputPrompt").all_inner_texts()[:2])
    fusion.view("edge").to_contain_text(f"In[{first}]:2 │ return m.sum(axis=1)")
    fusion.view("edge").to_contain_text(f"In[{second}]:2 │ return m / np.sqrt")


def test_breaks_and_loops(lab):
    fusion = lab.run("""
def centred(x):
    return vl.loop(lambda y: np.exp(-y) + 1, x - np.sort(x * 2)[32], 5)

vl.widgets.FusionExplorer(centred, np.ones(256, np.float32))""")
    fusion.view("recording").to_contain_text("VL131_HOST_CALL")
    fusion.view("group").to_contain_text("multiply_0")
    fusion.choose("Plan", "1: 2 nodes, once")
    fusion.view("plan").to_contain_text("5 steps")
    fusion.click("n1", count=2)
    fusion.view("edge").to_contain_text("negative_0 → exp_1")
    fusion.choose("Show", "the whole plan")
    fusion.view("edge").to_contain_text("VL102_LOOP_BOUNDARY")


@pytest.mark.parametrize("window", [WIDE, NARROW], ids=["wide", "narrow"])
def test_a_choice_and_its_explanation_are_on_screen_together_and_whole(lab, window):
    lab.page.set_viewport_size(window)
    fusion = lab.run(SOFTMAX)
    fusion.choose("Compare with", "extended")
    fusion.control("Measure").check()
    fusion.choose("Edge", "sum_3 → divide_4: MKL006_SYNCHRONIZATION_BOUNDARY")
    fusion.view("edge").to_contain_text("sum_3 combines its")
    fusion.root.evaluate("output => output.scrollIntoView()")
    for part in fusion.control("Rules"), fusion.part("e4"), fusion.root.get_by_text("sum_3 combines its").first:
        expect(part).to_be_in_viewport()
    assert fusion.clipped() == []


def test_full_screen_gives_the_picture_more_room(lab):
    fusion = lab.run(SOFTMAX)
    width = fusion.viewport.bounding_box()["width"]
    fusion.press("Full screen")
    expect(lab.page.locator(".vyrelab-panel:fullscreen")).to_be_visible()
    assert fusion.viewport.bounding_box()["width"] > 1.5 * width
    fusion.press("Full screen")
    expect(lab.page.locator(":fullscreen")).to_have_count(0)
