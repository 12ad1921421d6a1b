"""Holding Ctrl-C back for the few steps that cannot be left half done."""

import _signal  # `signal` tries to make an enum of each handler, which takes as long as a small kernel
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def interrupts_deferred() -> Iterator[list[Any]]:
    """Deliver Ctrl-C only when the block ends. The list that it gives is not empty once one is waiting."""
    caught: list[Any] = []
    if threading.current_thread() is not threading.main_thread() or not callable(_signal.getsignal(_signal.SIGINT)):
        yield caught
        return
    handler: Any = _signal.signal(_signal.SIGINT, lambda *details: caught.append(details))
    try:
        yield caught
    finally:
        _signal.signal(_signal.SIGINT, handler)
        if caught:
            handler(*caught[0])
