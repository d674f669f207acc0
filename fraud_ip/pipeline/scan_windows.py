"""Up to commit format 4, scans beside the job had windows of their own. They join the job's."""

from dataclasses import replace

from fraud_ip.rules.state import joining
from fraud_ip.rules.state.index import WindowState
from fraud_ip.rules.state.upgrade import read_state
from fraud_ip.tables import inbox, layout
from fraud_ip.tables.log import removal
from fraud_ip.tables.log.commit import Move
from fraud_ip.tables.log.writer import Writer


def join_scan_windows(writer: Writer) -> None:
    """It waits while a change in the inbox may build on them, or the job's are in an old form."""
    storage, state = writer.storage, writer.state
    if not state.scan_windows or inbox.waiting(storage):
        return
    own, upgraded = (
        read_state(storage.read(state.windows)) if state.windows else (WindowState(), None)
    )
    if upgraded is not None:
        return
    other = read_state(storage.read(state.scan_windows))[0]
    both, files = joining.joined(
        own, other, lambda name: storage.read(f"{layout.SCAN_STATE}/{name}")
    )
    folder, index = writer.new_staging(), f"{writer.next_number}-{layout.tag()}"
    contents = {name: data.to_pybytes() for name, data in files.items()} | {index: both.to_bytes()}
    for name, data in contents.items():
        storage.write(f"{folder}/{name}", data)
    writer.commit(
        "start",
        replace(state, windows=f"{layout.STATE}/{index}", scan_windows=None),
        moves=[Move(f"{folder}/{name}", f"{layout.STATE}/{name}") for name in contents],
        deletes=removal.files_below(storage, [layout.SCAN_STATE]),
    )
