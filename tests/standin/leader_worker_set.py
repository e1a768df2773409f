"""Plays LeaderWorkerSet's controller and webhook, after their source at v0.10.

It makes pods directly, where the real one goes through StatefulSets.
"""

import threading
import time
from collections import defaultdict

from cluster.api import Api
from modelrecipe.api.names import digest
from modelrecipe.plan.observed import condition, is_leaving, label, name

KIND = "LeaderWorkerSet"
PREFIX = "leaderworkerset.sigs.k8s.io/"


class Controller(threading.Thread):
    def __init__(self, kubeconfig, namespace):
        super().__init__(daemon=True)
        self.api, self.stopping = Api(kubeconfig, namespace), threading.Event()

    def run(self):
        while not self.stopping.is_set():
            for group_set in self.api.list(KIND):
                self._reconcile(group_set)
            time.sleep(0.3)

    def _make(self, group_set, index, rank, leader_address):
        wanted, own = group_set["spec"]["leaderWorkerTemplate"], name(group_set)
        template = wanted["workerTemplate" if rank else "leaderTemplate"]
        given = {
            "LEADER_ADDRESS": leader_address,
            "GROUP_SIZE": wanted["size"],
            "WORKER_INDEX": rank,
        }
        variables = [{"name": f"LWS_{key}", "value": str(value)} for key, value in given.items()]
        containers = [
            c | {"env": variables + c.get("env", [])} for c in template["spec"]["containers"]
        ]
        marks = {"name": own, "group-index": index, "worker-index": rank, "hash": digest(wanted)}
        metadata = {
            "name": f"{own}-{index}-{rank}" if rank else f"{own}-{index}",
            "labels": template["metadata"]["labels"]
            | {PREFIX + k: str(v) for k, v in marks.items()},
            "annotations": {f"{PREFIX}size": str(wanted["size"])},
        }
        pod = {"metadata": metadata, "spec": template["spec"] | {"containers": containers}}
        reply = self.api.http.post(self.api.path("Pod"), json=pod)
        if reply.status_code == 403:
            subject = {"kind": "StatefulSet", "name": own, "namespace": self.api.namespace}
            event = {"metadata": {"name": f"{own}.refused"}, "involvedObject": subject}
            event |= {"reason": "FailedCreate", "message": reply.json()["message"]}
            self.api.http.post(self.api.path("Event"), json=event)

    def _reconcile(self, group_set):
        spec, groups = group_set["spec"], defaultdict(list)
        replicas, wanted = spec["replicas"], spec["leaderWorkerTemplate"]
        for pod in self.api.list("Pod", f"{PREFIX}name={name(group_set)}"):
            groups[int(label(pod, f"{PREFIX}group-index"))].append(pod)
        limits = spec["rolloutStrategy"]["rollingUpdateConfiguration"]
        spare = replicas if limits["maxUnavailable"] == "100%" else limits["maxUnavailable"]
        outdated = {
            i for i, pods in groups.items() if label(pods[0], f"{PREFIX}hash") != digest(wanted)
        }
        ready = {
            index
            for index, pods in groups.items()
            if all(condition(pod, "Ready") and not is_leaving(pod) for pod in pods)
        }
        is_rolling = outdated or (replicas in groups and not set(range(replicas)) <= ready)
        total = replicas + (min(replicas, limits["maxSurge"]) if is_rolling else 0)

        for index, pods in sorted(groups.items(), reverse=True):
            statuses = (s for pod in pods for s in pod["status"].get("containerStatuses", ()))
            is_broken = any(s["restartCount"] for s in statuses) or any(map(is_leaving, pods))
            may_go = index not in ready or len(ready) > replicas - spare
            if is_broken or index >= total or (index in outdated and may_go):
                ready.discard(index)
                for pod in (pod for pod in pods if not is_leaving(pod)):
                    self.api.delete("Pod", name(pod))
            elif index not in outdated and (address := pods[0]["status"].get("podIP")):
                for rank in range(len(pods), wanted["size"]):
                    self._make(group_set, index, rank, address)
        for index in set(range(total)) - groups.keys():
            self._make(group_set, index, 0, f"{name(group_set)}-{index}")
