// Times as the plant's clock shows them, or in UTC, and never in the browser's own zone.

const PLANT_ZONE = document.body.dataset.zone;
const DAY = 864e5;

class Clock {
  constructor(zone) {
    this.zone = zone;
    this.format = new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" });
    this.days = new Map();
  }

  askOffset(time) {
    const [, sign, hours, minutes] = this.format.format(time).match(/GMT([-+−])(\d\d):(\d\d)/) ?? [];
    return sign ? (sign === "+" ? 6e4 : -6e4) * (60 * hours + Number(minutes)) : 0;
  }

  // Asking is slow, so only days on which the clocks change are asked about twice.
  offset(time) {
    const day = Math.floor(time / DAY);
    if (!this.days.has(day))
      this.days.set(
        day,
        [day, day + 1].map((each) => this.askOffset(each * DAY)),
      );
    const [before, after] = this.days.get(day);
    return before === after ? before : this.askOffset(time);
  }

  // Plotly shows a date that is given as text just as it is written.
  wall(time) {
    return time === null ? null : new Date(time + this.offset(time)).toISOString().slice(0, -1);
  }

  instant(wall) {
    const asUtc = Date.parse(
      `${wall.replace(" ", "T")}${wall.length === 13 ? ":00" : ""}${wall.length > 10 ? "Z" : ""}`,
    );
    return asUtc - this.offset(asUtc - this.offset(asUtc));
  }
}

const utcClock = new Clock("UTC");
const plantClock = (() => {
  try {
    return new Clock(PLANT_ZONE);
  } catch {
    return utcClock; // the browser is older than the zone
  }
})();
const clock = () => (place.get("zone") === "UTC" ? utcClock : plantClock);
const stamp = (time) => clock().wall(time)?.slice(0, 19).replace("T", " ") ?? "–";
