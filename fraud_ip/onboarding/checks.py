"""What `doctor` checks. None changes a table or creates a topic."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from fraud_ip.enforce.notifications.notifier import endpoints
from fraud_ip.errors import FraudIpError
from fraud_ip.geo.watch import GeoWatch
from fraud_ip.infra.jvm.install.java import java_version, spark_java
from fraud_ip.infra.jvm.install.spark_home import spark_version
from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.infra.storage import needs_jvm, open_storage
from fraud_ip.lists.spec import DEMO_LIST_NAME
from fraud_ip.onboarding import enforcement
from fraud_ip.onboarding.enforcement import Findings, Outcome
from fraud_ip.onboarding.sample import Sample
from fraud_ip.rules.file import RulesFile
from fraud_ip.rules.in_force import open_in_force
from fraud_ip.settings import Settings
from fraud_ip.tables import layout
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.log.lease import current_holder
from fraud_ip.tables.opening import check_conditional_puts

_UNENFORCED = "nothing enforces challenges"
_SNIPPET = "add the gate's snippet, from `fraud-ip init` or conf/, to the web server"


class Diagnosis(NamedTuple):
    check: str
    outcome: Outcome
    detail: str


def run_checks(settings: Settings, url: str | None = None) -> Iterator[Diagnosis]:
    """One that fails does not stop the others. `url` is a page of the site that is guarded."""
    checks = dict(_CHECKS)
    if url:  # before the gate's check, which then sees its requests
        checks["blocks"] = partial(enforcement.site, url=url), ""
    is_small = not (settings.get("broker.list") or settings.hive_metastore_uris)
    if settings.log_files and is_small and not needs_jvm(settings.output_path):
        del checks["Java"], checks["Kafka"]
    for name, (check, remedy) in checks.items():
        try:
            for outcome, detail in check(settings):
                yield Diagnosis(name, outcome, detail)
        except (FraudIpError, OSError) as error:
            yield Diagnosis(name, "FAILED", f"{str(error).rstrip('.')}. {remedy}".strip())


def check_sample(sample: Sample) -> Iterator[Diagnosis]:
    if sample.problem:
        yield Diagnosis("log", "FAILED", sample.problem)
    else:
        own, how = (
            (["event"], "as events") if sample.is_of_events else (["path", "status"], "whole")
        )
        whole = len(sample.rows.select(["client", "event_time", *own]).drop_null())
        yield Diagnosis("log", "ok", f"{whole:,} of {len(sample.rows):,} lines are read {how}")
        if not sample.is_of_events and sample.rows["user_agent"].null_count == len(sample.rows):
            lack = "no line has a user agent, which most rules of the web pack need"
            yield Diagnosis("log", "note", f"{lack}; have the server log the combined format")
    if sample.forgery:
        yield Diagnosis("forgery", "FAILED" if sample.blocks_nobody else "note", sample.forgery)
    if sample.suited and sample.suited.danger and not (sample.problem or sample.blocks_nobody):
        remedy = f"Until that is mended, set log.format={sample.suited.log_format}"
        yield Diagnosis("forgery", "FAILED", f"{sample.suited.danger}. {remedy}")
    if sample.skew:
        yield Diagnosis("clock", "FAILED" if sample.is_local else "note", sample.skew)
    for suspicion in sample.suspicions:
        yield Diagnosis("proxies", "FAILED" if suspicion.is_sure else "note", str(suspicion))


def _java(settings: Settings) -> Findings:
    java = spark_java()
    yield "ok", f"{java} is Java {java_version(java)}, for Spark {spark_version()}"


def _kafka(settings: Settings) -> Findings:
    hurried = replace(settings, given={"kafka.default.api.timeout.ms": "5000", **settings.given})
    try:
        with Cluster(hurried) as cluster:
            topics = cluster.describe(settings.topics)
    except FraudIpError:
        if settings.get("broker.list"):
            raise
        yield (
            "note",
            "broker.list is not set, and no broker answers at its default; set it to stream",
        )
        return
    for name in settings.topics:
        if name in topics:
            yield "ok", f"{name} has {len(topics[name].partitions)} partitions"
        else:
            yield "note", f"there is no topic {name} yet; the job creates it if the brokers allow"


def _storage(settings: Settings) -> Findings:
    storage = open_storage(settings.output_path, settings.spark)
    is_new = storage.stat("") is None
    storage.create(probe := f"_doctor-{layout.tag()}", b"")
    storage.remove(probe)
    if storage.is_bucket:
        check_conditional_puts(storage)
    if is_new:
        storage.remove("")
    records, holder = CommitLog(storage).newest_state().totals.records, current_holder(storage)
    writer = f", and {holder} runs" if holder and holder.is_alive(time.time()) else ""
    yield "ok", f"{storage.url()} can be written; it has taken {records:,} records{writer}"


def _metastore(settings: Settings) -> Findings:
    if not settings.hive_metastore_uris:
        yield "ok", "none is set; `fraud-ip query` needs none"
        return
    from fraud_ip.tables.catalog import Catalog

    found = Catalog(settings, open_storage(settings.output_path, settings.spark)).registered()
    if missing := [table for table in layout.TABLES if table not in found]:
        lack = f"{settings.hive_database} lacks {', '.join(missing)}"
        yield "note", f"{lack}; the job or `fraud-ip tables create` registers them"
    else:
        yield "ok", f"{settings.hive_database} has the tables"


def _rules(settings: Settings) -> Findings:
    policy = open_in_force(settings).policy
    with contextlib.closing(policy.lookup) as lookup:
        lookup.is_fraud("192.0.2.1")  # a lookup connects only when it is asked
        lists = lookup.lists()
    yield "ok", f"{len(policy.thresholds)} thresholds and {len(lists)} lists"
    if not settings.rules_file:
        lack = "no rules" if lists else "no rules and no lists, and nobody is caught"
        yield "note", f"rules.file is not set, so there are {lack}; `fraud-ip init` writes one"
    for info in lists:
        if info.warning:
            yield "FAILED", f"list {info.name}: {info.warning}. Mend its source"
        elif info.name == DEMO_LIST_NAME:
            yield "note", "these are the demonstration rules; `fraud-ip init` writes real ones"
        else:
            yield "ok", f"{info.action} list {info.name} has {info.entries:,} entries"


def _challenges(settings: Settings) -> Findings:
    if settings.gate_port:
        gate = f"the gate on port {settings.gate_port}"
        if (asked := enforcement.gate_asked(settings)) is None:
            yield (
                "note",
                f"{_UNENFORCED}: {gate} does not answer; start `fraud-ip run` or `fraud-ip serve`",
            )
            return
        if asked:
            yield "ok", f"{gate} has been asked about {asked:,} requests"
        else:
            yield "note", f"{_UNENFORCED} yet: no web server has asked {gate}; {_SNIPPET}"
    elif settings.serve_bouncer_captcha:
        yield "ok", "bouncers hear of challenges as captcha"
    else:
        with contextlib.suppress(FraudIpError):  # the check of the lists says why
            rules = RulesFile(settings).current().thresholds
            if count := sum(rule.action == "challenge" for rule in rules):
                lack = f"{_UNENFORCED}, so the offenders of {count} rules go free"
                yield "note", f"{lack}; set gate.port, run `fraud-ip serve`, and {_SNIPPET}"


def _geo(settings: Settings) -> Findings:
    if settings.geo_databases:
        GeoWatch(settings)
        yield "ok", f"{len(settings.geo_databases)} databases can be read"


def _alerts(settings: Settings) -> Findings:
    if found := endpoints(settings):
        yield "ok", f"Apprise knows all {len(found)} URLs; nothing was sent"


_CHECKS: dict[str, tuple[Callable[[Settings], Findings], str]] = {
    "Java": (_java, ""),
    "Kafka": (_kafka, "Start the brokers, or mend broker.list and the kafka.* keys"),
    "storage": (_storage, "Give this user the right to write there, or change output.path"),
    "metastore": (_metastore, "Start it, or leave hive.metastore.uris out"),
    "lists": (_rules, "Mend that in the rules file, or at the list's source"),
    "run": (enforcement.following, "Let this user read the log, or mend log.files"),
    "blocks": (enforcement.blocks, ""),
    "gate": (_challenges, ""),
    "geo": (_geo, "Replace the file, or leave it out of geo.databases"),
    "alerts": (_alerts, ""),
}
