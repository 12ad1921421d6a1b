"""What a device can be told to do."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from vyrelab.runtime.buffers import Buffer


class Pipeline(NamedTuple):
    """A compiled entry point. Binding k of group 0 is a storage buffer."""

    handle: Any
    layout: Any
    parameter_count: int


class Dispatch(NamedTuple):
    name: str
    pipeline: Pipeline
    buffers: tuple[Buffer, ...]
    grid: tuple[int, int, int]
    parameters: tuple[int, ...] = ()  # the u32 words of the shader's `var<immediate>`


class Clear(NamedTuple):
    name: str
    buffer: Buffer


class Copy(NamedTuple):
    name: str
    source: Buffer
    target: Buffer
    nbytes: int
    source_offset: int = 0
    target_offset: int = 0


Command = Dispatch | Clear | Copy
