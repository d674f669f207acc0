"""The inbox, through which other processes have the writer commit their changes (format 4).

    _inbox/<id>/            the files that a sender stages
    _inbox/<id>.json        the change, as JSON that mirrors its class; created last, atomically
    _inbox/<id>.receipt     the writer's answer, which the sender reads and deletes
    _inbox/lease/           lets one scan, rebuild or erasure at a time use the inbox

One commit moves the files and the receipt, and deletes the change. A writer finishes the newest
commit before it looks here, so no change is committed twice. A sender never takes a change back: if
it dies, the change is still committed. Files with no change are swept once their sender has gone.

A change that cannot be read is refused. What no sender would make, such as a link, is left alone.

Format 2 added an override's `undoes`, format 3 challenges and their `path`, and format 4 a scan's
`events` and `objects`, reviews and erasures.
"""

import json
import re
from dataclasses import asdict
from functools import partial
from typing import Any

from fraud_ip.infra.storage import Entry, Storage
from fraud_ip.tables.inbox import access, checks
from fraud_ip.tables.inbox.changes import (
    Change,
    ConflictError,
    Erasure,
    Judged,
    RebuiltHours,
    RefusedError,
    ScannedLines,
    Wish,
    is_sound,
)
from fraud_ip.tables.layout import INBOX
from fraud_ip.tables.log import reserve
from fraud_ip.tables.overrides import Override
from fraud_ip.tables.reviews import Review

FORMAT = 4
LEASE = f"{INBOX}/lease"
CHANGE, RECEIPT = ".json", ".receipt"
#: The id of a `Wish` starts so. Any other starts with the epoch of its sender's lease.
OVERRIDE = "override-"
_KINDS = {"override": Override, "review": Review, "scan": ScannedLines, "rebuild": RebuiltHours}
_KINDS |= {"erasure": Erasure}
_ID = re.compile(r"[\w-]{1,100}", re.ASCII)
_MOST_BYTES, _MOST_OVERRIDE_BYTES = 32 * 2**20, 64 * 2**10
_MOST_NAMED = 100


def path(change_id: str, suffix: str = "") -> str:
    return f"{INBOX}/{change_id}{suffix}"


def waiting(storage: Storage) -> list[str]:
    """The ids of the changes that no commit has dealt with, in the order of their names."""
    return [found for entry in storage.list(INBOX) if (found := id_of(storage, entry, CHANGE))]


def id_of(storage: Storage, entry: Entry, suffix: str) -> str | None:
    """If the entry is a change, a receipt or, with no suffix, a folder of staged files."""
    found = entry.name.removesuffix(suffix)
    is_named_so = entry.name.endswith(suffix) and _ID.fullmatch(found) and path(found) != LEASE
    is_own = is_named_so and entry.is_dir != bool(suffix)
    return found if is_own and access.is_plain(storage, path(entry.name)) else None


def may_answer(storage: Storage, change_id: str) -> bool:
    """Whether this process could delete the change, and put a receipt in its place."""
    answer = storage.stat(path(change_id, RECEIPT))
    if not access.is_plain(storage, path(change_id, RECEIPT)) or (answer and answer.is_dir):
        return False
    return access.may_take(storage, INBOX, [change_id + CHANGE])


def submit(storage: Storage, change_id: str, change: Change) -> None:
    kind = next(name for name, own in _KINDS.items() if isinstance(change, own))
    document = {"format": FORMAT, "kind": kind, **asdict(change)}
    create = partial(reserve.create, storage) if isinstance(change, Wish) else storage.create
    create(path(change_id, CHANGE), json.dumps(document).encode())


def read(storage: Storage, change_id: str) -> Change:
    """Raises ValueError for what this release does not know as a change."""
    is_override = change_id.startswith(OVERRIDE)
    most = _MOST_OVERRIDE_BYTES if is_override else _MOST_BYTES
    try:
        raw = _document(storage, path(change_id, CHANGE), most)
        if raw.pop("format") > FORMAT:
            raise ValueError("it is from a later release; upgrade the job")
        change = checks.checked(_KINDS.get(raw.pop("kind")), raw)
        if is_override != isinstance(change, Wish) or not is_sound(change, path(change_id)):
            raise ValueError("it asks for what its kind may not do")
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"bad field {error}") from error
    return change


def receipt(refusal: RefusedError | None, judged: Judged) -> bytes:
    answer = {
        "offenders": judged.offenders,
        "lacking": judged.lacking[:_MOST_NAMED],
        "refusal": refusal and str(refusal),
        "is_conflict": isinstance(refusal, ConflictError),
    }
    return json.dumps({"format": FORMAT, **answer}).encode()


def take_receipt(storage: Storage, change_id: str) -> dict[str, Any] | None:
    """The answer, if there is one yet. Its `refusal` is None if the change was committed."""
    if not storage.stat(path(change_id, RECEIPT)):
        return None
    try:
        raw = _document(storage, path(change_id, RECEIPT), _MOST_OVERRIDE_BYTES)
        answer = {key: raw[key] for key in ("refusal", "is_conflict")}
        answer |= {"offenders": int(raw.get("offenders", 0)), "lacking": raw.get("lacking", [])}
    except (ValueError, KeyError, TypeError) as error:
        raise RefusedError(f"cannot read the answer to {change_id}: {error}") from error
    storage.remove(path(change_id, RECEIPT))
    return answer


def _document(storage: Storage, file: str, most_bytes: int) -> Any:
    try:
        found = storage.stat(file)
        if found and (found.is_dir or not access.is_plain(storage, file)):
            raise ValueError("it is not a regular file")
        if found and found.size > most_bytes:
            raise ValueError(f"it has more than {most_bytes:,} bytes")
        return json.loads(storage.read(file), parse_int=_bounded)
    except PermissionError as error:
        raise ValueError(error.strerror) from error
    except RecursionError:
        raise ValueError("it nests too deeply") from None


def _bounded(digits: str) -> int:
    if abs(number := int(digits)) >= 2**63:
        raise ValueError("a number is too large")
    return number
