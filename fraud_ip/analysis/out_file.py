"""The file that --out names. A reader sees all of the old text or all of the new."""

import contextlib
import os
import stat
import uuid
from pathlib import Path

from fraud_ip.errors import FraudIpError, UsageError


class OutFile:
    """Checked when it is made, so that a wrong name does not come to light after the work.

    A replaced file keeps its mode and, where that is permitted, its owner. A link stays a link.
    """

    def __init__(self, path: Path) -> None:
        self._path = Path(os.path.realpath(path))
        folder = self._path.parent
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a regular file; give --out the name of one")
        if not folder.is_dir():
            raise UsageError(f"cannot write {path}: there is no folder {folder}; make it first")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise UsageError(f"cannot write {path}: {folder} is not writable; choose another")

    def text(self) -> str | None:
        """What it holds now, if it is there."""
        return self._path.read_text(errors="replace") if self._path.exists() else None

    def write(self, text: str) -> None:
        draft = self._path.with_name(f".fraud-ip-{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("xb") as file:
                self._pass_on_access(draft)
                file.write(text.encode(errors="replace"))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
        except OSError as error:
            raise FraudIpError(f"{self._path} is left as it was: {error.strerror}") from error
        finally:
            draft.unlink(missing_ok=True)

    def _pass_on_access(self, draft: Path) -> None:
        if self._path.exists():
            old = self._path.stat()
            with contextlib.suppress(PermissionError):
                os.chown(draft, -1, old.st_gid)
                os.chown(draft, old.st_uid, -1)
            draft.chmod(stat.S_IMODE(old.st_mode))
