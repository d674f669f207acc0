"""What the trials' lines say and who offends in them, worked out with none of the product's code.

It knows only the keys that the trials' thresholds use. A test holds it equal to the full reference
of the thresholds' tests, whose time grows with the square of a group's requests.
"""

import functools
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from trials.traffic import BLOCKED, LIST, THRESHOLDS, TIME_FORMAT

_LINE = re.compile(r'(\S+) - - \[(.+)\] "(\S+) (\S+) (\S+)" (\d+) (\d+) "-" "(.*)"')


class Request(NamedTuple):
    """Named as the columns of `requests`."""

    client: str
    event_time: datetime
    method: str
    path: str
    protocol: str
    status: int
    bytes_sent: int
    user_agent: str
    is_fraud: bool
    list_name: str | None


class Offence(NamedTuple):
    """Named as the columns of `offenders`."""

    rule: str
    client: str
    group_key: str
    event_time: datetime
    expires_at: datetime


def read(line: bytes) -> Request | None:
    if not (found := _LINE.fullmatch(line.decode(errors="replace"))):
        return None
    client, when, method, path, protocol, status, size, agent = found.groups()
    verdict = (True, LIST) if client.startswith(BLOCKED) else (False, None)
    return Request(
        client, _time(when), method, path, protocol, int(status), int(size), agent, *verdict
    )


def offences(requests: Iterable[Request]) -> Iterator[Offence]:
    """No two counted requests of a group may have the same time."""
    in_order = sorted(requests, key=lambda request: request.event_time)
    for rule, keys in THRESHOLDS.items():
        yield from _against(rule, keys, (each for each in in_order if _passes(each, keys)))


def _against(rule: str, keys: Mapping[str, Any], counted: Iterable[Request]) -> Iterator[Offence]:
    within, expires = timedelta(seconds=keys["within"]), timedelta(seconds=keys["expires"])
    is_shared = keys.get("per") == ["network"]
    windows: dict[str, deque[Request]] = defaultdict(deque)
    expiries: dict[str, datetime] = {}
    for request in counted:
        now, client = request.event_time, request.client
        group = f"{client.rpartition('.')[0]}.0/24" if is_shared else client
        (window := windows[group]).append(request)
        while window[0].event_time <= now - within:
            window.popleft()
        free = [r for r in window if r.event_time >= expiries.get(r.client, r.event_time)]
        if _is_over(list(window) if is_shared else free, keys):
            for offender in {each.client for each in free}:
                expiries[offender] = now + expires
                yield Offence(rule, offender, group, now, now + expires)


def _is_over(window: list[Request], keys: Mapping[str, Any]) -> bool:
    counted = {getattr(each, keys["distinct"]) for each in window} if "distinct" in keys else window
    share = keys.get("share", {"at_least": "0%"})
    passing, least = sum(_passes(each, share) for each in window), int(share["at_least"][:-1])
    return len(counted) >= keys["count"] and 100 * passing >= least * len(window)


def _passes(request: Request, keys: Mapping[str, Any]) -> bool:
    return all(getattr(request, name) == keys[name] for name in ("status", "path") if name in keys)


@functools.lru_cache(1024)
def _time(text: str) -> datetime:
    """Without a zone, as Parquet readers give the tables' times."""
    return datetime.strptime(text, TIME_FORMAT)  # noqa: DTZ007
