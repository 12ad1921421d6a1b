"""What vyrelab itself costs: a cached call beside a bare wgpu submit, planning large graphs, and reduction shapes.

python benchmarks/overheads.py [call] [planning] [shapes]
"""

import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import vyrelab as vl
from vyrelab.runtime.opening import backend_of

BARE = """
@group(0) @binding(0) var<storage, read_write> data: array<f32>;
@compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3u) { data[id.x] += 1.0; }"""


def per_call_ms(call: Callable[[], Any], wait: Callable[[], Any]) -> float:
    rounds = []
    for _ in range(15):
        start = time.perf_counter()
        for _ in range(200):
            call()
        wait()
        rounds.append((time.perf_counter() - start) / 200 * 1e3)
    return statistics.median(rounds)


def alone_ms(call: Callable[[], Any], wait: Callable[[], Any]) -> float:
    """The time for a call to return when the device is idle, so that it shares its submission with no other."""
    times = []
    for _ in range(500):
        wait()
        start = time.perf_counter()
        call()
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times)


def call() -> None:
    gpu = backend_of(vl.device())
    device = gpu.queue.handle
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": device.create_shader_module(code=BARE)})
    entry = {"binding": 0, "resource": {"buffer": device.create_buffer(size=4096, usage="STORAGE")}}
    bindings = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=[entry])

    def bare() -> None:
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, bindings)
        compute.dispatch_workgroups(4)
        compute.end()
        device.queue.submit([encoder.finish()])

    floor, floor_alone = per_call_ms(bare, gpu.wait), alone_ms(bare, gpu.wait)
    print(f"bare wgpu submit on {vl.device()}: {floor:.3f} ms in a burst, {floor_alone:.3f} ms alone")
    for workload in (vl.workloads.chain, vl.workloads.black_scholes, vl.workloads.adam):
        hosts, fast = vl.workloads.inputs(workload, 1024), vl.jit(workload)
        arrays = [vl.to_device(host) for host in hosts]
        np.testing.assert_allclose(np.asarray(fast(*arrays)), workload(*hosts), rtol=1e-4, atol=1e-5)
        ms = per_call_ms(lambda: fast(*arrays), gpu.wait)  # noqa: B023 (called before the loop moves on)
        alone = alone_ms(lambda: fast(*arrays), gpu.wait)  # noqa: B023
        print(f"{workload.__name__}: {ms - floor:+.3f} ms in a burst, {alone - floor_alone:+.3f} ms alone")


def chain(x: Any, nodes: int) -> Any:
    for _ in range(nodes // 2):
        x = np.tanh(x) + 1
    return x


def softmaxes(x: Any, nodes: int) -> Any:
    for _ in range(nodes // 5):
        x = vl.workloads.softmax(x)
    return x


def skips(x: Any, nodes: int) -> Any:
    """Like a backward pass: each value is needed again, in reverse order."""
    kept = [x]
    for k in range(nodes // 2):
        kept.append(np.cumsum(kept[-1], axis=0) if k % 10 == 0 else np.sin(kept[-1]))
    x = kept.pop()
    for value in reversed(kept):
        x = x * value
    return x


def layers(x: Any, nodes: int) -> Any:
    weights = x[:, :64]
    for _ in range(nodes // 3):
        x = np.tanh(x[:, :64] @ weights) + weights
    return x


def recurrence(x: Any, nodes: int) -> Any:
    out = np.zeros_like(x)
    for k in range(nodes // 3):
        out[(k + 1) % 64] = out[k % 64] * 0.9 + x[0]
    return out


def planning() -> None:
    for shape in (chain, softmaxes, skips, layers, recurrence):
        for rules in ("extended", "vyre"):
            seconds = []
            for nodes in (1000, 10_000):
                graph = vl.trace(shape, np.ones((64, 256), np.float32), nodes)
                start = time.perf_counter()
                vl.plan_fusion(graph, rules)
                seconds.append(time.perf_counter() - start)
            print(
                f"planning {shape.__name__}, {rules}: 1,000 nodes {seconds[0]:.2f} s, 10,000 nodes {seconds[1]:.2f} s"
            )


def shapes() -> None:
    count = 1 << (27 if vl.device().kind == "gpu" else 22)
    host = np.random.default_rng(0).random(count, np.float32)
    cases: dict[str, Callable[[Any], Any]] = {"sum of everything": lambda x: x.sum()}
    for width in (2, 8, 32, 256, 4096, 65536, 1 << 22):
        cases[f"rows of {width}"] = lambda x, width=width: x.reshape(-1, width).sum(1)
    for width in (2, 128, 4096, 1 << 20):
        cases[f"{width} columns"] = lambda x, width=width: x.reshape(-1, width).sum(0)
    cases["rows of 1001"] = lambda x: x[: count // 1001 * 1001].reshape(-1, 1001).sum(1)
    cases["cumsum"] = np.cumsum
    edge = 4096 if count > 1 << 22 else 256
    cases[f"matmul {edge}"] = lambda x: x[: edge**2].reshape(edge, edge) @ x[-(edge**2) :].reshape(edge, edge)
    array, exact = vl.to_device(host), host.astype(np.float64)
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda case: case(exact), cases.values()))
    for (name, case), right in zip(cases.items(), answers, strict=True):
        fast = vl.jit(case)
        error = np.abs(np.asarray(fast(array)) - right) / np.maximum(right, 1e-3)
        assert error.max() < 1e-4, name
        row = fast.plan(array).profile(array, samples=9).to_frame().iloc[0]
        print(f"{name}: {row.device_ms:.3f} ms, {row.gb_per_s:.0f} GB/s, largest relative error {error.max():.1e}")


if __name__ == "__main__":
    for part in (call, planning, shapes):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
