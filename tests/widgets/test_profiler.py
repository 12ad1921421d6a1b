import numpy as np
import pytest

import vyrelab as vl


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


@pytest.mark.parametrize(
    "options", [{"inputs": np.ones(4)}, {"sizes": []}, {"sizes": [0]}, {"sizes": 5}, {"rules": []}]
)
def test_bad_arguments_are_refused_at_once(options):
    with pytest.raises(vl.VyrelabError):
        vl.widgets.Profiler(vl.workloads.chain, **options)
