"""Keeps an exported file current, and tells the server after each change."""

import logging
import subprocess
import threading
from dataclasses import dataclass

from fraud_ip.analysis.export.formats import BlockList, render
from fraud_ip.analysis.export.live import POLL_SECONDS, RETRY_SECONDS, LiveSelection
from fraud_ip.analysis.export.selection import Criteria
from fraud_ip.analysis.out_file import OutFile
from fraud_ip.base.standing_warning import StandingWarning
from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.lookup import Lookup
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)

_COMMAND_SECONDS = 60
_MOST_NAMED = 5


@dataclass(frozen=True)
class Target:
    file: OutFile
    format: str
    #: A shell command, and the fewest seconds from one run or change of the file to the next.
    command: str | None
    interval: float


class Watch:
    def __init__(
        self, settings: Settings, lookup: Lookup, criteria: Criteria, target: Target
    ) -> None:
        self._settings, self._target = settings, target
        self._lookup = lookup
        self._live = LiveSelection(settings, criteria)
        self._written: BlockList | None = None
        self._is_reload_due = False
        self._said: list[str] = []
        self._unreadable, self._failing = StandingWarning(), StandingWarning()

    def run(self, stop: threading.Event) -> None:
        """Until `stop` is set. The file stays as it is then."""
        while not stop.wait(self.step()):
            pass

    def step(self) -> float:
        """Bring the file up to date, and give the seconds until the next step."""
        pause = POLL_SECONDS
        try:
            self._update()
            if self._unreadable.text:
                log.info("the file is kept current again")
            self._unreadable.set(None)
        except (FraudIpError, OSError) as error:
            self._live.forget()
            pause = RETRY_SECONDS
            self._unreadable.set(f"{error}; the last file stays until that is mended")
        if self._is_reload_due:
            self._is_reload_due = not self._reload()
            pause = max(self._target.interval, RETRY_SECONDS * self._is_reload_due)
        return pause

    def _update(self) -> None:
        self._lookup = self._lookup.refresh()
        selected = self._live.poll(self._lookup)
        if not self._live.ledger.has_commits and not self._may_start_empty():
            raise UnavailableError(
                f"{self._settings.output_path} has no tables; is the job running?"
            )
        if selected:
            for warning in selected.warnings:
                if warning not in self._said:
                    log.warning("%s", warning)
            self._said = selected.warnings
            self._write(selected.blocked)

    def _may_start_empty(self) -> bool:
        """A server needs a file to include before the job's first start. One with entries stays."""
        return self._target.file.text() in (None, "", render(BlockList(), self._target.format))

    def _write(self, blocked: BlockList) -> None:
        if blocked == self._written:
            return
        self._target.file.write(render(blocked, self._target.format))
        old, new = ({*b.ipv4, *b.ipv6, *b.others} for b in (self._written or BlockList(), blocked))
        changes = [_named("added", new - old), _named("lifted", old - new)]
        log.info("%d entries%s", len(new), "".join(changes))
        self._written, self._is_reload_due = blocked, True

    def _reload(self) -> bool:
        if self._target.command is None:
            return True
        try:
            subprocess.run(
                self._target.command,
                shell=True,
                stdin=subprocess.DEVNULL,
                check=True,
                timeout=_COMMAND_SECONDS,
            )
        except subprocess.CalledProcessError as error:
            self._failing.set(f"--run ended with exit code {error.returncode}; it is tried again")
        except subprocess.TimeoutExpired:
            self._failing.set(f"--run took over {_COMMAND_SECONDS} s; it is tried again")
        else:
            self._failing.set(None)
        return self._failing.text is None


def _named(verb: str, entries: set[str]) -> str:
    more = f" and {len(entries) - _MOST_NAMED:,} more" * (len(entries) > _MOST_NAMED)
    return f"; {verb} {', '.join(sorted(entries)[:_MOST_NAMED])}{more}" if entries else ""
