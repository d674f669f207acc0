"""Pinned jars, fetched once into the user's cache.

The cache's `jars` folder is laid out as a Maven repository. With FRAUD_IP_JARS set nothing is
downloaded: the jars are taken from that folder, where they lie side by side or in the same layout.
"""

import hashlib
import logging
import os
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from fraud_ip.base import paths
from fraud_ip.errors import UsageError
from fraud_ip.infra.jvm.install.lock import Artifact, read

log = logging.getLogger(__name__)

LOCKS = Path(__file__).parent / "locks"


def fetch(lock: Path) -> list[Path]:
    """The files of a lock, in class path order."""
    return obtain(read(lock))


def obtain(artifacts: list[Artifact]) -> list[Path]:
    """The artifacts' files, in the same order."""
    if folder := os.environ.get("FRAUD_IP_JARS"):
        return _from_folder(artifacts, Path(folder).expanduser().absolute())
    cache = paths.cache_dir() / "jars"
    targets = {artifact: cache / artifact.repository_path for artifact in artifacts}
    missing = {artifact: file for artifact, file in targets.items() if not os.access(file, os.R_OK)}
    if missing:
        log.info("Downloading %d jars into %s. This happens once.", len(missing), cache)
        _download(missing)
    return list(targets.values())


def _download(targets: dict[Artifact, Path]) -> None:
    from fraud_ip.infra.jvm.install.repository import Repository  # few runs need an HTTP client

    repository = Repository()
    pool = ThreadPoolExecutor(8)
    try:
        downloads = [pool.submit(repository.download, *target) for target in targets.items()]
        for download in as_completed(downloads):
            download.result()
    finally:
        repository.cancel()
        pool.shutdown(wait=False, cancel_futures=True)


def _from_folder(artifacts: list[Artifact], folder: Path) -> list[Path]:
    files, missing = [], []
    for artifact in artifacts:
        places = (folder / artifact.repository_path, folder / artifact.file_name)
        file = next((place for place in places if os.access(place, os.R_OK)), None)
        if file is None:
            missing.append(artifact.file_name)
        elif artifact.sha256 and hashlib.sha256(file.read_bytes()).hexdigest() != artifact.sha256:
            raise UsageError(f"{file} has the wrong checksum. Replace it with {artifact}.")
        else:
            files.append(file)
    if missing:
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        raise UsageError(
            f"FRAUD_IP_JARS is {folder}, which lacks {', '.join(missing[:5])}{more}. Copy the "
            "`jars` folder of fraud-ip's cache from a machine that has run this, or unset it."
        )
    return files
