"""Downloads from a Maven repository.

A file gets its final name only once it is whole and matches its checksum, so runs may overlap or
be killed: at worst a hidden `.part` file stays behind, which a later download sweeps.
"""

import hashlib
import os
import threading
import time
import urllib.parse
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packageurl.contrib import purl2url

from fraud_ip.base import http
from fraud_ip.base.retry import retrying
from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.infra.jvm.install.lock import Artifact

_TIMEOUT = 10.0
#: No new attempt begins later than this after the first, so a failure shows within 30 s.
_PATIENCE = 12.0
_PAUSES = (0.5, 1.0, 2.0)
_FINAL = (401, 403, 404)
_ABANDONED_AFTER = 3600.0
_REMEDY = "Set FRAUD_IP_MAVEN_URL to a Maven mirror, or FRAUD_IP_JARS to a folder of the jars."


def default_url() -> str:
    """Maven Central."""
    return str(purl2url.DEFAULT_MAVEN_REPOSITORY)


class Repository:
    """The mirror of FRAUD_IP_MAVEN_URL, which may hold `user:password@`, else the default."""

    def __init__(self) -> None:
        try:
            parts = urllib.parse.urlsplit(os.environ.get("FRAUD_IP_MAVEN_URL") or default_url())
            if parts.scheme not in ("http", "https", "file") or parts.port == 0:
                raise ValueError
        except ValueError:
            raise UsageError("FRAUD_IP_MAVEN_URL must be an http, https or file URL.") from None
        self._url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        #: Without the login.
        self.url = self._url.replace(parts.netloc, parts.netloc.rpartition("@")[2], 1)
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        """Make the downloads of other threads give up."""
        self._cancelled.set()

    def download(self, artifact: Artifact, target: Path) -> None:
        again = retrying(UnavailableError, _PAUSES, tries=len(_PAUSES) + 1, seconds=_PATIENCE)
        again(self._download, artifact, target)

    def _download(self, artifact: Artifact, target: Path) -> None:
        if artifact.sha256:
            digest, expected = hashlib.sha256(), artifact.sha256
        else:
            published = b"".join(self._chunks(artifact, ".sha1"))
            digest, expected = hashlib.sha1(), published[:40].decode(errors="replace").lower()
        part = target.with_name(f".{uuid.uuid4().hex}.part")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            _sweep(target.parent)
            with part.open("wb") as file:
                for chunk in self._chunks(artifact, ""):
                    digest.update(chunk)
                    file.write(chunk)
                file.flush()
                os.fsync(file.fileno())
            if digest.hexdigest() != expected:
                raise FraudIpError(f"{artifact} from {self.url} has the wrong checksum. {_REMEDY}")
            part.replace(target)
        except OSError as error:
            raise FraudIpError(
                f"Cannot write {target}: {error.strerror}. Set FRAUD_IP_CACHE to another folder."
            ) from None
        finally:
            with suppress(OSError):
                part.unlink()

    def _chunks(self, artifact: Artifact, suffix: str) -> Iterator[bytes]:
        url = f"{self._url}/{artifact.repository_path}{suffix}"
        failure = f"Cannot download {artifact} from {self.url}"
        try:
            if url.startswith("file:"):
                yield Path(urllib.parse.unquote(urllib.parse.urlsplit(url).path)).read_bytes()
                return
            with http.request("GET", url, timeout=_TIMEOUT) as response:
                if not response.is_success:
                    kind = FraudIpError if response.status_code in _FINAL else UnavailableError
                    raise kind(f"{failure}: HTTP {http.status(response)}. {_REMEDY}")
                for chunk in response.iter_raw():
                    if self._cancelled.is_set():
                        raise FraudIpError(f"{failure}: cancelled")
                    yield chunk
        except (OSError, ValueError) as error:
            raise UnavailableError(f"{failure}: {error}. {_REMEDY}") from None


def _sweep(folder: Path) -> None:
    for part in folder.glob(".*.part"):
        with suppress(FileNotFoundError):
            if time.time() - part.stat().st_mtime > _ABANDONED_AFTER:
                part.unlink()
