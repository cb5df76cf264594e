import base64
import json
import re
import tomllib

import pytest
from pydantic import ValidationError

from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.formats.messages import Decoder
from tests.support.messages import SECOND, T0, cells, configured, decode, lines, reasons, samples
from tests.support.needs import ROOT

AT = "2026-09-21T14:13:20Z"
LATER = "2026-09-21T14:13:21.5000009Z"
MS = T0 * 1000
KEPWARE = {"format": "kepware", "tag_pattern": "Plant.{stream}.{tag}"}
TELEGRAF = {"format": "telegraf", "stream_field": "unit"}


def read(*messages, given, **more):
    return decode(*messages, given=given, period="1s", **more)


def metric(unit, **fields):
    return {"name": "boiler", "tags": {"unit": unit, "grade": "A"}, "fields": fields, "timestamp": T0}


def test_telegraf_metrics_are_rows():
    batch = {"metrics": [metric("B2", Flow=4, Temp=5, Level=6), metric("B2", idle=1), metric("B1", Flow=7)]}
    decoded = decode(metric("B1", Flow=1, Temp=2, Level=True), batch, given=TELEGRAF, mode_field="grade")
    (rows,) = decoded.batches
    assert (rows.streams, rows.origins.tolist(), rows.modes) == (["B1", "B2", "B1"], [0, 1, 1], ["A"] * 3)
    assert cells(rows.values) == [[1, 2, 1], [4, 5, 6], [7, None, None]]
    assert rows.times.tolist() == [T0 * SECOND] * 3


def test_telegraf_quality_is_the_code_not_the_words():
    metrics = [
        metric("B1", Flow=1, Quality="OK (0x0)"),
        metric("B1", Temp=2, Quality="The operation succeeded. StatusGood (0x0)"),
        metric("B1", Level=3, Quality="Good luck. StatusBadNoCommunication (0x80310000)"),
    ]
    decoded = read({"metrics": metrics}, given=TELEGRAF)
    assert [value for *_, value in samples(decoded)] == [1, 2, None]
    assert decoded.dropped == {"bad_quality": 1}


def test_kepware_items_are_split_by_id_and_put_in_time_order():
    items = [
        {"id": "Plant.B1.Temp", "v": 412.5, "q": True, "t": MS + 120},
        {"id": "Plant.B1.Temp", "v": "413", "q": True, "t": MS + 500},
        {"id": "Plant.B2.Flow", "v": 18, "q": False, "t": MS + 200},
        {"id": "Plant.B1.Level", "v": True},
        {"id": "Plant.B1.Spare", "v": "text", "q": True, "t": MS},
    ]
    decoded = read({"timestamp": MS + 900, "values": items}, given=KEPWARE)
    assert samples(decoded) == [
        ("B1", 0.12, "Temp", 412.5),
        ("B2", 0.2, "Flow", None),
        ("B1", 0.5, "Temp", 413),
        ("B1", 0.9, "Level", 1),
    ]
    assert decoded.dropped == {"bad_quality": 1}


def kepware(*ids, value=1):
    return {"values": [{"id": f"Plant.{name}", "v": value, "t": MS} for name in ids]}


def test_a_gateways_other_tags_are_dead_letters_only_until_a_wanted_one_comes():
    decoder = Decoder(configured(KEPWARE, period="1s", streams="B1"))
    assert reasons(decoder.decode(lines(kepware("B1.Spare"), kepware("B2.Temp")))) == [
        "no_tags",
        "unknown_stream",
    ]
    decoded = decoder.decode(lines(kepware("B1.Temp", "B2.Temp"), kepware("B1.Spare"), kepware()))
    assert (reasons(decoded), decoded.dropped) == ([], {"unknown_stream": 1, "other_tags": 1})


def test_a_mode_can_come_as_a_tag():
    decoded = read(kepware("B1.Grade", value="A"), kepware("B1.Temp"), given=KEPWARE, mode_field="Grade")
    assert [tag for _, _, tag, _ in samples(decoded)] == ["mode", "Temp"]
    assert (decoded.batches[0].modes, decoded.dropped) == (["A", None], {})


def frame(payload, kind="ua-deltaframe", **header):
    message = {"DataSetWriterId": 3, "MessageType": kind, "Timestamp": AT, "Payload": payload} | header
    return {"MessageType": "ua-data", "PublisherId": "gw1", "Messages": [message]}


@pytest.mark.parametrize("preset", ["opcua", "azure"])
@pytest.mark.parametrize(
    ("field", "second", "value"),
    [
        (412.5, 0, 412.5),
        ("9007199254740992", 0, 2.0**53),
        ("NaN", 0, None),
        ({"Type": 11, "Body": 7}, 0, 7),
        ({"Value": {"Type": 11, "Body": 7}, "ServerTimestamp": LATER}, 1.5, 7),
        ({"Value": 0, "SourceTimestamp": LATER, "ServerTimestamp": AT}, 1.5, 0),
        ({"Value": 7, "Status": {"Code": 0x00960000, "Symbol": "GoodLocalOverride"}}, 0, 7),
        ({"Value": 7, "Status": 0x40900000}, 0, None),
        ({"Value": 7, "StatusCode": {"Symbol": "BadSensorFailure"}}, 0, None),
        ({"Status": {"Code": 0x80310000}}, 0, None),
    ],
)
def test_opc_ua_fields_in_each_encoding(preset, field, second, value):
    assert samples(read(frame({"Temp": field}), given={"format": preset})) == [
        ("gw1/3", second, "Temp", value)
    ]


