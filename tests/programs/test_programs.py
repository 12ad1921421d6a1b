"""Programs written with no thought of vyrelab give NumPy's results unchanged."""

import numpy as np
import pytest

import vyrelab as vl
from tests.programs import images, learning, monte_carlo, physics, polybench
from vyrelab.ir.trees import leaves

PROGRAMS = {
    fn: make for each in (polybench, physics, monte_carlo, images, learning) for fn, make in each.PROGRAMS.items()
}
pytestmark = pytest.mark.filterwarnings("ignore::vyrelab.VyrelabWarning")


def arguments(program):
    return PROGRAMS[program](np.random.default_rng(0))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_numpys_results_and_writes(program, device):
    ours, theirs = arguments(program), arguments(program)
    fast = vl.jit(program, float64=True, device=device if device.kind == "reference" else None)
    got, wanted = leaves((fast(*ours), ours)), leaves((program(*theirs), theirs))
    assert len(got) == len(wanted)
    for a, b in zip(got, wanted, strict=True):
        if isinstance(b, np.ndarray | np.generic | float | int):
            a, b = np.asarray(a), np.asarray(b)
            assert (a.dtype, a.shape) == (b.dtype, b.shape)
            tolerance = {"d": 1e-9, "D": 1e-9, "f": 2e-4}.get(b.dtype.char, 0)
            np.testing.assert_allclose(a, b, tolerance, tolerance * np.nanmax(abs(b * 1.0), initial=0))


def test_most_need_no_host_call():
    runs = [vl.jit(each, device="reference").record(*arguments(each)) for each in PROGRAMS]
    assert sum("VL131_HOST_CALL" not in set(run.breaks.code) for run in runs) >= 25
