"""A program: a kernel as the code of one invocation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from vyrelab.files import PathLike
from vyrelab.forms import Shown
from vyrelab.ir import json_files, syntax as ir
from vyrelab.ir.check_types import check_program
from vyrelab.ir.json_codec import Decoder, encode
from vyrelab.ir.paths import Location
from vyrelab.ir.text import program_lines

PROGRAM_FORMAT = "vyrelab.program"


@dataclass(frozen=True, repr=False)
class Program(ir.ProgramParts, Shown):
    """A kernel, as the code of one invocation. `print` shows it as text.

    >>> import vyrelab as vl
    >>> stored = {"kind": "store", "buffer": "out", "index": {"kind": "invocation_id", "axis": 0},
    ...           "value": {"kind": "lit", "dtype": "u32", "value": 7}}
    >>> print(vl.Program.from_dict({
    ...     "format": "vyrelab.program", "version": 1, "name": "sevens", "workgroup_size": [64, 1, 1],
    ...     "buffers": [{"name": "out", "dtype": "u32", "count": 64, "access": "write"}], "body": [stored]}))
    program sevens workgroup_size(64, 1, 1):
      write out: u32[64]
      out[invocation_id.x] = 7u
    """

    @cached_property
    def declared(self) -> dict[str, ir.Buffer]:
        """The buffers, by name."""
        return {buffer.name: buffer for buffer in self.buffers}

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        return {**json_files.heading(PROGRAM_FORMAT), **encode(self)}

    @staticmethod
    def from_dict(data: dict[str, Any]) -> Program:
        """Read the JSON form, checking types and scopes."""
        check_program(program := read_program(data, ()))
        return program

    def save(self, path: PathLike) -> None:
        """Write the JSON form. A failed save leaves an existing file as it was."""
        json_files.save(self.to_dict(), path)

    @staticmethod
    def load(path: PathLike) -> Program:
        """Read a file written by `save`."""
        return Program.from_dict(json_files.load(path))

    def __str__(self) -> str:
        return "\n".join(line.text for line in program_lines(self))

    def __repr__(self) -> str:
        return f"<Program {self.name}({', '.join(self.declared)}), workgroup size {self.workgroup_size}>"


class Kernel(NamedTuple):
    """A program and its workgroup counts."""

    program: Program
    grid: ir.Extent


def read_program(data: Any, path: Location) -> Program:
    """The program whose JSON form stands at `path`, with its types still to be checked."""
    return Decoder().decode(Program, json_files.content(data, PROGRAM_FORMAT, path), path)


def __getattr__(name: str) -> Any:
    """Released pickles name the expressions and statements as members of this module."""
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(ir, name)
