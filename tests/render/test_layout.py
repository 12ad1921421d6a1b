import numpy as np
import pytest

import vyrelab as vl
from vyrelab.render.layout import laid_out
from vyrelab.render.layout_process import wheel_libraries


@pytest.mark.skipif(not wheel_libraries().is_dir(), reason="only the Linux wheel has this fault")
def test_the_picture_is_the_same_on_a_machine_without_glib(tmp_path, monkeypatch):
    plan = vl.plan_fusion(vl.trace(vl.workloads.softmax, np.ones((4, 100), np.float32)), "vyre")
    usual = plan.to_svg()
    (tmp_path / "libglib-2.0.so.0").write_text("not a library")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    laid_out.cache_clear()
    assert plan.to_svg() == usual
