// Where the data comes from, and which of the two views is shown.

const REFRESH_MILLISECONDS = 2000;

function reportSource() {
  const embedded = (id) => JSON.parse(byId(`data-${id}`)?.textContent ?? "null");
  const { totals, rows } = embedded("fleet");
  return {
    label: () => "Replay report · times in UTC",
    missing:
      "This report holds no charts of this stream. A large report charts only the first streams of its list.",
    only: rows.length === 1 ? rows[0].stream : null,
    stream: (name) => embedded(`stream-${rows.findIndex((row) => row.stream === name)}`),
    fleet(search, offset) {
      const matches = rows.filter((row) => row.stream.toLowerCase().includes(search.toLowerCase()));
      return { totals, matches: matches.length, rows: matches.slice(offset, offset + PAGE_ROWS) };
    },
  };
}

function liveSource() {
  async function get(path, query) {
    const response = await fetch(`live/${path}?${new URLSearchParams(query)}`, {
      signal: AbortSignal.timeout(15000),
    });
    if (response.status === 404 && path === "stream") return null;
    if (!response.ok) throw new Error(response.statusText);
    return response.json();
  }
  return {
    live: true,
    label: () => `Live · updated ${stamp(Date.now()).slice(11)} · times in UTC`,
    missing:
      "This instance does not hold this stream. It may belong to another instance, or have been retired.",
    stream: (name, tags) => get("stream", [["name", name], ...tags.map((tag) => ["tag", tag])]),
    fleet: (search, offset) => get("fleet", { search, offset }),
  };
}

const source = byId("data-fleet") ? reportSource() : liveSource();
const streamPage = new StreamPage(refresh);
let offset = 0;
let latestRequest = 0;
let pressed = false;

function showConnection(lost) {
  byId("connection").textContent = lost
    ? "The monitor does not answer: this page is out of date"
    : source.label();
  document.querySelector("header").classList.toggle("lost", lost);
}

async function refresh({ routine = false } = {}) {
  const request = ++latestRequest;
  const name = new URLSearchParams(location.hash.slice(1)).get("stream");
  let view;
  try {
    view = await (name === null
      ? source.fleet(byId("search").value, offset)
      : source.stream(name, streamPage.shownTags));
  } catch {
    return showConnection(true);
  }
  // Redrawing under a pressed button would lose the click or the drag.
  if (request !== latestRequest || (routine && pressed)) return;
  showConnection(false);
  byId("fleet").hidden = name !== null;
  byId("stream").hidden = name === null;
  document.title = name === null ? "Process monitor" : `${name} · Process monitor`;
  if (name === null) showFleet(view, offset);
  else if (view === null) streamPage.showMissing(name, source.missing);
  else await streamPage.show(view);
}

function turnTo(row) {
  offset = Math.max(0, row);
  refresh();
}

async function keepFresh() {
  try {
    if (!document.hidden) await refresh({ routine: true });
  } finally {
    setTimeout(keepFresh, REFRESH_MILLISECONDS);
  }
}

byId("search").oninput = () => turnTo(0);
byId("previous").onclick = () => turnTo(offset - PAGE_ROWS);
byId("next").onclick = () => turnTo(offset + PAGE_ROWS);
for (const event of ["pointerdown", "pointerup", "pointermove"]) {
  addEventListener(event, ({ buttons }) => (pressed = buttons > 0), true);
}
addEventListener("hashchange", () => {
  streamPage.reset();
  scrollTo(0, 0);
  refresh();
});

if (source.live) keepFresh();
else if (source.only !== null && !location.hash)
  location.replace(`#${new URLSearchParams({ stream: source.only })}`);
else refresh();
