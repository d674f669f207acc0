"""The user's `kafka.*` keys, as the JVM's Kafka clients take them."""

from pathlib import Path

from fraud_ip.errors import UsageError
from fraud_ip.infra.jvm import gateway
from fraud_ip.infra.jvm.session import BUNDLE
from fraud_ip.infra.kafka.security import jaas, kerberos, msk, sasl
from fraud_ip.settings import Settings

#: The system property that names a JAAS file.
JAAS_FILE = "java.security.auth.login.config"


def kafka_options(settings: Settings) -> dict[str, str]:
    """The brokers and the user's `kafka.*` keys, as Spark's Kafka source and sink take them."""
    options = {**sasl.java_keys(settings), "bootstrap.servers": ",".join(settings.brokers)}
    mechanism = sasl.mechanism(settings)
    if mechanism == "GSSAPI" and _logs_in_by_file(settings):
        del options[jaas.KEY]
        if "sasl.kerberos.service.name" not in settings.kafka:
            del options["sasl.kerberos.service.name"]
    if mechanism == "AWS_MSK_IAM" and not gateway.has_class(msk.LOGIN_MODULE):
        raise UsageError(
            "for AWS_MSK_IAM, Spark needs the jar software.amazon.msk:aws-msk-iam-auth and its"
            " dependencies; name it in spark.jars.packages or spark.jars"
        )
    return {f"kafka.{key}": _portable(value) for key, value in options.items()}


def _logs_in_by_file(settings: Settings) -> bool:
    """Whether the JVM has a JAAS file, and the settings name no login to take its place."""
    if settings.kafka.get(jaas.KEY) or kerberos.keytab(settings):
        return False
    return gateway.jvm().System.getProperty(JAAS_FILE) is not None


def _portable(value: str) -> str:
    """A shipped file's path is the same in every container only if it is relative."""
    here = f"{Path.cwd()}/"
    return value.removeprefix(here) if value.startswith(f"{here}{BUNDLE}/") else value
