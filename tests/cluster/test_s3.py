"""The commands on tables in a real MinIO, and on logs there."""

import contextlib
import gzip
import os
import pickle
from collections import Counter

import pytest
from servers.metastore import Metastore2
from servers.minio import PASSWORD, USER

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.infra.storage import open_storage
from fraud_ip.jobs.scan import scan_files
from fraud_ip.query.audit import audit
from fraud_ip.tables import layout
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.reader import read_whole
from tests.cluster import sparks
from tests.cluster.hadoop import QUICK_YARN, Submit, write_properties
from tests.cluster.shell import Shell
from tests.support import product
from tests.support.erasing import erase
from tests.support.product import json_lines, log_line, wait_until
from tests.support.scanning import lines
from tests.support.served import served
from tests.support.shop import ATTACKER, LISTED, SHOPPER

#: Any command that starts a JVM fails with these.
NO_JAVA = {"JAVA_HOME": "/none", "SPARK_HOME": "/none"}


def records(location):
    return Counter(read_whole(open_storage(location), "iprecords")["record"].to_pylist())


def test_every_command_works_on_a_bucket_with_no_jvm(shop, bucket, tmp_path):
    shop.options |= {"output.path": bucket, "compaction.grace": "100ms"}
    old = [log_line(LISTED, path=f"/{n}") for n in range(6)]
    shop.log(old[:3]), shop.log(old[3:]), shop.attack(), shop.visit(SHOPPER)

    def run(*args, **keys):
        return product.run(*args, settings=shop.options | keys, env=NO_JAVA)

    assert {ATTACKER, LISTED} == set(run("export").stdout.split())
    run("pardon", ATTACKER, "--reason", "ours")
    assert "pardon" in run("explain", ATTACKER).stdout
    assert run("tables", "compact").stdout == "compacted 3 partitions\n"
    assert len(open_storage(bucket).list("iprecords/dt=2024-03-05/hr=10")) == 1
    assert "10 requests" in run("tables", "rebuild").stdout
    same = {"output.path": bucket.replace("s3:", "s3a:") + "/"}
    found = json_lines(run("hunt", LISTED, "--records", "--format", "json", **same))
    assert [row["record"] for row in found] == old
    assert run("audit").stdout.endswith("audit clean\n")
    run("report", "--out", tmp_path / "report.html")
    assert ATTACKER in run("backtest").stdout
    run("tables", "expire", "--yes", **{"retention.all": "30d"})
    assert sum(records(bucket).values()) == 4
    assert len(layout.partitions(open_storage(bucket), "fraudips")) == 0
    assert audit(shop.settings()).damage == []


def test_the_console_follows_a_bucket_and_an_erasure(shop, bucket):
    shop.options["output.path"] = bucket
    shop.visit(SHOPPER)
    with served(shop) as web:
        shop.attack()
        web.wait_for_blocked(ATTACKER)
        for page in ("/", "/offences", "/requests", "/blocked", f"/clients/{ATTACKER}"):
            assert ATTACKER in web.text(page), page
        erase(shop.settings(), ATTACKER)
        web.wait_for_blocked()
        assert ATTACKER not in web.text("/") + web.text("/requests")
        assert SHOPPER in web.text("/requests")


@pytest.mark.release
@pytest.mark.parametrize("minor", sparks.OTHERS)
def test_the_other_versions_of_spark_write_and_read_a_bucket(pipeline, bucket, minor):
    pipeline.keys |= {"output.path": bucket, "output.topic": f"{pipeline.topic}-alerts"}
    pipeline.send(30)
    with contextlib.closing(
        Shell(pipeline.keys, {"SPARK_HOME": str(sparks.install(minor))})
    ) as shell:
        shell.run("stream", "--until-caught-up")
        ((version, hits),) = shell.query("SELECT version(), count(*) FROM fraudips")
    assert (version[:3], hits, len(pipeline.alerts())) == (minor, 10, 10)


