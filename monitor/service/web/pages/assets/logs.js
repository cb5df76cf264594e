// The lists of a stream's alerts, known events and commands.

const chosenIf = (chosen, key) => ({ "data-key": key, class: chosen && "chosen" });

function showAlerts(view, { suspects }) {
  const { alerts } = view;
  const length = (alert) =>
    alert.firing ? "Still firing" : alert.end === null ? "–" : duration(alert.end - alert.start);
  const columns = [
    [
      "Began",
      "name time",
      (alert) => anchor(place.link({ ...NO_CHOICE, alert: alert.id }), stamp(alert.start)),
    ],
    [
      "Kind",
      "bare",
      (alert) => [
        badge(`${alert.severity} ${alert.firing ? "firing" : ""}`, capital(alert.kind)),
        alert.false && badge("idle", "False"),
      ],
    ],
    ["Lasted", "", length],
    !LIVE && [
      "Largest departure",
      "",
      ({ peak, size }) => peak !== null && [signed(peak), size > 0 && note(` ${figure(size, 2)}× tolerance`)],
    ],
    [
      "When it fired, and why it ended",
      "wide",
      (alert) => [alert.summary, !alert.firing && element("div", "note", ending(alert))],
    ],
  ];
  patch(
    byId("alerts"),
    table(columns, alerts, (alert) => chosenIf(suspects.has(alert), alert.id)),
  );
  const total = view.figures?.alerts ?? alerts.length;
  const listed =
    total > alerts.length ? `The latest ${count(alerts.length)} of ${count(total)}` : count(total);
  const inFull = alerts.filter(({ in_full }) => in_full).length;
  const order = LIVE
    ? "on record, newest first."
    : `ranked by size, with every record near ${inFull === total ? "each" : count(inFull)}.`;
  patch(byId("alerts-note"), `${listed}${LIVE ? "" : ","} ${order} Choose one to see its evidence.`);
}

const eventResult = ({ result, already }) =>
  ({ found: "Found", missed: already ? "Missed, already in alert" : "Missed", unwatched: "Not watched" })[
    result
  ];

function showEvents({ events }, { event: chosen }) {
  const seconds = (value) => (value === null ? "–" : duration(1000 * value));
  const tones = { found: "normal", missed: "missed", unwatched: "idle" };
  const columns = [
    ["Began", "name time", (event, i) => anchor(place.link({ ...NO_CHOICE, event: i }), stamp(event.start))],
    ["Result", "bare", (event) => badge(tones[event.result], eventResult(event))],
    ["Lasted", "", ({ start, end }) => duration(end - start)],
    ["Delay", "", ({ delay }) => seconds(delay)],
    ["Lead", "", ({ lead }) => seconds(lead)],
    ["Tags and note", "wide", (event) => [event.tags.join(", "), element("div", "note", event.note)]],
  ];
  patch(
    byId("events"),
    table(columns, events, (event, i) => chosenIf(event === chosen, i)),
  );
}

function showAudit({ marks }) {
  const columns = [
    ["Asked", "time", ({ asked }) => stamp(asked)],
    ["Command", "name", ({ action, tag }) => ACTIONS[action].label + (tag === null ? "" : ` ${tag}`)],
    ["Result", "bare", ({ done }) => (done ? badge("idle", "Done") : badge("warning", "Refused"))],
    ["By", "words", ({ by }) => by],
    ["Reason", "wide", ({ reason, detail }) => [reason, detail && element("div", "note", capital(detail))]],
  ];
  patch(
    byId("audit"),
    marks.length > 0 && table(columns, marks.toReversed(), ({ id }) => ({ "data-key": id })),
  );
  const off = LIVE && !COMMANDS ? " Commands are off until the daemon has an http.token." : "";
  patch(byId("audit-note"), `${marks.length ? "Newest first." : "No commands on record."}${off}`);
}
