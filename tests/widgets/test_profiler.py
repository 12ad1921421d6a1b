import numpy as np
import pytest

import vyrelab as vl
from tests.render.specimens import halve_and_sort


def test_each_setting_reaches_the_run(device):
    profiler = vl.widgets.Profiler(vl.workloads.chain, sizes=[1000, 4000], device=device)
    profiler.run()
    profiler.pin()
    profiler.size, profiler.workgroup_size, profiler.rules = 4000, 64, "vyre"
    assert len(profiler.runs) == 1
    profiler.run()
    pinned, latest = profiler.pinned, profiler.latest
    assert (pinned.plan.bytes, pinned.plan.groups[0].program.workgroup_size) == (8000, (256, 1, 1))
    assert (latest.plan.graph.inputs[0].count, latest.plan.groups[0].program.workgroup_size) == (4000, (64, 1, 1))
    assert profiler.to_frame().dispatches.tolist() == [1, 3]
    assert latest.profile.device == device
    profiler.unpin()
    assert profiler.pinned is None


def test_inputs_are_made_only_for_a_run_and_may_fail():
    asked = []

    def inputs(size):
        asked.append(size)
        if size > 10:
            raise MemoryError("too many")
        return np.ones(size, np.float32), 2.0

    profiler = vl.widgets.Profiler(lambda x, gain: x * gain, inputs, sizes=[2**40, 10], device="reference")
    assert asked == []
    profiler.run()
    assert (type(profiler.error), profiler.latest) == (MemoryError, None)
    profiler.size = 10
    profiler.run()
    assert (profiler.error, profiler.latest.size, asked) == (None, 10, [2**40, 10])


def test_a_run_times_every_plan_and_break_of_one_call():
    calls = []

    def logged(x):
        calls.append(x.size)
        return halve_and_sort(x)

    fast = vl.jit(logged, float64=True, device="reference")
    profiler = vl.widgets.Profiler(fast, lambda size: np.full(size, 8.0), sizes=[10])
    profiler.run()
    latest, row = profiler.latest, profiler.to_frame().iloc[0]
    assert (calls, latest.counts, latest.plan.graph.inputs[0].dtype) == ([10], (1, 3, 1), "f64")
    assert row.dispatches == sum(kernel.calls for kernel in latest.profile.kernels) and row.host_ms > 0
    assert "host wall ms" in profiler._repr_mimebundle_()["text/html"]


def test_a_graph_is_timed_too():
    graph = vl.trace(np.exp, np.ones(10, np.float32))
    profiler = vl.widgets.Profiler(graph, lambda size: np.ones(size, np.float32), sizes=[10], device="reference")
    profiler.run()
    assert profiler.latest.plan.graph is graph


@pytest.mark.parametrize(
    "options", [{"inputs": np.ones(4)}, {"sizes": []}, {"sizes": [0]}, {"sizes": 5}, {"rules": []}]
)
def test_bad_arguments_are_refused_at_once(options):
    with pytest.raises(vl.VyrelabError):
        vl.widgets.Profiler(vl.workloads.chain, **options)
