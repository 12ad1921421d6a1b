"""The eight workloads beside torch eager, torch.compile and jax.jit, all timed alike and all checked.

    python benchmarks/fusion.py [--only softmax,chain] [--no-compilers] [--json FILE]

Data is on the device and the device is warm. A round is 50 calls back to back and one wait; a time is the median of
five rounds. Results are checked against the same function in float64, on torch. Needs torch, jax and a CUDA GPU.
"""

import argparse
import json
import statistics
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import vyrelab as vl

CALLS, ROUNDS, WARM_UP_SECONDS = 50, 5, 0.4
TORCH_AS_NUMPY = types.ModuleType("torch_as_numpy")
vars(TORCH_AS_NUMPY).update(
    {name: getattr(torch, name) for name in ("exp", "sin", "cos", "tanh", "abs", "where", "sqrt", "log")},
    maximum=torch.clamp_min,
)


def rebound(workload: Any, library: Any) -> Callable[..., Any]:
    """The workload's own code, with `np` standing for another library."""
    if library is TORCH_AS_NUMPY and workload is vl.workloads.softmax:
        return torch_softmax
    scope = {**workload.__globals__, "np": library}
    for name, function in list(scope.items()):
        if isinstance(function, types.FunctionType) and function.__globals__ is workload.__globals__:
            scope[name] = types.FunctionType(function.__code__, scope, name, function.__defaults__)
    return scope[workload.__name__]


def torch_softmax(x: Any) -> Any:
    """torch's `max` also returns the positions."""
    e = torch.exp(x - x.amax(-1, keepdim=True))
    return e / e.sum(-1, keepdim=True)


def results(returned: Any) -> tuple[Any, ...]:
    return returned if isinstance(returned, tuple) else (returned,)


def milliseconds(call: Callable[[], Any], wait: Callable[[Any], Any]) -> float:
    def one_round() -> float:
        start = time.perf_counter()
        for _ in range(CALLS):
            last = call()
        wait(last)
        return (time.perf_counter() - start) / CALLS * 1e3

    deadline = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < deadline:
        one_round()
    return statistics.median(one_round() for _ in range(ROUNDS))


def time_and_check(name: str, call: Callable[[], Any], wait: Callable[[Any], Any], expected: Any) -> dict[str, float]:
    start = time.perf_counter()
    wait(first := call())
    first_call = time.perf_counter() - start
    wrong = 0
    for found, right in zip(results(first), results(expected), strict=True):
        found = found if isinstance(found, torch.Tensor) else torch.from_numpy(np.array(found)).cuda()
        wrong += int((~torch.isclose(found.double(), right, rtol=1e-4, atol=1e-5)).sum())
    return {name: milliseconds(call, wait), f"{name}_first_s": first_call, f"{name}_wrong": wrong}


def wait_for_torch(_: Any) -> None:
    torch.cuda.synchronize()


def copy_gb_per_s() -> float:
    source = torch.rand(2**27, device="cuda")
    target = torch.empty_like(source)
    return 2 * source.nbytes / milliseconds(lambda: target.copy_(source), wait_for_torch) / 1e6


def benchmark(workload: Any, compilers: bool, rate: float) -> dict[str, Any]:
    shape, ranges = vl.workloads._INPUTS[workload]
    tensors = [torch.rand(shape, device="cuda") * (high - low) + low for low, high in ranges]
    hosts = [tensor.cpu().numpy() for tensor in tensors]
    arrays = [vl.to_device(host, "gpu").wait() for host in hosts]
    eager, ours = rebound(workload, TORCH_AS_NUMPY), vl.jit(workload)
    expected = eager(*(tensor.double() for tensor in tensors))
    moved = 4 * sum(each.numel() for each in (*tensors, *results(expected)))
    row = {"workload": workload.__name__, "copy": moved / rate / 1e6}
    row |= time_and_check("vyrelab", lambda: ours(*arrays), lambda last: results(last)[0].wait(), expected)
    row["dispatches"] = ours.plan(*arrays).dispatch_count
    if compilers:
        import jax

        compiled, jitted, on_jax = torch.compile(eager), jax.jit(rebound(workload, jax.numpy)), jax.device_put(hosts)
        jax.block_until_ready(on_jax)
        row |= time_and_check("eager", lambda: eager(*tensors), wait_for_torch, expected)
        row |= time_and_check("compile", lambda: compiled(*tensors), wait_for_torch, expected)
        row |= time_and_check("jax", lambda: jitted(*on_jax), jax.block_until_ready, expected)
    return row


def small_layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    """So small that the call is the cost."""
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5) * gain + bias


def small_call() -> dict[str, float]:
    """Each in turn, three times over, as the host's speed drifts."""
    import jax

    random = np.random.default_rng(0)
    hosts = [random.random(shape, np.float32) for shape in ((128, 768), (768,), (768,))]
    tensors, on_jax = [torch.from_numpy(host).cuda() for host in hosts], jax.device_put(hosts)
    arrays = [vl.to_device(host, "gpu") for host in hosts]
    expected = torch.from_numpy(small_layer_norm(*(host.astype(np.float64) for host in hosts))).cuda()
    compiled = torch.compile(rebound(small_layer_norm, TORCH_AS_NUMPY))
    ours, jitted = vl.jit(small_layer_norm), jax.jit(rebound(small_layer_norm, jax.numpy))
    calls = {
        "vyrelab": (lambda: ours(*arrays), lambda last: last.wait()),
        "compile": (lambda: compiled(*tensors), wait_for_torch),
        "jax": (lambda: jitted(*on_jax), jax.block_until_ready),
    }
    turns = [{name: time_and_check(name, *call, expected) for name, call in calls.items()} for _ in range(3)]
    if any(turn[name][f"{name}_wrong"] for turn in turns for name in calls):
        raise SystemExit("small_layer_norm was wrong.")
    return {name: round(statistics.median(turn[name][name] for turn in turns), 4) for name in calls}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", help="workloads, separated by commas")
    parser.add_argument("--no-compilers", action="store_true", help="compare with torch's copy alone")
    parser.add_argument("--json", type=Path, help="also write the table here")
    options = parser.parse_args()
    torch.manual_seed(0)
    rate = copy_gb_per_s()
    print(f"{vl.device('gpu')}, driver {vl.device('gpu').driver}; torch {torch.__version__} copies at {rate:.0f} GB/s")
    rows = []
    for workload in vl.workloads.ALL:
        if not options.only or workload.__name__ in options.only.split(","):
            rows.append(benchmark(workload, not options.no_compilers, rate))
            print(rows[-1], flush=True)
            torch.cuda.empty_cache()
    table = pd.DataFrame(rows).set_index("workload")
    table["over_copy"] = table.vyrelab / table["copy"]
    if not options.no_compilers:
        table["over_best_compiler"] = table.vyrelab / table[["compile", "jax"]].min(axis=1)
        means = {peer: statistics.geometric_mean(table[peer]) for peer in ("vyrelab", "eager", "compile", "jax")}
        print("Geometric means, ms:", {peer: round(mean, 4) for peer, mean in means.items()})
        print("small_layer_norm, ms:", small_call())
    print(table.round(3).to_string())
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))
    if table.filter(like="_wrong").any(axis=None):
        raise SystemExit("Some results were wrong: see the table.")


if __name__ == "__main__":
    main()
