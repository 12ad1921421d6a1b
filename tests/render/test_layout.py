import os
import sys

import numpy as np
import pytest

import vyrelab as vl
from tests.render.specimens import specimens
from tests.render.test_views import Read, shown
from vyrelab.render import layout_process
from vyrelab.render.layout import laid_out
from vyrelab.render.layout_process import wheel_libraries


@pytest.mark.skipif(not wheel_libraries(), reason="only the Linux wheel has this fault")
def test_the_picture_is_the_same_on_a_machine_without_glib(tmp_path, monkeypatch):
    plan = vl.plan_fusion(vl.trace(vl.workloads.softmax, np.ones((4, 100), np.float32)), "vyre")
    usual = plan.to_svg()
    (tmp_path / "libglib-2.0.so.0").write_text("not a library")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    laid_out.cache_clear()
    assert plan.to_svg() == usual
    assert "max_0 f32[4, 1]" in Read(shown(plan.to_graphviz())).drawn


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """An empty folder that is the whole PATH, on a machine where pygraphviz cannot be imported."""
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['pygraphviz'] = None")
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PATH", str(folder))
    laid_out.cache_clear()
    yield folder
    laid_out.cache_clear()


def test_with_no_graphviz_every_view_shows_and_a_note_gives_the_fix(bare):
    views = {name: Read(shown(subject)) for name, subject in specimens().items()}
    assert all(view.text and not view.drawn for view in views.values())
    plan = specimens()["plan"]
    explorer = vl.widgets.FusionExplorer(plan.graph)
    for view in (
        views["plan"],
        views["group"],
        views["program graph"],
        Read(shown(plan.to_graphviz())),
        Read(shown(explorer)),
    ):
        assert "put its `dot` on PATH" in view.text
    assert "MKL004_MULTIPLE_CONSUMERS" in views["plan"].text and plan.to_dot().startswith("digraph")
    with pytest.raises(vl.VyrelabError, match="no `dot` on PATH, and no pygraphviz"):
        plan.to_svg()


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for dot is a script")
def test_with_no_pygraphviz_a_system_dot_lays_the_picture_out(request):
    plan = specimens()["plan"]
    usual, dot = plan.to_svg(), request.getfixturevalue("bare") / "dot"
    dot.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I "{layout_process.__file__}" "${{1#-T}}"')
    with pytest.raises(vl.VyrelabError, match="no `dot` on PATH"):
        plan.to_svg()
    dot.chmod(0o755)
    assert plan.to_svg() == usual

    dot.write_text("not a program")
    assert "did not start" in Read(shown(plan.to_graphviz())).text
