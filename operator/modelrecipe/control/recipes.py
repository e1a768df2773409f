"""The pass over a recipe."""

import asyncio
import time
from dataclasses import replace

from pydantic_core import to_json

from modelrecipe.api import names
from modelrecipe.api.base import KIND
from modelrecipe.api.installation import Installation
from modelrecipe.control import metrics
from modelrecipe.control.cache import Cache
from modelrecipe.control.kube import Kube
from modelrecipe.control.lookups import Lookups
from modelrecipe.control.reconciler import Reconciler, soonest
from modelrecipe.control.store import Key, key_of
from modelrecipe.control.threads import aside
from modelrecipe.control.writer import Writer
from modelrecipe.plan import evidence
from modelrecipe.plan.observed import Observed, annotation, label, owner, uid
from modelrecipe.plan.reconcile import Plan, plan

# A spec's bytes times its GPU types. Above this, a plan takes long enough to delay others.
HEAVY_BYTES = 4096


class RecipeReconciler(Reconciler):
    kind = KIND

    def __init__(
        self, kube: Kube, cache: Cache, writer: Writer, installation: Installation, lookups: Lookups
    ) -> None:
        super().__init__(kube, cache, writer, installation)
        self._lookups = lookups

    async def _reconcile(self, observed: Observed) -> float | None:
        if await self._regains_a_workload(observed):
            return 0
        observed, planned, ask_in = await self._plan_with_facts(await self._with_logs(observed))
        retry_in = await self._carry_out(
            observed.resource,
            planned,
            lambda refusal: self._plan(replace(observed, refusal=refusal)),
        )
        return soonest(planned.wake, ask_in, retry_in)

    async def _regains_a_workload(self, observed: Observed) -> bool:
        namespace, recipe = key_of(observed.resource)
        for kind, pool in evidence.workloads_wanted(observed):
            live = await self._kube.find(kind, namespace, names.child(recipe, pool))
            if live and owner(live) == uid(observed.resource) and not label(live, names.RECIPE):
                await self._relabel(live, names.labels(recipe, pool))
                return True
        return False

    async def _plan(self, observed: Observed) -> Plan:
        spec = observed.resource["spec"]
        types = sum(len(target["gpus"]) for target in spec.get("targets", ()))
        if len(to_json(spec)) * max(1, types) > HEAVY_BYTES:
            return await aside(plan, observed, self._installation, time.time())
        return plan(observed, self._installation, time.time())

    async def _plan_with_facts(self, observed: Observed) -> tuple[Observed, Plan, float | None]:
        """A plan says what it lacks from the Hub. It is made again if more is known by then."""
        resource = observed.resource
        observed = replace(observed, answers=self._lookups.known(resource))
        planned, ask_in = await self._plan(observed), None
        if planned.lookups:
            generation = resource["metadata"]["generation"]
            occasion = (uid(resource), generation, annotation(resource, names.RETRY))
            answers, ask_in = self._lookups.answers(resource, planned.lookups, occasion)
            if answers != {ref: a for ref in planned.lookups if (a := observed.answers.get(ref))}:
                observed = replace(observed, answers=answers)
                planned = await self._plan(observed)
        return observed, planned, ask_in

    async def _with_logs(self, observed: Observed) -> Observed:
        if not (wanted := list(evidence.logs_wanted(observed))):
            return observed
        namespace = observed.resource["metadata"]["namespace"]
        texts = await asyncio.gather(*(self._kube.log(namespace, *log) for log in wanted))
        return replace(observed, logs={log[0]: t for log, t in zip(wanted, texts, strict=True)})

    def _phase_changed(self, key: Key, before: str | None, phase: str | None) -> None:
        super()._phase_changed(key, before, phase)
        if before:
            metrics.PHASE.remove(*key, before)
        if phase:
            metrics.PHASE.labels(*key, phase).set(1)
