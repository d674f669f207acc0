"""What the figures are made of, and how an engine counts it. `in_memory.py` has a quicker way.

tests/query/test_warm.py holds the two equal.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from fraud_ip.query.conditions import HOST, Where, client_in, host_is
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures.offences import is_suspect, spans
from fraud_ip.query.figures.rankings import Kind, Ranking, rank
from fraud_ip.query.figures.traffic import Counting, TrafficQuery
from fraud_ip.tables import layout
from fraud_ip.tables.period import Period


@dataclass(frozen=True)
class ChosenRequests:
    """Some of a period's requests. An empty text leaves none out."""

    #: As typed.
    host: str = ""
    #: A canonical client or network, and a client in it that is left out.
    target: str = ""
    but: str = ""
    #: A suspect is flagged, or is one of the period's offenders.
    only_suspects: bool = False


class RequestCounter(ABC):
    def __init__(self, engine: Engine, period: Period) -> None:
        self._engine, self.period = engine, period

    @abstractmethod
    def traffic(self, rows: ChosenRequests, marks_offenders: bool) -> Counting: ...

    @abstractmethod
    def rank(self, rows: ChosenRequests, kinds: Sequence[Kind]) -> dict[str, Ranking]: ...

    @abstractmethod
    def hosts(self, most: int) -> list[str]:
        """The busiest first."""

    @abstractmethod
    def clients(self, rows: ChosenRequests) -> Iterator[pa.StringArray]:
        """Each once, in parts."""


class SqlCounter(RequestCounter):
    def traffic(self, rows: ChosenRequests, marks_offenders: bool) -> Counting:
        offences = spans(self._engine, self.period) if marks_offenders else None
        return TrafficQuery(self._engine, layout.REQUESTS, self._where(rows), offences).counts

    def rank(self, rows: ChosenRequests, kinds: Sequence[Kind]) -> dict[str, Ranking]:
        return rank(self._engine, layout.REQUESTS, self.period, kinds, self._where(rows))

    def hosts(self, most: int) -> list[str]:
        sql = f"""SELECT host FROM {self._engine.source(layout.REQUESTS, self.period)}
        WHERE {HOST} IS NOT NULL GROUP BY host ORDER BY count(*) DESC, host LIMIT {most}"""
        return list(self._engine.table(sql, self.period)["host"].to_pylist())

    def clients(self, rows: ChosenRequests) -> Iterator[pa.StringArray]:
        where, source = self._where(rows), self._engine.source(layout.REQUESTS, self.period)
        sql = f"SELECT DISTINCT client FROM {source} WHERE {where.sql}"
        batches = self._engine.stream(sql, self.period, where.values).batches
        return (batch["client"].cast(pa.string()) for batch in batches)

    def _where(self, rows: ChosenRequests) -> Where:
        where = host_is(rows.host)
        if rows.target:
            where &= client_in(rows.target) & Where.of("client <> ?", rows.but)
        return where & is_suspect(self._engine, self.period) if rows.only_suspects else where
