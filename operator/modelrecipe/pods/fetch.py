"""Fetches each part, verifies each file as it arrives, and writes the marker last."""

import errno
import os
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from modelrecipe.api.base import readable
from modelrecipe.api.reasons import Reason
from modelrecipe.hub import client
from modelrecipe.hub.files import File
from modelrecipe.hub.layout import Part
from modelrecipe.pods.meter import Meter
from modelrecipe.pods.order import Order, Outcome
from modelrecipe.pods.verify import is_intact
from modelrecipe.pods.volume import Volume, sync

ATTEMPTS = 4
PARALLEL_FILES = 4

T = TypeVar("T")


class Failure(Exception):
    def __init__(self, reason: Reason, message: str) -> None:
        self.outcome = Outcome(reason=reason, message=message)


@dataclass
class Task:
    part: Part
    files: list[File]
    missing: list[File]
    repository: client.Repository | None = None


class Download:
    def __init__(self, order: Order, volume: Volume, meter: Meter) -> None:
        self.order, self.volume, self.meter = order, volume, meter
        # There are more threads than transfers, so that the link is busy while files are hashed.
        self._transfers = threading.Semaphore(PARALLEL_FILES)

    def run(self, stop: Callable[[Exception], None]) -> Outcome:
        """`stop` ends the process: a thread in mid-transfer cannot be cancelled."""
        if self.order.keep is not None:
            self.volume.prune([*self.order.keep, *(part.snapshot for part in self.order.parts)])
        with ExitStack() as held:
            # In one order everywhere, so that two Jobs never wait for each other.
            staging = {
                snapshot: held.enter_context(self.volume.writing(snapshot, self.meter.tick))
                for snapshot in sorted({part.snapshot for part in self.order.parts})
            }
            tasks = [self._survey(part) for part in self.order.parts]
            self._check_room([file for task in tasks for file in task.missing])
            pool = held.enter_context(ThreadPoolExecutor(2 * PARALLEL_FILES))
            threading.Thread(target=_flush, args=([*staging.values()],), daemon=True).start()
            for task in tasks:
                largest_first = sorted(task.missing, key=lambda file: -(file.size or 0))
                folder = staging[task.part.snapshot]
                for done in as_completed(
                    [pool.submit(self._fetch, task, file, folder) for file in largest_first]
                ):
                    if isinstance(failure := done.exception(), Exception):
                        stop(failure)
                self.volume.finish(task.part, task.files)
        return self._outcome([file for task in tasks for file in task.files])

    def _outcome(self, files: list[File]) -> Outcome:
        moved = f"{readable(self.meter.moved)} fetched" if self.meter.moved else "all were cached"
        if unhashed := sum(not (file.sha256 or file.blob) for file in files):
            message = (
                f"The Hub gave no hash for {unhashed} of {len(files)} files, so only their length"
                f" and structure were checked; {moved}."
            )
            return Outcome(reason=Reason.WEIGHTS_UNHASHED, message=message)
        message = f"{len(files)} files match the Hub's hashes; {moved}."
        return Outcome(reason=Reason.WEIGHTS_VERIFIED, message=message)

    def _is_in_place(self, part: Part, file: File) -> bool:
        return is_intact(self.volume.root / part.snapshot / file.path, file, self.meter.tick)

    def _survey(self, part: Part) -> Task:
        marked = self.volume.completed(part)
        if marked and all(untouched or self._is_in_place(part, f) for f, untouched in marked):
            task = Task(part, [file for file, _ in marked], [])
        else:
            (self.volume.root / part.marker).unlink(missing_ok=True)
            endpoint = self.order.hub.endpoint
            repository = self._ask(part, lambda: client.Repository(part.ref, endpoint, None))
            files = self._ask(part, lambda: repository.select(part.folder, part.mistral))
            if not files:
                message = f"{part.ref} has no files to load in /{part.folder}. Correct the recipe."
                raise Failure(Reason.NO_WEIGHTS, message)
            self.volume.begin(part, files)
            missing = [file for file in files if not self._is_in_place(part, file)]
            task = Task(part, files, missing, repository)
        for file in task.files:
            self.meter.total += file.size or 0
            self.meter.mark(f"{part.snapshot}/{file.path}", file.size or 0)
        for file in task.missing:
            self.meter.mark(f"{part.snapshot}/{file.path}", 0)
            (self.volume.root / part.snapshot / file.path).unlink(missing_ok=True)
        return task

    def _check_room(self, missing: list[File]) -> None:
        needed, free = sum(f.size or 0 for f in missing), shutil.disk_usage(self.volume.root).free
        if needed > free:
            raise Failure(
                Reason.VOLUME_FULL,
                f"The files need {needed} more bytes ({readable(needed)}) and the volume has {free}"
                f" free ({readable(free)}). Raise cache.size, or prune with `modelrecipe cache`.",
            )

    def _ask(self, part: Part, call: Callable[[], T]) -> T:
        """Call the Hub, again after a passing fault."""
        attempt = 1
        while True:
            try:
                return call()
            except client.HubError as failure:
                if volume_failure(failure):
                    raise
                problem = client.explain(failure, part.ref)
                if problem.reason != Reason.HUB_UNREACHABLE or attempt == ATTEMPTS:
                    raise Failure(problem.reason, f"{problem.message}. {problem.fix}.") from failure
            time.sleep(0.25 * 2**attempt)
            attempt += 1

    def _fetch(self, task: Task, file: File, staging: Path) -> None:
        repository, name = task.repository, f"{task.part.snapshot}/{file.path}"
        assert repository, "only a listing makes files missing"
        for _ in range(ATTEMPTS):
            with self._transfers:
                fetched = self._ask(
                    task.part, lambda: repository.download(file, staging, self.meter.bar(name))
                )
            if is_intact(fetched, file, self.meter.tick):
                sync(fetched)
                final = self.volume.root / name
                final.parent.mkdir(parents=True, exist_ok=True)
                fetched.replace(final)
                return
            fetched.unlink()
        raise Failure(
            Reason.DOWNLOAD_CORRUPT,
            f"{file.path} of {task.part.repo} arrived damaged {ATTEMPTS} times."
            " Check the mirror or proxy.",
        )


def _flush(folders: list[Path]) -> None:
    """Writes files out as they arrive, so that little is left to wait for at their end."""
    while True:
        time.sleep(0.5)
        with suppress(OSError):
            for partial in (path for folder in folders for path in folder.rglob("*.incomplete")):
                sync(partial)


def volume_failure(failure: BaseException) -> Failure | None:
    code = failure.errno if isinstance(failure, OSError) else None
    if code in (errno.ENOSPC, errno.EDQUOT):
        return Failure(Reason.VOLUME_FULL, "The volume filled up. Raise cache.size.")
    if code in (errno.EACCES, errno.EPERM, errno.EROFS):
        return Failure(
            Reason.VOLUME_NOT_WRITABLE,
            f"User {os.getuid()}, group {os.getgid()} cannot write to the volume."
            " Set pod.securityContext to a user or group that may.",
        )
    return None
