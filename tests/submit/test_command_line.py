"""What reaches `spark-submit`, of our defaults, the site's and the user's."""

from itertools import pairwise

import javaproperties
import pytest

from fraud_ip.errors import UsageError
from fraud_ip.infra.jvm.overhead import overhead_options
from fraud_ip.settings import load_settings
from fraud_ip.submit.bundle import Bundle
from fraud_ip.submit.command_line import command_line, spark_options


@pytest.fixture
def submitted(tmp_path, monkeypatch):
    """The line, and the options in force once Spark has read its one properties file."""
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    file = tmp_path / "spark-defaults.conf"

    def submit(keys, site=""):
        file.write_text(site)
        settings, bundle = load_settings(None, keys), Bundle(tmp_path)
        line = command_line(
            settings, bundle, "cluster", spark_options(settings, bundle, "cluster", None)
        )
        pairs = list(pairwise(line))
        read = tmp_path / dict(pairs).get("--properties-file", file)
        given = dict(value.split("=", 1) for flag, value in pairs if flag == "--conf")
        return line, javaproperties.loads(read.read_bytes()) | given

    return submit


def test_the_sites_defaults_count_beside_a_secret(submitted):
    site = "spark.yarn.queue  night\nspark.store.password theirs\nspark.jars local:/opt/site.jar\n"
    line, options = submitted({"spark.store.password": "hunter22"}, site)
    assert "--load-spark-defaults" not in line and "hunter22" not in " ".join(line)
    assert (options["spark.yarn.queue"], options["spark.store.password"]) == ("night", "hunter22")
    assert options["spark.jars"].endswith(".jar,local:/opt/site.jar")


def test_the_sites_floor_under_the_overhead_beats_ours(submitted):
    _, options = submitted({}, "spark.executor.minMemoryOverhead 3g")
    overheads = {key.split(".")[1]: size for key, size in options.items() if "Overhead" in key}
    assert overheads == {"driver": "1g", "executor": "3g"}


@pytest.mark.parametrize(("cores", "floor"), [(1, "1g"), (2, "1g"), (5, "3g"), (16, "8g")])
def test_the_floor_grows_with_an_executors_python_workers(submitted, cores, floor):
    _, options = submitted({"spark.executor.cores": str(cores)})
    assert options["spark.executor.minMemoryOverhead"] == floor
    assert options["spark.driver.minMemoryOverhead"] == "1g"


def test_no_default_fixes_the_number_of_executors(submitted):
    _, options = submitted({"spark.dynamicAllocation.enabled": "true"})
    about_executors = {k: v for k, v in options.items() if "Allocation" in k or "instances" in k}
    assert about_executors == {"spark.dynamicAllocation.enabled": "true"}


@pytest.mark.parametrize(
    ("chosen", "overhead"),
    [
        ({}, "1g"),
        ({"spark.executor.memory": "10239"}, "1g"),
        ({"spark.executor.memory": "11GB"}, None),
        ({"spark.executor.memory": "11GB", "spark.executor.cores": "8"}, "4g"),
        ({"spark.executor.memory": "4g", "spark.executor.memoryOverheadFactor": "0.2"}, "1g"),
        ({"spark.executor.memory": "4g", "spark.executor.memoryOverheadFactor": "0.4"}, None),
        ({"spark.executor.memory": "11g", "spark.executor.minMemoryOverhead": "2g"}, "2g"),
        ({"spark.executor.memoryOverhead": "400m"}, None),
        ({"spark.yarn.executor.memoryOverhead": "400"}, None),
    ],
)
def test_spark_3_5_gets_an_overhead_only_where_its_own_would_be_less(chosen, overhead):
    expected = {"spark.executor.memoryOverhead": overhead} if overhead else {}
    assert overhead_options(chosen, "3.5.10") == {"spark.driver.memoryOverhead": "1g", **expected}


@pytest.mark.parametrize(
    "key", ["spark.driver.memory", "spark.driver.memoryOverheadFactor", "spark.executor.cores"]
)
def test_a_bad_size_or_factor_is_named(key):
    with pytest.raises(UsageError, match=f"{key}=1,5: expected"):
        overhead_options({key: "1,5"}, "3.5.10")


def test_spark_is_told_which_metastore_and_hdfs_to_get_tokens_from(submitted):
    keys = {
        "output.path": "hdfs://second:8020/a,b",
        "hive.metastore.uris": "thrift://metastore:9083",
        "spark.kerberos.access.hadoopFileSystems": "hdfs://third",
    }
    _, options = submitted(keys)
    assert options["spark.hadoop.hive.metastore.uris"] == "thrift://metastore:9083"
    assert options["spark.kerberos.access.hadoopFileSystems"] == "hdfs://second:8020,hdfs://third"
