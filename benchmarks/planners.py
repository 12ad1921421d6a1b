"""How far the greedy planner is from the exact one on random graphs, and how long each takes. It needs no device.

python -m benchmarks.planners
"""

import time

import numpy as np

import vyrelab as vl
from tests.fusion.random_graphs import random_graph

GRAPHS = {8: 200, 12: 200, 16: 100, 25: 30}  # by their number of operations


def timed(graph: vl.ProgramGraph, planner: str) -> tuple[vl.Plan, float]:
    start = time.perf_counter()
    return vl.plan_fusion(graph, planner=planner), time.perf_counter() - start


def main() -> None:
    print("| Operations | Graphs | Proved | Exact, s: median, longest | Greedy, ms | Greedy over exact: mean, worst |")
    print("|--:|--:|--:|--:|--:|--:|")
    for operations, count in GRAPHS.items():
        graphs = [random_graph(seed, operations, 2048) for seed in range(count)]
        (greedy, quick), (exact, slow) = (
            zip(*(timed(graph, planner) for graph in graphs), strict=True) for planner in ("greedy", "exact")
        )
        gaps = [ours.predicted_ms / best.predicted_ms - 1 for ours, best in zip(greedy, exact, strict=True)]
        times = f"{np.median(slow):.2f}, {max(slow):.1f} | {np.median(quick) * 1e3:.0f}"
        proved = sum(plan.optimal for plan in exact)
        print(f"| {operations} | {count} | {proved} | {times} | {np.mean(gaps):.1%}, {max(gaps):.0%} |", flush=True)


if __name__ == "__main__":
    main()
