"""Graph files. `read_graph` tells formats apart by their content and, where that cannot, by their name."""

import os
from typing import Any

from vyrelab.errors import VyrelabError
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.readers.formats import read
from vyrelab.traversal.readers.options import ReadOptions


def read_graph(
    path: Any,
    source: str | int | None = None,
    target: str | int | None = None,
    kind: str | int | None = None,
    directed: bool | None = None,
    *,
    site: str | int | None = None,
    format: str | None = None,
    header: bool | None = None,
    sep: str | None = None,
    comment: str | None = None,
    encoding: str = "utf-8-sig",
    drop_zeros: bool = False,
    member: str | None = None,
) -> CsrGraph:
    """Read a graph from a file, plain or in gz, bz2, xz, zip or tar. `graph.origin` says how it was read.

    Labels are the file's own: integers if all are plain integers, else text as typed.

    path: a path, an open file, a folder of Parquet files, or any table that `CsrGraph.from_pandas` takes.
    source, target, kind, site: a table's columns, by name or by position from 0. By default the ends are the columns
        with names such as source and target, else the first two if the cells bear that out, and edges have no kinds.
        In GraphML, GEXF, GML, Pajek and JSON, `kind` and `site` name attributes of the edges.
    directed: by default what the file states, else True. False stores every edge both ways; True only as written.
    format: edgelist, adjlist, sif, metis, mtx, dimacs, graphml, gexf, gml, pajek or json, where the file's start and
        name do not show it. Parquet and saved graphs always do.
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
    options = ReadOptions(
        source, target, kind, directed, header, sep, comment, encoding, drop_zeros, member, site, format
    )
    given = path if isinstance(path, str | os.PathLike) else getattr(path, "name", "")
    name = os.path.basename(os.path.normpath(given)) if given and isinstance(given, str | os.PathLike) else ""
    try:
        return read(path, name, options)
    except VyrelabError as error:
        if isinstance(error, OSError) or not name:
            raise
        raise type(error)(f"{name}: {error.cause}", error.fix) from None
