"""What a device allows a kernel."""

from dataclasses import dataclass

from vyrelab.errors import InputError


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

    def __post_init__(self) -> None:
        numbers = [n for value in vars(self).values() for n in (value if isinstance(value, tuple) else [value])]
        if len(numbers) != 7 or not all(isinstance(n, int) and n > 0 for n in numbers):
            raise InputError(f"{self} cannot be.", "Give positive integers, and a tuple of three for workgroup_size.")
