// Where the views come from. Each comes as { view, problem }, with a view of null for an unknown stream.

async function reportSource() {
  const unpacked = new Map();
  function embedded(id) {
    const packed = byId(`data-${id}`)?.textContent;
    if (packed && !unpacked.has(id)) {
      const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
      unpacked.set(
        id,
        new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json(),
      );
    }
    return unpacked.get(id) ?? null;
  }
  const { totals, rows, about } = await embedded("fleet");
  return {
    about,
    missing:
      "This report holds no charts of this stream. A large report charts only the first streams of its list.",
    only: rows.length === 1 ? rows[0].stream : null,
    stream: async (name) => ({
      view: await embedded(`stream-${rows.findIndex((row) => row.stream === name)}`),
    }),
    fleet(search, offset) {
      const words = searchable(search).split(/\s+/);
      const matches = rows.filter(({ stream }) => words.every((word) => searchable(stream).includes(word)));
      return {
        view: { totals, about, matches: matches.length, rows: matches.slice(offset, offset + PAGE_ROWS) },
      };
    },
  };
}

function liveSource() {
  async function get(path, query) {
    try {
      const response = await fetch(`live/${path}?${new URLSearchParams(query)}`, {
        signal: AbortSignal.timeout(8000),
      });
      if (response.ok) return await response.json();
    } catch {
      // reported below
    }
    return { view: null, problem: "The monitor does not answer" };
  }
  return {
    missing: "There is no such stream. It has had no records yet, or was retired.",
    fleet: (search, offset) => get("fleet", { search, offset }),
    stream(name, { tags, window: [from, to] }) {
      const margin = ((to ?? from) - from) / 20; // for the neighbours that carry a line to the edges
      const ends = [
        ["start", from === null ? null : from - margin],
        ["end", to === null ? null : to + margin],
      ];
      return get("stream", [
        ["name", name],
        ...tags.map((tag) => ["tag", tag]),
        ...ends.filter(([, end]) => end !== null),
      ]);
    },
  };
}

function showSources({ files, records, first, last, states, left_out, dropped }) {
  const listed = (counts) =>
    counts
      .filter(([, n]) => n)
      .map(([name, n]) => `${count(n)} ${name.replaceAll("_", " ")}`)
      .join(", ") || "None";
  patch(
    byId("sources"),
    figures([
      [files.length > 1 ? "Files" : "File", files.join(", ")],
      ["Read", `${counted(records, "record")}, ${stamp(first)} to ${stamp(last)}`],
      ["Of these", listed(states)],
      ["Lines left out", listed(left_out)],
      ["Values and records not used", listed(dropped)],
    ]),
  );
}
