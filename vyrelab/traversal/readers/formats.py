"""Which reader an input goes to."""

import io
import itertools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO, Any

from vyrelab.errors import InputError, InputTypeError
from vyrelab.files import as_path, open_for_reading
from vyrelab.traversal import storage
from vyrelab.traversal.arcs import GraphParts
from vyrelab.traversal.csr import CsrGraph, graph_of
from vyrelab.traversal.readers import adjacency, documents, numbered, parquet
from vyrelab.traversal.readers.archives import first_bytes, unpacked
from vyrelab.traversal.readers.edge_list import read_edge_list
from vyrelab.traversal.readers.options import ReadOptions
from vyrelab.traversal.readers.text import blocks
from vyrelab.traversal.tables import from_table

_DIMACS = rf"(?:\s*+[c#%].*\n)*+\s*p[ \t]+(?:(?:{'|'.join(numbered.PROBLEMS)})[ \t]+\d|[a-z]+[ \t]+\d+[ \t]+\d)"
_XML_PROLOG = r"(?s:\s*+(?:<\?.*?\?>|<!--.*?-->|<!(?!--)[^>]*+>|\]>))*+\s*"
# How each format starts, and how its files are named. The start counts first.
_SIGNS = {
    "dimacs": (_DIMACS, ""),
    "graphml": (rf"{_XML_PROLOG}<(\w+:)?graphml\b", "graphml"),
    "gexf": (rf"{_XML_PROLOG}<(\w+:)?gexf\b", "gexf"),
    "XML of another kind": (r"\s*<(\?xml|!doctype|html)", ""),
    "JSON Lines": (r'\s*\{\s*".*\}\s*\n\s*\{', "jsonl|ndjson"),
    "json": (r'\s*(\{\s*"|\[\s*[\[{])', "json"),
    "gml": (r'(\s*+(#.*|(creator|version)\s++("[^"]*+"|\S++)))*+\s*graph\s*\[', "gml"),
    "DOT": (r"(\s*+(//|#).*\n)*+\s*(strict\s+)?(di)?graph\b[^\n,;{]*+\s*\{", "dot|gv"),
    "pajek": (r"(\s*+%.*\n)*+\s*\*(vertices|network)\b", "paj"),
    "mtx": ("", "mtx"),
    "adjlist": ("", "adjlist|adj"),
    "metis": ("", "metis|graph"),
    "sif": ("", "sif"),
    "LGL": ("", "lgl"),
    "TGF": ("", "tgf"),
}
_BY_LINE: dict[str, Callable[[Iterator[Any], ReadOptions], GraphParts]] = {
    "edgelist": read_edge_list,
    "mtx": numbered.read_matrix_market,
    "dimacs": numbered.read_dimacs,
    "adjlist": adjacency.read_adjacency_list,
    "metis": adjacency.read_metis,
    "sif": adjacency.read_sif,
}
_BY_PANDAS = {"Feather": "pandas.read_feather(path)", "JSON Lines": "pandas.read_json(path, lines=True, dtype=False)"}
_BY_NETWORKX = (
    "Export it as GraphML, or read it with NetworkX and use CsrGraph.from_networkx. If it is an edge list, pass "
    "format='edgelist'."
)
_START = 1 << 19  # bytes in which to look for signs


def read(given: Any, name: str, options: ReadOptions) -> CsrGraph:
    if isinstance(given, str | os.PathLike):
        if files := parquet.files_in(as_path(given)):
            return graph_of(parquet.read_folder(as_path(given), files, options))
        with open_for_reading(given) as file:
            return _read_file(file, name, options)
    if not callable(getattr(given, "read", None)):
        options.only("a table in memory", "source", "target", "kind", "site", "directed")
        return graph_of(from_table(given, options.columns, options.directed))
    try:
        is_text = isinstance(given.read(0), str)
        content = io.BytesIO(given.read().encode()) if is_text else given
    except UnicodeError as error:
        raise InputError(f"It is not text in the encoding it was opened with ({error}).", "Pass its path.") from None
    except (OSError, ValueError) as error:
        raise InputTypeError(f"The file is not open for reading ({error}).", "Pass its path.") from None
    return _read_file(content, name, replace(options, encoding="utf-8-sig") if is_text else options)


def _read_file(file: IO[bytes], name: str, options: ReadOptions) -> CsrGraph:
    with unpacked(file, name, options.member) as (stream, name):
        start = first_bytes(stream, _START)
        if start.startswith(storage.MAGIC):
            options.only("a saved graph", "directed")
            return graph_of(storage.load(stream), both_ways=not options.is_directed())
        if start.startswith(b"PAR1") and not start[4:5].decode("latin-1").isprintable() and start[4:5] != b"\t":
            return graph_of(parquet.read_file(stream.read(), options))
        if start.startswith(b"ARROW1\0\0"):
            raise _unread("Feather")
        form = options.format or _format(start.decode(options.encoding, "replace").replace("\r", "\n"), name, options)
        if form in _BY_LINE:
            return graph_of(_BY_LINE[form](blocks(stream, options.encoding), options))
        if form in documents.READERS:
            return graph_of(documents.read(form, stream, options))
        raise _unread(form)


def _unread(form: str) -> InputError:
    fix = f"Pass {_BY_PANDAS[form]} in place of the path." if form in _BY_PANDAS else _BY_NETWORKX
    return InputError(f"It looks like {form}, which vyrelab does not read.", fix)


def _format(start: str, name: str, options: ReadOptions) -> str:
    if re.match(r"\s*%%?\s*MatrixMarket", start, re.I):
        return "mtx"
    by_name = [form for form, (_, ends) in _SIGNS.items() if ends and re.search(rf"\.({ends})$", name, re.I)]
    if options.header is not None or options.sep is not None:  # either says that this is a table
        return by_name[0] if options.header is None and by_name in (["sif"], ["adjlist"]) else "edgelist"
    if name.lower().endswith(".gr") and re.match(r"\s*[acep]\s", start):
        return "dimacs"
    by_start = (form for form, (opening, _) in _SIGNS.items() if opening and re.match(opening, start, re.I))
    form = next(itertools.chain(by_start, by_name), "edgelist")
    return "edgelist" if form == "metis" and adjacency.is_plain_table(start) else form
