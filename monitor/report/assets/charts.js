// The charts, drawn with Plotly.

const TIME_BINS = 400;

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly reads tags and entities in any label.
const plain = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

// Plotly shows a number on a date axis in the browser's zone, and a string as it is written.
const utc = (time) => new Date(time).toISOString().slice(0, -1);
const fromUtc = (text) =>
  Date.parse(`${text.replace(" ", "T")}${text.length === 13 ? ":00" : ""}${text.length > 10 ? "Z" : ""}`);

const axis = (options) => ({ gridcolor: colour("line"), zeroline: false, ...options });
const titled = (text, options) =>
  axis({ title: { text, standoff: 6, font: { size: 12 } }, automargin: true, fixedrange: true, ...options });
const line = (name, x, y, style) => ({ name, x, y, mode: "lines", line: { width: 1.3, ...style } });
const dots = (name, x, y, color, opacity) => ({
  name,
  x,
  y,
  mode: "markers",
  marker: { size: 5, color, opacity },
});

function draw(target, traces, layout) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: colour("muted") };
  const legend = {
    orientation: "h",
    x: 1,
    xanchor: "right",
    y: 1,
    yanchor: "bottom",
    itemclick: false,
    itemdoubleclick: false,
  };
  const common = { font, legend, showlegend: false, margin: { l: 44, r: 8, t: 22, b: 36 } };
  const options = { displayModeBar: false, responsive: true, showTips: false, doubleClick: false };
  return Plotly.react(target, traces, { ...common, ...layout }, options);
}

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return low <= high ? [low, high] : [0, 1];
}

