"""The driver's side of a batch: what to judge it by, and committing what the workers staged."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from fraud_ip.detect.detector import Detector, Label, Tally, columns_of
from fraud_ip.logs import LogReader
from fraud_ip.lookup import Lookup
from fraud_ip.lookup.in_force import open_in_force
from fraud_ip.settings import Settings
from fraud_ip.thresholds import EVENT_SCHEMA, WindowState, advance
from fraud_ip.warehouse import layout, parquet
from fraud_ip.warehouse.commit import Commit, Counts, Move, State
from fraud_ip.warehouse.writer import StagedFile, Writer

log = logging.getLogger(__name__)


@dataclass
class Batch:
    """A batch on its way to a commit. Whoever runs the detector fills in `files` and `tally`."""

    folder: str
    detector: Detector
    files: dict[str, Label] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)


class Intake:
    """Opens the lookup and the rules at once, so that bad ones are found before any work."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._reader = LogReader(settings.log_format, settings.trusted_proxies)
        self._in_force = open_in_force(settings)
        self._windows: tuple[str | None, WindowState] = (None, WindowState())

    @property
    def lookup(self) -> Lookup:
        return self._in_force.lookup

    @property
    def rules_warning(self) -> str | None:
        """Why the newest rules file is not in force, if it is not."""
        return self._in_force.warning

    def close(self) -> None:
        self.lookup.close()

    def refresh(self) -> None:
        """Take up changed rules and lists. Call it between batches."""
        self._in_force.refresh()

    def begin(self, writer: Writer) -> Batch:
        alerting = self._settings.output_topic is not None
        thresholds = self._in_force.thresholds
        detector = Detector(self._reader, thresholds, alerting, writer.next_number)
        return Batch(writer.new_staging(), detector)

    def commit(
        self,
        writer: Writer,
        batch: Batch,
        kind: str,
        state: State,
        behind: Collection[tuple[str, int]],
    ) -> Commit:
        """Commit a staged batch. `behind` are the source partitions that have more to come."""
        moves, deletes, windows = [], [], None
        is_scan = kind == "scan"
        if batch.detector.thresholds:
            staged = f"{batch.folder}/windows"
            windows = self._advance(writer, batch, behind, is_scan)
            state = replace(state, windows=f"{layout.STATE}/{writer.next_number}-{layout.tag()}")
            writer.storage.write(staged, windows.to_bytes())
            moves.append(Move(staged, str(state.windows)))
            # The previous windows stay, so that the previous commit is whole too.
            saved = (f"{layout.STATE}/{entry.name}" for entry in writer.storage.list(layout.STATE))
            deletes = [path for path in saved if path != writer.state.windows]
        elif not is_scan:  # a scan leaves the windows of rules that it does not have
            state = replace(state, windows=None)
            deletes = [writer.state.windows] if writer.state.windows else []

        files = []
        for path, label in batch.files.items():
            if label.role == "rows" and label.partition:
                files.append(StagedFile(path, label.partition, label.rows))
            elif label.role == "alerts" and label.partition:
                name = layout.file_name(writer.next_number, label.rows)
                outbox = f"{layout.OUTBOX}/{writer.next_number}-{label.partition.home}"
                moves.append(Move(path, f"{outbox}/{name}"))
        versions = {f"list:{info.name}": info.version for info in self.lookup.lists()}
        commit = writer.add_rows(
            kind,
            state,
            files,
            batch.tally.counts,
            moves=moves,
            deletes=deletes,
            versions={"lookup": self.lookup.version(), **versions},
        )
        self._windows = (None, WindowState()) if windows is None else (state.windows, windows)
        _warn_if_mostly_rejected(batch.tally)
        return commit

    def _advance(
        self, writer: Writer, batch: Batch, behind: Collection[tuple[str, int]], is_scan: bool
    ) -> WindowState:
        """Run the batch's events through the windows, and stage the offenders that come out."""
        path, windows = self._windows
        if path != writer.state.windows:
            path = writer.state.windows
            windows = WindowState.from_bytes(writer.storage.read(path)) if path else WindowState()
        events = [
            parquet.decode(writer.storage.read(file), EVENT_SCHEMA)
            for file, label in batch.files.items()
            if label.role == "events"
        ]
        table = pa.concat_tables(events or [EVENT_SCHEMA.empty_table()])
        windows, offenders = advance(
            windows,
            batch.detector.thresholds,
            table,
            behind,
            is_scan=is_scan,
            topic_ids=writer.state.topics,
        )
        if len(offenders):
            _stage_offenders(writer, batch, offenders)
        return windows


def _stage_offenders(writer: Writer, batch: Batch, offenders: pa.Table) -> None:
    batch_ids = pa.array(np.full(len(offenders), batch.detector.batch_id))
    columns = columns_of(offenders) | {"batch_id": batch_ids}
    hours = offenders["event_time"].cast(pa.int64()).to_numpy() // 3_600_000_000
    for label, data in batch.detector.encode(layout.OFFENDERS, columns, hours):
        stage(writer, batch, label, data)
    batch.tally.counts += Counts(offenders=len(offenders))


def stage(writer: Writer, batch: Batch, label: Label, data: pa.Buffer) -> None:
    """Add a file that was encoded in this process to a batch."""
    path = f"{batch.folder}/{layout.tag()}"
    writer.storage.write(path, data.to_pybytes())
    batch.files[path] = label


def _warn_if_mostly_rejected(tally: Tally) -> None:
    if tally.counts.rejected * 2 > tally.counts.records:
        log.warning(
            "no client could be read in %s of %s records, such as %s; if these are access logs,"
            " set log.format to the server's own format string",
            f"{tally.counts.rejected:,}",
            f"{tally.counts.records:,}",
            tally.sample,
        )
