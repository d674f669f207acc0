"""Turns the Java-style `kafka.*` keys into kafka-python's options.

One properties file serves the JVM's clients and Python's, so a key that is not named here is
ignored. A key that would let the producer lose or repeat a record is refused.
"""

from collections.abc import Mapping
from typing import Any

from kafka import codec

from fraud_ip.errors import UsageError
from fraud_ip.infra.kafka.security import sasl, tls
from fraud_ip.settings import Settings

Options = dict[str, Any]

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_DNS_LOOKUPS = ("use_all_dns_ips", "resolve_canonical_bootstrap_servers_only")
_CODECS = {
    "gzip": (codec.has_gzip, "zlib"),
    "snappy": (codec.has_snappy, "python-snappy"),
    "lz4": (codec.has_lz4, "lz4"),
    "zstd": (codec.has_zstd, "zstandard"),
}
_COMMON_NUMBERS = (
    "metadata.max.age.ms",
    "reconnect.backoff.ms",
    "reconnect.backoff.max.ms",
    "request.timeout.ms",
    "retry.backoff.ms",
)
_PRODUCER_NUMBERS = (
    "batch.size",
    "delivery.timeout.ms",
    "linger.ms",
    "max.block.ms",
    "max.in.flight.requests.per.connection",
    "max.request.size",
    "retries",
)


def patience(settings: Settings) -> float:
    """Seconds for which a call waits for the brokers: `kafka.default.api.timeout.ms`."""
    given = _numbers(settings.kafka, ("default.api.timeout.ms",))
    return max(given.get("default_api_timeout_ms", 12_000), 100) / 1000


def admin_options(settings: Settings) -> Options:
    """Options for KafkaAdminClient. One request never takes all of a call's time."""
    options = _common(settings)
    half = int(patience(settings) * 500)
    return options | {"request_timeout_ms": min(options.get("request_timeout_ms", half), half)}


def producer_options(settings: Settings) -> Options:
    """Options for an idempotent KafkaProducer with acks=all."""
    keys = settings.kafka
    options = {
        "batch_size": 256 * 1024,
        "linger_ms": 5,
        "max_block_ms": int(patience(settings) * 1000),
        "max_request_size": 1024 * 1024,
        **_common(settings),
        **_numbers(keys, _PRODUCER_NUMBERS),
        "acks": "all",
        "enable_idempotence": True,
        "compression_type": _compression(keys),
        "metrics_enabled": False,
    }
    _refuse_weaker_delivery(keys, options)
    options["batch_size"] = min(options["batch_size"], options["max_request_size"])
    return options | _delivery_times(options)


def _common(settings: Settings) -> Options:
    keys = settings.kafka
    if "bootstrap.servers" in keys:
        raise UsageError("kafka.bootstrap.servers is not used; name the brokers in broker.list")
    protocol = _choice(keys, "security.protocol", _PROTOCOLS)
    return {
        "bootstrap_servers": list(settings.brokers),
        "bootstrap_timeout_ms": int(patience(settings) * 1000),
        "client_id": keys.get("client.id") or settings.appname,
        "client_dns_lookup": _choice(keys, "client.dns.lookup", _DNS_LOOKUPS),
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": protocol,
        **_idle_limit(keys),
        **_numbers(keys, _COMMON_NUMBERS),
        **({"ssl_context": tls.context(keys)} if protocol.endswith("SSL") else {}),
        **sasl.python_options(settings),
    }


def _idle_limit(keys: Mapping[str, str]) -> dict[str, int]:
    """Java's -1, for no limit, has no equal here. An idle connection is simply opened again."""
    name = "connections.max.idle.ms"
    return {} if keys.get(name) in ("-1", "0") else _numbers(keys, (name,))


def _numbers(keys: Mapping[str, str], names: tuple[str, ...]) -> dict[str, int]:
    given = {name: keys[name] for name in names if name in keys}
    for name, value in given.items():
        if not (value.isascii() and value.isdigit()):
            raise UsageError(f"kafka.{name}={value}: expected a whole number")
    return {name.replace(".", "_"): int(value) for name, value in given.items()}


def _choice(keys: Mapping[str, str], name: str, choices: tuple[str, ...]) -> str:
    """The choice that a key names in any case; the first one if it is not set."""
    value = keys.get(name) or choices[0]
    for choice in choices:
        if choice.lower() == value.lower():
            return choice
    raise UsageError(f"kafka.{name}={value}: expected {' or '.join(choices)}")


def _compression(keys: Mapping[str, str]) -> str | None:
    name = _choice(keys, "compression.type", ("none", *_CODECS))
    if name == "none":
        return None
    is_installed, package = _CODECS[name]
    if not is_installed():
        raise UsageError(
            f"kafka.compression.type={name} needs `pip install {package}`; or use gzip"
        )
    return name


def _refuse_weaker_delivery(keys: Mapping[str, str], options: Options) -> None:
    in_flight = options.get("max_in_flight_requests_per_connection", 5)
    is_safe = {
        "acks": keys.get("acks", "all").lower() in ("all", "-1"),
        "enable.idempotence": keys.get("enable.idempotence", "true").lower() == "true",
        "retries": options.get("retries") != 0,
        "max.in.flight.requests.per.connection": 1 <= in_flight <= 5,
    }
    for name, safe in is_safe.items():
        if not safe:
            raise UsageError(
                f"kafka.{name}={keys[name]} could lose or repeat records, so remove it: the"
                " producer is always idempotent, with acks=all"
            )


def _delivery_times(options: Options) -> dict[str, int]:
    """The two timeouts, of which one must fit in the other. One that is not set gives way."""
    linger, request = options["linger_ms"], options.get("request_timeout_ms")
    delivery = options.get("delivery_timeout_ms", max(25_000, 2 * (request or 0) + linger))
    request = request or min(10_000, delivery - linger)
    if not 0 < request <= delivery - linger:
        raise UsageError(
            "kafka.delivery.timeout.ms must be at least kafka.request.timeout.ms plus"
            " kafka.linger.ms"
        )
    return {"delivery_timeout_ms": delivery, "request_timeout_ms": request}
