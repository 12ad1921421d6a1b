"""Graph files. `read_graph` tells formats apart by their content, whatever their name."""

from vyrelab.errors import VyrelabError
from vyrelab.files import PathLike, as_path
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.readers.formats import read
from vyrelab.traversal.readers.options import ReadOptions


def read_graph(
    path: PathLike,
    source: str | int | None = None,
    target: str | int | None = None,
    kind: str | int | None = None,
    directed: bool | None = None,
    *,
    header: bool | None = None,
    sep: str | None = None,
    comment: str | None = None,
    encoding: str = "utf-8-sig",
    drop_zeros: bool = False,
    member: str | None = None,
) -> CsrGraph:
    """Read an edge list, Matrix Market, DIMACS, PACE, Parquet or saved graph, plain or in gz, bz2, xz, zip or tar.

    Labels are the file's own: integers if all are plain integers, else text as typed.

    source, target, kind: a table's columns, by name or by position from 0. By default the ends are the columns with
        names such as source and target, else the first two, and edges have no kinds.
    directed: by default what the file states, else True. False stores every edge both ways; True only as written.
    header, sep, comment: for an edge list, whether it has a row of names, its separator (" " for any run of blanks)
        and what starts a comment line ("" for nothing). By default each is told from the first lines.
    drop_zeros: leave out the entries of a Matrix Market file whose value is 0.
    member: the file to read, in an archive that holds several.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "calls.csv")
    ...     _ = path.write_text("caller,callee,how\\nmain,parse,direct\\nparse,NA,virtual\\n")
    ...     graph = read_graph(path, kind="how")
    >>> graph.labels.tolist(), graph.kinds
    (['NA', 'main', 'parse'], ('direct', 'virtual'))
    """
    name = as_path(path).name
    options = ReadOptions(source, target, kind, directed, header, sep, comment, encoding, drop_zeros, member)
    try:
        return read(path, options)
    except VyrelabError as error:
        if isinstance(error, OSError):
            raise
        raise type(error)(f"{name}: {error.cause}", error.fix) from None
