"""The browsers that are signed in.

Each has an empty file, as old as its session, so a restart neither ends a session nor revives one.
Its name is a hash of the cookie and the token, so it gives neither away, and a new token ends it.
"""

import hmac
import logging
import secrets
import time

from fraud_ip.base.paths import state_dir
from fraud_ip.infra.storage import LocalStorage

log = logging.getLogger(__name__)

SECONDS = 12 * 3600


class Sessions:
    def __init__(self, token: str) -> None:
        self._token, self._files = token, LocalStorage(state_dir() / "sessions", 0o600)
        #: When each began that could not be stored, as on a full disk.
        self._unsaved: dict[str, float] = {}

    def begin(self) -> str:
        """The new session's cookie."""
        cookie = secrets.token_urlsafe(32)
        try:
            for entry in self._files.list(""):
                if entry.modified < time.time() - SECONDS:
                    self._files.delete(entry.name)
            self._files.write(self._name(cookie), b"")
        except OSError as error:
            log.warning("a restart will end this session: %s: %s", self._files.root, error.strerror)
            self._unsaved[self._name(cookie)] = time.time()
        return cookie

    def is_open(self, cookie: str) -> bool:
        name = self._name(cookie)
        try:
            began = self._unsaved.get(name) or (self._files.root / name).stat().st_mtime
        except OSError:
            return False
        return time.time() < began + SECONDS

    def end(self, cookie: str) -> None:
        if self.is_open(cookie) and not self._unsaved.pop(self._name(cookie), None):
            self._files.delete(self._name(cookie))

    def _name(self, cookie: str) -> str:
        return hmac.digest(self._token.encode(), cookie.encode(), "sha256").hex()
