"""The figures on a period's requests, each defined once by what a `RequestCounter` can count."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from fraud_ip.query.figures.counting import ChosenRequests, RequestCounter
from fraud_ip.query.figures.rankings import Kind, Ranked, Ranking
from fraud_ip.query.figures.timeline import Count, Timeline
from fraud_ip.query.figures.traffic import over_time
from fraud_ip.tables.period import Period

KINDS: Sequence[Kind] = ("client", "network", "country", "path")
MOST_HOSTS = 100


class RequestFigures:
    """Of the hosts that a filter names, or of all."""

    def __init__(self, counter: RequestCounter, host: str, extent: Period | None = None) -> None:
        """To know the `extent` of the period's requests can save a second count."""
        self._counter, self._rows = counter, ChosenRequests(host)
        self._extent = extent or counter.period

    def over_time(self) -> tuple[list[Count], Timeline | None]:
        return over_time(self._extent, self._counter.traffic(self._rows, marks_offenders=True))

    def timeline(self, target: str) -> tuple[list[Count], Timeline | None]:
        """Of a canonical client or network."""
        rows = replace(self._rows, target=target)
        return over_time(self._extent, self._counter.traffic(rows, marks_offenders=False))

    def busiest(self, network: str, but: str) -> Ranking:
        """The clients in a network, but for one."""
        return self._counter.rank(replace(self._rows, target=network, but=but), ["client"])[
            "client"
        ]

    def top(self, of_suspects: bool) -> dict[str, Sequence[Ranked]]:
        ranked = self._counter.rank(replace(self._rows, only_suspects=of_suspects), KINDS)
        return {kind: ranking.top for kind, ranking in ranked.items()}

    def clients(self) -> Iterator[pa.StringArray]:
        return self._counter.clients(self._rows)

    def hosts(self) -> list[str]:
        """The busiest, whichever is chosen."""
        return self._counter.hosts(MOST_HOSTS)
