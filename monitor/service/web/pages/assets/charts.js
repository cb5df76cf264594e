// What all charts share. They are drawn with Plotly, which reads markup in labels, and so is given no names.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const axis = (options) => ({ gridcolor: colour("line"), zeroline: false, ...options });
const titled = (text, options) =>
  axis({ title: { text, standoff: 6, font: { size: 12 } }, automargin: true, fixedrange: true, ...options });

// A trace's `meta` gives its look in the key under the chart.
const line = (name, x, y, tone, style) => ({
  name,
  x,
  y,
  meta: `${tone} ${style?.dash ? "dashed" : "line"}`,
  mode: "lines",
  line: { width: 1.3, color: colour(tone), ...style },
});
const dots = (name, x, y, tone, opacity) => ({
  name,
  x,
  y,
  meta: `${tone} dots`,
  mode: "markers",
  marker: { size: 5, color: colour(tone), opacity },
});
const area = (name, x, y, tone, alpha) => ({
  name,
  x,
  y,
  meta: `${tone} area`,
  mode: "none",
  fill: "toself",
  fillcolor: colour(tone) + alpha,
  hoverinfo: "skip",
});

const chartFigure = (key, caption, kind = "") =>
  element(
    "figure",
    { "data-key": key },
    element("figcaption", "", caption),
    element("div", `chart ${kind}`),
    element("p", "keys"),
  );

function draw(target, allTraces, layout) {
  const traces = allTraces.filter((trace) => trace?.y.some((y) => y !== null));
  const keys = traces
    .filter(({ name }) => name)
    .map(({ name, meta }) => element("span", `key ${meta}`, name));
  patch(target.nextElementSibling, keys.reverse());
  const common = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: colour("muted") },
    showlegend: false,
    margin: { l: 44, r: 8, t: 6, b: 36 },
    // A finger that starts on a chart scrolls the page; the buttons zoom.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  const options = { displayModeBar: false, responsive: true, showTips: false, doubleClick: false };
  return Plotly.react(target, traces, { ...common, ...layout }, options);
}

// A chart has a fixed width in pixels, and hears nothing of the paper's.
function fitChartsTo(paper) {
  document.body.classList.toggle("paper", paper);
  for (const chart of document.querySelectorAll(".js-plotly-plot"))
    if (chart.clientWidth)
      Plotly.relayout(chart, paper ? { width: chart.clientWidth } : { width: null, autosize: true });
}
addEventListener("beforeprint", () => fitChartsTo(true));
addEventListener("afterprint", () => fitChartsTo(false));

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return low <= high ? [low, high] : [0, 1];
}

// An axis that leaves out a few wild values, which would flatten all the rest, but none of `kept`.
function tamed(series, kept = []) {
  const bulk = series.flatMap((values) => {
    const sorted = values.filter((value) => value !== null).sort((a, b) => a - b);
    const spared = Math.ceil(sorted.length / 50);
    return sorted.length > 20 ? [sorted[spared], sorted.at(-1 - spared)] : sorted;
  });
  const [[low, high], [lowest, highest]] = [extent(bulk), extent(series.flat())];
  const span = high - low;
  if (!(span > 0 && highest - lowest > 20 * span)) return { autorange: true };
  return padded(extent([low - span / 2, high + span / 2, ...kept]));
}

const padded = ([bottom, top]) => ({ range: [bottom - (top - bottom) / 20, top + (top - bottom) / 20] });
