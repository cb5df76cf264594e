import json
from decimal import Decimal
from io import BytesIO

import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.formats.framing import reader_for
from monitor.formats.messages import Decoder
from tests.support.messages import T0, configured, lines, reasons, samples

DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
POINT = {
    "type": "record",
    "name": "P",
    "fields": [{"name": "id", "type": "string"}, {"name": "v", "type": DECIMAL}],
}
BATCH = {
    "type": "record",
    "name": "B",
    "fields": [
        {"name": "timestamp", "type": "long"},
        {"name": "values", "type": {"type": "array", "items": POINT}},
    ],
}


def decode(schema, *bodies):
    settings = configured({"format": "kepware", "tag_pattern": "{stream}.{tag}"}, period="1s")
    decoder = Decoder(settings, {7: reader_for("AVRO", json.dumps(schema))})
    return decoder.decode(lines(*(b"\0\0\0\0\x07" + body for body in bodies)))


def avro(schema, value):
    fastavro.schemaless_writer(out := BytesIO(), schema, value)
    return out.getvalue()


def test_avro_goes_through_the_layout_and_so_does_json_in_an_avro_string():
    value = {"timestamp": T0, "values": [{"id": "B1.Temp", "v": Decimal("41.25")}]}
    for schema, written in [(BATCH, value), ("string", json.dumps(value, default=float))]:
        assert samples(decode(schema, avro(schema, written))) == [("B1", 0, "Temp", 41.25)]


@given(st.binary(max_size=60))
def test_any_bytes_give_a_rejection_or_a_record(body):
    assert set(reasons(decode(BATCH, body))) <= {"malformed", "no_tags", "bad_time"}


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "items": "null"},
        {"type": "record", "name": "L", "fields": [{"name": "next", "type": ["null", "L"]}]},
        {"type": "nonsense"},
    ],
)
def test_a_schema_without_bounds_is_refused(schema):
    assert reasons(decode(schema, b"\xfe\xff\xff\xff\xff\x0f")) == ["unknown_schema"]
