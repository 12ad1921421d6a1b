"""What a front end is sent. It is the same with ipywidgets 7 and 8."""

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter

import vyrelab as vl

WIDGETS = {
    "Plans tried": lambda: vl.widgets.FusionExplorer(vl.workloads.softmax, np.ones((4, 100), np.float32)),
    "Press Run": lambda: vl.widgets.Profiler(vl.workloads.softmax),
    "Frontier": lambda: vl.widgets.BfsExplorer(vl.grid_graph(2, 2), 0, device="reference"),
}


@pytest.mark.filterwarnings("error:Passing unrecognized arguments")
@pytest.mark.parametrize("text", WIDGETS)
def test_one_output_holds_the_live_widget_and_its_still(text):
    widget = WIDGETS[text]()
    bundle, _ = DisplayFormatter().format(widget)
    assert bundle["application/vnd.jupyter.widget-view+json"]["model_id"] == widget.model_id
    assert text in bundle["text/html"] and bundle["text/plain"] == repr(widget)
