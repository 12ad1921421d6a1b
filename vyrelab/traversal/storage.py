"""The saved form of a graph: a line that names the format, a line of JSON, raw arrays, and a checksum of it all."""

import json
from collections.abc import Hashable
from typing import IO, Any

import numpy as np
import pandas as pd
import xxhash

from vyrelab.errors import InputError, InputTypeError, VyrelabError
from vyrelab.files import PathLike, replacing
from vyrelab.traversal.arcs import MASK_BITS, NO_SITE, Arcs, Edges, GraphParts, KindSets, Sites
from vyrelab.traversal.edges import edges_from, sites_of
from vyrelab.traversal.labels import as_index, shown
from vyrelab.traversal.validation import checked_arcs, checked_flag

MAGIC = b"vyrelab.csr "
VERSION = 2  # which adds sites
_CHECKSUM_BYTES = 16
_MAX_LABEL_NESTING = 32
_SITE_ARRAYS = [f"sited_{column}" for column in Edges._fields]
_ARRAY_TYPES = dict.fromkeys(["offsets", "targets", "classes", "set_offsets", "set_members", *_SITE_ARRAYS], "<u4")
_ARRAY_TYPES["labels"] = "<i8"


def save(graph: GraphParts, path: PathLike) -> None:
    arcs, labels = graph.arcs, graph.labels
    arrays: dict[str, Any] = {"offsets": arcs.offsets, "targets": arcs.targets}
    header: dict[str, Any] = {"directed": graph.directed, "kinds": [_to_json(kind) for kind in graph.kinds]}
    if arcs.classes is not None:
        arrays["classes"] = arcs.classes
    if arcs.kind_sets is not None:
        arrays |= {"set_offsets": arcs.kind_sets.offsets, "set_members": arcs.kind_sets.members}
    if graph.sites is not None:
        arrays |= zip(_SITE_ARRAYS, graph.sites.edges, strict=True)
        header["sites"] = [_to_json(site) for site in graph.sites.names.tolist()]
    if isinstance(labels, pd.RangeIndex) and labels.step == 1:
        header["first_label"] = labels.start
    elif labels.dtype.kind == "i":
        arrays["labels"] = labels
    else:
        header["labels"] = [_to_json(label) for label in labels.tolist()]
    header["arrays"] = {name: len(array) for name, array in arrays.items()}
    text = b"%s%d\n%s\n" % (MAGIC, VERSION, json.dumps(header, separators=(",", ":")).encode())
    digest = xxhash.xxh3_128()
    parts = [np.ascontiguousarray(array, _ARRAY_TYPES[name]).data for name, array in arrays.items()]
    with replacing(path) as file:
        for part in [memoryview(text), *parts]:
            digest.update(part)
            file.write(part)
        file.write(digest.digest())


def load(file: IO[bytes]) -> GraphParts:
    first = file.readline(64)
    version = first.removeprefix(MAGIC).strip()
    if not first.startswith(MAGIC) or not version.isdigit():
        raise InputError("This is not a graph saved by vyrelab.", "Open other formats with read_graph.")
    if not 1 <= int(version) <= VERSION:
        raise InputError(
            f"This is version {int(version)} of the format vyrelab.csr, and this vyrelab reads up to {VERSION}.",
            "Upgrade vyrelab.",
        )
    header, body = file.readline(), memoryview(file.read())
    digest = xxhash.xxh3_128(first + header)
    digest.update(body[:-_CHECKSUM_BYTES])
    if digest.digest() != body[-_CHECKSUM_BYTES:]:
        raise InputError("The saved graph is cut short or damaged: its checksum is wrong.", "Copy or save it again.")
    try:
        return _parse(json.loads(header), body[:-_CHECKSUM_BYTES])
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        cause = error.cause if isinstance(error, VyrelabError) else f"{type(error).__name__}: {error}."
        raise InputError(f"The saved graph is malformed. {cause}", "Save it again with CsrGraph.save.") from None


def _parse(header: dict[str, Any], body: memoryview) -> GraphParts:
    arrays = {}
    for name, count in header["arrays"].items():
        arrays[name] = np.frombuffer(body, _ARRAY_TYPES[name], count)
        body = body[arrays[name].nbytes :]
    arcs = checked_arcs(len(arrays["offsets"]) - 1, arrays["offsets"], arrays["targets"], arrays.get("classes"))
    labels: pd.Index
    if "first_label" in header:
        labels = pd.RangeIndex(header["first_label"], header["first_label"] + arcs.node_count)
    elif "labels" in arrays:
        labels = pd.Index(arrays["labels"].astype(np.int64))
    else:
        labels = as_index([_from_json(label) for label in header["labels"]], "labels")
    kinds = tuple(_from_json(kind) for kind in header["kinds"])
    if len(body) or len(labels) != arcs.node_count or not labels.is_unique or len(set(kinds)) != len(kinds):
        raise ValueError("its labels or sizes do not match its arrays")
    class_count = 1 << (len(kinds) or MASK_BITS)
    if len(kinds) > MASK_BITS:
        # The table of kind sets is itself in CSR form, and no set is empty.
        class_count = len(arrays["set_offsets"]) - 1
        table = checked_arcs(class_count, arrays["set_offsets"], arrays["set_members"], None)
        if table.targets.max() >= len(kinds) or not np.diff(table.offsets).all():
            raise ValueError("a set of kinds is empty or out of range")
        arcs = Arcs(arcs.offsets, arcs.targets, arcs.classes, KindSets(table.offsets, table.targets))
    if kinds and (arcs.classes is None or int(arcs.classes.max(initial=0)) >= class_count):
        raise ValueError("its arcs' kinds do not match the list of kinds")
    graph = GraphParts(arcs, labels, kinds, checked_flag(header["directed"], "directed"))
    if "sites" not in header:
        return graph
    names = as_index([_from_json(site) for site in header["sites"]], "sites")
    return graph._replace(sites=_checked_sites(graph, Edges(*(arrays[name] for name in _SITE_ARRAYS)), names))


def _checked_sites(graph: GraphParts, edges: Edges, names: pd.Index) -> Sites:
    if len({len(column) for column in edges}) > 1 or (edges.sites[edges.sites != NO_SITE] >= len(names)).any():
        raise ValueError("its sites do not match their names")
    sites, stored = sites_of(edges, names, mirror=False), edges_from(graph)
    stored = stored.take(np.isin(stored.kinds, sites.edges.kinds))
    claimed, held = (pd.MultiIndex.from_arrays(each[:3]).unique() for each in (sites.edges, stored))
    if not graph.kinds or len(claimed) != len(held) or not claimed.isin(held).all():
        raise ValueError("its sites do not match its arcs")
    return sites


def _to_json(label: Any, depth: int = 0) -> Any:
    if isinstance(label, tuple) and depth < _MAX_LABEL_NESTING:
        return [_to_json(part, depth + 1) for part in label]
    plain = label.item() if isinstance(label, np.number | np.bool_) else label
    if plain is None or isinstance(plain, str | int | float):
        return plain
    raise InputTypeError(
        f"The label {shown(label)} cannot be saved: only numbers, text and tuples of them can.",
        "Build the graph with such labels as text, or pickle it.",
    )


def _from_json(label: Any, depth: int = 0) -> Hashable:
    if isinstance(label, list) and depth < _MAX_LABEL_NESTING:
        return tuple(_from_json(part, depth + 1) for part in label)
    if isinstance(label, list | dict):
        raise ValueError("a label is nested too deeply, or is no number, text or tuple")
    return label
