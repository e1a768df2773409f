"""The pass over a benchmark."""

import time
from collections.abc import Awaitable
from dataclasses import replace

from modelrecipe.api.base import BENCHMARK_KIND, KIND
from modelrecipe.bench.reconcile import BenchmarkPlan, plan
from modelrecipe.bench.scratch import lacks_room
from modelrecipe.control.reconciler import Reconciler, soonest
from modelrecipe.control.threads import aside
from modelrecipe.plan.observed import Observed, Refusal


class BenchmarkReconciler(Reconciler):
    kind = BENCHMARK_KIND

    async def _reconcile(self, observed: Observed) -> float | None:
        resource, scene = observed.resource, self._cache.scene(observed)
        if any(map(lacks_room, scene.own.children(KIND))):
            running = "status.phase!=Succeeded,status.phase!=Failed"
            namespace = resource["metadata"]["namespace"]
            neighbours = await self._kube.items("Pod", namespace, fieldSelector=running, limit=500)
            scene = replace(scene, neighbours=neighbours)

        def planned_after(refusal: Refusal | None) -> Awaitable[BenchmarkPlan]:
            seen = replace(scene, own=replace(scene.own, refusal=refusal))
            return aside(plan, seen, self._installation, time.time())

        planned = await planned_after(None)
        retry_in = await self._carry_out(resource, planned, planned_after)
        return soonest(planned.wake, retry_in)
