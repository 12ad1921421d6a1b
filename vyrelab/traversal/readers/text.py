"""Text in blocks of whole lines, to be parsed side by side."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO, TypeVar

import numpy as np

from vyrelab.errors import InputError, LimitError
from vyrelab.traversal.arcs import HOST_THREADS

T = TypeVar("T")

BLOCK = 1 << 20  # characters; a block's working arrays stay in the processor's cache
MAX_LINE = 1 << 20
_THREADS = min(HOST_THREADS, 4)  # more only wait for the thread that reads


@dataclass(frozen=True)
class Lines:
    """Whole lines, each ending in a line feed. `line` is the number of the first."""

    line: int
    text: str

    def lines(self) -> list[str]:
        return self.text.split("\n")[:-1]

    def starting_at(self, line: int) -> "Lines":
        return Lines(line, self.text.split("\n", line - self.line)[-1])


def blocks(stream: IO[bytes], encoding: str) -> Iterator[Lines]:
    """The text in blocks, none of which ends inside quotes, so that each can be parsed alone."""
    reader, line = io.TextIOWrapper(stream, encoding), 1
    try:
        while text := reader.read(BLOCK):
            parts = [text, reader.readline(MAX_LINE)]
            if len(parts[1]) == MAX_LINE:
                at = line + text.count("\n")
                raise LimitError(f"Line {at:,} has over {MAX_LINE:,} characters.", "Put one edge on each line.")
            quotes, room = (text.count('"') if '"' in text else 0) + parts[1].count('"'), BLOCK
            while quotes % 2 and room > 0 and (more := reader.readline(MAX_LINE)):
                parts.append(more)
                quotes, room = quotes + more.count('"'), room - len(more)
            text = "".join(parts)
            if "\0" in text:
                at = line + text.count("\n", 0, text.index("\0"))
                raise InputError(
                    f"Line {at:,} holds a zero byte, so this is not text in {encoding}.",
                    "If it is text, pass its encoding, such as encoding='utf-16-le'; else export it as CSV.",
                )
            yield Lines(line, text if text.endswith("\n") else text + "\n")
            line += int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n")))  # beats str.count
    except UnicodeError as error:
        raise undecodable(encoding, f"at or after line {line:,} ({error})") from None
    finally:
        if not stream.closed:
            reader.detach()


def undecodable(encoding: str, where: str) -> InputError:
    fix = "Save it as UTF-8, or pass its encoding, such as encoding='cp1252' or 'utf-16'."
    return InputError(f"It is not text in {encoding}, {where}.", fix)


def parsed(parse: Callable[[Lines], T], pending: Iterable[Lines]) -> Iterator[T]:
    """`map` on threads, reading only a few blocks ahead. Results, and so errors, come in the file's order."""
    # Once it has freed a large allocation, glibc keeps freed memory instead of faulting it in again for every block.
    np.empty(24 << 20, np.uint8)
    with ThreadPoolExecutor(_THREADS) as pool:
        running: deque[Future[T]] = deque()
        for block in pending:
            running.append(pool.submit(parse, block))
            if len(running) > 2 * _THREADS:
                yield running.popleft().result()
        yield from (future.result() for future in running)
