"""Each POST in some requests, with what its client did next."""

import bisect
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.rules.fields import Fields
from fraud_ip.rules.language.forms import NEXT_PAGE
from fraud_ip.rules.language.parsing import parse_rules

COLUMNS = ("client", "event_time", "method", "path", "status", "bytes_sent", "user_agent")
REDIRECTS, REFUSALS = frozenset([302, 303]), frozenset([400, 401, 402, 403, 409, 422, 429])
#: Seconds without another attempt that end a client's run of them.
_PAUSE = 600
_ID = re.compile(r"(?<=/)(\d+|[0-9a-f-]{16,})(?=/|$)")
#: The parameters by which one script tells its jobs apart.
_JOB = re.compile(
    r"(.*[_-])?(action|act|ajax|route|r|q|do|op|cmd|task|mode|page|view|title|controller|module|m|a)"
)
_WORD = re.compile(r"[^\W\d][\w/.:-]{0,60}|/[\w/.:-]{0,60}")


class Route(NamedTuple):
    """A normalized path with `*` for each id, and the parameters that name a job."""

    path: str
    parameters: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.path}?{'&'.join(self.parameters)}".removesuffix("?")


class Attempt(NamedTuple):
    client: str
    time: float
    status: int
    size: int
    #: The path of the page that the client was served right after it, as `Route` has it.
    next_page: str | None
    #: The status of the one before it in its run, and whether it is the run's last.
    follows: int | None
    is_last: bool
    #: Whether the client is served any other path; and one that is new to it, soon after this.
    is_visitor: bool
    goes_on: bool

    @property
    def is_accepted(self) -> bool:
        return self.status not in REFUSALS


class _Request(NamedTuple):
    time: float
    is_post: bool
    route: Route
    status: int
    size: int


def attempts_in(requests: pa.Table) -> dict[Route, list[Attempt]]:
    """Any 2xx counts as 200. Other answers than a form gives, such as 404 or 301, do not count."""
    found: dict[Route, list[Attempt]] = defaultdict(list)
    for client, own in _by_client(requests):
        for route, attempt in _attempts(client, own):
            found[route].append(attempt)
    return found


def _by_client(requests: pa.Table) -> Iterator[tuple[str, list[_Request]]]:
    """Of those that post, without assets. Browsers behind one address are told apart."""
    rows = requests.select(COLUMNS).filter(pc.is_valid(requests["event_time"]))
    posters = rows["client"].filter(pc.equal(rows["method"], "POST")).drop_null().unique()
    rows = rows.filter(pc.is_in(rows["client"], posters))
    if not len(rows):
        return
    rows = rows.sort_by([(name, "ascending") for name in ("client", "user_agent", "event_time")])
    fields = Fields(rows.append_column("has_user_agent", pa.repeat(True, len(rows))), {})
    chosen = "{count: 1, path: '/*', status: [2xx, 302-304, 4xx], not: web.asset}"
    rules = parse_rules(f"packs: [web]\nthresholds: {{chosen: {chosen}}}", "the pack")
    kept = np.flatnonzero(rules.thresholds[-1].filter.mask(fields))
    texts = (fields.text(name, True, kept).to_pylist() for name in ("path", "query"))
    columns = (rows[name].take(kept) for name in ("client", "user_agent", "method", "status"))
    times = rows["event_time"].take(kept).cast(pa.int64()).to_numpy() / 1e6
    sizes = rows["bytes_sent"].take(kept).fill_null(0).to_pylist()
    route_of = functools.cache(_route)
    lines = zip(*(column.to_pylist() for column in columns), times, sizes, *texts, strict=True)
    for (client, _), own in itertools.groupby(lines, key=lambda line: line[:2]):
        yield (
            client,
            [
                _Request(
                    time, method == "POST", route_of(*target), 200 if code < 300 else code, size
                )
                for _, _, method, code, time, size, *target in own
            ],
        )


def _route(path: str, query: str | None) -> Route:
    pairs = parse_qsl(query or "")
    jobs = {f"{name}={job}" for name, job in pairs if _JOB.fullmatch(name) and _WORD.fullmatch(job)}
    return Route(_ID.sub("*", path.replace("*", "%")), tuple(sorted(jobs)))


def _attempts(client: str, requests: Sequence[_Request]) -> Iterator[tuple[Route, Attempt]]:
    pages = [n for n, each in enumerate(requests) if not each.is_post and each.status in (200, 304)]
    news = sorted({requests[n].route: n for n in reversed(pages)}.values())
    paths = {requests[n].route.path for n in pages}
    posts: dict[Route, list[int]] = defaultdict(list)
    for n, each in enumerate(requests):
        if each.is_post and each.status in {200, *REDIRECTS, *REFUSALS}:
            posts[each.route].append(n)

    def first_after(place: int, among: list[int], seconds: float) -> _Request | None:
        if (at := bisect.bisect(among, place)) == len(among):
            return None
        following = requests[among[at]]
        return following if following.time - requests[place].time <= seconds else None

    for route, places in posts.items():
        for number, place in enumerate(places):
            own, page = requests[place], first_after(place, pages, NEXT_PAGE)
            former = requests[places[number - 1]] if number else None
            yield (
                route,
                Attempt(
                    *(client, own.time, own.status, own.size),
                    next_page=page.route.path if page else None,
                    follows=former.status if former and own.time - former.time <= _PAUSE else None,
                    is_last=first_after(place, places, _PAUSE) is None,
                    is_visitor=len(paths) > (route.path in paths),
                    goes_on=first_after(place, news, _PAUSE) is not None,
                ),
            )
