"""OAUTHBEARER: one set of keys for Python's clients and the JVM's, past a token's end."""

import signal
import threading
import time

import pytest
from servers.server import free_port

from fraud_ip.errors import FraudIpError, UnavailableError
from fraud_ip.infra.kafka import config
from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.infra.kafka.publisher import Publisher
from fraud_ip.infra.kafka.security.login import PROVIDER, TransientLoginError
from fraud_ip.settings import load_settings
from tests.cluster.hadoop import records_in, write_properties
from tests.cluster.oauth import LIFE, SECRET, SKEW, OAuthBroker, TokenEndpoint
from tests.infra.kafka.reading import values
from tests.support.pipeline import Spawned
from tests.support.product import FRAUD_IP, QUICK_JVM, log_line, rows

pytestmark = pytest.mark.release
URL = "kafka.sasl.oauthbearer.token.endpoint.url"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oauth")
    with TokenEndpoint(folder) as endpoint:
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        server = OAuthBroker(folder / "kafka", endpoint)
        server.start()
        yield server
        server.kill()
        endpoint.shutdown()


def test_the_job_and_a_producer_outlive_their_tokens(broker, topic, tmp_path):
    alerts, output, block_list = f"{topic}-alerts", tmp_path / "data", tmp_path / "list.txt"
    broker.create_topic(topic, partitions=2)
    broker.create_topic(alerts)
    block_list.write_text("192.0.2.1\n")
    keys = broker.keys("${env:CLIENT_SECRET}") | QUICK_JVM | {"batch.interval": "500ms"}
    keys |= {"topic": topic, "output.topic": alerts, "output.path": output}
    options = ("-c", write_properties(tmp_path / "job.properties", keys), "--list", block_list)
    settings = load_settings(None, broker.keys())
    job = Spawned([*FRAUD_IP, "stream", *options], tmp_path / "log", {"CLIENT_SECRET": SECRET})

    def pass_through(publisher, rounds):
        for client in ("192.0.2.1", "192.0.2.2"):
            publisher.send(topic, log_line(client).encode())
        publisher.flush()
        job.wait(lambda: records_in(job.output) == 2 * rounds)
        job.wait(lambda: len(values(settings, alerts)) >= rounds)

    try:
        with Publisher(settings) as publisher:
            pass_through(publisher, 1)
            time.sleep(LIFE + SKEW + 1)  # each token that was used so far is now refused
            pass_through(publisher, 2)
        assert job.end(signal.SIGTERM) == 0
    finally:
        job.kill()
    assert len(rows(output, "iprecords")) == 4 and SECRET not in job.output
    assert broker.endpoint.issued.count("Java") > 1


def test_a_token_is_reused_and_bridges_an_outage_until_its_end(broker, monkeypatch):
    tokens = config.admin_options(load_settings(None, broker.keys()))[PROVIDER]
    now = int(time.time())
    monkeypatch.setattr(time, "time", lambda: now)  # the endpoint's clock too
    first, count = tokens.token(), len(broker.endpoint.issued)
    assert (tokens.token(), len(broker.endpoint.issued)) == (first, count)
    assert tokens.extensions() == {"cluster": "one"}
    monkeypatch.setattr(broker.endpoint, "trouble", (503, {}))
    now += LIFE - 1
    assert tokens.token() == first
    now += 1
    with pytest.raises(TransientLoginError, match="answers 503"):
        tokens.token()
    broker.endpoint.trouble = None
    assert tokens.token() != first


@pytest.mark.parametrize(
    ("login", "trouble", "cause"),
    [
        ({"secret": "not-this-one"}, None, "answers 401 invalid_client; check .* clientSecret"),
        ({"scope": "another"}, None, "refused the login; check .* audience"),
        ({"is_trusted": False}, None, "token endpoint .* certificate that is not trusted"),
        ({}, (200, {"access_token": "opaque"}), "no access_token that is a JWT"),
        ({}, (200, []), "no access_token that is a JWT"),
    ],
)
def test_a_login_that_cannot_succeed_names_the_cause(broker, monkeypatch, login, trouble, cause):
    monkeypatch.setattr(broker.endpoint, "trouble", trouble)
    with pytest.raises(FraudIpError, match=cause) as error:
        Cluster(load_settings(None, broker.keys(**login))).describe(["t"])
    assert type(error.value) is FraudIpError and "not-this-one" not in str(error.value)


def test_an_endpoint_that_is_away_is_a_transient_error(broker):
    away = {URL: f"http://127.0.0.1:{free_port()}/", "kafka.default.api.timeout.ms": "3000"}
    with pytest.raises(UnavailableError, match="cannot reach the token endpoint"):
        Cluster(load_settings(None, broker.keys() | away)).describe(["t"])
