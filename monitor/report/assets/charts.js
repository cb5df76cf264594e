// The charts, drawn with Plotly.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly reads tags and entities in any label.
const plain = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

// Plotly shows a number on a date axis in the browser's zone, and a string as it is written.
const utc = (time) => new Date(time).toISOString().slice(0, -1);
const fromUtc = (text) => Date.parse(`${text.replace(" ", "T")}${text.length === 13 ? ":00" : ""}${text.length > 10 ? "Z" : ""}`);

const axis = (options) => ({ gridcolor: colour("line"), zeroline: false, ...options });
const titled = (text, options) => axis({ title: { text, standoff: 6, font: { size: 12 } }, automargin: true, fixedrange: true, ...options });
const line = (name, x, y, style) => ({ name, x, y, mode: "lines", line: { width: 1.3, ...style } });
const dots = (name, x, y, color, opacity) => ({ name, x, y, mode: "markers", marker: { size: 5, color, opacity } });

function draw(target, traces, layout) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: colour("muted") };
  const legend = { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false };
  const common = { font, legend, showlegend: false, margin: { l: 44, r: 8, t: 22, b: 36 } };
  const options = { displayModeBar: false, responsive: true, showTips: false, doubleClick: false };
  return Plotly.react(target, traces, { ...common, ...layout }, options);
}

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return low <= high ? [low, high] : [0, 1];
}

// What the charts over time share: the stretch that is shown, and a band for each alert in it.
class Timeline {
  constructor(view, window) {
    const { time } = view.trace;
    const [first, last] = extent(time);
    const latest = Math.max(last, view.status.time ?? last);
    this.window = window ?? [first, Math.max(latest, first + 1)];
    const inside = (i) => time[i] >= this.window[0] && time[i] <= this.window[1];
    const crosses = (i) => time[i] < this.window[0] && time[i + 1] > this.window[1];
    // A neighbour on each side carries the lines to the edges.
    this.shown = [...time.keys()].filter((i) => [i - 1, i, i + 1].some(inside) || crosses(i) || crosses(i - 1));
    this.times = this.pick(time).map(utc);
    this.alerts = view.alerts.map((alert) => ({ ...alert, end: alert.end ?? Math.max(latest, alert.start) }));
  }

  pick(values) {
    return this.shown.map((i) => values[i]);
  }

  // One filled trace for each kind of band: as shapes, thousands of alerts would take seconds to draw.
  band(name, tone, spans) {
    const [from, to] = this.window;
    const visible = spans.filter(({ start, end }) => start <= to && end >= from);
    const corners = ({ start, end }) => [start, start, ...Array(2).fill(Math.max(end, start + (to - from) / 600))];
    return {
      name,
      x: visible.flatMap((span) => corners(span).map(utc)),
      y: visible.flatMap(() => [0, 1, 1, 0]),
      mode: "none",
      fill: "toself",
      fillcolor: `${colour(tone)}22`,
      hoverinfo: "skip",
      legendrank: 2000,
    };
  }

  draw(target, traces, { bands = [], yaxis, ...layout }) {
    const alerts = ["info", "warning", "critical"].map((severity) =>
      this.band(`${capital(severity)} alert`, severity, this.alerts.filter((alert) => alert.severity === severity)),
    );
    const behind = [...bands, ...alerts].filter(({ x }) => x.length);
    return draw(target, [...behind, ...traces.map((trace) => ({ ...trace, yaxis: "y2" }))], {
      xaxis: axis({ type: "date", range: this.window.map(utc), hoverformat: "%Y-%m-%d %H:%M:%S", ticklabelstandoff: 4 }),
      yaxis: { range: [0, 1], visible: false, fixedrange: true },
      yaxis2: axis({ overlaying: "y", tickmode: "auto", showgrid: true, fixedrange: true, automargin: true, ticklabelstandoff: 4, ...yaxis }),
      hovermode: "x unified",
      ...layout,
    });
  }
}

function unscoredSpans({ time, peak }) {
  const spans = [];
  peak.forEach((score, i) => {
    if (score !== null) return;
    if (i === 0 || peak[i - 1] !== null) spans.push({ start: time[i] });
    spans.at(-1).end = time[i];
  });
  return spans;
}

