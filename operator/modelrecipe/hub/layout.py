"""Where things lie on a cache volume."""

import posixpath
from typing import Literal

from modelrecipe.api.base import Stored
from modelrecipe.api.names import digest
from modelrecipe.hub.facts import Ref

# Everything of ours is below this folder, so a shared claim may hold other files.
ROOT = "modelrecipe"
WEIGHTS = f"{ROOT}/weights"
COMPILED = f"{ROOT}/compiled"
BENCHMARKS = f"{ROOT}/benchmarks"
MOUNT = "/cache"

OURS = ".modelrecipe-"


def lock_path(snapshot: str, purpose: Literal["write", "use"]) -> str:
    """Outside the snapshot, since a lock on a deleted file excludes nobody."""
    return f"{ROOT}/locks/{digest(snapshot)}.{purpose}"


class Part(Stored):
    """One folder that an engine loads: a model, a draft model or an adapter."""

    repo: str
    commit: str
    folder: str = ""
    mistral: bool = False

    @property
    def ref(self) -> Ref:
        return Ref(self.repo, self.commit)

    @property
    def snapshot(self) -> str:
        """The directory of the repository and commit. The Hub allows no `--` in a name."""
        return f"{WEIGHTS}/{self.repo.replace('/', '--')}/{self.commit.replace('/', '--')}"

    @property
    def directory(self) -> str:
        return posixpath.join(self.snapshot, self.folder).rstrip("/")

    @property
    def marker(self) -> str:
        """Written last; lists the files, with paths from the snapshot."""
        return f"{self.directory}/{OURS}{'mistral-' if self.mistral else ''}complete.json"
