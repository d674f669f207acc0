"""A throwaway certificate authority, with a certificate for a server and one for a client."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.jvm.install.java import find_java

_ALL = "all.p12"
_TYPES = {".jks": "JKS", ".p12": "PKCS12"}


class Certificates:
    """Every store and key has the same `password`. The server's is valid for loopback only."""

    password = "store-secret"

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.ca_pem = folder / "ca.pem"
        self.ca_jks = folder / "ca.jks"
        self.ca_pkcs12 = folder / "ca.p12"
        self.server_pkcs12 = folder / "server.p12"
        self.client_jks = folder / "client.jks"
        self.client_pkcs12 = folder / "client.p12"

    def make(self) -> None:
        done = self._folder / "done"
        if done.exists():
            return
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(parents=True)
        self._generate("ca", "-ext", "bc:c", "-ext", "ku:c=keyCertSign,cRLSign")
        self._generate("server", "-signer", "ca", "-ext", "san=dns:localhost,ip:127.0.0.1")
        self._generate("client", "-signer", "ca")
        self._keytool(_ALL, "-exportcert", "-alias", "ca", "-rfc", "-file", self.ca_pem.name)
        with ThreadPoolExecutor() as pool:
            trusts = pool.map(self._trust, (self.ca_jks, self.ca_pkcs12))
            keys = pool.map(self._copy, (self.server_pkcs12, self.client_jks, self.client_pkcs12))
            list(chain(trusts, keys))
        done.touch()

    def _generate(self, alias: str, *options: str) -> None:
        name = ("-alias", alias, "-dname", f"CN=fraud-ip test {alias}")
        validity = ("-startdate", "-1d", "-validity", "3650")
        self._keytool(_ALL, "-genkeypair", "-keyalg", "EC", *name, *validity, *options)

    def _trust(self, store: Path) -> None:
        self._keytool(store.name, "-importcert", "-alias", "ca", "-file", self.ca_pem.name)

    def _copy(self, store: Path) -> None:
        source = ("-srckeystore", _ALL, "-srcstorepass", self.password, "-srcalias", store.stem)
        self._keytool(store.name, "-importkeystore", *source)

    def _keytool(self, store: str, *options: str) -> None:
        program = str(find_java().resolve().with_name("keytool"))
        target = ("-keystore", store, "-storetype", _TYPES[Path(store).suffix])
        quick = ("-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-noprompt")
        command = [program, *options, *target, "-storepass", self.password, *quick]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True)
        if done.returncode:
            raise FraudIpError(f"keytool failed: {done.stdout}{done.stderr}")
