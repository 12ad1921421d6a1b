"""Whatever goes wrong, the process lives and the next call works."""

import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import wgpu

import vyrelab as vl
from vyrelab.errors import DeviceError
from vyrelab.runtime import queue
from vyrelab.runtime.opening import backend_of
from vyrelab.runtime.queue import SHARED_COPY_BYTES, TRANSFER_BYTES
from vyrelab.runtime.schedule import Shader

X = np.random.default_rng(0).random((64, 300), np.float32)


def assert_works(device, x=X):
    np.testing.assert_allclose(vl.jit(vl.workloads.softmax, device=device)(x), vl.workloads.softmax(x), rtol=1e-4)


INTERRUPTED = """
import faulthandler, random, signal, time, numpy as np, vyrelab as vl
x = np.random.default_rng(0).random((256, 1024), np.float32)
fast, right = vl.jit(vl.workloads.softmax), vl.workloads.softmax(x)
latest = fast(resident := vl.to_device(x))
fast(x), fast.profile(x), random.seed(0)
signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
faulthandler.dump_traceback_later(60, exit=True)
for _ in range(100):
    end = time.monotonic() + 0.2
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-4 + random.random() * 0.03)
        while time.monotonic() < end:  # an interrupt that lands in a destructor is lost
            fast(x)
            for _ in range(5):
                latest = fast(resident)
    except KeyboardInterrupt:
        pass
    np.testing.assert_allclose([np.asarray(latest), fast(x)], [right, right], rtol=1e-4)
print("alive")
"""


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_interrupts(adapter):
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED],
        capture_output=True,
        text=True,
        timeout=300,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert done.stdout == "alive\n", done.stderr


@pytest.mark.parametrize("length", [SHARED_COPY_BYTES - 1, SHARED_COPY_BYTES + 3, TRANSFER_BYTES + 5_000_001])
def test_long_downloads_are_whole(adapter, length):
    sent = np.random.default_rng(0).integers(256, size=length, dtype=np.uint8)
    assert np.array_equal(vl.to_device(sent, adapter), sent)


def test_a_download_whose_threads_fail_leaves_the_next_one_right(adapter, monkeypatch):
    sent = np.arange(SHARED_COPY_BYTES, dtype=np.int32)
    array, started = vl.to_device(sent, adapter), []

    def start_one(function, targets, sources):
        started.append((targets[0], sources[0]))
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="new thread"):
        patch.setattr(queue._COPIERS, "map", start_one)
        np.asarray(array)
    gc.collect()
    assert np.array_equal(vl.to_device(-sent, adapter), -sent)
    assert np.array_equal(started[0][1].view(np.int32), sent[: len(sent) // 4])  # a late thread still finds its source
    assert np.array_equal(array, sent)


def test_a_failed_shader(adapter):
    with pytest.raises(RuntimeError, match="failed to compile") as caught:
        backend_of(adapter).pipeline(Shader("fn main( {", "w"))
    assert isinstance(caught.value, vl.VyrelabError)
    assert_works(adapter)


def test_running_out_of_device_memory(adapter, monkeypatch):
    def refuse(**_):
        raise wgpu.GPUOutOfMemoryError("Not enough memory left.")

    with monkeypatch.context() as patch:
        backend_of(adapter).wait()
        patch.setattr(backend_of(adapter).queue.handle, "create_buffer", refuse)
        with pytest.raises(MemoryError, match="too little memory"):
            vl.to_device(np.ones(123_457, np.float32), adapter)
    assert_works(adapter)


def test_a_released_array(device):
    array = vl.to_device(X, device)
    result = vl.jit(np.negative)(array)
    array.release()
    for use in (np.asarray, vl.jit(np.negative)):
        with pytest.raises(RuntimeError, match="released"):
            use(array)
    assert_works(device)
    np.testing.assert_array_equal(np.asarray(result), -X)


def test_threads_share_a_device(device):
    fast = vl.jit(lambda x: (x * 2).cumsum(1).max(0), device=device, rules="none")

    def work(k):
        x = X[: 8 + k % 3] + k
        np.testing.assert_allclose(fast(x), (x * 2).cumsum(1).max(0), rtol=1e-4)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(200)))


def test_a_burst_of_calls_shares_submissions_and_keeps_its_order(adapter, monkeypatch):
    monkeypatch.setattr("vyrelab.runtime.backlog.BURST_SECONDS", 0.5)
    step, kept = vl.jit(lambda n, by: n * 3 + by), []
    one = n = vl.to_device(np.ones(8, np.uint32), adapter)
    step(n, one).wait()
    submissions, submit = [], backend_of(adapter).queue._finish
    monkeypatch.setattr(backend_of(adapter).queue, "_finish", lambda encoder: submissions.append(submit(encoder)))
    for k in range(100):
        n = step(n, one)
        if k % 40 == 39:  # an upload may be given the very buffer that a waiting call reads
            kept.append((n, vl.to_device(np.full(8, k, np.uint32), adapter)))
    assert 0 < len(submissions) < 30
    for array, calls in [(n, 100), (kept[0][0], 40), (kept[1][0], 80)]:
        assert np.asarray(array).tolist() == [(3 ** (calls + 1) - 1) // 2 % 2**32] * 8
    assert [np.asarray(upload)[0] for _, upload in kept] == [39, 79]


def test_a_failed_submission_spoils_its_own_results_only(adapter, monkeypatch):
    def fail(_commands):
        raise DeviceError("It failed.", "Try again.")

    monkeypatch.setattr("vyrelab.runtime.backlog.BURST_SECONDS", 0.5)
    fast, array = vl.jit(np.negative), vl.to_device(X, adapter)
    fast(array).wait()
    fine, spoilt = fast(array), fast(array)
    with monkeypatch.context() as patch:
        patch.setattr(backend_of(adapter)._backlog, "_submit", fail)
        np.testing.assert_array_equal(np.asarray(fine), -X)
    for result in (spoilt, fast(spoilt)):
        with pytest.raises(RuntimeError, match="It failed"):
            np.asarray(result)
    assert_works(adapter)


def _in_child(device, array, answers):
    for call in (lambda: assert_works(device), lambda: np.asarray(array), lambda: assert_works("reference")):
        try:
            answers.put(call())
        except vl.VyrelabError as error:
            answers.put(error.cause)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_error_not_a_hang(adapter):
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=_in_child, args=(adapter, vl.to_device(X, adapter), answers), daemon=True)
    child.start()
    first, second, third = (answers.get(timeout=60) for _ in range(3))
    child.join(60)
    assert ("forked" in first, "forked" in second, third, child.exitcode) == (True, True, None, 0)
    assert_works(adapter)


