"""What was sent beside the job, in a folder, so that it outlasts a killed sender."""

from collections.abc import Iterable
from pathlib import Path


class Journal:
    """Round n is `<n>.log` to scan, and an override whose reason is n."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def logs(self) -> list[Path]:
        """Oldest first. Each is owed in full."""
        return sorted(self._folder.glob("*.log"))

    def add_log(self, number: int, lines: Iterable[bytes]) -> Path:
        draft = self._folder / "draft"
        draft.write_bytes(b"".join(line + b"\n" for line in lines))
        return draft.rename(self._folder / f"{number:06}.log")

    def note(self, number: int, step: str) -> None:
        """An override is `begun` before it is sent, and `accepted` once the product says so."""
        (self._folder / f"{number}.{step}").touch()

    def overrides(self, step: str) -> set[int]:
        return {int(path.stem) for path in self._folder.glob(f"*.{step}")}


def override_of(number: int) -> tuple[str, str, str]:
    """Its client, who sends no requests, its action and its reason."""
    return f"192.0.2.{number % 256}", "block" if number % 2 else "pardon", str(number)
