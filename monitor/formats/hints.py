"""Why a message has none of its model's tags, in words that lead to the cure."""

from functools import lru_cache

from monitor.config.base import suggestion
from monitor.config.layout import Format
from monitor.config.settings import Settings
from monitor.formats.values import shown

_SIGNS: dict[Format, tuple[bytes, ...]] = {
    "connect": (b'"schema"', b'"payload"'),
    "telegraf": (b'"fields"', b'"name"', b'"timestamp"'),
    "kepware": (b'"values"', b'"id"', b'"v"'),
    "azure": (b'"NodeId"', b'"Value"'),
    "opcua": (b'"Payload"',),
}
_LISTED = 5

ABSENT_STREAM = (
    "the messages lack the writer or the tag that names their unit, so several units may be modelled as one "
    "stream; have the gateway send it, or name what does tell units apart in input.layout.stream"
)


def likely_formats(body: bytes) -> list[Format]:
    """The presets whose field names a message has, the likeliest first."""
    return [name for name, signs in _SIGNS.items() if all(sign in body for sign in signs)]


def format_hint(body: bytes, configured: Format) -> str:
    """The end of a detail that offers the preset that a message seems to need."""
    likely = likely_formats(body)
    return f'; try format = "{likely[0]}" under [input]' if likely and configured not in likely else ""


def no_tags(settings: Settings, model: int, found: list[str], body: bytes) -> str:
    wanted = settings.models[model].columns[: _LISTED + 1]
    header = (settings.input.stream_field, settings.input.time_field)
    names = tuple(name[:80] for name in found[:20] if name not in header)
    return _no_tags(wanted, names, format_hint(body, settings.input.format))


@lru_cache(maxsize=256)  # a misconfigured source sends the same tags every time
def _no_tags(wanted: tuple[str, ...], found: tuple[str, ...], hint: str) -> str:
    endings = tuple(separator + tag for tag in wanted for separator in "./=")
    if not hint and any(name.endswith(endings) for name in found):
        hint = "; 'tag_pattern' under [input] splits such ids into stream and tag"
    hint = hint or next(filter(None, (suggestion(tag, found) for tag in wanted)), "")
    return f"the message has none of the model's tags ({_listed(wanted)}); it has {_listed(found)}{hint}"


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(map(shown, names[:_LISTED])) + (", ..." if len(names) > _LISTED else "") or "no tags"
