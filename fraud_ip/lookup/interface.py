"""What every lookup is: it takes a batch of clients and gives a verdict on each.

A lookup is made on the driver and pickled into the workers whenever its version changes, so it
connects lazily. `match` may be called from several threads at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraud_ip.addresses import canonical
from fraud_ip.errors import UsageError
from fraud_ip.lists.spec import Action, Section

Rows = NDArray[np.intp]
Details = tuple[pa.StringArray, pa.StringArray]


@dataclass(frozen=True)
class Verdict:
    """The answer for one client. With no action, it is on no list."""

    action: Action | None = None
    list_name: str | None = None
    list_entry: str | None = None

    def __post_init__(self) -> None:
        if self.action not in ("block", "allow", None):
            raise ValueError(f"a verdict's action is 'block', 'allow' or None, not {self.action!r}")

    @classmethod
    def blocked(cls, list_name: str, list_entry: str | None = None) -> "Verdict":
        return cls("block", list_name, list_entry)

    @classmethod
    def allowed(cls, list_name: str, list_entry: str | None = None) -> "Verdict":
        return cls("allow", list_name, list_entry)

    @classmethod
    def unlisted(cls) -> "Verdict":
        return cls()


@dataclass(frozen=True, eq=False)
class Verdicts:
    """The answers for a batch, in its order. No row is both blocked and allowed.

    `details(rows)` gives the list's name and the entry for just those row numbers, null where a
    client is unlisted, so that text is made only for the rows that need it.
    """

    blocked: NDArray[np.bool_]
    allowed: NDArray[np.bool_]
    details: Callable[[Rows], Details]

    @classmethod
    def of(cls, verdicts: Sequence[Verdict]) -> "Verdicts":
        """The batch form of one verdict for each client."""

        def details(rows: Rows) -> Details:
            return (
                pa.array([verdicts[row].list_name for row in rows], pa.string()),
                pa.array([verdicts[row].list_entry for row in rows], pa.string()),
            )

        return cls(
            np.array([verdict.action == "block" for verdict in verdicts], dtype=bool),
            np.array([verdict.action == "allow" for verdict in verdicts], dtype=bool),
            details,
        )

    def __len__(self) -> int:
        return len(self.blocked)

    def to_list(self) -> list[Verdict]:
        """One verdict for each client."""
        names, entries = self.details(np.arange(len(self)))
        rows = zip(self.blocked, self.allowed, names.to_pylist(), entries.to_pylist(), strict=True)
        return [
            Verdict("block" if blocked else "allow" if allowed else None, name, entry)
            for blocked, allowed, name, entry in rows
        ]


@dataclass(frozen=True)
class ListInfo:
    """One list in use. `warning` stands for as long as its newest version cannot be used.

    `updated` is in UTC. `coverage`, where known, counts the IPv4 addresses that the list covers.
    """

    name: str
    action: Section
    entries: int
    updated: datetime
    version: str
    warning: str | None = None
    source: str | None = None
    coverage: int | None = None
    #: The lines of its source that could not be read, in words.
    skipped: str | None = None


class Lookup(ABC):
    """Decides which clients are fraud. Only `match` has to be written."""

    @abstractmethod
    def match(self, clients: pa.StringArray) -> Verdicts:
        """A verdict for each client. They are canonical, never null, and may repeat.

        A transient error raises UnavailableError. It never stands for "unlisted".
        """

    def version(self) -> str:
        """Names the data in use. Each commit records it."""
        return "unversioned"

    def refresh(self) -> "Lookup":
        """The lookup for the next batch: this one, or one with newer data.

        Only the driver calls this, before each batch, so it must not wait for a download.
        """
        return self

    def lists(self) -> list[ListInfo]:
        """The lists in use, for status and metrics."""
        return []

    def close(self) -> None:  # noqa: B027 - most lookups hold nothing
        """Release connections and threads."""

    def is_fraud(self, client: str) -> bool:
        """Whether one client, in any spelling, is blocked."""
        return bool(self.match(canonical_clients([client])).blocked[0])


def canonical_clients(clients: Sequence[str]) -> pa.StringArray:
    """Clients as a person typed them, ready for `match`."""
    typed = [client.strip().encode(errors="replace").decode() for client in clients]
    found = canonical(pa.array(typed, pa.string()))
    for client, spelling in zip(typed, found.to_pylist(), strict=True):
        if spelling is None:
            raise UsageError(f"{client[:80]!r} is not an IP address or a host name")
    return found
