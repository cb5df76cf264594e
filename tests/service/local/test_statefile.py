import pytest

from monitor.errors import SnapshotError
from monitor.service.local.statefile import Frame, StateFile
from monitor.service.shards import commit
from monitor.service.shards.commit import Checkpoint, Stored

WHOLE = Frame(Checkpoint(5, 5), streams={"a": Stored(5, 0.0, 0.0, b"model")}, seeds={"b": b"seed"})


@pytest.fixture
def file(tmp_path):
    file = StateFile(tmp_path)
    file.replace(WHOLE)
    return file


def test_only_the_lines_that_a_replay_needs_are_loaded(file, tmp_path):
    file.append(Frame(Checkpoint(7, 5), lines=[b"5", b"6"]))
    file.append(Frame(Checkpoint(8, 6), lines=[b"7"], seeds={"b": None}))
    state = StateFile(tmp_path).load()
    assert (state.lines, state.streams, state.seeds) == ([b"6", b"7"], WHOLE.streams, {"b": None})


def test_a_cut_undoes_an_append_and_is_damage_anywhere_else(file, tmp_path):
    whole = file.path.stat().st_size
    file.append(Frame(Checkpoint(6, 5), lines=[b"lost"]))
    written = file.path.read_bytes()
    for length in range(len(written)):
        file.path.write_bytes(written[:length])
        after = StateFile(tmp_path)
        if length < whole:
            with pytest.raises(SnapshotError, match="damaged"):
                after.load()
        else:
            assert after.load() == WHOLE
            after.append(Frame(Checkpoint(6, 5), lines=[b"kept"]), sync=False)
            assert StateFile(tmp_path).load().lines == [b"kept"]


def test_any_changed_byte_is_refused(file, tmp_path):
    file.append(Frame(Checkpoint(6, 5), lines=[b"line"]))
    written = file.path.read_bytes()
    for at in range(len(written)):
        file.path.write_bytes(written[:at] + bytes([written[at] ^ 0x10]) + written[at + 1 :])
        with pytest.raises(SnapshotError, match="left as it is"):
            StateFile(tmp_path).load()


def test_a_newer_format_is_refused(file, tmp_path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(commit, "VERSION", commit.VERSION + 1)
        file.replace(WHOLE)
    with pytest.raises(SnapshotError, match="newer version"):
        StateFile(tmp_path).load()
