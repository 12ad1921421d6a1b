import functools
import hashlib
import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

from vyrelab.runtime.devices import REFERENCE, device

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the differential tests and fuzzers at length")
    parser.addoption("--shaders", type=Path, metavar="FOLDER", help="save every shader that the tests compile")


@functools.cache
def _adapter():
    return device()


def require(condition, reason):
    """Skip where a tool is missing, except in CI, where a skip would hide that nothing ran."""
    if not condition:
        (pytest.fail if os.environ.get("VYRELAB_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(name="require", scope="session")
def require_fixture():
    return require


@pytest.fixture(scope="session")
def adapter():
    """The default device, which must be a real adapter."""
    require(_adapter().kind != "reference", "no wgpu adapter")
    return _adapter()


@pytest.fixture(name="device", scope="session", params=["reference", "adapter"])
def each_device(request):
    return REFERENCE if request.param == "reference" else request.getfixturevalue("adapter")


@pytest.fixture(scope="session")
def long(request):
    return request.config.getoption("--long")


@pytest.fixture(scope="session", autouse=True)
def _save_shaders(request):
    """For another compiler to judge. Those that wgpu rejects are left out, as only a test that means to makes one."""
    if (folder := request.config.getoption("--shaders")) is None:
        yield
        return
    from vyrelab.runtime.gpu import Gpu

    def saving(gpu, shader, immediates):
        pipeline = compile_shader(gpu, shader, immediates)
        (folder / f"{hashlib.sha1(shader.text.encode()).hexdigest()}.wgsl").write_text(shader.text, encoding="utf-8")
        return pipeline

    compile_shader = Gpu._compile
    folder.mkdir(parents=True, exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Gpu, "_compile", saving)
        yield


@pytest.fixture
def drop():
    """A context in which the driver silently skips the dispatches of these names, as Metal can."""
    from vyrelab.runtime import queue

    @contextmanager
    def dropping(*names):
        record = queue._record_pass

        def without(encoder, dispatches, descriptor):
            record(encoder, [each for each in dispatches if each.name not in names], descriptor)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(queue, "_record_pass", without)
            yield

    return dropping
