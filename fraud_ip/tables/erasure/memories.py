"""What a writer keeps beside the tables, without a subject. It changes with every batch, so the
writer does this itself. The previous commit's files, which otherwise stay, go too.
"""

import json
import posixpath
from dataclasses import dataclass, replace

import pyarrow as pa

from fraud_ip.rules.state import pieces
from fraud_ip.rules.state.index import RunFile
from fraud_ip.rules.state.upgrade import read_state
from fraud_ip.tables import figure_store, layout, parquet
from fraud_ip.tables.erasure import rows
from fraud_ip.tables.erasure.subject import Subject, among, masked, mentioning
from fraud_ip.tables.log import removal
from fraud_ip.tables.log.commit import Move, State
from fraud_ip.tables.log.writer import Writer
from fraud_ip.tables.reader import TableRows


@dataclass
class Forgetting:
    """It stages files, and adds to the moves and deletions of one commit."""

    writer: Writer
    subject: Subject
    moves: list[Move]
    deletes: list[str]

    def staged(self, state: State) -> State:
        self._storage, self._folder = self.writer.storage, self.writer.new_staging()
        for forget in self.writer.on_erasure:
            forget(self.subject.named_in)
        self._notified()
        self._outbox()
        return replace(
            state,
            windows=self._windows(layout.STATE, state.windows),
            scan_windows=self._windows(layout.SCAN_STATE, state.scan_windows),
            figures=self._figures(state.figures),
        )

    def _add(self, folder: str, data: bytes, name: str = "") -> str:
        name = name or f"{self.writer.next_number}-{layout.tag()}"
        self._storage.write(draft := f"{self._folder}/{layout.tag()}", data)
        self.moves.append(Move(draft, f"{folder}/{name}"))
        return name

    def _keep_only(self, folder: str, names: list[str]) -> None:
        kept = {f"{folder}/{name}" for name in names}
        self.deletes += (p for p in removal.files_below(self._storage, [folder]) if p not in kept)

    def _windows(self, folder: str, index: str | None) -> str | None:
        """Facts stay. They are hashes, and without them a visitor would seem to skip pages."""
        if not index:
            self._keep_only(folder, [])
            return None
        state, upgraded = read_state(self._storage.read(index))
        runs = []
        for run in state.runs:
            files = []
            for file in run.files if upgraded is None else [RunFile("", 0, pieces.SLOTS, 0)]:
                stored = upgraded or self._storage.read(f"{folder}/{file.name}")
                before = [piece.unpack() for piece in pieces.decode(stored)]
                after = list(map(self._others, before))
                if upgraded or sum(map(len, after)) < sum(map(len, before)):
                    slots = range(file.first_slot, file.end_slot)
                    data = pieces.encode(pieces.pack(run.name, after, slots)).to_pybytes()
                    file = file._replace(name=self._add(folder, data), size=len(data))
                files.append(file)
            runs.append(replace(run, files=tuple(files)))
        state = replace(state, runs=tuple(runs))
        name = self._add(folder, state.to_bytes())
        self._keep_only(folder, [file.name for file in state.files])
        return f"{folder}/{name}"

    def _others(self, held: pa.RecordBatch) -> pa.RecordBatch:
        if "client" not in held.schema.names:
            return held
        are_theirs = among(held["client"], self.subject.offenders)
        for name in {"key", "sample"}.intersection(held.schema.names):
            are_theirs = are_theirs | mentioning(held[name], self.subject.in_rules_texts)
        return held.filter(~are_theirs)

    def _figures(self, path: str | None) -> str | None:
        """They have no client, but a path or a user agent may name one."""
        names = path and figure_store.rewritten(
            self._storage,
            path,
            lambda texts: masked(texts, self.subject.anywhere),
            lambda data: self._add(layout.FIGURES, data),
        )
        self._keep_only(layout.FIGURES, names or [])
        return f"{layout.FIGURES}/{names[0]}" if names else None

    def _outbox(self) -> None:
        for path in removal.files_below(self._storage, [layout.OUTBOX]):
            if (table := path.split("/")[1].partition("-")[2]) not in layout.TABLES:
                continue
            before = TableRows(self._storage, table, [path]).whole()
            kept = before.filter(~rows.are_theirs(self.subject, table, before))
            kept, has_changed = rows.with_masks(self.subject, table, kept)
            if len(kept) < len(before) or has_changed.any():
                self.deletes.append(path)
                if len(kept):
                    name = layout.file_name(self.writer.next_number, len(kept))
                    self._add(posixpath.dirname(path), parquet.encode([kept]).to_pybytes(), name)

    def _notified(self) -> None:
        """No commit names these. A draft among them is a killed process's, or about to go."""
        for path in removal.files_below(self._storage, [layout.NOTIFIED]):
            try:
                document = json.loads(self._storage.read(path))
                told = dict(document["clients"])
            except FileNotFoundError:
                continue
            except (ValueError, KeyError, TypeError):
                self._storage.remove(path)
                continue
            if theirs := set(self.subject.named_in(list(told))):
                document["clients"] = {key: at for key, at in told.items() if key not in theirs}
                self._storage.write(path, json.dumps(document).encode())
