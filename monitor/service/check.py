"""`monitor check`: try everything that the daemon would use, and change none of it."""

import asyncio
import os
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from itertools import chain
from typing import Literal, NamedTuple

from aiokafka import ConsumerRecord, TopicPartition

from monitor.config.base import suggestion
from monitor.config.service import KafkaSettings
from monitor.config.settings import Settings
from monitor.engine.fleet import Fate, Fleet
from monitor.errors import InputError, MonitorError, SnapshotError
from monitor.formats.hints import ABSENT_STREAM
from monitor.formats.messages import Decoder
from monitor.service.kafka import clients, topics
from monitor.service.kafka.registry import Registry
from monitor.service.kafka.state import CHECKPOINT, read_state
from monitor.service.local.statefile import StateFile
from monitor.service.routes import check_routes
from monitor.service.shards.commit import Stored, unseal
from monitor.service.shards.shelf import foresee

SAMPLE = 2000  # of each partition's latest offsets
SAMPLED_PARTITIONS = 64
_NAMED = 20  # names in one line
_PAGE_SUFFERS = "Without that, the live page shows one instance's streams, and forgets alerts at a restart"
_FATES: dict[str, tuple[Literal["ok", "note"], str]] = {
    "kept": ("ok", "will go on as they are"),
    "adapted": ("ok", "will keep what they have learned"),
    "restarted": (
        "note",
        "will restart their warm-up and resolve their alerts; undoing the edit restores them",
    ),
    "unclaimed": ("note", "will not be watched, and are kept with their open alerts until limits.idle"),
}


