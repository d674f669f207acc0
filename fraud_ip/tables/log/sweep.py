"""Deletes what earlier writers prepared and never committed."""

from fraud_ip.tables import layout
from fraud_ip.tables.log import removal
from fraud_ip.tables.log.writer import Writer


def sweep(writer: Writer) -> None:
    """Call it only while this writer has no batch or merge under way.

    The files' owner may be merely paused. A commit takes the number that it was going to use, so
    it can no longer commit them, and like any commit this one clears the staging up to its number.
    """
    storage = writer.storage
    in_use = {"/".join(s.folder.split("/")[:2]) for s in writer.state.replacements.values()}
    folders = (f"{layout.COMPACTED}/{e.name}" for e in storage.list(layout.COMPACTED) if e.is_dir)
    orphans = [folder for folder in folders if folder not in in_use]
    files = removal.files_below(storage, orphans)
    staged = (layout.commit_of(entry.name) for entry in storage.list(layout.STAGING))
    if files or writer.next_number in staged:
        writer.commit("sweep", writer.state, deletes=files)
    removal.remove_empty_trees(storage, orphans)
