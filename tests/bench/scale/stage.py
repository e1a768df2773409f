"""An API server with no controllers, and a stub that finishes Jobs and readies pods."""

import asyncio
import time
from collections import defaultdict
from contextlib import asynccontextmanager, suppress

from cluster.local import LocalCluster
from modelrecipe.api import names
from modelrecipe.api.base import API_VERSION, KIND
from modelrecipe.control.kube import KINDS, MERGE_PATCH, ApiError, connect
from modelrecipe.control.store import Store, Watch
from modelrecipe.plan.observed import label, timestamp

NAMESPACE = "default"
MODEL = "test/model"
CONNECTIONS = 16


async def in_parallel(calls):
    calls = iter(calls)

    async def work():
        for call in calls:
            await call

    await asyncio.gather(*(work() for _ in range(CONNECTIONS)))


class Stage:
    def __init__(self, cluster, kube):
        self.cluster, self.kube = cluster, kube
        self.finishes_jobs = True
        self.seen = defaultdict(dict)
        """The latest object of each kind and recipe."""
        self._changed, self._tasks = defaultdict(asyncio.Event), set()

    def create(self, obj):
        return self.kube.call("POST", KINDS[obj["kind"]].path(NAMESPACE), obj)

    def patch(self, kind, *name, **fields):
        path = KINDS[kind].path(NAMESPACE, *name)
        return self.kube.call("PATCH", path, fields, content_type=MERGE_PATCH)

    def recipe(self, name, **spec):
        spec = {"model": MODEL, "targets": [{"gpus": ["B200"]}]} | spec
        return self.create(
            {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec}
        )

    async def finish(self, job):
        now = timestamp(time.time())
        kinds = ("SuccessCriteriaMet", "Complete")
        status = {"succeeded": 1, "startTime": now, "completionTime": now}
        status["conditions"] = [{"type": kind, "status": "True"} for kind in kinds]
        with suppress(ApiError):
            await self.patch("Job", job["metadata"]["name"], "status", status=status)

    def pod(self, name):
        template = self.seen["Deployment"][name]["spec"]["template"]
        metadata = template["metadata"] | {"name": name}
        return self.create(
            {"kind": "Pod", "metadata": metadata, "spec": template["spec"] | {"nodeName": "gpu"}}
        )

    def ready(self, name):
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        return self.patch("Pod", name, "status", status=status)

    def spawn(self, work):
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def follow(self, kind):
        path = KINDS[kind].path(NAMESPACE)
        version = (await self.kube.call("GET", path, limit=1))["metadata"]["resourceVersion"]
        while True:
            async for event in self.kube.watch(path, resourceVersion=version):
                obj = event["object"]
                version = obj["metadata"]["resourceVersion"]
                if kind == "Job" and event["type"] == "ADDED":
                    if self.finishes_jobs or label(obj, names.POOL) != names.DOWNLOAD_POOL:
                        self.spawn(self.finish(obj))
                    self.seen[label(obj, names.POOL)][label(obj, names.RECIPE)] = obj
                if event["type"] in ("ADDED", "MODIFIED"):
                    self.seen[kind][label(obj, names.RECIPE) or obj["metadata"]["name"]] = obj
                    self._changed[kind].set()

    async def until(self, kind, holds):
        async with asyncio.timeout(600):
            while not holds(self.seen[kind]):
                self._changed[kind].clear()
                await self._changed[kind].wait()

    async def until_all_report(self, recipes):
        silent, done = set(recipes), asyncio.Event()

        def note(recipe):
            if recipe["status"].get("phase") not in (None, "Checking"):
                silent.discard(recipe["metadata"]["name"])
            if not silent:
                done.set()

        watch = asyncio.create_task(Watch(self.kube, Store(KINDS[KIND], note), None, None).run())
        await asyncio.wait_for(done.wait(), 600)
        watch.cancel()


@asynccontextmanager
async def staged():
    with LocalCluster(controllers=False) as cluster:
        api = cluster.api
        api.create("ServiceAccount", "default")
        api.create("StorageClass", "shared", provisioner="nfs.csi.k8s.io")
        api.create("Node", "gpu", labels={"nvidia.com/gpu.product": "NVIDIA-B200"})
        await asyncio.sleep(5)  # until then, the API server delays creates of a new CRD by 2 s
        async with connect(str(cluster.kubeconfig)) as kube:
            stage = Stage(cluster, kube)
            for kind in ("Job", "Deployment"):
                stage.spawn(stage.follow(kind))
            try:
                yield stage
            finally:
                for task in list(stage._tasks):
                    task.cancel()
