"""A user's own lookup, `lookup=module:factory`, and the one place where its answers are checked."""

import importlib
import pickle
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraud_ip.errors import FraudIpError, UnavailableError, UsageError
from fraud_ip.lookup.interface import Details, ListInfo, Lookup, Rows, Verdict, Verdicts
from fraud_ip.settings import Settings

_WORDS = {
    "block": "block",
    "blocked": "block",
    "allow": "allow",
    "allowed": "allow",
    "unlisted": None,
    None: None,
}


def open_custom(settings: Settings) -> Lookup:
    """Call the factory. Its module may be installed, beside the settings file, or right here."""
    name = settings.lookup
    module_name, _, factory_name = name.partition(":")
    top = module_name.partition(".")[0]
    places = [*([settings.file.parent] if settings.file else []), Path.cwd()]
    folders = [str(p) for p in places if (p / f"{top}.py").is_file() or (p / top).is_dir()]
    _extend_path(folders)
    try:
        factory = getattr(importlib.import_module(module_name), factory_name)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise UsageError(
            f"lookup={name}: {error}; install the module, or put it beside the settings file"
        ) from None
    if not callable(factory):
        raise UsageError(f"lookup={name} is not a function or class that takes the settings")
    return CustomLookup(factory(settings), name, folders)


class CustomLookup(Lookup):
    """Wraps any picklable object that has a `match`, and lends it what else a lookup has."""

    def __init__(self, own: Any, name: str, folders: list[str]) -> None:
        if not callable(getattr(own, "match", None)):
            raise UsageError(f"lookup={name} gave {type(own).__name__}, which has no match method")
        self._own, self._name, self._folders = own, name, folders

    def match(self, clients: pa.StringArray) -> Verdicts:
        try:
            answer = self._own.match(clients)
            verdicts = answer if isinstance(answer, Verdicts) else self._adapt(answer, clients)
        except (ConnectionError, TimeoutError) as error:
            raise UnavailableError(f"lookup={self._name}: {error!r}") from error
        blocked, allowed = np.asarray(verdicts.blocked, bool), np.asarray(verdicts.allowed, bool)
        self._check_length(len(blocked), clients)
        self._check_length(len(allowed), clients)
        return Verdicts(blocked & ~allowed, allowed, verdicts.details)

    def version(self) -> str:
        return str(self._own.version()) if hasattr(self._own, "version") else super().version()

    def refresh(self) -> Lookup:
        newer = self._own.refresh() if hasattr(self._own, "refresh") else None
        if newer is None or newer is self._own:
            return self
        return CustomLookup(newer, self._name, self._folders)

    def lists(self) -> list[ListInfo]:
        return list(self._own.lists()) if hasattr(self._own, "lists") else []

    def close(self) -> None:
        if hasattr(self._own, "close"):
            self._own.close()

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            pickled = pickle.dumps(self._own)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise UsageError(
                f"lookup={self._name} cannot be sent to the workers ({error}); define its class at"
                " the top of a module, and connect in match, not before"
            ) from None
        return _unpickle, (pickled, self._name, self._folders)

    def _adapt(self, answer: Any, clients: pa.StringArray) -> Verdicts:
        if isinstance(answer, pa.Array | pa.ChunkedArray):
            answer = answer.to_numpy(zero_copy_only=False)
        if isinstance(answer, np.ndarray) and answer.dtype == bool:
            return self._flags(answer, clients)
        if not isinstance(answer, Iterable) or isinstance(answer, str | Mapping):
            raise self._wrong(f"{type(answer).__name__}, not a verdict for each client")
        items = list(answer)
        self._check_length(len(items), clients)
        return Verdicts.of(list(map(self._verdict, items, clients.to_pylist())))

    def _flags(self, blocked: Any, clients: pa.StringArray) -> Verdicts:
        def details(rows: Rows) -> Details:
            flagged = blocked[rows]
            return pc.if_else(flagged, self._name, None), pc.if_else(
                flagged, clients.take(rows), None
            )

        return Verdicts(blocked, np.zeros(len(blocked), bool), details)

    def _verdict(self, item: Any, client: str) -> Verdict:
        if isinstance(item, Verdict):
            item = item.action, item.list_name, item.list_entry
        elif isinstance(item, bool | np.bool_):
            item = "block" if item else None
        parts = tuple(item) if isinstance(item, tuple | list) else (item,)
        word, name, entry = (*parts, None, None, None)[:3]
        if not isinstance(word, str | None) or word not in _WORDS or not 0 < len(parts) <= 3:
            raise self._wrong(f"{item!r:.80}, which is no Verdict")
        if _WORDS[word] is None:
            return Verdict.unlisted()
        make = Verdict.blocked if _WORDS[word] == "block" else Verdict.allowed
        return make(str(name or self._name), str(entry or client))

    def _check_length(self, length: int, clients: pa.StringArray) -> None:
        if length != len(clients):
            raise self._wrong(f"{length} verdicts for {len(clients)} clients")

    def _wrong(self, what: str) -> FraudIpError:
        return FraudIpError(
            f"lookup={self._name}: match returned {what}; return a Verdict, or True or False, for"
            " each client"
        )


def _extend_path(folders: list[str]) -> None:
    sys.path.extend(folder for folder in folders if folder not in sys.path)


def _unpickle(pickled: bytes, name: str, folders: list[str]) -> CustomLookup:
    _extend_path(folders)
    try:
        return CustomLookup(pickle.loads(pickled), name, folders)
    except ImportError as error:
        raise UsageError(
            f"lookup={name}: {error} in a worker; install it there, or set spark.submit.pyFiles"
        ) from None
