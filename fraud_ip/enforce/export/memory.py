"""When the entries of a watched file end, for a restart that finds the tables away.

It is JSON in the state folder: `format` (1), `listed` with the fields of `BlockList`, and `ends`,
which gives each entry that has one its end in microseconds since the epoch.
"""

import hashlib
import json
import os
from pathlib import Path

import pyarrow as pa

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.base.paths import state_dir
from fraud_ip.enforce.export.blocked import Blocked
from fraud_ip.enforce.export.formats import BlockList
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.tables.parquet import TIMESTAMP

FORMAT = 1


class LastExport:
    def __init__(self, exported: Path) -> None:
        self._folder, self._fault = LocalStorage(state_dir()), OngoingWarning()
        self._name = f"export-{hashlib.sha256(os.fsencode(exported)).hexdigest()[:16]}.json"

    def save(self, blocked: Blocked) -> None:
        ending = blocked.entries.select(["client", "until"]).drop_null()
        ends = zip(
            ending["client"].to_pylist(), ending["until"].cast(pa.int64()).to_pylist(), strict=True
        )
        document = {"format": FORMAT, "listed": vars(blocked.listed), "ends": dict(ends)}
        try:
            self._folder.write(self._name, json.dumps(document).encode())
            self._fault.set(None)
        except OSError as error:
            self._fault.set(
                f"cannot write to {self._folder.root}: {error.strerror}; after a restart, entries"
                " expire only while the tables can be read"
            )

    def load(self) -> Blocked | None:
        """Its `entries` have only `client` and `until`."""
        try:
            stored = json.loads(self._folder.read(self._name))
            if stored["format"] > FORMAT:
                raise ValueError("it is from a later release")
            ends = stored["ends"]
            entries = {
                "client": pa.array(list(ends), pa.string()),
                "until": pa.array(ends.values(), TIMESTAMP),
            }
            return Blocked(BlockList(**stored["listed"]), pa.table(entries))
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            self._fault.set(f"cannot use {self._folder.root / self._name}: {error}")
            return None
