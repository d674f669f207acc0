"""What the rules say about one threshold."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Threshold:
    """`count` matching requests from one client `within` so many seconds make it an offender.

    An empty filter matches every request. Methods are in upper case.
    """

    name: str
    count: int
    within: float
    expires: float = 3600.0
    lateness: float = 60.0
    status: tuple[int, ...] = ()
    methods: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
