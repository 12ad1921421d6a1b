import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import vyrelab as vl
from vyrelab.runtime.devices import REFERENCE
from vyrelab.runtime.profile import KernelTime, Profile

NAME = r"_$\nothing{$"  # drawing fails if it is read as a formula, and a legend may drop what starts with "_"


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="svg")


def profile_of(*times):
    kernels = (KernelTime(f"{NAME}{k}", "", 1, (ms,), 4_000_000, 8_000_000) for k, ms in enumerate(times))
    return Profile(NAME, REFERENCE, tuple(kernels), 10.0)


def table():
    rows = [(NAME, 10, "none", 6.0), (NAME, 10, NAME, 2.0), (NAME, 1000, "none", 8.0), (NAME, 1000, NAME, 16.0)]
    frame = pd.DataFrame(rows, columns=["workload", "size", "rules", "measured_ms"])
    return frame.assign(predicted_ms=1.0, device=str(REFERENCE))


def legend(ax):
    return [text.get_text().replace(r"\$", "$") for text in ax.get_legend().get_texts()]


def test_kernel_times_keep_the_total_when_kernels_share_a_bar(ax):
    assert vl.plots.kernel_times(profile_of(*range(1, 31)), ax=ax) is ax
    assert [bar.get_width() for bar in ax.patches] == [*range(12, 31), sum(range(12))]
    assert ax.get_xlabel().startswith("CPU time")


@pytest.mark.parametrize(("baseline", "gains"), [(None, [3, 0.5]), (NAME, [1 / 3, 2])])
def test_speedups(ax, baseline, gains):
    vl.plots.speedups(table(), baseline, ax=ax)
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(gains)
    assert legend(ax) == ["none" if baseline else NAME] and "CPU time" in ax.get_xlabel()


def test_sweep(ax):
    vl.plots.sweep(table()[::-1], ax=ax)
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[10, 2], [1000, 16]], [[10, 6], [1000, 8]]]
    assert legend(ax) == [NAME, "none"]


def test_roofline(ax):
    vl.plots.roofline(profile_of(1, 4), vl.Roofline(gb_per_s=10, giga_ops_per_s=50), ax=ax)
    assert ax.collections[0].get_offsets().tolist() == [[2, 8], [2, 2]]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[2 / 3, 20 / 3], [5, 50], [50, 50]])


def test_frontier_names_each_strategy(ax, device):
    result = vl.bfs(vl.grid_graph(4, 4), 0, max_iters=3, strategy="pull", device=device)
    vl.plots.frontier(result, ax=ax)
    assert [bar.get_height() for bar in ax.patches] == [1, 2, 3, 4]
    assert legend(ax) == [result.per_level().strategy[0], "not expanded"]


def test_a_deep_frontier_is_drawn_as_points(ax):
    vl.plots.frontier(vl.bfs(vl.grid_graph(2, 300), 0, device="reference"), ax=ax)
    assert not ax.patches and ax.lines[0].get_ydata().sum() == 600


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: vl.plots.kernel_times(table()), "Expected a Profile"),
        (lambda: vl.plots.kernel_times(profile_of(1), ax=Figure()), "got Figure"),
        (lambda: vl.plots.speedups(table(), "vyre"), "no rules 'vyre'"),
        (lambda: vl.plots.speedups(table()[::2]), "only the rules 'none'"),
        (lambda: vl.plots.sweep(table().drop(columns="size")), "no column 'size'"),
        (lambda: vl.plots.sweep(table()[:0]), "empty"),
        (lambda: vl.plots.speedups(table().assign(device=list("abab"))), "several runs or devices"),
        (lambda: vl.plots.roofline(vl.bfs(vl.grid_graph(2, 2), 0, device="reference").profile(1)), "No kernel"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(vl.VyrelabError, match=cause):
        call()
