"""The operator process."""

import asyncio
import logging
import os
from collections.abc import Callable

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from modelrecipe.api.base import BENCHMARK_KIND, KIND
from modelrecipe.api.installation import Installation
from modelrecipe.control import metrics
from modelrecipe.control.benchmarks import BenchmarkReconciler
from modelrecipe.control.cache import Cache
from modelrecipe.control.kube import ApiError, Kube, connect
from modelrecipe.control.leader import Lease
from modelrecipe.control.lookups import Lookups
from modelrecipe.control.queue import Queue
from modelrecipe.control.recipes import RecipeReconciler
from modelrecipe.control.resources import list_resources, sweep_resources, watch_resources
from modelrecipe.control.store import Watch
from modelrecipe.control.writer import Writer
from modelrecipe.hub import client

WORKERS = 16
STUCK_SECONDS = 300

log = logging.getLogger(__name__)


class Operator:
    def __init__(self, kube: Kube, installation: Installation, lease_namespace: str | None) -> None:
        self._kube, self._installation = kube, installation
        self._queues = {KIND: Queue(), BENCHMARK_KIND: Queue()}
        self._cache = Cache(installation, self._queues)
        self._resources = [self._cache.stores[kind] for kind in self._queues]
        self._watches: list[Watch] = []
        self._lease = Lease(kube, lease_namespace) if lease_namespace else None
        metrics.QUEUED.set_function(lambda: sum(map(len, self._queues.values())))

    def is_alive(self) -> bool:
        """A task that dies ends the process. This notices one that hangs or keeps failing."""
        passes = (moment for queue in self._queues.values() for moment in queue.active.values())
        since = [*passes, *(watch.failing_since for watch in self._watches)]
        now = asyncio.get_running_loop().time()
        return all(moment is None or now - moment < STUCK_SECONDS for moment in since)

    async def run(self) -> bool:
        """Returns whether it ended because it was asked to."""
        await self._require_crds()
        leading = asyncio.create_task(self._lead())
        try:
            await watch_resources(
                self._kube, self._resources, self._installation.namespaces, leading
            )
            return not leading.done() or leading.cancelled() or leading.result()
        finally:
            leading.cancel()
            await asyncio.wait([leading])
            if self._lease:
                await self._lease.release()

    async def _require_crds(self) -> None:
        for kind in self._queues:
            try:
                await self._kube.items(
                    kind, next(iter(self._installation.namespaces), None), limit=1
                )
            except ApiError as refusal:
                if refusal.status == 404:
                    raise ApiError(404, f"the {kind} CRD is not installed: apply crds/") from None
                raise

    async def _lead(self) -> bool:
        kube, cache, lease = self._kube, self._cache, self._lease
        if lease:
            await lease.acquire()
        metrics.LEADING.set(1)
        writer = Writer(kube, cache, lease.is_held if lease else lambda: True)
        lookups = Lookups(kube, self._installation.hub.endpoint, self._queues[KIND].add)
        recipes = RecipeReconciler(kube, cache, writer, self._installation, lookups)
        benchmarks = BenchmarkReconciler(kube, cache, writer, self._installation)
        self._watches = cache.watches(kube)

        async def work() -> None:
            for watch in self._watches:
                await watch.synced.wait()
            # A pass reads other resources too, and kopf does not say when it has listed them all.
            await list_resources(kube, self._resources, self._installation.namespaces)
            log.info("Watching recipes")
            await asyncio.gather(
                *(self._queues[KIND].work(recipes) for _ in range(WORKERS)),
                *(self._queues[BENCHMARK_KIND].work(benchmarks) for _ in range(WORKERS // 4)),
            )

        jobs = [
            work(),
            sweep_resources(kube, self._resources, self._installation.namespaces),
            *(watch.run() for watch in self._watches),
            *([lease.keep()] if lease else []),
        ]
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            ended.pop().result()
            log.error("The Lease is lost")
            return False
        finally:
            for task in tasks:
                task.cancel()


async def _listen(address: str, is_alive: Callable[[], bool]) -> web.AppRunner:
    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok") if is_alive() else web.Response(status=500, text="stuck")

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/metrics", make_aiohttp_handler())])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    host, _, port = address.rpartition(":")
    await web.TCPSite(runner, host or None, int(port)).start()
    return runner


async def run(installation: Installation, lease_namespace: str | None, listen: str | None) -> bool:
    hub = installation.hub
    hub = hub.model_copy(update={"endpoint": hub.endpoint or os.environ.get("HF_ENDPOINT")})
    client.configure(hub)
    async with connect() as kube:
        operator = Operator(kube, installation.model_copy(update={"hub": hub}), lease_namespace)
        runner = await _listen(listen, operator.is_alive) if listen else None
        try:
            return await operator.run()
        finally:
            if runner:
                await runner.cleanup()
