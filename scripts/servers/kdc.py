"""MIT's Kerberos KDC, with a realm of its own. It reads nothing in /etc, and asks no DNS."""

import os
import shutil
import subprocess
from pathlib import Path

from fraud_ip.demo.broker import tail
from fraud_ip.errors import FraudIpError, UsageError
from servers.server import Server, listening

REALM = "FRAUD-IP.TEST"
#: The host in each service's principal.
SERVICE_HOST = "localhost"


class Kdc(Server):
    name = "kdc"
    roles = ("kdc",)
    grace = 2.0
    #: The principal of the clients.
    user = "fraud"

    @property
    def krb5_conf(self) -> Path:
        return self.folder / "krb5.conf"

    @property
    def properties(self) -> dict[str, str]:
        return self.login_properties(self.user)

    def login_properties(self, name: str) -> dict[str, str]:
        return {
            "spark.kerberos.principal": f"{name}@{REALM}",
            "spark.kerberos.keytab": str(self.keytab(name)),
        }

    @property
    def env(self) -> dict[str, str]:
        return {**self.realm_env, "KRB5CCNAME": f"FILE:{self.folder / 'tickets'}"}

    @property
    def realm_env(self) -> dict[str, str]:
        """What stands in for /etc/krb5.conf. Java does not read KRB5_CONFIG."""
        return {
            "KRB5_CONFIG": str(self.krb5_conf),
            "JAVA_TOOL_OPTIONS": f"'-Djava.security.krb5.conf={self.krb5_conf}'",
        }

    def classpath(self) -> list[Path]:
        return []

    def keytab(self, name: str) -> Path:
        return self.folder / f"{name.replace('/', '.')}.keytab"

    def add(self, name: str, ticket_seconds: int = 86400) -> Path:
        """The keytab of a principal, which is made if it is new."""
        keytab = self.keytab(name)
        if not keytab.exists():
            life = f"{ticket_seconds} seconds"
            self._tool("kadmin.local", "addprinc", "-randkey", "-maxlife", life, name)
            self.change_keys(name)
        return keytab

    def change_keys(self, name: str) -> None:
        """Give a principal new keys, and add them to its keytab."""
        self._tool("kadmin.local", "ktadd", "-k", str(self.keytab(name)), name)

    def add_service(self, service: str) -> tuple[str, Path]:
        """A service's principal and keytab."""
        name = f"{service}/{SERVICE_HOST}"
        return f"{name}@{REALM}", self.add(name)

    def kinit(self, name: str, cache: Path) -> dict[str, str]:
        """Put a ticket in a cache, and return the variable that names it."""
        self._tool("kinit", "-k", "-t", str(self.keytab(name)), "-c", f"FILE:{cache}", name)
        return {"KRB5CCNAME": f"FILE:{cache}"}

    def _process_env(self) -> dict[str, str]:
        return {**self.env, "KRB5_KDC_PROFILE": str(self.folder / "kdc.conf")}

    def _launch(self) -> None:
        self._write_conf()
        if not (self.folder / "stash").exists():
            self._tool("kdb5_util", "create", "-s", "-P", "master-secret")
        self.add(self.user)
        self.processes["kdc"].start([_program("krb5kdc"), "-n"], self._process_env())
        self._await(lambda: listening(self.port("kdc")))

    def _write_conf(self) -> None:
        address = self.address("kdc")
        self.krb5_conf.write_text(
            "[libdefaults]\n"
            f"default_realm = {REALM}\n"
            "dns_lookup_kdc = false\n"
            "dns_lookup_realm = false\n"
            "dns_uri_lookup = false\n"
            "dns_canonicalize_hostname = false\n"
            "rdns = false\n"
            'qualify_shortname = ""\n'
            "udp_preference_limit = 1\n"
            f"[realms]\n{REALM} = {{\nkdc = {address}\n}}\n"
            f"[domain_realm]\n{SERVICE_HOST} = {REALM}\n"
        )
        (self.folder / "kdc.conf").write_text(
            f"[kdcdefaults]\nkdc_listen = {address}\nkdc_tcp_listen = {address}\n"
            f"[realms]\n{REALM} = {{\n"
            f"database_name = {self.folder / 'principals'}\n"
            f"key_stash_file = {self.folder / 'stash'}\n"
            "default_principal_flags = +preauth\n"
            "}\n"
            "[logging]\ndefault = STDERR\n"
        )

    def _tool(self, name: str, *arguments: str) -> None:
        done = subprocess.run(
            [_program(name), *arguments],
            env={**os.environ, **self._process_env()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise FraudIpError(f"{name} failed:\n{tail(done.stdout + done.stderr)}")


def _program(name: str) -> str:
    if found := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return found
    raise UsageError(
        f"{name} was not found. Install MIT Kerberos (`apt install krb5-kdc krb5-admin-server`)."
    )