@pytest.mark.release
@pytest.mark.timeout(900)
def test_the_job_on_yarn_writes_to_a_bucket(pipeline, bucket, yarn, tmp_path):
    """The nodes have none of AWS's variables, so the keys are in the settings."""
    given = {"access.key": USER, "secret.key": "${env:SECRET}"}
    keys = {f"spark.hadoop.fs.s3a.{name}": value for name, value in given.items()}
    pipeline.keys |= {"output.path": bucket, "output.topic": f"{pipeline.topic}-alerts"}
    keys |= pipeline.keys | yarn.properties | QUICK_YARN | {"spark.master": "yarn"}
    keys |= {"spark.executor.instances": 1}
    for where in ("executorEnv", "yarn.appMasterEnv"):
        keys[f"spark.{where}.AWS_EC2_METADATA_DISABLED"] = "true"
    pipeline.send(30)
    config = write_properties(tmp_path / "yarn.properties", keys)
    with Submit(
        yarn, tmp_path, "-c", config, "--until-caught-up", env={"SECRET": PASSWORD}
    ) as submit:
        assert submit.process.wait(600) == 0, submit.log + submit.driver_logs
        assert PASSWORD not in submit.container_logs + submit.log
    assert records(bucket) == Counter(value.decode() for *_, value in pipeline.sent)
    assert len(pipeline.alerts()) == 10


def test_duckdb_reads_ranges_and_tells_damage(site, bucket, monkeypatch):
    monkeypatch.setattr("fraud_ip.query.bucket_files._END_BYTES", 100)
    site.out = bucket
    site.scan(lines(0, 3000))
    assert audit(site.loaded()).damage == []
    storage = open_storage(bucket)
    path = next(path for path, entry in storage.walk("fraudips") if not entry.is_dir)
    for content in (b"", b"lost"):
        storage.write(path, content)
        assert f"damaged file: {path}" in audit(site.loaded()).damage[0]


def test_the_job_stores_alerts_and_compacts_and_spark_reads_it_through_the_metastore(
    pipeline, bucket, minio, tmp_path
):
    metastore = Metastore2(tmp_path / "metastore")
    metastore.bucket = minio
    pipeline.rules(thresholds={"any": {"count": 1, "within": "1m", "path": "/7"}})
    pipeline.keys |= metastore.properties | {
        "output.path": bucket,
        "output.topic": f"{pipeline.topic}-alerts",
        "compaction.enabled": "true",
        "compaction.delay": "1s",
        "compaction.grace": "1s",
        "thresholds.driver.rows": "1",
    }
    storage = open_storage(bucket)
    with metastore:
        pipeline.send(90)
        with pipeline.spawned():
            wait_until(
                lambda: sum(records(bucket).values()) == 90,
                describe=(tmp_path / "job.log").read_text,
            )
            pipeline.send(30)
            wait_until(lambda: sum(records(bucket).values()) == 120)
            wait_until(lambda: len(storage.list("iprecords/dt=2024-03-05/hr=10")) == 1)
        sql = "SELECT count(*) n, (SELECT count(*) FROM offenders) o FROM fraudips"
        assert json_lines(pipeline.cli("query", sql, "--format", "json")) == [{"n": 40, "o": 1}]
    assert records(bucket) == Counter(value.decode() for *_, value in pipeline.sent)
    assert storage.list(layout.OUTBOX) == []
    assert "compared with 120 offsets" in pipeline.cli("audit").stdout


