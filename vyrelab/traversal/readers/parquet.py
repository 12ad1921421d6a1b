"""Parquet: one file, or a folder of them as Spark, Dask and DuckDB write it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from vyrelab.errors import InputError, LimitError, VyrelabError
from vyrelab.traversal.arcs import GraphParts, check_size
from vyrelab.traversal.libraries import dataset, pa, parquet
from vyrelab.traversal.readers.archives import FREE_BYTES, MAX_EXPANSION
from vyrelab.traversal.readers.options import ReadOptions
from vyrelab.traversal.tables import from_named_columns


def files_in(folder: Path) -> list[Path]:
    """The Parquet files in a folder and in its partitions, such as kind=calls. None if it is no folder."""
    try:
        entries = [entry for entry in sorted(folder.iterdir()) if not entry.name.startswith(("_", "."))]
    except OSError:
        return []
    files = [entry for entry in entries if entry.suffix.lower() in (".parquet", ".parq", ".pq") and entry.is_file()]
    return files + [
        file for entry in entries if not entry.is_symlink() and "=" in entry.name for file in files_in(entry)
    ]


def read_file(data: bytes, options: ReadOptions) -> GraphParts:
    with _reporting_damage():
        names = parquet.read_schema(pa.BufferReader(data)).names
        file = parquet.ParquetFile(
            pa.BufferReader(data), read_dictionary=_leaves(parquet.read_metadata(pa.BufferReader(data)))
        )
        return _read(names, file.read, [file.metadata], len(data), options)


def read_folder(folder: Path, files: list[Path], options: ReadOptions) -> GraphParts:
    if (folder / "_delta_log").exists():
        raise InputError("It is a Delta table, whose files include deleted rows.", "Pass it as an Arrow table.")
    with _reporting_damage():
        parts = [parquet.read_metadata(file) for file in files]
        form = dataset.ParquetFileFormat(read_options={"dictionary_columns": _leaves(parts[0])})
        whole = dataset.dataset(list(map(str, files)), format=form, partitioning="hive", partition_base_dir=str(folder))
        return _read(whole.schema.names, whole.to_table, parts, sum(file.stat().st_size for file in files), options)


def _leaves(metadata: Any) -> list[str]:
    """The columns, to be read as dictionaries: a long label is then held once, not once for each of its edges."""
    return [column.path for column in metadata.schema]


def _read(names: list[str], read: Any, parts: list[Any], size: int, options: ReadOptions) -> GraphParts:
    options.only("Parquet", "source", "target", "kind", "site", "directed")
    check_size(0, row_count := sum(part.num_rows for part in parts))
    unpacked = sum(part.row_group(at).total_byte_size for part in parts for at in range(part.num_row_groups))
    if max(row_count, unpacked) > max(FREE_BYTES, MAX_EXPANSION * size):
        raise LimitError(
            f"It claims {row_count:,} rows and {unpacked:,} bytes in {size:,} bytes.",
            "If you trust it, read it with pandas and use CsrGraph.from_pandas.",
        )

    def column(at: int) -> pd.Series:
        cells = read(columns=[names[at]]).column(0)
        cells.validate(full=True)
        return cells.to_pandas(integer_object_nulls=True)

    return from_named_columns(names, column, options.columns, options.directed)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except VyrelabError:
        raise
    except (pa.ArrowException, UnicodeError, OSError) as error:
        raise InputError(f"The Parquet file is cut short or damaged ({error}).", "Copy or export it again.") from None
