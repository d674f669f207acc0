"""One run under Kerberos: a cluster-mode job with a keytab outlives its first tickets and tokens,
and then has to log in again, as Kafka and the metastore restart.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
from servers.cluster import TOPIC, Cluster
from servers.kdc import REALM

from fraud_ip.errors import UnavailableError
from fraud_ip.infra.kafka.cluster import Cluster as KafkaCluster
from fraud_ip.settings import load_settings
from tests.cluster.hadoop import QUICK_YARN, Submit, fetch, records_in, write_properties
from tests.cluster.shell import Shell
from tests.infra.kafka.reading import values
from tests.support.product import PRODUCER, flags, log_line, run

pytestmark = [pytest.mark.release, pytest.mark.timeout(1500)]  # the first test waits for the run

TICKET_SECONDS, TOKEN_SECONDS = 30, 60
NO_TICKET = "there is no valid Kerberos ticket"
UPLOAD = """
import json, sys
from fraud_ip.infra.storage import open_storage
open_storage(sys.argv[1], json.loads(sys.argv[2])).write("access.log", sys.argv[3].encode())
"""


@pytest.fixture(scope="module")
def realm(tmp_path_factory):
    """The servers, and settings for them that name no login. No process has a ticket."""
    folder = tmp_path_factory.mktemp("kerberos")
    servers = Cluster(folder)
    servers.kerberos_hdfs.token_seconds = TOKEN_SECONDS
    try:
        servers.up("kerberos")
        servers.kerberos_kafka.create_topic("alerts")
        servers.kdc.add("brief", TICKET_SECONDS)
        keys = {k: v for k, v in servers.properties.items() if "spark.kerberos" not in k}
        keys |= {"output.topic": "alerts", "kafka.sasl.kerberos.min.time.before.relogin": 1000}
        keys["spark.hadoop.ipc.client.connection.maxidletime"] = 400  # so as to log in often
        config = ("-c", write_properties(folder / "no-login.properties", keys | QUICK_YARN))
        with pytest.MonkeyPatch.context() as patch:
            for name, value in servers.env.items():
                patch.setenv(name, value)
            yield SimpleNamespace(servers=servers, kdc=servers.kdc, folder=folder, config=config)
    finally:
        servers.kill("kerberos")


def ship(realm, hour, *options, env=None):
    """Send 100 lines, of which 10 are listed."""
    when = f"05/Mar/2024:{hour}:00:00 +0000"
    return subprocess.run(
        [*PRODUCER, *realm.config, *options, "--ship", "-"],
        input="".join(f"{log_line(f'192.0.2.{n % 10}', when)}\n" for n in range(100)),
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.fixture(scope="module")
def job(realm):
    servers, config, seen = realm.servers, realm.config, SimpleNamespace()
    keytab = realm.kdc.login_properties("brief")
    ticket = realm.kdc.kinit(realm.kdc.user, realm.folder / "ticket")
    (realm.folder / "list.txt").write_text("192.0.2.1\n")
    options = (
        *("--principal", f"brief@{REALM}", "--keytab", realm.kdc.keytab("brief")),
        *("--list", "list.txt", "--set", "retry.timeout=10m"),
        *flags({"spark.dynamicAllocation.enabled": "true"}),
        *flags({f"spark.dynamicAllocation.{end}Executors": 1 for end in ("min", "max")}),
    )
    in_jaas = f'M required useKeyTab=true keyTab="{realm.kdc.keytab("brief")}" principal=brief;'
    assert ship(realm, 10, "--set", f"kafka.sasl.jaas.config={in_jaas}").returncode == 0
    submit = Submit(servers.kerberos_yarn, realm.folder, *config, *options)
    with submit, closing(Shell(keytab)) as shell:
        submit.wait_for(lambda: "state: RUNNING" in submit.log)  # Spark has fetched its tokens
        tokens_end = time.time() + TOKEN_SECONDS
        submit.wait_for(lambda: records_in(submit.driver_logs) == 100)
        seen.status = shell.run("status", *config).stdout
        tickets_end = time.time() + TICKET_SECONDS
        submit.wait_for(lambda: time.time() > max(tickets_end, tokens_end))

        for server in (servers.kerberos_metastore, servers.kerberos_kafka):
            server.kill()
            server.start()
        assert ship(realm, 11, env=ticket).returncode == 0
        submit.wait_for(lambda: records_in(submit.driver_logs) == 200)

        seen.stop = shell.run("stop", *config).stdout
        submit.process.wait(300)
        seen.submit, seen.report, seen.attempts = submit, submit.report(), submit.attempts()
        sql = "SELECT hr, count(*) FROM fraudips GROUP BY hr ORDER BY hr"
        seen.fraud = shell.run("query", sql, "--format", "csv", *config).stdout.split()
    seen.audit = run("audit", *config, env=ticket).stdout
    return seen


def test_the_first_attempt_commits_and_registers_after_its_first_tickets_have_expired(job):
    assert job.fraud[1:] == ["10,10", "11,10"]
    assert job.attempts == 1


def test_status_and_stop_work_with_a_keytab_and_the_wait_outlives_its_ticket(job):
    assert "running" in job.status and job.stop.startswith("stopped fraud-ip stream")
    assert (job.report["user"], job.report["finalStatus"]) == ("brief", "SUCCEEDED")
    assert job.submit.process.returncode == 0


def test_the_audit_works_with_a_ticket_and_agrees_with_kafka(job):
    assert "compared with 200 offsets" in job.audit and "audit clean" in job.audit


def test_the_jvms_producer_sends_each_alert(job, realm):
    plain = load_settings(None, {"broker.list": realm.servers.kerberos_kafka.address("PLAINTEXT")})
    assert len(set(values(plain, "alerts"))) == 20


def test_a_scan_of_hdfs_runs_on_yarn_with_a_keytab_and_leaves_room_for_python(realm):
    hdfs, keytab = realm.servers.kerberos_hdfs.url, realm.kdc.properties
    text = "".join(f"{log_line(f'192.0.2.{n}')}\n" for n in range(30))
    subprocess.run(
        [sys.executable, "-c", UPLOAD, f"{hdfs}/logs", json.dumps(keytab), text], check=True
    )
    keys = {"spark.master": "yarn", "spark.executor.instances": 1, "appname": "scan"}
    keys |= {"output.path": f"{hdfs}/scanned", "hive.database": "scanned", "output.topic": ""}
    done = run("scan", f"{hdfs}/logs", *realm.config, settings=keytab | keys)
    assert done.stdout.startswith("30 records")
    yarn = realm.servers.kerberos_yarn
    apps = json.loads(fetch(f"{yarn.web_url}/ws/v1/cluster/apps"))["apps"]["app"]
    [app] = [each for each in apps if each["name"] == "scan"]
    assert app["finalStatus"] == "SUCCEEDED"
    logs = (yarn.container_logs / app["id"]).glob("*_000001/stderr")
    assert f"and {512 + 1024} MB memory" in "".join(file.read_text() for file in logs)


def test_each_server_listens_on_loopback_only(realm):
    for server in realm.servers.members:
        for process in server.processes.values():
            sockets = psutil.Process(process.pid).net_connections()
            assert {each.laddr.ip for each in sockets if not each.raddr} == {"127.0.0.1"}


@pytest.fixture(scope="module")
def outdated(realm):
    """A login whose keytab was made before the principal's keys were changed."""
    old = shutil.copy(realm.kdc.add("changed"), realm.folder / "old.keytab")
    realm.kdc.change_keys("changed")
    return realm.kdc.login_properties("changed") | {"spark.kerberos.keytab": old}


