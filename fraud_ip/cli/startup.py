"""For the commands that should answer in a second, most of which goes on importing."""

import atexit
import gc
import os
import sys

from fraud_ip.settings import Settings


def start_quickly(settings: Settings) -> None:
    """Call it before Arrow is imported. It leaves a process that has Arrow already as it is."""
    if "pyarrow" in sys.modules:
        return
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # they spin at the start, and are not used
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    import pyarrow as pa

    # Arrow imports pandas with its first array, only to see if that is a Series. That takes
    # most of a quick command's time. tests/cli/test_commands.py says when this fails or can go.
    if settings.lookup == "memory":  # a user's own lookup may well return one
        sys.meta_path.insert(0, hiding := _WithoutPandas())
        try:
            pa.array([])
        finally:
            sys.meta_path.remove(hiding)


class _WithoutPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)
