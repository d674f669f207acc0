"""Kafka, HDFS, YARN and a metastore that serve only the principals of a KDC."""

from pathlib import Path

from servers.broker import Broker
from servers.hadoop import Hdfs, Yarn
from servers.kdc import SERVICE_HOST, Kdc
from servers.metastore import Metastore2

_CORE_SITE: dict[str, object] = {
    "hadoop.security.authentication": "kerberos",
    "hadoop.kerberos.min.seconds.before.relogin": 1,  # 60 is more than a test's tickets last
    "hadoop.proxyuser.hive.hosts": "*",  # the metastore makes folders in its clients' names
    "hadoop.proxyuser.hive.users": "*",
}


class KerberosBroker(Broker):
    """`bootstrap` is the GSSAPI listener. Topics are managed over a plain one."""

    name = "kerberos-kafka"

    def __init__(self, folder: Path, kdc: Kdc) -> None:
        super().__init__(folder)
        self._kdc = kdc

    @property
    def bootstrap(self) -> str:
        return f"{SERVICE_HOST}:{self.port('SASL_PLAINTEXT')}"

    @property
    def properties(self) -> dict[str, str]:
        return {
            **super().properties,
            "kafka.security.protocol": "SASL_PLAINTEXT",
            "kafka.sasl.mechanism": "GSSAPI",
        }

    def _listeners(self) -> dict[str, str]:
        return {**super()._listeners(), "SASL_PLAINTEXT": "SASL_PLAINTEXT"}

    def _config(self) -> dict[str, str]:
        principal, keytab = self._kdc.add_service("kafka")
        plain = f"PLAINTEXT://{self.address('PLAINTEXT')}"
        return {
            **super()._config(),
            "advertised.listeners": f"{plain},SASL_PLAINTEXT://{self.bootstrap}",
            "sasl.enabled.mechanisms": "GSSAPI",
            "sasl.kerberos.service.name": "kafka",
            "listener.name.sasl_plaintext.gssapi.sasl.jaas.config": (
                "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true"
                f' storeKey=true isInitiator=false keyTab="{keytab}" principal="{principal}";'
            ),
        }

    def _process_env(self) -> dict[str, str]:
        return self._kdc.env


class KerberosHdfs(Hdfs):
    name = "kerberos-hdfs"
    #: Seconds that a delegation token lasts unless it is renewed.
    token_seconds = 86400

    def __init__(self, folder: Path, client_conf: Path, kdc: Kdc) -> None:
        super().__init__(folder, client_conf)
        self._kdc = kdc

    def _core_site(self) -> dict[str, object]:
        return {**super()._core_site(), **_CORE_SITE}

    def client_site(self) -> dict[str, object]:
        return {
            **super().client_site(),
            "dfs.namenode.kerberos.principal": self._kdc.add_service("hdfs")[0],
            "dfs.data.transfer.protection": "authentication",
        }

    def _site(self) -> dict[str, object]:
        principal, keytab = self._kdc.add_service("hdfs")
        web_principal, web_keytab = self._kdc.add_service("HTTP")
        return {
            **super()._site(),
            "dfs.namenode.keytab.file": keytab,
            "dfs.datanode.kerberos.principal": principal,
            "dfs.datanode.keytab.file": keytab,
            "dfs.web.authentication.kerberos.principal": web_principal,
            "dfs.web.authentication.kerberos.keytab": web_keytab,
            "dfs.block.access.token.enable": True,
            "dfs.namenode.delegation.token.renew-interval": self.token_seconds * 1000,
            "ignore.secure.ports.for.testing": True,  # or the DataNode wants HTTPS, or root
        }

    def _process_env(self) -> dict[str, str]:
        return {**self._kdc.env, "KRB5CCNAME": f"FILE:{self.folder / 'tickets'}"}

    def _launch(self) -> None:
        super()._launch()
        opened = self.folder / "opened"
        if not opened.exists():  # so that each user can make folders of its own
            self._kdc.kinit(f"hdfs/{SERVICE_HOST}", self.folder / "tickets")
            self._run("org.apache.hadoop.fs.FsShell", "-mkdir", "-p", "/user")
            self._run("org.apache.hadoop.fs.FsShell", "-chmod", "1777", "/", "/user")
            opened.touch()


class KerberosYarn(Yarn):
    """Its containers are told of the realm, but get no ticket."""

    name = "kerberos-yarn"

    def __init__(self, folder: Path, hdfs: KerberosHdfs, kdc: Kdc) -> None:
        super().__init__(folder, hdfs.client_conf)
        self._hdfs, self._kdc = hdfs, kdc

    def _core_site(self) -> dict[str, object]:
        return {**super()._core_site(), **_CORE_SITE}

    def client_site(self) -> dict[str, object]:
        principal, _ = self._kdc.add_service("yarn")
        return {**super().client_site(), "yarn.resourcemanager.principal": principal}

    def _site(self) -> dict[str, object]:
        principal, keytab = self._kdc.add_service("yarn")
        site, inherited = super()._site(), "yarn.nodemanager.env-whitelist"
        return {
            **site,
            **self._hdfs.client_site(),
            inherited: ",".join((str(site[inherited]), *self._kdc.realm_env)),
            "yarn.resourcemanager.keytab": keytab,
            "yarn.nodemanager.principal": principal,
            "yarn.nodemanager.keytab": keytab,
        }

    def _process_env(self) -> dict[str, str]:
        return {**super()._process_env(), **self._kdc.env}


class KerberosMetastore(Metastore2):
    name = "kerberos-metastore"

    def __init__(self, folder: Path, hdfs: KerberosHdfs, kdc: Kdc) -> None:
        super().__init__(folder)
        self._hdfs, self._kdc = hdfs, kdc

    @property
    def properties(self) -> dict[str, str]:
        client = {f"spark.hadoop.{key}": value for key, value in self.client_site().items()}
        return {**super().properties, **client}

    def classpath(self) -> list[Path]:
        return [*super().classpath(), self._hdfs.client_conf]

    def client_site(self) -> dict[str, str]:
        return {
            "hive.metastore.sasl.enabled": "true",
            "hive.metastore.kerberos.principal": self._kdc.add_service("hive")[0],
        }

    def _site(self) -> dict[str, object]:
        keytab = {"hive.metastore.kerberos.keytab.file": self._kdc.add_service("hive")[1]}
        return {**super()._site(), **self.client_site(), **keytab}

    def _process_env(self) -> dict[str, str]:
        return self._kdc.env
