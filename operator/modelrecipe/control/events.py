"""Events about stuck objects. Each list makes the API server read all of a namespace's Events,
so all passes share one."""

import asyncio
from collections import defaultdict

from modelrecipe.api.base import GROUP_KIND, Json
from modelrecipe.control.kube import Kube
from modelrecipe.control.store import PAGE, key_of
from modelrecipe.plan.observed import uid

FRESH_SECONDS = 1
# A list is kept this many times as long as it took, which bounds our load on a large namespace.
_THRIFT = 10
_ROUTINE = (
    *("BackOff", "Completed", "Created", "FailedScheduling", "Killing", "Pulled", "Pulling"),
    *(
        "ScalingReplicaSet",
        "Scheduled",
        "Started",
        "SuccessfulCreate",
        "SuccessfulDelete",
        "Unhealthy",
    ),
)
_SELECTOR = ",".join(["source!=modelrecipe", *(f"reason!={reason}" for reason in _ROUTINE)])
_KEPT = ("type", "reason", "message")

ByObject = dict[str, list[Json]]


class Events:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._lists: dict[str | None, asyncio.Task[ByObject]] = {}

    async def about(self, obj: Json) -> list[Json]:
        """Oldest first. For a LeaderWorkerSet, those of the namespace's StatefulSets."""
        namespace = key_of(obj)[0]
        if namespace not in self._lists:
            self._lists[namespace] = asyncio.create_task(self._list(namespace))
        found = await asyncio.shield(self._lists[namespace])
        return found.get("StatefulSet" if obj["kind"] == GROUP_KIND else uid(obj), [])

    async def _list(self, namespace: str | None) -> ByObject:
        loop, found = asyncio.get_running_loop(), defaultdict(list)
        start = loop.time()
        try:
            async for page in self._kube.pages(
                "Event", namespace, fieldSelector=_SELECTOR, limit=PAGE
            ):
                for event in page["items"]:
                    subject = event["involvedObject"]
                    key = (
                        "StatefulSet"
                        if subject.get("kind") == "StatefulSet"
                        else subject.get("uid", "")
                    )
                    slim = {field: event[field] for field in _KEPT if field in event}
                    slim |= {
                        "about": subject.get("name", ""),
                        "at": int(event["metadata"]["resourceVersion"]),
                    }
                    found[key].append(slim)
        finally:
            keep = min(30, max(FRESH_SECONDS, _THRIFT * (loop.time() - start)))
            loop.call_later(keep, self._lists.pop, namespace)
        return {key: sorted(some, key=lambda event: event["at"]) for key, some in found.items()}
