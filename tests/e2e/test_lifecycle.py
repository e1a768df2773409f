"""A recipe from apply to delete."""

import random
import time

import yaml

from e2e.site import CLAIM, OUR_KINDS
from modelrecipe.api import names
from standin import models


def test_the_smallest_recipe_serves_and_deleting_it_keeps_only_the_weights(site):
    metadata = {"name": "qwen", "labels": {"app.kubernetes.io/instance": "app"}}
    metadata["annotations"] = {"argocd.argoproj.io/tracking-id": "app:x"}
    spec = {"model": "Qwen/Qwen3.6-35B-A3B-FP8"}
    recipe = {"apiVersion": "modelrecipe.dev/v1alpha1", "kind": "ModelRecipe"}
    site.kubectl("apply", "-f", "-", input=[recipe | {"metadata": metadata, "spec": spec}])
    site.kubectl("wait", "--for=condition=Ready", "mr/qwen", "--timeout=90s")
    assert site.chat("2+2=", "qwen") == site.chat("2+2=", "qwen", spec["model"]) == "4"
    heading, row = site.kubectl("get", "mr").stdout.splitlines()
    assert heading.split() == ["NAME", "PHASE", "GPU", "MODEL", "SPECULATION", "READY", "AGE"]
    assert row.split()[:6] == ["qwen", "Ready", "B200", spec["model"], "off", "True"]
    assert site.status("qwen")["endpoint"] == f"http://qwen-frontend.{site.namespace}.svc:8000/v1"
    from_a_pod = (
        "import urllib.request as r; print(r.urlopen('http://qwen-frontend:8000/health').status)"
    )
    time.sleep(1.5)
    assert site.run_pod(from_a_pod) == "200"
    assert all(len(site.events(reason)) == 1 for reason in ("Downloading", "Starting", "Serving"))
    children = [child for kind in (*OUR_KINDS, CLAIM) for child in site.list(kind, names.RECIPE)]
    assert "argo" not in yaml.safe_dump([c["metadata"] for c in children])  # F27
    assert all("app.kubernetes.io/instance" not in c["metadata"]["labels"] for c in children)

    site.kubectl("delete", "mr", "qwen")
    site.eventually(lambda: not any(site.names(kind) for kind in OUR_KINDS))
    assert site.names(CLAIM) == ["qwen-cache"]


def test_nothing_serves_before_the_weights_are_whole(site):
    repo = site.publish(stuck_on=models.shard_name(1))
    site.apply()
    site.until("Downloading")
    site.eventually(lambda: repo.sent[models.shard_name(1)])
    time.sleep(1)
    assert (site.names(CLAIM), site.names("Deployment"), site.names("Service")) == (
        ["m-cache"],
        [],
        [],
    )
    repo.stuck_on = None
    assert site.ready()["Downloaded"]["reason"] == "WeightsVerified"


def test_f26_settled_recipes_cause_no_write_and_no_hub_call_even_after_a_restart(site):
    site.apply(pod={"resources": {"requests": {"cpu": 0.5, "memory": "1024Mi"}}}, env={"EMPTY": ""})
    site.apply("refused", speculation={"method": "mtp"}, model="nvidia/nothing")
    site.apply("invalid", args={"no-such-flag": True}, model="pvc://none")
    site.ready()
    site.until("RepositoryNotFound", "refused")
    site.until("UnknownFlag", "invalid")
    site.assert_quiet()
    before, requests = site.list("ModelRecipe"), site.mirror.repos[site.model].requests
    site.restart_operator()
    time.sleep(3)
    assert site.metric("api_writes_total") == 0
    assert site.list("ModelRecipe") == before
    assert site.mirror.repos[site.model].requests == requests


def test_killing_the_operator_at_any_step_loses_nothing(site):
    """Killed after each of its writes in turn, or as soon after as can be."""
    chance, repo = random.Random(1), site.publish()
    site.apply()
    for _ in range(40):
        site.operator.restart()
        deadline = time.monotonic() + 6
        while not site.metric("api_writes_total") and time.monotonic() < deadline:
            time.sleep(0.002)
        time.sleep(chance.random() * 0.01)
        if site.status().get("phase") == "Ready":
            break
    site.restart_operator()
    site.ready()
    assert [len(site.names(kind)) for kind in ("ControllerRevision", "Job", CLAIM)] == [1, 1, 1]
    assert repo.weight_bytes_sent == sum(
        len(c) for n, c in models.checkpoint().items() if "-of-" in n
    )
    assert len(site.list("ReplicaSet")) == 1


