// The table of all streams.

const PAGE_ROWS = Number(document.body.dataset.pageRows);

// The limit stands at a fixed height, and a score far above it is drawn at the top.
function sparkline(levels) {
  const shape = (tag, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    return made;
  };
  const height = (level) => 27 - 13 * Math.min(Math.max(level, 0), 2);
  const points = levels.map((level, i) => `${(160 * i) / (levels.length - 1)},${height(level)}`).join(" ");
  const chart = shape("svg", { class: "spark", "aria-hidden": true });
  if (levels.length)
    chart.append(shape("line", { x2: 160, y1: height(1), y2: height(1) }), shape("polyline", { points }));
  return chart;
}

function streamRow(row) {
  const link = element("a", "", row.stream);
  link.href = `#${new URLSearchParams({ stream: row.stream })}`;
  link.title = row.stream;
  return element(
    "tr",
    "",
    cell(link, "name"),
    cell(stateBadge(row)),
    cell(sparkline(row.spark)),
    cell(row.firing?.summary ?? "", "wide"),
    cell(count(row.alerts), "number"),
    cell(share(row.outliers, row.scored), "number"),
    cell(count(row.records), "number"),
    cell(stamp(row.time)),
  );
}

function showFleet({ totals, matches, rows }, offset) {
  showFigures(byId("fleet-figures"), [
    ["Streams", count(totals.streams)],
    ["With an alert firing", count(totals.firing), totals.firing ? "critical" : "normal"],
    ["Alerts on record", count(totals.alerts)],
  ]);
  byId("streams").replaceChildren(...rows.map(streamRow));
  const nothing = totals.streams ? "No stream matches." : "No records yet.";
  const range = `${count(offset + 1)} to ${count(offset + rows.length)} of ${count(matches)}, those in alarm first`;
  byId("shown").textContent = rows.length ? range : nothing;
  byId("previous").disabled = offset === 0;
  byId("next").disabled = offset + PAGE_ROWS >= matches;
  byId("previous").hidden = byId("next").hidden = offset === 0 && matches <= PAGE_ROWS;
}
