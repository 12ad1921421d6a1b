"""What a device allows a kernel, and what vyrelab allows a graph."""

from dataclasses import dataclass

from vyrelab.errors import InputError

MAX_GRAPH_NODES = 200_000
MAX_ELEMENTS = 2**31 - 1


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

    def passed_by_buffer(self, what: str, nbytes: int) -> str | None:
        """Why no buffer can hold `nbytes`, if none can."""
        limit = self.binding_bytes
        return f"{what} takes {nbytes:,} bytes, and a buffer holds {limit:,}" if nbytes > limit else None
