// One stream's page. What the reader has chosen outlasts each refresh of the data.

const SUSPECTS = 3;
const LISTED_ALERTS = 1000;
const CARDS = ["control", "tags", "alerts", "variates", "model"];

class StreamPage {
  // A live view holds the values of `shownTags` only, and `reload` fetches it again when they change.
  constructor(reload) {
    this.reload = reload;
    this.reset();
    byId("whole").onclick = () => this.choose({ window: null, closeUp: false });
    byId("pair").onchange = ({ target }) => this.choose({ pair: target.selectedIndex });
    byId("extra-tag").onchange = ({ target }) => this.choose({ extraTag: target.selectedIndex - 1 });
  }

  reset() {
    this.view = null;
    this.shownTags = [];
    this.choice = { window: null, closeUp: true, alertId: null, extraTag: -1, pair: 0 };
  }

  choose(change) {
    Object.assign(this.choice, change);
    return this.show(this.view);
  }

  showMissing(name, reason) {
    byId("name").textContent = name;
    for (const id of ["state", "stream-figures"]) byId(id).replaceChildren();
    for (const card of CARDS) byId(`${card}-card`).hidden = true;
    this.showBanner(reason, "idle");
  }

  showBanner(text, tone) {
    Object.assign(byId("banner"), { hidden: !text, textContent: text, className: tone });
  }

  async show(view) {
    this.view = view;
    const { trace, alerts, pairs, model, tags, inputs } = view;
    const alert = alerts.find(({ id }) => id === this.choice.alertId) ?? alerts[0];
    const suspects = (alert?.tags ?? []).filter(({ name }) => tags.includes(name)).slice(0, SUSPECTS);
    const usual = suspects.length
      ? suspects.map(({ name }) => tags.indexOf(name))
      : [...tags.keys()].slice(inputs, inputs + SUSPECTS);
    this.shownTags = [...new Set([this.choice.extraTag, ...usual])].filter(
      (tag) => tag >= 0 && tag < tags.length,
    );
    if (trace && this.shownTags.some((tag) => !trace.actual[tag])) return this.reload();

    const present = { control: trace, tags: trace, alerts: alerts.length, variates: pairs.length, model };
    for (const card of CARDS) byId(`${card}-card`).hidden = !present[card];
    this.showStatus();
    this.showAlerts(alert);
    await Promise.all([
      trace && this.showTimelines(alert, suspects),
      pairs.length && this.showVariates(),
      model && this.showModel(),
    ]);
  }

  showStatus() {
    const { status, trace } = this.view;
    byId("name").textContent = status.stream;
    const marks = [status.mode !== null && `Mode ${status.mode}`, status.held && "Learning held"].filter(
      Boolean,
    );
    byId("state").replaceChildren(
      stateBadge(status),
      ...marks.flatMap((mark) => [" ", element("span", "badge idle", mark)]),
    );
    showFigures(byId("stream-figures"), [
      ["Records", count(status.records)],
      ["Outliers", share(status.outliers, status.scored)],
      ["Last record", stamp(status.time)],
    ]);
    if (status.firing) this.showBanner(status.firing.summary, status.firing.severity);
    else this.showBanner(trace ? "" : "No history is held for this stream yet.", "idle");
  }

  showAlerts(chosen) {
    const { alerts } = this.view;
    const row = (alert) => {
      const firing = alert.end === null;
      const made = element(
        "tr",
        alert === chosen ? "chosen" : "",
        cell(stamp(alert.start)),
        cell(firing ? "Still firing" : duration(alert.end - alert.start)),
        cell(element("span", `badge ${alert.severity} ${firing ? "firing" : ""}`, capital(alert.kind))),
        cell(alert.summary, "wide"),
      );
      made.tabIndex = 0;
      made.onkeydown = ({ key }) => key === "Enter" && made.click();
      made.onclick = () => {
        this.choose({ alertId: alert.id, window: around(alert, this.view) });
        byId("control-card").scrollIntoView({ block: "nearest" });
      };
      return made;
    };
    byId("alerts").replaceChildren(...alerts.slice(0, LISTED_ALERTS).map(row));
    const listed = alerts.length > LISTED_ALERTS ? `The latest ${count(LISTED_ALERTS)} of ` : "";
    byId("alerts-note").textContent =
      `${listed}${count(alerts.length)} on record. Choose one to see it and its suspects.`;
  }

