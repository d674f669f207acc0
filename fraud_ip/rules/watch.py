"""The lists in force, following the rules file and each list's own source."""

import logging
from dataclasses import replace

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.errors import FraudIpError
from fraud_ip.lists.feeds.feed import Feed, open_feed
from fraud_ip.lists.feeds.loading import LoadedList, current_lists, start_feeds
from fraud_ip.lists.spec import ListSpec
from fraud_ip.rules.file import RulesFile
from fraud_ip.rules.language.parsing import Rules
from fraud_ip.settings import Settings

log = logging.getLogger(__name__)


class ListWatch:
    """At the start every list must have a good version. Later, an edit of the rules takes effect
    as a whole, once each list that it names has one; until then the former rules stay in force.
    """

    def __init__(self, settings: Settings, only_named: bool = False) -> None:
        """`only_named` leaves out the lists that no threshold names."""
        self._settings, self._only_named = settings, only_named
        self._file = RulesFile(settings)
        #: The reading of the rules file that `lists` are of.
        self.rules = self._file.current()
        self._active = start_feeds(self._specs(self.rules), settings)
        self._pending: dict[ListSpec, Feed] = {}
        self._hold_up = OngoingWarning()
        has_block_list = any(spec.action == "block" for spec in self._active)
        if not (has_block_list or only_named or self.rules.thresholds):
            cause = "the rules name no block list" if settings.rules_file else "rules.file is unset"
            log.warning("%s, so no record is flagged and nobody offends", cause)

    def poll(self) -> None:
        """Take in what has changed. This never waits for a download."""
        newest = self._file.current()
        for feed in self._active.values():
            feed.poll()
        try:
            self._follow(newest)
            self._hold_up.set(None)
        except FraudIpError as error:
            self._hold_up.set(f"{error}; keeping the former rules")

    @property
    def warning(self) -> str | None:
        """Why the newest rules file is not in force, if it is not."""
        return self._file.warning or self._hold_up.text

    def lists(self) -> list[LoadedList]:
        """The lists as of the last poll or finished download."""
        return current_lists(self._active)

    def newest_lists(self) -> list[LoadedList]:
        """`poll` and `lists`, for a lookup on its own: the first list carries `warning` too."""
        self.poll()
        lists = self.lists()
        if lists and self.warning:
            warnings = filter(None, (lists[0].warning, self.warning))
            lists[0] = replace(lists[0], warning="; ".join(warnings))
        return lists

    def _follow(self, newest: Rules) -> None:
        self._pending = {
            spec: self._pending.get(spec) or open_feed(spec, self._settings)
            for spec in self._specs(newest)
            if spec not in self._active
        }
        for feed in self._pending.values():
            feed.poll()
        waiting = [feed for feed in self._pending.values() if feed.current is None]
        if fault := next((feed.fault for feed in waiting if feed.fault), None):
            raise FraudIpError(str(fault))
        if not waiting:
            known = self._active | self._pending
            self._active = {spec: known[spec] for spec in self._specs(newest)}
            self.rules, self._pending = newest, {}

    def _specs(self, rules: Rules) -> tuple[ListSpec, ...]:
        return rules.named_lists if self._only_named else rules.lists
