"""The two tokens. One that the settings lack is made once, and kept in a private file."""

import contextlib
import logging
import os
import re
import secrets
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from fraud_ip.base.paths import state_dir
from fraud_ip.errors import UsageError
from fraud_ip.infra.storage import LocalStorage
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)

CONSOLE_FILE, BOUNCER_FILE = "token", "bouncer-token"


@dataclass(frozen=True)
class Tokens:
    console: str
    bouncer: str

    @classmethod
    def of(cls, settings: Settings) -> "Tokens":
        tokens = cls(
            settings.serve_token or _kept(CONSOLE_FILE, "serve.token"),
            settings.serve_bouncer_token or _kept(BOUNCER_FILE, "serve.bouncer.token"),
        )
        if tokens.console == tokens.bouncer:
            raise UsageError("the bouncers' token equals the console's, so a bouncer could pardon")
        return tokens


def gate_key() -> str:
    """It signs what visitors see, so it is none that a person chose."""
    return _kept("gate-key", None)


def _kept(name: str, key: str | None) -> str:
    file, new = state_dir() / name, secrets.token_hex(24)
    try:
        if not file.exists():
            with contextlib.suppress(FileExistsError):  # another console has just made it
                LocalStorage(file.parent, 0o600).create(name, f"{new}\n".encode())
        token = file.read_text(errors="replace").strip()
    except OSError as error:
        log.warning(
            "cannot keep a token in %s: %s; set %sXDG_STATE_HOME to a folder that can be written",
            *(file, error.strerror, f"{key}, or " if key else ""),
        )
        return new
    if not re.fullmatch(r"[\w-]{16,}", token, re.ASCII):
        remedy = "delete it to get a new one" + f", or set {key}" * bool(key)
        raise UsageError(f"{file} holds no token; {remedy}")
    if _others_can_read(file):
        raise UsageError(f"other users can read {file}; delete it to get a new token, or chmod 600")
    return token


def printable(link: str, output: TextIO) -> str:
    """A link that signs in. Where others could read it, the token's place stands for the token."""
    url, _, query = link.partition("?")
    if query and _is_shared(output):
        return f"{url} (others may read this log, so the token is in {state_dir() / CONSOLE_FILE})"
    return link


def _is_shared(output: TextIO) -> bool:
    try:
        mode = os.fstat(output.fileno()).st_mode
    except (OSError, ValueError):  # it does not leave this process
        return False
    if stat.S_ISREG(mode):
        return _others_can_read(Path(f"/dev/fd/{output.fileno()}"))
    return stat.S_ISSOCK(mode)  # as systemd's journal is


def _others_can_read(file: Path) -> bool:
    folders = Path(os.path.realpath(file)).parents
    try:
        is_reached = all(each.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH) for each in folders)
    except OSError:
        is_reached = True
    return is_reached and bool(file.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH))
