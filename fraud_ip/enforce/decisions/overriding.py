"""Pardons, manual actions and undos, from what a person typed to the `overrides` table."""

import os
import re
import threading
import time
from dataclasses import replace
from datetime import datetime
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any

import pyarrow as pa

from fraud_ip.enforce.decisions.decider import LISTED, Decider
from fraud_ip.enforce.decisions.ledger import require_tables
from fraud_ip.enforce.decisions.networks import decisions, overlap
from fraud_ip.errors import UsageError
from fraud_ip.infra.storage import LocalStorage, Storage, open_storage
from fraud_ip.lists.entries import parse_entries
from fraud_ip.lookup.interface import canonical_clients
from fraud_ip.settings import Settings
from fraud_ip.tables import inbox, layout
from fraud_ip.tables.inbox.sender import await_commit
from fraud_ip.tables.log.lease import current_holder
from fraud_ip.tables.overrides import EVERYONE, WIDEST, Action, Override, without_undone
from fraud_ip.tables.reviews import Mark, Review

#: A network with a shorter prefix is more than one site's.
_ONE_SITE = {4: 24, 6: 48}
_LONGEST_TEXT = 1000
_PATIENCE_SECONDS = 20


def canonical_target(text: str) -> str:
    """An address, a host name or a network, as the tables spell it."""
    if "/" not in text:
        return str(canonical_clients([text])[0])
    entries, (is_valid,) = parse_entries(pa.array([text.strip().encode(errors="replace").decode()]))
    if not is_valid or len(entries.domains):
        raise UsageError(f"{text[:80]!r} is not a network such as 203.0.113.0/24")
    return str(entries.text()[0])


def is_wide(target: str) -> bool:
    """Whether a canonical target is wider than a /24 or /48."""
    return "/" in target and (own := ip_network(target)).prefixlen < _ONE_SITE[own.version]


def new_override(
    action: Action,
    typed: str,
    reason: str,
    author: str,
    seconds: float | None,
    path: str | None = None,
) -> Override:
    """From now on. What looks like a slip is a UsageError."""
    is_for_everyone = typed == EVERYONE and action in ("challenge", "undo")
    target, now = EVERYONE if is_for_everyone else canonical_target(typed), time.time()
    if path is not None and not is_for_everyone:
        raise UsageError("--path goes with --everyone")
    if path is not None and not (re.fullmatch(r"[/*][^?#]{0,999}", path) and path.isprintable()):
        raise UsageError("--path takes a path or a glob with no query, such as /login or '/shop/*'")
    if action != "undo" and is_wide(target):
        _check_width(action, typed.strip(), ip_network(target), has_end=bool(seconds))
    reason, author = _text("--reason", reason), _text("--author", author)
    return Override(target, action, reason, author, now, seconds and now + seconds, path=path)


def new_review(account: str, mark: Mark, note: str, author: str) -> Review:
    name, note = _text("an account", account).strip().lower(), note and _text("--note", note)
    return Review(name, mark, note, _text("--author", author), time.time())


def _text(name: str, typed: str) -> str:
    if not 0 < len((text := typed.encode(errors="replace").decode()).strip()) <= _LONGEST_TEXT:
        raise UsageError(f"{name} takes from 1 to {_LONGEST_TEXT:,} characters")
    return text


def with_its_network(pardon: Override, decider: Decider | None) -> Override:
    """An IPv6 visitor is a /64, unless just this address was blocked, by a list or by hand."""
    if (network := _visitor(pardon.client)) == pardon.client:
        return pardon
    if decider and network not in decider.offenders.to_pylist():
        (decision,) = decisions(decider, [pardon.client])
        if decision.basis == LISTED or pardon.client in decider.overrides["client"].to_pylist():
            return pardon
    return replace(pardon, client=network)


def aimed(
    undo: Override, history: pa.Table, given: datetime | None = None
) -> tuple[Override, dict[str, Any]]:
    """The undo, and its row of the history: the one `given` then, or else the client's newest."""
    rows = without_undone(history)
    rows = rows.filter(overlap(rows["client"].to_pylist(), undo.client)).to_pylist()
    own = (row for row in rows[::-1] if row["client"] in (undo.client, _visitor(undo.client)))
    if not (row := next((row for row in own if given in (None, row["event_time"])), None)):
        hint = f"; the newest that touches it is of {rows[-1]['client']}" if rows else ""
        raise UsageError(
            "that has been undone already, or was never given"
            if given
            else f"{undo.client} has no pardon, manual block or challenge to undo{hint}"
        )
    undoes, end = row["event_time"].timestamp(), row["expires_at"] and row["expires_at"].timestamp()
    return replace(undo, client=row["client"], undoes=undoes, expires_at=end), row


def record(settings: Settings, override: Override | Review, stop: threading.Event) -> bool:
    """Put it in force. False if it still waits in the inbox for its commit."""
    require_tables(settings)  # new ones would hold this alone, and so lift every other block
    storage = open_storage(settings.output_path, settings.spark)
    holder = current_holder(storage)
    change_id = f"{inbox.OVERRIDE}{time.time_ns()}-{layout.tag()}"
    inbox.submit(storage, change_id, override)
    is_served = bool(holder and holder.is_alive(time.time()))
    may_write = _is_own(storage)
    patience = _PATIENCE_SECONDS if is_served or may_write else 0
    return bool(await_commit(settings, storage, change_id, stop, patience, may_write))


def _check_width(
    action: str, typed: str, network: IPv4Network | IPv6Network, has_end: bool
) -> None:
    address, widest = canonical_target(typed.partition("/")[0]), WIDEST[action][network.version]
    is_too_wide = network.prefixlen < widest
    if address != str(network[0]):
        likely = ip_network((address, _ONE_SITE[network.version]), strict=False)
        raise UsageError(
            f"{typed} looks like a slip: it covers {network[0]} to {network[-1]}. Did you mean"
            f" {likely}?" + f" For all of that, write {network}" * (not is_too_wide)
        )
    if action == "pardon" and network.prefixlen == 0:
        if not has_end:
            raise UsageError(f"a pardon of {network} would end every list for good; add --for")
    elif is_too_wide:
        remedy = {
            "block": "put it on a block list, which blocks the clients that are seen from it",
            "challenge": "challenge --everyone instead",
            "pardon": "put it on an allow list, or in an emergency pardon"
            f" {network.supernet(new_prefix=0)}",
        }[action]
        raise UsageError(
            f"{network} is wider than the limit of /{widest} for IPv{network.version}; {remedy}"
        )


def _visitor(target: str) -> str:
    """The /64 around an IPv6 address or a narrower network, and any other target itself."""
    if ":" in target and (network := ip_network(target)).prefixlen > 64:
        return str(network.supernet(new_prefix=64))
    return target


def _is_own(storage: Storage) -> bool:
    """Folders that root made in another user's tables would stop that user's job."""
    return not (
        isinstance(storage, LocalStorage) and os.geteuid() == 0 < storage.root.stat().st_uid
    )
