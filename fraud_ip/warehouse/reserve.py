"""Room kept back in `_writer/reserve`, since freeing a full disk takes a lease and a commit."""

import errno
import os
from collections.abc import Callable
from typing import TypeVar

from fraud_ip.storage import Storage
from fraud_ip.warehouse.commit_log import CommitLog
from fraud_ip.warehouse.layout import WRITER

T = TypeVar("T")

PATH = f"{WRITER}/reserve"
BYTES = 512 * 2**10
_COMMITS_SPARED = 2  # the newest, and the one to go back to if that is corrupt


def keep(storage: Storage) -> None:
    """Make the reserve if it is not there. No rows should be added without it."""
    if not storage.stat(PATH):
        storage.write(PATH, os.urandom(BYTES))  # zeros take no room on a disk that compresses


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


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)
