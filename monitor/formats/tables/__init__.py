"""History files in, batches for the engine out: CSV, workbooks, JSON Lines and Parquet, in chunks."""

from monitor.formats.tables.journal import Journal
from monitor.formats.tables.reading import read_batches

__all__ = ["Journal", "read_batches"]
