"""Checkpoints: one SQLite file, whose transactions survive a kill or a full disk.

The format is described in docs/studies.md.
"""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from robic.simulation.job import RECORD, Records
from robic.simulation.settings import Settings, differences

APPLICATION_ID = int.from_bytes(b"robc")
FORMAT_VERSION = 1


class Checkpoint:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self._connection = path, connection

    def _value(self, query: str) -> object:
        return self._connection.execute(query).fetchone()[0]

    def settings(self) -> Settings | None:
        """None for an empty file, which is what a kill during the first write leaves."""
        # The query rolls back an interrupted write. SQLite also takes a one-byte file for empty.
        if not self._value("PRAGMA page_count") and not self.path.stat().st_size:
            return None
        if self._value("PRAGMA application_id") != APPLICATION_ID:
            raise ValueError(f"{self.path} is not a robic checkpoint")
        if (version := self._value("PRAGMA user_version")) != FORMAT_VERSION:
            raise ValueError(f"checkpoint {self.path} has format version {version}; upgrade robic")
        return json.loads(str(self._value("SELECT json FROM settings")))

    def begin(self, settings: Settings) -> None:
        """Starts the file, or checks that it holds the same study."""
        saved = self.settings()
        if saved is None:
            with self._connection as database:
                database.execute("BEGIN IMMEDIATE")
                database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                database.execute("CREATE TABLE settings (json TEXT NOT NULL)")
                database.execute(
                    "CREATE TABLE chunks (first INTEGER PRIMARY KEY, count INTEGER, records BLOB)"
                )
                database.execute("INSERT INTO settings VALUES (?)", [json.dumps(settings)])
        elif found := list(islice(differences(saved, settings), 4)):
            raise ValueError(
                f"checkpoint {self.path} holds a study with different settings: "
                f"{'; '.join(found)}. Use another path, or the same settings"
            )

    def saved(self) -> int:
        last = self._connection.execute(
            "SELECT first + count FROM chunks ORDER BY first DESC LIMIT 1"
        ).fetchone()
        return last[0] if last else 0

    def read(self, rules: int, limit: int) -> Iterator[Records]:
        """The first `limit` replicates, or as many as there are, a chunk at a time."""
        done = 0
        query = "SELECT first, count, records FROM chunks WHERE first < ? ORDER BY first"
        for first, count, blob in self._connection.execute(query, [limit]):
            if first != done or len(blob) != count * rules * RECORD.itemsize:
                raise ValueError(f"checkpoint {self.path} is damaged at replicate {done}")
            done += count
            yield np.frombuffer(blob, RECORD).reshape(count, rules)[: limit - first]

    def append(self, first: int, records: Records) -> None:
        with self._connection as database:
            database.execute("BEGIN IMMEDIATE")
            if self.saved() != first:
                raise OSError(f"checkpoint {self.path} is being extended by another run")
            database.execute(
                "INSERT INTO chunks VALUES (?, ?, ?)", [first, len(records), records.tobytes()]
            )


@contextmanager
def open_checkpoint(path: str | os.PathLike[str]) -> Iterator[Checkpoint]:
    """SQLite's errors become an OSError or a ValueError that names the file."""
    file = Path(path).absolute()
    try:
        with closing(sqlite3.connect(file, timeout=60, isolation_level=None)) as connection:
            yield Checkpoint(file, connection)
    except sqlite3.OperationalError as error:
        raise OSError(f"checkpoint {file} cannot be read or written: {error}") from error
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{file} is not a robic checkpoint, or is damaged: {error}") from error
