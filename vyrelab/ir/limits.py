"""What a device allows a kernel."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """A device's limits. The defaults are the ones that WebGPU guarantees everywhere.

    >>> Limits().storage_buffers
    8
    """

    storage_buffers: int = 8
    binding_bytes: int = 128 << 20
    workgroup_bytes: int = 16 << 10
    workgroup_invocations: int = 256
    workgroup_size: tuple[int, int, int] = (256, 256, 64)
    grid_extent: int = 65535
