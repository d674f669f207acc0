"""Where the product's own files are."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def bundled(folder: str) -> Path:
    """The `hive` or `conf` folder: inside the package in a wheel, beside it in a checkout."""
    packaged = _PACKAGE / folder
    return packaged if packaged.is_dir() else _PACKAGE.parent / folder


def cache_dir() -> Path:
    """The user's cache, for jars and downloaded lists. FRAUD_IP_CACHE moves it."""
    if chosen := os.environ.get("FRAUD_IP_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fraud-ip"
