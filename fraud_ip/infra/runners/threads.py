"""Runs tasks on threads of this process. Arrow and numpy leave the interpreter's lock alone."""

import contextlib
import os
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace

from fraud_ip.infra.runners import Batches, FileTask, Given, Runner, S, Shared, Splits, T
from fraud_ip.infra.storage import Storage

#: What a command takes of this machine.
THREADS = min(os.cpu_count() or 1, 8)


class ThreadRunner(Runner):
    """With one core it starts no thread."""

    def __init__(self, storage: Storage, cores: int = 1) -> None:
        self._storage, self._cores = storage, cores

    @property
    def cores(self) -> int:
        return self._cores

    @property
    def threads(self) -> Runner:
        return self

    def share(self, name: str, value: T, version: str = "") -> Shared[T]:
        return SimpleNamespace(value=value)

    def collect(self, task: Callable[[S], Iterable[T]], splits: Splits[S]) -> list[T]:
        found: list[T] = []
        self._run(task, splits, found, lambda: False)
        return found

    @contextlib.contextmanager
    def keep(
        self, task: Callable[[S], Batches], splits: Splits[S], schema: str
    ) -> Iterator[Splits[Batches]]:
        yield Given([self.collect(task, splits)])

    def stage(
        self, task: FileTask[S, T], splits: Splits[S], folder: str, *, is_one_file: bool = False
    ) -> dict[str, T]:
        def store(split: S) -> Iterator[tuple[str, T]]:
            for label, data in task(split):
                self._storage.write(path := f"{folder}/{uuid.uuid4().hex}", data.to_pybytes())
                yield path, label

        staged: list[tuple[str, T]] = []
        self._run(store, splits, staged, lambda: len(staged) >= splits.most_files)
        return dict(staged)

    def _run(
        self,
        task: Callable[[S], Iterable[T]],
        splits: Splits[S],
        found: list[T],
        is_enough: Callable[[], bool],
    ) -> None:
        """The next split is read while the threads work. None goes on after this has ended."""
        running: deque[Future[list[T]]] = deque()
        with ThreadPoolExecutor(self._cores, "task") as threads:
            for split in splits.read():
                if self._cores == 1:
                    found += task(split)
                else:
                    running.append(threads.submit(lambda own: list(task(own)), split))
                if len(running) > self._cores:
                    found += running.popleft().result()
                if is_enough():
                    break
            for future in running:
                found += future.result()
