"""How a process is set up, before Arrow is imported."""

import atexit
import ctypes
import gc
import os
import platform
import sys

from fraud_ip.settings import Settings

#: Its number in glibc's `mallopt`.
_M_ARENA_MAX = -8


def keep_one_heap() -> None:
    """So that a backlog's memory can be given back. Heaps for each thread would keep 300 MB."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def start_quickly(settings: Settings) -> None:
    """For a command that should answer in a second. It leaves one that has Arrow as it is."""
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
