"""The writer's side of the inbox.

Refusing a change and sweeping staged files are commits too. A writer that was paused could
otherwise delete the very files that its successor is committing.
"""

import logging
from collections.abc import Callable
from dataclasses import replace

from fraud_ip.base.standing_warning import StandingWarning
from fraud_ip.warehouse import inbox, layout, removal
from fraud_ip.warehouse.changes import (
    Change,
    ConflictError,
    Extra,
    RebuiltHours,
    RefusedError,
    ScannedLines,
    commit_change,
)
from fraud_ip.warehouse.commit import Move
from fraud_ip.warehouse.lease import current_holder
from fraud_ip.warehouse.overrides import Override
from fraud_ip.warehouse.writer import Writer

log = logging.getLogger(__name__)

#: A sender that is silent for this long has gone, whatever the difference between the clocks.
_ABANDONED_SECONDS = 86_400


class InboxReader:
    """Use it only while the writer has nothing staged."""

    def __init__(self, writer: Writer, is_alerting: bool = True) -> None:
        self._writer, self._storage, self._is_alerting = writer, writer.storage, is_alerting
        self._warning = StandingWarning()

    def commit_next(self, may_delete: Callable[[], bool] = lambda: True) -> None:
        """Commit every override, and one other change, so that a batch never waits for long.

        A rebuild waits until `may_delete` says that compaction is reading no files.
        """
        entries = [e for e in self._storage.list(layout.INBOX) if inbox.path(e.name) != inbox.LEASE]
        for entry in entries:
            is_old = self._writer.clock() - entry.modified > _ABANDONED_SECONDS
            if is_old and entry.name.endswith(inbox.RECEIPT):
                self._storage.remove(inbox.path(entry.name))
        if not any(entry.is_dir or entry.name.endswith(inbox.CHANGE) for entry in entries):
            return
        waiting = inbox.waiting(self._storage)
        self.commit_overrides()
        if other := next((each for each in waiting if not each.startswith(inbox.OVERRIDE)), None):
            self._commit(other, may_delete)
        self._sweep([e.name for e in entries if e.is_dir and e.name not in waiting])

    def commit_overrides(self) -> None:
        for change_id in inbox.waiting(self._storage):
            if change_id.startswith(inbox.OVERRIDE):
                self._commit(change_id, may_delete=lambda: False)

    def _commit(self, change_id: str, may_delete: Callable[[], bool]) -> None:
        if not self._may_write(layout.INBOX):
            return
        try:
            change = inbox.read(self._storage, change_id)
        except FileNotFoundError:
            self._writer.check_not_overtaken()
            return
        except (ValueError, PermissionError) as error:
            self._refuse(change_id, RefusedError(f"the writer cannot read the change: {error}"))
            return
        if isinstance(change, RebuiltHours) and not may_delete():
            return
        try:
            self._check_files(change_id, change)
            commit_change(self._writer, self._with_wanted_alerts(change), self._answer(change_id))
        except RefusedError as error:
            self._refuse(change_id, error)
            return
        if isinstance(change, Override):
            log.info(
                "%s of %s by %s: %s", change.action, change.client, change.author, change.reason
            )

    def _check_files(self, change_id: str, change: Change) -> None:
        """A move that fails after the commit point would stop every writer."""
        if isinstance(change, Override):
            return
        folder = inbox.path(change_id)
        if not self._may_write(folder):
            raise RefusedError("the job may not move the staged files; run this as the job's user")
        moves = change.moves if isinstance(change, ScannedLines) else ()
        sources = {*(file.path for file in change.files), *(move.source for move in moves)}
        if not sources.issubset(removal.files_below(self._storage, [folder])):
            raise ConflictError("its staged files were swept; run it again")

    def _with_wanted_alerts(self, change: Change) -> Change:
        if self._is_alerting or not isinstance(change, ScannedLines):
            return change
        kept = [move for move in change.moves if not move.target.startswith(layout.OUTBOX)]
        return replace(change, moves=kept)

    def _refuse(self, change_id: str, why: RefusedError) -> None:
        log.info("refused %s: %s", inbox.path(change_id), why)
        self._writer.commit("refusal", self._writer.state, **self._answer(change_id, why)._asdict())

    def _answer(self, change_id: str, refusal: RefusedError | None = None) -> Extra:
        draft = f"{self._writer.new_staging()}/receipt"
        self._storage.write(draft, inbox.receipt(refusal))
        receipt = Move(draft, inbox.path(change_id, inbox.RECEIPT))
        return Extra([receipt], [inbox.path(change_id, inbox.CHANGE)])

    def _sweep(self, staging: list[str]) -> None:
        """Delete the files of senders that have gone. `staging` had no change a moment ago."""
        sender = current_holder(self._storage, inbox.LEASE) if staging else None
        if (
            sender
            and not sender.is_gone
            and self._writer.clock() - sender.beat < _ABANDONED_SECONDS
        ):
            staging = [name for name in staging if layout.commit_of(name) != sender.epoch]
        sent = inbox.waiting(self._storage) if staging else []  # perhaps as its sender's last act
        folders = [inbox.path(name) for name in staging if name not in sent]
        folders = list(filter(self._may_write, folders))
        if files := removal.files_below(self._storage, folders):
            self._writer.commit("sweep", self._writer.state, deletes=files)
        removal.remove_empty_trees(self._storage, folders)

    def _may_write(self, folder: str) -> bool:
        try:
            self._storage.write(probe := f"{folder}/.probe", b"")
        except PermissionError:
            self._warning.set(
                f"{self._storage.url(folder)} belongs to another user; give it to this one"
            )
            return False
        self._storage.remove(probe)
        return True
