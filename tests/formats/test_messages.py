import json
import math

import pytest

from monitor.config.settings import Settings
from monitor.engine.records import NO_TIME
from monitor.formats import streams
from monitor.formats.documents import MAX_CONTAINERS, MAX_MESSAGE_BYTES, MAX_NESTING
from monitor.formats.messages import Decoder, Line
from tests.support.messages import SECOND, T0, cells, configured, decode, lines, reasons, samples

TAGS = {"Flow": 1.5, "Temp": 2, "Level": 3e2}
ROW = [1.5, 2.0, 300.0]


@pytest.mark.parametrize(
    "tags",
    [
        {"values": TAGS},
        TAGS,
        dict(reversed(TAGS.items())) | {"note": {"by": ["night shift"]}},
        {"values": {"other": 9, "Level": 300, "Flow": 1.5}, "Temp": 2, "Flow": 99},
        TAGS | {"values": 7},
        {"values": {"Flow": "1.5", "Temp": " 2 ", "Level": "3e2"}},
    ],
)
def test_tags_are_read_wherever_and_however_they_stand(tags):
    decoded = decode({"stream": "B1", "time": "2026-09-21T14:13:20Z"} | tags)
    (rows,) = decoded.batches
    assert (rows.streams, rows.times.tolist(), cells(rows.values)) == (["B1"], [T0 * SECOND], [ROW])
    assert rows.values.flags.c_contiguous
    assert not decoded.rejections
    assert not decoded.dropped


@pytest.mark.parametrize(
    ("written", "value", "reason"),
    [
        ("true", 1, None),
        ("false", 0, None),
        ('"True"', 1, None),
        ("18446744073709551616", 2.0**64, None),
        ("null", None, "null_value"),
        ("NaN", None, "null_value"),
        ('"NaN"', None, "null_value"),
        ("Infinity", None, "infinite_value"),
        ('"-Infinity"', None, "infinite_value"),
        ("1e999", None, "infinite_value"),
        ("9" * 400, None, "infinite_value"),
        ('"I/O Timeout"', None, "text_value"),
        ('"1,5"', None, "text_value"),
        ("[1]", None, "text_value"),
        ('{"a": 1}', None, "text_value"),
        ("-9999", None, "sentinel_value"),
        ('"-9999.0"', None, "sentinel_value"),
    ],
)
def test_one_odd_value_leaves_the_rest_of_the_record(written, value, reason):
    odd = f'{{"stream": "NaNo", "values": {{"Flow": 1.5, "Temp": {written}, "Level": 300}}}}'.encode()
    decoded = decode(TAGS, odd, TAGS, given={"missing_values": [-9999]})
    assert cells(decoded.batches[0].values) == [ROW, [1.5, value, 300], ROW]
    assert decoded.batches[0].streams[1] == "NaNo"
    assert decoded.dropped == ({reason: 1} if reason else {})


def test_the_stream_is_the_field_else_the_key_else_default():
    named = [TAGS | {"unit": "B1"}, TAGS | {"unit": 7}, TAGS]
    given = {"stream_field": "unit"}
    assert decode(*named, given=given, key=b"K").batches[0].streams == ["B1", "7", "K"]
    assert decode(*named, given=given).batches[0].streams == ["B1", "7", "default"]


def test_the_time_is_the_field_else_the_kafka_timestamp_else_none():
    stamped = [TAGS | {"ts": T0}, TAGS]
    for timestamp, fallback in [(T0 * 1000 + 5, T0 * SECOND + 5000), (None, NO_TIME), (-1, NO_TIME)]:
        decoded = decode(*stamped, given={"time_field": "ts"}, timestamp=timestamp)
        assert decoded.batches[0].times.tolist() == [T0 * SECOND, fallback]


def test_modes_are_names():
    modes = [{"grade": "A"}, {"values": {"grade": 2.0}}, {}, {"grade": math.nan}, {"grade": [1]}]
    decoded = decode(*(TAGS | mode for mode in modes), mode_field="grade")
    assert decoded.batches[0].modes == ["A", "2", None, None, None]
    assert decoded.dropped == {"bad_mode": 2}


def nest(depth):
    return b'{"Flow": 1, "x": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


