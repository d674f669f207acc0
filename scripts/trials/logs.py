"""Two live logs, and what `scripts/chaos --logs` does to them. It counts by itself."""

import gzip
import itertools
import os
import random
import shutil
import threading
import time
from collections import Counter
from pathlib import Path

from fraud_ip.errors import FraudIpError
from trials import count
from trials.traffic import TIME_FORMAT

_LIMIT = 4
RULES = {"thresholds": {"login": {"status": 401, "count": _LIMIT, "within": "1d", "expires": "1d"}}}
_TICK_SECONDS, _LINES_A_TICK = 0.1, 10


class Logs:
    """Every other guesser stops one try short of the limit, so a double or a loss shows."""

    def __init__(self, folder: Path, chance: random.Random) -> None:
        self.paths = [folder / name for name in ("shop.log", "blog.log")]
        self.written: list[str] = []
        self._chance, self._guessers = chance, 0
        self._tries: list[str] = []
        self._lock, self._done, self._rotations = (
            threading.Lock(),
            threading.Event(),
            itertools.count(1),
        )
        self._server = threading.Thread(target=self._serve, daemon=True)
        for path in self.paths:
            path.touch()

    def __enter__(self) -> "Logs":
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._server.join()

    def rename(self) -> None:
        with self._lock:
            (path := self._chance.choice(self.paths)).rename(self._rotated(path))
            path.touch()

    def copy_and_truncate(self) -> None:
        """Nothing is written in between, since no file would have that."""
        with self._lock:
            shutil.copyfile(path := self._chance.choice(self.paths), self._rotated(path))
            os.truncate(path, 0)

    def compress(self) -> None:
        for path in self.paths[0].parent.glob("*.log.*[0-9]"):
            path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
            path.unlink()

    def trim(self) -> None:
        """Its older half goes, so that must have been read."""
        with self._lock:
            lines = (path := self._chance.choice(self.paths)).read_bytes().splitlines(keepends=True)
            if len(lines) > 200:
                path.write_bytes(b"".join(lines[len(lines) // 2 :]))

    def check(self, output: Path) -> str:
        guesses = Counter(line.split()[0] for line in self.written if '" 401 ' in line)
        guilty = [client for client, tries in guesses.items() if tries >= _LIMIT]
        for table, column, wanted in (
            ("iprecords", "record", self.written),
            ("offenders", "client", guilty),
        ):
            if flaw := count.flaw(wanted, (row[column] for row in count.rows(output / table))):
                raise FraudIpError(f"the count is wrong: {table}: {flaw}")
        return f"{len(self.written)} lines and {len(guilty)} offenders, each exactly once"

    def _rotated(self, path: Path) -> Path:
        return path.with_name(f"{path.name}.{next(self._rotations)}")

    def _serve(self) -> None:
        chance = random.Random(self._chance.random())
        while not self._done.wait(_TICK_SECONDS):
            with self._lock:
                for path in self.paths:
                    lines = [self._line(chance, path) for _ in range(_LINES_A_TICK)]
                    lines += lines[-1:] * (
                        '" 200 ' in lines[-1]
                    )  # the same line, at another offset
                    with path.open("a") as file:
                        file.writelines(f"{line}\n" for line in lines)
                    self.written += lines

    def _line(self, chance: random.Random, path: Path) -> str:
        client, request = (
            f"198.51.100.{chance.randrange(256)}",
            f'GET /{path.stem}/{chance.getrandbits(40)} HTTP/1.1" 200',
        )
        if chance.random() < 0.02:
            if len(self._tries) < 20:
                self._guessers += 1
                guesser = f"198.18.{self._guessers // 256}.{self._guessers % 256}"
                self._tries += [guesser] * (_LIMIT - self._guessers % 2)
            client, request = (
                self._tries.pop(chance.randrange(len(self._tries))),
                'POST /login HTTP/1.1" 401',
            )
        return (
            f'{client} - - [{time.strftime(TIME_FORMAT, time.gmtime())}] "{request} 5 "-" "trial"'
        )
