// The canonical variates and the model.

const chosenPair = (pairs) => Math.min(place.get("pair") === "2" ? 1 : 0, pairs.length - 1);

function guide(xs, slope) {
  const ends = extent(xs);
  return {
    ...line(
      "",
      ends,
      ends.map((x) => slope * x),
      "ink",
      { width: 1, dash: "dot" },
    ),
    hoverinfo: "skip",
  };
}

function drawScatter(target, { quiet, alarm }, correlation) {
  const traces = [
    dots("In a fault", alarm.input, alarm.output, "critical", 0.5),
    dots("Normal", quiet.input, quiet.output, "actual", 0.4),
    correlation !== undefined && guide([...quiet.input, ...alarm.input], correlation),
  ];
  const xaxis = titled("ζ₂, z-score", tamed([quiet.input, alarm.input]));
  return draw(target, traces.filter(Boolean), {
    xaxis,
    yaxis: titled("ζ₁, z-score", tamed([quiet.output, alarm.output])),
  });
}

function drawProbability(target, { normal, observed }) {
  return draw(
    target,
    [{ ...dots("", normal, observed, "actual", 0.6), hoverinfo: "x+y" }, guide(normal, 1)],
    {
      xaxis: titled("Normal quantile"),
      yaxis: titled("Observed z-score", tamed([observed, extent(normal)])),
    },
  );
}

function showVariates({ pairs, model }) {
  const index = chosenPair(pairs);
  const choice = (_, i) =>
    anchor(place.link({ pair: i + 1 }), `Pair ${i + 1}`, { class: "button", "aria-current": i === index });
  patch(byId("pair"), pairs.map(choice));
  patch(
    byId("variates"),
    chartFigure("scatter", "Output ζ₁ against input ζ₂", "pair-chart"),
    ["output ζ₁", "input ζ₂", "residual"].map((name) =>
      chartFigure(name, `Normal probability: ${name}`, "probability"),
    ),
  );
  const [scatter, ...plots] = byId("variates").querySelectorAll(".chart");
  return [
    drawScatter(scatter, pairs[index], model?.pairs[index]?.correlation),
    ...plots.map((plot, i) => drawProbability(plot, pairs[index].probability[i])),
  ];
}

function showModel({ kind, order, records, stable, pairs, weights }) {
  const lags = `, with lags of outputs ${order.ar}, inputs ${order.x} and errors ${order.ma}; ${stable ? "stable" : "not stable"}`;
  patch(
    byId("model-note"),
    `${kind === "armax" ? `ARMAX${lags}` : capital(kind)}. Learned from ${count(records)} effective records.`,
  );
  const pairColumns = [
    ["Pair", "", (_, i) => i + 1],
    ["Correlation", "number", (pair) => pair.correlation?.toFixed(4) ?? "–"],
    ["λ", "number", (pair) => figure(pair.eigenvalue, 3)],
    ["ω", "number", (pair) => figure(pair.omega, 3)],
    ["Regime", "", (pair) => capital(pair.regime)],
    ["p", "number", (pair) => (pair.p < 0.001 ? "< 0.001" : figure(pair.p, 2))],
  ];
  const index = chosenPair(weights);
  const weightTable = (side) => {
    const columns = [
      [`Largest ${side} weights of pair ${index + 1}`, "words bare", ([name]) => name],
      ["", "bare", ([, weight]) => [signedBar(weight, "actual"), signed(weight)]],
    ];
    return element(
      "div",
      { id: `${side}-weights` },
      table(columns, weights[index][`${side}s`], () => ""),
    );
  };
  const listed = element(
    "div",
    { id: "pairs", class: "scroll" },
    table(pairColumns, pairs, () => ""),
  );
  patch(byId("model"), pairs.length > 0 && [listed, weightTable("output"), weightTable("input")]);
}
