"""Which reader a file goes to."""

import itertools
import re
from typing import IO

from vyrelab.errors import InputError, LimitError, MissingPackageError
from vyrelab.files import PathLike
from vyrelab.traversal import storage
from vyrelab.traversal.arcs import GraphParts, check_size
from vyrelab.traversal.columns import choose, named
from vyrelab.traversal.conversions import from_pandas
from vyrelab.traversal.csr import CsrGraph, graph_of
from vyrelab.traversal.readers.archives import FREE_BYTES, MAX_EXPANSION, first_bytes, unpacked
from vyrelab.traversal.readers.edge_list import read_edge_list
from vyrelab.traversal.readers.numbered import PROBLEMS, read_dimacs, read_matrix_market
from vyrelab.traversal.readers.options import ReadOptions
from vyrelab.traversal.readers.text import Lines, blocks

_MATRIX_MARKET = re.compile(r"\s*%%?\s*MatrixMarket", re.IGNORECASE)
_DIMACS = re.compile(
    rf"(?:\s*+[c#%].*\n)*+\s*p[ \t]+(?:(?:{'|'.join(PROBLEMS)})[ \t]+\d|[a-z]+[ \t]+\d+[ \t]+\d)", re.I
)
# Formats that would pass for an edge list and give nonsense: how each starts, and its file names.
_OTHER_FORMATS = {
    "XML, such as GraphML or GEXF": (r"<(\?xml|graphml|gexf|!doctype|html)", "graphml|gexf"),
    "JSON": (r'\{\s*"|\[\s*[\[{]', "json|jsonl"),
    "GML": (r"(creator .*\s+)?graph\s*\[", "gml"),
    "DOT": (r"(strict\s+)?(di)?graph\b[^\n,;]*\s*\{", "dot|gv"),
    "Pajek": (r"\*(vertices|network)\b", "paj"),
    "an adjacency list": (r"(?!)", "adjlist|metis|graph"),
}


def read(path: PathLike, options: ReadOptions) -> CsrGraph:
    with unpacked(path, options.member) as (stream, name):
        start = first_bytes(stream)
        if start.startswith(storage.MAGIC):
            options.only("a saved graph", "directed")
            return graph_of(storage.load(stream), both_ways=not options.is_directed())
        if start.startswith(b"PAR1") and not start[4:5].decode("latin-1").isprintable() and start[4:5] != b"\t":
            return graph_of(_read_parquet(stream, options))
        return graph_of(_read_text(stream, name, options))


def _read_text(stream: IO[bytes], name: str, options: ReadOptions) -> GraphParts:
    rest = blocks(stream, options.encoding)
    first = next(rest, Lines(1, ""))
    text = itertools.chain([first], rest)
    if _MATRIX_MARKET.match(first.text):
        return read_matrix_market(text, options)
    if options.sep is None and options.header is None:  # either one says that this is an edge list
        if _DIMACS.match(first.text) or (name.lower().endswith(".gr") and re.match(r"\s*[acep]\s", first.text)):
            return read_dimacs(text, options)
        if name.lower().endswith(".mtx"):
            raise InputError(
                "Line 1 is no %%MatrixMarket banner, so its direction and size are unknown.",
                "Add the banner. For a plain edge list, pass header=False.",
            )
        for form, (opening, suffixes) in _OTHER_FORMATS.items():
            if re.match(opening, first.text.lstrip()[:1000], re.I) or re.search(rf"\.({suffixes})$", name, re.I):
                raise InputError(
                    f"It looks like {form}, which vyrelab does not read.",
                    "Read it with NetworkX and use CsrGraph.from_networkx. If it is an edge list, pass sep=.",
                )
    return read_edge_list(text, options)


def _read_parquet(stream: IO[bytes], options: ReadOptions) -> GraphParts:
    options.only("a Parquet file", "source", "target", "kind", "directed")
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise MissingPackageError("Reading Parquet needs pyarrow.", "pip install pyarrow") from None
    data = stream.read()
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        names, row_count = file.schema_arrow.names, file.metadata.num_rows
        check_size(0, row_count)
        if row_count > max(FREE_BYTES, MAX_EXPANSION * len(data)):
            raise LimitError(
                f"It claims {row_count:,} rows in {len(data):,} bytes.",
                "If you trust it, read it with pandas and use CsrGraph.from_pandas.",
            )
        chosen = choose(names, len(names), options.source, options.target, options.kind)
        wanted = list(dict.fromkeys(names[at] for at in [*chosen, *named(names, "Type")]))
        table = file.read(wanted).replace_schema_metadata()
        table.validate(full=True)
        frame = table.to_pandas()
    except (pyarrow.ArrowException, UnicodeError) as error:
        raise InputError(f"The Parquet file is cut short or damaged ({error}).", "Copy or export it again.") from None
    source, target, *kind = (names[at] for at in chosen)
    return from_pandas(frame, source, target, kind[0] if kind else None, options.directed)
