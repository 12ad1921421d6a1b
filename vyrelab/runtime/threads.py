"""Work that several threads share, as the driver and NumPy release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def side_by_side(pool: ThreadPoolExecutor, function: Callable[..., T], *arguments: Sequence[Any]) -> list[T]:
    """`map`, in a pool's threads; or in this one once Python has begun to exit, when no pool takes work."""
    try:
        results = pool.map(function, *arguments)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
        results = map(function, *arguments)
    return list(results)
