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

from vyrelab.frontend.kernel.vocabulary import (
    Read as Read,
    ReadWrite as ReadWrite,
    Write as Write,
    atomic_add as atomic_add,
    atomic_and as atomic_and,
    atomic_compare_exchange as atomic_compare_exchange,
    atomic_exchange as atomic_exchange,
    atomic_max as atomic_max,
    atomic_min as atomic_min,
    atomic_or as atomic_or,
    atomic_xor as atomic_xor,
    barrier as barrier,
    bitcast as bitcast,
    f32 as f32,
    fma as fma,
    grid_barrier as grid_barrier,
    grid_size as grid_size,
    i32 as i32,
    invocation_id as invocation_id,
    local_id as local_id,
    private_array as private_array,
    scratch_array as scratch_array,
    subgroup_add as subgroup_add,
    subgroup_ballot as subgroup_ballot,
    subgroup_local_id as subgroup_local_id,
    subgroup_shuffle as subgroup_shuffle,
    subgroup_size as subgroup_size,
    u32 as u32,
    workgroup_array as workgroup_array,
    workgroup_id as workgroup_id,
    workgroup_size as workgroup_size,
)

__all__ = [name for name in dir() if not name.startswith("_")]
