"""Workloads beside torch.compile and jax.jit, all timed alike and all checked.

    python benchmarks/fusion.py [--set all|more|unseen] [--only softmax,chain] [--json FILE]

Data is on the device and the device is warm. A round is 50 calls back to back and one wait; a time is the median of
three rounds. All three compute in true float32, and are checked against the same function in float64, on torch.
Needs torch, jax and a CUDA GPU.
"""

import argparse
import json
import os
import statistics
import time
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX leaves no memory for the others

import jax
import numpy as np
import pandas as pd
import torch
import unseen
from rounds import milliseconds

import vyrelab as vl

CALLS = 50
SETS = {"all": vl.workloads.ALL, "more": vl.workloads.MORE, "unseen": tuple(unseen.SHAPES)}
PEERS = ["compile", "jax"]
Function = Callable[..., Any]


def on_jax(workload: Any) -> Function:
    """The workload's own code, with `np` standing for JAX's."""
    scope = {**workload.__globals__, "np": jax.numpy}
    for name, function in list(scope.items()):
        if isinstance(function, types.FunctionType) and function.__globals__ is workload.__globals__:
            scope[name] = types.FunctionType(function.__code__, scope, name, function.__defaults__)
    return jax.jit(scope[workload.__name__])


def on_torch(workload: Function, backend: str) -> Function:
    torch.compiler.reset()
    return torch.compile(torch.compiler.wrap_numpy(workload), backend=backend, fullgraph=True)


def inputs_of(workload: Function) -> Sequence[Any]:
    if workload not in unseen.SHAPES:
        return vl.workloads.inputs(workload)
    random = np.random.default_rng(0)
    return [random.random(shape, np.float32) for shape in unseen.SHAPES[workload]]


def results(returned: Any) -> tuple[Any, ...]:
    return returned if isinstance(returned, tuple) else (returned,)


def time_and_check(name: str, call: Callable[[], Any], wait: Function, expected: Any) -> dict[str, float]:
    start = time.perf_counter()
    wait(first := call())
    first_call, wrong = time.perf_counter() - start, 0
    for found, right in zip(results(first), results(expected), strict=True):
        found = found if isinstance(found, torch.Tensor) else torch.from_numpy(np.array(found)).to(right.device)
        wrong += int((~torch.isclose(found.double(), right, rtol=1e-4, atol=1e-5 * float(right.abs().max()))).sum())
    return {name: milliseconds(call, wait, CALLS), f"{name}_first_s": first_call, f"{name}_wrong": wrong}


def benchmark(workload: Function, model: vl.Roofline) -> dict[str, Any]:
    hosts, row = inputs_of(workload), {"workload": workload.__name__}
    tensors, arrays = [torch.from_numpy(host).cuda() for host in hosts], [vl.to_device(x, "gpu").wait() for x in hosts]
    expected = on_torch(workload, "eager")(*(tensor.double() for tensor in tensors))
    torch.cuda.empty_cache()
    ours, compiled, jitted = vl.jit(workload), on_torch(workload, "inductor"), on_jax(workload)
    held = jax.block_until_ready(jax.device_put(hosts))
    row |= time_and_check("vyrelab", lambda: ours(*arrays), lambda last: results(last)[0].wait(), expected)
    plan = ours.plan(*arrays)
    kernels = plan.profile(*arrays, samples=9).total_ms
    row |= {"dispatches": plan.dispatch_count, "over_model": kernels / sum(map(model, plan.groups))}
    row |= time_and_check("compile", lambda: compiled(*tensors), lambda _: torch.cuda.synchronize(), expected)
    return row | time_and_check("jax", lambda: jitted(*held), jax.block_until_ready, expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--set", choices=SETS, action="append", help="which workloads; by default, every set")
    parser.add_argument("--only", help="workloads, separated by commas")
    parser.add_argument("--json", type=Path, help="also write the table here")
    options, rows = parser.parse_args(), list[dict[str, Any]]()
    jax.config.update("jax_default_matmul_precision", "highest")
    device, model = vl.device("gpu"), vl.Roofline.calibrate("gpu")
    print(f"{device}, driver {device.driver}; torch {torch.__version__}, JAX {jax.__version__}; {model}")
    for name in options.set or SETS:
        for workload in SETS[name]:
            if not options.only or workload.__name__ in options.only.split(","):
                rows.append({"set": name} | benchmark(workload, model))
                print(*(f"{each:.3g}" if isinstance(each, float) else each for each in rows[-1].values()), flush=True)
                if options.json:
                    options.json.write_text(json.dumps(rows, indent=1))
    table = pd.DataFrame(rows).set_index(["set", "workload"])
    table["over_faster"] = table.vyrelab / table[PEERS].min(axis=1)
    print(table.round(3).to_string())
    means = table[["vyrelab", *PEERS, "over_faster"]].groupby("set").agg(statistics.geometric_mean)
    print(f"Geometric means:\n{means.round(3)}")
    ratios = table.over_faster
    print(f"Over the faster peer: {statistics.geometric_mean(ratios):.3f} in all, and at worst {ratios.max():.3f}")
    if table.filter(like="_wrong").any(axis=None):
        raise SystemExit("Some results were wrong: see the table.")


if __name__ == "__main__":
    main()
