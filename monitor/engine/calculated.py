"""Calculated tags, worked out for many records at once."""

import numpy as np

from monitor.config.formulas import Formula, Operation
from monitor.config.models import ModelSettings
from monitor.engine.records import Floats


def variables_of(settings: ModelSettings, values: Floats) -> Floats:
    """From rows of `settings.columns` to rows of `settings.variables`."""
    if not settings.calculated:
        return values
    known = dict(zip(settings.columns, values.T, strict=True))
    with np.errstate(all="ignore"):
        for tag, formula in settings.formulas.items():
            known[tag] = _evaluate(formula, known)
    return np.ascontiguousarray(np.transpose([known[tag] for tag in settings.variables]))


def _evaluate(formula: Formula, known: dict[str, Floats]) -> Floats:
    """The result is missing where an operand is, even of a comparison, and where it is not finite."""
    if not isinstance(formula, Operation):
        return known[formula] if isinstance(formula, str) else np.array(formula)
    operands = [_evaluate(operand, known) for operand in formula.operands]
    result = getattr(np, formula.name)(*operands)
    is_known = np.isfinite(result)
    for operand in operands:
        is_known = is_known & np.isfinite(operand)
    return np.where(is_known, result, np.nan)
