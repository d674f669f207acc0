"""Blocked networks as single addresses, for the bouncers that take no ranges.

Small networks are spelled out. Of the others, such as the /64 of an IPv6 offender, only the
addresses that have visited can be named. The ranges stay too, for a release that does take them.
"""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime, timedelta, timezone
from ipaddress import ip_network

import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.enforce.export.blocked import Blocked
from fraud_ip.errors import FraudIpError
from fraud_ip.query.engine import Engine
from fraud_ip.tables import layout
from fraud_ip.tables.period import Period

#: How each is known by its User-Agent, and how many addresses may be spelled out for it. Traefik's
#: plug-in looks a visitor up by the text of its address; older releases have Go's own User-Agent.
#: The firewall bouncer takes a range's first address with nftables, and with ipset has little room.
KINDS = {
    "traefik": (re.compile("(?i)traefik|^Go-http-client/"), 2**16 + 2**12),
    "firewall": (re.compile("^crowdsec-firewall-bouncer"), 2**10),
}
_VISITED_WITHIN, _MOST_VISITORS = timedelta(days=1), 1024
#: A bouncer waits this long for the query, and else gets its answer at the next call.
_PATIENCE_SECONDS = 2
#: After a query that is not quick, there is none for some times as long as it took.
_QUICK_SECONDS, _REST = 0.5, 5


def kind_of(user_agent: str) -> str | None:
    return next((kind for kind, (sign, _) in KINDS.items() if sign.search(user_agent)), None)


class Addresses:
    def __init__(self, kind: str, engine: Callable[[], AbstractContextManager[Engine]]) -> None:
        self._room, self._engine, self._fault = KINDS[kind][1], engine, OngoingWarning()
        self._asking, self._next_query = threading.Lock(), 0.0
        self._visitors: dict[str, str] = {}
        self._made: tuple[Blocked, dict[str, str], Blocked] | None = None

    def look_for_visitors(self, blocked: Blocked) -> None:
        wide = self._networks(blocked)[1]
        if wide and time.monotonic() >= self._next_query and self._asking.acquire(blocking=False):
            query = threading.Thread(target=self._query, args=[blocked, wide], daemon=True)
            query.start()
            query.join(_PATIENCE_SECONDS)

    def added_to(self, blocked: Blocked) -> Blocked:
        """The same object for as long as nothing changes."""
        visitors = self._visitors
        if not (self._made and self._made[0] is blocked and self._made[1] == visitors):
            small, wide = self._networks(blocked)
            owners = {str(address): each for each in small for address in ip_network(each)}
            owners |= _owners(blocked, wide, pa.array(list(visitors), pa.string()))
            names = blocked.entries["client"].combine_chunks()
            places = pc.index_in(pa.array(list(owners.values()), pa.string()), names)
            rows = blocked.entries.take(places).set_column(
                0, blocked.entries.field(0), pa.array(list(owners), pa.string())
            )
            whole = Blocked(blocked.listed, pa.concat_tables([blocked.entries, rows]))
            self._made = blocked, visitors, whole
        return self._made[2]

    def _networks(self, blocked: Blocked) -> tuple[list[str], set[str]]:
        """Those that are spelled out, the smallest first while there is room, and the others."""
        listed, small, room = blocked.listed, [], self._room
        sizes = {
            each: 2 ** (bits - int(each.partition("/")[2]))
            for bits, family in ((32, listed.ipv4), (128, listed.ipv6))
            for each in family
            if "/" in each
        }
        for network in sorted(sizes, key=sizes.__getitem__):
            if (room := room - sizes[network]) >= 0:
                small.append(network)
        return small, sizes.keys() - small

    def _query(self, blocked: Blocked, wide: set[str]) -> None:
        """A visitor stays known while it is blocked: behind a firewall, it leaves no more lines."""
        began, period = time.monotonic(), Period(datetime.now(timezone.utc) - _VISITED_WITHIN)
        like = "%:%" if all(":" in each for each in wide) else "%"
        try:
            with self._engine() as engine:
                rows = f"{engine.source(layout.REQUESTS, period)} WHERE client LIKE '{like}'"
                sql = f"SELECT client FROM {rows} GROUP BY client ORDER BY max(event_time) DESC"
                newest = engine.table(sql, period)["client"].cast(pa.string()).combine_chunks()
            known = pa.concat_arrays([newest, pa.array(list(self._visitors), pa.string())])
            self._visitors = _owners(blocked, wide, known)
            self._fault.set(None)
        except (FraudIpError, OSError) as error:
            self._fault.set(f"some bouncers hear of no new address of a blocked network: {error}")
        finally:
            if (took := time.monotonic() - began) > _QUICK_SECONDS:
                self._next_query = time.monotonic() + took * _REST
            self._asking.release()


def _owners(blocked: Blocked, networks: set[str], clients: pa.StringArray) -> dict[str, str]:
    """The first clients of each of some blocked networks, each with its network."""
    covering = blocked.covering(clients)
    is_inside = pc.is_in(covering, pa.array(list(networks), pa.string()))
    pairs = zip(*(each.filter(is_inside).to_pylist() for each in (clients, covering)), strict=True)
    found, counts = {}, Counter[str]()
    for client, network in dict(pairs).items():
        counts[network] += 1
        if counts[network] <= _MOST_VISITORS:
            found[client] = network
    return found
