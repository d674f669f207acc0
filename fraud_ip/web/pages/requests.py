"""Requests: filter, page through, download."""

import io
from typing import Annotated, Any

import pyarrow as pa
from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from fraud_ip.base.cells import write_csv
from fraud_ip.errors import UsageError
from fraud_ip.query.conditions import EVERY_ROW, Where
from fraud_ip.query.engine import Engine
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

GivenFilters = Annotated[Filters, Depends(given_filters)]


class Requests(models.Scoped):
    total: int
    requests: list[models.Request]
    next: str | None = Field(description="Give it as `before` for the next page")


@router.get("/api/requests")
def requests(
    console: TheConsole,
    scope: RecentScope,
    filters: GivenFilters,
    before: Annotated[str, Query(pattern=r"^(-?\d{1,18}(\.\d{1,18}){2}\..{1,100})?$")] = "",
    limit: Limit = ON_A_PAGE,
) -> Requests:
    """The requests that pass every filter, the newest first."""
    where = scope.requests & filters.where()
    with console.engine() as engine:
        (total,) = _count(engine, scope.period, where, "count(*)")
        found = _page(engine, scope.period, where & _after(before), limit + 1) if total else []
    more = found[limit - 1]["place"] if len(found) > limit else None
    return Requests(**models.echo(scope), total=total, requests=found[:limit], next=more)


@router.get(
    "/api/requests.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
def requests_csv(console: TheConsole, scope: RecentScope, filters: GivenFilters) -> Response:
    """The same as CSV. More than 100,000 are refused, so a file is never a part of the answer."""
    where, text = scope.requests & filters.where(), io.StringIO()
    with console.engine() as engine:
        count, size = _count(engine, scope.period, where, "count(*)", f"sum({_LENGTH})")
        if count > MOST_CSV_ROWS or (size or 0) > _MOST_CSV_BYTES:
            raise UsageError(
                f"{count:,} requests match, and a download may have {MOST_CSV_ROWS:,}, in"
                f" {_MOST_CSV_BYTES >> 20} MiB; narrow it down, or use `fraud-ip query`"
            )
        table = _newest(engine, scope.period, where, 2 * MOST_CSV_ROWS)  # some may have come since
    write_csv(text, _FIELDS, rows(table.select(_FIELDS).to_batches()))
    headers = {"Content-Disposition": 'attachment; filename="requests.csv"'}
    content = text.getvalue().encode("utf-8-sig")  # without the BOM, Excel assumes a code page
    return Response(content, headers=headers, media_type="text/csv")


@router.get("/requests", **PAGE)
def requests_page(
    request: Request,
    scope: RecentScope,
    filters: GivenFilters,
    answer: Annotated[Requests, Depends(requests)],
) -> Response:
    return render(
        request,
        "requests.html",
        scope=scope,
        answer=answer,
        given=filters.given(),
        most=MOST_CSV_ROWS,
    )


def whole_rows(engine: Engine, period: Period, where: Where, newest: pa.Table) -> list[Any]:
    """The newest requests, given their offsets, of which each file knows its range."""
    if not (offsets := ", ".join(map(str, newest["source_offset"].to_pylist()))):
        return []
    where &= Where(f"source_offset IN ({offsets})")
    return list(_newest(engine, period, where, len(newest)).to_pylist())


def _page(engine: Engine, period: Period, where: Where, most: int) -> list[Any]:
    """Sorting two columns and then fetching a few rows is much quicker than sorting all."""
    sql = f"SELECT source_offset FROM {_rows(engine, period, where)}"
    sql += f" ORDER BY `time` DESC, source_offset DESC LIMIT {most}"
    return whole_rows(engine, period, where, engine.table(sql, period, where.values))


def _newest(engine: Engine, period: Period, where: Where, most: int) -> pa.Table:
    """With each one's `place`."""
    columns = ", ".join(f"`{name}`" for name in dict.fromkeys([*_FIELDS, *_PLACE[1:]]))
    order = ", ".join(f"{key} DESC" for key in ("`time`", *_PLACE[1:]))
    place = ", ".join(f"CAST({key} AS STRING)" for key in _PLACE)
    first = f"SELECT {columns} FROM {_rows(engine, period, where)} ORDER BY {order} LIMIT {most}"
    sql = f"SELECT *, concat_ws('.', {place}) AS place FROM ({first}) AS chosen ORDER BY {order}"
    return engine.table(sql, period, where.values)


def _rows(engine: Engine, period: Period, where: Where) -> str:
    return f"{engine.source(layout.REQUESTS, period)} WHERE {where.sql}"


def _count(engine: Engine, period: Period, where: Where, *sums: str) -> list[int]:
    sql = f"SELECT {', '.join(sums)} FROM {_rows(engine, period, where)}"
    return [column[0].as_py() for column in engine.table(sql, period, where.values).columns]


def _after(place: str) -> Where:
    if not place:
        return EVERY_ROW
    *numbers, source = place.split(".", 3)
    where = Where.of(f"{_PLACE[-1]} < ?", source)
    for key, number in reversed(list(zip(_PLACE, map(int, numbers), strict=False))):
        where = Where.of(f"{key} < ?", number) | (Where.of(f"{key} = ?", number) & where)
    return where
