"""Which topic gets what. Events have one of their own."""

import functools
import logging

from fraud_ip.settings import Settings

log = logging.getLogger(__name__)


class Topics:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.of_logs, *others = settings.log_topics
        self.of_events = next(iter(settings.events_topics), None)
        #: Those that were asked for, in order.
        self.used: dict[str, None] = {}
        self._is_of_events = functools.lru_cache(1024)(self._has_events)
        if others:
            log.info(
                "publishing to %s alone, the first of the topics that the job reads", self.of_logs
            )

    def __call__(self, head: bytes) -> str:
        """For a log that starts so."""
        topic = (b"{" in head and self._is_of_events(head) and self.of_events) or self.of_logs
        self.used[topic] = None
        return topic

    def _has_events(self, head: bytes) -> bool:
        from fraud_ip.parsing.parser import LogParser  # only now, as it is slow to load

        if (
            has_events := bool(LogParser.of(self._settings).context_of(head))
        ) and not self.of_events:
            log.warning(
                "these are events, which the job takes only from its events.topic; set that"
            )
        return has_events
