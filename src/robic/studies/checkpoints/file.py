"""Checkpoints: one SQLite file, whose transactions survive a kill or a full disk.

Every transaction is short, so that readers and other runs can share the file. SQLite does not
notice damaged content, so everything stored has a checksum. See docs/checkpoints.md.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from robic.studies.checkpoints import encoding
from robic.studies.records import Chunk
from robic.studies.settings import Settings

APPLICATION_ID = int.from_bytes(b"robc")
FORMAT_VERSION = 2
# The most that one row holds, and about what one transaction reads. That takes milliseconds, and
# is far below SQLite's largest blob, of 10**9 bytes.
ROW_BYTES = 2**22
LOCK_WAIT = 60  # seconds; enough for another run to migrate a large file

_TABLES = (
    "settings (json TEXT NOT NULL)",
    "progress (replicates INTEGER, checksum BLOB)",
    "chunks (first INTEGER PRIMARY KEY, count INTEGER, fields TEXT, records BLOB, checksum BLOB)",
)
# Errors that come from the file's surroundings. Any other comes from its content.
_ACCESS_ERRORS = {
    sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY,
}  # fmt: skip


def _checksum(*parts: Any) -> bytes:
    """Each part is hashed apart, so that no bytes can pass from one to the next."""
    encoded = (part if isinstance(part, bytes) else str(part).encode() for part in parts)
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in encoded)).digest()


@contextmanager
def _named_errors(file: Path) -> Iterator[None]:
    """SQLite's errors become an OSError or a ValueError that names the file."""
    try:
        yield
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:  # a message may quote the damage
        # The low byte is the primary code. Errors that Python raises have none.
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _ACCESS_ERRORS:
            raise OSError(f"checkpoint {file} cannot be read or written: {error}") from error
        raise ValueError(f"{file} is not a robic checkpoint, or is damaged: {error}") from error


class CellFile(NamedTuple):
    """The path of a checkpoint, with the cell of a sweep that a new file is to name."""

    path: Path
    cell: dict[str, Any]

    def __fspath__(self) -> str:
        return os.fspath(self.path)


