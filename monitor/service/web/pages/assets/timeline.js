// The charts over time. Records are drawn as lines, summaries as bands, and nothing across a gap.

const MOST_RECORDS = 4000; // beyond which bands say more, if there are enough of them
const FEWEST_RUNS = 100;
const DOTTED_RECORDS = 120;
const LABELLED_COMMANDS = 12;
const MARK_WORDS = { accept: "Accepted", rollback: "Rolled back", hold: "Held", resume: "Resumed" };

// Consecutive items in lists of their own, parted wherever `parts(before, item)` holds.
function grouped(items, parts) {
  const groups = [];
  items.forEach((item, i) =>
    i && !parts(items[i - 1], item) ? groups.at(-1).push(item) : groups.push([item]),
  );
  return groups;
}

const joined = (groups) => groups.flatMap((group, i) => (i ? [null, ...group] : group));
const clocksGoBack = (before, after) => clock().offset(after) < clock().offset(before);

class Timeline {
  constructor(view, [from, to]) {
    Object.assign(this, { view, from, to });
    const { records, runs } = view.trace;
    const { time } = records;
    const [recordGaps, runGaps] = [new Set(records.gaps), new Set(runs.gaps)];
    // A neighbour on each side carries a line to the edge.
    const beside = (i, gap, other) => (recordGaps.has(gap) ? time[i] : (time[other] ?? time[i]));
    const near = [...time.keys()].filter((i) => beside(i, i, i + 1) >= from && beside(i, i - 1, i - 1) <= to);
    const summaries = [...runs.first.keys()].filter((i) => runs.last[i] >= from && runs.first[i] <= to);
    const drawn = near.length <= MOST_RECORDS || summaries.length < FEWEST_RUNS ? near : [];
    const stretches = grouped(drawn, (i) => recordGaps.has(i));
    this.records = stretches.flatMap((all) => grouped(all, (i, j) => clocksGoBack(time[i], time[j])));

    // A band stands only where no records do.
    const covered = stretches.map((stretch) => [time[stretch[0]], time[stretch.at(-1)]]);
    const pieces = summaries.flatMap((i) => {
      const [left, end] = [[], runs.last[i]];
      let [start, whole] = [runs.first[i], true];
      for (const [first, last] of covered.filter(([first, last]) => first <= end && last >= runs.first[i])) {
        if (first > start) left.push({ i, start, end: first });
        [start, whole] = [last, false];
      }
      return whole || start < end ? [...left, { i, start, end }] : left;
    });
    const parted = (a, b) =>
      b.i !== a.i + 1 ||
      runGaps.has(a.i) ||
      a.end < runs.last[a.i] ||
      b.start > runs.first[b.i] ||
      clocksGoBack(a.start, b.start);
    this.runs = grouped(pieces, parted);
    this.commands = view.marks.filter(
      ({ done, time }) => done && time !== null && time >= from && time <= to,
    );
    this.recordCount = drawn.filter((i) => time[i] >= from && time[i] <= to).length;
    this.longestRun = Math.max(0, ...pieces.map(({ i }) => runs.records[i]));
  }

  describe() {
    const [records, runs] = [this.recordCount, this.longestRun];
    const bands = `Bands give the lowest, mean and highest of up to ${counted(runs, "record")} each.`;
    if (runs) return records ? `${bands} Dark lines are single records.` : bands;
    return records ? `Every record is drawn: ${count(records)}.` : "No records are held for this stretch.";
  }

  // Points are { time, value } or, with a range, { time, low, high }.
  recordPoints(read) {
    const { time } = this.view.trace.records;
    return this.records.map((stretch) => stretch.map((i) => ({ time: time[i], ...read(i) })));
  }

  runPoints(read) {
    const ends = ({ i, start, end }) => [start, end].map((time) => ({ time, ...read(i) }));
    return this.runs.map((stretch) => stretch.flatMap(ends));
  }

  line(name, stretches, tone, style) {
    const points = joined(stretches);
    const x = points.map((point) => clock().wall(point?.time ?? null));
    return line(
      name,
      x,
      points.map((point) => point?.value ?? null),
      tone,
      style,
    );
  }

