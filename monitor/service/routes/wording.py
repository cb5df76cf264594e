"""An alert as a message for people, short enough for a phone's lock screen to show what matters."""

import re
from datetime import datetime, tzinfo
from typing import NamedTuple

from monitor.engine.alerts import Alert, Suspect
from monitor.service.routes.outbox import has_clock

_SUSPECTS = 3
_MARKUP = re.compile(r"[\\`*~|<>\[\]]|^[#+-]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")


class ChatMessage(NamedTuple):
    title: str
    lines: list[str]
    link: str | None

    def as_text(self) -> tuple[str, str]:
        return self.title, "\n".join([*self.lines, *filter(None, [self.link])])

    def as_markdown(self) -> tuple[str, str]:
        link = [f"[Open the chart]({self.link})"] if self.link else []
        return _literal(self.title), "\n\n".join([*map(_literal, self.lines), *link])


def compose(alert: Alert, link: str | None, zone: tzinfo) -> ChatMessage:
    def clock(time: datetime) -> str:
        return f"{time.astimezone(zone):%Y-%m-%d %H:%M %Z}"

    firing = alert.status == "firing"
    about = alert.tags[0].name if alert.tags else alert.kind
    title = f"{alert.severity.capitalize() if firing else 'Resolved'}: {about} on {alert.stream}"
    lines = [alert.summary]
    if firing:
        lines += [describe(tag) for tag in alert.tags[:_SUSPECTS] if tag.name not in alert.summary]
    if has_clock(alert):
        since = clock(alert.started_at)
        lines.append(f"Since {since}" if firing else f"From {since} to {clock(alert.time)}")
    return ChatMessage(_one_line(title), list(map(_one_line, lines)), link)


def describe(tag: Suspect) -> str:
    value = "missing" if tag.value is None else f"{tag.value:.6g}"
    return f"{tag.name} is {value}" + ("" if tag.expected is None else f", expected {tag.expected:.6g}")


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _literal(text: str) -> str:
    r"""Escapes sparingly, since some chats show the backslashes. An invisible space ends a mention.

    >>> print(_literal("top_temp reads 1.5 [_a_](b)"))
    top_temp reads 1.5 \[\_a\_\](b)
    """
    return _MARKUP.sub(r"\\\g<0>", text).replace("@", "@\u200b")
