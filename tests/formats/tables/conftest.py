import pytest

from monitor.formats.tables import delimited, parquet, sorting


@pytest.fixture
def small_chunks(monkeypatch):
    """A few dozen lines then stand for a file of many chunks."""
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 200)
    monkeypatch.setattr(parquet, "CHUNK_CELLS", 30)
    monkeypatch.setattr(sorting, "_PAGE", 4)
    monkeypatch.setattr(sorting, "_PAGES_A_BATCH", 2)
