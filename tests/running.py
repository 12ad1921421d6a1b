"""What several test files need."""

import json

import numpy as np

import vyrelab as vl
from vyrelab.codegen.launches import checked_split
from vyrelab.ir.trees import leaves
from vyrelab.runtime.backend import check_all
from vyrelab.runtime.opening import backend_of
from vyrelab.runtime.reference import Reference
from vyrelab.runtime.schedule import ScheduleBuilder


def run_kernel(kernel, device, arrays):
    """The arrays, by buffer name, after one run. A race on the reference is a failure."""
    builder, races = ScheduleBuilder(arrays), []
    builder.add_kernel(checked_split(kernel, [kernel.program]), "kernel")
    backend = Reference(on_race=races.append) if device.kind == "reference" else backend_of(device)
    memory = [backend.upload(np.asarray(array), copy=True) for array in arrays.values()]
    check_all(backend.run(builder.build(), memory).doubts)
    assert races == []
    return {
        name: backend.download(own, array.dtype, array.size)
        for (name, array), own in zip(arrays.items(), memory, strict=True)
    }


def as_latest(saved):
    """A JSON form of version 1 as it is saved today. Version 2 only adds to it."""
    return json.loads(json.dumps(saved).replace('"version": 1', '"version": 2'))


def assert_same(found, expected, rtol=1e-5):
    """Two trees of arrays are alike in shapes, types and values. float64 may have run as float32."""
    for actual, right in zip(leaves(found), leaves(expected), strict=True):
        actual, right = np.asarray(actual), np.asarray(right)
        assert actual.shape == right.shape
        assert actual.dtype == right.dtype or (actual.dtype, right.dtype) == (np.float32, np.float64)
        if right.dtype.kind in "fc":
            np.testing.assert_allclose(actual, right, rtol, atol=rtol * abs(right[np.isfinite(right)]).max(initial=0))
        else:
            np.testing.assert_array_equal(actual, right)


def misses(*caches):
    """How often each of these caches has had to make an entry."""
    vl.jit(np.negative)  # which lists them all
    return [int(vl.cache_info().misses[cache]) for cache in caches]
