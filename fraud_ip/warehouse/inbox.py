"""The inbox, through which other processes have the writer commit their changes (format 1).

    _inbox/<id>/            the files that a sender stages
    _inbox/<id>.json        the change, as JSON that mirrors its class; created last, atomically
    _inbox/<id>.receipt     the writer's answer, which the sender reads and deletes
    _inbox/lease/           lets one scan or rebuild at a time use the inbox

One commit moves the files and the receipt, and deletes the change. A writer finishes the newest
commit before it looks here, so no change is committed twice. A sender never takes a change back: if
it dies, the change is still committed. Files with no change are swept once their sender has gone.
"""

import json
from dataclasses import asdict
from functools import partial
from typing import Any

from fraud_ip.storage import Storage
from fraud_ip.warehouse import reserve
from fraud_ip.warehouse.changes import (
    Change,
    ConflictError,
    RebuiltHour,
    RebuiltHours,
    RefusedError,
    ScannedLines,
    is_sound,
)
from fraud_ip.warehouse.commit import Counts, FilePosition, Move
from fraud_ip.warehouse.layout import INBOX, Partition
from fraud_ip.warehouse.overrides import Override
from fraud_ip.warehouse.writer import StagedFile

FORMAT = 1
LEASE = f"{INBOX}/lease"
CHANGE, RECEIPT = ".json", ".receipt"
#: The id of an override starts so. Any other starts with the epoch of its sender's lease.
OVERRIDE = "override-"
_KINDS = {Override: "override", ScannedLines: "scan", RebuiltHours: "rebuild"}


def path(change_id: str, suffix: str = "") -> str:
    return f"{INBOX}/{change_id}{suffix}"


def waiting(storage: Storage) -> list[str]:
    """The ids of the changes that no commit has dealt with, in the order of their names."""
    names = (entry.name for entry in storage.list(INBOX))
    return [name.removesuffix(CHANGE) for name in names if name.endswith(CHANGE)]


def submit(storage: Storage, change_id: str, change: Change) -> None:
    document = {"format": FORMAT, "kind": _KINDS[type(change)], **asdict(change)}
    create = partial(reserve.create, storage) if isinstance(change, Override) else storage.create
    create(path(change_id, CHANGE), json.dumps(document).encode())


def read(storage: Storage, change_id: str) -> Change:
    """Raises ValueError for what this release does not know as a change."""
    try:
        raw = json.loads(storage.read(path(change_id, CHANGE)))
        if raw.pop("format") > FORMAT:
            raise ValueError("it is from a later release; upgrade the job")
        change = _change(raw.pop("kind"), raw)
        if not is_sound(change, path(change_id)):
            raise ValueError("it asks for what its kind may not do")
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"bad field {error}") from error
    return change


def receipt(refusal: RefusedError | None) -> bytes:
    answer = {
        "refusal": refusal and str(refusal),
        "is_conflict": isinstance(refusal, ConflictError),
    }
    return json.dumps({"format": FORMAT, **answer}).encode()


def take_receipt(storage: Storage, change_id: str) -> dict[str, Any] | None:
    """The answer, if there is one yet. Its `refusal` is None if the change was committed."""
    if not storage.stat(path(change_id, RECEIPT)):
        return None
    answer: dict[str, Any] = json.loads(storage.read(path(change_id, RECEIPT)))
    storage.remove(path(change_id, RECEIPT))
    return answer


def _change(kind: str, raw: dict[str, Any]) -> Change:
    if kind == "override":
        override = Override(**raw)
        override.row(0, 0), Partition.at("", override.event_time)  # each fails on a wrong value
        return override
    files = [StagedFile(f["path"], Partition(*f["partition"]), f["rows"]) for f in raw["files"]]
    if kind == "rebuild":
        hours = [RebuiltHour(Partition(*hour), *rest) for hour, *rest in raw["hours"]]
        return RebuiltHours(hours, files)
    nested: dict[str, Any] = {
        "files": files,
        "positions": {source: FilePosition(**at) for source, at in raw["positions"].items()},
        "counts": Counts(**raw["counts"]),
        "moves": [Move(**move) for move in raw["moves"]],
    }
    return ScannedLines(**raw | nested)
