"""Real servers, each started when a test first asks for it and ended after the last that does.

A test that stops or kills a server need not bring it back: the next test finds it running.
"""

import re
import uuid
from pathlib import Path

import pytest
from servers.cluster import Cluster
from servers.minio import BUCKET
from servers.relay import Relay

from tests.support.pipeline import Pipeline
from tests.support.scanning import Site
from tests.support.shop import Shop

#: A test that needs one of these is in the tier of `--release`, as is one that is marked so.
RELEASE_FIXTURES = {"old_kafka", "three_kafkas"}
#: Of the others, one that needs one of these or lies in tests/cluster is in that of `--cluster`.
CLUSTER_FIXTURES = {"hbase", "hdfs", "minio", "yarn", "metastore2", "metastore4", "hiveserver"}
SERVER_FIXTURES = {"kafka", "secure_kafka", *CLUSTER_FIXTURES, *RELEASE_FIXTURES}
_servers = {}
_last_users = {}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        needed = set(item.fixturenames)
        if needed & RELEASE_FIXTURES:
            item.add_marker(pytest.mark.release)
        if needed & CLUSTER_FIXTURES or item.path.parent.name == "cluster":
            item.add_marker(pytest.mark.cluster)
        if needed & SERVER_FIXTURES or any(map(item.get_closest_marker, ("cluster", "release"))):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish(session):
    for item in session.items:
        _last_users.update(dict.fromkeys(item.fixturenames, item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    """A hook and not a fixture, so that it comes before the fixtures of a module too."""
    for name, server in _servers.items():
        if name in item.fixturenames:
            server.start()
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item):
    try:
        return (yield)
    finally:
        for name, server in _servers.items():
            if _last_users.get(name) is item:
                server.kill()


@pytest.fixture(scope="session")
def _cluster(tmp_path_factory):
    return Cluster(tmp_path_factory.mktemp("cluster"))


def _serve(cluster, name):
    server = _servers[name] = getattr(cluster, name)
    server.start()
    yield server
    server.kill()


@pytest.fixture(scope="session")
def kafka(_cluster):
    yield from _serve(_cluster, "kafka")


@pytest.fixture(scope="session")
def secure_kafka(_cluster):
    yield from _serve(_cluster, "secure_kafka")


@pytest.fixture(scope="session")
def old_kafka(_cluster):
    yield from _serve(_cluster, "old_kafka")


@pytest.fixture(scope="session")
def three_kafkas(_cluster):
    yield from _serve(_cluster, "three_kafkas")


@pytest.fixture(scope="session")
def hbase(_cluster):
    yield from _serve(_cluster, "hbase")


@pytest.fixture(scope="session")
def hdfs(_cluster):
    yield from _serve(_cluster, "hdfs")


@pytest.fixture(scope="session")
def minio(_cluster):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in _cluster.minio.env.items():
            patch.setenv(name, value)
        yield from _serve(_cluster, "minio")


@pytest.fixture
def bucket(minio):
    """A location that no other test has."""
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def relay(minio, monkeypatch):
    """What is opened from now on goes through it."""
    with Relay(minio.address("s3")) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.endpoint)
        yield relay


@pytest.fixture(scope="session")
def yarn(_cluster, hdfs):
    """Always with HDFS: they share HADOOP_CONF_DIR, which must not depend on the tests' order."""
    yield from _serve(_cluster, "yarn")


@pytest.fixture(scope="session")
def metastore2(_cluster):
    yield from _serve(_cluster, "metastore2")


@pytest.fixture(scope="session")
def metastore4(_cluster):
    yield from _serve(_cluster, "metastore4")


@pytest.fixture(scope="session")
def hiveserver(_cluster, metastore4):
    yield from _serve(_cluster, "hiveserver")


@pytest.fixture(scope="session", autouse=True)
def _state_apart(tmp_path_factory):
    """No test touches the user's tokens or positions, or asks a cloud's metadata address."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def _own_cache(request, monkeypatch):
    """Tests of lists keep their last good versions apart."""
    if request.path.parent.name in ("lists", "lookup", "rules"):
        monkeypatch.setenv("FRAUD_IP_CACHE", str(request.getfixturevalue("tmp_path") / "cache"))


@pytest.fixture
def topic(request):
    """A topic name that no other test has. The topic is not created."""
    return f"{re.sub('[^A-Za-z0-9]+', '-', request.node.name)[:40]}-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def shared():
    """The folder of larger data sets beside the checkout, which is optional."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture
def hbase_keys(hbase):
    """The settings of an HBase table that no other test has."""
    return {**hbase.properties, "lookup": "hbase", "hbase.table": f"t{uuid.uuid4().hex}"}


@pytest.fixture
def shop(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(
        "signal.signal", lambda *arguments: None
    )  # its commands run in this process
    return Shop(tmp_path, capsys)


@pytest.fixture
def pipeline(kafka, topic, tmp_path):
    return Pipeline(kafka, topic, tmp_path)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("fraud_ip.sources.files.content.runs.BLOCK_BYTES", 500)
    monkeypatch.setattr("fraud_ip.sources.files.blocks._BLOCKS_A_BATCH", 2)
    monkeypatch.setattr("fraud_ip.sources.files.blocks._BYTES_A_TASK", 1)
