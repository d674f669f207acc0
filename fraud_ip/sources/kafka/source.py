"""The job's batches.

The DStream says how far to read, and a batch always starts where the newest commit ended, so no
failure can make it skip or repeat.
"""

import functools
import logging
import threading
import time
from collections.abc import Generator, Iterator
from dataclasses import replace

from fraud_ip.base.ongoing_warning import OngoingWarning
from fraud_ip.errors import FraudIpError
from fraud_ip.infra.jvm.session import spark_session
from fraud_ip.infra.kafka.cluster import Cluster, Offsets, Ranges
from fraud_ip.infra.runners import Runner
from fraud_ip.parsing.parser import LogParser
from fraud_ip.settings import Settings
from fraud_ip.sources import Batch, End, JobSource, SourceChangedError
from fraud_ip.sources.kafka import positions
from fraud_ip.sources.kafka.dstream import DirectStream, Tick
from fraud_ip.sources.kafka.repeats.ranges import with_ranges
from fraud_ip.sources.kafka.repeats.sifting import Sieve, Sifted
from fraud_ip.sources.kafka.splits import Consumers, OffsetRanges
from fraud_ip.tables.log.commit import State
from fraud_ip.tables.log.writer import Writer

log = logging.getLogger(__name__)


class KafkaSource(JobSource):
    """One that is not live ends when it has given all that Kafka held when it resumed."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        writer: Writer,
        stop: threading.Event,
        is_live: bool,
    ) -> None:
        self._settings, self._cluster, self._writer, self._stop = settings, cluster, writer, stop
        self.is_live = is_live
        self._consumers = Consumers(settings)
        self._worked = time.monotonic()
        self._mirrored: Offsets = {}
        self._mirror_error = OngoingWarning()
        self._sieve, self._sifted = Sieve(writer, LogParser.of(settings)), Sifted({}, {})

    def resume(self) -> None:
        """Take the topics as they are now, and commit any new positions and gaps."""
        self._topics, state = positions.resume(self._settings, self._cluster, self._writer.state)
        self._cluster_id = self._cluster.id()
        if state != self._writer.state:
            self._writer.commit("start", state)
        self._consumers.reconnect(self._topics)
        self._goal = {} if self.is_live else self._cluster.latest(self._offsets())

    def batches(self) -> Generator[Batch | None, None, None]:
        if self._is_caught_up():
            return
        with DirectStream(spark_session(self._settings), self._settings, self._offsets()) as stream:
            log.info("reading %s into %s", ", ".join(self._topics), self._writer.storage.url())
            for tick in stream.ticks(self._stop):
                yield from self._up_to(tick) if tick else [None]
                if self._is_caught_up():
                    return

    def batch_of(self, ranges: Ranges) -> Batch:
        splits, self._sifted = OffsetRanges(self._consumers, ranges), Sifted({}, {})
        end, sift = functools.partial(self._end, ranges), functools.partial(self._sift, splits)
        return Batch(splits if ranges else None, end, sift)

    def sample(self) -> OffsetRanges:
        """To be staged in vain."""
        return OffsetRanges(self._consumers, {})

    def lag(self) -> int:
        return sum(self._backlog(self._offsets()).values())

    def mirror_offsets(self) -> None:
        """Copy the offsets to `group.id`. That is for lag monitors only, so it may fail."""
        if (offsets := self._offsets()) != self._mirrored:
            try:
                self._cluster.commit_group(self._settings.group_id, offsets)
                self._mirrored = offsets
                self._mirror_error.set(None)
            except FraudIpError as error:
                self._mirror_error.set(f"lag monitors will not see this job: {error}")

    def _up_to(self, tick: Tick) -> Iterator[Batch]:
        """Late ticks are passed over, so that a slow batch is followed by a large one and not by a
        queue of small ones. Should only late ones come, Kafka is asked how far to read.
        """
        has_just_worked = time.monotonic() - self._worked < max(self._settings.batch_interval, 1)
        if tick.is_late and has_just_worked:
            return
        until = tick.until or self._cluster.latest(self._offsets())
        while not (self._stop.is_set() or self._is_caught_up()):
            ranges = positions.next_ranges(self._offsets(), until, self._settings.batch_max_records)
            if not ranges:
                self._check_topics()
            yield self.batch_of(ranges)
            self._worked = time.monotonic()
            if not positions.backlog(self._offsets(), until):
                return

    def _sift(self, splits: OffsetRanges, runner: Runner) -> bool:
        self._sifted = self._sieve.sift(self._consumers.sent(), splits, runner)
        splits.dropped = self._sifted.dropped
        return bool(splits.dropped)

    def _end(self, ranges: Ranges, state: State) -> End:
        self._check_topics()  # after reading, so the records are surely those of this topic id
        if ranges:
            self._consumers.note_read()
        state = positions.advanced(state, self._topics, ranges)
        backlog = self._backlog(positions.offsets(state, self._topics))
        self.last_lag = sum(backlog.values())
        behind = [(self._topics[name].id, number) for name, number in backlog]
        now = self._writer.clock()
        shipped = with_ranges(state.shipped, self._sifted.kept, now)
        return End(replace(state, shipped=shipped, last_intake=now), behind, self._sifted.repeats)

    def _check_topics(self) -> None:
        present = self._cluster.describe(self._topics)
        if positions.identify(self._writer.state, self._cluster_id, present) != self._topics:
            raise SourceChangedError("the topics have changed; starting a new stream")

    def _offsets(self) -> Offsets:
        return positions.offsets(self._writer.state, self._topics)

    def _backlog(self, offsets: Offsets) -> Offsets:
        return positions.backlog(offsets, self._cluster.latest(offsets))

    def _is_caught_up(self) -> bool:
        reached = (at >= self._goal.get(key, 0) for key, at in self._offsets().items())
        return not self.is_live and all(reached)
