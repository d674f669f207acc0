"""Deleting by name, which is all that a commit may do.

A writer can be paused for hours, and meanwhile its successor may put new files into any folder. No
file's name is used twice, and a folder goes only while it is empty, so such files are never hit.
"""

import posixpath
from collections.abc import Iterable, Sequence

from fraud_ip.infra.storage import Storage

FILES_A_COMMIT = 1000  # a commit names them all, and on a full disk has to fit in the reserve


def files_below(storage: Storage, folders: Iterable[str]) -> list[str]:
    """Every file in these folders and their subfolders, hidden ones too."""
    return sorted({path for f in folders for path, entry in storage.walk(f) if not entry.is_dir})


def remove_empty(storage: Storage, folders: Iterable[str]) -> None:
    """Remove these folders and their parents, short of the top level, as far as they are empty."""
    found = set()
    for folder in folders:
        while "/" in folder:
            found.add(folder)
            folder = posixpath.dirname(folder)
    for folder in sorted(found, reverse=True):  # children first
        storage.remove(folder)


def remove_empty_trees(storage: Storage, folders: Sequence[str]) -> None:
    """`remove_empty`, for folders that may hold other empty ones."""
    inner = [path for f in folders for path, entry in storage.walk(f) if entry.is_dir]
    remove_empty(storage, [*folders, *inner])