  async showTimelines(alert, suspects) {
    const { trace, tags } = this.view;
    const timeline = new Timeline(this.view, this.choice.window);
    // Someone who has just been paged wants the suspects close up, and the control chart for context.
    const closeUp = this.choice.closeUp && !this.choice.window && alert?.end === null && suspects.length > 0;
    const tagTimeline = closeUp ? new Timeline(this.view, around(alert, this.view)) : timeline;
    byId("whole").disabled = !this.choice.window && !closeUp;
    const thinned = trace.thinned ? " Older records are merged, keeping every run's peak." : "";
    byId("control-note").textContent = `How unusual each record is. Drag to zoom.${thinned}`;

    byId("tags-note").textContent = suspects.length
      ? `Suspects of the ${alert.kind} alert that began ${stamp(alert.start)}, worst first.`
      : "The first outputs. An alert's suspects take their place.";
    fillSelect(byId("extra-tag"), ["Show another tag…", ...tags], this.choice.extraTag + 1);

    const figures = tagFigures(this.shownTags.length);
    const drawn = this.shownTags.map((tag, i) => {
      const suspect = suspects.find(({ name }) => name === tags[tag]);
      figures[i].firstChild.replaceChildren(
        tags[tag],
        element("span", "note", suspect ? reading(suspect) : ""),
      );
      return drawTag(figures[i].lastChild, trace, tag, tagTimeline);
    });
    for (const chart of await Promise.all([drawControlChart(byId("control"), trace, timeline), ...drawn])) {
      chart.removeAllListeners("plotly_relayout");
      chart.on("plotly_relayout", (change) => {
        const moved = "xaxis.range[0]" in change || "xaxis.range[1]" in change;
        if (moved) this.choose({ window: chart.layout.xaxis.range.map(fromUtc) });
      });
    }
  }

  showVariates() {
    const { pairs, model } = this.view;
    const index = Math.min(this.choice.pair, pairs.length - 1);
    fillSelect(
      byId("pair"),
      pairs.map((_, i) => `Pair ${i + 1}`),
      index,
    );
    const plots = [...document.querySelectorAll(".probability")];
    return Promise.all([
      drawScatter(byId("scatter"), pairs[index], model?.pairs[index]?.correlation),
      ...plots.map((plot, i) => drawProbability(plot, pairs[index].probability[i])),
    ]);
  }

  showModel() {
    const { kind, order, records, stable, pairs, weights } = this.view.model;
    const lags = `, with lags of outputs ${order.ar}, inputs ${order.x} and errors ${order.ma}; ${stable ? "stable" : "not stable"}`;
    byId("model-note").textContent =
      `${kind === "armax" ? `ARMAX${lags}` : capital(kind)}. Learned from ${count(records)} effective records.`;
    byId("model-pairs").hidden = !pairs.length;
    if (!pairs.length) return null;
    const row = (pair, i) => {
      const strength = Object.assign(element("meter"), { value: pair.correlation ?? 0 });
      return element(
        "tr",
        "",
        cell(i + 1),
        element("td", "", strength, pair.correlation?.toFixed(4) ?? "–"),
        cell(figure(pair.eigenvalue, 3), "number"),
        cell(figure(pair.omega, 3), "number"),
        cell(capital(pair.regime)),
        cell(pair.p < 0.001 ? "< 0.001" : pair.p.toFixed(3), "number"),
      );
    };
    byId("pairs").replaceChildren(...pairs.map(row));
    const index = Math.min(this.choice.pair, weights.length - 1);
    const drawn = ["output", "input"].map((side) => {
      byId(`${side}-caption`).textContent = `Largest ${side} weights of pair ${index + 1}`;
      return drawWeights(byId(`${side}-weights`), weights[index][`${side}s`]);
    });
    return Promise.all(drawn);
  }
}

function around(alert, { status, trace }) {
  const latest = Math.max(status.time ?? alert.start, alert.start);
  const end = Math.max(alert.end ?? latest, alert.start);
  const margin = Math.max(end - alert.start, 100 * (status.interval || 1) * 1000);
  const first = Math.min(trace?.time[0] ?? alert.start, alert.start - 1);
  return [Math.max(alert.start - 1.5 * margin, first), Math.max(end, Math.min(end + margin, latest))];
}

// With enough digits to tell the two apart, whatever their offset.
function reading({ value, expected }) {
  if (value === null) return "missing when the alert fired";
  if (expected === null) return `${figure(value)} when the alert fired`;
  const digits = Math.min(
    15,
    Math.max(4, 2 + Math.ceil(Math.log10(Math.abs(value / (value - expected)))) || 4),
  );
  return `${figure(value, digits)} against ${figure(expected, digits)} expected when the alert fired`;
}

// Left alone when nothing changed, or a refresh would close the open list.
function fillSelect(select, labels, index) {
  const same = select.length === labels.length && labels.every((label, i) => select[i].textContent === label);
  if (!same) select.replaceChildren(...labels.map((label) => element("option", "", label)));
  if (select.selectedIndex !== index) select.selectedIndex = index;
}

function tagFigures(wanted) {
  const list = byId("tags");
  while (list.children.length > wanted) {
    Plotly.purge(list.lastChild.lastChild);
    list.lastChild.remove();
  }
  while (list.children.length < wanted)
    list.append(element("figure", "", element("figcaption"), element("div", "chart")));
  return [...list.children];
}