def test_the_status_of_an_opc_ua_data_set_covers_only_its_bare_values():
    decoded = read(frame({"Temp": 0, "Flow": {"Value": 2}}, Status=0x40950000), given={"format": "opcua"})
    assert [value for *_, value in samples(decoded)] == [None, 2]


def test_opc_ua_messages_that_are_not_measurements_are_passed_over():
    others = [frame({"Temp": 1}, "ua-event"), frame(None, "ua-keepalive"), {"MessageType": "ua-metadata"}]
    decoded = read(*others, given={"format": "opcua"})
    assert (decoded.batches, decoded.rejections) == ([], [])


def test_opc_ua_without_headers():
    payload = {"Temp": {"Value": 1, "SourceTimestamp": AT}}
    decoded = read(
        payload, {"Payload": payload}, {"Messages": [payload]}, given={"format": "opcua"}, key=b"B1"
    )
    assert samples(decoded) == [("B1", 0, "Temp", 1)] * 3


def test_azure_samples_alone_and_in_batches():
    def sample(tag, **value):
        return {"NodeId": f"nsu=urn:plant.example;s=B1.{tag}", "Value": value | {"SourceTimestamp": AT}}

    uncertain = {"Symbol": "UncertainLastUsableValue", "Code": 1083179008}
    batch = [sample("Flow", Value=17.9, StatusCode=uncertain), sample("Level", StatusCode=0x80000000)]
    given = {"format": "azure", "tag_pattern": "*;s={stream}.{tag}"}
    decoded = read(sample("Temp", Value=412.5), batch, [frame({"Temp": 1})], given=given)
    assert samples(decoded) == [
        ("B1", 0, "Temp", 412.5),
        ("B1", 0, "Flow", None),
        ("B1", 0, "Level", None),
        ("gw1/3", 0, "Temp", 1),
    ]


@pytest.mark.parametrize(
    "wrap", [dict, json.dumps, lambda row: base64.b64encode(json.dumps(row).encode()).decode()]
)
def test_connect_envelopes_of_values_and_keys(wrap):
    message = {"schema": {"type": "struct"}, "payload": wrap({"ts": MS, "Flow": 1, "Temp": None, "Level": 3})}
    key = b'{"schema": {"type": "string"}, "payload": "B1"}'
    decoded = decode(message, {"payload": "hello!"}, given={"format": "connect", "time_field": "ts"}, key=key)
    (rows,) = decoded.batches
    assert (rows.streams, rows.times.tolist(), cells(rows.values)) == (["B1"], [T0 * SECOND], [[1, None, 3]])
    assert reasons(decoded) == ["malformed"]


def test_a_preset_inside_an_envelope():
    given = KEPWARE | {"layout": {"envelope": "payload"}}
    assert samples(read({"payload": json.dumps(kepware("B1.Temp"))}, given=given)) == [("B1", 0, "Temp", 1)]


def test_a_layout_of_ones_own():
    layout = {
        "items": "body.points",
        "stream": ["head.site", r"head.unit\.id"],
        "time": ["at", "head.sent"],
        "tag": "name",
        "value": "reading.pv",
        "quality": "reading.q",
        "good": [192, "good"],
    }
    points = [
        {"name": "Flow", "reading": {"pv": 1, "q": "GOOD"}},
        {"name": "Temp", "reading": {"pv": 2, "q": 0}},
        {"name": "Level", "reading": {"pv": 3, "q": 192}, "at": LATER},
    ]
    message = {"head": {"site": "north", "unit.id": 4, "sent": AT}, "body": {"points": points}}
    decoded = read(message, {"body": 1}, given={"layout": layout})
    assert samples(decoded) == [
        ("north/4", 0, "Flow", 1),
        ("north/4", 0, "Temp", None),
        ("north/4", 1.5, "Level", 3),
    ]
    assert "'body.points'" in decoded.rejections[0].detail


def test_the_tag_can_be_the_kafka_key():
    given = {
        "tag_pattern": "umh.v1.{stream}._raw.{tag}",
        "layout": {"tag": "@key", "value": "value", "time": "ms"},
    }
    decoded = read({"ms": MS, "value": 2}, given=given, key=b"umh.v1.acme.b1._raw.Temp")
    assert samples(decoded) == [("acme.b1", 0, "Temp", 2)]


def test_one_wide_message_can_hold_several_streams():
    decoded = decode({"B1.Flow": 1, "B2.Flow": 2, "B1.Temp": 3}, given={"tag_pattern": "{stream}.{tag}"})
    (rows,) = decoded.batches
    assert (rows.streams, cells(rows.values)) == (["B1", "B2"], [[1, 3, None], [2, None, None]])


