import pytest
from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType
from servers.broker import Broker

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.kafka.cluster import Cluster
from fraud_ip.infra.kafka.publisher import Publisher
from tests.infra.kafka.reading import settings_for, wait_for

pytestmark = pytest.mark.slow


class GuardedBroker(Broker):
    """A resource that has an ACL allows only what its ACLs grant."""

    def _config(self):
        return super()._config() | {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
        }


def grant(user, operation, kind, name):
    return ACL(f"User:{user}", "*", operation, ACLPermissionType.ALLOW, ResourcePattern(kind, name))


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    broker = GuardedBroker(tmp_path_factory.mktemp("guarded"))
    try:
        broker.start()
        for name in ("hidden", "read-only"):
            broker.create_topic(name)
        with KafkaAdminClient(bootstrap_servers=broker.bootstrap) as admin:
            admin.create_acls(
                [
                    grant("ANONYMOUS", ACLOperation.READ, ResourceType.TOPIC, "read-only"),
                    grant("other", ACLOperation.ALL, ResourceType.GROUP, "theirs"),
                    grant("other", ACLOperation.ALL, ResourceType.TOPIC, "hidden"),
                ]
            )
        wait_for(lambda: "hidden" not in broker.topics())
        yield settings_for(broker)
    finally:
        broker.kill()


@pytest.mark.parametrize(
    ("call", "doing"),
    [
        (lambda cluster, _: cluster.ensure_topic("hidden"), "describe hidden"),
        (lambda cluster, _: cluster.latest([("hidden", 0)]), "read the offsets of hidden"),
        (
            lambda cluster, _: cluster.commit_group("theirs", {("read-only", 0): 0}),
            "set the offsets of group theirs",
        ),
        (lambda _, publisher: publisher.send("hidden", b"x"), "write to hidden"),
        (lambda _, publisher: publisher.send("read-only", b"x"), "write to read-only"),
    ],
)
def test_a_missing_permission_is_a_refusal_that_names_the_action(settings, call, doing):
    with (
        Cluster(settings) as cluster,
        Publisher(settings) as publisher,
        pytest.raises(FraudIpError, match=f"no permission to {doing}") as error,
    ):
        call(cluster, publisher)
    assert type(error.value) is FraudIpError
