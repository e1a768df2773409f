"""Workers on several machines. LeaderWorkerSet's controller is a stand-in."""

import json
from contextlib import contextmanager

import pytest
import yaml

from e2e import crds
from e2e.load import streaming_load
from standin.leader_worker_set import KIND, Controller
from unit.support import modelrecipe, resource


@contextmanager
def leader_worker_set(site):
    stand_in = crds.without_a_schema(KIND, "leaderworkerset.x-k8s.io")
    with crds.installed(site, crds.published("leaderworkersets") or stand_in):
        controller = Controller(site.kubeconfig, site.namespace)
        controller.start()
        try:
            yield
        finally:
            controller.stopping.set()
            controller.join()


def apply(site, **spec):
    shared = {"cache": {"storageClassName": site.storage_class()}}
    site.apply(**{"nodes": 2, "serving": {"tensorParallel": 2}} | shared | spec)


def test_a_group_waits_for_the_crd_then_serves_scales_and_rolls_back(site):
    site.pose_as("B200", "B200", count=2)
    apply(site)
    site.until("LeaderWorkerSetMissing")
    with leader_worker_set(site):
        good = site.ready(readyReplicas=1)["revision"]
        arguments = site.frontend("/standin").json()["arguments"]
        assert arguments[-6:] == [
            "--nnodes",
            "2",
            "--node-rank",
            "0",
            "--master-addr",
            "m-worker-0",
        ]
        (follower,) = site.pods(pool="follower")
        assert follower["spec"]["containers"][0]["args"][-1] == "--headless"
        assert follower["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"
        assert not site.names("Deployment")
        site.assert_quiet(2)

        with streaming_load(site, clients=2) as answers:
            site.edit(env={"STANDIN": "follower-crash:NCCL error in the second machine"})
            assert "second machine" in site.until("NcclFailed", phase="RolledBack")["message"]
            site.edit(env={"STANDIN": "garbage"})
            site.until("WrongAnswer", phase="RolledBack", revision=good)
            site.edit(env={"STANDIN": None, "NEW": 1}, replicas=2)
            assert site.ready(readyReplicas=2)["revision"] != good
        assert len(set(answers)) == 1 and answers[0].startswith("Hello")

        site.edit(replicas=3)
        site.eventually(lambda: "Insufficient nvidia.com/gpu" in json.dumps(site.status()))
        refused = site.kubectl(
            "patch", "mr", "m", "--type=merge", "-p", '{"spec":{"nodes":1}}', check=False
        )
        assert "between one machine and several" in refused.stderr


def test_a_drain_takes_one_group_at_a_time(site):
    """Kubernetes' own controllers, on StatefulSets as LeaderWorkerSet lays them out."""
    recipe = json.dumps(resource(model="a/b", nodes=3, replicas=2, serving={"tensorParallel": 3}))
    rendered = modelrecipe("render", "--offline", "--gpu", "B200", "-", input=recipe).stdout
    made = {obj["kind"]: obj for obj in yaml.safe_load_all(rendered)}
    group, objects = made[KIND]["spec"]["leaderWorkerTemplate"], [made["PodDisruptionBudget"]]
    for name, role in {"leaders": "leader", "first": "worker", "second": "worker"}.items():
        labels = group[f"{role}Template"]["metadata"]["labels"] | {"set": name}
        template = {"metadata": {"labels": labels}, "spec": site.pod_spec()}
        spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
        head = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}}
        objects.append(head | {"spec": spec})
    site.kubectl("create", "-f", "-", input=objects)
    site.kubectl("wait", "pdb/m-worker", "--for=jsonpath={.status.currentHealthy}=6")
    site.create("ResourceQuota", "no-replacement", spec={"hard": {"pods": 0}})

    def evict(pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        return site.http.post(site.path("Pod", pod, "eviction"), json=eviction).status_code

    assert [evict(pod) for pod in ("first-0", "second-0", "leaders-1")] == [201, 429, 429]


def test_half_a_group_is_no_room_and_the_next_target_is_tried(site):
    site.pose_as("B200", "H200", "H200")
    with leader_worker_set(site):
        apply(site, engine="sglang", gpus=("B200", "H200"))
        assert site.ready(gpu="H200")["passedOver"][0]["reason"] == "NoRoom"


@pytest.mark.parametrize("cause", ["VolumeUnreachable", "QuotaExceeded"])
def test_what_keeps_a_group_from_starting_is_named(site, cause):
    with leader_worker_set(site):
        if cause == "QuotaExceeded":
            site.create("ResourceQuota", "q", spec={"hard": {"requests.nvidia.com/gpu": 1}})
            site.eventually(lambda: site.get("ResourceQuota", "q")["status"].get("used"))
        apply(site, **({"cache": {}} if cause == "VolumeUnreachable" else {}))
        site.until(cause)