def test_a_survey_splits_ids():
    decoder = Decoder(configured(KEPWARE, period="1s"))
    assert decoder.survey(lines(kepware("B1.Temp", "B2.Spare"))) == {"B1": {"Temp"}, "B2": {"Spare"}}


def test_a_format_that_reports_tag_by_tag_needs_a_period():
    with pytest.raises(InputError, match=r"models\[0\] needs a 'period'"):
        Decoder(configured(KEPWARE))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"format": "telegraf"}, "needs 'stream_field'"),
        ({"format": "avro"}, "'kepware'"),
        ({"timezone": "Europe/Berln"}, "did you mean 'Europe/Berlin'"),
        ({"tag_pattern": "{unit}.{tag}"}, "at most one {stream}"),
        ({"layout": {"tag": "id"}}, "'value' goes together"),
        ({"layout": {"quality": "q"}}, "needs 'good'"),
        ({"layout": {"items": "a.*.b"}}, "only end a path"),
        ({"layout": {"itmes": "a"}}, "did you mean 'items'"),
    ],
)
def test_settings_that_cannot_work_are_refused(given, words):
    with pytest.raises(ValidationError, match=re.escape(words)):
        configured(given)


def test_each_config_in_the_manual_reads_the_message_below_it():
    page = (ROOT / "docs" / "messages.md").read_text(encoding="utf-8")
    examples = re.findall(r"```toml\n(.*?)```\s+```json\n(.*?)```", page, re.DOTALL)
    assert len(examples) == page.count("```toml")
    for config, message in examples:
        decoded = Decoder(Settings.model_validate(tomllib.loads(config))).decode(lines(message.encode()))
        assert decoded.batches[0].values.tolist() == [412.5]


def data_set(payload, **writer):
    return {"PublisherId": "gw", "Messages": [{"Timestamp": AT, "Payload": payload, **writer}]}


@pytest.mark.parametrize("preset", ["opcua", "azure"])
def test_writers_are_told_apart_by_id_or_name_and_a_nameless_one_is_reported(preset):
    writers = [{"DataSetWriterName": "B1"}, {"DataSetWriterName": "B2", "DataSetWriterId": 2}, {}]
    decoded = read(*(data_set({"Flow": 1}, **writer) for writer in writers), given={"format": preset})
    assert [stream for stream, *_ in samples(decoded)] == ["gw/B1", "gw/2", "gw"]
    assert decoded.dropped == {"absent_stream": 1}
    assert not read(
        data_set({"B1.Flow": 1}), given={"format": preset, "tag_pattern": "{stream}.{tag}"}
    ).dropped


@pytest.mark.parametrize("preset", ["opcua", "azure"])
@pytest.mark.parametrize(
    "status",
    [
        {"Type": 19, "Body": 2150694912},
        {"Type": "StatusCode", "Body": 2150694912},
        {"UaType": 19, "Value": 2150694912},
        {"Value": {"Type": 19, "Body": 2150694912}},
    ],
)
def test_a_status_in_place_of_a_value_is_no_value(preset, status):
    message = data_set({"Flow": {"Type": 11, "Body": 19}, "Temp": status}, DataSetWriterId=1)
    decoded = read(message, given={"format": preset})
    assert [sample[2:] for sample in samples(decoded)] == [("Flow", 19), ("Temp", None)]
    assert decoded.dropped == {"bad_quality": 1}


def test_a_node_id_in_azures_uri_form_fits_the_same_pattern():
    ids = ["nsu=urn:plant;s=Boiler 1.Temp", "http://plant.example/UA/#s=Boiler%201.Temp"]
    message = [{"NodeId": node, "Value": {"Value": 1, "SourceTimestamp": AT}} for node in ids]
    decoded = read(message, given={"format": "azure", "tag_pattern": "*;s={stream}.{tag}"})
    assert samples(decoded) == [("Boiler 1", 0, "Temp", 1)] * 2


def test_telegrafs_tag_called_name_and_its_measurement_can_each_be_chosen():
    modbus = {
        "name": "modbus",
        "tags": {"name": "PLC1", "slave_id": "2"},
        "fields": {"Flow": 1},
        "timestamp": T0,
    }
    for given, stream in [
        ({"stream_field": "name"}, "PLC1"),
        ({"layout": {"stream": "name"}}, "modbus"),
        ({"layout": {"stream": ["tags.name", "tags.slave_id"]}}, "PLC1/2"),
    ]:
        assert samples(read(modbus, given={"format": "telegraf"} | given))[0][0] == stream
    assert read(modbus, given=TELEGRAF).dropped == {"absent_stream": 1}


def test_only_telegraf_takes_a_skipped_turn_for_a_bad_node():
    (model,) = configured(TELEGRAF, period="1s", max_age={"Temp": "1h"}).models
    assert (model.age_limit("Flow"), model.age_limit("Temp").total_seconds()) == ("auto", 3600)
    assert configured(KEPWARE, period="1s").models[0].age_limit("Flow") is None