def test_the_producer_names_what_is_wrong_with_its_login(realm, outdated):
    valid = realm.kdc.properties
    for keys, cause in (
        ({}, f"{NO_TICKET} .* run kinit"),
        (outdated, "refused changed@.* with the keytab .*old.keytab"),
        (valid | {"spark.kerberos.principal": "brief"}, "no key for this principal"),
        (valid | {"kafka.sasl.kerberos.service.name": "other"}, "does not know other/localhost"),
    ):
        done = ship(realm, 12, *flags(keys))
        assert done.returncode == 1 and re.search(cause, done.stderr), done.stderr


def test_a_command_on_hdfs_names_what_is_wrong_with_its_login(realm, outdated):
    assert re.search(f"{NO_TICKET} .* run kinit", run("status", *realm.config, expect=1).stderr)
    refused = run("status", *realm.config, settings=outdated, expect=1).stderr
    assert re.search("refused changed@.* with the keytab .*old.keytab", refused)


def test_submitting_names_what_is_wrong_with_hadoops_login(realm, outdated):
    open_kafka = {
        "broker.list": realm.servers.kerberos_kafka.address("PLAINTEXT"),
        "kafka.security.protocol": "PLAINTEXT",
    }
    for keys, cause in (({}, NO_TICKET), (outdated, "Kerberos refused changed@")):
        submit = Submit(
            realm.servers.kerberos_yarn, realm.folder, *realm.config, *flags(open_kafka | keys)
        )
        submit.process.communicate(timeout=300)
        assert submit.process.returncode == 1 and f"error: {cause}" in submit.log, submit.log


def test_a_kdc_that_is_away_is_a_transient_error(realm):
    keys = realm.servers.kerberos_kafka.properties | realm.kdc.properties
    with KafkaCluster(load_settings(None, keys)) as kafka:
        realm.kdc.kill()
        try:
            with pytest.raises(UnavailableError, match="Cannot contact any KDC"):
                kafka.describe([TOPIC])
        finally:
            realm.kdc.start()
        assert TOPIC in kafka.describe([TOPIC])
