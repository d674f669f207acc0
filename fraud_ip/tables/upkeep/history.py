"""The times that compaction goes by, as a new writer finds them on storage."""

import math
from dataclasses import dataclass

from fraud_ip.infra.storage import Storage
from fraud_ip.tables import layout
from fraud_ip.tables.layout import Partition
from fraud_ip.tables.log import layered
from fraud_ip.tables.log.commit import Commit
from fraud_ip.tables.log.commit_log import CommitLog
from fraud_ip.tables.log.writer import Writer


@dataclass(frozen=True)
class Activity:
    #: When each partition last got a file. A file's own time is only that of its staging.
    changed: dict[Partition, float]
    #: When rows were last committed.
    last_intake: float


def activity(storage: Storage, head: Commit | None) -> Activity:
    if head is None:
        return Activity({}, math.inf)
    changed = {p: at for table in layout.TABLES for p, at in layout.changes(storage, table).items()}
    if storage.is_bucket:  # or each hour would take a request at each start
        listed = layout.data_files_in(storage, [partition.home for partition in changed])
        changed = {p: at for p, at in changed.items() if len(listed[p.home]) > 1}
    for home, replacement in head.state.replacements.items():
        if entry := storage.stat(replacement.folder):
            partition = Partition.parse(home)
            changed[partition] = max(changed.get(partition, 0), entry.modified)
    last_intake = head.time
    for commit in CommitLog(storage).history(head.number):
        last_intake = commit.time
        if commit.counts.records:
            break
    return Activity(changed, last_intake)


def grace_starts(writer: Writer) -> dict[str, float]:
    """For each replacement, a time by which new queries were being sent where they are now.

    Without a metastore they go by the commit log. A metastore was told before the next commit was
    made or, if there is none, at recovery.
    """
    current = writer.state.replacements
    unchanged, starts = set(current), dict[str, float]()
    now = following = told = writer.clock()
    commits = CommitLog(writer.storage).history(writer.next_number - 1)
    while unchanged and (commit := next(commits, None)):
        changed = unchanged.intersection(layered.changes(commit.state.replacements, current))
        starts |= dict.fromkeys(changed, told)
        unchanged -= changed
        told = min(following if writer.has_registry else commit.time, now)
        following = commit.time
    return starts | dict.fromkeys(unchanged, told)
