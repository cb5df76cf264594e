"""The outbox without Kafka: a SQLite file in the state directory."""

import asyncio
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from monitor.engine.alerts import Alert
from monitor.service.routes.outbox import StoreUnwritableError
from monitor.service.view import DaemonView


class LocalStore:
    def __init__(self, directory: Path, view: DaemonView) -> None:
        self.path = directory / "routes.sqlite"
        self._view = view

    async def load(self) -> list[bytes]:
        return await asyncio.to_thread(self._read)

    async def save(self, changes: dict[str, bytes | None]) -> None:
        if changes:
            await asyncio.to_thread(self._write, changes)

    async def poll(self) -> list[tuple[Alert, float]]:
        await asyncio.sleep(0.25)
        return []  # the daemon submits its alerts itself

    async def mark(self) -> dict[tuple[str, int], int]:
        return {}  # standard input does not say where it ends

    async def has_passed(self, mark: dict[tuple[str, int], int]) -> bool:
        return not any(self._view.totals.lag.values())

    def _read(self) -> list[bytes]:
        with self._transaction() as database:
            database.execute("CREATE TABLE IF NOT EXISTS outbox (id TEXT PRIMARY KEY, entry BLOB)")
            return [entry for (entry,) in database.execute("SELECT entry FROM outbox ORDER BY rowid")]

    def _write(self, changes: dict[str, bytes | None]) -> None:
        with self._transaction() as database:
            database.executemany(
                "INSERT INTO outbox VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET entry = excluded.entry",
                [(key, entry) for key, entry in changes.items() if entry is not None],
            )
            database.executemany(
                "DELETE FROM outbox WHERE id = ?", [(key,) for key, entry in changes.items() if entry is None]
            )

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path)) as database, database:
                yield database
        except (OSError, sqlite3.Error) as error:
            raise StoreUnwritableError(f"cannot keep undelivered alerts in {self.path}: {error}") from error
