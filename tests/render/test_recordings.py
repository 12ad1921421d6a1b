import re
from dataclasses import replace

import numpy as np
import pytest

import vyrelab as vl
from tests.render.specimens import halve_and_sort, specimens
from tests.render.test_views import HOSTILE, Read, read, shown
from vyrelab.fusion.codes import CODES
from vyrelab.ir.syntax import Source
from vyrelab.jit.recording import Break
from vyrelab.wording import visible

pytestmark = pytest.mark.filterwarnings("ignore::vyrelab.VyrelabWarning")
X = np.float32([3, 8])


def recorded(fn, *arguments):
    return vl.jit(fn, device="reference").record(*arguments)


def test_plans_and_breaks_are_drawn_in_order():
    drawn = read("recording").drawn
    titles = [text for text in drawn if re.match("plan |VL13", text)]
    assert titles == ["plan 0, once", "VL130, 4 times", "plan 1, 3 times", "VL131, once", "plan 2, once"]
    assert f"np.sort specimens.py:{halve_and_sort.__code__.co_firstlineno + 3}" in drawn
    assert any(re.fullmatch(r"4 B, [\d.,]+ ms on the host", text) for text in drawn)


def test_a_break_has_its_line_meaning_and_fix():
    run, text = specimens()["recording"], read("recording").text
    for each in run.breaks.itertuples():
        assert all(part in text for part in (each.code, CODES[each.code].meaning, each.fix))
    assert "while x.max() > 1:" in text and run.why_rerun in text and "run.plans[2].to_frame()" in text


def test_the_text_form_lists_the_steps():
    lines = specimens()["recording"]._repr_mimebundle_()["text/plain"].splitlines()
    assert lines[0] == repr(specimens()["recording"]) and lines[2] == "  plan 0: 2 nodes, 1 dispatch, run once"
    assert re.fullmatch(r"  VL130_VALUE_NEEDED: \w+, 4 times, 4 B moved", lines[3])


def test_one_plan_is_shown_open():
    page = shown(recorded(np.exp, X))
    assert "traced once" in page and "<details" not in page and "exp_0 f32[2]" in Read(page).drawn


@pytest.mark.parametrize("fn", [np.sort, lambda x: 3])
def test_no_plan_at_all(fn):
    run = recorded(fn, X)
    assert "0 plans" in Read(shown(run)).text and "No kernel ran" in shown(run.profile())


def test_hundreds_of_plans_are_summarised():
    def shrinking(x):
        return sum(float(x[: k + 2].sum()) for k in range(200))

    run = recorded(shrinking, np.ones(256, np.float32))
    bundle = run._repr_mimebundle_()
    assert "plans 1 to 199, 199 runs" in Read(bundle["text/html"]).drawn
    assert len(bundle["text/html"]) < 150_000 and len(bundle["text/plain"]) < 2_000


def test_of_hundreds_of_breaks_the_longest_are_listed():
    steps = (Break("VL131_HOST_CALL", f"call{k}", None, f"fix {k}", 1, 8, k) for k in range(300))
    page = Read(shown(replace(specimens()["recording"], steps=tuple(steps))))
    assert "call299" in page.text and "280 more rows" in page.text and "steps not drawn: 288" in page.drawn


def test_a_profile_keeps_the_hosts_time_apart():
    text = read("profile with breaks").text
    assert all(part in text for part in ("ms in kernels", "host wall ms", "not device time", "np.sort"))
    assert "host wall" not in read("profile").text


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(name):
    step = Break("VL131_HOST_CALL", name, Source(name, 1, name), name, 1, 8, 0.5)
    run = replace(specimens()["recording"], name=name, steps=(step,), why_rerun=name)
    assert f"{visible(name)} {visible(name)}:1" in Read(shown(run)).drawn
    for subject in run, run.profile():
        assert visible(name) in Read(shown(subject)).text


@pytest.mark.parametrize("dtype", "?bBhHiIqQefd")
def test_device_arrays_and_views_of_every_type(dtype, device):
    array = vl.to_device(np.ones((4, 6), dtype), "reference" if dtype in "qQed" else device, float64=True)
    view, name = array[1:, ::2], np.dtype(dtype).name
    assert f"Device array {name}[4, 6]" in Read(shown(array)).text
    assert re.search(rf"Device view {name}\[3, 3\].*of {name}\[4, 6\]", Read(shown(view)).text)
    array.release()
    assert "released" in shown(view)