def test_a_thousand_reruns_of_a_cell_leave_memory_flat(adapter):
    def rerun(times):
        for _ in range(times):
            vl.jit(lambda x: x * X[0] + 1, device=adapter)(X)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], backend_of(adapter).allocated_bytes

    vl.clear_caches()
    rerun(600)
    tracemalloc.start()
    try:
        (host, device), (host_later, device_later) = rerun(100), rerun(300)
    finally:
        tracemalloc.stop()
    assert host_later - host < 200_000
    assert device_later == device


def test_devices_are_chosen_by_kind_name_position_or_variable(adapter, monkeypatch):
    assert vl.device(adapter.kind.upper()).kind == adapter.kind
    assert vl.device(adapter.name[:6]).name.startswith(adapter.name[:6])
    assert vl.device(len(vl.devices()) - 1).kind == "reference"
    monkeypatch.setenv("VYRELAB_DEVICE", "reference")
    assert vl.device().kind == "reference"
    with pytest.raises(vl.VyrelabError, match="mesa-vulkan-drivers"):
        vl.device("abacus")


def test_listing_adapters_after_pygraphviz_is_loaded(adapter, require):
    require(not subprocess.run([sys.executable, "-c", "import pygraphviz"]).returncode, "pygraphviz needs GLib and X11")
    script = "import pygraphviz, vyrelab as vl; print(len(vl.devices()) > 1)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "True\n")


@pytest.mark.parametrize(
    "use", [np.asarray, lambda array: vl.jit(np.negative)(array).wait(), lambda _: vl.bfs(vl.grid_graph(2, 2), 0)]
)
def test_a_lost_device_is_an_error_and_the_next_call_opens_it_afresh(adapter, use):
    fast, array = vl.jit(lambda x: x + X[0]), vl.to_device(X, adapter)
    fast(array).wait()
    backend_of(adapter).queue.handle.destroy()
    with pytest.raises(RuntimeError, match="device was lost"):
        use(array)
    np.testing.assert_array_equal(np.asarray(fast(vl.to_device(X, adapter))), X + X[0])
    assert vl.bfs(vl.grid_graph(2, 2), 0, device=adapter).depth == 2
    for stale in (np.asarray, fast):
        with pytest.raises(RuntimeError, match="device was lost"):
            stale(array)


def test_uploads_that_nothing_reads_leave_memory_flat(adapter):
    array, process = np.ones(1 << 22, np.float32), psutil.Process()
    vl.to_device(array, adapter).wait()
    before = process.memory_info().rss
    for _ in range(30):
        vl.to_device(array, adapter).release()
    assert process.memory_info().rss - before < 10 * array.nbytes


def test_lost_devices_leave_no_threads(adapter):
    vl.to_device(X, adapter)
    before = {thread for thread in threading.enumerate() if thread.name == "vyrelab-backlog"}
    backend_of(adapter).queue.handle.destroy()
    with pytest.raises(RuntimeError, match="device was lost"):
        vl.to_device(X, adapter).wait()
    vl.to_device(X, adapter)
    for thread in before:
        thread.join(timeout=0.5)
    assert sum(not thread.is_alive() for thread in before) == 1


def test_an_unpickled_device_can_be_used(adapter):
    graph = vl.grid_graph(2, 2)
    copied = pickle.loads(pickle.dumps(vl.bfs(graph, 0, device=adapter))).device
    assert str(vl.bfs(graph, 0, device=copied).device) == str(adapter)


@pytest.mark.parametrize(
    ("start", "wait"),
    [
        ("threading.Thread(target=late).start()", "threading.main_thread().join()"),
        ("ThreadPoolExecutor(1).submit(late)", "while not concurrent.futures.thread._shutdown: time.sleep(0.01)"),
    ],
    ids=["thread", "pool"],
)
def test_work_that_outlives_the_script_can_compile_and_download(adapter, start, wait):
    script = f"""
import concurrent.futures, threading, time, numpy as np, vyrelab as vl
from concurrent.futures import ThreadPoolExecutor
graph = vl.grid_graph(2, 2)
vl.bfs_batch(graph, [0], device="reference")
def late():
    {wait}
    print(vl.bfs(graph, 0).depth, np.asarray(vl.to_device(np.ones(2_000_000, np.int32))).sum())
vl.to_device([1])
{start}
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "2 2000000\n"
