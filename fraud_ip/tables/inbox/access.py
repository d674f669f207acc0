"""Which files in the inbox a commit may name. Anybody may have put anything there.

A move or a deletion that fails after the commit point would stop every writer, and one that
follows a link would reach into other folders.
"""

from fraud_ip.infra.storage import LocalStorage, Storage
from fraud_ip.tables import layout

_DEEPEST = 8


def is_plain(storage: Storage, path: str) -> bool:
    return not isinstance(storage, LocalStorage) or storage.is_plain(path)


def may_take(storage: Storage, folder: str, names: list[str]) -> bool:
    """Whether this process may move or delete these files of a folder."""
    if isinstance(storage, LocalStorage):
        return all(storage.may_remove(f"{folder}/{name}") for name in names)
    probe = f"{folder}/.probe"
    if (found := storage.stat(probe)) and found.is_dir:
        probe += layout.tag()
    try:
        storage.write(probe, b"")
        storage.remove(probe)
    except PermissionError:
        return False
    return True


def staged_in(storage: Storage, folder: str, depth: int = 0) -> set[str] | None:
    """The files in and below a folder. None if one is not plain, or not for us to take."""
    found = storage.stat(folder)
    if not (found and found.is_dir):
        return set()
    try:
        if depth > _DEEPEST or not is_plain(storage, folder):
            return None
        entries = storage.list(folder)
        names = [entry.name for entry in entries if not entry.is_dir]
        files = {f"{folder}/{name}" for name in names}
        if not all(is_plain(storage, f) for f in files) or not may_take(storage, folder, names):
            return None
    except PermissionError:
        return None
    for entry in entries:
        if entry.is_dir:
            if (below := staged_in(storage, f"{folder}/{entry.name}", depth + 1)) is None:
                return None
            files |= below
    return files
