"""The lookup and the thresholds that judge a batch, both from one reading of the rules file.

A threshold without the allow list that was written with it makes offenders of one's own machines,
so an edit of the rules takes effect as a whole or not at all.
"""

import logging
from abc import ABC, abstractmethod

from fraud_ip.errors import UsageError
from fraud_ip.lists.reading import read_entries
from fraud_ip.lists.rules import Rules, RulesFile, Threshold
from fraud_ip.lists.spec import ListSpec
from fraud_ip.lists.watch import ListWatch, warn_of_demonstration
from fraud_ip.lookup.interface import Lookup
from fraud_ip.lookup.memory import MemoryLookup
from fraud_ip.lookup.opening import open_lookup
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)


class InForce(ABC):
    """Its attributes change together, and only in `refresh`."""

    lookup: Lookup
    thresholds: tuple[Threshold, ...]
    #: Why the newest rules file is not in force, if it is not.
    warning: str | None = None

    @abstractmethod
    def refresh(self) -> None:
        """Take up changed rules and lists. Call it between batches."""


class _InMemory(InForce):
    lookup: MemoryLookup

    def __init__(self, settings: Settings) -> None:
        self._watch = ListWatch(settings)
        self.lookup = MemoryLookup(self._watch.lists())
        self.thresholds = self._watch.rules.thresholds
        warn_of_demonstration([info.name for info in self.lookup.lists()])

    def refresh(self) -> None:
        self._watch.poll()
        self.lookup = self.lookup.with_lists(self._watch.lists())
        self.thresholds, self.warning = self._watch.rules.thresholds, self._watch.warning


class _Elsewhere(InForce):
    """HBase gets the file's lists through `lists load`. A user's own lookup never gets them."""

    def __init__(self, settings: Settings) -> None:
        self._is_hbase = settings.lookup == "hbase"
        self._file = RulesFile(settings)
        self._rules = self._file.current()
        self._hold_up: str | None = None
        self.lookup = open_lookup(settings)
        self.thresholds = self._rules.thresholds

    def refresh(self) -> None:
        self.lookup = self.lookup.refresh()
        newest = self._file.current()
        hold_up = self._unloaded(newest) if self._is_hbase else None
        if hold_up is None:
            self._rules, self.thresholds = newest, newest.thresholds
        elif hold_up != self._hold_up:
            log.warning("%s", hold_up)
        self._hold_up, self.warning = hold_up, self._file.warning or hold_up

    def _unloaded(self, newest: Rules) -> str | None:
        """What HBase lacks of the allow lists that an edit brings along with its thresholds."""
        if newest.thresholds == self.thresholds:
            return None
        edited = (spec for spec in newest.lists if spec not in self._rules.lists)
        try:
            names = [spec.name for spec in edited if spec.action == "allow" and self._lacks(spec)]
        except UsageError as error:
            return f"{error}; keeping the former thresholds"
        if not names:
            return None
        return (
            f"HBase lacks the edited rules' allow list {', '.join(names)}; keeping the former"
            " thresholds until `fraud-ip lists load` has run"
        )

    def _lacks(self, spec: ListSpec) -> bool:
        stored = {(info.name, info.action): info for info in self.lookup.lists()}
        info = stored.get((spec.name, spec.action))
        if spec.location is not None:  # it is read where `lists load` runs, perhaps not here
            return info is None
        written = read_entries(spec.entries, f"list {spec.name}")
        return info is None or not info.version.startswith(written.version)


def open_in_force(settings: Settings) -> InForce:
    """What the settings ask for, with its lists loaded. Bad rules or lists raise at once."""
    return _InMemory(settings) if settings.lookup == "memory" else _Elsewhere(settings)
