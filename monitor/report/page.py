"""The one page that shows the charts: live, fetching its data, or as a report that holds everything."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2
import msgspec

from monitor.engine.fleet import Fleet
from monitor.errors import MonitorError
from monitor.report.history import History
from monitor.report.views import PAGE_ROWS, Overview, stream_view

CHARTED_STREAMS = 500
CHARTED_BYTES = 32 * 2**20

_SCRIPTS = ("text.js", "charts.js", "fleet.js", "stream.js", "page.js")


def _asset(name: str) -> str:
    return (files("monitor.report") / "assets" / name).read_text(encoding="utf-8")


def plotly_path() -> Path:
    return Path(str(files("plotly")), "package_data", "plotly.min.js")


def _plotly_source() -> str:
    return plotly_path().read_text(encoding="utf-8")


def _allow(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _render(*, scripts: list[str], permissions: str, data: dict[str, str]) -> tuple[str, str]:
    """The page, and a Content-Security-Policy under which nothing but its own code can run."""
    style = _asset("page.css")
    policy = (
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data: blob:; "
        # Plotly adds an empty style element, and fills it through the DOM.
        f"style-src {_allow(style)} {_allow('')}; script-src {' '.join(map(_allow, scripts))}{permissions}"
    )
    template = jinja2.Environment(autoescape=True).from_string(_asset("page.html"))
    # Plotly would add styles for maps, which the policy refuses, unless an element has their id already.
    taken = re.findall(r'getElementById\("([0-9a-f]{64})"\)', _plotly_source())
    html = template.render(
        policy=policy, style=style, scripts=scripts, data=data, rows=PAGE_ROWS, taken=taken
    )
    return html, policy


def _own_script() -> str:
    return "\n".join(map(_asset, _SCRIPTS))


@cache
def live_page() -> tuple[str, str]:
    """The page and its Content-Security-Policy."""
    return _render(scripts=[_own_script()], permissions=" 'self'; connect-src 'self'", data={})


def _embedded(view: object) -> str:
    """JSON in which no name can end the script element that holds it."""
    return msgspec.json.encode(view).decode().replace("<", "\\u003c")


def write_report(path: Path, history: History, fleet: Fleet) -> None:
    """Lists every stream, and charts them in the same order as far as the limits allow."""
    overview = Overview([fleet], history)
    streams = overview.ranked()
    data, size = {}, 0
    for rank, stream in enumerate(streams[:CHARTED_STREAMS]):
        data[f"stream-{rank}"] = view = _embedded(stream_view(fleet, history, stream))
        size += len(view)
        if size > CHARTED_BYTES:
            break
    rows = [overview.row(stream, spark=rank < len(data)) for rank, stream in enumerate(streams)]
    data["fleet"] = _embedded({"totals": overview.totals(), "rows": rows})
    html, _ = _render(scripts=[_plotly_source(), _own_script()], permissions="", data=data)
    try:
        path.write_text(html, encoding="utf-8", newline="\n")
    except OSError as error:
        raise MonitorError(f"cannot write the report {path}: {error.strerror}") from error
