"""How long ONNX models take to load, trace and plan. Nothing runs on a device.

python benchmarks/models.py [model.onnx ...]

With no file, it takes the nine networks in onnx's wheel. A first axis that is free counts as 1, and any other as 128.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import vyrelab as vl

LIGHT_MODELS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"


def blank_inputs(path: Path) -> list[Any]:
    graph = onnx.load(path, load_external_data=False).graph
    weights, inputs = {each.name for each in graph.initializer}, []
    for tensor in (each.type.tensor_type for each in graph.input if each.name not in weights):
        shape = [axis.dim_value or (128 if k else 1) for k, axis in enumerate(tensor.shape.dim)]
        inputs.append(np.zeros(shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)))
    return inputs


def main(paths: list[Path]) -> None:
    print("| Model | Nodes | Kernels | Load, s | Trace, s | Plan, s | In all, s |\n|---|---|---|---|---|---|---|")
    for path in paths:
        inputs, times = blank_inputs(path), [time.perf_counter()]
        model = vl.from_onnx(path)
        times.append(time.perf_counter())
        graph = vl.trace(model, *inputs)
        times.append(time.perf_counter())
        kernels = len(vl.plan_fusion(graph).groups)
        times.append(time.perf_counter())
        seconds = " | ".join(f"{each:.2f}" for each in (*np.diff(times), times[-1] - times[0]))
        print(f"| {path.stem} | {len(graph.nodes)} | {kernels} | {seconds} |", flush=True)


if __name__ == "__main__":
    main([*map(Path, sys.argv[1:])] or sorted(LIGHT_MODELS.glob("*.onnx")))
