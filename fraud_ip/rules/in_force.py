"""The lookup and the thresholds that judge a batch, both from one reading of the rules file.

A threshold without the allow list that was written with it makes offenders of one's own machines,
so an edit of the rules takes effect as a whole or not at all.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.errors import UsageError
from fraud_ip.lists.feeds.loading import LoadedList, warn_of_demonstration
from fraud_ip.lists.readers.reading import read_entries
from fraud_ip.lists.spec import ListSpec, Section
from fraud_ip.lookup.custom import open_custom
from fraud_ip.lookup.hbase.lookup import HBaseLookup, open_hbase
from fraud_ip.lookup.interface import Lookup
from fraud_ip.lookup.memory import MemoryLookup
from fraud_ip.lookup.tags import Tags, membership
from fraud_ip.rules.language.parsing import Rules
from fraud_ip.rules.threshold import Threshold
from fraud_ip.rules.watch import ListWatch
from fraud_ip.rules.watching import Watching
from fraud_ip.settings import Settings


@dataclass(frozen=True)
class Policy:
    """All that one batch is judged by."""

    lookup: Lookup
    thresholds: tuple[Threshold, ...]
    #: The lists that the thresholds name.
    tags: Tags
    #: Why the newest rules file is not in force, if it is not.
    warning: str | None = None
    watching: Watching = field(default_factory=Watching)

    @classmethod
    def of(cls, lookup: Lookup, rules: Rules, tags: Tags, warning: str | None = None) -> "Policy":
        return cls(lookup, rules.thresholds, tags, warning, rules.watching)


class SingleList(NamedTuple):
    """One list, with a lookup that knows no other. It blocks or allows whom the list covers."""

    name: str
    action: Section
    entries: int
    lookup: Lookup


def open_in_force(settings: Settings) -> "_InMemory | _Elsewhere":
    """Has the `policy` in force, which `refresh` renews. Bad rules or lists raise at once."""
    return _InMemory(settings) if settings.lookup == "memory" else _Elsewhere(settings)


def open_lookup(settings: Settings) -> Lookup:
    """The lookup alone. One in memory follows the rules file's lists when it is refreshed."""
    lookup: Lookup
    if settings.lookup == "memory":
        watch = ListWatch(settings)
        lookup = MemoryLookup(watch.lists(), watch.newest_lists)
    else:
        lookup = open_hbase(settings) if settings.lookup == "hbase" else open_custom(settings)
    warn_of_demonstration([info.name for info in lookup.lists()])
    return lookup


def _single(loaded: LoadedList) -> SingleList:
    spec = loaded.spec
    return SingleList(spec.name, spec.action, len(loaded.entries), membership(loaded))


def _tags(watch: ListWatch, former: Tags | None = None) -> Tags:
    named = watch.rules.named_lists
    return (former or Tags()).with_lists([each for each in watch.lists() if each.spec in named])


class _InMemory:
    def __init__(self, settings: Settings) -> None:
        self.watch = ListWatch(settings)
        self._lookup = MemoryLookup(self.watch.lists())
        self.policy = Policy.of(self._lookup, self.watch.rules, _tags(self.watch))
        warn_of_demonstration([info.name for info in self._lookup.lists()])

    def refresh(self) -> None:
        self.watch.poll()
        self._lookup = self._lookup.with_lists(self.watch.lists())
        tags = _tags(self.watch, self.policy.tags)
        self.policy = Policy.of(self._lookup, self.watch.rules, tags, self.watch.warning)

    @property
    def rules(self) -> Rules:
        return self.watch.rules

    def each_list(self) -> list[SingleList]:
        return [_single(loaded) for loaded in self.watch.lists()]


class _Elsewhere:
    """HBase gets the file's lists through `lists load`. A user's own lookup never gets them.

    The lists that thresholds name are held in memory all the same.
    """

    def __init__(self, settings: Settings) -> None:
        self._is_hbase = settings.lookup == "hbase"
        self.watch = ListWatch(settings, only_named=True)
        self.rules = self.watch.rules
        self._hold_up = OngoingWarning()
        self._lookup = open_lookup(settings)
        self.policy = Policy.of(self._lookup, self.rules, _tags(self.watch))

    def refresh(self) -> None:
        self._lookup = self._lookup.refresh()
        self.watch.poll()
        newest, tags = self.watch.rules, self.policy.tags
        self._hold_up.set(self._unloaded(newest) if self._is_hbase else None)
        if self._hold_up.text is None:
            self.rules, tags = newest, _tags(self.watch, tags)
        warning = self.watch.warning or self._hold_up.text
        self.policy = Policy.of(self._lookup, self.rules, tags, warning)

    def each_list(self) -> list[SingleList]:
        """Of a user's own lookup, only the lists that thresholds name."""
        lookup = self._lookup
        stored = lookup.each_list() if isinstance(lookup, HBaseLookup) else []
        found = {i.name: SingleList(i.name, i.action, i.entries, one) for i, one in stored}
        named = [loaded for loaded in self.watch.lists() if loaded.spec.name not in found]
        return [*found.values(), *map(_single, named)]

    def _unloaded(self, newest: Rules) -> str | None:
        """What HBase lacks of the allow lists that an edit brings along with its thresholds."""
        if newest.thresholds == self.rules.thresholds:
            return None
        edited = (spec for spec in newest.lists if spec not in self.rules.lists)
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
        stored = {(info.name, info.action): info for info in self._lookup.lists()}
        info = stored.get((spec.name, spec.action))
        if spec.location is not None:  # it is read where `lists load` runs, perhaps not here
            return info is None
        written = read_entries(spec.entries, f"list {spec.name}")
        return info is None or not info.version.startswith(written.version)
