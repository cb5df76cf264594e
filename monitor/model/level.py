"""The level model: what each output should read under the operating conditions z, and how sure that is.

    expected = z′B      σ = max(z′C, typical)      doubt = z's leverage × records for each independent one

It is the canonical model's projection of y on z, with a richer z and no past outputs, which would follow a
fault. It learns from errors, so an output whose error is withheld stays as it is while the others go on.
Symbols: f columns of z, k outputs.
"""

import math

from monitor.kernel.algebra import clip, copy, dot
from monitor.kernel.blas import add_products, add_scatter, multiply, multiply_upper
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Counts, Matrix, Packed, Vector, pointer_to
from monitor.model.conditions import Conditions, remember, write_features

QUEUE = 16  # records that are multiplied at once
ERROR_CLIP, SIZE_CLIP = 4.0, 3.5  # σ; what one record may teach of the level, and of the error's size
ABSOLUTE = math.sqrt(math.pi / 2)  # a normal standard deviation, in mean absolute values
RARE, UNKNOWN = 4.0, 6.0  # times the usual leverage: conditions worth remembering, and ones never met
LEAST_UNKNOWN = 0.25  # leverage: fewer than four like records have been learned
LEAST_DOUBTED = 4.0  # σ²: with less doubt, the output is trusted to follow its inputs there too
GROSS, PROBATION = 10.0, 400  # σ, and records: after such an error there, σ itself must be learned again
ROUGHEST = 0.1  # of an output's swing: the most that σ may then become
NEARER = 0.65  # of a departure
SETTLING = 16.0  # records in which the doubt from an error in unknown conditions falls by e


class Level(Packed):
    # What is in use.
    in_use: Matrix  # (f, 2k) B and C
    whitener: Matrix  # (f, f) W, upper triangular, with (W W′)⁻¹ the ridged scatter of z
    usual_leverage: float
    typical: Vector  # (k) σ, whatever the conditions
    least: Vector  # (k) σ that rounding alone would give
    caution: Matrix  # (2, k) the doubt for a unit of leverage in the taps, and in the curves
    reliance: Matrix  # (inputs, k) how far each output moves with a standard deviation of each input
    middle: Vector  # (k) mean of the expected value
    swing: Vector  # (k) its standard deviation
    unsettled: Vector  # (k) doubt that lingers from errors in unknown conditions, in σ²
    probation: Counts  # (k) records for which that doubt follows the errors

    # What has been learned.
    learned: Matrix  # (f, 2k) B before its shrinking, and the newest C
    learned_typical: Vector
    staged: Matrix  # (f, k) the next C to be used
    staged_typical: Vector
    former: Matrix  # (f, 2k) B as it was in use two stages ago, and one
    merits: Matrix  # (5, k) how the taps' and the curves' parts of B did on records not yet learned
    creep: Vector  # (k) how far the level has been moved since its baseline
    creeping_since: Counts  # (k) times
    weight: float
    experience: float  # records, with none forgotten
    is_learning_a_state: int  # some output was on probation at the last refit
    derive_at: float  # the experience at which z is derived again

    # The records since the last refit.
    count: int
    due: int
    news: float
    foreign: int
    decay: float  # half-lives
    used: Vector  # (2k) records that gave each column an error
    scatter: Matrix  # (f, f) Σ z z′, upper triangle
    gradient: Matrix  # (f, 2k) Σ z e′
    queued_features: Matrix  # (QUEUE, f)
    queued_errors: Matrix  # (QUEUE, 2k)

    # The latest record.
    features: Vector  # (f) z
    white: Vector  # (f) z′W
    linear: Vector  # (2k) z′B and z′C
    leverage: float
    is_foreign: int
    deviation: Vector  # (k) σ
    doubt: Vector  # (k) added variance, in σ²
    guessed: Vector  # (k) the part of it that is from missing inputs
    errors: Vector  # (k)


level_at = pointer_to(Level)


@compiled
def predict(level: Level, conditions: Conditions) -> None:
    outputs, curves = len(level.typical), 1 + len(conditions.taps)
    z, white, linear = level.features, level.white, level.linear
    level.is_foreign = write_features(conditions, conditions.taps, z)
    multiply(linear, z, level.in_use)
    multiply_upper(white, z, level.whitener)
    of_taps, of_curves = dot(white[1:curves], white[1:]), dot(white[curves:], white[curves:])
    level.leverage = of_taps + of_curves
    typical, least, caution, deviation = level.typical, level.least, level.caution, level.deviation
    doubt = level.doubt
    for j in range(outputs):
        deviation[j] = math.sqrt(max(linear[outputs + j], typical[j]) ** 2 + least[j] ** 2)
        doubt[j] = of_taps * caution[0, j] + of_curves * caution[1, j]


