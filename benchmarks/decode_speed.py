"""CPU time to turn messages into rows: our own JSON, each preset, and per-tag messages with assembly.

python benchmarks/decode_speed.py [--tags 52]
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
import numpy as np

from monitor.config.settings import Settings
from monitor.engine.assemble import Assembler
from monitor.engine.records import Samples
from monitor.formats.messages import Decoder, Line

START = 1_790_000_000
POLL = 500  # messages for each call, as from one Kafka poll

Values = dict[str, Any]


def iso(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def nested(stream: str, second: int, values: Values) -> list[Any]:
    return [{"stream": stream, "time": iso(second), "values": values}]


def flat(stream: str, second: int, values: Values) -> list[Any]:
    return [{"stream": stream, "time": second * 1000, **values}]


def per_tag(stream: str, second: int, values: Values) -> list[Any]:
    return [nested(stream, second, {tag: value})[0] for tag, value in values.items()]


def connect(stream: str, second: int, values: Values) -> list[Any]:
    fields = [{"field": tag, "type": "double", "optional": True} for tag in values]
    return [{"schema": {"type": "struct", "fields": fields}, "payload": flat(stream, second, values)[0]}]


def telegraf(stream: str, second: int, values: Values) -> list[Any]:
    return [{"fields": values, "name": "boiler", "tags": {"unit": stream}, "timestamp": second}]


def kepware(stream: str, second: int, values: Values) -> list[Any]:
    items = [
        {"id": f"Plant.{stream}.{tag}", "v": v, "q": True, "t": second * 1000} for tag, v in values.items()
    ]
    return [{"timestamp": second * 1000, "values": items}]


def opcua(stream: str, second: int, values: Values) -> list[Any]:
    payload = {tag: {"Value": value, "SourceTimestamp": iso(second)} for tag, value in values.items()}
    frame = {"DataSetWriterId": stream, "MessageType": "ua-deltaframe", "Payload": payload}
    return [{"MessageType": "ua-data", "PublisherId": "gw1", "Messages": [frame]}]


def azure(stream: str, second: int, values: Values) -> list[Any]:
    samples = [
        {
            "NodeId": f"nsu=urn:plant;s={stream}.{tag}",
            "Value": {"Value": value, "SourceTimestamp": iso(second)},
        }
        for tag, value in values.items()
    ]
    return [samples]


class Case(NamedTuple):
    write: Callable[[str, int, Values], list[Any]]
    input: dict[str, Any] | None = None
    period: str | None = None
    streams: int = 1
    models: int = 1
    hole: Any = 0.0  # stands for two values of each record; ... leaves them out
    keyed: bool = False


CASES = {
    "JSON": Case(nested),
    "JSON, tags at top level": Case(flat),
    "JSON, several partitions": Case(nested, keyed=True),
    "JSON, 10,000 streams": Case(nested, streams=10_000, keyed=True),
    "JSON, 10 models": Case(nested, streams=10, models=10),
    "JSON, absent values": Case(nested, hole=...),
    "JSON, null values": Case(nested, hole=None),
    "JSON, NaN values": Case(nested, hole=float("nan")),
    "JSON, text values": Case(nested, hole="Bad"),
    "Connect": Case(connect, {"format": "connect"}),
    "Telegraf": Case(telegraf, {"format": "telegraf", "stream_field": "unit"}),
    "JSON, assembled": Case(nested, period="1s"),
    "JSON per tag, assembled": Case(per_tag, period="1s"),
    "Kepware, assembled": Case(kepware, {"format": "kepware", "tag_pattern": "Plant.{stream}.{tag}"}, "1s"),
    "OPC UA, assembled": Case(opcua, {"format": "opcua"}, "1s"),
    "Azure, assembled": Case(azure, {"format": "azure", "tag_pattern": "*;s={stream}.{tag}"}, "1s"),
}


def workload(case: Case, tags: int, records: int) -> tuple[Settings, list[Line]]:
    names = [f"sensor_{number}" for number in range(tags)]
    model = {"inputs": names[: tags // 3], "outputs": names[tags // 3 :], "period": case.period}
    patterns = [f"unit{number}" for number in range(case.models - 1)] + ["*"]
    models = [model | {"streams": pattern} for pattern in patterns]
    random = np.random.default_rng(0)
    lines: list[Line] = []
    for number, row in enumerate(random.normal(50, 5, (records, tags)).round(4).tolist()):
        values = dict(zip(names, row, strict=True))
        if case.hole != 0.0:
            values |= {names[column]: case.hole for column in random.choice(tags, 2, replace=False)}
        values = {tag: value for tag, value in values.items() if value is not ...}
        stream, second = f"unit{number % case.streams}", START + number // case.streams
        for message in case.write(stream, second, values):
            lines.append(Line(json.dumps(message).encode(), len(lines), stream.encode(), second * 1000))
    return Settings.model_validate({"input": case.input or {}, "models": models}), lines


def polls(lines: list[Line]) -> Iterator[list[Line]]:
    return (lines[start : start + POLL] for start in range(0, len(lines), POLL))


def count_rows(case: Case, settings: Settings, lines: list[Line]) -> int:
    decoder, rows = Decoder(settings), 0
    assembler = Assembler(0, settings.models[0]) if case.period else None
    for poll in polls(lines):
        for batch in decoder.decode(poll, several_partitions=case.keyed).batches:
            whole = assembler.add(batch)[0] if assembler and isinstance(batch, Samples) else batch
            rows += len(whole.times)
    return rows + (len(assembler.flush().times) if assembler else 0)


def parse_only(lines: list[Line]) -> None:
    """The floor: the same bytes to dicts, with no checks. Only the standard library reads NaN."""
    parse = json.loads if b"NaN" in (lines[0].value or b"") else msgspec.json.decode
    for line in lines:
        parse(line.value)


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def measure(name: str, tags: int = 52) -> tuple[float, float]:
    """Rows for each CPU second: ours, and parsing alone."""
    case = CASES[name]
    records = max(5 * case.streams, (100_000 if case.period else 500_000) // tags)
    settings, lines = workload(case, tags, records)
    if (rows := count_rows(case, settings, lines)) != records:
        raise RuntimeError(f"{name}: {records} records gave {rows} rows")
    ours = cpu_seconds(lambda: count_rows(case, settings, lines))
    return records / ours, records / cpu_seconds(lambda: parse_only(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tags", type=int, default=52)
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    options = parser.parse_args()
    print(f"{f'{options.tags} tags':28}{'rows/s':>10}{'µs a row':>10}{'parse only':>12}")
    for name in CASES:
        if options.only in name:
            ours, floor = measure(name, options.tags)
            print(f"{name:28}{ours:10,.0f}{1e6 / ours:10.2f}{1e6 / floor:12.2f}")


if __name__ == "__main__":
    main()
