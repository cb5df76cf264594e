"""The one page that shows the charts: live, fetching its data, or as a report that holds everything."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2

from monitor.service.web.pages.fleet_view import PAGE_ROWS

_SCRIPTS = (
    "text",
    "clock",
    "place",
    "charts",
    "timeline",
    "fleet",
    "focus",
    "diagnosis",
    "logs",
    "model",
    "stream",
    "commands",
    "sources",
    "page",
)


def _asset(name: str) -> str:
    return (files("monitor.service.web.pages") / "assets" / name).read_text(encoding="utf-8")


def plotly_path() -> Path:
    return Path(str(files("plotly")), "package_data", "plotly.min.js")


def _plotly_source() -> str:
    return plotly_path().read_text(encoding="utf-8")


def _allow(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _render(scripts: list[str], permissions: str, **facts: object) -> tuple[str, str]:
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
    html = template.render(policy=policy, style=style, scripts=scripts, rows=PAGE_ROWS, taken=taken, **facts)
    return html, policy


def _own_script() -> str:
    return "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)


@cache
def live_page(zone: str, *, commands: bool) -> tuple[str, str]:
    """The page and its Content-Security-Policy."""
    return _render([_own_script()], " 'self'; connect-src 'self'", zone=zone, commands=commands, data={})


def report_page(zone: str, data: dict[str, str]) -> str:
    """`data` is the views by their names, each as gzipped JSON in base 64."""
    return _render([_plotly_source(), _own_script()], "", zone=zone, commands=False, data=data)[0]
