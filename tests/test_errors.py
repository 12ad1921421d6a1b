"""What IPython prints of an error."""

import subprocess
import sys

import pytest

CELLS = {
    "mistake": "def look(): return vl.bfs(graph, 'b', pattern='calls (')\nlook()",
    "traced": "def mine(x): return np.sum(x, axis=5)\nvl.trace(mine, np.ones(4, np.float32))",
    "switch": "%env VYRELAB_TRACEBACK=full\n%tb\n%env VYRELAB_TRACEBACK=",
    "name": "def mine(x): return x * scale\nvl.jit(mine)(np.ones(4, np.float32))",
    "method": "def mine(x): return x.summ()\nvl.jit(mine)(np.ones(4, np.float32))",
    "fault": "vyrelab.traversal.query.node_set = None\nvl.bfs(graph, 'a')",
    "device": "def lost(*_): raise vyrelab.errors.DeviceError('It failed.', 'Report it.')\n"
    "vyrelab.traversal.query.node_set = lost\nvl.bfs(graph, 'a')",
}
SCRIPT = f"""
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

shell = InteractiveShell.instance(colors="nocolor", config=Config(HistoryManager=Config(enabled=False)))
shell.run_cell("import numpy as np, vyrelab, vyrelab as vl; graph = vl.CsrGraph.from_edges(['a'], ['b'], ['calls'])")
for cell in {list(CELLS.values())!r}:
    print("=====")
    shell.run_cell(cell)
"""


@pytest.fixture(scope="module")
def printed():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    return dict(zip(CELLS, done.stdout.split("=====")[1:], strict=True))


def test_a_mistake_shows_the_users_frames_the_cause_and_the_fix(printed):
    text = printed["mistake"]
    assert "in look()" in text and "\n    calls (\n           ^\nFix: " in text and "VYRELAB_TRACEBACK" in text
    assert ".py" not in text


@pytest.mark.parametrize("name", ["traced", "name", "method"])
def test_a_frame_of_the_users_between_ours_is_kept(name, printed):
    assert "in mine(x)" in printed[name] and ".py" not in printed[name]


def test_the_switch_shows_the_last_error_in_full(printed):
    assert "trace.py" in printed["switch"]


@pytest.mark.parametrize("name", ["fault", "device"])
def test_what_is_no_mistake_keeps_every_frame(printed, name):
    assert "query.py" in printed[name]
