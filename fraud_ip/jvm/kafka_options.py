"""The user's `kafka.*` keys, as the JVM's Kafka clients take them."""

from pathlib import Path

from fraud_ip.jvm.session import BUNDLE
from fraud_ip.settings import Settings


def kafka_options(settings: Settings) -> dict[str, str]:
    """The brokers and the user's `kafka.*` keys, as Spark's Kafka source and sink take them."""
    options = {**settings.kafka, "bootstrap.servers": ",".join(settings.brokers)}
    return {f"kafka.{key}": _portable(value) for key, value in options.items()}


def _portable(value: str) -> str:
    """A shipped file's path is the same in every container only if it is relative."""
    here = f"{Path.cwd()}/"
    return value.removeprefix(here) if value.startswith(f"{here}{BUNDLE}/") else value
