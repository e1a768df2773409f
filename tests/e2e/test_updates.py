"""Updates, rollback and scaling."""

import time

from e2e.load import streaming_load
from modelrecipe.api import names
from modelrecipe.plan.observed import label
from standin import models

SLOW = {"STANDIN_TOKEN_SECONDS": 0.1}


def test_a_failed_revision_gives_way_and_is_tried_again_only_when_asked(site):
    site.apply()
    good, pods = site.ready()["revision"], site.pod_names()
    site.edit(env={"STANDIN": "garbage"})
    status = site.until("WrongAnswer", phase="RolledBack", revision=good)
    assert f"Revision {good} serves" in status["message"] and "Stalled" in status
    site.eventually(lambda: site.pod_names() == pods)
    site.restart_operator()
    site.edit(rollout={"startupTimeout": "1h"})
    site.assert_quiet()
    assert site.pod_names() == pods
    site.retry()
    site.eventually(lambda: site.pod_names() != pods)
    site.until("WrongAnswer", phase="RolledBack")
    site.edit(env=None)
    site.ready(revision=good)
    assert site.pod_names() == pods and len(site.names("ControllerRevision")) == 1


def test_f19_a_full_pool_is_updated_in_place_once_the_new_weights_are_on_disk(site):
    site.pose_as("B200")
    repo = site.publish("-new", models.checkpoint(seed=1), stuck_on=models.shard_name(0))
    site.apply()
    site.ready()
    old = site.pod_names()
    site.edit(model=f"{site.model}-new", rollout={"onFullPool": "Wait"})
    assert "serves meanwhile" in site.until("Downloading")["message"]
    assert site.pod_names() == old
    repo.stuck_on = None
    site.until("NoRoom")
    time.sleep(5)
    assert site.chat("2+2=") == "4" and not site.events("Replacing")
    site.edit(rollout={"onFullPool": "Replace"})
    site.ready(model=f"{site.model}-new")
    (warning,) = site.events("Replacing")
    assert warning["type"] == "Warning" and "only replica" in warning["message"]


def test_several_replicas_on_a_full_pool_are_replaced_one_at_a_time(site):
    site.apply(replicas=2)
    site.ready(readyReplicas=2)
    assert site.get("PodDisruptionBudget", "m-worker")["spec"]["maxUnavailable"] == 1
    with streaming_load(site) as answers:
        site.edit(env={"NEW": 1})
        site.ready(readyReplicas=2, updatedReplicas=2)
    assert len(set(answers)) == 1 and site.events("Replacing")


def test_a_bad_update_of_the_only_replica_on_a_full_pool_brings_the_old_one_back(site):
    site.pose_as("B200")
    site.apply()
    good = site.ready()["revision"]
    site.edit(env={"STANDIN": "crash:CUDA out of memory"})
    site.until("OutOfGpuMemory", phase="RolledBack", revision=good, readyReplicas=1)
    site.edit(env=None, serving={"tensorParallel": 2})  # more GPUs than there are
    site.eventually(lambda: "Waiting for room" in site.until("NoRoom")["message"])
    site.until("NoRoom", revision=good, readyReplicas=1)
    site.assert_quiet()
    site.pose_as("B200", count=3)
    assert site.ready()["revision"] != good


def test_there_is_no_rollback_to_weaker_authentication(site):
    site.secret("key", API_KEY="sk-1234")
    site.apply()
    site.ready()
    site.edit(apiKeySecret={"name": "key"}, env={"STANDIN": "garbage"})
    assert "this API key" in site.until("WrongAnswer", phase="Failed", readyReplicas=0)["message"]


def test_a_revision_that_has_passed_is_never_marked_failed(site):
    site.create("ConfigMap", "fault", data={"fault": ""})
    site.apply()
    site.ready()
    site.edit(
        env={"STANDIN": {"valueFrom": {"configMapKeyRef": {"name": "fault", "key": "fault"}}}}
    )
    revision = site.ready()["revision"]
    site.patch("ConfigMap", "fault", data={"fault": "crash:NCCL error"})
    site.delete("Pod", site.pod_names()[0], gracePeriodSeconds=0)
    site.until("NcclFailed", revision=revision)
    site.patch("ConfigMap", "fault", data={"fault": ""})
    site.ready(revision=revision)


def test_f21_scaling_and_suspending_restart_no_pod(site):
    site.apply()
    revision, first = site.ready()["revision"], site.pod_names()
    site.kubectl("scale", "mr/m", "--replicas=2")
    site.ready(readyReplicas=2, revision=revision)
    scale = site.get("ModelRecipe", "m", "scale")
    assert len(site.list("Pod", scale["status"]["selector"])) == scale["status"]["replicas"] == 2
    site.assert_quiet()
    assert set(first) < set(site.pod_names())
    site.edit(suspend=True)
    site.until("Suspended", replicas=0)
    site.edit(suspend=False, replicas=0)
    assert "Reconciling" not in site.until("ScaledToZero")
    assert not site.names("PodDisruptionBudget")
    site.kubectl("scale", "mr/m", "--replicas=1")
    site.ready(revision=revision)


