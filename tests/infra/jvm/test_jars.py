import base64
import hashlib
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from packaging.specifiers import SpecifierSet
from servers import relock
from servers.server import free_port

from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.infra.jvm.install import jars, repository
from fraud_ip.infra.jvm.install.connectors import connector_jars, locks
from fraud_ip.infra.jvm.install.lock import Artifact
from fraud_ip.infra.jvm.install.spark_home import spark_version
from tests.support.product import ROOT

CONTENT = b"a jar" * 100_000
JAR = Artifact("org.example", "tool", "1.0", sha256=hashlib.sha256(CONTENT).hexdigest())


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        fault = server.faults.pop(0) if server.faults else None
        body = server.files.get(self.path.removeprefix("/m2/"))
        if fault == "stall":
            server.closing.wait()
        elif self.headers["Authorization"] != server.authorization:
            self.send_error(401)
        elif body is None or fault == "busy":
            self.send_error(503 if fault else 404)
        else:
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:1000] if fault == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Mirror)
    server.files, server.faults = {JAR.repository_path: CONTENT}, []
    server.authorization, server.closing = None, threading.Event()
    server.host = f"127.0.0.1:{server.server_port}"
    monkeypatch.setenv("FRAUD_IP_MAVEN_URL", f"http://{server.host}/m2/")
    monkeypatch.setenv("FRAUD_IP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("FRAUD_IP_JARS", raising=False)
    monkeypatch.setattr(repository, "_PAUSES", (0, 0, 0))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def locked(tmp_path):
    relock.write(tmp_path / "tool.lock", [JAR])
    return tmp_path / "tool.lock"


def cached(tmp_path):
    return [file.name for file in (tmp_path / "cache").rglob("*") if file.is_file()]


def test_a_jar_is_fetched_only_once(mirror, locked):
    [jar] = jars.fetch(locked)
    mirror.files.clear()
    assert jars.fetch(locked) == [jar]
    assert jar.read_bytes() == CONTENT


def test_overlapping_runs_each_get_the_whole_jar(mirror, locked, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: jars.fetch(locked)[0].read_bytes(), range(4))) == {CONTENT}
    assert cached(tmp_path) == ["tool-1.0.jar"]


def test_transient_errors_are_retried(mirror, locked, monkeypatch):
    monkeypatch.setattr(repository, "_TIMEOUT", 1)
    mirror.faults = ["busy", "cut", "stall"]
    assert jars.fetch(locked)[0].read_bytes() == CONTENT


def test_a_download_that_always_breaks_leaves_nothing(mirror, locked, tmp_path):
    mirror.faults = ["cut"] * 10
    with pytest.raises(UnavailableError, match="cut short"):
        jars.fetch(locked)
    assert cached(tmp_path) == []


def test_a_changed_jar_is_refused_and_not_kept(mirror, locked, tmp_path):
    mirror.files[JAR.repository_path] = b"something else"
    with pytest.raises(FraudIpError, match="wrong checksum"):
        jars.fetch(locked)
    assert cached(tmp_path) == []


def test_a_missing_jar_is_named(mirror, locked):
    mirror.files.clear()
    with pytest.raises(FraudIpError, match=r"org.example:tool:1.0 .* 404"):
        jars.fetch(locked)