  band(name, stretches, tone, alpha) {
    const known = ({ low, high }) => Number.isFinite(low) && Number.isFinite(high);
    const outlines = stretches
      .flatMap((stretch) => grouped(stretch, (a, b) => !known(a) || !known(b)))
      .filter(([first]) => known(first))
      .map((points) => [
        ...points.map((p) => [p.time, p.high]),
        ...points.map((p) => [p.time, p.low]).reverse(),
      ]);
    const corners = joined(outlines);
    return area(
      name,
      corners.map((c) => clock().wall(c?.[0] ?? null)),
      corners.map((c) => c?.[1] ?? null),
      tone,
      alpha,
    );
  }

  // One quantity: `read` gives it for a record, and `summary` has its low, mean and high for each run.
  measured(name, read, { low, mean, high }) {
    const single = this.line(
      name,
      this.recordPoints((i) => ({ value: read(i) })),
      "actual",
    );
    // A reading between two missing ones, such as a lab value, has no line to lie on.
    const { x, y } = single;
    const alone = (i) => this.recordCount <= DOTTED_RECORDS || (y[i - 1] ?? y[i + 1] ?? null) === null;
    const dotted = [...y.keys()].filter((i) => y[i] !== null && alone(i));
    const ranges = this.runPoints((i) => ({ low: low[i], value: mean[i], high: high[i] }));
    const customdata = joined(ranges).map((point) => [point?.low, point?.high]);
    const hovertemplate = "%{y:.6~g} (%{customdata[0]:.6~g} to %{customdata[1]:.6~g})";
    return [
      // The outline shows a spike that is thinner than a pixel.
      {
        ...this.band("Lowest to highest", ranges, "faint", "aa"),
        mode: "lines",
        line: { width: 1, color: colour("faint") },
      },
      { ...this.line("Mean", ranges, "mean", { width: 1 }), customdata, hovertemplate },
      {
        ...dots(
          "",
          dotted.map((i) => x[i]),
          dotted.map((i) => y[i]),
          "actual",
          1,
        ),
        hoverinfo: "skip",
      },
      single,
    ];
  }

  // One filled trace for each kind of span: as shapes, thousands of alerts would take seconds to draw.
  spans(name, tone, spans, [bottom, alpha] = [0, "22"]) {
    const visible = spans.filter(({ start, end }) => start <= this.to && end >= this.from);
    // Brief ones are widened to be seen, but not so far that many of them look like one long one.
    const thinnest = (this.to - this.from) / Math.max(400, 10 * visible.length);
    const corners = ({ start, end }) => [start, start, ...Array(2).fill(Math.max(end, start + thinnest))];
    const x = joined(visible.map(corners)).map((time) => clock().wall(time));
    return area(name, x, joined(visible.map(() => [bottom, 1, 1, bottom])), tone, alpha);
  }

  // Silence is dated by the wall clock, some time after the last record.
  silenceSpan(alert) {
    const { trace, status } = this.view;
    if (alert.firing) return { start: status.time, end: this.to };
    const before = [trace.records.time, trace.runs.last].map(
      (times) => times.findLast((t) => t <= alert.start) ?? -Infinity,
    );
    const start = Math.max(...before);
    return {
      start: start < status.time && start > -Infinity ? start : alert.start,
      end: endOf(alert, this.view),
    };
  }

