"""JSON Lines files, which go through the daemon's own decoder."""

from collections.abc import Generator
from pathlib import Path

from monitor.engine.records import Batch
from monitor.formats.messages import Decoder, Line
from monitor.formats.tables.journal import Journal
from monitor.formats.tables.text import read_runs

_CHARACTERS = 2**19  # the decoder is quickest on what fits the processor's cache


def read_lines(
    path: Path, encoding: str, journal: Journal, stream: str | None = None
) -> Generator[list[Line]]:
    """Messages with their line numbers as offsets, and `stream` in place of a Kafka key."""
    key = stream.encode(errors="surrogateescape") if stream else None
    for run in read_runs(path, encoding, _CHARACTERS):
        bodies = run.text.encode(errors="surrogateescape").split(b"\n")
        if lines := [
            Line(body, n, key) for n, body in enumerate(bodies, run.first) if body and not body.isspace()
        ]:
            yield lines
        journal.advance(path, run.share)


def decode_lines(path: Path, lines: list[Line], decoder: Decoder, journal: Journal) -> list[Batch]:
    decoded = decoder.decode(lines)
    journal.dropped.update(decoded.dropped)
    for line, reason, detail in decoded.rejections:
        journal.reject(f"{path} line {line}", reason, detail)
    return decoded.batches