def test_credentials_and_the_endpoint_come_from_aws_files_or_sparks_options(
    bucket, minio, tmp_path, monkeypatch
):
    open_storage(bucket).write("file", b"rows")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name)
    (config := tmp_path / "config").write_text(
        f"[profile shop]\nendpoint_url={minio.endpoint}\n"
        f"aws_access_key_id={USER}\naws_secret_access_key={PASSWORD}\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    with pytest.raises(UsageError, match="no AWS credentials"):
        open_storage(bucket)
    given = {"endpoint": minio.endpoint, "access.key": USER, "secret.key": PASSWORD}
    options = {f"spark.hadoop.fs.s3a.{name}": value for name, value in given.items()}
    assert open_storage(bucket, options).read("file") == b"rows"
    with pytest.raises(PermissionError, match="SignatureDoesNotMatch"):
        open_storage(bucket, options | {"spark.hadoop.fs.s3a.secret.key": "wrong"}).list("")
    monkeypatch.setenv("AWS_PROFILE", "shop")
    sent = pickle.dumps(open_storage(bucket))
    monkeypatch.delenv("AWS_PROFILE")
    assert pickle.loads(sent).read("file") == b"rows"


def test_a_missing_bucket_is_not_taken_for_empty_tables(minio):
    for command in ("status", "export"):
        done = product.run(command, settings={"output.path": "s3://missing/tables"}, expect=1)
        assert "s3a://missing/tables" in done.stderr and "NoSuchBucket" in done.stderr


class TestLogsInABucket:
    @pytest.fixture
    def logs(self, relay, bucket):
        self.relay, self.url = relay, f"{bucket}/AWSLogs"
        return open_storage(self.url)

    def scan(self, site, url=None):
        """The new records, and the objects that were fetched."""
        self.relay.seen.clear()
        count = scan_files(site.loaded(), [url or self.url]).records
        fetched = (each for each in self.relay.seen if each.startswith("GET") and "AWSLogs" in each)
        return count, sorted(each.rpartition("/")[2] for each in fetched)

    def test_only_new_objects_are_fetched_and_many_share_a_commit(self, site, logs):
        for n in range(30):
            logs.write(
                f"2024/03/{n // 10}/{n:02} +.log.gz",
                gzip.compress(lines(5 * n, 5 * n + 5).encode()),
            )
        logs.write("ELBAccessLogTestFile", b"Enable AccessLog for ELB"), logs.make_folder("2024")
        assert self.scan(site) == (150, [f"{n:02} +.log.gz" for n in range(30)])
        assert len(list(site.out.glob("iprecords/*/*/*"))) == 1
        assert self.scan(site) == (0, [])
        logs.write("2024/02/late.log", lines(150, 152).encode().rstrip()), logs.write("empty", b"")
        logs.write("copy.log", lines(0, 5).encode()), logs.write("part.log", lines(5, 7).encode())
        assert self.scan(site) == (2, ["copy.log", "late.log", "part.log"])
        logs.write("copy2.log", lines(0, 5).encode())
        assert [self.scan(site), self.scan(site)] == [(0, ["copy2.log"]), (0, [])]
        assert sorted(site.text().splitlines()) == sorted(lines(0, 152).splitlines())
        assert audit(site.loaded()).damage == []

    def test_a_large_object_is_read_in_ranges_and_goes_on_when_it_has_grown(
        self, site, logs, small_blocks, monkeypatch
    ):
        monkeypatch.setattr("fraud_ip.sources.files.objects.RANGE_BYTES", 5000)
        logs.write("a.log", lines(0, 200).encode())
        assert self.scan(site)[0] == 200
        logs.write("a.log", lines(0, 260).encode())
        assert self.scan(site)[0] == 60
        assert site.text() == lines(0, 260)

    def test_a_damaged_object_holds_no_other_back_and_is_read_again(self, site, logs):
        whole = gzip.compress(lines(0, 2000).encode())
        (
            logs.write("a.gz", whole[:-900]),
            logs.write("b.gz", gzip.compress(lines(2000, 2005).encode())),
        )
        with pytest.raises(FraudIpError, match=r"s3://.*a\.gz is truncated"):
            self.scan(site)
        logs.write("a.gz", whole)
        assert self.scan(site)[1] == ["a.gz"]
        assert sorted(site.text().splitlines()) == sorted(lines(0, 2005).splitlines())

    def test_a_prefix_may_end_within_a_name_and_the_tables_are_passed_over(self, site, logs):
        site.out = f"{self.url}/tables"
        for n, name in enumerate(("E1.2024-03-05.gz", "E1.2024-03-06.gz", "E2.2024-03-05.gz")):
            logs.write(name, lines(n, n + 1).encode())
        for name, count in (("E1.2024-03-05", 1), ("E?.*-05.gz", 1), ("", 1)):
            assert self.scan(site, f"{self.url}/{name}")[0] == count
        with pytest.raises(UsageError, match="no object's name starts so"):
            self.scan(site, f"{self.url}/E3")
        assert len(CommitLog(open_storage(site.out)).newest_state().objects) == 3
