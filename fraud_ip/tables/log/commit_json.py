"""Commits and checkpoints as JSON (format 5), which mirrors their classes field for field.

A commit's `state` lacks what `checkpoints.py` keeps as entries: its `rows` only names the tables,
and `without_requests` is only null or empty. `checkpoints`, `changes` and `retired` are its stack.

Formats 1 to 3 had the whole state in each commit. Format 1 had no `requests` table, and format 2 no
inbox. Format 4 knew nothing of shipped or followed files, objects or incidents. The fields that
they lack have defaults that say so.
"""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from fraud_ip.tables.log.checkpoints import (
    FILES,
    GAPS,
    MAPS,
    REPLACEMENTS,
    SHIPPED,
    Checkpoint,
    Entries,
    Stack,
    changed_entries,
)
from fraud_ip.tables.log.commit import (
    Commit,
    Counts,
    FilePosition,
    Gap,
    Move,
    Replacement,
    Shipped,
    State,
    TopicPosition,
)

FORMAT = 5
_FIRST_WITH_CHECKPOINTS = 4
_CLASSES = {FILES: FilePosition, REPLACEMENTS: Replacement, GAPS: Gap, SHIPPED: Shipped}


class NewerFormatError(ValueError):
    """The data was written by a later release."""


def encode(commit: Commit, stack: Stack) -> bytes:
    state = {k: v for k, v in vars(commit.state).items() if k not in (GAPS, *MAPS.values())}
    state["rows"] = list(commit.state.rows)
    state["without_requests"] = None if commit.state.without_requests is None else []
    names = [checkpoint.name for checkpoint in stack.checkpoints]
    return _dump(vars(commit) | vars(stack) | {"state": state, "checkpoints": names})


def decode(data: bytes, load: Callable[[str], Checkpoint]) -> tuple[Commit, Stack]:
    """Raises NewerFormatError, or ValueError for anything else that is not a commit."""
    with _fields(data) as (version, raw):
        if version < _FIRST_WITH_CHECKPOINTS:
            state = _whole_state(raw["state"])
            stack = Stack(changes=changed_entries(State(), state))
        else:
            state = _state(raw["state"] | {"rows": {table: {} for table in raw["state"]["rows"]}})
            checkpoints = [load(name) for name in raw.pop("checkpoints")]
            stack = Stack(checkpoints, _entries(raw.pop("changes")), dict(raw.pop("retired")))
        nested: dict[str, Any] = {
            "state": stack.fill(state),
            "moves": tuple(Move(**move) for move in raw["moves"]),
            "deletes": tuple(raw["deletes"]),
            "counts": Counts(**raw["counts"]),
        }
        return Commit(**raw | nested), stack


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    return _dump({"entries": checkpoint.entries})


def decode_checkpoint(name: str, data: bytes) -> Checkpoint:
    with _fields(data) as (_, raw):
        return Checkpoint(name, _entries(raw["entries"]))


def _dump(fields: dict[str, Any]) -> bytes:
    return json.dumps({"format": FORMAT, **fields}, separators=(",", ":"), default=vars).encode()


@contextlib.contextmanager
def _fields(data: bytes) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        raw = json.loads(data)
        if (version := raw.pop("format")) > FORMAT:
            raise NewerFormatError(f"format {version}")
        yield version, raw
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"bad field {error}") from error


def _entries(raw: dict[str, Any]) -> Entries:
    return {
        part: {key: value and kind(**value) for key, value in own.items()}
        if (kind := _CLASSES.get(part))
        else dict(own)
        for part, own in raw.items()
    }


def _state(raw: dict[str, Any]) -> State:
    nested: dict[str, Any] = {
        "topics": {source: _topic(**topic) for source, topic in raw["topics"].items()},
        "totals": Counts(**raw["totals"]),
        "without_requests": raw.get("without_requests"),
    }
    return State(**raw | nested)


def _whole_state(raw: dict[str, Any]) -> State:
    maps = _entries({part: raw.pop(part) for part in (FILES, REPLACEMENTS)})
    gaps = [Gap(**gap) for gap in raw["gaps"]]
    return replace(_state(raw), files=maps[FILES], replacements=maps[REPLACEMENTS], gaps=gaps)


def _topic(name: str, cluster: str, **offsets: dict[str, int]) -> TopicPosition:
    numbered = {key: {int(p): offset for p, offset in by.items()} for key, by in offsets.items()}
    return TopicPosition(name, cluster, **numbered)
