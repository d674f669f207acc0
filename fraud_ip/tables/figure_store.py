"""`_figures/` (format 1). Each file is Parquet, and never changes.

The one that a commit names has the samples whose minute is not over, and in its metadata the
`Index` of the others as JSON. The files of the previous commit stay too, so that it is whole.
"""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from fraud_ip.base.arrays import columns_of
from fraud_ip.errors import FraudIpError
from fraud_ip.incidents import samples
from fraud_ip.incidents.figures import FIGURES, Day
from fraud_ip.incidents.history import History
from fraud_ip.incidents.incident import Incident
from fraud_ip.incidents.samples import SAMPLES
from fraud_ip.incidents.usual import DAYS, Hours
from fraud_ip.infra.storage import Storage
from fraud_ip.tables import layout
from fraud_ip.tables.log.commit import Move
from fraud_ip.tables.log.writer import Committer

FORMAT = 1


class SampleFile(NamedTuple):
    """Of minutes that are over, from the first to the last."""

    name: str
    first: int
    last: int
    rows: int


@dataclass(frozen=True)
class Index:
    #: Each day's file, the one that changed last at the end.
    days: Mapping[int, str] = field(default_factory=dict)
    samples: Sequence[SampleFile] = ()
    #: The days that have changed since they were judged, and the minute at which that was.
    news: Sequence[int] = ()
    judged: int = 0
    incidents: Sequence[Incident] = ()

    @property
    def names(self) -> list[str]:
        return [*self.days.values(), *(file.name for file in self.samples)]


class Draft:
    """The files that one commit adds."""

    def __init__(self, writer: Committer, folder: str) -> None:
        self._writer, self._folder = writer, folder
        self.moves: list[Move] = []

    def add(self, rows: pa.Table, **metadata: str) -> str:
        name = f"{self._writer.next_number}-{layout.tag()}"
        self._writer.storage.write(f"{self._folder}/{name}", encode(rows, **metadata))
        self.moves.append(Move(f"{self._folder}/{name}", _path(name)))
        return name


class Store:
    """It keeps what it has read or saved last."""

    def __init__(self) -> None:
        self._newest: dict[str | None, tuple[Index, pa.Table]] = {}
        self._day = functools.lru_cache(4)(
            lambda storage, name: Day(_read(storage, name, FIGURES)[0])
        )
        self._hours = functools.lru_cache(2 * DAYS)(lambda *file: Hours.of(self._day(*file)))

    def load(self, writer: Committer) -> tuple[Index, pa.Table]:
        if (path := writer.state.figures) is None:
            return Index(), SAMPLES.empty_table()
        if path not in self._newest:
            fresh, document = _head(writer.storage, path)
            self._newest = {path: (_index(json.loads(document)), fresh)}
        return self._newest[path]

    def history(self, storage: Storage, index: Index) -> History:
        day, hours = functools.partial(self._day, storage), functools.partial(self._hours, storage)
        return History(index.days, day, hours)

    def samples(self, storage: Storage, name: str) -> pa.Table:
        return _read(storage, name, SAMPLES)[0]

    def save(
        self, writer: Committer, draft: Draft, index: Index, fresh: pa.Table
    ) -> tuple[str, list[str]]:
        """The new index's path, and the files that can go."""
        kept = {writer.state.figures, *map(_path, self.load(writer)[0].names)}
        path = _path(draft.add(fresh, **_metadata(index)))
        self._newest = {path: (index, samples.compacted(fresh))}
        stored = (_path(entry.name) for entry in writer.storage.list(layout.FIGURES))
        return path, [each for each in stored if each not in kept]


def rewritten(
    storage: Storage, path: str, change: Callable[[pa.Array], pa.Array], add: Callable[[bytes], str]
) -> list[str]:
    """With every text changed. `add` names a new file. It gives all names, the index's first."""

    def changed(rows: pa.Table) -> pa.Table:
        texts = {n: change(rows[n].cast(pa.string())) for n in samples.texts_in(rows.schema)}
        coded = {name: each.dictionary_encode() for name, each in texts.items()}
        return samples.joined([pa.table(columns_of(rows) | coded)], rows.schema)

    def renamed(name: str, schema: pa.Schema) -> str:
        new = changed(old := _read(storage, name, schema)[0])
        is_same = all(
            old[n].cast("string") == new[n].cast("string") for n in samples.texts_in(schema)
        )
        return name if is_same else add(encode(new))

    fresh, document = _head(storage, path)
    index = _index(json.loads(change(pa.array([document]))[0].as_py()))
    index = replace(
        index,
        days={day: renamed(name, FIGURES) for day, name in index.days.items()},
        samples=[file._replace(name=renamed(file.name, SAMPLES)) for file in index.samples],
    )
    return [add(encode(changed(fresh), **_metadata(index))), *index.names]


def encode(rows: pa.Table, **metadata: str) -> bytes:
    sink, rows = pa.BufferOutputStream(), samples.compacted(rows)
    texts = samples.texts_in(rows.schema)
    options = {"write_statistics": False, "write_page_checksum": True, "store_schema": False}
    with pq.ParquetWriter(
        sink, rows.schema, compression="zstd", use_dictionary=texts, **options
    ) as file:
        file.add_key_value_metadata(metadata)
        file.write_table(rows)
    return bytes(sink.getvalue())


def decode(data: bytes, schema: pa.Schema) -> tuple[pa.Table, dict[bytes, bytes]]:
    """Raises ValueError."""
    texts = samples.texts_in(schema)
    try:
        with pq.ParquetFile(
            pa.BufferReader(data), read_dictionary=texts, page_checksum_verification=True
        ) as file:
            rows = file.read(use_threads=False).cast(schema)
            return samples.joined([rows], schema), file.metadata.metadata
    except (pa.ArrowException, OSError, KeyError) as error:
        raise ValueError(error) from error


def _read(storage: Storage, name: str, schema: pa.Schema) -> tuple[pa.Table, dict[bytes, bytes]]:
    try:
        return decode(storage.read(_path(name)), schema)
    except (ValueError, FileNotFoundError):
        url = storage.url(_path(name))
        raise FraudIpError(f"{url} is damaged or missing; restore it from a copy") from None


def _head(storage: Storage, path: str) -> tuple[pa.Table, str]:
    fresh, metadata = _read(storage, path.rpartition("/")[2], SAMPLES)
    if int(metadata[b"format"]) > FORMAT:
        raise FraudIpError(f"{storage.url(path)} is from a later release; upgrade")
    return fresh, metadata[b"index"].decode()


def _metadata(index: Index) -> dict[str, str]:
    document = asdict(index) | {"days": list(index.days.items())}
    return {"format": str(FORMAT), "index": json.dumps(document, ensure_ascii=False)}


def _index(raw: dict[str, Any]) -> Index:
    incidents = [
        Incident(**each | {"challenges": tuple(each["challenges"])}) for each in raw["incidents"]
    ]
    files = [SampleFile(*each) for each in raw["samples"]]
    return replace(Index(**raw), days=dict(raw["days"]), samples=files, incidents=incidents)


def _path(name: str) -> str:
    return f"{layout.FIGURES}/{name}"