// An axis that leaves out a few wild values, which would flatten all the rest.
function tamed(...series) {
  const bulk = series.flatMap((values) => {
    const sorted = values.filter((value) => value !== null).sort((a, b) => a - b);
    const spared = Math.ceil(sorted.length / 50);
    return sorted.length > 20 ? [sorted[spared], sorted.at(-1 - spared)] : sorted;
  });
  const [[low, high], [lowest, highest]] = [extent(bulk), extent(series.flat())];
  const span = high - low;
  return span > 0 && highest - lowest > 20 * span
    ? { range: [low - span / 2, high + span / 2] }
    : { autorange: true };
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
    this.shown = [...time.keys()].filter(
      (i) => [i - 1, i, i + 1].some(inside) || crosses(i) || crosses(i - 1),
    );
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
    // Brief ones are widened to be seen, but not so far that many of them look like one long one.
    const thinnest = (to - from) / Math.max(600, 10 * visible.length);
    const corners = ({ start, end }) => [start, start, ...Array(2).fill(Math.max(end, start + thinnest))];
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
      this.band(
        `${capital(severity)} alert`,
        severity,
        this.alerts.filter((alert) => alert.severity === severity),
      ),
    );
    const behind = [...bands, ...alerts].filter(({ x }) => x.length);
    return draw(target, [...behind, ...traces.map((trace) => ({ ...trace, yaxis: "y2" }))], {
      xaxis: axis({
        type: "date",
        range: this.window.map(utc),
        hoverformat: "%Y-%m-%d %H:%M:%S",
        ticklabelstandoff: 4,
      }),
      yaxis: { range: [0, 1], visible: false, fixedrange: true },
      yaxis2: axis({
        overlaying: "y",
        tickmode: "auto",
        showgrid: true,
        fixedrange: true,
        automargin: true,
        ticklabelstandoff: 4,
        ...yaxis,
      }),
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

// Merged points cover unequal runs, and the means of short ones swing further. Equal bins make them comparable.
function evenlyBinned(points, [from, to]) {
  const binOf = (point) => Math.floor((TIME_BINS * (point.time - from)) / (to - from));
  const bins = [];
  for (const point of points) {
    const last = bins.at(-1);
    if (!last?.scored || !point.scored || binOf(last) !== binOf(point)) bins.push(point);
    else {
      const scored = last.scored + point.scored;
      const mean = (last.mean * last.scored + point.mean * point.scored) / scored;
      Object.assign(last, point.peak > last.peak ? point : {}, { scored, mean });
    }
  }
  return bins;
}

function drawControlChart(target, trace, timeline) {
  const fields = ["time", "scored", "peak", "mean", "limit"];
  const kept = timeline.shown.map((i) => Object.fromEntries(fields.map((field) => [field, trace[field][i]])));
  const merged = kept.some(({ scored }) => scored > 1);
  const points = merged ? evenlyBinned(kept, timeline.window) : kept;
  const [time, , peak, mean, limit] = fields.map((field) => points.map((point) => point[field]));
  const times = time.map(utc);
  const traces = [
    ...(merged ? [line("Peak score", times, peak, { color: colour("faint"), width: 1 })] : []),
    line(merged ? "Mean score" : "Score", times, mean, { color: colour("actual"), width: 1.1 }),
    line("Limit", times, limit, { color: colour("critical"), dash: "dash", width: 1.5 }),
  ];
  // One wild reading would flatten all the rest on a linear scale.
  const [highest, usualLimit] = [extent(peak)[1], extent(limit)[1]];
  const yaxis =
    highest > 12 * usualLimit
      ? {
          title: { text: "Score, log scale" },
          type: "log",
          range: [usualLimit / 5, highest * 1.5].map(Math.log10),
          dtick: 1,
          tickmode: highest < 1e6 ? "linear" : "auto",
        }
      : { title: { text: "Score" }, range: [0, 1.08 * Math.max(highest, 1.5 * usualLimit)] };
  const bands = [timeline.band("Learning or not scored", "muted", unscoredSpans(trace))];
  return timeline.draw(target, traces, {
    bands,
    yaxis: { ...yaxis, hoverformat: ".3~g" },
    showlegend: true,
    margin: { l: 64, r: 8, t: 22, b: 38 },
  });
}

function drawTag(target, trace, tag, timeline) {
  const [actual, expected] = [trace.actual[tag], trace.expected[tag]].map((values) => timeline.pick(values));
  // A reading between two missing ones, such as a lab value, has no line to lie on.
  const lone = [...actual.keys()].filter(
    (i) => actual[i] !== null && (actual[i - 1] ?? actual[i + 1] ?? null) === null,
  );
  const traces = [
    line("Expected", timeline.times, expected, { color: colour("expected"), width: 1.6 }),
    line("Actual", timeline.times, actual, { color: colour("actual") }),
    {
      ...dots(
        "",
        lone.map((i) => timeline.times[i]),
        lone.map((i) => actual[i]),
        colour("actual"),
        1,
      ),
      hoverinfo: "skip",
    },
  ];
  const yaxis = { hoverformat: ".7~g", exponentformat: "e", nticks: 6, ...tamed(actual, expected) };
  return timeline.draw(target, traces, { yaxis, margin: { l: 64, r: 8, t: 6, b: 38 } });
}

function guide(xs, slope) {
  const ends = extent(xs);
  const style = { color: colour("ink"), width: 1, dash: "dot" };
  return {
    ...line(
      "Model",
      ends,
      ends.map((x) => slope * x),
      style,
    ),
    hoverinfo: "skip",
    showlegend: false,
  };
}

function drawScatter(target, { quiet, alarm }, correlation) {
  const traces = [
    dots("In alarm", alarm.input, alarm.output, colour("critical"), 0.5),
    dots("Normal", quiet.input, quiet.output, colour("actual"), 0.4),
    ...(correlation === undefined ? [] : [guide([...quiet.input, ...alarm.input], correlation)]),
  ];
  const xaxis = titled("ζ₂, z-score", tamed(quiet.input, alarm.input));
  const yaxis = titled("ζ₁, z-score", tamed(quiet.output, alarm.output));
  return draw(target, traces, { xaxis, yaxis, showlegend: true });
}

function drawProbability(target, { normal, observed }) {
  const traces = [
    { ...dots("", normal, observed, colour("actual"), 0.6), hoverinfo: "x+y" },
    guide(normal, 1),
  ];
  return draw(target, traces, {
    xaxis: titled("Normal quantile"),
    yaxis: titled("Observed z-score", tamed(observed, extent(normal))),
  });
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
    xaxis: titled("Weight, over standardised tags", {
      range: [-1, 1],
      zeroline: true,
      zerolinecolor: colour("muted"),
    }),
    yaxis: {
      tickvals: places,
      ticktext,
      range: [Math.max(places.length, 5) - 0.5, -0.5],
      automargin: true,
      fixedrange: true,
      showgrid: false,
      zeroline: false,
    },
    margin: { l: 8, r: 8, t: 6, b: 36 },
  });
}