def test_f21_a_real_autoscaler_owns_the_count(site):
    site.apply()
    site.ready()
    site.kubectl("autoscale", "mr/m", "--min=2", "--max=2")
    site.ready(readyReplicas=2)
    site.assert_quiet()


def test_rollout_restart_works_even_on_a_full_pool(site):
    site.pose_as("B200")
    site.apply()
    revision, old = site.ready()["revision"], site.pod_names()
    site.kubectl("rollout", "restart", "deployment/m-worker")
    site.eventually(lambda: not set(old) & set(site.pod_names()))
    site.ready(revision=revision)
    site.assert_quiet()
    assert len(site.list("ReplicaSet")) == 2


def test_f20_without_the_drain_an_update_loses_requests(site):
    """The campaign of updates can fail: this is one of its steps, with the drain taken out."""
    site.apply(env=SLOW, args={"shutdown-timeout": False})
    site.ready()
    with streaming_load(site) as answers:
        site.operator.kill()
        container = {"op": "remove", "path": "/spec/template/spec/containers/0/lifecycle"}
        site.kubectl(
            "patch", "deployment/m-worker", "--type=json", "-p", f"[{container}]".replace("'", '"')
        )
        site.kubectl("rollout", "status", "deployment/m-worker")
        site.kubectl("rollout", "restart", "deployment/m-worker")
        site.kubectl("rollout", "status", "deployment/m-worker")
    assert any(answer.startswith(("CUT", "FAILED")) for answer in answers)


def test_f22_a_new_operator_restarts_nothing_and_pods_need_neither_it_nor_the_hub(site, reinstall):
    repo = site.publish()
    site.apply()
    site.ready()
    pods = site.pod_names()
    assert "modelrecipe:" not in str(site.pods()[0]["spec"]["containers"])
    # The next version: another launcher, other defaults, and a stricter preflight.
    changes = (
        "from modelrecipe.render import launch, pods\n"
        "from modelrecipe.resolve import checkpoint as c\n"
        "launch.source()['__main__.py'] += '# new'\n"
        "pods.USER = 2000\n"
        "c.unloaded_adapters = lambda _: [c.error(c.Reason.NO_WEIGHTS, ('model',), 'a', 'b')]\n"
    )
    site.operator.api.create("ConfigMap", site.namespace, data={"sitecustomize.py": changes})
    patched = {
        "env": [{"name": "PYTHONPATH", "value": "/next"}],
        "volumes": [{"name": "next", "configMap": {"name": site.namespace}}],
        "volumeMounts": [{"name": "next", "mountPath": "/next"}],
    }
    reinstall(image={"tag": "next"}, operator=patched)
    site.eventually(lambda: site.status().get("findings"))
    site.assert_quiet()
    site.ready()
    assert site.pod_names() == pods and len(site.list("ReplicaSet", names.RECIPE)) == 1

    site.operator.kill()
    repo.status = 503
    site.delete("Pod", pods[0], gracePeriodSeconds=0)
    assert site.chat("2+2=") == "4" and site.pod_names() != pods


def test_an_update_that_also_asks_for_more_replicas_than_fit_still_replaces(site):
    site.apply(replicas=2)
    site.ready(readyReplicas=2)
    site.edit(replicas=4, env={"NEW": 1})
    site.until("Serving", readyReplicas=2, updatedReplicas=4)


def test_suspend_stops_workers_whose_revision_is_lost(site):
    site.apply()
    site.ready()
    site.edit(model="test/absent")
    site.until("RepositoryNotFound")
    (lost,) = site.names("ControllerRevision")
    site.delete("ControllerRevision", lost)
    site.edit(suspend=True)
    site.eventually(lambda: not site.pods())
    site.assert_quiet(1)
    assert site.get("ConfigMap", lost), "the Deployment's next pod needs it"


def test_a_rollback_whose_revision_is_lost_goes_to_the_one_before(site):
    site.apply()
    first = site.ready()["revision"]
    stored = site.get("ControllerRevision", f"m-{first}")
    site.edit(env={"NEW": 1})
    second = site.ready()["revision"]
    site.edit(env={"STANDIN": "garbage"})
    site.until("WrongAnswer", phase="RolledBack", revision=second)
    site.operator.kill()
    del stored["metadata"]["resourceVersion"]
    site.kubectl("create", "-f", "-", input=[stored])  # as if its last pod were still leaving
    site.delete("ControllerRevision", f"m-{second}")
    site.operator.start()
    assert f"to {first}" in site.until("WrongAnswer", revision=first)["message"]
    site.eventually(lambda: [label(pod, names.REVISION) for pod in site.pods()] == [first])
