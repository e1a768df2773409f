"""A cache volume: its locks, markers and pruning."""

import fcntl
import json
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from modelrecipe.api.base import Json
from modelrecipe.hub import layout
from modelrecipe.hub.files import File
from modelrecipe.hub.layout import Part
from modelrecipe.pods.order import Holding

_STAGING = f"{layout.OURS}staging"


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _unfinished(marker: Path) -> Path:
    """The list of files that we have begun to write. Pruning removes no others."""
    return marker.with_name(marker.name.replace("complete", "partial"))


def _write(path: Path, content: Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps(content))
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def _read(path: Path) -> dict[str, Json] | None:
    try:
        return dict(json.loads(path.read_bytes())["files"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


class Volume:
    def __init__(self, root: Path) -> None:
        self.root = root

    @contextmanager
    def _locked(self, path: Path) -> Iterator[None]:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield

    @contextmanager
    def writing(self, snapshot: str, while_waiting: Callable[[], None]) -> Iterator[Path]:
        """Hold the snapshot's lock, which dies with this process. Yields a staging folder."""
        with ExitStack() as held:
            while True:
                try:
                    held.enter_context(
                        self._locked(self.root / layout.lock_path(snapshot, "write"))
                    )
                    break
                except BlockingIOError:
                    while_waiting()
                    time.sleep(0.2)
            (self.root / layout.lock_path(snapshot, "use")).open("a").close()
            staging = self.root / snapshot / _STAGING
            shutil.rmtree(staging, ignore_errors=True)
            held.callback(shutil.rmtree, staging, ignore_errors=True)
            yield staging

    def completed(self, part: Part) -> list[tuple[File, bool]] | None:
        """The marker's files, each with whether it is untouched since."""
        entries = _read(self.root / part.marker)
        if entries is None:
            return None
        return [
            (
                File(path, entry["size"], entry["sha256"], entry["blob"]),
                self._stamp(part, path) == [entry["size"], entry["modified"]],
            )
            for path, entry in entries.items()
        ]

    def _stamp(self, part: Part, path: str) -> list[int] | None:
        with suppress(FileNotFoundError):
            status = (self.root / part.snapshot / path).stat()
            return [status.st_size, status.st_mtime_ns]
        return None

    def begin(self, part: Part, files: Collection[File]) -> None:
        marker = self.root / part.marker
        _write(_unfinished(marker), {"files": {file.path: {} for file in files}})
        marker.unlink(missing_ok=True)

    def finish(self, part: Part, files: Collection[File]) -> None:
        entries = {}
        for file in files:
            status = (self.root / part.snapshot / file.path).stat()
            hashes = {"sha256": file.sha256, "blob": file.blob}
            entries[file.path] = {"size": status.st_size, "modified": status.st_mtime_ns, **hashes}
        marker = self.root / part.marker
        _write(marker, {"format": 1, "repo": part.repo, "commit": part.commit, "files": entries})
        _unfinished(marker).unlink(missing_ok=True)

    def _lists(self, snapshot: Path) -> list[Path]:
        return sorted(snapshot.rglob(f"{layout.OURS}*.json"))

    def holdings(self) -> Iterator[Holding]:
        for snapshot in sorted((self.root / layout.WEIGHTS).glob("*/*")):
            if lists := self._lists(snapshot):
                yield Holding(
                    directory=str(snapshot.relative_to(self.root)),
                    size=sum(p.lstat().st_size for p in snapshot.rglob("*") if p.is_file()),
                    complete=all("complete" in found.name for found in lists),
                )

    def prune(self, keep: Collection[str]) -> None:
        """Remove our weights and compile caches, but not those in `keep` or in use."""
        for directory in (h.directory for h in self.holdings() if h.directory not in keep):
            with (
                suppress(BlockingIOError),
                self._locked(self.root / layout.lock_path(directory, "write")),
                self._locked(self.root / layout.lock_path(directory, "use")),
            ):
                self._remove(self.root / directory)
        for compiled in (self.root / layout.COMPILED).glob("*"):
            if str(compiled.relative_to(self.root)) not in keep:
                for lock in compiled.glob("slot-*.lock"):
                    with suppress(BlockingIOError), self._locked(lock):
                        shutil.rmtree(lock.with_suffix(""), ignore_errors=True)

    def _remove(self, snapshot: Path) -> None:
        # Markers go first, so that a kill midway leaves nothing that looks whole.
        lists = {found.replace(_unfinished(found)) for found in self._lists(snapshot)}
        for found in lists:
            for path in (snapshot / name for name in _read(found) or ()):
                if path.parent.resolve().is_relative_to(snapshot.resolve()):
                    path.unlink(missing_ok=True)
        shutil.rmtree(snapshot / _STAGING, ignore_errors=True)
        for found in lists:
            found.unlink()
        for folder in (*sorted(snapshot.rglob("*/"), reverse=True), snapshot, snapshot.parent):
            with suppress(OSError):
                folder.rmdir()
