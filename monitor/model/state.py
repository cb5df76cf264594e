"""The numbers of the one-step model, and the scratch space in which a record is scored.

Symbols: n tags, l of them inputs and k outputs; d columns in the joint vector; m = 2n + k directions.
"""

from monitor.kernel.algebra import draw
from monitor.kernel.compiler import compiled
from monitor.kernel.packed import Counts, Matrix, Packed, Vector, pointer_to
from monitor.model.description import LEADING_PAIRS
from monitor.model.layout import Layout, layout_of

BLOCK = 16  # records learned at once
HELD_BLOCKS = 3  # blocks that wait to be learned, so that a fault's onset can still be thrown away
HISTOGRAM_BINS = 96

INSTANT, RUNNING, LEVEL = range(3)  # the checks
CHECKS = 3
POWER, ENERGY_SPREAD, SHIFT_SPREAD = range(3)  # what is calibrated for each direction
SCALES = 3


class Model(Packed):
    inputs: int
    outputs: int
    ar: int
    x: int
    ma: int
    lags: Counts  # (d) Layout.lags
    sources: Counts  # (d) Layout.sources
    present: Counts  # (n) Layout.present
    is_setpoint: Counts  # (n)

    # The last records as [inputs, outputs, errors], in a ring.
    history: Matrix
    newest: int

    # The fit, as of the last refit.
    fitted_weight: float
    optimism: float  # residual variance on new records, over that on fitted ones
    centre: Vector  # (d)
    whitener: Matrix  # (d, d) upper triangular: (v − centre) @ whitener is standard normal
    directions: Matrix  # (k, m) unit vectors in the whitened residual: impulse, step and marginal
    residual_deviation: Vector  # (k) square root of Ψ's diagonal
    variate_weights: Matrix  # (2 · LEADING_PAIRS, d) α and γ of each leading pair
    eigenvalues: Vector  # (LEADING_PAIRS) NaN for a pair that does not exist
    omegas: Vector  # (LEADING_PAIRS)
    level_centre: Vector  # (l)
    level_directions: Matrix  # (l, 3l)

    # The running checks.
    gains: Matrix  # (SCALES, m) what brings each direction's statistics to unit scale
    energy: Vector  # (m) running mean square
    shift: Vector  # (m) running mean
    input_shift: Vector  # running mean of the whitened inputs
    process_is_sound: int  # it objects to no fault; not set while the warm-up is rehearsed
    has_fault: int  # one of its tags does
    since_gross: int
    since_glitch: int
    limits: Vector  # (CHECKS) for outliers
    alert_limits: Vector  # (CHECKS) beyond which a check objects to learning

    # Records that wait to be learned.
    held_count: int
    held_first: int
    held_doubted: int  # the oldest so many are not to be learned
    held_discarded: int  # and so many do not count towards the limits either
    unease: int  # grows while a check objects
    objections: int  # records for which that has kept the model from learning
    is_about_fault: int  # and will, until the fault ends
    strange_run: int
    random: int
    held: Matrix  # (HELD_BLOCKS · BLOCK, d)
    held_notes: Matrix  # (HELD_BLOCKS · BLOCK, CHECKS + 2) the checks, the weight and the decay
    held_scales: Matrix  # (HELD_BLOCKS · SCALES, m) sums over each block

    # What has been learned.
    weight: float
    refit_records: float  # the usual number between refits
    news: float  # since the last refit; the next is due at 1
    mean: Vector  # (d)
    covariance: Matrix  # (d, d) upper triangle
    scale_weight: float
    scales: Matrix  # (SCALES, m)
    histogram_memory: float
    histograms: Matrix  # (CHECKS, HISTOGRAM_BINS)
    resolution: Vector  # (n) each tag's rounding step, or 0
    coarsening: Vector  # (n) variance of the rounding that a tag has gained since the warm-up
    wanders: int  # whether any output does
    wandering: Counts  # (n) 1 for an output whose level the data do not pin down

    # The same as it stood at the last refit. The next refit starts from this, so that a fault that creeps in
    # has time to show before the fit follows it.
    staged_weight: float
    staged_mean: Vector
    staged_covariance: Matrix
    staged_scale_weight: float
    staged_scales: Matrix

    # The accepted baseline, which does not adapt.
    provisional: int  # if it came from too few records: how many the next one will be learned from
    baseline_weight: float
    baseline_mean: Vector
    baseline_covariance: Matrix


