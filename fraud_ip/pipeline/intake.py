"""What batches are judged by: the rules, the lists, the geo data and who was blocked when."""

import time
from collections.abc import Sequence

from fraud_ip.geo.watch import GeoWatch
from fraud_ip.lists.protected import Protected
from fraud_ip.lookup import Lookup
from fraud_ip.parsing.parser import LogParser
from fraud_ip.pipeline.detect.detector import Detector, Reference
from fraud_ip.pipeline.past_blocks import PastBlocks
from fraud_ip.pipeline.proxy_check import ProxyCheck
from fraud_ip.pipeline.staging import BatchContext
from fraud_ip.rules.in_force import open_in_force
from fraud_ip.rules.threshold import Threshold
from fraud_ip.settings import Settings
from fraud_ip.tables.log.writer import Committer


class Intake:
    """Opens the lookup and the rules at once, so that bad ones are found before any work."""

    def __init__(self, settings: Settings) -> None:
        self.parser = LogParser.of(settings)
        self._geo, self._keeps_requests = GeoWatch(settings), settings.requests_enabled
        self._alerting = settings.output_topic is not None
        self._protected, self._blocks = Protected(settings.protect), PastBlocks()
        self._in_force = open_in_force(settings)
        self.proxies = ProxyCheck(self.parser)

    @property
    def lookup(self) -> Lookup:
        return self._in_force.policy.lookup

    @property
    def rules_warning(self) -> str | None:
        """Why the newest rules file is not in force, if it is not."""
        return self._in_force.policy.warning

    @property
    def thresholds(self) -> Sequence[Threshold]:
        """With the gauges."""
        policy = self._in_force.policy
        return (*policy.thresholds, *policy.watching.gauges)

    def close(self) -> None:
        self.lookup.close()

    def refresh(self) -> None:
        """Take up changed rules, lists and geo databases. Call it between batches."""
        self._geo.refresh()
        self._in_force.refresh()

    def begin(self, writer: Committer) -> BatchContext:
        rules, now = self._in_force.policy, time.time_ns() // 1000
        detector = Detector(
            self.parser,
            self.thresholds,
            writer.next_number,
            now,
            self._keeps_requests,
            self._protected,
            rules.watching,
        )
        blocks = self._blocks.current(writer, rules.thresholds)
        known = Reference(rules.lookup, rules.tags, self._geo.geo, blocks)
        return BatchContext(detector, known, writer.new_staging(), self._alerting)
