"""Small hand-written kernels, and a way to chain them."""

import numpy as np

import vyrelab as vl
from vyrelab import lang as k

N = 256
X = np.arange(N, dtype=np.uint32) * 3 + 1
In, Out = k.Read[k.u32, N], k.Write[k.u32, N]


@vl.kernel
def double(a: In, o: Out):
    i = k.invocation_id()
    if i < N:
        o[i] = 2 * a[i]


@vl.kernel(workgroup_size=128)
def increment(a: In, o: Out):
    o[k.invocation_id()] = a[k.invocation_id()] + 1


@vl.kernel
def swap_pairs(a: In, o: Out):
    o[k.invocation_id()] = a[k.invocation_id() ^ 1]


@vl.kernel
def reverse(a: In, o: Out):
    o[k.invocation_id()] = a[N - 1 - k.invocation_id()]


@vl.kernel
def add(a: In, b: In, o: Out):
    o[k.invocation_id()] = a[k.invocation_id()] + b[k.invocation_id()]


def tiled(size, words=None):
    @vl.kernel(workgroup_size=size)
    def reverse_tiles(a: In, o: Out):
        tile = k.workgroup_array(k.u32, words or size)
        tile[k.local_id()] = a[k.invocation_id()]
        k.barrier()
        o[k.invocation_id()] = tile[size - 1 - k.local_id()]

    return reverse_tiles


def chain(*kernels, grids=None):
    builder = vl.GraphBuilder()
    value = builder.input("x", k.u32, N)
    for position, kernel in enumerate(kernels):
        last = position == len(kernels) - 1
        result = builder.output("y", k.u32, N) if last else builder.temporary(f"t{position}", k.u32, N)
        builder.add(kernel, {"a": value}, {"o": result}, grid=grids[position] if grids else None)
        value = result
    return builder.build()
