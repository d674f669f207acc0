"""Where the product's own files are."""

import os
from pathlib import Path

from platformdirs.unix import Unix

_FOLDERS = Unix("fraud-ip")  # on macOS too, so that the docs name one place
_PACKAGE = Path(__file__).resolve().parents[1]


def bundled(folder: str) -> Path:
    """The `hive` or `conf` folder: inside the package in a wheel, beside it in a checkout."""
    packaged = _PACKAGE / folder
    return packaged if packaged.is_dir() else _PACKAGE.parent / folder


def cache_dir() -> Path:
    """The user's cache, for jars and downloaded lists. FRAUD_IP_CACHE moves it."""
    if chosen := os.environ.get("FRAUD_IP_CACHE"):
        return Path(chosen).expanduser().absolute()
    return _FOLDERS.user_cache_path


def state_dir() -> Path:
    """Where the producer keeps its positions, and `serve` what it has told bouncers."""
    return _FOLDERS.user_state_path