class Scratch(Packed):
    """The record being scored. It may be larger than the model needs, and holds nothing between records."""

    values: Vector  # (n) as the model sees them
    centred: Vector  # (d) the joint vector less the centre, with missing values filled in
    white: Vector  # (d)
    missing_count: int
    missing: Counts  # (d) columns
    basis: Matrix  # (d, d) orthonormal rows that span the missing columns' whitened directions
    triangle: Matrix  # (d, d) the missing directions in that basis
    coordinates: Vector  # (d)
    leverage: float  # 1 + the inputs' leverage
    carried: float  # the part of it that is the past outputs'
    residuals: Vector  # (m) along each direction, at unit variance in theory
    visible: Vector  # (m) the share of each direction's variance that missing values leave
    spare: Vector  # (m)
    levels: Vector  # (3l)
    checks: Vector  # (CHECKS)
    scale_terms: Matrix  # (SCALES, m) this record's part in the calibration
    gross: int
    block_weights: Vector  # (BLOCK)
    deviations: Matrix  # (BLOCK + 1, d) of the records being learned


model_at = pointer_to(Model)
scratch_at = pointer_to(Scratch)


def new_model(layout: Layout) -> Model:
    size, tags, inputs, outputs = layout.size, layout.tags, layout.inputs, layout.outputs
    directions, square = 2 * tags + outputs, (size, size)
    model = Model.zeros(
        **dict.fromkeys(("lags", "sources", "centre", "mean", "staged_mean", "baseline_mean"), size),
        **dict.fromkeys(("whitener", "covariance", "staged_covariance", "baseline_covariance"), square),
        **dict.fromkeys(("present", "is_setpoint", "resolution", "coarsening", "wandering"), tags),
        **dict.fromkeys(("gains", "scales", "staged_scales"), (SCALES, directions)),
        history=(layout.depth + 1, tags + outputs),
        directions=(outputs, directions),
        residual_deviation=outputs,
        variate_weights=(2 * LEADING_PAIRS, size),
        eigenvalues=LEADING_PAIRS,
        omegas=LEADING_PAIRS,
        level_centre=inputs,
        level_directions=(inputs, 3 * inputs),
        energy=directions,
        shift=directions,
        input_shift=layout.input_columns,
        limits=CHECKS,
        alert_limits=CHECKS,
        held=(HELD_BLOCKS * BLOCK, size),
        held_notes=(HELD_BLOCKS * BLOCK, CHECKS + 2),
        held_scales=(HELD_BLOCKS * SCALES, directions),
        histograms=(CHECKS, HISTOGRAM_BINS),
    )
    model.inputs, model.outputs = inputs, outputs
    model.ar, model.x, model.ma = layout.ar, layout.x, layout.ma
    model.lags[:], model.sources[:], model.present[:] = layout.lags, layout.sources, layout.present
    return model


def new_scratch(tags: int, size: int) -> Scratch:
    directions = 3 * tags
    return Scratch.zeros(
        **dict.fromkeys(("centred", "white", "missing", "coordinates"), size),
        **dict.fromkeys(("residuals", "visible", "levels"), directions),
        **dict.fromkeys(("basis", "triangle"), (size, size)),
        values=tags,
        spare=directions,
        checks=CHECKS,
        block_weights=BLOCK,
        scale_terms=(SCALES, directions),
        deviations=(BLOCK + 1, size),
    )


def layout_in(model: Model) -> Layout:
    return layout_of(model.inputs, model.outputs, model.ar, model.x, model.ma)


@compiled
def next_random(model: Model) -> float:
    """Uniform on [0, 1), from a generator that is part of the state, so that a replay repeats it."""
    model.random, uniform = draw(model.random)
    return uniform
