"""Requests: filter, page through, download."""

import io
from datetime import timedelta
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from fraud_ip.base.cells import write_csv
from fraud_ip.errors import UsageError
from fraud_ip.query.conditions import EVERY_ROW, Where
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures.timeline import Count, leading
from fraud_ip.query.figures.traffic import TrafficQuery, grain_of, narrowed
from fraud_ip.query.rows import rows
from fraud_ip.tables import layout
from fraud_ip.tables.period import Period
from fraud_ip.web import models
from fraud_ip.web.console import TheConsole
from fraud_ip.web.pages.filters import Filters, given_filters
from fraud_ip.web.paging import ON_A_PAGE, Limit
from fraud_ip.web.rendering import PAGE, render
from fraud_ip.web.scope import RecentScope

router = APIRouter()

MOST_CSV_ROWS, _MOST_CSV_BYTES = 100_000, 256 * 2**20
_FIELDS = list(models.Request.model_fields)
_LENGTH = "length(concat_ws('', host, user_name, path, referrer, user_agent))"
#: No two rows have the same, so a page can begin where the last one ended while rows arrive.
_PLACE = ("unix_micros(`time`)", "source_offset", "source_partition", "source_id")

Place = Annotated[str, Query(pattern=r"^(-?\d{1,18}(\.\d{1,18}){2}\..{1,100})?$")]
GivenFilters = Annotated[Filters, Depends(given_filters)]


class Requests(models.Scoped):
    total: int
    requests: list[models.Request]
    next: str | None = Field(description="Give it as `before` for the next page")
    previous: str | None = Field(description="Give it as `after` for the page of newer ones")


@router.get("/api/requests")
def requests(
    console: TheConsole,
    scope: RecentScope,
    filters: GivenFilters,
    before: Place = "",
    after: Place = "",
    limit: Limit = ON_A_PAGE,
) -> Requests:
    """The requests that pass every filter, the newest first."""
    period, place, order = scope.period, after or before, "ASC" if after else "DESC"
    with console.engine() as engine:
        where, found = scope.requests & filters.where(engine, period), []
        counts = TrafficQuery(engine, layout.REQUESTS, where).counts(period, grain_of(period))
        if near := _near(counts, place, order, limit + 1):
            found = _page(
                engine, narrowed(period, near), where & _past(place, order), order, limit + 1
            )
    has_more, found = len(found) > limit, found[:limit][:: -1 if after else 1]
    has_newer, has_older = (has_more, True) if after else (bool(before), has_more)
    return Requests(
        **models.echo(scope),
        total=sum(count.records for count in counts),
        requests=found,
        next=found[-1]["place"] if found and has_older else None,
        previous=found[0]["place"] if found and has_newer else None,
    )


@router.get(
    "/api/requests.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
def requests_csv(console: TheConsole, scope: RecentScope, filters: GivenFilters) -> Response:
    """The same as CSV. More than 100,000 are refused, so a file is never a part of the answer."""
    period, text = scope.period, io.StringIO()
    with console.engine() as engine:
        where = scope.requests & filters.where(engine, period)
        sql = f"SELECT count(*), sum({_LENGTH}) FROM {_rows(engine, period, where)}"
        count, size = (each[0].as_py() for each in engine.table(sql, period, where.values).columns)
        if count > MOST_CSV_ROWS or (size or 0) > _MOST_CSV_BYTES:
            raise UsageError(
                f"{count:,} requests match, and a download may have {MOST_CSV_ROWS:,}, in"
                f" {_MOST_CSV_BYTES >> 20} MiB; narrow it down, or use `fraud-ip query`"
            )
        table = _sorted(
            engine, period, where, "DESC", 2 * MOST_CSV_ROWS
        )  # some may have come since
    write_csv(text, _FIELDS, rows(table.select(_FIELDS).to_batches()))
    headers = {"Content-Disposition": 'attachment; filename="requests.csv"'}
    content = text.getvalue().encode("utf-8-sig")  # without the BOM, Excel assumes a code page
    return Response(content, headers=headers, media_type="text/csv")


@router.get("/requests", **PAGE)
def requests_page(
    request: Request,
    console: TheConsole,
    scope: RecentScope,
    filters: GivenFilters,
    before: Place = "",
    after: Place = "",
    limit: Limit = ON_A_PAGE,
) -> Response:
    problems = filters.problems()
    answer = None if problems else requests(console, scope, filters, before, after, limit)
    values = {"answer": answer, "given": filters.given(), "problems": problems}
    status = 400 if problems else 200
    return render(request, "requests.html", status, scope=scope, most=MOST_CSV_ROWS, **values)


def whole_rows(
    engine: Engine, period: Period, where: Where, first: pa.Table, order: str = "DESC"
) -> list[Any]:
    """The first requests in that order, given their times and offsets, which narrow the search."""
    if not (offsets := ", ".join(map(str, first["source_offset"].to_pylist()))):
        return []
    earliest, latest = map(models.in_utc, pc.min_max(first["time"]).as_py().values())
    period = period.within(Period(earliest, latest + timedelta(seconds=1)))
    where &= Where(f"source_offset IN ({offsets})")
    return list(_sorted(engine, period, where, order, len(first)).to_pylist())


def _near(counts: list[Count], place: str, order: str, most: int) -> list[Count]:
    """The counts that hold the next so many requests past a place."""
    ordered = sorted(counts, key=lambda count: count.first, reverse=order == "DESC")
    if not place:
        return leading(ordered, most)
    second = int(place.partition(".")[0]) // 1_000_000
    past = [c for c in ordered if (c.last < second if order == "DESC" else c.first > second)]
    return [c for c in ordered if c.first <= second <= c.last] + leading(past, most)


def _page(engine: Engine, period: Period, where: Where, order: str, most: int) -> list[Any]:
    """Sorting two columns and then fetching a few rows is much quicker than sorting all."""
    sql = f"SELECT `time`, source_offset FROM {_rows(engine, period, where)}"
    sql += f" ORDER BY `time` {order}, source_offset {order} LIMIT {most}"
    return whole_rows(engine, period, where, engine.table(sql, period, where.values), order)


def _sorted(engine: Engine, period: Period, where: Where, order: str, most: int) -> pa.Table:
    """With each one's `place`."""
    columns = ", ".join(f"`{name}`" for name in dict.fromkeys([*_FIELDS, *_PLACE[1:]]))
    keys = ", ".join(f"{key} {order}" for key in ("`time`", *_PLACE[1:]))
    place = ", ".join(f"CAST({key} AS STRING)" for key in _PLACE)
    first = f"SELECT {columns} FROM {_rows(engine, period, where)} ORDER BY {keys} LIMIT {most}"
    sql = f"SELECT *, concat_ws('.', {place}) AS place FROM ({first}) AS chosen ORDER BY {keys}"
    return engine.table(sql, period, where.values)


def _rows(engine: Engine, period: Period, where: Where) -> str:
    return f"{engine.source(layout.REQUESTS, period)} WHERE {where.sql}"


def _past(place: str, order: str) -> Where:
    if not place:
        return EVERY_ROW
    (*numbers, source), sign = place.split(".", 3), "<" if order == "DESC" else ">"
    where = Where.of(f"{_PLACE[-1]} {sign} ?", source)
    for key, number in reversed(list(zip(_PLACE, map(int, numbers), strict=False))):
        where = Where.of(f"{key} {sign} ?", number) | (Where.of(f"{key} = ?", number) & where)
    return where