function drawControlChart(target, trace, timeline) {
  const [peak, mean, limit] = [trace.peak, trace.mean, trace.limit].map((values) => timeline.pick(values));
  const { times } = timeline;
  const merged = peak.some((value, i) => value !== mean[i]);
  const traces = [
    ...(merged ? [line("Peak score", times, peak, { color: colour("faint"), width: 1 })] : []),
    line(merged ? "Mean score" : "Score", times, mean, { color: colour("actual"), width: 1.1 }),
    line("Limit", times, limit, { color: colour("critical"), dash: "dash", width: 1.5 }),
  ];
  // One wild reading would flatten all the rest on a linear scale.
  const [highest, usualLimit] = [extent(peak)[1], extent(limit)[1]];
  const yaxis =
    highest > 12 * usualLimit
      ? { title: { text: "Score, log scale" }, type: "log", range: [usualLimit / 5, highest * 1.5].map(Math.log10), dtick: 1, tickmode: highest < 1e6 ? "linear" : "auto" }
      : { title: { text: "Score" }, range: [0, 1.08 * Math.max(highest, 1.5 * usualLimit)] };
  const bands = [timeline.band("Learning or not scored", "muted", unscoredSpans(trace))];
  return timeline.draw(target, traces, { bands, yaxis, showlegend: true, margin: { l: 64, r: 8, t: 22, b: 38 } });
}

function drawTag(target, trace, tag, timeline) {
  const traces = [
    line("Expected", timeline.times, timeline.pick(trace.expected[tag]), { color: colour("expected"), width: 1.6 }),
    line("Actual", timeline.times, timeline.pick(trace.actual[tag]), { color: colour("actual") }),
  ];
  const yaxis = { hoverformat: ".7~g", exponentformat: "e", nticks: 6 };
  return timeline.draw(target, traces, { yaxis, margin: { l: 64, r: 8, t: 6, b: 38 } });
}

function guide(xs, slope) {
  const ends = extent(xs);
  const style = { color: colour("ink"), width: 1, dash: "dot" };
  return { ...line("Model", ends, ends.map((x) => slope * x), style), hoverinfo: "skip" };
}

function drawScatter(target, { quiet, alarm }, correlation) {
  const traces = [
    dots("In alarm", alarm.input, alarm.output, colour("critical"), 0.5),
    dots("Normal", quiet.input, quiet.output, colour("actual"), 0.4),
    ...(correlation === undefined ? [] : [guide([...quiet.input, ...alarm.input], correlation)]),
  ];
  return draw(target, traces, { xaxis: titled("ζ₂, z-score"), yaxis: titled("ζ₁, z-score"), showlegend: true });
}

function drawProbability(target, { normal, observed }) {
  const traces = [{ ...dots("", normal, observed, colour("actual"), 0.6), hoverinfo: "x+y" }, guide(normal, 1)];
  return draw(target, traces, { xaxis: titled("Normal quantile"), yaxis: titled("Observed z-score") });
}

function drawWeights(target, weights) {
  const places = [...weights.keys()];
  const short = (name) => ([...name].length > 28 ? `…${[...name].slice(-27).join("")}` : name);
  const bars = {
    type: "bar",
    orientation: "h",
    x: weights.map(([, weight]) => weight),
    y: places,
    hovertext: weights.map(([name, weight]) => `${plain(name)}: ${figure(weight, 3)}`),
    hoverinfo: "text",
    width: 0.6,
    marker: { color: colour("actual") },
  };
  const ticktext = weights.map(([name]) => `${plain(short(name))} `);
  return draw(target, [bars], {
    xaxis: titled("Weight, over standardised tags", { range: [-1, 1], zeroline: true, zerolinecolor: colour("muted") }),
    yaxis: { tickvals: places, ticktext, range: [Math.max(places.length, 5) - 0.5, -0.5], automargin: true, fixedrange: true, showgrid: false, zeroline: false },
    margin: { l: 8, r: 8, t: 6, b: 36 },
  });
}
