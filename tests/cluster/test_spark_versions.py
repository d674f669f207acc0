"""Each allowed minor version of Spark, as pip's and as a cluster's own."""

import contextlib
import uuid

import pytest

from tests.cluster import sparks
from tests.cluster.hadoop import QUICK_YARN, Submit, records_in, write_properties
from tests.cluster.sample import LINES, sample
from tests.cluster.shell import Shell
from tests.support.pipeline import BAD, GOOD, Pipeline
from tests.support.product import log_line

pytestmark = [pytest.mark.release, pytest.mark.timeout(900)]


@pytest.mark.parametrize("minor", sparks.OTHERS)
def test_the_job_and_every_reader_run(kafka, topic, tmp_path, minor):
    home = sparks.install(minor)
    as_pips = sparks.OTHERS.index(minor) % 2 == 0
    env = {"PYTHONPATH": str(home.parent)} if as_pips else {"SPARK_HOME": str(home)}
    pipeline = Pipeline(kafka, topic, tmp_path, 1)
    pipeline.keys["output.topic"] = f"{topic}-alerts"
    pipeline.rules(thresholds={"login": {"count": 2, "within": "1m", "status": [401]}})
    awkward = [log_line(f"{BAD}1", path="/" + "a" * 900_000).encode(), b"\xff\nPAR1\r\n", None]
    pipeline.send([*pipeline.lines(30), *awkward, *[log_line(f"{GOOD}1", status=401).encode()] * 2])

    with contextlib.closing(Shell(pipeline.keys, env)) as shell:
        keys = {"batch.max.records": 20, "thresholds.driver.rows": 1}
        log = shell.run("stream", "--until-caught-up", settings=keys).stderr
        assert "WARNING" not in log
        pipeline.assert_exactly_once()
        assert len(pipeline.alerts()) == 12
        ((version, hits),) = shell.query("SELECT version(), count(*) FROM fraudips")
        assert version.startswith(minor) and hits == 11
        assert "audit clean" in shell.run("audit").stdout
        assert shell.run("hunt", "--format", "json").stdout.count("\n") == 11
        assert f"{GOOD}1 at 2024" in shell.run("backtest", "--spark").stdout
        assert f"{BAD}3" in shell.run("export", "--format", "plain").stdout.split()
        shell.run("report", "--out", tmp_path / "report.html")
        assert f"{BAD}0/24" in (tmp_path / "report.html").read_text()
        assert len(shell.run("query", "SELECT clent FROM iprecords", expect=2).stderr) < 400
        (tmp_path / "access.log").write_text(log_line(f"{BAD}1"))
        link = {"spark.hadoop.fs.viewfs.mounttable.own.link./logs": tmp_path.as_uri()}
        scanned = shell.run("scan", "viewfs://own/logs/*ss.log", settings=link).stdout
        assert scanned.startswith("1 records, 1 fraud")


def test_a_clusters_own_spark_3_5_runs_the_job_on_yarn(
    kafka, hdfs, yarn, metastore2, topic, tmp_path
):
    home, name = sparks.install("3.5"), f"t{uuid.uuid4().hex}"
    lines, block_list, fraud = sample(tmp_path, "demo16.txt")
    Pipeline(kafka, topic, tmp_path, 3).send([line.rstrip(b"\n") for line in lines])
    keys = {
        **kafka.properties,
        **metastore2.properties,
        "topic": topic,
        "hive.database": name,
        "output.path": f"{hdfs.url}/{name}",
    }
    on_yarn = yarn.properties | QUICK_YARN | {"spark.yarn.jars": f"local:{home}/jars/*"}
    on_yarn |= {"spark.executor.instances": 1, "spark.some.secret": "in-a-file"}
    (tmp_path / "some.txt").write_text("0.0.0.0/1\n128.0.0.0/1\n")
    (tmp_path / "pack.yaml").write_text(
        "packs: [web]\ntag: {some: {path: some.txt}}\nthresholds: {own: {count: 1, list: some}}"
    )
    on_yarn |= {"rules.file": tmp_path / "pack.yaml", "thresholds.driver.rows": 1}
    config = write_properties(tmp_path / "yarn.properties", keys | on_yarn)
    env = {"SPARK_HOME": str(home)}
    options = ("-c", config, "--list", block_list, "--until-caught-up")
    with Submit(yarn, tmp_path, *options, env=env) as submit:
        assert submit.process.wait(600) == 0, submit.log + submit.driver_logs
        assert records_in(submit.driver_logs) == LINES
        assert f"{home}/jars" in submit.container_logs
    with contextlib.closing(Shell(keys, env)) as shell:
        counts = "SELECT (SELECT count(*) FROM iprecords), count(*) FROM fraudips"
        assert shell.query(counts) == [(LINES, fraud)]
        caught = shell.query("SELECT DISTINCT client FROM offenders WHERE rule = 'own'")
        assert {client for (client,) in caught} == {line.split()[0].decode() for line in lines}
