"""The Kerberos login that the settings name: one keytab for Hadoop, Hive and Kafka."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fraud_ip.errors import FraudIpError, UnavailableError, UsageError

PRINCIPAL, KEYTAB = "spark.kerberos.principal", "spark.kerberos.keytab"
NO_KEY = "it has no key for this principal"
_MAGIC = (b"\x05\x01", b"\x05\x02")
# In Java's words.
_NO_TICKET = re.compile("Client cannot authenticate via|Failed to find any Kerberos tgt")
_NO_KEY = "Unable to obtain password from user"
_KDC_AWAY = re.compile("Connection refused|timed out|unreachable|No route to host", re.IGNORECASE)


@dataclass(frozen=True)
class Keytab:
    principal: str
    #: A relative one starts at the working directory, as in Java.
    path: str

    def check(self) -> None:
        """Raise unless the file is a keytab. Kerberos would report only a lack of keys."""
        try:
            with Path(self.path).open("rb") as file:
                if file.read(2) not in _MAGIC:
                    raise UsageError(f"{self.path} is not a keytab")
        except OSError as error:
            raise UsageError(f"cannot read the keytab {self.path}: {error.strerror}") from None

    def refusal(self, cause: str) -> str:
        """The message for a login that failed, and will do so again."""
        return (
            f"Kerberos refused {self.principal} with the keytab {self.path} ({cause}); check with"
            " `kinit -kt` that it holds this principal's current keys"
        )

    def java_failure(self, cause: str) -> FraudIpError:
        """Our error for what Java says of a failed login."""
        if _KDC_AWAY.search(cause):
            return UnavailableError(f"cannot reach the KDC to log in {self.principal} ({cause})")
        return FraudIpError(self.refusal(NO_KEY if _NO_KEY in cause else cause))


def keytab_of(spark_options: Mapping[str, str]) -> Keytab | None:
    """None if the user's ticket is to serve."""
    principal, path = spark_options.get(PRINCIPAL), spark_options.get(KEYTAB)
    if principal and path:
        return Keytab(principal, str(Path(path.removeprefix("file://")).expanduser()))
    if principal or path:
        raise UsageError(f"set both {PRINCIPAL} and {KEYTAB} (--principal, --keytab), or neither")
    return None


def lacks_ticket(said: str) -> bool:
    """Whether a JVM's message means that it has no Kerberos ticket."""
    return bool(_NO_TICKET.search(said))


def with_remedy(said: str) -> str:
    """A JVM's message, and what to do if it means that there is no ticket."""
    return no_ticket(said) if lacks_ticket(said) else said


def no_ticket(cause: str | None = None) -> str:
    """The message for a login with neither a ticket nor a keytab."""
    detail = "" if cause is None else f" ({cause})"
    return f"there is no valid Kerberos ticket{detail}; run kinit, or set {PRINCIPAL} and {KEYTAB}"
