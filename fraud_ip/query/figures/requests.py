"""The figures on a period's requests, asked of an engine. `counted.py` has a quicker way."""

from collections.abc import Sequence

from fraud_ip.query.conditions import EVERY_ROW, OFFENDER, Where, client_in, host_is
from fraud_ip.query.engine import Engine
from fraud_ip.query.figures.rankings import Kind, Ranked, Ranking, rank
from fraud_ip.query.figures.timeline import Count, Timeline
from fraud_ip.query.figures.traffic import Traffic
from fraud_ip.tables import layout
from fraud_ip.tables.period import Period

KINDS: Sequence[Kind] = ("client", "network", "country", "path")
MOST_HOSTS = 100


class RequestFigures:
    """Of one host, or of all. A suspect is flagged, or is one of the period's offenders."""

    def __init__(self, engine: Engine, period: Period, host: str) -> None:
        self._engine, self._period, self._where = engine, period, host_is(host)
        rows = engine.source(layout.OFFENDERS, period)
        self._offenders = f"SELECT {OFFENDER} FROM {rows}"
        self._is_offending = f"{OFFENDER} IN ({self._offenders})"

    def over_time(self) -> tuple[list[Count], Timeline | None]:
        traffic = Traffic(self._engine, layout.REQUESTS, self._where, self._is_offending)
        return traffic.over_time(self._period)

    def timeline(self, target: str) -> tuple[list[Count], Timeline | None]:
        """Of a canonical client or network. It marks no offenders."""
        where = self._where & client_in(target)
        return Traffic(self._engine, layout.REQUESTS, where).over_time(self._period)

    def busiest(self, network: str, but: str) -> Ranking:
        """The clients in a network, but for one."""
        where = self._where & client_in(network) & Where.of("client <> ?", but)
        return rank(self._engine, layout.REQUESTS, self._period, ["client"], where)["client"]

    def top(self, of_suspects: bool) -> dict[str, Sequence[Ranked]]:
        whose = Where(f"is_fraud OR {self._is_offending}") if of_suspects else EVERY_ROW
        ranked = rank(self._engine, layout.REQUESTS, self._period, KINDS, self._where & whose)
        return {kind: ranking.top for kind, ranking in ranked.items()}

    def hosts(self) -> list[str]:
        """The busiest, whichever is chosen."""
        sql = f"""SELECT host FROM {self._engine.source(layout.REQUESTS, self._period)}
        WHERE length(host) < 256 GROUP BY host ORDER BY count(*) DESC, host LIMIT {MOST_HOSTS}"""
        return list(self._engine.table(sql, self._period)["host"].to_pylist())
