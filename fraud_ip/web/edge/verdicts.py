"""What to do with one request, answered from memory, for the gate and for `/v1/check`."""

import asyncio
import functools
import posixpath
import re
import time
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.enforce.decisions.decider import Decision
from fraud_ip.rules.filters import Text
from fraud_ip.web.console import Console
from fraud_ip.web.live import Current

#: A lookup of the user's own may change its mind with no new version.
_REMEMBERED_SECONDS, _MOST_REMEMBERED = 10, 100_000
#: A visitor waits for it.
_LOOKUP_SECONDS = 0.5


class Ruling(NamedTuple):
    action: str
    reasons: list[str]
    #: Whether a challenge for everyone passes it by.
    is_spared: bool = False


class Rulings:
    """For one event loop."""

    def __init__(self, console: Console) -> None:
        self._console, self._known, self._since = console, dict[str, Ruling](), 0.0
        self._current = console.live.current

    async def on(self, client: str, target: str, opens_a_page: bool) -> Ruling:
        """On a canonical client that asks for a target, if that is known."""
        own = await self._on_client(client)
        if own.action != "allow" or own.is_spared:
            return own
        rows = self._current.decider.for_everyone
        for row in rows.to_pylist() if len(rows) else ():
            if bool(target) and _covers(row["path"], target) if row["path"] else opens_a_page:
                why = f"challenge for everyone by {row['author']} ({row['reason']})"
                return Ruling("challenge", [why])
        return own

    async def _on_client(self, client: str) -> Ruling:
        console, now = self._console, time.monotonic()
        is_stale = now - self._since > _REMEMBERED_SECONDS or len(self._known) > _MOST_REMEMBERED
        if is_stale or self._current is not console.live.current:
            self._current, self._known, self._since = console.live.current, {}, now
        current, known = self._current, self._known
        if client not in known:
            asked = asyncio.wrap_future(console.askers.submit(_decided, current, client))
            try:
                known[client] = await asyncio.wait_for(asked, _LOOKUP_SECONDS)
                console.lookup_fault.set(None)
            except Exception as error:
                console.lookup_fault.set(f"the lookup failed, so the block list answers: {error!r}")
                return _listed(current, client)
        return known[client]


def _decided(current: Current, client: str) -> Ruling:
    clients, decision = pa.array([client]), current.decider.decide_one(client)
    for one in () if decision.blocked else current.crawlers:
        if one.lookup.match(clients).blocked[0]:
            return Ruling("allow", [f"verified crawler {one.name}"], True)
    return Ruling(decision.action, decision.reasons, decision.is_spared)


def _listed(current: Current, client: str) -> Ruling:
    """Nobody is challenged meanwhile, since an allow list might have spared them."""
    entry, entries = current.blocked.covering(pa.array([client]))[0], current.blocked.entries
    for row in entries.filter(pc.equal(entries["client"], entry)).to_pylist():
        return Ruling("block", Decision(**row).reasons)
    return Ruling("allow", [], True)


@functools.lru_cache(1024)
def _covers(glob: str, target: str) -> bool:
    """In any case and spelling, and with or without a last slash."""
    plain = re.sub(";[^/]*", "", target.partition("?")[0])  # as servlet containers read it
    path = posixpath.normpath("/" + unquote(plain).lower().lstrip("/"))
    matches = Text("path", frozenset([unquote(glob).lower()]))
    return bool(matches(pa.array([path, f"{path.rstrip('/')}/"])).any())