BAD = {
    "tombstone": (None, "empty", "no body"),
    "cut off": (b'{"Flow": 1', "malformed", "not JSON"),
    "two in one": (b'{"Flow": 1}{"Flow": 2}', "malformed", "not JSON"),
    "not UTF-8": (b'{"stream": "\xff", "Flow": 1}', "bad_stream", "printable"),
    "Avro": (b"\x00\x00\x00\x00\x2a\x04B1", "malformed", "Avro"),
    "a number": (b"12", "malformed", "not a JSON object"),
    "deep": (nest(MAX_NESTING + 1), "too_deep", str(MAX_NESTING)),
    "very deep": (nest(50_000), "too_deep", str(MAX_NESTING)),
    "large": (b'{"Flow": 1}' + b" " * MAX_MESSAGE_BYTES, "too_large", str(MAX_MESSAGE_BYTES)),
    "many": ([{}] * MAX_CONTAINERS, "too_large", str(MAX_CONTAINERS)),
    "other stream": (TAGS | {"stream": "pump"}, "unknown_stream", "'pump'"),
    "long stream": (TAGS | {"stream": "d" * 256}, "bad_stream", "255"),
    "two-line stream": (TAGS | {"stream": "d\nERROR"}, "bad_stream", "printable"),
    "surrogate stream": (TAGS | {"stream": "d\ud800"}, "bad_stream", "printable"),
    "object stream": (TAGS | {"stream": {"id": 1}}, "bad_stream", "{'id': 1}"),
    "time": (TAGS | {"time": "yesterday"}, "bad_time", "'yesterday'"),
    "misspelt": ({"values": {"flow": 1}}, "no_tags", "did you mean 'flow'"),
    "ids": ({"Plant.B1.Temp": 1}, "no_tags", "tag_pattern"),
    "Kepware": ({"values": [{"id": "Temp", "v": 1}]}, "no_tags", 'format = "kepware"'),
    "Connect": ({"schema": {}, "payload": TAGS}, "no_tags", 'format = "connect"'),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_message_is_rejected_with_its_cause_and_its_neighbours_are_kept(case):
    message, reason, words = BAD[case]
    decoded = decode(TAGS, message, TAGS, streams="d*")
    assert decoded.batches[0].origins.tolist() == [0, 2]
    ((origin, given_reason, detail),) = decoded.rejections
    assert (origin, given_reason) == (1, reason)
    assert words in detail
    assert detail.isprintable()
    assert len(detail) < 300


def test_messages_within_the_limits_are_read():
    brackets = {"Flow": 1, "note": '\\"' + "[" * 200, "list": [[] for _ in range(200)]}
    decoded = decode(nest(MAX_NESTING), brackets, b"\xef\xbb\xbf" + json.dumps(TAGS).encode() + b"\r\n")
    assert decoded.batches[0].origins.tolist() == [0, 1, 2]


@pytest.mark.parametrize("neighbour", [TAGS, [TAGS]])
def test_latin_1_in_an_unused_field_does_no_harm(neighbour):
    assert decode(b'{"Flow": 1, "unit": "\xb0C"}', neighbour).batches[0].origins.tolist() == [0, 1]


def test_an_array_of_records_keeps_its_place_and_its_good_records():
    array = [{"Flow": 2}, {"Flow": 9, "time": "?"}, {"Flow": 3}]
    decoded = decode({"Flow": 1}, array, {"Flow": 4})
    (rows,) = decoded.batches
    assert (rows.values[:, 0].tolist(), rows.origins.tolist()) == ([1, 2, 3, 4], [0, 1, 1, 2])
    assert (decoded.rejections, decoded.dropped["bad_time"]) == ([], 1)


def test_each_stream_goes_to_the_first_model_that_matches():
    models = [
        {"streams": "pump*", "inputs": [], "outputs": ["rpm"]},
        {"streams": "lab", "inputs": [], "outputs": ["pH"], "period": "1s"},
        {"streams": "[Bp]*", "inputs": ["Flow"], "outputs": ['5" line', "time"]},
    ]
    record = {"time": T0, "values": {"rpm": 1, "pH": 2, "Flow": 3, '5" line': 4, "time": 5}}
    messages = lines(*(record | {"stream": name} for name in ["B1", "pump1", "x", "lab", "B2"]), record)
    messages[-1] = messages[-1]._replace(key=b"pump2")
    decoded = Decoder(Settings.model_validate({"models": models})).decode(messages)
    assert {batch.model: (batch.streams, batch.values.tolist()) for batch in decoded.batches} == {
        0: (["pump1", "pump2"], [[1], [1]]),
        1: (["lab"], [2]),
        2: (["B1", "B2"], [[3, 4, 5], [3, 4, 5]]),
    }
    assert reasons(decoded) == ["unknown_stream"]


def test_under_a_period_an_absent_tag_is_no_sample_but_a_null_is():
    decoded = decode({"time": T0, "Flow": 1, "Temp": None}, {"Flow": 2}, period="1s")
    assert samples(decoded) == [("default", 0, "Flow", 1), ("default", 0, "Temp", None)]
    assert reasons(decoded) == ["no_time"]


def test_a_survey_lists_tags_that_no_model_names():
    messages = lines({"stream": "a", "time": T0, "values": {"x": 1}}, {"stream": "a", "y": 2}, b"?", {"z": 3})
    assert Decoder(configured(streams="b")).survey(messages) == {"a": {"x", "y"}, "default": {"z"}}


def test_what_is_remembered_of_names_is_bounded(monkeypatch):
    monkeypatch.setattr(streams, "MAX_REMEMBERED", 10)
    memo = streams.Memo(str.upper)
    assert [memo[f"a{number}"] for number in range(25)] == [f"A{number}" for number in range(25)]
    assert memo["b" * 1000] == "B" * 1000
    assert len(memo) <= 10
    assert "b" * 1000 not in memo


def spread(decoder, *keys, minute=0, stream="B1"):
    body = json.dumps(TAGS | {"stream": stream}).encode()
    messages = [Line(body, offset, key, T0 * 1000 + minute * 60_000) for offset, key in enumerate(keys)]
    return decoder.decode(messages, several_partitions=True)


def test_on_several_partitions_a_message_needs_a_key():
    decoded = spread(Decoder(configured()), b"B1", None, b"", b"B1")
    assert reasons(decoded) == ["no_key", "no_key"]
    assert "key each message by its stream's name" in decoded.rejections[0].detail
    assert decoded.batches[0].origins.tolist() == [0, 3]


def test_a_stream_under_several_keys_is_refused_until_it_keeps_to_one():
    decoder = Decoder(configured())
    assert reasons(spread(decoder, b"host1", b"host1")) == []
    refused = spread(decoder, b"host2", b"host1", b"host1")
    assert reasons(refused) == ["several_keys"] * 3
    assert "'B1' comes under the Kafka keys 'host1' and 'host2'" in refused.rejections[0].detail
    assert reasons(spread(decoder, b"host1", stream="B2")) == []
    assert reasons(spread(decoder, b"host1", minute=9)) == ["several_keys"]
    assert reasons(spread(decoder, b"host1", minute=11)) == []


def test_keying_by_the_stream_cures_it_at_once():
    assert reasons(spread(Decoder(configured()), b"Temp", b"Flow", b"B1", b"B1")) == ["several_keys"]


def test_on_one_partition_keys_do_not_matter():
    messages = [line._replace(key=b"%d" % line.offset) for line in lines(*[TAGS | {"stream": "B1"}] * 3)]
    assert Decoder(configured()).decode(messages).batches[0].streams == ["B1"] * 3


@pytest.mark.parametrize("tags", [["Temp", "Level"], list("abcdefgh")])
def test_tags_sent_apart_without_a_period_are_refused(tags):
    decoded = decode(*({tag: 1} for tag in tags * 20), inputs=[], outputs=tags)
    assert reasons(decoded) == ["needs_period"] * (20 * len(tags) - 9)
    assert "'period'" in decoded.rejections[0].detail


def test_the_refusal_ends_when_the_signs_do():
    decoded = decode({"Temp": 1}, *[{"Flow": 1}] * 50, TAGS)
    assert decoded.batches[0].origins.tolist()[-32:] == list(range(20, 52))


def test_dead_sensors_and_stray_holes_are_not_mistaken_for_tags_sent_apart():
    holes = [{"Flow": 1}, {"Temp": 1}, {"Level": 1}, TAGS] * 10
    assert not decode(*holes, *[{"Flow": 1}] * 50).rejections
