// One stream's page.

function showMissing(name, reason) {
  patch(byId("name"), name);
  for (const id of ["state", "stream-figures", "commands"]) patch(byId(id));
  patch(byId("notice"), reason);
  byId("details").hidden = true;
}

function showStatus(view, stale) {
  const { status, alerts, figures: backtest } = view;
  patch(byId("name"), status.stream);
  patch(
    byId("state"),
    stateBadge(status, stale),
    status.mode !== null && badge("idle", `Mode ${status.mode}`),
    status.held && badge("idle", "Learning held"),
  );
  patch(
    byId("stream-figures"),
    figures([
      ...(backtest ? backtestFigures(backtest) : []),
      ["Records", count(status.records)],
      LIVE && ["Outliers", percent(status.outliers / status.scored)],
      ["Last record", stamp(status.time)],
    ]),
  );
  const actions = ["accept", "rollback", status.held ? "resume" : "hold"];
  const locked = LIVE && status.firing && note("To accept a change here, give the daemon an http.token.");
  patch(byId("commands"), COMMANDS ? actions.map((action) => commandButton(action)) : locked);
  const gone = place.get("alert") !== null && !alerts.some(({ id }) => id === place.get("alert"));
  patch(
    byId("notice"),
    gone && "The alert of this link is not on record here. This is the stream as it stands.",
  );
}

function showWindow({ status }, focus, timeline) {
  const { from, to } = timeline;
  const [following, span] = [focus.window[1] === null, to - from];
  const button = (words, label, changes) =>
    anchor(place.link(changes), words, {
      class: "button",
      "aria-label": label,
      title: label,
      "data-key": words,
    });
  // A window that reaches the last record follows the stream from then on.
  const moved = (start, end) => ({ event: null, ...place.window(start, end >= status.time ? null : end) });
  const later = Math.min(span / 2, Math.max(status.time - to, 0));
  patch(
    byId("window"),
    note(
      element("strong", "", `${stamp(from)} to ${following && LIVE ? "now" : stamp(to)}. `),
      timeline.describe(),
    ),
    element(
      "span",
      "buttons",
      button("←", "Earlier", moved(from - span / 2, to - span / 2)),
      button("−", "Zoom out", moved(from - span / 2, to + span / 2)),
      button("+", "Zoom in", following ? moved(from + span / 2, to) : moved(from + span / 4, to - span / 4)),
      button("→", "Later", moved(from + later, to + later)),
      button("Whole history", null, { event: null, from: "start", to: null }),
      LIVE && !following && button("Back to now", null, NO_CHOICE),
    ),
  );
}

function showStream(view, focus, stale) {
  const { alerts, events, marks, pairs, model } = view;
  byId("details").hidden = false;
  const present = {
    alerts: alerts.length,
    events: events.length,
    audit: LIVE || marks.length,
    variates: pairs.length,
    model,
  };
  for (const [card, shown] of Object.entries(present)) byId(`${card}-card`).hidden = !shown;
  const timeline = new Timeline(view, drawnWindow(focus, view));
  showStatus(view, stale);
  showWindow(view, focus, timeline);
  showTags(view);
  showAlerts(view, focus);
  showEvents(view, focus);
  showAudit(view);
  if (model) showModel(model);
  return Promise.all([
    ...showDiagnosis(view, focus, timeline),
    timeline.drawScore(byId("control")),
    ...(pairs.length ? showVariates(view) : []),
  ]);
}
