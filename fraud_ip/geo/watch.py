"""Keeps the databases of `geo.databases` current."""

import io

from fraud_ip.base import compression
from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.geo.index import Database, Geo
from fraud_ip.lists import limits
from fraud_ip.lists.feeds.files import open_file
from fraud_ip.settings import Settings

_TAR_MARK = slice(257, 262)


class GeoWatch:
    """Reads every file at once, so that a bad one is found before any work."""

    def __init__(self, settings: Settings) -> None:
        self._files = [_File(location, settings) for location in settings.geo_databases]
        self.geo = Geo([file.database for file in self._files])

    def refresh(self) -> None:
        """Take up replaced files. `geo` stays the same object unless one has changed."""
        if sum(file.refresh() for file in self._files):
            self.geo = Geo([file.database for file in self._files])


class _File:
    def __init__(self, location: str, settings: Settings) -> None:
        self._location, self._file = location, open_file(location, settings.spark)
        self._warning = OngoingWarning()
        self._stamp = self._file.stamp()
        self.database = self._parsed(self._file.read())

    def refresh(self) -> bool:
        """Whether a new version was read. One that is of no use leaves the last in force."""
        try:
            if (stamp := self._file.stamp()) == self._stamp:
                return False
            data, self._stamp = self._file.read(), stamp
            self.database = self._parsed(data)
        except FraudIpError as error:
            self._warning.set(f"{error}; the last good geo database stays in force")
            return False
        self._warning.set(None)
        return True

    def _parsed(self, data: bytes) -> Database:
        from fraud_ip.geo.mmdb import read_database  # a job without databases needs no maxminddb

        try:
            if name := compression.format_of(data):
                data = limits.joined(
                    compression.unpack(io.BytesIO(data), name, 2**22), self._location
                )
            if data[_TAR_MARK] == b"ustar" or data.startswith(b"PK\x03\x04"):
                raise ValueError("is an archive; unpack it, and name the .mmdb file in it")
            return read_database(data)
        except ValueError as error:
            raise UsageError(f"geo.databases: {self._location} {error}") from None
        except (OSError, EOFError) as error:
            raise UsageError(f"geo.databases: cannot read {self._location} ({error})") from None
