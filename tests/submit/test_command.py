"""scripts/submit-yarn, as far as it goes without a cluster."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.support.product import ROOT

ON_HDFS = ("--set", "output.path=hdfs://namenode.example/data")


def submit(folder, *args, expect=0):
    env = os.environ | {"FRAUD_IP_PYTHON": sys.executable, "PHRASE": "hunter22"}
    env |= {"HADOOP_CONF_DIR": "", "YARN_CONF_DIR": ""}
    done = subprocess.run(
        [ROOT / "scripts" / "submit-yarn", *args],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == expect and "Traceback" not in done.stderr, done.stderr
    assert "hunter22" not in done.stdout + done.stderr
    return done


def test_a_dry_run_prints_the_line_with_the_users_options_but_no_secret(tmp_path):
    (tmp_path / "python.tar.gz").touch()
    (tmp_path / "my.properties").write_text(
        "appname=Our job\nspark.yarn.queue=night\nspark.jars=extra.jar\n"
        "spark.yarn.am.waitTime=1h\nspark.site.phrase=${env:PHRASE}\n"
        "kafka.ssl.key.password=hunter22\n"
    )
    options = ("--environment", "python.tar.gz", "--principal", "job@EXAMPLE", "--keytab", "k")
    words = shlex.split(
        submit(tmp_path, "--dry-run", "-c", "my.properties", *ON_HDFS, *options).stdout
    )
    assert words[0].endswith("spark-submit") and "--properties-file" in words
    assert words[1:7] == ["--master", "yarn", "--deploy-mode", "cluster", "--name", "Our job"]
    conf = dict(word.split("=", 1) for word in words if word.startswith("spark."))
    assert (conf["spark.yarn.queue"], conf["spark.yarn.am.waitTime"]) == ("night", "1h")
    assert conf["spark.kerberos.principal"] == "job@EXAMPLE"
    assert conf["spark.kerberos.keytab"] == str(tmp_path / "k")
    assert "kafka-clients" in conf["spark.jars"]
    assert conf["spark.jars"].endswith(f",{tmp_path}/extra.jar")
    assert f"{tmp_path}/python.tar.gz#" in conf["spark.yarn.dist.archives"]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ((), "another disk on each YARN node"),
        (("--set", "output.path=gs://bucket/data"), "without overwriting"),
        ((*ON_HDFS, "--detach", "--deploy-mode", "client"), "--detach needs"),
        ((*ON_HDFS, "--set", "spark.master=local[2]"), "spark.master is local[2]"),
        ((*ON_HDFS, "--environment", "absent.tar.gz"), "there is no file"),
        ((*ON_HDFS, "--environment", ".venv"), "takes a .tar.gz"),
        ((*ON_HDFS, "--set", "spark.executorEnv.KEY=${env:PHRASE}"), "launch script"),
        ((*ON_HDFS, "--principal", "job"), "set both"),
        ((*ON_HDFS, "--principal", "job", "--keytab", "absent"), "cannot read the keytab absent"),
        ((*ON_HDFS, "--principal", "job", "--keytab", __file__), "is not a keytab"),
        ((*ON_HDFS, "--set", "kafka.security.protocol=SASL_SSL"), "needs a keytab on YARN"),
        (ON_HDFS, "set HADOOP_CONF_DIR"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(tmp_path, args, cause):
    assert cause in submit(tmp_path, *args, expect=2).stderr
