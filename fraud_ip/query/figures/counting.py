"""What the figures are made of, and how an engine counts it. `in_memory.py` has a quicker way.

tests/query/test_warm.py holds the two equal.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from fraud_ip.query.conditions import HOST, OFFENDER, Where, client_in, host_is
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures.rankings import Kind, Ranking, rank
from fraud_ip.query.figures.traffic import Counting, TrafficQuery
from fraud_ip.tables import layout
from fraud_ip.tables.period import Period


@dataclass(frozen=True)
class ChosenRequests:
    """Some of a period's requests. An empty text leaves none out."""

    host: str = ""
    #: A canonical client or network, and a client in it that is left out.
    target: str = ""
    but: str = ""
    #: A suspect is flagged, or is one of the period's offenders.
    only_suspects: bool = False


class RequestCounter(ABC):
    def __init__(self, engine: Engine, period: Period) -> None:
        self._engine, self.period = engine, period
        self._offenders = f"SELECT {OFFENDER} FROM {engine.source(layout.OFFENDERS, period)}"

    @abstractmethod
    def traffic(self, rows: ChosenRequests, marks_offenders: bool) -> Counting: ...

    @abstractmethod
    def rank(self, rows: ChosenRequests, kinds: Sequence[Kind]) -> dict[str, Ranking]: ...

    @abstractmethod
    def hosts(self, most: int) -> list[str]:
        """The busiest first."""


class SqlCounter(RequestCounter):
    def traffic(self, rows: ChosenRequests, marks_offenders: bool) -> Counting:
        is_offending = self._is_offending if marks_offenders else "false"
        return TrafficQuery(self._engine, layout.REQUESTS, self._where(rows), is_offending).counts

    def rank(self, rows: ChosenRequests, kinds: Sequence[Kind]) -> dict[str, Ranking]:
        return rank(self._engine, layout.REQUESTS, self.period, kinds, self._where(rows))

    def hosts(self, most: int) -> list[str]:
        sql = f"""SELECT host FROM {self._engine.source(layout.REQUESTS, self.period)}
        WHERE {HOST} IS NOT NULL GROUP BY host ORDER BY count(*) DESC, host LIMIT {most}"""
        return list(self._engine.table(sql, self.period)["host"].to_pylist())

    @property
    def _is_offending(self) -> str:
        return f"{OFFENDER} IN ({self._offenders})"

    def _where(self, rows: ChosenRequests) -> Where:
        where = host_is(rows.host)
        if rows.target:
            where &= client_in(rows.target) & Where.of("client <> ?", rows.but)
        return where & Where(f"is_fraud OR {self._is_offending}") if rows.only_suspects else where
