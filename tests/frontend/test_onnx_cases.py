"""onnx's own node cases, each with the answer that onnx expects."""

import random
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import vyrelab as vl
from vyrelab.ir.types import BY_NUMPY_TYPE

SAMPLE = 200
RANDOM = ("test_bernoulli", "test_training_dropout", "test_random")
# docs/onnx.md says why each of these fails.
KNOWN = "small_log_prob|small_loss|scan_sum|4d_causal_fp16|pool_3d_dilations_large.*is_1.*True"


def array_of(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def is_numeric(case):
    types = [each.type.tensor_type.elem_type for each in (*case.model.graph.input, *case.model.graph.output)]
    return all(each not in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING) for each in types)


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases() if is_numeric(case) and not case.name.startswith(RANDOM)]


def compare(found, expected, case):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(found, expected)
    else:
        rtol = 2**-6 if expected.dtype.name == "bfloat16" else case.rtol  # as in onnx's own runner
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(found.astype(wide), expected.astype(wide), rtol=rtol, atol=case.atol)


def stays_on_the_device(case, device):
    """Check a case under jit, and say whether it had no host call. Types with no kernels never reach the device."""
    inputs, outputs = ([array_of(each) for each in side] for side in case.data_sets[0])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        run = vl.jit(vl.from_onnx(case.model), device=device, float64=True).record(*inputs)
    for found, expected in zip(run.result if len(outputs) > 1 else [run.result], outputs, strict=True):
        compare(np.asarray(found), expected, case)
    return "VL131_HOST_CALL" not in set(run.breaks.code) and all(each.dtype in BY_NUMPY_TYPE for each in inputs)


def test_nearly_all_cases_pass_and_most_need_no_host_call(cases, device, long):
    count = SAMPLE if device.kind == "reference" else SAMPLE // 4
    chosen = cases if long else random.Random(0).sample(sorted(cases, key=lambda case: case.name), count)
    failures, on_device = {}, 0
    for case in chosen:
        try:
            on_device += stays_on_the_device(case, device)
        except (AssertionError, vl.VyrelabError) as error:
            failures[case.name] = str(error)
    print(f"{len(chosen) - len(failures)} of {len(chosen)} pass, {on_device} with no host call. Not: {[*failures]}")
    if device.kind == "reference":  # an adapter's last digits are its own
        assert {name: why for name, why in failures.items() if not re.search(KNOWN, name)} == {}
    assert len(failures) <= 0.05 * len(chosen), failures
    assert on_device >= 0.5 * len(chosen)
