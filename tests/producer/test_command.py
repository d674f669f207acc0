"""The producer as its users run it: a process, its signals and its exit code."""

import signal
import socket
import subprocess
import sys

import pytest

from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.infra.kafka.publisher import Publisher
from tests.infra.kafka.reading import settings_for, values, wait_for


def finish(process, text=None):
    out, err = process.communicate(text, timeout=60)
    assert "Traceback" not in err, err
    return process.returncode, out, err


@pytest.fixture
def keys(kafka, topic):
    return kafka.properties | {"topic": topic}


@pytest.fixture
def stored(kafka, topic):
    """Creates the topic, and gives a function that counts its records."""
    with Cluster(settings_for(kafka)) as cluster:
        cluster.ensure_topic(topic)
        yield lambda: cluster.latest([(topic, 0)])[topic, 0]


def test_a_count_of_records_goes_to_the_first_topic_which_is_created(kafka, start, keys, topic):
    keys |= {"topic": f"{topic},{topic}-2", "producer.interval": "20ms"}
    code, out, err = finish(start(keys, "--count", 25, "--records-per-tick", 10, "--comma-form"))
    assert (code, out) == (0, f"25 records delivered to {topic}\n")
    assert [line.split()[3] for line in err.splitlines() if " sent " in line] == ["10", "10", "5"]
    assert [b", -, -, " in value for value in values(settings_for(kafka), topic)] == [True] * 25
    assert f"{topic}-2" not in kafka.topics()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_the_middle_of_a_tick_flushes(start, keys, stored, number):
    process = start(keys, "--records-per-tick", 10**9)
    wait_for(lambda: stored() > 100)
    process.send_signal(number)
    code, out, _ = finish(process)
    assert (code, int(out.split()[0])) == (0, stored())


def test_standard_input_is_shipped_as_it_arrives(kafka, start, keys, topic, stored):
    process = start(keys, "--ship", "-")
    process.stdin.write("a\nhal")
    process.stdin.flush()
    wait_for(stored)
    assert finish(process, "f\nlast")[0] == 0
    assert values(settings_for(kafka), topic) == [b"a", b"half", b"last"]


def test_an_interrupted_ship_resumes_exactly(kafka, start, keys, topic, stored, tmp_path):
    lines = [b"%0200d" % n for n in range(30_000)]
    (tmp_path / "big.log").write_bytes(b"\n".join(lines))
    process = start(keys, "--ship", "big.log")
    wait_for(stored)
    process.terminate()
    code, _, err = finish(process)
    assert code == 1
    assert "interrupted" in err
    assert 0 < stored() < len(lines)
    assert finish(start(keys, "--ship", "big.log"))[0] == 0
    assert values(settings_for(kafka), topic) == lines
    assert (tmp_path / "xdg/fraud-ip/positions.db").exists()


def test_a_file_is_shipped_again_to_a_recreated_topic_or_on_request(
    kafka, start, keys, topic, tmp_path
):
    (tmp_path / "a.log").write_text("a\n")

    def shipped(*flags):
        return finish(start(keys, "--ship", "a.log", "--state-dir", "kept", *flags))[1].split()[0]

    assert [shipped(), shipped(), shipped("--from-start")] == ["1", "0", "1"]
    kafka.delete_topic(topic)
    assert shipped() == "1"


def test_a_killed_follower_loses_nothing_to_a_rotation(kafka, start, keys, topic, stored, tmp_path):
    log = tmp_path / "access.log"
    log.write_text("one\n")
    process = start(keys, "--ship", log, "--follow")
    wait_for(stored)
    process.kill()
    process.wait()
    with log.open("a") as file:
        file.write("two\n")
    log.rename(tmp_path / "access.log.1")
    log.write_text("three\n")
    process = start(keys, "--ship", log, "--follow")
    wait_for(lambda: b"three" in values(settings_for(kafka), topic))
    process.terminate()
    assert finish(process)[0] == 0
    assert list(dict.fromkeys(values(settings_for(kafka), topic))) == [b"one", b"two", b"three"]


def test_a_broker_restart_fails_the_impatient_and_is_outlasted_by_the_rest(
    kafka, start, keys, topic, stored, tmp_path
):
    log = tmp_path / "access.log"
    log.write_text("before\n")
    keys |= {"kafka.delivery.timeout.ms": 1500, "kafka.default.api.timeout.ms": 3000}
    timed = start(keys | {"topic": f"{topic}-timed", "producer.interval": "100ms"})
    follower, pipe = start(keys, "--ship", log, "--follow"), start(keys, "--ship", "-")
    pipe.stdin.write("piped before\n")
    pipe.stdin.flush()
    assert "sent 40 records" in timed.stderr.readline()
    wait_for(lambda: stored() == 2)
    with Publisher(settings_for(kafka, kafka_delivery_timeout_ms=120_000)) as patient:
        patient.send(topic, b"queued before")
        kafka.kill()

        patient.send(topic, b"queued during")
        with log.open("a") as file:
            file.write("during\n")
        pipe.stdin.write("piped during\n")
        pipe.stdin.flush()
        code, _, err = finish(timed)
        assert code == 1
        assert f"not delivered: cannot reach Kafka at {kafka.bootstrap}" in err
        kafka.start()

    wait_for(lambda: stored() >= 6)  # through the Cluster that saw the broker die
    wait_for(lambda: b"during" in values(settings_for(kafka), topic))
    follower.terminate()
    assert (finish(follower)[0], finish(pipe)[0]) == (0, 0)
    found = values(settings_for(kafka), topic)
    assert set(found) == {
        who + when for who in (b"", b"piped ", b"queued ") for when in (b"before", b"during")
    }
    assert found.count(b"queued during") == 1


def test_a_wrong_password_exits_1_and_is_not_shown(secure_kafka, start):
    code, _, err = finish(
        start(secure_kafka.sasl_properties("PLAIN", "not-this-one"), "--count", 1)
    )
    assert code == 1
    assert "refused the login" in err
    assert "not-this-one" not in err


def test_sasl_ssl_runs_for_a_duration(secure_kafka, start, topic):
    code, out, _ = finish(start(secure_kafka.properties | {"topic": topic}, "--duration", "200ms"))
    assert (code, out) == (0, f"40 records delivered to {topic}\n")


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("--ship absent.log", 2, "cannot read absent.log"),
        ("--ship absent.log --follow", 2, "absent.log: No such file"),
        ("--ship .", 2, "is a folder"),
        ("--ship", 2, "needs a FILE"),
        ("--ship - --count 3", 2, "--count is for made-up traffic"),
        ("--follow", 2, "--follow goes with --ship"),
        ("a.log", 2, "add --ship"),
        ("--count 0", 2, "above zero"),
        ("--repeat-share 30", 2, "from 0 to 1"),
        ("--set kafka.acks=1", 2, "could lose"),
        ("--count 1", 1, "cannot reach Kafka at 127.0.0.1"),
    ],
)
def test_bad_input_gets_its_cause_and_exit_code(start, arguments, code, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        keys = {
            "broker.list": f"127.0.0.1:{closed.getsockname()[1]}",
            "kafka.default.api.timeout.ms": 100,
        }
        found, _, err = finish(start(keys, *arguments.split()))
    assert found == code
    assert cause in err


def test_the_producer_imports_neither_spark_nor_arrow():
    script = "import sys, fraud_ip_producer.cli, fraud_ip_producer.runs; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "kafka" in loaded
    assert not {"pyspark", "py4j", "pyarrow"} & set(loaded)
