"""Observe, plan, write what differs."""

import asyncio
import logging
import time
from dataclasses import replace

from modelrecipe.api import names
from modelrecipe.api.base import KIND, Json
from modelrecipe.api.installation import Installation
from modelrecipe.control import metrics
from modelrecipe.control.cache import Cache
from modelrecipe.control.kube import ApiError, Kube
from modelrecipe.control.lookups import Lookups
from modelrecipe.control.store import Key, key_of
from modelrecipe.control.writer import Writer
from modelrecipe.plan import evidence
from modelrecipe.plan.observed import Observed, Refusal, annotation, is_leaving, name, uid
from modelrecipe.plan.reconcile import Plan, plan

LONGEST_REFUSAL_RETRY = 60

log = logging.getLogger(__name__)


class Reconciler:
    def __init__(
        self, kube: Kube, cache: Cache, lookups: Lookups, writer: Writer, installation: Installation
    ) -> None:
        self._kube, self._cache, self._lookups = kube, cache, lookups
        self._writer, self._installation = writer, installation
        self._phases: dict[Key, str] = {}
        self._refusals: dict[Key, int] = {}

    async def __call__(self, key: Key) -> float | None:
        resource = self._cache.recipes.get(key)
        if resource is None or is_leaving(resource):
            self._cache.forget(key)
            self._refusals.pop(key, None)
            self._count(key, None)
            return None
        with metrics.PASSES.time(), metrics.ERRORS.count_exceptions():
            return await self._reconcile(key, resource)

    async def _reconcile(self, key: Key, resource: Json) -> float | None:
        observed, planned, delays = self._plan(await self._with_evidence(resource))
        creates = any(w.verb == "create" and w.body["kind"] != "Event" for w in planned.writes)
        if creates and not await self._still_exists(resource):
            return None
        if refusal := await self._write_all(planned):
            planned = plan(replace(observed, refusal=refusal), self._installation, time.time())
            for event in (write for write in planned.writes if write.body["kind"] == "Event"):
                await self._writer.write(event)
            self._refusals[key] = count = min(10, self._refusals.get(key, 0) + 1)
            delays.append(min(2**count, LONGEST_REFUSAL_RETRY))
        else:
            self._refusals.pop(key, None)
        if (status := planned.status.data()) != resource.get("status"):
            await self._writer.write_status(resource, status)
        self._count(key, planned.status.phase)
        return min(delays, default=None)

    def _plan(self, observed: Observed) -> tuple[Observed, Plan, list[float]]:
        """The first plan says what it lacks from the Hub; a second has what is known already."""
        resource = observed.resource
        planned, retry_in = plan(observed, self._installation, time.time()), None
        if planned.lookups:
            occasion = (
                uid(resource),
                resource["metadata"]["generation"],
                annotation(resource, names.RETRY),
            )
            answers, retry_in = self._lookups.answers(resource, planned.lookups, occasion)
            if answers:
                observed = replace(observed, answers=answers)
                planned = plan(observed, self._installation, time.time())
        return observed, planned, [d for d in (planned.wake, retry_in) if d is not None]

    async def _with_evidence(self, resource: Json) -> Observed:
        observed, namespace = self._cache.observe(resource), resource["metadata"]["namespace"]
        stuck, logs = (
            evidence.events_wanted(observed, time.time()),
            list(evidence.logs_wanted(observed)),
        )
        if not (stuck or logs):
            return observed
        events = await asyncio.gather(*(self._events(obj) for obj in stuck))
        texts = await asyncio.gather(*(self._kube.log(namespace, *wanted) for wanted in logs))
        return replace(
            observed,
            events=dict(zip(map(uid, stuck), events, strict=True)),
            logs={pod: text for (pod, _, _), text in zip(logs, texts, strict=True)},
        )

    async def _events(self, obj: Json) -> list[Json]:
        selector = f"involvedObject.uid={uid(obj)}"
        events = await self._kube.items(
            "Event", obj["metadata"]["namespace"], fieldSelector=selector
        )
        return sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"]))

    async def _still_exists(self, resource: Json) -> bool:
        """kopf does not report a recipe that vanished while its watch was down."""
        live = await self._kube.find(KIND, *key_of(resource))
        if live is None or uid(live) != uid(resource):
            self._cache.recipes.remove(resource)
        if live is not None:
            self._cache.recipes.put(live)
        return live is not None and not is_leaving(live) and uid(live) == uid(resource)

    async def _write_all(self, planned: Plan) -> Refusal | None:
        for write in planned.writes:
            kind = write.body["kind"]
            try:
                await self._writer.write(write)
            except ApiError as failure:
                is_taken = failure.status == 409 and write.verb == "create"
                if is_taken and await self._is_ours(write.body):
                    raise
                if not is_taken and failure.status not in (400, 403, 413, 422):
                    raise
                return Refusal(kind, name(write.body), failure.status, failure.message)
        return None

    async def _is_ours(self, wanted: Json) -> bool:
        """A lost reply, or a child of this name's previous recipe: soon the cache will tell."""
        live = await self._kube.find(wanted["kind"], *key_of(wanted))
        recipe = wanted["metadata"]["labels"][names.RECIPE]
        if live is None:
            return True
        made_by_us = annotation(live, names.APPLIED) or annotation(live, names.GPU)
        return bool(made_by_us) and live["metadata"].get("labels", {}).get(names.RECIPE) == recipe

    def _count(self, key: Key, phase: str | None) -> None:
        before = self._phases.pop(key, None)
        if before and before != phase:
            metrics.PHASE.remove(*key, before)
        if phase:
            self._phases[key] = phase
            metrics.PHASE.labels(*key, phase).set(1)
        if phase != before:
            log.info("%s/%s: %s", *key, phase or "deleted")
