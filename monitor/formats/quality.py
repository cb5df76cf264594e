"""Whether a source vouches for a value."""

import re
from typing import Any, Literal

Good = Literal["opcua"] | tuple[bool | float | str, ...]

_HEX_CODE = re.compile(r"\b0x([0-9a-f]{1,8})\b")


def is_good(quality: Any, good: Good) -> bool:
    """No quality at all is good. Otherwise it is one of `good`, or an OPC UA status of severity Good.

    >>> is_good("Good", ("good",)), is_good("192", (192,)), is_good(False, (True,))
    (True, True, False)
    >>> is_good("OK (0x0)", "opcua"), is_good({"Code": 0x40920000}, "opcua")
    (True, False)
    """
    if quality is None:
        return True
    if good == "opcua":
        return _status_is_good(quality)
    return quality in good or _spelled(quality) in map(_spelled, good)


def _spelled(quality: Any) -> str:
    return str(quality).strip().lower().removesuffix(".0")


def _status_is_good(status: Any) -> bool:
    if isinstance(status, dict):  # encoders leave out a code of 0
        status = status.get("Code", status.get("Symbol", 0))
    if isinstance(status, str):
        text = _spelled(status)
        if code := _HEX_CODE.search(text):
            status = int(code[1], 16)
        elif text.isdecimal() and len(text) <= 10:
            status = int(text)
        else:
            return text.startswith(("good", "ok"))
    return type(status) is int and 0 <= status < 2**30
