"""Which lines of a CSV file are worth splitting. One damaged line, or one stray quote, costs no other."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat

import numpy as np

from monitor.formats.tables.text import Run, is_text

Lines = dict[int, str]  # by number

_CELL_LINES = 100  # that one quoted cell may span


class Quotes:
    def __init__(self, delimiter: str) -> None:
        mark = re.escape(delimiter)
        cell = f'(?: ?"(?:[^"]|"")*+" *+|(?! ?")[^{mark}\n]*+)'
        self._record = re.compile(f"{cell}(?:{mark}{cell})*+")

    def unclosed(self, lines: Lines) -> list[int]:
        return [n for n, line in lines.items() if line.count('"') % 2 and not self._record.fullmatch(line)]

    def join(self, lines: Lines) -> Lines:
        """Joins the lines that a quoted cell spans, under the first one's number."""
        joined = dict(lines)
        for start in self.unclosed(lines):
            for end in range(start + 1, start + _CELL_LINES) if start in joined else ():
                if lines.get(end, "").count('"') % 2:
                    record = "\n".join(lines.get(n, "") for n in range(start, end + 1))
                    if self._record.fullmatch(record):
                        for n in range(start + 1, end + 1):
                            joined.pop(n, None)
                        joined[start] = record
                    break
        return joined

    def whole(self, runs: Iterable[Run]) -> Iterator[Run]:
        """The same text, in runs that do not end inside a quoted cell."""
        rest = Run(0, "", 0)
        for run in runs:
            text = rest.text + run.text
            tail = text.rsplit("\n", _CELL_LINES)[-_CELL_LINES:] if '"' in text else []
            opened = self.unclosed(self.join(dict(enumerate(tail))))
            carried = "\n".join(tail[opened[0] :]) if opened else ""
            first = rest.first if rest.text else run.first
            done = Run(first, text[: len(text) - len(carried)], run.share)
            rest = Run(first + done.text.count("\n") if carried else 0, carried, run.share)
            yield done
        if rest.text:
            yield rest


class Body:
    """The lines from `start` on, under a header of `width` cells."""

    def __init__(self, header: str, start: int, width: int, delimiter: str, encoding: str) -> None:
        self._header, self._start, self._width = header, start, width
        self._delimiter, self._encoding = delimiter, encoding
        self.quotes = Quotes(delimiter)

    def plain(self, run: Run) -> bytes | None:
        """The run's bytes if each of its lines is a full row, which spares a look at them one by one."""
        text, mark = run.text, self._delimiter
        if run.first < self._start or not text.endswith("\n") or not mark.isascii():
            return None
        if '"' in text or self._header in text or not is_text(text):
            return None
        data = np.frombuffer(encoded := text.encode(), np.uint8)
        starts = np.append(0, np.flatnonzero((found := data == ord("\n"))[:-1]) + 1)
        if np.diff(starts, append=len(data)).max() >= 2**16:  # more than the quick count can hold
            return None
        marks, firsts = (
            np.add.reduceat(np.equal(data, ord(mark), out=found).view(np.uint8), starts, dtype=np.uint16),
            data[starts],
        )
        filled = (firsts > ord(" ")) & (firsts < 128) & (firsts != ord(mark))
        return encoded if (filled & (marks == self._width - 1)).all() else None

    def readable(
        self, run: Run, reject: Callable[[int, str], None], pad: Callable[[int, str], None]
    ) -> Lines:
        """Passes over empty rows and repeats of the header. `pad` hears of a short line that is kept."""
        text, mark = run.text, self._delimiter
        if "\0" in text:  # fixed-width exports pad their text with it
            text = re.sub(f'(?<!\0)\0++(?=[{re.escape(mark)}"\n]|$)', "", text)
        lines = dict(enumerate(text.split("\n"), run.first))
        unended, quoted, filler = next(reversed(lines)), '"' in text, f'{mark} \t\xa0"\x1a'
        lines = {
            n: line
            for n, line in (self.quotes.join(lines) if quoted else lines).items()
            if n >= self._start and line.strip(filler) and line != self._header
        }
        faults: dict[int, str] = {}
        cells = np.fromiter(map(str.count, lines.values(), repeat(mark)), np.int64, len(lines)) + 1
        short = cells < self._width
        for n, count in zip(np.array(list(lines))[short].tolist(), cells[short].tolist(), strict=True):
            faults[n] = f"it has {count} of the header's {self._width} cells"
        # Some programs omit the empty cells at a line's end. A footer or a half-written line is no row.
        padded = {n: faults.pop(n) for n in list(faults) if mark in lines[n] and n != unended}
        if quoted:
            faults |= dict.fromkeys(self.quotes.unclosed(lines), "it opens a quote and does not close it")
        if not is_text(text):
            foreign = f"it is not {self._encoding} text; see input.encoding"
            for n, line in lines.items():
                if not is_text(line):
                    faults[n] = "it holds binary data" if "\0" in line else foreign
        for n in sorted(faults):
            del lines[n]
            reject(n, faults[n])
        for n in sorted(padded.keys() - faults.keys())[:1]:
            pad(n, padded[n])
        return lines
