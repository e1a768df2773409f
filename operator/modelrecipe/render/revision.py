"""A revision: everything that shapes a recipe's pods on one target, frozen."""

import base64
import zlib
from functools import lru_cache

from pydantic_core import from_json, to_json

from modelrecipe.api import names
from modelrecipe.api.base import Json, Stored
from modelrecipe.api.worker import Cache
from modelrecipe.hub.facts import Facts, Ref
from modelrecipe.hub.layout import Part
from modelrecipe.resolve.candidates import Candidate, Recipe

FORMAT = 1


def pack(text: bytes) -> str:
    """The API server compares a ControllerRevision's data byte by byte, and re-encodes it on each
    patch. Only sorted keys with plain ASCII values come through that unchanged."""
    return base64.b64encode(zlib.compress(text)).decode()


def _unpack(packed: str) -> bytes:
    return zlib.decompress(base64.b64decode(packed))


@lru_cache(maxsize=8)
def _launcher_files(packed: str) -> dict[str, str]:
    return dict(from_json(_unpack(packed)))


class Pool(Stored):
    template: Json
    size: int = 1
    """Pods of this pool in one replica."""


class Known(Stored):
    repo: str
    revision: str
    facts: Facts

    @property
    def ref(self) -> Ref:
        return Ref(self.repo, self.revision)


class Revision(Stored):
    id: str
    key: str
    gpu: str
    model: str
    engine: str
    speculation: str | None = None
    served_names: list[str]
    api_key: str | None = None
    """The Secret and key that guard it."""
    claim: str | None = None
    """The cache volume; none where every model is on a volume of the user's."""
    cache: Cache
    volumes: list[str]
    """The claims of pvc:// models."""
    parts: list[Part]
    size: int | None = None
    compiled: str
    pools: dict[str, Pool]
    launcher: str
    """Its source, packed once for all revisions."""
    files: dict[str, str]
    known: list[Known]
    """Facts of all the recipe's models, so that an edit or a restart needs no Hub."""

    def packed(self) -> Json:
        frozen = pack(to_json(self, by_alias=True, exclude_none=True, exclude={"launcher"}))
        return {"format": FORMAT, "frozen": frozen, "launcher": self.launcher}

    @classmethod
    def unpack(cls, stored: Json) -> "Revision":
        data = stored["data"]
        return cls.model_validate(
            from_json(_unpack(data["frozen"])) | {"launcher": data["launcher"]}
        )

    @property
    def all_files(self) -> dict[str, str]:
        return _launcher_files(self.launcher) | self.files

    @property
    def worker(self) -> Json:
        return self.pools[names.WORKER_POOL].template

    @property
    def followers(self) -> Pool | None:
        """The other machines' pods, where a worker spans several."""
        return self.pools.get(names.FOLLOWER_POOL)

    @property
    def image(self) -> str:
        return str(self.worker["spec"]["containers"][0]["image"])


def revision_key(recipe: Recipe, candidate: Candidate, claim: str | None) -> str:
    """Covers only what people wrote, so that new defaults of ours restart nothing."""
    spec = recipe.spec
    port = spec.frontend.model_dump(include={"port"}, exclude_defaults=True)
    checks = spec.checks.model_dump(exclude_defaults=True)
    key = spec.api_key_secret.data() if spec.api_key_secret else None
    if recipe.scratch:
        checks["scratch"] = recipe.scratch.simulated_acceptance
    return names.digest(
        candidate.gpu.name, claim, candidate.digest, spec.served_names, key, checks, port
    )
