// Which of the two views is shown, and whether it can be trusted.

const REFRESH_MILLISECONDS = 2000;

let source;
let shown = { name: undefined, view: null, focus: null }; // stays on the page through an outage
let trustedAt = null;
let latestRequest = 0;
let pressed = false;

function showHeader(problem, frozen) {
  if (!problem) trustedAt = Date.now();
  const time = trustedAt && stamp(trustedAt).slice(11);
  const live = frozen ? `Charts show a past stretch · state as of ${time}` : `Live · updated ${time}`;
  patch(byId("connection"), !problem && (LIVE ? live : "Replay report"));
  patch(
    byId("problem"),
    problem &&
      `${problem}. This page is out of date or incomplete${trustedAt ? `, since ${stamp(trustedAt)}` : ""}.`,
  );
  const inUtc = clock() === utcClock;
  const other = anchor(place.link({ zone: inUtc ? null : "UTC" }), `Show ${inUtc ? plantClock.zone : "UTC"}`);
  patch(byId("zone"), `Times in ${clock().zone} `, plantClock.zone !== "UTC" && other);
  for (const link of document.querySelectorAll(".home")) link.href = place.linkAway({});
  document.body.classList.toggle("stale", Boolean(problem));
  document.body.classList.toggle("frozen", LIVE && frozen);
}

// The live view holds only the tags and the stretch that were asked for, and only a view says what to ask for.
async function fetchStream(name) {
  let focus = shown.name === name && shown.view ? focusOf(shown.view) : { tags: [], window: [0, 0] };
  for (let tries = 0; ; tries++) {
    const { view, problem } = await source.stream(name, focus);
    if (!view) return { view, problem };
    const [asked, [from, to]] = [focus.window, (focus = focusOf(view)).window];
    const slack = ((to ?? view.status.time) - from) / 5;
    const sameWindow = [from, to].every((end, i) =>
      end === null || asked[i] === null ? end === asked[i] : Math.abs(end - asked[i]) <= slack,
    );
    if (focus.tags.every((tag) => view.trace.tags.includes(tag)) && (!LIVE || sameWindow || tries > 1))
      return { view, problem, focus };
  }
}

async function refresh({ routine = false } = {}) {
  const request = ++latestRequest;
  const name = place.get("stream");
  const { problem, ...fetched } = await (name === null
    ? source.fleet(place.get("search") ?? "", fleetOffset())
    : fetchStream(name));
  if (request !== latestRequest) return;
  const nothing = !fetched.view || fetched.view.totals?.streams === 0;
  if (!(problem && nothing && shown.name === name && shown.view)) shown = { name, ...fetched };
  const { view, focus } = shown;
  showHeader(problem, Boolean(focus) && focus.window[1] !== null);
  // Redrawing under a pressed button would lose the click or the drag.
  if (routine && pressed) return;
  byId("fleet").hidden = name !== null;
  byId("stream").hidden = name === null;
  document.title = `${problem ? "Out of date · " : ""}${name === null ? "" : `${name} · `}Process monitor`;
  if (source.about) showSources(source.about);
  if (name === null) showFleet(view ?? { totals: {}, matches: 0, rows: [] }, Boolean(problem));
  else if (view) await showStream(view, focus, Boolean(problem));
  else
    showMissing(name, problem ? "This stream cannot be shown now. The page keeps trying." : source.missing);
}

async function keepFresh() {
  try {
    if (!document.hidden) await refresh({ routine: true });
  } finally {
    setTimeout(keepFresh, REFRESH_MILLISECONDS);
  }
}

// What was chosen comes into view, and a keyboard goes on from there.
async function follow({ oldURL }) {
  const before = new URLSearchParams(new URL(oldURL).hash.slice(1));
  const chose = (name) => place.get(name) !== before.get(name) && place.get(name) !== null;
  const [moved, tag, fault] = [
    place.get("stream") !== before.get("stream"),
    chose("tag"),
    chose("alert") || chose("event"),
  ];
  await refresh();
  const charts = [...document.querySelectorAll(".tag")].find(
    ({ dataset }) => dataset.tag === place.get("tag"),
  );
  const target = moved
    ? document.querySelector("main:not([hidden])")
    : fault
      ? byId("details")
      : tag && charts;
  if (!target) return;
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  if (moved) scrollTo(0, 0);
  else target.scrollIntoView();
}

async function start() {
  source = LIVE ? liveSource() : await reportSource();
  if (source.only && !location.hash) history.replaceState(null, "", place.linkAway({ stream: source.only }));
  addEventListener("hashchange", follow);
  for (const event of ["pointerdown", "pointerup", "pointermove", "pointercancel"])
    addEventListener(event, ({ buttons }) => (pressed = buttons > 0), true);
  if (!LIVE) return refresh();
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) return;
    showHeader("Catching up after a time in the background", false);
    refresh();
  });
  keepFresh();
}

start();
