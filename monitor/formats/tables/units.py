"""Units that cells carry, as in `986 W`. Dashboards choose the prefix anew for each cell."""

import re
from collections.abc import Iterable
from functools import lru_cache

QUANTITY = re.compile(r"([$€£]?)([-+]?\d(?:[\d.,]*\d)?)(\s*[%°€].*|\s+[^\W\d].*)?")
MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6, "Bil": 1e9}  # of a plain number

_PREFIXES = {"": 1.0, "n": 1e-9, "µ": 1e-6, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "h": 1e2}
_PREFIXES |= {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_PREFIXES |= {f"{letter}i": 1024.0**power for power, letter in enumerate("KMGT", 1)}
_SECONDS = {"min": 60.0, "mins": 60.0, "hour": 3600.0, "hours": 3600.0, "day": 86400.0, "days": 86400.0}
_RAISED = re.compile(r"[^/]*[²³23]")  # a prefix on these is squared or cubed, or not, as the trade has it


def split_unit(cell: str) -> tuple[str, str]:
    """
    >>> split_unit("1.016 kW"), split_unit("$5"), split_unit("Bad")
    (('1.016', 'kW'), ('5', '$'), ('Bad', ''))
    """
    match = QUANTITY.fullmatch(cell)
    return (match[2], match[1] or (match[3] or "").strip()) if match else (cell, "")


@lru_cache(maxsize=1024)
def ratio(unit: str, target: str) -> float | None:
    """How many of `target` make one `unit`; None if they measure different things.

    >>> ratio("kW", "W"), ratio("mW", "kW"), ratio("min", "s"), ratio("K", ""), ratio("kPa", "bar")
    (1000.0, 1e-06, 60.0, 1000.0, None)
    """
    if unit == target:
        return 1.0
    own, other = _meanings(unit), _meanings(target)
    return next((own[base] / other[base] for base in own if base in other), None if unit else 1.0)


def _meanings(unit: str) -> dict[str, float]:
    if unit in _SECONDS:
        return {"s": _SECONDS[unit]}
    if unit in MULTIPLES or _RAISED.match(unit):
        return {"": MULTIPLES[unit]} if unit in MULTIPLES else {}
    return {
        unit.removeprefix(prefix): size
        for prefix, size in _PREFIXES.items()
        if unit.startswith(prefix) and (unit != prefix or not unit)
    }


def common_unit(cells: Iterable[str]) -> str:
    """The plainest spelling of the unit that most cells carry, with whatever prefix; else nothing."""
    units = [split_unit(cell)[1] for cell in cells if QUANTITY.fullmatch(cell)]
    usual = max(units, key=units.count, default="")
    alike = [unit for unit in units if ratio(unit, usual) and ratio(usual, unit)]
    return min(alike, key=len) if len(alike) > max(2, 0.75 * len(units)) else ""
