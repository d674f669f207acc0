"""The period and the host that a page is about. Both are in its address, and in its links."""

from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, Query

from fraud_ip.base import values
from fraud_ip.errors import UsageError
from fraud_ip.query.conditions import EVERY_ROW, OFFENDER, Where, host_is
from fraud_ip.query.engine import Engine
from fraud_ip.tables import layout
from fraud_ip.tables.period import ALL_TIME, Period
from fraud_ip.web.console import TheConsole

ALL, _RECENT = "all", "24h"


@dataclass(frozen=True)
class Scope:
    """The texts are as they were given. `choice` is `since`, or what stands in for it."""

    since: str = ""
    until: str = ""
    host: str = ""
    period: Period = ALL_TIME
    choice: str = ALL

    @property
    def requests(self) -> Where:
        return host_is(self.host)

    def offenders(self, engine: Engine) -> Where:
        """An offence has no host, so this takes those whose client visited the host."""
        if not self.host:
            return EVERY_ROW
        own, rows = self.requests, engine.source(layout.REQUESTS, self.period)
        visitors = f"SELECT {OFFENDER} FROM {rows} WHERE {own.sql}"
        return Where(f"{OFFENDER} IN ({visitors})", own.values)

    def link(self, path: str, /, **changes: Any) -> str:
        """An address with this very scope, whatever that page's default. None takes a part out."""
        given = {"since": self.since or self.choice, "until": self.until, "host": self.host}
        kept = {name: value for name, value in (given | changes).items() if value not in (None, "")}
        return f"{path}?{urlencode(kept, safe=':/*')}" if kept else path

    def visit(self, path: str, /, **changes: Any) -> str:
        """The same with only what was given, for a link that stands for no figure."""
        return self.link(path, **{"since": self.since} | changes)

    def zoom(self, path: str, /, **kept: Any) -> Any:
        """For a chart: gives the address of a bucket's part of the period, from its epoch ends."""

        def link(*ends: int) -> str:
            bucket = Period(*(datetime.fromtimestamp(end, timezone.utc) for end in ends))
            part = self.period.within(bucket)
            since, until = (
                end and end.replace(tzinfo=None).isoformat() for end in (part.since, part.until)
            )
            return self.link(path, **kept, since=since, until=until)

        return link


_Since = Query(
    max_length=40,
    description="A UTC time, a duration back from now such as `24h`, or `all`. By default `24h`"
    " if that has requests, and else `all`; for a client and for overrides, `all`.",
)
_Until = Query(max_length=40, description="The same. This moment is not part of the period.")
_Host = Query(
    max_length=600,
    description="Only this site's requests, and its visitors' offences. `*` is any text.",
)


async def _whole(
    since: Annotated[str, _Since] = "",
    until: Annotated[str, _Until] = "",
    host: Annotated[str, _Host] = "",
) -> Scope:
    since, until = since.strip(), until.strip()
    period = Period(_limit("since", since), _limit("until", until))
    return Scope(since, until, host.strip(), period, "" if until else since or ALL)


WholeScope = Annotated[Scope, Depends(_whole)]


def _recent(console: TheConsole, scope: WholeScope) -> Scope:
    """Somebody who has scanned last month's log should not be shown an empty day.

    Nor that log's lines with no readable time, which are filed under the day of the scan.
    """
    day = Period(_limit("since", _RECENT))
    if scope.since or scope.until or not console.pool.extent(day):
        return scope
    with console.engine() as engine:
        sql = f"SELECT 1 FROM {engine.source(layout.REQUESTS, day)} WHERE `time` = event_time"
        is_alive = len(engine.table(f"{sql} LIMIT 1", day))
    return replace(scope, period=day, choice=_RECENT) if is_alive else scope


RecentScope = Annotated[Scope, Depends(_recent)]


def _limit(name: str, text: str) -> datetime | None:
    try:
        if text.lower() in ("", ALL):
            return None
        moment = values.moment(text)
        return moment if "." in text else moment.replace(microsecond=0)  # for bars' addresses
    except ValueError:
        raise UsageError(
            f"{name} is a time such as 2024-03-05T10:00, or a duration such as 24h; not {text!r}"
        ) from None
