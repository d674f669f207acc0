"""How far each log has been acknowledged by Kafka.

A position holds the digests of a log's fingerprint and of the 4 KiB before the offset, and no text.

The file is an SQLite database, so a kill cannot tear it and several producers can share it. Its
`user_version` is the format's version. Losing it repeats lines, and never drops one.
"""

import contextlib
import dataclasses
import fcntl
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.sources.files import identity as log_file

VERSION = 1
DIGEST_LENGTH = 32
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS positions (
    destination TEXT NOT NULL, first_line TEXT NOT NULL, head TEXT NOT NULL, tail TEXT NOT NULL,
    offset INTEGER NOT NULL, lines INTEGER NOT NULL, unended TEXT,
    id INTEGER PRIMARY KEY AUTOINCREMENT
);
CREATE INDEX IF NOT EXISTS by_first_line ON positions (destination, first_line);
CREATE TABLE IF NOT EXISTS followed (
    destination TEXT NOT NULL, path BLOB NOT NULL, since INTEGER NOT NULL,
    PRIMARY KEY (destination, path)
);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_COLUMNS = "first_line, head, tail, offset, lines, unended, id"


@dataclass(frozen=True)
class Position:
    first_line: str
    head: str
    tail: str
    #: The bytes and the number of the whole lines that are done.
    offset: int
    lines: int
    #: The digest of one more line, if it was sent although it had no newline.
    unended: str | None
    id: int | None


def digest(data: bytes) -> str:
    return log_file.digest(data)[:DIGEST_LENGTH]


class Positions:
    """The positions for one destination: a topic of one cluster."""

    def __init__(self, folder: Path, destination: str) -> None:
        self._file = folder / "positions.db"
        self._destination = destination
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(
                f"cannot keep positions in {folder}: {error.strerror}; choose another --state-dir"
            ) from None
        with self._explained():
            self._database = sqlite3.connect(self._file, timeout=30, isolation_level=None)
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._database.executescript(_SCHEMA)
        if version > VERSION:
            self.close()
            raise FraudIpError(
                f"{self._file} has format version {version}, and this producer knows {VERSION};"
                " upgrade fraud-ip"
            )

    def close(self) -> None:
        self._database.close()

    def starting_with(self, first_line: str) -> list[Position]:
        """The positions of logs with this first line, the furthest first."""
        rows = self._run(
            f"SELECT {_COLUMNS} FROM positions WHERE destination = ? AND first_line = ?"
            " ORDER BY offset DESC, unended IS NULL",
            first_line,
        )
        return [Position(*row) for row in rows]

    def save(self, position: Position) -> Position:
        """Replace the position with this id, or add one. Returns it with its id."""
        sql = f"REPLACE INTO positions (destination, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        with self._explained():
            done = self._database.execute(sql, (self._destination, *dataclasses.astuple(position)))
        return dataclasses.replace(position, id=done.lastrowid)

    def forget(self, position: Position) -> None:
        self._run("DELETE FROM positions WHERE destination = ? AND id = ?", position.id)

    def since(self, path: Path) -> int | None:
        """For a followed path: the time, in nanoseconds, before which rotated files are done."""
        sql = "SELECT since FROM followed WHERE destination = ? AND path = ?"
        return next((since for (since,) in self._run(sql, bytes(path))), None)

    def save_since(self, path: Path, since: int) -> None:
        self._run("REPLACE INTO followed VALUES (?, ?, ?)", bytes(path), since)

    @contextlib.contextmanager
    def claim(self, path: Path) -> Iterator[None]:
        """Be the only producer that follows a path. The claim ends with the process."""
        name = digest(self._destination.encode() + b"\0" + bytes(path))
        with self._file.with_name(f"{name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FraudIpError(
                    f"another producer is following {path} to the same topic; stop it first"
                ) from None
            yield

    def _run(self, sql: str, *values: object) -> list[Any]:
        with self._explained():
            return self._database.execute(sql, (self._destination, *values)).fetchall()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise FraudIpError(
                f"cannot keep positions in {self._file}: {error}; fix that, or choose another"
                " --state-dir"
            ) from None
        except sqlite3.DatabaseError as error:
            raise FraudIpError(
                f"{self._file} is damaged ({error}); delete it, and each log is shipped again"
                " from its start"
            ) from None
