"""What `jit` costs on loops, and how fast each type moves. Every result is checked against NumPy's.

python benchmarks/calls.py [first] [rerun] [loop] [types]
"""

import statistics
import subprocess
import sys
import time
import types as python_types
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import vyrelab as vl

FIELD = np.random.default_rng(0).random((64, 64), np.float32)


def heat(u: Any, steps: int) -> Any:
    """Eight operations a step."""
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return u


def periodic(u: Any, steps: int) -> Any:
    """Five operations a step."""
    for _ in range(steps):
        u = u + 0.1 * (np.roll(u, 1, 0) + np.roll(u, -1, 0) - 2 * u)
    return u


def walled(u: Any, steps: int) -> Any:
    """Ten operations a step, of which two write an edge."""
    for _ in range(steps):
        heat(u, 1)
        u[0] = u[1]
        u[:, -1] = 0
    return u


STENCILS = {heat: 8, periodic: 5, walled: 10}


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def one_first_call(name: str, operations: int) -> None:
    stencil, found = globals()[name], []
    steps = operations // STENCILS[stencil]
    vl.jit(np.negative)(FIELD)  # opens the device
    print(seconds(lambda: found.append(vl.jit(stencil)(FIELD.copy(), steps))))
    np.testing.assert_allclose(found[0], stencil(FIELD.copy(), steps), rtol=1e-3, atol=1e-5)


def first() -> None:
    """Each in a new process, so that nothing is cached."""
    for stencil in STENCILS:
        commands = ([sys.executable, __file__, "--first", stencil.__name__, str(n)] for n in (1000, 10_000, 100_000))
        times = [float(subprocess.check_output(command)) for command in commands]
        print(
            f"first call of {stencil.__name__}, 1,000, 10,000 and 100,000 operations:", *(f"{t:.2f} s" for t in times)
        )


def rerun() -> None:
    for stencil, each in STENCILS.items():
        settings = python_types.SimpleNamespace(steps=1000 // each)
        fast = vl.jit(lambda u, settings=settings, stencil=stencil: stencil(u.copy(), settings.steps))
        np.testing.assert_allclose(fast(FIELD), stencil(FIELD.copy(), settings.steps), rtol=1e-3, atol=1e-5)
        assert fast.record(FIELD).why_rerun
        cached = vl.jit(lambda u, steps=settings.steps, stencil=stencil: stencil(u.copy(), steps))
        whole, running = (statistics.median(seconds(partial(f, FIELD)) for _ in range(15)) for f in (fast, cached))
        print(f"rerun of {stencil.__name__}: {whole:.3f} ms an operation, of which a cached call takes {running:.3f}")


def loop() -> None:
    steps, held = 10_000, vl.to_device(FIELD)
    for stencil in STENCILS:
        for until in (None, lambda u: u[5, 5] > 9):
            fast = vl.jit(lambda u, f=stencil, until=until: vl.loop(lambda v: f(v, 1), u, steps, until))
            np.testing.assert_allclose(fast(held), stencil(FIELD.copy(), steps), rtol=1e-3, atol=1e-5)
            median = statistics.median(seconds(lambda fast=fast: fast(held).wait()) for _ in range(7))
            kernels = fast.plan(held).dispatch_count // steps
            name = f"{stencil.__name__}{' with until' if until else ''}"
            print(f"vl.loop of {name}, {steps:,} steps of {kernels} dispatches: {median / steps * 1e6:.2f} us a step")


def types() -> None:
    """`3 * x + x * x` beside a copy of as many bytes. Both read an array and write one."""
    nbytes = 1 << (29 if vl.device().kind == "gpu" else 24)

    def device_ms(fn: Callable[[Any], Any], host: Any) -> float:
        array, fast = vl.to_device(host, float64=True), vl.jit(fn)
        np.testing.assert_allclose(np.asarray(fast(array))[::4099], fn(host[::4099]), rtol=1e-12)
        plan = fast.plan(array)
        assert plan.bytes == 2 * nbytes
        return plan.profile(array, samples=15).total_ms

    small = np.random.default_rng(0).integers(0, 40, nbytes, np.uint8)
    copy = device_ms(np.copy, small[: nbytes // 4].astype(np.float32))
    print(f"copy of {nbytes >> 20} MiB on {vl.device()}: {copy:.3f} ms, {2 * nbytes / copy / 1e6:.0f} GB/s")
    for dtype in map(np.dtype, ("u1", "i1", "i2", "f2", "i4", "f4", "i8", "f8")):
        ms = device_ms(lambda x: 3 * x + x * x, small[: nbytes // dtype.itemsize].astype(dtype))
        print(f"{dtype}: {ms:.3f} ms, {ms / copy:.2f} times the copy")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--first"]:
        one_first_call(sys.argv[2], int(sys.argv[3]))
    else:
        for part in (first, rerun, loop, types):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
