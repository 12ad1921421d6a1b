import functools
import os

import pytest
from hypothesis import settings

from vyrelab.runtime.devices import REFERENCE, device

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the differential tests and fuzzers at length")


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
