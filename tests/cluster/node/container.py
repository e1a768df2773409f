"""One container: its process, probes, restarts and status."""

import asyncio
import json
import os
import signal
import time
from contextlib import suppress

import aiohttp
import psutil

from cluster.node import images
from cluster.node.sandbox import NotReady
from modelrecipe.api.base import quantity
from modelrecipe.plan.observed import timestamp

# The kubelet waits from 10 s to 5 minutes.
LONGEST_BACKOFF = 8


class Container:
    def __init__(self, pod, spec):
        self._pod, self.spec, self.name = pod, spec, spec["name"]
        self.status = {"name": self.name, "image": spec["image"], "imageID": "", "restartCount": 0}
        self.status |= {
            "ready": False,
            "started": False,
            "state": {"waiting": {"reason": "ContainerCreating"}},
        }
        self._pid = None
        self._out_of_memory = False

    def log(self, previous=False):
        return (
            self._pod.sandbox.folder / f"{self.name}.{self.status['restartCount'] - previous}.log"
        )

    def _set(self, **changes):
        if self.status != self.status | changes:
            self.status |= changes
            self._pod.changed.set()

    def _signal(self, number):
        with suppress(ProcessLookupError, TypeError):
            os.kill(self._pid, number)

    async def run(self, policy):
        while not self._pod.stopping.is_set():
            try:
                ended = await self._run_once()
            except NotReady as missing:
                self._set(state={"waiting": {"reason": missing.reason, "message": str(missing)}})
                await self._pod.pause(1)
                continue
            self._set(ready=False, started=False, state={"terminated": ended})
            is_over = policy == "Never" or (policy == "OnFailure" and ended["exitCode"] == 0)
            if is_over or self._pod.stopping.is_set():
                return
            self._set(
                state={"waiting": {"reason": "CrashLoopBackOff"}}, lastState={"terminated": ended}
            )
            await self._pod.pause(min(2 ** self.status["restartCount"], LONGEST_BACKOFF))
            self.status["restartCount"] += 1

    async def _run_once(self):
        pod, image = self._pod, await asyncio.to_thread(images.find, self.spec["image"])
        if image is None:
            raise NotReady("ImagePullBackOff", f'Back-off pulling image "{self.spec["image"]}"')
        await pod.node.pull(pod.spec["nodeName"], self.spec["image"])
        variables = await pod.sandbox.variables(self.spec, image)
        last_words = pod.sandbox.folder / f"{self.name}.termination"
        last_words.write_text("")
        command = pod.sandbox.command(self.spec, image, variables, last_words)
        process = await self._spawn(command)
        started, self._out_of_memory = timestamp(time.time()), False
        self._set(state={"running": {"startedAt": started}})
        helpers = [
            asyncio.create_task(job) for job in (self._probe(), self._limit(), self._stop(image))
        ]
        try:
            code = await process.wait()
        finally:
            for helper in helpers:
                helper.cancel()
            self._signal(signal.SIGKILL)
            self._pid = None
        reason = "OOMKilled" if self._out_of_memory else "Error" if code else "Completed"
        times = {"startedAt": started, "finishedAt": timestamp(time.time())}
        return {
            "exitCode": code,
            "reason": reason,
            "message": last_words.read_text()[:4096],
            **times,
        }

    async def _spawn(self, command):
        read, write = os.pipe()
        with self.log().open("w") as log:
            process = await asyncio.create_subprocess_exec(
                *("nsenter", "-n", "-t", str(self._pod.network.pid), self._pod.node.bubblewrap),
                *("--info-fd", str(write), *command),
                stdout=log,
                stderr=log,
                pass_fds=[write],
            )
        os.close(write)
        with os.fdopen(read) as info:
            self._pid = json.loads(info.read() or "{}").get("child-pid")
        return process

    async def _stop(self, image):
        await self._pod.stopping.wait()
        grace = self._pod.grace
        pause = self.spec.get("lifecycle", {}).get("preStop", {}).get("sleep", {}).get("seconds", 0)
        await asyncio.sleep(min(pause, grace))
        self._signal(image.stop_signal)
        await asyncio.sleep(max(0, grace - pause))
        self._signal(signal.SIGKILL)

    async def _limit(self):
        """There are no cgroups here, so the memory limit is held by looking."""
        limit = self.spec.get("resources", {}).get("limits", {}).get("memory")
        period = 0.1
        while limit and self._pid:
            await asyncio.sleep(period := min(2 * period, 3))
            with suppress(psutil.Error):
                main = psutil.Process(self._pid)
                uses = [process.memory_info() for process in (main, *main.children(recursive=True))]
                if sum(use.rss - use.shared for use in uses) > quantity(limit):
                    self._out_of_memory = True
                    self._signal(signal.SIGKILL)

    async def _probe(self):
        if startup := self.spec.get("startupProbe"):
            async for is_healthy in self._verdicts(startup):
                if is_healthy:
                    break
                self._signal(signal.SIGKILL)
        self._set(started=True, ready="readinessProbe" not in self.spec)
        await asyncio.gather(self._keep_alive(), self._keep_ready())

    async def _keep_alive(self):
        async for is_healthy in self._verdicts(self.spec.get("livenessProbe")):
            if not is_healthy:
                self._signal(signal.SIGKILL)

    async def _keep_ready(self):
        async for is_healthy in self._verdicts(self.spec.get("readinessProbe")):
            self._set(ready=is_healthy)

    async def _verdicts(self, probe):
        failures = 0
        while probe:
            failures = 0 if await self._answers(probe) else failures + 1
            if failures == 0 or failures >= probe["failureThreshold"]:
                yield failures == 0
            await asyncio.sleep(probe["periodSeconds"])

    async def _answers(self, probe):
        action, address = probe.get("httpGet") or probe["tcpSocket"], self._pod.address
        named = {port.get("name"): port["containerPort"] for port in self.spec.get("ports", ())}
        port = named.get(action["port"], action["port"])
        with suppress(OSError, aiohttp.ClientError):
            async with asyncio.timeout(probe["timeoutSeconds"]):
                if "path" not in action:
                    (await asyncio.open_connection(address, port))[1].close()
                    return True
                async with aiohttp.request(
                    "GET", f"http://{address}:{port}{action['path']}"
                ) as reply:
                    return reply.status < 400
        return False
