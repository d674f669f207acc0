"""AWS_MSK_IAM with made-up credentials, against a mock. None of this has met MSK."""

import json
import os
import threading

import pytest

from fraud_ip.errors import FraudIpError, UsageError
from fraud_ip.infra.kafka import config
from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.infra.kafka.publisher import Publisher
from fraud_ip.infra.kafka.security import sasl
from fraud_ip.infra.kafka.security.msk import Signer
from fraud_ip.settings import load_settings
from tests.infra.kafka.iam_front import IamFront
from tests.infra.kafka.reading import values

MODULE = "software.amazon.msk.auth.iam.IAMLoginModule"
IAM = {"kafka.security.protocol": "SASL_SSL", "kafka.sasl.mechanism": "aws_msk_iam"}


@pytest.fixture(autouse=True)
def made_up_account(monkeypatch):
    """Nothing of this machine's AWS settings counts, and no metadata service is asked."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")


@pytest.fixture
def front(kafka, tmp_path):
    accounts = {"MADEUP": "made-up-secret"}
    with IamFront(tmp_path, kafka.port("PLAINTEXT"), accounts, "eu-west-1") as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


def test_signed_logins_carry_records(front, topic, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "made/up+token=")
    settings = load_settings(None, front.properties)
    with Cluster(settings) as cluster, Publisher(settings) as publisher:
        cluster.ensure_topic(topic)
        publisher.send(topic, b"hello")
    assert values(settings, topic) == [b"hello"]
    assert {login["x-amz-security-token"] for login in front.logins} == {"made/up+token="}


@pytest.mark.parametrize(
    ("variables", "jaas", "cause"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "not-this-one"}, "", "refused the login; check the AWS"),
        ({"AWS_ACCESS_KEY_ID": ""}, "", "there are no AWS credentials"),
        ({"AWS_REGION": ""}, "", "set AWS_REGION"),
        ({}, 'awsProfileName="absent"', r"profile \(absent\) could not be found"),
    ],
)
def test_a_login_that_cannot_succeed_names_the_cause(front, monkeypatch, variables, jaas, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    keys = front.properties | {"kafka.sasl.jaas.config": f"{MODULE} required {jaas};"}
    with pytest.raises(FraudIpError, match=cause) as error:
        Cluster(load_settings(None, keys)).describe(["t"])
    assert type(error.value) is FraudIpError and not front.logins


@pytest.mark.parametrize(
    "host",
    [
        "b-1.logs.abc123.c2.kafka.us-east-2.amazonaws.com",
        "boot-abc123.c1.kafka-serverless.us-east-2.amazonaws.com",
    ],
)
def test_the_region_in_a_brokers_name_is_the_one_signed_for(host):
    assert "/us-east-2/kafka-cluster/" in json.loads(Signer(None).sign(host))["x-amz-credential"]


def test_java_gets_the_login_module_and_its_handler():
    keys = sasl.java_keys(load_settings(None, IAM))
    assert (keys["sasl.mechanism"], keys["sasl.jaas.config"]) == (
        "AWS_MSK_IAM",
        f"{MODULE} required;",
    )
    assert keys["sasl.client.callback.handler.class"].endswith(".IAMClientCallbackHandler")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"kafka.security.protocol": "SASL_PLAINTEXT"}, "needs kafka.security.protocol=SASL_SSL"),
        ({"kafka.sasl.jaas.config": f'{MODULE} required awsRoleArn="arn";'}, "awsProfileName"),
    ],
)
def test_keys_that_python_cannot_follow_are_refused(keys, cause):
    with pytest.raises(UsageError, match=cause):
        config.admin_options(load_settings(None, IAM | keys))
