import numpy as np
import pytest

import vyrelab as vl
from tests.render.specimens import halve_and_sort
from tests.render.test_views import Read
from vyrelab.widgets import run_views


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


def test_other_keywords_go_to_the_function():
    def repeated(x, times):
        return np.tile(x, times) + 1

    profiler = vl.widgets.Profiler(repeated, np.float32(1).repeat, sizes=[10], device="reference", times=3)
    profiler.run()
    assert profiler.latest.plan.graph.outputs[0].count == 30
    with pytest.raises(vl.VyrelabError, match="time= is neither an argument"):
        vl.widgets.Profiler(repeated, np.ones, time=3)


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


def test_a_sweep_goes_up_the_sizes_and_keeps_the_runs_before_a_failure():
    def inputs(size):
        return np.ones(size if size < 100 else -1, np.float32)

    profiler = vl.widgets.Profiler(np.exp, inputs, sizes=[20, 100, 10, 200], device="reference")
    profiler.sweep()
    assert (profiler.to_frame()["size"].tolist(), profiler.size, type(profiler.error)) == ([10, 20], 100, ValueError)


def row(size=10, ms=1.0, device="A (gpu, Vulkan)", rules="vyre"):
    times = {"measured_ms": ms, "spread_ms": 0}
    return {"size": size, "workgroup_size": 64, "rules": rules, "dispatches": 1, "bytes": 8, **times, "device": device}


def test_only_like_runs_are_compared_and_none_is_dropped_unsaid():
    made = [row(), *(row() for _ in range(12)), row(20), row(device="B (software, GL)"), row(ms=2)]
    text = " ".join(Read(run_views.runs(made, made[0])).text.split())
    assert all(part in text for part in ("A pinned", "A another size", "B another device", "A 2.00 times as slow"))
    assert "Not listed: 3 earlier runs" in text and "device" not in Read(run_views.runs(made[:2], None)).text


def test_the_plot_has_a_line_for_each_device_and_its_names_stay_text():
    made = [row(rules="_<b>$a^$"), row(20, rules="_<b>$a^$"), row(device="B (software, GL)"), row(ms=0)]
    plot = run_views.plot(made, None, [10, 20])
    assert {"_<b>$a^$, 64, A", "vyre, 64, B", "GPU time or CPU time (ms)"} <= set(Read(plot).drawn)
    assert plot == run_views.plot(made, None, [10, 20])
