"""Shorthand for the tests of message decoding."""

import json

from monitor.config.settings import Settings
from monitor.engine.assemble import MODE_ONLY
from monitor.formats.messages import Decoder, Line

T0 = 1_790_000_000  # 2026-09-21T14:13:20Z
SECOND = 1_000_000


def configured(given=None, **model):
    model = {"inputs": ["Flow"], "outputs": ["Temp", "Level"]} | model
    return Settings.model_validate({"input": given or {}, "models": [model]})


def lines(*messages, key=None, timestamp=None):
    bodies = [each if isinstance(each, bytes | None) else json.dumps(each).encode() for each in messages]
    return [Line(body, offset, key, timestamp) for offset, body in enumerate(bodies)]


def decode(*messages, given=None, key=None, timestamp=None, **model):
    return Decoder(configured(given, **model)).decode(lines(*messages, key=key, timestamp=timestamp))


def reasons(decoded):
    return [rejection.reason for rejection in decoded.rejections]


def cells(values):
    """Lists with None for NaN, which compare as equal."""
    return [[value if value == value else None for value in row] for row in values.tolist()]


def samples(decoded):
    """Each sample's stream, seconds since T0, tag and value."""
    (batch,) = decoded.batches
    names = {0: "Flow", 1: "Temp", 2: "Level", MODE_ONLY: "mode"}
    seconds = ((batch.times - T0 * SECOND) / SECOND).tolist()
    tags = [names[column] for column in batch.columns.tolist()]
    return list(zip(batch.streams, seconds, tags, cells(batch.values[None])[0], strict=True))
