"""Runs many schedules side by side, under faults that strike them all."""

import asyncio
import logging
import random
import time
from contextlib import suppress

import yaml

from cluster.local import NODES, LocalCluster
from cluster.processes import Operator
from faults.proxy import Proxy
from faults.puppets import Puppets
from faults.schedule import MODELS, Schedule
from modelrecipe.control.kube import KINDS, ApiError, ConnectionFailure, connect
from standin import models

FAULT_SECONDS = 25
CONVERGENCE_SECONDS = 150
QUIET_SECONDS = 3


class Campaign:
    def __init__(self, cluster, kube, mirror, seeds):
        self._cluster, self._kube, self._mirror = cluster, kube, mirror
        self._dice = random.Random(seeds[0])
        self._puppets = Puppets(kube, cluster.folder / "volumes", self._dice)
        self._proxy = Proxy(kube, self._dice, self._check_write)
        schedules = (Schedule(seed, kube, self._puppets) for seed in seeds)
        self.schedules = {schedule.namespace: schedule for schedule in schedules}

    async def _check_write(self, method, path, body):
        namespace, plural, *rest = path.partition("/namespaces/")[2].split("/")
        await self.schedules[namespace].check_write(
            method, plural, (rest and rest[0]) or None, rest[1:], body
        )

    async def _start_operator(self):
        config = yaml.safe_load(self._cluster.kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {"server": await self._proxy.start()}
        (path := self._cluster.folder / "through-the-proxy").write_text(yaml.safe_dump(config))
        settings = {"hub": {"endpoint": self._mirror.url}, "autoscalerGrace": "3s"}
        self.operator = Operator(path, self._cluster.folder, **settings)
        self._cluster.callback(self.operator.start().kill)

    async def _supervise(self):
        """As its Deployment would."""
        while True:
            await asyncio.sleep(0.5)
            if self.operator.popen.poll() is not None:
                self.operator.start()

    def _add_node(self, node):
        self._cluster.add_node(node)
        self._cluster.api.pose(node, "H200" if node == NODES[-1] else "B200", count=999)

    async def _take_a_node_away(self):
        node = self._dice.choice(NODES)
        await self._kube.call("DELETE", KINDS["Node"].path(None, node))
        lost = {"fieldSelector": f"spec.nodeName={node}"}
        for namespace in self.schedules:
            await self._kube.call(
                "DELETE", KINDS["Pod"].path(namespace), gracePeriodSeconds=0, **lost
            )
        await asyncio.sleep(self._dice.uniform(1, 5))
        await asyncio.to_thread(self._add_node, node)

    async def _restart_the_api_server(self):
        self._cluster.processes["apiserver"].restart()
        await asyncio.to_thread(self._cluster.await_api_server)

    async def _kill_the_operator(self):
        self.operator.kill()

    async def _strike(self):
        def gap():
            return self._proxy.gap(self._dice.uniform(1, 4))

        faults = [self._kill_the_operator, self._take_a_node_away, gap] * 2 + [
            self._restart_the_api_server
        ]
        self._dice.shuffle(faults)
        for fault in faults:
            self._proxy.error_rate = self._dice.choice([0, 0.03, 0.15])
            await asyncio.sleep(self._dice.uniform(1, 4))
            await fault()
        self._proxy.error_rate = 0

    async def _converge(self):
        deadline, waiting = time.monotonic() + CONVERGENCE_SECONDS, list(self.schedules.values())
        patience = time.monotonic() + 45
        while time.monotonic() < deadline:
            if time.monotonic() > patience:
                # After the API server's restart, Kubernetes' own controllers can wait five minutes
                # for an event that they missed.
                self._cluster.processes["controllers"].restart()
                patience = deadline
            writes = self._proxy.writes
            await asyncio.sleep(QUIET_SECONDS)
            is_final = not waiting
            left = {
                s: why for s in waiting or self.schedules.values() if (why := await s.unsettled())
            }
            if not (waiting := list(left)) and is_final and writes == self._proxy.writes:
                return
        for schedule, why in left.items():
            schedule.violations.append(why)
        assert left, "the operator goes on writing"

    async def run(self):
        self._cluster.api.create("StorageClass", "shared", provisioner="nfs.csi.k8s.io")
        for node in NODES:
            self._add_node(node)
        await self._start_operator()
        background = [asyncio.create_task(job) for job in (self._puppets.run(), self._supervise())]
        schedules = self.schedules.values()
        try:
            await asyncio.gather(*(schedule.begin() for schedule in schedules))
            await asyncio.gather(self._strike(), *(s.play(FAULT_SECONDS) for s in schedules))
            await asyncio.gather(*(schedule.relent() for schedule in schedules))
            await self._converge()
        finally:
            for task in background:
                assert not task.done(), task.exception()
                task.cancel()
            self.operator.kill()
            with suppress(ApiError, *ConnectionFailure):
                await self._proxy.runner.cleanup()


def violations(mirror, seeds):
    """By schedule, with its steps. And any traceback in the operator's log."""

    async def run(cluster):
        async with connect(str(cluster.kubeconfig)) as kube:
            campaign = Campaign(cluster, kube, mirror, seeds)
            await campaign.run()
        found = {
            name: (s.verdict(), s.steps) for name, s in campaign.schedules.items() if s.verdict()
        }
        log = campaign.operator.log.read_text()
        return found | (
            {"operator": log[log.find("Traceback") - 300 :][:6000]} if "Traceback" in log else {}
        )

    logging.getLogger("modelrecipe").setLevel(logging.ERROR)  # the puppets' own watches
    for seed, model in enumerate(MODELS):
        mirror.publish(model, models.checkpoint(seed=seed))
    with LocalCluster(node=False) as cluster:
        return asyncio.run(run(cluster))
