import re
import subprocess
import sys

import pytest

import vyrelab as vl
from vyrelab import demo
from vyrelab.cli import main
from vyrelab.codegen import library
from vyrelab.fusion.verification import Verification
from vyrelab.runtime import devices

FLIGHTS = "1;air;2\n2;sea;3\n1;air;4\n4;air;5\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "_SOFTMAX_SHAPES", dict.fromkeys(demo._SOFTMAX_SHAPES, (8, 512)))
    (tmp_path / "flights.csv").write_text(FLIGHTS)
    return tmp_path


@pytest.fixture
def no_adapter(monkeypatch):
    monkeypatch.setattr(devices, "_adapters", lambda _: ())
    monkeypatch.delenv("VYRELAB_DEVICE", raising=False)


def test_the_demo_needs_no_adapter(no_adapter, folder, capsys):
    assert main(["demo"]) == 0
    printed, page = capsys.readouterr().out, (folder / "vyrelab-demo.html").read_text("utf-8")
    reached = vl.bfs(vl.samples.stdlib_graph(), "os.system", direction="in").reached_count
    for text in printed, page:
        assert all(part in text for part in ("MKL004_MULTIPLE_CONSUMERS", "CPU time on reference", f"{reached:,} "))
        assert "GPU time on" not in text
    assert page.count("src=") == page.count('src="data:') > 0


def test_the_demo_takes_columns_a_start_and_kinds(device, folder, capsys):
    options = f"--source 0 --kind 1 --target 2 --from 1 --allow air -o out.html --device {vl.devices().index(device)}"
    assert main(["demo", "flights.csv", *options.split()]) == 0
    assert "4 nodes reached, to a depth of 2\n  The farthest: 1 -> 4 -> 5\n" in capsys.readouterr().out
    assert (folder / "out.html").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.csv", "There is no file 'missing.csv'"),
        ("flights.csv --source 0 --target 9", "9"),
        ("flights.csv --source 0 --target 2 --from nobody", "has no 'nobody'"),
        ("flights.csv --source 0 --target 2 --allow air", "--kind"),
        ("flights.csv --source 0 --target 2 -o flights.csv", "would replace the graph's file"),
        ("flights.csv --source 0 --target 2 -o nowhere/out.html", "Cannot write"),
        ("--source 0", "none was given"),
        ("--device quantum", "No device matches"),
    ],
)
def test_a_mistake_gives_a_cause_and_a_fix_and_changes_nothing(arguments, cause, no_adapter, folder, capsys):
    assert main(["demo", *arguments.split()]) == 1
    printed = capsys.readouterr()
    assert printed.err.startswith("error: ") and cause in printed.err and "\nFix: " in printed.err
    assert [path.read_text() for path in folder.iterdir()] == [FLIGHTS]


def test_a_wrong_result_fails_the_demo(no_adapter, monkeypatch, capsys):
    monkeypatch.setattr(Verification, "ok", False)
    assert main(["demo", "flights.csv", "--source", "0", "--target", "2"]) == 1
    assert "DIFFERS" in capsys.readouterr().out


def test_devices_says_how_to_get_one(no_adapter, capsys):
    assert main(["devices"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("0  reference") and devices.HOW_TO_GET_AN_ADAPTER in printed


def test_the_package_runs_as_a_module():
    run = subprocess.run([sys.executable, "-m", "vyrelab", "devices"], capture_output=True, text=True, check=True)
    assert all(str(device) in run.stdout for device in vl.devices())


def test_a_closed_pipe_ends_it_quietly():
    command = [sys.executable, "-m", "vyrelab", "demo", "--device", "reference"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_closed_pipe_ends_it_quietly_on_windows():
    script = """
import errno, sys, vyrelab.cli as cli
def closed(_): raise OSError(errno.EINVAL, "Invalid argument")
cli._devices = closed
sys.exit(cli.main(["devices"]))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.stderr, done.returncode) == (b"", 141)


def test_check_passes_and_describes_the_adapter(adapter, capsys):
    assert main(["check"]) == 0
    report = capsys.readouterr().out
    assert adapter.name in report and "search: narrow" in report and "FAILED" not in report


def test_check_reports_wrong_values_and_skipped_work(adapter, drop, monkeypatch, capsys):
    """On an adapter whose logarithm of zero is finite, and which skips one of BFS's kernels."""
    functions = library.functions()
    wrong = functions["log_f32"]._replace(text="fn log_f32(x: f32) -> f32 { return log(max(x, 1e-30)); }")
    monkeypatch.setattr(library, "functions", lambda: functions | {"log_f32": wrong})
    with drop("push"):
        assert main(["check"]) == 1
    report = capsys.readouterr().out
    assert re.search(r"logarithms +FAILED\n +log: .* wrong; at \[0\. 0\.\], -\d\d.* for -inf", report)
    assert re.search(r"search: push +FAILED\n +DeviceError: .* skipped work", report)


def test_check_needs_an_adapter(capsys):
    assert main(["check", "--device", "reference"]) == 1
    assert "mesa-vulkan-drivers" in capsys.readouterr().err


def test_the_report_says_how_it_was_made(no_adapter, folder):
    (folder / "my <edges>.csv").write_text("source,target\na,b\n")
    assert main(["demo", "my <edges>.csv", "--from", "a"]) == 0
    page = (folder / "vyrelab-demo.html").read_text("utf-8")
    assert "vyrelab demo &#39;my &lt;edges&gt;.csv&#39; --from a" in page and ">my &lt;edges&gt;.csv<" in page
    assert f"vyrelab {vl.__version__}" in page
