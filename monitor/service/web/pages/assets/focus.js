// What a stream's page is about: which stretch of time, which alerts, and which tags.

const CHARTED_ALERTS = 3;
const CHARTED_TAGS = 3;

const excess = ({ departure, tolerance }) =>
  tolerance && departure !== null ? Math.abs(departure) / tolerance : -1;
const rankedTags = ({ tags }) =>
  tags.toSorted(
    (a, b) => (b.alert !== null) - (a.alert !== null) || excess(b) - excess(a) || a.input - b.input,
  );

// An end of null stays open, and follows the stream.
function around(start, end, { status }) {
  const margin = Math.max((end ?? status.time) - start, 100 * (status.interval || 1) * 1000);
  return [start - 1.5 * margin, end === null ? null : Math.min(end + margin, Math.max(end, status.time))];
}

const aroundAlert = (alert, view) =>
  around(
    Math.min(alert.start, view.status.time ?? alert.start),
    alert.firing ? null : endOf(alert, view),
    view,
  );

// A report holds every tag, so it can tell which departed most in any stretch.
function departedMost(view, [from, to]) {
  const { tags, runs } = view.trace;
  const inside = [...runs.first.keys()].filter(
    (i) => runs.last[i] >= from && runs.first[i] <= (to ?? Infinity),
  );
  const size = ({ name, tolerance }) => {
    const means = tolerance ? runs.tags[tags.indexOf(name)].departure?.mean : null;
    return means ? Math.max(0, ...inside.map((i) => Math.abs(means[i]) / tolerance)) : -1;
  };
  return view.tags
    .map((tag) => [size(tag), tag])
    .sort(([a], [b]) => b - a)
    .map(([, tag]) => tag);
}

function focusOf(view) {
  const whole = place.get("from") === "start";
  const zoom = place.time("from") === null ? null : [place.time("from"), place.time("to")];
  if (zoom && zoom[1] !== null && zoom[1] <= zoom[0]) zoom[1] = zoom[0] + 1;
  const event = view.events[Number(place.get("event") ?? NaN)];
  const named = view.alerts.find(({ id }) => id === place.get("alert"));
  const open = view.alerts.filter(({ firing }) => firing);
  // A fault that grows goes on under a new alert, and a link to its first must not make it look over.
  const sameFault = (alert) => alert.start === named.start && alert.tags[0]?.name === named.tags[0]?.name;
  const present = named && !named.firing ? (open.find(sameFault) ?? named) : named;
  const chosen = present && (!zoom || overlaps(present, view, zoom)) ? present : null;

  let [alerts, window] = [open, [null, null]];
  if (event) {
    alerts = view.alerts.filter(({ id }) => id === event.alert);
    window = around(event.start, event.end, view);
  } else if (chosen) [alerts, window] = [[chosen], aroundAlert(chosen, view)];
  else if (zoom) {
    const beganInside = ({ start }) => start >= zoom[0];
    alerts = view.alerts
      .filter((alert) => overlaps(alert, view, zoom))
      .sort((a, b) => beganInside(b) - beganInside(a));
  } else if (open.length) {
    const onsets = open.slice(0, CHARTED_ALERTS).map((alert) => aroundAlert(alert, view)[0]);
    window = [Math.min(...onsets), null];
  } else if (!LIVE) alerts = view.alerts.slice(0, 1);
  alerts = alerts.slice(0, CHARTED_ALERTS);
  if (whole || zoom) window = zoom ?? [null, null];

  const modelled = (names) => names.flatMap((name) => view.tags.find((tag) => tag.name === name) ?? []);
  const each = alerts.length > 1 ? 2 : CHARTED_TAGS;
  const suspects = new Map(
    alerts.map((alert) => [alert, modelled(alert.tags.map(({ name }) => name)).slice(0, each)]),
  );
  if (chosen && chosen !== named) suspects.set(named, []);
  const blamed = [...suspects.values()].flat();
  let others = modelled([...new Set([place.get("tag"), ...(event?.tags ?? [])])]).slice(0, CHARTED_TAGS);
  if (!blamed.length && !others.length) {
    const stretch = event ? [event.start, event.end] : zoom;
    others = stretch && !LIVE ? departedMost(view, stretch).slice(0, 2) : steadyLeaders(view);
  }
  others = others.filter((tag) => !blamed.includes(tag));
  const tags = [...new Set([...blamed, ...others].map(({ name }) => name))];
  return { window, event, chosen, suspects, others, tags };
}

// Charts that swapped places at each refresh could not be read, so a tag must pass another clearly.
let leaders = [];
function steadyLeaders(view) {
  const lead = (tag) => (tag.name === leaders[0] ? 0.6 : tag.name === leaders[1] ? 0.3 : 0);
  const standing = (tag) => excess(tag) + lead(tag) - (tag.input ? 0.7 : 0); // inputs are meant to move
  const tags = rankedTags(view)
    .sort((a, b) => standing(b) - standing(a))
    .slice(0, 2);
  leaders = tags.map(({ name }) => name);
  return tags;
}

// With its open ends closed by what is held.
function drawnWindow({ window: [from, to] }, { trace, status, alerts }) {
  const first = Math.min(trace.records.time[0] ?? Infinity, trace.runs.first[0] ?? Infinity);
  const silence = alerts.find(({ kind, firing }) => firing && kind === "silence");
  const end = to ?? status.time + (silence ? Math.max(Date.now() - silence.start, 0) + 6e4 : 0);
  const start = from === null || (place.time("from") === null && first > from) ? Math.min(first, end) : from;
  return [start, Math.max(end, start + 1)];
}
