"""Observe, plan, write what differs: the part that both resources share."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import ClassVar

from modelrecipe.api import names
from modelrecipe.api.base import Json
from modelrecipe.api.installation import Installation
from modelrecipe.bench.reconcile import BenchmarkPlan
from modelrecipe.control import metrics
from modelrecipe.control.cache import Cache
from modelrecipe.control.events import Events
from modelrecipe.control.kube import ApiError, Kube
from modelrecipe.control.leftovers import Leftovers
from modelrecipe.control.store import Key, key_of
from modelrecipe.control.writer import Writer
from modelrecipe.plan import evidence
from modelrecipe.plan.draft import Write, identity, new_kinds
from modelrecipe.plan.observed import (
    Observed,
    Refusal,
    annotation,
    is_leaving,
    label,
    name,
    owner,
    uid,
)
from modelrecipe.plan.reconcile import Plan
from modelrecipe.resolve.candidates import merged

LONGEST_REFUSAL_RETRY = 60
TRUST_SECONDS = 20
_OWNERS = (names.RECIPE, names.BENCHMARK)

log = logging.getLogger(__name__)


def soonest(*delays: float | None) -> float | None:
    return min((delay for delay in delays if delay is not None), default=None)


class Reconciler(ABC):
    kind: ClassVar[str]

    def __init__(
        self, kube: Kube, cache: Cache, writer: Writer, installation: Installation
    ) -> None:
        self._kube, self._cache, self._writer = kube, cache, writer
        self._installation, self._store = installation, cache.stores[self.kind]
        self._events = Events(kube)
        self._leftovers = Leftovers(self.kind, kube, writer)
        self._doubts: dict[Key, Json] = {}
        self._confirmed: dict[Key, float] = {}
        self._phases: dict[Key, str] = {}
        self._refusals: dict[Key, int] = {}

    async def __call__(self, key: Key) -> float | None:
        await self._settle_doubts(key)
        resource = self._store.get(key)
        if resource is None or is_leaving(resource):
            self._cache.forget(self.kind, key)
            self._refusals.pop(key, None)
            self._confirmed.pop(key, None)
            self._note_phase(key, None)
            return await self._leftovers.collect(
                key, resource, self._cache.labelled(self.kind, key)
            )
        observed = self._cache.observe(resource)
        sweep_in = await self._leftovers.collect(key, resource, observed.labelled)
        with metrics.PASSES.time(), metrics.ERRORS.count_exceptions():
            return soonest(await self._reconcile(await self._with_events(observed)), sweep_in)

    async def _settle_doubts(self, key: Key) -> None:
        """A write that got no clear answer may have happened, and the watch may be behind."""
        if doubtful := self._doubts.get(key):
            live = await self._kube.find(doubtful["kind"], *key_of(doubtful))
            if live and not live["metadata"].get("labels", {}).keys().isdisjoint(_OWNERS):
                self._cache.stores[live["kind"]].put(live)
            del self._doubts[key]

    @abstractmethod
    async def _reconcile(self, observed: Observed) -> float | None:
        """Returns the seconds after which it wants to run again."""

    async def _carry_out(
        self,
        resource: Json,
        planned: Plan | BenchmarkPlan,
        after: Callable[[Refusal], Awaitable[Plan | BenchmarkPlan]],
    ) -> float | None:
        """After a refused write, returns the seconds until the next try."""
        key, retry_in = key_of(resource), None
        new = new_kinds(planned.writes)
        # A claim has no owner, so nothing would collect one that was made for a deleted recipe.
        is_trusted = (
            time.monotonic() < self._confirmed.get(key, 0) and "PersistentVolumeClaim" not in new
        )
        if new and not is_trusted and not await self._still_exists(resource):
            return None
        if refusal := await self._write_all(key, planned.writes):
            planned = await after(refusal)
            for event in (write for write in planned.writes if write.body["kind"] == "Event"):
                await self._writer.write(event)
            self._refusals[key] = count = min(10, self._refusals.get(key, 0) + 1)
            retry_in = min(2**count, LONGEST_REFUSAL_RETRY)
        else:
            self._refusals.pop(key, None)
        if (status := planned.status.data()) != resource.get("status"):
            await self._writer.write_status(resource, status)
        self._note_phase(key, planned.status.phase)
        return retry_in

    async def _with_events(self, observed: Observed) -> Observed:
        if not (stuck := evidence.events_wanted(observed, time.time())):
            return observed
        events = await asyncio.gather(*map(self._events.about, stuck))
        return replace(observed, events=dict(zip(map(uid, stuck), events, strict=True)))

    async def _still_exists(self, resource: Json) -> bool:
        """kopf does not report a resource that vanished while its watch was down."""
        live = await self._kube.find(self.kind, *key_of(resource))
        if live is None or uid(live) != uid(resource):
            self._store.remove(resource)
        if live is not None:
            self._store.put(live)
            self._confirmed[key_of(live)] = time.monotonic() + TRUST_SECONDS
        return live is not None and not is_leaving(live) and uid(live) == uid(resource)

    async def _write_all(self, key: Key, writes: list[Write]) -> Refusal | None:
        for write in writes:
            try:
                await self._write(key, write)
            except ApiError as failure:
                is_taken = failure.status == 409 and write.verb == "create"
                if is_taken and await self._is_ours(write.body):
                    raise
                if not is_taken and failure.status not in (400, 403, 413, 422):
                    raise
                return Refusal(
                    write.body["kind"], name(write.body), failure.status, failure.message
                )
        return None

    async def _write(self, key: Key, write: Write) -> None:
        try:
            await self._writer.write(write)
        except Exception as failure:
            is_refused = isinstance(failure, ApiError) and failure.status < 500
            if not is_refused and write.body["kind"] != "Event":
                self._doubts[key] = write.body
            raise

    async def _is_ours(self, wanted: Json) -> bool:
        """A lost reply, or a child of this name's previous owner: soon the cache will tell."""
        live = await self._kube.find(wanted["kind"], *key_of(wanted))
        if live is None:
            return True
        if owner(live) and owner(live) == owner(wanted):  # it may have lost the label that we watch
            await self._relabel(live, wanted["metadata"]["labels"])
            return True
        made_by_us = annotation(live, names.APPLIED) or annotation(live, names.GPU)
        return bool(made_by_us) and all(label(live, key) == label(wanted, key) for key in _OWNERS)

    async def _relabel(self, live: Json, labels: Json) -> None:
        marked = merged(identity(live), {"metadata": {"labels": labels}})
        await self._writer.write(Write("patch", marked))

    def _note_phase(self, key: Key, phase: str | None) -> None:
        before = self._phases.pop(key, None)
        if phase:
            self._phases[key] = phase
        if phase != before:
            self._phase_changed(key, before, phase)

    def _phase_changed(self, key: Key, before: str | None, phase: str | None) -> None:
        log.info("%s %s/%s: %s", self.kind, *key, phase or "deleted")
