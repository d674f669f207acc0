"""A bundle, unpacked somewhere else after its sources are gone, as in a container."""

import json
import shutil
import subprocess
import sys
import tarfile

import pytest

from fraud_ip.errors import UsageError
from fraud_ip.infra.jvm.session import BUNDLE
from fraud_ip.infra.kafka.security import jaas
from fraud_ip.settings import load_settings
from fraud_ip.submit.bundle import Bundle

DRIVER = f"""
import json, pathlib, sys
sys.path.insert(0, str(pathlib.Path({BUNDLE!r}).absolute()))
import pyarrow as pa
import fraud_ip
from fraud_ip.infra.jvm.kafka_options import kafka_options
from fraud_ip.rules.file import RulesFile
from fraud_ip.rules.in_force import open_lookup
from fraud_ip.settings import redact
from fraud_ip.submit.job_file import JobFile
from fraud_ip.tables import hql

settings = JobFile.read(pathlib.Path({BUNDLE!r})).install()
lookup, rules = open_lookup(settings), RulesFile(settings).current()
print(json.dumps({{
    "code": fraud_ip.__file__,
    "queries": list(hql.named_queries()),
    "blocked": lookup.match(pa.array([f"192.0.2.{{n}}" for n in range(1, 5)])).blocked.tolist(),
    "lists": [info.name for info in lookup.lists()],
    "filters": [str(threshold.filter) for threshold in rules.thresholds],
    "urls": [spec.location for spec in rules.lists],
    "kafka": kafka_options(settings),
    "masked": redact("a hunter22 b"),
}}))
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("FRAUD_IP_CACHE", str(tmp_path / "cache"))
    folder = tmp_path / "a home, #1"
    (folder / "more").mkdir(parents=True)
    return folder


def build(home, properties="", mode="cluster", **files):
    (home / "my.properties").write_text(properties)
    bundle = Bundle(home.parent / "scratch")
    bundle.build(load_settings(home / "my.properties", **files), [], mode, False)
    return bundle


def in_a_container(bundle):
    container = bundle.scratch.with_name("container")
    with tarfile.open(bundle.archive) as archive:
        archive.extractall(container / BUNDLE, filter="data")
    for folder in set(container.parent.iterdir()) - {container}:
        shutil.rmtree(folder)
    env = {"FRAUD_IP_CACHE": str(container / "cache")}
    output = subprocess.check_output([sys.executable, "-c", DRIVER], cwd=container, env=env)
    return json.loads(output), container


def test_code_rules_lists_stores_and_secrets_arrive(home, monkeypatch, caplog):
    monkeypatch.setenv("KAFKA_PASSWORD", "hunter22")
    monkeypatch.setenv("UNRELATED", "left-at-home")
    (home / "bad.txt").write_text("192.0.2.1 5\n192.0.2.2 1\n")
    (home / "more" / "bad.txt").write_text("192.0.2.3\n192.0.2.4\n")
    (home / "good.txt").write_text("192.0.2.4\n")
    (home / "more" / "rules.yaml").write_text(
        "block:\n"
        "  scored: {path: ../bad.txt, min_score: 3}\n"
        "  beside: {path: bad.txt}\n"
        f"allow:\n  ours: {{path: '{home}/good.txt'}}\n"
        "thresholds:\n  login: {count: 2, within: 5m, path: /login}\n"
    )
    (home / "ca.pem").write_text("the authority")
    bundle = build(
        home,
        "rules.file=more/rules.yaml\nkafka.ssl.truststore.location=ca.pem\n"
        "kafka.client.id=id-${env:KAFKA_PASSWORD}\n# topic=${env:UNRELATED}\n",
    )
    assert "left-at-home" not in (bundle.folder / "job.json").read_text()
    assert sum("will not reload" in message for message in caplog.messages) == 4

    seen, container = in_a_container(bundle)
    assert seen["code"].startswith(str(container)) and "top-offenders" in seen["queries"]
    assert seen["blocked"] == [True, False, True, False]
    assert seen["filters"] == ["path /login"]
    store = seen["kafka"]["kafka.ssl.truststore.location"]
    assert not store.startswith("/") and (container / store).read_text() == "the authority"
    assert (seen["kafka"]["kafka.client.id"], seen["masked"]) == ("id-hunter22", "a ******** b")


@pytest.mark.parametrize(
    "login",
    [
        "spark.kerberos.principal=job@EXAMPLE\nspark.kerberos.keytab={keytab}",
        'kafka.sasl.jaas.config=M required useKeyTab=true keyTab="{keytab}" principal="job@EXAMPLE";',
    ],
)
def test_kafkas_keytab_arrives_where_the_jaas_line_says(home, login):
    (home / "job.keytab").write_text("the keys")
    properties = "kafka.security.protocol=SASL_SSL\n" + login.format(keytab=home / "job.keytab")
    seen, container = in_a_container(build(home, properties))
    options = jaas.options({jaas.KEY: seen["kafka"]["kafka.sasl.jaas.config"]})
    assert (options["principal"], options["useKeyTab"]) == ("job@EXAMPLE", "true")
    assert (container / options["keyTab"]).read_text() == "the keys"
    assert seen["kafka"]["kafka.sasl.kerberos.service.name"] == "kafka"


def test_a_keytab_that_kafka_does_not_need_is_left_to_spark(home):
    (home / "job.keytab").write_text("the keys")
    bundle = build(home, f"spark.kerberos.principal=job\nspark.kerberos.keytab={home}/job.keytab")
    assert not list(bundle.folder.rglob("*.keytab"))


def test_the_token_endpoints_trust_store_arrives(home):
    (home / "ca.pem").write_text("the authority")
    line = f'M required clientSecret="keyTab=x" ssl.truststore.location="{home}/ca.pem";'
    seen, container = in_a_container(build(home, f"kafka.sasl.jaas.config={line}"))
    options = jaas.options({jaas.KEY: seen["kafka"]["kafka.sasl.jaas.config"]})
    assert options["clientSecret"] == "keyTab=x"
    assert (container / options["ssl.truststore.location"]).read_text() == "the authority"


def test_a_list_of_an_option_keeps_its_name(home):
    (home / "today.txt").write_text("192.0.2.2\n")
    seen, _ = in_a_container(build(home, block_files=[str(home / "today.txt")]))
    assert (seen["lists"], seen["blocked"]) == (["today"], [False, True, False, False])


def test_a_lookup_package_and_the_variables_of_the_rules_arrive(home, monkeypatch):
    monkeypatch.setenv("FEED_KEY", "hunter22")
    (home / "rules.yaml").write_text('block: {a: {url: "https://lists.example/${env:FEED_KEY}"}}')
    (home / "more" / "own.py").write_text(
        "class Odd:\n"
        "    def __init__(self, settings): pass\n"
        "    def match(self, clients): return [c[-1] in '13' for c in clients.to_pylist()]\n"
    )
    seen, _ = in_a_container(build(home, "lookup=more.own:Odd\nrules.file=rules.yaml"))
    assert seen["blocked"] == [True, False, True, False]
    assert (seen["urls"], seen["masked"]) == (["https://lists.example/hunter22"], "a ******** b")


def test_the_pack_and_the_lists_that_rules_name_arrive_with_any_lookup(home):
    (home / "more" / "google.txt").write_text("192.0.2.1\n")
    (home / "rules.yaml").write_text("packs: [web]\ntag: {googlebot: {path: more/google.txt}}")
    (home / "own.py").write_text(
        "class No:\n    def __init__(s, _): pass\n    def match(s, c): return [None] * len(c)\n"
    )
    seen, container = in_a_container(build(home, "lookup=own:No\nrules.file=rules.yaml"))
    assert (container / seen["urls"][0]).read_text() == "192.0.2.1\n"
    assert any("list googlebot" in each for each in seen["filters"])


@pytest.mark.parametrize(("properties", "mode"), [("", "client"), ("lookup=hbase", "cluster")])
def test_a_list_that_no_container_reads_stays_here(home, caplog, properties, mode):
    (home / "today.txt").write_text("192.0.2.2\n")
    bundle = build(home, properties, mode, block_files=[str(home / "today.txt")])
    assert not list(bundle.folder.rglob("today.txt")) and not caplog.messages


def test_a_missing_or_broken_file_fails_here_and_not_in_a_container(home):
    with pytest.raises(UsageError, match=r"cannot ship .*absent\.jks"):
        build(home, "kafka.ssl.keystore.location=absent.jks")
    shutil.rmtree(home.parent / "scratch")
    (home / "page.txt").write_text("<html><body>Please log in</body></html>\n")
    with pytest.raises(UsageError, match="page"):
        build(home, block_files=[str(home / "page.txt")])
