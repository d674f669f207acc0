"""The file that --out names. A reader sees all of the old text or all of the new."""

import contextlib
import os
import stat
import uuid
from pathlib import Path

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.infra.storage import is_full


class NoRoomError(FraudIpError):
    """The file's disk is full."""


class OutFile:
    """Checked when it is made, so that a wrong name does not come to light after the work.

    A replaced file keeps its mode and, where that is permitted, its owner. A link stays a link.
    """

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(path))
        folder = self.path.parent
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a regular file; name one")
        if not folder.is_dir():
            raise UsageError(f"cannot write {path}: there is no folder {folder}; make it first")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise UsageError(f"cannot write {path}: {folder} is not writable; choose another")

    def text(self) -> str | None:
        """What it holds now, if it is there."""
        return self.path.read_text(errors="replace") if self.path.exists() else None

    def write(self, text: str, *, is_urgent: bool = False) -> None:
        """With no room for a second copy, an urgent text is written over the old one."""
        data = text.encode(errors="replace")
        try:
            try:
                self._replace(data)
            except OSError as error:
                if not (is_urgent and is_full(error) and os.access(self.path, os.W_OK)):
                    raise
                self._overwrite(data)
        except OSError as error:
            kind = NoRoomError if is_full(error) else FraudIpError
            raise kind(f"{self.path} is left as it was: {error.strerror}") from error

    def _overwrite(self, data: bytes) -> None:
        """Empty lines take any further room first, and stand in for the old text's last lines."""
        with self.path.open("r+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            try:
                while (lacking := len(data) - file.tell()) > 0:
                    file.write(b"\n" * lacking)
            except OSError:
                file.truncate(size)
                raise
            file.seek(0)
            rest = data.ljust(size, b"\n")
            while rest:
                rest = rest[file.write(rest) :]
            file.truncate(len(data))
            os.fsync(file.fileno())

    def _replace(self, data: bytes) -> None:
        draft = self.path.with_name(f".fraud-ip-{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("xb") as file:
                self._pass_on_access(draft)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)

    def _pass_on_access(self, draft: Path) -> None:
        if self.path.exists():
            old = self.path.stat()
            with contextlib.suppress(PermissionError):
                os.chown(draft, -1, old.st_gid)
                os.chown(draft, old.st_uid, -1)
            draft.chmod(stat.S_IMODE(old.st_mode))
