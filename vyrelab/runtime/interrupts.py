"""Holding Ctrl-C back for the few steps that cannot be left half done."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def interrupts_deferred() -> Iterator[list[Any]]:
    """Deliver Ctrl-C only when the block ends. The list that it gives is not empty once one is waiting."""
    caught: list[Any] = []
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield caught
        return
    handler: Any = signal.signal(signal.SIGINT, lambda *details: caught.append(details))
    try:
        yield caught
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught[0])
