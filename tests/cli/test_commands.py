import json
import subprocess
import sys

import pytest
from servers.server import free_port

from fraud_ip.cli.main import COMMANDS
from tests.support.product import ROOT, log_line, rows, run


def test_help_lists_every_command_and_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "fraud_ip", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(f"  {name} " in done.stdout for name in COMMANDS)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not loaded & {"pyspark", "pyarrow", "numpy", "kafka", "pandas"}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["stream", "--set", "topik=a"], "did you mean topic"),
        (["stream", "--set", "topic"], "KEY=VALUE"),
        (["stream", "--list", "nothing.txt"], "nothing.txt"),
        (["scan", "nothing.log"], "nothing.log"),
        (["query", "top-offender"], "top-offenders"),
        (["status", "--set", "output.path=gs://bucket/x"], "without overwriting"),
        (["tables", "expire"], "retention.all"),
    ],
)
def test_bad_usage_exits_2_with_its_cause_and_writes_nothing(tmp_path, monkeypatch, args, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in run(*args, expect=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_an_unreachable_broker_is_named(tmp_path):
    broker = f"127.0.0.1:{free_port()}"
    settings = {
        "broker.list": broker,
        "output.path": tmp_path,
        "kafka.default.api.timeout.ms": 1000,
    }
    assert broker in run("stream", settings=settings, expect=1).stderr


def test_an_unreachable_metastore_is_named(tmp_path):
    uri = f"thrift://127.0.0.1:{free_port()}"
    settings = {"hive.metastore.uris": uri, "output.path": tmp_path}
    assert (
        f"cannot reach the Hive metastore at {uri}"
        in run("query", "SELECT 1", settings=settings, expect=1).stderr
    )


def test_without_a_job_status_exits_1_and_stop_has_nothing_to_do(tmp_path):
    settings = {"output.path": tmp_path}
    status = json.loads(run("status", "--format", "json", settings=settings, expect=1).stdout)
    assert (status["alive"], status["state"], status["totals"]["records"]) == (
        False,
        "never run",
        0,
    )
    assert "no job is running" in run("stop", settings=settings).stdout


def test_compact_merges_and_expire_shows_before_it_deletes(tmp_path):
    out, logs = tmp_path / "out", [tmp_path / f"{n}.log" for n in range(3)]
    settings = {"output.path": out, "compaction.grace": "1ms", "retention.iprecords": "30d"}
    for number, log in enumerate(logs):
        log.write_text(log_line(f"10.0.0.{number}"))
    run("scan", *logs, "-c", ROOT / "conf/streaming.properties", settings=settings)
    before = rows(out, "fraudips")

    assert run("tables", "compact", settings=settings).stdout == "compacted 3 partitions\n"
    assert len(list(out.rglob("*.parquet"))) == 3 and rows(out, "fraudips") == before

    shown = run("tables", "expire", "--format", "csv", settings=settings).stdout
    assert shown.splitlines()[1].startswith("iprecords,2024-03-05,10,1,3,")
    assert len(rows(out, "iprecords")) == 3
    run("tables", "expire", "--yes", settings=settings)
    assert (rows(out, "iprecords"), rows(out, "fraudips")) == ([], before)
    assert rows(out, "requests") == []


@pytest.mark.parametrize(("is_quick", "loaded"), [(True, "False"), (False, "True")])
def test_a_quick_start_keeps_arrow_from_loading_pandas_and_is_still_needed(is_quick, loaded):
    code = f"""if True:
        import sys, fraud_ip.cli.startup
        if {is_quick}:
            fraud_ip.cli.startup.start_quickly(fraud_ip.load_settings())
        import pyarrow
        pyarrow.table({{"a": pyarrow.array(["a"])}})
        print("pandas" in sys.modules)
        import pandas
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == loaded
