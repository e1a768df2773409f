"""The watch cache: objects as compact JSON, and the list-and-watch that fills it."""

import asyncio
import logging
import math
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from pydantic_core import from_json, to_json

from modelrecipe.api.base import Json
from modelrecipe.control.kube import ApiError, ConnectionFailure, Kind, Kube

PAGE = 250
FIRST_BACKOFF = 0.2
LONGEST_BACKOFF = 10
_TOMBSTONES = 10_000

Key = tuple[str | None, str]

log = logging.getLogger(__name__)


def key_of(obj: Json) -> Key:
    return obj["metadata"].get("namespace"), obj["metadata"]["name"]


@dataclass(frozen=True, slots=True)
class _Item:
    version: int
    data: bytes
    groups: tuple[Hashable, ...]


class Store:
    """Objects of one kind. Our own writes go in at once, so a pass never acts on older state.

    Only the event loop writes. A plan may read from another thread.
    """

    def __init__(
        self,
        kind: Kind,
        on_change: Callable[[Json], None],
        groups: Callable[[Json], Iterable[Hashable]] = lambda obj: (),
        trim: Callable[[Json], Json] = lambda obj: obj,
        only_metadata: bool = False,
    ) -> None:
        self._only_metadata = only_metadata
        self.kind, self._on_change, self._groups, self._trim = kind, on_change, groups, trim
        self._items: dict[Key, _Item] = {}
        self._index: dict[Hashable, set[Key]] = defaultdict(set)
        self._gone: OrderedDict[str, float] = OrderedDict()

    def __len__(self) -> int:
        return len(self._items)

    def accept(self, form: str = "") -> str:
        """What to ask the API server for: of one object, or with the form List."""
        partial = f"application/json;as=PartialObjectMetadata{form};g=meta.k8s.io;v=v1"
        return partial if self._only_metadata else "application/json"

    def get(self, key: Key) -> Json | None:
        item = self._items.get(key)
        return from_json(item.data) if item else None

    def keys(self) -> list[Key]:
        return list(self._items)

    def all(self) -> list[Json]:
        return [from_json(item.data) for item in list(self._items.values())]

    def keys_in(self, name: Hashable) -> set[Key]:
        return self._index.get(name, set())

    def group(self, name: Hashable) -> list[Json]:
        if not (keys := self._index.get(name)):
            return []
        return [found for key in sorted(keys) if (found := self.get(key))]

    def put(self, obj: Json) -> None:
        key, metadata = key_of(obj), obj["metadata"]
        version, old = int(metadata["resourceVersion"]), self._items.get(key)
        if version <= max(self._gone.get(metadata["uid"], 0), old.version if old else 0):
            return
        slim = {k: v for k, v in metadata.items() if k not in ("managedFields", "resourceVersion")}
        head = {"apiVersion": self.kind.api_version, "kind": self.kind.name, "metadata": slim}
        obj = self._trim(head | {k: v for k, v in obj.items() if k not in head})
        new = _Item(version, to_json(obj), tuple(self._groups(obj)))
        if old and old.groups != new.groups:
            self._drop(key)
        self._items[key] = new
        for group in new.groups:
            self._index[group].add(key)
        if old is None or old.data != new.data:
            self._on_change(obj)

    def remove(self, obj: Json) -> None:
        """A late reply cannot bring it back. A later version can: it may have lost its label."""
        uid, held = obj["metadata"]["uid"], self.get(key_of(obj))
        self._gone[uid] = max(
            self._gone.get(uid, 0), float(obj["metadata"].get("resourceVersion", "inf"))
        )
        if len(self._gone) > _TOMBSTONES:
            self._gone.popitem(last=False)
        if held and held["metadata"]["uid"] == uid:
            self._drop(key_of(obj))

    def _drop(self, key: Key) -> None:
        item = self._items.pop(key)
        for group in item.groups:
            self._index[group].discard(key)
            if not self._index[group]:
                del self._index[group]
        self._on_change(from_json(item.data))

    def drop_unlisted(self, namespace: str | None, listed: set[Key], version: float) -> None:
        for key, item in list(self._items.items()):
            if key not in listed and namespace in (None, key[0]) and item.version <= version:
                self._drop(key)


class Watch:
    def __init__(
        self,
        kube: Kube,
        store: Store,
        namespace: str | None,
        selector: str | None,
        on_served: Callable[[bool], None] = lambda is_served: None,
    ) -> None:
        self._on_served = on_served
        self._kube, self._store, self._namespace = kube, store, namespace
        self._path, self._selector = store.kind.path(namespace), selector
        self.synced = asyncio.Event()
        self.failing_since: float | None = None

    async def run(self) -> None:
        while True:
            version: str | None = await self.sync()
            try:
                while version:
                    version = await self._follow(version)
            except (ApiError, *ConnectionFailure) as failure:
                log.warning("The watch on %s failed: %r", self._path, failure)
            await asyncio.sleep(FIRST_BACKOFF)

    async def sync(self) -> str:
        """Lists until that works. Returns the version to watch from."""
        delay = FIRST_BACKOFF
        while True:
            try:
                version = await self._relist()
            except (ApiError, *ConnectionFailure) as failure:
                if self._store.kind.optional and getattr(failure, "status", None) == 404:
                    self._store.drop_unlisted(self._namespace, set(), math.inf)
                    self._listed(is_served=False)
                else:
                    self.failing_since = self.failing_since or asyncio.get_running_loop().time()
                    log.warning("The list of %s failed: %r", self._path, failure)
                await asyncio.sleep(delay)
                delay = min(2 * delay, LONGEST_BACKOFF)
            else:
                self._listed(is_served=True)
                return version

    def _listed(self, is_served: bool) -> None:
        self.failing_since = None
        self._on_served(is_served)
        self.synced.set()

    async def _relist(self) -> str:
        """Replaces what the store holds."""
        listed: set[Key] = set()
        query = {
            "labelSelector": self._selector,
            "limit": PAGE,
            "accept": self._store.accept("List"),
        }
        async for page in self._kube.pages(self._store.kind, self._namespace, **query):
            for obj in page["items"] or ():  # an empty list of metadata is null
                listed.add(key_of(obj))
                self._store.put(obj)
        version = str(page["metadata"]["resourceVersion"])
        self._store.drop_unlisted(self._namespace, listed, int(version))
        return version

    async def _follow(self, version: str) -> str | None:
        """The version to go on from, or None once the server has forgotten it."""
        events = self._kube.watch(
            self._path, self._store.accept(), labelSelector=self._selector, resourceVersion=version
        )
        async for event in events:
            if event["type"] == "ERROR":
                return None
            if event["type"] == "DELETED":
                self._store.remove(event["object"])
            elif event["type"] != "BOOKMARK":
                self._store.put(event["object"])
            version = event["object"]["metadata"]["resourceVersion"]
        return version