class Checkpoint:
    """An open file of either format. Format 1 is migrated by the first write to it."""

    def __init__(self, path: Path, connection: sqlite3.Connection, labels: Settings) -> None:
        self.path, self._database, self._labels = path, connection, labels

    def settings(self) -> Settings | None:
        """None for an empty file, which is what a kill during the first write leaves."""
        with self._transaction():
            if self._is_empty():
                return None
            self._saved()  # its checksum covers the settings
            return self._settings

    def begin(self, settings: Settings) -> Settings:
        """The file's settings: these, unless a run has started it before."""
        if self.settings() is None:
            with self._transaction("IMMEDIATE"):
                if self._is_empty():
                    self._create(json.dumps(settings | self._labels))
        return self.settings() or settings

    def saved(self) -> int:
        """The number of replicates."""
        with self._transaction():
            return self._saved()

    def read(self, start: int, stop: int) -> Iterator[Chunk]:
        """These saved replicates, a chunk at a time. No lock is held between chunks."""
        while start < stop:
            with self._transaction():
                chunks = self._fetch(start, stop, self._version())
            start += sum(len(chunk.records) for chunk in chunks)
            yield from chunks

    def check_structure(self) -> None:
        """Damage that no read meets, as in the list of free pages, could spoil a later write."""
        with self._transaction():
            if self._row("PRAGMA quick_check(1)") != (b"ok",):
                raise self._damaged("in its SQLite structure")

    def append(self, first: int, chunk: Chunk) -> bool:
        """Saves the chunk as replicates from `first`. False if another run has got past there."""
        with self._transaction("IMMEDIATE"):
            if self._saved() != first:
                return False
            if self._version() == 1:
                self._migrate()
            self._insert(first, chunk)
        return True

    @contextmanager
    def _transaction(self, kind: str = "DEFERRED") -> Iterator[None]:
        with _named_errors(self.path), self._database:
            self._database.execute(f"BEGIN {kind}")
            yield

    def _damaged(self, where: str) -> ValueError:
        return ValueError(f"checkpoint {self.path} is damaged {where}")

    def _row(self, query: str) -> tuple[Any, ...]:
        rows = self._database.execute(query).fetchall()
        if len(rows) != 1:
            raise self._damaged("in its settings or its count of replicates")
        return rows[0]

    def _is_empty(self) -> bool:
        # The query rolls back an interrupted write. SQLite also takes a one-byte file for empty.
        (tables,) = self._row("SELECT count(*) FROM sqlite_master")
        return not tables and not self.path.stat().st_size

    def _version(self) -> int:
        if self._row("PRAGMA application_id") != (APPLICATION_ID,):
            raise ValueError(f"{self.path} is not a robic checkpoint")
        (version,) = self._row("PRAGMA user_version")
        if version not in (1, FORMAT_VERSION):
            raise ValueError(
                f"checkpoint {self.path} has format version {version}; "
                "upgrade robic, or else the file is damaged"
            )
        return version

    @cached_property
    def _settings_json(self) -> bytes:
        return self._row("SELECT CAST(json AS BLOB) FROM settings")[0]

    @cached_property
    def _settings(self) -> Settings:
        try:
            return json.loads(self._settings_json)
        except (ValueError, TypeError):
            raise self._damaged("in its settings") from None

    @cached_property
    def _settings_checksum(self) -> bytes:
        return _checksum(self._settings_json)

    def _saved(self) -> int:
        if self._version() == 1:
            last = "SELECT first + count FROM chunks ORDER BY first DESC LIMIT 1"
            return self._row(f"SELECT coalesce(({last}), 0)")[0]
        replicates, checksum = self._row("SELECT replicates, checksum FROM progress")
        if checksum != _checksum(self._settings_checksum, replicates):
            raise self._damaged("in its settings or its count of replicates")
        return int(replicates)

    def _fetch(self, start: int, stop: int, version: int, table: str = "chunks") -> list[Chunk]:
        """From replicate `start`, until `stop` or until `ROW_BYTES` have been read."""
        columns = "first, count, CAST(records AS BLOB)"
        if version > 1:
            columns += ", fields, checksum"
        holder = f"SELECT max(first) FROM {table} WHERE first <= ?"
        query = f"SELECT {columns} FROM {table} WHERE first >= ({holder}) ORDER BY first"
        chunks, size = [], 0
        with closing(self._database.execute(query, [start])) as rows:
            while start < stop and size < ROW_BYTES:
                row = rows.fetchone()
                chunk = self._decode(version, *row) if row else None
                if chunk is None or not row[0] <= start < row[0] + len(chunk.records):
                    raise self._damaged(f"at replicate {start}")
                chunks.append(chunk.part(start - row[0], stop - row[0]))
                start, size = row[0] + len(chunk.records), size + len(row[2])
        return chunks

    def _decode(
        self, version: int, first: int, count: Any, packed: bytes, *described: bytes
    ) -> Chunk | None:
        """None if the row is damaged."""
        if version == 1:
            return encoding.decode_version_1(packed, count, len(self._settings["rule names"]))
        fields, checksum = described
        intact = checksum == _checksum(self._settings_checksum, first, count, fields, packed)
        return encoding.decode(fields, packed) if intact else None

    def _create(self, settings_json: str) -> None:
        execute = self._database.execute
        execute(f"PRAGMA application_id = {APPLICATION_ID}")
        execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        for table in _TABLES:
            execute(f"CREATE TABLE {table}")
        execute("INSERT INTO settings VALUES (?)", [settings_json])
        execute("INSERT INTO progress VALUES (0, ?)", [_checksum(self._settings_checksum, 0)])

    def _insert(self, first: int, chunk: Chunk) -> None:
        execute, stop = self._database.execute, first + len(chunk.records)
        step = max(ROW_BYTES // len(encoding.encode(chunk.part(0, 1))[1]), 1)
        for start in range(first, stop, step):
            count = min(step, stop - start)
            fields, packed = encoding.encode(chunk.part(start - first, start - first + count))
            checksum = _checksum(self._settings_checksum, start, count, fields, packed)
            row = [start, count, fields.decode(), packed, checksum]
            execute("INSERT INTO chunks VALUES (?, ?, ?, ?, ?)", row)
        progress = [stop, _checksum(self._settings_checksum, stop)]
        execute("UPDATE progress SET replicates = ?, checksum = ?", progress)

    def _migrate(self) -> None:
        """From format 1, within the caller's transaction, and so wholly or not at all."""
        execute, saved, done = self._database.execute, self._saved(), 0
        settings_json = self._settings_json.decode()
        execute("DROP TABLE settings")
        execute("ALTER TABLE chunks RENAME TO old_chunks")
        self._create(settings_json)
        while done < saved:
            for chunk in self._fetch(done, saved, 1, "old_chunks"):
                self._insert(done, chunk)
                done += len(chunk.records)
        execute("DROP TABLE old_chunks")


@contextmanager
def open_checkpoint(path: str | os.PathLike[str]) -> Iterator[Checkpoint]:
    """Creates an empty file if there is none. SQLite opens a write-protected one for reading."""
    file = Path(path).absolute()
    if not file.parent.is_dir():
        raise FileNotFoundError(f"checkpoint {file} cannot be written: there is no such directory")
    with _named_errors(file):
        connection = sqlite3.connect(file, timeout=LOCK_WAIT, isolation_level=None)
    with closing(connection):
        connection.text_factory = bytes  # damaged text must reach its checksum
        yield Checkpoint(
            file, connection, {"cell": path.cell} if isinstance(path, CellFile) else {}
        )
