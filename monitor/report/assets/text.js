// Words and elements. Names reach the page only as text nodes, never as markup.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const cell = (content, className) => element("td", className, content);
const count = (value) => Math.round(value).toLocaleString("en");
const share = (part, whole) => (whole ? `${((100 * part) / whole).toFixed(1)}%` : "–");
const capital = (word) => word[0].toUpperCase() + word.slice(1);
const stamp = (time) => (time === null ? "–" : new Date(time).toISOString().slice(0, 19).replace("T", " "));

function figure(value, digits = 4) {
  if (value === null) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(1);
  return size >= 10 ** digits ? count(value) : value.toPrecision(digits);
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

function stateBadge(status) {
  const { firing, state } = status;
  if (firing) return element("span", `badge firing ${firing.severity}`, `${capital(firing.kind)} alert`);
  if (state === "scored") return element("span", "badge normal", "Normal");
  const words = state === "warming" ? `Learning ${Math.floor(100 * status.warmup)}%` : capital(state);
  return element("span", "badge idle", words);
}

function showFigures(list, figures) {
  const entry = ([name, value, tone]) =>
    element("div", tone, element("dt", "", name), element("dd", "", value));
  list.replaceChildren(...figures.map(entry));
}
