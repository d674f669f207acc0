"""The public feeds that have a name, from `catalogue.yaml`."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from fraud_ip.base import quick_yaml
from fraud_ip.base.values import duration
from fraud_ip.lists.spec import Selection

FILE = Path(__file__).with_suffix(".yaml")


@dataclass(frozen=True)
class NamedFeed:
    """Where a public list is, how to read it, and what it may be used for."""

    name: str
    about: str
    url: str
    selection: Selection
    #: Seconds between downloads: by default, and the fewest that the rules may ask for.
    refresh: float
    least_refresh: float
    terms: str
    terms_url: str
    #: Those of `block`, `allow` and `tag` under which the rules may name it.
    sections: tuple[str, ...]


@functools.cache
def catalogue() -> Mapping[str, NamedFeed]:
    """The entries of `catalogue.yaml`, by name."""
    entries: dict[str, Any] = yaml.load(FILE.read_bytes(), quick_yaml.LOADER)
    return {name: _feed(name, entry) for name, entry in entries.items()}


def _feed(name: str, entry: Mapping[str, Any]) -> NamedFeed:
    selection = entry.get("selection", {})
    where = tuple((key, tuple(values)) for key, values in selection.get("where", {}).items())
    read = {
        "selection": Selection(**{**selection, "where": where}),
        "refresh": duration(entry["refresh"]),
        "least_refresh": duration(entry["least_refresh"]),
        "sections": tuple(entry["sections"]),
    }
    return NamedFeed(name=name, **{**entry, **read})
