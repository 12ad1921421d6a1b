"""`vyrelab check`: one adapter against the reference, on edge values, each kind of kernel and each BFS strategy."""

import platform
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import vyrelab as vl
from vyrelab import lang as k
from vyrelab.comparison import versions
from vyrelab.errors import DeviceError
from vyrelab.ir.types import BY_NUMPY_TYPE
from vyrelab.runtime.adapters import HOW_TO_GET_AN_ADAPTER
from vyrelab.runtime.devices import Device, adapter_or_none, lacked_type
from vyrelab.traversal.query import STRATEGIES

Trial = Callable[[Device], dict[str, Any]]  # gives arrays by name, which must be the same on any device

_SIZES = np.array([0, 1e-30, 0.3, 1, 2.5, 3, 33, 88, 100, 2**24, 1e20, 4e37, np.inf, np.nan], np.float32)
_FLOATS = np.concatenate([_SIZES, -_SIZES])
_INTEGERS = np.array([0, 1, -1, 2, 7, -8, 31, 32, 2**31 - 1, -(2**31)], np.int32)
_EDGE_VALUES: dict[str, tuple[str, Any]] = {  # NumPy's functions by name, and the values that they are tried on
    "roots and powers": ("sqrt cbrt exp exp2 expm1 power hypot", _FLOATS),
    "logarithms": ("log log2 log10 log1p", _FLOATS),
    "trigonometry": ("sin cos arcsin arccos arctan arctan2", _FLOATS),
    "hyperbolic functions": ("sinh cosh tanh arcsinh arccosh arctanh", _FLOATS),
    "rounding and division": ("floor ceil trunc rint sign divide fmod remainder nan_to_num", _FLOATS),
    "arithmetic and order": ("add subtract multiply minimum maximum less equal not_equal isnan", _FLOATS),
    "integers": ("multiply floor_divide remainder absolute left_shift right_shift", _INTEGERS),
    "8-bit integers": ("add multiply floor_divide remainder absolute right_shift", _INTEGERS.astype(np.int8)),
    "64-bit integers": ("add multiply floor_divide remainder less left_shift", _INTEGERS * np.int64(2**31 + 1)),
    "float16": ("add multiply divide sqrt exp", np.array([0, -0.3, 1, 2.5, 300, 6e4, np.inf, np.nan], "f2")),
    "float64": ("add divide remainder sqrt exp log sin tanh power arctan2", _FLOATS.astype(np.float64)),
}


@vl.kernel
def _tile_sums(x: k.Read[k.u32], bins: k.Write[k.u32]) -> None:
    tile = k.workgroup_array(k.u32, 64)
    tile[k.local_id()] = x[k.invocation_id()]
    k.barrier()
    k.atomic_add(bins, tile[63 - k.local_id()] % 16, k.local_id())


@vl.kernel
def _mixing(x: k.ReadWrite[k.u32]) -> None:
    for step in range(3):
        other = x[len(x) - 1 - k.invocation_id()]
        k.grid_barrier()
        x[k.invocation_id()] += other * step
        k.grid_barrier()


@vl.kernel
def _lane_sums(x: k.Read[k.u32], bins: k.Write[k.u32]) -> None:
    total = k.subgroup_add(x[k.invocation_id()])
    if k.subgroup_local_id() == 0:
        k.atomic_add(bins, 0, total)


def _by_hand(kernel: Any, x: Any) -> Any:
    words, bins = (x * 1000).astype(np.uint32), np.zeros(16, np.uint32, like=x)
    kernel(*(words, bins)[: len(kernel.parameter_shapes)])
    return words, bins


def _scattered(x: Any) -> Any:
    places, totals, last = (x * 99).astype(np.int32), np.zeros_like(x[:99]), np.zeros_like(x[:99], np.uint8)
    np.add.at(totals, places, x)
    last[places] = x * 255
    return totals, last, np.bincount(places, minlength=99)


def _diffused(u: Any) -> Any:
    return vl.workloads.stencil(np.pad(u, 1, "edge"))


_KERNELS: dict[str, tuple[Callable[..., Any], tuple[int, ...]]] = {
    "elementwise": (vl.workloads.chain, (100_003,)),
    "shifted views": (vl.workloads.stencil, (70, 90)),
    "gather": (lambda x: x[(x * 999).astype(np.int32)], (1000,)),
    "rows in registers": (vl.workloads.softmax, (33, 1000)),
    "long rows": (vl.workloads.softmax, (3, 20_000)),
    "rows shared by workgroups": (lambda x: (x.sum(), x.argmax()), (500_000,)),
    "columns": (vl.workloads.standardise_columns, (3000, 24)),
    "tiled product": (lambda x: np.tanh(x @ x.T / 20), (70, 50)),
    "sliced product": (lambda x: x[:8] @ x, (200, 200)),
    "attention": (lambda x: vl.workloads.softmax(x @ x.mT / 4) @ x, (12, 40, 16)),
    "transposed operand": (lambda x: x * x.T, (90, 90)),
    "steps of a stencil": (lambda x: vl.loop(_diffused, x, 9), (130, 140)),
    "running total": (np.cumsum, (5000,)),
    "scatters": (_scattered, (5000,)),
    "a loop that ends itself": (lambda x: vl.loop(lambda u: u * 0.9, x, 5000, lambda u: u.max() < 0.01), (1000,)),
    "workgroup memory and atomics": (partial(_by_hand, _tile_sums), (1024,)),
    "grid barriers": (partial(_by_hand, _mixing), (1024,)),
    "subgroups": (partial(_by_hand, _lane_sums), (1024,)),
}


