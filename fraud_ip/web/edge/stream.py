"""What each bouncer has yet to be told.

The protocol has no cursor and no receipt, and bouncers that share a key may look alike. But hearing
a decision twice does no harm, so everything here errs that way:

- A caller that starts, or is not known, gets every ban and every lifting.
- Any other gets what changed from `OVERLAP` before its last call, in case that was another bouncer.
- Each ban and lifting is told again once in `CYCLE`, for whoever has missed it even so.

A bouncer must also hear of bans that ended while this server was away. So what was told is stored
before it is told, as JSON: `format` (1), and `told`, a list of value, scenario, the epoch
second of its lifting or null, and the ends that it has had. A failure leaves the former file.
"""

import hashlib
import json
import logging
import math
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fraud_ip.base.paths import state_dir
from fraud_ip.base.standing_warning import StandingWarning
from fraud_ip.storage import LocalStorage
from fraud_ip.web.edge.bans import Ban, bans_in
from fraud_ip.web.live import Blocked

log = logging.getLogger(__name__)

FORMAT = 1
OVERLAP, CYCLE, LIFTINGS_KEPT = 120, 3600, 7 * 86400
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

    def is_due(self, since: float, now: float) -> bool:
        is_its_turn = (since - self._phase) // CYCLE != (now - self._phase) // CYCLE
        has_run_out = any(since <= end <= now for end in self.former_ends)
        return self.changed >= since or has_run_out or is_its_turn

    def ends(self, now: float) -> list[float]:
        """Those that a bouncer may yet come to."""
        return sorted({end for end in (self.ban.until, *self.former_ends) if end and end > now})


def memory_file(output_path: str) -> Path:
    return state_dir() / f"bouncers-{hashlib.sha256(output_path.encode()).hexdigest()[:16]}.json"


class DecisionStream:
    def __init__(self, file: Path) -> None:
        self._file, self._lock, self._unsaved = file, threading.Lock(), StandingWarning()
        self._told = self._load()
        self._blocked: Blocked | None = None
        self._calls: dict[Hashable, float] = {}
        self._first_call = math.inf

    def pull(
        self, newest: Callable[[], Blocked], caller: Hashable, is_startup: bool, now: float
    ) -> tuple[list[Ban], list[Ban]]:
        """The bans to add, and those to delete. No value is among both."""
        with self._lock:
            if (blocked := newest()) is not self._blocked:  # in here, so it never goes back
                self._follow(bans_in(blocked), now)
                self._blocked, self._first_call = blocked, min(self._first_call, now)
            since = self._calls.pop(caller, -math.inf) - OVERLAP
            self._calls[caller] = now
            if len(self._calls) > _MOST_CALLERS:
                del self._calls[next(iter(self._calls))]
            is_whole = is_startup or since <= self._first_call
            due = [told for told in self._told.values() if is_whole or told.is_due(since, now)]
        new = [told.ban for told in due if not (told.is_lifted or told.ban.is_over(now))]
        return new, [replace(told.ban, until=0) for told in due if told.is_lifted]

    def _follow(self, bans: list[Ban], now: float) -> None:
        before, after = self._told, {}
        for ban in bans:
            old = before.get(ban.value)
            if old and not old.is_lifted and old.ban == ban:
                after[ban.value] = old
            else:
                after[ban.value] = _Told(ban, now, former_ends=old.ends(now) if old else ())
        for value, old in before.items():
            if value not in after and not old.is_lifted:
                after[value] = replace(old, changed=now, is_lifted=True)
            elif value not in after and old.changed > now - LIFTINGS_KEPT:
                after[value] = old
        if after != before or self._unsaved.text:
            self._save(after, now)
        self._told = after

    def _save(self, told: dict[str, _Told], now: float) -> None:
        rows = [
            (v, t.ban.scenario, t.changed if t.is_lifted else None, t.ends(now))
            for v, t in told.items()
        ]
        try:
            data = json.dumps({"format": FORMAT, "told": rows}).encode()
            LocalStorage(self._file.parent).write(self._file.name, data)
            self._unsaved.set(None)
        except OSError as error:
            self._unsaved.set(
                f"cannot write {self._file}: {error.strerror}; after a restart, bouncers may miss"
                " the end of a ban. Set XDG_STATE_HOME to a folder that can be written"
            )

    def _load(self) -> dict[str, _Told]:
        try:
            stored = json.loads(self._file.read_bytes())
            if stored["format"] > FORMAT:
                raise ValueError("it is from a later release")
            return {
                value: _Told(Ban(value, scenario), lifted or 0, lifted is not None, ends)
                for value, scenario, lifted, ends in stored["told"]
            }
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            log.warning("cannot use %s (%s); restart the bouncers", self._file, error)
            return {}
