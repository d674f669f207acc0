"""AWS_MSK_IAM, from the keys that Java's aws-msk-iam-auth reads."""

import os
import re
from typing import Any

from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.msk import AwsMskIamClient, SaslMechanismAwsMskIam

from fraud_ip.errors import UsageError
from fraud_ip.infra.kafka.security import jaas
from fraud_ip.infra.kafka.security.login import PROVIDER, LoginError, TransientLoginError
from fraud_ip.settings import Settings

LOGIN_MODULE = "software.amazon.msk.auth.iam.IAMLoginModule"
_HANDLER = "software.amazon.msk.auth.iam.IAMClientCallbackHandler"
_REGION = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?$")


def python_options(settings: Settings) -> dict[str, Any]:
    if settings.kafka["security.protocol"].upper() != "SASL_SSL":
        raise UsageError("AWS_MSK_IAM needs kafka.security.protocol=SASL_SSL")
    given = jaas.options(settings.kafka)
    if "awsRoleArn" in given:
        raise UsageError(
            f"the Python clients cannot assume the awsRoleArn of kafka.{jaas.KEY}; put it in an"
            " AWS profile as role_arn, and name that with awsProfileName"
        )
    return {PROVIDER: Signer(given.get("awsProfileName"))}


def java_defaults(settings: Settings) -> dict[str, str]:
    return {jaas.KEY: jaas.line(LOGIN_MODULE), "sasl.client.callback.handler.class": _HANDLER}


class Signer:
    """Keeps one botocore session, which renews temporary credentials as they run out."""

    def __init__(self, profile: str | None) -> None:
        from botocore.session import Session

        self._session = Session(profile=profile)

    def sign(self, host: str) -> bytes:
        """The message that opens a connection to this broker."""
        from botocore import exceptions

        try:
            region = self._region(host)
            if (credentials := self._session.get_credentials()) is None:
                raise LoginError(
                    "there are no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY,"
                    " name a profile, or give this machine a role"
                )
            keys = credentials.get_frozen_credentials()
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            away = (
                exceptions.ConnectionError,
                exceptions.HTTPClientError,
                exceptions.CredentialRetrievalError,
            )
            kind = TransientLoginError if isinstance(error, away) else LoginError
            raise kind(f"AWS gives no credentials ({error})") from None
        client = AwsMskIamClient(host, keys.access_key, keys.secret_key, region, keys.token)
        return bytes(client.first_message())

    def _region(self, host: str) -> str:
        if in_name := _REGION.search(host):
            return in_name[1]
        if region := os.environ.get("AWS_REGION") or self._session.get_config_variable("region"):
            return str(region)
        raise LoginError(f"the name {host} does not tell its AWS region; set AWS_REGION")


class _Mechanism(SaslMechanismAwsMskIam):
    """kafka-python's takes no profile, and does not see the region in a broker's name."""

    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        self._signer = config.get(PROVIDER) or Signer(None)

    def auth_bytes(self) -> bytes:
        return self._signer.sign(self.host)


register_sasl_mechanism("AWS_MSK_IAM", _Mechanism, overwrite=True)
