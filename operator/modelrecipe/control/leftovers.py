"""Children whose owner is gone. Kubernetes' garbage collector can miss some across a restart of
the API server, and they would hold GPUs, and the names that a new recipe needs."""

import time
from collections.abc import Mapping

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.control.kube import Kube
from modelrecipe.control.store import Key, key_of
from modelrecipe.control.writer import Writer
from modelrecipe.plan.draft import Write, identity
from modelrecipe.plan.observed import annotation, is_leaving, owner, uid

COLLECTORS_TURN = 15


class Leftovers:
    def __init__(self, kind: str, kube: Kube, writer: Writer) -> None:
        self._kind, self._kube, self._writer = kind, kube, writer
        self._due: dict[Key, float] = {}

    def _among(self, children: list[Json], resource: Json | None) -> list[Json]:
        own = uid(resource) if resource else None
        ours = (child for child in children if annotation(child, names.APPLIED))
        return [
            child for child in ours if owner(child) not in (None, own) and not is_leaving(child)
        ]

    async def collect(
        self, key: Key, resource: Json | None, labelled: Mapping[str, list[Json]]
    ) -> float | None:
        """Returns the seconds after which to look again."""
        children = [child for some in labelled.values() for child in some]
        if not (found := self._among(children, resource)):
            self._due.pop(key, None)
            return None
        now = time.monotonic()
        if (due := self._due.setdefault(key, now + COLLECTORS_TURN)) > now:
            return due - now
        # Both are read anew, since --cascade=orphan takes the children's owner away first.
        resource = await self._kube.find(self._kind, *key)
        live = [await self._kube.find(child["kind"], *key_of(child)) for child in found]
        for child in self._among([child for child in live if child], resource):
            await self._writer.write(Write("delete", identity(child)))
        del self._due[key]
        return None
