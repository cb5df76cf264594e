"""`monitor check`: try everything that the daemon would use, and change none of it."""

import asyncio
import os
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Literal, NamedTuple

from aiokafka import ConsumerRecord, TopicPartition

from monitor.config.base import suggestion
from monitor.config.service import KafkaSettings
from monitor.config.settings import Settings
from monitor.errors import InputError, MonitorError
from monitor.formats.hints import ABSENT_STREAM
from monitor.formats.messages import Decoder
from monitor.service.kafka import clients, topics
from monitor.service.local.statefile import StateFile
from monitor.service.routes import check_routes

SAMPLE = 2000  # of each partition's latest offsets
SAMPLED_PARTITIONS = 64
_NAMED = 20  # names in one line


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    text: str


async def check(settings: Settings, *, notify: bool = False) -> AsyncIterator[Finding]:
    decoder = Decoder(settings)
    yield Finding("ok", f"config: {len(settings.models)} model(s), {len(settings.routes)} route(s)")
    try:
        if settings.kafka:
            async for finding in _check_kafka(settings, settings.kafka, decoder):
                yield finding
        else:
            yield await asyncio.to_thread(_check_directory, settings)
    except InputError:
        raise
    except (MonitorError, *clients.RETRIABLE) as error:
        yield Finding("FAIL", clients.describe(error))
    for what, problem in await check_routes(settings, notify=notify):
        yield Finding("FAIL", f"{what}: {problem}") if problem else Finding("ok", what)


def _check_directory(settings: Settings) -> Finding:
    directory = settings.state.directory.absolute()
    nearest = next(folder for folder in (directory, *directory.parents) if os.path.lexists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return Finding("FAIL", f"state.directory: cannot write to {nearest}")
    state = StateFile(directory).load()
    saved = {stream for stream, kept in (*state.streams.items(), *state.seeds.items()) if kept}
    return Finding("ok", f"state directory {directory}: {len(saved)} stream(s) saved")


async def _check_kafka(settings: Settings, kafka: KafkaSettings, decoder: Decoder) -> AsyncIterator[Finding]:
    await clients.reach(kafka)
    yield Finding("ok", f"Kafka at {kafka.bootstrap_servers} ({kafka.security_protocol})")
    async with clients.admin(kafka) as admin:
        counts, missing = await topics.inspect(admin, kafka)
        if settings.routes and (routes := kafka.own_topic("routes")) not in counts:
            missing.append(topics.Wanted(routes, configs=topics.COMPACTED))
        if missing:
            await topics.create(admin, missing, dry_run=True)
    if missing:
        yield Finding("ok", f"the daemon may create its topics: {', '.join(topic.name for topic in missing)}")
    samples: dict[TopicPartition, list[ConsumerRecord]] = {}
    for topic in kafka.topics:
        samples |= (sample := await _sample(kafka, topic, counts[topic]))
        size = sum(map(len, sample.values()))
        found = f"topic {topic}: {counts[topic]} partition(s)"
        yield (
            Finding("ok", f"{found}, {size} message(s) sampled")
            if size
            else Finding("note", f"{found}, empty")
        )
    if any(samples.values()):
        for finding in _judge(settings, decoder, samples, counts):
            yield finding


async def _sample(kafka: KafkaSettings, topic: str, count: int) -> dict[TopicPartition, list[ConsumerRecord]]:
    partitions = [TopicPartition(topic, number) for number in range(min(count, SAMPLED_PARTITIONS))]
    sample: dict[TopicPartition, list[ConsumerRecord]] = {where: [] for where in partitions}
    async with clients.consumer(kafka, fetch_max_wait_ms=20) as reader:
        reader.assign(partitions)
        reader.pause(*partitions)
        firsts, ends = await reader.beginning_offsets(partitions), await reader.end_offsets(partitions)
        for where in partitions:
            reader.seek(where, max(firsts[where], ends[where] - SAMPLE))
            reader.resume(where)
            async for records in clients.read_to_end(reader, where, open_transactions=False):
                sample[where] += records
            reader.pause(where)
    return sample


def _judge(
    settings: Settings,
    decoder: Decoder,
    samples: dict[TopicPartition, list[ConsumerRecord]],
    counts: dict[str, int],
) -> Iterator[Finding]:
    tags: defaultdict[str, set[str]] = defaultdict(set)
    homes: defaultdict[str, list[str]] = defaultdict(list)
    rejected: Counter[str] = Counter()
    examples, untimed, unnamed = {}, 0, 0
    for where, records in samples.items():
        for stream, seen in decoder.survey(records).items():
            tags[stream] |= seen
            homes[stream].append(f"{where.topic}[{where.partition}]")
        decoded = decoder.decode(records, several_partitions=counts[where.topic] > 1)
        untimed += decoded.dropped["absent_time"]
        unnamed += decoded.dropped["absent_stream"]
        for _, reason, detail in decoded.rejections:
            rejected[reason] += 1
            examples[reason] = detail
    if untimed:
        field = settings.input.time_field
        hint = suggestion(field, set().union(*tags.values()))
        yield Finding("FAIL", f"{untimed} record(s) lack the input.time_field {field!r}{hint}")
    if unnamed:
        yield Finding("note", f"in {unnamed} record(s), {ABSENT_STREAM}")
    nothing_left = rejected.total() == sum(map(len, samples.values()))
    for reason, count in rejected.most_common():
        fatal = nothing_left or reason in ("no_key", "several_keys", "needs_period")
        yield Finding(
            "FAIL" if fatal else "note", f"{count} message(s) rejected as {reason}: {examples[reason]}"
        )
    models = {stream: settings.model_for(stream) for stream in tags}
    if split := [stream for stream in tags if len(homes[stream]) > 1 and models[stream] is not None]:
        yield Finding(
            "FAIL",
            f"{len(split)} stream(s) are spread over partitions, such as {split[0]!r} "
            f"on {_list(homes[split[0]])}; "
            "send each stream to one topic, with its name as the key of every message",
        )
    for number in range(len(settings.models)):
        yield from _judge_model(settings, number, {s: tags[s] for s in tags if models[s] == number})


def _judge_model(settings: Settings, number: int, tags: dict[str, set[str]]) -> Iterator[Finding]:
    model = settings.models[number]
    name = f"models[{number}] (streams = {model.streams!r})"
    if not tags:
        yield Finding("note", f"{name} matches no stream in the sample")
        return
    seen, wanted = set().union(*tags.values()), set(model.columns)
    unused = seen - wanted - {model.mode_field}
    yield Finding("ok", f"{name} matches {len(tags)} stream(s): {_list(tags)}")
    if seen & wanted:
        yield Finding("ok", f"{name} saw {len(seen & wanted)} of {len(wanted)} tags: {_list(seen & wanted)}")
    for tag in model.columns:
        if tag not in seen:  # under a `period`, a slow tag may rightly be absent from a sample
            yield Finding(
                "note" if model.period else "FAIL", f"{name} missed the tag {tag!r}{suggestion(tag, unused)}"
            )
    if lacking := [stream for stream in tags if (seen & wanted) - tags[stream]]:
        missed = _list((seen & wanted) - tags[lacking[0]])
        yield Finding("note", f"{len(lacking)} stream(s) lack some tags, such as {lacking[0]!r}: {missed}")
    if unused:
        yield Finding("note", f"{name} does not use {_list(unused)}")


def _list(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _NAMED} more" if len(ordered) > _NAMED else ""
    return ", ".join(map(repr, ordered[:_NAMED])) + more
