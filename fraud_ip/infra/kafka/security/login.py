"""What the logins share that get their credentials from a third party: a KDC, OAuth or AWS."""

import importlib.util

from kafka import errors

from fraud_ip.errors import UsageError

#: kafka-python hands a mechanism only options that it knows. This one takes any object.
PROVIDER = "sasl_oauth_token_provider"


class LoginError(errors.KafkaError):
    """There are no credentials to show the broker. The text says why, and holds no secret."""


class TransientLoginError(LoginError, errors.KafkaConnectionError):
    """Whoever issues them is away."""


def require(package: str, extra: str, purpose: str) -> None:
    if not importlib.util.find_spec(package):
        raise UsageError(f"{purpose} needs `pip install {package}`, which is the {extra} extra")