  background(concerns) {
    const { alerts, marks, events } = this.view;
    const own = alerts.filter((alert) => alert.kind !== "silence" && concerns(alert));
    const done = marks.filter(({ done, time }) => done && time !== null);
    const holds = grouped(
      done.filter(({ action }) => ["hold", "resume"].includes(action)),
      (a) => a.action === "resume",
    )
      .filter(([first]) => first.action === "hold")
      .map((all) => ({
        start: all[0].time,
        end: all.at(-1).action === "resume" ? all.at(-1).time : this.to,
      }));
    const uprights = joined(this.commands.map(({ time }) => [time, time])).map((time) => clock().wall(time));
    const commands = line("Command", uprights, joined(this.commands.map(() => [0, 1])), "ink", {
      dash: "dot",
      width: 1,
    });
    // A fault that was raised again keeps its onset, and is shaded from where its last alert left off.
    const handovers = new Set(own.map(({ end, tags }) => `${end} ${tags[0]?.name}`));
    const begin = ({ start, fired, tags }) => (handovers.has(`${fired} ${tags[0]?.name}`) ? fired : start);
    const bySeverity = ["info", "warning", "critical"].map((severity) => {
      const alike = own.filter((alert) => alert.severity === severity);
      const spans = alike.map((alert) => ({ start: begin(alert), end: endOf(alert, this.view) }));
      return this.spans(`${capital(severity)} alert`, severity, spans);
    });
    const strip = [0.95, "cc"];
    const eventsThat = (result) => events.filter((event) => event.result === result);
    return [
      this.spans(
        "Silence",
        "muted",
        alerts.filter(({ kind }) => kind === "silence").map((a) => this.silenceSpan(a)),
        [0, "44"],
      ),
      ...bySeverity,
      this.spans("Learning held", "ink", holds, strip),
      this.spans("Event, not watched", "muted", eventsThat("unwatched"), strip),
      this.spans("Event, missed", "missed", eventsThat("missed"), strip),
      this.spans("Event, found", "normal", eventsThat("found"), strip),
      { ...commands, hoverinfo: "skip" },
    ];
  }

