// The table of all streams.

const PAGE_ROWS = Number(document.body.dataset.pageRows);

const fleetOffset = () => Math.min(Math.max(0, Math.floor(place.get("offset")) || 0), 1e9);

// The limit stands at a fixed height, and a score far above it is drawn at the top.
function sparkline(levels) {
  const height = (level) => 27 - 13 * Math.min(Math.max(level, 0), 2);
  const points = levels.map((level, i) => `${(120 * i) / (levels.length - 1)},${height(level)}`).join(" ");
  const lines = [shape("line", { x2: 120, y1: height(1), y2: height(1) }), shape("polyline", { points })];
  return shape("svg", { class: "spark", "aria-hidden": true }, levels.length > 1 && lines);
}

function firingWords({ start, summary, now }) {
  const state = now
    ? `${now.name} ${LIVE ? "now stands" : "ended"} ${inUnit(signed(now.departure), now.unit)} from expected.`
    : `When it fired: ${summary}`;
  return `Since ${stamp(start)}. ${state}`;
}

function showFleet({ totals, matches, rows, about }, stale) {
  const known = (value) => (stale ? (value ? `At least ${count(value)}` : "Unknown") : count(value));
  const firing = LIVE ? "With an alert firing" : "In alert at the end";
  patch(
    byId("fleet-figures"),
    figures([
      ["Streams", known(totals.streams)],
      [firing, known(totals.firing), totals.firing ? "critical" : stale ? "idle" : "normal"],
      ["Alerts on record", known(totals.alerts)],
      ...(about ? backtestFigures(about.figures) : []),
    ]),
  );
  const judged = about && about.figures.found !== null;
  const columns = [
    ["Stream", "name", ({ stream }) => anchor(place.linkAway({ stream }), stream)],
    ["State", "bare", (row) => stateBadge(row, stale)],
    [LIVE ? "Recent score" : "Score", "bare", (row) => sparkline(row.spark)],
    ["Firing alert", "wide", (row) => row.firing && firingWords(row.firing)],
    ["Alerts", "number", (row) => count(row.alerts)],
    about && ["In alert", "number", (row) => percent(row.figures.time_in_alert)],
    judged && ["Found", "number", (row) => count(row.figures.found)],
    judged && ["Missed", "number", (row) => count(row.figures.missed)],
    judged && ["False", "number", (row) => count(row.figures.false_alerts)],
    ["Records", "number", (row) => count(row.records)],
    LIVE && ["Last record", "", (row) => stamp(row.time)],
  ];
  patch(byId("streams"), rows.length > 0 && table(columns, rows, ({ stream }) => ({ "data-key": stream })));

  const offset = fleetOffset();
  const nothing = stale
    ? "Streams cannot be listed now."
    : totals.streams
      ? "No stream matches."
      : "No records yet.";
  const range = `${count(offset + 1)} to ${count(offset + rows.length)} of ${count(matches)}, those in alarm first`;
  const turn = (words, to) =>
    anchor(place.link({ offset: to || null }), words, { class: "button", "data-key": words });
  patch(
    byId("paging"),
    note(rows.length ? range : nothing),
    offset > 0 && turn("Previous", Math.max(0, offset - PAGE_ROWS)),
    offset + PAGE_ROWS < matches && turn("Next", offset + PAGE_ROWS),
  );
  if (document.activeElement !== byId("search")) byId("search").value = place.get("search") ?? "";
}

byId("search").oninput = ({ target }) =>
  location.replace(place.link({ search: target.value || null, offset: null }));
