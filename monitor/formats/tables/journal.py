"""What a reading of files had to leave out, and how far it has got."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from pathlib import Path

_LOG = logging.getLogger(__name__)
SHOWN_LINES = 20  # for each reason
_SHOWN_TEXTS = 5
_MAX_TEXTS, _MAX_TAGS = 1000, 100_000


class Journal:
    def __init__(
        self,
        warn: Callable[[str], None] = _LOG.warning,
        advance: Callable[[Path, float], None] = lambda path, share: None,
    ) -> None:
        """`advance` hears which share of a file has been read."""
        self.warn = warn
        self._advance = advance
        self.cancelled = False  # stops a reading on another thread at its next chunk
        self.rejected: Counter[str] = Counter()  # whole lines, by reason
        self.dropped: Counter[str] = Counter()  # single values, by reason
        self._texts: Counter[str] = Counter()
        self._other_tags: Counter[str] = Counter()
        self._noted: set[str] = set()
        self._notices = 0
        self.mentions_values = True  # whether to warn of text for numbers, and of tags unused or without any

    def advance(self, path: Path, share: float) -> None:
        if self.cancelled:
            raise CancelledError
        self._advance(path, share)

    def reject(self, place: str, reason: str, detail: str) -> None:
        self.rejected[reason] += 1
        if self.rejected[reason] <= SHOWN_LINES:
            self.warn(f"{place} was left out: {detail}")
        elif self.rejected[reason] == SHOWN_LINES + 1:
            self.warn(f"further lines left out as {reason} are only counted")

    def notice(self, message: str) -> None:
        self._notices += 1
        if self._notices <= SHOWN_LINES:
            self.warn(message)
        elif self._notices == SHOWN_LINES + 1:
            self.warn("further notices are not shown")

    def note_once(self, topic: str, message: str) -> None:
        if topic not in self._noted:
            self._noted.add(topic)
            self.warn(message)

    def count_texts(self, texts: Iterable[str]) -> None:
        """Cells that held text in place of a number."""
        self._texts.update(texts)
        if len(self._texts) > _MAX_TEXTS:
            self._texts = Counter(dict(self._texts.most_common(_MAX_TEXTS // 2)))

    def count_other_tags(self, tags: list[str]) -> None:
        """Rows of a long table whose tag no model names."""
        self.dropped["other_tags"] += len(tags)
        self._other_tags.update(tags)
        if len(self._other_tags) > _MAX_TAGS:
            self._other_tags = Counter(dict(self._other_tags.most_common(_MAX_TAGS // 2)))

    def close(self) -> None:
        if self._other_tags and self.mentions_values:
            rarest = self._other_tags.most_common()[::-1]  # a damaged name is a rare one
            self.warn(f"rows of tags that no model names were not used: {_listed(rarest)}")
        if self._texts and self.mentions_values:
            self.warn(f"text in place of a number was read as missing: {_listed(self._texts.most_common())}")


def _listed(counts: list[tuple[str, int]]) -> str:
    first = ", ".join(f"{text[:40]!r} ({count:,})" for text, count in counts[:_SHOWN_TEXTS])
    return first + " and others" * (len(counts) > _SHOWN_TEXTS)


def quiet() -> Journal:
    """For a look ahead, whose findings the real reading will report."""
    return Journal(warn=lambda message: None)
