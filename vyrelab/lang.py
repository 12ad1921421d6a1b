"""What a `@vl.kernel` function is written with, beside plain Python and the functions of `math` and NumPy.

>>> import vyrelab as vl
>>> from vyrelab import lang as k
>>> @vl.kernel
... def histogram(x: k.Read[k.u32], bins: k.Write[k.u32, 16]):
...     i = k.invocation_id()
...     if i < len(x):
...         k.atomic_add(bins, x[i] % 16, 1)
>>> histogram.program(x=1000)
<Program histogram(x, bins), workgroup size (64, 1, 1)>
"""

from vyrelab.frontend.kernel_vocabulary import (
    Read,
    ReadWrite,
    Write,
    atomic_add,
    atomic_and,
    atomic_compare_exchange,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xor,
    barrier,
    bitcast,
    f32,
    fma,
    grid_barrier,
    grid_size,
    i32,
    invocation_id,
    local_id,
    private_array,
    scratch_array,
    subgroup_add,
    subgroup_ballot,
    subgroup_local_id,
    subgroup_shuffle,
    subgroup_size,
    u32,
    workgroup_array,
    workgroup_id,
    workgroup_size,
)

__all__ = [
    "Read",
    "ReadWrite",
    "Write",
    "atomic_add",
    "atomic_and",
    "atomic_compare_exchange",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_xor",
    "barrier",
    "bitcast",
    "f32",
    "fma",
    "grid_barrier",
    "grid_size",
    "i32",
    "invocation_id",
    "local_id",
    "private_array",
    "scratch_array",
    "subgroup_add",
    "subgroup_ballot",
    "subgroup_local_id",
    "subgroup_shuffle",
    "subgroup_size",
    "u32",
    "workgroup_array",
    "workgroup_id",
    "workgroup_size",
]
