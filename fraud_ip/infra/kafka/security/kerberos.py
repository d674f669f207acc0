"""GSSAPI, with a keytab or the user's ticket."""

import uuid
from collections.abc import Mapping
from typing import Any

from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.gssapi import SaslMechanismGSSAPI

from fraud_ip.errors import UsageError
from fraud_ip.infra.kafka.security import jaas
from fraud_ip.infra.kafka.security.login import PROVIDER, LoginError, TransientLoginError, require
from fraud_ip.settings import Settings
from fraud_ip.settings.kerberos import NO_KEY, Keytab, keytab_of, no_ticket

_MODULE = "com.sun.security.auth.module.Krb5LoginModule"
_SERVICE = "sasl.kerberos.service.name"
# Minor status codes, as in krb5.h.
_FIRST = -1765328384 % 2**32
_UNKNOWN_SERVER, _EXPIRED, _KDC_AWAY, _NO_CACHE = (_FIRST + code for code in (7, 32, 156, 195))


def keytab(settings: Settings) -> Keytab | None:
    """The keytab of the JAAS line if there is such a line, and else Spark's."""
    if not settings.kafka.get(jaas.KEY):
        return keytab_of(settings.spark)
    given = jaas.options(settings.kafka)
    if not given.get("keyTab"):
        return None
    if not given.get("principal") or given.get("useKeyTab", "").lower() != "true":
        raise UsageError(
            'beside keyTab, kafka.sasl.jaas.config needs useKeyTab=true and principal="NAME"'
        )
    return Keytab(given["principal"], given["keyTab"])


def python_options(settings: Settings) -> dict[str, Any]:
    require("gssapi", "kerberos", "GSSAPI, the default of kafka.sasl.mechanism,")
    if chosen := keytab(settings):
        chosen.check()
    return {
        "sasl_kerberos_service_name": _service(settings.kafka),
        PROVIDER: _Tickets(chosen, jaas.options(settings.kafka).get("ticketCache")),
    }


def java_defaults(settings: Settings) -> dict[str, str]:
    """The keys without which Java's clients would not log in as Python's do."""
    if chosen := keytab(settings):
        login = {"useKeyTab": "true", "keyTab": chosen.path, "principal": chosen.principal}
    else:
        login = {"useTicketCache": "true"}
    return {
        jaas.KEY: jaas.line(_MODULE, doNotPrompt="true", **login),
        _SERVICE: _service(settings.kafka),
    }


def _service(keys: Mapping[str, str]) -> str:
    return keys.get(_SERVICE) or jaas.options(keys).get("serviceName") or "kafka"


class _Tickets:
    """A client's ticket cache. With a keytab it is in memory, and leaves the user's alone."""

    def __init__(self, chosen: Keytab | None, cache: str | None) -> None:
        self._keytab = chosen
        self.cache = f"MEMORY:{uuid.uuid4().hex}" if chosen else cache

    def refresh(self) -> None:
        """With a keytab, the library gets a new ticket once half of the last one's life is over."""
        import gssapi

        if self._keytab:
            gssapi.Credentials(
                name=gssapi.Name(self._keytab.principal, gssapi.NameType.kerberos_principal),
                usage="initiate",
                mechs=[gssapi.MechType.kerberos],
                store={"client_keytab": f"FILE:{self._keytab.path}", "ccache": self.cache},
            )

    def explain(self, error: Any, service: str) -> LoginError:
        cause = "; ".join(error.get_all_statuses(error.min_code, False))
        # A keytab's ticket runs out only while the KDC is away.
        if error.min_code == _KDC_AWAY or (self._keytab and error.min_code == _EXPIRED):
            return TransientLoginError(f"Kerberos gives no ticket ({cause})")
        if error.min_code == _UNKNOWN_SERVER:
            return LoginError(
                f"Kerberos does not know {service} ({cause}); check kafka.{_SERVICE}, and that"
                " broker.list has the host names of the brokers' principals"
            )
        if self._keytab:
            return LoginError(
                self._keytab.refusal(NO_KEY if error.min_code == _NO_CACHE else cause)
            )
        return LoginError(no_ticket(cause))


class _Mechanism(SaslMechanismGSSAPI):
    """kafka-python's takes the default credentials, so ours are made the default for a moment."""

    def __init__(self, **config: Any) -> None:
        import gssapi

        tickets = config.get(PROVIDER) or _Tickets(None, None)
        try:
            tickets.refresh()
            gssapi.raw.krb5_ccache_name(tickets.cache and tickets.cache.encode())  # in this thread
            super().__init__(**config)
        except gssapi.exceptions.GSSError as error:
            service = f"{config['sasl_kerberos_service_name']}/{config['host']}"
            raise tickets.explain(error, service) from None
        finally:
            gssapi.raw.krb5_ccache_name(None)


register_sasl_mechanism("GSSAPI", _Mechanism, overwrite=True)
