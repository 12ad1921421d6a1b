"""What DirectX's compiler and Tint insist on, and no driver of a test machine does."""

import re
from importlib import resources

import numpy as np
import pytest

import vyrelab as vl
from vyrelab import lang as k
from vyrelab.codegen import library


@vl.kernel
def guarded(x: k.Read[k.u32, 64], out: k.Write[k.u32, 64]):
    for step in range(2):
        if x[x[0]]:
            k.barrier()
        assert k.atomic_compare_exchange(out, x[1], step, 1) + k.atomic_add(out, x[2], 1) < 99
        k.grid_barrier()


def test_every_immediate_is_a_struct():
    folder = resources.files("vyrelab.traversal.engine")
    texts = [vl.wgsl(guarded), *(each.read_text("utf-8") for each in folder.iterdir() if each.name.endswith(".wgsl"))]
    found = [(text, name) for text in texts for name in re.findall(r"var<immediate> \w+: (\w+)", text)]
    assert len(found) >= 3
    assert all(f"struct {name} " in text for text, name in found)


def test_every_function_that_gives_a_value_has_one_return():
    """FXC takes the value of any other to be divergent, and then rejects a barrier that depends on it."""
    accessors = [text for text in vl.wgsl(guarded).split("\n\n") if re.match(r"fn (load|atomic)_", text)]
    assert len(accessors) >= 3
    for text in (*accessors, *(function.text for function in library.functions().values())):
        assert len(re.findall(r"\breturn\b", text)) == 1, text


@pytest.mark.parametrize("bits", [0x7F7FFFFF, 0xFF7FFFFF, 0x7F7FFFFE, 0x15AE43FD, 0x3DCCCCCD, 0x00800000])
def test_a_literal_is_in_range_and_means_exactly_its_float(device, bits):
    number, x = np.uint32(bits).view(np.float32), np.float32([1, -1])
    fast = vl.jit(lambda x: np.where(x > 0, number, x), device=device)
    (text,) = re.findall(
        r"pin_f32\((-?[\d.e+-]+)f\)", vl.wgsl(fast.plan(x)).partition("fn pin_f32")[0].replace("x4(vec4f", "")
    )
    assert abs(float(text)) <= float(np.finfo(np.float32).max)
    assert np.float32(float(text)) == number == fast(x)[0]
