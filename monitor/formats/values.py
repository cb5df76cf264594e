"""JSON values to numbers. A value that is no usable number becomes NaN, and is counted by reason."""

import json
import reprlib
import struct
from collections import Counter
from contextlib import suppress
from itertools import chain
from typing import Any
from unicodedata import category

import numpy as np
from numpy.typing import NDArray

from monitor.engine.records import Floats

MAX_NAME = 255


def _marked_nan(mark: int) -> float:
    return float(struct.unpack("d", struct.pack("Q", 0x7FF8_0000_0000_0000 | mark))[0])


# NaNs that carry the reason for a hole through numpy, until `screen` counts it.
ABSENT, TEXT, BAD_QUALITY = map(_marked_nan, (1, 2, 3))
_REASONS = {"absent_value": ABSENT, "text_value": TEXT, "bad_quality": BAD_QUALITY}
_WORDS = {"true": 1.0, "false": 0.0, "": np.nan}


def marked(values: Floats, mark: float) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = values.view(np.int64) == np.float64(mark).view(np.int64)
    return found


def to_floats(rows: list[Any], width: int) -> Floats:
    """A matrix from sequences of JSON values. Null, booleans and numbers in quotes convert too."""
    pack = struct.Struct(f"{width}d").pack
    with suppress(struct.error, OverflowError):
        return np.frombuffer(bytearray().join([pack(*row) for row in rows])).reshape(-1, width)
    with suppress(ValueError, TypeError, OverflowError):
        return np.fromiter(chain.from_iterable(rows), np.float64, len(rows) * width).reshape(-1, width)
    numbers = [value if type(value) is float else _number(value) for value in chain.from_iterable(rows)]
    return np.array(numbers, np.float64).reshape(-1, width)


def _number(value: Any) -> float:
    if value is None:
        return np.nan
    try:
        return float(value)
    except OverflowError:
        return np.inf
    except ValueError, TypeError:
        return _WORDS.get(value.strip().lower(), TEXT) if isinstance(value, str) else TEXT


def screen(values: Floats, sentinels: tuple[float, ...], dropped: Counter[str]) -> None:
    """Count each hole, infinity and sentinel, and leave a plain NaN in its place."""
    unusable = ~np.isfinite(values)
    for sentinel in sentinels:
        unusable |= values == sentinel
    if not (found := values[unusable]).size:
        return
    counts = {reason: int(marked(found, mark).sum()) for reason, mark in _REASONS.items()}
    counts |= {"infinite_value": int(np.isinf(found).sum()), "sentinel_value": int(np.isfinite(found).sum())}
    counts["null_value"] = found.size - sum(counts.values())
    dropped.update({reason: count for reason, count in counts.items() if count})
    values[unusable] = np.nan


_JOINERS = "\u200c\u200d"


def label(value: Any) -> str | None:
    """A JSON value as the name of a stream, tag or mode; None if it can be none.

    >>> label("A"), label(7), label(7.0), label(True), label([1])
    ('A', '7', '7', 'true', None)
    """
    if isinstance(value, int | float):
        value = json.dumps(value).removesuffix(".0")
    if not isinstance(value, str) or value == "NaN":  # how many programs write that there is none
        return None
    if 0 < len(value) <= MAX_NAME and (value.isprintable() or _is_legible(value)):
        return value
    return None


def _is_legible(name: str) -> bool:
    """Allows any space, the joiners and tags of emoji and of scripts, and characters newer than Python."""
    return all(
        char.isprintable()
        or char in _JOINERS
        or "\U000e0020" <= char <= "\U000e007f"
        or category(char) in ("Zs", "Cn")
        for char in name
    ) and any(char.isprintable() or category(char) != "Cf" for char in name)


def shown(value: Any) -> str:
    """A short, single-line rendering of something from a message, for a rejection's detail."""
    return _REPR.repr(value)


_REPR = reprlib.Repr()
_REPR.maxstring, _REPR.maxlevel = 80, 2
