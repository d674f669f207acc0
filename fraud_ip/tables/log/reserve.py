"""Room kept back for a full disk.

_writer/reserve     deleted for the lease and the commit that it takes to free the disk
_writer/spare/<n>   on a local disk, small files that overrides are written over

Freed room goes to whoever writes next, such as a web server's log. A spare's room is never freed.
"""

import contextlib
import os
from collections.abc import Callable
from typing import TypeVar

from fraud_ip.infra.storage import LocalStorage, Storage, is_full
from fraud_ip.tables.layout import WRITER, tag
from fraud_ip.tables.log.commit_log import CommitLog

T = TypeVar("T")

PATH = f"{WRITER}/reserve"
BYTES = 512 * 2**10
SPARES = 16
_SPARE, _BLOCK = f"{WRITER}/spare", 4096
_COMMITS_SPARED = 2  # the newest, and the one to go back to if that is corrupt


def keep(storage: Storage) -> None:
    """Make what is missing of the reserve. No rows should be added without it."""
    if storage.is_bucket:
        return
    if not (found := storage.stat(PATH)):
        storage.write(PATH, os.urandom(BYTES))  # zeros take no room on a disk that compresses
    if not isinstance(storage, LocalStorage):
        return
    if found and found.size < BYTES:
        with (storage.root / PATH).open("ab") as file:
            file.write(os.urandom(BYTES - found.size))
    if not storage.stat(f"{_SPARE}/0"):
        storage.make_folder(_SPARE)
        for number in reversed(range(SPARES)):  # 0 is made last, and taken first
            if not (spare := storage.root / _SPARE / str(number)).exists():
                draft = spare.with_name(".new")
                draft.write_bytes(os.urandom(_BLOCK))
                draft.rename(spare)


def has_room(storage: Storage) -> bool:
    """Whether a small commit would fit, without the reserve."""
    if storage.is_bucket:
        return True
    try:
        storage.write(probe := f"{WRITER}/.probe-{tag()}", os.urandom(16 * _BLOCK))
    except OSError as error:
        return not is_full(error)
    storage.remove(probe)
    return True


def create(storage: Storage, path: str, data: bytes) -> None:
    """Make a small file of a name that nobody else uses, also on a full local disk."""
    try:
        return storage.create(path, data)
    except OSError as error:
        if not (is_full(error) and isinstance(storage, LocalStorage)):
            raise
    if not _put_in_spare(storage, path, data):
        give_up(storage, len(data))
        drawing_on(storage, lambda: storage.create(path, data))


def give_up(storage: LocalStorage, size: int) -> bool:
    """Free so many bytes of the reserve, if it can do without them."""
    with contextlib.suppress(OSError):
        left = (storage.root / PATH).stat().st_size - (size // _BLOCK + 1) * _BLOCK
        if left >= BYTES // 4:  # what an expiry needs
            os.truncate(storage.root / PATH, left)
            return True
    return False


def _put_in_spare(storage: LocalStorage, path: str, data: bytes) -> bool:
    draft = f"{_SPARE}/.{tag()}"
    for number in range(SPARES if len(data) <= _BLOCK else 0):
        try:
            storage.move(f"{_SPARE}/{number}", draft)  # of racing callers, one gets it
            with (storage.root / draft).open("r+b") as file:
                file.write(data)
                file.truncate()
            storage.sync(draft)
            storage.move(draft, path)
            return True
        except FileNotFoundError:
            continue
        except OSError:  # it is another user's, or this disk never writes in place
            with contextlib.suppress(OSError):
                storage.remove(draft)
            break
    return False


def drawing_on(storage: Storage, action: Callable[[], T]) -> T:
    """Do something that can be tried twice. On a full disk, give up the reserve for it.

    Failing that, the commit log's history goes, which only the audit and `status` look at.
    """
    sources = [lambda: storage.remove(PATH), lambda: CommitLog(storage).prune(_COMMITS_SPARED)]
    while True:
        try:
            return action()
        except OSError as error:
            if not is_full(error):
                raise
            if not sources:
                remedy = "and the reserve is used up; make room for a few small files"
                raise OSError(error.errno, f"{error.strerror}, {remedy}", storage.url()) from error
        sources.pop(0)()
