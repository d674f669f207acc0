"""Storage on a local or mounted disk.

Hadoop's local file system is not used here: its rename overwrites, so it cannot commit, it never
syncs, and it would make every command start a JVM.
"""

import contextlib
import errno
import os
import shutil
import stat
import uuid
from collections.abc import Callable
from pathlib import Path

from fraud_ip.infra.storage.base import Entry, Storage, despite_removal

# The folder is gone, is not empty (two spellings), is a symbolic link, or is a mount point.
_NOT_TO_REMOVE = (errno.ENOENT, errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR, errno.EBUSY)
_BAD_LINK = (errno.ELOOP, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EACCES)


class LocalStorage(Storage):
    """A root that it makes is closed to other users. Below it the umask applies, so that one
    `chmod` of the root shares everything."""

    def __init__(self, root: str | Path, file_mode: int = 0o666) -> None:
        self.root, self._file_mode = Path(root).absolute(), file_mode

    def url(self, path: str = "") -> str:
        return f"file:{self.root / path}"

    def stat(self, path: str) -> Entry | None:
        return _entry(self.root / path)

    def list(self, folder: str) -> list[Entry]:
        try:
            with os.scandir(self.root / folder) as children:
                entries = [entry for child in children if (entry := _entry(child))]
        except FileNotFoundError:
            return []
        return sorted(entries, key=lambda entry: entry.name)

    def read(self, path: str) -> bytes:
        if (file := self.root / path).is_fifo() or file.is_char_device():  # it might never end
            raise OSError(errno.EINVAL, "Not a regular file", str(file))
        return file.read_bytes()

    def write(self, path: str, data: bytes) -> None:
        self._put(path, data, os.replace)

    def create(self, path: str, data: bytes) -> None:
        self._put(path, data, os.link)  # unlike a rename, a hard link never overwrites

    def move(self, source: str, target: str) -> None:
        old, new = self.root / source, self.root / target
        old.stat()
        if new.exists():
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(new))
        _fill(new.parent, lambda: old.rename(new))
        _sync(new.parent)

    def delete(self, path: str) -> None:
        target = self.root / path
        with contextlib.suppress(FileNotFoundError):
            if target.is_dir():
                shutil.rmtree(target)
            else:
                target.unlink()

    def remove(self, path: str) -> None:
        target = self.root / path
        try:
            if target.is_dir():
                target.rmdir()
            else:
                target.unlink()
        except IsADirectoryError:
            pass  # it was made just now, for a file that is on its way
        except OSError as error:
            if error.errno not in _NOT_TO_REMOVE:
                raise

    def make_folder(self, path: str) -> None:
        self._make_root()
        _make_folder(self.root / path)

    def sync(self, path: str) -> None:
        """Make a file that was written in place survive a power cut."""
        _sync(self.root / path)

    def is_plain(self, path: str) -> bool:
        """False for a link, a pipe, a socket or a device."""
        with contextlib.suppress(FileNotFoundError):
            return stat.S_IFMT((self.root / path).lstat().st_mode) in (stat.S_IFREG, stat.S_IFDIR)
        return True

    def may_remove(self, file: str) -> bool:
        """Linux's rmdir asks for the right to delete, sticky and immutable bits included, before
        it finds that a file is no folder."""
        try:
            (self.root / file).rmdir()
        except PermissionError:
            return False
        except (FileNotFoundError, NotADirectoryError):
            pass
        return os.access((self.root / file).parent, os.W_OK, effective_ids=True)

    def _put(self, path: str, data: bytes, place: Callable[[Path, Path], None]) -> None:
        target = self.root / path
        draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
        try:
            self._make_root()
            _fill(target.parent, lambda: draft.touch(self._file_mode, exist_ok=False))
            draft.write_bytes(data)
            _sync(draft)
            place(draft, target)
        finally:
            draft.unlink(missing_ok=True)
        _sync(target.parent)

    def _make_root(self) -> None:
        if not self.root.is_dir():
            _make_folder(self.root.parent)
            self.root.mkdir(0o700, exist_ok=True)
            _sync(self.root.parent)


def _entry(file: Path | os.DirEntry[str]) -> Entry | None:
    try:
        found = file.stat()
    except FileNotFoundError:
        return None
    except OSError as error:
        is_link = os.path.islink(file)  # noqa: PTH114  (it never raises)
        if not (is_link and error.errno in _BAD_LINK):
            raise
        found = os.lstat(file)
    return Entry(file.name, stat.S_ISDIR(found.st_mode), found.st_size, found.st_mtime)


def _fill(folder: Path, put_file: Callable[[], object]) -> None:
    def make_and_fill() -> None:
        _make_folder(folder)
        put_file()

    despite_removal(make_and_fill)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        try:
            folder.mkdir()
        except FileExistsError:
            if not stat.S_ISDIR(folder.stat().st_mode):
                raise
        _sync(folder.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
