"""The pass over a benchmark."""

import time
from dataclasses import replace

from modelrecipe.api.base import BENCHMARK_KIND, KIND, Json
from modelrecipe.bench.reconcile import plan
from modelrecipe.bench.scratch import lacks_room
from modelrecipe.control.reconciler import Reconciler


class BenchmarkReconciler(Reconciler):
    kind = BENCHMARK_KIND

    async def _reconcile(self, resource: Json) -> float | None:
        scene = self._cache.scene(resource)
        scene = replace(scene, own=await self._with_events(scene.own))
        if any(map(lacks_room, scene.own.children(KIND))):
            running = "status.phase!=Succeeded,status.phase!=Failed"
            namespace = resource["metadata"]["namespace"]
            neighbours = await self._kube.items("Pod", namespace, fieldSelector=running, limit=500)
            scene = replace(scene, neighbours=neighbours)
        planned = plan(scene, self._installation, time.time())
        retry_in = await self._carry_out(
            resource,
            planned,
            lambda refusal: plan(
                replace(scene, own=replace(scene.own, refusal=refusal)),
                self._installation,
                time.time(),
            ),
        )
        return min(filter(None, (planned.wake, retry_in)), default=None)
