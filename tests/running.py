"""What several test files need: running one kernel with no graph round it, and reading old files."""

import json

import numpy as np

from vyrelab.codegen.launches import checked_split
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
