"""The sender's side of the inbox: a command that writes while the job runs."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import Storage, is_full, open_storage
from fraud_ip.settings import Settings
from fraud_ip.tables import coverage, inbox, layout
from fraud_ip.tables.inbox.changes import (
    OVERTAKEN,
    Change,
    ConflictError,
    Erasure,
    Events,
    Extra,
    Judging,
    RebuiltHours,
    RefusedError,
    ScannedLines,
    kin_digest,
    scan_digest,
)
from fraud_ip.tables.inbox.receiver import InboxReader
from fraud_ip.tables.log import layered, reserve
from fraud_ip.tables.log.commit import Counts, Move, StagedFile, State
from fraud_ip.tables.log.commit_log import CommitLog, OtherWriterError
from fraud_ip.tables.log.lease import BRIEF, Holder, Lease, current_holder
from fraud_ip.tables.log.writer import Writer
from fraud_ip.tables.opening import open_writer
from fraud_ip.tables.upkeep.schedule import winding_up_compaction

log = logging.getLogger(__name__)
_POLL_SECONDS, _BUCKET_POLL_SECONDS = 0.05, 0.3


def await_commit(
    settings: Settings,
    storage: Storage,
    change_id: str,
    stop: threading.Event,
    patience: float = math.inf,
    may_write: bool = True,
    judge: Judging | None = None,
) -> dict[str, Any] | None:
    """Wait for a submitted change's receipt. None if it is still in the inbox, for the next writer.

    While no writer lives, this process is one for just as long as that takes. So a job that is
    being restarted is not turned away. On a full disk an override is left waiting, where it is in
    force too, and the reserve is kept for making room.
    """
    is_override = change_id.startswith(inbox.OVERRIDE)
    if is_override and not reserve.has_room(storage):
        patience = -1
    deadline = time.monotonic() + patience
    while True:
        is_waiting = storage.is_file(inbox.path(change_id, inbox.CHANGE))  # it goes last
        if receipt := inbox.take_receipt(storage, change_id):
            break
        if not is_waiting:
            raise ConflictError(f"another process took the answer to {change_id}; run it again")
        if stop.is_set() or time.monotonic() > deadline:
            return None
        holder = current_holder(storage)
        if may_write and not (holder and holder.is_alive(time.time())):
            try:
                with open_writer(settings, BRIEF, stop) as own:
                    InboxReader(own, judge=judge).commit_next()
            except OtherWriterError:
                pass
            except OSError as error:
                if is_override and is_full(error):
                    return None
                raise
        stop.wait(_BUCKET_POLL_SECONDS if storage.is_bucket else _POLL_SECONDS)
    if receipt["refusal"]:
        kind = ConflictError if receipt["is_conflict"] else RefusedError
        raise kind(f"not committed: {receipt['refusal']}")
    return receipt


class InboxWriter:
    """A `Committer` for a scan, a rebuild or an erasure."""

    state: State
    next_number: int

    def __init__(
        self, settings: Settings, storage: Storage, epoch: int, stop: threading.Event
    ) -> None:
        self.storage = storage
        self.clock: Callable[[], float] = time.time
        self._settings, self._epoch, self._stop = settings, epoch, stop
        #: For a scan to set: what goes with the next rows, and who counts it while no job runs.
        self.events: Events | None = None
        self.judge: Judging | None = None
        #: Among the lines that it has sent.
        self.offenders = 0
        self._log, self._lacking = CommitLog(storage), OngoingWarning()
        self._staging: str | None = None
        for change_id in inbox.waiting(storage):  # a killed sender's, which this one must follow
            if not change_id.startswith(inbox.OVERRIDE) and inbox.may_answer(storage, change_id):
                with contextlib.suppress(RefusedError):
                    self._await(change_id)
        self.catch_up()

    def new_staging(self) -> str:
        if self._is_overtaken:
            raise ConflictError(OVERTAKEN)
        self.discard_staging()
        self._staging = f"{self._epoch}-{layout.tag()}"
        return inbox.path(self._staging)

    def discard_staging(self) -> None:
        if self._staging:
            self.storage.delete(inbox.path(self._staging))
        self._staging = None

    def add_rows(
        self,
        kind: str,
        state: State,
        files: Sequence[StagedFile],
        counts: Counts,
        *,
        moves: Iterable[Move] = (),
        deletes: Iterable[str] = (),
        versions: Mapping[str, str] | None = None,
    ) -> None:
        """As `Writer.add_rows`, for a scan."""
        before = self.state
        moved = {key: at for key, at in layered.changes(before.files, state.files).items() if at}
        hours = {file.partition.hour for file in files if file.partition.table == layout.RAW}
        self.send(
            ScannedLines(
                scan_digest(before),
                moved,
                files,
                counts,
                None,
                list(moves),
                list(deletes),
                versions or {},
                sorted(coverage.uncovered_among(self.storage, state, hours)),
                kin_digest(before, moved),
                self.events,
                {k: v for k, v in layered.changes(before.objects, state.objects).items() if v},
            )
        )
        is_kin_same = kin_digest(self.state, moved) == kin_digest(state, moved)
        self._is_overtaken = self.state.scans > before.scans + 1 or not is_kin_same

    def send(self, change: Change) -> None:
        """Have a change committed, with the files in the newest staging folder."""
        change_id, self._staging = self._staging, None  # they are no longer ours to delete
        assert change_id
        inbox.submit(self.storage, change_id, change)
        try:
            self._await(change_id)
        except RefusedError:
            self.storage.delete(inbox.path(change_id))
            raise
        self.storage.delete(inbox.path(change_id))
        self.catch_up()

    def _await(self, change_id: str) -> None:
        receipt = await_commit(
            self._settings, self.storage, change_id, self._stop, judge=self.judge
        )
        if not receipt:
            raise FraudIpError("stopped; the job commits what was sent. Run it again to go on")
        self.offenders += receipt["offenders"]
        if names := ", ".join(map(str, receipt["lacking"])):
            self._lacking.set(f"the job counts these lines, and its rules have no such {names}")

    def catch_up(self) -> None:
        """After a conflict, what is made from the new `state` can be sent."""
        newest, self._is_overtaken = self._log.newest(), False
        self.state = newest.state if newest else State()
        self.next_number = newest.number + 1 if newest else 0


def commit_change(writer: Writer | InboxWriter, change: RebuiltHours | Erasure) -> None:
    """With the files in the newest staging folder."""
    if isinstance(writer, InboxWriter):
        writer.send(change)
    else:
        change.commit(writer, Extra())
        InboxReader(writer).commit_overrides()  # a pardon should not wait for long work


@contextlib.contextmanager
def open_committer(
    settings: Settings, command: str, stop: threading.Event
) -> Iterator[Writer | InboxWriter]:
    """A writer, or beside the job one that goes through its inbox."""
    storage = open_storage(settings.output_path, settings.spark)
    with contextlib.ExitStack() as stack:
        if writer := _become_writer(stack, settings, storage, command, stop):
            stack.enter_context(winding_up_compaction(writer, settings.compaction_grace))
            InboxReader(writer).commit_next()  # what a killed sender has left
            yield writer
            return
        lease = _wait_for_turn(stack, storage, command, stop)
        log.info("the job is running, so it commits these rows between its batches")
        sender = InboxWriter(settings, storage, lease.epoch, stop)
        try:
            yield sender
        finally:
            with contextlib.suppress(OSError):  # then the job sweeps
                sender.discard_staging()


def _become_writer(
    stack: contextlib.ExitStack,
    settings: Settings,
    storage: Storage,
    command: str,
    stop: threading.Event,
) -> Writer | None:
    """None if the job is the writer."""
    if (job := _job(storage)) and job.is_alive(time.time()):
        return None
    try:
        return stack.enter_context(open_writer(settings, command, stop))
    except OtherWriterError:
        if _job(storage):  # it has just started, or its clock is behind
            return None
        raise


def _job(storage: Storage) -> Holder | None:
    holder = current_holder(storage)
    return holder if holder and holder.is_job else None


def _wait_for_turn(
    stack: contextlib.ExitStack, storage: Storage, command: str, stop: threading.Event
) -> Lease:
    waiting = OngoingWarning()
    while not stop.is_set():
        try:
            return stack.enter_context(Lease(storage, command, stop, folder=inbox.LEASE))
        except OtherWriterError:
            waiting.set(f"waiting for {current_holder(storage, inbox.LEASE)} to end")
    raise FraudIpError("stopped before its turn")
