"""Nodes that run no program: pods report at once what their programs would have found."""

import asyncio
import json
import time
from collections import defaultdict
from contextlib import suppress

from cluster.api import MORE_KINDS
from cluster.node.storage import Provisioner
from modelrecipe.api import names
from modelrecipe.control.kube import KINDS, ApiError, ConnectionFailure
from modelrecipe.control.store import Store, Watch, key_of
from modelrecipe.hub import layout
from modelrecipe.plan.observed import is_leaving, label, timestamp, uid
from modelrecipe.pods.order import ORDER_VARIABLE, Order

CLAIM = "PersistentVolumeClaim"
STRATEGIC = "application/strategic-merge-patch+json"


def variables(container):
    return {entry["name"]: entry.get("value") for entry in container.get("env", ())}


class Puppets:
    def __init__(self, kube, folder, dice):
        self._kube, self._dice, self._tasks = kube, dice, {}
        self._claims_changed = asyncio.Event()
        self.stores = {"Pod": Store(KINDS["Pod"], self._pod_changed)}
        for kind in (CLAIM, "StorageClass"):
            self.stores[kind] = Store(MORE_KINDS[kind], lambda _: self._claims_changed.set())
        self._provisioner = Provisioner(kube, self.stores, folder)
        self.volumes = defaultdict(set)
        """The markers on each claim."""
        self.without_weights = set()
        """Namespaces in which a worker started before its weights were verified."""
        self.served = set()
        """Namespace, revision and the variable EDITION of each pod that was ever ready."""
        self._readers = {}

    async def run(self):
        watches = (Watch(self._kube, store, None, None).run() for store in self.stores.values())
        try:
            await asyncio.gather(self._provisioner.run(self._claims_changed), *watches)
        finally:
            for task in self._tasks.values():
                task.cancel()

    def _pod_changed(self, pod):
        is_gone = self.stores["Pod"].get(key_of(pod)) is None
        stage = "gone" if is_gone else "leaving" if is_leaving(pod) else "placed"
        if not pod["spec"].get("nodeName") or (uid(pod), stage) in self._tasks:
            return
        if stage != "placed":
            self._readers.pop(uid(pod), None)
            for earlier in ("placed", "leaving"):
                if task := self._tasks.pop((uid(pod), earlier), None):
                    task.cancel()
        if not is_gone:
            work = self._remove if stage == "leaving" else self._play
            self._tasks[uid(pod), stage] = asyncio.create_task(self._persist(work, pod))

    async def _persist(self, work, pod):
        while True:
            await asyncio.sleep(self._dice.random() * 0.6)
            with suppress(ApiError, *ConnectionFailure):
                if await work(pod):
                    return
            await asyncio.sleep(0.5)

    async def _remove(self, pod):
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid(pod)}}
        return await self._kube.call("DELETE", KINDS["Pod"].path(*key_of(pod)), options)

    async def _play(self, pod):
        pool, namespace, main = label(pod, names.POOL), key_of(pod)[0], pod["spec"]["containers"][0]
        if pool == names.PULL_POOL:
            return await self._report(pod, exit_code=0)
        if pool == names.ROUTER_POOL:
            return await self._report(pod)
        sources = {key: source for v in pod["spec"]["volumes"] for key, source in v.items()}
        claim = await self._kube.find(
            CLAIM, namespace, sources["persistentVolumeClaim"]["claimName"]
        )
        if claim is None:
            return False
        volume = self.volumes[uid(claim)]
        if pool == names.DOWNLOAD_POOL:
            order = Order.model_validate_json(variables(main)[ORDER_VARIABLE])
            if order.keep is not None:
                held = {marker for markers in self._readers.values() for marker in markers}
                volume -= {m for m in volume - held if not any(kept in m for kept in order.keep)}
            volume |= {f"{layout.MOUNT}/{part.marker}" for part in order.parts}
            return await self._report(pod, exit_code=0)

        files = await self._kube.find("ConfigMap", namespace, sources["configMap"]["name"])
        if files is None:
            return False
        markers = json.loads(files["data"]["launch.json"])["markers"].keys()
        if not markers <= volume:
            self.without_weights.add(namespace)
            await self._report(pod, exit_code=1, reason="WeightsMissing")
            return False
        if "GARBAGE" in variables(main):
            return await self._report(pod, exit_code=1, reason="WrongAnswer")
        self._readers[uid(pod)] = markers
        self.served.add((namespace, label(pod, names.REVISION), variables(main).get("EDITION")))
        return await self._report(pod)

    async def _report(self, pod, exit_code=None, reason=None):
        now, is_ready = timestamp(time.time()), exit_code is None
        ended = {"exitCode": exit_code, "finishedAt": now}
        ended |= {"message": json.dumps({"reason": reason, "message": "Played."})} if reason else {}
        state = {"running": {"startedAt": now}} if is_ready else {"terminated": ended}
        seen = {"state": state}
        if exit_code:
            seen = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": state}
        common = {"imageID": "", "restartCount": 0, "ready": is_ready, "started": is_ready}
        status = {
            "phase": "Succeeded" if exit_code == 0 else "Running",
            "conditions": [{"type": "Ready", "status": str(is_ready), "lastTransitionTime": now}],
            "containerStatuses": [
                {"name": c["name"], "image": c["image"], **common, **seen}
                for c in pod["spec"]["containers"]
            ],
        }
        body = {"metadata": {"uid": uid(pod)}, "status": status}
        path = KINDS["Pod"].path(*key_of(pod), "status")
        return await self._kube.call("PATCH", path, body, content_type=STRATEGIC)
