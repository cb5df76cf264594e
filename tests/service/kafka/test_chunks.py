from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.service.kafka import chunks
from monitor.service.kafka.chunks import Chunks

writes = st.lists(st.tuples(st.sampled_from(["", "a", "1/a"]), st.none() | st.binary(min_size=1)))


@given(writes, st.data())
def test_the_latest_values_are_read_however_far_compaction_has_come(writes, data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_BYTES", 3)
        writer = Chunks()
        log = [
            SimpleNamespace(key=k, value=v) for name, value in writes for k, v in writer.write(name, value)
        ]
    cleaned = data.draw(st.integers(0, len(log)))
    latest = {record.key: record for record in log[:cleaned]}
    reader = Chunks()
    reader.read([record for record in log[:cleaned] if latest[record.key] is record] + log[cleaned:])
    assert reader.values == {name: value for name, value in dict(writes).items() if value}
    assert not reader.unfinished
