import pytest

from fraud_ip.errors import UsageError
from fraud_ip.infra.jvm.install.java import find_java, spark_java


@pytest.fixture(autouse=True)
def no_java(monkeypatch, tmp_path):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "path" / "bin"))


def install(home, script="exit 1", release=None):
    java = home / "bin" / "java"
    java.parent.mkdir(parents=True)
    java.write_text(f"#!/bin/sh\n{script}\n")
    java.chmod(0o755)
    if release:
        (home / "release").write_text(f'IMPLEMENTOR="x"\nJAVA_VERSION="{release}"\n')
    return java


def test_missing_java_says_what_to_install():
    with pytest.raises(UsageError, match=r"not found.*Install Java 17"):
        find_java()


def test_java_home_wins_over_path(tmp_path, monkeypatch):
    on_path = install(tmp_path / "path", release="17.0.2")
    assert find_java() == on_path
    at_home = install(tmp_path / "home", release="21")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "home"))
    assert find_java() == at_home


def test_stale_java_home_is_an_error_as_it_is_for_spark(tmp_path, monkeypatch):
    install(tmp_path / "path", release="17.0.2")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "gone"))
    with pytest.raises(UsageError, match=r"JAVA_HOME is .*gone"):
        find_java()


@pytest.mark.parametrize(("release", "major"), [("1.8.0_392", 8), ("11.0.21", 11), ("16", 16)])
def test_old_java_is_refused(tmp_path, release, major):
    install(tmp_path / "path", release=release)
    with pytest.raises(UsageError, match=f"is Java {major}, too old"):
        find_java()


def test_a_shim_without_a_release_file_is_asked_for_its_version(tmp_path):
    banner = 'Picked up JAVA_TOOL_OPTIONS: -Xmx1g\nopenjdk version "21.0.1" 2023-10-17'
    java = install(tmp_path / "path", script=f"echo '{banner}' >&2")
    assert find_java() == java


def test_a_placeholder_that_runs_no_java_is_refused(tmp_path):
    install(tmp_path / "path", script="echo 'Unable to locate a Java Runtime.' >&2; exit 1")
    with pytest.raises(UsageError, match="not a working Java"):
        find_java()


@pytest.mark.parametrize(
    ("spark", "release", "refusal"),
    [
        ("2.12-3.5.1", "1.8.0_392", None),
        ("2.12-3.5.1", "17.0.2", None),
        ("2.12-3.5.1", "21", "too new for Spark 3.5"),
        ("2.13-4.0.1", "21", None),
        ("2.13-4.0.1", "11.0.21", "too old"),
    ],
)
def test_each_spark_takes_the_javas_that_it_runs_on(tmp_path, monkeypatch, spark, release, refusal):
    java = install(tmp_path / "path", release=release)
    (tmp_path / "jars").mkdir()
    (tmp_path / "jars" / f"spark-core_{spark}.jar").touch()
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    if refusal:
        with pytest.raises(UsageError, match=refusal):
            spark_java()
    else:
        assert spark_java() == java
