"""Keeps the parts of a `State` that grow with age out of the commits.

They are held as entries: those of the `MAPS`, each table's days, gaps, and hours without requests.
A commit names a stack of checkpoints, and repeats the few entries that have changed since the last
of them. So it needs no other commit. When those are too many, they become a new checkpoint, which
takes in the ones below it that are not much larger. A stack of n entries is then about log n deep,
and each entry is written about log n times in all.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fraud_ip.tables.log import layered
from fraud_ip.tables.log.commit import State

MOST_CHANGES = 32
FILES, REPLACEMENTS, GAPS, UNCOVERED = "files", "stand_ins", "gaps", "without_requests"
SHIPPED = "shipped"
#: The parts that are a mapping of the state, with its name there.
MAPS = {FILES: FILES, REPLACEMENTS: "replacements", SHIPPED: SHIPPED, "followed": "followed"}
MAPS |= {"objects": "objects"}
#: Followed by a table's name.
ROWS = "rows."

#: By part and key. None removes an entry.
Entries = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True, eq=False)
class Checkpoint:
    name: str
    entries: Entries


@dataclass(frozen=True)
class Stack:
    """How one commit holds the entries."""

    #: Oldest first.
    checkpoints: Sequence[Checkpoint] = ()
    changes: Entries = field(default_factory=dict)
    #: Checkpoints that only earlier commits need, each with the number of the last of those.
    retired: Mapping[str, int] = field(default_factory=dict)

    @property
    def is_due(self) -> bool:
        return _size(self.changes) > MOST_CHANGES

    def after(self, changed: Entries, oldest: int) -> "Stack":
        """The next commit's, if the log then starts with commit `oldest`."""
        retired = {name: last for name, last in self.retired.items() if last >= oldest}
        return Stack(self.checkpoints, _merged(self.changes, changed), retired)

    def checkpointed(self, name: str, number: int) -> "Stack":
        """The same entries for commit `number`, with the changes in a new checkpoint on top."""
        below, entries, retired = list(self.checkpoints), self.changes, dict(self.retired)
        while below and _size(below[-1].entries) <= 2 * _size(entries):
            retired[below[-1].name] = number - 1
            entries = _merged(below.pop().entries, entries)
        if not below:
            entries = {
                part: dict(layered.LayeredMap([own]).items()) for part, own in entries.items()
            }
        return Stack([*below, Checkpoint(name, entries)], {}, retired)

    def fill(self, state: State) -> State:
        """A state with these entries. Of its `rows`, only the tables' names count."""
        runs = sorted((int(first), end) for first, end in self._map(UNCOVERED).items())
        gaps = self._map(GAPS)
        return replace(
            self.share(state),
            gaps=tuple(gaps[str(index)] for index in range(len(gaps))),
            without_requests=None if state.without_requests is None else tuple(runs),
        )

    def share(self, state: State) -> State:
        """The state that these entries are of, with maps that the next state can be told from."""
        maps: dict[str, Any] = {name: self._map(part) for part, name in MAPS.items()}
        return replace(state, **maps, rows={table: self._map(ROWS + table) for table in state.rows})

    def _map(self, part: str) -> Mapping[str, Any]:
        layers = (*(checkpoint.entries for checkpoint in self.checkpoints), self.changes)
        return layered.LayeredMap(entries[part] for entries in layers if part in entries)


def changed_entries(before: State, after: State) -> Entries:
    pairs: dict[str, tuple[Mapping[str, Any], Mapping[str, Any]]] = {
        part: (getattr(before, name), getattr(after, name)) for part, name in MAPS.items()
    }
    for table in {**before.rows, **after.rows}:
        pairs[ROWS + table] = before.rows.get(table, {}), after.rows.get(table, {})
    if before.gaps is not after.gaps:
        pairs[GAPS] = _numbered(before.gaps), _numbered(after.gaps)
    if before.without_requests is not after.without_requests:
        pairs[UNCOVERED] = _by_first(before.without_requests), _by_first(after.without_requests)
    return {part: found for part, pair in pairs.items() if (found := layered.changes(*pair))}


def _numbered(items: Sequence[Any]) -> dict[str, Any]:
    return {str(index): item for index, item in enumerate(items)}


def _by_first(runs: Sequence[tuple[int, int]] | None) -> dict[str, int]:
    return {str(first): end for first, end in runs or ()}


def _merged(older: Entries, newer: Entries) -> Entries:
    both = {part: layered.merged([older.get(part, {}), own]) for part, own in newer.items()}
    return {**older, **both}


def _size(entries: Entries) -> int:
    return sum(map(len, entries.values()))
