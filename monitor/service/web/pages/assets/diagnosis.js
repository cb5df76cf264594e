// A stream's faults with their evidence, and all its tags.

const hasDeparture = ({ name }, { trace }) => trace.records.tags[trace.tags.indexOf(name)].expected !== null;

function tagCharts(tag, view) {
  const caption = (words) => [tag.name, note(words, tag.unit && `, in ${tag.unit}`)];
  return element(
    "div",
    { class: "columns tag", "data-key": tag.name, "data-tag": tag.name },
    chartFigure(
      "actual",
      caption(hasDeparture(tag, view) ? "actual against expected" : "actual"),
      "actual-chart",
    ),
    hasDeparture(tag, view) &&
      chartFigure("departure", caption("departure from expected"), "departure-chart"),
  );
}

function against(tag) {
  if (tag.value === null) return "Missing";
  const [value, expected] = readings(tag);
  return tag.expected === null ? value : `${value} against ${expected}`;
}

const withDeparture = (tag, { unit } = tag) => [
  Number.isFinite(tag.departure) && element("strong", "", `${inUnit(signed(tag.departure), unit)} `),
  note(against(tag)),
];

function suspectTable(alert, view) {
  const present = ({ name }) => view.tags.find((tag) => tag.name === name);
  const acceptable = (suspect) =>
    present(suspect)?.alert === alert.id && ["process", "drift"].includes(alert.kind);
  const columns = [
    ["Tag", "name", ({ name }) => name],
    ["When it fired", "", (suspect) => withDeparture(suspect, present(suspect))],
    alert.firing && [
      LIVE ? "Now" : "At the end",
      "now",
      (suspect) => present(suspect) && withDeparture(present(suspect)),
    ],
    ["Tolerance", "", (suspect) => tolerance(present(suspect) ?? {})],
    COMMANDS &&
      alert.firing && ["", "bare", (suspect) => acceptable(suspect) && commandButton("accept", suspect.name)],
  ];
  return table(columns, alert.tags, ({ name }) => ({ "data-key": name }));
}

const tolerance = (tag) => (tag.tolerance ? inUnit(`±${figure(tag.tolerance, 2)}`, tag.unit) : "–");

function lasting(alert, view) {
  const length = duration(
    (alert.kind === "silence" && alert.firing ? Date.now() : endOf(alert, view)) - alert.start,
  );
  if (alert.firing) return [`Since ${stamp(alert.start)}`, note(`for ${length}`)];
  return alert.end === null
    ? `From ${stamp(alert.start)}`
    : [`${stamp(alert.start)} to ${stamp(alert.end)}`, note(length)];
}

const ending = (alert) => alert.ending ?? "It has ended, at a moment that history missed.";

// An open fault that is not in focus keeps its place at the top, without charts.
function faultCard(alert, view, charted) {
  return element(
    "section",
    { class: `card fault ${alert.firing ? alert.severity : "idle"}`, "data-key": alert.id },
    element(
      "div",
      "bar",
      badge(
        `${alert.severity} ${alert.firing ? "firing" : ""}`,
        `${capital(alert.kind)} alert${alert.firing ? "" : ", ended"}`,
      ),
      element("h2", "", lasting(alert, view)),
      !charted &&
        anchor(place.link({ ...NO_CHOICE, alert: alert.id }), "Show its charts", { class: "button" }),
    ),
    alert.summary && element("p", "", note(`When it fired, at ${stamp(alert.fired)}: `), alert.summary),
    !alert.firing && element("p", "ending", ending(alert)),
    alert.in_full === false &&
      element("p", "note", "This report had no room for the single records near this alert."),
    alert.tags.length > 0 && suspectTable(alert, view),
    charted?.map((tag) => tagCharts(tag, view)),
  );
}

function showDiagnosis(view, { suspects, others, event }, timeline) {
  const unfocused = view.alerts.filter((alert) => alert.firing && !suspects.has(alert));
  const picked = others.some(({ name }) => name === place.get("tag") || event?.tags.includes(name));
  const heading = event
    ? `Event from ${stamp(event.start)} to ${stamp(event.end)}: ${eventResult(event).toLowerCase()}`
    : picked
      ? "Chosen tag"
      : `Tags that depart most${LIVE ? " now" : ""}`;
  const charts =
    (others.length > 0 || event) &&
    element(
      "section",
      { class: "card", id: "others", "data-key": "others" },
      element("div", "bar", element("h2", "", heading), event?.note && note(event.note)),
      others.map((tag) => tagCharts(tag, view)),
    );
  const faults = [...suspects].map(([alert, tags]) => faultCard(alert, view, tags));
  patch(
    byId("diagnosis"),
    event ? [charts, faults] : [faults, charts],
    unfocused.map((alert) => faultCard(alert, view)),
  );
  return [...byId("diagnosis").querySelectorAll(".tag")].flatMap((pair) => {
    const tag = view.tags.find(({ name }) => name === pair.dataset.tag);
    const [actual, departure] = pair.querySelectorAll(".chart");
    return [timeline.drawActual(actual, tag), departure && timeline.drawDeparture(departure, tag)];
  });
}

function showTags(view) {
  const tone = (tag) => (tag.alert ? "critical" : excess(tag) > 1 ? "warning" : "actual");
  const columns = [
    ["Tag", "name", (tag) => [anchor(place.link({ tag: tag.name }), tag.name), tag.input && note(" input")]],
    [
      "Departure",
      "number",
      (tag) => (tag.departure === null ? "–" : inUnit(signed(tag.departure), tag.unit)),
    ],
    ["Tolerance", "number", tolerance],
    [
      "Against tolerance",
      "bare",
      (tag) =>
        excess(tag) >= 0 && [
          signedBar(tag.departure / tag.tolerance / 2, tone(tag)),
          `${excess(tag).toFixed(1)}×`,
        ],
    ],
    ["Reads", "number", (tag) => readings(tag)[0]],
    ["Expected", "number", (tag) => readings(tag)[1]],
    ["Predicted", "number", (tag) => percent(tag.explained ?? NaN, 0)],
  ];
  const attributes = ({ name }) => ({ "data-key": name, class: name === place.get("tag") && "chosen" });
  patch(byId("tags"), table(columns, rankedTags(view), attributes));
  const moment = LIVE ? "now" : "at the end of the data";
  patch(
    byId("tags-note"),
    `Ranked by lasting departure ${moment}. Predicted is how much of a tag's variation the operating conditions explain.`,
  );
}
