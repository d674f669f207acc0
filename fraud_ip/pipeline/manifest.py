"""A task's last file, from which the driver learns what its other files are.

It is JSON: a label and a size for each file, and the length of the task's longest message.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

from fraud_ip.errors import FraudIpError
from fraud_ip.infra.storage import Entry, Storage
from fraud_ip.pipeline.staging import Label, Staged
from fraud_ip.tables import layout

#: What Spark's text writer ends each file with.
SEPARATOR = "PAR1"
_PART = re.compile(r"part-(\d+)-.*-c(\d+)\.txt")


@dataclass(frozen=True)
class Manifest:
    files: Staged
    longest: int


def encode_manifest(files: Sequence[tuple[Label, int]], longest: int) -> bytes:
    labels, sizes = [asdict(label) for label, _ in files], [size for _, size in files]
    return json.dumps({"labels": labels, "sizes": sizes, "longest": longest}).encode()


def read_manifests(
    storage: Storage, folder: str, tasks: int, named: Sequence[Sequence[str]] | None = None
) -> list[Manifest]:
    """Each task's manifest, after checking it against what the task wrote to the folder.

    `named` has each task's files in their order, unless Spark's writer has named them.
    """
    present = {entry.name: entry for entry in layout.data_files(storage, folder)}
    named = _by_task(present) if named is None else named
    written = [[present[name] for name in own] for own in named if present.keys() >= set(own)]
    if len(written) != tasks:
        raise FraudIpError(
            f"{len(written)} of {tasks} tasks left files in {storage.url(folder)};"
            " output.path must be on a file system that the driver and all executors share"
        )
    return [_read(storage, folder, parts) for parts in written]


def files_of(manifests: Iterable[Manifest]) -> Staged:
    return {path: label for manifest in manifests for path, label in manifest.files.items()}


def _by_task(names: Iterable[str]) -> list[list[str]]:
    written: dict[str, dict[int, str]] = defaultdict(dict)
    for name in names:
        if part := _PART.fullmatch(name):
            written[part[1]][int(part[2])] = name
    return [[own[number] for number in sorted(own)] for own in written.values()]


def _read(storage: Storage, folder: str, parts: list[Entry]) -> Manifest:
    *entries, last = parts
    raw = json.loads(storage.read(f"{folder}/{last.name}").removesuffix(SEPARATOR.encode()))
    if raw["sizes"] != [entry.size for entry in entries]:
        raise FraudIpError(f"the files in {storage.url(folder)} are not as encoded")
    files = {}
    for label, entry in zip(raw["labels"], entries, strict=True):
        partition = label["partition"] and layout.Partition(*label["partition"])
        files[f"{folder}/{entry.name}"] = Label(**label | {"partition": partition})
    return Manifest(files, raw["longest"])
