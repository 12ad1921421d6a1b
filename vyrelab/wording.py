"""Numbers and names as every message, view and report writes them."""

import itertools
from collections.abc import Container, Iterable, Sequence

import numpy as np


def visible(name: object, width: int = 400) -> str:
    r"""One line of at most `width` characters. Those that would be unseen, reorder text or break XML are escaped.

    >>> print(visible("a\nb\u202e"), visible("abcdefghij", 7))
    a\nb\u202e abc…hij
    """
    text = str(name)
    if len(text) > width:
        text = f"{text[: width // 2]}…{text[-((width - 1) // 2) :]}"
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def dispatches(count: int) -> str:
    return counted(count, "dispatch", "dispatches")


def listed(items: Iterable[object], total: int, most: int = 6) -> str:
    """The first few of `total` items; no more are read.

    >>> listed(range(100), 100, most=2)
    '0, 1 and 98 more'
    """
    shown = ", ".join(visible(item, 48) for item in itertools.islice(items, most))
    return f"{shown} and {total - most:,} more" if total > most else shown


def figure(number: float) -> str:
    """Three significant digits, and never an exponent.

    >>> figure(0.00005), figure(2), figure(12345.6)
    ('0.0000500', '2.00', '12,346')
    """
    if not np.isfinite(number):
        return "n/a"
    rounded = float(f"{abs(number):.3g}")
    return f"{number:,.{max(0, 2 - int(np.floor(np.log10(rounded))))}f}" if rounded else "0"


def size(nbytes: float) -> str:
    """A count of bytes, in powers of 1,000, like the rates beside it.

    >>> size(12), size(1_073_741_824)
    ('12 B', '1.07 GB')
    """
    power = sum(abs(nbytes) >= 999.5 * 1000**k for k in range(4))
    return f"{figure(nbytes / 1000**power)} {' kMGT'[power]}B" if power else f"{nbytes:.0f} B"


def time_name(device: object) -> str:
    """What a time taken on this device, or on the one that this text describes, may be called."""
    return "GPU time" if " (gpu, " in str(device) else "CPU time"


def short_code(code: str) -> str:
    """The number alone, if the code has one.

    >>> short_code("MKL004_MULTIPLE_CONSUMERS"), short_code("TOO_WIDE")
    ('MKL004', 'TOO_WIDE')
    """
    number = code.partition("_")[0]
    return number if number[-1:].isdigit() else code


def first_few(names: Sequence[str], most: int) -> str:
    """Names with commas, and dots for those past `most`."""
    return ", ".join([*names[:most], "..."] if len(names) > most else names)


def unused_name(wanted: str, taken: Container[str]) -> str:
    """`wanted`, with a number after it if it is taken."""
    numbered = (f"{wanted}_{n}" for n in itertools.count(1))
    return next(name for name in itertools.chain([wanted], numbered) if name not in taken)
