// Words and elements. Names reach the page only as text nodes, never as markup.
"use strict";

const byId = (id) => document.getElementById(id);
const LIVE = !byId("data-fleet");

// `attributes` may be a class alone. Children that are null or false are left out.
function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(
    typeof attributes === "string" ? { class: attributes } : attributes,
  ))
    if (value || value === 0) made.setAttribute(name, value);
  made.append(...children.flat(2).filter((child) => child || child === 0));
  return made;
}
const element = (tag, attributes = "", ...children) =>
  filled(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Makes `parent` hold these children while changing as little as it can, so that focus and selection stay.
// Elements are matched by `data-key`, or else by place. What a chart holds is left to Plotly.
function patch(parent, ...children) {
  const wanted = [...element("div", "", ...children).childNodes];
  const keyOf = (node, i) => `${node.nodeName} ${node.dataset?.key ?? i}`;
  const present = new Map([...parent.childNodes].map((node, i) => [keyOf(node, i), node]));
  const nodes = wanted.map((node, i) => {
    const old = present.get(keyOf(node, i));
    return present.delete(keyOf(node, i)) ? updated(old, node) : node;
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes].filter((node) => !kept.has(node))) {
    node.querySelectorAll?.(".js-plotly-plot").forEach(Plotly.purge);
    node.remove();
  }
  const inUse = (node) => node.contains(document.activeElement) || node.contains(getSelection().anchorNode);
  const fixed = Math.max(0, nodes.findIndex(inUse));
  if (nodes.length && nodes[fixed].parentNode !== parent) parent.prepend(nodes[fixed]);
  for (let i = fixed - 1; i >= 0; i--)
    if (nodes[i].nextSibling !== nodes[i + 1]) nodes[i + 1].before(nodes[i]);
  for (let i = fixed + 1; i < nodes.length; i++)
    if (nodes[i].previousSibling !== nodes[i - 1]) nodes[i - 1].after(nodes[i]);
}

function updated(old, fresh) {
  if (old.isEqualNode(fresh) || old.matches?.(".chart, .keys")) return old;
  if (old.nodeType === Node.TEXT_NODE) {
    let same = 0;
    while (same < old.length && old.data[same] === fresh.data[same]) same++;
    old.replaceData(same, old.length, fresh.data.slice(same));
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  patch(old, ...fresh.childNodes);
  return old;
}

// Each column is a heading, a class and a function of the item. On a phone the heading labels the cell.
function table(columns, items, rowAttributes) {
  const shown = columns.filter(Boolean);
  const row = (item, i) =>
    element(
      "tr",
      rowAttributes(item, i),
      shown.map(([label, kind, read]) => element("td", { class: kind, "data-label": label }, read(item, i))),
    );
  const headings = shown.map(([label, kind]) => element("th", { class: kind, scope: "col" }, label));
  return element(
    "table",
    "",
    element("thead", "", element("tr", "", headings)),
    element("tbody", "", items.map(row)),
  );
}

// A bar from the middle, which reaches an end at -1 or 1.
function signedBar(size, tone) {
  const length = 40 * Math.min(Math.abs(size), 1);
  return shape(
    "svg",
    { class: `signed ${tone}`, "aria-hidden": true },
    shape("rect", { x: size < 0 ? 40 - length : 40, y: 2, width: length, height: 8 }),
    shape("line", { x1: 40, x2: 40, y2: 12 }),
  );
}

const note = (...words) => element("span", "note", ...words);
const badge = (tone, words) => element("span", `badge ${tone}`, words);
const figures = (entries) =>
  entries
    .filter(Boolean)
    .map(([name, value, tone = ""]) =>
      element("div", tone, element("dt", "", name), element("dd", "", value)),
    );

const count = (value) => Math.round(value).toLocaleString("en");
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (part, digits = 1) => (Number.isFinite(part) ? `${(100 * part).toFixed(digits)}%` : "–");
const capital = (word) => word[0].toUpperCase() + word.slice(1);
const searchable = (text) =>
  text
    .normalize("NFKD")
    .toUpperCase()
    .replace(/\p{Mn}/gu, "");

function figure(value, digits = 4) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(1);
  return size >= 10 ** digits - 0.5 ? count(value) : value.toPrecision(digits);
}

const signed = (value) => (value > 0 ? "+" : "") + figure(value, 3).replace(/^-/, "−");

const inUnit = (amount, unit) => (unit ? `${amount}\u00a0${unit}` : amount);

// A value and its expected value, with enough digits to tell the two apart whatever their offset.
function readings({ value, expected }) {
  const needed = expected === null ? 0 : 2 + Math.ceil(Math.log10(Math.abs(value / (value - expected))));
  const digits = Number.isFinite(needed) ? Math.min(15, Math.max(4, needed)) : 4;
  return [figure(value, digits), figure(expected, digits)];
}

function duration(milliseconds) {
  const units = [
    ["d", 864e5],
    ["h", 36e5],
    ["min", 6e4],
    ["s", 1e3],
  ];
  const [name, size] = units.find(([, size]) => milliseconds >= 2 * size) ?? units.at(-1);
  return `${Number((milliseconds / size).toFixed(1))} ${name}`;
}

function stateBadge({ firing, open, state, warmup }, stale) {
  if (firing)
    return badge(`firing ${firing.severity}`, open > 1 ? `${open} alerts` : `${capital(firing.kind)} alert`);
  if (stale) return badge("idle", "Unknown");
  if (state === "scored") return badge("normal", "Normal");
  return badge("idle", state === "warming" ? `Learning ${Math.floor(100 * warmup)}%` : capital(state));
}

// What a replay came to, for one stream or for all.
function backtestFigures({ time_in_alert, alerts_a_month, found, missed, false_alerts }) {
  return [
    ["Time in alert", percent(time_in_alert)],
    ["Alerts a month", figure(alerts_a_month, 2)],
    found !== null && ["Found", count(found)],
    found !== null && ["Missed", count(missed), missed ? "critical" : ""],
    found !== null && ["False", count(false_alerts)],
  ];
}
