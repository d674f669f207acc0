"""Keeps the databases of `geo.databases` current."""

import io
from functools import partial

from fraud_ip.base import compression
from fraud_ip.errors import UsageError
from fraud_ip.geo.index import Geo, GeoDatabase
from fraud_ip.lists import limits
from fraud_ip.lists.feeds.files import Reloaded, Stamp, open_file
from fraud_ip.settings import Settings

_TAR_MARK = slice(257, 262)


class GeoWatch:
    """Reads every file at once, so that a bad one is found before any work."""

    def __init__(self, settings: Settings) -> None:
        self._files = [
            Reloaded(
                open_file(location, settings.spark),
                partial(_parsed, location),
                "the last good geo database stays in force",
            )
            for location in settings.geo_databases
        ]
        self.geo = Geo([file.value for file in self._files])

    def refresh(self) -> None:
        """Take up replaced files. `geo` stays the same object unless one has changed."""
        if sum(file.refresh() for file in self._files):
            self.geo = Geo([file.value for file in self._files])


def _parsed(location: str, data: bytes, _: Stamp) -> GeoDatabase:
    from fraud_ip.geo.mmdb import read_database  # a job without databases needs no maxminddb

    try:
        if name := compression.format_of(data):
            data = limits.joined(compression.unpack(io.BytesIO(data), name, 2**22), location)
        if data[_TAR_MARK] == b"ustar" or data.startswith(b"PK\x03\x04"):
            raise ValueError("is an archive; unpack it, and name the .mmdb file in it")
        return read_database(data)
    except ValueError as error:
        raise UsageError(f"geo.databases: {location} {error}") from None
    except (OSError, EOFError) as error:
        raise UsageError(f"geo.databases: cannot read {location} ({error})") from None
