"""Time and memory of reading a text file of random edges, beside pandas.read_csv on the same file.

    python benchmarks/reading.py [--edges 10000000] [--repeats 5]

Each measurement has a process of its own. CPU time is that of all its threads, which other work on the machine disturbs
less. Memory is its peak resident size above that after the imports (Linux only).
"""

import argparse
import multiprocessing
import re
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from vyrelab.traversal.readers import read_graph

# A form of file -> its separator, and what stands before each id.
FORMS = {"integers, tabs": ("\t", ""), "integers, commas": (",", ""), "text, commas": (",", "n")}


def resident_bytes(field: str) -> float:
    status = Path("/proc/self/status")
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status.read_text())[1]) if status.exists() else float("nan")


def measure(reader: str, path: Path, sep: str) -> tuple[float, float, float]:
    before, start, cpu = resident_bytes("VmRSS"), time.perf_counter(), time.process_time()
    _ = read_graph(path) if reader == "read_graph" else pd.read_csv(path, sep=sep, header=None)
    return time.perf_counter() - start, time.process_time() - cpu, resident_bytes("VmHWM") - before


def in_new_process(reader: str, path: Path, sep: str) -> tuple[float, float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, reader, path, sep).result()


def check(path: Path, prefix: str, edges: np.ndarray) -> None:
    graph = read_graph(path)
    ids = (graph.labels.str.removeprefix(prefix) if prefix else graph.labels).to_numpy().astype(np.int64)
    found = np.sort(np.repeat(ids, np.diff(graph.offsets)) << 32 | ids[graph.targets])
    expected = np.sort(edges[:, 0] << 32 | edges[:, 1])
    if not np.array_equal(found, expected[np.diff(expected, prepend=-1) > 0]):
        raise SystemExit(f"{path.name} was misread")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    arguments = parser.parse_args()
    random = np.random.default_rng(0)
    edges = random.choice(random.choice(8_000_000, 1_000_000, replace=False), (arguments.edges, 2))
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "edges.txt")
        for form in arguments.forms:
            sep, prefix = FORMS[form]
            with path.open("w") as file:
                for part in np.array_split(edges, 100):
                    file.write(f"{prefix}%d{sep}{prefix}%d\n" * len(part) % tuple(part.ravel().tolist()))
            check(path, prefix, edges)
            runs = [
                [in_new_process(reader, path, sep) for reader in ("read_graph", "read_csv")]
                for _ in range(arguments.repeats)
            ]
            times = (statistics.median(run[side][clock] for run in runs) for clock in (0, 1) for side in (0, 1))
            peaks = (max(run[side][2] for run in runs) / len(edges) for side in (0, 1))
            rows.append((form, *times, *peaks))
    units = "s", "CPU s", "bytes/edge"
    columns = ["file", *(f"{reader} {unit}" for unit in units for reader in ("read_graph", "read_csv"))]
    print(f"{len(edges):,} edges, {multiprocessing.cpu_count()} cores, pandas {pd.__version__}")
    print(pd.DataFrame(rows, columns=columns).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