class Check(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    text: str


async def check(settings: Settings, *, notify: bool = False) -> AsyncIterator[Check]:
    decoder = Decoder(settings)
    yield Check("ok", f"config: {len(settings.models)} model(s), {len(settings.routes)} route(s)")
    try:
        if settings.kafka:
            async for finding in _check_kafka(settings, settings.kafka, decoder):
                yield finding
        else:
            for finding in await asyncio.to_thread(_check_directory, settings):
                yield finding
    except InputError:
        raise
    except (MonitorError, *clients.RETRIABLE) as error:
        yield Check("FAIL", clients.describe(error))
    for what, problem in await check_routes(settings, notify=notify):
        yield Check("FAIL", f"{what}: {problem}") if problem else Check("ok", what)


def _check_directory(settings: Settings) -> list[Check]:
    directory = settings.state.directory.absolute()
    nearest = next(folder for folder in (directory, *directory.parents) if os.path.lexists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return [Check("FAIL", f"state.directory: cannot write to {nearest}")]
    state = StateFile(directory).load()
    fates = _foresee(settings, state.streams)
    saved = {stream for stream, kept in (*fates, *state.seeds.items()) if kept}
    return [Check("ok", f"state directory {directory}: {len(saved)} stream(s) saved"), *_judge_fates(fates)]


def _foresee(settings: Settings, state: Mapping[str, Stored | bytes | None]) -> list[tuple[str, Fate]]:
    try:
        streams = {
            key: unseal(stored, Stored) if isinstance(stored, bytes) else stored
            for key, stored in state.items()
            if stored and key != CHECKPOINT
        }
        return list(foresee(Fleet(settings), streams))
    except SnapshotError as error:
        if settings.state.discard_unreadable:
            return []
        raise SnapshotError(f"the daemon would stop at its stored state: {error}") from error


def _judge_fates(fates: Iterable[tuple[str, Fate]]) -> Iterator[Check]:
    """What this config will do to the streams that are stored."""
    streams = defaultdict(list)
    for stream, fate in fates:
        streams[fate.outcome, fate.reason].append(stream)
    for (outcome, reason), names in sorted(streams.items()):
        verdict, what = _FATES[outcome]
        why = f" ({reason})" if reason else ""
        yield Check(verdict, f"{len(names)} stored stream(s) {what}{why}: {_list(names)}")


async def _check_kafka(settings: Settings, kafka: KafkaSettings, decoder: Decoder) -> AsyncIterator[Check]:
    await clients.reach(kafka)
    yield Check("ok", f"Kafka at {kafka.bootstrap_servers} ({kafka.security_protocol})")
    async with clients.admin(kafka) as admin:
        survey = await topics.inspect(admin, kafka, routes=bool(settings.routes))
        yield Check("ok", "this user has the grants that the daemon needs")
        if missing := survey.missing:
            await topics.create(admin, missing, dry_run=True)
            yield Check("ok", f"the daemon may create its topics: {', '.join(each.name for each in missing)}")
        if survey.outgrown:
            await topics.grow(admin, survey.outgrown, dry_run=True)
            yield Check("ok", "the input has gained partitions; streams will follow their keys")
        if trouble := await topics.page_trouble(admin, kafka):
            yield Check("note", f"{trouble}. {_PAGE_SUFFERS}")
    for note in survey.notes:
        yield Check("note", note)
    counts, fates = {name: topic.partitions for name, topic in survey.found.items()}, []
    for state in map(kafka.state_topic, kafka.topics):
        for number in range(counts.get(state, 0)):
            chunks = await read_state(kafka, TopicPartition(state, number), open_transactions=False)
            fates += await asyncio.to_thread(_foresee, settings, chunks.values)
    for finding in _judge_fates(fates):
        yield finding
    seeds = set[str]()
    if (topic := kafka.own_topic("seeds")) in counts:
        chunks = await read_state(kafka, TopicPartition(topic, 0), open_transactions=False)
        seeds = {name for name in chunks.values if not name.startswith("\0")}  # the rest is the directory
    samples: dict[TopicPartition, list[ConsumerRecord]] = {}
    for topic in kafka.topics:
        samples |= (sample := await _sample(kafka, topic, counts[topic]))
        size = sum(map(len, sample.values()))
        found = f"topic {topic}: {counts[topic]} partition(s)"
        yield (
            Check("ok", f"{found}, {size} message(s) sampled") if size else Check("note", f"{found}, empty")
        )
    if kafka.schema_registry:
        registry = Registry(kafka.schema_registry)
        await registry.learn(registry.lacks(chain.from_iterable(samples.values())) or [1])  # any id tries it
        decoder = Decoder(settings, registry.schemas)
        yield Check("ok", f"schema registry at {kafka.schema_registry.url}")
    if any(samples.values()):
        for finding in _judge(settings, decoder, samples, counts, {stream for stream, _ in fates}, seeds):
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
    stored: set[str],
    seeds: set[str],
) -> Iterator[Check]:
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
        yield Check("FAIL", f"{untimed} record(s) lack the input.time_field {field!r}{hint}")
    if unnamed:
        yield Check("note", f"in {unnamed} record(s), {ABSENT_STREAM}")
    nothing_left = rejected.total() == sum(map(len, samples.values()))
    for reason, count in rejected.most_common():
        fatal = nothing_left or reason in ("no_key", "several_keys", "needs_period")
        yield Check(
            "FAIL" if fatal else "note", f"{count} message(s) rejected as {reason}: {examples[reason]}"
        )
    models = {stream: settings.model_for(stream) for stream in tags}
    if split := [stream for stream in tags if len(homes[stream]) > 1 and models[stream] is not None]:
        yield Check(
            "FAIL",
            f"{len(split)} stream(s) are spread over partitions, such as {split[0]!r} "
            f"on {_list(homes[split[0]])}; "
            "send each stream to one topic, with its name as the key of every message",
        )
    for number in range(len(settings.models)):
        yield from _judge_model(settings, number, {s: tags[s] for s in tags if models[s] == number})
    yield from _judge_starts({stream for stream in tags if models[stream] is not None} - stored, seeds)


def _judge_starts(new: set[str], seeds: set[str]) -> Iterator[Check]:
    if warm := new & seeds:
        yield Check("ok", f"{len(warm)} stream(s) will start warm: {_list(warm)}")
    if cold := new - seeds:
        remedy = "`monitor replay --save-state` would spare them that"
        if unused := seeds - new:
            remedy = f"replay saved other names, such as {min(unused)!r}; see its --stream"
        yield Check("note", f"{len(cold)} stream(s) will warm up first ({remedy}): {_list(cold)}")


def _judge_model(settings: Settings, number: int, tags: dict[str, set[str]]) -> Iterator[Check]:
    model = settings.models[number]
    name = f"models[{number}] (streams = {model.streams!r})"
    if not tags:
        yield Check("note", f"{name} matches no stream in the sample")
        return
    seen, wanted = set().union(*tags.values()), set(model.columns)
    unused = seen - wanted - {model.mode_field}
    yield Check("ok", f"{name} matches {len(tags)} stream(s): {_list(tags)}")
    if seen & wanted:
        yield Check("ok", f"{name} saw {len(seen & wanted)} of {len(wanted)} tags: {_list(seen & wanted)}")
    for tag in model.columns:
        if tag not in seen:  # under a `period`, a slow tag may rightly be absent from a sample
            yield Check(
                "note" if model.period else "FAIL", f"{name} missed the tag {tag!r}{suggestion(tag, unused)}"
            )
    if lacking := [stream for stream in tags if (seen & wanted) - tags[stream]]:
        missed = _list((seen & wanted) - tags[lacking[0]])
        yield Check("note", f"{len(lacking)} stream(s) lack some tags, such as {lacking[0]!r}: {missed}")
    if unused:
        yield Check("note", f"{name} does not use {_list(unused)}")


def _list(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _NAMED} more" if len(ordered) > _NAMED else ""
    return ", ".join(map(repr, ordered[:_NAMED])) + more
