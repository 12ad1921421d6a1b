"""What a front end is sent. It is the same with ipywidgets 7 and 8."""

import numpy as np
import pytest

import vyrelab as vl
from vyrelab.widgets import panel

WIDGETS = {
    "Plans tried": lambda: vl.widgets.FusionExplorer(vl.workloads.softmax, np.ones((4, 100), np.float32)),
    "Press Run": lambda: vl.widgets.Profiler(vl.workloads.softmax),
    "Frontier": lambda: vl.widgets.BfsExplorer(vl.grid_graph(2, 2), 0, device="reference"),
}


@pytest.mark.filterwarnings("error:Passing unrecognized arguments")
@pytest.mark.parametrize("text", WIDGETS)
def test_the_live_widget_is_followed_by_its_still(text, monkeypatch):
    widget, sent = WIDGETS[text](), []
    monkeypatch.setattr(panel, "display", lambda bundle, **_: sent.append(bundle))
    widget._ipython_display_()
    live, still = sent
    assert live["application/vnd.jupyter.widget-view+json"]["model_id"] == widget.model_id
    assert text in still["text/html"] and live["text/plain"] == repr(widget)
