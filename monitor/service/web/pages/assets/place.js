// What the reader has chosen lives in the address, so that a link, a reload and Back all keep it.

const NO_CHOICE = { alert: null, event: null, from: null, to: null, tag: null };

const place = {
  query: () => new URLSearchParams(location.hash.slice(1)),
  get: (name) => place.query().get(name),

  time(name) {
    const time = Date.parse(place.get(name));
    return Math.abs(time) < 1e14 ? time : null;
  },

  link(changes) {
    const query = place.query();
    for (const [name, value] of Object.entries(changes))
      if (value === null) query.delete(name);
      else query.set(name, value);
    return `#${query}`;
  },

  // To another view, with nothing but the choice of zone.
  linkAway: (choices) => `#${new URLSearchParams({ ...choices, ...(place.get("zone") && { zone: "UTC" }) })}`,

  // An open end follows the stream.
  window: (from, to) => ({
    from: new Date(from).toISOString(),
    to: to === null ? null : new Date(to).toISOString(),
  }),
};

const anchor = (href, words, attributes = {}) => element("a", { href, ...attributes }, words);
