"""How S3 is reached: by AWS's usual variables, files and roles, or by Spark's options for it."""

import functools
import os
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from fraud_ip.errors import UsageError

S3A = "spark.hadoop.fs.s3a."
_OPTIONS = ("endpoint", "endpoint.region", "access.key", "secret.key", "session.token")
_AMAZON = (".amazonaws.com", ".amazonaws.com.cn")
#: So many requests may be under way at once.
CONNECTIONS = 16


class Access(NamedTuple):
    """botocore finds whatever is None."""

    endpoint_url: str | None = None
    region_name: str | None = None
    aws_access_key_id: str | None = None
    aws_secret_access_key: str | None = None
    aws_session_token: str | None = None

    @classmethod
    def of(cls, spark_options: Mapping[str, str]) -> "Access":
        endpoint, *others = (spark_options.get(S3A + name) or None for name in _OPTIONS)
        return cls(endpoint and (endpoint if "://" in endpoint else f"https://{endpoint}"), *others)

    def client(self) -> Any:
        """It backs off from throttling, tries again, and finds a bucket's own region."""
        return self._opened()[0]

    def resolved(self) -> "Access":
        """With today's keys, for a worker. The endpoint stays None if it is Amazon's."""
        client, credentials = self._opened()
        url, keys = client.meta.endpoint_url, credentials.get_frozen_credentials()
        endpoint = None if (urlsplit(url).hostname or "").endswith(_AMAZON) else url
        region = client.meta.region_name
        return Access(endpoint, None if region == "aws-global" else region, *keys[:3])

    def as_options(self) -> dict[str, str]:
        """For another machine: the store that this one reaches, and only keys that were given."""
        own = (*self.resolved()[:2], *self[2:])
        return {S3A + name: value for name, value in zip(_OPTIONS, own, strict=True) if value}

    def _opened(self) -> tuple[Any, Any]:
        return _opened(self, frozenset(each for each in os.environ.items() if "AWS_" in each[0]))


def is_s3(location: str) -> bool:
    return location.lower().startswith(("s3://", "s3a://"))


@functools.lru_cache(8)
def _opened(access: Access, environment: object) -> tuple[Any, Any]:
    from botocore.config import Config  # only now, as it is slow to load
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    session = Session()
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_time)
    config = Config(
        connect_timeout=5,
        read_timeout=30,
        retries={"mode": "standard", "total_max_attempts": 5},
        max_pool_connections=2 * CONNECTIONS,
    )
    try:
        if access.aws_access_key_id:
            session.set_credentials(*access[2:])
        if not (credentials := session.get_credentials()):
            raise UsageError(
                "there are no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or"
                " AWS_PROFILE, or give this machine a role"
            )
        credentials.get_frozen_credentials()
        place = {"endpoint_url": access.endpoint_url, "region_name": access.region_name}
        return session.create_client("s3", config=config, **place), credentials
    except (BotoCoreError, ClientError, ValueError) as error:
        raise UsageError(f"cannot use S3: {error}") from None


def _time(text: str) -> datetime:
    """botocore's own parser takes most of a listing's time."""
    from botocore.utils import parse_timestamp

    is_iso = str(text).endswith("Z") and len(text) == len("2024-03-05T10:00:00.000Z")
    return datetime.fromisoformat(f"{text[:-1]}+00:00") if is_iso else parse_timestamp(text)