def test_an_unreachable_mirror_names_the_remedies(mirror, locked, monkeypatch):
    monkeypatch.setenv("FRAUD_IP_MAVEN_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(UnavailableError, match=r"refused.*FRAUD_IP_MAVEN_URL.*FRAUD_IP_JARS"):
        jars.fetch(locked)


@pytest.mark.parametrize("url", ["127.0.0.1/m2", "http://127.0.0.1:port/", "http://[127.0.0.1"])
def test_a_malformed_mirror_is_bad_usage(mirror, locked, monkeypatch, url):
    monkeypatch.setenv("FRAUD_IP_MAVEN_URL", url)
    with pytest.raises(UsageError, match="must be an http"):
        jars.fetch(locked)


def test_a_mirrors_password_is_sent_but_never_shown(mirror, locked, monkeypatch):
    mirror.authorization = "Basic " + base64.b64encode(b"me:r@ght").decode()
    monkeypatch.setenv("FRAUD_IP_MAVEN_URL", f"http://me:hunter2@{mirror.host}/m2")
    with pytest.raises(FraudIpError, match="401") as refusal:
        jars.fetch(locked)
    assert "hunter2" not in str(refusal.value)
    monkeypatch.setenv("FRAUD_IP_MAVEN_URL", f"http://me:r%40ght@{mirror.host}/m2")
    assert jars.fetch(locked)[0].read_bytes() == CONTENT


def test_an_unwritable_cache_names_the_remedy(mirror, locked, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(FraudIpError, match="Set FRAUD_IP_CACHE"):
        jars.fetch(locked)


@pytest.mark.parametrize("place", [JAR.file_name, JAR.repository_path])
def test_a_folder_of_jars_is_checked_and_needs_no_mirror(
    mirror, locked, tmp_path, monkeypatch, place
):
    file = tmp_path / "offline" / place
    file.parent.mkdir(parents=True)
    monkeypatch.setenv("FRAUD_IP_JARS", str(tmp_path / "offline"))
    with pytest.raises(UsageError, match=r"lacks tool-1\.0\.jar"):
        jars.fetch(locked)
    file.write_bytes(CONTENT[:-1])
    with pytest.raises(UsageError, match="wrong checksum"):
        jars.fetch(locked)
    file.write_bytes(CONTENT)
    assert jars.fetch(locked) == [file]


def test_a_newer_lock_format_is_refused(locked):
    locked.write_text(locked.read_text().replace("format 1", "format 2"))
    with pytest.raises(FraudIpError, match="Upgrade"):
        jars.fetch(locked)


def install_spark(tmp_path, monkeypatch, *names):
    (tmp_path / "spark" / "jars").mkdir(parents=True)
    for name in names:
        (tmp_path / "spark" / "jars" / name).touch()
    monkeypatch.setenv("SPARK_HOME", str(tmp_path / "spark"))


def publish(mirror, *coordinates):
    for artifact in map(Artifact.parse, coordinates):
        mirror.files[artifact.repository_path] = CONTENT
        digest = hashlib.sha1(CONTENT).hexdigest()
        mirror.files[f"{artifact.repository_path}.sha1"] = digest.encode()


def test_a_vendors_spark_gets_the_connectors_of_its_patch_release_less_the_jars_that_it_has(
    mirror, tmp_path, monkeypatch
):
    own = ("spark-core_2.12-3.5.1-amzn-0.jar", "kafka-clients-3.4.0.jar", "commons-pool2-2.1.jar")
    install_spark(tmp_path, monkeypatch, *own)
    names = ("spark-sql-kafka-0-10_2.12", "spark-token-provider-kafka-0-10_2.12")
    publish(mirror, *(f"org.apache.spark:{name}:3.5.1" for name in names))
    assert [jar.name for jar in connector_jars()] == [f"{name}-3.5.1.jar" for name in names]


def test_a_dstream_connector_that_cannot_be_had_is_done_without(
    mirror, tmp_path, monkeypatch, caplog
):
    own = ("spark-core_2.13-4.1.1.jar", "kafka-clients-3.9.1.jar", "commons-pool2-2.1.jar")
    install_spark(tmp_path, monkeypatch, *own)
    for name in ("sql", "token-provider"):
        publish(mirror, f"org.apache.spark:spark-{name}-kafka-0-10_2.13:4.1.1")
    assert len(connector_jars()) == 2 and "no backpressure" in caplog.text
    publish(mirror, "org.apache.spark:spark-streaming-kafka-0-10_2.13:4.1.1")
    assert len(connector_jars()) == 3


@pytest.mark.parametrize("core", ["2.12-3.4.4", "2.13-4.9.1", "2.13-5.0.0-preview1"])
def test_a_spark_that_the_tests_do_not_run_is_refused(tmp_path, monkeypatch, core):
    install_spark(tmp_path, monkeypatch, f"spark-core_{core}.jar")
    with pytest.raises(UsageError, match=rf"is Spark {core[5:10]}, and fraud-ip runs on 3\.5, 4"):
        connector_jars()


def test_pip_installs_only_an_allowed_spark():
    (wanted,) = re.findall(r'"pyspark([^"]+)"', (ROOT / "pyproject.toml").read_text())[:1]
    released = ("3.4", "3.5", *(f"4.{minor}" for minor in range(10)), "5.0")
    assert list(SpecifierSet(wanted).filter(released)) == list(locks())


def test_the_installed_spark_yields_its_version_and_a_default_repository():
    assert spark_version().startswith(tuple(locks()))
    assert repository.default_url().startswith("https://")


def test_a_mirror_may_be_a_folder(mirror, locked, tmp_path, monkeypatch):
    file = tmp_path / "a mirror" / JAR.repository_path
    file.parent.mkdir(parents=True)
    file.write_bytes(CONTENT)
    monkeypatch.setenv("FRAUD_IP_MAVEN_URL", (tmp_path / "a mirror").as_uri())
    assert jars.fetch(locked)[0].read_bytes() == CONTENT
