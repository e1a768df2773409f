"""One pod, from its volumes to its deletion."""

import asyncio
import shutil
import time
from contextlib import suppress

from cluster.node import network
from cluster.node.container import Container
from cluster.node.sandbox import NotReady, Sandbox
from modelrecipe.control.kube import KINDS, ApiError, ConnectionFailure
from modelrecipe.control.store import key_of
from modelrecipe.plan.observed import timestamp


class Pod:
    def __init__(self, node, pod):
        self.node, self._pod, self.spec = node, pod, pod["spec"]
        self.key, self.uid = key_of(pod), pod["metadata"]["uid"]
        self.sandbox = Sandbox(node, pod, node.folder / "pods" / self.uid)
        self.containers = {spec["name"]: Container(self, spec) for spec in self.spec["containers"]}
        self.changed, self.stopping = asyncio.Event(), asyncio.Event()
        self.grace = 0
        self.network = self.address = None
        self.is_finished = False
        self._readiness = (None, None)
        self.task = asyncio.create_task(self._live())

    def stop(self, grace):
        if not self.stopping.is_set():
            self.grace = grace
            self.stopping.set()

    async def pause(self, seconds):
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), seconds)

    async def _live(self):
        """Cancelled when the API server no longer has the pod."""
        reporter, hosts = asyncio.create_task(self._report()), self.sandbox.folder / "hosts"
        try:
            self.changed.set()
            await self._mount()
            self.network, self.address = await network.create_pod_network()
            self.node.services.keep_hosts(hosts, self.key[0], f"{self.address} {self.key[1]}")
            await asyncio.gather(
                *(c.run(self.spec["restartPolicy"]) for c in self.containers.values())
            )
            self.is_finished = True
            self.changed.set()
            await self.stopping.wait()
            while True:
                await asyncio.sleep(0.1)
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.uid}}
                with suppress(ApiError, *ConnectionFailure):
                    await self.node.kube.call("DELETE", KINDS["Pod"].path(*self.key), options)
                await asyncio.sleep(1)
        finally:
            reporter.cancel()
            self.node.services.forget_hosts(hosts)
            if self.network:
                self.network.kill()
            shutil.rmtree(self.sandbox.folder, ignore_errors=True)

    async def _mount(self):
        while not self.stopping.is_set():
            try:
                await self.sandbox.mount_volumes()
                return
            except NotReady as missing:
                subject = {
                    "kind": "Pod",
                    "namespace": self.key[0],
                    "name": self.key[1],
                    "uid": self.uid,
                }
                event = {
                    "metadata": {"name": f"{self.key[1]}.{missing.reason.lower()}"},
                    "type": "Warning",
                }
                event |= {
                    "involvedObject": subject,
                    "reason": missing.reason,
                    "message": str(missing),
                }
                with suppress(ApiError):
                    await self.node.kube.call("POST", KINDS["Event"].path(self.key[0]), event)
                await self.pause(1)

    def _status(self):
        statuses = [container.status for container in self.containers.values()]
        phase = "Running"
        if self.is_finished:
            codes = [status["state"].get("terminated", {}).get("exitCode") for status in statuses]
            phase = "Succeeded" if set(codes) == {0} else "Failed"
        elif any("waiting" in s["state"] and "lastState" not in s for s in statuses):
            phase = "Pending"
        ready = str(all(status["ready"] for status in statuses))
        if ready != self._readiness[0]:
            self._readiness = ready, timestamp(time.time())
        conditions = [
            {"type": kind, "status": ready, "lastTransitionTime": self._readiness[1]}
            for kind in ("ContainersReady", "Ready")
        ]
        addresses = (
            {"podIP": self.address, "podIPs": [{"ip": self.address}]} if self.address else {}
        )
        return {
            "phase": phase,
            "conditions": conditions,
            "containerStatuses": statuses,
            **addresses,
        }

    async def _report(self):
        path, kind = (
            KINDS["Pod"].path(*self.key, "status"),
            "application/strategic-merge-patch+json",
        )
        while await self.changed.wait():
            self.changed.clear()
            try:
                body = {"metadata": {"uid": self.uid}, "status": self._status()}
                await self.node.kube.call("PATCH", path, body, content_type=kind)
            except (ApiError, *ConnectionFailure) as failure:
                print(self.key, repr(failure), flush=True)
                await asyncio.sleep(1)
                self.changed.set()
