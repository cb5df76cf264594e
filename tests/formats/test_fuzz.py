"""Whatever arrives, the decoder returns sound batches, and the same ones however the input is cut up."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.engine.records import NO_TIME, Rows
from monitor.formats.messages import Decoder, Line
from monitor.formats.times import BAD_TIME
from tests.support.messages import T0, cells, configured

AT = "2026-10-25T02:30:00"
SAMPLE = {"Value": {"Body": 1.5}, "SourceTimestamp": AT, "Status": {"Code": 0}}
PLAIN = {"stream": "B1", "time": AT, "grade": "A", "Level": 3, "values": {"Flow": 1.5, "Temp": 2}}
METRIC = {"tags": {"stream": "B1"}, "fields": {"Flow": 1, "Quality": "OK (0x0)"}, "timestamp": T0}
KEPWARE = {"timestamp": T0, "values": [{"id": f"B1.{tag}", "v": 1, "q": True} for tag in ("Flow", "grade")]}
FRAME = {"PublisherId": "B", "Messages": [{"DataSetWriterId": 1, "Payload": {"Flow": SAMPLE, "Temp": 2}}]}
CASES = {
    "plain": ({}, None, PLAIN),
    "plain, assembled": ({}, "1s", PLAIN),
    "plain, split": ({"tag_pattern": "{stream}.{tag}"}, None, PLAIN | {"B2.Flow": 1}),
    "connect": ({"format": "connect"}, None, {"schema": {}, "payload": PLAIN}),
    "telegraf": ({"format": "telegraf", "stream_field": "stream"}, None, {"metrics": [METRIC, METRIC]}),
    "kepware": ({"format": "kepware", "tag_pattern": "{stream}.{tag}"}, "1s", KEPWARE),
    "opcua": ({"format": "opcua"}, "1s", FRAME),
    "azure": ({"format": "azure"}, "1s", [{"NodeId": "Flow", "Value": SAMPLE}]),
}

scalars = st.one_of(
    st.sampled_from([None, True, 1, 1.0, "NaN", "B\ud800", "Flow", "B2", "1e999", 10**400, -9999, AT, T0]),
    st.floats(),
    st.integers(),
    st.text(max_size=5),
)
junk = scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.sampled_from(["Flow", "Code"]), scalars)


def damage(draw, node):
    """Replace, wrap or remove one part of a document."""
    if isinstance(node, dict | list) and node and draw(st.integers(0, 5)):
        node = node.copy()
        key = draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if draw(st.integers(0, 5)):
            node[key] = damage(draw, node[key])
        else:
            del node[key]
        return node
    return draw(junk | st.just([node]))


@st.composite
def traffic(draw, document):
    messages = []
    for offset in range(draw(st.integers(1, 8))):
        damaged = document
        for _ in range(draw(st.integers(0, 2))):
            damaged = damage(draw, damaged)
        body = json.dumps(damaged).encode()
        if not draw(st.integers(0, 5)):
            cut = draw(st.integers(0, len(body)))
            body = body[:cut] + draw(st.binary(max_size=3)) + body[cut + draw(st.integers(0, 3)) :]
        key = draw(st.sampled_from([b"B1", b"B1", None, b"\xff", b'{"payload": [1]}']))
        messages.append(Line(body, offset, key, draw(st.sampled_from([T0 * 1000, None, -1, 2**63 - 1]))))
    return messages


def contents(batch):
    assert (batch.times != BAD_TIME).all()
    assert isinstance(batch, Rows) or (batch.times != NO_TIME).all()
    assert not np.isinf(batch.values).any()
    assert all(name.encode().startswith(b"B") for name in batch.streams)
    values = batch.values if isinstance(batch, Rows) else np.column_stack([batch.columns, batch.values])
    columns = batch.origins.tolist(), batch.streams, batch.times.tolist(), cells(values), batch.modes
    return list(zip(*columns, strict=True))


def outcome(settings, polls, several_partitions):
    decoder, records, rejections = Decoder(settings), [], []
    for poll in polls:
        decoded = decoder.decode(poll, several_partitions=several_partitions)
        records += [record for batch in decoded.batches for record in contents(batch)]
        rejections += decoded.rejections
    assert {record[0] for record in records}.isdisjoint(rejection.origin for rejection in rejections)
    assert all(rejection.detail.isprintable() for rejection in rejections)
    return records


@pytest.mark.parametrize("case", CASES)
@given(data=st.data(), several_partitions=st.booleans())
def test_damaged_messages(case, data, several_partitions):
    options, period, document = CASES[case]
    options = options | {"timezone": "Europe/Berlin", "missing_values": [-9999]}
    settings = configured(options, streams="B*", period=period, mode_field="grade")
    messages = data.draw(traffic(document))
    whole = outcome(settings, [messages], several_partitions)
    assert whole == outcome(settings, [[message] for message in messages], several_partitions)
    assert {record[1] for record in whole} <= Decoder(settings).survey(messages).keys()


@given(messages=traffic(PLAIN))
def test_the_fast_path_reads_what_the_mapping_reads(messages):
    fast, mapped = (
        outcome(configured({"layout": layout}, streams="B*", mode_field="grade"), [messages], False)
        for layout in ({}, {"time": "time"})
    )
    assert fast == mapped
