"""One JupyterLab, one browser and one kernel for every test that asks for `lab`."""

import os
import re
import secrets
import shutil
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.widgets.lab import PATIENCE_SECONDS, WIDE, Lab


@pytest.fixture(scope="package")
def chromium(require):
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    require(path, "no Chromium on PATH")
    return path


@pytest.fixture(scope="package")
def lab_server(chromium, tmp_path_factory):
    home, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    folders = ("JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME", "JUPYTERLAB_SETTINGS", "JUPYTERLAB_WORKSPACES")
    environment = {**os.environ, **{f"{name}_DIR": str(home / name) for name in folders}, "JUPYTER_TOKEN": token}
    notices = home / "JUPYTERLAB_SETTINGS/@jupyterlab/apputils-extension/notification.jupyterlab-settings"
    notices.parent.mkdir(parents=True)
    notices.write_text('{"fetchNews": "false"}')  # or a question about news covers a corner of the notebook
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        # JupyterLab would otherwise ask the internet for news, updates and extensions.
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with open(home / "log", "w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (address := re.search(r"http://127\.0\.0\.1:[1-9]\d*/lab", logged := (home / "log").read_text())):
            assert server.poll() is None and time.monotonic() < deadline, logged
            time.sleep(0.1)
        yield f"{address[0]}?token={token}", home
    finally:
        server.terminate()
        server.wait(PATIENCE_SECONDS)


@pytest.fixture(scope="package")
def opened_lab(chromium, lab_server):
    url, home = lab_server
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    options = {"executable_path": chromium, "ignore_default_args": ["--hide-scrollbars"]}  # they take room
    with sync_playwright() as playwright, playwright.chromium.launch(**options) as browser:
        page = browser.new_page(viewport=WIDE)
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.goto(url)
        page.wait_for_function("window.jupyterapp?.shell.currentWidget")
        page.evaluate("jupyterapp.restored.then(() => null)")
        lab = Lab(page, home)
        lab.open()
        yield lab


@pytest.fixture
def lab(opened_lab):
    """A `Lab` at 1366 x 768, with the file browser open and the default settings."""
    yield opened_lab
    opened_lab.tidy()
