"""Trying a call again."""

import math
import sys
from collections.abc import Sequence

import tenacity


def retrying(
    errors: type[Exception] | tuple[type[Exception], ...],
    pauses: Sequence[float] = (0,),
    *,
    tries: int = sys.maxsize,
    seconds: float = math.inf,
) -> tenacity.Retrying:
    """Calls a function until the tries or the seconds are used up, then raises its last error."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(errors),
        wait=tenacity.wait_chain(*map(tenacity.wait_fixed, pauses)),  # the last one repeats
        stop=tenacity.stop_after_attempt(tries) | tenacity.stop_before_delay(seconds),
        reraise=True,
    )