@compiled
def doubt_errors(level: Level, is_sure: bool, is_starting: bool, hurry: float) -> None:
    """In a state never met, such as a first stop, an error of any size is the model's to learn.

    What went on in a stop or a gap is not known either, so the error that it leaves gets time to die away.
    """
    unknown = level.is_foreign or level.leverage > max(LEAST_UNKNOWN, UNKNOWN * level.usual_leverage)
    unsettled, probation, doubt, deviation = level.unsettled, level.probation, level.doubt, level.deviation
    errors, rate = level.errors, hurry / SETTLING
    for j in range(len(unsettled)):
        square = (errors[j] / deviation[j]) ** 2
        if is_starting and square > unsettled[j]:
            unsettled[j] = min(square, (2 * GROSS) ** 2)
        elif is_sure and not math.isnan(square):
            unsettled[j] += rate * ((square if probation[j] else 0.0) - unsettled[j])
            if unknown and doubt[j] > LEAST_DOUBTED:
                unsettled[j] = max(unsettled[j], square)
                probation[j] = int(PROBATION / hurry**2) if square > GROSS**2 else probation[j]
            elif probation[j]:
                probation[j] -= 1
                if not probation[j]:
                    # What was learned of σ meanwhile comes into use two stages on.
                    shown = min(deviation[j] * math.sqrt(unsettled[j]), ROUGHEST * level.swing[j])
                    for typical in (level.typical, level.staged_typical):
                        typical[j] = max(typical[j], shown)
        doubt[j] += unsettled[j]


@compiled
def learn(level: Level, conditions: Conditions, outputs: Counts, errors: Vector, scatters: Vector) -> bool:
    """`errors` move the level and `scatters` its σ, by tag; NaN withholds either. True if a refit is due."""
    count, place = len(outputs), level.count % QUEUE
    is_new = level.is_foreign != 0 or level.leverage > RARE * level.usual_leverage
    remember(conditions, level.experience + level.count, is_new)
    if level.is_foreign:
        level.foreign += 1
        return level.foreign >= QUEUE
    copy(level.queued_features[place], level.features)
    row, used, linear = level.queued_errors[place], level.used, level.linear
    deviation, doubt, unsettled = level.deviation, level.doubt, level.unsettled
    probation, swing = level.probation, level.swing
    for j in range(count):
        row[j], row[count + j] = errors[outputs[j]], scatters[outputs[j]]
    for j in range(count):
        has_error = not math.isnan(row[j])
        row[j] = clip(row[j], ERROR_CLIP * deviation[j] * math.sqrt(1 + doubt[j])) if has_error else 0.0
        used[j] += has_error
    row, used, linear = row[count:], used[count:], linear[count:]
    for j in range(count):
        # What the doubt accounts for is no part of σ.
        own = abs(row[j]) / math.sqrt(1 + max(doubt[j] - unsettled[j], 0.0))
        most = max(SIZE_CLIP * deviation[j], ROUGHEST * swing[j] * (probation[j] > 0))
        has_scatter = not math.isnan(row[j])
        row[j] = ABSOLUTE * min(own, most) - linear[j] if has_scatter else 0.0
        used[j] += has_scatter
    level.count += 1
    level.news += min(level.leverage, 0.5) - 2 * level.usual_leverage
    level.news = max(level.news, 0.0)
    if level.count % QUEUE == 0:
        add_scatter(level.scatter, 1.0, level.queued_features)
        add_products(level.gradient, level.queued_features, level.queued_errors)
    return level.count >= level.due or level.news > 2


@compiled
def shift_one(level: Level, output: int, offset: float) -> None:
    level.learned[0, output] += offset
    level.in_use[0, output] += offset
    level.former[0, output] += offset
    level.former[0, len(level.typical) + output] += offset
    level.creep[output] = 0.0


@compiled
def unlearn(level: Level, output: int, departure: float) -> float:
    """Go back to the former model if that has the output much nearer: what it learned since was passing.

    Returns by how much that moves the expected value.
    """
    former, in_use, learned, change = level.former, level.in_use, level.learned, 0.0
    for i in range(len(former)):
        change += level.features[i] * (former[i, output] - in_use[i, output])
    if abs(departure - change) >= NEARER * abs(departure):
        return 0.0
    for i in range(len(former)):
        in_use[i, output] = learned[i, output] = former[i, len(level.typical) + output] = former[i, output]
    withdraw(level, output)
    return change


@compiled
def withdraw(level: Level, output: int) -> None:
    """Learn nothing of this output from the records since the last refit: they hold a fault's onset."""
    for column in (output, len(level.typical) + output):
        level.used[column] = 0.0
        for i in range(len(level.gradient)):
            level.gradient[i, column] = 0.0
        for r in range(QUEUE):
            level.queued_errors[r, column] = 0.0
