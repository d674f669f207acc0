"""Pardons and manual blocks, from what a person typed to the `overrides` table."""

import logging
import os
import threading
import time

import pyarrow as pa

from fraud_ip.errors import UsageError
from fraud_ip.lists.entries import parse_entries
from fraud_ip.lookup.interface import canonical_clients
from fraud_ip.settings import Settings
from fraud_ip.storage import LocalStorage, Storage, open_storage
from fraud_ip.warehouse import inbox, layout
from fraud_ip.warehouse.inbox_writer import await_commit
from fraud_ip.warehouse.lease import current_holder
from fraud_ip.warehouse.overrides import Override

log = logging.getLogger(__name__)

#: The shortest prefix that may be blocked, since a slip of the finger would block customers.
WIDEST = {"IPv4": 16, "IPv6": 32}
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


def record(settings: Settings, override: Override, stop: threading.Event) -> bool:
    """Put it in force. False if it still waits in the inbox for its commit."""
    _check(override)
    storage = open_storage(settings.output_path, settings.spark)
    holder = current_holder(storage)
    if holder is None:
        log.warning("nothing has written to %s yet; is output.path right?", storage.url())
    change_id = f"{inbox.OVERRIDE}{time.time_ns()}-{layout.tag()}"
    inbox.submit(storage, change_id, override)
    is_served = bool(holder and holder.is_alive(time.time()))
    may_write = _is_own(storage)
    patience = _PATIENCE_SECONDS if is_served or may_write else 0
    return await_commit(settings, storage, change_id, stop, patience, may_write)


def _check(override: Override) -> None:
    for option, text in (("--reason", override.reason), ("--author", override.author)):
        if not 0 < len(text.strip()) <= _LONGEST_TEXT:
            raise UsageError(f"{option} takes from 1 to {_LONGEST_TEXT:,} characters")
    address, _, length = override.client.partition("/")
    family = "IPv6" if ":" in address else "IPv4"
    if override.action == "block" and length and int(length) < WIDEST[family]:
        raise UsageError(
            f"{override.client} is wider than the limit of /{WIDEST[family]} for {family}; put it"
            " on a block list, which blocks the clients that are seen from it"
        )


def _is_own(storage: Storage) -> bool:
    """Folders that root made in another user's tables would stop that user's job."""
    return not (
        isinstance(storage, LocalStorage) and os.geteuid() == 0 < storage.root.stat().st_uid
    )
