"""What each bouncer has yet to be told.

The protocol has no cursor and no receipt, and bouncers that share a key may look alike. But hearing
a decision twice does no harm, so everything here errs that way:

- A caller is an address, a User-Agent and a query. One that starts, or is not known, gets every ban
  and every lifting.
- Any other gets what changed from `OVERLAP` before its last call, in case an answer was lost.
- A caller may be several bouncers. Then each open connection counts by itself, and a new one gets
  what changed from `SLOWEST` before the caller's last call, which may have been another's.
- Each ban and lifting is told again once in `CYCLE`, for whoever has missed it even so.

A bouncer must also hear of bans that ended while this server was away. So what was told is stored
before it is told, as JSON: `format` (3), and `told`, a list of value, scenario, the epoch second of
its lifting or null, the ends that it has had, its end or null, whether a bouncer may have yet to
hear it, and its type. Format 2 lacks the last, and 1 the last three. A failure leaves the old file.
"""

import hashlib
import json
import logging
import math
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.base.paths import state_dir
from fraud_ip.enforce.bouncers.bans import Ban, bans_in
from fraud_ip.enforce.export.blocked import Blocked
from fraud_ip.infra.storage import LocalStorage

log = logging.getLogger(__name__)

FORMAT = 3
OVERLAP, SLOWEST, CYCLE, LIFTINGS_KEPT = 120, 16 * 60, 3600, 7 * 86400
_MOST_CALLERS = 10_000


@dataclass
class _Told:
    ban: Ban
    changed: float
    is_lifted: bool = False
    #: A firewall keeps the end that it first heard, and needs the ban again after it.
    former_ends: Sequence[float] = ()

    def __post_init__(self) -> None:
        self._phase = self.ban.id % CYCLE

    def has_changed(self, since: float, now: float) -> bool:
        return self.changed >= since or any(since <= end <= now for end in self.former_ends)

    def has_its_turn(self, since: float, now: float) -> bool:
        return (since - self._phase) // CYCLE != (now - self._phase) // CYCLE

    def ends(self, now: float) -> list[float]:
        """Those that a bouncer may yet come to."""
        return sorted({end for end in (self.ban.until, *self.former_ends) if end and end > now})


def memory_file(output_path: str) -> Path:
    return state_dir() / f"bouncers-{hashlib.sha256(output_path.encode()).hexdigest()[:16]}.json"


class DecisionStream:
    """Until it has a file of its own, it takes `former` for what its bouncers were told."""

    def __init__(self, file: Path, former: Path | None = None) -> None:
        self._file, self._lock, self._unsaved = file, threading.Lock(), OngoingWarning()
        self._told, self._is_first_run = _load(file)
        if former and self._is_first_run:
            self._told, self._is_first_run = _load(former)
        self._blocked: Blocked | None = None
        self._calls: dict[Hashable, float] = {}
        #: The callers that have started once, and before which no bouncer can have.
        self._single: set[Hashable] = set()
        self._heard_by = math.inf

    def pull(
        self,
        newest: Callable[[], Blocked],
        caller: Hashable,
        is_startup: bool,
        now: float,
        port: int = 0,
    ) -> tuple[list[Ban], list[Ban]]:
        """The bans to add, and those to delete. No value is among both. A proxy hides the port."""
        with self._lock:
            if (blocked := newest()) is not self._blocked:  # in here, so it never goes back
                is_news = self._blocked or not (self._is_first_run and is_startup)
                self._follow(bans_in(blocked), now, now if is_news else -math.inf)
                self._blocked = blocked
            elif now > self._heard_by:
                self._save(self._told, now)
            last, since = self._note_call(caller, port, is_startup, now)
            due = [
                told
                for told in self._told.values()
                if last is None
                or told.has_changed(since, now)
                or told.has_its_turn(last - OVERLAP, now)
            ]
        new = [told.ban for told in due if not (told.is_lifted or told.ban.is_over(now))]
        return new, [replace(told.ban, until=0) for told in due if told.is_lifted]

    def _note_call(
        self, caller: Hashable, port: int, is_startup: bool, now: float
    ) -> tuple[float | None, float]:
        """The last call, or None if it needs everything, and from when it needs the changes."""
        last, own = self._calls.pop(caller, None), self._calls.pop((caller, port), -math.inf)
        if is_startup or last is None:
            self._single.discard(caller)
            if is_startup and last is None and self._is_first_run:
                self._single.add(caller)
        self._calls |= {caller: now, (caller, port): now}
        while len(self._calls) > _MOST_CALLERS:
            self._calls.pop(oldest := next(iter(self._calls)))
            self._single.discard(oldest)
        if is_startup or last is None:
            return None, -math.inf
        if port and own >= now - OVERLAP:
            return own, own - OVERLAP
        return last, last - (OVERLAP if caller in self._single else SLOWEST)

    def _follow(self, bans: list[Ban], now: float, changed: float) -> None:
        before, after = self._told, {}
        if not self._blocked:  # what was news when this server ended, or ran out since, is news now
            for told in before.values():
                if told.changed == math.inf or (
                    not told.is_lifted and any(end <= now for end in told.former_ends)
                ):
                    told.changed = now
        for ban in bans:
            old = before.get(ban.value)
            if old and not old.is_lifted and old.ban == ban:
                after[ban.value] = old
            else:
                after[ban.value] = _Told(ban, changed, former_ends=old.ends(now) if old else ())
        for value, old in before.items():
            if value not in after and not old.is_lifted:
                after[value] = replace(old, changed=now, is_lifted=True)
            elif value not in after and old.changed > now - LIFTINGS_KEPT:
                after[value] = old
        if after != before or self._unsaved.text or not self._blocked:
            self._save(after, now)
        self._told = after

    def _save(self, told: dict[str, _Told], now: float) -> None:
        rows, self._heard_by = [], math.inf
        for value, each in told.items():
            lifted = each.changed if each.is_lifted else None
            is_news = each.has_changed(now - SLOWEST, now)
            ban = each.ban
            rows.append((value, ban.scenario, lifted, each.ends(now), ban.until, is_news, ban.type))
            if is_news:
                self._heard_by = now + SLOWEST
        try:
            data = json.dumps({"format": FORMAT, "told": rows}).encode()
            LocalStorage(self._file.parent, 0o600).write(self._file.name, data)
            self._unsaved.set(None)
        except OSError as error:
            self._unsaved.set(
                f"cannot write {self._file}: {error.strerror}; after a restart, bouncers may miss"
                " the end of a ban. Set XDG_STATE_HOME to a folder that can be written"
            )


def _load(file: Path) -> tuple[dict[str, _Told], bool]:
    """What was told, and whether no bouncer has ever called. News has changed at infinity."""
    try:
        stored, told = json.loads(file.read_bytes()), {}
        if stored["format"] > FORMAT:
            raise ValueError("it is from a later release")
        for value, scenario, lifted, ends, *rest in stored["told"]:
            until, is_news, *kind = rest or (None, True)
            changed = math.inf if is_news else lifted or -math.inf
            told[value] = _Told(
                Ban(value, scenario, until, *kind), changed, lifted is not None, ends
            )
        return told, False
    except FileNotFoundError:
        return {}, True
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        log.warning("cannot use %s (%s); restart the bouncers", file, error)
        return {}, False
