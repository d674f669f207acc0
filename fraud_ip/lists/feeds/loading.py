"""Lists with their entries, as a lookup takes them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from fraud_ip.lists.entries import Entries
from fraud_ip.lists.feeds.feed import Feed, open_feed
from fraud_ip.lists.spec import DEMO_LIST_NAME, ListSpec
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedList:
    """A list as it is now. `warning` stands while its newest version cannot be used."""

    spec: ListSpec
    entries: Entries
    updated: float
    warning: str | None = None
    #: The lines that could not be read, and other doubts.
    skipped: str | None = None


def load_lists(specs: Sequence[ListSpec], settings: Settings) -> list[LoadedList]:
    """Lists read once. One with no good version raises what is wrong with it."""
    return current_lists(start_feeds(specs, settings))


def warn_of_demonstration(names: Sequence[str]) -> None:
    """Say so if the demonstration list is among the lists in use."""
    if DEMO_LIST_NAME in names:
        log.warning(
            "using the demonstration rules: 16 arbitrary networks that say nothing about real"
            " fraud; for a real log, name your own rules.file"
        )


def start_feeds(specs: Sequence[ListSpec], settings: Settings) -> dict[ListSpec, Feed]:
    """A feed for each list, each with a good version."""
    feeds = {spec: open_feed(spec, settings) for spec in specs}
    for feed in feeds.values():
        feed.update()
        if feed.fault and feed.current is None:
            raise feed.fault
    return feeds


def current_lists(feeds: dict[ListSpec, Feed]) -> list[LoadedList]:
    return [
        LoadedList(spec, version.entries, version.updated, feed.warning, version.skipped)
        for spec, feed in feeds.items()
        if (version := feed.current)
    ]
