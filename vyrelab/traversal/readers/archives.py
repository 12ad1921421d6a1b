"""The bytes of a graph file, out of whatever compresses or archives them."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

from vyrelab.errors import InputError, LimitError, UnknownNameError, VyrelabError
from vyrelab.traversal.labels import shown_few

MAX_EXPANSION = 250
FREE_BYTES = 4 << 20  # up to here, any expansion is cheap
_MAX_LAYERS = 4
_COMPRESSIONS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh[1-9](1AY|\x17rE)": bz2.open, rb"\xfd7zXZ": lzma.open}
_NOT_A_GRAPH = re.compile(r"(^|/)(\.|__MACOSX|readme|licen[cs]e|meta\.|ent\.)", re.IGNORECASE)
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


class _Bounded(io.RawIOBase):
    """Unpacked bytes, refused as soon as they are out of all proportion to the packed bytes read so far."""

    def __init__(self, unpacked: IO[bytes], file: IO[bytes]) -> None:
        self._unpacked, self._file = unpacked, file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unpacked.read(min(len(buffer), 1 << 20))
        if self._unpacked.tell() > max(FREE_BYTES, MAX_EXPANSION * self._file.tell()):
            raise LimitError(
                f"It unpacks to over {MAX_EXPANSION} times its size, which graph files do not.",
                "If you trust it, unpack it first and read the result.",
            )
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        while whence == io.SEEK_END and self.read(1 << 20):
            pass
        if whence != io.SEEK_SET:
            offset += self._unpacked.tell()
        while (gap := offset - self._unpacked.tell()) > 0 and self.read(min(gap, 1 << 20)):
            pass  # skipping unpacks too, so it is counted
        return self._unpacked.seek(offset)


def first_bytes(stream: IO[bytes], count: int = 512) -> bytes:
    start = stream.read(count)
    stream.seek(0)
    return start


@contextmanager
def unpacked(file: IO[bytes], name: str, member: str | None) -> Iterator[tuple[IO[bytes], str]]:
    """The innermost stream and its name. Damage that shows while it is being read is reported too."""
    with ExitStack() as layers:
        try:
            is_whole = hasattr(file, "seekable") and file.seekable() and file.tell() == 0
            packed: IO[bytes] = file if is_whole else io.BytesIO(file.read())
            stream, compressed = packed, []
            for _ in range(_MAX_LAYERS):
                start = first_bytes(stream)
                if opener := next((it for magic, it in _COMPRESSIONS.items() if re.match(magic, start)), None):
                    inner, name = opener(stream), re.sub(r"\.(gz|bz2|xz)$", "", name)
                elif start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                    (inner, name), member = _from_zip(stream, member, layers), None
                elif start[257:263] in (b"ustar\0", b"ustar "):
                    (inner, name), member = _from_tar(stream, member, layers), None
                else:
                    break
                stream = io.BufferedReader(_Bounded(layers.enter_context(inner), packed))
                compressed.append(stream)
            else:
                raise LimitError(f"It is packed {_MAX_LAYERS} or more layers deep.", "Unpack it first.")
            if member is not None:
                raise InputError("member= was given, but this is no zip or tar archive.", "Leave it out.")
            yield stream, name
            for layer in compressed:
                layer.seek(0, io.SEEK_END)  # checksums stand at the end, which a tar's member does not reach
        except _DAMAGE as error:
            if isinstance(error, VyrelabError):
                raise
            raise InputError(f"It is cut short or damaged ({error}).", "Download or copy it again.") from None


def _from_zip(stream: IO[bytes], member: str | None, layers: ExitStack) -> tuple[IO[bytes], str]:
    try:
        archive = layers.enter_context(zipfile.ZipFile(stream))
        if {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
            raise InputError("It is a spreadsheet or another office document.", "Save the sheet of edges as CSV.")
        name = _choose([entry.filename for entry in archive.infolist() if not entry.filename.endswith("/")], member)
        if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # zipfile unpacks other methods with no bound on a single read.
            raise InputError("The zip archive uses a method other than deflate.", "Unpack it first.")
        return archive.open(name), name
    except VyrelabError:
        raise
    except (RuntimeError, ValueError) as error:  # a password, a newer version, or garbled names
        raise InputError(f"The zip archive cannot be opened ({error}).", "Unpack it first.") from None


def _from_tar(stream: IO[bytes], member: str | None, layers: ExitStack) -> tuple[IO[bytes], str]:
    archive = layers.enter_context(tarfile.TarFile(fileobj=stream))
    files = {entry.name: entry for entry in archive if entry.isfile()}
    name = _choose(list(files), member)
    inner = archive.extractfile(files[name])
    assert inner is not None
    return inner, name


def _choose(names: list[str], member: str | None) -> str:
    if member is not None:
        found = [member] if member in names else [name for name in names if PurePosixPath(name).name == member]
        if len(found) != 1:
            raise UnknownNameError(f"The archive has no one file {member!r}.", f"Use one of {shown_few(names)}.")
        return found[0]
    found = [name for name in names if not _NOT_A_GRAPH.search(name.removeprefix("./"))]
    # SuiteSparse keeps a matrix as NAME/NAME.mtx, beside its coordinates and right-hand sides.
    found = [name for name in found if PurePosixPath(name).match(f"{PurePosixPath(name).parent.name}.mtx")] or found
    if len(found) != 1:
        raise InputError(
            f"The archive holds {len(found)} files that could be the graph: {shown_few(found or names) or 'none'}.",
            "Choose one with member=.",
        )
    return found[0]
