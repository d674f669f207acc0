"""The optional Prometheus endpoint. conf/prometheus-alerts.yaml has rules that go with it."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import asdict

from prometheus_client import CollectorRegistry, Histogram, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fraud_ip.errors import UsageError
from fraud_ip.jobs.progress import Progress
from fraud_ip.rules.watching import KINDS
from fraud_ip.settings import Settings

_TOTALS = {
    "records": ("fraud_ip_records", "Rows committed to iprecords"),
    "fraud": ("fraud_ip_fraud_records", "Rows committed to fraudips"),
    "rejected": ("fraud_ip_rejected_records", "Records whose client could not be read"),
    "offenders": ("fraud_ip_offenders", "Rows committed to offenders"),
    "unreadable_requests": (
        "fraud_ip_unreadable_requests",
        "Records with no readable path or status",
    ),
    "unreadable_times": ("fraud_ip_unreadable_times", "Records with a client but no readable time"),
    "repeats": ("fraud_ip_repeated_records", "Records dropped, since their lines were stored"),
}
_BUCKETS = (0.1, 0.25, 0.5, 1, 2, 3, 5, 10, 30, 60, 300)


class _ProgressCollector(Collector):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def collect(self) -> Iterator[Metric]:
        progress = self._progress
        yield CounterMetricFamily("fraud_ip_faults", "Faults that were retried", progress.faults)
        yield GaugeMetricFamily("fraud_ip_retrying", "1 during a fault", bool(progress.fault))
        yield GaugeMetricFamily(
            "fraud_ip_last_success_timestamp_seconds",
            "When the job last got through an interval",
            progress.last_success,
        )
        yield GaugeMetricFamily(
            "fraud_ip_start_timestamp_seconds", "When this run started", progress.started
        )
        yield GaugeMetricFamily(
            "fraud_ip_last_gap_timestamp_seconds",
            "When this run last recorded a gap, or 0",
            progress.last_gap,
        )
        if progress.lag is None:  # still starting: a zero would look like a counter's reset
            return
        for field, count in asdict(progress.totals).items():
            yield CounterMetricFamily(*_TOTALS[field], count)
        yield GaugeMetricFamily("fraud_ip_lag_records", "Records not yet committed", progress.lag)
        yield GaugeMetricFamily(
            "fraud_ip_idle_seconds",
            "Since records were last committed",
            time.time() - progress.last_intake,
        )
        yield GaugeMetricFamily("fraud_ip_gaps", "Recorded gaps of lost records", progress.gaps)
        yield GaugeMetricFamily(
            "fraud_ip_rules_failing",
            "1 while the newest rules are not in force",
            bool(progress.rules_warning),
        )
        if last := progress.last_batch:
            yield GaugeMetricFamily(
                "fraud_ip_last_batch_timestamp_seconds", "When rows were last added", last["time"]
            )
        yield from self._lists()
        total = CounterMetricFamily("fraud_ip_incidents", "Incidents opened", labels=["kind"])
        going = GaugeMetricFamily(
            "fraud_ip_open_incidents", "Incidents that go on", labels=["kind"]
        )
        for kind in KINDS:
            total.add_metric([kind], progress.incidents[0].get(kind, 0))
            going.add_metric([kind], progress.incidents[1].get(kind, 0))
        yield from (total, going)

    def _lists(self) -> Iterator[Metric]:
        labels = ("list", "action")
        age = GaugeMetricFamily("fraud_ip_list_age_seconds", "Age of a list", labels=labels)
        entries = GaugeMetricFamily("fraud_ip_list_entries", "Size of a list", labels=labels)
        failing = GaugeMetricFamily(
            "fraud_ip_list_failing", "1 while a list's newest version is unusable", labels=labels
        )
        for info in self._progress.lists:
            age.add_metric((info.name, info.action), time.time() - info.updated.timestamp())
            entries.add_metric((info.name, info.action), info.entries)
            failing.add_metric((info.name, info.action), bool(info.warning))
        yield from (age, entries, failing)


@contextlib.contextmanager
def serve_metrics(settings: Settings, progress: Progress) -> Iterator[None]:
    """Serve inside the block, if `metrics.port` is set."""
    if settings.metrics_port is None:
        yield
        return
    registry = CollectorRegistry()
    registry.register(_ProgressCollector(progress))
    progress.on_batch = Histogram(
        "fraud_ip_batch_duration_seconds", "Read to commit", buckets=_BUCKETS, registry=registry
    ).observe
    try:
        server, _ = start_http_server(settings.metrics_port, settings.metrics_host, registry)
    except OSError as error:
        address = f"{settings.metrics_host}:{settings.metrics_port}"
        raise UsageError(f"cannot serve metrics on {address}: {error.strerror}") from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