def check(device: Device) -> bool:
    """Print a report, and say whether all was right. A trial is named before it runs, in case the driver crashes."""
    print(f"{versions()}; Python {platform.python_version()} on {platform.platform()}")
    if not adapter_or_none(device):
        raise DeviceError(
            "The device is the reference, and there is nothing to check that against.", HOW_TO_GET_AN_ADAPTER
        )
    print(f"{device}, driver {device.driver}\n{device.limits}\nFeatures: {', '.join(sorted(device.features))}\n")
    began, failures, trials = time.perf_counter(), 0, dict(_trials(device))
    for name, trial in trials.items():
        print(f"{name:44}", end="", flush=True)
        try:
            fault = _difference(trial(device), trial(vl.device("reference")))
        except vl.VyrelabError as error:
            fault = f"{type(error).__name__}: {error.cause}"
        print(f"FAILED\n    {fault}" if fault else "ok")
        failures += bool(fault)
    print(f"\n{len(trials) - failures} of {len(trials)} passed, in {time.perf_counter() - began:.0f} s.")
    return not failures


def _trials(device: Device) -> Iterator[tuple[str, Trial]]:
    for topic, (names, values) in _EDGE_VALUES.items():
        if not lacked_type([BY_NUMPY_TYPE[values.dtype]], device):
            yield f"edge values: {topic}", partial(_at_edges, names.split(), values)
    for name, (fn, shape) in _KERNELS.items():
        if name != "subgroups" or "subgroup" in device.features:
            yield f"kernel: {name}", partial(_kernel, fn, np.random.default_rng(0).random(shape, np.float32))
    graphs = vl.kronecker_graph(12, kinds=3, directed=True), vl.grid_graph(20, 30)  # one wide, one deep
    for strategy in STRATEGIES:
        yield f"search: {strategy}", partial(_searches, graphs, strategy)
    yield "search: batch", lambda where: {"levels": vl.bfs_batch(graphs[0], range(150), True, device=where).levels}
    yield "search: pattern", partial(_by_pattern, graphs[0])


def _at_edges(names: list[str], values: Any, device: Device) -> dict[str, Any]:
    def each(*pair: Any) -> dict[str, Any]:
        return {name: getattr(np, name)(*pair[: getattr(getattr(np, name), "nin", 1)]) for name in names}

    pair = np.meshgrid(values, values)
    return vl.jit(each, device=device, float64=True)(*pair) | {"": np.stack(pair, axis=-1)}


def _kernel(fn: Callable[..., Any], x: Any, device: Device) -> dict[str, Any]:
    results = vl.jit(fn, device=device)(x)
    return {f"result {n}": each for n, each in enumerate(results if isinstance(results, tuple) else [results])}


def _searches(graphs: tuple[vl.CsrGraph, ...], strategy: str, device: Device) -> dict[str, Any]:
    found = {}
    for graph in graphs:
        allow = list(graph.kinds[:2]) or None
        result = vl.bfs(graph, int(np.diff(graph.offsets).argmax()), allow, strategy=strategy, device=device)
        found[repr(graph)] = result.reached if strategy == "forward_or_changed" else result.levels
    return found


def _by_pattern(graph: vl.CsrGraph, device: Device) -> dict[str, Any]:
    options: dict[str, Any] = {"pattern": "0* (1|2)+ 0?", "direction": "in", "device": device}
    result, batch = vl.bfs(graph, graph.targets[0], **options), vl.bfs_batch(graph, range(150), True, **options)
    return {"levels": result.levels, "predecessors": result.predecessors, "batch": batch.levels}


def _difference(found: dict[str, Any], expected: dict[str, Any]) -> str:
    """What differs, a line for each array. An entry with no name holds the arguments of each element."""
    lines, arguments = [], expected.pop("", None)
    for name, right in expected.items():
        rtol, atol = (1e-12, 1e-300) if right.dtype == np.float64 else (1e-3, 1e-5)
        is_float = right.dtype.kind == "f"
        same = np.isclose(found[name], right, rtol, atol, equal_nan=True) if is_float else found[name] == right
        if len(wrong := np.argwhere(~np.atleast_1d(same))):
            at = tuple(wrong[0].tolist())
            place = list(at) if arguments is None else arguments[at]
            first = f"at {place}, {np.atleast_1d(found[name])[at]} for {np.atleast_1d(right)[at]}"
            lines.append(f"{name}: {len(wrong):,} of {right.size:,} wrong; {first}")
    return "\n    ".join(lines)
