"""The lists in force, following the rules file and each list's own source."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from fraud_ip.errors import FraudIpError
from fraud_ip.lists.entries import Entries
from fraud_ip.lists.feeds import Feed, open_feed
from fraud_ip.lists.rules import Rules, RulesFile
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


class ListWatch:
    """At the start every list must have a good version. Later, an edit of the rules takes effect
    as a whole, once each list that it names has one; until then the former rules stay in force.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._file = RulesFile(settings)
        #: The reading of the rules file that `lists` are of.
        self.rules = self._file.current()
        self._active = _first_feeds(self.rules.lists, settings)
        self._pending: dict[ListSpec, Feed] = {}
        self._hold_up: str | None = None
        if not any(spec.action == "block" for spec in self._active):
            log.warning("the rules name no block list, so no record is flagged")

    def poll(self) -> None:
        """Take in what has changed. This never waits for a download."""
        newest = self._file.current()
        for feed in self._active.values():
            feed.poll()
        try:
            self._follow(newest)
            self._hold_up = None
        except FraudIpError as error:
            hold_up = f"{error}; keeping the former rules"
            if hold_up != self._hold_up:
                log.warning("%s", hold_up)
            self._hold_up = hold_up

    @property
    def warning(self) -> str | None:
        """Why the newest rules file is not in force, if it is not."""
        return self._file.warning or self._hold_up

    def lists(self) -> list[LoadedList]:
        """The lists as of the last poll or finished download."""
        return _loaded(self._active)

    def _follow(self, newest: Rules) -> None:
        self._pending = {
            spec: self._pending.get(spec) or open_feed(spec, self._settings)
            for spec in newest.lists
            if spec not in self._active
        }
        for feed in self._pending.values():
            feed.poll()
        waiting = [feed for feed in self._pending.values() if feed.edition is None]
        if fault := next((feed.fault for feed in waiting if feed.fault), None):
            raise FraudIpError(str(fault))
        if not waiting:
            known = self._active | self._pending
            self._active, self._pending = {spec: known[spec] for spec in newest.lists}, {}
            self.rules = newest


def load_lists(specs: Sequence[ListSpec], settings: Settings) -> list[LoadedList]:
    """Lists read once. One with no good version raises what is wrong with it."""
    return _loaded(_first_feeds(specs, settings))


def warn_of_demonstration(names: Sequence[str]) -> None:
    """Say so if the demonstration list is among the lists in use."""
    if DEMO_LIST_NAME in names:
        log.warning(
            "using the demonstration rules: 16 arbitrary networks that say nothing about real"
            " fraud; set rules.file or pass --list"
        )


def _first_feeds(specs: Sequence[ListSpec], settings: Settings) -> dict[ListSpec, Feed]:
    feeds = {spec: open_feed(spec, settings) for spec in specs}
    for feed in feeds.values():
        feed.update()
        if feed.fault and feed.edition is None:
            raise feed.fault
    return feeds


def _loaded(feeds: dict[ListSpec, Feed]) -> list[LoadedList]:
    return [
        LoadedList(spec, edition.entries, edition.updated, feed.warning)
        for spec, feed in feeds.items()
        if (edition := feed.edition)
    ]
