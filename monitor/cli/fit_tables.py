"""A fitted model as plain tables. A table too wide for the terminal continues below; nothing is cut short."""

from collections.abc import Iterator, Mapping

from rich.cells import cell_len

from monitor.model.description import Description, Pair, Validation

DETAILED_PAIRS = 5

Columns = Mapping[str, Mapping[str, float | str]]
"""By heading, then by row name."""

_KINDS = {"linear": "Linear", "power": "Power (Cobb-Douglas)", "armax": "ARMAX"}
_GAP = "  "


def describe_in_tables(model: Description, width: int) -> str:
    sections = [_summary(model)]
    sections += ("\n".join([title, *_table(columns, width)]) for title, columns in _tables(model))
    if len(model.pairs) > DETAILED_PAIRS:
        sections.append(f"--json gives the weights of all {len(model.pairs)} pairs.")
    return "\n\n".join(sections)


def _summary(model: Description) -> str:
    lines = [f"{_KINDS[model.kind]} model of {model.records:,.0f} records"]
    if model.kind == "power":
        lines.append("Figures are of logarithms, so each coefficient is an exponent")
    if model.kind == "armax":
        lines.append("Order: " + ", ".join(f"{name} = {lags}" for name, lags in model.order.items()))
        verdict = "stable" if model.stable else "not stable"
        lines.append(f"Dynamics: {verdict}, with spectral radius {model.spectral_radius:.4f}")
    return "\n".join(lines)


def _tables(model: Description) -> Iterator[tuple[str, Columns]]:
    if model.pairs:
        yield "Canonical pairs", _pairs(model.pairs)
    errors = {output: max(row[output], 0) ** 0.5 for output, row in model.residual_covariance.items()}
    yield "Fit", {"R²": _fixed(model.r_squared), "residual s.d.": errors}
    if model.validation:
        yield from _validation(model.validation, model.canonical_correlations)
    coefficients = {
        output: {"(intercept)": model.intercepts[output]} | row for output, row in model.coefficients.items()
    }
    yield "Coefficients, one column for each output", coefficients
    yield "Residual covariance Ψ", model.residual_covariance
    for number, pair in enumerate(model.pairs[:DETAILED_PAIRS], 1):
        outputs = {"weight": _fixed(pair.output_weights), "loading": _fixed(pair.output_loadings)}
        inputs = {"weight": _fixed(pair.input_weights), "loading": _fixed(pair.input_loadings)}
        yield f"Pair {number}: output variate ζ₁", {"α": pair.alpha, **outputs}
        yield f"Pair {number}: input variate ζ₂", {"γ": pair.gamma, **inputs}


def _pairs(pairs: list[Pair]) -> Columns:
    rows: list[dict[str, float | str]] = [
        {
            "correlation": f"{pair.correlation:.6f}",
            "λ": f"{pair.eigenvalue:.5g}",
            "ω": f"{pair.omega:.3g}",
            "regime": pair.regime,
            "Wilks' Λ": f"{pair.significance.wilks_lambda:.4g}",
            "χ²": f"{pair.significance.chi_square:.1f}",
            "d.f.": str(pair.significance.degrees_of_freedom),
            "p": f"{pair.significance.p_value:.4f}",
        }
        for pair in pairs
    ]
    return {heading: {str(number): row[heading] for number, row in enumerate(rows, 1)} for heading in rows[0]}


def _validation(validation: Validation, fitted: list[float]) -> Iterator[tuple[str, Columns]]:
    title = f"Validation on {validation.records:,} other records"
    yield title, {"R²": _fixed(validation.r_squared), "RMSE": validation.rmse, "bias": validation.bias}
    if fitted:
        samples = {"fitted": fitted, "validation": validation.canonical_correlations}
        yield (
            "Canonical correlations in both samples",
            {name: {str(i): f"{r:.6f}" for i, r in enumerate(found, 1)} for name, found in samples.items()},
        )


def _fixed(column: Mapping[str, float]) -> dict[str, str]:
    return {name: f"{value:.4f}" for name, value in column.items()}


def _text(value: float | str) -> str:
    if not isinstance(value, str):
        return f"{value:.6g}"
    return value if value.isprintable() else repr(value)  # a terminal obeys control characters


def _aligned(cells: list[float | str], *, left: bool = False) -> list[str]:
    texts = [_text(cell) for cell in cells]
    lengths = [len(text) if text.isascii() else cell_len(text) for text in texts]
    longest = max(lengths)
    pads = [" " * (longest - length) for length in lengths]
    return [text + pad if left else pad + text for text, pad in zip(texts, pads, strict=True)]


def _table(columns: Columns, width: int) -> Iterator[str]:
    names = list(next(iter(columns.values())))
    stub = _aligned(["", *names], left=True)
    parts, room = [], 0
    for heading, column in columns.items():
        cells = _aligned([heading, *(column.get(name, "") for name in names)])
        needed = len(_GAP) + cell_len(cells[0])
        if needed > room:
            parts.append([stub])
            room = width - len(_GAP) - len(stub[0])
        parts[-1].append(cells)
        room -= needed
    for number, part in enumerate(parts):
        if number:
            yield ""
        yield from (_GAP + _GAP.join(row) for row in zip(*part, strict=True))
