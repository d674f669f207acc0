"""Every setting: its key, default and parser. docs/settings.md describes them for users."""

import ipaddress
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

from fraud_ip.base import values
from fraud_ip.settings import secrets

#: Families of keys that are handed on unread.
PREFIXES = ("kafka.", "spark.", "lookup.", "log.format.")
EXPORT_FORMATS = ("plain", "nginx", "nginx-geo", "apache", "caddy", "nftables", "ipset")
_SUBJECTS = ("block", "challenge", "watch", "list", "incident")


@dataclass(frozen=True)
class Key:
    """One key. With no default it is optional, and an empty value unsets it."""

    name: str
    default: str | None
    parse: Callable[[str], Any]
    is_path: bool = False


def _key(name: str, default: str | None, parse: Callable[[str], Any], is_path: bool = False) -> Any:
    return field(metadata={"key": Key(name, default, parse, is_path)})


def _topic(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", text) or text in (".", ".."):
        raise ValueError("a topic's name has only letters, digits, dots, dashes and underscores")
    return text


def _topics(text: str) -> tuple[str, ...]:
    return tuple(map(_topic, values.comma_list(text) or ("",)))


def _any_topics(text: str) -> tuple[str, ...]:
    return tuple(map(_topic, values.comma_list(text)))


def _brokers(text: str) -> tuple[str, ...]:
    addresses = map(values.address, values.comma_list(text) or ("",))
    return tuple(
        f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in addresses
    )


def _start(text: str) -> str | datetime:
    if text.lower() in ("earliest", "latest"):
        return text.lower()
    try:
        return values.instant(text)
    except ValueError:
        raise ValueError("expected earliest, latest or a time such as 2024-03-05T10:00Z") from None


def _database(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_]{1,128}", text):
        raise ValueError("a database's name has only letters, digits and underscores")
    return text.lower()


def _metastores(text: str) -> str:
    uris = values.comma_list(text)
    if not all(uri.startswith("thrift://") and values.address(uri) for uri in uris):
        raise ValueError("expected thrift://host:port")
    return ",".join(uris)


def _lookup(text: str) -> str:
    if text.lower() in ("memory", "hbase"):
        return text.lower()
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", text):
        raise ValueError("expected memory, hbase or module:factory")
    return text


def _proxies(text: str) -> tuple[str, ...]:
    return tuple(str(ipaddress.ip_network(item, strict=False)) for item in values.comma_list(text))


def _protected(text: str) -> tuple[str, ...]:
    items = (item for item in values.comma_list(text.lower()) if item != "none")
    try:
        return tuple(item if item in ("private", "cdn") else _proxies(item)[0] for item in items)
    except ValueError:
        raise ValueError("expected private, cdn, addresses and networks, or none") from None


def _zone(text: str) -> str:
    if text == "UTC":  # listing the zones would slow every command
        return text
    zones = {name.lower(): name for name in available_timezones()}
    if text.lower() not in zones:
        raise ValueError("expected a zone's IANA name, such as America/New_York or UTC")
    return zones[text.lower()]


def _subjects(text: str) -> tuple[str, ...]:
    return tuple(map(values.one_of(*_SUBJECTS), values.comma_list(text)))


def _port_or_any(text: str) -> int:
    return 0 if text == "0" else values.port(text)


def _host(text: str) -> str:
    name = text.lower().strip("[]").removesuffix(".")
    if not re.fullmatch(r"[\w.-]+|[0-9a-f.]*(:[0-9a-f.]*){2,}", name, re.ASCII):
        raise ValueError("expected a host's name or address, with no scheme and no port")
    return name


def _hosts(text: str) -> tuple[str, ...]:
    return tuple(map(_host, values.comma_list(text)))


def _token(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("a token goes into a header, so it has only ASCII and no spaces")
    return text


def _interval(text: str) -> float:
    seconds = values.duration(text)
    if seconds < 0.1:
        raise ValueError("expected 100ms or more")
    return seconds


@dataclass(frozen=True, repr=False)
class Settings:
    """The checked settings. Durations are seconds; paths are absolute, or URLs."""

    log_topics: tuple[str, ...] = _key("topic", "iprecords", _topics)
    brokers: tuple[str, ...] = _key("broker.list", "localhost:9092", _brokers)
    appname: str = _key("appname", "IpFraud", str)
    group_id: str = _key("group.id", "Stream", str)
    producer_interval: float = _key("producer.interval", "3s", values.duration)

    batch_interval: float = _key("batch.interval", "3s", _interval)
    batch_max_records: int = _key("batch.max.records", "1000000", values.count)
    batch_timeout: float = _key("batch.timeout", "10m", values.duration)
    retry_timeout: float = _key("retry.timeout", "5m", values.duration)
    starting_offsets: str | datetime = _key("starting.offsets", "earliest", _start)
    on_data_loss: str = _key("on.data.loss", "fail", values.one_of("fail", "skip"))

    log_files: tuple[str, ...] = _key("log.files", "", values.comma_list)
    log_format: str = _key("log.format", "auto", str)
    log_timezone: str = _key("log.timezone", "UTC", _zone)
    trusted_proxies: tuple[str, ...] = _key("trusted.proxies", "", _proxies)
    protect: tuple[str, ...] = _key("protect", "private,cdn", _protected)
    requests_enabled: bool = _key("requests.enabled", "true", values.boolean)
    geo_databases: tuple[str, ...] = _key("geo.databases", "", values.comma_list)

    events_topics: tuple[str, ...] = _key("events.topic", "", _any_topics)
    events_keys: str | None = _key("events.keys", None, str)

    lookup: str = _key("lookup", "memory", _lookup)
    rules_file: str | None = _key("rules.file", None, str, is_path=True)
    thresholds_driver_rows: int | None = _key("thresholds.driver.rows", None, values.count)
    lists_cache_dir: str | None = _key("lists.cache.dir", None, str, is_path=True)

    hbase_host: str = _key("hbase.host", "localhost", str)
    hbase_port: int = _key("hbase.port", "9090", values.port)
    hbase_table: str = _key("hbase.table", "fraud_ip_lists", str)
    hbase_transport: str = _key("hbase.transport", "buffered", values.one_of("buffered", "framed"))
    hbase_protocol: str = _key("hbase.protocol", "binary", values.one_of("binary", "compact"))
    hbase_timeout: float = _key("hbase.timeout", "10s", values.duration)
    hbase_cache_size: int = _key("hbase.cache.size", "1000000", values.count)
    hbase_cache_ttl: float = _key("hbase.cache.ttl", "60s", values.duration)

    output_path: str = _key("output.path", "fraud-ip-data", str, is_path=True)
    output_topic: str | None = _key("output.topic", None, _topic)
    hive_database: str = _key("hive.database", "fraud_ip", _database)
    hive_metastore_uris: str | None = _key("hive.metastore.uris", None, _metastores)
    query_engine: str = _key("query.engine", "auto", values.one_of("auto", "duckdb", "spark"))

    export_file: str | None = _key("export.file", None, str, is_path=True)
    export_format: str = _key("export.format", "nginx", values.one_of(*EXPORT_FORMATS))
    export_run: str | None = _key("export.run", None, str)
    alerts_notify: tuple[str, ...] = _key("alerts.notify", "", secrets.urls_in)
    alerts_about: tuple[str, ...] = _key("alerts.about", ",".join(_SUBJECTS), _subjects)
    alerts_interval: float = _key("alerts.interval", "30s", values.duration)
    alerts_cooldown: float = _key("alerts.cooldown", "1h", values.duration)
    alerts_max_age: float = _key("alerts.max.age", "15m", values.duration)

    compaction_enabled: bool = _key("compaction.enabled", "true", values.boolean)
    compaction_delay: float = _key("compaction.delay", "10m", values.duration)
    compaction_grace: float = _key("compaction.grace", "10m", values.duration)
    retention_all: float | None = _key("retention.all", None, values.duration)
    retention_iprecords: float | None = _key("retention.iprecords", None, values.duration)
    retention_requests: float | None = _key("retention.requests", None, values.duration)
    retention_events: float | None = _key("retention.events", None, values.duration)
    retention_fraudips: float | None = _key("retention.fraudips", None, values.duration)
    retention_offenders: float | None = _key("retention.offenders", None, values.duration)

    metrics_host: str = _key("metrics.host", "127.0.0.1", str)
    metrics_port: int | None = _key("metrics.port", None, values.port)

    serve_host: str = _key("serve.host", "127.0.0.1", _host)
    serve_port: int = _key("serve.port", "8080", _port_or_any)
    serve_names: tuple[str, ...] = _key("serve.names", "", _hosts)
    serve_token: str | None = _key("serve.token", None, _token)
    serve_bouncer_token: str | None = _key("serve.bouncer.token", None, _token)
    serve_timeout: float = _key("serve.timeout", "60s", values.duration)
    serve_bouncer_captcha: bool = _key("serve.bouncer.captcha", "false", values.boolean)

    gate_host: str = _key("gate.host", "127.0.0.1", _host)
    gate_port: int | None = _key("gate.port", None, _port_or_any)
    gate_pass: float = _key("gate.pass", "1h", values.duration)

    #: Each key that the user set, as text, with secrets read and paths made absolute.
    given: Mapping[str, str] = field(default_factory=dict)
    #: The files of --list and --allow, which replace the rules file's lists.
    block_files: tuple[str, ...] = ()
    allow_files: tuple[str, ...] = ()
    #: The properties file, if any.
    file: Path | None = None

    @property
    def topics(self) -> tuple[str, ...]:
        """All that the job reads."""
        return tuple(dict.fromkeys((*self.log_topics, *self.events_topics)))

    @property
    def kafka(self) -> dict[str, str]:
        """Java-style Kafka client options, without the `kafka.` prefix."""
        return {k.removeprefix("kafka."): v for k, v in self._family("kafka.").items()}

    @property
    def spark(self) -> dict[str, str]:
        """Spark options, under their full names."""
        return self._family("spark.")

    @property
    def topic_formats(self) -> dict[str, str]:
        """The topics that have a `log.format.TOPIC`, each with its format."""
        family = self._family("log.format.")
        return {key.removeprefix("log.format."): text for key, text in family.items() if text}

    def get(self, key: str, default: str | None = None) -> str | None:
        """A key's text as the user set it. A user's own lookup reads `lookup.*` this way."""
        return self.given.get(key, default)

    def _family(self, prefix: str) -> dict[str, str]:
        return {key: value for key, value in self.given.items() if key.startswith(prefix)}


#: Attribute name to key.
KEYS: dict[str, Key] = {f.name: f.metadata["key"] for f in fields(Settings) if f.metadata}
