"""The arguments of `read_graph`, checked."""

import io
from dataclasses import dataclass, fields

from vyrelab.errors import InputError, InputTypeError
from vyrelab.traversal.columns import Asked, Column
from vyrelab.traversal.validation import checked_flag

FORMATS = "edgelist", "adjlist", "sif", "metis", "mtx", "dimacs", "graphml", "gexf", "gml", "pajek", "json"


@dataclass(frozen=True)
class ReadOptions:
    source: Column = None
    target: Column = None
    kind: Column = None
    directed: bool | None = None
    header: bool | None = None
    sep: str | None = None
    comment: str | None = None
    encoding: str = "utf-8-sig"
    drop_zeros: bool = False
    member: str | None = None
    site: Column = None
    format: str | None = None

    def __post_init__(self) -> None:
        for name in "directed", "header", "drop_zeros":
            if (value := getattr(self, name)) is not None:
                checked_flag(value, name)
        for name in "sep", "comment", "encoding", "member", "format":
            if not isinstance(value := getattr(self, name), str | None):
                raise InputTypeError(f"Expected text for {name}, got {value!r}.", "Pass a str.")
        if self.format not in (None, *FORMATS):
            raise InputError(f"There is no format {self.format!r}.", f"Use one of {', '.join(FORMATS)}.")
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n\0' or not self.sep.isascii()):
            raise InputError(f"{self.sep!r} cannot be a separator.", 'Pass one ASCII character; " " is any blanks.')
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise InputError(f"There is no encoding {self.encoding!r}.", "Name one such as 'cp1252'.") from None

    @property
    def columns(self) -> Asked:
        return Asked(self.source, self.target, self.kind, self.site)

    def only(self, form: str, *used: str) -> None:
        """Refuse the arguments that this form of file would otherwise ignore."""
        for field in fields(self):
            if field.name not in (*used, "member", "encoding", "format") and getattr(self, field.name) != field.default:
                raise InputError(f"{field.name}= does not apply to {form}.", "Leave it out.")

    def is_directed(self, stated: bool = True) -> bool:
        return stated if self.directed is None else bool(self.directed)
