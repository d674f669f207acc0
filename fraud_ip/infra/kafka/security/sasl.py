"""Reads `kafka.sasl.*`. No message quotes the JAAS line, since it holds the password."""

from typing import Any

from fraud_ip.errors import UsageError
from fraud_ip.infra.kafka.security import jaas, kerberos, msk, oauth
from fraud_ip.settings import Settings, secrets

_WITH_PASSWORD = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_WITH_PROVIDER = {"GSSAPI": kerberos, "OAUTHBEARER": oauth, "AWS_MSK_IAM": msk}


def mechanism(settings: Settings) -> str | None:
    """None without SASL. As in Java, the default is Kerberos."""
    keys = settings.kafka
    if not keys.get("security.protocol", "").upper().startswith("SASL"):
        return None
    return (keys.get("sasl.mechanism") or "GSSAPI").upper()


def python_options(settings: Settings) -> dict[str, Any]:
    """kafka-python's SASL options."""
    if (name := mechanism(settings)) is None:
        return {}
    if name in _WITH_PROVIDER:
        return {"sasl_mechanism": name, **_WITH_PROVIDER[name].python_options(settings)}
    if name in _WITH_PASSWORD:
        return {"sasl_mechanism": name, **_password_options(name, jaas.options(settings.kafka))}
    raise UsageError(
        f"kafka.sasl.mechanism={name} is not supported; use one of"
        f" {', '.join((*_WITH_PASSWORD, *_WITH_PROVIDER))}"
    )


def java_keys(settings: Settings) -> dict[str, str]:
    """The `kafka.*` keys, with those added that Java needs to log in as Python does."""
    keys = settings.kafka
    if (name := mechanism(settings)) is None:
        return keys
    defaults = _WITH_PROVIDER[name].java_defaults(settings) if name in _WITH_PROVIDER else {}
    missing = {key: value for key, value in defaults.items() if not keys.get(key)}
    return {**keys, **missing, "sasl.mechanism": name}


def _password_options(name: str, given: dict[str, str]) -> dict[str, str]:
    if not given.get("username") or not given.get("password"):
        module = "plain.Plain" if name == "PLAIN" else "scram.Scram"
        raise UsageError(
            f"{name} needs a user name and a password: set kafka.sasl.jaas.config="
            f'org.apache.kafka.common.security.{module}LoginModule required username="NAME"'
            ' password="${env:KAFKA_PASSWORD}";'
        )
    secrets.remember(given["password"])
    user = given["username"]
    if name != "PLAIN":  # RFC 5802's escapes, which kafka-python leaves to its caller
        user = user.replace("=", "=3D").replace(",", "=2C")
    return {"sasl_plain_username": user, "sasl_plain_password": given["password"]}
