"""Carries out a plan's writes, and puts each result into the cache."""

from collections.abc import Callable

from modelrecipe.api.base import Json
from modelrecipe.control import metrics
from modelrecipe.control.cache import Cache
from modelrecipe.control.kube import (
    APPLY,
    FIELD_MANAGER,
    JSON_PATCH,
    KINDS,
    MERGE_PATCH,
    ApiError,
    Kube,
)
from modelrecipe.control.store import key_of
from modelrecipe.plan.draft import Write
from modelrecipe.plan.observed import is_leaving, uid


class Writer:
    def __init__(self, kube: Kube, cache: Cache, may_write: Callable[[], bool]) -> None:
        self._kube, self._cache, self._may_write = kube, cache, may_write

    async def _call(
        self, kind: str, method: str, path: str, body: object, **options: object
    ) -> Json:
        if not self._may_write():
            raise ApiError(0, "this process no longer holds the Lease")
        metrics.WRITES.labels(kind).inc()
        return await self._kube.call(method, path, body, **options)

    async def write(self, write: Write) -> None:
        body, kind = write.body, write.body["kind"]
        if kind == "Event":
            await self._post_event(body)
        elif write.verb == "delete":
            await self._delete(body)
        else:
            self._cache.stores[kind].put(await getattr(self, f"_{write.verb}")(body))

    async def _create(self, body: Json) -> Json:
        kind, path = body["kind"], KINDS[body["kind"]].path(key_of(body)[0])
        options = {"fieldManager": FIELD_MANAGER, "fieldValidation": "Strict"}
        accept = self._cache.stores[kind].accept()
        return await self._call(kind, "POST", path, body, accept=accept, **options)

    async def _apply(self, body: Json) -> Json:
        kind, path = body["kind"], KINDS[body["kind"]].path(*key_of(body))
        options = {"content_type": APPLY, "fieldManager": FIELD_MANAGER, "force": "true"}
        await self._own_created_fields(kind, path)
        return await self._call(kind, "PATCH", path, body, **options)

    async def _own_created_fields(self, kind: str, path: str) -> None:
        """Apply removes only fields that an apply set, and the first write was a create."""
        metadata = (await self._kube.call("GET", path))["metadata"]
        for index, entry in enumerate(metadata.get("managedFields", ())):
            if (entry["manager"], entry["operation"]) == (FIELD_MANAGER, "Update"):
                place = f"/metadata/managedFields/{index}"
                patch = [
                    {"op": "test", "path": place, "value": entry},
                    {"op": "replace", "path": f"{place}/operation", "value": "Apply"},
                ]
                try:
                    await self._call(kind, "PATCH", path, patch, content_type=JSON_PATCH)
                except ApiError as moved:
                    raise ApiError(409, moved.message) from None

    async def _patch(self, body: Json) -> Json:
        kind, path = body["kind"], KINDS[body["kind"]].path(*key_of(body))
        # Under another name, or its fields would be taken for those of the first create.
        options = {"content_type": MERGE_PATCH, "fieldManager": f"{FIELD_MANAGER}-patch"}
        return await self._call(kind, "PATCH", path, body, **options)

    async def _delete(self, body: Json) -> None:
        kind, path = body["kind"], KINDS[body["kind"]].path(*key_of(body))
        # By default a Job's pods are orphaned, and they would hold its claim.
        options = {"propagationPolicy": "Background", "preconditions": {"uid": uid(body)}}
        try:
            result = await self._call(kind, "DELETE", path, options)
        except ApiError as refusal:
            if refusal.status not in (404, 409):
                raise
            result = {"metadata": {}}
        # The reply has no version if the object went while the server was marking it.
        if is_leaving(result) and "resourceVersion" in result["metadata"]:
            self._cache.stores[kind].put(result)
        else:
            self._cache.stores[kind].remove(body)

    async def _post_event(self, event: Json) -> None:
        try:
            await self._call("Event", "POST", KINDS["Event"].path(key_of(event)[0]), event)
        except ApiError as refusal:
            if refusal.status not in (403, 409):  # a namespace that is going; posted before
                raise

    async def write_status(self, resource: Json, status: Json) -> None:
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": uid(resource)},
            {"op": "add", "path": "/status", "value": status},
        ]
        kind = resource["kind"]
        path, store = KINDS[kind].path(*key_of(resource), "status"), self._cache.stores[kind]
        options = {"content_type": JSON_PATCH, "fieldManager": FIELD_MANAGER}
        try:
            store.put(await self._call(kind, "PATCH", path, patch, **options))
        except ApiError as refusal:
            if refusal.status != 404:
                raise
            store.remove(resource)