def test_edits_arrive_and_removed_settings_go(site):
    site.apply(env={"FIRST": 1}, frontend={"service": {"annotations": {"a": "b"}}})
    first = site.ready()["revision"]
    site.edit(
        env={"FIRST": None, "SECOND": "$(HOME) $$"}, frontend={"service": {"annotations": None}}
    )
    assert site.ready()["revision"] != first
    variables = site.frontend("/standin").json()["env"]
    assert "FIRST" not in variables and variables["SECOND"] == "$(HOME) $$"
    assert "a" not in site.get("Service", "m-frontend")["metadata"]["annotations"]
    site.edit(env={"FIRST": 1, "SECOND": None})
    site.ready(revision=first)


def test_deleted_and_edited_children_come_back(site):
    site.apply()
    revision = site.ready()["revision"]
    site.publish(files=models.checkpoint(seed=1))  # the branch moves, and the pin must hold
    pods = site.pod_names()
    gone = {
        "Service": "m-frontend",
        "ConfigMap": f"m-{revision}",
        "ControllerRevision": f"m-{revision}",
    }
    for kind, name in gone.items():
        site.delete(kind, name)
        site.eventually(lambda kind=kind, name=name: site.get(kind, name))
    site.patch("Service", "m-frontend", spec={"selector": {names.POOL: "other"}})
    site.eventually(
        lambda: site.get("Service", "m-frontend")["spec"]["selector"][names.POOL] == "worker"
    )
    site.ready(revision=revision)
    assert site.pod_names() == pods
    site.delete("Deployment", "m-worker")
    site.eventually(lambda: set(site.pod_names()) - set(pods))
    site.ready(revision=revision)
    assert site.chat("2+2=") == "4"


def test_a_strangers_object_is_never_taken_over(site):
    theirs = site.create("Service", "m-frontend", spec={"ports": [{"port": 80}]})
    site.claim("other-cache")
    site.apply()
    site.apply("other")
    assert "m-frontend" in site.until("NameTaken")["message"]
    assert "cache.claimName" in site.until("NameTaken", "other")["message"]
    assert site.get("Service", "m-frontend") == theirs
    site.delete("Service", "m-frontend")
    site.ready()


def test_f13_f24_awkward_names_work_and_never_share_children(site):
    site.pose_as("B200", count=4)
    site.create("Service", "vllm", spec={"ports": [{"port": 80}]})
    longest = "a" * 40 + "-v0.1"
    for name in ("vllm", longest):
        site.apply(name)
    for name in ("vllm", longest):
        site.ready(name)
        assert site.chat("2+2=", name) == "4"
    twin = longest.replace(".", "-")
    site.apply(twin)
    site.until("NameTaken", twin)
    site.ready(longest)


def test_f12_recipes_and_namespaces_delete_with_the_operator_stopped(site):
    site.apply(cache={"retain": False})
    site.apply("classless", cache={"storageClassName": "absent"})
    site.ready()
    assert "absent" in site.until("StorageClassMissing", "classless")["message"]
    assert not any(r["metadata"].get("finalizers") for r in site.list("ModelRecipe"))
    site.operator.kill()
    site.delete("ModelRecipe", "m")
    site.eventually(lambda: not any(site.names(kind) for kind in (*OUR_KINDS, CLAIM)))
    site.delete("Namespace", site.namespace)
    site.eventually(lambda: site.get("Namespace", site.namespace) is None)


def test_f29_the_operator_catches_up_after_the_api_server_restarts(site, local_cluster):
    site.apply()
    site.ready()
    local_cluster.processes["apiserver"].restart()
    local_cluster.await_api_server()
    site.delete("Service", "m-frontend")
    site.edit(replicas=2)
    site.ready(readyReplicas=2)
    assert site.get("Service", "m-frontend")
