"""What brings each direction's statistics to unit scale, from scales measured on unseen records.

A running mean over 500 records is only a dozen independent looks, and the worst of a hundred directions is
likely to be one whose spread came out too small. So spreads lean on white noise's and on each other's, and
are widened as Student's t widens a limit. All of this fades as records accumulate.
"""

import numpy as np

from monitor.model.checks import ENERGY_RATE, SHIFT_RATE
from monitor.model.state import POWER, Model

# One row for the running mean square, and one for the running mean.
_RATES = np.array([[ENERGY_RATE], [SHIFT_RATE]])
_WHITE_VARIANCE = _RATES / (2 - _RATES) * [[0.5], [1.0]]  # the root of a mean square has half the variance
_CAUTION = np.array([[4.0], [0.0]])

CROWDING_CAUTION = 10.0  # for as many columns as records
WANDERING_CAUTION = 10.0  # where one level wanders, others creep more than a short sample shows
CLEARLY_COLOURED, SKEW = 1.5, 0.35  # noise that comes in runs gives running means heavy tails too
PRIOR_RECORDS = 150.0
LEAST_POWER = 0.6
LARGEST_POOLED_RATIO = 8.0  # so that one wild direction does not deafen the rest


def set_gains(model: Model) -> None:
    scales, records = model.staged_scales, model.staged_scale_weight
    ratio = scales[POWER + 1 :] / _WHITE_VARIANCE
    ratio = np.maximum(ratio + (1 - ratio) * (PRIOR_RECORDS / (PRIOR_RECORDS + records)), 1.0)
    pooled = np.minimum(ratio, LARGEST_POOLED_RATIO).sum(axis=1, keepdims=True) / ratio.shape[1]
    ratio = np.maximum(ratio, pooled)
    caution = _CAUTION + CROWDING_CAUTION * len(model.mean) / model.fitted_weight
    if model.wanders:
        caution = np.maximum(caution, WANDERING_CAUTION)
    tails = np.maximum(ratio / CLEARLY_COLOURED, 1.0) ** SKEW
    looks = (records / 2 * _RATES) / ratio
    model.gains[POWER + 1 :] = 1 / (np.sqrt(_WHITE_VARIANCE * ratio) * tails * (1 + caution / looks))
    model.gains[POWER] = 1 / np.sqrt(np.maximum(scales[POWER], LEAST_POWER) * model.optimism)