  async draw(target, behind, traces, yaxis) {
    const range = [this.from, this.to].map((time) => clock().wall(time));
    const chart = await draw(
      target,
      [...behind, ...traces.filter(Boolean).map((trace) => ({ ...trace, yaxis: "y2" }))],
      {
        xaxis: axis({
          type: "date",
          range,
          hoverformat: "%Y-%m-%d %H:%M:%S",
          ticklabelstandoff: 4,
          tickangle: 0,
        }),
        yaxis: { range: [0, 1], visible: false, fixedrange: true },
        yaxis2: axis({
          overlaying: "y",
          tickmode: "auto",
          nticks: 6,
          showgrid: true,
          fixedrange: true,
          automargin: true,
          exponentformat: "e",
          hoverformat: ".7~g",
          ticklabelstandoff: 4,
          ...yaxis,
        }),
        annotations: (this.commands.length > LABELLED_COMMANDS ? [] : this.commands).map(
          ({ action, time }, i) => ({
            text: MARK_WORDS[action],
            x: clock().wall(time),
            y: 0.93 - 0.1 * (i % 3),
            yref: "paper",
            xanchor: time < (this.from + this.to) / 2 ? "left" : "right",
            yanchor: "top",
            showarrow: false,
            bgcolor: "#ffffffcc",
          }),
        ),
        hovermode: "x unified",
        margin: { l: 52, r: 16, t: 6, b: 38 },
      },
    );
    chart.removeAllListeners("plotly_relayout");
    chart.on("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change || "xaxis.range[1]" in change)
        location.hash = place.link({
          event: null,
          ...place.window(...chart.layout.xaxis.range.map((wall) => clock().instant(wall))),
        });
    });
  }

  drawScore(target) {
    const { records, runs } = this.view.trace;
    const ends = [this.from, this.to].map((time) => ({ time, value: 1 }));
    const traces = [
      { ...this.line("Limit", [ends], "critical", { dash: "dash", width: 1.5 }), hoverinfo: "skip" },
      ...this.measured("Score", (i) => records.score[i], runs.score),
    ];
    const points = [
      ...this.recordPoints((i) => ({ value: records.score[i] })),
      ...this.runPoints((i) => ({ value: runs.score.mean[i] })),
    ];
    const unscored = points
      .flatMap((stretch) => grouped(stretch, (a, b) => a.value !== null || b.value !== null))
      .filter(([first]) => first.value === null)
      .map((all) => ({ start: all[0].time, end: all.at(-1).time }));
    // One wild reading would flatten all the rest on a linear scale.
    const highest = extent(traces.flatMap(({ y }) => y))[1];
    const yaxis =
      highest > 12
        ? {
            type: "log",
            range: [0.2, highest * 1.5].map(Math.log10),
            dtick: 1,
            tickmode: highest < 1e6 ? "linear" : "auto",
          }
        : { range: [0, 1.08 * Math.max(highest, 1.5)] };
    const behind = [this.spans("Learning or not scored", "idle", unscored), ...this.background(() => true)];
    return this.draw(target, behind, traces, { ...yaxis, hoverformat: ".3~g" });
  }

  tagData({ name }) {
    const { tags, records, runs } = this.view.trace;
    const behind = this.background((alert) => alert.tags.some((tag) => tag.name === name));
    return { single: records.tags[tags.indexOf(name)], summary: runs.tags[tags.indexOf(name)], behind };
  }

  drawActual(target, tag) {
    const { single, summary, behind } = this.tagData(tag);
    const within = (value) =>
      value === null ? {} : { value, low: value - tag.tolerance, high: value + tag.tolerance };
    const expected = single.expected
      ? [
          ...this.runPoints((i) => within(summary.expected[i])),
          ...this.recordPoints((i) => within(single.expected[i])),
        ]
      : [];
    const [range, ...actual] = this.measured("Actual", (i) => single.actual[i], summary.actual);
    const traces = [
      tag.tolerance && this.band("Tolerance", expected, "expected", "30"),
      range,
      this.line("Expected", expected, "expected", { width: 1.5 }),
      ...actual,
      {
        ...this.line(
          "Fixed limit",
          tag.limits.map((value) => [this.from, this.to].map((time) => ({ time, value }))),
          "critical",
          { dash: "dash" },
        ),
        hoverinfo: "skip",
      },
    ];
    return this.draw(target, behind, traces, this.runningScale(tag, actual) ?? this.scale(traces, tag));
  }

  // Stops run off the chart if they would flatten the readings that were judged, unless they crossed a limit.
  runningScale(tag, lines) {
    const { single, summary } = this.tagData(tag);
    const crossed = (alert) => alert.kind === "limit" && this.concerns(alert, tag);
    if (!single.expected || this.view.alerts.some(crossed)) return null;
    const judged = [
      ...this.recordPoints((i) => ({ expected: single.expected[i], readings: [single.actual[i]] })),
      ...this.runPoints((i) => ({
        expected: summary.expected[i],
        readings: ["low", "high"].map((end) => summary.expected[i] + summary.departure[end][i]),
      })),
    ]
      .flat()
      .filter(({ expected }) => expected !== null);
    const [low, high] = extent(judged.flatMap(({ expected, readings }) => [expected, ...readings]));
    const [lowest, highest] = extent(lines.flatMap(({ y }) => y));
    const margin = tag.tolerance ?? 0;
    const flattened = judged.length > 0 && high > low && highest - lowest > 3 * (high - low);
    return flattened ? padded([low - margin, high + margin]) : null;
  }

  concerns(alert, { name }) {
    return overlaps(alert, this.view, [this.from, this.to]) && alert.tags[0]?.name === name;
  }

  drawDeparture(target, tag) {
    const { single, summary, behind } = this.tagData(tag);
    const departure = (i) =>
      single.actual[i] === null || single.expected[i] === null ? null : single.actual[i] - single.expected[i];
    const ends = [this.from, this.to].map((time) => ({ time, low: -tag.tolerance, high: tag.tolerance }));
    const traces = [
      tag.tolerance && this.band("Tolerance", [ends], "expected", "30"),
      ...this.measured("Departure", departure, summary.departure),
    ];
    const yaxis = {
      zeroline: true,
      zerolinecolor: colour("expected"),
      hoverformat: "+.4~g",
      rangemode: "tozero",
    };
    return this.draw(target, behind, traces, { ...yaxis, ...this.scale(traces, tag) });
  }

  // A few wild values run off the chart, but not the lines of a tag that an alert in view is about.
  scale(allTraces, tag) {
    const traces = allTraces.filter(Boolean);
    const kept = this.view.alerts.some((alert) => this.concerns(alert, tag))
      ? traces.filter(({ fill }) => !fill).flatMap(({ y }) => y)
      : [];
    return tamed(
      traces.map(({ y }) => y),
      kept,
    );
  }
}

// The last that is known of an alert.
const endOf = (alert, { status }) =>
  Math.max(alert.start, (alert.firing ? status.time : (alert.end ?? alert.fired)) ?? 0);
const overlaps = (alert, view, [from, to]) =>
  alert.start <= (to ?? Infinity) && endOf(alert, view) >= (from ?? -Infinity);
