"""The writer's side of the inbox.

Refusing a change and sweeping staged files are commits too. A writer that was paused could
otherwise delete the very files that its successor is committing.
"""

import contextlib
import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import BUCKET_PAUSE_SECONDS
from fraud_ip.tables import inbox, layout
from fraud_ip.tables.inbox import access
from fraud_ip.tables.inbox.changes import (
    Change,
    ConflictError,
    Erasure,
    Extra,
    Judged,
    Judging,
    RebuiltHours,
    RefusedError,
    ScannedLines,
    Wish,
    commit_override,
)
from fraud_ip.tables.log import removal
from fraud_ip.tables.log.commit import Move
from fraud_ip.tables.log.lease import current_holder
from fraud_ip.tables.log.writer import Writer
from fraud_ip.tables.overrides import Override

log = logging.getLogger(__name__)

#: A sender that is silent for this long has gone, whatever the difference between the clocks.
_ABANDONED_SECONDS = 86_400
#: How often a bucket is looked at while a sender is at work.
_BUSY_SECONDS = 0.3
_NO_EVENTS = Judged(None)


class InboxReader:
    """Use it only while the writer has nothing staged. With no `judge`, it refuses events."""

    def __init__(
        self, writer: Writer, is_alerting: bool = True, judge: Judging | None = None
    ) -> None:
        self._judge = judge
        self._writer, self._storage, self._is_alerting = writer, writer.storage, is_alerting
        self._left: set[str] = set()
        self._looked = self._found = -math.inf

    def commit_next(self, may_delete: Callable[[], bool] = lambda: True) -> None:
        """Commit every override, and one other change, so that a batch never waits for long.

        A rebuild or an erasure waits until `may_delete` says that compaction is reading no files.
        """
        now = time.monotonic()
        pause = _BUSY_SECONDS if now - self._found < BUCKET_PAUSE_SECONDS else BUCKET_PAUSE_SECONDS
        if self._storage.is_bucket and now - self._looked < pause:
            return
        staging, has_changes = self._look_around()
        self._looked, self._found = now, now if has_changes else self._found
        waiting = inbox.waiting(self._storage) if staging or has_changes else []
        if waiting:
            self.commit_overrides()
        others = (each for each in waiting if not each.startswith(inbox.OVERRIDE))
        if other := next(filter(self._may_answer, others), None):
            self._commit(other, may_delete)
        self._sweep([name for name in staging if name not in waiting])

    def commit_overrides(self) -> None:
        for change_id in inbox.waiting(self._storage):
            if change_id.startswith(inbox.OVERRIDE) and self._may_answer(change_id):
                self._commit(change_id, may_delete=lambda: False)

    def _commit(self, change_id: str, may_delete: Callable[[], bool]) -> None:
        try:
            change = inbox.read(self._storage, change_id)
        except FileNotFoundError:
            self._writer.check_not_overtaken()
            return
        except ValueError as error:
            why = f"the writer cannot read the change: {error!s:.300}"
            self._refuse(change_id, RefusedError(why))
            return
        if isinstance(change, RebuiltHours | Erasure) and not may_delete():
            return
        try:
            self._check_files(change_id, change)
            if isinstance(change, ScannedLines):
                judged = change.judged(self._writer, self._judge)
                answer = self._answer(change_id, judged=judged)
                self._with_wanted_alerts(change).commit(self._writer, answer, judged)
            elif isinstance(change, RebuiltHours | Erasure):
                change.commit(self._writer, self._answer(change_id))
            else:
                commit_override(self._writer, change, self._answer(change_id))
        except RefusedError as error:
            self._refuse(change_id, error)
            return
        if isinstance(change, Override):
            log.info(
                "%s of %s by %s: %s", change.action, change.client, change.author, change.reason
            )

    def _check_files(self, change_id: str, change: Change) -> None:
        """A move that fails after the commit point would stop every writer."""
        if isinstance(change, Wish):
            return
        if (staged := access.staged_in(self._storage, inbox.path(change_id))) is None:
            raise RefusedError("the job may not move the staged files; run this as the job's user")
        moves = change.moves if isinstance(change, ScannedLines) else ()
        sources = {*(file.path for file in change.files), *(move.source for move in moves)}
        if isinstance(change, ScannedLines) and change.events:
            sources.update(change.events.files, change.events.sampled)
        if not sources <= staged:
            raise ConflictError("its staged files were swept; run it again")

    def _with_wanted_alerts(self, change: ScannedLines) -> ScannedLines:
        if self._is_alerting:
            return change
        kept = [move for move in change.moves if not move.target.startswith(layout.OUTBOX)]
        return replace(change, moves=kept)

    def _refuse(self, change_id: str, why: RefusedError) -> None:
        log.info("refused %s: %s", inbox.path(change_id), why)
        self._writer.commit("refusal", self._writer.state, **self._answer(change_id, why)._asdict())

    def _answer(
        self, change_id: str, refusal: RefusedError | None = None, judged: Judged = _NO_EVENTS
    ) -> Extra:
        change, receipt = (inbox.path(change_id, kind) for kind in (inbox.CHANGE, inbox.RECEIPT))
        if self._storage.is_bucket and self._storage.is_file(receipt):  # its put has landed twice
            return Extra([], [change])
        draft = f"{self._writer.new_staging()}/receipt"
        self._storage.write(draft, inbox.receipt(refusal, judged))
        return Extra([Move(draft, receipt)], [change])

    def _look_around(self) -> tuple[list[str], bool]:
        """Delete old receipts. Gives the folders of staged files, and whether a change waits."""
        storage, staging, has_changes = self._storage, [], False
        for entry in storage.list(layout.INBOX):
            if inbox.id_of(storage, entry, inbox.CHANGE):
                has_changes = True
            elif inbox.id_of(storage, entry, "") and layout.commit_of(entry.name) is not None:
                staging.append(entry.name)
            elif inbox.id_of(storage, entry, inbox.RECEIPT):
                if self._writer.clock() - entry.modified > _ABANDONED_SECONDS:
                    with contextlib.suppress(PermissionError):
                        storage.remove(inbox.path(entry.name))
            elif inbox.path(entry.name) != inbox.LEASE and not entry.name.startswith("."):
                self._leave(entry.name, "is nothing that fraud-ip made; delete it")
        return staging, has_changes

    def _sweep(self, staging: list[str]) -> None:
        """Delete the files of senders that have gone. `staging` had no change a moment ago."""
        try:
            sender = current_holder(self._storage, inbox.LEASE) if staging else None
            oldest = self._writer.clock() - _ABANDONED_SECONDS
            if sender and not sender.is_gone and sender.beat > oldest:
                staging = [name for name in staging if layout.commit_of(name) != sender.epoch]
        except (FraudIpError, OSError, ValueError, TypeError, OverflowError) as error:
            self._leave("lease", f"cannot be read, so staged files stay: {error}")
            return
        sent = inbox.waiting(self._storage) if staging else []  # perhaps as its sender's last act
        folders, files = [], set[str]()
        for name in (name for name in staging if name not in sent):
            if (own := access.staged_in(self._storage, inbox.path(name))) is None:
                self._leave(name, "has another user's files, or links; delete it")
            else:
                folders.append(inbox.path(name))
                files |= own
        if files:
            deletes = sorted(files)[: removal.FILES_A_COMMIT]
            self._writer.commit("sweep", self._writer.state, deletes=deletes)
        with contextlib.suppress(PermissionError):
            removal.remove_empty_trees(self._storage, folders)

    def _may_answer(self, change_id: str) -> bool:
        if not (may := inbox.may_answer(self._storage, change_id)):
            self._leave(change_id + inbox.CHANGE, "or its folder is not this user's to change")
        return may

    def _leave(self, name: str, why: str) -> None:
        if name not in self._left:
            self._left.add(name)
            log.warning("%r %s", self._storage.url(inbox.path(name)), why)
