"""The last good version of each list, kept so that a restart survives a broken source.

One file a list, `<digest of its location, selection and action>.npz`, replaced atomically:

    about         JSON: format, reader, source, updated, checked, conditions, skipped
    ipv4, ipv6    the first and the last address of each range
    domains       UTF-8, one a line
"""

import hashlib
import io
import json
import logging
import zipfile
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base import paths
from fraud_ip.errors import UsageError
from fraud_ip.infra.storage import LocalStorage, local_path
from fraud_ip.lists.entries import Entries
from fraud_ip.lists.ranges import IPV4, IPV6, Ranges
from fraud_ip.lists.spec import ListSpec
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)

FORMAT = 1
#: Raised when the same file comes to give other entries. A version with none is of reader 1.
READER = 2


@dataclass(frozen=True)
class ListVersion:
    """One good version of a list. Times are seconds since the epoch."""

    entries: Entries
    #: When the source last changed, as far as is known, and when this version was last fetched.
    updated: float
    checked: float
    #: For a download, the headers that ask whether there is a newer version.
    conditions: dict[str, str] = field(default_factory=dict)
    skipped: str | None = None
    #: Whether an earlier reader made it. It serves until its source has been read again.
    is_outdated: bool = False


class LastGood:
    """The folder of last good versions, `lists.cache.dir`."""

    def __init__(self, settings: Settings) -> None:
        self._storage = cache_folder(settings)

    def load(self, spec: ListSpec) -> ListVersion | None:
        """A list's last good version, if one was kept and is intact."""
        if (version := self._load(spec)) or spec.action == "block":
            return version
        shared = self._load(replace(spec, action="block"))  # reader 1 had one name for both
        return shared if shared and shared.is_outdated else None

    def _load(self, spec: ListSpec) -> ListVersion | None:
        path = self._storage.root / _file_name(spec)
        try:
            with path.open("rb") as stream, np.load(stream) as kept:
                about = json.loads(kept["about"].tobytes())
                if about["format"] > FORMAT:
                    raise UsageError(
                        f"{path} was written by a newer fraud-ip; upgrade, or delete the file"
                    )
                entries = Entries(
                    Ranges(IPV4, *kept["ipv4"]),
                    Ranges(IPV6, *kept["ipv6"]),
                    _lines(kept["domains"].tobytes().decode()),
                )
            times = about["updated"], about["checked"]
            is_outdated = about.get("reader", 1) < READER
            return ListVersion(entries, *times, about["conditions"], about["skipped"], is_outdated)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            log.warning("ignoring the damaged copy of list %s, %s: %s", spec.name, path, error)
            return None

    def save(self, spec: ListSpec, version: ListVersion) -> None:
        """Keep a version. The list works without, so a failure is only a warning."""
        about = {
            "format": FORMAT,
            "reader": READER,
            "source": spec.source,
            "updated": version.updated,
            "checked": version.checked,
            "conditions": version.conditions,
            "skipped": version.skipped,
        }
        entries, packed = version.entries, io.BytesIO()
        np.savez(
            packed,
            about=np.frombuffer(json.dumps(about).encode(), np.uint8),
            ipv4=np.stack([entries.ipv4.first, entries.ipv4.last]),
            ipv6=np.stack([entries.ipv6.first, entries.ipv6.last]),
            domains=np.frombuffer(entries.domain_lines(), np.uint8),
        )
        try:
            self._storage.write(_file_name(spec), packed.getvalue())
        except OSError as error:
            log.warning("cannot keep a copy of list %s (%s); set lists.cache.dir", spec.name, error)


def cache_folder(settings: Settings) -> LocalStorage:
    """`lists.cache.dir`."""
    folder = local_path(settings.lists_cache_dir or str(paths.cache_dir() / "lists"))
    if folder is None:
        raise UsageError("lists.cache.dir must be a folder on this machine")
    return LocalStorage(folder)


def _lines(text: str) -> pa.StringArray:
    return pc.split_pattern(pa.array([text] if text else [], pa.string()), "\n").values


def _file_name(spec: ListSpec) -> str:
    chosen = spec.selection
    parts: list[object] = [spec.location, chosen.column, chosen.score_column, chosen.min_score]
    if chosen.end_column or chosen.where or spec.action != "block":  # other names are as released
        parts += [chosen.end_column, chosen.where, spec.action]
    identity = json.dumps(parts)
    return f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.npz"
