"""How far each log has been acknowledged by Kafka.

A position holds digests and a CRC of the log, as `fraud_ip.sources.files.identity` knows it by, and
no text. Version 1 had a digest of the 4 KiB before the offset in place of the CRC. `upgrade.py`
replaces such a position when its log is next seen. Version 3 added what tells a trimmed log.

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
from fraud_ip.sources.files import identity
from fraud_ip.sources.files.identity import Fingerprint

VERSION = 3
DIGEST_LENGTH = 32
#: What leads to each version from the one before.
_STEPS = (
    """CREATE TABLE positions (
        destination TEXT NOT NULL, first_line TEXT NOT NULL, head TEXT NOT NULL, tail TEXT NOT NULL,
        offset INTEGER NOT NULL, lines INTEGER NOT NULL, unended TEXT,
        id INTEGER PRIMARY KEY AUTOINCREMENT
    );
    CREATE INDEX by_first_line ON positions (destination, first_line);
    CREATE TABLE followed (
        destination TEXT NOT NULL, path BLOB NOT NULL, since INTEGER NOT NULL,
        PRIMARY KEY (destination, path)
    )""",
    "ALTER TABLE positions ADD COLUMN crc INTEGER",
    """ALTER TABLE positions ADD COLUMN last_lines TEXT NOT NULL DEFAULT '';
    ALTER TABLE positions ADD COLUMN path BLOB""",
)
_COLUMNS = "first_line, head, tail, offset, lines, unended, id, crc, last_lines, path"


@dataclass(frozen=True)
class Position:
    first_line: str
    head: str
    #: Only in version 1.
    tail: str
    #: The bytes and the number of the whole lines that are done.
    offset: int
    lines: int
    #: The digest of one more line, if it was sent although it had no newline.
    unended: str | None
    id: int | None
    crc: int | None = None
    #: Its `trimming.signature`, and the name that the log had then.
    last_lines: str = ""
    path: bytes | None = None


def digest(data: bytes) -> str:
    return identity.digest(data, DIGEST_LENGTH)


def start_digests(start: Fingerprint, offset: int) -> tuple[str, str]:
    """The `first_line` and `head` of a position."""
    line = start.head.partition(b"\n")[0].removesuffix(b"\r")
    return start.up_to(len(line), DIGEST_LENGTH), start.up_to(offset, DIGEST_LENGTH)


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
            self._database.execute("BEGIN IMMEDIATE")  # another producer may be starting too
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            for number, step in enumerate(_STEPS[version:], version + 1):
                for statement in (*step.split(";"), f"PRAGMA user_version = {number}"):
                    self._database.execute(statement)
            self._database.execute("COMMIT")
        if version > VERSION:
            self.close()
            raise FraudIpError(
                f"{self._file} has format version {version}, and this producer knows {VERSION};"
                " upgrade fraud-ip"
            )

    def close(self) -> None:
        self._database.close()

    def starting_like(self, start: Fingerprint) -> list[Position]:
        """The positions of logs with the same hole and first line, the furthest first."""
        rows = self._run(
            f"SELECT {_COLUMNS} FROM positions WHERE destination = ? AND first_line = ?"
            " ORDER BY offset DESC, unended IS NULL",
            start_digests(start, 0)[0],
        )
        return [Position(*row) for row in rows]

    def newest_at(self, path: Path) -> Position | None:
        """That of the log which last had this name, if it can be known again once it is trimmed."""
        sql = f"SELECT {_COLUMNS} FROM positions WHERE destination = ? AND path = ?"
        sql += " ORDER BY id DESC LIMIT 1"
        found = (Position(*row) for row in self._run(sql, bytes(path)))
        return next((each for each in found if each.last_lines), None)

    def save(self, position: Position) -> Position:
        """Replace the position with this id, or add one. Returns it with its id."""
        sql = f"REPLACE INTO positions (destination, {_COLUMNS}) VALUES (?{', ?' * 10})"
        with self._explained():
            done = self._database.execute(sql, (self._destination, *dataclasses.astuple(position)))
        return dataclasses.replace(position, id=done.lastrowid)

    def forget(self, position: Position) -> None:
        self._run("DELETE FROM positions WHERE destination = ? AND id = ?", position.id)

    def since(self, path: Path) -> int | None:
        """For a followed path: the time, in nanoseconds, before which rotated files are done.

        A topic that replaces one of the same name goes on from that one's.
        """
        sql = "SELECT since FROM followed WHERE path = ?2 AND instr(destination, ?3) = 1"
        order = " ORDER BY destination = ?1 DESC, since DESC"
        topic = "".join(self._destination.partition(" ")[:2])
        return next((since for (since,) in self._run(sql + order, bytes(path), topic)), None)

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
